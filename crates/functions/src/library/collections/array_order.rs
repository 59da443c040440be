//! What compares an array's elements: searching, sorting, and arrays as sets.

use std::cmp::Ordering;
use std::collections::HashSet;

use arrow::array::ArrayRef;
use keyfold_types::{DataType, Result};

use super::arrays::{from, push, unify_with_elements};
use crate::Typed;
use crate::binding::Call;
use crate::binding::Omitted::True;
use crate::binding::Param::{Any, Array, Bool};
use crate::kernel::{Args, Keys, Lists, Pick, Sought};
use crate::library::comparison::normalize_all;
use crate::registry::{Function, function, internal};

pub(crate) const FUNCTIONS: &[Function] = &[
    function(
        "array_contains",
        "Whether an array holds a value. It is null if only a null element might be it.",
    )
    .takes(&[Array, Any])
    .binds(|c| {
        c.nullable = Some(c.any_nullable() || c.element(0)?.1);
        bind_search(c)?;
        c.finish(DataType::Boolean)
    })
    .runs(|a| {
        let (lists, is_sought) = search(a)?;
        let may_have_nulls = lists.elements.is_nullable();
        a.each_test(&mut |row| {
            let found = lists.range(row).any(|at| is_sought(row, at));
            Ok(found_or_unknown(
                found,
                may_have_nulls && has_null(&lists, row),
            ))
        })
    }),
    function(
        "array_position",
        "Where a value first is in an array, from 1, or 0.",
    )
    .takes(&[Array, Any])
    .binds(|c| bind_search(c).and_then(|()| c.finish(DataType::Long)))
    .runs(|a| {
        let (lists, is_sought) = search(a)?;
        a.map(|row| {
            lists
                .range(row)
                .position(|at| is_sought(row, at))
                .map_or(0, |place| place as i64 + 1)
        })
    }),
    function("array_remove", "The elements that differ from a value.")
        .takes(&[Array, Any])
        .binds(|c| bind_search(c).and_then(|()| c.finish(c.data_type(0))))
        .runs(|a| {
            let (lists, is_sought) = search(a)?;
            a.each_list(&[&lists.elements], &mut |row, picks| {
                push(
                    picks,
                    from(0, lists.range(row).filter(|at| !is_sought(row, *at))),
                )
            })
        }),
    function("array_min", "The smallest element that is not null.")
        .takes(&[Array])
        .nullable()
        .binds(bind_extreme)
        .runs(|a| extreme(a, Ordering::Less)),
    function("array_max", "The largest element that is not null.")
        .takes(&[Array])
        .nullable()
        .binds(bind_extreme)
        .runs(|a| extreme(a, Ordering::Greater)),
    function(
        "sort_array",
        "The elements rising with nulls first, or for false, falling with nulls last.",
    )
    .takes(&[Array, Bool])
    .defaults(&[True])
    .binds(bind_ordered)
    .runs(|a| {
        let rising = a.longs(1);
        sort(a, |row, sorted, _| {
            if rising[row] == 0 {
                sorted.reverse();
            }
        })
    }),
    internal("sort_nulls_last")
        .takes(&[Array])
        .binds(bind_ordered)
        .runs(|a| sort(a, |_, sorted, nulls| sorted.rotate_left(nulls))),
    function(
        "array_distinct",
        "The elements without repeats, in order of first appearance.",
    )
    .takes(&[Array])
    .binds(|c| normalize_all(c).and_then(|()| bind_ordered(c)))
    .runs(|a| distinct(a, 1, None)),
    function(
        "array_union",
        "The elements of either array, without repeats.",
    )
    .takes(&[Array, Array])
    .binds(|c| bind_sets(c, |first, second| first || second))
    .runs(|a| distinct(a, 2, None)),
    function(
        "array_intersect",
        "The elements of both arrays, without repeats.",
    )
    .takes(&[Array, Array])
    .binds(|c| bind_sets(c, |first, second| first && second))
    .runs(|a| distinct(a, 1, Some(true))),
    function(
        "array_except",
        "The elements of only the first array, without repeats.",
    )
    .takes(&[Array, Array])
    .binds(|c| bind_sets(c, |first, _| first))
    .runs(|a| distinct(a, 1, Some(false))),
    function(
        "arrays_overlap",
        "Whether two arrays share an element. It is null if only a null element might be one.",
    )
    .takes(&[Array, Array])
    .binds(|c| {
        let common = c.unify_all()?;
        c.require_order(&common)?;
        c.nullable = Some(c.any_nullable() || c.element(0)?.1);
        c.finish(DataType::Boolean)
    })
    .runs(overlap),
];

type KeySet<'a> = HashSet<&'a [u8], foldhash::fast::RandomState>;

fn bind_search(c: &mut Call) -> Result<()> {
    if c.data_type(1) == DataType::Null && c.called == "array_contains" {
        return Err(c.mismatch(
            "DATATYPE_MISMATCH.NULL_TYPE",
            "a bare NULL cannot be looked for",
        ));
    }
    let element = unify_with_elements(c, 1)?;
    c.require_order(&element)
}

fn bind_ordered(c: &mut Call) -> Result<Typed> {
    c.require_order(&c.data_type(0))?;
    c.finish(c.data_type(0))
}

fn bind_extreme(c: &mut Call) -> Result<Typed> {
    c.require_order(&c.data_type(0))?;
    c.finish(c.element(0)?.0)
}

/// `contains_null` tells whether the result may hold a null, given whether each array may.
fn bind_sets(c: &mut Call, contains_null: fn(bool, bool) -> bool) -> Result<Typed> {
    let contains_null = contains_null(c.element(0)?.1, c.element(1)?.1);
    let common = c.unify_all()?;
    c.require_order(&common)?;
    normalize_all(c)?;
    c.finish(DataType::array(c.element(0)?.0, contains_null))
}

/// The arrays, and a test of whether the element at an index is the value sought in a row.
fn search(a: &Args) -> Result<(Lists, impl Fn(usize, usize) -> bool)> {
    let lists = a.lists(0);
    let sought = Sought::among(&lists.elements, &a.values[1])?;
    Ok((lists, move |row, element| sought.is(row, element)))
}

fn has_null(lists: &Lists, row: usize) -> bool {
    lists.range(row).any(|element| lists.is_null(element))
}

fn found_or_unknown(found: bool, has_null: bool) -> Option<bool> {
    (found || !has_null).then_some(found)
}

fn extreme(a: &Args, wanted: Ordering) -> Result<ArrayRef> {
    let lists = a.lists(0);
    let keys = Keys::of(&lists.elements)?;
    a.each_element(&lists.elements, &mut |row| {
        let present = lists.range(row).filter(|element| !lists.is_null(*element));
        Ok(present.reduce(|best, next| {
            if keys.at(next).cmp(keys.at(best)) == wanted {
                next
            } else {
                best
            }
        }))
    })
}

/// Sorts each row with nulls first. `arrange` then gets the row, its order and its number of nulls.
fn sort(a: &Args, arrange: impl Fn(usize, &mut [Pick], usize)) -> Result<ArrayRef> {
    let lists = a.lists(0);
    let keys = Keys::of(&lists.elements)?;
    let mut order = Vec::new();
    a.each_list(&[&lists.elements], &mut |row, picks| {
        order.clear();
        order.extend(lists.range(row).map(|at| Ranked::new(keys.at(at), at)));
        order.sort_unstable();
        for tied in order.chunk_by_mut(|a, b| a.head() == b.head()) {
            if tied.len() > 1 && keys.at(tied[0].element()).len() > Ranked::HEAD_BYTES {
                tied.sort_by_key(|ranked| keys.at(ranked.element()));
            }
        }
        let start = picks.len();
        picks.extend(from(0, order.iter().map(|ranked| ranked.element())));
        let nulls = order.partition_point(|ranked| lists.is_null(ranked.element()));
        arrange(row, &mut picks[start..], nulls);
        Ok(Some(()))
    })
}

/// The first bytes of an element's key and then its index, which sort without a look at the keys.
/// No key begins with another, so one that ends within its head ties only with its equals.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ranked(u128);

impl Ranked {
    const HEAD_BYTES: usize = 12;

    fn new(key: &[u8], element: usize) -> Self {
        let bytes = &key[..key.len().min(Self::HEAD_BYTES)];
        let head = bytes
            .iter()
            .fold(0, |head, &byte| head << 8 | u128::from(byte));
        Self(head.unbounded_shl(u128::BITS - 8 * bytes.len() as u32) | element as u128)
    }

    fn head(self) -> u128 {
        self.0 >> u32::BITS
    }

    fn element(self) -> usize {
        self.0 as u32 as usize
    }
}

fn with_keys(a: &Args) -> Result<Vec<(Lists, Keys)>> {
    a.values
        .iter()
        .map(Lists::of)
        .map(|lists| Keys::of(&lists.elements).map(|keys| (lists, keys)))
        .collect()
}

/// The first appearances in the first `drawn` arrays. `in_second` keeps only those that are, or are
/// not, in the second array.
fn distinct(a: &Args, drawn: usize, in_second: Option<bool>) -> Result<ArrayRef> {
    let arrays = with_keys(a)?;
    let sources: Vec<_> = arrays[..drawn]
        .iter()
        .map(|(lists, _)| &lists.elements)
        .collect();
    let (mut seen, mut second) = (KeySet::default(), KeySet::default());
    a.each_list(&sources, &mut |row, picks| {
        seen.clear();
        if let (Some(_), [_, (lists, keys)]) = (in_second, &arrays[..]) {
            second.clear();
            second.extend(lists.range(row).map(|element| keys.at(element)));
        }
        for (source, (lists, keys)) in arrays[..drawn].iter().enumerate() {
            let is_kept = |element: &usize| {
                in_second.is_none_or(|wanted| second.contains(keys.at(*element)) == wanted)
                    && seen.insert(keys.at(*element))
            };
            picks.extend(from(source, lists.range(row).filter(is_kept)));
        }
        Ok(Some(()))
    })
}

fn overlap(a: &Args) -> Result<ArrayRef> {
    let arrays = with_keys(a)?;
    let ((first, first_keys), (second, second_keys)) = (&arrays[0], &arrays[1]);
    let mut seen = KeySet::default();
    a.each_test(&mut |row| {
        seen.clear();
        seen.extend(
            first
                .range(row)
                .filter(|element| !first.is_null(*element))
                .map(|element| first_keys.at(element)),
        );
        let found = second
            .range(row)
            .any(|element| seen.contains(second_keys.at(element)));
        let both_hold_some = !first.range(row).is_empty() && !second.range(row).is_empty();
        Ok(found_or_unknown(
            found,
            both_hold_some && (has_null(first, row) || has_null(second, row)),
        ))
    })
}
