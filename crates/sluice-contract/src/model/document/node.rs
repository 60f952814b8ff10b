//! A contract's document as a tree that remembers where each part stood.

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
    /// As spelled, so that a column may be called `on` or `2024`.
    pub key: String,
    pub at: Position,
    pub value: Node,
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar(literal) if literal.is_null())
    }

    /// Null, or a list or mapping with nothing in it.
    pub fn is_empty(&self) -> bool {
        self.is_null()
            || !matches!(self.content, Content::Scalar(_)) && self.items().is_empty() && self.entries().is_empty()
    }

    /// A number that JSON would round is given as text.
    pub fn to_json(&self) -> Value {
        self.json_with(&Literal::to_json)
    }

    /// Every finite number is given as one, be it rounded.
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

    /// Empty unless this is a list.
    pub fn items(&self) -> &[Self] {
        if let Content::List(items) = &self.content { items } else { &[] }
    }

    /// Empty unless this is a mapping.
    pub fn entries(&self) -> &[Entry] {
        if let Content::Map(entries) = &self.content { entries } else { &[] }
    }

    /// Empty unless this is a single value.
    pub fn spelling(&self) -> &str {
        if let Content::Scalar(literal) = &self.content { &literal.text } else { "" }
    }
}
