//! The stacks that one ring's thread has defined.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use gprec_ring::{
    Cut, LibraryFile, MAX_DEFINED_FRAMES, MAX_STACK_DEFINITIONS, PythonFrame, RawFrame, RawStack,
};
use gprec_symbols::Location;

/// No path or name from the agent is longer, unless the program has overwritten it.
const MAX_TEXT_BYTES: usize = 16 << 10;

/// A stack as addresses, which the resolver has yet to name.
pub(super) struct Unresolved {
    /// Of all the rest. It is the same for the same stack from any thread.
    pub(super) hash: u64,
    /// From the outermost frame inward.
    pub(super) locations: Vec<Location>,
    pub(super) cut: Option<Cut>,
}

impl Unresolved {
    pub(super) fn new(locations: Vec<Location>, cut: Option<Cut>) -> Arc<Self> {
        Arc::new(Self {
            hash: hash_of((&locations, cut)),
            locations,
            cut,
        })
    }
}

pub(super) fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub(super) struct Defined {
    pub(super) stack: Arc<Unresolved>,
    /// Its number in the trace, once an event has needed one.
    pub(super) number: Option<u32>,
    /// If the stack is inside PyTorch's `backward`: its frames down to that function.
    pub(super) backward_call: Option<Arc<Unresolved>>,
}

#[derive(Default)]
pub(super) struct Definitions {
    /// Each with a hash, so that a stack's hash need not go over their texts again.
    libraries: Vec<(Arc<LibraryFile>, u64)>,
    python_frames: Vec<(Arc<PythonFrame>, u64)>,
    pub(super) node_types: Vec<Arc<str>>,
    pub(super) stacks: Vec<Defined>,
    frame_count: usize,
}

/// Numbers count up from 0, and begin at 0 again when the thread has emptied its caches. Any other
/// means that a message was lost. Nothing is kept then, so that no number gets a wrong meaning.
fn define<T>(list: &mut Vec<T>, number: u32, definition: Option<T>) {
    if number as usize != list.len() {
        list.clear();
    }
    if number as usize == list.len() && list.len() < MAX_STACK_DEFINITIONS {
        list.extend(definition);
    }
}

fn hashed<T: Hash>(value: T) -> (Arc<T>, u64) {
    let hash = hash_of(&value);
    (Arc::new(value), hash)
}

impl Definitions {
    pub(super) fn define_library(&mut self, number: u32, file: LibraryFile) {
        let fits = file.path.len() <= MAX_TEXT_BYTES;
        define(&mut self.libraries, number, fits.then(|| hashed(file)));
    }

    pub(super) fn define_python_frame(&mut self, number: u32, frame: PythonFrame) {
        let fits = frame.file.len().max(frame.function.len()) <= MAX_TEXT_BYTES;
        define(&mut self.python_frames, number, fits.then(|| hashed(frame)));
    }

    pub(super) fn define_node_type(&mut self, number: u32, name: String) {
        let fits = name.len() <= MAX_TEXT_BYTES;
        define(&mut self.node_types, number, fits.then(|| name.into()));
    }

    pub(super) fn define_stack(&mut self, number: u32, raw: RawStack) {
        let earlier_frames = if number == 0 { 0 } else { self.frame_count };
        self.frame_count = earlier_frames.saturating_add(raw.frames.len());
        let stack = self
            .stack(raw)
            .filter(|_| self.frame_count <= MAX_DEFINED_FRAMES);
        let defined = stack.map(|stack| Defined {
            backward_call: super::autograd::backward_call(&stack),
            stack,
            number: None,
        });
        define(&mut self.stacks, number, defined);
    }

    fn stack(&self, RawStack { frames, cut }: RawStack) -> Option<Arc<Unresolved>> {
        let mut hasher = DefaultHasher::new();
        cut.hash(&mut hasher);
        let location = |frame: &RawFrame| match *frame {
            RawFrame::Native { library, address } => {
                let (file, hash) = self.libraries.get(library as usize)?;
                hasher.write_u64(hash.wrapping_add(address));
                Some(Location::Native(file.clone(), address))
            }
            RawFrame::Python(number) => {
                let (frame, hash) = self.python_frames.get(number as usize)?;
                hasher.write_u64(*hash);
                Some(Location::Python(frame.clone()))
            }
        };
        let locations = frames.iter().map(location).collect::<Option<_>>()?;
        Some(Arc::new(Unresolved {
            hash: hasher.finish(),
            locations,
            cut,
        }))
    }
}
