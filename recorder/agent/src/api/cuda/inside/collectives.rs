//! Recognises the kernels that wait for a kernel on another GPU.
//!
//! Such a kernel never ends if it is replayed, because its peers run only once. Nothing but its
//! name tells us. Leaving out a kernel that merely has such a name costs far less than a hang.

/// Parts of names, in lower case and without underscores.
const NAME_PARTS: [&str; 12] = [
    // The first has NCCL's `ncclKernel`, `ncclDevKernel`, `ncclSymDevKernel` and
    // `ncclSymkDevKernel`.
    "nccl",
    "msccl",
    "nvshmem",
    "deepep",
    // These are vLLM's and SGLang's own all-reduce, and PyTorch's symmetric memory.
    "crossdevicereduce",
    "symmetricmemory",
    "symmmem",
    "multimem",
    "allreduce",
    "allgather",
    "reducescatter",
    "alltoall",
];

pub(super) fn waits_for_peers(symbol: &str) -> bool {
    let name = symbol.replace('_', "").to_ascii_lowercase();
    // A part must not begin inside a word, as `nccl` does in `func_close` and `allreduce` in
    // `small_reduce`. So each place where a word begins in the symbol is tried.
    let mut previous = b'_';
    let mut letters_before = 0;
    symbol.bytes().any(|byte| {
        let begins_word = !previous.is_ascii_alphabetic() || byte.is_ascii_uppercase();
        let rest = &name.as_bytes()[letters_before..];
        previous = byte;
        letters_before += usize::from(byte != b'_');
        begins_word && (NAME_PARTS.iter()).any(|part| rest.starts_with(part.as_bytes()))
    })
}

#[test]
fn collectives_are_told_from_kernels_that_compute() {
    let collectives = [
        "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t",
        "_Z21ncclDevKernel_Generic24ncclDevKernelArgsStorageILm4096EE",
        "_Z29ncclSymDevKernel_AllGather_LL14ncclSymDevArgs",
        "_Z30ncclSymkDevKernel_AllGather_ST26ncclSymkDevWorkArgsStorageILm4096EE",
        "_ZN4vllm26cross_device_reduce_1stageIfLi2EEEvPNS_8RankDataE",
        "_ZN7deep_ep9intranode8dispatchILi8ELi768EEEvP4int4",
        "_Z26one_shot_all_reduce_kernelIfLi16EEvPPT_",
        "nvshmemi_barrier_kernel",
    ];
    let others = [
        "_ZN2at6native13reduce_kernelILi512ELi1EEEvT1_",
        "_ZN2at6native26_scatter_gather_elementwiseILi128EEEvi",
        "small_reduce",
        "func_close_größe",
        "",
    ];
    assert_eq!(collectives.map(waits_for_peers), [true; 8]);
    assert_eq!(others.map(waits_for_peers), [false; 5]);
}
