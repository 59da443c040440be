//! The session settings that change what a query answers.

use std::sync::Arc;

/// Read once when a query is resolved, and built into its plan.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Semantics {
    /// `spark.sql.ansi.enabled`: overflow and bad casts are errors, not nulls or wrapped values.
    pub ansi: bool,
    /// `spark.sql.caseSensitive`.
    pub case_sensitive: bool,
    /// `spark.sql.mapKeyDedupPolicy`: a key that is given twice keeps its last value.
    pub last_map_key_wins: bool,
    /// `spark.sql.session.timeZone`, as the user wrote it.
    pub time_zone: Arc<str>,
}

impl Default for Semantics {
    fn default() -> Self {
        Self {
            ansi: true,
            case_sensitive: false,
            last_map_key_wins: false,
            time_zone: "UTC".into(),
        }
    }
}
