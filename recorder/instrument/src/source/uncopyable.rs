//! Code that would mean something else in an instrumented copy, so that we decline to count it.

use super::files::Files;
use super::outline::{Outline, is_attribute};
use crate::Error;
use rustc_hash::FxHashSet;
use std::ops::Range;

/// If the value of `word` depends on the build or the text that it stands in, says what the user
/// can write instead. A driver names each source that it is given, by a counter or a temporary
/// file, and does not tell us that name.
pub(super) fn advice_for(word: &str) -> Option<&'static str> {
    Some(match word.strip_prefix("__")? {
        "FILE__" => "name the file first, as in `#line 1 \"kernel.cl\"`",
        "BASE_FILE__" | "FILE_NAME__" | "builtin_FILE" | "builtin_FILE_NAME" => {
            "use `__FILE__` after `#line 1 \"kernel.cl\"`"
        }
        "PRETTY_FUNCTION__" | "builtin_FUNCTION" => "use `__func__`",
        "DATE__" | "TIME__" | "TIMESTAMP__" | "INCLUDE_LEVEL__" | "builtin_COLUMN" => {
            "pass the value with -D"
        }
        _ => return None,
    })
}

/// If `word` is a device macro whose body names something that a program may redefine, returns that
/// name. The program's macros are gone from the copy by the time that the device expands its own.
pub(super) fn named_by_device_macro(word: &str) -> Option<&str> {
    match word {
        "CHAR_MAX" => Some("SCHAR_MAX"),
        "CHAR_MIN" => Some("SCHAR_MIN"),
        _ => word.strip_prefix("as_"),
    }
}

/// Fails at the first word in `range` that has an [`advice_for`] it.
pub(super) fn check_values(
    unit: &Outline,
    range: Range<usize>,
    files: &Files,
) -> Result<(), Error> {
    for token in &unit.tokens[range] {
        if let Some(advice) = advice_for(&token.text) {
            let message = format!(
                "`{}` would have another value in the instrumented kernel; {advice}",
                token.text
            );
            return Err(files.error(token.place, &message));
        }
    }
    Ok(())
}

/// Checks what lies outside function bodies, where a fault may concern any kernel.
pub(super) fn check_program(units: &[Outline], files: &Files) -> Result<(), Error> {
    let defined = units.iter().flat_map(|unit| {
        let definitions = unit.declarations.iter();
        let definitions = definitions.filter(|declaration| declaration.body.is_some());
        definitions.map(|declaration| unit.text(declaration.name))
    });
    let defined: FxHashSet<_> = defined.collect();
    for unit in units {
        let mut checked = 0;
        for declaration in &unit.declarations {
            let head_end = declaration.body.unwrap_or(declaration.range.end);
            check_values(unit, checked..head_end, files)?;
            checked = declaration.range.end;

            let name = &unit.tokens[declaration.name];
            let is_defined = defined.contains(&*name.text);
            let rebinds = (declaration.range.start..head_end).any(|at| {
                let target = unit.text(at + 2).trim_matches('"');
                match unit.text(at).trim_matches('_') {
                    "asm" | "alias" | "weakref" | "ifunc" if at != declaration.name => {
                        unit.text(at + 1) == "(" && (is_defined || defined.contains(target))
                    }
                    "weak" => units.len() > 1 && is_in_attribute(unit, declaration.range.start, at),
                    _ => false,
                }
            });
            if rebinds {
                let message = format!(
                    "the linker decides which function `{}` means, so its calls cannot be \
                     counted; remove its alias, `weak` or `asm` label",
                    name.text
                );
                return Err(files.error(name.place, &message));
            }
        }
        check_values(unit, checked..unit.tokens.len(), files)?;
    }
    Ok(())
}

fn is_in_attribute(unit: &Outline, start: usize, at: usize) -> bool {
    (start..at).any(|word| is_attribute(unit.text(word)) && unit.after(word + 1) > at)
}
