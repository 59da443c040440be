//! How an index turns key columns into words, and tells apart the keys that share one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use keyfold_types::{Result, normalize};

use crate::column::{Integers, same_strings, widen, with_integers, with_plain_numbers};
use crate::cpu::vectorised;
use crate::key::{Digits, Domain, Encoder, Form, Interner, KeyColumn, Keys, Layout};

/// An index takes in its keys this many at a time.
pub(super) const STRETCH_ROWS: usize = 1 << 16;

/// Beside other key columns, so few strings get codes. Then a coded row never touches its text.
const MAX_INTERNED_ROWS: usize = 1 << 18;

/// With more, finding a plain string's code misses the cache, and costs more than it saves.
const MAX_INTERNED_VALUES: usize = 1 << 13;

pub(super) struct Wording {
    layout: Layout,
    /// Whether every indexed key packs. If not, all keys are spelled out.
    packs: bool,
    pub nulls_match: bool,
}

impl Wording {
    /// The tightest wording that serves all of `keys`.
    pub fn of(keys: &[ArrayRef], nulls_match: bool) -> Result<Self> {
        let (mut columns, mut packs) = (Vec::new(), true);
        for key in keys {
            let mut column = KeyColumn {
                data_type: key.data_type().clone(),
                stored: key.data_type().clone(),
                domain: Domain::Unknown,
                interner: None,
            };
            if key.data_type().is_primitive() {
                let (least, greatest) = range(key)?;
                column.domain = Domain::Range(least, greatest);
                packs &= least > i64::MIN;
            } else if key.data_type() == &DataType::Utf8View
                && keys.len() > 1
                && key.len() <= MAX_INTERNED_ROWS
            {
                let all = Interner::new(None, usize::MAX);
                all.codes(key);
                let strings = Some(all.dictionary()?).filter(|it| it.len() <= MAX_INTERNED_VALUES);
                column.interner = strings.map(|it| Arc::new(Interner::new(Some(it), 0)));
            }
            columns.push(column);
        }
        let layout = Layout::new(columns)?;
        Ok(Self {
            packs: packs && layout.packing().is_some(),
            layout,
            nulls_match,
        })
    }

    /// Whether different keys always have different words.
    pub fn is_exact(&self) -> bool {
        let packing = self.layout.packing().filter(|_| self.packs);
        packing.is_some_and(|packing| matches!(packing.form(), Form::HalfWord | Form::Word))
    }

    /// No indexed key has a greater word. `None` if words are wider than 32 bits.
    pub fn greatest(&self) -> Option<usize> {
        let packing = self.layout.packing().filter(|_| self.packs)?;
        (packing.form() == Form::HalfWord).then(|| packing.greatest() as usize)
    }

    /// The keys, and those among them that can match nothing, if there are any.
    pub fn keys(
        &self,
        encoder: &mut Encoder,
        columns: &[ArrayRef],
        rows: usize,
    ) -> Result<(Keys, Option<BooleanBuffer>)> {
        let columns = columns.iter().map(with_plain_numbers);
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let (keys, mut sound) = match self.layout.packing().filter(|_| self.packs) {
            Some(packing) => packing.pack(&encoder.digits(&self.layout, &columns)?, rows),
            None => (self.layout.spell(&columns)?, None),
        };
        let nulls = columns.iter().filter_map(|column| column.logical_nulls());
        for nulls in nulls.filter(|nulls| !self.nulls_match && nulls.null_count() > 0) {
            let valid = nulls.into_inner();
            sound = Some(sound.map_or_else(|| valid.clone(), |sound| &sound & &valid));
        }
        Ok((keys, sound.map(|sound| !&sound)))
    }
}

/// The least and greatest of a column as integers. A value that has no such form is `i64::MIN`.
fn range(column: &ArrayRef) -> Result<(i64, i64)> {
    let mut range = (i64::MAX, i64::MIN);
    for start in (0..column.len()).step_by(STRETCH_ROWS) {
        let stretch = column.slice(start, STRETCH_ROWS.min(column.len() - start));
        if stretch.null_count() == stretch.len() {
            continue;
        }
        let digits = Digits::new(
            Integers::of(&normalize(&stretch)?)?,
            stretch.logical_nulls(),
        );
        let widened =
            |(least, greatest): (i64, i64), value| (least.min(value), greatest.max(value));
        range = vectorised(
            #[inline(always)]
            || with_integers!(&digits.values, values => values.iter().map(|&v| widen(v)).fold(range, widened)),
        );
    }
    Ok(if range.0 > range.1 { (0, 0) } else { range })
}

pub(super) fn of(keys: &Keys) -> ScalarBuffer<u64> {
    match keys {
        Keys::HalfWord(words) => words.iter().map(|&word| u64::from(word)).collect(),
        Keys::Word(words) | Keys::Spelled(words, _) => words.clone(),
        Keys::DoubleWord(_) => {
            let mut hashes = Vec::new();
            keys.map_hashes(&mut hashes, |hash| hash);
            hashes.into()
        }
    }
}

/// The keys of an index, to compare with. There are none if its words are exact.
#[derive(Default)]
pub(super) struct Stretches(pub Vec<Keys>);

impl Stretches {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    pub fn locate(&self, row: u32) -> (&Keys, usize) {
        let row = row as usize;
        (&self.0[row / STRETCH_ROWS], row % STRETCH_ROWS)
    }

    /// Whether indexed row `own` has the key of a `row` of `keys`.
    #[inline(always)]
    pub fn has(&self, own: u32, keys: &Keys, row: usize) -> bool {
        match (self.locate(own), keys) {
            ((Keys::DoubleWord(words), at), Keys::DoubleWord(others)) => words[at] == others[row],
            ((Keys::Spelled(_, bytes), at), Keys::Spelled(_, others)) => {
                same_strings((bytes, at), (others, row))
            }
            _ => false,
        }
    }

    #[inline(always)]
    pub fn are_same(&self, [one, other]: [u32; 2]) -> bool {
        let (keys, at) = self.locate(other);
        self.has(one, keys, at)
    }

    pub fn are_all_same(&self, pairs: &[[u32; 2]]) -> bool {
        pairs.iter().enumerate().all(|(at, &pair)| {
            for side in 0..2 {
                self.prefetch(|ahead| pairs.get(at + ahead).map(|pair| pair[side]));
            }
            self.are_same(pair)
        })
    }

    /// The rows of `keys` that differ from the indexed rows that were found for them.
    pub fn strangers(&self, keys: &Keys, found: &[Option<u32>]) -> Vec<usize> {
        let mut strangers = Vec::new();
        for (row, own) in found.iter().enumerate() {
            self.prefetch(|ahead| *found.get(row + ahead)?);
            if own.is_some_and(|own| !self.has(own, keys, row)) {
                strangers.push(row);
            }
        }
        strangers
    }

    /// `row` gives the one that a loop reads so many turns later. A long key is two misses away,
    /// so it is asked for in two steps.
    #[inline(always)]
    fn prefetch(&self, row: impl Fn(usize) -> Option<u32>) {
        const AHEAD: usize = 16;
        if let Some((keys, at)) = row(2 * AHEAD).map(|row| self.locate(row)) {
            keys.prefetch(at);
        }
        if let Some((keys, at)) = row(AHEAD).map(|row| self.locate(row)) {
            keys.prefetch_bytes(at);
        }
    }

    /// The text of a single string column is that column's own, and is not counted.
    pub fn bytes(&self) -> usize {
        let bytes = |keys: &Keys| match keys {
            Keys::Spelled(_, bytes) if bytes.data_buffers().len() == 1 => {
                24 * keys.len() + bytes.total_buffer_bytes_used()
            }
            _ => 16 * keys.len(),
        };
        self.0.iter().map(bytes).sum()
    }
}
