//! Columns that name their DataFrame, as `df["x"]` does.
//!
//! The name is looked up where that DataFrame stands in the plan, and the column is then followed
//! upwards by its id. That tells the sides of a self-join apart.

use keyfold_types::{Result, quote_parts};
use recursive::recursive;

use super::Scope;
use crate::resolver::invalid;
use crate::steps::Id;

/// A column's id, and how many parts of a name led to it.
type Traced = Option<(Id, usize)>;

impl Scope {
    /// The scope of a DataFrame from which this one was derived.
    #[recursive]
    pub fn frame(&self, plan_id: i64) -> Option<&Self> {
        if self.plan_id == Some(plan_id) {
            return Some(self);
        }
        self.inputs.iter().find_map(|input| input.frame(plan_id))
    }

    /// The id here of a DataFrame's column, which may have been dropped since.
    pub fn trace(&self, plan_id: i64, name: &[String], case_sensitive: bool) -> Result<Traced> {
        self.follow(plan_id, name, &|frame| {
            let found = frame.find(name, case_sensitive)?;
            Ok(found.map(|found| (found.column.id.clone(), found.parts)))
        })
    }

    /// The id here of the column at a position in a DataFrame.
    pub fn trace_position(&self, plan_id: i64, position: usize) -> Result<Option<Id>> {
        let pick = |frame: &Self| {
            Ok(frame
                .columns
                .get(position)
                .map(|column| (column.id.clone(), 1)))
        };
        Ok(self
            .follow(plan_id, &["*".into()], &pick)?
            .map(|(id, _)| id))
    }

    #[recursive]
    fn follow(
        &self,
        plan_id: i64,
        name: &[String],
        pick: &dyn Fn(&Self) -> Result<Traced>,
    ) -> Result<Traced> {
        if self.plan_id == Some(plan_id) {
            return pick(self);
        }
        let found = match self.inputs.as_slice() {
            [input] => input.follow(plan_id, name, pick)?,
            sides => {
                let mut candidates = Vec::new();
                for side in sides {
                    let found = side.follow(plan_id, name, pick)?;
                    if let Some(found) = found.filter(|(id, _)| side.with_id(id).is_some()) {
                        candidates.push((side.plan_id == Some(plan_id), found));
                    }
                }
                // A DataFrame that is itself a side wins over a side that was derived from it.
                if candidates.iter().any(|(is_side, _)| *is_side) {
                    candidates.retain(|(is_side, _)| *is_side);
                }
                if candidates.len() > 1 {
                    let name = quote_parts(name);
                    return Err(invalid(
                        "AMBIGUOUS_COLUMN_REFERENCE",
                        format!(
                            "The column {name} comes from a DataFrame that is on both sides of a \
                             join."
                        ),
                        "Give each side an alias, as in df.alias(\"a\"), and write \
                         col(\"a.name\").",
                    )
                    .with_parameter("name", name));
                }
                candidates.pop().map(|(_, found)| found)
            }
        };
        Ok(found.map(|(id, parts)| {
            let successor = self
                .successors
                .as_ref()
                .and_then(|successors| successors.get(&id));
            (successor.cloned().unwrap_or(id), parts)
        }))
    }
}
