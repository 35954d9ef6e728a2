//! The run benchmark.

fn main() {}
