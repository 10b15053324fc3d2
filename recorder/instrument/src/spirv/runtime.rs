//! What a counting kernel does as it ends: the same as `source/runtime.cl`, in SPIR-V.

use super::builder::{Builder, encode_string};
use super::module::Module;
use super::op;
use crate::Flush;
use crate::flush::{BUCKETS_PER_CACHE_LINE, GROUP_RUN_SHIFT, ROW_PADDING};

const BUILT_INS: [(u32, &str); 4] = [
    (25, "WorkgroupSize"),
    (27, "LocalInvocationId"),
    (24, "NumWorkgroups"),
    (26, "WorkgroupId"),
];

pub(super) struct Runtime {
    flush: Flush,
    /// The variables of [`BUILT_INS`], each with its storage class.
    pub built_ins: [(u32, u32); 4],
    add: u32,
    gather: u32,
}

/// Ids of what one kernel flushes, and to where.
pub(super) struct Flushed<'a> {
    pub counters: u32,
    pub slots: &'a [u32],
    pub buffer: u32,
    /// The variable in local memory, and its length.
    pub scratch: Option<(u32, u32)>,
}

impl Runtime {
    pub(super) fn new(module: &Module, builder: &mut Builder, flush: Flush) -> Self {
        let built_ins = BUILT_INS.map(|(number, name)| built_in(module, builder, number, name));
        let add = define_add(builder);
        Self {
            flush,
            built_ins,
            add,
            gather: define_gather(builder, add),
        }
    }

    pub(super) fn flush(&self, builder: &mut Builder, flushed: &Flushed) {
        let [sizes, item, groups, group] = self.built_ins.map(|(id, _)| components(builder, id));
        let (item, group) = (linear(builder, item, sizes), linear(builder, group, groups));
        let plane = builder.sizes(op::I_MUL, sizes[0], sizes[1]);
        let items = builder.sizes(op::I_MUL, plane, sizes[2]);
        let bucket = self.bucket(builder, group, items, item);
        let buckets = builder.element(op::STORAGE_CROSS_WORKGROUP, flushed.buffer, bucket);
        let target = |builder: &mut Builder, site: u32| {
            let index = builder.size(site * self.flush.buckets());
            builder.element(op::STORAGE_CROSS_WORKGROUP, buckets, index)
        };
        // For each site, where its row of local memory starts, and whether that fits.
        let mut rows = Vec::new();
        let padding = builder.size(ROW_PADDING);
        let row_length = builder.sizes(op::I_ADD, items, padding);
        for (site, &slot) in (0..).zip(flushed.slots) {
            let address = builder.slot(flushed.counters, slot);
            let count = builder.integer(op::LOAD, 64, &[address]);
            let add = |builder: &mut Builder| {
                let to = target(builder, site);
                builder.call(self.add, &[to, count]);
            };
            let Some((scratch, room)) = flushed.scratch else {
                add(builder);
                continue;
            };
            let (zero, number, most) = (
                builder.size(0),
                builder.size(site),
                builder.size(room / (site + 1)),
            );
            let start = builder.sizes(op::I_MUL, number, row_length);
            let fits = builder.test(op::U_LESS_THAN_EQUAL, row_length, most);
            let element = move |builder: &mut Builder, index: u32| {
                let pointer = builder.count_pointer(op::STORAGE_WORKGROUP);
                builder.value(
                    op::IN_BOUNDS_PTR_ACCESS_CHAIN,
                    pointer,
                    &[scratch, zero, index],
                )
            };
            let stash = |builder: &mut Builder| {
                let index = builder.sizes(op::I_ADD, start, item);
                let address = element(builder, index);
                builder.code.push(op::STORE, &[address, count]);
            };
            builder.either(fits, stash, add);
            rows.push((site, fits, move |builder: &mut Builder| {
                element(builder, start)
            }));
        }
        if rows.is_empty() {
            return;
        }
        let scope = builder.constant(32, op::SCOPE_WORKGROUP);
        let semantics = builder.constant(32, op::SEMANTICS_LOCAL_FENCE);
        builder
            .code
            .push(op::CONTROL_BARRIER, &[scope, scope, semantics]);
        let zero = builder.size(0);
        let leads = builder.test(op::I_EQUAL, item, zero);
        builder.when(leads, |builder| {
            for (site, fits, row) in rows {
                builder.when(fits, |builder| {
                    let arguments = [target(builder, site), row(builder), items];
                    builder.call(self.gather, &arguments);
                });
            }
        });
    }

    fn bucket(&self, builder: &mut Builder, group: u32, items: u32, item: u32) -> u32 {
        let spread = if self.flush == Flush::PerItem {
            let earlier = builder.sizes(op::I_MUL, group, items);
            builder.sizes(op::I_ADD, earlier, item)
        } else {
            let (shift, line) = (
                builder.size(GROUP_RUN_SHIFT),
                builder.size(BUCKETS_PER_CACHE_LINE),
            );
            let run = builder.sizes(op::SHIFT_RIGHT_LOGICAL, group, shift);
            builder.sizes(op::I_MUL, run, line)
        };
        let buckets = builder.size(self.flush.buckets());
        builder.sizes(op::U_MOD, spread, buckets)
    }
}

fn three_sizes(builder: &mut Builder) -> u32 {
    let size = builder.integer_type(builder.pointer_bits);
    builder.declare(op::TYPE_VECTOR, &[size, 3])
}

/// The module's variable for a built-in, or a new one; and its storage class.
fn built_in(module: &Module, builder: &mut Builder, number: u32, name: &str) -> (u32, u32) {
    let with = |opcode| {
        module
            .global_instructions()
            .iter()
            .filter(move |found| found.opcode == opcode)
    };
    let decorated =
        with(op::DECORATE).find(|found| found.operands[1..] == [op::DECORATION_BUILT_IN, number]);
    if let Some(id) = decorated.map(|decoration| decoration.operands[0])
        && let Some(variable) = with(op::VARIABLE).find(|found| found.operands[1] == id)
    {
        return (id, variable.operands[2]);
    }
    let vector = three_sizes(builder);
    let pointer = builder.declare(op::TYPE_POINTER, &[op::STORAGE_INPUT, vector]);
    let id = builder.id();
    builder
        .globals
        .push(op::VARIABLE, &[pointer, id, op::STORAGE_INPUT]);
    builder
        .annotations
        .push(op::DECORATE, &[id, op::DECORATION_BUILT_IN, number]);
    builder
        .annotations
        .push(op::DECORATE, &[id, op::DECORATION_CONSTANT]);
    let name = encode_string(&format!("__spirv_BuiltIn{name}"));
    let linkage = [
        &[id, op::DECORATION_LINKAGE],
        &name[..],
        &[op::LINKAGE_IMPORT],
    ]
    .concat();
    builder.annotations.push(op::DECORATE, &linkage);
    (id, op::STORAGE_INPUT)
}

fn components(builder: &mut Builder, variable: u32) -> [u32; 3] {
    let vector = three_sizes(builder);
    let loaded = builder.value(op::LOAD, vector, &[variable]);
    [0, 1, 2].map(|index| builder.sizes(op::COMPOSITE_EXTRACT, loaded, index))
}

fn linear(builder: &mut Builder, ids: [u32; 3], sizes: [u32; 3]) -> u32 {
    [1, 0].into_iter().fold(ids[2], |outer, dimension| {
        let scaled = builder.sizes(op::I_MUL, outer, sizes[dimension]);
        builder.sizes(op::I_ADD, scaled, ids[dimension])
    })
}

/// `add(to, count)`. It adds by halves, as a module cannot ask whether there are 64-bit atomics:
/// whoever makes the low half wrap carries into the high half.
fn define_add(builder: &mut Builder) -> u32 {
    let (id, void) = (builder.id(), builder.declare(op::TYPE_VOID, &[]));
    let takes = [
        builder.count_pointer(op::STORAGE_CROSS_WORKGROUP),
        builder.integer_type(64),
    ];
    let parameters = builder.begin_function(id, void, &takes);
    let (to, count) = (parameters[0], parameters[1]);
    builder.label();
    let half = builder.integer_type(32);
    let half_pointer = builder.declare(op::TYPE_POINTER, &[op::STORAGE_CROSS_WORKGROUP, half]);
    let (scope, relaxed) = (
        builder.constant(32, op::SCOPE_DEVICE),
        builder.constant(32, op::SEMANTICS_RELAXED),
    );
    let add_half = |builder: &mut Builder, to: u32, wide: u32| {
        let narrow = builder.integer(op::U_CONVERT, 32, &[wide]);
        builder.integer(op::ATOMIC_I_ADD, 32, &[to, scope, relaxed, narrow])
    };
    let (zero, shift, next) = (
        builder.constant(64, 0),
        builder.constant(64, 32),
        builder.size(1),
    );
    let counts = builder.test(op::I_NOT_EQUAL, count, zero);
    builder.when(counts, |builder| {
        let low = builder.value(op::BITCAST, half_pointer, &[to]);
        let old = add_half(builder, low, count);
        let old = builder.integer(op::U_CONVERT, 64, &[old]);
        let sum = builder.integer(op::I_ADD, 64, &[old, count]);
        let carry = builder.integer(op::SHIFT_RIGHT_LOGICAL, 64, &[sum, shift]);
        let carries = builder.test(op::I_NOT_EQUAL, carry, zero);
        builder.when(carries, |builder| {
            let high = builder.value(op::IN_BOUNDS_PTR_ACCESS_CHAIN, half_pointer, &[low, next]);
            add_half(builder, high, carry);
        });
    });
    builder.end_void_function();
    id
}

/// `gather(to, row, items)` adds the sum of a row of local memory.
fn define_gather(builder: &mut Builder, add: u32) -> u32 {
    let (id, void) = (builder.id(), builder.declare(op::TYPE_VOID, &[]));
    let (size, count) = (
        builder.integer_type(builder.pointer_bits),
        builder.integer_type(64),
    );
    let to = builder.count_pointer(op::STORAGE_CROSS_WORKGROUP);
    let takes = [to, builder.count_pointer(op::STORAGE_WORKGROUP), size];
    let parameters = builder.begin_function(id, void, &takes);
    let (first, one, zero) = (builder.size(0), builder.size(1), builder.constant(64, 0));
    let [body, after, next_index, next_sum] = [(); 4].map(|()| builder.id());
    let start = builder.label();
    builder.code.push(op::BRANCH, &[body]);
    builder.code.push(op::LABEL, &[body]);
    let index = builder.value(op::PHI, size, &[first, start, next_index, body]);
    let sum = builder.value(op::PHI, count, &[zero, start, next_sum, body]);
    let address = builder.element(op::STORAGE_WORKGROUP, parameters[1], index);
    let stashed = builder.value(op::LOAD, count, &[address]);
    builder
        .code
        .push(op::I_ADD, &[count, next_sum, sum, stashed]);
    builder
        .code
        .push(op::I_ADD, &[size, next_index, index, one]);
    let more = builder.test(op::U_LESS_THAN, next_index, parameters[2]);
    builder
        .code
        .push(op::BRANCH_CONDITIONAL, &[more, body, after]);
    builder.code.push(op::LABEL, &[after]);
    builder.call(add, &[parameters[0], next_sum]);
    builder.end_void_function();
    id
}
