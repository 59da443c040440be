//! Arrays, maps and structs, and the lambdas that run on them.

pub(super) mod array_order;
pub(super) mod arrays;
mod captures;
pub(super) mod elements;
pub(super) mod lambdas;
pub(super) mod maps;
pub(super) mod sequence;
pub(super) mod sort_by;
pub(super) mod structs;
