//! A small least-recently-used cache, searched linearly.

/// Enough for every agent that shares a history, and a bound for a caller that makes a counter for each trim.
const CAPACITY: usize = 32;

pub(crate) struct Lru<T>(Vec<T>);

impl<T> Lru<T> {
    /// Finds the item that `wanted` accepts, or inserts one from `make`.
    pub(crate) fn get(&mut self, wanted: impl Fn(&T) -> bool, make: impl FnOnce() -> T) -> &mut T {
        match self.0.iter().position(wanted) {
            Some(found) => self.0[..=found].rotate_right(1),
            None => {
                self.0.truncate(CAPACITY - 1);
                self.0.reserve_exact(1);
                self.0.insert(0, make());
            }
        }
        &mut self.0[0]
    }
}

impl<T> Default for Lru<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}
