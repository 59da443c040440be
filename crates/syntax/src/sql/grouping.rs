//! `GROUP BY`. Rollups, cubes and their mixtures all become one list of grouping sets.

use itertools::Itertools;
use keyfold_types::Result;
use recursive::recursive;

use super::parser::Parser;
use crate::operator::{MAX_GROUPING_SETS, too_many_sets};
use crate::{Expr, cube, rollup};

type Sets = Vec<Vec<Expr>>;

#[derive(Default)]
pub(super) struct Grouping {
    pub keys: Vec<Expr>,
    pub sets: Option<Sets>,
}

impl Parser<'_> {
    /// What follows `GROUP BY`.
    pub fn grouping(&mut self) -> Result<Grouping> {
        let (mut has_sets, mut combinations) = (false, 1);
        let elements = self.list(|parser| match parser.analytics()? {
            Some(sets) => {
                has_sets = true;
                combinations = within_limit(combinations * sets.len())?;
                Ok(sets)
            }
            None => Ok(vec![vec![parser.key()?]]),
        })?;
        let mut keys: Vec<_> = elements.iter().flatten().flatten().cloned().collect();
        let sets = if has_sets {
            keys = keys.into_iter().unique().collect();
            Some(product(&elements))
        } else if self.eat("WITH ROLLUP") {
            Some(rollup(&keys)?)
        } else if self.eat("WITH CUBE") {
            Some(cube(&keys)?)
        } else if self.at("GROUPING SETS") {
            self.analytics()?
        } else {
            keys = all_if_alone(keys);
            None
        };
        Ok(Grouping { keys, sets })
    }

    fn key(&mut self) -> Result<Expr> {
        self.expression().map(Expr::or_ordinal)
    }

    /// The sets of a `ROLLUP`, a `CUBE` or `GROUPING SETS`, if one comes next.
    #[recursive]
    fn analytics(&mut self) -> Result<Option<Sets>> {
        let members = if self.eat("ROLLUP (") {
            rollup(&self.list(Self::set)?)?
        } else if self.eat("CUBE (") {
            cube(&self.list(Self::set)?)?
        } else if self.eat("GROUPING SETS (") {
            let mut count = 0;
            let elements = self.list(|parser| {
                let sets = match parser.analytics()? {
                    Some(sets) => sets,
                    None => vec![parser.set()?],
                };
                count = within_limit(count + sets.len())?;
                Ok(sets)
            })?;
            self.expect(")")?;
            return Ok(Some(elements.concat()));
        } else {
            return Ok(None);
        };
        self.expect(")")?;
        Ok(Some(members.iter().map(|sets| sets.concat()).collect()))
    }

    /// `()`, `(a, b)` or one key, which may itself start with a parenthesis.
    fn set(&mut self) -> Result<Vec<Expr>> {
        if self.eat("( )") {
            Ok(Vec::new())
        } else if self.at("(") && self.peek_at(self.skip_group(0)).is_any(&[",", ")"]) {
            self.tuple(Self::key)
        } else {
            Ok(vec![self.key()?])
        }
    }
}

pub(super) fn is_all(key: &Expr) -> bool {
    matches!(key, Expr::Column { name, .. } if name.len() == 1 && name[0].eq_ignore_ascii_case("all"))
}

fn all_if_alone(keys: Vec<Expr>) -> Vec<Expr> {
    match keys.as_slice() {
        [key] if is_all(key) => vec![Expr::All],
        _ => keys,
    }
}

/// Sets are counted as they are read, since a few words can stand for very many.
fn within_limit(sets: usize) -> Result<usize> {
    match sets <= MAX_GROUPING_SETS {
        true => Ok(sets),
        false => Err(too_many_sets()),
    }
}

/// Every way to take one set from each element.
fn product(elements: &[Sets]) -> Sets {
    let choices = elements.iter().multi_cartesian_product();
    choices
        .map(|sets| sets.into_iter().flatten().unique().cloned().collect())
        .collect()
}
