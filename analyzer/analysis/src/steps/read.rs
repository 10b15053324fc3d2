//! Streams a trace's commands and waits to a cutter for each process, in the order of their calls.

use std::collections::{BTreeMap, BTreeSet};

use gprec_format::{
    Api, Command, CommandKind, Frame, Function, Kind, Operation, Picked, ProcessId,
};
use rayon::prelude::*;

use super::cutter::Cutter;
use super::work::{Class, Labels, Wait, Work};
use super::{Run, marked};
use crate::base::{Role, Roles, Selection, Window, reports_a_fault};
use crate::input::Input;

enum Piece {
    Commands(Picked<Operation, Work>),
    /// The waits that succeeded, and whether any call reported a fault on the device.
    Waits(ProcessId, Vec<Wait>, bool),
}

/// Reads what was launched in `part`, on the common time base, by the `chosen` processes or by all.
pub(super) fn runs(
    input: &Input,
    selection: &Selection,
    part: Window,
    chosen: Option<&BTreeSet<ProcessId>>,
) -> Vec<Run> {
    let mut frames = input.frames_in(Kind::COMMANDS, part);
    if frames.is_empty() {
        return Vec::new();
    }
    frames.extend(input.frames_in(Kind::CALLS, part));
    frames.sort_by_key(|frame| frame.start_ns);
    let (part, roles) = (input.own(part), input.roles());
    let mut marks = marked::find(input, selection.step_range.as_ref());
    let (mut labels, mut cutters) = (Labels::default(), BTreeMap::<ProcessId, Cutter>::new());
    let mut batches = frames.chunks(rayon::current_num_threads() * 2).peekable();
    while let Some(batch) = batches.next() {
        let pieces = batch
            .par_iter()
            .filter_map(|frame| decode(input, &roles, frame, part));
        for piece in pieces.collect::<Vec<_>>() {
            let (Piece::Commands(Picked { process, .. }) | Piece::Waits(process, ..)) = piece;
            if chosen.is_some_and(|chosen| !chosen.contains(&process)) {
                continue;
            }
            let cutter = (cutters.entry(process)).or_insert_with(|| {
                Cutter::new(input, process, selection, part, marks.remove(&process))
            });
            match piece {
                Piece::Waits(_, waits, has_faulted) => {
                    cutter.waits.extend(waits);
                    cutter.has_faulted |= has_faulted;
                }
                Piece::Commands(chunk) => add(cutter, chunk, input, &mut labels),
            }
        }
        // No later chunk holds a call from before its own start.
        if let Some(next) = batches.peek() {
            let full = cutters
                .par_iter_mut()
                .filter(|(_, cutter)| cutter.is_full());
            full.for_each(|(_, cutter)| cutter.cut_until(next[0].start_ns));
        }
    }
    let runs = cutters.into_par_iter();
    runs.filter_map(|(process, cutter)| cutter.finish(input, process, &labels))
        .collect()
}

fn add(cutter: &mut Cutter, chunk: Picked<Operation, Work>, input: &Input, labels: &mut Labels) {
    let device =
        (chunk.entries.first()).and_then(|first| input.directory.devices.get(&first.device));
    cutter
        .api
        .get_or_insert(device.map_or(Api::Other, |device| device.api));
    let entries = chunk.entries.into_iter();
    let entries = entries.map(|entry| {
        let is_batch = entry.kind == CommandKind::Batch;
        (entry.kind != CommandKind::Marker).then(|| (labels.of(entry), is_batch))
    });
    let entries: Vec<_> = entries.collect();
    cutter
        .works
        .extend(chunk.rows.into_iter().filter_map(|work| {
            let ((label, class), is_batch) = entries[work.label as usize]?;
            Some(Work {
                label,
                class,
                is_batch,
                ..work
            })
        }));
}

fn decode(input: &Input, roles: &Roles, frame: &Frame, part: Window) -> Option<Piece> {
    if frame.kind == Kind::COMMANDS {
        let pick = |command: Command| Work {
            launch_ns: command.launch_ns,
            start_ns: command.start_ns,
            end_ns: command.end_ns(),
            call: command.correlation as u32,
            tid: command.tid,
            label: command.operation,
            class: Class::Compute,
            outcome: command.outcome,
            is_batch: false,
        };
        let mut chunk = input.account(frame, input.trace.pick_commands(frame, pick))?;
        chunk.rows.retain(|work| part.contains(work.launch_ns));
        return Some(Piece::Commands(chunk));
    }
    let picked = input.trace.pick_calls(frame, |call| {
        let wait = Wait {
            start_ns: call.start_ns,
            end_ns: call.end_ns(),
            tid: call.tid,
        };
        (call.function, wait)
    });
    let chunk = input.account(frame, picked)?;
    let is_wait = |function: &Function| roles.of(&function.name) == Role::Wait && !function.failed;
    let waits: Vec<bool> = chunk.entries.iter().map(is_wait).collect();
    let calls = chunk.rows.into_iter();
    let calls =
        calls.filter(|&(function, wait)| waits[function as usize] && part.contains(wait.start_ns));
    let waits = calls.map(|(_, wait)| wait);
    let has_faulted = chunk.entries.iter().any(reports_a_fault);
    Some(Piece::Waits(chunk.process, waits.collect(), has_faulted))
}
