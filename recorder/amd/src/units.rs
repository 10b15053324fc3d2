//! The hardware units behind the driver's block numbers. A number picks a unit and one instance.

use std::ops::RangeInclusive;

type Blocks = Option<RangeInclusive<u32>>;

pub(crate) struct Unit {
    pub(crate) name: &'static str,
    about: &'static str,
    /// How many events one instance counts at once.
    pub(crate) registers: usize,
    gfx9: Blocks,
    /// Also on gfx11.
    gfx10: Blocks,
}

const fn unit(
    name: &'static str,
    about: &'static str,
    registers: usize,
    gfx9: Blocks,
    gfx10: Blocks,
) -> Unit {
    Unit {
        name,
        about,
        registers,
        gfx9,
        gfx10,
    }
}

pub(crate) const GRBM: Unit = unit("GRBM", "whole-GPU activity", 2, Some(9..=9), Some(9..=9));
pub(crate) const SQ: Unit = unit("SQ", "instruction issue", 8, Some(14..=21), Some(15..=22));
pub(crate) const TCC: Unit = unit("TCC", "L2 cache", 4, Some(41..=56), None);

const UNITS: [Unit; 14] = [
    unit("CPF", "command fetch", 2, Some(4..=4), Some(4..=4)),
    GRBM,
    unit("SPI", "wave launch", 6, Some(13..=13), Some(14..=14)),
    SQ,
    unit("SX", "shader export", 4, Some(22..=22), Some(23..=23)),
    unit("TA", "addressing", 2, Some(23..=38), Some(24..=39)),
    unit("TCA", "L2 arbiter", 4, Some(39..=40), None),
    TCC,
    unit("TD", "data return", 2, Some(57..=72), Some(40..=55)),
    unit("TCP", "vector L1 cache", 4, Some(73..=88), Some(56..=71)),
    unit("GDS", "global data share", 4, Some(89..=89), Some(72..=72)),
    unit("CPC", "compute dispatch", 2, Some(94..=94), Some(74..=74)),
    unit("GL1C", "L1 cache", 4, None, Some(99..=99)),
    unit("GL2C", "L2 cache", 4, None, Some(108..=131)),
];

/// Every unit has one register, and of the rest we know no more.
const UNLISTED: Unit = unit("unlisted", "", 1, None, None);

/// The length of the driver's table, past which one back end throws and the other counts nonsense.
pub(crate) fn block_count(generation: u32) -> Option<u32> {
    match generation {
        9 => Some(123),
        10 => Some(139),
        11 => Some(140),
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

    /// The block of each instance. SQ's further numbers, one for each shader stage, are not
    /// instances: they draw on the same registers.
    pub(crate) fn instances(&self, generation: u32) -> impl Iterator<Item = u32> {
        let count = if self.name == SQ.name { 1 } else { usize::MAX };
        self.blocks(generation).into_iter().flatten().take(count)
    }

    /// The unit behind a block, and the block whose registers it draws on.
    pub(crate) fn behind(block: u32, generation: u32) -> (&'static Self, u32) {
        let has = |unit: &&Self| {
            unit.blocks(generation)
                .is_some_and(|it| it.contains(&block))
        };
        UNITS.iter().find(has).map_or((&UNLISTED, block), |unit| {
            let instance = unit.instances(generation).filter(|&it| it <= block).last();
            (unit, instance.unwrap_or(block))
        })
    }
}

pub(crate) fn describe() -> Vec<String> {
    let row = |[name, about, gfx9, gfx10, registers]: [&str; 5]| {
        format!("{name:6}{about:20}{gfx9:8}{gfx10:11}{registers}")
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
        row(["unit", "", "gfx9", "gfx10, 11", "events at once"]),
    ];
    heading.into_iter().chain(rows).collect()
}
