//! Gives each distinct text of a column one code, whichever thread meets it first.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringViewArray, StringViewBuilder, UInt32Array};
use arrow::datatypes::DataType;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use keyfold_fold::Reservation;
use keyfold_types::Result;
use parking_lot::RwLock;

/// A view, a slot in the table and room for both to grow.
const BYTES_PER_ENTRY: usize = 48;

pub(super) struct Dictionary {
    hasher: RandomState,
    most_entries: usize,
    entries: RwLock<Entries>,
}

struct Entries {
    codes: HashTable<u32>,
    values: StringViewBuilder,
    text_bytes: usize,
    claim: Reservation,
    /// Set once a batch could not be coded. No later batch is.
    full: bool,
}

impl Dictionary {
    pub(super) fn new(claim: Reservation, most_entries: usize) -> Self {
        let entries = Entries {
            codes: HashTable::new(),
            values: StringViewBuilder::with_capacity(0),
            text_bytes: 0,
            claim,
            full: false,
        };
        Self {
            hasher: RandomState::default(),
            most_entries,
            entries: RwLock::new(entries),
        }
    }

    /// The codes of `text`, as narrow as they can be so far, unless the dictionary is full.
    pub(super) fn encode(&self, text: &StringViewArray) -> Result<Option<ArrayRef>> {
        let mut codes = vec![0; text.len()];
        let mut unknown = Vec::new();
        let entries = self.entries.read();
        if entries.full {
            return Ok(None);
        }
        for (row, value) in text.iter().enumerate() {
            let Some(value) = value else { continue };
            let hash = self.hasher.hash_one(value.as_bytes());
            match entries.find(hash, value) {
                Some(code) => codes[row] = code,
                None => unknown.push((row, hash, value)),
            }
        }
        let mut size = entries.codes.len();
        drop(entries);

        if !unknown.is_empty() {
            let mut entries = self.entries.write();
            for (row, hash, value) in unknown {
                codes[row] = match entries.find(hash, value) {
                    Some(code) => code,
                    None => entries.insert(hash, value, &self.hasher),
                };
            }
            size = entries.codes.len();
            let bytes = entries.text_bytes + size * BYTES_PER_ENTRY;
            if size > self.most_entries || !entries.claim.try_resize(bytes) {
                entries.full = true;
                return Ok(None);
            }
        }
        let codes = UInt32Array::new(codes.into(), text.nulls().cloned());
        Ok(Some(super::cast_plainly(&codes, &code_type(size))?))
    }

    /// The values by code, whether every batch was coded, and the claim that pays for the values.
    pub(super) fn finish(self) -> (ArrayRef, bool, Reservation) {
        let mut entries = self.entries.into_inner();
        let values = entries.values.finish();
        entries.claim.resize(values.get_array_memory_size());
        (Arc::new(values), !entries.full, entries.claim)
    }
}

impl Entries {
    fn find(&self, hash: u64, value: &str) -> Option<u32> {
        let is_value = |&code: &u32| self.values.get_value(code as usize) == value.as_bytes();
        self.codes.find(hash, is_value).copied()
    }

    fn insert(&mut self, hash: u64, value: &str, hasher: &RandomState) -> u32 {
        let code = self.codes.len() as u32;
        self.values.append_value(value);
        self.text_bytes += value.len();
        let rehash = |&code: &u32| hasher.hash_one(self.values.get_value(code as usize));
        self.codes.insert_unique(hash, code, rehash);
        code
    }
}

/// The narrowest type that can index `entries` values.
pub(super) fn code_type(entries: usize) -> DataType {
    match entries {
        ..=0x100 => DataType::UInt8,
        0x101..=0x1_0000 => DataType::UInt16,
        _ => DataType::UInt32,
    }
}
