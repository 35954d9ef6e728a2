//! A short list that forgets what was used longest ago.

/// Enough for every agent that shares a history, and a bound for a caller that makes a counter for each trim.
const CAPACITY: usize = 32;

pub(crate) struct Recent<T>(Vec<T>);

impl<T> Recent<T> {
    /// The item that is wanted, made if it is not there.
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

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}
