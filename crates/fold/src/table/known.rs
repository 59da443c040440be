//! The group of each entry of a dictionary, so that a key is hashed once, however many rows have
//! it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, DictionaryArray};
use arrow::datatypes::UInt32Type;

use super::ABSENT;
use crate::column::same_dictionary;
use crate::cpu::{all_below, gather, passing};

/// It learns entries only from rows, so an unused entry never becomes a group.
#[derive(Default)]
pub(crate) struct KnownCodes {
    dictionary: Option<ArrayRef>,
    groups: Vec<u32>,
}

impl KnownCodes {
    /// Sets the group of each row whose code it has learnt, and returns the other rows. A null is
    /// always among those.
    pub fn recall(
        &mut self,
        key: &DictionaryArray<UInt32Type>,
        of_rows: &mut Vec<u32>,
    ) -> Vec<u32> {
        let dictionary = key.values();
        self.dictionary
            .take_if(|known| !same_dictionary(known, dictionary));
        if self.dictionary.is_none() {
            self.dictionary = Some(Arc::clone(dictionary));
            self.groups.clear();
            self.groups.resize(dictionary.len(), ABSENT);
        }
        of_rows.clear();
        if gather(&self.groups, key.keys().values(), of_rows).is_none() {
            of_rows.resize(key.len(), ABSENT);
        }
        if let Some(nulls) = key.nulls() {
            (!nulls.inner())
                .set_indices()
                .for_each(|row| of_rows[row] = ABSENT);
        }
        if all_below(of_rows, ABSENT as usize) {
            return Vec::new();
        }
        let unknown = passing(of_rows, |group| group == ABSENT);
        unknown.set_indices_u32().collect()
    }

    /// Is told the `groups` of the `rows` that it returned, and fills them in.
    pub fn learn(
        &mut self,
        key: &DictionaryArray<UInt32Type>,
        (rows, groups): (&[u32], &[u32]),
        of_rows: &mut [u32],
    ) {
        let codes = key.keys();
        for (&row, &group) in rows.iter().zip(groups) {
            of_rows[row as usize] = group;
            if codes.is_valid(row as usize) {
                self.groups[codes.value(row as usize) as usize] = group;
            }
        }
    }

    /// For when the groups are numbered anew.
    pub fn forget(&mut self) {
        self.dictionary = None;
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.groups.as_slice())
    }
}
