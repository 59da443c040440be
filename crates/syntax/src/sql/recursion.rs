//! `WITH RECURSIVE`: finds the common tables that read themselves, and checks where they do.

use keyfold_types::{Error, Result, quote};
use recursive::recursive;

use super::queries::with_names;
use crate::{JoinType, Plan, Relation, SetOperator};

/// The plan of a common table in a `WITH RECURSIVE` clause.
pub(super) fn recursion(
    name: &str,
    columns: Option<Vec<String>>,
    levels: Option<i64>,
    body: Plan,
) -> Result<Plan> {
    if uses(&body, name)? == 0 {
        return Ok(with_names(body, columns));
    }
    let invalid = |condition, why: &str| {
        Error::analysis(condition, format!("The recursive {} {why}.", quote(name)))
            .with_hint("Write a query for the first rows, UNION ALL, and one for the next rows.")
    };
    let union = match body.relation() {
        Relation::SetOperation(union) if union.operator == SetOperator::Union => union,
        _ => return Err(invalid("INVALID_RECURSIVE_CTE", "is not a union")),
    };
    if !union.all {
        let condition = "UNION_NOT_SUPPORTED_IN_RECURSIVE_CTE";
        return Err(invalid(condition, "has UNION without ALL"));
    }
    if uses(&union.left, name)? > 0 {
        return Err(invalid("INVALID_RECURSIVE_CTE", "starts from itself"));
    }
    Ok(Plan::new(Relation::Recursive {
        name: name.into(),
        first: with_names(union.left.clone(), columns),
        next: union.right.clone(),
        levels,
    }))
}

/// How often a plan reads the table. Each level sees only the rows of the level before, so a use
/// below something that needs all rows is an error.
#[recursive]
fn uses(plan: &Plan, table: &str) -> Result<usize> {
    let relation = plan.relation();
    match relation {
        Relation::Table { name, .. } => {
            return Ok(matches!(&name[..], [name] if name.eq_ignore_ascii_case(table)).into());
        }
        Relation::With { tables, .. }
            if tables
                .iter()
                .any(|(name, _)| name.eq_ignore_ascii_case(table)) =>
        {
            return Ok(0);
        }
        _ => {}
    }
    let counts = relation
        .inputs()
        .into_iter()
        .map(|input| uses(input, table));
    let counts = counts.collect::<Result<Vec<_>>>()?;
    let misplaced = match (relation, &counts[..]) {
        (Relation::Aggregate(_) | Relation::Pivot(_) | Relation::Sort { .. }, &[count]) => count,
        (Relation::Join(join), &[left, right]) => match join.join_type {
            JoinType::Inner | JoinType::Cross => 0,
            JoinType::Right => left,
            JoinType::Full => left + right,
            _ => right,
        },
        _ => 0,
    };
    if misplaced > 0 {
        let message = format!(
            "The recursive {} is grouped, sorted or on the optional side of a join.",
            quote(table)
        );
        return Err(
            Error::analysis("INVALID_RECURSIVE_REFERENCE.PLACE", message)
                .with_hint("Do that in the query that uses the finished table."),
        );
    }
    Ok(counts.into_iter().sum())
}
