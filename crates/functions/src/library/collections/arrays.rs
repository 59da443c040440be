//! Building arrays, and changing them by position.

use arrow::array::ArrayRef;
use keyfold_types::{DataType, Error, Field, Result};

use super::elements::index_zero;
use crate::binding::Call;
use crate::binding::Param::{Any, Array, Int, Text, TextArray};
use crate::kernel::{Args, Lists, Pick, Texts, make_lists, make_struct_array, taken};
use crate::registry::{Function, function, internal};
use crate::room::{Room, check_room};
use crate::{Typed, wider_type};

pub(crate) const FUNCTIONS: &[Function] = &[
    function("array", "An array of the values.")
        .takes(&[Any])
        .optional(1)
        .variadic()
        .never_null()
        .binds(|c| {
            let element = c.unify_all()?;
            c.finish(DataType::array(element, c.any_nullable()))
        })
        .runs(|a| {
            let none = arrow::array::new_empty_array(&DataType::Null.to_arrow());
            let sources = if a.count() == 0 {
                vec![&none]
            } else {
                a.values.iter().collect()
            };
            a.each_list(&sources, &mut |row, picks| {
                push(
                    picks,
                    (0..a.count()).map(|index| Some((index, a.position(index, row)))),
                )
            })
        }),
    function("array_repeat", "An array of one value several times.")
        .takes(&[Any, Int])
        .strict_in(0)
        .binds(|c| {
            c.nullable = Some(c.args[1].nullable);
            c.finish(DataType::array(c.data_type(0), c.args[0].nullable))
        })
        .runs(|a| {
            let mut room = Room::default();
            let counts = a.ints(1);
            a.each_list(&[&a.values[0]], &mut |row, picks| {
                if a.is_null(1, row) {
                    return Ok(None);
                }
                push(
                    picks,
                    std::iter::repeat_n(
                        Some((0, a.position(0, row))),
                        room.take::<Pick>(counts[row])?,
                    ),
                )
            })
        }),
    internal("reverse_array").takes(&[Array]).runs(|a| {
        let lists = a.lists(0);
        a.each_list(&[&lists.elements], &mut |row, picks| {
            push(picks, from(0, lists.range(row).rev()))
        })
    }),
    internal("concat_arrays")
        .takes(&[Array])
        .variadic()
        .binds(|c| {
            let common = c.unify_all()?;
            c.finish(common)
        })
        .runs(|a| {
            let lists: Vec<_> = a.values.iter().map(Lists::of).collect();
            let sources: Vec<_> = lists.iter().map(|lists| &lists.elements).collect();
            a.each_list(&sources, &mut |row, picks| pick_all(&lists, row, picks))
        }),
    function(
        "flatten",
        "The elements of an array's arrays, or null if one of those is null.",
    )
    .takes(&[Array])
    .binds(|c| match c.element(0)? {
        (inner @ DataType::Array { .. }, contains_null) => {
            c.nullable = Some(c.any_nullable() || contains_null);
            c.finish(inner)
        }
        _ => Err(c.unexpected(0, "an array of arrays")),
    })
    .runs(|a| {
        let outer = a.lists(0);
        let inner = Lists::of(&outer.elements);
        a.each_list(&[&inner.elements], &mut |row, picks| {
            if outer.range(row).any(|list| outer.is_null(list)) {
                return Ok(None);
            }
            room_for(
                picks,
                outer.range(row).map(|list| inner.range(list).len()).sum(),
            )?;
            push(
                picks,
                from(0, outer.range(row).flat_map(|list| inner.range(list))),
            )
        })
    }),
    function("array_compact", "The elements that are not null.")
        .takes(&[Array])
        .binds(|c| c.finish(DataType::array(c.element(0)?.0, false)))
        .runs(|a| {
            let lists = a.lists(0);
            a.each_list(&[&lists.elements], &mut |row, picks| {
                push(
                    picks,
                    from(
                        0,
                        lists.range(row).filter(|element| !lists.is_null(*element)),
                    ),
                )
            })
        }),
    function("array_append", "The array with a value after its elements.")
        .takes(&[Array, Any])
        .binds(|c| {
            c.invoke(
                "array_insert",
                vec![c.args[0].clone(), Typed::int(-1), c.args[1].clone()],
            )
        }),
    function(
        "array_prepend",
        "The array with a value before its elements.",
    )
    .takes(&[Array, Any])
    .binds(|c| {
        c.invoke(
            "array_insert",
            vec![c.args[0].clone(), Typed::int(1), c.args[1].clone()],
        )
    }),
    function(
        "array_insert",
        "The array with a value put at a position. Nulls fill any gap.",
    )
    .takes(&[Array, Int, Any])
    .rejects(&[1])
    .strict_in(2)
    .binds(|c| {
        c.nullable = Some(c.args[0].nullable || c.args[1].nullable);
        let element = unify_with_elements(c, 2)?;
        c.finish(DataType::array(element, true))
    })
    .runs(insert),
    function(
        "arrays_zip",
        "An array of structs, each with the elements of the arrays at one position.",
    )
    .takes(&[Array])
    .variadic()
    .binds(bind_zip)
    .runs(zip),
    function(
        "array_join",
        "Joins strings with a separator. Nulls are left out, or replaced by a third string.",
    )
    .takes(&[TextArray, Text, Text])
    .optional(1)
    .returns(Text)
    .runs(|a| {
        let (lists, separators, stand_ins) =
            (a.lists(0), a.texts(1), (a.count() == 3).then(|| a.texts(2)));
        let texts = Texts::of(&lists.elements);
        a.each_text(|row, out| {
            let present = lists.range(row).filter_map(|element| {
                texts
                    .get(element)
                    .or(stand_ins.map(|stand_ins| stand_ins.at(row)))
            });
            for (place, text) in present.enumerate() {
                out.extend([if place > 0 { &separators[row] } else { "" }, text]);
            }
        })
    }),
];

/// Picks these elements of one source.
pub(crate) fn from(
    source: usize,
    elements: impl Iterator<Item = usize>,
) -> impl Iterator<Item = Pick> {
    elements.map(move |element| Some((source, element)))
}

/// Ends a row that is not null with these items.
pub(crate) fn push<T>(items: &mut Vec<T>, more: impl Iterator<Item = T>) -> Result<Option<()>> {
    items.extend(more);
    Ok(Some(()))
}

/// A pick counts twice, for the element that it reads and the one that it makes.
fn room_for(picks: &[Pick], more: usize) -> Result<()> {
    check_room(2 * (picks.len() + more) * size_of::<Pick>(), more)
}

/// Picks a row's elements from each of the lists in turn.
pub(crate) fn pick_all(lists: &[Lists], row: usize, picks: &mut Vec<Pick>) -> Result<Option<()>> {
    room_for(
        picks,
        lists.iter().map(|lists| lists.range(row).len()).sum(),
    )?;
    push(
        picks,
        lists
            .iter()
            .enumerate()
            .flat_map(|(source, lists)| from(source, lists.range(row))),
    )
}

/// Casts the elements of the first argument and the value at `index` to their common type.
pub(crate) fn unify_with_elements(c: &mut Call, index: usize) -> Result<DataType> {
    let ((element, contains_null), value) = (c.element(0)?, c.data_type(index));
    let mixes_text = (element == DataType::String) != (value == DataType::String)
        && ![&element, &value].contains(&&DataType::Null);
    let Some(common) = wider_type(&element, &value, c.semantics).filter(|_| !mixes_text) else {
        let why = format!(
            "the elements are {}, but the value is {}",
            element.sql(),
            value.sql()
        );
        return Err(c.mismatch("DATATYPE_MISMATCH.ARRAY_FUNCTION_DIFF_TYPES", why));
    };
    c.cast(0, &DataType::array(common.clone(), contains_null))?;
    c.cast(index, &common)?;
    Ok(common)
}

fn insert(a: &Args) -> Result<ArrayRef> {
    let (lists, positions, mut room) = (a.lists(0), a.longs(1), Room::default());
    a.each_list(&[&lists.elements, &a.values[2]], &mut |row, picks| {
        let (range, position) = (lists.range(row), positions[row]);
        let skipped = room.take::<Pick>(i128::from(position).abs() - 1)?;
        // A negative position is a positive one in the reversed array.
        let start = picks.len();
        let element = |place| {
            if position > 0 {
                range.clone().nth(place)
            } else {
                range.clone().nth_back(place)
            }
        };
        picks.extend((0..skipped).map(|place| element(place).map(|element| (0, element))));
        picks.push(Some((1, a.position(2, row))));
        picks.extend(from(0, (skipped..range.len()).filter_map(element)));
        match position {
            0 => return Err(index_zero()),
            ..0 => picks[start..].reverse(),
            _ => (),
        }
        Ok(Some(()))
    })
}

fn bind_zip(c: &mut Call) -> Result<Typed> {
    let field = |(index, arg): (usize, &Typed)| {
        let is_named = !arg.name.contains(['(', '[']) && arg.as_literal().is_none();
        let name = if is_named {
            arg.name.rsplit('.').next().unwrap_or_default().into()
        } else {
            index.to_string()
        };
        Ok(Field::new(name, c.element(index)?.0, true))
    };
    let fields = c
        .args
        .iter()
        .enumerate()
        .map(field)
        .collect::<Result<_>>()?;
    c.finish(DataType::array(DataType::Struct(fields), false))
}

fn zip(a: &Args) -> Result<ArrayRef> {
    let lists: Vec<_> = a.values.iter().map(Lists::of).collect();
    let zipped = a.gather(&mut |row, places| {
        let longest = lists
            .iter()
            .map(|lists| lists.range(row).len())
            .max()
            .unwrap_or(0);
        push(places, (0..longest).map(|place| (row, place)))
    })?;
    let field = |lists: &Lists| {
        taken(
            &lists.elements,
            zipped
                .items
                .iter()
                .map(|(row, place)| lists.range(*row).nth(*place)),
        )
    };
    let arrow::datatypes::DataType::List(item) = a.arrow_result else {
        return Err(Error::internal("arrays_zip does not give an array"));
    };
    let structs = make_struct_array(
        item.data_type(),
        lists.iter().map(field).collect::<Result<_>>()?,
        zipped.items.len(),
        None,
    )?;
    make_lists(a.arrow_result, &zipped.ends, structs, zipped.nulls)
}
