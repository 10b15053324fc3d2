//! The name of a function in a stack.

/// A longer name loses its template arguments, and what is still longer than the second is cut.
const SHORT_BYTES: usize = 120;
const MAX_BYTES: usize = 400;

/// Demangles a symbol, and drops what the compiler added to the name of a part or a copy of the
/// function, such as `.cold` or `.isra.0`, and the symbol's version.
pub(crate) fn function_name(symbol: &str) -> String {
    if let Ok(name) = rustc_demangle::try_demangle(symbol)
        && (symbol.starts_with("_R") || symbol.contains("17h"))
    {
        return shortened(format!("{name:#}"));
    }
    let symbol = symbol.split(['.', '@']).find(|part| !part.is_empty());
    let symbol = symbol.unwrap_or_default();
    shortened(gprec_names::demangle_name(symbol).unwrap_or_else(|| symbol.into()))
}

fn shortened(mut name: String) -> String {
    if name.len() > SHORT_BYTES {
        name = without_template_arguments(&name).unwrap_or(name);
    }
    if name.len() > MAX_BYTES {
        name.truncate(name.floor_char_boundary(MAX_BYTES));
        name.push('…');
    }
    name
}

/// Returns `None` if the brackets do not pair up, as in the name of an `operator<`.
fn without_template_arguments(name: &str) -> Option<String> {
    let (mut short, mut depth) = (String::new(), 0_usize);
    for character in name.chars() {
        match (character, depth) {
            ('<', 0) => short.push_str("<…>"),
            (_, 0) => short.push(character),
            _ => {}
        }
        match character {
            '<' => depth += 1,
            '>' => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    (depth == 0).then_some(short)
}

/// The last part of a qualified name, without template arguments.
pub(crate) fn base_name(name: &str) -> &str {
    let name = name.split('<').next().unwrap_or(name);
    name.rsplit("::").next().unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_become_names_without_parameters() {
        let long = format!("_ZN2ns1fI130{}EEvT_", "x".repeat(130));
        let cases = [
            ("main", "main"),
            ("step.isra.0", "step"),
            ("pthread_create@@GLIBC_2.34", "pthread_create"),
            ("_ZN2ns4stepEi.cold", "ns::step"),
            ("_Z5twiceIiET_S0_", "twice<int>"),
            ("_ZN3app4main17h0123456789abcdefE", "app::main"),
            (&long, "ns::f<…>"),
        ];
        for (symbol, name) in cases {
            assert_eq!(function_name(symbol), name);
        }
    }
}
