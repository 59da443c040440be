//! Joins: on a condition, `USING`, natural and lateral.

use std::collections::HashSet;

use datafusion_expr::{Expr as Value, JoinType as Kind, Operator};
use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Expr, Join, JoinCondition, JoinType, Plan, Relation};
use keyfold_types::{Error, Result, nearest_names, quote};

use crate::expression::{Clause, Site, conjuncts};
use crate::resolver::{Resolver, Rows, invalid};
use crate::scope::{ColumnRef, Scope};

impl Resolver<'_> {
    pub(super) fn join(&mut self, join: &Join) -> Result<Rows> {
        let kind = match join.join_type {
            JoinType::Inner | JoinType::Cross => Kind::Inner,
            JoinType::Left => Kind::Left,
            JoinType::Right => Kind::Right,
            JoinType::Full => Kind::Full,
            JoinType::Semi => Kind::LeftSemi,
            JoinType::Anti => Kind::LeftAnti,
        };
        let mut left = self.relation(&join.left)?;
        let (mut right, mut conditions) = match (join.lateral, kind) {
            (false, _) => (self.relation(&join.right)?, Vec::new()),
            (true, Kind::Inner | Kind::Left) => {
                if join.condition == JoinCondition::None
                    && let Some(right) =
                        self.lateral_generator(&left, &join.right, kind == Kind::Left)?
                {
                    return Ok(Rows {
                        step: right.step,
                        scope: side_by_side(&left.scope, &right.scope, kind),
                    });
                }
                let mut site = Site::new(&left, Clause::Other("a lateral join"));
                let inner = self.dependent(&mut site, &join.right)?;
                left.step = site.step;
                (inner.rows, self.ties(&inner.values, &inner.keys)?)
            }
            (true, _) => {
                return Err(invalid(
                    "INVALID_LATERAL_JOIN_TYPE",
                    "A lateral join must be inner, left or cross.",
                    "Use one of those.",
                ));
            }
        };

        let names = match &join.condition {
            JoinCondition::None => Vec::new(),
            JoinCondition::Using(names) => names.clone(),
            JoinCondition::Natural => {
                let names = left
                    .scope
                    .columns
                    .iter()
                    .map(|column| column.name().to_owned());
                names
                    .filter(|name| {
                        !right
                            .scope
                            .columns
                            .positions(name, self.semantics.case_sensitive)
                            .is_empty()
                    })
                    .collect()
            }
            JoinCondition::On(condition) => {
                let pairs = self.join_steps(left.step, right.step, Kind::Inner, conditions.clone());
                let scope = side_by_side(&left.scope, &right.scope, Kind::Inner);
                let both = Rows { step: pairs, scope };
                let mut others = Vec::new();
                for part in conjuncts(condition) {
                    match self.join_condition(part, &both, [&mut left, &mut right])? {
                        Some(part) if is_equality(&part) => conditions.push(part),
                        Some(part) => others.push(part),
                        None if kind == Kind::Inner => {
                            let mut site = Site::new(&both, Clause::JOIN);
                            self.filter_by(&mut site, condition)?;
                            return Ok(Rows {
                                step: site.step,
                                ..both
                            });
                        }
                        None => {
                            return Err(Error::unsupported(
                                "a subquery that reads both sides of a join that is not inner",
                            ));
                        }
                    }
                }
                // Spark's AND keeps a part that can fail from the rows that an earlier one rejects.
                conditions.extend(self.combine("and", others)?);
                Vec::new()
            }
        };
        let mut keys = Vec::new();
        for name in &names {
            let pair = (
                self.using_column(&left.scope, name, "left")?,
                self.using_column(&right.scope, name, "right")?,
            );
            conditions.push(self.call("==", [pair.0.typed(), pair.1.typed()])?);
            keys.push(pair);
        }

        let rows = Rows {
            step: self.join_steps(left.step, right.step, kind, conditions),
            scope: side_by_side(&left.scope, &right.scope, kind),
        };
        if keys.is_empty() {
            Ok(rows)
        } else {
            self.merge_keys(rows, &keys, kind, [&left.scope, &right.scope])
        }
    }

    /// A part of a join's condition. If it needs steps of its own, as a subquery does, they go on
    /// the side whose columns it reads. `None` if it reads both.
    fn join_condition(
        &mut self,
        part: &Expr,
        both: &Rows,
        sides: [&mut Rows; 2],
    ) -> Result<Option<Typed>> {
        let mut site = Site::new(both, Clause::JOIN);
        let condition = self.condition(&mut site, part)?;
        if site.step == both.step {
            return Ok(Some(condition));
        }
        let is_subquery = !self.enclosing.is_empty();
        // In a subquery, a name that one side lacks could be mistaken for an outer column.
        for side in sides.into_iter().filter(|_| !is_subquery) {
            let mut site = Site::new(side, Clause::JOIN);
            if let Ok(alone) = self.condition(&mut site, part)
                && alone.name == condition.name
            {
                side.step = site.step;
                return Ok(Some(alone));
            }
        }
        Ok(None)
    }

    fn using_column(&self, side: &Scope, name: &str, which: &str) -> Result<ColumnRef> {
        let position = side
            .columns
            .positions(name, self.semantics.case_sensitive)
            .into_iter()
            .next();
        position
            .map(|position| side.columns[position].clone())
            .ok_or_else(|| {
                let nearest = nearest_names(name, side.columns.iter().map(|column| column.name()));
                invalid(
                    "UNRESOLVED_USING_COLUMN_FOR_JOIN",
                    format!(
                        "The {which} side of the join has no column {}. The nearest are [{}].",
                        quote(name),
                        nearest.into_iter().map(quote).join(", ")
                    ),
                    "If the sides name the key differently, join on a condition.",
                )
            })
    }

    /// Puts one column for each pair of keys first, and hides the keys that it replaces.
    fn merge_keys(
        &mut self,
        Rows { mut step, scope }: Rows,
        keys: &[(ColumnRef, ColumnRef)],
        kind: Kind,
        sides: [&Scope; 2],
    ) -> Result<Rows> {
        let mut columns = Vec::new();
        for (left, right) in keys {
            columns.push(match kind {
                Kind::Right => right.clone(),
                Kind::Full => {
                    let either = [left, right].map(|key| Typed {
                        nullable: true,
                        ..key.typed()
                    });
                    let merged = self.call("coalesce", either)?.named(left.name());
                    self.compute(&mut step, merged)
                }
                _ => left.clone(),
            });
        }
        let shown: HashSet<_> = columns.iter().map(|column| column.id.clone()).collect();
        let used: HashSet<_> = keys
            .iter()
            .flat_map(|(left, right)| [&left.id, &right.id])
            .collect();
        let (replaced, others): (Vec<_>, Vec<_>) = scope
            .columns
            .iter()
            .cloned()
            .partition(|column| used.contains(&column.id));
        columns.extend(others);
        let replaced = replaced
            .into_iter()
            .filter(|column| !shown.contains(&column.id));
        let hidden = replaced.chain(scope.hidden.iter().cloned()).collect();
        Ok(Rows {
            step,
            scope: Scope::derive(columns, &sides).with_hidden(hidden),
        })
    }

    /// Runs a generator on the rows of `left` directly, if that is all that the right side is.
    fn lateral_generator(
        &mut self,
        left: &Rows,
        right: &Plan,
        outer: bool,
    ) -> Result<Option<Rows>> {
        let rows = match right.relation() {
            Relation::TableFunction { name, arguments }
                if !name.eq_ignore_ascii_case("range") && self.defined(name).is_none() =>
            {
                Some(self.generated(left, name, arguments, outer)?)
            }
            Relation::Alias { input, name } => self
                .lateral_generator(left, input, outer)?
                .map(|rows| rows.qualified(std::slice::from_ref(name))),
            Relation::ToDf { input, names } => self
                .lateral_generator(left, input, outer)?
                .map(|rows| self.with_names(rows, names))
                .transpose()?,
            _ => None,
        };
        Ok(rows.map(|rows| match right.id() {
            Some(plan_id) => Rows {
                step: rows.step,
                scope: rows.scope.with_plan_id(plan_id),
            },
            None => rows,
        }))
    }
}

/// Whether a condition may be a key to hash by.
fn is_equality(condition: &Typed) -> bool {
    matches!(&condition.expr, Value::BinaryExpr(test) if matches!(test.op, Operator::Eq | Operator::IsNotDistinctFrom))
}

/// The columns of both sides, nullable where the join may find no partner.
fn side_by_side(left: &Scope, right: &Scope, kind: Kind) -> Scope {
    let sides = match kind {
        Kind::LeftSemi | Kind::LeftAnti => vec![(left, false)],
        _ => vec![
            (left, matches!(kind, Kind::Right | Kind::Full)),
            (right, matches!(kind, Kind::Left | Kind::Full)),
        ],
    };
    let (mut columns, mut hidden) = (Vec::new(), Vec::new());
    for &(side, is_optional) in &sides {
        let joined = |column: &ColumnRef| {
            if is_optional {
                column.with_nullable(true)
            } else {
                column.clone()
            }
        };
        columns.extend(side.columns.iter().map(joined));
        hidden.extend(side.hidden.iter().map(joined));
    }
    Scope::derive(columns, &sides.iter().map(|(side, _)| *side).collect_vec()).with_hidden(hidden)
}
