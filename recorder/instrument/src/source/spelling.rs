//! The operators `#` and `##`, whose results depend on how tokens are spelled.
//!
//! We leave the device's macros unexpanded, for its own compiler to expand. That is too late for a
//! macro that has been through an expansion before it meets one of these operators, as `CHAR_BIT`
//! has in `QUOTE_VALUE(CHAR_BIT)`. Each such name (see [`Token::scanned`]) is therefore put to the
//! device, as the condition `defined(NAME)`. Nearly all turn out to be no macros. For the others:
//!
//! - `#` is left to the device too. Its result is a call of [`QUOTE`], which the copy defines.
//! - `##` cannot wait, as its result may be one of the program's macros or functions. The device
//!   tells us the macro's value, which has to be one word.

use super::lex::{Kind, Token, lex, spell};
use super::preprocess::Preprocessor;
use crate::Error;

/// A macro that expands its arguments and then makes a string of them.
pub(super) const QUOTE: &str = "__gprec_quote";
pub(super) const QUOTE_DEFINITION: &str = "#define __gprec_string(...) #__VA_ARGS__\n\
    #define __gprec_quote(...) __gprec_string(__VA_ARGS__)\n";

impl Preprocessor<'_> {
    pub(super) fn is_device_macro(&mut self, token: &Token) -> bool {
        token.kind == Kind::Name
            && !self.macros.contains_key(&token.text)
            && (self.conditions).holds(format!("defined({})", token.text), false)
    }

    /// The result of `#`, which stands at `operator`.
    pub(super) fn stringify(&mut self, operator: &Token, tokens: &[Token]) -> Result<Token, Error> {
        if let Some(token) = tokens.iter().find(|token| token.respelled) {
            return Err(self.unquotable(operator, token));
        }
        let (scanned, as_written): (Vec<_>, Vec<_>) =
            tokens.iter().partition(|token| token.scanned);
        let device_macros = scanned.iter().filter(|token| self.is_device_macro(token));
        let Some(&first) = device_macros.collect::<Vec<_>>().first() else {
            return Ok(operator.replaced(Kind::Quoted, &quote(tokens)));
        };
        // The device will read the text anew, and expand every macro in it.
        let text = spell(tokens);
        let reads_back = lex(text.as_bytes(), 0, &mut self.budget)?.len() == tokens.len();
        if !reads_back || as_written.iter().any(|token| self.is_device_macro(token)) {
            return Err(self.unquotable(operator, first));
        }
        Ok(Token {
            respelled: true,
            ..operator.replaced(Kind::Quoted, &format!("{QUOTE}({text})"))
        })
    }

    fn unquotable(&self, operator: &Token, token: &Token) -> Error {
        let message = format!(
            "only the driver knows what string # makes of `{}`; write that string out",
            token.text.trim_start_matches(QUOTE)
        );
        self.error(operator, &message)
    }

    /// The result of `##`.
    pub(super) fn paste(&mut self, left: &Token, right: &Token) -> Result<Token, Error> {
        let text = self.operand_text(left)? + &self.operand_text(right)?;
        match &lex(text.as_bytes(), left.place.file, &mut self.budget)?[..] {
            [one] => Ok(Token {
                respelled: one.respelled || left.respelled || right.respelled,
                ..left.replaced(one.kind, &one.text)
            }),
            _ => Err(self.error(left, &format!("## makes `{text}`, which is not one token"))),
        }
    }

    fn operand_text(&mut self, token: &Token) -> Result<String, Error> {
        if !(token.scanned && self.is_device_macro(token)) {
            return Ok(token.text.to_string());
        }
        let value = (self.conditions).word(&token.text, self.host, self.unit.options);
        value.filter(|_| !token.respelled).ok_or_else(|| {
            let message = format!(
                "only the driver knows what ## makes of its macro `{}`; write the result out",
                token.text
            );
            self.error(token, &message)
        })
    }
}

fn quote(tokens: &[Token]) -> String {
    let escape = |token: &Token| match token.kind {
        Kind::Quoted => token.replaced(
            Kind::Quoted,
            &token.text.replace('\\', "\\\\").replace('"', "\\\""),
        ),
        _ => token.clone(),
    };
    let escaped: Vec<_> = tokens.iter().map(escape).collect();
    format!("\"{}\"", spell(&escaped))
}
