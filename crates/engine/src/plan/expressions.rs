//! Plans expressions, in time that does not grow with the number of columns around them.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Case, Expr};
use datafusion::physical_expr::expressions::{CaseExpr, Column, LambdaVariable};
use datafusion::physical_expr::{PhysicalExprRef, create_physical_expr};
use keyfold_resolve::Fields;
use keyfold_types::Result;

use super::Planner;
use super::branchless::without_branches;

/// DataFusion searches all fields for each column, which so few expressions can afford.
const FEW: usize = 64;

impl Planner<'_> {
    pub(super) fn expression(&self, value: &Expr, schema: &DFSchema) -> Result<PhysicalExprRef> {
        if let Expr::Case(case) = value
            && case.when_then_expr.len() > FEW / 8
            && schema.fields().len() > 8 * FEW
        {
            return self.branch_by_branch(case, schema);
        }
        Ok(create_physical_expr(
            &without_branches(value, schema)?,
            schema,
            self.resources.state.execution_props(),
            &PhysicalPlanningContext::default(),
        )?)
    }

    pub(super) fn expressions(
        &self,
        values: &[Expr],
        schema: &DFSchema,
    ) -> Result<Vec<PhysicalExprRef>> {
        let fields = (values.len().min(schema.fields().len()) > FEW).then(|| Fields::new(schema));
        let plan = |value: &Expr| match &fields {
            Some(fields) => self.over_own_columns(value, schema, fields),
            None => self.expression(value, schema),
        };
        values.iter().map(plan).collect()
    }

    /// A long condition is a `CASE` with a branch for every few terms.
    fn branch_by_branch(&self, case: &Case, schema: &DFSchema) -> Result<PhysicalExprRef> {
        let fields = Fields::new(schema);
        let plan = |part: &Expr| self.over_own_columns(part, schema, &fields);
        let branches = case.when_then_expr.iter();
        let branches = branches.map(|(when, then)| Ok((plan(when)?, plan(then)?)));
        Ok(Arc::new(CaseExpr::try_new(
            case.expr.as_deref().map(plan).transpose()?,
            branches.collect::<Result<_>>()?,
            case.else_expr.as_deref().map(plan).transpose()?,
        )?))
    }

    /// Plans `value` over just the columns that it reads, and then points it at their places.
    fn over_own_columns(
        &self,
        value: &Expr,
        schema: &DFSchema,
        fields: &Fields,
    ) -> Result<PhysicalExprRef> {
        let bare = match value {
            Expr::Alias(alias) => &alias.expr,
            other => other,
        };
        if let Some(at) = bare.try_as_col().and_then(|column| fields.position(column)) {
            return Ok(Arc::new(Column::new(schema.field(at).name(), at)));
        }
        let reads = fields.read_by([value], Vec::new());
        let own = reads.iter().map(|&at| schema.qualified_field(at));
        let own = own.map(|(table, field)| (table.cloned(), field.clone()));
        let own = DFSchema::new_with_metadata(own.collect(), Default::default())?;
        let widths = [reads.len(), schema.fields().len()];
        renumbered(self.expression(value, &own)?, widths, |at| reads[at])
    }
}

/// `value` over a batch in which each column has another `place`. `widths` are those of the old
/// batch and the new, after whose columns the variables of lambdas are numbered.
pub(crate) fn renumbered(
    value: PhysicalExprRef,
    [old, new]: [usize; 2],
    place: impl Fn(usize) -> usize,
) -> Result<PhysicalExprRef> {
    let moved = value.transform_up(|part| {
        Ok(if let Some(column) = part.downcast_ref::<Column>() {
            Transformed::yes(Arc::new(Column::new(column.name(), place(column.index()))) as _)
        } else if let Some(variable) = part.downcast_ref::<LambdaVariable>() {
            let (index, field) = (variable.index() - old + new, variable.field().clone());
            Transformed::yes(Arc::new(LambdaVariable::new(index, field)) as _)
        } else {
            Transformed::no(part)
        })
    });
    Ok(moved?.data)
}
