//! Which kernels communicate with other ranks, as far as their names say.
//!
//! Only the kernels of known libraries count. A word such as `all_reduce` proves nothing: it is
//! also in reductions within a block, and in the names that Inductor gives to fused compute.

use gprec_format::tables::CollectiveKind::{self, *};

use super::Name;

/// Every function whose qualified name begins with one of these communicates.
const PREFIXES: [&str; 4] = ["nccl", "rccl", "msccl", "oneccl_"];

/// So does every function that has one of these in its qualified name. The first that fits decides,
/// and where it gives no kind, the words of the name do.
const PARTS: [(&str, Option<CollectiveKind>); 27] = [
    // vLLM, and SGLang and AITER, which took these kernels from it.
    ("cross_device_reduce_", Some(AllReduce)),
    ("quickreduce::", Some(AllReduce)),
    // TensorRT-LLM and FlashInfer.
    ("ShotAllReduceKernel", Some(AllReduce)),
    ("allreduce_fusion_kernel", Some(AllReduce)),
    ("shotAllreduceFusionKernel", Some(AllReduce)),
    ("shot_allreduce_kernel", Some(AllReduce)),
    // DeepEP. Its namespace `layout` only computes.
    ("deep_ep::intranode::barrier", Some(Barrier)),
    ("deep_ep::intranode::", Some(AllToAll)),
    ("deep_ep::internode::", Some(AllToAll)),
    ("deep_ep::internode_ll::", Some(AllToAll)),
    // PyTorch's symmetric memory.
    ("shot_all_reduce_kernel", Some(AllReduce)),
    ("multimem_all_", None),
    ("multimem_one_shot_", None),
    ("symmetric_memory::barrier_kernel", Some(Barrier)),
    ("symmetric_memory::put_signal_kernel", Some(Send)),
    ("symmetric_memory::wait_signal_kernel", Some(Receive)),
    ("nvshmem_extension::allToAll", Some(AllToAll)),
    ("nvshmem_extension::exchangeSplit", Some(AllToAll)),
    // Triton kernels over that memory, in Kraken and Megatron.
    ("shot_all_reduce_bias", Some(AllReduce)),
    ("multimem_reduce_scatter", Some(ReduceScatter)),
    // SGLang's, whose name has no more to tell it by.
    ("_all_gather_kernel_inner", Some(AllGather)),
    // NVSHMEM.
    ("rdxn_on_stream_kernel", Some(AllReduce)),
    ("fcollect_on_stream_kernel", Some(AllGather)),
    ("sync_on_stream_kernel", Some(Barrier)),
    ("wait_until_on_stream_kernel", Some(Receive)),
    ("_on_stream_kernel", None),
    ("nvshmemi_proxy_", Some(Send)),
];

/// Triton gives a kernel the bare name of its function. Those of Triton-distributed that only
/// communicate begin with these.
const TRITON_PREFIXES: [(&str, CollectiveKind); 25] = [
    ("allreduce_one_shot_", AllReduce),
    ("allreduce_two_shot_", AllReduce),
    ("allreduce_double_tree_", AllReduce),
    ("consumer_all_reduce_", AllReduce),
    ("reduce_topk_allreduce_", AllReduce),
    ("_forward_push_2d_", AllGather),
    ("_forward_push_3d_", AllGather),
    ("_forward_push_numa_", AllGather),
    ("_forward_pull_kernel", AllGather),
    ("all_gather_push_2d_", AllGather),
    ("allgather_strided_chunked_", AllGather),
    ("allgather_chunked_pull_", AllGather),
    ("kernel_get_ag_splits_and_recv_offset", AllGather),
    ("reduce_scatter_ring_push_", ReduceScatter),
    ("reduce_topk_reduce_scatter_", ReduceScatter),
    ("all_to_all_single_2d_", AllToAll),
    ("all_to_all_v_2d_", AllToAll),
    ("kernel_all2all_", AllToAll),
    ("kernel_dispatch_token", AllToAll),
    ("kernel_combine_token", AllToAll),
    ("kernel_pre_attn_qkv_pack_a2a", AllToAll),
    ("barrier_all_intra_node_", Barrier),
    ("barrier_all_ipc_", Barrier),
    ("copy_and_barrier_all_", Barrier),
    ("_copy_and_reset_and_barrier_all_", Barrier),
];

/// The first of these that a name holds, without its case and underscores, gives the kind.
const WORDS: [(&str, CollectiveKind); 8] = [
    ("allreduce", AllReduce),
    ("allgather", AllGather),
    ("reducescatter", ReduceScatter),
    ("alltoall", AllToAll),
    ("sendrecv", SendReceive),
    ("broadcast", Broadcast),
    ("barrier", Barrier),
    ("reduce", Reduce),
];

impl Name {
    /// Whether this kernel communicates with other ranks, and so includes the wait for them.
    pub fn is_collective(&self) -> bool {
        self.collective().is_some()
    }

    /// Returns what this kernel does, if it communicates with other ranks.
    pub fn collective(&self) -> Option<CollectiveKind> {
        self.collective
    }
}

pub(super) fn kind(signature: &str) -> Option<CollectiveKind> {
    let function = function(signature);
    if let Some(&(_, kind)) = (TRITON_PREFIXES.iter()).find(|own| function.starts_with(own.0)) {
        return Some(kind);
    }
    let is_prefixed = PREFIXES.iter().any(|prefix| function.starts_with(prefix));
    let known = match is_prefixed {
        true => None,
        false => PARTS.iter().find(|(part, _)| function.contains(part))?.1,
    };
    Some(known.unwrap_or_else(|| {
        let letters = function.replace('_', "").to_ascii_lowercase();
        let word = WORDS.iter().find(|(word, _)| letters.contains(word));
        word.map_or(Other, |&(_, kind)| kind)
    }))
}

/// Returns the qualified name, without the types in its template arguments and parameters.
fn function(signature: &str) -> &str {
    const ANONYMOUS: &str = "(anonymous namespace)::";
    let signature = signature.strip_prefix("void ").unwrap_or(signature);
    let mut signature = signature.trim_start_matches(ANONYMOUS);
    while let Some(at) = signature.find(['<', '(']) {
        match signature[at..].strip_prefix(ANONYMOUS) {
            Some(inner) => signature = inner,
            None => return &signature[..at],
        }
    }
    signature
}

pub(crate) fn is_point_to_point(kind: CollectiveKind) -> bool {
    matches!(kind, Send | Receive | SendReceive)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_of_each_library_are_known_and_their_lookalikes_are_not() {
        #[rustfmt::skip]
        let cases = [
            ("ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)", Some(AllReduce)),
            ("ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t(ncclDevComm*, unsigned long)", Some(SendReceive)),
            ("ncclDevKernel_ReduceScatter_Sum_bf16_RING_LL", Some(ReduceScatter)),
            ("ncclDevKernel_Reduce_Sum_f32_RING_LL", Some(Reduce)),
            ("ncclSymkDevKernel_AllGather_LLMC(ncclSymkDevWorkArgs4K)", Some(AllGather)),
            ("void rcclGenericKernel<2, false>(ncclDevComm*)", Some(Other)),
            ("void vllm::cross_device_reduce_2stage<__half, 2>(vllm::RankData*)", Some(AllReduce)),
            ("void deep_ep::internode_ll::combine<false, 7168, 9>(void*)", Some(AllToAll)),
            ("void deep_ep::intranode::notify_dispatch<8>(int const*)", Some(AllToAll)),
            ("void barrier_on_stream_kernel_threadgroup<(threadgroup_t)1>(int, int)", Some(Barrier)),
            ("void (anonymous namespace)::multimem_all_gather_kernel<16>(char*)", Some(AllGather)),
            ("void c10d::(anonymous namespace)::two_shot_all_reduce_kernel_inplace<float, 16, 8>()", Some(AllReduce)),
            ("c10d::symmetric_memory::barrier_kernel(unsigned int**, int)", Some(Barrier)),
            ("two_shot_all_reduce_bias_rms_norm_kernel", Some(AllReduce)),
            ("_multimem_reduce_scatter_v_kernel", Some(ReduceScatter)),
            ("_all_gather_kernel_inner", Some(AllGather)),
            ("allreduce_one_shot_multimem_intra_node_kernel", Some(AllReduce)),
            ("_forward_push_2d_ll_multimem_kernel", Some(AllGather)),
            ("barrier_all_intra_node_atomic_cas_block", Some(Barrier)),
            ("kernel_all_to_all_gemm_consumer", None),
            ("mega_kernel_dispatch_token_moe_grouped_gemm", None),
            ("reduce_topk_tma_kernel", None),
            ("kernel_ring_reduce_tma", None),
            ("void deep_ep::layout::get_dispatch_layout<256, 4, 8>(long const*)", None),
            ("triton_poi_fused_add_all_reduce_wait_tensor_3", None),
            ("block_all_reduce_sum_f32_kernel(float*, float*, int)", None),
            ("void pack<deep_ep::intranode::Buffer>(ncclComm*)", None),
            ("void nvshmemi_init_array_kernel<long>(long*, int, long)", None),
        ];
        for (text, kind) in cases {
            assert_eq!(Name::new(text.into(), None).collective(), kind, "{text}");
        }
    }
}
