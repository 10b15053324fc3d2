//! Integer constant expressions, in `#if` and in code. A part whose value is not known makes the
//! whole unknown, unless `&&`, `||` or `?:` decides without it.

use super::lex::{Kind, Token};
use crate::limits::MAX_NESTING;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Value {
    pub bits: i64,
    pub unsigned: bool,
}

impl Value {
    pub(super) fn truth(holds: bool) -> Self {
        Self {
            bits: holds.into(),
            unsigned: false,
        }
    }

    /// Whether every integer type of at least 32 bits, of its signedness, holds it alike.
    pub(super) fn is_small(self) -> bool {
        i32::try_from(self.bits).is_ok() && !(self.unsigned && self.bits < 0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Width {
    /// 64 bits, as in `#if`.
    Preprocessor,
    /// In code we do not follow types, so a result that depends on them is unknown.
    Code,
}

/// The expression's value; `None` if it is unknown, or not an integer expression at all.
pub(super) fn evaluate(
    tokens: &[Token],
    width: Width,
    value_of: &dyn Fn(&str) -> Option<Value>,
) -> Option<Value> {
    let mut parser = Parser {
        rest: tokens,
        width,
        value_of,
    };
    let value = parser.expression(0, 0).ok()?;
    value.filter(|_| parser.rest.is_empty())
}

struct NotAnExpression;
type Parsed = Result<Option<Value>, NotAnExpression>;

struct Parser<'a> {
    rest: &'a [Token],
    width: Width,
    value_of: &'a dyn Fn(&str) -> Option<Value>,
}

fn precedence(operator: &str) -> Option<u8> {
    Some(match operator {
        "?" => 0,
        "||" => 1,
        "&&" => 2,
        "|" => 3,
        "^" => 4,
        "&" => 5,
        "==" | "!=" => 6,
        "<" | ">" | "<=" | ">=" => 7,
        "<<" | ">>" => 8,
        "+" | "-" => 9,
        "*" | "/" | "%" => 10,
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Result<&'a Token, NotAnExpression> {
        self.rest.split_off_first().ok_or(NotAnExpression)
    }

    fn expect(&mut self, text: &str) -> Result<(), NotAnExpression> {
        self.next()?.is(text).then_some(()).ok_or(NotAnExpression)
    }

    fn expression(&mut self, loosest: u8, depth: usize) -> Parsed {
        let mut left = self.operand(depth + 1)?;
        while let Some(operator) = self.rest.first()
            && let Some(binds) = precedence(&operator.text).filter(|&binds| binds >= loosest)
        {
            self.next()?;
            left = if operator.is("?") {
                let yes = self.expression(0, depth + 1)?;
                self.expect(":")?;
                let no = self.expression(0, depth + 1)?;
                left.zip(yes.zip(no)).map(|(test, (yes, no))| Value {
                    bits: if test.bits != 0 { yes.bits } else { no.bits },
                    unsigned: yes.unsigned || no.unsigned,
                })
            } else {
                let right = self.expression(binds + 1, depth + 1)?;
                apply(&operator.text, left, right, self.width)
            };
            left = self.checked(left);
        }
        Ok(left)
    }

    fn operand(&mut self, depth: usize) -> Parsed {
        if depth > MAX_NESTING {
            return Err(NotAnExpression);
        }
        let token = self.next()?;
        let value = match (token.kind, &*token.text) {
            (Kind::Number, text) => integer(text),
            // The device knows whether `char` is signed.
            (Kind::Quoted, _) => None,
            (Kind::Name, name) => (self.value_of)(name),
            (_, "(") => {
                let value = self.expression(0, depth)?;
                self.expect(")")?;
                value
            }
            (_, "+") => self.operand(depth + 1)?,
            (_, "-") => self.operand(depth + 1)?.map(|v| Value {
                bits: v.bits.wrapping_neg(),
                ..v
            }),
            (_, "~") => self
                .operand(depth + 1)?
                .map(|v| Value { bits: !v.bits, ..v }),
            (_, "!") => self.operand(depth + 1)?.map(|v| Value::truth(v.bits == 0)),
            _ => return Err(NotAnExpression),
        };
        Ok(self.checked(value))
    }

    fn checked(&self, value: Option<Value>) -> Option<Value> {
        value.filter(|value| self.width == Width::Preprocessor || value.is_small())
    }
}

pub(super) fn apply(
    operator: &str,
    left: Option<Value>,
    right: Option<Value>,
    width: Width,
) -> Option<Value> {
    if let "&&" | "||" = operator {
        let decisive = operator == "||";
        let sides = [left, right].map(|side| side.map(|value| value.bits != 0));
        if sides.contains(&Some(decisive)) {
            return Some(Value::truth(decisive));
        }
        return left.and(right).map(|_| Value::truth(!decisive));
    }
    let (left, right) = (left?, right?);
    let is_shift = matches!(operator, "<<" | ">>");
    let unsigned = left.unsigned || (right.unsigned && !is_shift);
    let widen = |bits: i64| {
        if unsigned {
            i128::from(bits as u64)
        } else {
            i128::from(bits)
        }
    };
    let (a, b) = (widen(left.bits), widen(right.bits));
    let shift_limit = if width == Width::Code { 32 } else { 64 };
    if (is_shift && !(0..shift_limit).contains(&b))
        || (width == Width::Code && unsigned && (left.bits < 0 || right.bits < 0))
    {
        return None;
    }
    let wide = match operator {
        "==" => return Some(Value::truth(a == b)),
        "!=" => return Some(Value::truth(a != b)),
        "<" => return Some(Value::truth(a < b)),
        ">" => return Some(Value::truth(a > b)),
        "<=" => return Some(Value::truth(a <= b)),
        ">=" => return Some(Value::truth(a >= b)),
        "|" => a | b,
        "^" => a ^ b,
        "&" => a & b,
        "<<" => a << b,
        ">>" => a >> b,
        "+" => a + b,
        "-" => a - b,
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b)?,
        "%" => a.checked_rem(b)?,
        _ => return None,
    };
    Some(Value {
        bits: wide as i64,
        unsigned,
    })
}

fn integer(text: &str) -> Option<Value> {
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L']);
    let (radix, body) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', b'b' | b'B', ..] => (2, &digits[2..]),
        [b'0', ..] => (8, digits),
        _ => (10, digits),
    };
    let bits = u64::from_str_radix(body, radix).ok()? as i64;
    Some(Value {
        bits,
        unsigned: bits < 0 || text[digits.len()..].contains(['u', 'U']),
    })
}
