//! The counts for people: the kernels, and inside the busiest, what ran how often.

mod listing;
pub(crate) mod rows;

use std::cmp::Reverse;

use clap::ValueEnum;
use gprec_analysis::base::ellipsize;
use gprec_analysis::base::units::{count, counted};
use gprec_analysis::binary::Margins;
use gprec_analysis::blocks::{Block, Branch, Counts, Loop, Profile};
use gprec_format::blockmap::{Level, Place};

use crate::doc::{Document, Group, Inside, Layout, Part, Value};
use listing::BAR_COLUMNS;

const NAME_COLUMNS: usize = 70;
const FILE_COLUMNS: usize = 28;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Sort {
    /// Of the instructions executed, or in source of the blocks
    Share,
    Count,
    /// As they lie in the kernel
    Address,
}

impl Sort {
    /// Returns a kernel's `top` hottest blocks, in this order.
    fn hottest<'a>(self, profile: &Profile<'a>, top: usize) -> Vec<Block<'a>> {
        let mut blocks = profile.blocks.clone();
        match self {
            Self::Count => blocks.sort_by_key(|block| Reverse(block.count)),
            Self::Share | Self::Address => blocks.sort_by_key(|block| Reverse(block.weight())),
        }
        blocks.truncate(top);
        if matches!(self, Self::Address) {
            blocks.sort_by_key(|block| block.id);
        }
        blocks
    }
}

pub(crate) struct View<'a> {
    pub counts: &'a Counts,
    pub rows: usize,
    /// How many kernels, or launches, to look inside.
    pub detailed: usize,
    pub sort: Sort,
    pub full: bool,
    pub margins: Margins,
}

impl<'a> View<'a> {
    pub(crate) fn document(&self) -> Document<'a> {
        let Inside { overview, kernels } = self.inside();
        let details = kernels.into_iter().flat_map(|(_, parts)| parts);
        overview.into_iter().chain(details).collect()
    }

    pub(crate) fn inside(&self) -> Inside<'a> {
        let counts = self.counts;
        let sums = || counts.kernels.iter().flat_map(|kernel| &kernel.sums);
        let (entries, launches) = (sums().count(), sums().map(|sum| sum.launches).sum());
        let mut opening = vec![format!(
            "Counted {} of {}.",
            launches_in_words(launches),
            counted(counts.kernels.len() as u64, "kernel")
        )];
        if entries > self.detailed {
            opening.push(format!(
                "Details follow for the first {}; --kernels REGEX chooses others, and --full shows \
                 all.",
                self.detailed
            ));
        }
        opening.extend(counts.describe_uncounted());
        opening.extend(counts.hints().into_iter().cloned());

        let overview = Group {
            omitted: entries.saturating_sub(self.rows),
            ..Group::new("Kernels", counts.profiles().take(self.rows))
        };
        let details = |profile: Profile<'a>| {
            let mut parts = vec![Part::Prose(heading(&profile)), self.blocks(&profile)];
            parts.extend(listing::source(&profile, self.full, self.margins));
            parts.extend([
                self.loops(&profile),
                self.branches(&profile),
                self.never_ran(&profile),
                self.mix(&profile),
                listing::assembly(&profile, self.full, self.margins.columns),
            ]);
            (Value::name(&profile.kernel.name), parts)
        };
        Inside {
            overview: vec![Part::Prose(opening), kernels().groups([overview])],
            kernels: counts.profiles().take(self.detailed).map(details).collect(),
        }
    }

    fn blocks(&self, profile: &Profile<'a>) -> Part<'a> {
        let (whole, blocks) = (profile.weight, self.sort.hottest(profile, self.rows));
        let omitted = profile.blocks.len() - blocks.len();
        let rows = blocks
            .into_iter()
            .map(|it| Placed::new(profile, it.id, it.place, it));
        let group = Group {
            omitted,
            ..Group::new("Hottest blocks", rows.collect::<Vec<_>>())
        };
        Placed::<Block>::layout()
            .display("Count", |it| Value::Count(it.item.count))
            .display("Size", |it| it.item.size.map(Value::count))
            .display(listing::lanes_heading(profile), |it| {
                Some(Value::mean(it.item.lanes?, it.item.weight()))
            })
            .display("Share", move |it| Value::share(it.item.weight(), whole))
            .display("", move |it| {
                Value::bar(it.item.weight(), whole, BAR_COLUMNS)
            })
            .groups([group])
    }

    fn loops(&self, profile: &Profile<'a>) -> Part<'a> {
        let loops = profile.loops.iter();
        let mut rows: Vec<_> = loops
            .map(|it| Placed::new(profile, it.block, it.place, *it))
            .collect();
        rows.sort_by_key(|it| Reverse(it.item.iterations));
        Placed::<Loop>::layout()
            .display("Entries", |it| Value::Count(it.item.entries))
            .display("Iterations", |it| Value::Count(it.item.iterations))
            .display("Mean trips", |it| {
                Value::mean(it.item.iterations, it.item.entries)
            })
            .groups([Group::top(flow_title("Loops", profile), rows, self.rows)])
    }

    fn branches(&self, profile: &Profile<'a>) -> Part<'a> {
        let all = |it: &Placed<Branch>| it.item.taken + it.item.not_taken;
        let branches = profile.branches.iter();
        let rows = branches.map(|it| Placed::new(profile, it.block, it.place, *it));
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|it| Reverse(all(it)));
        Placed::<Branch>::layout()
            .display("Taken", |it| Value::Count(it.item.taken))
            .display("Not taken", |it| Value::Count(it.item.not_taken))
            .display("Ratio", move |it| Value::share(it.item.taken, all(it)))
            .groups([Group::top(flow_title("Branches", profile), rows, self.rows)])
    }

    fn never_ran(&self, profile: &Profile<'a>) -> Part<'a> {
        let real = || profile.blocks.iter().filter(|it| !it.is_padding);
        let idle = real().filter(|it| it.count == 0);
        let rows: Vec<_> = idle
            .map(|it| Placed::new(profile, it.id, it.place, *it))
            .collect();
        let blocks = counted(real().count() as u64, "block");
        let title = format!("Never ran: {} of {blocks}", rows.len());
        Placed::<Block>::layout()
            .display("Size", |it| it.item.size.map(Value::count))
            .groups([Group::top(title, rows, self.rows)])
    }

    fn mix(&self, profile: &Profile<'a>) -> Part<'a> {
        let whole = profile.weight;
        let mut opcodes = profile.opcodes();
        opcodes.retain(|&(_, count)| count > 0);
        Layout::<(&str, u128)>::new("mix")
            .display("Opcode", |it| Value::text(it.0))
            .display("Executed", |it| Value::Count(it.1))
            .display("Share", move |it| Value::share(it.1, whole))
            .display("", move |it| Value::bar(it.1, whole, BAR_COLUMNS))
            .groups([Group::top("Instruction mix", opcodes, self.rows)])
    }
}

fn kernels<'a>() -> Layout<'a, Profile<'a>> {
    Layout::<Profile>::new("kernels")
        .display("Kernel", |it| Value::name(&it.kernel.name))
        .display("Level", |it| Value::text(it.level().name()))
        .display("Launch", |it| it.sum.launch?.number.map(Value::id))
        .display("Launches", |it| Value::Count(it.sum.launches))
        .display("Work-items", |it| it.work_items().map(Value::Count))
        .display("Blocks run", |it| {
            let counts = it.blocks.iter().map(|block| block.count);
            it.code.is_empty().then(|| Value::Count(counts.sum()))
        })
        .display("Instructions", |it| it.instructions().map(Value::Count))
}

fn launches_in_words(launches: u128) -> String {
    let ending = if launches == 1 { "" } else { "es" };
    format!("{} launch{ending}", count(launches))
}

fn heading(profile: &Profile) -> Vec<String> {
    let mut launches = launches_in_words(profile.sum.launches);
    if let Some(number) = profile.sum.launch.and_then(|it| it.number)
        && profile.sum.launches == 1
    {
        launches = format!("launch {number}");
    }
    let unit = match profile.level() {
        Level::Gen => "hardware thread",
        level => level.unit(),
    };
    let name = profile.kernel.name.short(NAME_COLUMNS);
    let mut lines = vec![format!("Kernel {name}: {launches}, counted in {unit}s")];
    if let Some(instructions) = profile.instructions() {
        let lanes = profile.lanes().filter(|_| instructions > 0).map(|lanes| {
            let mean = lanes as f64 / instructions as f64;
            match profile.level() {
                Level::Sass => format!(", with {mean:.1} of a warp's 32 threads active"),
                _ => format!(", on {} ({mean:.1} each)", counted(lanes, "active lane")),
            }
        });
        let instructions = counted(instructions, "instruction");
        lines.push(format!("{instructions}{}.", lanes.unwrap_or_default()));
    }
    if profile.is_averaged() {
        lines.push("These counts are means per launch, as the listing gave them.".into());
    }
    if profile.padding() > 0 {
        lines.push(format!(
            "{} of the instructions are padding behind the kernel's end, which cannot have run; \
             that leaves {}.",
            count(profile.padding()),
            count(profile.weight - profile.padding())
        ));
    }
    lines
}

fn flow_title(title: &str, profile: &Profile) -> String {
    match profile.level() {
        Level::Sass if profile.lanes().is_some() => format!("{title}, in threads"),
        _ => title.into(),
    }
}

/// Something with the block that holds it, and where that is.
struct Placed<Item> {
    item: Item,
    block: usize,
    offset: Option<u64>,
    line: Option<String>,
    function: Option<String>,
}

impl<Item> Placed<Item> {
    fn new(profile: &Profile, block: usize, place: Option<Place>, item: Item) -> Self {
        let line = place.map(|place| {
            let file = profile.file(place).rsplit('/').next().unwrap_or_default();
            format!("{}:{}", ellipsize(file, FILE_COLUMNS), place.line)
        });
        let function = profile.blocks[block].function;
        let function = function.filter(|_| profile.kernel.map.functions.len() > 1);
        Self {
            item,
            block,
            offset: profile.blocks[block].offset,
            line,
            function: function.map(|name| ellipsize(name, FILE_COLUMNS)),
        }
    }

    fn layout<'a>() -> Layout<'a, Self>
    where
        Item: 'a,
    {
        Layout::<Self>::new("blocks")
            .display("Block", |it| Value::id(it.block as u64))
            .display("Offset", |it| it.offset.map(listing::offset))
            .display("Line", |it| it.line.clone().map(Value::Text))
            .display("Function", |it| it.function.clone().map(Value::Text))
    }
}
