//! The data of the page's timeline: a track for each host and device.

use gprec_analysis::base::ShortNames;
use gprec_analysis::utilisation::{Track, Utilisation};
use indexmap::IndexSet;
use serde_json::json;

use super::node::Node;
use super::parts::text;

const NAME_COLUMNS: usize = 70;

pub(super) fn section(utilisation: Utilisation) -> Node {
    let own = json!({
        "key": "timeline",
        "start": utilisation.window.start_ns,
        "end": utilisation.window.end_ns,
        "step": utilisation.bin_ns,
    });
    let longest = utilisation.tracks.iter().flat_map(|track| &track.longest);
    let mut labels = ShortNames::new(NAME_COLUMNS, longest.flat_map(|(_, name)| name));
    let tracks = (utilisation.tracks.iter()).map(|own| track(own, &mut labels));
    Node::new(&own, tracks.collect()).lacking(utilisation.omitted)
}

fn track(track: &Track, labels: &mut ShortNames) -> Node {
    let mut names = IndexSet::new();
    let longest = (track.longest.iter()).map(|(_, name)| Some(names.insert_full(name.as_ref()?).0));
    let longest: Vec<Option<usize>> = longest.collect();
    let names = names.iter().map(|name| text(&labels.label(name)));
    Node::leaf(&json!({
        "owner": track.owner.as_deref().map(text),
        "name": text(&track.name),
        "host": track.is_host,
        "busy": track.busy.bins,
        "kernels": (!track.is_host).then_some(&track.kernels.bins),
        "longest": longest,
        "names": Vec::from_iter(names),
    }))
}
