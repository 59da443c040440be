//! The functions that can take a whale's list a piece at a time: those that look at each element by
//! itself, and those that only change the order.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::{and_kleene, or_kleene};
use datafusion::physical_expr::expressions::LambdaExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{HigherOrderFunctionExpr, PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use itertools::Itertools;
use keyfold_fold::{Elements, Whale};
use keyfold_types::Result;

use super::long::{LongList, list_of};
use super::reorder::{Order, reordered};
use super::whale::{WhaleRow, literal};

/// Their result for a list is that for each of its pieces, end to end.
const MAPS: &[&str] = &[
    "field_of_each",
    "transform",
    "filter",
    "array_remove",
    "array_compact",
    "normalize",
    "flatten",
];

const ORDERS: &[&str] = &["sort_array", "sort_nulls_last", "reverse_array"];

/// A call whose first argument is a whale's list.
#[derive(Clone)]
struct Call {
    row: WhaleRow,
    expression: PhysicalExprRef,
    name: &'static str,
    whale: Whale,
    /// What it gives for the empty list.
    placeholder: ArrayRef,
}

impl Call {
    fn on(&self, list: &ArrayRef) -> Result<ArrayRef> {
        on_list(&self.row, &self.expression, list)
    }

    fn on_each_piece(self) -> impl Iterator<Item = Result<ArrayRef>> + Send {
        let pieces = self.whale.values();
        pieces.map(move |piece| self.on(&list_of(piece?)))
    }

    /// The lists that it gives for the pieces, end to end.
    fn joined(self) -> Whale {
        let (whale, no_values) = (self.whale.clone(), elements(&self.placeholder));
        whale.derived(no_values, move || -> Result<Elements> {
            let lists = self.clone().on_each_piece();
            Ok(Box::new(lists.map(|list| Ok(elements(&list?)))))
        })
    }
}

fn elements(list: &ArrayRef) -> ArrayRef {
    list.as_list::<i32>().value(0)
}

fn has_null(whale: &Whale) -> Result<bool> {
    let pieces = whale.values();
    pieces.process_results(|mut pieces| pieces.any(|piece| piece.null_count() > 0))
}

fn on_list(row: &WhaleRow, call: &PhysicalExprRef, list: &ArrayRef) -> Result<ArrayRef> {
    let mut arguments = Vec::from_iter(call.children().into_iter().cloned());
    arguments[0] = literal(list)?;
    row.compute(&call.clone().with_new_children(arguments)?)
}

impl WhaleRow {
    /// The list that `expression` makes of a whale's, and its placeholder.
    pub(super) fn derived(
        &self,
        expression: &PhysicalExprRef,
    ) -> Result<Option<(ArrayRef, LongList)>> {
        let call = self.call(expression, &[MAPS, ORDERS].concat())?;
        let Some(call) = call.filter(|call| call.placeholder.is_valid(0)) else {
            return Ok(None);
        };
        let (placeholder, whale) = (call.placeholder.clone(), call.whale.clone());
        let no_values = elements(&placeholder);
        let whale = match call.name {
            "sort_array" if self.holds(expression.children()[1])? => {
                reordered(&whale, Order::Rising, no_values)
            }
            "sort_array" => reordered(&whale, Order::Falling, no_values),
            "sort_nulls_last" => reordered(&whale, Order::RisingThenNulls, no_values),
            "reverse_array" => reordered(&whale, Order::Reversed, no_values),
            // One null among the arrays makes all of the result null.
            "flatten" if has_null(&whale)? => return Ok(None),
            _ => call.joined(),
        };
        Ok(Some((placeholder, LongList::Values(whale))))
    }

    /// The value of `expression`, if it drops the repeats from a whale's list. What is left of the
    /// pieces has to fit.
    pub(super) fn without_repeats(&self, expression: &PhysicalExprRef) -> Result<Option<ArrayRef>> {
        let call = self.call(expression, &["array_distinct"])?;
        call.map(|call| call.on(&call.clone().joined().whole()?))
            .transpose()
    }

    /// The value of `expression`, if it asks about any or all of the elements of a whale's list.
    pub(super) fn verdict(&self, expression: &PhysicalExprRef) -> Result<Option<ArrayRef>> {
        let Some(call) = self.call(expression, &["array_contains", "exists", "forall"])? else {
            return Ok(None);
        };
        let (of_all, mut verdict) = (call.name == "forall", call.placeholder.as_boolean().clone());
        let combine = if of_all { and_kleene } else { or_kleene };
        let settled = BooleanArray::from(vec![!of_all]);
        for of_piece in call.on_each_piece() {
            verdict = combine(&verdict, of_piece?.as_boolean())?;
            if verdict == settled {
                break;
            }
        }
        Ok(Some(Arc::new(verdict)))
    }

    /// `None` unless it calls one of `names` on a whale, and has the same effect on every piece.
    fn call(&self, expression: &PhysicalExprRef, names: &[&'static str]) -> Result<Option<Call>> {
        let scalar = expression.downcast_ref().map(ScalarFunctionExpr::name);
        let called =
            scalar.or_else(|| expression.downcast_ref().map(HigherOrderFunctionExpr::name));
        let arguments = expression.children();
        let name = names.iter().find(|name| Some(**name) == called);
        let (Some(&name), Some((list, others))) = (name, arguments.split_first()) else {
            return Ok(None);
        };
        let is_same_for_all = |argument: &&PhysicalExprRef| {
            let lambda = argument.downcast_ref::<LambdaExpr>();
            let is_whale = |column| self.whales.iter().any(|(at, _)| *at == column);
            lambda.is_none_or(|lambda| lambda.params().len() == 1)
                && !is_volatile(argument)
                && !collect_columns(argument)
                    .iter()
                    .any(|it| is_whale(it.index()))
        };
        if !others.iter().all(is_same_for_all) {
            return Ok(None);
        }
        let Some((placeholder, LongList::Values(whale))) = self.as_whale(list)? else {
            return Ok(None);
        };
        Ok(Some(Call {
            row: self.clone(),
            expression: expression.clone(),
            name,
            whale,
            placeholder: on_list(self, expression, &placeholder)?,
        }))
    }
}
