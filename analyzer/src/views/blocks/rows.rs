//! The counts for programs: nested by kernel in JSON, and one row a block in CSV.

use std::rc::Rc;
use std::sync::Arc;

use gprec_analysis::base::Name;
use gprec_analysis::blocks::{Block, Branch, Counts, Instruction, Launch, Line, Loop, Profile};
use gprec_format::blockmap::{Place, Uncounted};

use super::Sort;
use crate::doc::{Document, Layout, Part, Value};

/// Something of a kernel, with that kernel's profile.
type Row<'a, Item> = (Rc<Profile<'a>>, Item);

pub(crate) fn nested(counts: &Counts, top: usize, sort: Sort) -> Document<'_> {
    let kernels = kernel_columns(Layout::<Row<()>>::new("kernels"), "name")
        .data("work_items", |(it, _)| it.work_items().map(Value::Count))
        .data("instructions", |(it, _)| {
            it.instructions().map(Value::Count)
        })
        .data("padding", |(it, _)| {
            (!it.code.is_empty()).then(|| Value::Count(it.padding()))
        })
        .data("active_lanes", |(it, _)| it.lanes().map(Value::Count))
        .data("blocks", move |(it, _)| {
            let layout = block_columns(Layout::new("blocks"));
            list(layout, it, sort.hottest(it, top))
        })
        .data("lines", |(it, _)| {
            let layout = place_columns(Layout::new("lines"), |it: &Line| Some(it.place))
                .data("count", |(_, it)| Value::Count(it.count))
                .data("instructions", |(_, it)| it.instructions.map(Value::Count));
            list(layout, it, it.lines.clone())
        })
        .data("loops", |(it, _)| {
            let layout = place_columns(Layout::new("loops"), |it: &Loop| it.place)
                .data("block", |(_, it)| Value::id(it.block as u64))
                .data("entries", |(_, it)| Value::Count(it.entries))
                .data("iterations", |(_, it)| Value::Count(it.iterations));
            list(layout, it, it.loops.clone())
        })
        .data("branches", |(it, _)| {
            let layout = place_columns(Layout::new("branches"), |it: &Branch| it.place)
                .data("block", |(_, it)| Value::id(it.block as u64))
                .data("taken", |(_, it)| Value::Count(it.taken))
                .data("not_taken", |(_, it)| Value::Count(it.not_taken));
            list(layout, it, it.branches.clone())
        })
        .data("mix", |(it, _)| {
            let layout = Layout::<Row<(&str, u128)>>::new("mix")
                .data("opcode", |(_, it)| Value::text(it.0))
                .data("count", |(_, it)| Value::Count(it.1));
            list(layout, it, it.opcodes())
        })
        .data("code", |(it, _)| {
            let layout = place_columns(Layout::new("code"), |it: &Instruction| it.place)
                .data("block", |(_, it)| Value::id(it.block as u64))
                .data("offset", |(_, it)| Value::id(it.offset))
                .data("count", |(_, it)| Value::Count(it.count))
                .data("active_lanes", |(_, it)| it.lanes.map(Value::Count))
                .data("text", |(_, it)| it.text.map(Value::text));
            list(layout, it, it.code.clone())
        });
    let uncounted = Layout::<(Arc<Name>, &Uncounted)>::new("uncounted")
        .data("name", |it| Value::name(&it.0))
        .identity(|it| &it.0)
        .data("reason", |it| Value::text(&it.1.reason));
    let named = counts.uncounted.iter();
    let named = named.map(|it| (Name::new(it.name.clone(), it.kernel_id), it));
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
        .data(name, |(it, _)| Value::name(&it.kernel.name))
        .identity(|(it, _)| &it.kernel.name)
        .data("launches", |(it, _)| Value::Count(it.sum.launches))
        .data("level", |(it, _)| Value::text(it.level().name()))
        .data("unit", |(it, _)| Value::text(it.level().unit()))
        .data("averaged", |(it, _)| Value::Bool(it.is_averaged()))
        .data("launch", launch(|it| it.number.map(Value::id)))
        .data("launch_ns", launch(|it| it.time_ns.map(Value::Time)))
        .data("rank", launch(|it| it.rank.map(Value::id)))
        .data("pid", launch(|it| it.pid.map(Value::id)))
        .data("correlation", launch(|it| it.correlation.map(Value::id)))
}

fn block_columns<'a>(layout: Layout<'a, Row<'a, Block<'a>>>) -> Layout<'a, Row<'a, Block<'a>>> {
    let layout = layout
        .data("id", |(_, it)| Value::id(it.id as u64))
        .data("offset", |(_, it)| it.offset.map(Value::id));
    place_columns(layout, |it| it.place)
        .data("function", |(_, it)| it.function.map(Value::text))
        .data("count", |(_, it)| Value::Count(it.count))
        .data("share", |(profile, block)| {
            profile.share(block).map(Value::Share)
        })
        .data("size", |(_, it)| it.size.map(Value::count))
        .data("active_lanes", |(_, it)| it.lanes.map(Value::Count))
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
            place(item).map(|it| Value::id(it.line))
        })
}
