//! The counts for programs: nested by kernel in JSON, and one row a block in CSV.

use std::rc::Rc;
use std::sync::Arc;

use gprec_analysis::base::Name;
use gprec_analysis::blocks::{Block, Branch, Counts, Instruction, Launch, Line, Loop, Profile};
use gprec_format::blockmap::{Place, Uncounted};

use super::Sort;
use crate::doc::{Document, Layout, Part, Value};

/// One of a kernel's blocks, lines or other items, with that kernel's profile.
type Row<'a, Item> = (Rc<Profile<'a>>, Item);

pub(crate) fn nested(counts: &Counts, top: usize, sort: Sort) -> Document<'_> {
    let kernels = kernel_columns(Layout::<Row<()>>::new("kernels"), "name")
        .data("work_items", |(profile, _)| {
            profile.work_items().map(Value::Count)
        })
        .data("instructions", |(profile, _)| {
            profile.instructions().map(Value::Count)
        })
        .data("padding", |(profile, _)| {
            (!profile.code.is_empty()).then(|| Value::Count(profile.padding()))
        })
        .data("active_lanes", |(profile, _)| {
            profile.lanes().map(Value::Count)
        })
        .data("blocks", move |(profile, _)| {
            let layout = block_columns(Layout::new("blocks"));
            list(layout, profile, sort.hottest(profile, top))
        })
        .data("lines", |(profile, _)| {
            let layout = place_columns(Layout::new("lines"), |line: &Line| Some(line.place))
                .data("count", |(_, line)| Value::Count(line.count))
                .data("instructions", |(_, line)| {
                    line.instructions.map(Value::Count)
                });
            list(layout, profile, profile.lines.clone())
        })
        .data("loops", |(profile, _)| {
            let layout = place_columns(Layout::new("loops"), |row: &Loop| row.place)
                .data("block", |(_, row)| Value::id(row.block as u64))
                .data("entries", |(_, row)| Value::Count(row.entries))
                .data("iterations", |(_, row)| Value::Count(row.iterations));
            list(layout, profile, profile.loops.clone())
        })
        .data("branches", |(profile, _)| {
            let layout = place_columns(Layout::new("branches"), |branch: &Branch| branch.place)
                .data("block", |(_, branch)| Value::id(branch.block as u64))
                .data("taken", |(_, branch)| Value::Count(branch.taken))
                .data("not_taken", |(_, branch)| Value::Count(branch.not_taken));
            list(layout, profile, profile.branches.clone())
        })
        .data("mix", |(profile, _)| {
            let layout = Layout::<Row<(&str, u128)>>::new("mix")
                .data("opcode", |(_, entry)| Value::text(entry.0))
                .data("count", |(_, entry)| Value::Count(entry.1));
            list(layout, profile, profile.opcodes())
        })
        .data("code", |(profile, _)| {
            let layout = place_columns(Layout::new("code"), |row: &Instruction| row.place)
                .data("block", |(_, row)| Value::id(row.block as u64))
                .data("offset", |(_, row)| Value::id(row.offset))
                .data("count", |(_, row)| Value::Count(row.count))
                .data("active_lanes", |(_, row)| row.lanes.map(Value::Count))
                .data("text", |(_, row)| row.text.map(Value::text));
            list(layout, profile, profile.code.clone())
        });
    let uncounted = Layout::<(Arc<Name>, &Uncounted)>::new("uncounted")
        .data("name", |(name, _)| Value::name(name))
        .identity(|(name, _)| name)
        .data("reason", |(_, kernel)| Value::text(&kernel.reason));
    let named = counts.uncounted.iter();
    let named = named.map(|kernel| (Name::new(kernel.name.clone(), kernel.kernel_id), kernel));
    vec![
        kernels.rows("", counts.profiles().map(|profile| (Rc::new(profile), ()))),
        uncounted.rows("", named),
    ]
}

pub(crate) fn flat(counts: &Counts, top: usize, sort: Sort) -> Part<'_> {
    let rows = counts.profiles().map(Rc::new).flat_map(move |profile| {
        let blocks = sort.hottest(&profile, top).into_iter();
        blocks.map(move |block| (Rc::clone(&profile), block))
    });
    block_columns(kernel_columns(Layout::new("blocks"), "kernel")).rows("", rows)
}

fn list<'a, Item: 'a>(
    layout: Layout<'a, Row<'a, Item>>,
    profile: &Rc<Profile<'a>>,
    items: Vec<Item>,
) -> Value {
    layout.list(items.into_iter().map(|item| (Rc::clone(profile), item)))
}

fn kernel_columns<'a, Item: 'a>(
    layout: Layout<'a, Row<'a, Item>>,
    name: &'static str,
) -> Layout<'a, Row<'a, Item>> {
    let launch = |cell: fn(Launch) -> Option<Value>| move |row: &Row<Item>| cell(row.0.sum.launch?);
    layout
        .data(name, |(profile, _)| Value::name(&profile.kernel.name))
        .identity(|(profile, _)| &profile.kernel.name)
        .data("launches", |(profile, _)| {
            Value::Count(profile.sum.launches)
        })
        .data("level", |(profile, _)| Value::text(profile.level().name()))
        .data("unit", |(profile, _)| Value::text(profile.level().unit()))
        .data("averaged", |(profile, _)| {
            Value::Bool(profile.is_averaged())
        })
        .data("launch", launch(|launch| launch.number.map(Value::id)))
        .data(
            "launch_ns",
            launch(|launch| launch.time_ns.map(Value::Time)),
        )
        .data("rank", launch(|launch| launch.rank.map(Value::id)))
        .data("pid", launch(|launch| launch.pid.map(Value::id)))
        .data(
            "correlation",
            launch(|launch| launch.correlation.map(Value::id)),
        )
}

fn block_columns<'a>(layout: Layout<'a, Row<'a, Block<'a>>>) -> Layout<'a, Row<'a, Block<'a>>> {
    let layout = layout
        .data("id", |(_, block)| Value::id(block.id as u64))
        .data("offset", |(_, block)| block.offset.map(Value::id));
    place_columns(layout, |block| block.place)
        .data("function", |(_, block)| block.function.map(Value::text))
        .data("count", |(_, block)| Value::Count(block.count))
        .data("share", |(profile, block)| {
            profile.share(block).map(Value::Share)
        })
        .data("size", |(_, block)| block.size.map(Value::count))
        .data("active_lanes", |(_, block)| block.lanes.map(Value::Count))
}

fn place_columns<'a, Item: 'a>(
    layout: Layout<'a, Row<'a, Item>>,
    place: fn(&Item) -> Option<Place>,
) -> Layout<'a, Row<'a, Item>> {
    layout
        .data("file", move |(profile, item)| {
            place(item).map(|place| Value::text(profile.file(place)))
        })
        .data("line", move |(_, item)| {
            place(item).map(|place| Value::id(place.line))
        })
}
