//! The data of the flame graph, and of the links between lines and the kernels that they launch.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gprec_analysis::base::{Name, ShortNames};
use gprec_analysis::stacks::{Cost, Node, Profile, ROOT, Site, SiteKind};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::pack;
use super::parts::{self, text};

const ROOM_BYTES: usize = 220_000;
const NAME_COLUMNS: usize = 80;

/// No more frames, or pairs of a line and a kernel, than this would fit.
const MAX_FRAMES: usize = 60_000;
const MAX_PAIRS: usize = 20_000;

/// What the graph can be drawn by.
type Measure = (&'static str, fn(&Cost) -> u64);
const MEASURES: [Measure; 4] = [
    ("device", Cost::device_ns),
    ("idle", |cost| cost.idle_ns),
    ("startup", |cost| cost.startup_idle_ns),
    ("launches", |cost| cost.launches),
];

struct Frame<'a> {
    parent: usize,
    site: &'a Site,
    /// The cost of the stacks that end here.
    own: Cost,
}

/// Returns `None` if the traces have no stacks.
pub(super) fn chart(profile: &Profile) -> Option<String> {
    profile.leaves().next()?;
    let (frames, pairs) = (frames(profile), pairs(profile));
    let order = by_weight(&frames);
    pack::fit(ROOM_BYTES, |thinning| {
        let kept = order.len().min(MAX_FRAMES).div_ceil(thinning);
        let kept_pairs = &pairs[..pairs.len().min(MAX_PAIRS).div_ceil(thinning)];
        let mut sites = IndexSet::<&Site>::new();
        let mut chart = tree(&frames, &order[..kept], &mut sites);
        sites.extend(
            kept_pairs
                .iter()
                .flat_map(|&((line, kernel), _)| [line, kernel]),
        );
        let rows = kept_pairs.iter().map(|&((line, kernel), cost)| {
            let [line, kernel] = [line, kernel].map(|site| sites.get_index_of(site));
            json!([
                line,
                kernel,
                cost.launches + cost.transfers,
                cost.is_timed().then_some(cost.device_ns())
            ])
        });
        chart["pairs"] = rows.collect();
        chart["sites"] = describe(&sites).into();
        chart["cut"] = (order.len() - kept).into();
        chart["cutPairs"] = (pairs.len() - kept_pairs.len()).into();
        chart["processes"] = profile.processes.len().into();
        chart
    })
}

/// Returns the tree without the native frames of libraries. A parent comes before its children.
fn frames(profile: &Profile) -> Vec<Frame<'_>> {
    let tree = &profile.tree;
    let new = |parent, node| Frame {
        parent,
        site: tree.site(node),
        own: Cost::default(),
    };
    let mut frames = IndexMap::from([((0, u32::MAX), new(0, ROOT))]);
    let mut copies = vec![0];
    for node in 1..tree.size() as Node {
        let (parent, site) = (copies[tree.parent(node) as usize], tree.site(node));
        let is_plain_idle = site.kind == SiteKind::Idle && site.since().is_none() && parent != 0;
        copies.push(if site.is_plumbing() || is_plain_idle {
            parent
        } else {
            let entry = frames.entry((parent, tree.site_index(node)));
            let index = entry.index();
            entry.or_insert_with(|| new(parent, node));
            index
        });
    }
    for (node, cost) in profile.leaves() {
        frames[copies[node as usize]].own += cost;
    }
    frames.into_values().collect()
}

/// Returns the frames' places by their greatest share of any measure. Parents still come first.
fn by_weight(frames: &[Frame]) -> Vec<usize> {
    let mut totals = Vec::from_iter(frames.iter().map(|frame| frame.own));
    for (place, frame) in frames.iter().enumerate().skip(1).rev() {
        let total = totals[place];
        totals[frame.parent] += total;
    }
    let weight = |total: &Cost| {
        let shares = MEASURES
            .map(|(_, of)| (u128::from(of(total)) << 60) / u128::from(of(&totals[0]).max(1)));
        shares.into_iter().max()
    };
    let mut order = Vec::from_iter(0..frames.len());
    order.sort_by_cached_key(|&place| Reverse(weight(&totals[place])));
    order
}

/// Returns the kept frames as columns. The cost of any other goes to its nearest kept caller.
fn tree<'a>(frames: &[Frame<'a>], kept: &[usize], sites: &mut IndexSet<&'a Site>) -> Value {
    let mut is_kept = vec![false; frames.len()];
    kept.iter().for_each(|&place| is_kept[place] = true);
    let (mut copies, mut rows) = (vec![0; frames.len()], Vec::<(usize, usize, Cost)>::new());
    for (place, frame) in frames.iter().enumerate() {
        if is_kept[place] {
            let (distance, site) = (
                rows.len() - copies[frame.parent],
                sites.insert_full(frame.site).0,
            );
            copies[place] = rows.len();
            rows.push((distance, site, Cost::default()));
        } else {
            copies[place] = copies[frame.parent];
        }
        rows[copies[place]].2 += frame.own;
    }
    let mut chart = json!({
        "back": Vec::from_iter(rows.iter().map(|row| row.0)),
        "site": Vec::from_iter(rows.iter().map(|row| row.1)),
    });
    for (name, of) in MEASURES {
        chart[name] = rows.iter().map(|row| of(&row.2)).collect();
    }
    chart
}

/// Returns the cost of each kernel or transfer at each line, the largest first.
fn pairs(profile: &Profile) -> Vec<((&Site, &Site), Cost)> {
    let mut pairs = BTreeMap::<_, Cost>::new();
    for (node, cost) in profile.leaves() {
        let site = profile.tree.site(node);
        if let Some(line) = profile
            .tree
            .line(node)
            .filter(|_| site.kind != SiteKind::Idle)
        {
            *pairs.entry((line, site)).or_default() += cost;
        }
    }
    let mut pairs = Vec::from_iter(pairs);
    pairs.sort_by_key(|(_, cost)| Reverse((cost.device_ns(), cost.launches)));
    pairs
}

/// Returns each site's kind, its label, and the whole text by which a table's row knows it.
fn describe(sites: &IndexSet<&Site>) -> Vec<Value> {
    let kernel = |site: &Site| {
        let name = site
            .function
            .as_deref()
            .filter(|_| site.kind == SiteKind::Kernel);
        name.map(|name| Name::new(name.into(), None))
    };
    let kernels = Vec::from_iter(sites.iter().map(|site| kernel(site)));
    let mut labels = ShortNames::new(NAME_COLUMNS, kernels.iter().flatten());
    let described = sites.iter().zip(&kernels).map(|(site, kernel)| {
        let kind = match site.kind {
            _ if kernel.as_ref().is_some_and(|name| name.is_collective()) => "communication",
            _ if site.is_user => "own",
            _ if site.operator.is_some() => "operator",
            SiteKind::Python | SiteKind::Native => "library",
            other => other.name(),
        };
        let [label, whole] = parts::line(site);
        json!([
            kind,
            kernel
                .as_ref()
                .map_or(label, |name| text(&labels.label(name))),
            whole
        ])
    });
    described.collect()
}
