//! The hardware units behind the driver's block numbers. A number picks a unit and one instance.

use std::ops::RangeInclusive;

type Blocks = Option<RangeInclusive<u32>>;

#[derive(PartialEq)]
pub(crate) struct Unit {
    pub(crate) name: &'static str,
    about: &'static str,
    /// How many events one instance counts at once.
    pub(crate) registers: usize,
    /// The width of the register field that selects the event. The driver cuts a larger number
    /// down to it, and so counts another event.
    event_bits: u32,
    gfx9: Blocks,
    gfx10: Blocks,
}

const fn unit(
    name: &'static str,
    about: &'static str,
    registers: usize,
    event_bits: u32,
    gfx9: Blocks,
    gfx10: Blocks,
) -> Unit {
    Unit {
        name,
        about,
        registers,
        event_bits,
        gfx9,
        gfx10,
    }
}

pub(crate) const GRBM: Unit = unit("GRBM", "GPU activity", 2, 6, Some(9..=9), Some(9..=9));
pub(crate) const SQ: Unit = unit("SQ", "wave issue", 8, 9, Some(14..=21), Some(15..=22));
pub(crate) const TCC: Unit = unit("TCC", "L2 cache", 4, 10, Some(41..=56), None);

/// The units that both ROCm's OpenCL and aqlprofile know. On gfx10 that leaves out every cache.
const UNITS: [Unit; 12] = [
    unit("CPF", "command fetch", 2, 10, Some(4..=4), Some(4..=4)),
    GRBM,
    unit("SPI", "wave launch", 6, 10, Some(13..=13), Some(14..=14)),
    SQ,
    unit("SX", "shader export", 4, 10, Some(22..=22), Some(23..=23)),
    unit("TA", "addressing", 2, 8, Some(23..=38), Some(24..=39)),
    unit("TCA", "L2 arbiter", 4, 10, Some(39..=40), None),
    TCC,
    unit("TD", "data return", 2, 8, Some(57..=72), None),
    unit("TCP", "vector L1 cache", 4, 10, Some(73..=88), None),
    unit("GDS", "data share", 4, 10, Some(89..=89), Some(72..=72)),
    unit("CPC", "dispatch", 2, 10, Some(94..=94), Some(74..=74)),
];

/// Any other unit has at least one register, and no wider an event field than the units above.
const UNLISTED: Unit = unit("unlisted", "", 1, 10, None, None);

/// Returns the length of the driver's table of blocks, past which PAL throws and ROCm counts
/// nonsense. `None` means that the driver for Linux has no counters on this generation.
pub(crate) fn block_count(generation: u32) -> Option<u32> {
    match generation {
        9 => Some(123),
        10 => Some(139),
        _ => None,
    }
}

impl Unit {
    fn blocks(&self, generation: u32) -> Blocks {
        if generation == 9 {
            &self.gfx9
        } else {
            &self.gfx10
        }
        .clone()
    }

    pub(crate) fn last_event(&self) -> u32 {
        (1 << self.event_bits) - 1
    }

    /// Returns the block of each instance. SQ's further numbers, one for each shader stage, are not
    /// instances: they draw on the same registers.
    pub(crate) fn instances(&self, generation: u32) -> impl Iterator<Item = u32> {
        let count = if *self == SQ { 1 } else { usize::MAX };
        self.blocks(generation).into_iter().flatten().take(count)
    }

    /// Returns the unit behind a block, and the block whose registers it draws on.
    pub(crate) fn behind(block: u32, generation: u32) -> (&'static Self, u32) {
        let has = |unit: &&Self| {
            unit.blocks(generation)
                .is_some_and(|blocks| blocks.contains(&block))
        };
        UNITS.iter().find(has).map_or((&UNLISTED, block), |unit| {
            let instances = unit.instances(generation);
            let instance = instances.filter(|&instance| instance <= block).last();
            (unit, instance.unwrap_or(block))
        })
    }
}

pub(crate) fn describe() -> Vec<String> {
    let row = |[name, about, gfx9, gfx10, registers]: [&str; 5]| {
        format!("{name:6}{about:20}{gfx9:8}{gfx10:8}{registers}")
    };
    let rows = UNITS.iter().map(|unit| {
        let [gfx9, gfx10] =
            [9, 10].map(
                |generation| match unit.instances(generation).collect::<Vec<_>>()[..] {
                    [] => "-".into(),
                    [only] => only.to_string(),
                    [first, .., last] => format!("{first}-{last}"),
                },
            );
        let registers = unit.registers.to_string();
        row([unit.name, unit.about, &gfx9, &gfx10, &registers])
    });
    let heading = [
        "As BLOCK:COUNTER:EVENT, such as 14:0:4. The driver ignores COUNTER. Blocks:".into(),
        row(["unit", "", "gfx9", "gfx10", "events at once"]),
    ];
    heading.into_iter().chain(rows).collect()
}
