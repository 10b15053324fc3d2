//! The data of the timeline's tracks of device memory and of device metrics.

use gprec_analysis::base::Curve;
use gprec_analysis::metrics::Unit;
use gprec_analysis::summary::Summary;
use gprec_analysis::tracks::{Owner, OwnerId};
use gprec_format::DeviceId;
use serde_json::{Map, Value, json};

use super::cast::Cast;
use super::pack::{self, differences};
use super::tile::key;

const ROOM_BYTES: usize = 120_000;

/// The page carries the gauges of so many processes. `ganalyze view` gives those of any other.
const MAX_OWNERS: usize = 16;

/// Rather than join more points than this into one, the page has fewer processes.
const MAX_JOINED: usize = 32;

/// Returns the gauges by the keys of their processes, unless there are none.
pub(super) fn chart(cast: &Cast, summary: &Summary) -> Option<String> {
    if summary.memory.usages.is_empty() && summary.metrics.is_empty() {
        return None;
    }
    pack::fit(ROOM_BYTES, |thinning| {
        let joined = thinning.min(MAX_JOINED);
        let places = (cast.by_interest.iter()).take(MAX_OWNERS.div_ceil(thinning / joined));
        let owners = places.map(|&place| &cast.owners[place]);
        let gauges = owners.map(|owner| (key(owner.id), of(owner, summary, joined)));
        Value::Object(Map::from_iter(gauges))
    })
}

pub(super) fn of_one(cast: &Cast, summary: &Summary, id: OwnerId) -> Option<Value> {
    let owner = cast.owners.iter().find(|owner| owner.id == id)?;
    Some(of(owner, summary, 1))
}

fn of(owner: &Owner, summary: &Summary, joined: usize) -> Value {
    let mut gauges = Vec::new();
    let mut add = |key: &str, name: &str, unit: Unit, device: Option<DeviceId>, curve: &Curve| {
        let points = extremes(curve.points(), joined);
        gauges.extend((!points.is_empty()).then(|| {
            json!({
                "key": key,
                "name": name,
                "unit": unit.symbol(),
                "device": device.map(|id| id.0),
                "times": differences(points.iter().map(|point| point.0)),
                "values": Vec::from_iter(points.iter().map(|point| (point.1 * 1e3).round() / 1e3)),
            })
        }));
    };
    for usage in &summary.memory.usages {
        if usage.trace == owner.id.trace && owner.processes.contains(&usage.process) {
            add("held", "Memory", Unit::Bytes, usage.device_id, &usage.held);
            add(
                "allocated",
                "Tensors",
                Unit::Bytes,
                usage.device_id,
                &usage.allocated,
            );
        }
    }
    for device in &summary.metrics {
        if device.trace == owner.id.trace && owner.devices.contains_key(&device.device_id) {
            for series in &device.series {
                let gauge = series.gauge;
                add(
                    gauge.key,
                    gauge.label,
                    gauge.unit,
                    Some(device.device_id),
                    &series.curve,
                );
            }
        }
    }
    gauges.into()
}

/// Keeps the lowest, the highest and the last of each `joined` points.
fn extremes(points: &[(u64, f64)], joined: usize) -> Vec<(u64, f64)> {
    let kept = points.chunks(joined).flat_map(|points| {
        let by_value = |a: &&(u64, f64), b: &&(u64, f64)| a.1.total_cmp(&b.1);
        let marks = [
            points.iter().min_by(by_value),
            points.iter().max_by(by_value),
            points.last(),
        ];
        points.iter().filter(move |&point| {
            marks
                .into_iter()
                .flatten()
                .any(|mark| std::ptr::eq(mark, point))
        })
    });
    kept.copied().collect()
}
