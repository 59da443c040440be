//! Joins a stream of batches to rows that are held in memory.
//!
//! Results come in the order of the streamed rows, and of the held rows for each of those. They
//! come a bounded batch at a time, however many rows match. Streamed columns may be compact, and
//! stay so.

mod matching;
mod search;
mod sieve;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array,
};
use arrow::compute::take;
use arrow::datatypes::{DataType, SchemaRef};
use keyfold_fold::{Index, by_few_values, coded, in_form, joined, look_up};
use keyfold_types::{Error, Result};
use parking_lot::Mutex;

pub use matching::Matching;
pub use sieve::{Comparison, Limit, Sieve};

use crate::heavy::{fitting, heavy_rows};
use crate::{BATCH_ROWS, Block, batch_of};
use sieve::{LONG_LIST, Ordinals};

/// With more held rows, whatever a reader does once for each entry of a dictionary takes too much.
pub const MAX_CODED_ROWS: usize = 1 << 19;

/// Where a column of the result comes from. It is null if the result has no row of that side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Streamed(usize),
    Held(usize),
    /// Whether the row has a match.
    Mark,
}

/// Some rows of one side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Which {
    None,
    Matched,
    Unmatched,
    All,
}

impl Which {
    fn has(self, is_matched: bool) -> bool {
        match self {
            Self::None => false,
            Self::Matched => is_matched,
            Self::Unmatched => !is_matched,
            Self::All => true,
        }
    }
}

/// Columns, and the types in which they are wanted.
#[derive(Clone)]
pub struct Columns {
    pub origins: Vec<Origin>,
    pub schema: SchemaRef,
}

pub type Test = Arc<dyn Fn(&RecordBatch) -> Result<ArrayRef> + Send + Sync>;

pub struct Spec {
    pub streamed_keys: Vec<usize>,
    /// What else a pair of rows with equal keys needs to be a match, tested in turn.
    pub conditions: Vec<(Columns, Test)>,
    /// Sets of up to two limits that the conditions imply. A match is within all of some set.
    pub limits: Vec<Vec<Limit>>,
    /// Whether the result has a row for each match. Lone rows are then the unmatched, or none.
    pub pairs: bool,
    /// The rows of each side that the result has on their own.
    pub lone_streamed: Which,
    pub lone_held: Which,
    pub result: Columns,
}

impl Spec {
    /// Whether nothing is asked but whether each streamed row has a match.
    pub fn one_match_settles(&self) -> bool {
        !self.pairs && self.lone_held == Which::None
    }

    /// Whether nothing is asked but whether each held row has one.
    fn only_marks(&self) -> bool {
        !self.pairs && self.lone_streamed == Which::None
    }

    /// The [heavy rows](heavy_rows) of one side, by the columns that a pair copies.
    fn heavy_rows(
        &self,
        side: fn(usize) -> Origin,
        columns: &[ArrayRef],
        rows: usize,
    ) -> Option<Vec<u32>> {
        let tested = self.conditions.iter().map(|(columns, _)| columns);
        let readers = tested.chain([&self.result]);
        let is_copied = |&at: &usize| readers.clone().any(|it| it.origins.contains(&side(at)));
        let copied = (0..columns.len()).filter(is_copied).map(|at| &columns[at]);
        heavy_rows(&copied.collect::<Vec<_>>(), rows)
    }
}

/// The held rows, which all threads share.
pub struct Held {
    spec: Spec,
    columns: Vec<ArrayRef>,
    rows: usize,
    index: Index,
    /// Whether some key has many rows, which the conditions then tell apart.
    has_long_lists: bool,
    /// If so, one for each set of limits. They lose the rows of which all is known.
    sieves: Mutex<Arc<[Sieve]>>,
    /// By row, if the result depends on it.
    matched: Vec<AtomicBool>,
    /// What a copy of each row takes, if some take much.
    heavy: Option<Vec<u32>>,
}

/// The rows of one side that a result is made of.
enum Picks {
    Absent,
    /// As many as the result has, from this one on.
    From(usize),
    /// A null stands for no row.
    Each(UInt32Array),
}

impl Held {
    pub fn new(spec: Spec, columns: Vec<ArrayRef>, rows: usize, index: Index) -> Self {
        let watched = if spec.lone_held == Which::None {
            0
        } else {
            rows
        };
        let mut held = Self {
            has_long_lists: false,
            sieves: Mutex::default(),
            matched: (0..watched).map(|_| AtomicBool::new(false)).collect(),
            heavy: spec.heavy_rows(Origin::Held, &columns, rows),
            spec,
            columns,
            rows,
            index,
        };
        if !held.spec.conditions.is_empty() {
            (held.has_long_lists, *held.sieves.get_mut()) = held.new_sieves();
        }
        held
    }

    /// Whether there are long lists, and their sieves.
    fn new_sieves(&self) -> (bool, Arc<[Sieve]>) {
        let lists = Vec::from_iter(self.index.long_lists(LONG_LIST));
        let evaluate = |(columns, value): &(Columns, Test), rows: Range<usize>| {
            let picks = UInt32Array::from_iter_values(rows.start as u32..rows.end as u32);
            let picks = [Picks::Absent, Picks::Each(picks)];
            value(&self.assemble(columns, &[], &picks, None, rows.len())?)
        };
        let sieve = |limits: &Vec<Limit>| {
            Sieve::new(&lists, &Ordinals::new(limits, true, self.rows, &evaluate))
        };
        let helps = |limits: &&Vec<Limit>| !limits.is_empty() || self.spec.only_marks();
        let sets = self
            .spec
            .limits
            .iter()
            .filter(|_| !lists.is_empty())
            .filter(helps);
        (!lists.is_empty(), sets.map(sieve).collect())
    }

    /// Takes the marked rows out of the sieves, unless another thread has replaced the `old` ones.
    fn thin(&self, old: &Arc<[Sieve]>) {
        let mut sieves = self.sieves.lock();
        if Arc::ptr_eq(&sieves, old) {
            let thinned = |sieve: &Sieve| sieve.thinned(|row| !self.is_marked(row));
            *sieves = old.iter().map(thinned).collect();
        }
    }

    /// One column of all `blocks`. Text that is no key is coded if it has few values, which makes
    /// it small enough to stay cached.
    pub fn column(
        blocks: &[Arc<Block>],
        index: usize,
        data_type: &DataType,
        is_key: bool,
    ) -> Result<ArrayRef> {
        /// Every batch that takes rows from a text column counts a reference to each buffer.
        const MAX_BUFFERS: usize = 32;
        let parts = blocks.iter().map(|block| block.column(index));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let whole = match &parts[..] {
            [] => new_null_array(data_type, 0),
            _ => joined(&parts)?,
        };
        let Some(text) = whole.as_string_view_opt() else {
            return Ok(whole);
        };
        if !is_key
            && text.len() > BATCH_ROWS
            && let Some(coded) = by_few_values(text)?
        {
            return Ok(coded);
        }
        Ok(match text.data_buffers().len() > MAX_BUFFERS {
            true => Arc::new(text.gc()),
            false => whole,
        })
    }

    /// Whether the result is empty whatever is streamed.
    pub fn gives_nothing(&self) -> bool {
        self.rows == 0 && !self.spec.lone_streamed.has(false)
    }

    pub fn bytes(&self) -> usize {
        let columns = self.columns.iter().map(Array::get_array_memory_size);
        let heavy = self.heavy.as_deref().map_or(0, size_of_val);
        // One that is being thinned is there twice.
        let copies = 1 + usize::from(self.spec.only_marks());
        let sieves = copies * self.sieves.lock().iter().map(Sieve::bytes).sum::<usize>();
        columns.sum::<usize>() + self.index.bytes() + sieves + self.matched.len() + heavy
    }

    /// The held rows that the result has on their own. Only once every stream has ended.
    pub fn lone_rows(self: Arc<Self>) -> impl Iterator<Item = Result<RecordBatch>> {
        let mut first = 0;
        std::iter::from_fn(move || {
            let rest = Some(first..self.matched.len()).filter(|rest| !rest.is_empty())?;
            first += match &self.heavy {
                Some(bytes) => fitting(bytes[rest.clone()].iter().copied()),
                None => rest.len().min(BATCH_ROWS),
            };
            let is_matched = |row: usize| self.is_marked(row as u32);
            let rows = (rest.start..first).filter(|&row| self.spec.lone_held.has(is_matched(row)));
            let rows = UInt32Array::from_iter_values(rows.map(|row| row as u32));
            let marks = rows.values().iter().map(|&row| is_matched(row as usize));
            let (marks, count) = (marks.collect::<Vec<_>>().into(), rows.len());
            let picks = [Picks::Absent, Picks::Each(rows)];
            Some(self.assemble(&self.spec.result, &[], &picks, Some(marks), count))
        })
    }

    #[inline]
    fn is_marked(&self, row: u32) -> bool {
        self.matched[row as usize].load(Ordering::Relaxed)
    }

    /// Returns whether it was marked already.
    #[inline]
    fn mark(&self, row: u32) -> bool {
        // A flag that is only read stays in every core's cache.
        let flag = &self.matched[row as usize];
        let was_marked = flag.load(Ordering::Relaxed);
        if !was_marked {
            flag.store(true, Ordering::Relaxed);
        }
        was_marked
    }

    /// `picks` are of the streamed side and of the held.
    fn assemble(
        &self,
        wanted: &Columns,
        streamed: &[ArrayRef],
        picks: &[Picks; 2],
        marks: Option<BooleanArray>,
        rows: usize,
    ) -> Result<RecordBatch> {
        let mut columns = Vec::with_capacity(wanted.origins.len());
        for (origin, field) in wanted.origins.iter().zip(wanted.schema.fields()) {
            let form = field.data_type();
            let column = match (*origin, picks) {
                (Origin::Streamed(at), [Picks::From(first), _]) => match streamed[at].len() {
                    whole if whole == rows => streamed[at].clone(),
                    _ => streamed[at].slice(*first, rows),
                },
                (Origin::Streamed(at), [Picks::Each(picks), _]) => taken(&streamed[at], picks)?,
                (Origin::Held(at), [_, Picks::Each(picks)]) if self.rows > 0 => {
                    self.held_column(at, picks, form)?
                }
                (Origin::Mark, _) => Arc::new(marks.clone().ok_or_else(no_marks)?),
                _ => new_null_array(form, rows),
            };
            columns.push(in_form(&column, form)?);
        }
        batch_of(&wanted.schema, columns, rows)
    }

    /// A column that is wanted coded has the rows' numbers for its codes.
    fn held_column(&self, at: usize, picks: &UInt32Array, form: &DataType) -> Result<ArrayRef> {
        let column = &self.columns[at];
        if column.as_any_dictionary_opt().is_some() {
            return in_form(&take(column, picks, None)?, &coded_text());
        }
        let may_code = matches!(form, DataType::Dictionary(..)) && self.rows <= MAX_CODED_ROWS;
        let codes = match column.nulls().filter(|_| may_code) {
            Some(nulls) if nulls.null_count() > 0 => {
                let valid = BooleanArray::new(nulls.inner().clone(), None);
                let valid = look_up(&(Arc::new(valid) as ArrayRef), picks)?;
                let valid = valid.as_boolean().values().clone().into();
                let nulls = arrow::buffer::NullBuffer::union(Some(&valid), picks.nulls());
                UInt32Array::new(picks.values().clone(), nulls)
            }
            _ => picks.clone(),
        };
        let as_codes = may_code.then(|| coded(codes, column.clone())).flatten();
        as_codes.map_or_else(|| look_up(column, picks), Ok)
    }
}

fn coded_text() -> DataType {
    DataType::Dictionary(DataType::UInt32.into(), DataType::Utf8View.into())
}

fn taken(column: &ArrayRef, picks: &UInt32Array) -> Result<ArrayRef> {
    match column.data_type().is_primitive() {
        true => look_up(column, picks),
        false => Ok(take(column, picks, None)?),
    }
}

fn no_marks() -> Error {
    Error::internal("A join of pairs has no marks.")
}
