//! Paths such as `$.a[0].b`, as `get_json_object` follows them.

use super::render::{enclose, write_compact};
use super::tape::{Kind, Value};

pub(crate) enum Step {
    Field(String),
    Element(usize),
    EveryElement,
}

pub(crate) fn parse_path(path: &str) -> Option<Vec<Step>> {
    let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let part;
        if let Some(after) = rest.strip_prefix('.') {
            (part, rest) = after.split_at(after.find(['.', '[']).unwrap_or(after.len()));
            steps.push(Step::Field(
                Some(part)
                    .filter(|name| !name.is_empty() && *name != "*")?
                    .into(),
            ));
        } else if let Some(after) = rest.strip_prefix("['") {
            (part, rest) = after.split_once("']")?;
            steps.push(Step::Field(part.into()));
        } else {
            (part, rest) = rest.strip_prefix('[')?.split_once(']')?;
            steps.push(if part == "*" {
                Step::EveryElement
            } else {
                Step::Element(part.parse().ok()?)
            });
        }
    }
    Some(steps)
}

/// At the top, a string loses its quotes, and a wildcard that finds one value gives no brackets.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    InWildcard,
    /// After `[*][*]`, an array gives its elements without brackets.
    Flattened,
}

fn follow(value: Value, path: &[Step], place: Place, out: &mut String) -> Option<()> {
    match (value.kind(), path) {
        (Kind::String, []) if place == Place::Top => out.push_str(&value.text()),
        (Kind::Array, []) if place == Place::Flattened => {
            let found = in_each(value, &[], place);
            (!found.is_empty()).then(|| out.push_str(&found.join(",")))?;
        }
        (_, []) => write_compact(value, out),
        (Kind::Object, [Step::Field(name), rest @ ..]) => {
            let mut named = value
                .members()
                .filter(|(key, value)| key.text() == *name && value.kind() != Kind::Null);
            named.find_map(|(_, value)| follow(value, rest, place, out))?;
        }
        (Kind::Array, [Step::Element(index), rest @ ..]) => {
            let place = if let [Step::EveryElement, ..] = rest {
                Place::InWildcard
            } else {
                place
            };
            follow(value.children().nth(*index)?, rest, place, out)?;
        }
        (Kind::Array, [Step::EveryElement, Step::EveryElement, rest @ ..]) => {
            list(&in_each(value, rest, Place::Flattened), out)?;
        }
        (Kind::Array, [Step::EveryElement, rest @ ..]) => {
            match &in_each(value, rest, Place::InWildcard)[..] {
                [only] if place == Place::Top => out.push_str(only),
                found => list(found, out)?,
            }
        }
        _ => return None,
    }
    Some(())
}

/// Writes what the path finds in a document, if anything.
pub(crate) fn find(document: Value, path: &[Step], out: &mut String) -> Option<()> {
    follow(document, path, Place::Top, out)
}

fn in_each(array: Value, path: &[Step], place: Place) -> Vec<String> {
    let find = |element| {
        let mut found = String::new();
        follow(element, path, place, &mut found).map(|()| found)
    };
    array.children().filter_map(find).collect()
}

fn list(found: &[String], out: &mut String) -> Option<()> {
    let write = |item: &String, out: &mut String| out.push_str(item);
    (!found.is_empty()).then(|| enclose(['[', ']'], found.iter(), out, write))
}
