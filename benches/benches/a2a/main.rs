//! The a2a benchmark.

fn main() {}
