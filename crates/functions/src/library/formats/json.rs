//! The JSON functions.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use keyfold_types::{DataType, Result, Semantics};

use super::options::{bind_options, fails_fast, fields, malformed, options_in};
use crate::binding::Param::{Any, Int, Map, Text};
use crate::binding::{Call, invoke};
use crate::json::build::{self, Fit};
use crate::json::path::{find, parse_path};
use crate::json::tape::{Grammar, Kind, Tape, Value};
use crate::json::{Renderer, Shape};
use crate::kernel::{Args, make_struct_array};
use crate::library::collections::arrays::push;
use crate::registry::{Function, function, internal};
use crate::{CastMode, Typed};

const OPTIONS: &[&str] = &[
    "ignoreNullFields",
    "multiLine",
    "primitivesAsString",
    "dropFieldIfAllNull",
    "allowComments",
    "allowUnquotedFieldNames",
    "allowSingleQuotes",
    "allowNumericLeadingZeros",
    "allowNonNumericNumbers",
    "allowBackslashEscapingAnyCharacter",
    "allowUnquotedControlChars",
];

pub(crate) const FUNCTIONS: &[Function] = &[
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
        bind_options(c, 1, OPTIONS)?;
        c.finish(DataType::String)
    })
    .runs(|a| {
        let options = options_in(a.values.get(1));
        let renderer = Renderer {
            forms: options.forms(a.semantics())?,
            skips_nulls: options.flag("ignoreNullFields", a.semantics().json_skips_nulls)?,
        };
        Ok(Arc::new(renderer.render(&a.values[0], &a.types[0])?))
    }),
    function(
        "from_json",
        "JSON text as a struct, array or map of a given schema, with a map of options.",
    )
    .takes(&[Text, Any, Map])
    .rejects(&[0])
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
            Ok(found.and_then(|(path, document)| find(document, path, out)))
        })
    }),
    internal("json_member")
        .takes(&[Text, Text])
        .nullable()
        .runs(|a| {
            let (texts, keys, mut tape) = (a.texts(0), a.texts(1), Tape::default());
            a.try_each_text(&mut |row, out| {
                let object = only(&mut tape, &texts[row], Kind::Object);
                let members = object.into_iter().flat_map(Value::members);
                let named = members
                    .filter(|(key, value)| key.text() == keys[row] && value.kind() != Kind::Null);
                Ok(named.last().and_then(|(_, value)| find(value, &[], out)))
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

/// A column of `json_tuple`. The key is no path, and of its values the last that is not null counts.
pub fn json_member(json: Typed, key: Typed, semantics: &Semantics) -> Result<Typed> {
    invoke(
        "json_member",
        vec![json, key],
        CastMode::of(semantics),
        semantics,
    )
}

/// Makes the text the tape's only document, and gives it if it is of this kind.
fn only<'a>(tape: &'a mut Tape, text: &str, kind: Kind) -> Option<Value<'a>> {
    tape.clear();
    tape.parse(text).filter(|document| document.kind() == kind)
}

fn bind_schema(c: &mut Call) -> Result<Typed> {
    let options = bind_options(c, 1, OPTIONS)?;
    let text = c
        .constant_text(0)?
        .ok_or_else(|| c.mismatch("DATATYPE_MISMATCH.UNEXPECTED_NULL", "the text is null"))?;
    let mut shape = Shape::Unknown;
    shape.add(
        Tape::new(Grammar::new(&options)?)
            .parse(&text)
            .ok_or_else(|| malformed(&text))?,
        options.flag("primitivesAsString", false)?,
    );
    let empty = DataType::structure([]);
    let empty = if let Shape::Array(_) = shape {
        DataType::array(empty, true)
    } else {
        empty
    };
    Ok(Typed::string(
        &shape
            .data_type(options.flag("dropFieldIfAllNull", false)?)
            .unwrap_or(empty)
            .sql(),
    ))
}

/// The schema comes as a null of its type.
fn bind_from(c: &mut Call) -> Result<Typed> {
    let schema = c.args.remove(1).data_type;
    bind_options(c, 1, OPTIONS)?.corrupt_position(fields(&schema), c.semantics)?;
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
    let (texts, options) = (a.texts(0), options_in(a.values.get(1)));
    let mut tape = Tape::new(Grammar::new(&options)?);
    tape.compacts = true;
    let (wanted, wants_structs) = match a.result {
        DataType::Array { element, .. } => (Kind::Array, matches!(**element, DataType::Struct(_))),
        _ => (Kind::Object, false),
    };
    let (mut documents, mut is_malformed) = (Vec::with_capacity(a.rows), vec![false; a.rows]);
    for (row, is_malformed) in is_malformed.iter_mut().enumerate() {
        let Some(text) = texts.get(row).filter(|text| !text.trim_ascii().is_empty()) else {
            documents.push(None);
            continue;
        };
        let document = match tape
            .parse(text)
            .map(|document| (document.kind(), document.index))
        {
            Some((kind, index)) if kind == wanted => Some(index),
            Some((Kind::Object, _)) if wants_structs => {
                tape.parse(&format!("[{text}]")).map(|array| array.index)
            }
            _ => {
                *is_malformed = true;
                // A malformed record is a struct of nulls.
                let is_struct = matches!(a.result, DataType::Struct(_));
                is_struct
                    .then(|| tape.parse("{}"))
                    .flatten()
                    .map(|object| object.index)
            }
        };
        documents.push(document);
    }
    let documents: Vec<_> = documents
        .into_iter()
        .map(|index| Some(tape.value(index?)))
        .collect();
    let (array, fits) = build::array(&options.forms(a.semantics())?.into(), a.result, &documents)?;
    let faults = (0..a.rows)
        .map(|row| (is_malformed[row] || fits[row] != Fit::Whole).then(|| texts.at(row)));
    if fails_fast(&options)
        && let Some(text) = faults.clone().flatten().next()
    {
        return Err(malformed(text));
    }
    let Some(position) = options.corrupt_position(fields(a.result), a.semantics())? else {
        return Ok(array);
    };
    let (_, mut columns, nulls) = array.as_struct().clone().into_parts();
    columns[position] = Arc::new(StringViewArray::from_iter(faults));
    make_struct_array(a.arrow_result, columns, a.rows, nulls)
}
