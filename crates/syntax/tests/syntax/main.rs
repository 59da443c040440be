//! What the conformance cases cannot show: refusals, hostile text, and plans as cache keys.

mod names;
mod plans;
mod sql;

use keyfold_syntax::{Parameters, Plan, Statement, parse_statement};
use keyfold_types::Result;

fn parse(text: &str) -> Result<Statement> {
    parse_statement(text, &Parameters::default())
}

#[cfg(test)]
fn query(text: &str) -> Plan {
    match parse(text) {
        Ok(Statement::Query(plan)) => plan,
        other => panic!("{text} gave {other:?}"),
    }
}
