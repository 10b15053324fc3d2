//! Gives the host's code its functions, files, lines and owners, outside the recorded program.
//!
//! It runs on the recording machine, because only that has the libraries and knows which folders
//! were installed. It reads symbols and debug information, and never a source file. A file that is
//! not the one that the program loaded gives no names, rather than wrong ones.

mod debug;
mod elf;
mod library;
mod names;
mod operators;
mod owners;

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use gprec_ring::{LibraryFile, PythonFrame};
use rustc_hash::FxHashMap;

use library::Library;
use owners::Owners;

/// The libraries that were used last stay open, up to this many.
const MAX_OPEN_LIBRARIES: usize = 32;

/// A frame as the program saw it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Native(Arc<LibraryFile>, u64),
    Python(Arc<PythonFrame>),
    /// The mangled class of a backward node, which stands in for a stack without frames.
    Node(Arc<str>),
    /// Nothing is known of the frame.
    Unknown,
}

/// The columns of a frame. `gprec_tables::StackFrame` says what they mean.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Symbol {
    pub is_python: bool,
    pub function: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    pub library: Option<Arc<str>>,
    pub address: Option<u64>,
    pub is_inlined: bool,
    pub is_user: bool,
    pub operator: Option<Arc<str>>,
}

/// Numbers each distinct [`Symbol`], from 0. It grows with their number, so its owner replaces it
/// when [`Self::size`] is too large.
#[derive(Default)]
pub struct Symboliser {
    /// With the one that was used last at the front. `None` is a file that cannot be had.
    open: VecDeque<(Arc<LibraryFile>, Option<Rc<Library>>)>,
    owners: Owners,
    locations: FxHashMap<Location, Vec<u32>>,
    numbers: FxHashMap<Rc<Symbol>, u32>,
    symbols: Vec<Rc<Symbol>>,
}

/// Returns a backward node's name, as PyTorch gives it, from the mangled name of its class.
pub fn node_name(class: &str) -> String {
    operators::node_name(&names::function_name(&format!("_Z{class}"))).into()
}

impl Symboliser {
    pub fn size(&self) -> usize {
        self.locations.len().max(self.symbols.len())
    }

    pub fn symbol(&self, number: u32) -> &Symbol {
        &self.symbols[number as usize]
    }

    /// Returns the symbols of a stack of this process. Both go from the outermost frame inward,
    /// and an address gives one more symbol for each call that was inlined there.
    pub fn resolve(&mut self, pid: u32, stack: &[Location]) -> Vec<u32> {
        let mut numbers = Vec::with_capacity(stack.len());
        for location in stack {
            if let Some(known) = self.locations.get(location) {
                numbers.extend(known);
                continue;
            }
            let symbols = self.look_up(pid, location).into_iter();
            let found: Vec<u32> = symbols.map(|symbol| self.number(symbol)).collect();
            numbers.extend(&found);
            self.locations.insert(location.clone(), found);
        }
        self.claim_command_line(&mut numbers);
        self.disown_kernel_stubs(&mut numbers);
        numbers
    }

    fn number(&mut self, symbol: Symbol) -> u32 {
        let symbols = &mut self.symbols;
        *(self.numbers.entry(Rc::new(symbol))).or_insert_with_key(|symbol| {
            symbols.push(symbol.clone());
            symbols.len() as u32 - 1
        })
    }

    fn set_owner(&mut self, number: &mut u32, is_user: bool) {
        *number = self.number(Symbol {
            is_user,
            ..self.symbol(*number).clone()
        });
    }

    /// Python calls both the text of `python -c` and all code from `exec` `<string>`. The first is
    /// the user's own, and is where the stack begins.
    fn claim_command_line(&mut self, numbers: &mut [u32]) {
        for number in numbers {
            match self.symbol(*number) {
                symbol if !symbol.is_python => {}
                symbol if symbol.file.as_deref() == Some("<string>") => {
                    self.set_owner(number, true);
                }
                _ => break,
            }
        }
    }

    /// For each kernel, nvcc makes a host function with the kernel's name and line, which calls a
    /// stub that launches it. The user's line is the one with the `<<<...>>>`, which calls those.
    fn disown_kernel_stubs(&mut self, numbers: &mut [u32]) {
        let function = |number: u32| self.symbol(number).function.as_deref().unwrap_or_default();
        let is_stub = |&number: &u32| function(number).contains("__device_stub_");
        let Some(stub) = numbers.iter().position(is_stub) else {
            return;
        };
        let first = stub.checked_sub(1).filter(|&caller| {
            let kernel = names::base_name(function(numbers[caller]));
            let stub = names::base_name(function(numbers[stub]));
            stub.contains(&format!("{}{kernel}", kernel.len()))
                || stub.ends_with(&format!("_stub_{kernel}"))
        });
        for number in &mut numbers[first.unwrap_or(stub)..] {
            self.set_owner(number, false);
        }
    }

    fn look_up(&mut self, pid: u32, location: &Location) -> Vec<Symbol> {
        match location {
            Location::Native(file, address) => self.native_symbols(pid, file, *address),
            Location::Python(frame) => vec![Symbol {
                is_python: true,
                function: Some(frame.function.as_str().into()),
                file: Some(frame.file.as_str().into()),
                line: frame.line,
                is_user: self.owners.is_users_python(&frame.file),
                ..Symbol::default()
            }],
            Location::Node(class) => {
                let name = Some(Arc::from(node_name(class)));
                vec![Symbol {
                    function: name.clone(),
                    operator: name,
                    ..Symbol::default()
                }]
            }
            Location::Unknown => vec![Symbol::default()],
        }
    }

    fn native_symbols(&mut self, pid: u32, file: &Arc<LibraryFile>, address: u64) -> Vec<Symbol> {
        let path: Arc<str> = String::from_utf8_lossy(&file.path).into();
        // `make install` puts the user's own programs here, and pip puts only scripts.
        let is_installed = !path.starts_with("/usr/local/bin/") && self.owners.is_installed(&path);
        let library = self.library(pid, file, is_installed);
        let frames = match &library {
            Some(library) => library.frames_at(address),
            None => vec![Default::default()],
        };
        let has_lines = library.as_ref().is_some_and(|library| library.has_lines());
        let symbol = |(depth, frame): (usize, debug::SourceFrame)| {
            let function = frame.symbol.as_deref().map(names::function_name);
            let name = function.as_deref().unwrap_or_default();
            let operator = match operators::overload(name) {
                Some(overload) => library.as_ref().map(|library| library.operator(overload)),
                None => operators::node(name).map(Into::into),
            };
            // In a binary that has lines, code without them was built elsewhere.
            let is_own_code = match &frame.file {
                Some(file) => !self.owners.is_installed(file),
                None => !has_lines && !owners::is_linked_in(name),
            };
            Symbol {
                is_python: false,
                is_user: !is_installed && is_own_code,
                operator: operator.map(Into::into),
                function: function.map(Into::into),
                file: frame.file.map(Into::into),
                line: frame.line,
                library: Some(path.clone()),
                address: frame.line.is_none().then_some(address),
                is_inlined: depth != 0,
            }
        };
        frames.into_iter().enumerate().map(symbol).collect()
    }

    fn library(
        &mut self,
        pid: u32,
        file: &Arc<LibraryFile>,
        is_installed: bool,
    ) -> Option<Rc<Library>> {
        let position = self.open.iter().position(|(open, _)| open == file);
        let library = match position.and_then(|position| self.open.remove(position)) {
            Some((_, library)) => library,
            None => Library::open(file, pid, is_installed).map(Rc::new),
        };
        self.open.push_front((file.clone(), library.clone()));
        self.open.truncate(MAX_OPEN_LIBRARIES);
        library
    }
}
