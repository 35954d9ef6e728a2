//! The trim benchmark.

fn main() {}
