//! The page's data as a tree, and how it is cut to size.
//!
//! Sections hold parts, tables hold groups, and groups hold rows. A section that is too large has
//! every list in it capped at one length, the greatest that fits. At length 0 nothing of the trace
//! is left, so some length always does. Each list says how much it lost.

use serde_json::Value;

/// A node is written as `{"is": own, "items": [...], "cut": N}`, or without items as `own` alone.
pub(super) struct Node {
    own: String,
    items: Option<Vec<Node>>,
    /// Items that were left out beforehand.
    cut: usize,
    /// When a list is cut, its heaviest items stay, and among equals the first.
    weight: f64,
}

/// Returns JSON in which nothing can end a script element.
pub(super) fn embed(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}

impl Node {
    pub(super) fn leaf(own: &Value) -> Self {
        Self {
            own: embed(own),
            items: None,
            cut: 0,
            weight: 0.0,
        }
    }

    pub(super) fn new(own: &Value, items: Vec<Self>) -> Self {
        Self {
            items: Some(items),
            ..Self::leaf(own)
        }
    }

    pub(super) fn lacking(self, cut: usize) -> Self {
        Self { cut, ..self }
    }

    pub(super) fn weighing(self, weight: f64) -> Self {
        Self { weight, ..self }
    }

    fn write(&self, cap: usize, out: &mut impl FnMut(&str)) {
        let Some(items) = &self.items else {
            return out(&self.own);
        };
        let mut kept: Vec<usize> = (0..items.len()).collect();
        if items.len() > cap {
            kept.sort_by(|&a, &b| items[b].weight.total_cmp(&items[a].weight));
            kept.truncate(cap);
            kept.sort_unstable();
        }
        out(r#"{"is":"#);
        out(&self.own);
        out(r#","items":["#);
        for (place, &index) in kept.iter().enumerate() {
            out(if place == 0 { "" } else { "," });
            items[index].write(cap, out);
        }
        let cut = self.cut + items.len() - kept.len();
        out(&format!(r#"],"cut":{cut}}}"#));
    }

    fn bytes(&self, cap: usize) -> usize {
        let mut bytes = 0;
        self.write(cap, &mut |text| bytes += text.len());
        bytes
    }

    fn within(&self, room: usize) -> String {
        // Every item takes a byte at least, so no list that fits is longer than the room.
        let (mut fitting, mut too_long) = (0, room + 1);
        while fitting + 1 < too_long {
            let cap = fitting.midpoint(too_long);
            if self.bytes(cap) <= room {
                fitting = cap;
            } else {
                too_long = cap;
            }
        }
        let mut json = String::new();
        self.write(fitting, &mut |text| json.push_str(text));
        json
    }
}

/// Returns a JSON array of at most `room` bytes. Each section has an equal share, and what the
/// smaller ones leave of theirs goes to the larger.
pub(super) fn fit(sections: &[Node], room: usize) -> String {
    let mut by_size: Vec<usize> = (0..sections.len()).collect();
    by_size.sort_by_cached_key(|&index| sections[index].bytes(usize::MAX));
    let mut room = room.saturating_sub(sections.len() + "[]".len());
    let mut written = vec![String::new(); sections.len()];
    for (done, index) in by_size.into_iter().enumerate() {
        written[index] = sections[index].within(room / (sections.len() - done));
        room = room.saturating_sub(written[index].len());
    }
    format!("[{}]", written.join(","))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn tree(random: &mut fastrand::Rng, depth: usize) -> Node {
        if depth == 0 {
            return Node::leaf(&"<".repeat(random.usize(..300)).into());
        }
        let items = (0..random.usize(..12)).map(|_| tree(random, depth - 1));
        Node::new(&json!({}), items.collect())
    }

    #[test]
    fn any_tree_fits_any_room_and_counts_what_it_lost() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let sections: Vec<_> = (1..=3).map(|depth| tree(&mut random, depth)).collect();
            let room = 200 << random.u32(..12);
            let written = fit(&sections, room);
            assert!(written.len() <= room && !written.contains('<'));
            let read: Vec<Value> = serde_json::from_str(&written).unwrap();
            for (read, section) in read.iter().zip(&sections) {
                let kept = read["items"].as_array().unwrap().len();
                assert_eq!(read["cut"], section.items.as_ref().unwrap().len() - kept);
            }
        }
    }

    #[test]
    fn the_heaviest_items_stay_in_their_order() {
        let item = |weight: u8| Node::leaf(&weight.into()).weighing(weight.into());
        let list = Node::new(&json!(0), [1, 7, 2, 9, 8].map(item).into());
        let expected = r#"{"is":0,"items":[7,9,8],"cut":2}"#;
        assert_eq!(list.within(expected.len()), expected);
    }
}
