//! Builds the document tree from YAML events.
//!
//! This works on events because a serde reader gives neither the position of each value nor whether it was quoted, and
//! YAML 1.1's types depend on quoting.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::yaml_scalar;
use crate::limits::Limits;
use crate::model::document::node::{Content, Entry, Node};
use crate::model::{Diagnostic, Literal, Position, Scalar};

/// The memory that a tree may take, as a multiple of the largest text allowed. Aliases count each time they are used.
const MAX_EXPANSION_FACTOR: usize = 24;
const NODE_BYTES: usize = size_of::<Entry>();

/// Parses YAML. YAML 1.1 reads the dash in `[+, -]` as text, but the parser supports only 1.2 and rejects it, so each
/// such dash is quoted and the parse is retried.
pub fn parse(text: &str, limits: &Limits) -> Result<Node, Diagnostic> {
    const MAX_DASHES: usize = 50;
    let mut text = Cow::Borrowed(text);
    for _ in 0..MAX_DASHES {
        let tree = build(&text, limits);
        match tree.as_ref().err().and_then(|problem| lone_dash(&text, problem)) {
            Some(at) => text.to_mut().replace_range(at..=at, "'-'"),
            None => return tree,
        }
    }
    build(&text, limits)
}

/// Returns the byte offset of the dash, if `problem` is the parser's complaint about an unquoted dash.
fn lone_dash(text: &str, problem: &Diagnostic) -> Option<usize> {
    let line_start: usize = text.split_inclusive('\n').take(problem.line - 1).map(str::len).sum();
    let (column, c) = text[line_start..].char_indices().nth(problem.column - 1)?;
    (c == '-' && problem.message.contains("plain scalar cannot start with '-'")).then_some(line_start + column)
}

/// Builds the tree, adding a hint to the error if the text seems to have lost its line breaks.
fn build(text: &str, limits: &Limits) -> Result<Node, Diagnostic> {
    let has_lost_line_breaks = !text.contains(['\n', '\r']) && !text.starts_with(['{', '[']) && text.contains(":  ");
    let help = "it is all on one line; with curl, send it with --data-binary, since -d drops line ends";
    build_tree(text, limits).map_err(|problem| if has_lost_line_breaks { problem.suggest(help) } else { problem })
}

fn build_tree(text: &str, limits: &Limits) -> Result<Node, Diagnostic> {
    let mut builder = Builder {
        events: Parser::new_from_str(text),
        anchors: HashMap::new(),
        spent: 0,
        budget: limits.contract_bytes.saturating_mul(MAX_EXPANSION_FACTOR),
        nesting: limits.nesting,
    };
    let mut document = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => break,
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd | Event::Nothing, _) => {}
            (event, at) => {
                let (node, _) = builder.node(event, at, 0)?;
                if !node.is_null() && document.replace(node).is_some() {
                    return Err(error(at, "a second document starts here").suggest("keep one contract in a file"));
                }
            }
        }
    }
    document.ok_or_else(|| error(Position::START, "the document is empty").suggest("start with `name: my-feed`"))
}

fn error(at: Position, message: impl Into<String>) -> Diagnostic {
    Diagnostic::error("", at, message)
}

/// An anchored node, with its memory cost and nesting height, which each alias to it is charged again.
struct Anchored {
    node: Node,
    cost: usize,
    height: usize,
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Anchored>,
    spent: usize,
    budget: usize,
    nesting: usize,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Position), Diagnostic> {
        let position =
            |marker: &saphyr_parser::Marker| Position { line: marker.line().max(1), column: marker.col() + 1 };
        match self.events.next_event() {
            Some(Ok((event, span))) => Ok((event, position(&span.start))),
            Some(Err(failure)) => {
                Err(error(position(failure.marker()), format!("this is not valid YAML or JSON: {}", failure.info()))
                    .suggest("check the indentation, brackets and quotes here and just before"))
            }
            None => Ok((Event::StreamEnd, Position::START)),
        }
    }

    /// Charges `cost` bytes to the memory budget, and fails once the budget is exceeded.
    fn spend(&mut self, cost: usize, at: Position) -> Result<(), Diagnostic> {
        self.spent = self.spent.saturating_add(cost);
        if self.spent > self.budget {
            return Err(error(
                at,
                "the document is too large once its aliases are expanded (SLUICE_MAX_CONTRACT_BYTES)",
            ));
        }
        Ok(())
    }

    fn check_nesting(&self, depth: usize, at: Position) -> Result<(), Diagnostic> {
        if depth > self.nesting {
            return Err(error(
                at,
                format!("the document is nested more than {} deep (SLUICE_MAX_NESTING)", self.nesting),
            ));
        }
        Ok(())
    }

    /// Returns the node that `event` starts, and how many levels lie below it.
    fn node(&mut self, event: Event<'a>, at: Position, depth: usize) -> Result<(Node, usize), Diagnostic> {
        self.check_nesting(depth, at)?;
        let spent_before = self.spent;
        self.spend(NODE_BYTES, at)?;
        let (content, anchor, height) = match event {
            Event::Alias(anchor) => return self.alias(anchor, at, depth),
            Event::Scalar(text, style, anchor, tag) => {
                self.spend(text.len(), at)?;
                (Content::Scalar(scalar(&text, style, tag.as_deref(), at)?), anchor, 0)
            }
            Event::SequenceStart(anchor, tag) => {
                known_tag(tag.as_deref(), &["seq", "python/tuple"], at)?;
                let (items, height) = self.children(depth)?;
                (Content::List(items), anchor, height)
            }
            Event::MappingStart(anchor, tag) => {
                known_tag(tag.as_deref(), &["map"], at)?;
                let (keys_and_values, height) = self.children(depth)?;
                (Content::Map(entries(keys_and_values)?), anchor, height)
            }
            _ => return Err(error(at, "the document ends in the middle of a value")),
        };
        let node = Node { content, at };
        if anchor != 0 {
            let cost = self.spent - spent_before;
            self.spend(cost, at)?;
            self.anchors.insert(anchor, Anchored { node: node.clone(), cost, height });
        }
        Ok((node, height))
    }

    fn alias(&mut self, anchor: usize, at: Position, depth: usize) -> Result<(Node, usize), Diagnostic> {
        let &Anchored { cost, height, .. } =
            self.anchors.get(&anchor).ok_or_else(|| error(at, "an alias refers to itself"))?;
        self.spend(cost, at)?;
        self.check_nesting(depth + height, at)?;
        Ok((Node { at, ..self.anchors[&anchor].node.clone() }, height))
    }

    fn children(&mut self, depth: usize) -> Result<(Vec<Node>, usize), Diagnostic> {
        let (mut children, mut height) = (Vec::new(), 0);
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, _) => return Ok((children, height + 1)),
                (event, at) => {
                    let (child, child_height) = self.node(event, at, depth + 1)?;
                    children.push(child);
                    height = height.max(child_height);
                }
            }
        }
    }
}

fn known_tag<'t>(tag: Option<&'t Tag>, known: &[&str], at: Position) -> Result<Option<&'t str>, Diagnostic> {
    match tag {
        None => Ok(None),
        Some(tag) if tag.is_yaml_core_schema() && known.contains(&&*tag.suffix) => Ok(Some(&tag.suffix)),
        Some(tag) => Err(error(at, format!("the tag `{}` is not supported", tag.suffix))
            .suggest("write plain data, and put text that starts with `!` in quotes")),
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>, at: Position) -> Result<Literal, Diagnostic> {
    let scalar = match known_tag(tag, &["str", "timestamp", "int", "float", "bool", "null"], at)? {
        Some("str" | "timestamp") => Scalar::Text,
        None if style != ScalarStyle::Plain => Scalar::Text,
        _ => yaml_scalar::resolve(text),
    };
    Ok(Literal::new(scalar, text))
}

/// Pairs keys with values and resolves `<<`: a mapping's own keys win, then earlier merges.
fn entries(keys_and_values: Vec<Node>) -> Result<Vec<Entry>, Diagnostic> {
    let (mut own, mut merged) = (Vec::new(), Vec::new());
    let mut nodes = keys_and_values.into_iter();
    while let Some((key, value)) = nodes.next().zip(nodes.next()) {
        let Content::Scalar(name) = key.content else {
            return Err(error(key.at, "a key must be plain text").suggest("put text with braces or brackets in quotes"));
        };
        if name.text != "<<" {
            own.push(Entry { key: name.text, at: key.at, value });
            continue;
        }
        let sources = if let Content::List(sources) = value.content { sources } else { vec![value] };
        for source in sources {
            let Content::Map(entries) = source.content else {
                return Err(error(source.at, "`<<` merges mappings only"));
            };
            merged.extend(entries);
        }
    }
    if merged.is_empty() {
        return Ok(own);
    }
    // As in Python, a merged key keeps its position even when it is overridden.
    // A schema's column order depends on this.
    let mut seen = HashSet::new();
    merged.retain(|entry| seen.insert(entry.key.clone()));
    let mut indexes: HashMap<_, _> =
        merged.iter().enumerate().map(|(index, entry)| (entry.key.clone(), index)).collect();
    for entry in own {
        match indexes.remove(&entry.key) {
            Some(index) => merged[index] = entry,
            None => merged.push(entry),
        }
    }
    Ok(merged)
}
