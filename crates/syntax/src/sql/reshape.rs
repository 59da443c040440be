//! The clauses of `FROM` that change a relation's shape: `PIVOT`, `UNPIVOT` and `LATERAL VIEW`.

use keyfold_types::Result;

use super::parser::Parser;
use crate::{Expr, Pivot, Plan, Relation, Unpivot, UnpivotValue};

impl Parser<'_> {
    /// `(aggregates FOR columns IN (values)) [alias]`.
    pub fn pivot(&mut self, input: Plan) -> Result<Plan> {
        self.expect("(")?;
        let aggregates = self.list(Self::named_expression)?;
        self.expect("FOR")?;
        let column = self.value()?;
        self.expect("IN")?;
        let values = self.tuple(Self::named_expression)?;
        self.expect(")")?;
        self.with_alias(Relation::Pivot(Pivot {
            input,
            keys: None,
            column,
            values,
            aggregates,
        }))
    }

    /// `[INCLUDE NULLS] (values FOR variable IN (columns [AS label], ...)) [alias]`.
    pub fn unpivot(&mut self, input: Plan) -> Result<Plan> {
        let nulls = self.choose(&[("INCLUDE NULLS", true), ("EXCLUDE NULLS", false)]);
        self.expect("(")?;
        let value_names = self.one_or_tuple(Self::identifier)?;
        self.expect("FOR")?;
        let variable_name = self.identifier()?;
        self.expect("IN")?;
        let values = self.tuple(|parser| {
            let column = |parser: &mut Self| {
                Ok(Expr::Column {
                    name: parser.name()?,
                    plan_id: None,
                })
            };
            Ok(UnpivotValue {
                columns: parser.one_or_tuple(column)?,
                label: parser.alias()?,
            })
        })?;
        self.expect(")")?;
        self.with_alias(Relation::Unpivot(Unpivot {
            input,
            ids: None,
            values: Some(values),
            variable_name,
            value_names,
            include_nulls: nulls == Some(true),
        }))
    }

    /// Any number of `LATERAL VIEW [OUTER] generator(...) alias [[AS] columns]`.
    pub fn lateral_views(&mut self, mut input: Plan) -> Result<Plan> {
        while self.eat("LATERAL VIEW") {
            let outer = self.eat("OUTER");
            let generator =
                Expr::call(self.name()?.join("."), self.parenthesized(Self::arguments)?);
            // In `explode(x) AS y` Spark takes `AS` for the alias, and so `y` is the column.
            let alias = self.identifier()?;
            let has_columns = self.eat("AS") || (self.peek().is_identifier() && !self.at_clause());
            let columns = if has_columns {
                self.list(Self::identifier)?
            } else {
                Vec::new()
            };
            input = Relation::LateralView {
                input,
                generator,
                outer,
                alias,
                columns,
            }
            .into();
        }
        Ok(input)
    }

    fn with_alias(&mut self, relation: Relation) -> Result<Plan> {
        let input = Plan::new(relation);
        Ok(match self.table_alias()? {
            Some(name) => Relation::Alias { input, name }.into(),
            None => input,
        })
    }

    fn one_or_tuple<T>(&mut self, rule: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.at("(") {
            self.tuple(rule)
        } else {
            Ok(vec![rule(self)?])
        }
    }
}
