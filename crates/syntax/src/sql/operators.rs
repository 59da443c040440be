//! Operators, from the loosest to the tightest: `OR`, `AND`, `NOT`, predicates such as `IN` and
//! `IS NULL`, comparisons, `|`, `^`, `&`, shifts, `+ - ||`, `* / % DIV`, and signs.

use keyfold_types::Result;
use keyfold_types::limits::EXPRESSION_DEPTH;

use super::parser::Parser;
use super::tokens::Kind;
use crate::{Call, Expr, Literal, Subquery};

const SHIFT: u8 = 5;

/// Each operator's spelling, its function and its precedence. A longer spelling comes first.
const BINARY: &[(&str, &str, u8)] = &[
    ("> > >", ">>>", SHIFT),
    ("> >", ">>", SHIFT),
    ("<<", "<<", SHIFT),
    ("=", "=", 1),
    ("==", "=", 1),
    ("<=>", "<=>", 1),
    ("<>", "!=", 1),
    ("!=", "!=", 1),
    ("<", "<", 1),
    ("<=", "<=", 1),
    ("! >", "<=", 1),
    (">", ">", 1),
    (">=", ">=", 1),
    ("! <", ">=", 1),
    ("|", "|", 2),
    ("^", "^", 3),
    ("&", "&", 4),
    ("+", "+", 6),
    ("-", "-", 6),
    ("||", "concat", 6),
    ("*", "*", 7),
    ("/", "/", 7),
    ("%", "%", 7),
    ("DIV", "div", 7),
];

const PREDICATES: &[&str] = &["BETWEEN", "ILIKE", "IN", "LIKE", "REGEXP", "RLIKE"];

impl Parser<'_> {
    /// An expression with its alias, or its aliases in parentheses.
    pub fn named_expression(&mut self) -> Result<Expr> {
        let value = self.expression()?;
        if self.at("AS (") || self.at("(") {
            self.eat("AS");
            let names = self.tuple(Self::new_name)?;
            return Ok(Expr::Alias {
                value: value.into(),
                names,
                metadata: None,
            });
        }
        Ok(match self.alias()? {
            Some(name) => value.alias(name),
            None => value,
        })
    }

    pub fn expression(&mut self) -> Result<Expr> {
        self.checked(|parser| parser.chain("or", |parser| parser.chain("and", Self::negation)))
    }

    /// An expression without `AND`, `OR`, `NOT` or a predicate.
    pub fn value(&mut self) -> Result<Expr> {
        self.checked(|parser| parser.binary(0))
    }

    /// Applies a rule one level deeper. An outermost expression is measured as a whole, since
    /// chains make it deeper than the text nests, and `CASE x WHEN` repeats a part of it.
    fn checked(&mut self, rule: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        /// So few tokens cannot make a large expression.
        const FEW: usize = 32;
        let (start, is_inner) = (self.position, self.in_expression);
        self.in_expression = true;
        let value = self.nested(rule);
        self.in_expression = is_inner;
        let value = value?;
        if !is_inner && self.position > start + FEW {
            value.check_size()?;
        }
        Ok(value)
    }

    /// Whether the token `ahead` is a word that joins two operands.
    pub fn infix_word_at(&self, ahead: usize) -> bool {
        let token = self.peek_at(ahead);
        token.is_any(PREDICATES) || token.is_any(&["AND", "AS", "DIV", "IS", "OR"])
    }

    fn chain(&mut self, operator: &str, operand: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let mut operands = vec![operand(self)?];
        while self.eat(operator) {
            operands.push(operand(self)?);
        }
        Ok(balance(operator, &operands))
    }

    fn negation(&mut self) -> Result<Expr> {
        if self.eat_any(&["NOT", "!"]) {
            return Ok(not(self.nested(Self::negation)?));
        }
        let value = self.binary(0)?;
        if self.eat("IS") {
            return self.is_test(value);
        }
        let negated = self.peek_at(1).is_any(PREDICATES) && self.eat_any(&["NOT", "!"]);
        let test = if self.eat("BETWEEN") {
            let low = self.value()?;
            self.expect("AND")?;
            Expr::call("between", [value, low, self.value()?])
        } else if self.eat("IN") {
            self.membership(value)?
        } else if self.eat_any(&["RLIKE", "REGEXP"]) {
            Expr::call("rlike", [value, self.value()?])
        } else if let Some(function) = self.choose(&[("LIKE", "like"), ("ILIKE", "ilike")]) {
            return self.like(function, value, negated);
        } else {
            value
        };
        Ok(not_if(negated, test))
    }

    fn is_test(&mut self, value: Expr) -> Result<Expr> {
        let negated = self.eat_any(&["NOT", "!"]);
        let null_tests = match negated {
            true => [("NULL", "isnotnull"), ("UNKNOWN", Call::IS_NOT_UNKNOWN)],
            false => [("NULL", "isnull"), ("UNKNOWN", Call::IS_UNKNOWN)],
        };
        if let Some(test) = self.choose(&null_tests) {
            Ok(Expr::call(test, [value]))
        } else if let Some(truth) = self.choose(&[("TRUE", true), ("FALSE", false)]) {
            Ok(not_if(
                negated,
                Expr::call("<=>", [value, Expr::literal(truth)]),
            ))
        } else if self.eat("DISTINCT FROM") {
            Ok(not_if(!negated, Expr::call("<=>", [value, self.value()?])))
        } else {
            Err(self.expected("NULL, TRUE, FALSE or DISTINCT FROM"))
        }
    }

    fn membership(&mut self, value: Expr) -> Result<Expr> {
        if !self.at_subquery() {
            return Ok(Expr::call(
                "in",
                [value].into_iter().chain(self.tuple(Self::expression)?),
            ));
        }
        let plan = self.parenthesized(Self::query)?;
        Ok(Expr::Subquery {
            plan,
            kind: Subquery::In(fields_of_row(value)),
        })
    }

    fn like(&mut self, function: &str, value: Expr, negated: bool) -> Result<Expr> {
        let quantifiers = [("ANY", "or"), ("SOME", "or"), ("ALL", "and")];
        if self.peek_at(1).is("(")
            && let Some(operator) = self.choose(&quantifiers)
        {
            let patterns = self.tuple(Self::expression)?;
            return Ok(like_several(function, value, negated, operator, patterns));
        }
        let pattern = self.value()?;
        let escape = self.after("ESCAPE", Self::string)?;
        if escape
            .as_ref()
            .is_some_and(|escape| escape.chars().count() != 1)
        {
            return Err(self.error(
                "INVALID_ESC",
                "ESCAPE takes one character.",
                "Write it as in ESCAPE '!'.",
            ));
        }
        let arguments = [value, pattern]
            .into_iter()
            .chain(escape.map(Expr::literal));
        Ok(not_if(negated, Expr::call(function, arguments)))
    }

    /// Operators that bind tighter than `floor`, from left to right.
    fn binary(&mut self, floor: u8) -> Result<Expr> {
        let (mut left, mut links) = (self.signed()?, 0);
        while let Some(&(spelling, function, precedence)) =
            BINARY.iter().find(|(text, ..)| self.at(text))
        {
            if precedence <= floor {
                break;
            }
            links += 1;
            EXPRESSION_DEPTH.check(links)?;
            self.expect(spelling)?;
            let operands = [left, self.binary(precedence)?];
            left = match function {
                "!=" => not(Expr::call("=", operands)),
                _ => Expr::call(function, operands),
            };
        }
        Ok(left)
    }

    fn signed(&mut self) -> Result<Expr> {
        // The minus of `-2147483648` belongs to the number, which is then an int.
        let negative_number = self.at("-") && self.peek_at(1).kind == Kind::Number;
        if !negative_number && self.peek().is_any(&["-", "+", "~"]) {
            return Ok(Expr::call(self.advance(), [self.nested(Self::signed)?]));
        }
        self.operand()
    }
}

/// `LIKE ANY` and `LIKE ALL`. Spark names them as one call if all the patterns are written out.
fn like_several(
    function: &str,
    value: Expr,
    negated: bool,
    operator: &str,
    patterns: Vec<Expr>,
) -> Expr {
    let is_text = |pattern: &Expr| matches!(pattern, Expr::Literal(Literal::String(_)));
    let is_one_call = patterns.iter().all(is_text);
    let test = |pattern| not_if(negated, Expr::call(function, [value.clone(), pattern]));
    let tests = balance(
        operator,
        &patterns.into_iter().map(test).collect::<Vec<_>>(),
    );
    if !is_one_call {
        return tests;
    }
    let shown = match function {
        "ilike" => Expr::call("lower", [value]),
        _ => value,
    };
    let not = if negated { "not" } else { "" };
    let quantifier = if operator == "or" { "any" } else { "all" };
    let name = Expr::literal(format!("{not}like{quantifier}"));
    Expr::call(Call::SHOWN_AS, [tests, name, shown])
}

/// The values of `(a, b)`, or a single value as it is.
pub(super) fn fields_of_row(row: Expr) -> Vec<Expr> {
    match row {
        Expr::Call(call) if call.name == "struct" || call.name == Call::ROW => {
            call.arguments.to_vec()
        }
        single => vec![single],
    }
}

/// Joins one or more operands as a balanced tree, which is how Spark names a long condition.
fn balance(operator: &str, operands: &[Expr]) -> Expr {
    if let [single] = operands {
        return single.clone();
    }
    let (left, right) = operands.split_at(operands.len().div_ceil(2));
    Expr::call(
        operator,
        [balance(operator, left), balance(operator, right)],
    )
}

fn not(value: Expr) -> Expr {
    Expr::call("not", [value])
}

fn not_if(negated: bool, value: Expr) -> Expr {
    if negated { not(value) } else { value }
}
