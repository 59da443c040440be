//! Constants and parameters. A number gets the narrowest type that Spark would give it.

use keyfold_types::{DataType, Error, Result};

use super::parser::{Parser, parse_error};
use super::tokens::Kind;
use crate::{Expr, Literal, Real};

const TYPED: &[(&str, DataType)] = &[
    ("DATE", DataType::Date),
    ("TIMESTAMP", DataType::Timestamp),
    ("TIMESTAMP_LTZ", DataType::Timestamp),
    ("TIMESTAMP_NTZ", DataType::TimestampNtz),
];

impl Parser<'_> {
    /// A constant or a parameter, if one comes next.
    pub fn constant(&mut self) -> Result<Option<Expr>> {
        let kind = self.peek().kind;
        let literal = match kind {
            Kind::Number => number(&self.advance())?,
            Kind::String => self.string()?.into(),
            Kind::Hex => binary(&self.advance())?,
            _ if self.at("-") && self.peek_at(1).kind == Kind::Number => {
                number(&(self.advance() + &self.advance()))?
            }
            _ if self.at_parameter() => return self.parameter().map(Some),
            _ if self.at_interval() => self.interval()?,
            _ if self.eat("NULL") => Literal::Null(DataType::Null),
            _ if self.eat("TRUE") => true.into(),
            _ if self.eat("FALSE") => false.into(),
            Kind::Word if self.peek_at(1).kind == Kind::String => return self.typed_literal(),
            _ => return Ok(None),
        };
        Ok(Some(Expr::Literal(literal)))
    }

    /// A string parameter, or string literals, which are joined if several stand side by side.
    pub fn string(&mut self) -> Result<String> {
        if self.at_parameter() {
            return match self.parameter()? {
                Expr::Literal(Literal::String(text)) => Ok(text),
                _ => Err(self.expected("a string as the parameter before this")),
            };
        }
        let mut text = self.take(Kind::String, "a string")?;
        while self.peek().kind == Kind::String {
            text += &self.advance();
        }
        Ok(text)
    }

    /// A constant whole number.
    pub fn integer(&mut self) -> Result<i64> {
        let start = self.position;
        match self.constant()? {
            Some(Expr::Literal(Literal::Integer(value))) => Ok(value.into()),
            Some(Expr::Literal(Literal::Long(value))) => Ok(value),
            _ => {
                self.position = start;
                Err(self.expected("a whole number"))
            }
        }
    }

    pub fn at_parameter(&self) -> bool {
        self.at("?") || (self.at(":") && self.peek_at(1).kind == Kind::Word)
    }

    pub fn parameter(&mut self) -> Result<Expr> {
        let index = self
            .markers
            .partition_point(|marker| *marker < self.position);
        let (name, value) = if self.eat("?") {
            (
                format!("_{index}"),
                self.parameters
                    .and_then(|given| given.positional.get(index)),
            )
        } else {
            self.expect(":")?;
            if !self.markers.is_empty() {
                return Err(self.error(
                    "INVALID_QUERY_MIXED_QUERY_PARAMETERS",
                    "The query has both named and positional parameters.",
                    "Use only :name, or only ?.",
                ));
            }
            let name = self.advance();
            let value = self.parameters.and_then(|given| given.named.get(&name));
            (name, value)
        };
        value.cloned().ok_or_else(|| {
            Error::analysis(
                "UNBOUND_SQL_PARAMETER",
                format!("The parameter {name} has no value."),
            )
            .with_hint("Pass it in `args`: a dict for :name, a list for ?.")
            .with_parameter("name", name)
        })
    }

    fn typed_literal(&mut self) -> Result<Option<Expr>> {
        self.refuse(&[("TIME", "the type TIME")])?;
        match self.choose(TYPED) {
            Some(data_type) => Ok(Some(Expr::TypedLiteral {
                data_type,
                text: self.string()?,
            })),
            None => Ok(None),
        }
    }
}

/// Reads a number with its sign and suffix.
fn number(text: &str) -> Result<Literal> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let suffix = text[digits.len()..].to_uppercase();
    let double = || digits.parse().ok().filter(|value: &f64| value.is_finite());
    let (literal, type_name) = match suffix.as_str() {
        "Y" => (digits.parse().ok().map(Literal::Byte), "tinyint"),
        "S" => (digits.parse().ok().map(Literal::Short), "smallint"),
        "L" => (digits.parse().ok().map(Literal::Long), "bigint"),
        "F" => {
            let float = digits.parse().ok().filter(|value: &f32| value.is_finite());
            (
                float.map(|value| Literal::Float(Real(value.into()))),
                "float",
            )
        }
        "BD" => return decimal(digits),
        _ if suffix == "D" || digits.contains(['e', 'E']) => {
            (double().map(Literal::from), "double")
        }
        _ => {
            let integer = digits.parse().map(Literal::Integer);
            let integer = integer.or_else(|_| digits.parse().map(Literal::Long));
            return integer.or_else(|_| decimal(digits));
        }
    };
    literal.ok_or_else(|| out_of_range(digits, type_name))
}

fn decimal(text: &str) -> Result<Literal> {
    let invalid = || out_of_range(text, "decimal");
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent = i64::from(exponent.parse::<i16>().map_err(|_| invalid())?);
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let scale = fraction.len() as i64 - exponent;
    let digits = format!(
        "{whole}{fraction}{}",
        "0".repeat(usize::try_from(-scale).unwrap_or(0))
    );
    let significant = digits.trim_start_matches(['-', '0']).len() as i64;
    match (
        DataType::decimal(significant.max(scale).max(1), scale.max(0))?,
        digits.parse(),
    ) {
        (DataType::Decimal(precision, scale), Ok(unscaled)) => Ok(Literal::Decimal {
            unscaled,
            precision,
            scale,
        }),
        _ => Err(invalid()),
    }
}

fn out_of_range(digits: &str, type_name: &str) -> Error {
    parse_error(
        "INVALID_NUMERIC_LITERAL_RANGE",
        format!("The number {digits} is not a valid {type_name}."),
    )
    .with_hint("Drop its suffix, or use that of a wider type.")
}

fn binary(digits: &str) -> Result<Literal> {
    let nibbles: Option<Vec<u32>> = digits.chars().map(|digit| digit.to_digit(16)).collect();
    let nibbles = nibbles.ok_or_else(|| {
        parse_error(
            "INVALID_TYPED_LITERAL",
            format!("X'{digits}' is not hexadecimal."),
        )
        .with_hint("Use only the digits 0 to 9 and A to F.")
    })?;
    let byte = |pair: &[u32]| {
        pair.iter()
            .fold(0, |byte, nibble| byte << 4 | *nibble as u8)
    };
    Ok(Literal::Binary(
        nibbles.rchunks(2).rev().map(byte).collect(),
    ))
}
