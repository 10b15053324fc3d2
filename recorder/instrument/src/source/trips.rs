//! `for` loops whose trip count the source states, and which therefore need no counter.
//!
//! Tuned kernels are mostly such loops, and the compiler unrolls them. Anything doubtful is simply
//! counted.

use super::eval::{Value, Width, apply, evaluate};
use super::lex::Token;
use super::outline::Outline;

/// A longer loop pays for its counter.
const MAX_TRIPS: i64 = 1024;
/// How many tokens of a body are searched for ways out of it.
const MAX_BODY: usize = 20_000;

/// The token indices of `for (`, its two `;`, and its `)`.
pub(super) struct Header {
    pub open: usize,
    pub first: usize,
    pub second: usize,
    pub close: usize,
}

/// The number of iterations for each entry. The function must have no `goto`. `fuel` bounds the
/// tokens looked at over all the loops of a program.
pub(super) fn constant_trips(unit: &Outline, header: &Header, fuel: &mut usize) -> Option<i64> {
    let start = &unit.tokens[header.open + 1..header.first];
    let test = &unit.tokens[header.first + 1..header.second];
    let step = &unit.tokens[header.second + 1..header.close];
    let equals = start.iter().position(|token| token.is("="))?;
    let (variable, type_words) = start[..equals].split_last()?;
    let type_words: Vec<_> = type_words.iter().map(|token| &*token.text).collect();
    let unsigned = match type_words[..] {
        ["int" | "long"] => false,
        ["uint" | "ulong" | "size_t" | "unsigned"] | ["unsigned", "int" | "long"] => true,
        _ => return None,
    };
    let stored = |value: Value| Some(Value { unsigned, ..value }).filter(|value| value.is_small());
    let mut value = stored(evaluate(&start[equals + 1..], Width::Code, &|_| None)?)?;
    for trips in 0..=MAX_TRIPS {
        *fuel = fuel.checked_sub(test.len() + step.len())?;
        let value_of = |name: &str| variable.is(name).then_some(value);
        if evaluate(test, Width::Code, &value_of)?.bits == 0 {
            return runs_undisturbed(unit, header.close + 1, &variable.text, fuel).then_some(trips);
        }
        value = stored(stepped(step, &variable.text, value)?)?;
    }
    None
}

fn stepped(step: &[Token], variable: &str, value: Value) -> Option<Value> {
    let (operator, amount) = match step {
        [name, operator] | [operator, name] if name.is(variable) => match &*operator.text {
            "++" => ("+", Value::truth(true)),
            "--" => ("-", Value::truth(true)),
            _ => return None,
        },
        [name, assign, amount @ ..] if name.is(variable) && assigns(&assign.text) => {
            let amount = evaluate(amount, Width::Code, &|name| {
                (name == variable).then_some(value)
            })?;
            match assign.text.strip_suffix('=')? {
                "" => return Some(amount),
                operator => (operator, amount),
            }
        }
        _ => return None,
    };
    apply(operator, Some(value), Some(amount), Width::Code)
}

fn assigns(operator: &str) -> bool {
    matches!(operator, "++" | "--")
        || (operator.ends_with('=') && !matches!(operator, "==" | "!=" | "<=" | ">="))
}

/// Whether the body that starts at `body` cannot leave the loop, be jumped into, or change
/// `variable`.
fn runs_undisturbed(unit: &Outline, body: usize, variable: &str, fuel: &mut usize) -> bool {
    // Without braces this may overshoot the body's end, which errs on the safe side.
    let mut end = body;
    for at in unit.level(body).take(MAX_BODY) {
        end = unit.after(at);
        let ends = unit.text(at) == ";" && !matches!(unit.text(end), "else" | "while");
        if ends || unit.text(body) == "{" {
            break;
        }
    }
    *fuel = fuel.saturating_sub(end - body);
    let disturbs = |at: usize| match unit.text(at) {
        "break" | "return" | "case" | "default" | "asm" | "__asm" | "__asm__" => true,
        "_Generic" | "__builtin_choose_expr" => true,
        name if name == variable => {
            let before = (body..at)
                .rev()
                .map(|at| unit.text(at))
                .find(|&text| text != "(");
            let after = (at + 1..end)
                .map(|at| unit.text(at))
                .find(|&text| text != ")");
            matches!(before, Some("&" | "++" | "--")) || after.is_some_and(assigns)
        }
        _ => false,
    };
    *fuel > 0 && end - body < MAX_BODY && !(body..end).any(disturbs)
}
