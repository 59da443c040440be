//! Work on threads of its own: reading footers, inferring schemas, and encoding a lone file.

use std::sync::atomic::{AtomicUsize, Ordering};

use keyfold_types::{Error, Result};

/// Enough files to keep the threads busy, and few enough that wide tables' footers fit in memory.
pub(crate) const FOOTERS_AT_ONCE: usize = 128;

/// `work` on each item, in order, on up to `threads` threads. An error stops them all.
pub(crate) fn map<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let drain = || {
        let mut done = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else {
                return done;
            };
            let result = work(item);
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            done.push((index, result));
        }
    };
    let mut done = std::thread::scope(|scope| -> Result<_> {
        let others: Vec<_> = (1..threads.min(items.len()))
            .map(|_| scope.spawn(drain))
            .collect();
        let mut done = drain();
        for other in others {
            let theirs = other.join();
            done.extend(
                theirs.map_err(|_| Error::internal("A thread that worked on a file panicked."))?,
            );
        }
        Ok(done)
    })?;
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
