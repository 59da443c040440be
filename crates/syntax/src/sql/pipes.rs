//! The pipe operator: `FROM t |> WHERE a |> AGGREGATE sum(b) GROUP BY c`.

use keyfold_types::{Error, Result};

use super::parser::Parser;
use crate::{Aggregate, Expr, Literal, Plan, Relation};

impl Parser<'_> {
    /// What follows one `|>`.
    pub fn pipe(&mut self, input: Plan) -> Result<Plan> {
        let start = self.position;
        let relation = if self.at("SELECT") {
            return self.select(Some(input));
        } else if self.eat("EXTEND") {
            let added = self.list(Self::named_expression)?;
            let expressions = [vec![Expr::star()], added].concat();
            Relation::Project { input, expressions }
        } else if self.eat("SET") {
            let assignments = self.list(Self::assignment)?;
            return Ok(assignments.into_iter().fold(input, replace_column));
        } else if self.eat("DROP") {
            let expressions = vec![Expr::Star {
                target: None,
                except: self.list(Self::name)?,
                plan_id: None,
            }];
            Relation::Project { input, expressions }
        } else if self.eat("AS") {
            let name = self.new_name()?;
            Relation::Alias { input, name }
        } else if let Some(condition) = self.after("WHERE", Self::expression)? {
            Relation::Filter { input, condition }
        } else if self.eat("AGGREGATE") {
            Relation::Aggregate(self.piped_aggregate(input)?)
        } else if self.eat("TABLESAMPLE") {
            return self.sample(input);
        } else {
            let plan = self.joined(input)?;
            let plan = self.set_operations(plan)?;
            let plan = self.organize(plan)?;
            return match self.position == start {
                true => Err(self.expected("an operator such as WHERE, SELECT or AGGREGATE")),
                false => Ok(plan),
            };
        };
        Ok(relation.into())
    }

    fn assignment(&mut self) -> Result<(String, Expr)> {
        let name = self.identifier()?;
        self.expect("=")?;
        Ok((name, self.expression()?))
    }

    /// The keys come first in the result, and may have aliases.
    fn piped_aggregate(&mut self, input: Plan) -> Result<Aggregate> {
        let values = match self.at("GROUP BY") {
            true => Vec::new(),
            false => self.list(Self::named_expression)?,
        };
        let keys = self.after("GROUP BY", |parser| parser.list(Self::piped_key))?;
        let keys = keys.unwrap_or_default();
        Ok(Aggregate {
            input,
            outputs: [keys.clone(), values].concat(),
            keys,
            sets: None,
            having: None,
        })
    }

    fn piped_key(&mut self) -> Result<Expr> {
        self.refuse(&[
            ("ROLLUP (", "ROLLUP after |> AGGREGATE"),
            ("CUBE (", "CUBE after |> AGGREGATE"),
            ("GROUPING SETS", "GROUPING SETS after |> AGGREGATE"),
        ])?;
        match self.named_expression()? {
            Expr::Literal(Literal::Integer(_)) => {
                Err(Error::unsupported("positions as keys after |> AGGREGATE")
                    .with_hint("Name the columns."))
            }
            key => Ok(key),
        }
    }
}

fn replace_column(input: Plan, (name, value): (String, Expr)) -> Plan {
    // `WithColumns` would add a column that is not there. Reading it first makes that an error.
    let columns = vec![Expr::column(&name).alias(&name)];
    let input = Relation::WithColumns { input, columns }.into();
    let columns = vec![value.alias(name)];
    Relation::WithColumns { input, columns }.into()
}
