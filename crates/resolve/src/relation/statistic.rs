//! `describe`, `summary` and `DataFrame.stat`, as ordinary aggregations.

use datafusion_expr::JoinType;
use itertools::Itertools;
use keyfold_functions::{CastMode, Typed};
use keyfold_syntax::{Expr, Missing, Pivot, Plan, Real, Statistic};
use keyfold_types::{DataType, Error, ErrorKind, Result, quote};

use crate::resolver::{Resolver, Rows, invalid};
use crate::scope::Scope;
use crate::steps::{Step, StepId};

const DESCRIBE: [&str; 5] = ["count", "mean", "stddev", "min", "max"];
const SUMMARY: [&str; 8] = ["count", "mean", "stddev", "min", "25%", "50%", "75%", "max"];

impl Resolver<'_> {
    pub(super) fn statistic(&mut self, input: &Plan, statistic: &Statistic) -> Result<Rows> {
        let rows = self.relation(input)?;
        match statistic {
            Statistic::Describe { columns } => self.summary(&rows, columns, &DESCRIBE),
            Statistic::Summary { statistics } if statistics.is_empty() => {
                self.summary(&rows, &[], &SUMMARY)
            }
            Statistic::Summary { statistics } => self.summary(
                &rows,
                &[],
                &statistics.iter().map(String::as_str).collect_vec(),
            ),
            Statistic::Covariance { left, right } => self.of_two_columns(
                &rows,
                "covar_samp",
                [left, right],
                Typed::double(0.0).named("cov"),
            ),
            Statistic::Correlation { left, right } => self.of_two_columns(
                &rows,
                "corr",
                [left, right],
                Typed::double(f64::NAN).named("corr"),
            ),
            Statistic::ApproxQuantile {
                columns,
                probabilities,
                relative_error,
            } => self.quantiles(&rows, columns, probabilities, relative_error.0),
            Statistic::FrequentItems { columns, support } => {
                self.frequent_items(&rows, columns, support.map_or(0.01, |support| support.0))
            }
            Statistic::SampleBy {
                column,
                fractions,
                seed,
            } => self.sample_by(rows, column, fractions, *seed),
            Statistic::Crosstab {
                rows: down,
                columns: across,
            } => {
                let counts = self.pivot_rows(&rows, &crosstab(input, down, across)?, None)?;
                self.missing_rows(
                    counts,
                    &Missing::Fill {
                        columns: Vec::new(),
                        values: vec![0_i64.into()],
                    },
                )
            }
        }
    }

    /// One row for each statistic, with its value as text for each column of numbers or text.
    fn summary(&mut self, rows: &Rows, names: &[String], statistics: &[&str]) -> Result<Rows> {
        let mut values = rows
            .scope
            .columns
            .iter()
            .map(|column| column.typed())
            .collect_vec();
        if !names.is_empty() {
            values = names
                .iter()
                .map(|name| self.named(rows, name).map(|(value, _)| value))
                .try_collect()?;
        }
        values.retain(|value| value.data_type.is_numeric() || value.data_type == DataType::String);
        let totals = self.group_by(rows.step, &[]);
        // Beside a distinct count, and only there, Spark shows a decimal percentile in full.
        let keeps_scale = statistics
            .iter()
            .any(|name| name.eq_ignore_ascii_case("count_distinct"));
        let mut lines = Vec::new();
        for (line, statistic) in (0..).zip(statistics) {
            let mut cells = vec![Typed::int(line), Typed::string(statistic)];
            for value in &values {
                let mut result = self.summarize_column(totals, value.clone(), statistic)?;
                if statistic.ends_with('%') && !keeps_scale {
                    result = self.with_digits_of_a_double(result)?;
                }
                cells.push(self.cast(result, &DataType::String)?);
            }
            lines.push(cells);
        }
        let line = self.new_column("line", DataType::Integer, false);
        let names = ["summary"]
            .into_iter()
            .chain(values.iter().map(|value| value.name.as_str()));
        let columns = names
            .map(|name| self.new_column(name, DataType::String, true))
            .collect_vec();
        let input = self.expand(
            totals,
            &[std::slice::from_ref(&line), &columns].concat(),
            lines,
        )?;
        let step = self.steps.push(Step::Sort {
            input,
            order: vec![line.expr().sort(true, true)],
        });
        Ok(Rows {
            step,
            scope: Scope::new(columns),
        })
    }

    fn summarize_column(&mut self, totals: StepId, value: Typed, statistic: &str) -> Result<Typed> {
        let number = match value.data_type {
            DataType::String => keyfold_functions::cast(
                value.clone(),
                &DataType::Double,
                CastMode::Try,
                &self.semantics,
            )?,
            _ => value.clone(),
        };
        let name = statistic.to_lowercase();
        let percent = name
            .strip_suffix('%')
            .and_then(|percent| percent.trim().parse::<f64>().ok());
        match (name.as_str(), percent) {
            ("count" | "min" | "max" | "approx_count_distinct", _) => {
                self.add_aggregate(totals, &name, [value])
            }
            ("mean" | "stddev", _) => self.add_aggregate(totals, &name, [number]),
            ("count_distinct", _) => {
                let count = keyfold_fold::Call {
                    name: "count".into(),
                    distinct: true,
                    ..Default::default()
                };
                let fold = self.bind(count, vec![value])?;
                Ok(self.add_fold(totals, fold).typed())
            }
            (_, Some(percent @ 0.0..=100.0)) => {
                let arguments = [number, Typed::double(percent / 100.0)];
                self.add_aggregate(totals, "percentile_approx", arguments)
            }
            _ => Err(invalid(
                "UNRECOGNIZED_STATISTIC",
                format!("`summary` has no statistic {}.", quote(statistic)),
                "It has count, count_distinct, approx_count_distinct, mean, stddev, min, max and \
                 percentiles such as 75%.",
            )),
        }
    }

    /// Spark finds a decimal's percentile as a double, and so shows 1.50 as 1.5 and 2 as 2.0.
    fn with_digits_of_a_double(&self, value: Typed) -> Result<Typed> {
        const EDITS: [(&str, &str); 4] = [
            (r"^(-?\d+)$", "$1.0"),
            (r"(\.\d+?)0*$", "$1"),
            // A double has an exponent from ten million up, and below a thousandth.
            (r"(\d{8})\.0$", "$1"),
            (r"^(-?0\.000+[1-9])$", "$10"),
        ];
        if !matches!(value.data_type, DataType::Decimal(..)) {
            return Ok(value);
        }
        let text = self.cast(value, &DataType::String)?;
        EDITS.into_iter().try_fold(text, |text, (from, to)| {
            self.call(
                "regexp_replace",
                [text, Typed::string(from), Typed::string(to)],
            )
        })
    }

    /// Nulls count as zeros, as they do in Spark. `otherwise` has the result's name.
    fn of_two_columns(
        &mut self,
        rows: &Rows,
        function: &str,
        names: [&String; 2],
        otherwise: Typed,
    ) -> Result<Rows> {
        let mut arguments = Vec::new();
        for name in names {
            let number = self.number_column(rows, name)?;
            arguments.push(self.call("coalesce", [number, Typed::double(0.0)])?);
        }
        let totals = self.group_by(rows.step, &[]);
        let result = self.add_aggregate(totals, function, arguments)?;
        let name = otherwise.name.clone();
        let result = self.call("coalesce", [result, otherwise])?;
        Ok(self.single_value(totals, result.named(name)))
    }

    fn quantiles(
        &mut self,
        rows: &Rows,
        names: &[String],
        probabilities: &[Real],
        relative_error: f64,
    ) -> Result<Rows> {
        let accuracy = Typed::int(
            (1.0 / relative_error)
                .ceil()
                .clamp(1.0, f64::from(i32::MAX)) as i32,
        );
        let probabilities = self.call(
            "array",
            probabilities
                .iter()
                .map(|probability| Typed::double(probability.0))
                .collect_vec(),
        )?;
        let none = self.cast(
            self.call("array", [])?,
            &DataType::array(DataType::Double, false),
        )?;
        let totals = self.group_by(rows.step, &[]);
        let mut results = Vec::new();
        for name in names {
            let number = self.number_column(rows, name)?;
            let arguments = [
                self.nan_as_null(number)?,
                probabilities.clone(),
                accuracy.clone(),
            ];
            let quantiles = self.add_aggregate(totals, "percentile_approx", arguments)?;
            results.push(self.call("coalesce", [quantiles, none.clone()])?);
        }
        let results = self.call("array", results)?;
        Ok(self.single_value(totals, results.named("approx_quantile")))
    }

    /// For each column, its `1 / support` commonest values, which include all that are so frequent.
    fn frequent_items(&mut self, rows: &Rows, names: &[String], support: f64) -> Result<Rows> {
        if !(1e-4..=1.0).contains(&support) {
            return Err(illegal(
                format!("The support {support} of `freqItems` is out of range."),
                "It is from 0.0001 to 1.",
            ));
        }
        let mut result = self.one_row().step;
        let mut columns = Vec::new();
        for name in names {
            let mut step = rows.step;
            let (value, _) = self.named(rows, name)?;
            let item = self.compute(&mut step, value);
            let input = self.group_by(step, std::slice::from_ref(&item));
            let count = self.add_aggregate(input, "count", [Typed::int(1)])?;
            let sorted = self.steps.push(Step::Sort {
                input,
                order: vec![count.expr.sort(false, false)],
            });
            let commonest = self.limit(sorted, 0, Some((1.0 / support) as usize));
            let mut list = self.group_by(commonest, &[]);
            // Null is an item too, and a list would skip it unless it is wrapped.
            let wrapped = keyfold_functions::make_struct(
                vec![(Some("item".into()), item.typed())],
                &self.semantics,
            )?;
            let wrapped = self.add_aggregate(list, "collect_list", [wrapped])?;
            let items =
                keyfold_functions::extract(wrapped, Typed::string("item"), &self.semantics)?;
            columns.push(self.compute(&mut list, items.named(format!("{name}_freqItems"))));
            result = self.join_steps(result, list, JoinType::Inner, Vec::new());
        }
        Ok(Rows {
            step: result,
            scope: Scope::new(columns),
        })
    }

    fn number_column(&mut self, rows: &Rows, name: &str) -> Result<Typed> {
        let (value, _) = self.named(rows, name)?;
        if !value.data_type.is_numeric() {
            return Err(illegal(
                format!(
                    "{} has the type {}, but this statistic needs numbers.",
                    quote(name),
                    value.data_type
                ),
                "Cast the column first.",
            ));
        }
        self.cast(value, &DataType::Double)
    }

    fn single_value(&mut self, mut step: StepId, value: Typed) -> Rows {
        let scope = Scope::new(vec![self.compute(&mut step, value)]);
        Rows { step, scope }
    }
}

/// A pivot of counts over the text of both columns.
fn crosstab(input: &Plan, rows: &str, columns: &str) -> Result<Pivot> {
    let text = |name| -> Result<Expr> {
        let column = Expr::Column {
            name: keyfold_syntax::parse_column_name(name)?,
            plan_id: None,
        };
        let is_null = Expr::call("isnull", [column.clone()]);
        Ok(Expr::call(
            "when",
            [
                is_null,
                Expr::literal("null"),
                column.cast(DataType::String),
            ],
        ))
    };
    Ok(Pivot {
        input: input.clone(),
        keys: Some(vec![text(rows)?.alias(format!("{rows}_{columns}"))]),
        column: Expr::call(
            "replace",
            [text(columns)?, Expr::literal("`"), Expr::literal("")],
        ),
        values: Vec::new(),
        aggregates: vec![Expr::call("count", [Expr::star()])],
    })
}

fn illegal(message: String, hint: &str) -> Error {
    Error::new(
        ErrorKind::IllegalArgument,
        "INVALID_PARAMETER_VALUE",
        message,
    )
    .with_hint(hint)
}
