//! A memory of the last few things of a kind, so that a long-lived server does not grow.

use std::collections::VecDeque;

pub struct Recent<K, V, const LIMIT: usize>(VecDeque<(K, V)>);

impl<K, V, const LIMIT: usize> Default for Recent<K, V, LIMIT> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<K, V, const LIMIT: usize> Recent<K, V, LIMIT> {
    pub fn remember(&mut self, key: K, value: V) {
        self.0.truncate(LIMIT - 1);
        self.0.push_front((key, value));
    }

    pub fn get<Q: ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: PartialEq<Q>,
    {
        self.iter()
            .find(|(known, _)| known == key)
            .map(|(_, value)| value)
    }

    /// The newest first.
    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.0.iter()
    }
}
