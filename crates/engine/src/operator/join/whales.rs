//! Takes the whales of one side around a join that only passes their lists on.

use std::sync::Arc;

use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;

use super::{Join, Place};
use crate::fold::{Detour, with_number};
use crate::plan::column;

impl Join {
    /// If `side` may give whales, changes the join to carry their numbers in their place.
    pub(super) fn leave_whales(&mut self, side: usize) -> Option<Detour> {
        let own = &self.sides[side];
        let position = |place: &Place| match *place {
            Place::Side(of, at) if of == side => Some(at),
            _ => None,
        };
        let tested = self.conditions.iter().flat_map(|it| &it.places);
        let computed = (0..own.columns.len()).filter(|&at| !own.columns[at].is::<Column>());
        let read = (own.keys.iter().copied())
            .chain(tested.filter_map(position))
            .chain(computed)
            .flat_map(|at| collect_columns(&own.columns[at]));
        let (input, detour) = Detour::begin(&own.input, read.map(|column| column.index()))?;
        let origin = |place| {
            Some(
                own.columns[position(place)?]
                    .downcast_ref::<Column>()?
                    .index(),
            )
        };
        let detour = detour.into_columns(self.result.iter().map(origin).collect::<Arc<_>>());

        let own = &mut self.sides[side];
        self.result.push(Place::Side(side, own.columns.len()));
        self.schema = with_number(&self.schema);
        own.columns
            .push(column(&input, input.schema().fields().len() - 1));
        own.input = input;
        Some(detour)
    }
}
