//! Strings and patterns.

pub(super) mod characters;
pub(super) mod cutting;
pub(super) mod joining;
pub(super) mod like;
pub(super) mod printf;
pub(super) mod regex;
mod regex_syntax;
pub(super) mod search;
pub(super) mod sentences;
