//! Page buffers that return to their thread when the last array over them is dropped, so that a
//! scan neither zeroes memory nor faults it in page after page.

use std::cell::RefCell;

use bytes::Bytes;

/// Enough for the pages that a few columns hold at a time.
const MOST_SPARE: usize = 12;
/// Writers cut pages at about 1 MiB. Rarer, larger ones are not worth keeping.
const LARGEST_SPARE: usize = 3 << 19;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Frees the buffers that this thread has kept.
pub fn release_spare_buffers() {
    SPARE.take();
}

/// `length` bytes of unspecified content.
pub(super) struct PageBuffer {
    bytes: Vec<u8>,
    length: usize,
}

impl PageBuffer {
    pub(super) fn new(length: usize) -> Self {
        // An array may keep its page for long, so a page wastes at most half its size again.
        let fits = |spare: &Vec<u8>| (length..=length + length / 2).contains(&spare.len());
        let spare = SPARE.with_borrow_mut(|spare| {
            let newest = spare.iter().rposition(fits)?;
            Some(spare.remove(newest))
        });
        // The slack lets the next, slightly longer page of the column fit too.
        let bytes = spare.unwrap_or_else(|| vec![0; length + (length / 16).min(1 << 16)]);
        Self { bytes, length }
    }

    pub(super) fn as_mut_slice(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.length]
    }

    pub(super) fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for PageBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl Drop for PageBuffer {
    fn drop(&mut self) {
        if self.bytes.len() > LARGEST_SPARE {
            return;
        }
        // A thread that is ending has no use for it.
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() == MOST_SPARE {
                spare.remove(0);
            }
            spare.push(std::mem::take(&mut self.bytes));
        });
    }
}
