//! Shortens a C++ signature, and keeps the words that say what the kernel does.
//!
//! In a templated kernel those lie deep inside. PyTorch multiplies in
//! `elementwise_kernel<128, 4, gpu_kernel_impl<BinaryFunctor<Half, Half, Half, MulFunctor<float>>>…`,
//! which becomes `elementwise_kernel<MulFunctor, Half>`. The signature may come from the demangler
//! of GCC, LLVM or NVIDIA, or be no C++ at all.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use super::text::ellipsize;

/// A wider name is hard to read, and so is simplified even where there is room for it.
const VERBATIM_COLUMNS: usize = 60;

/// Template arguments that are nested deeper than this are not read.
const MAX_DEPTH: usize = 12;

/// A function whose name is no wider than this, such as `Kernel2`, keeps its namespace.
const VAGUE_COLUMNS: usize = 7;

/// A function's name is cut down to this width before its operation is.
const LEAST_FUNCTION_COLUMNS: usize = 16;

/// PyTorch's templates that say how operands are reached. Nothing inside them tells what is computed.
const PLUMBING: [&str; 11] = [
    "array",
    "Array",
    "OffsetCalculator",
    "TrivialOffsetCalculator",
    "LoadWithCast",
    "LoadWithoutCast",
    "StoreWithCast",
    "StoreWithoutCast",
    "TensorListMetadata",
    "TensorListScalarListMetadata",
    "FusedOptimizerTensorListMetadata",
];

/// The beginnings of PyTorch's templates that only apply the operation in their arguments.
const ADAPTERS: [&str; 10] = [
    "gpu_kernel_impl",
    "gpu_index_kernel",
    "func_wrapper_t",
    "ReduceOp",
    "AUnaryFunctor",
    "BUnaryFunctor",
    "BinaryFunctor",
    "UnaryOpFunctor",
    "BinaryOp",
    "TernaryOp",
];

/// Returns a form of `signature` that is at most `columns` wide, without its parameters.
pub(super) fn shorten(signature: &str, columns: usize) -> String {
    let bare = without_parameters(signature);
    if bare.width() <= columns.min(VERBATIM_COLUMNS) {
        return bare.to_owned();
    }
    let Some(term) = Term::of_kernel(bare) else {
        return ellipsize(bare, columns);
    };
    let (local, mut essence) = (term.to_string(), Essence::default());
    term.arguments().for_each(|inner| essence.add(inner));
    let room = match essence.has_lambda {
        true => columns.min(VERBATIM_COLUMNS),
        false => columns,
    };
    if local.width() <= room && !essence.is_wrapped {
        return local;
    }
    let function = term.0.last().map_or("", |scope| &scope.name);
    (essence.describe(function, columns)).unwrap_or_else(|| ellipsize(&local, columns))
}

/// Whether a text of unknown origin has the look of a C++ function's name.
pub(super) fn is_signature(text: &str) -> bool {
    let name = without_parameters(text);
    name.contains(['<', ':']) && split(name, " ").is_some_and(|words| words.len() == 1)
}

/// Also drops the return type, and the suffix of AMD's kernel descriptors.
fn without_parameters(signature: &str) -> &str {
    let signature = signature.strip_suffix(" [clone .kd]").unwrap_or(signature);
    let signature = signature.strip_prefix("void ").unwrap_or(signature);
    let mut depth = 0;
    for (at, character) in signature.char_indices().rev() {
        match character {
            ')' => depth += 1,
            _ if depth == 0 => break,
            '(' if depth == 1 && at > 0 => return without_return_type(&signature[..at]),
            '(' => depth -= 1,
            _ => {}
        }
    }
    signature
}

/// Only a template's signature has a return type.
fn without_return_type(name: &str) -> &str {
    match split(name, " ").as_deref() {
        Some([result, template]) if result.ends_with("::type") => template,
        _ => name,
    }
}

/// Splits a text at each separator outside brackets. Returns `None` if those do not balance.
fn split<'a>(text: &'a str, separator: &str) -> Option<Vec<&'a str>> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    for (at, character) in text.char_indices() {
        match character {
            '<' | '(' | '[' | '{' => depth += 1,
            '>' | ')' | ']' | '}' => depth = depth.checked_sub(1)?,
            _ if depth == 0 && at >= start && text[at..].starts_with(separator) => {
                parts.push(&text[start..at]);
                start = at + separator.len();
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    (depth == 0).then_some(parts)
}

/// Returns what the first `open` encloses, and what follows that.
fn enclosed(text: &str, open: char, close: char) -> Option<(&str, &str)> {
    let (_, inside) = text.split_once(open)?;
    let mut depth = 1;
    let (end, _) = inside.char_indices().find(|&(_, character)| {
        depth += i32::from(character == open) - i32::from(character == close);
        depth == 0
    })?;
    Some((&inside[..end], &inside[end + 1..]))
}

/// A type, a function or a constant, without its namespaces.
struct Term(Vec<Scope>);

/// What stands between two `::`.
struct Scope {
    name: String,
    kind: ScopeKind,
    /// A template's arguments, or a lambda's parameters.
    arguments: Vec<Term>,
}

#[derive(Clone, Copy, PartialEq)]
enum ScopeKind {
    Plain,
    Function,
    Lambda,
    CallOperator,
}

impl Term {
    fn of_kernel(name: &str) -> Option<Self> {
        let mut term = Self::parse(name, 0)?;
        if let ([function], [.., namespace, _]) = (&mut term.0[..], &split(name, "::")?[..])
            && function.name.width() <= VAGUE_COLUMNS
            && !namespace.contains(['<', '('])
        {
            function.name = format!("{namespace}::{}", function.name);
        }
        Some(term)
    }

    fn parse(text: &str, depth: usize) -> Option<Self> {
        let text = text.trim().trim_start_matches("void ");
        if let Some(constant) = constant(text) {
            return Some(Self(vec![Scope::plain(constant)]));
        }
        let scopes = split(text, "::")?.into_iter();
        let scopes =
            scopes.filter(|&scope| !matches!(scope, "(anonymous namespace)" | "<unnamed>"));
        let mut kept: Vec<Scope> = Vec::new();
        for scope in scopes {
            let scope = Scope::parse(scope, depth)?;
            // What encloses a lambda or an operator names it, and so is no namespace.
            if matches!(scope.kind, ScopeKind::Plain | ScopeKind::Function) {
                kept.pop_if(|outer| outer.kind == ScopeKind::Plain && outer.arguments.is_empty());
            }
            kept.push(scope);
        }
        kept.retain(|scope| scope.kind != ScopeKind::CallOperator || !scope.arguments.is_empty());
        Some(Self(kept))
    }

    fn parse_list(text: &str, depth: usize) -> Option<Vec<Self>> {
        if depth >= MAX_DEPTH {
            return Some(vec![Self(vec![Scope::plain("…")])]);
        }
        let items = split(text, ",")?.into_iter();
        let items = items.filter(|item| !item.trim().is_empty());
        items.map(|item| Self::parse(item, depth + 1)).collect()
    }

    fn arguments(&self) -> impl Iterator<Item = &Self> {
        let templates = (self.0.iter()).filter(|scope| scope.kind != ScopeKind::Lambda);
        templates.flat_map(|scope| &scope.arguments)
    }
}

/// Reads a constant, such as `4ul`, `(int)4` or `(bool)1`.
fn constant(text: &str) -> Option<&str> {
    let number = match text {
        "(bool)0" => return Some("false"),
        "(bool)1" => return Some("true"),
        "false" | "true" => return Some(text),
        _ if text.starts_with('(') => enclosed(text, '(', ')')?.1,
        _ => text,
    };
    let number = number.trim_end_matches(['u', 'l']);
    number.parse::<i128>().is_ok().then_some(number)
}

impl Scope {
    fn plain(name: &str) -> Self {
        Self {
            name: name.into(),
            kind: ScopeKind::Plain,
            arguments: Vec::new(),
        }
    }

    fn parse(text: &str, depth: usize) -> Option<Self> {
        if text.starts_with(['{', '[', '\'']) && text[1..].starts_with("lambda") {
            let (parameters, rest) = enclosed(text, '(', ')')?;
            let number = rest.trim_matches(|character: char| !character.is_ascii_digit());
            return Some(Self {
                name: format!("lambda#{number}").trim_end_matches('#').into(),
                kind: ScopeKind::Lambda,
                arguments: Term::parse_list(parameters, depth)?,
            });
        }
        let operator = ["operator()", "operator ()"].map(|operator| text.strip_prefix(operator));
        let (name, rest, is_operator) = match operator {
            [Some(rest), _] | [_, Some(rest)] => ("operator()", rest, true),
            _ => {
                let (name, rest) = text.split_at(text.find(['<', '(']).unwrap_or(text.len()));
                (name, rest, false)
            }
        };
        let (arguments, rest) = match rest.starts_with('<') {
            true => enclosed(rest, '<', '>')?,
            false => ("", rest),
        };
        Some(Self {
            name: name.into(),
            kind: match (is_operator, rest.starts_with('(')) {
                (true, _) => ScopeKind::CallOperator,
                (false, true) => ScopeKind::Function,
                (false, false) => ScopeKind::Plain,
            },
            arguments: match arguments {
                "" => Vec::new(),
                _ => Term::parse_list(arguments, depth)?,
            },
        })
    }

    /// Says how well this type describes a kernel's data, if it is one of data. Integers are often
    /// only indices, and truth values masks.
    fn rank_as_data(&self) -> Option<u8> {
        let name = unqualified(&self.name);
        let lower = name.trim_start_matches('_').to_lowercase();
        let word = lower.trim_start_matches("nv_").trim_start_matches("hip_");
        let digitless = word.split(|letter: char| letter.is_ascii_digit() || letter == '_');
        let stem = digitless.take(1).collect::<String>();
        match stem.rsplit(' ').next()? {
            "float" | "double" | "half" | "bfloat" | "tfloat" | "fp" | "complex" | "opaquetype"
                if stem.len() == word.len() || word.len() <= "float8_e4m3fnuz".len() =>
            {
                Some(2)
            }
            "char" | "short" | "int" | "long" if stem.len() == word.len() => Some(1),
            "bool" | "void" if stem.len() == word.len() => Some(0),
            _ => None,
        }
    }
}

fn unqualified(name: &str) -> &str {
    let name = name.trim_end_matches(['*', '&', ' ']);
    name.trim_start_matches("const ").trim_end_matches(" const")
}

impl fmt::Display for Term {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (place, scope) in self.0.iter().enumerate() {
            write!(out, "{}{}", if place == 0 { "" } else { "::" }, scope.name)?;
            if scope.kind != ScopeKind::Lambda && !scope.arguments.is_empty() {
                let arguments: Vec<String> = scope.arguments.iter().map(Self::to_string).collect();
                write!(out, "<{}>", arguments.join(", "))?;
            }
        }
        Ok(())
    }
}

/// What the template arguments of a kernel say about its work.
#[derive(Default)]
struct Essence {
    /// The names of its functors and policies, from the outermost.
    operations: Vec<String>,
    /// The first type of the highest rank.
    data: Option<(u8, String)>,
    /// Whether any argument is plumbing or an adapter.
    is_wrapped: bool,
    has_lambda: bool,
}

impl Essence {
    /// No label has room for more.
    const MAX_OPERATIONS: usize = 3;

    fn add(&mut self, term: &Term) {
        let Some(first) = term.0.first() else { return };
        let name = unqualified(&first.name);
        if let (Some(rank), 1) = (first.rank_as_data(), term.0.len()) {
            if self.data.as_ref().is_none_or(|(best, _)| rank > *best) {
                self.data = Some((rank, unqualified(&term.to_string()).into()));
            }
            return;
        }
        if PLUMBING.contains(&name) {
            self.is_wrapped = true;
            return;
        }
        let is_adapter = ADAPTERS.iter().any(|adapter| name.starts_with(adapter));
        self.is_wrapped |= is_adapter;
        self.has_lambda |= term.0.iter().any(|scope| scope.kind == ScopeKind::Lambda);
        if !is_adapter {
            let named = (term.0.iter())
                .filter(|scope| matches!(scope.kind, ScopeKind::Plain | ScopeKind::Function));
            named.for_each(|scope| self.add_operation(unqualified(&scope.name)));
        }
        term.arguments().for_each(|inner| self.add(inner));
        // PyTorch dispatches on the type to a lambda, whose parameters are the only trace of it.
        if let Some(lambda) = term.0.last()
            && lambda.kind == ScopeKind::Lambda
            && term.arguments().next().is_none()
        {
            let is_data =
                |inner: &&Term| matches!(&inner.0[..], [only] if only.rank_as_data().is_some());
            (lambda.arguments.iter().filter(is_data)).for_each(|inner| self.add(inner));
        }
    }

    fn add_operation(&mut self, name: &str) {
        let is_word = name.starts_with(|letter: char| letter.is_alphabetic() || letter == '_');
        if is_word
            && constant(name).is_none()
            && name != "decltype"
            && self.operations.len() < Self::MAX_OPERATIONS
            && !self.operations.iter().any(|known| known == name)
        {
            self.operations.push(name.into());
        }
    }

    /// Returns `None` if there is nothing to say, or no room for it.
    fn describe(&self, function: &str, columns: usize) -> Option<String> {
        let data = self.data.as_ref().map(|(_, data)| data);
        let arguments = |operations: usize| {
            let words = self.operations.iter().take(operations).chain(data);
            Vec::from_iter(words.map(String::as_str)).join(", ")
        };
        let room = columns.checked_sub("<>".len())?;
        let mut lists = (2..=self.operations.len()).rev().map(arguments);
        let fitting = lists.find(|list| function.width() + list.width() <= room);
        let list = fitting.unwrap_or_else(|| arguments(1));
        let function_room = (room.saturating_sub(list.width())).max(LEAST_FUNCTION_COLUMNS);
        let function = ellipsize(function, function_room);
        let list_room = room.checked_sub(function.width())?;
        (!list.is_empty() && list_room > 0)
            .then(|| format!("{function}<{}>", ellipsize(&list, list_room)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_demanglers_spelling_gives_the_operation_and_the_type() {
        let cases = [
            (
                "void at::native::elementwise_kernel<128, 4, void at::native::gpu_kernel_impl_nocast\
                 <at::native::BinaryFunctor<c10::Half, c10::Half, c10::Half, at::native::\
                 binary_internal::MulFunctor<float> > >(at::TensorIteratorBase&, T const&)::\
                 {lambda(int)#1}>(int, T) [clone .kd]",
                "elementwise_kernel<MulFunctor, Half>",
            ),
            (
                "void at::native::<unnamed>::elementwise_kernel<(int)128, (bool)1, void at::native::\
                 gpu_kernel_impl<at::native::where_kernel_impl(at::TensorIterator &)::[lambda() \
                 (instance 3)]::operator ()() const::[lambda(bool, c10::complex<float>) (instance 1)]>\
                 (const T1 &)::[lambda(int) (instance 1)]>(int, T3)",
                "elementwise_kernel<where_kernel_impl, complex<float>>",
            ),
            (
                "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<long, at::native::\
                 func_wrapper_t<long, at::native::sum_functor<long, long, long>::operator()(at::\
                 TensorIterator&)::'lambda'(long, long)>, unsigned int, long, 4>>(T)",
                "reduce_kernel<sum_functor, long>",
            ),
            (
                "void at::native::vectorized_elementwise_kernel<4, at::native::\
                 bfloat16_copy_kernel_cuda(at::TensorIteratorBase&)::{lambda(float)#1}, \
                 std::array<char*, 2ul> >(int, T, U)",
                "vectorized_elem…e_kernel<bfloat16_copy_kernel_cuda, float>",
            ),
            (
                "std::enable_if<!(false), void>::type internal::of::cublas::and::more::gemvx::\
                 kernel<int, float, (bool)0, (int)7, 5ul>(Params<float>)",
                "gemvx::kernel<int, float, false, 7, 5>",
            ),
            (
                "main::{lambda(sycl::_V1::handler&)#2}::operator()(sycl::_V1::handler&) const::\
                 {lambda(sycl::_V1::id<1>)#1}",
                "main::lambda#2::lambda#1",
            ),
        ];
        for (signature, expected) in cases {
            assert_eq!(shorten(signature, 58), expected);
        }
    }

    #[test]
    fn any_text_fits_any_width() {
        let pieces: Vec<&str> = "<|>|(|)|::|:|, |{lambda(|)#1}|'lambda'|operator()|void |float|核|\
                                 array|ReduceOp|(int)4|a_rather_long_name|<unnamed>| "
            .split('|')
            .collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut text = String::new();
            for _ in 0..random.usize(..6) {
                let mut noise = || pieces[random.usize(..pieces.len())];
                text = format!("{}{}<{text}{}>{}", noise(), noise(), noise(), noise());
            }
            let columns = random.usize(1..70);
            assert!(shorten(&text, columns).width() <= columns, "{text}");
        }
        let deep = format!("{}int{}", "nested<".repeat(30_000), ">".repeat(30_000));
        assert_eq!(shorten(&deep, 40), "nested<nested>");
    }
}
