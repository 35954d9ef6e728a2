//! Checks that a store behaves as the built-in ones do.
