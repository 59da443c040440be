//! The few physical forms of a column that keys, states and pages work on, whatever its type.

mod batch;
mod codec;
mod coded;
mod copy;
mod lane;
mod numbers;
mod ranks;
mod views;

pub use batch::{canonical, in_form, rows_where};
pub(crate) use batch::{concatenate, detach, kept_by, without_nulls};
pub(crate) use codec::Codec;
pub(crate) use coded::coded_numbers;
pub use coded::{coded, look_up, same_dictionary, with_plain_numbers};
pub use copy::{copy_rows, joined};
pub(crate) use lane::{Lane, Shape};
pub(crate) use numbers::{Integers, Number, widen, with_integers};
pub use numbers::{code_by_range, values_in};
pub(crate) use ranks::{Ranks, unordered_bits};
pub use ranks::{ordered_bits, prefixes};
pub use views::{INLINE_BYTES, copy_bytes, same_bytes, string_of};
pub(crate) use views::{Texts, bytes_of, nulls_where, same_strings, text_of};
