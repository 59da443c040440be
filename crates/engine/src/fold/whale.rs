//! A row whose lists are too large to hold, on its way through the expressions above a fold.
//!
//! Such a list stays in the fold's pages while it is passed on, sliced, indexed, measured, chosen
//! by a `CASE` or taken [piecewise](super::piecewise). Any other use loads it, which fails with the
//! key's name if it does not fit.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::expressions::{
    CaseExpr, Column, LambdaExpr, LambdaVariable, Literal,
};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use keyfold_operators::batch_of;
use keyfold_types::Result;

use super::long::{LongList, list_of, numbers};
use crate::compact::Stage;

#[derive(Clone)]
pub(crate) struct WhaleRow {
    /// One row, with an empty list in place of each whale.
    pub(super) batch: RecordBatch,
    pub(super) whales: Vec<(usize, LongList)>,
}

impl WhaleRow {
    /// `None` if a filter rejects the row.
    pub(super) fn through(mut self, stages: &[(Stage, SchemaRef)]) -> Result<Option<Self>> {
        for (stage, schema) in stages {
            match stage {
                Stage::Filter(condition) if !self.holds(condition)? => return Ok(None),
                Stage::Filter(_) => {}
                Stage::Project(expressions) => self = self.project(expressions, schema)?,
            }
        }
        Ok(Some(self))
    }

    fn project(&self, expressions: &[PhysicalExprRef], schema: &SchemaRef) -> Result<Self> {
        let (mut columns, mut whales) = (Vec::new(), Vec::new());
        for (index, expression) in expressions.iter().enumerate() {
            columns.push(match self.as_whale(expression)? {
                Some((placeholder, whale)) => {
                    whales.push((index, whale));
                    placeholder
                }
                None => self.value(expression)?,
            });
        }
        let batch = batch_of(schema, columns, 1)?;
        Ok(Self { batch, whales })
    }

    pub(super) fn holds(&self, condition: &PhysicalExprRef) -> Result<bool> {
        Ok(self.value(condition)?.as_boolean().true_count() == 1)
    }

    /// The branch that a `CASE` takes, if `expression` is one.
    fn branch(&self, expression: &PhysicalExprRef) -> Result<Option<PhysicalExprRef>> {
        let Some(case) = expression
            .downcast_ref::<CaseExpr>()
            .filter(|case| case.expr().is_none())
        else {
            return Ok(None);
        };
        for (condition, branch) in case.when_then_expr() {
            if self.holds(condition)? {
                return Ok(Some(branch.clone()));
            }
        }
        match case.else_expr() {
            Some(otherwise) => Ok(Some(otherwise.clone())),
            None => literal(&self.null_like(expression)?).map(Some),
        }
    }

    fn null_like(&self, expression: &PhysicalExprRef) -> Result<ArrayRef> {
        let data_type = expression.data_type(self.batch.schema_ref())?;
        Ok(new_null_array(&data_type, 1))
    }

    /// The list that `expression` is and its placeholder, if it need not be loaded.
    pub(super) fn as_whale(
        &self,
        expression: &PhysicalExprRef,
    ) -> Result<Option<(ArrayRef, LongList)>> {
        if let Some(column) = expression.downcast_ref::<Column>() {
            let whale = self
                .whales
                .iter()
                .find(|(index, _)| *index == column.index());
            return Ok(
                whale.map(|(index, whale)| (self.batch.column(*index).clone(), whale.clone()))
            );
        }
        if let Some(branch) = self.branch(expression)? {
            return self.as_whale(&branch);
        }
        if let Some([first, last]) = arguments_of(expression, &["sequence"]) {
            return self.positions(first, last);
        }
        let Some([list, start, length]) = arguments_of(expression, &["slice"]) else {
            return self.derived(expression);
        };
        let Some((placeholder, whale)) = self.as_whale(list)? else {
            return Ok(None);
        };
        // The function itself judges its arguments, on the empty list.
        let values = [placeholder, self.value(start)?, self.value(length)?];
        let literals = values.iter().map(literal).collect::<Result<_>>()?;
        let placeholder = self.compute(&expression.clone().with_new_children(literals)?)?;
        if placeholder.is_null(0) {
            return Ok(None);
        }
        let integer = |value| {
            i64::try_from(ScalarValue::try_from_array(value, 0)?.cast_to(&DataType::Int64)?)
        };
        let (start, length) = (integer(&values[1])?, integer(&values[2])?);
        let first = if start > 0 {
            start - 1
        } else {
            whale.count()? as i64 + start
        };
        let range = u64::try_from(first).map_or(0..0, |first| first..first + length as u64);
        Ok(Some((placeholder, whale.slice(range))))
    }

    /// The numbers from `first` to `last` and their placeholder, if they can be positions.
    fn positions(
        &self,
        first: &PhysicalExprRef,
        last: &PhysicalExprRef,
    ) -> Result<Option<(ArrayRef, LongList)>> {
        let position = |end| -> Result<_> {
            Ok(match ScalarValue::try_from_array(&self.value(end)?, 0)? {
                ScalarValue::Int32(number) => number.filter(|it| (0..i32::MAX).contains(it)),
                _ => None,
            })
        };
        Ok(
            match (position(first)?, position(last)?, self.whales.first()) {
                (Some(first), Some(last), Some((_, list))) if first <= last => {
                    let positions = LongList::Positions(first..last + 1, list.whale().clone());
                    Some((list_of(numbers(0..0)), positions))
                }
                _ => None,
            },
        )
    }

    /// The value of `expression`, for which whatever lists it needs are loaded.
    fn value(&self, expression: &PhysicalExprRef) -> Result<ArrayRef> {
        let resolved = expression.clone().transform_down(|part| {
            Ok(match self.stand_in(&part)? {
                Some(value) => Transformed::new(literal(&value)?, true, TreeNodeRecursion::Jump),
                None => Transformed::no(part),
            })
        })?;
        self.compute(&resolved.data)
    }

    /// The value of a part of an expression, if a whale's list has a direct share in it.
    fn stand_in(&self, part: &PhysicalExprRef) -> Result<Option<ArrayRef>> {
        if has_free_variable(part, &[]) {
            return Ok(None);
        }
        if let Some(branch) = self.branch(part)? {
            return self.value(&branch).map(Some);
        }
        if let Some([_, start, length]) = arguments_of(part, &["slice"])
            && (self.value(start)?.is_null(0) || self.value(length)?.is_null(0))
        {
            return self.null_like(part).map(Some);
        }
        if let Some([list]) = arguments_of(part, &["size", "array_size"])
            && let Some((_, whale)) = self.as_whale(list)?
        {
            let size = i32::try_from(whale.count()?).map_err(|_| whale.whale().too_large())?;
            return Ok(Some(ScalarValue::from(size).to_array()?));
        }
        if let Some(element) = self.element(part)? {
            return Ok(Some(element));
        }
        if let Some(verdict) = self.verdict(part)? {
            return Ok(Some(verdict));
        }
        if let Some(list) = self.without_repeats(part)? {
            return Ok(Some(list));
        }
        self.as_whale(part)?
            .map(|(_, whale)| whale.whole())
            .transpose()
    }

    /// The value of `part`, if it is an element of a whale's list.
    fn element(&self, part: &PhysicalExprRef) -> Result<Option<ArrayRef>> {
        let (arguments, first) = match arguments_of(part, &["element_at", "try_element_at"]) {
            None => (arguments_of(part, &["subscript", "get"]), 0),
            counted_from_one => (counted_from_one, 1),
        };
        let Some([list, index]) = arguments else {
            return Ok(None);
        };
        let Some((placeholder, whale)) = self.as_whale(list)? else {
            return Ok(None);
        };
        let given = self.value(index)?;
        let index = ScalarValue::try_from_array(&given, 0)?;
        let Ok(index) = i64::try_from(index.cast_to(&DataType::Int64)?) else {
            return self.null_like(part).map(Some);
        };
        let count = whale.count()? as i64;
        let position = match index {
            ..0 if first == 1 => index + count,
            _ => index.saturating_sub(first),
        };
        if (0..count).contains(&position) {
            let element = whale.slice(position as u64..position as u64 + 1).whole()?;
            return Ok(Some(element.as_list::<i32>().value(0)));
        }
        // Beyond the ends, the function gives null as for the empty list. Its error needs the list.
        let arguments = vec![literal(&placeholder)?, literal(&given)?];
        Ok(self
            .compute(&part.clone().with_new_children(arguments)?)
            .ok())
    }

    pub(super) fn compute(&self, expression: &PhysicalExprRef) -> Result<ArrayRef> {
        Ok(expression.evaluate(&self.batch)?.into_array(1)?)
    }
}

/// Whether `expression` is part of a lambda's body, and so has no one value for the row.
fn has_free_variable(expression: &PhysicalExprRef, bound: &[String]) -> bool {
    if let Some(variable) = expression.downcast_ref::<LambdaVariable>() {
        return !bound.iter().any(|name| name == variable.name());
    }
    if let Some(lambda) = expression.downcast_ref::<LambdaExpr>() {
        return has_free_variable(lambda.body(), &[bound, lambda.params()].concat());
    }
    let mut children = expression.children().into_iter();
    children.any(|child| has_free_variable(child, bound))
}

fn arguments_of<'a>(
    expression: &'a PhysicalExprRef,
    names: &[&str],
) -> Option<&'a [PhysicalExprRef]> {
    let call = expression.downcast_ref::<ScalarFunctionExpr>()?;
    names.contains(&call.name()).then(|| call.args())
}

pub(super) fn literal(value: &ArrayRef) -> Result<PhysicalExprRef> {
    Ok(Arc::new(Literal::new(ScalarValue::try_from_array(
        value, 0,
    )?)))
}
