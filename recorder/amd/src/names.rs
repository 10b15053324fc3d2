//! Common counters, under the names that rocprofv3 gives them. Their event numbers change from
//! chip to chip, and a name is offered only on the chips whose number AMD has published.

use crate::units::{GRBM, SQ, TCC, Unit};
use crate::{Chip, DEFAULT, Event};

const fn chip(generation: u32, name: &'static str) -> Chip<'static> {
    Chip {
        generation,
        name,
        chiplets: Some(1),
    }
}

/// There is one chip for each column of the event numbers below.
pub(crate) const CHIPS: [Chip; 6] = [
    chip(9, "gfx906"),
    chip(9, "gfx908"),
    chip(9, "gfx90a"),
    chip(9, "gfx942"),
    chip(9, "gfx950"),
    chip(10, "gfx10"),
];

/// The chip has no such event, or none that this driver adds up over the whole GPU.
const NO: u32 = u32::MAX;

/// An event of a unit, added up over the unit's instances.
pub(crate) struct Signal(Unit, [u32; CHIPS.len()]);

const CYCLES: Signal = Signal(GRBM, [0; 6]);
const ACTIVE: Signal = Signal(GRBM, [2; 6]);
const WAVES: Signal = Signal(SQ, [4, 4, 4, 4, 4, 4]);
const SQ_BUSY: Signal = Signal(SQ, [NO, 3, 3, 3, 3, 3]);
const WAVE_CYCLES: Signal = Signal(SQ, [NO, 47, 74, 79, 95, 26]);
const VALU: Signal = Signal(SQ, [26, 26, 26, 26, 26, 64]);
const SALU: Signal = Signal(SQ, [30, 31, 56, 60, 62, 60]);
const SMEM: Signal = Signal(SQ, [31, 32, 57, 61, 63, 61]);
const LDS: Signal = Signal(SQ, [34, 35, 60, 65, 67, 59]);
const READS: Signal = Signal(SQ, [28, 29, 54, 58, 60, NO]);
const WRITES: Signal = Signal(SQ, [27, 28, 53, 57, 59, NO]);
const CONFLICTS: Signal = Signal(SQ, [93, 94, 121, 126, 142, NO]);
const HITS: Signal = Signal(TCC, [20, 17, 17, 17, 21, NO]);
const MISSES: Signal = Signal(TCC, [22, 19, 19, 19, 23, NO]);
// The driver reaches 16 of the 32 channels of gfx908 and gfx90a: enough for a rate, not for a sum.
const ALL_HITS: Signal = Signal(TCC, [20, NO, NO, 17, 21, NO]);
const ALL_MISSES: Signal = Signal(TCC, [22, NO, NO, 19, 23, NO]);

pub(crate) struct Named {
    pub(crate) name: &'static str,
    pub(crate) unit: &'static str,
    about: &'static str,
    pub(crate) is_default: bool,
    signal: Signal,
    /// What the signal is divided by, if the counter is a ratio.
    divisor: &'static [Signal],
}

macro_rules! named {
    ($($name:ident = $signal:ident $(/ $($divisor:ident)+)?, $unit:literal, $is_default:literal,
       $about:literal;)*) => {
        pub(crate) static NAMED: &[Named] = &[$(Named {
            name: stringify!($name),
            unit: $unit,
            about: $about,
            is_default: $is_default,
            signal: $signal,
            divisor: &[$($($divisor),+)?],
        }),*];
    };
}

named! {
    GRBM_COUNT = CYCLES, "cycles", false, "clock cycles";
    GRBM_GUI_ACTIVE = ACTIVE, "cycles", true, "cycles in which the GPU was busy";
    GPUBusy = ACTIVE / CYCLES, "%", true, "share of cycles in which it was busy";
    SQ_WAVES = WAVES, "waves", true, "waves launched";
    SQ_BUSY_CYCLES = SQ_BUSY, "cycles", false, "cycles with a wave, over all engines";
    SQ_WAVE_CYCLES = WAVE_CYCLES, "4 cycles", false, "the lifetimes of all waves";
    SQ_INSTS_VALU = VALU, "instructions", true, "vector arithmetic instructions";
    SQ_INSTS_SALU = SALU, "instructions", true, "scalar arithmetic instructions";
    SQ_INSTS_SMEM = SMEM, "instructions", false, "scalar memory instructions";
    SQ_INSTS_LDS = LDS, "instructions", true, "local memory instructions";
    SQ_INSTS_VMEM_RD = READS, "instructions", false, "vector memory reads";
    SQ_INSTS_VMEM_WR = WRITES, "instructions", false, "vector memory writes";
    SQ_LDS_BANK_CONFLICT = CONFLICTS, "cycles", false, "cycles lost to bank conflicts";
    VALUInsts = VALU / WAVES, "per wave", true, "vector arithmetic instructions a wave";
    SALUInsts = SALU / WAVES, "per wave", false, "scalar arithmetic instructions a wave";
    TCC_HIT_sum = ALL_HITS, "requests", false, "L2 cache hits";
    TCC_MISS_sum = ALL_MISSES, "requests", false, "L2 cache misses";
    L2CacheHit = HITS / HITS MISSES, "%", true, "share of L2 requests that hit";
}

pub(crate) fn find(name: &str) -> Option<&'static Named> {
    NAMED
        .iter()
        .find(|named| named.name.eq_ignore_ascii_case(name))
}

impl Signal {
    fn events(&self, chip: Chip) -> Option<Vec<Event>> {
        let column = match (chip.generation, chip.name.split(':').next()?) {
            (9, "gfx900") => Some(0),
            (9, "gfx940" | "gfx941") => Some(3),
            (9, name) => CHIPS.iter().position(|known| known.name == name),
            (generation, _) => CHIPS
                .iter()
                .position(|known| known.generation == generation),
        };
        // On a gfx9 chip of no column, a number holds if all the others agree on it.
        let agreed =
            || Some(self.1[0]).filter(|first| self.1[..5].iter().all(|event| event == first));
        let event = column.map(|column| self.1[column]).or_else(agreed);
        let event = event.filter(|&event| event != NO)?;
        let blocks = self.0.instances(chip.generation);
        Some(blocks.map(|block| Event { block, event }).collect())
    }
}

impl Named {
    /// Whether this counts cycles of the whole GPU. Every chiplet counts the same cycles, so the
    /// driver's sum over them has to be divided by their number.
    pub(crate) fn is_clock(&self) -> bool {
        self.signal.0 == GRBM && self.divisor.is_empty()
    }

    /// Returns the events to add up and those to divide by, or `None` if the chip lacks one.
    pub(crate) fn terms(&self, chip: Chip) -> Option<[Vec<Event>; 2]> {
        let divisor = self.divisor.iter().map(|signal| signal.events(chip));
        let divisor = divisor.collect::<Option<Vec<_>>>()?.concat();
        Some([self.signal.events(chip)?, divisor])
    }
}

pub(crate) fn describe() -> Vec<String> {
    let rows = NAMED.iter().map(|named| {
        let chips = CHIPS.iter().filter(|&&chip| named.terms(chip).is_some());
        let chips: Vec<_> = chips.map(|chip| &chip.name["gfx".len()..]).collect();
        let name = format!("{}{}", named.name, if named.is_default { " *" } else { "" });
        format!("{name:22}{:39}gfx{}", named.about, chips.join(", "))
    });
    let heading = format!("By name; `--counters {DEFAULT}` takes those with a star:");
    std::iter::once(heading).chain(rows).collect()
}
