//! Stacks, on modelled programs whose truth is arithmetic, and on PyTorch's own traces.

mod exports;
mod findings;
mod imported;
mod lines;
mod real;

use gprec_format::tables::{CAPTURE_STACK, CallStack, Row, Stack, StackFrame, StackSample};
use gprec_format::{ProcessId, TableBuilder};

use crate::fixture::{CallSpec, CommandSpec, Folder, Recording, TID, call, kernel};

const US: u64 = 1000;
const MS: u64 = 1_000_000;

/// What a launch costs the host, and how long after it an idle device starts.
const LAUNCH_NS: u64 = 5 * US;

/// A host that feeds one in-order queue, and knows its own stacks.
///
/// A stack is written from the outermost frame, apart by spaces: `main@app.c:3` is the user's,
/// `f@/lib/a.py:3` is installed, `f@` is a library's native function, and the rest are operators.
/// After ` <- ` comes its forward stack.
#[derive(Default)]
struct Program {
    host_ns: u64,
    device_ns: u64,
    thread: u32,
    calls: Vec<CallSpec>,
    commands: Vec<CommandSpec>,
    frames: Vec<StackFrame>,
    stacks: Vec<Stack>,
    call_stacks: Vec<CallStack>,
    samples: Vec<StackSample>,
}

fn sum(rows: &serde_json::Value, key: &str) -> u64 {
    crate::importing::sum(rows, key, |_| true)
}

pub(crate) fn stack_frame(frame: u32, text: &str) -> StackFrame {
    let (function, place) = text.split_once('@').unwrap_or((text, ""));
    let source = place.split_once(':');
    let language = if place.contains(".py") {
        "python"
    } else {
        "native"
    };
    StackFrame {
        frame,
        language: language.into(),
        function: Some(function.into()),
        file: source.map(|(file, _)| file.into()),
        line: source.map(|(_, line)| line.parse().unwrap()),
        library: source.is_none().then(|| "/lib/libx.so".into()),
        address: None,
        is_inlined: false,
        is_user: source.is_some() && !place.starts_with("/lib/"),
        operator: (!text.contains('@')).then(|| text.into()),
    }
}

pub(crate) fn write_rows<R: Row>(trace: &mut Recording, rows: &[R], per_chunk: usize) {
    for rows in rows.chunks(per_chunk) {
        let mut table = TableBuilder::of::<R>(Some(ProcessId(0)));
        rows.iter().for_each(|row| table.push(row.cells()));
        trace.write(&table.take().unwrap());
    }
}

impl Program {
    fn of(run: impl FnOnce(&mut Self)) -> Self {
        let mut program = Self::default();
        run(&mut program);
        program
    }

    /// Defines the stack anew each time, as a recorder may.
    fn stack(&mut self, text: &str) -> u32 {
        let (own, forward) = match text.split_once(" <- ") {
            Some((own, forward)) => (own, Some(self.stack(forward))),
            None => (text, None),
        };
        let mut parent = None;
        for text in own.split(' ') {
            let (frame, stack) = (self.frames.len() as u32, self.stacks.len() as u32);
            self.frames.push(stack_frame(frame, text));
            self.stacks.push(Stack {
                stack,
                parent,
                frame,
                forward: None,
                cut: None,
            });
            parent = Some(stack);
        }
        self.stacks.last_mut().unwrap().forward = forward;
        parent.unwrap()
    }

    fn call(&mut self, name: &str, stack: &str, duration_ns: u64) -> &mut Self {
        let (function, mut row) = call(name, self.host_ns, duration_ns);
        row.tid += self.thread;
        self.calls.push((function, row));
        let stack = self.stack(stack);
        let (correlation, time_ns) = (row.correlation, Some(row.start_ns));
        self.call_stacks.push(CallStack {
            correlation,
            stack,
            time_ns,
        });
        self.work(duration_ns)
    }

    fn enqueue(&mut self, name: &str, duration_ns: u64) -> &mut CommandSpec {
        let start_ns = self.device_ns.max(self.host_ns + LAUNCH_NS);
        let mut spec = kernel(name, self.host_ns, start_ns, duration_ns);
        spec.1.tid += self.thread;
        self.device_ns = start_ns + duration_ns;
        self.commands.push(spec);
        self.commands.last_mut().unwrap()
    }

    fn launch(&mut self, name: &str, stack: &str, duration_ns: u64) -> &mut Self {
        self.enqueue(name, duration_ns);
        self.call("clEnqueueNDRangeKernel", stack, LAUNCH_NS)
    }

    /// Replays kernels, each of which has the stack of its capture and a duration.
    fn graph(&mut self, stack: &str, kernels: &[(&str, u64)]) -> &mut Self {
        for &(captured, duration_ns) in kernels {
            let setting = (CAPTURE_STACK.into(), self.stack(captured).into());
            self.enqueue("node", duration_ns).0.properties.push(setting);
        }
        self.call("cudaGraphLaunch", stack, LAUNCH_NS)
    }

    /// Returns 1 us after the device has finished.
    fn wait(&mut self, stack: &str) -> &mut Self {
        self.call(
            "clFinish",
            stack,
            self.device_ns.saturating_sub(self.host_ns) + US,
        )
    }

    fn work(&mut self, duration_ns: u64) -> &mut Self {
        self.host_ns += duration_ns;
        self
    }

    /// Works at a stack, which is sampled every 2 ms.
    fn sampled(&mut self, stack: &str, duration_ns: u64) -> &mut Self {
        let stack = self.stack(stack);
        self.samples
            .extend((1..=duration_ns / (2 * MS)).map(|count| StackSample {
                time_ns: self.host_ns + count * 2 * MS,
                duration_ns: 2 * MS,
                tid: TID + self.thread,
                stack,
                in_call: false,
            }));
        self.work(duration_ns)
    }

    fn on_thread(&mut self, thread: u32) -> &mut Self {
        self.thread = thread;
        self
    }

    fn repeat(&mut self, count: u64, mut turn: impl FnMut(&mut Self)) -> &mut Self {
        (0..count).for_each(|_| turn(self));
        self
    }

    /// The kinds of chunks get different lengths, and the definitions come last.
    fn write(&self, trace: &mut Recording, rows: usize) {
        (self.commands.chunks(rows)).for_each(|commands| trace.commands(commands.to_vec()));
        (self.calls.chunks(rows + 2)).for_each(|calls| trace.calls(calls.to_vec()));
        write_rows(trace, &self.call_stacks, rows + 1);
        write_rows(trace, &self.samples, rows);
        write_rows(trace, &self.stacks, 10_000);
        write_rows(trace, &self.frames, 10_000);
    }

    fn folder(&self) -> Folder {
        Folder::with(|trace| self.write(trace, 1000))
    }
}

/// Ten steps, each with 21 ms in `load`, a forward and a backward kernel, and a wait.
fn training() -> Program {
    const FORWARD: &str = "main@t.py:9 net@t.py:5 call@/lib/nn.py:1 aten::linear aten::mm gemm@";
    Program::of(|program| {
        program.repeat(10, |step| {
            step.sampled("main@t.py:8 load@t.py:2", 21 * MS)
                .launch("gemm", FORWARD, 100 * US)
                .on_thread(1)
                .launch(
                    "grad",
                    &format!("run@ MmBackward0 aten::mm gemm@ <- {FORWARD}"),
                    300 * US,
                )
                .on_thread(0)
                .wait("main@t.py:11");
        });
    })
}
