//! A trace's call stacks, read from the file itself.

use std::collections::HashMap;

use gprec_format::tables::{
    CAPTURE_STACK, CallStack, MemoryEvent, Stack as StackRow, StackFrame, StackSample,
};
use gprec_format::{Catalog, CommandKind, Commands, ProcessId, Table};

use crate::{Recording, Trace};

#[derive(Clone, Debug, Default)]
pub struct Stack {
    /// From the outermost inward.
    pub frames: Vec<StackFrame>,
    pub cut: Option<String>,
    pub forward: Option<Box<Stack>>,
}

#[derive(Debug)]
pub struct Launch {
    pub kernel: String,
    pub duration_ns: u64,
    pub stack: Option<Stack>,
    pub capture_stack: Option<Stack>,
}

#[derive(Debug)]
pub struct Sample {
    pub rank: Option<u32>,
    pub row: StackSample,
    pub stack: Stack,
}

impl Stack {
    /// Returns `function:line` for each frame in a file whose path ends like this.
    pub fn places_in(&self, file: &str) -> Vec<String> {
        let is_in_it =
            |frame: &&StackFrame| (frame.file.as_ref()).is_some_and(|path| path.ends_with(file));
        let place = |frame: &StackFrame| {
            let function = frame.function.as_deref().unwrap_or("?");
            format!("{function}:{}", frame.line.unwrap_or(0))
        };
        self.frames.iter().filter(is_in_it).map(place).collect()
    }

    pub fn functions(&self) -> Vec<&str> {
        (self
            .frames
            .iter()
            .filter_map(|frame| frame.function.as_deref()))
        .collect()
    }

    /// The innermost frame of the user's own code.
    pub fn users_frame(&self) -> Option<&StackFrame> {
        self.frames.iter().rfind(|frame| frame.is_user)
    }

    /// From the outermost inward.
    pub fn operators(&self) -> Vec<&str> {
        (self
            .frames
            .iter()
            .filter_map(|frame| frame.operator.as_deref()))
        .collect()
    }
}

#[derive(Default)]
pub struct Stacks {
    ranks: HashMap<ProcessId, Option<u32>>,
    frames: HashMap<(ProcessId, u32), StackFrame>,
    stacks: HashMap<(ProcessId, u32), StackRow>,
    of_calls: HashMap<(ProcessId, u64), u32>,
    samples: Vec<(ProcessId, StackSample)>,
    commands: Vec<Commands>,
}

impl Trace {
    /// Also asserts that each number is defined once, and after the stacks that it refers to.
    pub fn stacks(&self) -> Stacks {
        let trace = gprec_format::Trace::open(&self.path).unwrap();
        let mut all = Stacks::default();
        for frame in trace.frames() {
            if let Ok(Catalog { processes, .. }) = trace.read(frame) {
                (all.ranks).extend(processes.iter().map(|process| (process.id, process.rank)));
            } else if let Ok(commands) = trace.read::<Commands>(frame) {
                all.commands.push(commands);
            } else if let Ok(table) = trace.read::<Table>(frame)
                && let Some(process) = table.process
            {
                all.add(process, &table);
            }
        }
        all
    }
}

impl Stacks {
    fn add(&mut self, process: ProcessId, table: &Table) {
        for row in table.rows::<StackFrame>() {
            assert!(self.frames.insert((process, row.frame), row).is_none());
        }
        for row in table.rows::<StackRow>() {
            let mut earlier = row.parent.iter().chain(&row.forward);
            assert!(earlier.all(|&stack| self.stacks.contains_key(&(process, stack))));
            assert!(self.stacks.insert((process, row.stack), row).is_none());
        }
        for row in table.rows::<CallStack>() {
            assert!((self.of_calls.insert((process, row.correlation), row.stack)).is_none());
        }
        (self.samples).extend(table.rows().map(|row| (process, row)));
    }

    fn resolve(&self, process: ProcessId, number: u32) -> Option<Stack> {
        let mut row = self.stacks.get(&(process, number))?;
        let forward = row.forward.and_then(|stack| self.resolve(process, stack));
        let mut frames = vec![self.frames.get(&(process, row.frame))?.clone()];
        while let Some(parent) = row.parent {
            row = &self.stacks[&(process, parent)];
            frames.push(self.frames.get(&(process, row.frame))?.clone());
        }
        frames.reverse();
        Some(Stack {
            frames,
            cut: row.cut.as_deref().map(Into::into),
            forward: forward.map(Box::new),
        })
    }

    /// The stack of the call that has this correlation id, in a trace of one process.
    pub fn of_call(&self, correlation: i64) -> Option<Stack> {
        let process = *self.ranks.keys().next()?;
        self.resolve(process, *self.of_calls.get(&(process, correlation as u64))?)
    }

    /// Every kernel, in the order of the calls that launched them.
    pub fn launches(&self) -> Vec<Launch> {
        let mut launches = Vec::new();
        for chunk in &self.commands {
            for row in &chunk.rows {
                let operation = &chunk.operations[row.operation as usize];
                let resolve = |number| self.resolve(chunk.process, number);
                let call = self.of_calls.get(&(chunk.process, row.correlation));
                let mut settings = operation.properties.iter();
                let capture = settings.find(|(name, _)| name == CAPTURE_STACK);
                let launch = Launch {
                    kernel: operation.name.clone(),
                    duration_ns: row.duration_ns,
                    stack: call.copied().and_then(resolve),
                    capture_stack: capture.and_then(|&(_, number)| resolve(number as u32)),
                };
                if operation.kind == CommandKind::Kernel {
                    launches.push(((row.launch_ns, row.start_ns), launch));
                }
            }
        }
        launches.sort_by_key(|&(times, _)| times);
        launches.into_iter().map(|(_, launch)| launch).collect()
    }

    /// The samples whose stacks have been defined so far.
    pub fn samples(&self) -> Vec<Sample> {
        let sample = |(process, row): &(ProcessId, StackSample)| {
            Some(Sample {
                rank: self.ranks[process],
                row: row.clone(),
                stack: self.resolve(*process, row.stack)?,
            })
        };
        self.samples.iter().filter_map(sample).collect()
    }
}

impl Recording {
    /// Asserts that the trace has just the events of `programs/events.h` that the program said, in
    /// order and with their lines.
    #[track_caller]
    pub fn assert_memory_as_said(&self) {
        let stacks = self.trace.stacks();
        let describe = |(_, row): (_, MemoryEvent)| {
            let stack = row
                .stack
                .and_then(|number| stacks.resolve(ProcessId(0), number));
            let line = stack.and_then(|stack| stack.users_frame()?.line);
            assert_eq!(row.device, Some(0));
            let (bytes, line) = (row.bytes.unwrap_or(0), line.unwrap_or(0));
            format!("{:?} {} {bytes} {line}\n", row.event, row.kind).to_lowercase()
        };
        let recorded: String = self.trace.stored().into_iter().map(describe).collect();
        assert!(self.stdout.lines().count() >= 5);
        assert_eq!(recorded, self.stdout);
    }
}
