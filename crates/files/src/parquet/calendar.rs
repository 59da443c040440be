//! Spark 2 counted early days by the Julian calendar, and early hours by other zone rules. Such
//! values are refused, since read as they are stored they would be off by days or minutes.

use arrow::array::AsArray;
use arrow::array::{ArrayData, make_array};
use arrow::compute::cast;
use arrow::compute::kernels::aggregate::min;
use arrow::datatypes::{DataType as Arrow, Int64Type, TimeUnit};
use keyfold_types::Error;

use super::footer::Footer;
use crate::failure::Attempt;

/// 1582-10-15.
const FIRST_GREGORIAN_DAY: i64 = -141_427;

/// 1900-01-01, after which both sets of zone rules agree.
const FIRST_AGREED_SECOND: i64 = -2_208_988_800;

pub(super) fn is_legacy(footer: &Footer) -> bool {
    let entries = footer.metadata.file_metadata().key_value_metadata();
    entries.into_iter().flatten().any(|entry| {
        let value = entry.value.as_deref().unwrap_or_default();
        match entry.key.as_str() {
            "org.apache.spark.version" => value.starts_with("1.") || value.starts_with("2."),
            "org.apache.spark.legacyDateTime" | "org.apache.spark.legacyINT96" => true,
            _ => false,
        }
    })
}

pub(super) fn refuse_early(values: &ArrayData, column: &str) -> Attempt<()> {
    let first = match values.data_type() {
        Arrow::Date32 => FIRST_GREGORIAN_DAY,
        Arrow::Timestamp(TimeUnit::Millisecond, Some(_)) => FIRST_AGREED_SECOND * 1000,
        Arrow::Timestamp(TimeUnit::Microsecond, Some(_)) => FIRST_AGREED_SECOND * 1_000_000,
        _ => return (values.child_data().iter()).try_for_each(|part| refuse_early(part, column)),
    };
    let numbers = cast(&make_array(values.clone()), &Arrow::Int64)?;
    if min(numbers.as_primitive::<Int64Type>()).is_none_or(|least| least >= first) {
        return Ok(());
    }
    let what = format!("Spark 2's dates before 1582 and timestamps before 1900, in `{column}`");
    let hint = "Rewrite the file with Spark 3 or later, or leave the column out.";
    Err(Error::unsupported(what).with_hint(hint).into())
}
