//! A group's strings, joined into one.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewBuilder};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::DataType;
use keyfold_types::{Error, Result};

use super::top::RowOrder;
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call, Holistic, Input, Lists, Method};
use crate::column::{Codec, Lane};

pub const FUNCTIONS: &[Function] = &[Function::new(
    &["listagg", "string_agg"],
    1..=2,
    "The strings that are not null, joined by a delimiter, in the order given if any.",
    listagg,
)
.ordered()];

fn listagg(call: &Call) -> Result<Aggregate> {
    let text = match call.data_type(0) {
        DataType::BinaryView => DataType::BinaryView,
        nested if nested.is_nested() => return Err(call.wrong_type(0, "a string or binary")),
        _ => DataType::Utf8View,
    };
    if let Some(delimiter) = call.plain().get(1).map(|delimiter| &delimiter.data_type)
        && ![&text, &DataType::Null].contains(&delimiter)
        && !(delimiter.is_numeric() && text == DataType::Utf8View)
    {
        return Err(call.wrong_type(1, "a delimiter of the values' type"));
    }
    let codec = Codec::new(&text)?;
    let delimiter = call
        .constant(1)?
        .map(|delimiter| codec.encode(&cast(delimiter, &text)?));
    let sorted = call.plain().len()..call.arguments.len();
    if call.distinct
        && sorted
            .clone()
            .any(|i| call.arguments[i].name != call.arguments[0].name)
    {
        let message = format!(
            "`{}` with DISTINCT can only be ordered by its value.",
            call.name
        );
        let condition = "INVALID_WITHIN_GROUP_EXPRESSION.MISMATCH_WITH_DISTINCT_INPUT";
        return Err(
            Error::analysis(condition, message).with_hint("Drop DISTINCT, or order by the value.")
        );
    }
    let join = Join {
        delimiter: delimiter
            .transpose()?
            .and_then(|d| d.cell(0).map(<[u8]>::to_vec))
            .unwrap_or_default(),
        order: match call.within_group.as_slice() {
            // Distinct values come in no order of their own.
            [] if call.distinct => vec![(0, SortOptions::default())],
            orders => (1..).zip(orders.iter().copied()).collect(),
        },
        codec,
    };

    let mut aggregate = Aggregate::new(
        call,
        std::slice::from_ref(&text),
        text.clone(),
        Method::Holistic(Arc::new(join)),
    );
    aggregate.depends_on_order = true;
    let mut orders = Vec::new();
    for (argument, options) in sorted.zip(&call.within_group) {
        let data_type = call.orderable(argument)?;
        aggregate.inputs.push(Input {
            argument,
            data_type,
        });
        let direction = if options.descending { "DESC" } else { "ASC" };
        let nulls = if options.nulls_first { "FIRST" } else { "LAST" };
        orders.push(format!(
            "{} {direction} NULLS {nulls}",
            call.arguments[argument].name
        ));
    }
    // Spark forgets the name that was written when it adds the order.
    let name = if orders.is_empty() {
        &call.name
    } else {
        "listagg"
    };
    let mut title = call.title(name, 2, &["NULL"][call.plain().len() - 1..]);
    if !orders.is_empty() {
        title += &format!(" WITHIN GROUP (ORDER BY {})", orders.join(", "));
    }
    Ok(aggregate.titled(title))
}

struct Join {
    delimiter: Vec<u8>,
    order: Vec<(usize, SortOptions)>,
    codec: Codec,
}

impl Holistic for Join {
    fn finish(&self, lists: Lists) -> Result<ArrayRef> {
        let strings = self.codec.encode(&lists.columns[0])?;
        let order = (!self.order.is_empty()).then(|| RowOrder::new(&lists.columns, &self.order));
        let order = order.transpose()?;
        let mut joined = BinaryViewBuilder::new();
        let mut text = Vec::new();
        for group in lists.groups() {
            let mut rows: Vec<usize> = group.collect();
            if let Some(order) = &order {
                rows.sort_by(|&a, &b| order.compare(a, b));
            }
            text.clear();
            for &row in &rows {
                text.extend_from_slice(&self.delimiter);
                text.extend_from_slice(strings.cell(row).unwrap_or_default());
            }
            match rows.is_empty() {
                true => joined.append_null(),
                false => joined.try_append_value(&text[self.delimiter.len()..])?,
            }
        }
        self.codec.decode(Lane::Varying(joined.finish()))
    }
}
