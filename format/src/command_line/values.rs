//! The values that cannot be credentials.
//!
//! Such a value is one of so few that it would protect nothing: a small or round number, or a word
//! of our vocabulary. Or else its place or its form says what it is: a count after `--steps`, a name
//! after `--model`, a path. Even those are shown only if they read as words and not as random text.

use super::vocabulary::{self, Purpose};

const MAX_LIST_ITEMS: usize = 16;
const MAX_PLAIN_BYTES: usize = 256;

pub(super) fn is_harmless(value: &str, purpose: Purpose) -> bool {
    let is_item = |item: &str| match purpose {
        Purpose::Quantity => is_number(item) && item.len() <= 10 || is_small_number(item),
        _ => is_small_number(item),
    };
    let items = || value.split([',', 'x']);
    let is_named = match purpose {
        Purpose::Name => true,
        Purpose::Path => value.contains('/'),
        _ => false,
    };
    items().count() <= MAX_LIST_ITEMS && items().all(is_item)
        || is_common_word(value)
        || (is_named || is_path(value)) && is_plain(value)
}

/// The digits of a decimal number such as `-1`, `0.5` or `3e-4`, without those of its exponent.
fn mantissa(text: &str) -> Option<&str> {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let text = text.strip_prefix('-').unwrap_or(text);
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent = exponent.strip_prefix(['-', '+']).unwrap_or(exponent);
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let has_digits = whole.len() + fraction.len() > 0 && (1..=2).contains(&exponent.len());
    (has_digits && [whole, fraction, exponent].into_iter().all(is_digits)).then_some(mantissa)
}

pub(super) fn is_number(text: &str) -> bool {
    mantissa(text).is_some()
}

/// A number of three significant digits at most, or a power of two. It may have a unit.
pub(super) fn is_small_number(text: &str) -> bool {
    let number =
        text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic() || letter == '%');
    let unit = &text[number.len()..];
    let Some(digits) = mantissa(number).filter(|_| unit.is_empty() || vocabulary::is_unit(unit))
    else {
        return false;
    };
    // A PIN may have a zero in front, and a quantity has none.
    let is_padded = digits.len() > 2 && digits.starts_with('0') && !digits.starts_with("0.");
    let significant = digits.replace('.', "").trim_matches('0').len();
    let is_power_of_two = number.parse().is_ok_and(u64::is_power_of_two);
    !is_padded && (significant <= 3 && digits.len() <= 13 || is_power_of_two)
}

/// A word of our vocabulary, or a device such as `cuda:0`.
fn is_common_word(text: &str) -> bool {
    let (word, number) = text.split_once(':').unwrap_or((text, "0"));
    vocabulary::is_value(word) && is_small_number(number)
}

fn extension(path: &str) -> &str {
    path.rsplit_once('.').map_or("", |(_, extension)| extension)
}

fn is_path(text: &str) -> bool {
    let is_absolute = text.starts_with('/') && text[1..].contains('/');
    is_absolute
        || [".", ".."].contains(&text)
        || ["./", "../", "~/"]
            .iter()
            .any(|start| text.starts_with(start))
        || vocabulary::is_data_extension(extension(text))
}

/// Whether it can be the name of a program, and is not a URL, a setting or a piece of code.
pub(super) fn is_program(text: &str) -> bool {
    let is_rooted = text.starts_with('/') || text.starts_with("./") || text.starts_with("../");
    let is_allowed = |letter: char| {
        letter.is_alphanumeric()
            || "/._-+~\u{fffd}".contains(letter)
            || is_rooted && "=:@,".contains(letter)
    };
    // Ray and vLLM give their workers titles such as `ray::IDLE`.
    text.split("::").all(|part| part.chars().all(is_allowed)) && !text.contains("://")
}

pub(super) fn is_script(text: &str) -> bool {
    is_program(text) && vocabulary::is_script_extension(extension(text))
}

pub(super) fn is_module(text: &str) -> bool {
    let is_allowed = |letter: char| letter.is_alphanumeric() || "._-".contains(letter);
    text.starts_with(char::is_alphabetic) && text.chars().all(is_allowed)
}

/// Whether it reads as words and short numbers, like `meta-llama/Llama-3.1-8B` or `out/run2.csv`.
pub(super) fn is_plain(text: &str) -> bool {
    has_readable_parts(text, 16, 5)
}

/// The same, with the longer words and the capitals of a name such as `CUDA_VISIBLE_DEVICES`.
pub(super) fn is_identifier(text: &str) -> bool {
    has_readable_parts(text, 28, 16)
}

/// Random text soon gives itself away: it keeps changing between digits, capitals and small letters.
fn has_readable_parts(text: &str, max_letters: usize, max_capitals: usize) -> bool {
    const MAX_DIGITS: usize = 4;
    const MAX_CHANGES: usize = 3;
    let is_readable = |part: &str| {
        let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
        let runs = || {
            part.as_bytes()
                .chunk_by(|one, next| class(one) == class(next))
        };
        let is_short = |run: &[u8]| match class(&run[0]) {
            (true, _) => run.len() <= MAX_DIGITS,
            (_, true) => run.len() <= max_capitals,
            _ => true,
        };
        // A capital that begins a word of three letters or more is no change.
        let words = part.as_bytes().windows(3).filter(|letters| {
            letters[0].is_ascii_uppercase() && letters[1..].iter().all(u8::is_ascii_lowercase)
        });
        part.len() <= max_letters
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && runs().all(is_short)
            && runs().count() <= 1 + MAX_CHANGES + words.count()
    };
    text.len() <= MAX_PLAIN_BYTES && text.split(['/', '.', '_', '-', '~']).all(is_readable)
}
