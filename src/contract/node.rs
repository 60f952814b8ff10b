//! A contract's document as a tree that remembers where each part stood.

use super::{Literal, Position};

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

    pub fn to_json(&self) -> serde_json::Value {
        match &self.content {
            Content::Scalar(literal) => literal.to_json(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(entries) => entries.iter().map(|entry| (entry.key.clone(), entry.value.to_json())).collect(),
        }
    }
}
