//! The metrics that `DataFrame.observe` asks for. Each set is a query of its own over the frame.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Decimal128Type, Float64Type, Int64Type};
use futures::TryStreamExt;
use keyfold_protocol::execute_plan_response::ObservedMetrics;
use keyfold_protocol::expression::Literal;
use keyfold_protocol::expression::literal::{Array as List, Decimal, LiteralType};
use keyfold_types::{DataType, Error, Result};

use crate::translate::{Observation, data_type_message};

pub async fn measure(
    engine: &keyfold_engine::Session,
    observation: Observation,
) -> Result<ObservedMetrics> {
    let output = engine.execute(&observation.metrics).await?;
    let batches: Vec<_> = output.batches.try_collect().await?;
    let row = batches.iter().find(|batch| batch.num_rows() > 0);
    let row = row.ok_or_else(|| Error::internal("An observation has no row."))?;
    let values = (row.columns().iter().zip(output.schema.iter()))
        .map(|(value, field)| literal(value, &field.data_type));
    Ok(ObservedMetrics {
        name: observation.name,
        keys: output.schema.names().map(String::from).collect(),
        values: values.collect::<Result<_>>()?,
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

fn literal(value: &ArrayRef, data_type: &DataType) -> Result<Literal> {
    let long = || cast(value, &Arrow::Int64).map(|all| all.as_primitive::<Int64Type>().value(0));
    let value = match data_type {
        _ if value.logical_null_count() > 0 => {
            LiteralType::Null(data_type_message(&DataType::Null))
        }
        _ if data_type.is_integral() => LiteralType::Long(long()?),
        _ if data_type.is_floating() => {
            let doubles = cast(value, &Arrow::Float64)?;
            LiteralType::Double(doubles.as_primitive::<Float64Type>().value(0))
        }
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
        #[expect(deprecated, reason = "the client reads the type from there")]
        DataType::Array { element, .. } if !element.is_nested() => {
            let items = value.as_list::<i32>().value(0);
            let elements = (0..items.len()).map(|item| literal(&items.slice(item, 1), element));
            let sent_as = match &**element {
                _ if element.is_integral() => &DataType::Long,
                _ if element.is_floating() => &DataType::Double,
                other => other,
            };
            LiteralType::Array(List {
                element_type: Some(data_type_message(sent_as)),
                elements: elements.collect::<Result<_>>()?,
            })
        }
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
