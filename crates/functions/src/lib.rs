//! Spark's scalar functions, operators, casts and type coercion.
//!
//! [`call`] finds a function in the registry, checks and casts its arguments as Spark does, and
//! gives a [`Typed`] expression that DataFusion can run without coercing it further. Every result
//! has the one Arrow type that stands for its Spark type.
//!
//! A function is declared once, in a table under `library/`: its names, reference text, parameters
//! and kernel. [`text`] holds the text forms of values, which casts, `show` and files share, as
//! functions and files share [`csv`], [`json`] and their [`options`].

mod binding;
mod calendar;
mod cast;
mod coercion;
pub mod csv;
mod decimal;
mod failure;
pub mod json;
mod kernel;
mod library;
pub mod options;
mod registry;
mod room;
mod sealed;
pub mod text;
mod typed;

pub use cast::{CastMode, cast, cast_array};
pub use coercion::{can_coerce, coerce, common_type, wider_type};
pub use kernel::{Recipe, any_arguments};
pub use library::{
    ROW_BITS, connect_all, exact_bytes, exact_value, extract, json_member, make_struct, normalize,
    struct_field, with_field,
};
pub use registry::{
    Argument, Function, LambdaBinder, call, call_at_row, call_higher_order, functions, is_function,
    uses_row_id, varies_by_row,
};
pub use room::fit_values_to;
pub use sealed::{Sealed, seal};
pub use typed::Typed;
