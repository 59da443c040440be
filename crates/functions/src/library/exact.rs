//! Values as bytes and back. Unlike a key, the bytes keep all that tells two equal values apart:
//! the sign of a zero, and the order of a map's entries.

use arrow::array::{ArrayRef, new_null_array};
use arrow::row::{RowConverter, SortField};
use keyfold_types::{Error, Result, Semantics};

use crate::binding::Param::{Any, Bytes};
use crate::binding::invoke;
use crate::kernel::Args;
use crate::registry::{Function, internal};
use crate::{CastMode, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    internal("exact_bytes")
        .takes(&[Any])
        .returns(Bytes)
        .never_null()
        .runs(encode),
    // The first argument only gives the type.
    internal("exact_value")
        .takes(&[Any, Bytes])
        .strict_in(0)
        .runs(decode),
];

/// Bytes that are equal only for values that no function can tell apart. They are never null.
pub fn exact_bytes(value: Typed, semantics: &Semantics) -> Result<Typed> {
    let mode = CastMode::of(semantics);
    invoke("exact_bytes", vec![value], mode, semantics)
}

/// The value that [`exact_bytes`] made `bytes` of, which has the type of `like`.
pub fn exact_value(bytes: Typed, like: &Typed, semantics: &Semantics) -> Result<Typed> {
    let arguments = vec![Typed::null(like.data_type.clone()), bytes];
    invoke("exact_value", arguments, CastMode::of(semantics), semantics)
}

fn converter(like: &ArrayRef) -> Result<RowConverter> {
    let field = SortField::new(like.data_type().clone());
    Ok(RowConverter::new(vec![field])?)
}

fn encode(a: &Args) -> Result<ArrayRef> {
    let rows = converter(&a.values[0])?.convert_columns(&a.values)?;
    a.try_each_blob(&mut |row, out| {
        out.extend_from_slice(rows.row(a.position(0, row)).data());
        Ok(Some(()))
    })
}

fn decode(a: &Args) -> Result<ArrayRef> {
    let (converter, bytes) = (converter(&a.values[0])?, a.blobs(1));
    let null = converter.convert_columns(&[new_null_array(a.values[0].data_type(), 1)])?;
    let parser = converter.parser();
    let rows = (0..a.rows).map(|row| match a.is_null(1, row) {
        true => parser.parse(null.row(0).data()),
        false => parser.parse(&bytes[row]),
    });
    let column = converter.convert_rows(rows)?.pop();
    column.ok_or_else(|| Error::internal("a value was lost in its bytes"))
}
