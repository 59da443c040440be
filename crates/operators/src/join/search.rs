//! One thread's use of the sieves, for a batch of streamed rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use keyfold_fold::Entry;

use super::sieve::{LONG_LIST, Ordinals, Sieve};
use super::{Columns, Held, Picks, Test};

/// Finding a row and putting it back in order costs about as much as testing this many.
const TESTS_TO_A_FIND: usize = 8;

#[derive(Default)]
pub(super) struct Search {
    sieves: Arc<[Sieve]>,
    /// For each sieve, the streamed rows' numbers, and where in it their candidates are.
    ordinals: Vec<Ordinals>,
    reaches: Vec<Vec<Range<usize>>>,
    /// The streamed row that was last sifted, and whether that left its candidates in `found`.
    sifted: Option<(usize, bool)>,
    found: Vec<u32>,
    /// The candidates that were marked already, since it last had the sieves thinned.
    wasted: usize,
}

impl Search {
    pub fn begin(&mut self, held: &Held, columns: &[ArrayRef], entries: &[Entry]) {
        let evaluate = |(read, value): &(Columns, Test), rows: Range<usize>| {
            let picks = [Picks::From(rows.start), Picks::Absent];
            value(&held.assemble(read, columns, &picks, None, rows.len())?)
        };
        let sets = held.spec.limits.iter().take(held.sieves.lock().len());
        let ordinals = sets.map(|limits| Ordinals::new(limits, false, entries.len(), &evaluate));
        (self.ordinals, self.sifted) = (ordinals.collect(), None);
        self.locate(held, entries);
    }

    fn locate(&mut self, held: &Held, entries: &[Entry]) {
        self.sieves = held.sieves.lock().clone();
        let lists = entries.iter().map(|entry| held.index.rows(entry));
        let each = self.sieves.iter().zip(&self.ordinals);
        let reaches = each.map(|(sieve, ordinals)| sieve.reaches(lists.clone(), ordinals));
        self.reaches = reaches.collect();
    }

    /// Up to `most` of the rows that each sieve lets through for streamed row `row`, in no order.
    #[inline]
    pub fn some(&self, row: usize, most: usize, found: &mut Vec<u32>) {
        let each = self.sieves.iter().zip(&self.ordinals).zip(&self.reaches);
        for ((sieve, ordinals), reaches) in each {
            found.extend(sieve.within(reaches[row].clone(), ordinals, row).take(most));
        }
    }

    /// Those of `list`, the held rows with the key of streamed row `row`, that are worth a test.
    /// They are in their order, and the same until another row is asked about.
    #[inline]
    pub fn candidates<'a>(&'a mut self, list: &'a [u32], row: usize) -> &'a [u32] {
        if list.len() < LONG_LIST || self.sieves.is_empty() {
            return list;
        }
        if self.sifted.is_none_or(|(sifted, _)| sifted != row) {
            let (mut found, most) = (
                std::mem::take(&mut self.found),
                list.len() / TESTS_TO_A_FIND,
            );
            found.clear();
            self.some(row, most, &mut found);
            let are_few = found.len() < most;
            if are_few && found.len() > 1 {
                found.sort_unstable();
                found.dedup();
            }
            (self.found, self.sifted) = (found, Some((row, are_few)));
        }
        match self.sifted {
            Some((_, true)) => &self.found,
            _ => list,
        }
    }

    /// In a join that only marks held rows, sees that marked `candidates` do not keep coming.
    pub fn note(&mut self, held: &Held, entries: &[Entry], candidates: &[u32]) {
        if self.sieves.is_empty() || !held.spec.only_marks() {
            return;
        }
        self.wasted += candidates
            .iter()
            .filter(|&&row| held.is_marked(row))
            .count();
        // Thinning then costs less than has been wasted.
        let steps = entries.len() + self.sieves.iter().map(Sieve::steps).sum::<usize>();
        if self.wasted > 4 * steps {
            held.thin(&self.sieves);
            self.locate(held, entries);
            self.wasted = 0;
        }
    }
}
