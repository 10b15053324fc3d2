//! Call stacks as a tree, in which equal stacks are one node.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Site, SiteKind};

/// A stack, as its index in a tree. A parent's index is less than its children's.
pub type Node = u32;

/// The empty stack, which also stands for one that is not known.
pub const ROOT: Node = 0;

#[derive(Clone, Copy, Default)]
struct Links {
    parent: Node,
    site: u32,
    depth: u32,
    /// The innermost nodes of the stack, itself included, that are the user's and that run an
    /// operator. Each is `ROOT` if there is none.
    line: Node,
    operator: Node,
    has_python: bool,
    is_backward: bool,
}

pub struct CallTree {
    sites: IndexSet<Site, FxBuildHasher>,
    nodes: Vec<Links>,
    children: FxHashMap<(Node, u32), Node>,
}

impl Default for CallTree {
    fn default() -> Self {
        Self {
            sites: IndexSet::from_iter([Site::marker(SiteKind::Native, None)]),
            nodes: vec![Links::default()],
            children: FxHashMap::default(),
        }
    }
}

impl CallTree {
    pub(super) fn intern(&mut self, site: &Site) -> u32 {
        let known = self.sites.get_index_of(site);
        known.unwrap_or_else(|| self.sites.insert_full(site.clone()).0) as u32
    }

    pub(super) fn child(&mut self, parent: Node, site: u32) -> Node {
        *self.children.entry((parent, site)).or_insert_with(|| {
            let (node, own) = (self.nodes.len() as Node, &self.sites[site as usize]);
            let above = self.nodes[parent as usize];
            self.nodes.push(Links {
                parent,
                site,
                depth: above.depth + 1,
                line: if own.is_user { node } else { above.line },
                operator: own.operator.as_ref().map_or(above.operator, |_| node),
                has_python: above.has_python || own.kind == SiteKind::Python,
                is_backward: above.is_backward || own.kind == SiteKind::Backward,
            });
            node
        })
    }

    pub(super) fn add(&mut self, parent: Node, site: &Site) -> Node {
        let site = self.intern(site);
        self.child(parent, site)
    }

    /// Returns the stack that continues the forward code's with the frames of its backward pass.
    ///
    /// The forward stack loses its operators and what they called, so that those keep only their
    /// own time. The backward stack loses the frames that every call of the pass has.
    pub(super) fn graft(&mut self, forward: Node, backward: Node) -> Node {
        let is_source = |&node: &Node| {
            let site = self.site(node);
            site.is_user || site.kind == SiteKind::Python && site.file.is_some()
        };
        let stem = self.ancestry(forward).find(is_source).unwrap_or(ROOT);
        let inside =
            (self.ancestry(backward)).take_while(|&node| !self.site(node).starts_backward());
        let mut sites = Vec::from_iter(inside.map(|node| self.site_index(node)));
        let is_telling = |&site: &u32| {
            let site = &self.sites[site as usize];
            site.operator.is_some() || site.file.is_some() && site.kind == SiteKind::Python
        };
        sites.truncate(sites.iter().rposition(is_telling).map_or(0, |at| at + 1));
        let joint = self.add(stem, &Site::marker(SiteKind::Backward, None));
        (sites.into_iter().rev()).fold(joint, |node, site| self.child(node, site))
    }

    /// Counts the nodes, with the root.
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    pub fn parent(&self, node: Node) -> Node {
        self.nodes[node as usize].parent
    }

    pub(super) fn depth(&self, node: Node) -> u32 {
        self.nodes[node as usize].depth
    }

    pub fn site(&self, node: Node) -> &Site {
        &self.sites[self.site_index(node) as usize]
    }

    /// Returns a number that is the same for all nodes with equal sites, and indexes `sites`.
    pub fn site_index(&self, node: Node) -> u32 {
        self.nodes[node as usize].site
    }

    pub fn sites(&self) -> impl Iterator<Item = &Site> {
        self.sites.iter()
    }

    /// Returns a stack's nodes from the innermost outward, without the root.
    pub fn ancestry(&self, node: Node) -> impl Iterator<Item = Node> {
        let nodes = std::iter::successors(Some(node), |&node| Some(self.parent(node)));
        nodes.take_while(|&node| node != ROOT)
    }

    /// Returns the innermost frame of the user's own code.
    pub fn line(&self, node: Node) -> Option<&Site> {
        let line = self.nodes[node as usize].line;
        (line != ROOT).then(|| self.site(line))
    }

    /// Returns a stack's operators, from the innermost outward.
    pub fn operators(&self, node: Node) -> impl Iterator<Item = &str> {
        let innermost = |node: Node| self.nodes[node as usize].operator;
        let outer = move |&node: &Node| Some(innermost(self.parent(node)));
        let nodes = std::iter::successors(Some(innermost(node)), outer);
        nodes.map_while(|node| self.site(node).operator.as_deref())
    }

    pub(super) fn has_python(&self, node: Node) -> bool {
        self.nodes[node as usize].has_python
    }

    pub fn is_backward(&self, node: Node) -> bool {
        self.nodes[node as usize].is_backward
    }
}
