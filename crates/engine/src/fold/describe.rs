//! What a fold says of itself in a plan or a profile: its keys, its filters, and each aggregate with
//! what its state grows with.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use keyfold_fold::Query;
use keyfold_insight::{AggregateState, Describe, Grouping, Key, Step};

use super::pipeline::{Pipeline, Stage};
use crate::profile::{column_name, computed, listed, written};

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
                growth: measure.aggregate.growth().into(),
                bytes: 0,
            }
        });
        let filters = pipeline
            .stages
            .iter()
            .rev()
            .filter_map(|(stage, _)| match stage {
                Stage::Filter(condition) => Some(written(condition)),
                Stage::Project(_) => None,
            });
        let grouping = Grouping {
            keys: keys.iter().enumerate().map(key).collect(),
            filters: filters.collect(),
            computes: listed(computations(&pipeline)),
            aggregates: aggregates.collect(),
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

/// The named columns that the projections below the fold compute, the first first.
fn computations(pipeline: &Pipeline) -> impl Iterator<Item = String> {
    pipeline.stages.windows(2).rev().flat_map(|pair| {
        let (expressions, results) = match pair {
            [(_, results), (Stage::Project(expressions), _)] => {
                (&expressions[..], &results.fields()[..])
            }
            _ => (&[][..], &[][..]),
        };
        let columns = expressions.iter().zip(results);
        columns.filter_map(|(expression, field)| computed(expression, field.name()))
    })
}

/// The name of one of the fold's columns, and the expression that it comes from.
fn trace(pipeline: &Pipeline, mut position: usize) -> Key {
    let projections = pipeline.stages.iter().filter_map(|(stage, _)| match stage {
        Stage::Project(expressions) => Some(expressions),
        Stage::Filter(_) => None,
    });
    let mut name = None;
    for expressions in projections {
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
