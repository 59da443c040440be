//! Scalar, `EXISTS` and `IN` subqueries, as joins with the rows of the query around them.

use datafusion_expr::JoinType;
use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Expr, Plan, Subquery};
use keyfold_types::{Error, Result};

use super::Site;
use super::decorrelate::Dependent;
use crate::nodes::SingleRow;
use crate::resolver::{Resolver, all_of, invalid};
use crate::scope::ColumnRef;
use crate::steps::{Step, StepId};

impl Resolver<'_> {
    pub(super) fn subquery(
        &mut self,
        site: &mut Site,
        plan: &Plan,
        kind: &Subquery,
    ) -> Result<Typed> {
        let value = match kind {
            Subquery::Scalar => self.scalar_subquery(site, plan)?,
            Subquery::Exists => {
                let mut inner = self.dependent(site, plan)?;
                if inner.keys.is_empty() {
                    inner.rows.step = self.limit(inner.rows.step, 0, Some(1));
                }
                let [rows] = self.summarize(site, &inner, [("count", Typed::int(1))])?;
                self.is_true(self.call(">", [rows, Typed::long(0)])?)?
                    .named(inner.title("exists"))
            }
            Subquery::In(values) => self.in_subquery(site, plan, values, false)?,
        };
        Ok(self.compute(&mut site.step, value).typed())
    }

    /// Filters the site's rows. A subquery that the whole condition needs becomes a semi-join.
    pub fn filter_by(&mut self, site: &mut Site, condition: &Expr) -> Result<()> {
        let mut conjuncts = conjuncts(condition);
        if conjuncts
            .iter()
            .all(|conjunct| membership(conjunct).is_none())
        {
            conjuncts = vec![condition];
        }
        for conjunct in conjuncts {
            match membership(conjunct) {
                Some((plan, values, negated)) => self.semi_join(site, plan, values, negated)?,
                None => {
                    let condition = self.condition(site, conjunct)?;
                    site.step = self.keep(site.step, condition);
                }
            }
        }
        Ok(())
    }

    fn semi_join(
        &mut self,
        site: &mut Site,
        plan: &Plan,
        values: Option<&[Expr]>,
        negated: bool,
    ) -> Result<()> {
        let (mut rows, mut outer) = self.enclosed(site, plan)?;
        let flat = self.flatten(&mut rows, &outer, values.is_some())?;
        if flat.is_some() {
            outer.clear();
        }
        let inner = self.for_domain(site, rows, outer)?;
        let mut conditions = self.ties(&inner.values, &inner.keys)?;
        conditions.extend(flat);
        if let Some(values) = values {
            for (value, member) in self.compared(site, values, &inner)? {
                let equal = self.call("==", [value, member])?;
                // NOT IN drops a row unless it is known to differ from every member.
                conditions.push(match negated && equal.nullable {
                    true => self.call("coalesce", [equal, Typed::boolean(true)])?,
                    false => equal,
                });
            }
        }
        let join_type = if negated {
            JoinType::LeftAnti
        } else {
            JoinType::LeftSemi
        };
        self.attach(site, inner.rows.step, join_type, conditions);
        Ok(())
    }

    fn scalar_subquery(&mut self, site: &mut Site, plan: &Plan) -> Result<Typed> {
        let inner = self.dependent(site, plan)?;
        let [column] = &*inner.rows.scope.columns else {
            return Err(invalid(
                "INVALID_SUBQUERY_EXPRESSION.SCALAR_SUBQUERY_RETURN_MORE_THAN_ONE_OUTPUT_COLUMN",
                format!(
                    "A subquery that is used as a value has {} columns.",
                    inner.rows.scope.columns.len()
                ),
                "Select one column, or one struct of them.",
            ));
        };
        let [value, rows] = self.summarize(
            site,
            &inner,
            [("first", column.typed()), ("count", Typed::int(1))],
        )?;
        Ok(Typed {
            expr: SingleRow::call(value.expr.clone(), rows.expr),
            nullable: true,
            ..value.named(inner.title("scalarsubquery"))
        })
    }

    /// `NOT IN`, which is more than the opposite of `IN`.
    pub(super) fn not_in_subquery(
        &mut self,
        site: &mut Site,
        plan: &Plan,
        values: &[Expr],
    ) -> Result<Typed> {
        let value = self.in_subquery(site, plan, values, true)?;
        Ok(self.compute(&mut site.step, value).typed())
    }

    /// Where nulls leave the answer open, Spark gives false for both `IN` and `NOT IN`.
    fn in_subquery(
        &mut self,
        site: &mut Site,
        plan: &Plan,
        values: &[Expr],
        negated: bool,
    ) -> Result<Typed> {
        let inner = self.dependent(site, plan)?;
        let (values, members): (Vec<_>, Vec<_>) =
            self.compared(site, values, &inner)?.into_iter().unzip();
        let name = format!(
            "({} IN ({}))",
            values.iter().map(|value| &value.name).join(", "),
            inner.title("listquery")
        );
        let nullable = values.iter().chain(&members).any(|value| value.nullable);

        let mut step = inner.rows.step;
        let keys = self.copies(&mut step, inner.keys.iter().map(|key| key.typed()));
        let distinct = self.copies(&mut step, members.iter().cloned());
        let mut conditions = self.ties(&inner.values, &keys)?;
        for (value, member) in values.iter().zip(&distinct) {
            conditions.push(self.call("==", [value.clone(), member.typed()])?);
        }
        let groups = self.group_by(step, &[keys, distinct].concat());
        let matches = self.add_aggregate(groups, "count", [Typed::int(1)])?;
        self.attach(site, groups, JoinType::Left, conditions);
        let found = self.call(
            "isnotnull",
            [Typed {
                nullable: true,
                ..matches
            }],
        )?;
        if !negated {
            return Ok(Typed {
                nullable,
                ..found.named(name)
            });
        }
        let absent = self.call("not", [found.named(name)])?;
        if !nullable {
            return Ok(absent);
        }
        let ([value], [member]) = (values.as_slice(), members.as_slice()) else {
            return Err(Error::unsupported(
                "NOT IN over several nullable columns of a subquery, except as a whole filter",
            ));
        };
        self.steps.stabilize(inner.rows.step);
        let [all, known] = self.summarize(
            site,
            &inner,
            [("count", Typed::int(1)), ("count", member.clone())],
        )?;
        let has_any = self.call(">", [all.clone(), Typed::long(0)])?;
        let has_null = self.call(
            "or",
            [
                self.call("isnull", [value.clone()])?,
                self.call("<", [known, all])?,
            ],
        )?;
        let is_open = self.is_true(self.call("and", [has_any, has_null])?)?;
        let name = absent.name.clone();
        let answer = self.call("and", [absent, self.call("not", [is_open])?])?;
        Ok(Typed {
            nullable,
            ..answer.named(name)
        })
    }

    /// The values before `IN` beside the subquery's columns, each pair of one type.
    fn compared(
        &mut self,
        site: &mut Site,
        values: &[Expr],
        inner: &Dependent,
    ) -> Result<Vec<(Typed, Typed)>> {
        self.refuse_parameters(site, values, "a test against a subquery")?;
        let members = &inner.rows.scope.columns;
        let values = match values {
            [Expr::Call(tuple)] if tuple.name == "struct" && members.len() > 1 => &tuple.arguments,
            _ => values,
        };
        if values.len() != members.len() {
            return Err(invalid(
                "DATATYPE_MISMATCH.IN_SUBQUERY_LENGTH_MISMATCH",
                format!(
                    "IN compares {} values with a subquery of {} columns.",
                    values.len(),
                    members.len()
                ),
                "Select as many columns as there are values.",
            ));
        }
        let mut pairs = Vec::new();
        for (value, member) in values.iter().zip(members.iter()) {
            let (value, member) = (self.value(site, value)?, member.typed());
            let data_type =
                keyfold_functions::wider_type(&value.data_type, &member.data_type, &self.semantics)
                    .ok_or_else(|| {
                        invalid(
                            "DATATYPE_MISMATCH.IN_SUBQUERY_DATA_TYPE_MISMATCH",
                            format!(
                                "IN compares \"{}\" of type {} with a column of type {}.",
                                value.name, value.data_type, member.data_type
                            ),
                            "Cast one of them.",
                        )
                    })?;
            pairs.push((
                self.coerce(value, &data_type)?,
                self.coerce(member, &data_type)?,
            ));
        }
        Ok(pairs)
    }

    /// Brings aggregates of the subquery's rows to each row of the site. They are null where a
    /// correlated subquery has no rows.
    fn summarize<const N: usize>(
        &mut self,
        site: &mut Site,
        inner: &Dependent,
        aggregates: [(&str, Typed); N],
    ) -> Result<[Typed; N]> {
        let groups = self.group_by(inner.rows.step, &inner.keys);
        let mut results = Vec::new();
        for (name, argument) in aggregates {
            let result = self.add_aggregate(groups, name, [argument])?;
            results.push(Typed {
                nullable: true,
                ..result
            });
        }
        let join_type = if inner.keys.is_empty() {
            JoinType::Inner
        } else {
            JoinType::Left
        };
        let conditions = self.ties(&inner.values, &inner.keys)?;
        self.attach(site, groups, join_type, conditions);
        results
            .try_into()
            .map_err(|_| Error::internal("an aggregate of a subquery was lost"))
    }

    fn attach(
        &mut self,
        site: &mut Site,
        right: StepId,
        join_type: JoinType,
        conditions: Vec<Typed>,
    ) {
        let condition = all_of(conditions);
        site.step = self.steps.push(Step::Join {
            left: site.step,
            right,
            join_type,
            condition,
            is_subquery: true,
        });
    }

    pub fn copies(
        &mut self,
        step: &mut StepId,
        values: impl IntoIterator<Item = Typed>,
    ) -> Vec<ColumnRef> {
        values
            .into_iter()
            .map(|value| self.compute(step, value))
            .collect()
    }

    fn is_true(&self, value: Typed) -> Result<Typed> {
        self.call("coalesce", [value, Typed::boolean(false)])
    }
}

/// The subquery, the values before `IN` and whether it is negated, of a test that a semi-join can
/// make. `NOT IN` over one column is better served by an outer join, which can hash.
fn membership(expr: &Expr) -> Option<(&Plan, Option<&[Expr]>, bool)> {
    let (test, negated) = match expr {
        Expr::Call(call) if matches!(call.name.as_str(), "not" | "!") => {
            (call.arguments.first()?, true)
        }
        _ => (expr, false),
    };
    let is_tuple = |values: &[Expr]| {
        values.len() > 1 || matches!(values, [Expr::Call(call)] if call.name == "struct")
    };
    match test {
        Expr::Subquery {
            plan,
            kind: Subquery::Exists,
        } => Some((plan, None, negated)),
        Expr::Subquery {
            plan,
            kind: Subquery::In(values),
        } if !negated || is_tuple(values) => Some((plan, Some(values), negated)),
        _ => None,
    }
}

/// The conditions that a chain of `AND` is made of.
pub(crate) fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    let mut conjuncts = Vec::new();
    let mut pending = vec![condition];
    while let Some(expr) = pending.pop() {
        match expr {
            Expr::Call(call) if call.name == "and" => pending.extend(call.arguments.iter().rev()),
            _ => conjuncts.push(expr),
        }
    }
    conjuncts
}
