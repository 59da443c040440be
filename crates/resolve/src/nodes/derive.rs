//! The node behind a long chain of columns that are computed from one another.
//!
//! As projections, each link would list every column that passes it. The optimiser would also copy
//! each formula into the next, which doubles one that is read twice. It cannot see these.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion_common::{DFSchema, DFSchemaRef, Result};
use datafusion_expr::{Expr, LogicalPlan, UserDefinedLogicalNodeCore};
use itertools::Itertools;

use super::{node_of_one_input, only_input};
use crate::steps::reads;

/// Computes `values` in order for each row, and gives the columns that `schema` names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Derive {
    pub input: LogicalPlan,
    /// Each with its name. It reads the input and the values before it, and runs no Python.
    pub values: Arc<[(String, Expr)]>,
    /// A value hides a column of the input that has its name.
    pub schema: DFSchemaRef,
}

impl Derive {
    /// Without the work and the columns that `wanted` does not need.
    pub fn only(&self, wanted: impl Fn(&str) -> bool) -> Result<Self> {
        let outputs = self.names().filter(|name| wanted(name));
        let (values, _) = self.needed_for(outputs);
        Ok(Self {
            input: self.input.clone(),
            values: values.into_iter().rev().cloned().collect(),
            schema: self.schema_with(wanted)?,
        })
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let fields = self.schema.fields().iter();
        fields.map(|field| field.name().as_str())
    }

    fn schema_with(&self, keeps: impl Fn(&str) -> bool) -> Result<DFSchemaRef> {
        let fields = self.schema.fields().iter();
        let fields = fields.filter(|field| keeps(field.name())).cloned();
        Ok(DFSchema::from_unqualified_fields(fields.collect(), Default::default())?.into())
    }

    /// The values, last first, and the columns of the input that `outputs` are computed from.
    fn needed_for<'a>(
        &'a self,
        outputs: impl Iterator<Item = &'a str>,
    ) -> (Vec<&'a (String, Expr)>, HashSet<&'a str>) {
        let (mut values, mut needed): (_, HashSet<_>) = (Vec::new(), outputs.collect());
        for value in self.values.iter().rev() {
            if needed.remove(value.0.as_str()) {
                needed.extend(reads(&value.1));
                values.push(value);
            }
        }
        (values, needed)
    }
}

impl PartialOrd for Derive {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (&self.values, &self.input)
            .partial_cmp(&(&other.values, &other.input))
            .filter(|order| order.is_ne() || self == other)
    }
}

impl UserDefinedLogicalNodeCore for Derive {
    node_of_one_input!("Derive");

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        self.values.iter().map(|(name, _)| name.clone()).collect()
    }

    fn supports_limit_pushdown(&self) -> bool {
        true
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let values = self
            .values
            .iter()
            .format_with(", ", |(name, value), write| {
                write(&format_args!("{value} AS {name}"))
            });
        write!(f, "Derive: {values}")
    }

    /// An input that has lost columns takes with it all that was computed from them.
    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = only_input(inputs)?;
        let fields = input.schema().fields().clone();
        if fields == *self.input.schema().fields() {
            let (values, schema) = (self.values.clone(), self.schema.clone());
            return Ok(Self {
                input,
                values,
                schema,
            });
        }
        let mut known: HashSet<_> = fields.iter().map(|field| field.name().as_str()).collect();
        let mut values = Vec::new();
        for (name, value) in self.values.iter() {
            if reads(value).iter().all(|read| known.contains(read)) {
                known.insert(name);
                values.push((name.clone(), value.clone()));
            }
        }
        Ok(Self {
            schema: self.schema_with(|name| known.contains(name))?,
            values: values.into(),
            input,
        })
    }

    fn necessary_children_exprs(&self, outputs: &[usize]) -> Option<Vec<Vec<usize>>> {
        let names = outputs.iter().map(|&at| self.schema.field(at).name());
        let (_, needed) = self.needed_for(names.map(String::as_str));
        let fields = self.input.schema().fields().iter();
        let positions = fields.positions(|field| needed.contains(field.name().as_str()));
        Some(vec![positions.collect()])
    }
}
