//! Functions that go through a string one character at a time.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use keyfold_types::{DataType, Result};

use crate::binding::Omitted::{Null, Word};
use crate::binding::Param::{Bool, Text};
use crate::kernel::Args;
use crate::registry::{Function, function};

pub(crate) const FUNCTIONS: &[Function] = &[
    function(
        "translate",
        "Replaces each character of the second string by that at its place in the third, or drops \
         it.",
    )
    .takes(&[Text, Text, Text])
    .runs(translate),
    function(
        "mask",
        "Replaces capitals, small letters, digits and the rest by four characters. A null keeps \
         that kind.",
    )
    .takes(&[Text, Text, Text, Text, Text])
    .defaults(&[Word("X"), Word("x"), Word("n"), Null])
    .strict_in(1)
    .nullable()
    .binds(|c| {
        for index in 1..5 {
            if c.constant_text(index)?
                .is_some_and(|mask| mask.chars().count() != 1)
            {
                return Err(c.mismatch(
                    "DATATYPE_MISMATCH.INPUT_SIZE_NOT_ONE",
                    "each mask must be one character",
                ));
            }
        }
        c.finish(DataType::String)
    })
    .runs(|a| {
        let (texts, masks) = (
            a.texts(0),
            [1, 2, 3, 4].map(|index| a.texts(index).get(0).and_then(|mask| mask.chars().next())),
        );
        let kind = |c: char| {
            [c.is_uppercase(), c.is_lowercase(), c.is_numeric()]
                .iter()
                .position(|is| *is)
                .unwrap_or(3)
        };
        a.each_text(|row, out| out.extend(texts[row].chars().map(|c| masks[kind(c)].unwrap_or(c))))
    }),
    function(
        "quote",
        "The text in single quotes, with a backslash before each of its own.",
    )
    .takes(&[Text])
    .nullable()
    .runs(|a| {
        let texts = a.texts(0);
        a.each_text(|row, out| out.extend(["'", &texts[row].replace('\'', "\\'"), "'"]))
    }),
    function(
        "luhn_check",
        "Whether the digits have a valid Luhn checksum, as a card number does.",
    )
    .takes(&[Text])
    .returns(Bool)
    .nullable()
    .runs(|a| {
        let texts = a.texts(0);
        a.map_test(|row| {
            let weighted = |(place, digit): (usize, char)| {
                digit
                    .to_digit(10)
                    .map(|digit| u64::from(digit << (place % 2)))
                    .map(|value| value / 10 + value % 10)
            };
            !texts[row].is_empty()
                && texts[row]
                    .chars()
                    .rev()
                    .enumerate()
                    .map(weighted)
                    .sum::<Option<u64>>()
                    .is_some_and(|sum| sum % 10 == 0)
        })
    }),
];

fn translate(a: &Args) -> Result<ArrayRef> {
    let (texts, from, to) = (a.texts(0), a.texts(1), a.texts(2));
    let (mut table, mut made_for) = (
        HashMap::with_hasher(foldhash::fast::RandomState::default()),
        None,
    );
    a.each_text(|row, out| {
        let pair = (from.at(row), to.at(row));
        if made_for.replace(pair) != Some(pair) {
            table.clear();
            let mut replacements = pair.1.chars();
            for character in pair.0.chars() {
                table.entry(character).or_insert(replacements.next());
            }
        }
        out.extend(
            texts[row]
                .chars()
                .filter_map(|character| *table.get(&character).unwrap_or(&Some(character))),
        );
    })
}
