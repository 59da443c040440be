//! Plans compare and hash by what they say.

use std::collections::HashSet;

use keyfold_syntax::{Expr, Join, JoinCondition, JoinType, Plan, Relation};

use crate::query;

fn filter(input: Plan, condition: Expr) -> Plan {
    Relation::Filter { input, condition }.into()
}

#[test]
fn a_plan_that_is_built_twice_is_found_under_either_id() {
    let build = |id| filter(query("TABLE t").with_id(Some(id)), Expr::literal(f64::NAN));
    let cache = HashSet::from([build(1)]);
    assert!(cache.contains(&build(2)));
    assert!(!cache.contains(&filter(query("TABLE t"), Expr::literal(0.0))));
}

#[test]
fn ids_tell_the_sides_of_a_self_join_apart() {
    let join = |left, right| {
        let column = |id| Expr::Column {
            name: vec!["a".into()],
            plan_id: Some(id),
        };
        Plan::new(Relation::Join(Join {
            left: query("TABLE t").with_id(Some(left)),
            right: query("TABLE t").with_id(Some(right)),
            join_type: JoinType::Inner,
            condition: JoinCondition::On(Expr::call("<", [column(1), column(2)])),
            lateral: false,
        }))
    };
    assert_eq!(join(1, 2), join(1, 2));
    assert_ne!(join(1, 2), join(2, 1));
}

#[test]
fn deep_plans_and_expressions_are_compared_and_dropped_without_overflow() {
    let build = |leaf: &str| {
        let sum = (0..100_000).fold(Expr::column(leaf), |sum, n| {
            Expr::call("+", [sum, Expr::literal(n)])
        });
        (0..100_000).fold(filter(query("TABLE t"), sum), |plan, _| {
            filter(plan, Expr::literal(true))
        })
    };
    assert!(build("a") == build("a"));
    assert!(build("a") != build("b"));
}
