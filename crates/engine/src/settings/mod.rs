//! A session's settings.
//!
//! One that changes answers is honoured or refused, never ignored. One that only tunes Spark is
//! accepted and can be read back, and so is any name that the job makes up.

mod known;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use keyfold_functions::text::Zone;
use keyfold_types::{Error, ErrorKind, Result, Semantics, TIME_ZONE_KEY};
use parking_lot::RwLock;

use known::{ANSI, CASE_SENSITIVE, EXECUTOR_MEMORY, MAX_RESULT_SIZE, Rule};

/// As Java finds it.
static LOCAL_ZONE: LazyLock<String> = LazyLock::new(|| {
    let from_variable = std::env::var("TZ")
        .ok()
        .map(|zone| zone.trim_start_matches(':').to_owned());
    let candidates = from_variable
        .into_iter()
        .chain(iana_time_zone::get_timezone().ok());
    candidates
        .into_iter()
        .find(|zone| Zone::parse(zone).is_ok())
        .unwrap_or_else(|| "UTC".into())
});

pub struct Settings {
    /// The default parallelism.
    threads: usize,
    /// Only what the job has set.
    values: RwLock<BTreeMap<String, String>>,
}

impl Settings {
    pub(crate) fn new(threads: usize) -> Self {
        Self {
            threads,
            values: RwLock::default(),
        }
    }

    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        check(key, value.trim())?;
        self.values.write().insert(key.into(), value.into());
        Ok(())
    }

    pub fn unset(&self, key: &str) -> Result<()> {
        self.values.write().remove(key);
        Ok(())
    }

    /// The value or the default. It is an error to ask for an unknown setting.
    pub fn get(&self, key: &str) -> Result<Option<String>> {
        let value = self.get_option(key);
        if value.is_none() && known::find(key).is_none() {
            let message = format!("The SQL config \"{key}\" cannot be found.");
            return Err(
                Error::new(ErrorKind::Runtime, "SQL_CONF_NOT_FOUND", message)
                    .with_parameter("sqlConf", format!("\"{key}\""))
                    .with_hint("Check its spelling, or pass a default to conf.get."),
            );
        }
        Ok(value)
    }

    pub fn get_option(&self, key: &str) -> Option<String> {
        self.chosen(key).or_else(|| match key {
            "spark.default.parallelism" => Some(self.threads.to_string()),
            TIME_ZONE_KEY => Some(LOCAL_ZONE.clone()),
            _ => known::find(key)?.default.map(String::from),
        })
    }

    /// The value, or `fallback` in place of the default.
    pub fn get_or(&self, key: &str, fallback: Option<String>) -> Option<String> {
        self.chosen(key).or(fallback)
    }

    /// What the job has set, by name.
    pub fn all(&self) -> Vec<(String, String)> {
        self.values.read().clone().into_iter().collect()
    }

    /// What the job has set, as it may be shown.
    pub fn shown(&self) -> Vec<(String, String)> {
        self.all().into_iter().map(redacted).collect()
    }

    /// Hadoop's settings for files, under Hadoop's names. As in Spark, one that is set under its
    /// own name wins over one under `spark.hadoop.`, and so comes later.
    pub(crate) fn hadoop(&self) -> Vec<(String, String)> {
        const FAMILIES: [&str; 3] = ["fs.s3a.", "parquet.", "mapreduce.fileoutputcommitter."];
        let values = self.values.read();
        let under = |prefix| {
            values.iter().filter_map(move |(key, value)| {
                let name = key.strip_prefix(prefix)?;
                let is_for_files = FAMILIES.iter().any(|family| name.starts_with(family));
                is_for_files.then(|| (name.to_owned(), value.clone()))
            })
        };
        under("spark.hadoop.").chain(under("")).collect()
    }

    pub fn is_modifiable(&self, key: &str) -> bool {
        known::find(key).is_some_and(|setting| !matches!(setting.rule, Rule::Only([] | [_])))
    }

    pub fn semantics(&self) -> Semantics {
        let is = |key, wanted| {
            self.get_option(key)
                .is_some_and(|value| value.trim().eq_ignore_ascii_case(wanted))
        };
        Semantics {
            ansi: is(ANSI, "true"),
            case_sensitive: is(CASE_SENSITIVE, "true"),
            last_map_key_wins: is(known::MAP_KEY_POLICY, "LAST_WIN"),
            legacy_patterns: is(known::TIME_PARSER, "LEGACY"),
            decimals_lose_scale: is(known::PRECISION_LOSS, "true"),
            json_skips_nulls: is(known::JSON_SKIPS_NULLS, "true"),
            corrupt_column: self
                .get_option(known::CORRUPT_COLUMN)
                .unwrap_or_default()
                .into(),
            time_zone: Arc::from(self.get_option(TIME_ZONE_KEY).unwrap_or_default().trim()),
        }
    }

    /// The most bytes that a result may have, if there is a limit.
    pub fn max_result_size(&self) -> Option<u64> {
        parse_size(&self.get_option(MAX_RESULT_SIZE)?, 1).filter(|&bytes| bytes > 0)
    }

    /// The memory that the job has asked for.
    pub(crate) fn memory_limit(&self) -> Option<usize> {
        parse_size(&self.chosen(EXECUTOR_MEMORY)?, 1 << 20)?
            .try_into()
            .ok()
    }

    pub(crate) fn batch_rows(&self) -> Option<usize> {
        let rows: usize = self.chosen(known::BATCH_ROWS)?.trim().parse().ok()?;
        Some(rows.clamp(1, keyfold_operators::BATCH_ROWS))
    }

    /// The value, if the job has set one.
    pub(crate) fn chosen(&self, key: &str) -> Option<String> {
        self.values.read().get(key).cloned()
    }

    pub(crate) fn reset(&self) {
        self.values.write().clear();
    }

    pub(crate) fn copy(&self) -> Self {
        Self {
            threads: self.threads,
            values: RwLock::new(self.values.read().clone()),
        }
    }
}

impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.shown()).finish()
    }
}

/// A setting with its value hidden, if that is a secret.
pub(crate) fn redacted((key, value): (String, String)) -> (String, String) {
    match keyfold_types::is_secret(&key) {
        true => (key, keyfold_types::REDACTED.into()),
        false => (key, value),
    }
}

fn check(key: &str, value: &str) -> Result<()> {
    let is_one_of = |allowed: &[&str]| allowed.iter().any(|word| word.eq_ignore_ascii_case(value));
    let invalid = |condition, reason: String| {
        let message = format!("The value '{value}' in the config \"{key}\" is invalid.");
        let error = Error::new(ErrorKind::IllegalArgument, condition, message).with_hint(reason);
        Err(error
            .with_parameter("confName", key)
            .with_parameter("confValue", value))
    };
    let mismatch = |kind: &str| {
        invalid(
            "INVALID_CONF_VALUE.TYPE_MISMATCH",
            format!("It should be {kind}."),
        )
    };
    match known::rule(key) {
        Rule::Flag if !is_one_of(&["true", "false"]) => mismatch("true or false"),
        Rule::Integer if value.parse::<i64>().is_err() => mismatch("an integer"),
        Rule::Size if parse_size(value, 1).is_none() => mismatch("a size, such as 512m or 4g"),
        Rule::Zone if Zone::parse(value).is_err() => invalid(
            "INVALID_CONF_VALUE.TIME_ZONE",
            "Name a region, such as Europe/Oslo, or an offset, such as +01:00.".into(),
        ),
        Rule::Choice(choices) if !is_one_of(choices) => invalid(
            "INVALID_CONF_VALUE.OUT_OF_RANGE_OF_OPTIONS",
            format!("It should be one of {}.", choices.join(", ")),
        ),
        Rule::Only(supported) if !is_one_of(supported) => {
            let hint = match supported {
                [] => "Leave it unset.".into(),
                _ => format!("Leave it unset, or set it to {}.", supported.join(" or ")),
            };
            Err(Error::unsupported(format_args!("the setting {key}={value}")).with_hint(hint))
        }
        _ => Ok(()),
    }
}

/// Reads a size as Spark does: every unit is a power of 1024, and a bare number counts `unit`s.
pub(crate) fn parse_size(text: &str, unit: u64) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, suffix) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let unit = match suffix {
        "" => unit,
        "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        "t" | "tb" | "tib" => 1 << 40,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(unit)
}
