//! Constants, and the names of types.

use anyhow::{Context, Result, ensure};
use polars_core::prelude::AnyValue;
use sqlparser::ast::{self, DataType, ExactNumberInfo};

use crate::sql::functions::Target;
use crate::sql::typed::{MAX_DIGITS, SqlType, Typed};
use crate::sql::unsupported;

pub(super) fn literal(value: &ast::Value) -> Result<Typed> {
    match value {
        ast::Value::Null => Ok(Typed::null(SqlType::Null)),
        ast::Value::Boolean(truth) => Ok(Typed::literal((*truth).into(), SqlType::Bool)),
        ast::Value::SingleQuotedString(text) => Ok(Typed::text(text)),
        ast::Value::Number(digits, false) => number(&digits.replace('_', "")),
        ast::Value::HexStringLiteral(digits) => match u64::from_str_radix(digits, 16) {
            Ok(value) => number(&value.to_string()),
            Err(_) => Err(unsupported(
                format!("the constant 0x{digits}"),
                "keep to 64 bits",
            )),
        },
        other => Err(unsupported(
            format!("the constant {other}"),
            "write a number, or a text in 'quotes'",
        )),
    }
}

/// A number with a point is a decimal, and one with an exponent or too many digits is a float.
fn number(text: &str) -> Result<Typed> {
    let (whole, part) = text.split_once('.').unwrap_or((text, ""));
    let is_short = whole.len() + part.len() <= MAX_DIGITS.into();
    let Some(digits) = format!("{whole}{part}")
        .parse::<i128>()
        .ok()
        .filter(|_| is_short)
    else {
        let float = text
            .parse()
            .ok()
            .with_context(|| format!("{text} is not a number"))?;
        return Ok(Typed::float(float));
    };
    let of = match i64::try_from(digits) {
        _ if text.contains('.') => SqlType::Decimal(part.len() as u8),
        Ok(number) => return Ok(Typed::int(number)),
        Err(_) => SqlType::Huge,
    };
    Ok(Typed::literal(AnyValue::Int128(digits), of))
}

pub(super) fn target(name: &DataType) -> Result<Target> {
    use DataType::*;
    let bits = |bits: u32| Target {
        of: SqlType::Int,
        range: -(1 << (bits - 1))..=(1 << (bits - 1)) - 1,
    };
    Ok(match name {
        Boolean | Bool => Target::whole(SqlType::Bool),
        TinyInt(None) => bits(8),
        SmallInt(None) | Int2(None) | Int16 => bits(16),
        Int(None) | Integer(None) | Int4(None) | Int32 => bits(32),
        BigInt(None) | Int8(None) | Int64 => Target::whole(SqlType::Int),
        UBigInt | UInt64 => Target::whole(SqlType::Address),
        HugeInt | Int128 => Target::whole(SqlType::Huge),
        Float(ExactNumberInfo::None)
        | Double(ExactNumberInfo::None)
        | Real
        | DoublePrecision
        | Float8 => Target::whole(SqlType::Float),
        Varchar(_) | Text | String(None) | Char(None) => Target::whole(SqlType::Text),
        Decimal(size) | Numeric(size) => {
            let (digits, scale) = match *size {
                ExactNumberInfo::None => (18, 3),
                ExactNumberInfo::Precision(digits) => (digits, 0),
                ExactNumberInfo::PrecisionAndScale(digits, scale) => (digits, scale as u64),
            };
            ensure!(
                (1..=MAX_DIGITS.into()).contains(&digits) && scale <= digits,
                "a DECIMAL has 1 to {MAX_DIGITS} digits, and no more than those after the point"
            );
            Target::decimal(digits as u8, scale as u8)
        }
        other => {
            let way_round = "use BIGINT, DOUBLE, DECIMAL, VARCHAR or BOOLEAN";
            return Err(unsupported(format!("the type {other}"), way_round));
        }
    })
}
