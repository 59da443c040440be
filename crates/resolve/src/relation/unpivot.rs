//! `unpivot` and `melt`: columns become rows.

use std::collections::HashSet;

use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::Unpivot;
use keyfold_types::{DataType, Result};

use super::select::Selection;
use crate::expression::{Clause, Site};
use crate::resolver::{Resolver, Rows, invalid};
use crate::scope::{ColumnRef, Scope};

impl Resolver<'_> {
    pub(super) fn unpivot(&mut self, unpivot: &Unpivot) -> Result<Rows> {
        let rows = self.relation(&unpivot.input)?;
        let mut selection = Selection::new(Site::new(&rows, Clause::Select));
        let others = |used: &[ColumnRef]| {
            let used: HashSet<_> = used.iter().map(|column| &column.id).collect();
            rows.scope
                .columns
                .iter()
                .filter(|column| !used.contains(&column.id))
                .cloned()
                .collect_vec()
        };
        let ids = unpivot
            .ids
            .as_ref()
            .map(|ids| self.select(&mut selection, ids))
            .transpose()?
            .map(|ids| ids.concat());
        let width = unpivot.value_names.len();

        // The label and the columns of each row that an input row becomes.
        let mut sources: Vec<(Option<&str>, Vec<ColumnRef>)> = Vec::new();
        for value in unpivot.values.iter().flatten() {
            let columns = self.select(&mut selection, &value.columns)?.concat();
            match (width, value.columns.len()) {
                (1, 1) => sources.extend(
                    columns
                        .into_iter()
                        .map(|column| (value.label.as_deref(), vec![column])),
                ),
                _ => sources.push((value.label.as_deref(), columns)),
            }
        }
        if unpivot.values.is_none() {
            sources.extend(
                others(ids.as_deref().unwrap_or_default())
                    .into_iter()
                    .map(|column| (None, vec![column])),
            );
        }
        if sources.is_empty() {
            return Err(invalid(
                "UNPIVOT_REQUIRES_VALUE_COLUMNS",
                "`unpivot` has no columns to turn into rows.",
                "Name at least one value column that is not an id.",
            ));
        }
        if sources.iter().any(|(_, columns)| columns.len() != width) {
            return Err(invalid(
                "UNPIVOT_VALUE_SIZE_MISMATCH",
                format!("Each entry of UNPIVOT needs {width} columns."),
                "Give one for each value name.",
            ));
        }
        let ids = ids.unwrap_or_else(|| {
            others(
                &sources
                    .iter()
                    .flat_map(|(_, columns)| columns.clone())
                    .collect_vec(),
            )
        });

        let mut columns = vec![self.new_column(&unpivot.variable_name, DataType::String, false)];
        for (position, name) in unpivot.value_names.iter().enumerate() {
            const MISMATCH: &str = "UNPIVOT_VALUE_DATA_TYPE_MISMATCH";
            let values = sources
                .iter()
                .map(|(_, columns)| columns[position].typed())
                .collect_vec();
            let known = values
                .iter()
                .filter(|value| value.data_type != DataType::Null);
            if !known
                .map(|value| value.data_type == DataType::String)
                .all_equal()
            {
                return Err(invalid(
                    MISMATCH,
                    "The columns to unpivot mix text with other types.",
                    "Cast them to one type first.",
                ));
            }
            // In ANSI mode too, an integer beside a float becomes a float.
            let ansi = std::mem::replace(&mut self.semantics.ansi, false);
            let column = self.common_column(name, &values.iter().collect_vec(), MISMATCH);
            self.semantics.ansi = ansi;
            columns.push(column?);
        }
        let values = sources.iter().map(|(label, columns)| {
            let label = label.map_or_else(
                || columns.iter().map(|column| column.name()).join("_"),
                String::from,
            );
            [Typed::string(&label)]
                .into_iter()
                .chain(columns.iter().map(|column| column.typed()))
                .collect()
        });
        let mut step = self.expand(selection.site.step, &columns, values)?;
        if !unpivot.include_nulls {
            let known = columns[1..]
                .iter()
                .map(|column| self.call("isnotnull", [column.typed()]))
                .try_collect()?;
            if let Some(any_known) = self.combine("or", known)? {
                step = self.keep(step, any_known);
            }
        }
        Ok(Rows {
            step,
            scope: Scope::derive([ids, columns].concat(), &[&rows.scope]),
        })
    }
}
