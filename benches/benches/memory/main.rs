//! The memory benchmark.

fn main() {}
