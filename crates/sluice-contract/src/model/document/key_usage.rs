//! Which keys of a document its reader has used, so that every other key can be reported.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use super::node::Node;

/// Nodes are identified by their addresses, because a YAML alias gives several nodes the same position.
#[derive(Debug, Default)]
pub struct KeyUsage {
    used: RefCell<HashSet<usize>>,
    /// For each mapping that was opened, the keys that the reader looked for in it.
    wanted: RefCell<HashMap<usize, HashMap<String, KeyRole>>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyRole {
    Rule,
    Documentation,
}

fn address(node: &Node) -> usize {
    std::ptr::from_ref(node).addr()
}

impl KeyUsage {
    pub fn mark_used(&self, node: &Node) {
        self.used.borrow_mut().insert(address(node));
    }

    pub fn mark_tree_used(&self, node: &Node) {
        self.mark_used(node);
        let children = node.items().iter().chain(node.entries().iter().map(|entry| &entry.value));
        children.for_each(|child| self.mark_tree_used(child));
    }

    pub fn mark_opened(&self, mapping: &Node) {
        self.mark_used(mapping);
        self.wanted.borrow_mut().entry(address(mapping)).or_default();
    }

    pub fn mark_wanted(&self, mapping: &Node, key: &str, role: KeyRole) {
        let mut wanted = self.wanted.borrow_mut();
        let keys = wanted.entry(address(mapping)).or_default();
        if role == KeyRole::Documentation || !keys.contains_key(key) {
            keys.insert(key.to_owned(), role);
        }
    }

    /// Whether `value`, a child of `mapping`, was never read. A mapping that was never opened was consumed as one
    /// value, so none of its keys counts as unused.
    pub fn is_unused(&self, mapping: &Node, value: &Node) -> bool {
        self.wanted.borrow().contains_key(&address(mapping)) && !self.used.borrow().contains(&address(value))
    }

    /// The key that the reader looked for and that `key` is most likely a misspelling of.
    pub fn intended_key(&self, mapping: &Node, key: &str) -> Option<(String, KeyRole)> {
        let wanted = self.wanted.borrow();
        let keys = wanted.get(&address(mapping))?;
        let mut names: Vec<_> = keys.keys().map(String::as_str).collect();
        names.sort_unstable();
        crate::model::closest(key, names).map(|name| (name.to_owned(), keys[name]))
    }

    pub fn clear(&self) {
        self.used.borrow_mut().clear();
        self.wanted.borrow_mut().clear();
    }
}
