//! Rewrites a Java regular expression in the syntax of Rust's engines.
//!
//! They differ mostly in that Java's `\d`, `\w`, `\s` and POSIX classes are ASCII, and in what
//! needs an escape. Whatever is not known here passes through, for the engine to accept or refuse.

use std::fmt::Write;

/// Java's `$` also matches before a line break that ends the text.
const BEFORE_LAST_BREAK: &str = r"(?:(?=(?:\r\n|[\r\x{85}\x{2028}\x{2029}])?\z)|(?<!\r)(?=\n\z))";

/// Also tells whether the pattern has a possessive quantifier, which only backtracking can honour.
/// Only the form `for_final_break` is right for text that ends in a line break, and it backtracks.
pub(crate) fn translate(pattern: &str, for_final_break: bool) -> (String, bool) {
    let (mut out, mut rest) = (String::new(), pattern);
    let (mut class_depth, mut is_possessive, mut after_quantifier) = (0_usize, false, false);
    let flag_is_set = |flag| {
        pattern.split("(?").skip(1).any(|group| {
            group
                .chars()
                .take_while(char::is_ascii_alphabetic)
                .any(|set| set == flag)
        })
    };
    let (unicode_classes, dot_is_all) = (flag_is_set('U'), flag_is_set('s'));
    let ignores_only_ascii_case = flag_is_set('i') && !flag_is_set('u') && !unicode_classes;
    let finds_final_break = for_final_break && !flag_is_set('m');
    while let Some(character) = take(&mut rest) {
        is_possessive |= character == '+' && after_quantifier;
        after_quantifier = class_depth == 0 && matches!(character, '*' | '+' | '?' | '}');
        match character {
            '\\' => escape(&mut rest, unicode_classes, &mut out),
            '[' => {
                class_depth += 1;
                out.push('[');
                for (first, written) in [("^", "^"), ("]", r"\]"), (":", r"\x3A")] {
                    if let Some(after) = rest.strip_prefix(first) {
                        out.push_str(written);
                        rest = after;
                    }
                }
            }
            ']' if class_depth > 0 => {
                class_depth -= 1;
                out.push(']');
            }
            // A dash beside a class such as `\w` is no range.
            '-' if class_depth > 0 && (out.ends_with([']', '-']) || starts_with_class(rest)) => {
                literal('-', &mut out)
            }
            '~' if class_depth > 0 => literal('~', &mut out),
            _ if class_depth > 0 => out.push(character),
            '$' if finds_final_break => out.push_str(BEFORE_LAST_BREAK),
            '\u{80}'.. if ignores_only_ascii_case => _ = write!(out, "(?-i:{character})"),
            '.' if !dot_is_all => out.push_str(r"[^\n\r\x{85}\x{2028}\x{2029}]"),
            '(' if rest.starts_with("?<") && !rest[2..].starts_with(['=', '!']) => {
                out.push_str("(?P");
                rest = &rest[1..];
            }
            '(' if rest.starts_with('?')
                && rest[1..].starts_with(|next: char| next.is_ascii_alphabetic()) =>
            {
                let (flags, after) = rest[1..].split_at(rest[1..].find([':', ')']).unwrap_or(0));
                rest = after;
                // With `R`, a carriage return ends a line too, as it does in Java without `d`.
                let lines = if flags.contains('d') { "m" } else { "mR" };
                match flags.replace(['U', 'u', 'd'], "").replace('m', lines) {
                    flags if flags.is_empty() && after.starts_with(')') => rest = &after[1..],
                    flags => out.extend(["(?", &flags]),
                }
            }
            _ => out.push(character),
        }
    }
    (out, is_possessive)
}

fn take(rest: &mut &str) -> Option<char> {
    let mut characters = rest.chars();
    let first = characters.next();
    *rest = characters.as_str();
    first
}

fn starts_with_class(text: &str) -> bool {
    text.strip_prefix('\\')
        .is_some_and(|after| after.starts_with(['d', 'D', 'w', 'W', 's', 'S', 'p', 'P']))
}

fn literal(character: char, out: &mut String) {
    _ = write!(out, r"\x{{{:X}}}", u32::from(character));
}

/// Translates what follows a backslash.
fn escape(rest: &mut &str, unicode_classes: bool, out: &mut String) {
    let Some(letter) = take(rest) else {
        return out.push('\\');
    };
    let members = match letter.to_ascii_lowercase() {
        'd' if !unicode_classes => "0-9",
        'w' if !unicode_classes => "0-9A-Za-z_",
        's' if !unicode_classes => r"\t-\r\x20",
        'h' => r"\t\p{Zs}",
        'v' => r"\n-\r\x{85}\x{2028}\x{2029}",
        'p' if rest.starts_with('{') => {
            let (name, after) = rest[1..].split_once('}').unwrap_or_default();
            *rest = after;
            &property(name)
        }
        _ => return plain_escape(letter, rest, out),
    };
    out.extend([
        if letter.is_ascii_uppercase() {
            "[^"
        } else {
            "["
        },
        members,
        "]",
    ]);
}

fn plain_escape(letter: char, rest: &mut &str, out: &mut String) {
    match letter {
        'Q' => {
            let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
            quoted.chars().for_each(|character| literal(character, out));
            *rest = after;
        }
        'R' => out.push_str(r"(?:\r\n|[\n-\r\x{85}\x{2028}\x{2029}])"),
        'Z' => out.push_str(r"(?=\n?\z)"),
        'e' => literal('\x1b', out),
        'c' if rest.starts_with(|next: char| next.is_ascii()) => {
            literal(
                take(rest).map_or('\0', |next| (next as u8 ^ 0x40).into()),
                out,
            );
        }
        'u' => match code_point(rest) {
            Some(code) => coded(code, rest, out),
            None => out.push_str(r"\u"),
        },
        '0' => {
            let (digits, after) = rest.split_at(
                rest.bytes()
                    .take(3)
                    .take_while(|digit| (b'0'..b'8').contains(digit))
                    .count(),
            );
            literal(u8::from_str_radix(digits, 8).unwrap_or(0).into(), out);
            *rest = after;
        }
        _ if letter.is_ascii_alphanumeric() => out.extend(['\\', letter]),
        _ => literal(letter, out),
    }
}

/// Reads the digits after `\u`, and those of a second escape if the two are a surrogate pair.
fn code_point(rest: &mut &str) -> Option<u32> {
    let unit = |text: &str| u16::from_str_radix(text.get(..4)?, 16).ok();
    let first = unit(rest)?;
    *rest = &rest[4..];
    let second = rest.strip_prefix(r"\u").and_then(unit);
    match char::decode_utf16(std::iter::once(first).chain(second)).next()? {
        Ok(pair) if pair.len_utf16() == 2 => {
            *rest = &rest[6..];
            Some(pair.into())
        }
        _ => Some(first.into()),
    }
}

/// No text holds a lone surrogate, so one matches nothing, and a range stops short of it.
fn coded(code: u32, rest: &mut &str, out: &mut String) {
    if let Some(character) = char::from_u32(code) {
        return literal(character, out);
    }
    if out.ends_with('-') {
        return literal('\u{d7ff}', out);
    }
    if let Some(mut after) = rest.strip_prefix(r"-\u")
        && let Some(last) = code_point(&mut after)
    {
        if char::from_u32(last).is_some() {
            return literal('\u{e000}', out);
        }
        *rest = after;
    }
    out.push_str(r"[^\s\S]");
}

/// The members of `\p{name}`.
fn property(name: &str) -> String {
    match name {
        "Lower" => "a-z",
        "Upper" => "A-Z",
        "Alpha" => "a-zA-Z",
        "Digit" => "0-9",
        "Alnum" => "a-zA-Z0-9",
        "XDigit" => "0-9a-fA-F",
        "Punct" => r"\x21-\x2F\x3A-\x40\x5B-\x60\x7B-\x7E",
        "Graph" => r"\x21-\x7E",
        "Print" => r"\x20-\x7E",
        "ASCII" => r"\x00-\x7F",
        "Blank" => r"\t\x20",
        "Space" => r"\t-\r\x20",
        "Cntrl" => r"\x00-\x1F\x7F",
        "InCombiningDiacriticalMarks" => r"\x{300}-\x{36F}",
        _ => {
            return format!(
                r"\p{{{}}}",
                name.trim_start_matches("Is").trim_start_matches("java")
            );
        }
    }
    .into()
}
