//! The JSON functions.

use std::sync::Arc;

use arrow::array::ArrayRef;
use keyfold_types::{DataType, Result};

use super::arrays::push;
use super::options::{Options, malformed};
use crate::Typed;
use crate::binding::Call;
use crate::binding::Param::{Any, Int, Map, Text};
use crate::json::build::{self, Fit};
use crate::json::render::{enclose, write_compact};
use crate::json::tape::{Kind, Tape, Value};
use crate::json::{Renderer, Shape};
use crate::kernel::Args;
use crate::registry::{Function, function};

const OPTIONS: &[&str] = &[
    "ignoreNullFields",
    "multiLine",
    "primitivesAsString",
    "dropFieldIfAllNull",
];

pub(super) const FUNCTIONS: &[Function] = &[
    function(
        "to_json",
        "A struct, array or map as JSON text, with a map of options.",
    )
    .takes(&[Any, Map])
    .optional(1)
    .nullable()
    .binds(|c| {
        if !c.data_type(0).is_nested() {
            return Err(c.unexpected(0, "a struct, an array or a map"));
        }
        Options::bind(c, 1, OPTIONS)?;
        c.finish(DataType::String)
    })
    .runs(|a| {
        let options = Options::of(a.values.get(1));
        let renderer = Renderer {
            forms: options.forms(a.semantics())?,
            skips_nulls: options.flag("ignoreNullFields", true),
        };
        Ok(Arc::new(renderer.render(&a.values[0], &a.types[0])?))
    }),
    function(
        "from_json",
        "JSON text as a struct, array or map of a given schema, with a map of options.",
    )
    .takes(&[Text, Any, Map])
    .optional(1)
    .nullable()
    .binds(bind_from)
    .runs(parse),
    function("schema_of_json", "The type of a JSON text, in SQL.")
        .takes(&[Text, Map])
        .optional(1)
        .binds(bind_schema),
    function(
        "get_json_object",
        "What a path such as $.a[0].b finds in JSON text.",
    )
    .takes(&[Text, Text])
    .nullable()
    .runs(|a| {
        let (texts, mut path, mut tape) = (
            a.texts(0),
            a.prepared(1, |path| Ok(parse_path(path))),
            Tape::default(),
        );
        a.try_each_text(&mut |row, out| {
            tape.clear();
            let found = path.at(row)?.as_ref().zip(tape.parse(&texts[row]));
            Ok(found.and_then(|(path, document)| follow(document, path, Place::Top, out)))
        })
    }),
    function(
        "json_array_length",
        "The number of elements in a JSON array.",
    )
    .takes(&[Text])
    .returns(Int)
    .nullable()
    .runs(|a| {
        let (texts, mut tape) = (a.texts(0), Tape::default());
        a.each(|row| {
            Ok(only(&mut tape, &texts[row], Kind::Array)
                .map(|array| array.children().count() as i32))
        })
    }),
    function(
        "json_object_keys",
        "The keys of a JSON object, as an array.",
    )
    .takes(&[Text])
    .nullable()
    .binds(|c| c.finish(DataType::array(DataType::String, true)))
    .runs(|a| {
        let (texts, mut tape) = (a.texts(0), Tape::default());
        a.each_text_list(
            &mut |row, keys| match only(&mut tape, &texts[row], Kind::Object) {
                Some(object) => push(
                    keys,
                    object.members().map(|(key, _)| key.text().into_owned()),
                ),
                None => Ok(None),
            },
        )
    }),
];

/// Makes the text the tape's only document, and gives it if it is of this kind.
fn only<'a>(tape: &'a mut Tape, text: &str, kind: Kind) -> Option<Value<'a>> {
    tape.clear();
    tape.parse(text).filter(|document| document.kind() == kind)
}

fn bind_schema(c: &mut Call) -> Result<Typed> {
    let options = Options::bind(c, 1, OPTIONS)?;
    let text = c
        .constant_text(0)?
        .ok_or_else(|| c.mismatch("DATATYPE_MISMATCH.UNEXPECTED_NULL", "the text is null"))?;
    let mut shape = Shape::Unknown;
    shape.add(
        Tape::default()
            .parse(&text)
            .ok_or_else(|| malformed(&text))?,
        options.flag("primitivesAsString", false),
    );
    let empty = DataType::structure([]);
    let empty = if let Shape::Array(_) = shape {
        DataType::array(empty, true)
    } else {
        empty
    };
    Ok(Typed::string(
        &shape
            .data_type(options.flag("dropFieldIfAllNull", false))
            .unwrap_or(empty)
            .sql(),
    ))
}

/// The schema comes as a null of its type.
fn bind_from(c: &mut Call) -> Result<Typed> {
    let schema = c.args.remove(1).data_type;
    Options::bind(c, 1, OPTIONS)?;
    if !schema.is_nested() {
        return Err(c.mismatch(
            "DATATYPE_MISMATCH.INVALID_JSON_SCHEMA",
            "the schema must be a struct, an array or a map",
        ));
    }
    if schema
        .contains(&|part| matches!(part, DataType::Map { key, .. } if **key != DataType::String))
    {
        return Err(c.mismatch(
            "DATATYPE_MISMATCH.INVALID_JSON_MAP_KEY_TYPE",
            "a map's keys must be strings",
        ));
    }
    if let DataType::Map { .. } = schema {
        c.name = "entries".into();
    }
    c.finish(schema.as_nullable())
}

fn parse(a: &Args) -> Result<ArrayRef> {
    let (texts, options, mut tape) = (a.texts(0), Options::of(a.values.get(1)), Tape::default());
    tape.compacts = true;
    let wants_structs = matches!(a.result, DataType::Array { element, .. } if matches!(**element, DataType::Struct(_)));
    let wanted = if let DataType::Array { .. } = a.result {
        Kind::Array
    } else {
        Kind::Object
    };
    let (mut documents, fails_fast) = (Vec::with_capacity(a.rows), options.fails_fast());
    for row in 0..a.rows {
        let text = texts.get(row).filter(|text| !text.trim_ascii().is_empty());
        let document = match text.map(|text| {
            tape.parse(text)
                .map(|document| (document.kind(), document.index))
        }) {
            None => None,
            Some(Some((kind, index))) if kind == wanted => Some(index),
            Some(Some((Kind::Object, _))) if wants_structs => tape
                .parse(&format!("[{}]", &texts[row]))
                .map(|array| array.index),
            _ if fails_fast => return Err(malformed(&texts[row])),
            // A malformed record is a struct of nulls.
            _ if matches!(a.result, DataType::Struct(_)) => {
                tape.parse("{}").map(|object| object.index)
            }
            _ => None,
        };
        documents.push(document);
    }
    let documents: Vec<_> = documents
        .into_iter()
        .map(|index| Some(tape.value(index?)))
        .collect();
    let (array, fits) = build::array(&options.forms(a.semantics())?.into(), a.result, &documents)?;
    match fits.iter().position(|fit| fails_fast && *fit != Fit::Whole) {
        Some(row) => Err(malformed(&texts[row])),
        None => Ok(array),
    }
}

enum Step {
    Field(String),
    Element(usize),
    EveryElement,
}

fn parse_path(path: &str) -> Option<Vec<Step>> {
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
}

/// Writes what the path finds, if anything.
fn follow(value: Value, path: &[Step], place: Place, out: &mut String) -> Option<()> {
    match (value.kind(), path) {
        (Kind::String, []) if place == Place::Top => out.push_str(&value.text()),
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
        (Kind::Array, [Step::EveryElement, rest @ ..]) => {
            let find = |element| {
                let mut found = String::new();
                follow(element, rest, Place::InWildcard, &mut found).map(|()| found)
            };
            match &value.children().filter_map(find).collect::<Vec<_>>()[..] {
                [] => return None,
                [only] if place == Place::Top => out.push_str(only),
                found => enclose(['[', ']'], found.iter(), out, |found, out| {
                    out.push_str(found)
                }),
            }
        }
        _ => return None,
    }
    Some(())
}
