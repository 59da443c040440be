//! What operators work on: columns, `CASE`, casts, subqueries and rows, with what may follow them.

use keyfold_types::Result;
use keyfold_types::limits::EXPRESSION_DEPTH;

use super::parser::Parser;
use super::tokens::Kind;
use crate::{Call, CastMode, Expr, Name, Subquery};

impl Parser<'_> {
    /// An operand with its subscripts, fields and `::` casts.
    pub fn operand(&mut self) -> Result<Expr> {
        let mut value = self.atom()?;
        for _ in 0..EXPRESSION_DEPTH.most {
            self.refuse(&[("COLLATE", "collations"), (":", "paths into a VARIANT")])?;
            let key = if self.eat("[") {
                let key = self.value()?;
                self.expect("]")?;
                key
            } else if self.eat(".") {
                Expr::literal(self.identifier()?)
            } else if self.eat("::") {
                value = value.cast(self.data_type()?);
                continue;
            } else {
                return Ok(value);
            };
            value = Expr::Extract {
                value: value.into(),
                key: key.into(),
            };
        }
        Err(EXPRESSION_DEPTH.exceeded())
    }

    fn atom(&mut self) -> Result<Expr> {
        if let Some(constant) = self.constant()? {
            return Ok(constant);
        }
        if self.eat("*") {
            return self.star(None);
        }
        if self.at_subquery() {
            return self.subquery(Subquery::Scalar);
        }
        if self.at("(") {
            return self.row();
        }
        if self.at("EXISTS (") && self.query_at(2) {
            self.advance();
            return self.subquery(Subquery::Exists);
        }
        if self.at_case() {
            return self.case();
        }
        if let Some(mode) = self.choose(&[("CAST (", None), ("TRY_CAST (", Some(CastMode::Try))]) {
            let value = self.expression()?.into();
            self.expect("AS")?;
            let data_type = self.data_type()?;
            self.expect(")")?;
            return Ok(Expr::Cast {
                value,
                data_type,
                mode,
            });
        }
        if !self.peek().is_identifier() {
            return Err(self.expected("an expression"));
        }
        self.named_operand()
    }

    fn named_operand(&mut self) -> Result<Expr> {
        let name = self.name()?;
        if self.eat(". *") {
            self.star(Some(name))
        } else if self.at("(") {
            self.call(name.join("."))
        } else {
            Ok(Expr::Column {
                name,
                plan_id: None,
            })
        }
    }

    fn star(&mut self, target: Option<Name>) -> Result<Expr> {
        let mut except = Vec::new();
        if self.at("EXCEPT (") && !self.query_at(2) {
            self.advance();
            except = self.tuple(Self::name)?;
        }
        Ok(Expr::Star {
            target,
            except,
            plan_id: None,
        })
    }

    fn subquery(&mut self, kind: Subquery) -> Result<Expr> {
        Ok(Expr::Subquery {
            plan: self.parenthesized(Self::query)?,
            kind,
        })
    }

    /// `(a)` is `a`, and `(a, b)` is a struct.
    fn row(&mut self) -> Result<Expr> {
        let values = self.tuple(Self::named_expression)?;
        Ok(match values.as_slice() {
            [single] if !matches!(single, Expr::Alias { .. }) => single.clone(),
            _ => Expr::call(Call::ROW, values),
        })
    }

    /// `case` is also a name for a column.
    fn at_case(&self) -> bool {
        let next = self.peek_at(1);
        let ends_operand = match next.kind {
            Kind::Symbol => !next.is_any(&["(", "-", "+", "~", "?", ":"]),
            _ => next.kind == Kind::End || next.is("FROM") || self.infix_word_at(1),
        };
        self.at("CASE") && !ends_operand
    }

    fn case(&mut self) -> Result<Expr> {
        self.expect("CASE")?;
        let subject = (!self.at("WHEN")).then(|| self.expression()).transpose()?;
        let mut arguments = Vec::new();
        while arguments.is_empty() || self.at("WHEN") {
            self.expect("WHEN")?;
            let test = self.expression()?;
            arguments.push(match &subject {
                Some(subject) => Expr::call("=", [subject.clone(), test]),
                None => test,
            });
            self.expect("THEN")?;
            arguments.push(self.expression()?);
        }
        arguments.extend(self.after("ELSE", Self::expression)?);
        self.expect("END")?;
        Ok(Expr::call("when", arguments))
    }
}
