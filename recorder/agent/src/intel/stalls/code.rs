//! Where kernels' code lies on a device.

use gprec_ring::{StallLayout, StallMessage};

use crate::core::thread::Thread;
use crate::intel::driver::{Driver, Handle, Kernel, Module};
use crate::services::identity::Identity;
use crate::services::{modules, selection};

const REPORT_BYTES: usize = 64;

/// What a driver says of a kernel.
pub(crate) struct Code {
    /// The handle of its module or program, which is only compared.
    pub(crate) owner: usize,
    /// Whether we will see its owner go, and so can tell it from the next with that handle.
    pub(crate) is_watched: bool,
    pub(crate) address: u64,
    pub(crate) bytes: u64,
    /// Old drivers give no kernel's size, so `bytes` is that of the whole module.
    pub(crate) is_exact: bool,
    /// Fetches the owner's binary and its debug data. Either may be empty.
    pub(crate) binaries: Box<dyn Fn() -> [Vec<u8>; 2]>,
}

impl Code {
    pub(super) fn of(driver: Driver, module: Module, kernel: Kernel) -> Option<Self> {
        let exact_bytes = kernel.code_bytes();
        Some(Self {
            owner: module.word(),
            is_watched: true,
            address: kernel.code_address(driver)?,
            bytes: exact_bytes.or_else(|| module.binary_bytes())? as u64,
            is_exact: exact_bytes.is_some(),
            binaries: Box::new(move || [module.binary(), module.debug_data()]),
        })
    }

    /// Stores the binary, and returns its id. Debug data that is an ELF file is the binary with
    /// its addresses filled in; the older container holds its own.
    pub(super) fn store(&self, thread: &Thread) -> Option<u64> {
        let [binary, debug] = (self.binaries)();
        let best = if debug.starts_with(b"\x7fELF") {
            debug
        } else {
            binary
        };
        (!best.is_empty()).then(|| modules::store(&best, thread))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Range {
    pub(super) space: u64,
    pub(super) address: u64,
    pub(super) bytes: u64,
    pub(super) owner: usize,
    pub(super) kernel: &'static Identity,
    pub(super) module: Option<u64>,
    is_exact: bool,
    is_chosen: bool,
}

impl Range {
    pub(super) fn new(space: u64, code: &Code, kernel: &'static Identity) -> Self {
        let Code {
            owner,
            address,
            bytes,
            is_exact,
            ..
        } = *code;
        let is_chosen = selection::has_kernel(&kernel.name);
        Self {
            space,
            address,
            bytes,
            owner,
            kernel,
            module: None,
            is_exact,
            is_chosen,
        }
    }

    pub(super) fn is_the_same(&self, other: &Self) -> bool {
        (self.space, self.address, self.kernel.id) == (other.space, other.address, other.kernel.id)
    }

    fn holds(&self, space: u64, address: u64) -> bool {
        self.space == space && address.wrapping_sub(self.address) < self.bytes
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.holds(other.space, other.address) || other.holds(self.space, self.address)
    }

    /// A size that is only a bound ends where the next kernel begins. Shortens this range so, and
    /// returns a shortened copy of the one that it begins in.
    pub(super) fn fit_among(&mut self, others: &[Self]) -> Option<Self> {
        let (space, address) = (self.space, self.address);
        let others = others.iter().filter(|other| other.address != address);
        for next in others.clone() {
            if !self.is_exact && self.holds(next.space, next.address) {
                self.bytes = next.address - address;
            }
        }
        let before = others
            .filter(|other| !other.is_exact)
            .find(|other| other.holds(space, address))?;
        Some(Self {
            bytes: address - before.address,
            ..*before
        })
    }
}

/// Obeys `--kernels`: keeps only the reports from inside a chosen kernel, each as it is.
pub(super) fn leave_out_unchosen(message: &mut StallMessage, ranges: &[Range]) {
    let StallMessage::Reports {
        space,
        layout,
        bytes,
        ..
    } = message
    else {
        return;
    };
    if selection::settings().is_none_or(|settings| settings.kernels.is_none()) {
        return;
    }
    // A report begins with an address in units of 8 bytes, of which some chips keep 32 bits.
    let mask = if *layout == StallLayout::Xe3p {
        u64::MAX
    } else {
        u32::MAX.into()
    };
    let chosen: Vec<&Range> = ranges
        .iter()
        .filter(|range| range.is_chosen && range.space == *space)
        .collect();
    let is_chosen = |report: &&[u8; REPORT_BYTES]| {
        let address = u64::from_le_bytes(std::array::from_fn(|byte| report[byte])) << 3;
        chosen
            .iter()
            .any(|range| address.wrapping_sub(range.address) & mask < range.bytes)
    };
    *bytes = bytes
        .as_chunks()
        .0
        .iter()
        .filter(is_chosen)
        .flatten()
        .copied()
        .collect();
}
