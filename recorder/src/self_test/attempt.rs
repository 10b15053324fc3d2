//! Runs scenarios on one device, first without recording and then with it, and reads the trace.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use gprec_format::{Chunk, Command, CommandKind, Commands, Status, Trace};

use super::child::{self, Failure, Scratch};
use super::protocol::{Kernel, Message, Request, Round, Scenario, Target};

pub(super) struct Attempt {
    /// The rounds that ran without recording.
    pub(super) bare: Vec<Round>,
    /// An `Err` says why the recorded run did not end well, or has no trace to read.
    pub(super) recorded: Result<Recorded, Vec<String>>,
    pub(super) trace: Option<PathBuf>,
}

/// What the recorded workload has reported, and what its trace holds.
pub(super) struct Recorded {
    pub(super) rounds: Vec<Round>,
    /// They are in the order of their launch calls, and those of one call in that of their starts.
    pub(super) kernels: Vec<TracedKernel>,
    pub(super) untimed_commands: usize,
    pub(super) status: Status,
}

pub(super) struct TracedKernel {
    /// This is `None` for a name that is not one of the workload's.
    pub(super) kernel: Option<Kernel>,
    pub(super) command: Command,
}

impl Attempt {
    /// Fails, with lines for the user, if the workload does not run right even without recording.
    pub(super) fn run(
        target: Target,
        scenarios: &[Scenario],
        scratch: &Scratch,
    ) -> Result<Self, Vec<String>> {
        let run = |turns_per_ms, trace_folder| {
            let request = Request::Run {
                target,
                scenarios: scenarios.to_vec(),
                turns_per_ms,
            };
            let output = child::run(&request, trace_folder, scratch);
            output
                .failure
                .map(Failure::describe)
                .map_or(Ok(output.messages), Err)
        };
        let messages = run(None, None)?;
        // The recorded kernels get the same lengths, so that they must compute the same.
        let turns_per_ms = messages.iter().find_map(|message| match message {
            Message::TurnsPerMs(turns) => Some(*turns),
            _ => None,
        });
        let bare = rounds(messages);
        bare.iter()
            .try_for_each(check_device)
            .map_err(|cause| vec![cause])?;

        let folder =
            tempfile::tempdir_in(scratch.path()).map_err(|error| vec![error.to_string()])?;
        let folder = folder.keep();
        let messages = run(turns_per_ms, Some(&folder));
        // As one of several ranks, `gprec` puts the rank into the trace's name.
        let trace = fs::read_dir(&folder)
            .ok()
            .and_then(|mut files| files.next()?.ok());
        let trace = trace.map(|file| file.path());
        let recorded = messages.and_then(|messages| {
            let read = Recorded::read(rounds(messages), trace.as_deref());
            read.map_err(|error| vec![format!("its trace cannot be read: {error:#}")])
        });
        Ok(Self {
            bare,
            recorded,
            trace,
        })
    }
}

fn rounds(messages: Vec<Message>) -> Vec<Round> {
    let round = |message| match message {
        Message::Round(round) => Some(round),
        _ => None,
    };
    messages.into_iter().filter_map(round).collect()
}

/// Fails unless the device has run the round's kernels, each once and in order.
fn check_device(round: &Round) -> Result<(), String> {
    let (launched, counted) = (round.launches.len(), round.final_state.count as usize);
    let history = Kernel::history(round.launches.iter().map(|launch| launch.kernel));
    let scenario = round.scenario.name();
    if counted != launched {
        Err(format!(
            "in \"{scenario}\", the device counted {counted} of {launched} kernels"
        ))
    } else if round.final_state.history != history {
        Err(format!(
            "in \"{scenario}\", the device ran the kernels out of order"
        ))
    } else {
        Ok(())
    }
}

impl Recorded {
    fn read(rounds: Vec<Round>, path: Option<&Path>) -> Result<Self> {
        let trace = Trace::open(path.context("there is none")?)?;
        if let Some(damage) = trace.damage().first() {
            return Err(anyhow!("{damage}"));
        }
        let (mut kernels, mut untimed_commands, mut status) = (Vec::new(), 0, None);
        for frame in trace.frames() {
            if frame.kind == Status::KIND {
                status = Some(trace.read(frame)?);
            } else if frame.kind == Commands::KIND {
                let Commands {
                    operations, rows, ..
                } = trace.read(frame)?;
                for command in rows {
                    untimed_commands += usize::from(!command.is_timed());
                    let operation = &operations[command.operation as usize];
                    if operation.kind == CommandKind::Kernel {
                        let mut known = Kernel::ALL.into_iter();
                        let kernel = known.find(|kernel| kernel.name() == operation.name);
                        kernels.push(TracedKernel { kernel, command });
                    }
                }
            }
        }
        kernels.sort_by_key(|traced| (traced.command.launch_ns, traced.command.start_ns));
        Ok(Self {
            rounds,
            kernels,
            untimed_commands,
            status: status.context("it has no status")?,
        })
    }
}
