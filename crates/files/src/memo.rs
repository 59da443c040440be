//! Remembers what was learned from files. A Connect client has its plan resolved again for every
//! action, and should not pay for the same footer or the same inference each time.

use std::collections::HashMap;
use std::hash::Hash;

use keyfold_types::Result;
use parking_lot::Mutex;

pub(crate) struct Memo<K, V> {
    /// The entries and their weight in bytes.
    kept: Mutex<(HashMap<K, V>, usize)>,
    capacity: usize,
}

impl<K: Eq + Hash + Clone, V: Clone> Memo<K, V> {
    /// Forgets everything whenever the entries outgrow `capacity` bytes.
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            kept: Mutex::default(),
            capacity,
        }
    }

    /// `learn` gives the value and its weight. It runs without the lock.
    pub(crate) fn recall(&self, key: &K, learn: impl FnOnce() -> Result<(V, usize)>) -> Result<V> {
        if let Some(value) = self.kept.lock().0.get(key) {
            return Ok(value.clone());
        }
        let (value, weight) = learn()?;
        let mut kept = self.kept.lock();
        if kept.1 + weight > self.capacity {
            *kept = Default::default();
        }
        kept.0.insert(key.clone(), value.clone());
        kept.1 += weight;
        Ok(value)
    }
}
