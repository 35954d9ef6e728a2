//! A cap on what one evaluation may build.
//!
//! Values share their parts, so `[@,@] | [@,@] | …` doubles in size at no cost until something walks the
//! result. So every value that can grow is charged its full, unshared size when it is made.

use std::cell::Cell;

use jmespath::{JmespathError, Variable};

use super::failure;

const BASE_BYTES: usize = 16 << 20;
const BYTES_PER_INPUT_BYTE: usize = 32;
const BYTES_PER_VALUE: usize = 32;
const MAX_DEPTH: usize = 256;

thread_local! {
    // The interpreter has no way to carry a caller's state, but it never leaves the thread.
    static BYTES_LEFT: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn reset(input_bytes: usize) {
    let allowance = input_bytes.saturating_mul(BYTES_PER_INPUT_BYTE);
    BYTES_LEFT.set(allowance.saturating_add(BASE_BYTES));
}

pub(super) fn spend(bytes: usize) -> Result<(), JmespathError> {
    let left = BYTES_LEFT.get().checked_sub(bytes);
    BYTES_LEFT.set(left.ok_or_else(|| failure("it builds far more data than the reply holds"))?);
    Ok(())
}

pub(super) fn spend_on(value: &Variable) -> Result<(), JmespathError> {
    spend_at(value, 0)
}

fn spend_at(value: &Variable, depth: usize) -> Result<(), JmespathError> {
    if depth > MAX_DEPTH {
        return Err(failure("it builds data that is nested too deeply"));
    }
    spend(BYTES_PER_VALUE)?;
    match value {
        Variable::String(text) => spend(text.len()),
        Variable::Array(items) => items.iter().try_for_each(|item| spend_at(item, depth + 1)),
        Variable::Object(fields) => fields.iter().try_for_each(|(key, field)| {
            spend(key.len())?;
            spend_at(field, depth + 1)
        }),
        _ => Ok(()),
    }
}
