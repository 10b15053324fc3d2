//! The events that a list of counters needs on one chip, and the way back from their values.

use std::collections::BTreeMap;

use crate::names::{self, NAMED, Named};
use crate::units::{self, Unit};
use crate::{Chip, DEFAULT, USE_ROCPROF};

/// The driver also takes a register's number, but assigns the registers itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub block: u32,
    pub event: u32,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// No two events are equal: ROCm's back end would add each to the other.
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
    /// How many times over the driver's sum counts the same thing.
    copies: u32,
}

impl Plan {
    pub fn new(entries: &[String], chip: Chip) -> Result<Self, String> {
        let Chip {
            generation, name, ..
        } = chip;
        let blocks = units::block_count(generation).ok_or_else(|| {
            format!(
                "AMD's OpenCL driver for Linux has counters only on gfx9 and gfx10 GPUs; on \
                 {name}, {USE_ROCPROF}"
            )
        })?;
        let mut plan = Self::default();
        for entry in entries {
            if entry == DEFAULT {
                for named in NAMED.iter().filter(|named| named.is_default) {
                    // The default set is whatever this chip has of it.
                    let _ = plan.add_named(named, chip);
                }
            } else if let Some(named) = names::find(entry) {
                plan.add_named(named, chip)?;
            } else {
                let event = parse(entry)?;
                if event.block >= blocks {
                    let last = blocks - 1;
                    return Err(format!(
                        "{entry} names no block: those of gfx{generation} end at {last}"
                    ));
                }
                let last = Unit::behind(event.block, generation).0.last_event();
                if event.event > last {
                    return Err(format!(
                        "{entry} names no event: those of block {} end at {last} or earlier",
                        event.block
                    ));
                }
                plan.add(entry, None, [vec![event], Vec::new()], 1);
            }
        }
        plan.check_registers(generation).map(|()| plan)
    }

    fn add_named(&mut self, named: &Named, chip: Chip) -> Result<(), String> {
        let name = named.name;
        let terms = named.terms(chip);
        let terms = terms.ok_or_else(|| format!("{} has no {name} in OpenCL", chip.name))?;
        let copies = if named.is_clock() {
            chip.chiplets
        } else {
            Some(1)
        };
        let copies = copies.ok_or_else(|| {
            format!(
                "the driver adds {name} up over the GPU's chiplets, and /sys/class/kfd does not \
                 say how many there are; GPUBusy needs no such number"
            )
        })?;
        self.add(name, Some(named.unit), terms, copies);
        Ok(())
    }

    fn add(&mut self, name: &str, unit: Option<&'static str>, terms: [Vec<Event>; 2], copies: u32) {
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
            self.measures.push(Measure {
                name,
                unit,
                terms,
                copies,
            });
        }
    }

    fn check_registers(&self, generation: u32) -> Result<(), String> {
        let mut demand = BTreeMap::new();
        for event in &self.events {
            let (unit, block) = Unit::behind(event.block, generation);
            demand.entry(block).or_insert((unit, 0)).1 += 1;
        }
        let mut demand = demand.into_iter();
        let Some((block, (unit, events))) =
            demand.find(|(_, (unit, events))| *events > unit.registers)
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

    /// Returns the events behind one of its measures.
    pub fn events_of(&self, measure: &Measure) -> Vec<Event> {
        let is_used = |(at, _): &(usize, _)| measure.terms.iter().any(|term| term.contains(at));
        let used = self.events.iter().enumerate().filter(is_used);
        used.map(|(_, &event)| event).collect()
    }
}

impl Measure {
    pub fn is_ratio(&self) -> bool {
        !self.terms[1].is_empty()
    }

    /// Computes the counter from the value of each of the plan's events. A ratio of nothing is not finite.
    pub fn value(&self, read: &[u64]) -> f64 {
        let sum = |term: &Vec<usize>| term.iter().map(|&at| read[at] as f64).sum::<f64>();
        let [signal, divisor] = self.terms.each_ref().map(sum);
        match self.unit {
            _ if !self.is_ratio() => (signal / f64::from(self.copies)).round(),
            Some("%") => 100.0 * signal / divisor,
            _ => signal / divisor,
        }
    }
}

fn parse(entry: &str) -> Result<Event, String> {
    let numbers: Option<Vec<u32>> = entry.split(':').map(|part| part.parse().ok()).collect();
    match numbers.as_deref() {
        Some(&[block, _, event]) => Ok(Event { block, event }),
        _ => Err(format!(
            "{entry:?} is neither one of AMD's names nor BLOCK:COUNTER:EVENT, such as 14:0:4"
        )),
    }
}
