//! `transpose`: swaps the rows and columns of a small relation.

use datafusion_common::ScalarValue;
use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Expr, Plan};
use keyfold_types::{DataType, Result};

use crate::expression::{Clause, Site};
use crate::resolver::{Resolver, Rows, invalid};
use crate::steps::Step;

impl Resolver<'_> {
    /// The values of the index column become the columns, and the other columns become rows.
    pub(super) fn transpose(&mut self, input: &Plan, index: &[Expr]) -> Result<Rows> {
        let rows = self.relation(input)?;
        let mut site = Site::new(&rows, Clause::Other("transpose"));
        let index = match (index, rows.scope.columns.first()) {
            ([index], _) => self.value(&mut site, index)?,
            ([], Some(first)) => first.typed(),
            _ => Typed::null(DataType::array(DataType::Null, true)),
        };
        if index.data_type.is_nested() {
            return Err(invalid(
                "TRANSPOSE_INVALID_INDEX_COLUMN",
                "`transpose` needs one index column of a plain type.",
                "Name that column.",
            ));
        }
        let others = rows
            .scope
            .columns
            .iter()
            .map(|column| column.typed())
            .filter(|column| column.expr != index.expr)
            .collect_vec();
        let common = match others.is_empty() {
            true => DataType::String,
            false => self
                .common_column(
                    "value",
                    &others.iter().collect_vec(),
                    "TRANSPOSE_NO_LEAST_COMMON_TYPE",
                )?
                .field
                .data_type
                .clone(),
        };
        let known = self.call("isnotnull", [index.clone()])?;
        let input = self.keep(site.step, known);
        let order = vec![self.normalize(index.clone())?.expr.sort(true, true)];
        let sorted = self.steps.push(Step::Sort { input, order });
        let most = self.count_setting("spark.sql.transposeMaxValues", 500);
        let mut step = self.limit(sorted, 0, Some(most.saturating_add(1)));
        let mut wanted = vec![self.cast(index, &DataType::String)?];
        for other in &others {
            wanted.push(self.coerce(other.clone(), &common)?);
        }
        let wanted = self.copies(&mut step, wanted);
        let found = self.collect(step, &wanted)?;
        if found.num_rows() > most {
            let message = format!("`transpose` would give more than {most} columns.");
            return Err(invalid(
                "TRANSPOSE_EXCEED_ROW_LIMIT",
                message,
                "Take fewer rows, or raise spark.sql.transposeMaxValues.",
            ));
        }

        let mut columns = vec![self.new_column("key", DataType::String, false)];
        let mut cells = others
            .iter()
            .map(|other| vec![Typed::string(&other.name)])
            .collect_vec();
        for row in 0..found.num_rows() {
            let name = ScalarValue::try_from_array(found.column(0), row)?.to_string();
            columns.push(self.new_column(&name, common.clone(), true));
            for (cells, values) in cells.iter_mut().zip(&found.columns()[1..]) {
                cells.push(Typed::literal(
                    ScalarValue::try_from_array(values, row)?,
                    common.clone(),
                    &self.semantics,
                ));
            }
        }
        self.constant_rows(columns, cells)
    }
}
