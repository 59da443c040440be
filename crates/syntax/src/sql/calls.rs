//! Function calls, among them those whose arguments are separated by keywords.

use keyfold_types::{Error, Result};

use super::parser::Parser;
use crate::{Call, Expr};

const NULL_TREATMENT: &[(&str, bool)] = &[("IGNORE NULLS", true), ("RESPECT NULLS", false)];

const TIME_UNITS: &[&str] = &[
    "YEAR",
    "QUARTER",
    "MONTH",
    "WEEK",
    "DAY",
    "DAYOFYEAR",
    "HOUR",
    "MINUTE",
    "SECOND",
    "MILLISECOND",
    "MICROSECOND",
];

impl Parser<'_> {
    /// Everything after a function's name: its arguments, and the clauses that follow them.
    pub fn call(&mut self, name: String) -> Result<Expr> {
        self.expect("(")?;
        let mut call = match self.keyword_call(&name.to_lowercase())? {
            Some(call) => call,
            None => self.plain_call(name)?,
        };
        call.ignore_nulls = self.choose(NULL_TREATMENT);
        self.expect(")")?;
        if self.eat("WITHIN GROUP ( ORDER BY") {
            call.within_group = self.list(Self::sort_order)?;
            self.expect(")")?;
        }
        if self.eat("FILTER ( WHERE") {
            call.filter = Some(self.expression()?);
            self.expect(")")?;
        }
        call.ignore_nulls = self.choose(NULL_TREATMENT).or(call.ignore_nulls);
        self.over(call.into())
    }

    /// The arguments of a call, up to the closing parenthesis.
    pub fn arguments(&mut self) -> Result<Vec<Expr>> {
        if self.at(")") {
            Ok(Vec::new())
        } else {
            self.list(Self::argument)
        }
    }

    fn plain_call(&mut self, name: String) -> Result<Call> {
        let quantified = !self.peek_at(1).is_any(&[")", ","]);
        let distinct =
            quantified && self.choose(&[("DISTINCT", true), ("ALL", false)]) == Some(true);
        let arguments = self.arguments()?;
        if let [
            Expr::Star {
                target: Some(_), ..
            },
        ] = arguments.as_slice()
            && name.eq_ignore_ascii_case("count")
            && !distinct
        {
            return Err(Error::analysis(
                "INVALID_USAGE_OF_STAR_WITH_TABLE_IDENTIFIER_IN_COUNT",
                "count(table.*) would leave out every row that has a null.",
            )
            .with_hint("Use count(*), or name the columns."));
        }
        Ok(Call {
            distinct,
            ..Call::new(name, arguments)
        })
    }

    fn argument(&mut self) -> Result<Expr> {
        if self.at("TABLE (") {
            return Err(Error::unsupported("tables as arguments"));
        }
        if self.peek_at(1).is("=>") {
            let name = self.identifier()?;
            self.expect("=>")?;
            return Ok(Expr::NamedArgument {
                name,
                value: self.expression()?.into(),
            });
        }
        if !self.peek_at(self.skip_group(0)).is("->") {
            return self.expression();
        }
        let parameters = if self.at("(") {
            self.tuple(Self::identifier)?
        } else {
            vec![self.identifier()?]
        };
        self.expect("->")?;
        Ok(Expr::Lambda {
            parameters,
            body: self.expression()?.into(),
        })
    }

    /// The call, if it is in a form that only this function has.
    fn keyword_call(&mut self, name: &str) -> Result<Option<Call>> {
        let (name, arguments) = match name {
            "struct" if !self.at(")") => (name, self.list(Self::named_expression)?),
            "extract" if self.count_ahead("FROM") > 0 => {
                let field = Expr::literal(self.advance());
                self.expect("FROM")?;
                (name, vec![field, self.value()?])
            }
            "substring" | "substr" if self.count_ahead("FROM") > 0 => {
                ("substring", self.separated_by(&["FROM", "FOR"])?)
            }
            "position" if self.count_ahead("IN") > 0 => ("locate", self.separated_by(&["IN"])?),
            "overlay" if self.count_ahead("PLACING") > 0 => {
                (name, self.separated_by(&["PLACING", "FROM", "FOR"])?)
            }
            "trim" if self.count_ahead("FROM") > 0 => self.trim()?,
            "timestampadd" | "dateadd" | "date_add" if self.count_ahead(",") == 2 => {
                ("timestampadd", self.unit_and_arguments()?)
            }
            "timestampdiff" | "datediff" | "date_diff" | "timediff"
                if self.count_ahead(",") == 2 =>
            {
                ("timestampdiff", self.unit_and_arguments()?)
            }
            _ => return Ok(None),
        };
        Ok(Some(Call::new(name, arguments)))
    }

    /// How often a keyword or symbol stands between here and the end of the arguments.
    fn count_ahead(&self, text: &str) -> usize {
        std::iter::successors(Some(0), |ahead| Some(self.skip_group(*ahead)))
            .map(|ahead| self.peek_at(ahead))
            .take_while(|token| !token.is(")") && token.start < self.text.len())
            .filter(|token| token.is(text))
            .count()
    }

    fn separated_by(&mut self, keywords: &[&str]) -> Result<Vec<Expr>> {
        let mut arguments = vec![self.value()?];
        for keyword in keywords {
            match self.after(keyword, Self::value)? {
                Some(argument) => arguments.push(argument),
                None => break,
            }
        }
        Ok(arguments)
    }

    /// `[BOTH | LEADING | TRAILING] [characters] FROM text`.
    fn trim(&mut self) -> Result<(&'static str, Vec<Expr>)> {
        let side = self.choose(&[
            ("BOTH", "trim"),
            ("LEADING", "ltrim"),
            ("TRAILING", "rtrim"),
        ]);
        self.eat("FROM");
        Ok((side.unwrap_or("trim"), self.separated_by(&["FROM"])?))
    }

    fn unit_and_arguments(&mut self) -> Result<Vec<Expr>> {
        if !self.peek().is_any(TIME_UNITS) {
            return Err(self.error(
                "INVALID_PARAMETER_VALUE.DATETIME_UNIT",
                "The first of three arguments must be a unit, without quotes.",
                format!("The units are {}.", TIME_UNITS.join(", ")),
            ));
        }
        let unit = Expr::literal(self.advance());
        self.expect(",")?;
        Ok([unit].into_iter().chain(self.list(Self::value)?).collect())
    }
}
