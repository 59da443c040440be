//! Which casts Spark allows, and the expressions that perform them.

mod convert;

use arrow::array::ArrayRef;
use datafusion_expr::{Cast, Expr};
use keyfold_types::{DataType, Error, Result, Semantics};
use serde::{Deserialize, Serialize};

use crate::binding::Param::Any;
use crate::kernel::Kernel;
use crate::registry::{Function, internal};
use crate::{Typed, decimal};

/// What becomes of a value that a cast or a function cannot handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CastMode {
    /// An error.
    Ansi,
    /// A null, or for an integer that overflows, its low bits.
    Legacy,
    /// A null.
    Try,
}

impl CastMode {
    pub fn of(semantics: &Semantics) -> Self {
        if semantics.ansi {
            Self::Ansi
        } else {
            Self::Legacy
        }
    }
}

pub(crate) const CAST: Function = internal("cast").takes(&[Any]).runs(convert::convert);

/// An explicit cast, named like `CAST(x AS INT)`.
pub fn cast(
    value: Typed,
    target: &DataType,
    mode: CastMode,
    semantics: &Semantics,
) -> Result<Typed> {
    let Typed {
        expr,
        data_type: from,
        nullable,
        name,
    } = value;
    let keyword = if mode == CastMode::Try {
        "TRY_CAST"
    } else {
        "CAST"
    };
    let name = if target.is_nested() {
        name
    } else {
        format!("{keyword}({name} AS {})", target.sql())
    };
    if !can_cast(&from, target, mode) {
        let message = format!(
            "Cannot resolve \"{name}\": {} cannot be cast to {}.",
            from.sql(),
            target.sql()
        );
        return Err(
            Error::analysis("DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION", message)
                .with_hint("Convert with a function, such as unix_date, to_json or array."),
        );
    }
    let nullable =
        nullable || may_give_null(&from, target) || (mode == CastMode::Try && from != *target);
    let expr = if from.same_type(target) {
        expr
    } else if is_plain_widening(&from, target) && expr.as_literal().is_none() {
        // DataFusion sees through its own cast, and so still prunes files by the column under it.
        Expr::Cast(Cast::new(expr.into(), target.to_arrow()))
    } else {
        Kernel::new(&CAST, vec![from], target.clone(), mode, semantics)?
            .into_expr(vec![expr], Vec::new())
    };
    Ok(Typed::new(expr, target.clone(), nullable, name))
}

/// Casts an array that has the engine's Arrow type for `from`.
pub fn cast_array(
    array: &ArrayRef,
    from: &DataType,
    to: &DataType,
    mode: CastMode,
    semantics: &Semantics,
) -> Result<ArrayRef> {
    if from.same_type(to) {
        return Ok(array.clone());
    }
    if !can_cast(from, to, mode) {
        return Err(Error::unsupported(format_args!(
            "a cast from {from} to {to}"
        )));
    }
    Kernel::new(&CAST, vec![from.clone()], to.clone(), mode, semantics)?.run(
        vec![array.clone()],
        &[],
        array.len(),
    )
}

/// Whether Arrow's cast gives Spark's answer for every value.
fn is_plain_widening(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Float, DataType::Double) => true,
        _ if from.is_integral() && to.is_floating() => true,
        _ if to.is_integral() && !from.is_integral() => false,
        _ => holds_exactly(from, to),
    }
}

fn holds_exactly(from: &DataType, to: &DataType) -> bool {
    let shapes = decimal::shape(from).zip(decimal::shape(to));
    shapes.is_some_and(|((p1, s1), (p2, s2))| s2 >= s1 && p2 - s2 >= p1 - s1)
}

/// Whether it is an interval that one number of months or microseconds holds.
fn is_counted_interval(data_type: &DataType) -> bool {
    matches!(
        data_type,
        DataType::YearMonthInterval(..) | DataType::DayTimeInterval(..)
    )
}

fn can_cast(from: &DataType, to: &DataType, mode: CastMode) -> bool {
    use DataType::*;
    let legacy = mode == CastMode::Legacy;
    match (from, to) {
        (Null, _) | (_, String) => true,
        (Array { element: from, .. }, Array { element: to, .. }) => can_cast(from, to, mode),
        (
            Map { key, value, .. },
            Map {
                key: to_key,
                value: to_value,
                ..
            },
        ) => can_cast(key, to_key, mode) && can_cast(value, to_value, mode),
        (Struct(from), Struct(to)) => {
            from.len() == to.len()
                && std::iter::zip(from, to)
                    .all(|(from, to)| can_cast(&from.data_type, &to.data_type, mode))
        }
        _ if from == to => true,
        (String, _) => !to.is_nested() && *to != Null,
        (YearMonthInterval(..), YearMonthInterval(..))
        | (DayTimeInterval(..), DayTimeInterval(..)) => true,
        _ if is_counted_interval(from) => decimal::shape(to).is_some(),
        _ if is_counted_interval(to) => decimal::shape(from).is_some(),
        _ if from.is_datetime() && to.is_datetime() => true,
        (_, Binary) => legacy && from.is_integral(),
        (Boolean, Timestamp) | (Timestamp | Date, Boolean) => legacy,
        (Date, _) => legacy && to.is_numeric(),
        (Boolean | Timestamp, _) => to.is_numeric(),
        (_, Boolean | Timestamp) => from.is_numeric(),
        _ => from.is_numeric() && to.is_numeric(),
    }
}

/// Whether Spark marks the result of a cast as nullable, whatever its input is.
pub(crate) fn may_give_null(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        _ if from == to => false,
        (Null, _) | (_, String) | (String, Binary) | (Timestamp, Date) | (Date, Timestamp) => false,

        (String | Date, _) | (_, Date) | (Float | Double, Timestamp) => true,
        (_, Decimal(..)) => *from != Boolean && !holds_exactly(from, to),
        (Float | Double | Decimal(..), _) => to.is_integral(),
        _ => false,
    }
}
