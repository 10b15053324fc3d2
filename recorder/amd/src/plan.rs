//! The events that a list of counters needs on one chip, and the way back from their values.

use std::collections::BTreeMap;

use crate::names::{self, NAMED, Named};
use crate::units::{self, Unit};
use crate::{Chip, DEFAULT};

/// The driver also takes a register's number, but assigns the registers itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub block: u32,
    pub event: u32,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// No two are equal: ROCm's back end would add each to the other.
    pub events: Vec<Event>,
    pub measures: Vec<Measure>,
}

/// One counter as the user sees it.
#[derive(Debug)]
pub struct Measure {
    pub name: String,
    pub unit: Option<&'static str>,
    /// Indices into [`Plan::events`]: those to add up, and for a ratio those to divide by.
    terms: [Vec<usize>; 2],
}

impl Plan {
    pub fn new(entries: &[String], chip: Chip) -> Result<Self, String> {
        let Chip { generation, name } = chip;
        let blocks = units::block_count(generation).ok_or_else(|| {
            format!("gprec knows the counters of gfx9, gfx10 and gfx11, not those of {name}")
        })?;
        let mut plan = Self::default();
        for entry in entries {
            if entry == DEFAULT {
                for named in NAMED.iter().filter(|named| named.is_default) {
                    plan.add_named(named, chip);
                }
            } else if let Some(named) = names::find(entry) {
                plan.add_named(named, chip)
                    .ok_or_else(|| format!("{name} has no {} in OpenCL", named.name))?;
            } else {
                let event = parse(entry)?;
                if event.block >= blocks {
                    let last = blocks - 1;
                    return Err(format!(
                        "{entry} names no block: those of gfx{generation} end at {last}"
                    ));
                }
                plan.add(entry, None, [vec![event], Vec::new()]);
            }
        }
        plan.check_registers(generation).map(|()| plan)
    }

    fn add_named(&mut self, named: &Named, chip: Chip) -> Option<()> {
        let terms = named.terms(chip)?;
        self.add(named.name, Some(named.unit), terms);
        Some(())
    }

    fn add(&mut self, name: &str, unit: Option<&'static str>, terms: [Vec<Event>; 2]) {
        let mut index_of = |event| {
            let known = self.events.iter().position(|&known| known == event);
            known.unwrap_or_else(|| {
                self.events.push(event);
                self.events.len() - 1
            })
        };
        let terms = terms.map(|events| events.into_iter().map(&mut index_of).collect());
        if self.measures.iter().all(|known| known.name != name) {
            let name = name.into();
            self.measures.push(Measure { name, unit, terms });
        }
    }

    fn check_registers(&self, generation: u32) -> Result<(), String> {
        let mut demand = BTreeMap::new();
        for event in &self.events {
            let (unit, block) = Unit::behind(event.block, generation);
            demand.entry(block).or_insert((unit, 0)).1 += 1;
        }
        let mut demand = demand.into_iter();
        let Some((block, (unit, events))) = demand.find(|(_, (unit, it))| *it > unit.registers)
        else {
            return Ok(());
        };
        let Unit {
            name, registers, ..
        } = unit;
        Err(format!(
            "these need {events} events of block {block} ({name} on gfx{generation}), which \
             counts {registers} at once; split them over {} runs",
            usize::div_ceil(events, *registers)
        ))
    }

    /// The events behind one of its measures.
    pub fn events_of(&self, measure: &Measure) -> Vec<Event> {
        let is_used = |(at, _): &(usize, _)| measure.terms.iter().any(|it| it.contains(at));
        let used = self.events.iter().enumerate().filter(is_used);
        used.map(|(_, &event)| event).collect()
    }
}

impl Measure {
    pub fn is_ratio(&self) -> bool {
        !self.terms[1].is_empty()
    }

    /// From the value of each of the plan's events. A ratio of nothing is not finite.
    pub fn value(&self, read: &[u64]) -> f64 {
        let sum = |term: &Vec<usize>| term.iter().map(|&at| read[at] as f64).sum::<f64>();
        let [signal, divisor] = self.terms.each_ref().map(sum);
        match self.unit {
            _ if !self.is_ratio() => signal,
            Some("%") => 100.0 * signal / divisor,
            _ => signal / divisor,
        }
    }
}

fn parse(entry: &str) -> Result<Event, String> {
    let numbers: Option<Vec<u32>> = entry.split(':').map(|it| it.parse().ok()).collect();
    match numbers.as_deref() {
        Some(&[block, _, event]) => Ok(Event { block, event }),
        _ => Err(format!(
            "{entry:?} is neither one of AMD's names nor BLOCK:COUNTER:EVENT, such as 14:0:4"
        )),
    }
}
