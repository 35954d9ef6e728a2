//! One pass over a parsed query that finds its faults and routes it through our functions.

use std::mem;

use jmespath::ast::Ast;
use jmespath::{Context, ErrorReason, JmespathError, Rcvar, RuntimeError, Variable};

use super::functions::{RUNTIME, WEIGH, comparison_name};
use super::{QueryError, restore_numbers};

/// The interpreter recurses once a level.
const MAX_DEPTH: usize = 100;
/// The interpreter adds the step to an `i32` index, unchecked.
const MAX_STEP: i32 = 1 << 30;
/// A literal of up to this many bytes is not worth weighing.
const SHORT_TEXT: usize = 32;

pub(super) fn harden(ast: &mut Ast) -> Result<(), QueryError> {
    visit(ast, 0)
}

fn visit(ast: &mut Ast, depth: usize) -> Result<(), QueryError> {
    if depth > MAX_DEPTH {
        return Err(QueryError(format!("the query nests or chains more than {MAX_DEPTH} steps")));
    }
    for child in children(ast) {
        visit(child, depth + 1)?;
    }
    match ast {
        Ast::Function { name, args, .. } => check_call(name, args.len())?,
        Ast::Expref { .. } => {
            return Err(QueryError(
                "`&` belongs only before an argument of sort_by, min_by, max_by or map".into(),
            ));
        }
        Ast::Slice { step: 0, .. } => return Err(QueryError("a slice's step cannot be 0".into())),
        Ast::Slice { step, .. } => *step = (*step).clamp(-MAX_STEP, MAX_STEP),
        Ast::Comparison { comparator, lhs, rhs, .. } => {
            *ast = call(comparison_name(comparator), vec![take(lhs), take(rhs)])
        }
        Ast::Literal { value, .. } => {
            restore_numbers(value);
            let is_long = value.as_string().is_some_and(|text| text.len() > SHORT_TEXT);
            if is_long || value.is_array() || value.is_object() {
                *ast = call(WEIGH, vec![take(ast)]);
            }
        }
        Ast::MultiList { .. } | Ast::MultiHash { .. } => *ast = call(WEIGH, vec![take(ast)]),
        _ => {}
    }
    Ok(())
}

/// The nodes below this one. It looks through `&` where a function takes an expression.
fn children(ast: &mut Ast) -> Vec<&mut Ast> {
    match ast {
        Ast::Comparison { lhs, rhs, .. }
        | Ast::Projection { lhs, rhs, .. }
        | Ast::And { lhs, rhs, .. }
        | Ast::Or { lhs, rhs, .. }
        | Ast::Subexpr { lhs, rhs, .. }
        | Ast::Condition { predicate: lhs, then: rhs, .. } => vec![lhs, rhs],
        Ast::Flatten { node, .. } | Ast::Not { node, .. } | Ast::ObjectValues { node, .. } => {
            vec![node]
        }
        Ast::MultiList { elements, .. } => elements.iter_mut().collect(),
        Ast::MultiHash { elements, .. } => elements.iter_mut().map(|e| &mut e.value).collect(),
        Ast::Function { name, args, .. } => {
            let takes_expression = name == "map" || name.ends_with("_by");
            let arguments = args.iter_mut().map(|argument| match (takes_expression, argument) {
                (true, Ast::Expref { ast, .. }) => ast,
                (_, argument) => argument,
            });
            arguments.collect()
        }
        Ast::Expref { .. }
        | Ast::Field { .. }
        | Ast::Identity { .. }
        | Ast::Index { .. }
        | Ast::Literal { .. }
        | Ast::Slice { .. } => Vec::new(),
    }
}

fn check_call(name: &str, arguments: usize) -> Result<(), QueryError> {
    let function = (RUNTIME.get_function(name))
        .ok_or_else(|| QueryError(format!("JMESPath has no function `{name}`")))?;
    // A function does not expose its signature, but it checks the number of its arguments first.
    let nulls = vec![Rcvar::new(Variable::Null); arguments];
    match function.evaluate(&nulls, &mut Context::new("", &RUNTIME)) {
        Err(JmespathError {
            reason:
                ErrorReason::Runtime(
                    RuntimeError::TooManyArguments { expected, .. }
                    | RuntimeError::NotEnoughArguments { expected, .. },
                ),
            ..
        }) => Err(QueryError(format!("`{name}` takes {expected} argument(s), not {arguments}"))),
        _ => Ok(()),
    }
}

fn call(name: &str, args: Vec<Ast>) -> Ast {
    Ast::Function { offset: 0, name: name.to_owned(), args }
}

fn take(ast: &mut Ast) -> Ast {
    mem::replace(ast, Ast::Identity { offset: 0 })
}
