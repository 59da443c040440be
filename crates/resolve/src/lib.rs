//! Names and types by Spark's rules, to a DataFusion logical plan.
//!
//! One resolver serves DataFrame plans, `expr` and SQL, in two passes. The first walks the syntax
//! tree (`relation`, `expression`), finds each name in a `scope`, and records `steps` over columns
//! with opaque ids. The second turns the steps into DataFusion's nodes, for just the columns that
//! the result needs. So the cost follows the size of the query, not its depth times its width.

mod catalog;
mod expression;
mod extent;
mod ids;
mod nodes;
mod python;
mod reference;
mod relation;
mod resolver;
mod scope;
mod steps;

pub use catalog::{Catalog, Defined, Resolved, View};
pub use ids::{column_id, column_name};
pub use nodes::{
    Arrange, Arrangement, Derive, Expand, Fields, FoldFunction, Half, NumberRows, PythonStep,
    Shared, SingleRow, build,
};
pub use python::{frames_python, is_python, lift_python};
pub use reference::FUNCTIONS;
pub use resolver::resolve;
pub use steps::is_fixed_per_query;
