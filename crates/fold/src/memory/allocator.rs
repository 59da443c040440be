//! The allocator that keyfold is tuned for.
#![allow(unsafe_code)]

pub use mimalloc::MiMalloc as Allocator;

pub(super) fn release_free_memory() {
    // SAFETY: it may be called at any time, and only touches blocks that are free.
    unsafe { libmimalloc_sys::mi_collect(true) }
}
