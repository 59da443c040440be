//! The metrics that `DataFrame.observe` asks for. Each set is a query of its own over the frame.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Decimal128Type, Float32Type, Float64Type, Int64Type};
use futures::TryStreamExt;
use keyfold_protocol::execute_plan_response::ObservedMetrics;
use keyfold_protocol::expression::Literal;
use keyfold_protocol::expression::literal::{Array as List, Decimal, LiteralType, Map, Struct};
use keyfold_types::{DataType, Error, Result, Schema};

use crate::translate::{Observation, data_type_message};

pub async fn measure(
    engine: &keyfold_engine::Session,
    observation: Observation,
) -> Result<ObservedMetrics> {
    let output = engine.execute(&observation.metrics).await?;
    let batches: Vec<_> = output.batches.try_collect().await?;
    let row = batches.iter().find(|batch| batch.num_rows() > 0);
    let row = row.ok_or_else(|| Error::internal("An observation has no row."))?;
    Ok(ObservedMetrics {
        name: observation.name,
        keys: output.schema.names().map(String::from).collect(),
        values: first_row(row.columns(), &output.schema)?,
        ..Default::default()
    })
}

/// One task's additions to accumulators, which `keyfold._job` takes out of the response.
pub fn additions(encoded: String) -> ObservedMetrics {
    ObservedMetrics {
        name: "keyfold.accumulators".into(),
        keys: vec!["additions".into()],
        values: vec![Literal {
            literal_type: Some(LiteralType::String(encoded)),
            data_type: None,
        }],
        ..Default::default()
    }
}

fn first_row(columns: &[ArrayRef], schema: &Schema) -> Result<Vec<Literal>> {
    let columns = columns.iter().zip(schema.iter());
    columns
        .map(|(value, field)| literal(value, &field.data_type))
        .collect()
}

fn literals(values: &ArrayRef, data_type: &DataType) -> Result<Vec<Literal>> {
    (0..values.len())
        .map(|at| literal(&values.slice(at, 1), data_type))
        .collect()
}

#[expect(deprecated, reason = "the client reads nested types from there")]
fn literal(value: &ArrayRef, data_type: &DataType) -> Result<Literal> {
    let long = || cast(value, &Arrow::Int64).map(|all| all.as_primitive::<Int64Type>().value(0));
    let value = match data_type {
        _ if value.logical_null_count() > 0 => {
            LiteralType::Null(data_type_message(&DataType::Null))
        }
        DataType::Byte => LiteralType::Byte(long()? as i32),
        DataType::Short => LiteralType::Short(long()? as i32),
        DataType::Integer => LiteralType::Integer(long()? as i32),
        DataType::Long => LiteralType::Long(long()?),
        DataType::Float => LiteralType::Float(value.as_primitive::<Float32Type>().value(0)),
        DataType::Double => LiteralType::Double(value.as_primitive::<Float64Type>().value(0)),
        DataType::Decimal(precision, scale) => LiteralType::Decimal(Decimal {
            value: value.as_primitive::<Decimal128Type>().value_as_string(0),
            precision: Some((*precision).into()),
            scale: Some((*scale).into()),
        }),
        DataType::Boolean => LiteralType::Boolean(value.as_boolean().value(0)),
        DataType::String => LiteralType::String(value.as_string_view().value(0).into()),
        DataType::Date => LiteralType::Date(long()? as i32),
        DataType::Timestamp => LiteralType::Timestamp(long()?),
        DataType::TimestampNtz => LiteralType::TimestampNtz(long()?),
        DataType::Binary => LiteralType::Binary(value.as_binary_view().value(0).to_vec().into()),
        DataType::DayTimeInterval(..) => LiteralType::DayTimeInterval(long()?),
        DataType::Array { element, .. } => LiteralType::Array(List {
            element_type: Some(data_type_message(element)),
            elements: literals(&value.as_list::<i32>().value(0), element)?,
        }),
        DataType::Map {
            key, value: values, ..
        } => {
            let entries = value.as_map().value(0);
            LiteralType::Map(Map {
                key_type: Some(data_type_message(key)),
                value_type: Some(data_type_message(values)),
                keys: literals(entries.column(0), key)?,
                values: literals(entries.column(1), values)?,
            })
        }
        DataType::Struct(fields) => LiteralType::Struct(Struct {
            struct_type: Some(data_type_message(data_type)),
            elements: first_row(value.as_struct().columns(), fields)?,
        }),
        other => {
            return Err(Error::unsupported(format_args!(
                "an observed metric of the type {other}"
            )));
        }
    };
    Ok(Literal {
        literal_type: Some(value),
        data_type: None,
    })
}
