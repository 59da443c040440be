//! Tells which settings and options are secrets, so that nothing shows or logs their values.

use std::borrow::Cow;

/// Stands where a secret would, as in Spark.
pub const REDACTED: &str = "*********(redacted)";

/// A shorter token could be guessed, so it may guard no port that other machines can reach.
pub const LEAST_REMOTE_TOKEN: usize = 16;

/// The words of Spark's `spark.redaction.regex`, and S3's key for encryption.
const WORDS: [&str; 6] = [
    "secret",
    "password",
    "token",
    "access.key",
    "accesskey",
    "encryption.key",
];

pub fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    WORDS.iter().any(|word| name.contains(word))
}

/// SQL or code, cut off where it may give a secret: after the name of a secret that belongs to S3
/// or that `SET` sets, and before the keys in an S3 path. A column called `token` cuts nothing.
pub fn without_secrets(text: &str) -> Cow<'_, str> {
    let is_in_word = |c: char| c.is_alphanumeric() || "._-".contains(c);
    let (mut start, mut follows_set) = (0, false);
    for piece in text.split_inclusive(|c| !is_in_word(c)) {
        let word = piece.trim_end_matches(|c| !is_in_word(c));
        let (lower, end) = (word.to_ascii_lowercase(), start + word.len());
        let is_setting = follows_set || lower.contains("fs.s3") || lower.starts_with("aws_");
        let has_keys = matches!(lower.as_str(), "s3" | "s3a" | "s3n")
            && text[end..].strip_prefix("://").is_some_and(|rest| {
                let mut bucket = rest.split(['/', '\'', '"', '`', ' ']);
                bucket.next().is_some_and(|name| name.contains([':', '@']))
            });
        if has_keys || (is_setting && is_secret(&lower.replace('_', "."))) {
            return format!("{} {REDACTED}", &text[..end]).into();
        }
        if !word.is_empty() {
            follows_set = lower == "set";
        }
        start += piece.len();
    }
    text.into()
}
