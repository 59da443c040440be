//! Finding one string in another, and how alike two strings are.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Datum};
use arrow::compute::kernels::comparison;
use arrow::error::ArrowError;
use keyfold_types::{DataType, Result};

use super::cutting::char_offset;
use super::joining::text_or_binary;
use crate::binding::Omitted::Number;
use crate::binding::Param::{Double, Int, Text, TextOrBytes};
use crate::failure::illegal;
use crate::kernel::Args;
use crate::registry::{Function, function};

const fn test(names: &'static str, summary: &'static str) -> Function {
    function(names, summary)
        .takes(&[TextOrBytes, TextOrBytes])
        .binds(|c| {
            text_or_binary(c, 0..2)?;
            c.finish(DataType::Boolean)
        })
}

pub(crate) const FUNCTIONS: &[Function] = &[
    test("contains", "Whether the second string is in the first.")
        .runs(|a| by_arrow(a, comparison::contains)),
    test(
        "startswith",
        "Whether the first string starts with the second.",
    )
    .runs(|a| by_arrow(a, comparison::starts_with)),
    test("endswith", "Whether the first string ends with the second.")
        .runs(|a| by_arrow(a, comparison::ends_with)),
    function(
        "instr",
        "Where the second string is in the first, or 0. It may be given a start and which \
         occurrence.",
    )
    .takes(&[Text, Text, Int, Int])
    .rejects(&[3])
    .defaults(&[Number(1), Number(1)])
    .binds(|c| {
        if c.args[2..].iter().all(|arg| arg.name == "1") {
            c.name_after(2);
        }
        c.finish(DataType::Integer)
    })
    .runs(instr),
    function(
        "locate position",
        "Where the first string is in the second, from a start, or 0.",
    )
    .takes(&[Text, Text, Int])
    .defaults(&[Number(1)])
    .returns(Int)
    .strict_in(0)
    .runs(|a| {
        let (sought, texts, starts) = (a.texts(0), a.texts(1), a.ints(2));
        a.each(|row| {
            if a.is_null(2, row) {
                return Ok(Some(0));
            }
            let find = |(text, sought)| {
                if starts[row] < 1 {
                    0
                } else {
                    find_from(text, sought, starts[row] as usize)
                }
            };
            Ok(texts.get(row).zip(sought.get(row)).map(find))
        })
    }),
    function(
        "find_in_set",
        "The position of a string in a list with commas, or 0.",
    )
    .takes(&[Text, Text])
    .returns(Int)
    .runs(|a| {
        let (sought, lists) = (a.texts(0), a.texts(1));
        a.map(|row| {
            lists[row]
                .split(',')
                .position(|item| *item == sought[row])
                .map_or(0, |index| index as i32 + 1)
        })
    }),
    function(
        "levenshtein",
        "The edit distance, or -1 if it is over a given limit.",
    )
    .takes(&[Text, Text, Int])
    .optional(1)
    .returns(Int)
    .runs(|a| {
        let (first, second, limits) = (a.texts(0), a.texts(1), (a.count() == 3).then(|| a.ints(2)));
        a.map(
            |row| match strsim::levenshtein(&first[row], &second[row]) as i32 {
                distance if limits.as_ref().is_some_and(|limits| distance > limits[row]) => -1,
                distance => distance,
            },
        )
    }),
    function(
        "jaro_winkler_similarity",
        "How alike two strings are, from 0 to 1.",
    )
    .takes(&[Text, Text])
    .returns(Double)
    .nullable()
    .runs(|a| {
        let (first, second) = (a.texts(0), a.texts(1));
        a.map(|row| strsim::jaro_winkler(&first[row], &second[row]))
    }),
    function(
        "soundex",
        "The four-character code of how an English name sounds.",
    )
    .takes(&[Text])
    .runs(|a| {
        let texts = a.texts(0);
        a.each_text(|row, out| soundex(&texts[row], out))
    }),
];

fn by_arrow(
    a: &Args,
    test: fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>,
) -> Result<ArrayRef> {
    Ok(Arc::new(test(a.datum(0).as_ref(), a.datum(1).as_ref())?))
}

/// The position of the first occurrence at or after `start`, or 0.
fn find_from(text: &str, sought: &str, start: usize) -> i32 {
    let from = char_offset(text, start - 1);
    match text[from..].find(sought) {
        _ if sought.is_empty() => 1,
        Some(at) => (start + text[from..from + at].chars().count()) as i32,
        None => 0,
    }
}

fn instr(a: &Args) -> Result<ArrayRef> {
    let (texts, sought, starts, occurrences) = (a.texts(0), a.texts(1), a.longs(2), a.ints(3));
    a.each(|row| {
        let (text, sought, start) = (&texts[row], &sought[row], starts[row]);
        let skipped = match occurrences[row] {
            1 if start == 1 => return Ok(Some(find_from(text, sought, 1))),
            occurrence @ 1.. => occurrence as usize - 1,
            _ => {
                return Err(illegal(
                    "INVALID_PARAMETER_VALUE.OCCURRENCE",
                    "The occurrence is not positive.",
                    "Count occurrences from 1.",
                ));
            }
        };
        let places: Vec<_> = (1..)
            .zip(text.char_indices())
            .filter(|(_, (at, _))| text[*at..].starts_with(sought))
            .map(|(place, _)| place)
            .collect();
        let last = text.chars().count() as i64 + start + 1;
        let found = match start {
            0 => None,
            1.. => places
                .into_iter()
                .filter(|place| *place >= start)
                .nth(skipped),
            _ => places
                .into_iter()
                .rev()
                .filter(|place| *place <= last)
                .nth(skipped),
        };
        Ok(Some(found.unwrap_or(0) as i32))
    })
}

fn soundex(text: &str, out: &mut String) {
    /// By letter. A 0 separates equal codes, and a 7 does not.
    const CODES: &[u8; 26] = b"01230127022455012623017202";
    let code = |byte: u8| {
        if byte.is_ascii_alphabetic() {
            CODES[usize::from(byte.to_ascii_uppercase() - b'A')]
        } else {
            b'0'
        }
    };
    let Some(first) = text.bytes().next().filter(u8::is_ascii_alphabetic) else {
        return out.push_str(text);
    };
    out.push(first.to_ascii_uppercase().into());
    let mut last = code(first);
    for next in text.bytes().skip(1).map(code).filter(|next| *next != b'7') {
        if next != b'0' && next != last {
            out.push(next.into());
        }
        last = next;
    }
    out.push_str("000");
    out.truncate(4);
}
