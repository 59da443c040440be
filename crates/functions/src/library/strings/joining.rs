//! Making longer strings: joining, repeating and padding.

use arrow::array::ArrayRef;
use keyfold_types::{DataType, Result};

use crate::Typed;
use crate::binding::Call;
use crate::binding::Param::{Any, Bytes, Int, Text, TextArray, TextOrBytes};
use crate::kernel::{Args, Blobs, Texts, picked};
use crate::library::collections::elements::bad_index;
use crate::registry::{Function, function};
use crate::room::Room;

pub(crate) const FUNCTIONS: &[Function] = &[
    function("concat ||", "Joins strings, binary values or arrays.")
        .takes(&[Any])
        .optional(1)
        .variadic()
        .shown_as("concat")
        .binds(bind_concat)
        .runs(concat),
    function(
        "concat_ws",
        "Joins the strings that are not null, also those in arrays, with a separator.",
    )
    .takes(&[Text, Any])
    .optional(1)
    .variadic()
    .strict_in(1)
    .binds(bind_concat_ws)
    .runs(concat_ws),
    function("elt", "The nth of the values that follow.")
        .takes(&[Int, TextOrBytes])
        .rejects(&[0])
        .variadic()
        .strict_in(1)
        .nullable()
        .binds(|c| {
            let result = text_or_binary(c, 1..c.args.len())?;
            c.finish(result)
        })
        .runs(|a| {
            let (choices, count) = (a.longs(0), a.count() - 1);
            let pick = |row| match choices[row] as usize {
                _ if !a.is_live(row) => Ok(None),
                choice if (1..=count).contains(&choice) => {
                    Ok(Some((choice - 1, a.position(choice, row))))
                }
                _ => a.fail(|| {
                    bad_index(
                        "INVALID_ARRAY_INDEX",
                        choices[row],
                        count,
                        "a CASE expression",
                    )
                }),
            };
            picked(
                &a.values[1..].iter().collect::<Vec<_>>(),
                &(0..a.rows).map(pick).collect::<Result<Vec<_>>>()?,
            )
        }),
    function("lpad", "Pads on the left to a length, or cuts to it.")
        .takes(&[TextOrBytes, Int, TextOrBytes])
        .optional(1)
        .binds(bind_pad)
        .runs(|a| pad(a, true)),
    function("rpad", "Pads on the right to a length, or cuts to it.")
        .takes(&[TextOrBytes, Int, TextOrBytes])
        .optional(1)
        .binds(bind_pad)
        .runs(|a| pad(a, false)),
    function("repeat", "The text several times over.")
        .takes(&[Text, Int])
        .runs(|a| {
            let (texts, counts) = (a.texts(0), a.ints(1));
            let mut room = Room::default();
            a.try_each_text(&mut |row, out| {
                room.take::<u8>(texts[row].len() as i128 * i128::from(counts[row]))?;
                out.push_str(&texts[row].repeat(counts[row].max(0) as usize));
                Ok(Some(()))
            })
        }),
    function("space", "A number of spaces.")
        .takes(&[Int])
        .binds(|c| c.invoke("repeat", vec![Typed::string(" "), c.args[0].clone()])),
];

/// Binary if all these arguments are. Otherwise they are cast to strings.
pub(crate) fn text_or_binary(
    c: &mut Call,
    mut indices: impl Iterator<Item = usize> + Clone,
) -> Result<DataType> {
    if indices
        .clone()
        .all(|index| c.data_type(index) == DataType::Binary)
    {
        return Ok(DataType::Binary);
    }
    indices.try_for_each(|index| c.require(index, Text))?;
    Ok(DataType::String)
}

fn bind_concat(c: &mut Call) -> Result<Typed> {
    if c.args.is_empty() {
        return Ok(Typed::string(""));
    }
    if c.args
        .iter()
        .any(|arg| matches!(arg.data_type, DataType::Array { .. }))
    {
        return c.forward("concat_arrays");
    }
    let result = text_or_binary(c, 0..c.args.len())?;
    c.finish(result)
}

fn concat(a: &Args) -> Result<ArrayRef> {
    if *a.result == DataType::String {
        let parts: Vec<_> = a.values.iter().map(Texts::of).collect();
        return a.each_text(|row, out| out.extend(parts.iter().map(|part| part.at(row))));
    }
    let parts: Vec<_> = a.values.iter().map(Blobs::of).collect();
    a.try_each_blob(&mut |row, out| {
        out.extend(parts.iter().flat_map(|part| &part[row]));
        Ok(Some(()))
    })
}

fn bind_concat_ws(c: &mut Call) -> Result<Typed> {
    c.nullable = Some(c.args[0].nullable);
    for index in 1..c.args.len() {
        c.require(
            index,
            if c.element(index).is_ok() {
                TextArray
            } else {
                Text
            },
        )?;
    }
    c.finish(DataType::String)
}

fn concat_ws(a: &Args) -> Result<ArrayRef> {
    let lists: Vec<_> = (0..a.count())
        .map(|index| a.types[index].is_nested().then(|| a.lists(index)))
        .collect();
    let texts: Vec<_> = std::iter::zip(&lists, &a.values)
        .map(|(lists, value)| Texts::of(lists.as_ref().map_or(value, |lists| &lists.elements)))
        .collect();
    a.each_text(|row, out| {
        let mut separator = "";
        for index in 1..a.count() {
            let range = match &lists[index] {
                Some(_) if a.is_null(index, row) => continue,
                Some(lists) => lists.range(row),
                None => row..row + 1,
            };
            for text in range.filter_map(|at| texts[index].get(at)) {
                out.extend([separator, text]);
                separator = texts[0].at(row);
            }
        }
    })
}

fn bind_pad(c: &mut Call) -> Result<Typed> {
    if c.args.len() == 2 {
        let is_binary = c.data_type(0) == DataType::Binary;
        c.args.push(if is_binary {
            Typed::string("\0").named("X'00'")
        } else {
            Typed::string(" ")
        });
        c.require(2, if is_binary { Bytes } else { Text })?;
        c.name_after(3);
    }
    let result = text_or_binary(c, [0, 2].into_iter())?;
    c.finish(result)
}

fn pad(a: &Args, in_front: bool) -> Result<ArrayRef> {
    fn padded<T, I: Iterator<Item = T> + Clone>(
        value: I,
        fill: I,
        length: i32,
        in_front: bool,
    ) -> impl Iterator<Item = T> {
        let length = length.max(0) as usize;
        let missing = length.saturating_sub(value.clone().count());
        let before = if in_front { missing } else { 0 };
        fill.clone()
            .cycle()
            .take(before)
            .chain(value.take(length))
            .chain(fill.cycle().take(missing - before))
    }
    let (lengths, mut room) = (a.ints(1), Room::default());
    if *a.result == DataType::String {
        let (texts, fills) = (a.texts(0), a.texts(2));
        return a.try_each_text(&mut |row, out| {
            if !fills[row].is_empty() {
                room.take::<u8>(lengths[row])?;
            }
            out.extend(padded(
                texts[row].chars(),
                fills[row].chars(),
                lengths[row],
                in_front,
            ));
            Ok(Some(()))
        });
    }
    let (values, fills) = (a.blobs(0), a.blobs(2));
    a.try_each_blob(&mut |row, out| {
        if !fills[row].is_empty() {
            room.take::<u8>(lengths[row])?;
        }
        out.extend(padded(
            values[row].iter(),
            fills[row].iter(),
            lengths[row],
            in_front,
        ));
        Ok(Some(()))
    })
}
