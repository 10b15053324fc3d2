//! Puts a thread's Python frames among its native frames, in the order of their calls.

use gprec_ring::Cut;

use crate::python::{Interpreter, Link};
use crate::unwind::NativeFrame;

#[derive(Clone, Copy)]
pub(crate) enum Merged {
    Native(NativeFrame),
    Python(u32),
}

/// Returns the frames from the innermost outward, and whether Python's were too many.
///
/// Each C call of the evaluation loop runs a group of Python frames, and from 3.10 the interpreter
/// keeps an address in that call's part of the C stack. The group goes just inside the native frame
/// that holds the address. A group whose call lies beyond the native frames goes outside them all.
pub(crate) fn merge(
    native: &[NativeFrame],
    interpreters: &[Interpreter],
) -> (Vec<Merged>, Option<Cut>) {
    // Each Python frame, with the number of native frames that lie inside it.
    let mut placed: Vec<(usize, u32)> = Vec::new();
    let mut native_count = native.len();
    let mut cut = None;
    for interpreter in interpreters {
        // In 3.9 the calls are told by their return addresses, and taken in turn.
        let mut loops = (0..native.len())
            .filter(|&index| (interpreter.evaluation_loop).contains(&native[index].return_address));
        let (mut group, mut inside) = (Vec::new(), 0);
        for &link in &interpreter.links {
            let holder = match link {
                Link::Frame(number) => {
                    group.push(number);
                    continue;
                }
                Link::Entry(Some(address)) => native.iter().position(|frame| address < frame.end),
                Link::Entry(None) => loops.next(),
                Link::TooDeep => {
                    let next = loops.find(|&index| index >= inside).unwrap_or(inside);
                    (native_count, cut) = (native_count.min(next), Some(Cut::Depth));
                    Some(next)
                }
            };
            // A coroutine's stack may lie above the thread's, and no call is inside the first frame.
            inside = inside.max(holder.filter(|&index| index != 0).unwrap_or(native.len()));
            placed.extend(group.drain(..).map(|number| (inside, number)));
        }
        placed.extend(group.into_iter().map(|number| (native.len(), number)));
    }
    placed.sort_by_key(|&(inside, _)| inside);
    let mut placed = placed.into_iter().peekable();
    let mut frames = Vec::new();
    for (index, &frame) in native[..native_count].iter().enumerate() {
        while let Some((_, number)) = placed.next_if(|&(inside, _)| inside <= index) {
            frames.push(Merged::Python(number));
        }
        frames.push(Merged::Native(frame));
    }
    frames.extend(placed.map(|(_, number)| Merged::Python(number)));
    (frames, cut)
}
