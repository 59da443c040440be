//! The schema of JSON files, from the shape of the rows of each piece.

use std::collections::BTreeMap;

use keyfold_functions::json::Shape;
use keyfold_functions::json::tape::{Kind, Value};
use keyfold_functions::text::guess::decimal_digits;
use keyfold_types::{DataType, Result, Schema};

use super::documents::Documents;
use super::members::Token;
use super::numbers::{Numbers, may_be_long};
use super::{FAULT, JsonReader};
use crate::failure::Attempt;
use crate::format::{BATCH_ROWS, Extent, Reader};
use crate::storage::Entry;
use crate::text::infer::each_piece;

/// An integer of no more characters fits 64 bits.
const SHORT_INTEGER: usize = 18;
/// Beside the bits of the tokens, the one for any value.
const MET: u8 = 1 << 7;

pub(super) fn schema(reader: &JsonReader, files: &[Entry], threads: usize) -> Result<Schema> {
    let survey = |measures| -> Result<_> {
        let examine = |file: &Entry, extent: &Extent| examine(reader, file, extent, measures);
        let (mut shape, mut numbers) = (Shape::Unknown, Numbers::default());
        for found in each_piece(files, |file| reader.split(file), threads, examine)? {
            shape.merge(found.0);
            numbers.merge(found.1);
        }
        Ok((shape, numbers))
    };
    let (shape, numbers) = survey(false)?;
    let schema = shape.schema(reader.options.flag("dropFieldIfAllNull", false)?);
    Ok(match numbers.lossless(&schema) == schema {
        true => schema,
        false => survey(true)?.1.lossless(&schema),
    })
}

/// Numbers are found only under the option `exact`. See [`Numbers::add`] for `measures`.
fn examine(
    reader: &JsonReader,
    file: &Entry,
    extent: &Extent,
    measures: bool,
) -> Attempt<(Shape, Numbers)> {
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
    let (mut numbers, mut has_malformed, mut rows) = (Vec::<Numbers>::new(), false, 0);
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
        if reader.is_exact {
            numbers.resize_with(documents.members.names.len(), Numbers::default);
            add_numbers(&mut documents, &mut numbers, measures);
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
    let mut of_rows = Numbers::default();
    for (name, found) in documents.members.names.iter().zip(numbers) {
        *of_rows.place(name.clone()) = found;
    }
    // A key that only a malformed row had is no column.
    let fields = documents.members.names.into_iter().zip(shapes).zip(seen);
    let mut fields: BTreeMap<_, _> = fields
        .filter_map(|(field, seen)| (seen & MET != 0).then_some(field))
        .collect();
    if has_malformed {
        fields.insert(reader.mode.column.clone(), Shape::Scalar(DataType::String));
    }
    Ok((Shape::Object(fields), of_rows))
}

/// Adds the members of the latest row to the numbers of their slots.
fn add_numbers(documents: &mut Documents, slots: &mut [Numbers], measures: bool) {
    let (block, tape) = (documents.input.block(), &mut documents.tape);
    for member in &documents.members.found {
        let (numbers, range) = (&mut slots[member.slot as usize], member.span.range());
        match member.token {
            Token::Integer | Token::Real
                if measures || may_be_long(&block.as_bytes()[range.clone()]) =>
            {
                numbers.add_text(&block[range], measures);
            }
            Token::Parsed => {
                let node = member.node(block, tape);
                node.into_iter()
                    .for_each(|node| numbers.add(tape.value(node), measures));
            }
            _ => {}
        }
    }
}
