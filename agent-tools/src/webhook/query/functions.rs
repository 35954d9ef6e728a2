//! The `jmespath` crate's functions, with replacements for those that round integers or grow without bound.

use std::cmp::Ordering;
use std::sync::LazyLock;

use jmespath::ast::Comparator;
use jmespath::functions::{ArgumentType, Function, JoinFn, Signature, ToStringFn};
use jmespath::{Context, JmespathError, Rcvar, Runtime, SearchResult, Variable};
use serde_json::Number;

use super::compare::{equal, order};
use super::{budget, failure};

/// Charges its argument to the budget and returns it. No query can spell this name.
pub(super) const WEIGH: &str = "#";

pub(super) fn comparison_name(comparator: &Comparator) -> &'static str {
    match comparator {
        Comparator::Equal => "==",
        Comparator::NotEqual => "!=",
        Comparator::LessThan => "<",
        Comparator::LessThanEqual => "<=",
        Comparator::GreaterThan => ">",
        Comparator::GreaterThanEqual => ">=",
    }
}

type Body = fn(&[Rcvar], &mut Context<'_>) -> SearchResult;

pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    use ArgumentType::{Any, Array, Expref, Number, String, TypedArray, Union};

    let mut runtime = Runtime::new();
    runtime.register_builtin_functions();
    // A body may index its arguments: the signature has checked their number.
    let mut define = |name: &str, inputs: &[ArgumentType], body: Body| {
        let signature = Signature::new(inputs.to_vec(), None);
        let function = move |args: &[Rcvar], context: &mut Context<'_>| {
            signature.validate(args, context)?;
            body(args, context)
        };
        runtime.register_function(name, Box::new(function));
    };
    let (numbers, strings) = (TypedArray(Number.into()), TypedArray(String.into()));
    let sortable = [Union(vec![numbers.clone(), strings.clone()])];
    let (numbers, pair, keyed) = ([numbers], [Any, Any], [Array, Expref]);

    define(WEIGH, &[Any], |args, _| weighed(args[0].clone()));
    define("==", &pair, |args, _| truth(equal(&args[0], &args[1])));
    define("!=", &pair, |args, _| truth(!equal(&args[0], &args[1])));
    define("<", &pair, |args, _| ordered(args, Ordering::is_lt));
    define("<=", &pair, |args, _| ordered(args, Ordering::is_le));
    define(">", &pair, |args, _| ordered(args, Ordering::is_gt));
    define(">=", &pair, |args, _| ordered(args, Ordering::is_ge));
    define("contains", &[Union(vec![String, Array]), Any], contains);
    define("sort", &sortable, sort);
    define("sort_by", &keyed, sort);
    for (suffix, inputs) in [("", &sortable[..]), ("_by", &keyed)] {
        define(&format!("min{suffix}"), inputs, |args, context| {
            extreme(args, context, Ordering::Less)
        });
        define(&format!("max{suffix}"), inputs, |args, context| {
            extreme(args, context, Ordering::Greater)
        });
    }
    define("abs", &[Number], |args, _| arithmetic(&args[0], i128::saturating_abs, f64::abs));
    define("ceil", &[Number], |args, _| arithmetic(&args[0], |whole| whole, f64::ceil));
    define("floor", &[Number], |args, _| arithmetic(&args[0], |whole| whole, f64::floor));
    define("sum", &numbers, sum);
    define("avg", &numbers, average);
    define("join", &[String, strings], join);
    define("to_number", &[Any], to_number);
    define("to_string", &[Any], |args, context| {
        budget::spend_on(&args[0])?;
        ToStringFn::new().evaluate(args, context)
    });
    runtime
});

fn weighed(value: Rcvar) -> SearchResult {
    budget::spend_on(&value)?;
    Ok(value)
}

fn truth(value: bool) -> SearchResult {
    Ok(Variable::Bool(value).into())
}

fn null() -> SearchResult {
    Ok(Variable::Null.into())
}

fn items(list: &Variable) -> &[Rcvar] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn ordered(args: &[Rcvar], holds: fn(Ordering) -> bool) -> SearchResult {
    order(&args[0], &args[1]).map_or_else(null, |ordering| truth(holds(ordering)))
}

fn contains(args: &[Rcvar], _: &mut Context<'_>) -> SearchResult {
    truth(match (&*args[0], &*args[1]) {
        (Variable::String(text), Variable::String(part)) => text.contains(part),
        (list, wanted) => items(list).iter().any(|item| equal(item, wanted)),
    })
}

/// Pairs each item of the first argument with its sort key. The key is the item itself, or the second
/// argument's result for it.
fn with_keys<'a>(
    args: &'a [Rcvar],
    context: &mut Context<'_>,
) -> Result<Vec<(Rcvar, &'a Rcvar)>, JmespathError> {
    let expression = args.get(1).and_then(|key| key.as_expref());
    let mut pairs: Vec<(Rcvar, _)> = Vec::with_capacity(items(&args[0]).len());
    for item in items(&args[0]) {
        let key = match expression {
            Some(expression) => jmespath::interpret(item, expression, context)?,
            None => item.clone(),
        };
        let first = pairs.first().map_or(&key, |(first, _)| first);
        if order(first, &key).is_none() {
            return Err(failure(&format!(
                "sort keys must be all numbers or all strings, and one is of type {}",
                key.get_type()
            )));
        }
        pairs.push((key, item));
    }
    Ok(pairs)
}

fn sort(args: &[Rcvar], context: &mut Context<'_>) -> SearchResult {
    let mut pairs = with_keys(args, context)?;
    pairs.sort_by(|(a, _), (b, _)| order(a, b).unwrap_or(Ordering::Equal));
    let sorted = pairs.into_iter().map(|(_, item)| item.clone());
    Ok(Variable::Array(sorted.collect()).into())
}

fn extreme(args: &[Rcvar], context: &mut Context<'_>, side: Ordering) -> SearchResult {
    let best = with_keys(args, context)?.into_iter().reduce(|best, next| {
        let is_better = order(&next.0, &best.0) == Some(side);
        if is_better { next } else { best }
    });
    best.map_or_else(null, |(_, item)| Ok(item.clone()))
}

fn integer(value: &Variable) -> Option<i128> {
    match value {
        Variable::Number(number) => number.as_i128(),
        _ => None,
    }
}

fn from_integer(value: i128) -> SearchResult {
    match Number::from_i128(value) {
        Some(number) => Ok(Variable::Number(number).into()),
        None => from_float(value as f64),
    }
}

/// A whole result is an integer, so that it can go on into a URL as `6` rather than `6.0`.
fn from_float(value: f64) -> SearchResult {
    const LARGEST_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    if value.fract() == 0.0 && value.abs() <= LARGEST_EXACT {
        return from_integer(value as i128);
    }
    let number = Number::from_f64(value).ok_or_else(|| failure("a number is out of range"))?;
    Ok(Variable::Number(number).into())
}

fn arithmetic(value: &Variable, whole: fn(i128) -> i128, float: fn(f64) -> f64) -> SearchResult {
    match integer(value) {
        Some(value) => from_integer(whole(value)),
        None => from_float(float(value.as_number().unwrap_or(f64::NAN))),
    }
}

fn float_sum(numbers: &[Rcvar]) -> f64 {
    let floats = numbers.iter().map(|number| number.as_number());
    floats.sum::<Option<f64>>().unwrap_or(f64::NAN)
}

fn sum(args: &[Rcvar], _: &mut Context<'_>) -> SearchResult {
    let numbers = items(&args[0]);
    let add = |total: i128, number: &Rcvar| total.checked_add(integer(number)?);
    match numbers.iter().try_fold(0, add) {
        Some(total) => from_integer(total),
        None => from_float(float_sum(numbers)),
    }
}

fn average(args: &[Rcvar], _: &mut Context<'_>) -> SearchResult {
    match items(&args[0]) {
        [] => null(),
        numbers => from_float(float_sum(numbers) / numbers.len() as f64),
    }
}

fn join(args: &[Rcvar], context: &mut Context<'_>) -> SearchResult {
    let glue_bytes = args[0].as_string().map_or(0, String::len);
    budget::spend(glue_bytes.saturating_mul(items(&args[1]).len()))?;
    budget::spend_on(&args[1])?;
    JoinFn::new().evaluate(args, context)
}

fn to_number(args: &[Rcvar], _: &mut Context<'_>) -> SearchResult {
    match &*args[0] {
        Variable::Number(_) => Ok(args[0].clone()),
        Variable::String(text) => {
            (text.trim().parse()).map_or_else(|_| null(), |n| Ok(Variable::Number(n).into()))
        }
        _ => null(),
    }
}
