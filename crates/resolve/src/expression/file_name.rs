//! `input_file_name` and the hidden column `_metadata`, for which the scan beneath gains a column.

use keyfold_functions::Typed;
use keyfold_syntax::Relation;
use keyfold_types::{DataType, Error, Result};

use super::Site;
use crate::resolver::Resolver;
use crate::steps::Step;

/// The readers' option that names a last column for each row's file.
const PATH_COLUMN_OPTION: &str = "pathColumn";

impl Resolver<'_> {
    /// A field of `_metadata`. As in Spark, it is a URI or a part of one, and so is escaped.
    pub(super) fn file_metadata(&mut self, site: &Site, field: &[String]) -> Result<Typed> {
        let (function, first, second) = match field.join(".").to_lowercase().as_str() {
            "file_name" => ("substring_index", Typed::string("/"), Typed::int(-1)),
            "file_path" => (
                "replace",
                Typed::string("file:///"),
                Typed::string("file:/"),
            ),
            _ => {
                return Err(Error::unsupported("this use of `_metadata`")
                    .with_hint("Select _metadata.file_name or _metadata.file_path."));
            }
        };
        let path = self.file_name(site, "_metadata")?;
        self.call(function, [path, first, second])
    }

    /// `wanted` is what the query calls it.
    pub(super) fn file_name(&mut self, site: &Site, wanted: &str) -> Result<Typed> {
        let refusal = || {
            Error::unsupported(format_args!("`{wanted}` here")).with_hint(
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
