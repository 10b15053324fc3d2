//! Decoding, on what an H200's sampler gave for `tests/programs/cuda/inside.cu`.

use std::ffi::CString;

use super::*;

const CAPTURE: &str = include_str!("../../../../testdata/cuda-kernels/pc-samples.txt");

fn lines(kind: &'static str) -> impl Iterator<Item = Vec<&'static str>> {
    let lines = CAPTURE
        .lines()
        .filter_map(move |line| line.strip_prefix(kind));
    lines.map(|line| line.split_whitespace().collect())
}

fn captured_reasons() -> Vec<(u32, String)> {
    reasons::of(lines("counter ").map(|words| (words[0].parse().unwrap(), words[1])))
}

/// A buffer as CUPTI left it, with the `_not_issued` variants among its counts.
fn captured_buffer(reasons: usize) -> Buffer {
    let mut buffer = Buffer::new(64, reasons);
    let places = buffer
        .sites
        .iter_mut()
        .zip(buffer.counts.chunks_mut(reasons));
    for (line, (site, counts)) in lines("site ").zip(places) {
        site.function = CString::new(line[0]).unwrap().into_raw();
        site.cubin = u64::from_str_radix(line[1], 16).unwrap();
        site.offset = line[2].parse().unwrap();
        site.filled = line[3..].len();
        for (text, count) in line[3..].iter().zip(counts) {
            let (counter, samples) = text.split_once(':').unwrap();
            (count.counter, count.samples) = (counter.parse().unwrap(), samples.parse().unwrap());
        }
        buffer.batch[0].filled += 1;
    }
    buffer
}

#[test]
fn the_reasons_add_up_to_the_samplers_own_total() {
    let (reasons, mut samples) = (captured_reasons(), Samples::default());
    assert!(!captured_buffer(reasons.len()).empty_into(&mut samples, &reasons));
    let number = |kind| lines(kind).next().unwrap()[0].parse::<u64>().unwrap();
    let sum: u64 = samples
        .functions
        .values()
        .flat_map(|sums| sums.values())
        .sum();
    assert_eq!(sum, number("total ") - number("in-tools "));
    assert!(!samples.overflowed);
}

#[test]
fn the_chase_waits_for_memory_at_the_instruction_that_uses_the_load() {
    let (reasons, mut samples) = (captured_reasons(), Samples::default());
    captured_buffer(reasons.len()).empty_into(&mut samples, &reasons);
    let (_, chase) = samples
        .functions
        .iter()
        .find(|function| function.0.name == "chase")
        .unwrap();
    let (&(offset, reason), _) = chase.iter().max_by_key(|site| site.1).unwrap();
    assert_eq!(
        (offset, &*reasons[reason as usize].1),
        (0xe0, "long_scoreboard")
    );
}

#[test]
fn a_buffer_is_counted_once_and_tells_of_losses() {
    let (reasons, mut samples) = (captured_reasons(), Samples::default());
    let mut buffer = captured_buffer(reasons.len());
    (buffer.batch[0].dropped, buffer.batch[0].remaining) = (1, 1);
    assert!(buffer.empty_into(&mut samples, &reasons) && samples.overflowed);
    let mut again = Samples::default();
    assert!(!buffer.empty_into(&mut again, &reasons));
    assert!(again.functions.is_empty() && !again.overflowed);
}
