//! The casts that Spark adds by itself, and the type that several values have in common.

use keyfold_types::{DataType, Field, MAX_DECIMAL_PRECISION, Result, Semantics, same_name};

use crate::{CastMode, Typed, cast, decimal};

/// An implicit cast: unlike [`cast`], it leaves the name alone.
pub fn coerce(mut value: Typed, target: &DataType, semantics: &Semantics) -> Result<Typed> {
    if value.data_type == *target {
        return Ok(value);
    }
    let name = std::mem::take(&mut value.name);
    Ok(cast(
        value.named(&name),
        target,
        CastMode::of(semantics),
        semantics,
    )?
    .named(name))
}

/// Whether a function that wants `to` accepts an argument of type `from`.
pub fn can_coerce(from: &DataType, to: &DataType, semantics: &Semantics) -> bool {
    use DataType::*;
    match (from, to) {
        (Null, _) => true,
        (Array { element: from, .. }, Array { element: to, .. }) => can_coerce(from, to, semantics),
        (
            Map { key, value, .. },
            Map {
                key: to_key,
                value: to_value,
                ..
            },
        ) => can_coerce(key, to_key, semantics) && can_coerce(value, to_value, semantics),
        (Struct(from), Struct(to)) => {
            from.len() == to.len()
                && std::iter::zip(from, to)
                    .all(|(from, to)| can_coerce(&from.data_type, &to.data_type, semantics))
        }
        _ if from == to => true,
        (String, Boolean) => semantics.ansi,
        (String, _) => to.is_numeric() || to.is_datetime() || *to == Binary,
        (_, String) => !from.is_nested(),
        (YearMonthInterval(..), YearMonthInterval(..))
        | (DayTimeInterval(..), DayTimeInterval(..)) => true,
        _ => (from.is_numeric() && to.is_numeric()) || (from.is_datetime() && to.is_datetime()),
    }
}

/// The type to which values of both types are cast to stand in one column.
pub fn wider_type(a: &DataType, b: &DataType, semantics: &Semantics) -> Option<DataType> {
    use DataType::*;
    // A cast that can fail makes what it casts nullable.
    let wider = |a: &DataType, b: &DataType| {
        let wider = wider_type(a, b, semantics)?;
        let may_fail = cast::may_give_null(a, &wider) || cast::may_give_null(b, &wider);
        Some((wider, may_fail))
    };
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (
            Array {
                element: a,
                contains_null: a_null,
            },
            Array {
                element: b,
                contains_null: b_null,
            },
        ) => {
            let (element, may_fail) = wider(a, b)?;
            DataType::array(element, *a_null || *b_null || may_fail)
        }
        (
            Map {
                key,
                value,
                value_contains_null: a_null,
            },
            Map {
                key: b_key,
                value: b_value,
                value_contains_null: b_null,
            },
        ) => {
            let (value, may_fail) = wider(value, b_value)?;
            DataType::map(wider(key, b_key)?.0, value, *a_null || *b_null || may_fail)
        }
        (Struct(a), Struct(b)) if a.len() == b.len() => {
            let field = |(a, b): (&Field, &Field)| {
                let (data_type, may_fail) = wider(&a.data_type, &b.data_type)?;
                same_name(&a.name, &b.name, semantics.case_sensitive)
                    .then(|| Field::new(&a.name, data_type, a.nullable || b.nullable || may_fail))
            };
            Struct(std::iter::zip(a, b).map(field).collect::<Option<_>>()?)
        }
        (String, other) | (other, String) => wider_than_string(other, semantics)?,
        (YearMonthInterval(a, b), YearMonthInterval(c, d)) => {
            YearMonthInterval(*a.min(c), *b.max(d))
        }
        (DayTimeInterval(a, b), DayTimeInterval(c, d)) => DayTimeInterval(*a.min(c), *b.max(d)),
        (Timestamp, _) | (_, Timestamp) if a.is_datetime() && b.is_datetime() => Timestamp,
        _ if a.is_datetime() && b.is_datetime() => TimestampNtz,
        _ if a.is_numeric() && b.is_numeric() => wider_number(a, b, semantics)?,
        _ => return None,
    })
}

/// In ANSI mode the string gives way. Outside it, the other type does.
fn wider_than_string(other: &DataType, semantics: &Semantics) -> Option<DataType> {
    use DataType::*;
    match other {
        _ if other.is_nested() => None,
        Boolean | Binary => semantics.ansi.then(|| other.clone()),
        _ if !semantics.ansi => Some(String),
        _ if other.is_integral() => Some(Long),
        _ if other.is_numeric() => Some(Double),
        _ => other.is_datetime().then(|| other.clone()),
    }
}

fn wider_number(a: &DataType, b: &DataType, semantics: &Semantics) -> Option<DataType> {
    if a.is_floating() || b.is_floating() {
        let stays_single = |other: &DataType| *other == DataType::Float || other.is_integral();
        let single = !semantics.ansi && stays_single(a) && stays_single(b);
        return Some(if single {
            DataType::Float
        } else {
            DataType::Double
        });
    }
    let ((p1, s1), (p2, s2)) = (decimal::shape(a)?, decimal::shape(b)?);
    if a.is_integral() && b.is_integral() {
        return Some(if p1 > p2 { a } else { b }.clone());
    }
    let whole = (p1 - s1).max(p2 - s2);
    let scale = s1.max(s2).min(i32::from(MAX_DECIMAL_PRECISION) - whole);
    Some(decimal::bounded(whole + scale, scale))
}

/// [`wider_type`] over any number of types. It is `void` for none.
pub fn common_type<'a>(
    types: impl IntoIterator<Item = &'a DataType>,
    semantics: &Semantics,
) -> Option<DataType> {
    let mut types: Vec<_> = types.into_iter().collect();
    if !semantics.ansi {
        // A string unites types that have nothing in common without it.
        types.sort_by_key(|data_type| **data_type != DataType::String);
    }
    types.into_iter().try_fold(DataType::Null, |common, next| {
        wider_type(&common, next, semantics)
    })
}

/// Beside a decimal, an integer that is written out counts with only the digits that it has.
pub(crate) fn type_beside(value: &Typed, other: &DataType) -> DataType {
    match (value.literal_integer(), other) {
        (Some(number), DataType::Decimal(..))
            if value.data_type != DataType::Byte && value.name == number.to_string() =>
        {
            decimal::bounded(
                number.unsigned_abs().checked_ilog10().unwrap_or(0) as i32 + 1,
                0,
            )
        }
        _ => value.data_type.clone(),
    }
}
