//! Maps. Their entries keep the order in which they were given, and no key is null or repeated.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringViewArray};
use keyfold_types::{DataType, Field, Result};

use crate::Typed;
use crate::binding::Call;
use crate::binding::Omitted::Word;
use crate::binding::Param::{Any, Array as List, Map, Text};
use crate::failure::runtime;
use crate::kernel::{Args, Fill, Keys, Lists, Sought, make_lists, pairs, picked, taken};
use crate::library::strings::regex::Regex;
use crate::registry::{Function, function, internal};
use crate::text::{Style, to_text};

pub(crate) const FUNCTIONS: &[Function] = &[
    function("map", "A map, from keys and values in turn.")
        .takes(&[Any])
        .optional(1)
        .variadic()
        .binds(|c| {
            if c.args.len() % 2 == 1 {
                return Err(c.wrong_count("an even number of"));
            }
            let every_other = |first| {
                c.invoke(
                    "array",
                    c.args.iter().skip(first).step_by(2).cloned().collect(),
                )
            };
            c.invoke("map_from_arrays", vec![every_other(0)?, every_other(1)?])
        }),
    function(
        "map_from_arrays",
        "A map, from an array of keys and an array of values.",
    )
    .takes(&[List, List])
    .rejects(&[0, 1])
    .binds(|c| {
        let ((key, _), (value, nullable)) = (c.element(0)?, c.element(1)?);
        finish_map(c, key, value, nullable)
    })
    .runs(from_arrays),
    function(
        "map_from_entries",
        "A map, from an array of structs that hold a key and a value.",
    )
    .takes(&[List])
    .rejects(&[0])
    .binds(|c| match c.element(0)? {
        (DataType::Struct(entry), contains_null) if entry.len() == 2 => {
            c.nullable = Some(c.any_nullable() || contains_null);
            finish_map(
                c,
                entry[0].data_type.clone(),
                entry[1].data_type.clone(),
                entry[1].nullable,
            )
        }
        _ => Err(c.unexpected(0, "an array of structs with two fields")),
    })
    .runs(|a| {
        let lists = a.lists(0);
        make_maps(a, lists.keys(), lists.values(), &mut |row, entries| {
            entries.extend(lists.range(row).map(|entry| (entry, entry)));
            Ok(lists
                .range(row)
                .all(|entry| !lists.is_null(entry))
                .then_some(()))
        })
    }),
    function("map_concat", "The entries of several maps.")
        .takes(&[Map])
        .rejects(&[0, 1])
        .variadic()
        .binds(|c| {
            let common = c.unify_all()?;
            c.finish(common)
        })
        .runs(concat),
    function(
        "str_to_map",
        "A map, from text split by one pattern into entries and by another into key and value.",
    )
    .takes(&[Text, Text, Text])
    .rejects(&[0])
    .defaults(&[Word(","), Word(":")])
    .binds(|c| finish_map(c, DataType::String, DataType::String, true))
    .runs(from_text),
    function("map_keys", "The keys, as an array.")
        .takes(&[Map])
        .binds(|c| c.finish(DataType::array(c.entry(0)?.0, true)))
        .runs(|a| as_lists(a, |maps| maps.keys().clone())),
    function("map_values", "The values, as an array.")
        .takes(&[Map])
        .binds(|c| c.finish(DataType::array(c.entry(0)?.1, true)))
        .runs(|a| as_lists(a, |maps| maps.values().clone())),
    function("map_entries", "The entries, as an array of structs.")
        .takes(&[Map])
        .binds(|c| {
            let (key, value, nullable) = c.entry(0)?;
            let entry = [
                Field::new("key", key, false),
                Field::new("value", value, nullable),
            ];
            c.finish(DataType::array(DataType::structure(entry), false))
        })
        .runs(|a| as_lists(a, |maps| pairs(maps.keys().clone(), maps.values().clone()))),
    function("map_contains_key", "Whether the map has a key.")
        .takes(&[Map, Any])
        .binds(|c| {
            c.args[0] = c.invoke_on("map_keys", &[0])?;
            c.forward("array_contains")
        }),
    internal("map_value")
        .takes(&[Map, Any])
        .nullable()
        .binds(bind_value)
        .runs(|a| {
            let maps = a.lists(0);
            let sought = Sought::among(maps.keys(), &a.values[1])?;
            a.each_element(maps.values(), &mut |row| {
                Ok(maps.range(row).find(|entry| sought.is(row, *entry)))
            })
        }),
];

pub(crate) fn finish_map(
    c: &mut Call,
    key: DataType,
    value: DataType,
    nullable: bool,
) -> Result<Typed> {
    if key.contains(&|part| matches!(part, DataType::Map { .. })) {
        return Err(c.mismatch(
            "DATATYPE_MISMATCH.INVALID_MAP_KEY_TYPE",
            "a key cannot hold a map",
        ));
    }
    c.finish(DataType::map(key, value, nullable))
}

fn bind_value(c: &mut Call) -> Result<Typed> {
    let (key, value, nullable) = c.entry(0)?;
    let wanted = c.data_type(1);
    let common = match crate::wider_type(&key, &wanted, c.semantics) {
        Some(_) if key == DataType::String || wanted == DataType::String => key,
        Some(common) => common,
        None => return Err(c.unexpected(1, &key.sql())),
    };
    c.cast(0, &DataType::map(common.clone(), value.clone(), nullable))?;
    c.cast(1, &common)?;
    c.finish(value)
}

fn as_lists(a: &Args, elements: fn(&Lists) -> ArrayRef) -> Result<ArrayRef> {
    let maps = a.lists(0);
    maps.refilled(a.arrow_result, elements(&maps), a.nulls.clone())
}

/// Builds every map. Each row pushes where its entries' keys and values are, or is null for `None`.
pub(crate) fn make_maps(
    a: &Args,
    keys: &ArrayRef,
    values: &ArrayRef,
    fill: &mut Fill<(usize, usize)>,
) -> Result<ArrayRef> {
    let maps = a.gather(fill)?;
    let keys = taken(keys, maps.items.iter().map(|(key, _)| Some(*key)))?;
    let values = taken(values, maps.items.iter().map(|(_, value)| Some(*value)))?;
    checked_maps(a, keys, values, &maps.ends, maps.nulls)
}

/// Maps of these keys and values, unless a key is null or repeated.
pub(crate) fn checked_maps(
    a: &Args,
    keys: ArrayRef,
    values: ArrayRef,
    ends: &[usize],
    nulls: Option<arrow::buffer::NullBuffer>,
) -> Result<ArrayRef> {
    if keys.logical_null_count() > 0 {
        return Err(runtime(
            "NULL_MAP_KEY",
            "A map's key cannot be null.",
            "Filter out the null keys, or replace them with coalesce.",
        ));
    }
    let comparable = Keys::of(&keys)?;
    if a.semantics().last_map_key_wins {
        let (entries, ends) = last_of_each_key(&comparable, ends);
        let keys = taken(&keys, entries.iter().map(|(key, _)| Some(*key)))?;
        let values = taken(&values, entries.iter().map(|(_, value)| Some(*value)))?;
        return make_lists(a.arrow_result, &ends, pairs(keys, values), nulls);
    }
    let (mut seen, mut start) = (
        HashSet::with_hasher(foldhash::fast::RandomState::default()),
        0,
    );
    for end in ends {
        seen.clear();
        if let Some(again) = (start..*end).find(|entry| !seen.insert(comparable.at(*entry))) {
            let key = to_text(
                &keys.slice(again, 1),
                &DataType::from_arrow(keys.data_type())?,
                Style::Show,
                a.semantics(),
            )?;
            let message = format!("The key {} is in a map twice.", key.value(0));
            return Err(runtime(
                "DUPLICATED_MAP_KEY",
                message,
                "Keep one value for each key first, or set spark.sql.mapKeyDedupPolicy to \
                 LAST_WIN.",
            ));
        }
        start = *end;
    }
    make_lists(a.arrow_result, ends, pairs(keys, values), nulls)
}

/// Where each key of each map first stands and where its last value does, and where the maps end.
fn last_of_each_key(keys: &Keys, ends: &[usize]) -> (Vec<(usize, usize)>, Vec<usize>) {
    let (mut entries, mut new_ends, mut start) = (Vec::new(), Vec::new(), 0);
    let mut places = HashMap::with_hasher(foldhash::fast::RandomState::default());
    for &end in ends {
        places.clear();
        for entry in start..end {
            let place = *places.entry(keys.at(entry)).or_insert(entries.len());
            match entries.get_mut(place) {
                Some((_, value)) => *value = entry,
                None => entries.push((entry, entry)),
            }
        }
        new_ends.push(entries.len());
        start = end;
    }
    (entries, new_ends)
}

fn from_arrays(a: &Args) -> Result<ArrayRef> {
    let (keys, values) = (a.lists(0), a.lists(1));
    make_maps(a, &keys.elements, &values.elements, &mut |row, entries| {
        if keys.range(row).len() != values.range(row).len() {
            let message = "A map needs as many values as keys.";
            return Err(runtime(
                "_LEGACY_ERROR_TEMP_2128",
                message,
                "Give two arrays of the same size.",
            ));
        }
        entries.extend(keys.range(row).zip(values.range(row)));
        Ok(Some(()))
    })
}

fn concat(a: &Args) -> Result<ArrayRef> {
    let maps: Vec<_> = a.values.iter().map(Lists::of).collect();
    let all = a.gather(&mut |row, picks| super::arrays::pick_all(&maps, row, picks))?;
    let part = |part: fn(&Lists) -> &ArrayRef| {
        picked(&maps.iter().map(part).collect::<Vec<_>>(), &all.items)
    };
    checked_maps(
        a,
        part(Lists::keys)?,
        part(Lists::values)?,
        &all.ends,
        all.nulls,
    )
}

fn from_text(a: &Args) -> Result<ArrayRef> {
    let (texts, mut between, mut within) = (
        a.texts(0),
        a.prepared(1, Regex::cached),
        a.prepared(2, Regex::cached),
    );
    let maps = a.gather(&mut |row, entries| {
        let mut pieces = Vec::new();
        between.at(row)?.split(texts.at(row), -1, &mut pieces)?;
        for piece in pieces {
            let mut halves = Vec::new();
            within.at(row)?.split(piece, 2, &mut halves)?;
            entries.push([halves.first().copied(), halves.get(1).copied()]);
        }
        Ok(Some(()))
    })?;
    let half = |half: usize| {
        Arc::new(
            maps.items
                .iter()
                .map(|entry| entry[half])
                .collect::<StringViewArray>(),
        )
    };
    checked_maps(a, half(0), half(1), &maps.ends, maps.nulls.clone())
}
