//! The webhook benchmark.

fn main() {}
