//! The unresolved tree that Spark Connect and SQL both become, and the parser for Spark SQL.
//!
//! Nothing here knows a schema: names are only names, and no expression has a type yet.

mod command;
mod definition;
mod expr;
mod literal;
mod operator;
mod plan;
mod sql;

pub use command::{Catalog, Command, ExplainMode, Statement, Write, WriteTarget};
pub use definition::{Assigned, Definition, FunctionBody, Parameter, SqlFunction, in_session};
pub use expr::{
    Arguments, Bound, Call, CastMode, Expr, Frame, FrameUnit, SortOrder, Subquery, Window,
    without_alias,
};
pub use keyfold_types::SaveMode;
pub use literal::{Literal, Real};
pub use operator::{
    Aggregate, Join, JoinCondition, JoinType, Missing, Options, Pivot, Read, Sample, SetOperation,
    SetOperator, Statistic, Unpivot, UnpivotValue, check_keys_of_sets, cube, rollup,
};
pub use plan::{Plan, Relation};
pub use sql::{
    Parameters, parse_column_name, parse_data_type, parse_expression, parse_name, parse_schema,
    parse_script, parse_statement,
};

/// A name of one or more parts, without quotes: `t.address.city` has three.
pub type Name = Vec<String>;
