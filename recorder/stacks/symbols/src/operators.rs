//! PyTorch's operators and backward nodes, from the names of the functions that run them.

use rustc_hash::FxHashMap;

use crate::elf::Elf;

const MAX_CONSTANT_BYTES: u64 = 256 << 20;

/// Each overload of an operator is called through `at::_ops::NAME_OVERLOAD::call`. Either part can
/// hold underscores, so the name alone does not say where the first ends: `sum_dim_IntList` is
/// `sum`, and `add__Tensor` is `add_`. The library's own schemas do, such as
/// `sum.dim_IntList(Tensor self, ...) -> Tensor`.
pub(crate) struct Overloads(FxHashMap<String, String>);

impl Overloads {
    pub(crate) fn read(library: &Elf) -> Self {
        let fits = library.section_bytes(".rodata") <= MAX_CONSTANT_BYTES;
        let constants = fits.then(|| library.section(".rodata")).flatten();
        Self::find(&constants.unwrap_or_default())
    }

    fn find(constants: &[u8]) -> Self {
        let overload = |arrow: usize| {
            let start = memchr::memrchr(0, &constants[..arrow]).map_or(0, |end| end + 1);
            let schema = std::str::from_utf8(&constants[start..arrow]).ok()?;
            let (head, _) = schema.trim_start_matches("aten::").split_once('(')?;
            let (name, _) = head.split_once('.')?;
            Some((head.replace('.', "_"), name.to_owned()))
        };
        let arrows = memchr::memmem::find_iter(constants, b") -> ");
        Self(arrows.filter_map(overload).collect())
    }

    pub(crate) fn operator(&self, overload: &str) -> String {
        let name = self.0.get(overload).map_or(overload, String::as_str);
        format!("aten::{name}")
    }
}

/// Returns the overload that a function dispatches. PyTorch's own profiler counts the same calls:
/// it leaves out `redispatch`, which passes a call that has been counted on to the next layer.
pub(crate) fn overload(function: &str) -> Option<&str> {
    function.strip_prefix("at::_ops::")?.strip_suffix("::call")
}

/// Returns the name of the backward node that a function runs.
pub(crate) fn node(function: &str) -> Option<&str> {
    let class = function.strip_suffix("::apply")?;
    // `Function::apply` runs the forward half of a custom function.
    let is_node = class.starts_with("torch::autograd::") && !class.contains("::Function<");
    is_node.then(|| node_name(class))
}

/// Returns a node's name, as PyTorch gives it, from the name of its class.
pub(crate) fn node_name(class: &str) -> &str {
    (class.strip_prefix("torch::autograd::generated::")).unwrap_or(class)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overload_is_split_where_its_schema_has_the_dot() {
        let overloads = Overloads::find(
            b"\0add_.Tensor(Tensor(a!) self) -> Tensor(a!)\0aten::sum.dim_IntList(Tensor self) -> Tensor\0\
              sum_to_size(Tensor self) -> Tensor\0",
        );
        let names = ["add__Tensor", "sum_dim_IntList", "sum_to_size"];
        let expected = ["aten::add_", "aten::sum", "aten::sum_to_size"];
        assert_eq!(names.map(|name| overloads.operator(name)), expected);
    }
}
