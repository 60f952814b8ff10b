//! Parses JSON contracts. A YAML parser accepts most JSON, but treats tabs and surrogate pairs differently.

use jiter::{Jiter, Peek};

use crate::limits::Limits;
use crate::model::document::node::{Content, Entry, Node};
use crate::model::{Literal, Number, Position, Scalar};

/// Returns `None` if the text is not JSON. The YAML parser then reads it or reports what is wrong with it.
pub fn parse(text: &str, limits: &Limits) -> Option<Node> {
    let mut reader = Reader { text, json: Jiter::new(text.as_bytes()), offset: 0, at: Position::START };
    let first = reader.json.peek().ok()?;
    let node = reader.node(first, limits.nesting)?;
    reader.json.finish().ok().map(|()| node)
}

struct Reader<'a> {
    text: &'a str,
    json: Jiter<'a>,
    /// The byte offset that `at` corresponds to.
    offset: usize,
    at: Position,
}

impl Reader<'_> {
    fn position_of(&mut self, offset: usize) -> Position {
        for c in self.text[self.offset..offset].chars() {
            self.at = match c {
                '\n' => Position { line: self.at.line + 1, column: 1 },
                _ => Position { column: self.at.column + 1, ..self.at },
            };
        }
        self.offset = offset;
        self.at
    }

    fn node(&mut self, next: Peek, depth_left: usize) -> Option<Node> {
        let start = self.json.current_index();
        let at = self.position_of(start);
        let content = match next {
            Peek::Array => Content::List(self.items(depth_left.checked_sub(1)?)?),
            Peek::Object => Content::Map(self.entries(depth_left.checked_sub(1)?)?),
            Peek::String => Content::Scalar(Literal::new(Scalar::Text, self.json.known_str().ok()?)),
            _ => {
                self.json.known_skip(next).ok()?;
                let text = &self.text[start..self.json.current_index()];
                let scalar = match next {
                    Peek::Null => Scalar::Null,
                    Peek::True | Peek::False => Scalar::Boolean(next == Peek::True),
                    _ => Number::parse(text).map_or(Scalar::Text, Scalar::Number),
                };
                Content::Scalar(Literal::new(scalar, text))
            }
        };
        Some(Node { content, at })
    }

    fn items(&mut self, depth_left: usize) -> Option<Vec<Node>> {
        let mut items = Vec::new();
        let mut next = self.json.known_array().ok()?;
        while let Some(item) = next {
            items.push(self.node(item, depth_left)?);
            next = self.json.array_step().ok()?;
        }
        Some(items)
    }

    fn entries(&mut self, depth_left: usize) -> Option<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut before_key = self.json.current_index();
        let mut next = self.json.known_object().ok()?.map(str::to_owned);
        while let Some(key) = next {
            let at = self.position_of(before_key + self.text[before_key..].find('"')?);
            let value = self.json.peek().ok()?;
            entries.push(Entry { key, at, value: self.node(value, depth_left)? });
            before_key = self.json.current_index();
            next = self.json.next_key().ok()?.map(str::to_owned);
        }
        Some(entries)
    }
}
