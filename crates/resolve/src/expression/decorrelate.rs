//! Runs a correlated subquery once for all rows of the query around it.
//!
//! The distinct outer values that the subquery reads are its *domain*. The domain is joined in
//! where the subquery first needs it, and its columns are carried up as *keys*: every aggregation,
//! window and limit on the way works for each key apart. The result joins back on those keys.
//!
//! As keys, 0.0 and −0.0 are one value, and so are maps with their entries in any order. So a value
//! with a float or a map in it is in the domain as its exact bytes.

use datafusion_expr::{Expr, JoinType, lit, when};
use keyfold_functions::{Typed, exact_bytes, exact_value};
use keyfold_syntax::Plan;
use keyfold_types::{Error, Result, needs_normalizing};
use recursive::recursive;

use super::{Enclosing, Over, Site};
use crate::Arrangement;
use crate::resolver::{Resolver, Rows};
use crate::scope::ColumnRef;
use crate::steps::{Id, Step, StepId, read};

/// A subquery's rows for every value of its domain.
pub(crate) struct Dependent {
    pub rows: Rows,
    /// The outer columns that it reads. None if it is not correlated.
    outer: Vec<ColumnRef>,
    /// The values of an outer row that decide the result.
    pub values: Vec<Typed>,
    /// For each of `values`, the column that says which one a row belongs to.
    pub keys: Vec<ColumnRef>,
}

impl Dependent {
    /// Spark names a subquery as a call on the outer columns that it reads.
    pub fn title(&self, kind: &str) -> String {
        let names: Vec<_> = self.outer.iter().map(|column| column.name()).collect();
        format!("{kind}({})", names.join(", "))
    }
}

struct Domain<'a> {
    /// How many subqueries deep the outer query is.
    depth: usize,
    step: StepId,
    outer: &'a [ColumnRef],
    /// The key for each of `outer`.
    values: &'a [Typed],
}

impl Resolver<'_> {
    /// Resolves a plan that may read the columns of `site`.
    pub fn dependent(&mut self, site: &mut Site, plan: &Plan) -> Result<Dependent> {
        let (rows, outer) = self.enclosed(site, plan)?;
        self.for_domain(site, rows, outer)
    }

    /// The rows of such a plan for one row of `site`, and the columns of it that they read.
    pub(super) fn enclosed(
        &mut self,
        site: &mut Site,
        plan: &Plan,
    ) -> Result<(Rows, Vec<ColumnRef>)> {
        self.enclosing.push(Enclosing {
            site: site.clone(),
            captured: Vec::new(),
        });
        let rows = self.relation(plan);
        let enclosing = self
            .enclosing
            .pop()
            .ok_or_else(|| Error::internal("a subquery lost its outer query"))?;
        let rows = rows?;
        site.step = enclosing.site.step;
        Ok((rows, enclosing.captured))
    }

    /// Those rows for all rows of `site`.
    pub(super) fn for_domain(
        &mut self,
        site: &Site,
        mut rows: Rows,
        outer: Vec<ColumnRef>,
    ) -> Result<Dependent> {
        let depth = self.enclosing.len();
        let as_key = |column: &ColumnRef| match column.typed() {
            value if travels_as_bytes(&value) => exact_bytes(value, &self.semantics),
            value => Ok(value),
        };
        let values = outer.iter().map(as_key).collect::<Result<Vec<_>>>()?;
        let keys: Vec<_> = values.iter().map(|value| self.column_like(value)).collect();
        if !outer.is_empty() {
            let domain = Domain {
                depth,
                step: self.source_of(site.step, &outer),
                outer: &outer,
                values: &values,
            };
            self.steps.stabilize(domain.step);
            rows.step = self.with_keys(rows.step, &domain, &keys)?;
        }
        Ok(Dependent {
            rows,
            outer,
            values,
            keys,
        })
    }

    /// The conditions under which `keys` hold `values`, nulls included.
    pub fn ties(&self, values: &[Typed], keys: &[ColumnRef]) -> Result<Vec<Typed>> {
        values
            .iter()
            .zip(keys)
            .map(|(value, key)| self.call("<=>", [value.clone(), key.typed()]))
            .collect()
    }

    fn same_keys(&self, left: &[ColumnRef], right: &[ColumnRef]) -> Result<Vec<Typed>> {
        self.ties(&Vec::from_iter(left.iter().map(|key| key.typed())), right)
    }

    /// The outer column number `at`, as its row has it.
    fn outer_value(&self, at: usize, domain: &Domain, keys: &[ColumnRef]) -> Result<Expr> {
        let (key, outer) = (keys[at].typed(), domain.outer[at].typed());
        Ok(match travels_as_bytes(&outer) {
            true => exact_value(key, &outer, &self.semantics)?.expr,
            false => key.expr,
        })
    }

    /// Skips the joins of earlier subqueries, or each would run again for every later one.
    fn source_of(&self, mut step: StepId, columns: &[ColumnRef]) -> StepId {
        loop {
            match &self.steps[step] {
                Step::Compute { input, id, .. }
                    if columns.iter().all(|column| column.id != *id) =>
                {
                    step = *input
                }
                Step::Join {
                    left,
                    is_subquery: true,
                    ..
                } => step = *left,
                _ => return step,
            }
        }
    }

    fn new_keys(&mut self, like: &[ColumnRef]) -> Vec<ColumnRef> {
        like.iter()
            .map(|column| self.column_like(&column.typed()))
            .collect()
    }

    fn domain_rows(&mut self, domain: &Domain, keys: &[ColumnRef]) -> StepId {
        let mut step = domain.step;
        for (key, value) in keys.iter().zip(domain.values) {
            self.define(&mut step, key, value.expr.clone());
        }
        self.group_by(step, keys)
    }

    /// The rows of `step` for each value of the domain, which `keys` hold.
    fn with_keys(&mut self, step: StepId, domain: &Domain, keys: &[ColumnRef]) -> Result<StepId> {
        Ok(match self.carry(step, domain, keys)? {
            Some(step) => step,
            None => self.for_each_key(step, domain, keys),
        })
    }

    fn for_each_key(&mut self, step: StepId, domain: &Domain, keys: &[ColumnRef]) -> StepId {
        let values = self.domain_rows(domain, keys);
        self.join_steps(values, step, JoinType::Inner, Vec::new())
    }

    /// Like [`Self::with_keys`], but `None` if nothing beneath the step reads the domain.
    #[recursive]
    fn carry(
        &mut self,
        original: StepId,
        domain: &Domain,
        keys: &[ColumnRef],
    ) -> Result<Option<StepId>> {
        let mut step = self.steps[original].clone();
        match step {
            Step::Outer {
                input,
                id,
                depth,
                value,
            } if depth == domain.depth => {
                let input = self.with_keys(input, domain, keys)?;
                let value = self.outer_value(value, domain, keys)?;
                return Ok(Some(self.steps.push(Step::Compute { input, id, value })));
            }
            Step::Aggregate {
                input,
                keys: own,
                values,
            } if own.is_empty() => return self.carry_total(input, values, domain, keys),
            Step::Join { .. } => return self.carry_join(step, domain, keys),
            Step::Union { ids, inputs } => return self.carry_union(ids, inputs, domain, keys),
            _ => {}
        }
        let Some(input) = step.input_mut() else {
            return Ok(None);
        };
        let Some(carried) = self.carry(*input, domain, keys)? else {
            return Ok(None);
        };
        *input = carried;
        // Each reader gets a copy for keys of its own, and the copies cannot share one run.
        if self.steps.is_shared(original) && !is_exact_aggregation(&step) {
            return Err(Error::unsupported(
                "a correlated subquery over rows that are correlated themselves and may differ \
                 from run to run",
            ));
        }
        match &mut step {
            Step::Aggregate { keys: own, .. } => own.extend(keys.iter().map(|key| key.id.clone())),
            Step::Window { values, .. } => {
                for (_, value) in values {
                    if let Expr::WindowFunction(call) = value {
                        call.params
                            .partition_by
                            .extend(keys.iter().map(|key| key.expr()));
                    }
                }
            }
            Step::Limit { skip, fetch, .. } => {
                return self.limit_each(carried, *skip, *fetch, keys).map(Some);
            }
            Step::Arrange {
                arrangement: Arrangement::Tail(_),
                ..
            } => return Err(Error::unsupported("`tail` in a correlated subquery")),
            _ => {}
        }
        Ok(Some(self.steps.push(step)))
    }

    /// An aggregation without keys has a row even for a value of the domain that has no input.
    fn carry_total(
        &mut self,
        input: StepId,
        values: Vec<(Id, Expr)>,
        domain: &Domain,
        keys: &[ColumnRef],
    ) -> Result<Option<StepId>> {
        let inner_keys = self.new_keys(keys);
        let Some(input) = self.carry(input, domain, &inner_keys)? else {
            return Ok(None);
        };
        let mut results = Vec::new();
        let mut renamed = Vec::new();
        for (id, value) in values {
            // Only Python knows what it gives for no rows.
            if crate::python::is_combiner(&value) {
                return Err(Error::unsupported(
                    "a combiner without keys in a correlated subquery",
                ));
            }
            let inner = self.steps.new_id(&id);
            let empty = lit(self.empty_result(&value)?);
            results.push((
                id,
                when(read(&inner).is_null(), empty).otherwise(read(&inner))?,
            ));
            renamed.push((inner, value));
        }
        let ids = inner_keys.iter().map(|key| key.id.clone()).collect();
        let groups = self.steps.push(Step::Aggregate {
            input,
            keys: ids,
            values: renamed,
        });
        let all = self.domain_rows(domain, keys);
        let condition = self.same_keys(keys, &inner_keys)?;
        let mut input = self.join_steps(all, groups, JoinType::Left, condition);
        for (id, value) in results {
            input = self.steps.push(Step::Compute { input, id, value });
        }
        Ok(Some(input))
    }

    /// What an aggregate gives over no rows.
    pub fn empty_result(&self, aggregate: &Expr) -> Result<datafusion_common::ScalarValue> {
        match aggregate {
            Expr::AggregateFunction(call) => {
                Ok(call.func.default_value(&call.func.return_type(&[])?)?)
            }
            _ => Err(Error::internal(
                "an aggregation holds something other than an aggregate",
            )),
        }
    }

    fn carry_join(
        &mut self,
        mut join: Step,
        domain: &Domain,
        keys: &[ColumnRef],
    ) -> Result<Option<StepId>> {
        let Step::Join {
            left,
            right,
            join_type,
            condition,
            ..
        } = &mut join
        else {
            return Ok(None);
        };
        let right_keys = self.new_keys(keys);
        let (new_left, new_right) = (
            self.carry(*left, domain, keys)?,
            self.carry(*right, domain, &right_keys)?,
        );
        if new_left.is_none() && new_right.is_none() {
            return Ok(None);
        }
        if matches!(join_type, JoinType::Right | JoinType::Full) {
            return Err(Error::unsupported(
                "a right or full join over columns of an outer query",
            ));
        }
        *left = new_left.unwrap_or_else(|| self.for_each_key(*left, domain, keys));
        if let Some(new_right) = new_right {
            *right = new_right;
            let ties = self
                .same_keys(keys, &right_keys)?
                .into_iter()
                .map(|tie| tie.expr);
            *condition = condition.take().into_iter().chain(ties).reduce(Expr::and);
        }
        Ok(Some(self.steps.push(join)))
    }

    fn carry_union(
        &mut self,
        mut ids: Vec<Id>,
        mut inputs: Vec<(StepId, Vec<Expr>)>,
        domain: &Domain,
        keys: &[ColumnRef],
    ) -> Result<Option<StepId>> {
        let mut is_correlated = false;
        for (input, row) in &mut inputs {
            let own_keys = self.new_keys(keys);
            let carried = self.carry(*input, domain, &own_keys)?;
            is_correlated |= carried.is_some();
            *input = carried.unwrap_or_else(|| self.for_each_key(*input, domain, &own_keys));
            row.extend(own_keys.iter().map(|key| key.expr()));
        }
        ids.extend(keys.iter().map(|key| key.id.clone()));
        Ok(is_correlated.then(|| self.steps.push(Step::Union { ids, inputs })))
    }

    /// A limit for each key, in the order of the sort beneath it.
    fn limit_each(
        &mut self,
        mut step: StepId,
        skip: usize,
        fetch: Option<usize>,
        keys: &[ColumnRef],
    ) -> Result<StepId> {
        let order = match self.steps.beneath_computed(step) {
            Step::Sort { order, .. } => order.clone(),
            _ => Vec::new(),
        };
        let number = self.row_number(
            &mut step,
            Over::running(keys.iter().map(|key| key.expr()).collect(), order),
        );
        let rows = |rows: usize| Typed::long(i64::try_from(rows).unwrap_or(i64::MAX));
        let last = fetch.map_or(usize::MAX, |fetch| skip.saturating_add(fetch));
        let within = self.call(
            "between",
            [number, rows(skip.saturating_add(1)), rows(last)],
        )?;
        Ok(self.keep(step, within))
    }
}

fn travels_as_bytes(value: &Typed) -> bool {
    needs_normalizing(&value.data_type.to_arrow())
}

/// Whether the step is an aggregation whose values do not depend on rounding.
fn is_exact_aggregation(step: &Step) -> bool {
    let is_exact = |(_, value): &(Id, Expr)| match value {
        Expr::AggregateFunction(call) => {
            (call.func.return_type(&[])).is_ok_and(|result| !result.is_floating())
        }
        _ => false,
    };
    matches!(step, Step::Aggregate { values, .. } if values.iter().all(is_exact))
}
