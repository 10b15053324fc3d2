//! Device time and idle time by line, by operator and as a tree, for `stacks` and for the report.

use gprec_analysis::base::Name;
use gprec_analysis::base::units::{count, counted, duration};
use gprec_analysis::stacks::{
    BetweenRow, Blame, Cost, LineRow, OperatorRow, Profile, Site, SiteKind, TreeRow,
};

use crate::doc::{Document, Group, Layout, Part, Value};

/// People see the frames that have at least one part in this many of the time.
const TREE_PARTS: u64 = 50;

/// People see the late starts if those are one part in this many of the time.
const LATE_START_PARTS: u64 = 20;

/// The columns of text that a frame of the tree has, and how many of them its indent may take.
const FRAME_COLUMNS: usize = 62;
const MAX_INDENT: usize = 32;

pub(crate) const NO_STACKS: &str = "no trace holds call stacks; gprec records them unless you give \
    it --stacks none. PyTorch's and JAX's profilers record them too, and nsys does with \
    --cudabacktrace";

/// What `ganalyze stacks` shows.
pub(crate) struct View<'a> {
    pub profile: &'a Profile,
    pub top: usize,
    /// Whether the tree has every frame of a stack, and whether it has only the heavy stacks.
    pub is_full: bool,
    pub is_pruned: bool,
}

impl<'a> View<'a> {
    pub(crate) fn document(&self) -> Document<'a> {
        let (profile, total) = (self.profile, self.profile.total());
        if profile.traces == 0 {
            return vec![Part::Prose(vec![format!("Stacks: {NO_STACKS}.")])]
                .into_iter()
                .chain([lines(profile, 0), operators(profile, 0, true), self.tree()])
                .collect();
        }
        vec![
            Part::Prose(
                [opening(profile)]
                    .into_iter()
                    .chain(remarks(profile))
                    .collect(),
            ),
            Part::Field("device_ns", device(&total).into()),
            Part::Field("idle_ns", known(profile, total.idle_ns).into()),
            lines(profile, self.top),
            between(profile, self.top),
            operators(profile, self.top, true),
            self.tree(),
        ]
    }

    fn tree(&self) -> Part<'a> {
        let (profile, total) = (self.profile, self.profile.total());
        let least_ns = self
            .is_pruned
            .then(|| profile.size(total).div_ceil(TREE_PARTS));
        let rows = profile.outline(self.is_full, least_ns.unwrap_or(0));
        let mut title = String::from("Call tree");
        title.extend(self.is_pruned.then_some(match profile.is_untimed {
            true => ", down to 2% of the launches",
            false => ", down to 2% of the device and idle time",
        }));
        let columns = if self.is_full {
            usize::MAX
        } else {
            FRAME_COLUMNS
        };
        let layout = Layout::<TreeRow>::new("tree")
            .display("Frame", move |row| Value::Text(indented(row, columns)))
            .data("depth", |row| Value::count(row.depth as u64))
            .data("kind", |row| Value::text(row.site.kind.name()))
            .data("operator", |row| {
                row.site.operator.as_deref().map(Value::text)
            })
            .column("launches", "Kernels", |row| Value::count(row.cost.launches))
            .column("device_ns", "Device time", |row| device(&row.cost))
            .column("idle_ns", "Device idle", |row| {
                known(profile, row.cost.idle_ns)
            });
        source(layout, |row| Some(&row.site)).rows(&title, rows)
    }
}

fn indented(row: &TreeRow, columns: usize) -> String {
    // A page and Markdown would drop spaces.
    let indent = "·".repeat(row.depth.min(MAX_INDENT));
    let (label, room) = (row.site.label(), columns - 1 - row.depth.min(MAX_INDENT));
    let label = Name::of_text(&label).short(room.min(97 - MAX_INDENT));
    format!("{indent} {label}").trim_start().into()
}

/// Returns the report's table of lines, with its remarks for people.
pub(crate) fn line_section(profile: &Profile, top: usize) -> Document<'_> {
    let has_lines = !profile.lines().0.is_empty();
    let remarks = has_lines.then(|| Part::Prose(remarks(profile)));
    [lines(profile, top), between(profile, top)]
        .into_iter()
        .chain(remarks)
        .collect()
}

fn opening(profile: &Profile) -> String {
    let total = profile.total();
    let mut text = format!("Stacks: {}", counted(total.launches, "kernel"));
    if total.transfers > 0 {
        text += &format!(" and {}", counted(total.transfers, "transfer"));
    }
    if total.is_timed() {
        text += &format!("; {} of device time", duration(total.device_ns()));
    } else {
        text += "; no device times";
    }
    if profile.has_idle() {
        text += &format!("; {} of idle time", duration(total.idle_ns));
    }
    if total.startup_idle_ns > 0 {
        let idle = duration(total.startup_idle_ns);
        text += &match profile.imported_from {
            Some(_) => format!(", and {idle} before the steady steps"),
            None => format!(", and {idle} more in start-up"),
        };
    }
    text + &summed(profile)
}

fn summed(profile: &Profile) -> String {
    match profile.processes.len() {
        0 | 1 => String::new(),
        count => format!(", summed over {count} processes"),
    }
}

/// Says what the table of lines lacks, and how it is to be read.
fn remarks(profile: &Profile) -> Vec<String> {
    let ((rows, rest), total) = (profile.lines(), profile.total());
    let is_notable = |part: u64, whole: u64| part > 0 && part >= whole / 1000;
    let parts = [
        (rest.device_ns(), total.device_ns(), "device"),
        (rest.idle_ns, total.idle_ns, "idle"),
    ];
    let parts = parts
        .iter()
        .filter(|(part, whole, _)| is_notable(*part, *whole));
    let parts =
        Vec::from_iter(parts.map(|(ns, _, kind)| format!("{} of {kind} time", duration(*ns))));
    let lacks_debug = |row: &LineRow| row.line.kind == SiteKind::Native && row.line.line.is_none();
    let of_the_tool = match (profile.imported_from.as_deref(), rows.is_empty()) {
        (Some("kineto"), true) => Some(
            "To get source lines, give PyTorch's profiler \
            with_stack=True.",
        ),
        (Some("kineto"), false) => Some(
            "PyTorch's profiler gives one line for each function, usually its first; gprec records \
             the line of each call.",
        ),
        (Some("jax"), false) => Some("JAX's profiler gives only the first line of each function."),
        (Some("nsys"), false) => {
            Some("nsys exports functions without their lines; gprec records the line of each call.")
        }
        _ => None,
    };
    let remarks = [
        of_the_tool.map(String::from),
        (profile.is_untimed && is_notable(rest.launches, total.launches) && !rows.is_empty()).then(
            || {
                let (lacking, all) = (count(rest.launches), counted(total.launches, "kernel"));
                format!(
                    "No line of your own code is known for {lacking} of the {all}, \
                     so a line may have launched more than it shows."
                )
            },
        ),
        (!(parts.is_empty() || rows.is_empty() && of_the_tool.is_some())).then(|| {
            format!(
                "No line of your own code is known for {}.",
                parts.join(" and ")
            )
        }),
        (has_late_starts(profile) && !rows.is_empty()).then(|| {
            "Late start is the part of the idle time in which the line's work had been launched and \
             did not start. That work waited for an event, the driver or another process, so the \
             line itself need not be slow."
                .into()
        }),
        (profile.has_stand_ins).then(|| {
            "No stack has a frame of your own code, so the lines are those of installed \
                packages."
                .into()
        }),
        (rows.iter().any(lacks_debug) && profile.imported_from.is_none())
            .then(|| "To get files and lines for native code, compile it with -g.".into()),
        (profile.lacks_records).then(|| "Records are missing, so idle time is not known.".into()),
    ];
    Vec::from_iter(
        remarks
            .into_iter()
            .flatten()
            .map(|remark: String| format!("- {remark}")),
    )
}

fn has_late_starts(profile: &Profile) -> bool {
    let total = profile.total();
    profile.has_idle() && total.late_start_ns > total.weight_ns() / LATE_START_PARTS
}

fn device(cost: &Cost) -> Option<Value> {
    cost.is_timed().then(|| Value::duration(cost.device_ns()))
}

fn known(profile: &Profile, idle_ns: u64) -> Option<Value> {
    profile.has_idle().then(|| Value::duration(idle_ns))
}

/// Adds the columns that name a site to programs.
fn source<'a, Row: 'a>(
    layout: Layout<'a, Row>,
    site: impl Fn(&Row) -> Option<&Site> + Copy + 'a,
) -> Layout<'a, Row> {
    layout
        .data("file", move |row| {
            site(row)?.file.as_deref().map(Value::text)
        })
        .data("line", move |row| site(row)?.line.map(Value::id))
        .data("function", move |row| {
            site(row)?.function.as_deref().map(Value::text)
        })
        .data("library", move |row| {
            site(row)?.library.as_deref().map(Value::text)
        })
}

/// Returns the lines behind a finding, for programs.
pub(crate) fn blames(lines: &[Blame]) -> Value {
    Value::List(lines.iter().map(blame).collect())
}

fn blame(blame: &Blame) -> Value {
    let fields = |site: &Site| {
        vec![
            ("file".into(), site.file.as_deref().map(Value::text).into()),
            ("line".into(), site.line.map(Value::id).into()),
            (
                "function".into(),
                site.function.as_deref().map(Value::text).into(),
            ),
        ]
    };
    let since = blame
        .since
        .as_ref()
        .map(|since| Value::Object(fields(since)));
    let mut own = fields(&blame.line);
    own.extend([
        ("since".into(), since.into()),
        ("share".into(), Value::Share(blame.share)),
    ]);
    Value::Object(own)
}

fn lines(profile: &Profile, top: usize) -> Part<'_> {
    let total = profile.total();
    let layout =
        Layout::<LineRow>::new("lines").display("Line", |row| Value::Text(row.line.label()));
    let order = ["device and idle time", "launches"][usize::from(profile.is_untimed)];
    let title = format!("Lines of your own code, by {order}{}", summed(profile));
    source(layout, |row| Some(row.line))
        .column("launches", "Kernels", |row| Value::count(row.cost.launches))
        .data("transfers", |row| Value::count(row.cost.transfers))
        .column("device_ns", "Device time", |row| device(&row.cost))
        .display("Share", move |row| {
            Value::share(row.cost.device_ns().into(), total.device_ns().into())
        })
        .column("backward_ns", "Backward", |row| {
            Value::duration(row.cost.backward_ns)
        })
        .shown_if(total.backward_ns > 0)
        .column("idle_ns", "Device idle", |row| {
            known(profile, row.cost.idle_ns)
        })
        .column("late_start_ns", "Late start", |row| {
            known(profile, row.cost.late_start_ns)
        })
        .shown_if(has_late_starts(profile))
        .column("startup_idle_ns", "Start-up idle", |row| {
            known(profile, row.cost.startup_idle_ns)
        })
        .shown_if(total.startup_idle_ns > 0)
        .figure("place", |row| Value::Text(row.line.full_label()))
        .groups([Group::top(title, profile.lines().0, top)])
}

fn between(profile: &Profile, top: usize) -> Part<'_> {
    // People are spared what is too small to matter, which is all of it in most Python programs.
    let least_ns = profile.total().weight_ns() / TREE_PARTS;
    let mut rows = profile.idle_between_lines();
    rows.retain(|row| top == usize::MAX || row.cost.idle_ns > least_ns);
    let title = "Idle time between two lines, which the table above charges to the later one";
    let layout = Layout::<BetweenRow>::new("between")
        .display("From", |row| Value::Text(row.from.label()))
        .display("To", |row| Value::Text(row.to.label()))
        .data("since_file", |row| {
            row.from.file.as_deref().map(Value::text)
        })
        .data("since_line", |row| row.from.line.map(Value::id))
        .data("since_function", |row| {
            row.from.function.as_deref().map(Value::text)
        });
    source(layout, |row| Some(row.to))
        .column("idle_ns", "Device idle", |row| {
            Value::duration(row.cost.idle_ns)
        })
        .data("startup_idle_ns", |row| {
            Value::duration(row.cost.startup_idle_ns)
        })
        .groups([Group::top(title, rows, top)])
}

/// With `has_callers`, the table also has the operators that launch only through others.
pub(crate) fn operators(profile: &Profile, top: usize, has_callers: bool) -> Part<'_> {
    let (mut rows, total) = (profile.operators(), profile.total());
    rows.retain(|row| has_callers || row.own.launches + row.own.transfers > 0);
    // A table with only some of the operators would mislead.
    rows.retain(|_| !profile.lacks_operators);
    let order = ["the device time of ", ""][usize::from(profile.is_untimed)];
    let title = format!("Operators, by {order}their own launches{}", summed(profile));
    Layout::<OperatorRow>::new("operators")
        .column("name", "Operator", |row| Value::text(row.name))
        .column("launches", "Kernels", |row| Value::count(row.own.launches))
        .data("kernel_ns", |row| {
            row.own
                .is_timed()
                .then(|| Value::duration(row.own.kernel_ns))
        })
        .data("transfer_ns", |row| {
            row.own
                .is_timed()
                .then(|| Value::duration(row.own.transfer_ns))
        })
        .display("Self time", |row| device(&row.own))
        .display("Share", move |row| {
            Value::share(row.own.device_ns().into(), total.device_ns().into())
        })
        .column("total_ns", "With callees", |row| device(&row.total))
        .groups([Group::top(title, rows, top)])
}
