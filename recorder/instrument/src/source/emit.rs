//! Writes a unit back out, with counting copies of its functions.
//!
//! The originals stay as they were, for the kernels that are not counted and for callers that we
//! cannot see. A copy is named `gprec_f_NAME` and takes the private counters, or
//! `gprec_k_NAME` and takes the buffer. Either comes last, as attributes such as `nonnull` name
//! parameters by their position.

use super::body::{Insertion, Usage};
use super::outline::{Declaration, Outline, is_attribute, is_kernel_word};
use super::plan::{Counted, Plan};
use super::program::Program;
use super::promises;
use crate::Flush;
use crate::flush::{BUCKETS_PER_CACHE_LINE, GROUP_RUN_SHIFT, ROW_PADDING};
use std::collections::BTreeMap;
use std::ops::Range;

const COUNTERS_PARAMETER: &str = "__private ulong *gprec_n";

/// In a kernel with a barrier, PoCL gives each loop that all work-items run alike barriers too, and
/// its compile time can double with each. Behind this jump, it takes no loop for such a one.
const NEVER_TAKEN: &str = " if (get_local_id(0) >= get_local_size(0)) goto gprec_end;";

pub(super) fn entry_name(kernel: &str) -> String {
    format!("gprec_k_{kernel}")
}

/// Changes to a range of tokens, by token index.
#[derive(Default)]
struct Patch {
    before: BTreeMap<usize, String>,
    instead: BTreeMap<usize, String>,
}

impl Patch {
    fn insert(&mut self, at: usize, text: &str) {
        let before = self.before.entry(at).or_default();
        before.push_str(text);
        before.push(' ');
    }

    fn remove(&mut self, range: Range<usize>) {
        self.instead.extend(range.map(|at| (at, String::new())));
    }

    /// Makes the name at `at` that of a helper's copy, with `last` at the end of its list.
    fn redirect(&mut self, unit: &Outline, at: usize, last: &str) {
        if let Some(open) = unit.parenthesis_after(at) {
            self.instead
                .insert(at, format!("gprec_f_{}", unit.text(at)));
            self.append(unit, open, last);
        }
    }

    /// Adds a parameter or an argument to the list whose `(` is at `open`.
    fn append(&mut self, unit: &Outline, open: usize, last: &str) {
        let close = unit.after(open) - 1;
        match unit.list_length(open) {
            0 => self.remove(open + 1..close),
            _ => self.insert(close, ","),
        }
        self.insert(close, last);
    }

    /// A patch for a copy of `declaration`, which takes back its [`promises`].
    fn for_copy(unit: &Outline, declaration: &Declaration) -> Self {
        let mut patch = Self::default();
        patch.disarm_macros(unit, declaration.name);
        for attribute in promises::attributes(unit, declaration.range.clone()) {
            patch.remove(attribute);
        }
        patch
    }

    /// Takes back the promises that device macros make for the function declared at `name`.
    fn disarm_macros(&mut self, unit: &Outline, name: usize) {
        for at in promises::possible_macros(unit, name) {
            let disarmed = || promises::without_promises(unit.text(at));
            self.instead.entry(at).or_insert_with(disarmed);
        }
    }
}

struct Writer<'a> {
    program: &'a Program,
    plan: &'a Plan,
    number: usize,
    unit: &'a Outline,
    text: String,
}

pub(super) fn emit(program: &Program, plan: &Plan, number: usize, flush: Flush) -> String {
    let unit = &program.units[number];
    let mut text = program.preambles[number].clone();
    text += &runtime(number, flush);
    let mut writer = Writer {
        program,
        plan,
        number,
        unit,
        text,
    };
    let mut written = 0;
    for (index, declaration) in unit.declarations.iter().enumerate() {
        let meanings = program.meanings(number, index);
        let kernel = meanings
            .iter()
            .find_map(|function| plan.kernels.get(function));
        let replaced = kernel.is_some_and(|kernel| !kernel.keeps_original);
        let end = if replaced {
            declaration.range.start
        } else {
            declaration.range.end
        };
        writer.tokens(written..end, &Patch::default(), true);
        if replaced {
            writer.directives(end, |_| true);
        }
        written = declaration.range.end;
        if let Some(&function) = meanings.iter().find(|&&function| plan.copied[function]) {
            writer.helper(declaration, function);
        }
        if let Some(kernel) = kernel.filter(|_| unit.is_kernel(declaration)) {
            writer.kernel(declaration, kernel);
        }
    }
    writer.tokens(written..unit.tokens.len(), &Patch::default(), true);
    writer.directives(unit.tokens.len(), |_| true);
    writer.text + "\n"
}

fn runtime(unit: usize, flush: Flush) -> String {
    let buckets = flush.buckets();
    let spread = match flush {
        Flush::PerItem => "(gprec_group$() * gprec_items$() + gprec_item$())".to_owned(),
        Flush::PerGroup { .. } => {
            format!("(gprec_group$() >> {GROUP_RUN_SHIFT}) * {BUCKETS_PER_CACHE_LINE}")
        }
    };
    include_str!("runtime.cl")
        .replace("GPREC_ROW_PADDING", &ROW_PADDING.to_string())
        .replace("GPREC_BUCKETS", &buckets.to_string())
        .replace("GPREC_BUCKET", &format!("{spread} % {buckets}"))
        .replace('$', &unit.to_string())
}

/// Whether a directive is about the statement after it, as `#pragma unroll` is. Our insertions go
/// before those, and after the others, some of which must open their block.
fn leads_statement(directive: &str) -> bool {
    ![
        "#undef",
        "#pragma OPENCL",
        "#pragma STDC",
        "#pragma clang fp",
        "#pragma float_control",
    ]
    .iter()
    .any(|start| directive.starts_with(start))
}

impl Writer<'_> {
    fn directives(&mut self, before: usize, wanted: impl Fn(&str) -> bool) {
        let all = &self.unit.directives;
        let here = all[all.partition_point(|&(at, _)| at < before)..].iter();
        for (_, directive) in here.take_while(|&&(at, _)| at == before) {
            if wanted(&directive.text) {
                self.text.extend(["\n", &directive.text, "\n"]);
            }
        }
    }

    fn tokens(&mut self, range: Range<usize>, patch: &Patch, with_first_directives: bool) {
        for at in range.clone() {
            let token = &self.unit.tokens[at];
            let starts_line = at == range.start || self.unit.tokens[at - 1].place != token.place;
            self.text.push(if starts_line { '\n' } else { ' ' });
            let with_directives = with_first_directives || at > range.start;
            self.directives(at, |text| with_directives && !leads_statement(text));
            self.text.extend(patch.before.get(&at).map(String::as_str));
            self.directives(at, |text| with_directives && leads_statement(text));
            self.text
                .push_str(patch.instead.get(&at).map_or(&token.text, String::as_str));
        }
    }

    fn helper(&mut self, declaration: &Declaration, function: usize) {
        let (unit, start) = (self.unit, declaration.range.start);
        let mut patch = Patch::for_copy(unit, declaration);
        patch.redirect(unit, declaration.name, COUNTERS_PARAMETER);
        if unit.is_kernel(declaration) {
            // A kernel cannot take a private pointer, and only a kernel can have its attributes.
            let end = declaration.body.unwrap_or(declaration.range.end);
            for at in unit.level(start).take_while(|&at| at < end) {
                if is_attribute(unit.text(at)) && unit.text(at + 1) == "(" {
                    patch.remove(at..unit.after(at + 1));
                } else if is_kernel_word(unit.text(at)) {
                    patch.remove(at..at + 1);
                }
            }
        }
        // C99's `inline` leaves no definition to call, and the copy is larger than the original.
        if unit.says(declaration, &["inline", "__inline", "__inline__"])
            && !unit.says(declaration, &["static", "noinline", "__noinline__"])
        {
            patch.insert(start, "__attribute__((always_inline))");
        }
        if let Some(body) = declaration.body {
            if let Some(site) = self.program.functions[function].entry_site {
                patch.insert(body + 1, &self.increment(function, site));
            }
            self.count(&mut patch, function, "");
        }
        self.tokens(declaration.range.clone(), &patch, false);
    }

    fn kernel(&mut self, declaration: &Declaration, kernel: &Counted) {
        let unit = self.unit;
        let mut patch = Patch::for_copy(unit, declaration);
        patch
            .instead
            .insert(declaration.name, entry_name(unit.text(declaration.name)));
        patch.append(unit, declaration.parameters, "__global ulong *gprec_counts");
        if let Some(body) = declaration.body {
            let end = declaration.range.end - 1;
            patch.insert(body + 1, &prologue(kernel));
            self.count(&mut patch, kernel.reached[0], "goto gprec_end; }");
            let returns: Vec<_> = (body..end)
                .filter(|&at| unit.text(at) == "return")
                .collect();
            if !returns.is_empty() || kernel.gains_a_barrier {
                patch.insert(end, "gprec_end:;");
            }
            patch
                .instead
                .extend(returns.into_iter().map(|at| (at, "{".to_owned())));
            patch.insert(end, &epilogue(kernel, self.number));
        }
        self.tokens(declaration.range.clone(), &patch, false);
    }

    fn increment(&self, function: usize, site: u32) -> String {
        format!("gprec_n[{}]++;", self.plan.slots.of(function, site))
    }

    /// Adds a body's counters, and passes them on to the functions that it calls.
    fn count(&self, patch: &mut Patch, function: usize, after_return: &str) {
        // The copy has another name, which a kernel's `printf` must not show.
        let (unit, declaration) = self.program.definition(function);
        for at in declaration.range.clone() {
            if let "__func__" | "__FUNCTION__" = unit.text(at) {
                let name = unit.text(declaration.name);
                patch.instead.insert(at, format!("\"{name}\""));
            }
        }
        let edits = &self.program.edits[function];
        for &(at, insertion) in &edits.insertions {
            match insertion {
                Insertion::Open => patch.insert(at, "{"),
                Insertion::Close => patch.insert(at, "}"),
                Insertion::Else => patch.insert(at, "else {"),
                Insertion::Count(site) => patch.insert(at, &self.increment(function, site)),
                Insertion::Returned => patch.insert(at, after_return),
            }
        }
        for mention in &edits.mentions {
            if mention
                .callees
                .iter()
                .any(|&callee| self.plan.copied[callee])
            {
                if mention.usage == Usage::Prototype {
                    patch.disarm_macros(self.unit, mention.at);
                    patch.redirect(self.unit, mention.at, COUNTERS_PARAMETER);
                } else {
                    patch.redirect(self.unit, mention.at, "gprec_n");
                }
            }
        }
    }
}

fn prologue(kernel: &Counted) -> String {
    let length = kernel.slots.iter().max().map_or(1, |last| last + 1);
    let mut text = format!("ulong gprec_n[{length}];");
    text.extend(
        kernel
            .scratch
            .map(|room| format!(" __local ulong gprec_scratch[{room}];")),
    );
    text.extend(
        kernel
            .slots
            .iter()
            .map(|slot| format!(" gprec_n[{slot}] = 0;")),
    );
    if kernel.gains_a_barrier {
        text += NEVER_TAKEN;
    }
    text
}

fn epilogue(kernel: &Counted, unit: usize) -> String {
    let (each, to) = match kernel.scratch {
        Some(room) => ("stash", format!("gprec_counts, gprec_scratch, {room}")),
        None => ("flush", "gprec_counts".to_owned()),
    };
    let call = |(site, slot)| format!("\ngprec_{each}{unit}({to}, {site}, gprec_n[{slot}]);");
    let mut text: String = kernel.slots.iter().enumerate().map(call).collect();
    if kernel.scratch.is_some() {
        text += &format!("\ngprec_gather{unit}({to}, {});", kernel.slots.len());
    }
    text
}
