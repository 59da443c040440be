//! Types in Spark's JSON form, which clients send and Parquet footers hold.

use serde_json::{Value, json};

use crate::{DataType, Error, Field, IntervalUnit, Result, Schema};

impl DataType {
    pub fn to_json(&self) -> String {
        write(self).to_string()
    }

    pub fn from_json(text: &str) -> Result<Self> {
        read(&serde_json::from_str(text).map_err(|_| invalid(text))?)
    }
}

impl Schema {
    pub fn to_json(&self) -> String {
        DataType::Struct(self.clone()).to_json()
    }
}

fn write(data_type: &DataType) -> Value {
    match data_type {
        DataType::Array {
            element,
            contains_null,
        } => json!({"type": "array", "elementType": write(element), "containsNull": contains_null}),
        DataType::Map {
            key,
            value,
            value_contains_null,
        } => json!({
            "type": "map",
            "keyType": write(key),
            "valueType": write(value),
            "valueContainsNull": value_contains_null,
        }),
        DataType::Struct(fields) => {
            json!({"type": "struct", "fields": Value::from_iter(fields.iter().map(write_field))})
        }
        other => other.type_name().into(),
    }
}

fn write_field(field: &Field) -> Value {
    let metadata = field.metadata.as_deref();
    let metadata = metadata.and_then(|text| serde_json::from_str(text).ok());
    json!({
        "name": field.name,
        "type": write(&field.data_type),
        "nullable": field.nullable,
        "metadata": metadata.unwrap_or_else(|| json!({})),
    })
}

fn read(value: &Value) -> Result<DataType> {
    if let Some(name) = value.as_str() {
        return read_name(name);
    }
    let flag = |name: &str| value[name].as_bool().unwrap_or(true);
    match (value["type"].as_str(), value["fields"].as_array()) {
        (Some("array"), _) => Ok(DataType::array(
            read(&value["elementType"])?,
            flag("containsNull"),
        )),
        (Some("map"), _) => Ok(DataType::map(
            read(&value["keyType"])?,
            read(&value["valueType"])?,
            flag("valueContainsNull"),
        )),
        (Some("struct"), Some(fields)) => Ok(DataType::Struct(
            fields.iter().map(read_field).collect::<Result<_>>()?,
        )),
        (Some("udt"), _) => Err(Error::unsupported("user-defined types")),
        _ => Err(invalid(value)),
    }
}

fn read_field(value: &Value) -> Result<Field> {
    let metadata = &value["metadata"];
    if metadata.get("__COLLATIONS").is_some() {
        return Err(Error::unsupported("collations"));
    }
    let has_metadata = metadata.as_object().is_some_and(|keys| !keys.is_empty());
    Ok(Field {
        name: value["name"].as_str().ok_or_else(|| invalid(value))?.into(),
        data_type: read(&value["type"])?,
        nullable: value["nullable"].as_bool().unwrap_or(true),
        metadata: has_metadata.then(|| metadata.to_string().into()),
    })
}

fn read_name(name: &str) -> Result<DataType> {
    use DataType::*;
    let (kind, arguments) = name.split_once('(').unwrap_or((name, ""));
    match (kind, arguments.trim_end_matches(')').split_once(',')) {
        ("decimal", None) => return Ok(Decimal(10, 0)),
        ("decimal", Some((precision, scale))) => {
            let number = |text: &str| text.trim().parse().map_err(|_| invalid(name));
            return DataType::decimal(number(precision)?, number(scale)?);
        }
        ("char" | "varchar", _) => return Ok(String),
        ("timestamp_ltz", _) if arguments.is_empty() => return Ok(Timestamp),
        _ => {}
    }
    let plain = [
        Null,
        Boolean,
        Byte,
        Short,
        Integer,
        Long,
        Float,
        Double,
        String,
        Binary,
        Date,
        Timestamp,
        TimestampNtz,
        CalendarInterval,
    ];
    let intervals = IntervalUnit::ALL
        .into_iter()
        .flat_map(|first| IntervalUnit::ALL.map(|last| DataType::interval(first, last)))
        .flatten();
    plain
        .into_iter()
        .chain(intervals)
        .find(|candidate| candidate.type_name() == name)
        .ok_or_else(|| Error::unsupported(format_args!("the type {name}")))
}

fn invalid(what: impl std::fmt::Display) -> Error {
    Error::new(
        crate::ErrorKind::IllegalArgument,
        "INVALID_JSON_DATA_TYPE",
        format!("{what} is not a data type in JSON form."),
    )
    .with_hint("DataType.json() writes the expected form.")
}
