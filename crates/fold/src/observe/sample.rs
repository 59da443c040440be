//! Finds the heaviest keys of a stream of rows, from a sample and in bounded memory.
//!
//! The rows are cut into stretches, and one random row stands for each. So keys that come in runs
//! or in turns are judged fairly. Stretches grow with the rows seen, which keeps the sample to a
//! few thousand rows however long the input is. The keys of a very short input are just copied,
//! which costs less, and are all counted if anybody asks.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, BooleanArray, StringViewArray,
    UInt32Array, downcast_integer_array, downcast_primitive_array, make_array, new_null_array,
};
use arrow::buffer::Buffer;
use arrow::datatypes::{ArrowNativeType, DataType, ToByteSlice};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use foldhash::HashMap;
use foldhash::fast::FixedState;
use keyfold_types::Result;
use smallvec::SmallVec;

use crate::column::{canonical, detach, look_up};
use crate::key::mix;

/// The rows that are sampled each time the input grows by a factor of e. The share of a key is then
/// known to about two points, or to under one with the larger number.
const QUICK_SAMPLES: u64 = 256;
const CAREFUL_SAMPLES: u64 = 2048;
const LONGEST_STRETCH: u64 = 1 << 15;

/// The first rows are copied while they are within both of these.
const FEW_ROWS: u64 = 2048;
const FEW_BYTES: usize = 48 << 10;

/// The table is cut down to its heaviest quarter when it has this many keys.
const MOST_KEYS: usize = 448;
const REPORTED_KEYS: usize = 16;

/// A key that a sample met less often may be as rare as any other.
const LEAST_HITS: u32 = 4;

/// A longer value is shown cut short. Its length, or [`NULL`], stands before it in one byte.
const VALUE_BYTES: usize = 200;
const NULL: u8 = u8::MAX;

pub(super) struct Sample {
    types: Vec<DataType>,
    /// The types in which the values were read.
    stored: Vec<DataType>,
    /// The next row to look at, and the stretch that it stands for.
    next: u64,
    stretch: Range<u64>,
    counts: HashMap<u64, Count>,
    key: Vec<u8>,
    /// The keys of all the batches so far, unless any has been looked at.
    copied: Vec<(Vec<ArrayRef>, Range<u64>)>,
}

struct Count {
    key: SmallVec<[u8; 24]>,
    rows: u64,
    hits: u32,
}

impl Sample {
    pub fn new(types: Vec<DataType>) -> Self {
        Self {
            types,
            stored: Vec::new(),
            next: 0,
            stretch: 0..0,
            counts: HashMap::default(),
            key: Vec::new(),
            copied: Vec::new(),
        }
    }

    /// Takes the `rows` rows that follow the `first` ones.
    pub fn take<'a>(
        &mut self,
        keys: impl Iterator<Item = &'a ArrayRef> + Clone,
        first: u64,
        rows: usize,
        careful: bool,
    ) {
        let end = first + rows as u64;
        if self.next >= end || self.types.is_empty() {
            return;
        }
        if rows == 0
            || end <= FEW_ROWS && self.stored.is_empty() && self.keep(keys.clone(), first..end)
        {
            return;
        }
        let samples = [QUICK_SAMPLES, CAREFUL_SAMPLES][usize::from(careful)];
        let length = (end.isqrt() / 2)
            .max(end / samples)
            .clamp(1, LONGEST_STRETCH);
        for (copied, rows) in std::mem::take(&mut self.copied) {
            self.look_at(copied.iter(), rows, length);
        }
        self.look_at(keys, first..end, length);
    }

    /// Copies the keys of `rows`. False if that has come to take too much.
    fn keep<'a>(&mut self, keys: impl Iterator<Item = &'a ArrayRef>, rows: Range<u64>) -> bool {
        let Ok(copies) = keys.map(copy).collect::<Result<Vec<_>>>() else {
            return false;
        };
        let all = self.copied.iter().flat_map(|(keys, _)| keys).chain(&copies);
        let fits = all.map(|keys| keys.get_buffer_memory_size()).sum::<usize>() <= FEW_BYTES;
        self.copied.extend(fits.then_some((copies, rows)));
        fits
    }

    /// `length` is that of the stretches that begin among `rows`.
    fn look_at<'a>(
        &mut self,
        keys: impl Iterator<Item = &'a ArrayRef> + Clone,
        rows: Range<u64>,
        length: u64,
    ) {
        if self.stored.is_empty() {
            self.stored = keys
                .clone()
                .map(|key| stored_type(key.data_type()))
                .collect();
            self.advance(length);
        }
        while self.next < rows.end {
            self.count(keys.clone(), (self.next - rows.start) as usize);
            self.advance(length);
        }
    }

    fn advance(&mut self, length: u64) {
        let start = self.stretch.end;
        self.stretch = start..start + length;
        self.next = start + (((mix(mix(start)) >> 32) * length) >> 32);
    }

    fn count<'a>(&mut self, keys: impl Iterator<Item = &'a ArrayRef>, row: usize) {
        let mut hasher = FixedState::default().build_hasher();
        self.key.clear();
        for column in keys {
            let is_valid = with_value(column.as_ref(), row, &mut |value| {
                let (shown, rest) = value.split_at(value.len().min(VALUE_BYTES));
                self.key.push(shown.len() as u8);
                self.key.extend_from_slice(shown);
                if !rest.is_empty() {
                    hasher.write(rest);
                }
            });
            if !is_valid {
                self.key.push(NULL);
            }
        }
        hasher.write(&self.key);
        if self.counts.len() == MOST_KEYS {
            self.keep_heaviest(MOST_KEYS / 4);
        }
        let count = self.counts.entry(hasher.finish()).or_insert_with(|| Count {
            key: SmallVec::from_slice(&self.key),
            rows: 0,
            hits: 0,
        });
        count.rows += self.stretch.end - self.stretch.start;
        count.hits += 1;
    }

    fn keep_heaviest(&mut self, keys: usize) {
        // Later rows stand for more, so a key that was met often goes before one that was met late.
        let rank = |(&hash, count): (&u64, &Count)| Reverse((count.hits > 1, count.rows, hash));
        let mut ranks: Vec<_> = self.counts.iter().map(rank).collect();
        let bar = *ranks.select_nth_unstable(keys).1;
        self.counts.retain(|hash, count| rank((hash, count)) < bar);
    }

    pub fn close(&mut self) {
        if self.counts.len() > MOST_KEYS / 4 {
            self.keep_heaviest(MOST_KEYS / 4);
            self.counts.shrink_to_fit();
        }
    }

    /// `rows` is how many there were in all.
    pub fn heavy_keys(&self, rows: u64) -> Vec<(String, u64)> {
        if !self.copied.is_empty() {
            let mut all = Self::new(self.types.clone());
            for (copied, rows) in &self.copied {
                all.look_at(copied.iter(), rows.clone(), 1);
            }
            return all.heavy_keys(rows);
        }
        let is_sure =
            |count: &&Count| count.hits >= LEAST_HITS || count.rows == u64::from(count.hits);
        let mut heavy: Vec<&Count> = self.counts.values().filter(is_sure).collect();
        heavy.sort_unstable_by_key(|count| (Reverse(count.rows), &count.key));
        let scale = rows as f64 / self.stretch.start.max(1) as f64;
        let named = heavy.iter().take(REPORTED_KEYS).filter_map(|count| {
            let text = key_text(&self.columns(&count.key).ok()?).ok()?;
            Some((text, (count.rows as f64 * scale).round() as u64))
        });
        named.collect()
    }

    /// One key as columns of one row.
    fn columns(&self, mut key: &[u8]) -> Result<Vec<ArrayRef>> {
        let column = |(stored, data_type): (&DataType, &DataType)| -> Result<ArrayRef> {
            let length = key.split_off_first().filter(|&&length| length != NULL);
            let Some(value) = length.and_then(|&length| key.split_off(..length as usize)) else {
                return Ok(new_null_array(&DataType::Boolean, 1));
            };
            Ok(match stored {
                DataType::Boolean => Arc::new(BooleanArray::from(vec![value == [1]])),
                DataType::BinaryView => Arc::new(BinaryViewArray::from_iter_values([value])),
                _ if stored.is_primitive() => {
                    let data = ArrayData::builder(stored.clone()).len(1);
                    let data = data.add_buffer(Buffer::from_slice_ref(value)).build()?;
                    canonical(&make_array(data), data_type)?
                }
                _ => Arc::new(StringViewArray::from_iter_values([
                    String::from_utf8_lossy(value),
                ])),
            })
        };
        self.stored.iter().zip(&self.types).map(column).collect()
    }
}

/// A column that keeps nothing else alive.
fn copy(column: &ArrayRef) -> Result<ArrayRef> {
    let has_views = matches!(
        column.data_type(),
        DataType::Utf8View | DataType::BinaryView
    );
    match column.as_any_dictionary_opt() {
        Some(coded) => detach(&look_up(coded.values(), coded.keys())?),
        // Arrow shares the views of text that is all inline, unless it is made to pick among them.
        None if has_views => {
            let rows = UInt32Array::from_iter_values(0..column.len() as u32);
            detach(&look_up(column, &rows)?)
        }
        None => detach(column),
    }
}

fn stored_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, entries) => stored_type(entries),
        other => other.clone(),
    }
}

/// Shows `visit` the bytes of a value, which are its text if it is nested. False for a null.
fn with_value(column: &dyn Array, row: usize, visit: &mut impl FnMut(&[u8])) -> bool {
    if column.is_null(row) {
        return false;
    }
    downcast_primitive_array!(
        column => visit(column.value(row).to_byte_slice()),
        DataType::Utf8View => visit(column.as_string_view().value(row).as_bytes()),
        DataType::BinaryView => visit(column.as_binary_view().value(row)),
        DataType::Boolean => visit(&[column.as_boolean().value(row).into()]),
        DataType::Dictionary(..) => {
            let coded = column.as_any_dictionary();
            let codes = coded.keys();
            return downcast_integer_array!(
                codes => with_value(coded.values(), codes.value(row).as_usize(), visit),
                _ => false,
            );
        }
        DataType::Null => return false,
        _ => visit(key_text(&[column.slice(row, 1)]).unwrap_or_default().as_bytes()),
    );
    true
}

/// The key in the first row of `columns`, as errors and profiles name it.
pub(crate) fn key_text(columns: &[ArrayRef]) -> Result<String> {
    let options = FormatOptions::new().with_null("NULL");
    let text = |column: &ArrayRef| {
        let formatter = ArrayFormatter::try_new(column, &options)?;
        let text = formatter.value(0).try_to_string()?;
        Ok(text.chars().take(VALUE_BYTES).collect())
    };
    let texts: Vec<String> = columns.iter().map(text).collect::<Result<_>>()?;
    Ok(texts.join(", "))
}
