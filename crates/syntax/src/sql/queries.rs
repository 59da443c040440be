//! Queries: `WITH`, set operations, `SELECT`, and the clauses that order and limit a result.

use itertools::Itertools;
use keyfold_types::{Error, Result};

use super::grouping::is_all;
use super::parser::Parser;
use super::recursion::recursion;
use super::tokens::Kind;
use crate::{Aggregate, Expr, Plan, Relation, SetOperation, SetOperator, SortOrder};

/// What may follow a query in parentheses, within a larger query.
const CONTINUATIONS: &[&str] = &[
    ")",
    "CLUSTER",
    "DISTRIBUTE",
    "EXCEPT",
    "INTERSECT",
    "LIMIT",
    "MINUS",
    "OFFSET",
    "ORDER",
    "SORT",
    "UNION",
    "|>",
];

impl Parser<'_> {
    pub fn query(&mut self) -> Result<Plan> {
        let in_expression = std::mem::take(&mut self.in_expression);
        let query = self.nested(Self::query_at_depth);
        self.in_expression = in_expression;
        query
    }

    fn query_at_depth(&mut self) -> Result<Plan> {
        let outer_windows = std::mem::take(&mut self.windows);
        let tables = self.after("WITH", Self::common_tables)?;
        let input = self.term()?;
        let input = self.set_operations(input)?;
        let mut input = self.organize(input)?;
        while self.eat("|>") {
            input = self.pipe(input)?;
        }
        self.windows = outer_windows;
        Ok(match tables {
            Some(tables) => Relation::With { input, tables }.into(),
            None => input,
        })
    }

    pub fn at_subquery(&self) -> bool {
        self.at("(") && self.query_at(1)
    }

    /// Whether a query starts `ahead`, rather than an expression or a join.
    pub fn query_at(&self, mut ahead: usize) -> bool {
        while self.peek_at(ahead).is("(") {
            if !self.peek_at(self.skip_group(ahead)).is_any(CONTINUATIONS) {
                return false;
            }
            ahead += 1;
        }
        // All but SELECT are also names for columns.
        let (first, next) = (self.peek_at(ahead), self.peek_at(ahead + 1));
        let has_operand = (next.kind != Kind::Symbol || next.is_any(&["(", "+", "-"]))
            && !self.infix_word_at(ahead + 1);
        first.is("SELECT") || (first.is_any(&["FROM", "TABLE", "VALUES", "WITH"]) && has_operand)
    }

    fn common_tables(&mut self) -> Result<Vec<(String, Plan)>> {
        let is_recursive = !self.peek_at(1).is_any(&["AS", "("]) && self.eat("RECURSIVE");
        let tables = self.list(|parser| {
            let name = parser.new_name()?;
            let columns = parser.column_names()?;
            let levels = parser.after("MAX RECURSION LEVEL", Self::integer)?;
            parser.eat("AS");
            let body = parser.parenthesized(Self::query)?;
            let plan = match is_recursive {
                true => recursion(&name, columns, levels, body)?,
                false => with_names(body, columns),
            };
            Ok((name, plan))
        })?;
        match tables
            .iter()
            .duplicates_by(|(name, _)| name.to_lowercase())
            .next()
        {
            None => Ok(tables),
            Some((name, _)) => Err(self.error(
                "DUPLICATED_CTE_NAMES",
                format!("WITH defines {name} twice."),
                "Give each query its own name.",
            )),
        }
    }

    /// Any set operations that follow `left`. `INTERSECT` binds tightest.
    pub fn set_operations(&mut self, left: Plan) -> Result<Plan> {
        use SetOperator::{Except, Intersect, Union};
        const TIGHT: &[(&str, SetOperator)] = &[("INTERSECT", Intersect)];
        let left = self.chain_sets(left, TIGHT, Self::term)?;
        let loose = [("UNION", Union), ("EXCEPT", Except), ("MINUS", Except)];
        self.chain_sets(left, &loose, |parser| {
            let left = parser.term()?;
            parser.chain_sets(left, TIGHT, Self::term)
        })
    }

    fn chain_sets(
        &mut self,
        mut left: Plan,
        operators: &[(&str, SetOperator)],
        operand: fn(&mut Self) -> Result<Plan>,
    ) -> Result<Plan> {
        while let Some(operator) = self.choose(operators) {
            let all = self.choose(&[("ALL", true), ("DISTINCT", false)]) == Some(true);
            let right = operand(self)?;
            left = Plan::new(Relation::SetOperation(SetOperation {
                left,
                right,
                operator,
                all,
                by_name: false,
                allow_missing_columns: false,
            }));
        }
        Ok(left)
    }

    fn term(&mut self) -> Result<Plan> {
        if self.at("SELECT") {
            self.select(None)
        } else if self.at("(") {
            self.parenthesized(Self::query)
        } else if self.at("VALUES") {
            self.aliased_relation()
        } else if self.eat("TABLE") {
            self.table()
        } else if let Some(source) = self.after("FROM", Self::source)? {
            if self.at("SELECT") {
                self.select(Some(source))
            } else {
                Ok(source)
            }
        } else {
            Err(self.expected("a query"))
        }
    }

    /// `source` is given if `FROM` came first.
    pub fn select(&mut self, source: Option<Plan>) -> Result<Plan> {
        self.expect("SELECT")?;
        let hints = self.hints()?;
        // Without one of these after it, `transform(...)` is the function on arrays.
        if self.at("TRANSFORM (") && self.peek_at(self.skip_group(1)).is_any(&["USING", "ROW"]) {
            return Err(Error::unsupported("SELECT TRANSFORM"));
        }
        let quantified = !self.peek_at(1).is_any(&[",", "FROM"]);
        let distinct =
            quantified && self.choose(&[("DISTINCT", true), ("ALL", false)]) == Some(true);
        self.define_windows()?;
        let outputs = self.list(Self::output)?;
        let source = match source {
            None => self.after("FROM", Self::source)?,
            given => given,
        };
        let mut input = self.lateral_views(source.unwrap_or_else(|| Relation::OneRow.into()))?;
        if let Some(condition) = self.after("WHERE", Self::expression)? {
            input = Relation::Filter { input, condition }.into();
        }
        input = self.compute(input, outputs)?;
        self.window_clause()?;
        if let Some(condition) = self.after("QUALIFY", Self::expression)? {
            input = Relation::Qualify { input, condition }.into();
        }
        if distinct {
            input = Relation::Deduplicate {
                input,
                columns: None,
            }
            .into();
        }
        Ok(hints.into_iter().rfold(input, |input, (name, parameters)| {
            Relation::Hint {
                input,
                name,
                parameters,
            }
            .into()
        }))
    }

    fn output(&mut self) -> Result<Expr> {
        let next = self.peek_at(1);
        if self.at("FROM") && next.is_identifier() && !next.is("FROM") && !self.infix_word_at(1) {
            return Err(Error::analysis(
                "TRAILING_COMMA_IN_SELECT",
                "A column is missing before FROM.",
            )
            .with_hint("Remove the comma after the last column."));
        }
        self.named_expression()
    }

    /// The `SELECT` list over `input`, with `GROUP BY` and `HAVING` if they come next.
    fn compute(&mut self, input: Plan, outputs: Vec<Expr>) -> Result<Plan> {
        let grouping = self.after("GROUP BY", Self::grouping)?;
        let having = self.after("HAVING", Self::expression)?;
        if grouping.is_none() && having.is_none() {
            return Ok(Relation::Project {
                input,
                expressions: outputs,
            }
            .into());
        }
        let grouping = grouping.unwrap_or_default();
        Ok(Relation::Aggregate(Aggregate {
            input,
            keys: grouping.keys,
            sets: grouping.sets,
            outputs,
            having,
        })
        .into())
    }

    fn hints(&mut self) -> Result<Vec<(String, Vec<Expr>)>> {
        let mut hints = Vec::new();
        while self.peek().kind == Kind::Hint {
            let text = self.advance();
            let mut inside = Parser::new(&text, None)?;
            while !inside.at_end() {
                let name = inside.identifier()?;
                let parameters = inside
                    .at("(")
                    .then(|| inside.parenthesized(Parser::arguments));
                hints.push((name, parameters.transpose()?.unwrap_or_default()));
                inside.eat(",");
            }
        }
        Ok(hints)
    }

    /// `ORDER BY` or its per-partition relatives, then `LIMIT` and `OFFSET`.
    pub fn organize(&mut self, mut input: Plan) -> Result<Plan> {
        if let Some(order) = self.after("ORDER BY", Self::result_order)? {
            input = Relation::Sort {
                input,
                order,
                global: true,
            }
            .into();
        } else if let Some(keys) =
            self.after("CLUSTER BY", |parser| parser.list(Self::expression))?
        {
            let order = keys.iter().cloned().map(Expr::ascending).collect();
            input = Relation::Sort {
                input: distribute(input, keys),
                order,
                global: false,
            }
            .into();
        } else {
            if let Some(keys) =
                self.after("DISTRIBUTE BY", |parser| parser.list(Self::expression))?
            {
                input = distribute(input, keys);
            }
            if let Some(order) = self.after("SORT BY", Self::result_order)? {
                input = Relation::Sort {
                    input,
                    order,
                    global: false,
                }
                .into();
            }
        }
        self.window_clause()?;
        let limit = if self.eat("LIMIT ALL") {
            None
        } else {
            self.after("LIMIT", Self::expression)?
        };
        if let Some(count) = self.after("OFFSET", Self::expression)? {
            input = Relation::Offset { input, count }.into();
        }
        if let Some(count) = limit {
            input = Relation::Limit { input, count }.into();
        }
        Ok(input)
    }

    fn result_order(&mut self) -> Result<Vec<SortOrder>> {
        let mut order = self.list(|parser| {
            let order = parser.sort_order()?;
            Ok(SortOrder {
                value: order.value.or_ordinal(),
                ..order
            })
        })?;
        if let [only] = order.as_mut_slice()
            && is_all(&only.value)
        {
            only.value = Expr::All;
        }
        Ok(order)
    }
}

/// Renames the columns, if names are given.
pub(super) fn with_names(input: Plan, names: Option<Vec<String>>) -> Plan {
    match names {
        Some(names) => Relation::ToDf { input, names }.into(),
        None => input,
    }
}

fn distribute(input: Plan, by: Vec<Expr>) -> Plan {
    Relation::Repartition {
        input,
        partitions: None,
        by,
        shuffle: true,
    }
    .into()
}
