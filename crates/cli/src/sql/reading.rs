//! The flags that settle how a file is read. Each becomes an option of every read in the query.

use clap::{Args, ValueEnum};
use keyfold_engine::Settings;
use keyfold_types::Result;

#[derive(Args)]
pub struct ReadingFlags {
    /// The files' format [default: by their extension]
    #[arg(long, value_name = "FORMAT", value_parser = ["csv", "json", "parquet", "text"])]
    input_format: Option<String>,

    /// The character set, such as windows-1252 [default: UTF-8, or UTF-16 after a byte order mark]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,

    /// What separates fields, such as ';' or '\t' [default: detected]
    #[arg(long, visible_alias = "sep", value_name = "TEXT")]
    delimiter: Option<String>,

    /// What encloses a field, or '' for nothing [default: detected]
    #[arg(long, value_name = "CHAR")]
    quote: Option<String>,

    /// What precedes a quote inside a quoted field [default: detected]
    #[arg(long, value_name = "CHAR")]
    escape: Option<String>,

    /// Leave out the lines that start with this
    #[arg(long, value_name = "CHAR")]
    comment: Option<String>,

    /// The first row has the column names, even if it looks like data
    #[arg(long)]
    header: bool,

    /// The first row is data, and the columns are _c0, _c1, ...
    #[arg(long, conflicts_with = "header")]
    no_header: bool,

    /// How many lines stand above the header [default: detected]
    #[arg(long, value_name = "LINES")]
    skip: Option<usize>,

    /// How many lines of totals or notes stand below the data
    #[arg(long, value_name = "LINES")]
    footer: Option<usize>,

    /// A text that stands for null, such as n/a. May be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null: Vec<String>,

    /// The decimal mark. With it, numbers may also have marks between their thousands
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    decimal: Option<String>,

    /// The pattern of dates, such as dd/MM/yyyy [default: yyyy-MM-dd]
    #[arg(long, value_name = "PATTERN")]
    date_format: Option<String>,

    /// The pattern of timestamps, such as 'dd/MM/yyyy HH:mm' [default: ISO 8601]
    #[arg(long, value_name = "PATTERN")]
    timestamp_format: Option<String>,

    /// Read every CSV column as text
    #[arg(long)]
    all_text: bool,

    /// Keep the spaces around values that are not in quotes
    #[arg(long)]
    keep_spaces: bool,

    /// What to do with a row of the wrong length, or a line that is not JSON [default: fail]
    #[arg(long, value_name = "ACTION")]
    bad_rows: Option<BadRows>,
}

#[derive(Clone, Copy, ValueEnum)]
enum BadRows {
    /// Stop, and name the line
    Fail,
    /// Read what fits, and say how many such rows there were
    Keep,
    /// Leave it out, and say how many such rows there were
    Drop,
}

impl ReadingFlags {
    pub fn apply(&self, settings: &Settings, escapes_formulas: Option<bool>) -> Result<()> {
        let when = |is_given: bool, value: &str| is_given.then(|| value.to_owned());
        let mode = self.bad_rows.map(|action| match action {
            BadRows::Fail => "FAILFAST",
            BadRows::Keep => "PERMISSIVE",
            BadRows::Drop => "DROPMALFORMED",
        });
        let options = [
            ("exact", Some("true".to_owned())),
            ("inputFormat", self.input_format.clone()),
            ("encoding", self.encoding.clone()),
            ("delimiter", self.delimiter.clone()),
            ("quote", self.quote.clone()),
            ("escape", self.escape.clone()),
            ("comment", self.comment.clone()),
            ("header", when(self.header, "true")),
            ("header", when(self.no_header, "false")),
            ("skip", self.skip.map(|lines| lines.to_string())),
            ("footer", self.footer.map(|lines| lines.to_string())),
            (
                "nullValue",
                when(!self.null.is_empty(), &self.null.join("\n")),
            ),
            ("decimal", self.decimal.clone()),
            ("dateFormat", self.date_format.clone()),
            ("timestampFormat", self.timestamp_format.clone()),
            ("inferSchema", when(self.all_text, "false")),
            ("ignoreLeadingWhiteSpace", when(self.keep_spaces, "false")),
            ("ignoreTrailingWhiteSpace", when(self.keep_spaces, "false")),
            ("escapeFormulas", escapes_formulas.map(|it| it.to_string())),
            ("mode", mode.map(str::to_owned)),
        ];
        for (option, value) in options {
            if let Some(value) = value {
                settings.set(&format!("spark.keyfold.read.{option}"), &value)?;
            }
        }
        Ok(())
    }
}
