//! What a fold says of itself in a plan or a profile: its keys, its filters, and each aggregate
//! with what its state grows with.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Column, Literal};
use itertools::Itertools;
use keyfold_fold::Query;
use keyfold_insight::{AggregateState, Describe, Grouping, Key, Step, Terms};
use keyfold_types::quote_if_needed;

use crate::compact::{Pipeline, Stage};
use crate::profile::{column_name, listed, written};

/// `schema` is that of the groups, unless the fold is a top N and gives rows.
pub(super) fn describe(
    pipeline: Arc<Pipeline>,
    query: &Query,
    schema: Option<SchemaRef>,
) -> Describe {
    // The query's columns may refer to a cache's dictionaries, which a profile must not keep.
    let (keys, measures) = (query.keys.clone(), query.measures.clone());
    Box::new(move || {
        let key = |(place, &column): (usize, &usize)| {
            let mut key = trace(&pipeline, column);
            // The engine numbers the columns that it makes for itself.
            if let Some(schema) = schema
                .as_ref()
                .filter(|_| key.name.parse::<usize>().is_ok())
            {
                key.name = column_name(schema.field(place).name());
            }
            key
        };
        let aggregates = measures.iter().map(|measure| {
            let filter = measure.filter.map(|filter| trace(&pipeline, filter));
            let filter = filter.map(|it| format!(" FILTER {}", it.formula.unwrap_or(it.name)));
            AggregateState {
                call: measure.aggregate.title().to_owned() + &filter.unwrap_or_default(),
                growth: measure.aggregate.growth(),
                bytes: 0,
            }
        });
        let key_ids = schema.iter().flat_map(|it| it.fields()).take(keys.len());
        let grouping = Grouping {
            keys: keys.iter().enumerate().map(key).collect(),
            filters: pipeline.filters().collect(),
            computes: listed(pipeline.computations()),
            aggregates: aggregates.collect(),
            terms: Some(Terms {
                key_ids: key_ids.map(|field| field.name().clone()).collect(),
                columns: columns(&pipeline).unique().collect(),
                texts: texts(&pipeline),
            }),
            ..Grouping::default()
        };
        let names = listed(grouping.keys.iter().map(|key| key.name.clone()));
        let detail = match (schema.is_some(), keys.is_empty()) {
            (true, true) => "all rows as one group".to_owned(),
            (true, false) if measures.is_empty() => format!("distinct {names}"),
            (true, false) => format!("group by {names}"),
            (false, true) => "the first rows in order".to_owned(),
            (false, false) => format!("the first rows of each {names}"),
        };
        Step {
            grouping: Some(grouping),
            ..Step::new("Fold", detail)
        }
    })
}

/// The names of the columns that the fold reads, and of those that the job computes and names.
fn columns(pipeline: &Pipeline) -> impl Iterator<Item = String> {
    let schemas = pipeline.stages.iter().rev().map(|(_, schema)| schema);
    schemas.enumerate().flat_map(|(stage, schema)| {
        let names = schema.fields().iter().map(|it| column_name(it.name()));
        names.filter(move |name| stage == 0 || quote_if_needed(name) == *name)
    })
}

/// The string literals of the fold's projections.
fn texts(pipeline: &Pipeline) -> Vec<String> {
    let (mut waiting, mut texts): (Vec<_>, _) = (projections(pipeline).flatten().collect(), vec![]);
    while let Some(expression) = waiting.pop() {
        let value = expression.downcast_ref().map(Literal::value);
        if let Some(ScalarValue::Utf8View(Some(text))) = value {
            texts.push(text);
        }
        waiting.extend(expression.children());
    }
    texts.into_iter().unique().cloned().collect()
}

/// The last first.
fn projections(pipeline: &Pipeline) -> impl Iterator<Item = &Vec<PhysicalExprRef>> {
    pipeline.stages.iter().filter_map(|(stage, _)| match stage {
        Stage::Project(expressions) => Some(expressions),
        Stage::Filter(_) => None,
    })
}

/// The name of one of the fold's columns, and the expression that it comes from.
fn trace(pipeline: &Pipeline, mut position: usize) -> Key {
    let mut name = None;
    for expressions in projections(pipeline) {
        let expression: &PhysicalExprRef = &expressions[position];
        let name = name.get_or_insert_with(|| written(expression));
        let Some(column) = expression.downcast_ref::<Column>() else {
            return Key {
                name: std::mem::take(name),
                formula: Some(written(expression)),
            };
        };
        position = column.index();
    }
    Key {
        name: name.unwrap_or_default(),
        formula: None,
    }
}
