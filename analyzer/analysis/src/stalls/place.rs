//! Gives sites their source lines and instructions, from the binaries that the traces hold.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use gprec_format::{Kind, Module};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::profile::{Kernel, Place};
use crate::base::{Name, lock};
use crate::binary::Binary;
use crate::input::Inputs;

/// Modules are large, and so are the disassemblers that run on them.
const MODULES_AT_ONCE: usize = 4;

/// The places in one module, by their kernel's symbol.
type Wanted<'a> = FxHashMap<&'a str, Vec<&'a mut Place>>;

/// Returns what could not be filled in, and how to get it.
pub(super) fn fill_in(mut kernels: Vec<&mut Kernel>, inputs: &Inputs) -> Result<BTreeSet<String>> {
    let mut wanted: FxHashMap<u64, Wanted> = FxHashMap::default();
    for Kernel { name, sites, .. } in kernels.iter_mut().map(|kernel| &mut **kernel) {
        let symbol = name.as_deref().map_or("", Name::symbol);
        for (place, _) in sites {
            if let Some(module) = place.module.take() {
                let places = wanted.entry(module).or_default();
                places.entry(symbol).or_default().push(place);
            }
        }
    }
    let mut hints = BTreeSet::new();
    let wanted = Mutex::new(wanted);
    let remaining = || lock(&wanted);
    for source in inputs.sources() {
        if remaining().is_empty() {
            break;
        }
        let input = inputs.open(source)?;
        let frames: Vec<_> = input.frames(Kind::MODULE).collect();
        for frames in frames.chunks(MODULES_AT_ONCE) {
            let failures = frames.par_iter().filter_map(|frame| {
                let module: Module = input.read(frame)?;
                let places = remaining().remove(&module.id)?;
                from_binary(&module.bytes, places).err()
            });
            hints.par_extend(failures);
        }
    }
    if !remaining().is_empty() {
        hints.insert(
            "Some kernels' binaries are missing from the trace; `ganalyze check` may say why."
                .into(),
        );
    }
    drop(wanted);
    kernels.into_iter().for_each(Kernel::order_sites);
    Ok(hints)
}

/// Fills in lines and instructions from a binary. What the sampler said of a site is not replaced.
fn from_binary(bytes: &[u8], wanted: Wanted) -> Result<(), String> {
    let binary = Binary::parse(bytes)
        .map_err(|error| format!("A kernel's binary cannot be read: {error:#}."))?;
    let listings = binary.disassemble(&wanted.keys().copied().collect::<Vec<_>>());
    let mut files: FxHashMap<&str, Arc<str>> = FxHashMap::default();
    for (symbol, places) in wanted {
        let lines = binary.lines(symbol);
        let listing = listings
            .as_ref()
            .ok()
            .and_then(|listings| listings.get(symbol));
        for place in places {
            let Some(offset) = place.offset else { continue };
            if let (None, Some((file, line))) = (place.line, lines.at(offset)) {
                place.file = Some(files.entry(file).or_insert_with(|| file.into()).clone());
                place.line = Some(line);
            }
            if let Some(text) = listing.and_then(|listing| listing.get(&offset)) {
                place.instruction.get_or_insert_with(|| text[..].into());
            }
        }
    }
    (listings.map(drop)).map_err(|error| format!("Instructions are not shown: {error:#}."))
}
