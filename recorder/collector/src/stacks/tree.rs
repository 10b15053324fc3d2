//! Interns one process's stacks as a tree of frames, and makes the rows that define them.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use gprec_format::{ProcessId, Table, TableBuilder};
use gprec_ring::Cut;
use gprec_symbols::{Symbol, Symboliser};
use gprec_tables::{Row, Stack, StackFrame};
use rustc_hash::FxHashMap;

/// Hands out a process's stack numbers. The thread that drains the rings takes one for each stack
/// that an event needs, and the resolver takes those of their callers.
#[derive(Clone, Default)]
pub(super) struct Numbers(Arc<AtomicU32>);

impl Numbers {
    pub(super) fn next(&self) -> u32 {
        self.0.fetch_add(1, Relaxed)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Parent {
    Stack(u32),
    None(Option<Cut>),
}

pub(super) struct Tree {
    numbers: Numbers,
    /// By its parent and the symboliser's number for its frame.
    stacks: FxHashMap<(Parent, u32), u32>,
    /// The trace's number for each of the symboliser's.
    frames: FxHashMap<u32, u32>,
    next_frame: u32,
    frame_rows: TableBuilder,
    stack_rows: TableBuilder,
    /// Chunks that are ready to be written, in order.
    pub(super) chunks: Vec<Table>,
}

impl Tree {
    pub(super) fn new(process: ProcessId, numbers: Numbers) -> Self {
        Self {
            numbers,
            stacks: FxHashMap::default(),
            frames: FxHashMap::default(),
            next_frame: 0,
            frame_rows: TableBuilder::of::<StackFrame>(Some(process)),
            stack_rows: TableBuilder::of::<Stack>(Some(process)),
            chunks: Vec::new(),
        }
    }

    pub(super) fn size(&self) -> usize {
        self.stacks.len()
    }

    /// What comes again after this is defined again, under new numbers.
    pub(super) fn forget(&mut self) {
        self.stacks.clear();
        self.frames.clear();
    }

    pub(super) fn flush(&mut self) {
        self.chunks.extend(self.frame_rows.take());
        self.chunks.extend(self.stack_rows.take());
    }

    /// Returns the number of the stack that has these symbols, if there are any.
    pub(super) fn intern(
        &mut self,
        symbols: &[u32],
        cut: Option<Cut>,
        symboliser: &Symboliser,
    ) -> Option<u32> {
        let mut innermost = None;
        for &symbol in symbols {
            let key = (innermost.map_or(Parent::None(cut), Parent::Stack), symbol);
            let known = self.stacks.get(&key).copied();
            innermost = Some(known.unwrap_or_else(|| {
                let number = self.numbers.next();
                self.add_row(number, key, None, symboliser);
                number
            }));
        }
        innermost
    }

    /// Defines a stack whose number is already in use.
    pub(super) fn define(
        &mut self,
        number: u32,
        (symbols, cut): (&[u32], Option<Cut>),
        forward: Option<u32>,
        symboliser: &Symboliser,
    ) {
        if let Some((&symbol, callers)) = symbols.split_last() {
            let parent = self.intern(callers, cut, symboliser);
            let parent = parent.map_or(Parent::None(cut), Parent::Stack);
            self.add_row(number, (parent, symbol), forward, symboliser);
        }
    }

    fn add_row(
        &mut self,
        number: u32,
        key @ (parent, symbol): (Parent, u32),
        forward: Option<u32>,
        symboliser: &Symboliser,
    ) {
        let frame = *self.frames.entry(symbol).or_insert_with(|| {
            let row = frame_row(self.next_frame, symboliser.symbol(symbol).clone());
            self.frame_rows.push(row.cells());
            self.next_frame = self.next_frame.wrapping_add(1);
            row.frame
        });
        let (parent, cut) = match parent {
            Parent::Stack(parent) => (Some(parent), None),
            Parent::None(cut) => (None, cut.map(|cut| cut.name().into())),
        };
        let row = Stack {
            stack: number,
            parent,
            frame,
            forward,
            cut,
        };
        self.stack_rows.push(row.cells());
        if forward.is_none() {
            self.stacks.entry(key).or_insert(number);
        }
        if self.frame_rows.is_full() || self.stack_rows.is_full() {
            self.flush();
        }
    }
}

fn frame_row(frame: u32, symbol: Symbol) -> StackFrame {
    let language = match symbol.is_python {
        true => StackFrame::PYTHON,
        false => StackFrame::NATIVE,
    };
    StackFrame {
        frame,
        language: language.into(),
        function: symbol.function,
        file: symbol.file,
        line: symbol.line,
        library: symbol.library,
        address: symbol.address,
        is_inlined: symbol.is_inlined,
        is_user: symbol.is_user,
        operator: symbol.operator,
    }
}
