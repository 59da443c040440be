//! Prunes and plans long chains of computed columns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef, Schema};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;
use keyfold_resolve::Derive;
use keyfold_resolve::build::extension;
use keyfold_types::{Error, Result};

use super::{Need, Planner};
use crate::operator::{self, Link, Plan};

impl Planner<'_> {
    /// Each value is planned over just the columns that it reads.
    pub(super) async fn derive(&self, derive: &Derive, need: Need) -> Result<Plan> {
        let input = self.node(&derive.input, need).await?;
        let mut fields: Vec<FieldRef> = input.schema().fields().to_vec();
        let names = derive.input.schema().fields().iter();
        let mut slots: HashMap<_, _> = names.map(|it| it.name().as_str()).zip(0..).collect();
        let slot = |slots: &HashMap<&str, usize>, name: &str| {
            let slot = slots.get(name).copied();
            slot.ok_or_else(|| Error::internal(format_args!("Nothing derives {name}.")))
        };
        let mut links = Vec::new();
        for (name, value) in derive.values.iter() {
            let (mut reads, mut read_fields) = (Vec::new(), Vec::new());
            for column in value.column_refs() {
                let slot = slot(&slots, &column.name)?;
                let data_type = fields[slot].data_type().clone();
                read_fields.push(Field::new(&column.name, data_type, true));
                reads.push(slot);
            }
            let schema = Arc::new(Schema::new(read_fields));
            let value = self.expression(value, &DFSchema::try_from(schema.clone())?)?;
            slots.insert(name, fields.len());
            fields.push(value.return_field(&schema)?);
            links.push(Link {
                name: name.clone(),
                value,
                schema,
                reads,
            });
        }
        let outputs = derive.schema.fields().iter();
        let outputs = outputs.map(|it| slot(&slots, it.name())).try_collect()?;
        let schema = derive.schema.inner().clone();
        Ok(operator::derive(input, links, outputs, schema))
    }
}

/// A view's chain may hold columns that this query does not read, and that could fail.
pub(super) fn prune_chains(plan: LogicalPlan) -> Result<LogicalPlan> {
    let pruned = plan.transform_down(|node| {
        let (LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_)) = &node else {
            return Ok(Transformed::no(node));
        };
        let Some(derive) = node.inputs().pop().and_then(as_derive) else {
            return Ok(Transformed::no(node));
        };
        let expressions = node.expressions();
        let columns = expressions.iter().flat_map(Expr::column_refs);
        let read: HashSet<_> = columns.map(|column| column.name.as_str()).collect();
        let input = extension(derive.only(|name| read.contains(name))?);
        node.map_children(|_| Ok(Transformed::yes(input.clone())))
    });
    Ok(pruned?.data)
}

pub(super) fn as_derive(plan: &LogicalPlan) -> Option<&Derive> {
    match plan {
        LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
        _ => None,
    }
}
