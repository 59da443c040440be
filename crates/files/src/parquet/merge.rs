//! The `mergeSchema` option: every column that any file has, in the order first met.

use foldhash::HashMap;
use keyfold_types::{DataType, Error, Field, Result, Schema, name_key};

/// `path` is the file that `new` came from.
pub(super) fn schemas(
    old: &Schema,
    new: &Schema,
    case_sensitive: bool,
    path: &str,
) -> Result<Schema> {
    if old == new {
        return Ok(old.clone());
    }
    let mut fields = old.to_vec();
    let key = |field: &Field| name_key(&field.name, case_sensitive);
    let positions: HashMap<_, _> = fields.iter().map(key).zip(0..old.len()).rev().collect();
    for field in new {
        match positions.get(&key(field)).map(|&at| &mut fields[at]) {
            Some(known) => {
                let (old, new) = (&known.data_type, &field.data_type);
                known.data_type = types(old, new, &field.name, case_sensitive, path)?;
            }
            None => fields.push(field.clone()),
        }
    }
    Ok(Schema::new(fields))
}

fn types(
    old: &DataType,
    new: &DataType,
    name: &str,
    case_sensitive: bool,
    path: &str,
) -> Result<DataType> {
    use DataType::{Array, Decimal, Map, Null, Struct};
    let merge = |old, new| types(old, new, name, case_sensitive, path);
    Ok(match (old, new) {
        (Struct(old), Struct(new)) => Struct(schemas(old, new, case_sensitive, path)?),
        (Array { element: old, .. }, Array { element: new, .. }) => {
            DataType::array(merge(old, new)?, true)
        }
        (
            Map { key, value, .. },
            Map {
                key: new_key,
                value: new_value,
                ..
            },
        ) => DataType::map(merge(key, new_key)?, merge(value, new_value)?, true),
        (Decimal(a, scale), Decimal(b, new_scale)) if scale == new_scale => {
            Decimal(*a.max(b), *scale)
        }
        (Null, other) | (other, Null) => other.clone(),
        _ if old == new => old.clone(),
        _ => {
            let message = format!("`{name}` is {new} in {path}, but {old} in the files before it.");
            return Err(Error::execution("CANNOT_MERGE_SCHEMAS", message)
                .with_hint("Give a schema with the wider type, or read the files apart."));
        }
    })
}
