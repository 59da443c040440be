//! States of any length, one for each group, with a running count of the memory that they take.

use std::ops::Deref;

/// A state's value of any length. Most are short enough to need no allocation.
pub(super) type Cell = smallvec::SmallVec<[u8; 16]>;

/// A state whose default is that of no rows, and has allocated nothing.
pub(super) trait Allocating: Default {
    fn heap_bytes(&self) -> usize;
}

impl Allocating for Cell {
    fn heap_bytes(&self) -> usize {
        if self.spilled() { self.capacity() } else { 0 }
    }
}

#[derive(Default)]
pub(super) struct Cells<T = Cell> {
    states: Vec<T>,
    heap: usize,
}

impl<T: Allocating> Cells<T> {
    /// Makes room for `count` groups, if there are fewer.
    pub fn grow(&mut self, count: usize) {
        self.states
            .resize_with(count.max(self.states.len()), T::default);
    }

    #[inline(always)]
    pub fn change<R>(&mut self, group: usize, change: impl FnOnce(&mut T) -> R) -> R {
        let state = &mut self.states[group];
        self.heap -= state.heap_bytes();
        let outcome = change(state);
        self.heap += state.heap_bytes();
        outcome
    }

    pub fn clear(&mut self) {
        self.states.clear();
        self.heap = 0;
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.states.as_slice()) + self.heap
    }
}

impl Cells {
    /// For a change that keeps the length, and so has nothing to count.
    #[inline(always)]
    pub fn in_place(&mut self, group: usize) -> &mut [u8] {
        &mut self.states[group]
    }

    pub fn overwrite(&mut self, group: usize, bytes: &[u8]) {
        self.change(group, |cell| {
            cell.clear();
            cell.reserve_exact(bytes.len());
            cell.extend_from_slice(bytes);
        });
    }
}

impl<T> Deref for Cells<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.states
    }
}
