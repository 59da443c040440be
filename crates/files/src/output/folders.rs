//! Tells the partition folder of each row, as a small number.

use arrow::array::{Array, ArrayRef, AsArray, MAX_INLINE_VIEW_LEN, RecordBatch};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;
use keyfold_types::Result;

use super::layout::Layout;

/// The number of a folder, in the order in which they were met.
pub(super) type Folder = u32;

#[derive(Default)]
pub(super) struct Folders {
    names: Vec<String>,
    /// Values of one column that fit a word: numbers, and views of short text.
    by_word: HashMap<u128, Folder>,
    by_bytes: HashMap<Box<[u8]>, Folder>,
}

impl Folders {
    pub(super) fn name(&self, folder: Folder) -> &str {
        &self.names[folder as usize]
    }

    pub(super) fn count(&self) -> usize {
        self.names.len()
    }

    pub(super) fn of_rows(&mut self, batch: &RecordBatch, layout: &Layout) -> Result<Vec<Folder>> {
        let keys = layout.folder_columns.iter();
        let keys: Vec<_> = keys.map(|&column| batch.column(column).clone()).collect();
        let names = &mut self.names;
        let mut meet = |row| -> Result<Folder> {
            names.push(layout.folder_of(batch, row)?);
            Ok(names.len() as Folder - 1)
        };
        let mut folders = Vec::with_capacity(batch.num_rows());
        // A value may come as a word in one batch and as bytes in another. So a word only stands
        // in for its bytes, which are made when it is first met.
        let words = as_words(&keys);
        let mut rows = None;
        for row in 0..batch.num_rows() {
            let word = words.as_ref().map(|words| words[row]);
            if let Some(&folder) = word.and_then(|word| self.by_word.get(&word)) {
                folders.push(folder);
                continue;
            }
            let rows = match &mut rows {
                Some(rows) => rows,
                unmade => {
                    let fields = keys.iter().map(|k| SortField::new(k.data_type().clone()));
                    unmade.insert(RowConverter::new(fields.collect())?.convert_columns(&keys)?)
                }
            };
            let bytes = rows.row(row).data();
            let folder = match self.by_bytes.get(bytes) {
                Some(&folder) => folder,
                None => *self.by_bytes.entry(bytes.into()).or_insert(meet(row)?),
            };
            self.by_word.extend(word.map(|word| (word, folder)));
            folders.push(folder);
        }
        Ok(folders)
    }

    pub(super) fn bytes(&self) -> usize {
        /// A name and its entries in the tables.
        const FOLDER_BYTES: usize = 192;
        self.names.len() * FOLDER_BYTES
    }
}

/// Each row's values as one word, if they are one short text or a few integers.
fn as_words(keys: &[ArrayRef]) -> Option<Vec<u128>> {
    /// No view has this length, and integers leave the top bit free.
    const NULL: u128 = u128::MAX;
    let mut words = vec![0; keys.first()?.len()];
    if let [key] = keys
        && *key.data_type() == DataType::Utf8View
    {
        let views = key.as_string_view().views();
        if views.iter().any(|&view| view as u32 > MAX_INLINE_VIEW_LEN) {
            return None;
        }
        words.copy_from_slice(views);
    } else {
        let mut bits = 0;
        for key in keys {
            let (data, width) = (key.to_data(), key.data_type().primitive_width()?);
            bits += 8 * width;
            if bits >= 128 || (keys.len() > 1 && key.null_count() > 0) {
                return None;
            }
            match width {
                4 => shift_in(&mut words, data.buffer::<u32>(0)),
                8 => shift_in(&mut words, data.buffer::<u64>(0)),
                _ => return None,
            }
        }
    }
    if let Some(nulls) = keys[0].nulls() {
        let rows = words.iter_mut().zip(nulls);
        rows.for_each(|(word, is_valid)| *word = if is_valid { *word } else { NULL });
    }
    Some(words)
}

fn shift_in<T: Copy + Into<u128>>(words: &mut [u128], values: &[T]) {
    for (word, &value) in words.iter_mut().zip(values) {
        *word = *word << (8 * size_of::<T>()) | value.into();
    }
}
