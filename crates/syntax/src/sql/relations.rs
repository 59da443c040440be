//! The `FROM` clause: tables, files, subqueries, `VALUES`, samples and joins.

use keyfold_types::{Error, Result};
use recursive::recursive;

use super::operators::fields_of_row;
use super::parser::Parser;
use super::queries::with_names;
use super::tokens::Kind;
use crate::{
    Join, JoinCondition, JoinType, Options, Plan, Read, Real, Relation, Sample, without_alias,
};

/// Spark's name for a subquery that has none. The alias hides what the subquery did not select.
const ANONYMOUS: &str = "__auto_generated_subquery_name";

const FORMATS: &[&str] = &[
    "avro",
    "binaryFile",
    "csv",
    "json",
    "orc",
    "parquet",
    "text",
    "xml",
];

const JOIN_TYPES: &[(&str, JoinType)] = &[
    ("JOIN", JoinType::Inner),
    ("INNER JOIN", JoinType::Inner),
    ("CROSS JOIN", JoinType::Cross),
    ("LEFT JOIN", JoinType::Left),
    ("LEFT OUTER JOIN", JoinType::Left),
    ("RIGHT JOIN", JoinType::Right),
    ("RIGHT OUTER JOIN", JoinType::Right),
    ("FULL JOIN", JoinType::Full),
    ("FULL OUTER JOIN", JoinType::Full),
    ("SEMI JOIN", JoinType::Semi),
    ("LEFT SEMI JOIN", JoinType::Semi),
    ("ANTI JOIN", JoinType::Anti),
    ("LEFT ANTI JOIN", JoinType::Anti),
];

const REFUSED_AFTER_TABLE: &[(&str, &str)] = &[
    ("ASOF JOIN", "ASOF JOIN"),
    ("CHANGES FROM", "CHANGES"),
    ("FOR SYSTEM_TIME", "time travel"),
    ("FOR SYSTEM_VERSION", "time travel"),
    ("FOR TIMESTAMP", "time travel"),
    ("FOR VERSION", "time travel"),
    ("TIMESTAMP AS OF", "time travel"),
    ("VERSION AS OF", "time travel"),
];

impl Parser<'_> {
    /// What follows `FROM`. A comma binds as tightly as `JOIN`, as it does in Spark.
    #[recursive]
    pub fn source(&mut self) -> Result<Plan> {
        self.eat("LATERAL");
        let first = self.aliased_relation()?;
        self.joined(first)
    }

    /// Any joins, pivots and lateral views that follow `plan`.
    pub fn joined(&mut self, mut plan: Plan) -> Result<Plan> {
        loop {
            self.refuse(REFUSED_AFTER_TABLE)?;
            plan = if self.eat(",") {
                Relation::Join(self.join(plan, JoinType::Inner)?).into()
            } else if self.eat("NATURAL") {
                self.natural_join(plan)?
            } else if let Some(join_type) = self.choose(JOIN_TYPES) {
                let join = self.join(plan, join_type)?;
                Relation::Join(Join {
                    condition: self.join_condition()?,
                    ..join
                })
                .into()
            } else if self.eat("PIVOT") {
                self.pivot(plan)?
            } else if self.eat("UNPIVOT") {
                self.unpivot(plan)?
            } else if self.at("LATERAL VIEW") {
                self.lateral_views(plan)?
            } else {
                return Ok(plan);
            };
        }
    }

    /// One relation, with its sample and its alias.
    pub fn aliased_relation(&mut self) -> Result<Plan> {
        let is_subquery = self.at_subquery();
        let mut input = self.relation()?;
        self.refuse(REFUSED_AFTER_TABLE)?;
        if self.eat("TABLESAMPLE") {
            input = self.sample(input)?;
        }
        let name = match self.table_alias()? {
            Some(name) => {
                input = with_names(input, self.column_names()?);
                name
            }
            None if is_subquery => ANONYMOUS.to_owned(),
            None => return Ok(input),
        };
        Ok(Relation::Alias { input, name }.into())
    }

    /// A view, a table function, or files as in ``parquet.`path` ``.
    pub fn table(&mut self) -> Result<Plan> {
        let name = self.table_name()?;
        if self.at("(") {
            let arguments = self.parenthesized(Self::arguments)?;
            return Ok(Relation::TableFunction {
                name: name.join("."),
                arguments,
            }
            .into());
        }
        let options = self.after("WITH", Self::options)?.unwrap_or_default();
        Ok(Plan::new(match name.as_slice() {
            [format, path]
                if FORMATS
                    .iter()
                    .any(|known| known.eq_ignore_ascii_case(format)) =>
            {
                Relation::Read(Read {
                    format: Some(format.clone()),
                    paths: vec![path.clone()],
                    schema: None,
                    options,
                })
            }
            _ => Relation::Table { name, options },
        }))
    }

    fn relation(&mut self) -> Result<Plan> {
        if self.at_subquery() {
            self.parenthesized(Self::query)
        } else if self.at("(") {
            self.parenthesized(Self::source)
        } else if self.peek().kind == Kind::String {
            let path = self.string()?;
            let options = self.after("WITH", Self::options)?.unwrap_or_default();
            Ok(Relation::Read(read_by_path(path, options)).into())
        } else if self.eat("VALUES") {
            let rows = self.list(|parser| {
                let row = fields_of_row(parser.expression()?);
                // The columns are named by position, whatever the rows call them.
                Ok(row.iter().map(without_alias).cloned().collect())
            })?;
            Ok(Relation::Values(rows).into())
        } else if self.at("STREAM (") {
            Err(Error::unsupported("streaming"))
        } else {
            self.table()
        }
    }

    fn join(&mut self, left: Plan, join_type: JoinType) -> Result<Join> {
        let lateral = self.eat("LATERAL");
        let right = self.aliased_relation()?;
        Ok(Join {
            left,
            right,
            join_type,
            condition: JoinCondition::None,
            lateral,
        })
    }

    fn natural_join(&mut self, left: Plan) -> Result<Plan> {
        match self.choose(JOIN_TYPES) {
            None => Err(self.expected("JOIN")),
            Some(JoinType::Cross) => Err(self.error(
                "INCOMPATIBLE_JOIN_TYPES",
                "A join cannot be both NATURAL and CROSS.",
                "Remove one of the two.",
            )),
            Some(join_type) => {
                let join = self.join(left, join_type)?;
                Ok(Relation::Join(Join {
                    condition: JoinCondition::Natural,
                    ..join
                })
                .into())
            }
        }
    }

    fn join_condition(&mut self) -> Result<JoinCondition> {
        Ok(if self.eat("ON") {
            JoinCondition::On(self.expression()?)
        } else if self.eat("USING") {
            JoinCondition::Using(self.tuple(Self::identifier)?)
        } else {
            JoinCondition::None
        })
    }

    /// `(n ROWS)`, `(n PERCENT)` or `(BUCKET n OUT OF m)`, then `REPEATABLE (seed)`.
    pub fn sample(&mut self, input: Plan) -> Result<Plan> {
        self.refuse(&[("SYSTEM", "TABLESAMPLE SYSTEM")])?;
        self.eat("BERNOULLI");
        self.expect("(")?;
        let fraction = if self.eat("BUCKET") {
            let taken = self.integer()?;
            self.expect("OUT OF")?;
            let buckets = self.integer()?;
            self.refuse(&[("ON", "TABLESAMPLE (BUCKET ... ON ...)")])?;
            taken as f64 / buckets as f64
        } else if self.peek_at(1).is("PERCENT") {
            let percent = self
                .peek()
                .value
                .parse::<f64>()
                .map_err(|_| self.expected("a number"))?;
            self.position += 2;
            percent / 100.0
        } else {
            let count = self.expression()?;
            self.expect("ROWS )")?;
            return Ok(Relation::Limit { input, count }.into());
        };
        if !(0.0..=1.0).contains(&fraction) {
            return Err(self.error(
                "INVALID_SQL_SYNTAX",
                "A sample is from none to all of the rows.",
                "Give from 0 to 100 PERCENT.",
            ));
        }
        self.expect(")")?;
        let seed = self.after("REPEATABLE", |parser| parser.parenthesized(Self::integer))?;
        Ok(Plan::new(Relation::Sample(Sample {
            input,
            lower: Real(0.0),
            upper: Real(fraction),
            with_replacement: false,
            seed,
            deterministic_order: false,
        })))
    }
}

/// `FROM 'path'`, which Spark lacks. The files tell their format, and no default of Spark's holds.
fn read_by_path(path: String, mut options: Options) -> Read {
    options.entry("exact".into()).or_insert("true".into());
    Read {
        format: Some("auto".into()),
        paths: vec![path],
        schema: None,
        options,
    }
}
