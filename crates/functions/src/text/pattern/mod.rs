//! Spark's date patterns, such as `yyyy-MM-dd HH:mm`, in English.

mod layout;
mod legacy;
mod read;
mod write;

use keyfold_types::{Error, ErrorKind, Result};

use layout::Layout;

/// A pattern, compiled once to read or write any number of values.
#[derive(Clone, Debug)]
pub struct Pattern {
    parts: Vec<Part>,
    is_legacy: bool,
    is_lenient: bool,
    layout: Option<Layout>,
}

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    /// A pattern letter and how often it stands.
    Field(u8, usize),
    /// A section in brackets: always written, and read if it is there.
    Optional(Pattern),
}

/// Sections nest no deeper, which bounds the recursion over them.
const DEEPEST_SECTION: usize = 32;

impl Pattern {
    pub fn compile(pattern: &str) -> Result<Self> {
        Self::compile_as(pattern, false)
    }

    /// As Spark 2 understood it, if `is_legacy`.
    pub(crate) fn compile_as(pattern: &str, is_legacy: bool) -> Result<Self> {
        Self::section(&mut pattern.chars().peekable(), pattern, 0, is_legacy)
    }

    /// As Spark 2 understood it in CSV and JSON: 30 February is a day in March, and `S` counts in
    /// the unit that its length gives.
    pub(crate) fn lenient(pattern: &str) -> Result<Self> {
        let pattern = Self::compile_as(pattern, true)?;
        pattern.check_readable()?;
        Ok(Self {
            is_lenient: true,
            ..pattern
        })
    }

    fn section(
        rest: &mut std::iter::Peekable<std::str::Chars>,
        pattern: &str,
        depth: usize,
        is_legacy: bool,
    ) -> Result<Self> {
        let mut parts = Vec::new();
        while let Some(character) = rest.next() {
            parts.push(match character {
                '\'' => {
                    let mut text = String::new();
                    loop {
                        match rest.next() {
                            Some('\'') if text.is_empty() || rest.next_if_eq(&'\'').is_none() => {
                                break;
                            }
                            Some(quoted) => text.push(quoted),
                            None => return Err(invalid(pattern, "a quote is not closed")),
                        }
                    }
                    Part::Text(if text.is_empty() { "'".into() } else { text })
                }
                '[' | ']' | '{' | '}' | '#' if is_legacy => Part::Text(character.into()),
                '[' if depth < DEEPEST_SECTION => {
                    Part::Optional(Self::section(rest, pattern, depth + 1, false)?)
                }
                ']' if depth > 0 => break,
                '[' | ']' | '{' | '}' | '#' => {
                    return Err(invalid(pattern, &format!("'{character}' is out of place")));
                }
                'a'..='z' | 'A'..='Z' => {
                    let count = 1 + std::iter::from_fn(|| rest.next_if_eq(&character)).count();
                    match is_legacy {
                        true => legacy::check_field(character, count, pattern)?,
                        false => check_field(character, count, pattern)?,
                    }
                    Part::Field(character as u8, count)
                }
                other => Part::Text(other.into()),
            });
        }
        Ok(Self {
            layout: Layout::of(&parts).filter(|_| !is_legacy),
            parts,
            is_legacy,
            is_lenient: false,
        })
    }

    /// Whether it writes the same text all through a day.
    pub(crate) fn has_only_dates(&self) -> bool {
        self.parts.iter().all(|part| match part {
            Part::Text(_) => true,
            Part::Field(letter, _) => b"GyMLdDFEQqYwWu".contains(letter),
            Part::Optional(section) => section.has_only_dates(),
        })
    }

    /// Fails if the pattern has a letter that can only be written.
    pub fn check_readable(&self) -> Result<()> {
        if self.is_legacy {
            return legacy::check_readable(&self.parts);
        }
        self.parts.iter().try_for_each(|part| match part {
            Part::Field(letter @ (b'E' | b'F' | b'q' | b'Q'), _) => Err(Error::new(
                ErrorKind::Runtime,
                "INCONSISTENT_BEHAVIOR_CROSS_VERSION.DATETIME_PATTERN_RECOGNITION",
                format!(
                    "The pattern letter '{}' can format a date, but not parse one.",
                    char::from(*letter)
                ),
            )
            .with_hint("Cut that part from the text before parsing it.")),
            Part::Optional(section) => section.check_readable(),
            _ => Ok(()),
        })
    }
}

fn check_field(letter: char, count: usize, pattern: &str) -> Result<()> {
    let counts = match letter {
        'a' | 'F' => 1..=1,
        'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's' => 1..=2,
        'D' => 1..=3,
        'z' if count == 4 => {
            return Err(
                Error::unsupported("zzzz, a time zone's long name, in a pattern")
                    .with_hint("Write z for its short name, or VV for its region."),
            );
        }
        'G' | 'M' | 'L' | 'E' | 'Q' | 'q' | 'z' => 1..=4,
        'X' | 'x' | 'Z' => 1..=5,
        'y' => 1..=6,
        'S' => 1..=9,
        'V' => 2..=2,
        'O' if count == 1 || count == 4 => count..=count,
        'Y' | 'W' | 'w' | 'u' | 'e' | 'c' => {
            return Err(Error::new(
                ErrorKind::Runtime,
                "INCONSISTENT_BEHAVIOR_CROSS_VERSION.DATETIME_WEEK_BASED_PATTERN",
                format!(
                    "The pattern '{pattern}' has the week-based letter '{letter}', which Spark no \
                     longer accepts."
                ),
            )
            .with_hint(
                "Write y for the year, use weekofyear for weeks, or set \
                 spark.sql.legacy.timeParserPolicy to LEGACY.",
            ));
        }
        _ => {
            return Err(invalid(
                pattern,
                &format!("'{letter}' is not a pattern letter"),
            ));
        }
    };
    if counts.contains(&count) {
        Ok(())
    } else {
        Err(invalid(
            pattern,
            &format!("'{letter}' cannot stand {count} times"),
        ))
    }
}

fn invalid(pattern: &str, why: &str) -> Error {
    let message = format!("'{pattern}' is not a date pattern: {why}.");
    Error::new(
        ErrorKind::Runtime,
        "INVALID_DATETIME_PATTERN.WITH_SUGGESTION",
        message,
    )
    .with_hint("Write it like yyyy-MM-dd'T'HH:mm:ss, with plain letters in single quotes.")
}
