//! Regular expressions in Java's syntax.
//!
//! A pattern runs in linear time unless it looks around or refers back, when it is matched by
//! backtracking. Each thread compiles a pattern once, and so has the matcher's caches to itself.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use arrow::array::ArrayRef;
use keyfold_types::{DataType, Error, Result};

use super::cutting::char_offset;
use crate::Typed;
use crate::binding::Omitted::Number;
use crate::binding::Param::{Int, Text};
use crate::failure::runtime;
use crate::kernel::Args;
use crate::registry::{Function, function};

pub(crate) const FUNCTIONS: &[Function] = &[
    function(
        "rlike regexp regexp_like",
        "Whether a pattern matches anywhere in the text.",
    )
    .takes(&[Text, Text])
    .rejects(&[1])
    .binds(|c| {
        c.name
            .replace_range(..c.called.len(), &c.called.to_uppercase());
        c.finish(DataType::Boolean)
    })
    .runs(|a| {
        let (texts, mut regex) = (a.texts(0), a.prepared(1, Regex::cached));
        a.each_test(&mut |row| regex.at(row)?.is_match(&texts[row]).map(Some))
    }),
    function(
        "regexp_extract",
        "A group of the first match, or the empty string.",
    )
    .takes(&[Text, Text, Int])
    .rejects(&[1, 2])
    .defaults(&[Number(1)])
    .runs(|a| {
        let (texts, mut regex, groups, mut found) = (
            a.texts(0),
            a.prepared(1, Regex::cached),
            a.ints(2),
            Vec::new(),
        );
        a.each_piece(&mut |row| {
            let text = texts.at(row);
            let matched = regex.at(row)?.find(text, 0, groups[row] != 0, &mut found)?;
            Ok(Some(if matched {
                group(text, &found, groups[row])?
            } else {
                ""
            }))
        })
    }),
    function("regexp_extract_all", "A group of every match, as an array.")
        .takes(&[Text, Text, Int])
        .rejects(&[1, 2])
        .defaults(&[Number(1)])
        .binds(|c| c.finish(DataType::array(DataType::String, true)))
        .runs(|a| {
            let (texts, mut regex, groups) = (a.texts(0), a.prepared(1, Regex::cached), a.ints(2));
            a.each_text_list(&mut |row, pieces| {
                let text = texts.at(row);
                regex
                    .at(row)?
                    .each_match(text, 0, true, &mut |found| {
                        pieces.push(group(text, found, groups[row])?);
                        Ok(true)
                    })
                    .map(Some)
            })
        }),
    function("regexp_substr", "The first match, or null.")
        .takes(&[Text, Text])
        .binds(|c| {
            c.args.push(Typed::int(0));
            let found = c.forward("regexp_extract")?;
            c.invoke("nullif", vec![found, Typed::string("")])
        }),
    function("regexp_count", "The number of matches.")
        .takes(&[Text, Text])
        .binds(|c| {
            c.args.push(Typed::int(0));
            let found = c.forward("regexp_extract_all")?;
            c.invoke("array_size", vec![found])
        }),
    function("regexp_instr", "The position of the first match, or 0.")
        .takes(&[Text, Text, Int])
        .rejects(&[1])
        .defaults(&[Number(0)])
        .returns(Int)
        .runs(|a| {
            let (texts, mut regex, mut found) =
                (a.texts(0), a.prepared(1, Regex::cached), Vec::new());
            a.each(|row| {
                let matched = regex.at(row)?.find(&texts[row], 0, false, &mut found)?;
                Ok(Some(if matched {
                    texts[row][..found[0].start].chars().count() as i32 + 1
                } else {
                    0
                }))
            })
        }),
    function(
        "regexp_replace",
        "Replaces every match from a position on. $1 stands for the first group.",
    )
    .takes(&[Text, Text, Text, Int])
    .rejects(&[1, 2])
    .defaults(&[Number(1)])
    .runs(replace),
    function(
        "split",
        "The pieces between the matches of a pattern, up to a limit if that is positive.",
    )
    .takes(&[Text, Text, Int])
    .rejects(&[1])
    .defaults(&[Number(-1)])
    .binds(|c| c.finish(DataType::array(DataType::String, false)))
    .runs(|a| {
        let (texts, mut regex, limits) = (a.texts(0), a.prepared(1, Regex::cached), a.ints(2));
        a.each_text_list(&mut |row, pieces| {
            regex
                .at(row)?
                .split(texts.at(row), limits[row], pieces)
                .map(Some)
        })
    }),
];

/// Where a match and then each of its groups is. A group that took no part is empty.
type Found = [Range<usize>];

pub(crate) struct Regex {
    engine: Engine,
    /// For text that ends in a line break, if that makes a difference.
    for_final_break: Option<Engine>,
    is_empty: bool,
    /// The one ASCII character that the pattern stands for, if it is that simple.
    byte: Option<u8>,
}

enum Engine {
    Linear(regex::Regex, RefCell<regex::CaptureLocations>),
    Backtracking(Box<fancy_regex::Regex>),
}

thread_local! {
    static COMPILED: RefCell<HashMap<String, Rc<Regex>>> = RefCell::default();
}

/// Bounds the cache when the patterns come from a column.
const MOST_COMPILED: usize = 64;

fn failed(pattern: &str, why: impl std::fmt::Display) -> Error {
    runtime(
        "INVALID_PARAMETER_VALUE.PATTERN",
        format!("The pattern '{pattern}' cannot be used: {why}"),
        "Patterns follow java.util.regex.",
    )
}

impl Regex {
    pub fn cached(pattern: &str) -> Result<Rc<Self>> {
        COMPILED.with_borrow_mut(|compiled| {
            if let Some(regex) = compiled.get(pattern) {
                return Ok(regex.clone());
            }
            if compiled.len() == MOST_COMPILED {
                compiled.clear();
            }
            let regex = Rc::new(Self::compile(pattern)?);
            compiled.insert(pattern.into(), regex.clone());
            Ok(regex)
        })
    }

    fn compile(pattern: &str) -> Result<Self> {
        let (translated, is_possessive) = super::regex_syntax::translate(pattern, false);
        let backtracking = |translated: &str| -> Result<_> {
            let regex = fancy_regex::Regex::new(translated).map_err(|why| failed(pattern, why))?;
            Ok(Engine::Backtracking(regex.into()))
        };
        let (other, _) = super::regex_syntax::translate(pattern, true);
        let for_final_break = (other != translated)
            .then(|| backtracking(&other))
            .transpose()?;
        let engine = match regex::Regex::new(&translated) {
            Ok(regex) if !is_possessive => {
                Engine::Linear(regex.clone(), regex.capture_locations().into())
            }
            _ => backtracking(&translated)?,
        };
        let byte = match *pattern.as_bytes() {
            [plain] if !br".^$|?*+()[{\".contains(&plain) => Some(plain),
            [b'\\', escaped] if escaped.is_ascii_punctuation() => Some(escaped),
            _ => None,
        };
        Ok(Self {
            engine,
            for_final_break,
            is_empty: pattern.is_empty(),
            byte,
        })
    }

    #[inline]
    fn engine_for(&self, text: &str) -> &Engine {
        const BREAKS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
        let other = self.for_final_break.as_ref();
        other
            .filter(|_| text.ends_with(BREAKS))
            .unwrap_or(&self.engine)
    }

    fn is_match(&self, text: &str) -> Result<bool> {
        match self.engine_for(text) {
            Engine::Linear(regex, _) => Ok(regex.is_match(text)),
            Engine::Backtracking(regex) => regex
                .is_match(text)
                .map_err(|why| failed(regex.as_str(), why)),
        }
    }

    fn group_named(&self, name: &str) -> Option<usize> {
        match &self.engine {
            Engine::Linear(regex, _) => regex.capture_names().position(|group| group == Some(name)),
            Engine::Backtracking(regex) => {
                regex.capture_names().position(|group| group == Some(name))
            }
        }
    }

    /// Looks for a match from a byte offset on. Finding the groups too is slower.
    fn find(
        &self,
        text: &str,
        from: usize,
        with_groups: bool,
        found: &mut Vec<Range<usize>>,
    ) -> Result<bool> {
        found.clear();
        match self.engine_for(text) {
            Engine::Linear(regex, _) if !with_groups => {
                found.extend(regex.find_at(text, from).map(|whole| whole.range()))
            }
            Engine::Linear(regex, groups) => {
                let groups = &mut *groups.borrow_mut();
                if regex.captures_read_at(groups, text, from).is_some() {
                    found
                        .extend((0..groups.len()).map(|group| {
                            groups.get(group).map_or(0..0, |(start, end)| start..end)
                        }));
                }
            }
            Engine::Backtracking(regex) => {
                let groups = regex
                    .captures_from_pos(text, from)
                    .map_err(|why| failed(regex.as_str(), why))?;
                found.extend(
                    groups
                        .iter()
                        .flat_map(|groups| groups.iter())
                        .map(|group| group.map_or(0..0, |group| group.range())),
                );
            }
        }
        Ok(!found.is_empty())
    }

    /// Visits the matches while `visit` says so. As in Java, an empty match may follow another
    /// match.
    fn each_match(
        &self,
        text: &str,
        mut from: usize,
        with_groups: bool,
        visit: &mut dyn FnMut(&Found) -> Result<bool>,
    ) -> Result<()> {
        let mut found = Vec::new();
        while from <= text.len()
            && self.find(text, from, with_groups, &mut found)?
            && visit(&found)?
        {
            from = found[0].end;
            if found[0].is_empty() {
                from += text[from..].chars().next().map_or(1, char::len_utf8);
            }
        }
        Ok(())
    }

    /// Pushes the pieces between matches: `limit` at most, if that is positive.
    pub fn split<'t>(&self, text: &'t str, limit: i32, pieces: &mut Vec<&'t str>) -> Result<()> {
        let (mut start, mut left) = (0, if limit > 0 { limit - 1 } else { i32::MAX });
        let mut cut = |found: &Range<usize>| {
            let is_edge = found.end == 0 || (self.is_empty && found.start == text.len());
            if left > 0 && !is_edge {
                pieces.push(&text[start..found.start]);
                (start, left) = (found.end, left - 1);
            }
            left > 0
        };
        match self.byte {
            Some(byte) => {
                _ = memchr::memchr_iter(byte, text.as_bytes()).all(|at| cut(&(at..at + 1)))
            }
            None => self.each_match(text, 0, false, &mut |found| Ok(cut(&found[0])))?,
        }
        pieces.push(&text[start..]);
        Ok(())
    }
}

fn group<'t>(text: &'t str, found: &Found, index: i32) -> Result<&'t str> {
    let range = usize::try_from(index)
        .ok()
        .and_then(|index| found.get(index))
        .ok_or_else(|| {
            let message = format!(
                "The pattern has {} groups, and no group {index}.",
                found.len() - 1
            );
            runtime(
                "INVALID_PARAMETER_VALUE.REGEX_GROUP_INDEX",
                message,
                "Group 0 is the whole match. Parentheses make the others.",
            )
        })?;
    Ok(&text[range.clone()])
}

fn replace(a: &Args) -> Result<ArrayRef> {
    let (texts, mut regex, replacements, starts) = (
        a.texts(0),
        a.prepared(1, Regex::cached),
        a.texts(2),
        a.ints(3),
    );
    a.try_each_text(&mut |row, out| {
        let (text, regex, replacement) = (&texts[row], regex.at(row)?, &replacements[row]);
        let (kept, text) = text.split_at(char_offset(text, starts[row].max(1) as usize - 1));
        out.push_str(kept);
        let mut copied = 0;
        if kept.is_empty() || !text.is_empty() {
            regex.each_match(text, 0, replacement.contains('$'), &mut |found| {
                out.push_str(&text[copied..found[0].start]);
                copied = found[0].end;
                expand(replacement, regex, text, found, out)
                    .map(|()| true)
                    .ok_or_else(|| {
                        let message = format!(
                            "The replacement '{replacement}' names a group that the pattern lacks."
                        );
                        runtime(
                            "INVALID_REGEXP_REPLACE",
                            message,
                            "Write \\$ for a dollar sign, and \\\\ for a backslash.",
                        )
                    })
            })?;
        }
        out.push_str(&text[copied..]);
        Ok(Some(()))
    })
}

/// Writes a replacement, in which `$1` and `${name}` are groups and a backslash escapes.
fn expand(
    replacement: &str,
    regex: &Regex,
    text: &str,
    found: &Found,
    out: &mut String,
) -> Option<()> {
    let mut rest = replacement.chars().peekable();
    while let Some(character) = rest.next() {
        match character {
            '\\' => out.push(rest.next()?),
            '$' => {
                let mut index = match rest.next()? {
                    '{' => regex.group_named(
                        &rest
                            .by_ref()
                            .take_while(|next| *next != '}')
                            .collect::<String>(),
                    )?,
                    digit => digit.to_digit(10)? as usize,
                };
                // More digits belong to the number only while there is such a group.
                while let Some(longer) = rest
                    .peek()
                    .and_then(|next| next.to_digit(10))
                    .map(|digit| index * 10 + digit as usize)
                    .filter(|longer| *longer < found.len())
                {
                    index = longer;
                    rest.next();
                }
                out.push_str(&text[found.get(index)?.clone()]);
            }
            _ => out.push(character),
        }
    }
    Some(())
}
