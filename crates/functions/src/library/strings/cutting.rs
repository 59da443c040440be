//! Measuring, cutting and changing strings. Positions count characters, from 1.

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray, MAX_INLINE_VIEW_LEN, StringViewArray};
use keyfold_types::{DataType, Result};

use crate::Typed;
use crate::binding::Call;
use crate::binding::Omitted::{Number, Word};
use crate::binding::Param::{Any, Int, Long, Text, TextOrBytes};
use crate::library::collections::elements::index_zero;

use crate::kernel::Args;
use crate::registry::{Function, function};

pub(crate) const FUNCTIONS: &[Function] = &[
    function(
        "length len char_length character_length",
        "The number of characters, or of bytes in a binary value.",
    )
    .takes(&[TextOrBytes])
    .returns(Int)
    .runs(|a| match a.values[0].as_string_view_opt() {
        Some(texts) => a.map(|row| count_chars(texts, row) as i32),
        None => byte_length(a, 1),
    }),
    function("octet_length", "The number of bytes.")
        .takes(&[TextOrBytes])
        .returns(Int)
        .runs(|a| byte_length(a, 1)),
    function("bit_length", "The number of bits.")
        .takes(&[TextOrBytes])
        .returns(Int)
        .runs(|a| byte_length(a, 8)),
    function("upper ucase", "The text in upper case.")
        .takes(&[Text])
        .runs(|a| change_case(a, str::make_ascii_uppercase, str::to_uppercase)),
    function("lower lcase", "The text in lower case.")
        .takes(&[Text])
        .runs(|a| change_case(a, str::make_ascii_lowercase, str::to_lowercase)),
    function(
        "initcap",
        "The text in lower case, with a capital at the start and after each space.",
    )
    .takes(&[Text])
    .runs(initcap),
    function(
        "substring substr",
        "The part from a position, counted from the end if negative, of up to a length.",
    )
    .takes(&[TextOrBytes, Int, Int])
    .defaults(&[Number(i32::MAX)])
    .runs(|a| {
        let (starts, lengths) = (a.longs(1), a.longs(2));
        cut(a, |row| (starts[row], lengths[row]))
    }),
    function("left", "The first characters.")
        .takes(&[TextOrBytes, Int])
        .runs(|a| {
            let lengths = a.longs(1);
            cut(a, |row| (1, lengths[row]))
        }),
    function("right", "The last characters.")
        .takes(&[Text, Int])
        .nullable()
        .runs(|a| {
            let lengths = a.longs(1);
            cut(a, |row| (-lengths[row], lengths[row]))
        }),
    function(
        "overlay",
        "Puts the second string in place of a part of the first, from a position.",
    )
    .takes(&[TextOrBytes, TextOrBytes, Int, Int])
    .defaults(&[Number(-1)])
    .binds(bind_overlay),
    function(
        "substring_index",
        "The part before the nth delimiter, or after it if counted from the end.",
    )
    .takes(&[Text, Text, Int])
    .runs(substring_index),
    function(
        "split_part",
        "The nth piece between delimiters, counted from the end if negative.",
    )
    .takes(&[Text, Text, Int])
    .rejects(&[2])
    .nullable()
    .runs(split_part),
    function(
        "trim",
        "Drops spaces, or the characters given first, from both ends.",
    )
    .takes(&[Text, Text])
    .optional(1)
    .binds(|c| bind_trim(c, "BOTH"))
    .runs(|a| trim(a, true, true)),
    function(
        "ltrim",
        "Drops spaces, or the characters given first, from the start.",
    )
    .takes(&[Text, Text])
    .optional(1)
    .binds(|c| bind_trim(c, "LEADING"))
    .runs(|a| trim(a, true, false)),
    function(
        "rtrim",
        "Drops spaces, or the characters given first, from the end.",
    )
    .takes(&[Text, Text])
    .optional(1)
    .binds(|c| bind_trim(c, "TRAILING"))
    .runs(|a| trim(a, false, true)),
    function(
        "btrim",
        "Drops spaces, or the characters given second, from both ends.",
    )
    .takes(&[Text, Text])
    .optional(1)
    .runs(|a| trim(a, true, true)),
    function(
        "reverse",
        "The characters, bytes or elements in the opposite order.",
    )
    .takes(&[Any])
    .binds(|c| match c.data_type(0) {
        DataType::Array { .. } => c.forward("reverse_array"),
        _ => c
            .require(0, TextOrBytes)
            .and_then(|()| c.finish(c.data_type(0))),
    })
    .runs(|a| {
        if *a.result == DataType::Binary {
            let values = a.blobs(0);
            return a.try_each_blob(&mut |row, out| {
                crate::library::collections::arrays::push(out, values[row].iter().rev().copied())
            });
        }
        let texts = a.texts(0);
        a.each_text(|row, out| out.extend(texts[row].chars().rev()))
    }),
    function("ascii", "The code point of the first character, or 0.")
        .takes(&[Text])
        .returns(Int)
        .runs(|a| {
            let texts = a.texts(0);
            a.map(|row| texts[row].chars().next().map_or(0, |first| first as i32))
        }),
    function(
        "char chr",
        "The character whose code is the number modulo 256.",
    )
    .takes(&[Long])
    .returns(Text)
    .runs(|a| {
        let codes = a.longs(0);
        a.each_text(|row, out| out.extend((codes[row] >= 0).then(|| char::from(codes[row] as u8))))
    }),
    function(
        "replace",
        "Replaces each occurrence of a string by another, or by nothing.",
    )
    .takes(&[Text, Text, Text])
    .defaults(&[Word("")])
    .runs(replace),
];

/// The bits of an inline view that are set in a byte beyond ASCII.
const NOT_ASCII: u128 = 0x8080_8080_8080_8080_8080_8080 << 32;

#[inline]
fn count_chars(texts: &StringViewArray, row: usize) -> usize {
    let view = texts.views()[row];
    if view as u32 <= MAX_INLINE_VIEW_LEN && view & NOT_ASCII == 0 {
        return view as u32 as usize;
    }
    let text = texts.value(row);
    if text.is_ascii() {
        text.len()
    } else {
        text.chars().count()
    }
}

fn byte_length(a: &Args, factor: i32) -> Result<ArrayRef> {
    let values = a.blobs(0);
    a.map(|row| (values[row].len() as i32).wrapping_mul(factor))
}

fn change_case(a: &Args, ascii: fn(&mut str), any: fn(&str) -> String) -> Result<ArrayRef> {
    let texts = a.texts(0);
    a.each_text(|row, out| match &texts[row] {
        text if text.is_ascii() => {
            out.push_str(text);
            ascii(out);
        }
        text => *out = any(text),
    })
}

fn initcap(a: &Args) -> Result<ArrayRef> {
    let texts = a.texts(0);
    a.each_text(|row, out| {
        let lowered = texts[row].to_lowercase();
        let words = texts[row].split_inclusive(' ');
        for (first, word) in words
            .filter_map(|word| word.chars().next())
            .zip(lowered.split_inclusive(' '))
        {
            // Each of these digraphs has a form of its own for the start of a word.
            let titles = ['ǅ', 'ǈ', 'ǋ', 'ǲ'];
            let is_own = |title: &char| u32::from(*title).abs_diff(first.into()) <= 1;
            let mut capital = first.to_uppercase();
            out.extend(titles.into_iter().find(is_own).or(capital.next()));
            out.extend(capital.flat_map(char::to_lowercase));
            out.push_str(&word[first.to_lowercase().map(char::len_utf8).sum()..]);
        }
    })
}

/// The part of `total` units that starts at a position and has a length.
fn span(total: usize, start: i64, length: i64) -> Range<usize> {
    let total = total as i64;
    let from = if start < 0 {
        total + start
    } else {
        (start - 1).max(0)
    };
    let first = from.clamp(0, total);
    first as usize..(from + length).clamp(first, total) as usize
}

/// Where the character at an index from 0 starts, or the end of the text.
pub(crate) fn char_offset(text: &str, index: usize) -> usize {
    text.char_indices()
        .nth(index)
        .map_or(text.len(), |(offset, _)| offset)
}

#[inline]
fn substring(text: &str, start: i64, length: i64) -> &str {
    if text.is_ascii() {
        return &text[span(text.len(), start, length)];
    }
    let span = span(text.chars().count(), start, length);
    &text[char_offset(text, span.start)..char_offset(text, span.end)]
}

fn cut(a: &Args, bounds: impl Fn(usize) -> (i64, i64)) -> Result<ArrayRef> {
    if *a.result == DataType::String {
        let texts = a.texts(0);
        return a.each_piece(&mut |row| {
            Ok(Some(substring(texts.at(row), bounds(row).0, bounds(row).1)))
        });
    }
    let values = a.blobs(0);
    a.try_each_blob(&mut |row, out| {
        out.extend(&values[row][span(values[row].len(), bounds(row).0, bounds(row).1)]);
        Ok(Some(()))
    })
}

fn bind_overlay(c: &mut Call) -> Result<Typed> {
    let (source, position, length) = (c.copy(0)?, c.copy(2)?, c.copy(3)?);
    let is_given = c.invoke(">=", vec![length.clone(), Typed::int(0)])?;
    let is_given = c.invoke("or", vec![is_given, c.invoke_on("isnull", &[3])?])?;
    let length = c.invoke("if", vec![is_given, length, c.invoke_on("length", &[1])?])?;
    let before = c.invoke(
        "left",
        vec![
            source.clone(),
            c.invoke("-", vec![position.clone(), Typed::int(1)])?,
        ],
    )?;
    let after = c.invoke(
        "substring",
        vec![source, c.invoke("+", vec![position, length])?],
    )?;
    c.invoke("concat", vec![before, c.args[1].clone(), after])
}

fn substring_index(a: &Args) -> Result<ArrayRef> {
    let (texts, delimiters, counts) = (a.texts(0), a.texts(1), a.longs(2));
    a.each_piece(&mut |row| {
        let (text, delimiter) = (texts.at(row), delimiters.at(row));
        Ok(Some(match counts[row] {
            count if count == 0 || delimiter.is_empty() => "",
            count @ 1.. => text
                .match_indices(delimiter)
                .nth(count as usize - 1)
                .map_or(text, |(at, _)| &text[..at]),
            count => text
                .rmatch_indices(delimiter)
                .nth(!count as usize)
                .map_or(text, |(at, _)| &text[at + delimiter.len()..]),
        }))
    })
}

fn split_part(a: &Args) -> Result<ArrayRef> {
    let (texts, delimiters, numbers) = (a.texts(0), a.texts(1), a.longs(2));
    a.each_piece(&mut |row| {
        let (text, delimiter) = (texts.at(row), delimiters.at(row));
        let piece = match (numbers[row], delimiter.as_bytes()) {
            (0, _) => return Err(index_zero()),
            (number, []) => (number.abs() == 1).then_some(text),
            (number @ 1.., &[byte]) => text.split(char::from(byte)).nth(number as usize - 1),
            (number @ 1.., _) => text.split(delimiter).nth(number as usize - 1),
            (number, _) => (text.split(delimiter).count().checked_sub(-number as usize))
                .and_then(|index| text.split(delimiter).nth(index)),
        };
        Ok(Some(piece.unwrap_or_default()))
    })
}

fn bind_trim(c: &mut Call, side: &str) -> Result<Typed> {
    if let [characters, text] = &c.args[..] {
        c.name = format!("TRIM({side} {} FROM {})", characters.name, text.name);
        c.args.swap(0, 1);
    }
    c.finish(DataType::String)
}

fn trim(a: &Args, start: bool, end: bool) -> Result<ArrayRef> {
    let (texts, characters) = (a.texts(0), (a.count() == 2).then(|| a.texts(1)));
    a.each_piece(&mut |row| {
        let is_dropped = |character: char| {
            characters.map_or(character == ' ', |dropped| dropped[row].contains(character))
        };
        let text = if start {
            texts.at(row).trim_start_matches(is_dropped)
        } else {
            texts.at(row)
        };
        Ok(Some(if end {
            text.trim_end_matches(is_dropped)
        } else {
            text
        }))
    })
}

fn replace(a: &Args) -> Result<ArrayRef> {
    let (texts, replacements) = (a.texts(0), a.texts(2));
    let mut finder = a.prepared(1, |sought| {
        Ok(memchr::memmem::Finder::new(sought).into_owned())
    });
    a.try_each_text(&mut |row, out| {
        let (finder, mut rest) = (finder.at(row)?, texts.at(row));
        while let Some(at) = finder
            .find(rest.as_bytes())
            .filter(|_| !finder.needle().is_empty())
        {
            out.extend([&rest[..at], &replacements[row]]);
            rest = &rest[at + finder.needle().len()..];
        }
        out.push_str(rest);
        Ok(Some(()))
    })
}
