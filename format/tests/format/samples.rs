//! Seeded chunks of every kind, full of extreme values.

use std::io::{self, Read};

use fastrand::Rng;
use gprec_format::*;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum AnyChunk {
    Catalog(Catalog),
    Status(Status),
    Calls(Calls),
    Commands(Commands),
    Table(Table),
}

impl AnyChunk {
    /// Returns `None` for an intact chunk that holds no records: an index, or an unknown kind.
    pub(crate) fn read(trace: &Trace, frame: &Frame) -> Result<Option<Self>, Damage> {
        Ok(Some(match frame.kind {
            Kind::CATALOG => Self::Catalog(trace.read(frame)?),
            Kind::STATUS => Self::Status(trace.read(frame)?),
            Kind::CALLS => Self::Calls(trace.read(frame)?),
            Kind::COMMANDS => Self::Commands(trace.read(frame)?),
            kind if kind.is_table() => Self::Table(trace.read(frame)?),
            _ => return trace.verify(frame).map(|()| None),
        }))
    }

    /// Checks the promises on which code that uses a chunk indexes and adds without checking.
    pub(crate) fn assert_usable(&self) {
        let ends_in_range = |start: u64, duration| {
            start
                .checked_add(duration)
                .is_some_and(|end| end <= MAX_TIME_NS)
        };
        match self {
            Self::Catalog(catalog) => {
                assert!(
                    catalog
                        .processes
                        .iter()
                        .all(|row| row.start_ns <= MAX_TIME_NS)
                );
            }
            Self::Status(status) => assert!(status.time_ns <= MAX_TIME_NS),
            Self::Calls(calls) => assert!(calls.rows.iter().all(|row| {
                (row.function as usize) < calls.functions.len()
                    && ends_in_range(row.start_ns, row.duration_ns)
            })),
            Self::Commands(commands) => assert!(commands.rows.iter().all(|row| {
                (row.operation as usize) < commands.operations.len()
                    && (row.clock as usize) < commands.clocks.len()
                    && row.launch_ns <= row.start_ns
                    && ends_in_range(row.start_ns, row.duration_ns)
            })),
            Self::Table(table) => {
                for column in &table.columns {
                    (0..table.rows).for_each(|row| drop(table.cell(column, row)));
                }
            }
        }
    }

    pub(crate) fn write(&self, writer: &mut Writer) -> io::Result<()> {
        match self {
            Self::Catalog(chunk) => writer.write(chunk),
            Self::Status(chunk) => writer.write(chunk),
            Self::Calls(chunk) => writer.write(chunk),
            Self::Commands(chunk) => writer.write(chunk),
            Self::Table(chunk) => writer.write(chunk),
        }
    }
}

/// The finished file that the writer makes of `chunks`.
pub(crate) fn written(chunks: &[AnyChunk]) -> Vec<u8> {
    let mut file = tempfile::tempfile().unwrap();
    let mut writer = Writer::new(file.try_clone().unwrap()).unwrap();
    for chunk in chunks {
        chunk.write(&mut writer).unwrap();
    }
    let length = writer.finish().unwrap();
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).unwrap();
    assert_eq!(bytes.len() as u64, length);
    bytes
}

const NAMES: &[&str] = &[
    "",
    "k",
    "8 bytes!",
    "nine byte",
    "clEnqueueNDRangeKernel",
    "\"a\",\n\0\u{1b}[31m<script>",
    "ядро 🙂",
    "GPCKGPIX\u{89}GPREC",
];
const APIS: &[Api] = &[Api::OpenCl, Api::LevelZero, Api::Cuda, Api::Hip, Api::Other];
const DEVICE_TYPES: &[DeviceType] = &[DeviceType::Cpu, DeviceType::Gpu, DeviceType::Accelerator];
const FACTORS: &[f64] = &[1.0, 1.000_013, 52.083, 0.4, 0.0, -1.0, 1e300, f64::INFINITY];

pub(crate) struct Sampler(Rng);

impl Sampler {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    pub(crate) fn every_kind(&mut self, rows: usize) -> Vec<AnyChunk> {
        vec![
            AnyChunk::Catalog(self.catalog()),
            AnyChunk::Calls(self.calls(rows)),
            AnyChunk::Commands(self.commands(rows)),
            AnyChunk::Status(self.status()),
        ]
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    /// Either end of the range, or a number of any width between them.
    fn up_to(&mut self, most: u64) -> u64 {
        let any_width = self.0.u64(..=most) >> self.0.u32(..64);
        self.pick(&[0, most, any_width, any_width, most - any_width])
    }

    fn u64(&mut self) -> u64 {
        self.up_to(u64::MAX)
    }

    fn u32(&mut self) -> u32 {
        self.up_to(u32::MAX.into()) as u32
    }

    fn time(&mut self) -> u64 {
        self.up_to(MAX_TIME_NS)
    }

    fn name(&mut self) -> String {
        self.pick(NAMES).into()
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.0.bool().then(|| make(self))
    }

    /// One to three.
    fn some<T>(&mut self, make: impl Fn(&mut Self) -> T) -> Vec<T> {
        (0..self.0.usize(1..=3)).map(|_| make(self)).collect()
    }

    fn exit(&mut self) -> Exit {
        let number = self.0.i32(..);
        self.pick(&[Exit::Code(number), Exit::Signal(number)])
    }

    pub(crate) fn catalog(&mut self) -> Catalog {
        use CallsKept::{All, Default, Work};
        Catalog {
            run: self.maybe(|s| Run {
                producer: s.name(),
                host: s.name(),
                command_line: s.some(Self::name),
                rank: s.maybe(Self::u32),
                start_unix_ns: s.maybe(Self::time),
                calls_kept: s.pick(&[Default, All, Work, CallsKept::None]),
                properties: s.some(|s| (s.name(), s.name())),
            }),
            processes: self.some(|s| Process {
                id: ProcessId(s.u32()),
                pid: s.u32(),
                parent_pid: s.maybe(Self::u32),
                rank: s.maybe(Self::u32),
                name: s.name(),
                command_line: s.some(Self::name),
                start_ns: s.time(),
                end_ns: s.maybe(Self::time),
                exit: s.maybe(Self::exit),
            }),
            threads: self.some(|s| Thread {
                process: ProcessId(s.u32()),
                tid: s.u32(),
                name: s.name(),
            }),
            devices: self.some(|s| Device {
                id: DeviceId(s.u32()),
                api: s.pick(APIS),
                device_type: s.pick(DEVICE_TYPES),
                name: s.name(),
                properties: s.some(|s| (s.name(), s.name())),
            }),
            queues: self.some(|s| Queue {
                id: QueueId(s.u32()),
                process: ProcessId(s.u32()),
                device: DeviceId(s.u32()),
                in_order: s.0.bool(),
                name: s.maybe(Self::name),
            }),
        }
    }

    pub(crate) fn status(&mut self) -> Status {
        Status {
            time_ns: self.time(),
            unix_ns: self.maybe(Self::time),
            finished: self.0.bool(),
            exit: self.maybe(Self::exit),
            calls_written: self.u64(),
            commands_written: self.u64(),
            records_dropped: self.u64(),
            overhead_ns: self.maybe(Self::u64),
            windows: self.maybe(|s| {
                s.some(|s| Window {
                    start_ns: s.time(),
                    end_ns: s.maybe(Self::time),
                })
            }),
            calls_in_flight: self.some(|s| CallInFlight {
                process: ProcessId(s.u32()),
                tid: s.u32(),
                name: s.name(),
                start_ns: s.time(),
            }),
            commands_in_flight: self.some(|s| CommandsInFlight {
                process: ProcessId(s.u32()),
                operation: s.operation(),
                count: s.u64(),
                tid: s.u32(),
                launch_ns: s.time(),
                written: s.0.bool(),
            }),
            anomalies: self.some(|s| Anomaly {
                kind: s.name(),
                count: s.u64(),
                message: s.name(),
                loss: s.0.bool(),
            }),
        }
    }

    pub(crate) fn calls(&mut self, rows: usize) -> Calls {
        let functions = self.some(|s| Function {
            name: s.name(),
            api: s.pick(APIS),
            backend: s.maybe(|s| s.pick(DEVICE_TYPES)),
            result: s.maybe(|s| s.pick(&[0, -5, i32::MIN, i32::MAX])),
            result_name: s.maybe(Self::name),
            failed: s.0.bool(),
        });
        let rows = (0..rows).map(|_| {
            let start_ns = self.time();
            Call {
                function: self.0.u32(..functions.len() as u32),
                tid: self.u32(),
                start_ns,
                duration_ns: self.up_to(MAX_TIME_NS - start_ns),
                correlation: self.u64(),
            }
        });
        Calls {
            rows: rows.collect(),
            process: ProcessId(self.u32()),
            functions,
        }
    }

    /// A table with a column of each type, and one that rises.
    pub(crate) fn table(&mut self, rows: usize) -> Table {
        use tables::{Cell, ColumnType};
        let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
        let mut columns: Vec<_> = names.into_iter().zip(ColumnType::ALL).collect();
        columns.push(("rising", ColumnType::Integer));
        let process = self.maybe(|s| ProcessId(s.u32()));
        let mut builder = TableBuilder::new("samples", process, &columns);
        for row in 0..rows.max(1) {
            let cells = ColumnType::ALL.map(|column_type| match column_type {
                _ if self.0.u32(..5) == 0 => Cell::Null,
                ColumnType::Integer | ColumnType::Id => Cell::Bits(self.u64()),
                ColumnType::Float => Cell::Bits(self.pick(FACTORS).to_bits()),
                ColumnType::Boolean => Cell::Bits(self.0.bool().into()),
                ColumnType::Text => Cell::Text(self.name().into()),
                ColumnType::Time | ColumnType::Duration => Cell::Bits(self.time()),
                ColumnType::Device => Cell::Bits(self.u32().into()),
            });
            builder.push(cells.into_iter().chain([Cell::Bits(row as u64 * 3)]));
        }
        builder.take().unwrap()
    }

    fn operation(&mut self) -> Operation {
        use CommandKind::*;
        let copies = [HostToDevice, DeviceToHost, DeviceToDevice, OtherTransfer];
        Operation {
            kind: self.pick(&[&copies[..], &[Kernel, Fill, Map, Batch, Marker]].concat()),
            name: self.name(),
            kernel_id: self.maybe(Self::u64),
            device: DeviceId(self.u32()),
            queue: QueueId(self.u32()),
            global_size: self.maybe(|s| [s.u64(), s.u64(), s.u64()]),
            local_size: self.maybe(|s| [s.u64(), s.u64(), s.u64()]),
            properties: self.some(|s| (s.name(), s.u64() as i64)),
        }
    }

    pub(crate) fn commands(&mut self, rows: usize) -> Commands {
        let operations = self.some(Self::operation);
        let clocks = self.some(|s| ClockMap {
            tick: s.u64(),
            host_ns: s.u64(),
            tick_ns: s.pick(FACTORS),
            host_ns_per_tick: s.pick(FACTORS),
        });
        Commands {
            process: ProcessId(self.u32()),
            rows: (0..rows)
                .map(|_| self.command(operations.len(), clocks.len()))
                .collect(),
            operations,
            clocks,
        }
    }

    fn command(&mut self, operations: usize, clocks: usize) -> Command {
        use Outcome::*;
        let untimed = self.pick(&[Unfinished, Failed, NoTimestamps, BadTimestamps]);
        let outcome = self.pick(&[Timed, untimed]);
        let launch_ns = self.time();
        let room = if outcome == Timed {
            MAX_TIME_NS - launch_ns
        } else {
            0
        };
        let wait_ns = self.up_to(room);
        Command {
            operation: self.0.u32(..operations as u32),
            clock: self.0.u32(..clocks as u32),
            tid: self.u32(),
            outcome,
            correlation: self.u64(),
            launch_ns,
            start_ns: launch_ns + wait_ns,
            duration_ns: self.up_to(room - wait_ns),
            bytes: self.u64(),
            ticks: Ticks {
                queued: self.u64(),
                submitted: self.u64(),
                start: self.u64(),
                end: self.u64(),
            },
        }
    }
}
