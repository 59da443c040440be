//! Sort orders, `OVER` and the `WINDOW` clause. Named windows are gone by the end of parsing.

use std::collections::HashMap;

use keyfold_types::{Error, Result};

use super::parser::Parser;
use super::tokens::Kind;
use crate::{Bound, Expr, Frame, FrameUnit, SortOrder, Window};

#[derive(Clone)]
pub(super) enum WindowSpec {
    Named(String),
    Defined {
        partition_by: Vec<Expr>,
        order_by: Vec<SortOrder>,
        frame: Option<Frame>,
    },
}

impl Parser<'_> {
    pub fn sort_order(&mut self) -> Result<SortOrder> {
        let value = self.expression()?;
        let descending = self.choose(&[("ASC", false), ("DESC", true)]) == Some(true);
        let nulls_first = self.choose(&[("NULLS FIRST", true), ("NULLS LAST", false)]);
        Ok(SortOrder {
            value,
            descending,
            nulls_first: nulls_first.unwrap_or(!descending),
        })
    }

    /// The call over its window, if `OVER` follows. Otherwise the call, whose alias may be `over`.
    pub fn over(&mut self, function: Expr) -> Result<Expr> {
        let next = self.peek_at(1);
        let has_window = next.is("(") || (next.is_identifier() && !next.is("FROM"));
        if !(has_window && self.eat("OVER")) {
            return Ok(function);
        }
        let mut spec = self.window_spec()?;
        // One name may stand for another, but a chain longer than all of them is a cycle.
        let mut steps = 0..self.windows.len();
        loop {
            match spec {
                WindowSpec::Defined {
                    partition_by,
                    order_by,
                    frame,
                } => {
                    return Ok(Expr::Window(
                        Window {
                            function,
                            partition_by,
                            order_by,
                            frame,
                        }
                        .into(),
                    ));
                }
                WindowSpec::Named(name) => {
                    let defined = steps.next().and(self.windows.get(&name.to_lowercase()));
                    spec = defined.cloned().ok_or_else(|| undefined_window(&name))?;
                }
            }
        }
    }

    /// Reads the `WINDOW` clause of the `SELECT` that starts here, ahead of the list that uses it.
    pub fn define_windows(&mut self) -> Result<()> {
        let start = self.position;
        self.windows = HashMap::new();
        while !(self.at_end() || self.peek().is_any(&[")", "SELECT"]) || self.at_window_clause()) {
            self.position += self.skip_group(0);
        }
        self.windows = self.window_clause()?;
        self.position = start;
        Ok(())
    }

    /// The `WINDOW` clause, if it comes next.
    pub fn window_clause(&mut self) -> Result<HashMap<String, WindowSpec>> {
        let mut windows = HashMap::new();
        if self.at_window_clause() {
            self.advance();
            self.list(|parser| {
                let name = parser.new_name()?;
                parser.expect("AS")?;
                match windows.insert(name.to_lowercase(), parser.window_spec()?) {
                    None => Ok(()),
                    Some(_) => Err(parser.error(
                        "INVALID_SQL_SYNTAX.REPETITIVE_WINDOW_DEFINITION",
                        format!("The window {name} is defined twice."),
                        "Give each window its own name.",
                    )),
                }
            })?;
        }
        Ok(windows)
    }

    /// `window` is also a column, as in `SELECT window FROM ...` after grouping by `window(...)`.
    fn at_window_clause(&self) -> bool {
        let name = self.peek_at(1);
        self.at("WINDOW") && name.is_identifier() && !name.is("END") && self.peek_at(2).is("AS")
    }

    fn window_spec(&mut self) -> Result<WindowSpec> {
        if !self.at("(") {
            return self.identifier().map(WindowSpec::Named);
        }
        self.parenthesized(|parser| {
            if parser.peek().is_identifier() && parser.peek_at(1).is(")") {
                return parser.identifier().map(WindowSpec::Named);
            }
            let (mut partition_by, mut order_by) = (Vec::new(), Vec::new());
            if parser.eat_any(&["PARTITION BY", "DISTRIBUTE BY", "CLUSTER BY"]) {
                partition_by = parser.list(Self::expression)?;
            }
            if parser.eat_any(&["ORDER BY", "SORT BY"]) {
                order_by = parser.list(Self::sort_order)?;
            }
            let unit = parser.choose(&[("ROWS", FrameUnit::Rows), ("RANGE", FrameUnit::Range)]);
            let frame = unit.map(|unit| parser.frame(unit)).transpose()?;
            Ok(WindowSpec::Defined {
                partition_by,
                order_by,
                frame,
            })
        })
    }

    fn frame(&mut self, unit: FrameUnit) -> Result<Frame> {
        let between = self.eat("BETWEEN");
        let lower = self.bound("UNBOUNDED PRECEDING")?;
        let mut upper = Bound::CurrentRow;
        if between {
            self.expect("AND")?;
            upper = self.bound("UNBOUNDED FOLLOWING")?;
        }
        Ok(Frame { unit, lower, upper })
    }

    fn bound(&mut self, unbounded: &str) -> Result<Bound> {
        if let Some(bound) = self.choose(&[
            (unbounded, Bound::Unbounded),
            ("CURRENT ROW", Bound::CurrentRow),
        ]) {
            return Ok(bound);
        }
        if self.at("UNBOUNDED") && self.peek_at(1).kind == Kind::Word {
            return Err(Error::analysis(
                "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_INVALID_BOUND",
                "A frame cannot start after its partition or end before it.",
            )
            .with_hint(format!("Use {unbounded} on this side.")));
        }
        let offset = self.value()?;
        if self.eat("PRECEDING") {
            return Ok(Bound::Offset(Expr::call("-", [offset])));
        }
        self.expect("FOLLOWING")?;
        Ok(Bound::Offset(offset))
    }
}

fn undefined_window(name: &str) -> Error {
    Error::analysis(
        "MISSING_WINDOW_SPECIFICATION",
        format!("The window {name} is not defined."),
    )
    .with_hint(format!("Add WINDOW {name} AS (...) to the same SELECT."))
}
