//! A bounded map for keys that callers choose.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub(crate) const CAPACITY: usize = 4096;

/// Evicts the least recently written entries when it is full.
#[derive(Debug)]
pub(crate) struct BoundedMap<K, V>(BTreeMap<K, (Instant, V)>);

impl<K, V> Default for BoundedMap<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord + Clone, V: Default> BoundedMap<K, V> {
    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key).map(|(_, value)| value)
    }

    /// Does not count as a write.
    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.0.get_mut(key).map(|(_, value)| value)
    }

    /// Returns the entry for writing, after inserting a default if there is none.
    pub(crate) fn upsert(&mut self, key: K, now: Instant) -> &mut V {
        if self.0.len() >= CAPACITY {
            for key in select_lowest_quarter(self.0.iter().map(|(key, (written_at, _))| (*written_at, key))) {
                self.0.remove(&key);
            }
        }
        let (written_at, value) = self.0.entry(key).or_insert_with(|| (now, V::default()));
        *written_at = now;
        value
    }

    pub(crate) fn remove(&mut self, key: &K) {
        self.0.remove(key);
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        self.0.retain(|key, (_, value)| keep(key, value));
    }

    pub(crate) fn remove_older_than(&mut self, age: Duration, now: Instant) {
        self.0.retain(|_, (written_at, _)| now.saturating_duration_since(*written_at) < age);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Returns the keys of lowest rank. Evicting many at once keeps the amortized cost of an insertion low.
pub(crate) fn select_lowest_quarter<'a, R: Ord, K: Ord + Clone + 'a>(
    ranked: impl Iterator<Item = (R, &'a K)>,
) -> Vec<K> {
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_unstable();
    ranked[..ranked.len() / 4].iter().map(|(_, key)| K::clone(key)).collect()
}
