//! `input_file_name`, for which the scan beneath gains a column.

use keyfold_functions::Typed;
use keyfold_syntax::Relation;
use keyfold_types::{DataType, Error, Result};

use super::Site;
use crate::resolver::Resolver;
use crate::steps::Step;

/// The readers' option that names a last column for each row's file.
const PATH_COLUMN_OPTION: &str = "pathColumn";

impl Resolver<'_> {
    pub(super) fn file_name(&mut self, site: &Site) -> Result<Typed> {
        let refusal = || {
            Error::unsupported("`input_file_name` here").with_hint(
                "Select it right after spark.read, before any cache, view, union or aggregation.",
            )
        };
        let ungrouped = site
            .grouping
            .map(|grouping| &self.groupings[grouping].input);
        let mut step = ungrouped.unwrap_or(site).step;
        while !matches!(self.steps[step], Step::Source { .. }) {
            step = match &mut self.steps[step] {
                Step::Aggregate { .. } => None,
                other => other.input_mut().copied(),
            }
            .ok_or_else(refusal)?;
        }
        let column = self.new_column("input_file_name()", DataType::String, false);
        let mut read = self.reads.get(&step).ok_or_else(refusal)?.clone();
        let known = read.options.get(PATH_COLUMN_OPTION).cloned();
        if let Some(id) = known {
            return Ok(column.with(id, column.field.clone()).typed());
        }
        (read.options).insert(PATH_COLUMN_OPTION.into(), column.id.clone());
        let wider = self.catalog.source(&Relation::Read(read.clone()).into())?;
        self.reads.insert(step, read);
        if let Step::Source { plan, ids } = &mut self.steps[step] {
            **plan = wider.plan;
            ids.push(column.id.clone());
        }
        Ok(column.typed())
    }
}
