//! Which column chunks of a nested column hold the fields that are read.

use arrow::datatypes::DataType as Arrow;
use keyfold_types::{DataType, same_name};

/// For each chunk of a column that is stored as `stored`, whether a value of `wanted` needs it.
pub(super) fn needed(stored: &Arrow, wanted: &DataType) -> Vec<bool> {
    match (stored, wanted) {
        (Arrow::List(item), DataType::Array { element, .. }) => needed(item.data_type(), element),
        (Arrow::Struct(fields), DataType::Struct(read)) => {
            let of_field = |field: &arrow::datatypes::FieldRef| {
                let mut named = read
                    .iter()
                    .filter(|r| same_name(&r.name, field.name(), false));
                match (named.next(), named.next()) {
                    (Some(one), None) => needed(field.data_type(), &one.data_type),
                    (first, _) => vec![first.is_some(); count(field.data_type())],
                }
            };
            let mut chunks: Vec<_> = fields.iter().flat_map(of_field).collect();
            // If the file has none of the fields, another still tells where the struct is null.
            if let (false, Some(first)) = (chunks.contains(&true), fields.first()) {
                chunks[..count(first.data_type())].fill(true);
            }
            chunks
        }
        _ => vec![true; count(stored)],
    }
}

fn count(stored: &Arrow) -> usize {
    match stored {
        Arrow::List(child) | Arrow::Map(child, _) => count(child.data_type()),
        Arrow::Struct(fields) => fields.iter().map(|field| count(field.data_type())).sum(),
        _ => 1,
    }
}
