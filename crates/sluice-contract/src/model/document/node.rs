//! A contract's document as a tree that records the position of each node.

use serde_json::Value;

use crate::model::{Literal, Position};

#[derive(Debug, Clone)]
pub struct Node {
    pub content: Content,
    pub at: Position,
}

#[derive(Debug, Clone)]
pub enum Content {
    Scalar(Literal),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Debug, Clone)]
pub struct Entry {
    /// The key's source text, so that a column may be called `on` or `2024`.
    pub key: String,
    pub at: Position,
    pub value: Node,
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar(literal) if literal.is_null())
    }

    /// Whether the node is null, an empty list or an empty mapping.
    pub fn is_empty(&self) -> bool {
        self.is_null()
            || !matches!(self.content, Content::Scalar(_)) && self.items().is_empty() && self.entries().is_empty()
    }

    /// Converts the node to JSON. A number that JSON would round becomes a string.
    pub fn to_json(&self) -> Value {
        self.json_with(&Literal::to_json)
    }

    /// Converts the node to JSON. Every finite number becomes a JSON number, even if that rounds it.
    pub fn to_plain_json(&self) -> Value {
        self.json_with(&|literal| match (literal.to_json(), literal.number()) {
            (Value::String(_), Some(number)) if number.to_f64().is_finite() => number.to_f64().into(),
            (exact, _) => exact,
        })
    }

    fn json_with(&self, scalar: &dyn Fn(&Literal) -> Value) -> Value {
        match &self.content {
            Content::Scalar(literal) => scalar(literal),
            Content::List(items) => items.iter().map(|item| item.json_with(scalar)).collect(),
            Content::Map(entries) => {
                entries.iter().map(|entry| (entry.key.clone(), entry.value.json_with(scalar))).collect()
            }
        }
    }

    /// The value under `key`, if this is a mapping that has one.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Content::Map(entries) = &self.content else { return None };
        entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    /// The items of a list, or an empty slice for any other node.
    pub fn items(&self) -> &[Self] {
        if let Content::List(items) = &self.content { items } else { &[] }
    }

    /// The entries of a mapping, or an empty slice for any other node.
    pub fn entries(&self) -> &[Entry] {
        if let Content::Map(entries) = &self.content { entries } else { &[] }
    }

    /// The source text of a scalar, or an empty string for any other node.
    pub fn spelling(&self) -> &str {
        if let Content::Scalar(literal) = &self.content { &literal.text } else { "" }
    }
}
