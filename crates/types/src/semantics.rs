//! The session settings that change what a query answers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The release whose answers keyfold gives, and whose messages it reads.
pub const SPARK_VERSION: &str = "4.3.0";

/// The key of the setting that gives [`Semantics::time_zone`].
pub const TIME_ZONE_KEY: &str = "spark.sql.session.timeZone";

/// Read once when a query is resolved, and built into its plan.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Semantics {
    /// `spark.sql.ansi.enabled`: overflow and bad casts are errors, not nulls or wrapped values.
    pub ansi: bool,
    /// `spark.sql.caseSensitive`.
    pub case_sensitive: bool,
    /// `spark.sql.mapKeyDedupPolicy`: a key that is given twice keeps its last value.
    pub last_map_key_wins: bool,
    /// `spark.sql.legacy.timeParserPolicy`: date patterns are those of Spark 2.
    pub legacy_patterns: bool,
    /// `spark.sql.decimalOperations.allowPrecisionLoss`: a result that needs more than 38 digits
    /// gives up some after the point.
    pub decimals_lose_scale: bool,
    /// `spark.sql.jsonGenerator.ignoreNullFields`.
    pub json_skips_nulls: bool,
    /// `spark.sql.columnNameOfCorruptRecord`.
    pub corrupt_column: Arc<str>,
    /// `spark.sql.session.timeZone`, as the user wrote it.
    pub time_zone: Arc<str>,
}

impl Default for Semantics {
    fn default() -> Self {
        Self {
            ansi: true,
            case_sensitive: false,
            last_map_key_wins: false,
            legacy_patterns: false,
            decimals_lose_scale: true,
            json_skips_nulls: true,
            corrupt_column: "_corrupt_record".into(),
            time_zone: "UTC".into(),
        }
    }
}
