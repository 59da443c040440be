//! The shape of the rows of a piece.

use std::collections::BTreeMap;

use keyfold_functions::json::Shape;
use keyfold_functions::json::tape::{Kind, Value};
use keyfold_types::DataType;

use super::members::Token;
use super::{FAULT, JsonReader};
use crate::failure::Attempt;
use crate::format::{BATCH_ROWS, Extent};
use crate::storage::Entry;
use crate::text::infer::decimal_digits;

/// An integer of no more characters fits 64 bits.
const SHORT_INTEGER: usize = 18;
/// Beside the bits of the tokens, the one for any value.
const MET: u8 = 1 << 7;

pub(super) fn shape(reader: &JsonReader, file: &Entry, extent: &Extent) -> Attempt<Shape> {
    let as_strings = reader.options.flag("primitivesAsString", false)?;
    let decimals = reader.options.flag("prefersDecimal", false)?;
    let timestamps = reader.options.flag("inferTimestamp", false)?;
    let decimal = |value: Value| decimals.then(|| decimal_digits(&value.text()))?;
    let chosen = |value: Value| match value.kind() {
        Kind::String => {
            let number = decimal(value).filter(|(digits, scale)| digits >= scale);
            let number = number.and_then(|(digits, scale)| DataType::decimal(digits, scale).ok());
            let is_timestamp = || timestamps && reader.forms.is_timestamp(&value.text());
            number.or_else(|| is_timestamp().then_some(DataType::Timestamp))
        }
        _ if as_strings => Some(DataType::String),
        Kind::Real => {
            let (digits, scale) = decimal(value)?;
            DataType::decimal(digits.max(scale), scale).ok()
        }
        _ => None,
    };
    // The tokens whose type is the same whatever their text.
    let alike = match decimals || timestamps {
        true => Token::Null.bit(),
        false => !Token::Parsed.bit(),
    };

    let mut documents = reader.documents(file, extent, None)?;
    // For each slot, the tokens that can add nothing to its shape.
    let (mut shapes, mut seen) = (Vec::<Shape>::new(), Vec::<u8>::new());
    let (mut has_malformed, mut rows) = (false, 0);
    loop {
        let Some(row) = documents.next(rows % BATCH_ROWS == 0)? else {
            if std::mem::take(&mut rows) % BATCH_ROWS == 0 {
                break;
            }
            continue;
        };
        rows += 1;
        if !reader.is_sound(&row) {
            has_malformed |= reader.mode.keeps(&documents.input, row.record, FAULT)?;
            continue;
        }
        for member in &documents.members.found {
            let (slot, token) = (member.slot as usize, member.token);
            let is_long = (token == Token::Integer) & (member.span.range().len() > SHORT_INTEGER);
            if seen.get(slot).is_some_and(|seen| seen & token.bit() != 0) && !is_long {
                continue;
            }
            shapes.resize_with(shapes.len().max(slot + 1), Shape::default);
            seen.resize(shapes.len(), 0);
            seen[slot] |= MET | if is_long { 0 } else { token.bit() & alike };
            if let Some(node) = member.node(documents.input.block(), &mut documents.tape) {
                shapes[slot].add_with(documents.tape.value(node), &chosen);
            }
        }
    }
    // A key that only a malformed row had is no column.
    let fields = documents.members.names.into_iter().zip(shapes).zip(seen);
    let mut fields: BTreeMap<_, _> = fields
        .filter_map(|(field, seen)| (seen & MET != 0).then_some(field))
        .collect();
    if has_malformed {
        fields.insert(reader.mode.column.clone(), Shape::Scalar(DataType::String));
    }
    Ok(Shape::Object(fields))
}
