//! Higher-order functions. A lambda runs once a batch, on the elements of all its rows together.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, UInt32Array, new_empty_array};
use keyfold_types::{DataType, Result};

use super::arrays::{from, push};
use super::captures::apply;
use super::maps::{checked_maps, finish_map};
use crate::Typed;
use crate::binding::Call;
use crate::binding::Param::{Any, Array as List, Map};

use crate::kernel::{Args, Gathered, Keys, Lists, Pick, make_lists, picked, taken};
use crate::registry::{Function, function};

const INDEX: (DataType, bool) = (DataType::Integer, false);

pub(crate) const FUNCTIONS: &[Function] = &[
    function(
        "transform",
        "The lambda's result for each element, and optionally its index.",
    )
    .takes(&[List])
    .lambdas(1)
    .binds(|c| {
        let body = c.lambda(&[c.element(0)?, INDEX], 1, None)?;
        c.finish(DataType::array(body.data_type, body.nullable))
    })
    .runs(|a| {
        let (visits, results) = on_elements(a)?;
        make_lists(a.arrow_result, &visits.ends, results, visits.nulls)
    }),
    function("filter", "The elements for which the lambda holds.")
        .takes(&[List])
        .lambdas(1)
        .binds(|c| {
            c.lambda(&[c.element(0)?, INDEX], 1, Some(&DataType::Boolean))?;
            c.finish(c.data_type(0))
        })
        .runs(|a| keep(a, on_elements(a)?)),
    function("exists", "Whether the lambda holds for any element.")
        .takes(&[List])
        .lambdas(1)
        .binds(bind_quantifier)
        .runs(|a| quantify(a, true)),
    function("forall", "Whether the lambda holds for every element.")
        .takes(&[List])
        .lambdas(1)
        .binds(bind_quantifier)
        .runs(|a| quantify(a, false)),
    function(
        "aggregate reduce",
        "Folds the elements into a starting value with a lambda. A second lambda may finish it.",
    )
    .takes(&[List, Any])
    .lambdas(2)
    .strict_in(1)
    .nullable()
    .binds(bind_aggregate)
    .runs(aggregate),
    function(
        "zip_with",
        "The lambda's result for the elements of two arrays at each position.",
    )
    .takes(&[List, List])
    .lambdas(1)
    .binds(|c| {
        let body = c.lambda(&[(c.element(0)?.0, true), (c.element(1)?.0, true)], 2, None)?;
        c.finish(DataType::array(body.data_type, body.nullable))
    })
    .runs(|a| {
        let sides = [a.lists(0), a.lists(1)];
        let visits = a.gather(&mut |row, visits| {
            push(
                visits,
                (0..sides[0].range(row).len().max(sides[1].range(row).len()))
                    .map(|place| (row, place)),
            )
        })?;
        let side = |side: &Lists| {
            taken(
                &side.elements,
                visits
                    .items
                    .iter()
                    .map(|(row, place)| side.range(*row).nth(*place)),
            )
        };
        let results = apply(
            a,
            0,
            &[side(&sides[0])?, side(&sides[1])?],
            rows_of(&visits.items),
        )?;
        make_lists(a.arrow_result, &visits.ends, results, visits.nulls)
    }),
    function(
        "map_filter",
        "The entries for whose key and value the lambda holds.",
    )
    .takes(&[Map])
    .lambdas(1)
    .binds(|c| entry_lambda(c, Some(&DataType::Boolean)).and_then(|_| c.finish(c.data_type(0))))
    .runs(|a| keep(a, on_elements(a)?)),
    function(
        "transform_keys",
        "The map with each key replaced by the lambda's result for the key and value.",
    )
    .takes(&[Map])
    .lambdas(1)
    .binds(|c| {
        let (body, (_, value, nullable)) = (entry_lambda(c, None)?, c.entry(0)?);
        finish_map(c, body.data_type, value, nullable)
    })
    .runs(|a| {
        let (visits, keys) = on_elements(a)?;
        checked_maps(
            a,
            keys,
            visited(a.lists(0).values(), &visits.items)?,
            &visits.ends,
            visits.nulls,
        )
    }),
    function(
        "transform_values",
        "The map with each value replaced by the lambda's result for the key and value.",
    )
    .takes(&[Map])
    .lambdas(1)
    .binds(|c| {
        let (body, (key, ..)) = (entry_lambda(c, None)?, c.entry(0)?);
        finish_map(c, key, body.data_type, body.nullable)
    })
    .runs(|a| {
        let (visits, values) = on_elements(a)?;
        checked_maps(
            a,
            visited(a.lists(0).keys(), &visits.items)?,
            values,
            &visits.ends,
            visits.nulls,
        )
    }),
    function(
        "map_zip_with",
        "For each key of either map, the lambda's result for the key and both values.",
    )
    .takes(&[Map, Map])
    .lambdas(1)
    .binds(bind_map_zip)
    .runs(map_zip),
];

/// A row, and the index of one of its elements.
type Visit = (usize, usize);

fn rows_of<T>(visits: &[(usize, T)]) -> UInt32Array {
    visits.iter().map(|(row, _)| *row as u32).collect()
}

pub(crate) fn visited(elements: &ArrayRef, visits: &[Visit]) -> Result<ArrayRef> {
    taken(elements, visits.iter().map(|(_, element)| Some(*element)))
}

/// Runs the lambda on each element and its index, or on each entry's key and value.
fn on_elements(a: &Args) -> Result<(Gathered<Visit>, ArrayRef)> {
    let lists = a.lists(0);
    let visits =
        a.gather(&mut |row, visits| push(visits, lists.range(row).map(|element| (row, element))))?;
    let parameters = if let DataType::Map { .. } = a.types[0] {
        [
            visited(lists.keys(), &visits.items)?,
            visited(lists.values(), &visits.items)?,
        ]
    } else {
        let places: Int32Array = visits
            .items
            .iter()
            .map(|(row, element)| (element - lists.range(*row).start) as i32)
            .collect();
        [
            visited(&lists.elements, &visits.items)?,
            std::sync::Arc::new(places),
        ]
    };
    let results = apply(a, 0, &parameters, rows_of(&visits.items))?;
    Ok((visits, results))
}

fn keep(a: &Args, (visits, verdicts): (Gathered<Visit>, ArrayRef)) -> Result<ArrayRef> {
    let holds = crate::library::conditional::without_nulls(verdicts.as_boolean().clone());
    a.each_list(&[&a.lists(0).elements], &mut |row, picks| {
        push(
            picks,
            from(
                0,
                visits
                    .range(row)
                    .filter(|visit| holds.value(*visit))
                    .map(|visit| visits.items[visit].1),
            ),
        )
    })
}

fn bind_quantifier(c: &mut Call) -> Result<Typed> {
    let body = c.lambda(&[c.element(0)?], 1, Some(&DataType::Boolean))?;
    c.nullable = Some(c.any_nullable() || body.nullable);
    c.finish(DataType::Boolean)
}

/// One verdict of `decisive` settles a row. Failing that, a null leaves it unknown.
fn quantify(a: &Args, decisive: bool) -> Result<ArrayRef> {
    let (visits, verdicts) = on_elements(a)?;
    let verdicts = verdicts.as_boolean();
    a.each_test(&mut |row| {
        if visits
            .range(row)
            .any(|visit| verdicts.is_valid(visit) && verdicts.value(visit) == decisive)
        {
            return Ok(Some(decisive));
        }
        Ok(visits
            .range(row)
            .all(|visit| verdicts.is_valid(visit))
            .then_some(!decisive))
    })
}

fn bind_aggregate(c: &mut Call) -> Result<Typed> {
    let state = (c.data_type(1).as_nullable(), true);
    c.lambda(&[state.clone(), c.element(0)?], 2, Some(&state.0))?;
    if c.lambdas.len() == 1 {
        c.name.pop();
        c.name += ", lambdafunction(namedlambdavariable(), namedlambdavariable()))";
        return c.finish(state.0);
    }
    let finished = c.lambda(&[state], 1, None)?;
    c.finish(finished.data_type)
}

/// Each round folds in one more element of every array that still has one.
fn aggregate(a: &Args) -> Result<ArrayRef> {
    let lists = a.lists(0);
    let live: Vec<_> = (0..a.rows).filter(|row| a.is_live(*row)).collect();
    let mut open: Vec<Visit> = live
        .iter()
        .map(|row| (*row, lists.range(*row).start))
        .collect();
    let mut states = taken(
        &a.values[1],
        live.iter().map(|row| Some(a.position(1, *row))),
    )?;
    let mut finished = vec![new_empty_array(states.data_type())];
    let mut finished_at: Vec<Pick> = vec![None; a.rows];
    loop {
        let (done, going): (Vec<_>, Vec<_>) =
            (0..open.len()).partition(|at| open[*at].1 == lists.range(open[*at].0).end);
        if !done.is_empty() {
            for (place, at) in done.iter().enumerate() {
                finished_at[open[*at].0] = Some((finished.len(), place));
            }
            finished.push(taken(&states, done.into_iter().map(Some))?);
            states = taken(&states, going.iter().copied().map(Some))?;
            open = going.into_iter().map(|at| open[at]).collect();
        }
        if open.is_empty() {
            break;
        }
        states = apply(
            a,
            0,
            &[states, visited(&lists.elements, &open)?],
            rows_of(&open),
        )?;
        open.iter_mut().for_each(|(_, element)| *element += 1);
    }
    let states = picked(&finished.iter().collect::<Vec<_>>(), &finished_at)?;
    if a.lambdas.len() == 1 {
        return Ok(states);
    }
    let states = taken(&states, live.iter().copied().map(Some))?;
    let results = apply(
        a,
        1,
        &[states],
        live.iter().map(|row| *row as u32).collect(),
    )?;
    let mut places = 0..;
    a.each_element(&results, &mut |_| Ok(places.next()))
}

fn entry_lambda(c: &mut Call, result: Option<&DataType>) -> Result<Typed> {
    let (key, value, nullable) = c.entry(0)?;
    c.lambda(&[(key, false), (value, nullable)], 2, result)
}

fn bind_map_zip(c: &mut Call) -> Result<Typed> {
    let ((first_key, first, _), (second_key, second, _)) = (c.entry(0)?, c.entry(1)?);
    let key = crate::wider_type(&first_key, &second_key, c.semantics).ok_or_else(|| {
        c.mismatch(
            "DATATYPE_MISMATCH.MAP_ZIP_WITH_DIFF_TYPES",
            "the keys have no common type",
        )
    })?;
    c.cast(0, &DataType::map(key.clone(), first.clone(), true))?;
    c.cast(1, &DataType::map(key.clone(), second.clone(), true))?;
    let body = c.lambda(
        &[(key.clone(), false), (first, true), (second, true)],
        3,
        None,
    )?;
    finish_map(c, key, body.data_type, body.nullable)
}

fn map_zip(a: &Args) -> Result<ArrayRef> {
    let maps = [a.lists(0), a.lists(1)];
    let keys = [Keys::of(maps[0].keys())?, Keys::of(maps[1].keys())?];
    let mut places = HashMap::new();
    let pairs = a.gather::<(usize, [Option<usize>; 2])>(&mut |row, pairs| {
        places.clear();
        for side in 0..2 {
            for entry in maps[side].range(row) {
                let place = *places.entry(keys[side].at(entry)).or_insert(pairs.len());
                if place == pairs.len() {
                    pairs.push((row, [None; 2]));
                }
                pairs[place].1[side] = Some(entry);
            }
        }
        Ok(Some(()))
    })?;
    let key_picks: Vec<_> = pairs
        .items
        .iter()
        .map(|(_, entries)| (0..2).find_map(|side| Some((side, entries[side]?))))
        .collect();
    let keys = picked(&[maps[0].keys(), maps[1].keys()], &key_picks)?;
    let values = |side: usize| {
        taken(
            maps[side].values(),
            pairs.items.iter().map(|(_, entries)| entries[side]),
        )
    };
    let results = apply(
        a,
        0,
        &[keys.clone(), values(0)?, values(1)?],
        rows_of(&pairs.items),
    )?;
    checked_maps(a, keys, results, &pairs.ends, pairs.nulls)
}
