//! A kernel's source and assembly, line by line, each with its count and a heat bar.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use gprec_format::blockmap::Level;

use super::profile::{Instruction, Line, Profile};
use crate::names::ellipsize;
use crate::render::units::{bar, count};
use crate::table::{Layout, Part, Value};

pub(super) const BAR_COLUMNS: usize = 10;
const TEXT_COLUMNS: usize = 80;

/// Of a longer kernel, people see the hottest lines or instructions unless they ask for all.
const MAX_LISTED: usize = 120;

/// So many lines are shown on either side of one that has a count.
const CONTEXT_LINES: u32 = 2;

pub(super) fn offset(offset: u64) -> Value {
    Value::Text(format!("{offset:#06x}"))
}

pub(super) fn lanes_heading(profile: &Profile) -> &'static str {
    match profile.level() {
        Level::Sass => "Threads",
        _ => "Lanes",
    }
}

/// The items to list, in their order, and words for the title if that is not all of them.
fn choose<T: Copy>(items: &[T], full: bool, heat: impl Fn(&T) -> u128) -> (Vec<T>, String) {
    if full || items.len() <= MAX_LISTED {
        return (items.to_vec(), String::new());
    }
    let mut chosen: Vec<usize> = (0..items.len()).collect();
    chosen.sort_by_key(|&index| Reverse(heat(&items[index])));
    chosen.truncate(MAX_LISTED);
    chosen.sort_unstable();
    let all = count(items.len() as u64);
    let remark = format!(" (the hottest {MAX_LISTED} of {all}; --full shows all)");
    (chosen.into_iter().map(|it| items[it]).collect(), remark)
}

struct SourceRow {
    /// `None` for a gap.
    number: Option<u32>,
    line: Option<Line>,
    text: Option<String>,
}

/// A table for each file.
pub(super) fn source<'a>(profile: &Profile<'a>, full: bool) -> Vec<Part<'a>> {
    // Compilers hoist a part of a line out of its loop, so its first instruction says too little.
    let heat = |line: &Line| line.instructions.unwrap_or(line.count);
    let hottest = profile.lines.iter().map(heat).max().unwrap_or(0);
    let counted: BTreeMap<_, _> = profile.lines.iter().map(|it| (it.place, *it)).collect();
    let (chosen, remark) = choose(&profile.lines, full, heat);
    let files = chosen.chunk_by(|a, b| a.place.file == b.place.file);
    let table = |lines: &[Line]| {
        let first = lines[0].place;
        let text = profile.kernel.sources.get(first.file as usize);
        let text = text
            .and_then(Option::as_deref)
            .map(|it| it.trim_start_matches('\u{feff}'));
        let text: Vec<&str> = text.unwrap_or_default().lines().collect();
        let context = if full { u32::MAX } else { CONTEXT_LINES };
        let mut numbers: BTreeSet<u32> = lines.iter().map(|it| it.place.line).collect();
        let mut listed_to = 0;
        for line in lines.iter().map(|it| it.place.line) {
            let last = line.saturating_add(context).min(text.len() as u32);
            numbers.extend(line.saturating_sub(context).max(listed_to + 1)..=last);
            listed_to = last;
        }
        let mut rows: Vec<SourceRow> = Vec::new();
        for number in numbers {
            let before = rows.last().and_then(|it| it.number);
            if !text.is_empty() && before.is_some_and(|before| before + 1 < number) {
                rows.push(SourceRow {
                    number: None,
                    line: None,
                    text: Some("...".into()),
                });
            }
            let own = text.get((number as usize).wrapping_sub(1));
            let mut place = first;
            place.line = number;
            rows.push(SourceRow {
                number: Some(number),
                line: counted.get(&place).copied(),
                text: own.map(|it| fit(&it.trim_end().replace('\t', "    "))),
            });
        }
        let absent = if text.is_empty() {
            ", whose text is not at hand"
        } else {
            ""
        };
        Layout::<SourceRow>::new("source")
            .display("Line", |it| it.number.map(Value::id))
            .display("Count", |it| it.line.map(|it| Value::Count(it.count)))
            .display("Instructions", |it| it.line?.instructions.map(Value::Count))
            .display("", move |it| {
                Value::Text(bar(it.line.as_ref().map_or(0, heat), hottest, BAR_COLUMNS))
            })
            .display("Source", |it| it.text.clone().map(Value::Text))
            .rows(
                &format!("Lines of {}{absent}{remark}", profile.file(first)),
                rows,
            )
    };
    files.map(table).collect()
}

pub(super) fn assembly<'a>(profile: &Profile<'a>, full: bool) -> Part<'a> {
    let is_code = |it: &&Instruction| full || !profile.blocks[it.block].is_padding;
    let code: Vec<Instruction> = profile.code.iter().filter(is_code).copied().collect();
    let hottest = code.iter().map(|it| it.count).max().unwrap_or(0);
    let (chosen, remark) = choose(&code, full, |it| it.count);
    Layout::<Instruction>::new("code")
        .display("Block", |it| Value::id(it.block as u64))
        .display("Offset", |it| offset(it.offset.into()))
        .display("Line", |it| it.place.map(|place| Value::id(place.line)))
        .display("Count", |it| Value::Count(it.count))
        .display(lanes_heading(profile), |it| {
            Some(Value::mean(it.lanes?, it.count))
        })
        .display("", move |it| {
            Value::Text(bar(it.count, hottest, BAR_COLUMNS))
        })
        .display("Instruction", |it| {
            let words: Vec<&str> = it.text?.split_whitespace().collect();
            Some(Value::Text(fit(&words.join(" "))))
        })
        .rows(&format!("Instructions{remark}"), chosen)
}

fn fit(text: &str) -> String {
    ellipsize(text, TEXT_COLUMNS)
}
