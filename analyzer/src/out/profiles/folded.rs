//! A line for each stack: its frames from the outermost, apart by `;`, and its device nanoseconds.

use std::io::{self, Write};

use gprec_analysis::base::printable;
use gprec_analysis::stacks::Profile;

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let tree = &profile.tree;
    let labels = tree
        .sites()
        .map(|site| printable(&site.full_label()).replace(';', ","));
    let labels: Vec<String> = labels.collect();
    for (node, cost) in profile.leaves().filter(|(_, cost)| cost.device_ns() > 0) {
        let label = |node| labels[tree.site_index(node) as usize].as_str();
        let mut frames = Vec::from_iter(tree.ancestry(node).map(label));
        frames.reverse();
        writeln!(out, "{} {}", frames.join(";"), cost.device_ns())?;
    }
    Ok(())
}
