//! Equality and order that keep every digit of an integer, and that order strings.

use std::cmp::Ordering;

use jmespath::Variable;
use serde_json::Number;

pub(super) fn equal(a: &Variable, b: &Variable) -> bool {
    match (a, b) {
        (Variable::Number(a), Variable::Number(b)) => order_numbers(a, b).is_eq(),
        (Variable::Array(a), Variable::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b))
        }
        (Variable::Object(a), Variable::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| equal(a, b))
        }
        _ => a == b,
    }
}

/// Two numbers or two strings have an order; nothing else does.
pub(super) fn order(a: &Variable, b: &Variable) -> Option<Ordering> {
    match (a, b) {
        (Variable::Number(a), Variable::Number(b)) => Some(order_numbers(a, b)),
        (Variable::String(a), Variable::String(b)) => Some(a.cmp(b)),
        _ => None,
    }
}

/// A total order, as sorting needs: by nearest float, and among equal floats by integer.
fn order_numbers(a: &Number, b: &Number) -> Ordering {
    let key = |number: &Number| {
        // Adding zero makes -0.0 equal to 0.0.
        let float = number.as_f64().unwrap_or(f64::INFINITY) + 0.0;
        (float, number.as_i128().unwrap_or(float as i128))
    };
    let (a, b) = (key(a), key(b));
    a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))
}
