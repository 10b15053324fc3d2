//! The names of OpenCL's built-in functions.
//!
//! A program may overload one. We do not follow types, so we could not tell which of its calls to
//! send to a counting copy, and an implicit conversion would hide a wrong choice.

/// Those that SPIR-V's `OpenCL.std` lacks, or spells otherwise.
const OTHERS: &str = "all any clamp dot isequal isfinite isgreater isgreaterequal isinf isless \
    islessequal islessgreater isnan isnormal isnotequal isordered isunordered signbit \
    async_work_group_copy async_work_group_strided_copy \
    read_imagef read_imageh read_imagei read_imageui \
    write_imagef write_imageh write_imagei write_imageui";

const ATOMICS: &str = "add sub xchg inc dec cmpxchg min max and or xor init store load exchange \
    compare_exchange_strong compare_exchange_weak";

const COLLECTIVES: &str = "all any broadcast reduce_add reduce_min reduce_max scan_exclusive_add \
    scan_exclusive_min scan_exclusive_max scan_inclusive_add scan_inclusive_min scan_inclusive_max \
    shuffle shuffle_xor shuffle_up shuffle_down";

const TYPES: &str = "char uchar short ushort int uint long ulong half float double";

pub(super) fn is_built_in(name: &str) -> bool {
    let is_in = |list: &str, name: &str| list.split_ascii_whitespace().any(|word| word == name);
    let after = |prefixes: &[&str]| prefixes.iter().find_map(|prefix| name.strip_prefix(prefix));
    if let Some(rest) = after(&["atomic_fetch_", "atomic_", "atom_"]) {
        return is_in(ATOMICS, rest.trim_end_matches("_explicit"));
    }
    if let Some(rest) = after(&["work_group_", "sub_group_", "intel_sub_group_"]) {
        return is_in(COLLECTIVES, rest);
    }
    if let Some(rest) = after(&["convert_"]) {
        let mut parts = rest.split('_');
        return parts
            .next()
            .is_some_and(|to| is_in(TYPES, to.trim_end_matches(char::is_numeric)))
            && parts.all(|part| is_in("sat rte rtz rtp rtn", part));
    }
    if let Some(rest) = after(&["vload", "vstore"]) {
        return rest.parse::<u8>().is_ok() || rest.trim_start_matches('a').starts_with("_half");
    }
    // The signed and unsigned forms of an integer function share its name in source.
    let mut standard = include_str!("../spirv/opencl_std.txt").split_ascii_whitespace();
    is_in(OTHERS, name)
        || standard.any(|word| word.trim_start_matches("s_").trim_start_matches("u_") == name)
}
