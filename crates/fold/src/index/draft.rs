//! Builds an index in rounds of short jobs. The jobs of a round may run at once.
//!
//! The first round turns each stretch of rows into words, sorted by their part. The second builds
//! each part from its share of every stretch.

use std::sync::OnceLock;

use arrow::array::ArrayRef;
use keyfold_types::{Error, Result};

use super::entries::{Entry, Listing, Lists};
use super::hashed::{Offer, Part, part_of};
use super::words::{self, STRETCH_ROWS, Stretches, Wording};
use super::{Index, Slots};
use crate::cpu::prefetch;
use crate::key::{Encoder, Keys};

/// The slots for so many rows fit a core's own cache.
const PART_ROWS: usize = 1 << 14;

/// With more, a part's share of a stretch is too short to be worth a visit.
const MAX_PARTS: usize = 1 << 10;

pub struct Draft {
    columns: Vec<ArrayRef>,
    rows: usize,
    wording: Wording,
    /// How many slots there are, if words index them directly.
    direct: Option<usize>,
    skips_repeats: bool,
    keys: Vec<OnceLock<Keys>>,
    compared: OnceLock<Stretches>,
    sorted: Vec<OnceLock<Sorted>>,
    parts: Vec<OnceLock<(Slots, Lists)>>,
}

/// The words of a stretch and their rows within it, part after part.
struct Sorted {
    starts: Vec<u32>,
    words: Vec<u64>,
    rows: Vec<u16>,
}

impl Draft {
    /// For `rows` rows with these key columns, in their own types. With no columns, all rows have
    /// the same key. Unless `nulls_match`, a key with a null in it is never found.
    pub fn new(columns: Vec<ArrayRef>, rows: usize, nulls_match: bool) -> Result<Self> {
        if rows > Index::MAX_ROWS {
            return Err(Error::internal("too many rows for an index"));
        }
        let wording = Wording::of(&columns, nulls_match)?;
        // An array may be as large as the hashed slots would be, or larger while it is cached.
        let most = (6 * rows).max((256 * rows).min(1 << 18));
        let direct = wording.greatest().filter(|&greatest| greatest <= most);
        let parts = match direct {
            Some(_) => 1,
            None => (rows / PART_ROWS).next_power_of_two().min(MAX_PARTS),
        };
        fn cells<T>(count: usize) -> Vec<OnceLock<T>> {
            (0..count).map(|_| OnceLock::new()).collect()
        }
        Ok(Self {
            columns,
            rows,
            wording,
            direct: direct.map(|greatest| greatest + 2),
            skips_repeats: false,
            keys: cells(rows.div_ceil(STRETCH_ROWS)),
            compared: OnceLock::new(),
            sorted: cells(rows.div_ceil(STRETCH_ROWS)),
            parts: cells(parts),
        })
    }

    /// Lets it leave out all but the first row of a key, for a reader that only asks which keys
    /// there are.
    pub fn skip_repeats(&mut self) {
        self.skips_repeats = self.wording.is_exact();
    }

    /// How many jobs each round has.
    pub fn rounds(&self) -> [usize; 2] {
        [self.sorted.len(), self.parts.len()]
    }

    /// Each job must be done once, and after all those of the round before.
    pub fn work(&self, round: usize, job: usize) -> Result<()> {
        if round == 0 {
            let sorted = self.sort(job)?;
            self.sorted[job].get_or_init(|| sorted);
        } else {
            self.parts[job].get_or_init(|| self.build(job));
        }
        Ok(())
    }

    fn sort(&self, stretch: usize) -> Result<Sorted> {
        let first = stretch * STRETCH_ROWS;
        let count = STRETCH_ROWS.min(self.rows - first);
        let columns = self.columns.iter().map(|column| column.slice(first, count));
        let columns: Vec<ArrayRef> = columns.collect();
        let (keys, unfit) = self
            .wording
            .keys(&mut Encoder::default(), &columns, count)?;
        let words = words::of(&keys);
        if !self.wording.is_exact() {
            self.keys[stretch].get_or_init(|| keys);
        }

        // Rows that match nothing go after the last part.
        let parts = self.parts.len();
        let mut targets: Vec<u16> = words.iter().map(|&w| part_of(w, parts) as u16).collect();
        for unfit in unfit.iter() {
            unfit
                .set_indices()
                .for_each(|row| targets[row] = parts as u16);
        }
        let mut sorted = Sorted {
            starts: vec![0; parts + 2],
            words: vec![0; count],
            rows: vec![0; count],
        };
        if parts == 1 && unfit.is_none() {
            sorted.starts[1] = count as u32;
            sorted.words.copy_from_slice(&words);
            (0..=u16::MAX)
                .zip(&mut sorted.rows)
                .for_each(|(row, place)| *place = row);
            return Ok(sorted);
        }
        for &target in &targets {
            sorted.starts[usize::from(target) + 1] += 1;
        }
        for part in 0..=parts {
            sorted.starts[part + 1] += sorted.starts[part];
        }
        let mut next = sorted.starts.clone();
        for (row, (&target, &word)) in targets.iter().zip(&words).enumerate() {
            let place = &mut next[usize::from(target)];
            sorted.words[*place as usize] = word;
            sorted.rows[*place as usize] = row as u16;
            *place += 1;
        }
        Ok(sorted)
    }

    /// The words of a part and their rows, in the order of the rows.
    fn share(&self, part: usize) -> impl Iterator<Item = impl Iterator<Item = (u64, u32)>> {
        /// The processor follows a longer share by itself.
        const AHEAD: usize = 256;
        let stretches = self.sorted.iter().filter_map(OnceLock::get);
        let shares = Vec::from_iter(stretches.map(|sorted| {
            let own = sorted.starts[part] as usize..sorted.starts[part + 1] as usize;
            (&sorted.words[own.clone()], &sorted.rows[own])
        }));
        (0..shares.len()).map(move |stretch| {
            if let Some(&(words, rows)) = shares.get(stretch + 1) {
                let (starts, line) = (0..words.len().min(AHEAD), 64);
                (starts.clone().step_by(line / 8)).for_each(|at| prefetch(words, at));
                starts.step_by(line / 2).for_each(|at| prefetch(rows, at));
            }
            let ((words, rows), first) = (shares[stretch], (stretch * STRETCH_ROWS) as u32);
            let rows = words.iter().zip(rows);
            rows.map(move |(&word, &row)| (word, first + u32::from(row)))
        })
    }

    fn compared(&self) -> &Stretches {
        let keys = self.keys.iter().filter_map(OnceLock::get);
        self.compared
            .get_or_init(|| Stretches(keys.cloned().collect()))
    }

    fn build(&self, part: usize) -> (Slots, Lists) {
        if let Some(count) = self.direct {
            let (mut slots, mut listing) = (vec![Entry::NONE; count], Listing::new(0, 1));
            for rows in self.share(part) {
                match self.skips_repeats {
                    true => rows.for_each(|(word, row)| slots[word as usize].fill(row)),
                    false => {
                        rows.for_each(|(word, row)| listing.add(&mut slots[word as usize], row))
                    }
                }
            }
            return (Slots::Direct(slots), listing.finish());
        }
        // Different keys hardly ever share a word, and checking afterwards can prefetch.
        let (keys, mut built) = (self.compared(), self.hashed(part, |_| true));
        if !keys.is_empty() && !keys.are_all_same(&Vec::from_iter(built.1.followers())) {
            built = self.hashed(part, |rows| keys.are_same(rows));
        }
        (Slots::Hashed(vec![built.0]), built.1.finish())
    }

    /// `are_same` tells whether two rows with one word have one key.
    fn hashed(&self, part: usize, are_same: impl Fn([u32; 2]) -> bool) -> (Part, Listing) {
        let stretches = self.sorted.iter().filter_map(OnceLock::get);
        let count = stretches
            .map(|it| (it.starts[part + 1] - it.starts[part]) as usize)
            .sum();
        let (mut slots, mut listing) = (Part::new(count), Listing::new(part, self.parts.len()));
        // Whether a key repeats is often a toss-up, so those that do are put off.
        let (mut later, mut waiting) = (vec![(0, 0); count + 1], 0);
        for rows in self.share(part) {
            for row in rows {
                let Offer { is_taken, is_known } = slots.offer(row);
                later[waiting] = row;
                waiting += usize::from(!is_taken & !(is_known & self.skips_repeats));
            }
        }
        for &(word, row) in &later[..waiting] {
            slots.add((word, row), &mut listing, |earlier| {
                are_same([earlier, row])
            });
        }
        (slots, listing)
    }

    pub fn finish(self) -> Result<Index> {
        let (mut slots, mut lists) = (Slots::Hashed(Vec::new()), Vec::new());
        for part in self.parts {
            let (own, listed) = part
                .into_inner()
                .ok_or_else(|| Error::internal("a part of an index was not built"))?;
            lists.push(listed);
            match (&mut slots, own) {
                (Slots::Hashed(all), Slots::Hashed(own)) => all.extend(own),
                (_, own) => slots = own,
            }
        }
        Ok(Index {
            wording: self.wording,
            keys: self.compared.into_inner().unwrap_or_default(),
            slots,
            lists,
        })
    }
}
