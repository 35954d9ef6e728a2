//! The count benchmark.

fn main() {}
