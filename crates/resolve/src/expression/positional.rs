//! The window functions that go by a row's position: ranks, offsets and `nth_value`.

use std::sync::Arc;

use arrow::datatypes::DataType as ArrowType;
use datafusion_common::ScalarValue;
use datafusion_expr::expr::{NullTreatment, WindowFunction};
use datafusion_expr::{WindowUDF, cast, lit};
use datafusion_functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use itertools::Itertools;
use keyfold_functions::{Typed, can_coerce};
use keyfold_syntax::Call;
use keyfold_types::{DataType, Result};

use super::call::{
    constant_integer, not_constant, positive_integer, refuse_aggregate_clauses,
    wrong_argument_count,
};
use super::frame::{RUNNING_RANGE, RUNNING_ROWS, running_rows};
use super::{Over, Site};
use crate::resolver::{Resolver, invalid};
use crate::steps::StepId;

pub(super) fn is_window_function(name: &str) -> bool {
    ranking(name).is_some() || matches!(name, "lag" | "lead" | "nth_value")
}

/// A ranking function, the name that Spark shows for it, and its type.
fn ranking(name: &str) -> Option<(Arc<WindowUDF>, &'static str, DataType)> {
    Some(match name {
        "row_number" => (
            row_number::row_number_udwf(),
            "row_number",
            DataType::Integer,
        ),
        "rank" => (rank::rank_udwf(), "RANK", DataType::Integer),
        "dense_rank" => (rank::dense_rank_udwf(), "DENSE_RANK", DataType::Integer),
        "ntile" => (ntile::ntile_udwf(), "ntile", DataType::Integer),
        "percent_rank" => (rank::percent_rank_udwf(), "PERCENT_RANK", DataType::Double),
        "cume_dist" => (cume_dist::cume_dist_udwf(), "cume_dist", DataType::Double),
        _ => return None,
    })
}

impl Resolver<'_> {
    /// A function that is not an aggregate, and the name of its frame if it allows only one.
    pub(super) fn positional(
        &mut self,
        site: &mut Site,
        name: &str,
        call: &Call,
        over: Over,
    ) -> Result<(Typed, Option<String>)> {
        let arguments: Vec<_> = call
            .arguments
            .iter()
            .map(|argument| self.value(site, argument))
            .try_collect()?;
        let Some((function, title, data_type)) = ranking(name) else {
            refuse_aggregate_clauses(&Call {
                ignore_nulls: None,
                ..call.clone()
            })?;
            let step = &mut site.step;
            return match name {
                "nth_value" => Ok((
                    self.nth_value(step, &arguments, call.ignore_nulls, over)?,
                    None,
                )),
                _ => self.offset(step, name, &arguments, call.ignore_nulls, over),
            };
        };
        refuse_aggregate_clauses(call)?;
        let inputs = match (name, arguments.as_slice()) {
            ("ntile", []) => vec![lit(1_i64)],
            ("ntile", [tiles]) => vec![lit(positive_integer(name, tiles)?)],
            ("ntile", _) => {
                return Err(wrong_argument_count(name, "one argument", arguments.len()));
            }
            (_, []) => Vec::new(),
            _ => return Err(wrong_argument_count(name, "no arguments", arguments.len())),
        };
        let title = format!(
            "{title}({})",
            arguments.iter().map(|argument| &argument.name).join(", ")
        );
        let over = Over {
            frame: running_rows(),
            ..over
        };
        let mut value = self.add_window(
            &mut site.step,
            WindowFunction::new(function, inputs),
            over,
            name,
        );
        if data_type == DataType::Integer {
            value = cast(value, ArrowType::Int32);
        }
        let frame = if name == "cume_dist" {
            RUNNING_RANGE
        } else {
            RUNNING_ROWS
        };
        Ok((
            Typed::new(value, data_type, false, title),
            Some(frame.into()),
        ))
    }

    /// `lag` and `lead`.
    fn offset(
        &mut self,
        step: &mut StepId,
        name: &str,
        arguments: &[Typed],
        ignore_nulls: Option<bool>,
        over: Over,
    ) -> Result<(Typed, Option<String>)> {
        let (Some(value), ..=4) = (arguments.first(), arguments.len()) else {
            return Err(wrong_argument_count(
                name,
                "one to three arguments",
                arguments.len(),
            ));
        };
        let rows = arguments
            .get(1)
            .map_or(Ok(1), |rows| constant_integer(name, rows))?;
        let default = arguments
            .get(2)
            .cloned()
            .unwrap_or_else(|| Typed::null(DataType::Null));
        let ignore_nulls = skips_nulls(name, arguments.get(3), ignore_nulls)?;
        let title = format!("{name}({}, {rows}, {})", value.name, default.name);
        let ahead = if name == "lag" {
            rows.saturating_neg()
        } else {
            rows
        };
        let over = Over {
            frame: running_rows(),
            ..over
        };
        let nullable = value.nullable || default.nullable;
        if !can_coerce(&default.data_type, &value.data_type, &self.semantics) {
            return Err(invalid(
                "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
                format!(
                    "The default of {title} is {}, and its values are {}.",
                    default.data_type, value.data_type
                ),
                "Cast the default to the type of the values.",
            ));
        }
        let default = self.coerce(default, &value.data_type)?;
        let function = if ahead < 0 {
            lead_lag::lag_udwf()
        } else {
            lead_lag::lead_udwf()
        };
        let mut call = WindowFunction::new(
            function,
            vec![
                value.expr.clone(),
                lit(ahead.saturating_abs()),
                default.expr,
            ],
        );
        call.params.null_treatment = ignore_nulls.then_some(NullTreatment::IgnoreNulls);
        let shifted = if ahead == 0 {
            value.expr.clone()
        } else {
            self.add_window(step, call, over, name)
        };
        let frame = format!("ROWS BETWEEN {ahead} FOLLOWING AND {ahead} FOLLOWING");
        Ok((
            Typed::new(shifted, value.data_type.clone(), nullable, title),
            Some(frame),
        ))
    }

    fn nth_value(
        &mut self,
        step: &mut StepId,
        arguments: &[Typed],
        ignore_nulls: Option<bool>,
        over: Over,
    ) -> Result<Typed> {
        const NAME: &str = "nth_value";
        let ([value, nth] | [value, nth, _]) = arguments else {
            return Err(wrong_argument_count(NAME, "two arguments", arguments.len()));
        };
        let nth = positive_integer(NAME, nth)?;
        let ignore_nulls = skips_nulls(NAME, arguments.get(2), ignore_nulls)?;
        let mut call = WindowFunction::new(
            nth_value::nth_value_udwf(),
            vec![value.expr.clone(), lit(nth)],
        );
        call.params.null_treatment = ignore_nulls.then_some(NullTreatment::IgnoreNulls);
        let title = format!(
            "{NAME}({}, {nth}){}",
            value.name,
            if ignore_nulls { " ignore nulls" } else { "" }
        );
        Ok(Typed::new(
            self.add_window(step, call, over, NAME),
            value.data_type.clone(),
            true,
            title,
        ))
    }
}

/// The DataFrame API says so in a last argument, SQL in a clause.
fn skips_nulls(name: &str, argument: Option<&Typed>, clause: Option<bool>) -> Result<bool> {
    let Some(argument) = argument else {
        return Ok(clause == Some(true));
    };
    match argument.constant()? {
        Some(ScalarValue::Boolean(Some(skips))) => Ok(skips),
        _ => Err(not_constant(name, argument)),
    }
}
