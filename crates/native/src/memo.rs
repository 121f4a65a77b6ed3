//! Constants that a model computes when it first needs them.

use std::sync::{Arc, PoisonError, RwLock};

/// A few values, each kept under its key for as long as the model lives.
pub(crate) struct Memo<K, V> {
    entries: RwLock<Vec<(K, Arc<V>)>>,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self { entries: RwLock::default() }
    }
}

impl<K: Clone + PartialEq, V> Memo<K, V> {
    /// The value for `key`, which `compute` gives if there is none yet.
    ///
    /// No lock is held meanwhile, because a thread that waits inside a kernel takes up other passes,
    /// which may ask for the same key. Of values that are computed together, the first is kept.
    pub fn get(&self, key: &K, compute: impl FnOnce() -> V) -> Arc<V> {
        let find = |entries: &[(K, Arc<V>)]| {
            entries.iter().find(|(known, _)| known == key).map(|(_, value)| value.clone())
        };
        let known = find(&self.entries.read().unwrap_or_else(PoisonError::into_inner));
        known.unwrap_or_else(|| {
            let value = Arc::new(compute());
            let mut entries = self.entries.write().unwrap_or_else(PoisonError::into_inner);
            find(&entries).unwrap_or_else(|| {
                entries.push((key.clone(), value.clone()));
                value
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_computed_once_and_may_be_asked_for_meanwhile() {
        let memo = Memo::default();
        assert_eq!(*memo.get(&'a', || *memo.get(&'a', || 1) + 10), 1);
        assert_eq!(*memo.get(&'b', || 2), 2);
        assert_eq!(*memo.get(&'a', || unreachable!()), 1);
    }
}
