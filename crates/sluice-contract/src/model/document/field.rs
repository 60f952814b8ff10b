//! Typed access to a document's values. A reader that returns `None` has reported why.

use bigdecimal::{BigDecimal, Signed, ToPrimitive};

use super::key_usage::KeyRole;
use super::node::{Content, Entry, Node};
use crate::model::{Diagnostic, Diagnostics, Literal, Number, Position, Scalar};

/// One value of the document, with the path that leads to it.
#[derive(Debug, Clone)]
pub struct Field<'a> {
    pub node: &'a Node,
    pub path: String,
    /// The key that holds the value. For a list item, it is the key that holds the list.
    pub name: &'a str,
    key_at: Position,
    diagnostics: &'a Diagnostics,
}

impl<'a> Field<'a> {
    pub fn root(node: &'a Node, name: &'a str, diagnostics: &'a Diagnostics) -> Self {
        Self { node, path: String::new(), name, key_at: node.at, diagnostics }
    }

    pub fn report(&self, diagnostic: Diagnostic) {
        self.diagnostics.add(diagnostic);
    }

    pub fn diagnostics(&self) -> &'a Diagnostics {
        self.diagnostics
    }

    /// Marks this value and every key inside it as used, for a value that is consumed as a whole.
    pub fn mark_used(&self) {
        self.diagnostics.usage.mark_tree_used(self.node);
    }

    /// The keys at any depth below this value that have a value and that no reader has used.
    pub fn unused_keys(&self) -> Vec<UnusedKey<'a>> {
        let (usage, mut unused) = (&self.diagnostics.usage, Vec::new());
        let children = match &self.node.content {
            Content::Scalar(_) => Vec::new(),
            Content::List(_) => self.one_or_many(),
            Content::Map(entries) => Mapping { field: self.clone(), entries }.fields().collect(),
        };
        for field in children {
            if !usage.is_unused(self.node, field.node) {
                unused.extend(field.unused_keys());
            } else if !field.node.is_empty() && !field.name.starts_with("x-") {
                unused.push(UnusedKey { intended: usage.intended_key(self.node, field.name), field });
            }
        }
        unused
    }

    /// Whether an error has been reported anywhere in the document so far.
    pub fn has_errors(&self) -> bool {
        self.diagnostics.has_errors()
    }

    /// Reports `diagnostic` and returns `None`, for a reader that cannot produce its value.
    pub fn refuse<T>(&self, diagnostic: Diagnostic) -> Option<T> {
        self.report(diagnostic);
        None
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(&self.path, self.at(), message)
    }

    pub fn warning(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::warning(&self.path, self.at(), message)
    }

    pub fn key_error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(&self.path, self.key_at, message)
    }

    pub fn key_warning(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::warning(&self.path, self.key_at, message)
    }

    pub fn key_at(&self) -> Position {
        self.key_at
    }

    /// The value's position. A null value may have no text, so it uses the position of its key.
    fn at(&self) -> Position {
        if self.node.is_null() { self.key_at } else { self.node.at }
    }

    /// The error for a value that is not what is `wanted`.
    pub fn expected(&self, wanted: &str) -> Diagnostic {
        let found = match &self.node.content {
            Content::List(_) => "a list".to_owned(),
            Content::Map(_) => "a mapping".to_owned(),
            Content::Scalar(literal) => literal.to_string().chars().take(80).collect(),
        };
        self.error(format!("`{}` must be {wanted}, not {found}", self.name))
    }

    pub fn literal(&self) -> Option<&'a Literal> {
        match &self.node.content {
            Content::Scalar(literal) => {
                self.diagnostics.usage.mark_used(self.node);
                Some(literal)
            }
            _ => None,
        }
    }

    pub fn is_list(&self) -> bool {
        matches!(self.node.content, Content::List(_))
    }

    pub fn is_mapping(&self) -> bool {
        matches!(self.node.content, Content::Map(_))
    }

    pub fn text(&self) -> Option<&'a str> {
        match self.literal() {
            Some(literal) if literal.as_text().is_some() => literal.as_text(),
            Some(literal) if !literal.is_null() => {
                self.refuse(self.expected("text").suggest(format!("put it in quotes: \"{}\"", literal.text)))
            }
            _ => self.refuse(self.expected("text")),
        }
    }

    /// The source text of any non-null scalar. Names are read this way, because a column may be called `2024`.
    pub fn spelling(&self) -> Option<&'a str> {
        match self.literal() {
            Some(literal) if !literal.is_null() => Some(&literal.text),
            _ => self.refuse(self.expected("a name")),
        }
    }

    /// Reads one name, or a list of names.
    pub fn names(&self) -> Option<Vec<String>> {
        all(self.one_or_many().iter().map(|item| item.spelling().map(str::to_owned)))
    }

    pub fn boolean(&self) -> Option<bool> {
        match self.literal().map(|literal| &literal.scalar) {
            Some(Scalar::Boolean(value)) => Some(*value),
            _ => self.refuse(self.expected("a boolean").suggest("write true or false")),
        }
    }

    pub fn number(&self) -> Option<&'a BigDecimal> {
        let exact = self.literal().and_then(Literal::number).and_then(Number::exact);
        let help = match self.node.spelling().trim_end().ends_with('%') {
            true => "write a percentage as a fraction: 5% is 0.05",
            false => "write it without quotes, such as 10 or 0.5",
        };
        exact.or_else(|| self.refuse(self.expected("a number").suggest(help)))
    }

    pub fn non_negative(&self) -> Option<&'a BigDecimal> {
        let number = self.number()?;
        if number.is_negative() {
            return self.refuse(self.expected("zero or more").suggest(format!("write {}", number.abs())));
        }
        Some(number)
    }

    pub fn positive(&self) -> Option<&'a BigDecimal> {
        Some(self.number()?).filter(|number| number.is_positive()).or_else(|| self.refuse(self.expected("above zero")))
    }

    /// Reads any scalar, including null.
    pub fn scalar(&self) -> Option<&'a Literal> {
        self.literal().or_else(|| self.refuse(self.expected("one plain value")))
    }

    pub fn scalars(&self) -> Option<Vec<Literal>> {
        all(self.list()?.iter().map(|item| item.scalar().cloned()))
    }

    pub fn count(&self) -> Option<u64> {
        let whole = Some(self.non_negative()?).filter(|number| number.is_integer());
        whole.and_then(ToPrimitive::to_u64).or_else(|| self.refuse(self.expected("a whole number")))
    }

    pub fn choice<T: Clone>(&self, choices: &[(&str, T)]) -> Option<T> {
        let written = self.literal().map_or("", |literal| &literal.text);
        let chosen = choices.iter().find(|(name, _)| *name == written);
        chosen.map(|(_, value)| value.clone()).or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.refuse(self.expected(&format!("one of {}", names.join(", "))).suggest_among(written, &names))
        })
    }

    pub fn list(&self) -> Option<Vec<Field<'a>>> {
        let Content::List(items) = &self.node.content else {
            return self.refuse(self.expected("a list").suggest("write [a, b], or start each item with `- `"));
        };
        self.diagnostics.usage.mark_used(self.node);
        let item = |(index, node): (usize, &'a Node)| Field {
            node,
            path: format!("{}[{index}]", self.path),
            key_at: node.at,
            ..*self
        };
        Some(items.iter().enumerate().map(item).collect())
    }

    pub fn one_or_many(&self) -> Vec<Field<'a>> {
        if self.is_list() { self.list().unwrap_or_default() } else { vec![self.clone()] }
    }

    /// Reads a mapping. A null counts as an empty mapping.
    pub fn mapping(&self) -> Option<Mapping<'a>> {
        self.diagnostics.usage.mark_opened(self.node);
        match &self.node.content {
            Content::Map(entries) => Some(Mapping { field: self.clone(), entries }),
            _ if self.node.is_null() => Some(Mapping { field: self.clone(), entries: &[] }),
            _ => self.refuse(self.expected("a mapping").suggest("write {name: value}")),
        }
    }
}

pub struct UnusedKey<'a> {
    pub field: Field<'a>,
    /// The known key that this one is probably a misspelling of.
    pub intended: Option<(String, KeyRole)>,
}

#[derive(Debug, Clone)]
pub struct Mapping<'a> {
    pub field: Field<'a>,
    entries: &'a [Entry],
}

impl<'a> Mapping<'a> {
    fn child(&self, entry: &'a Entry) -> Field<'a> {
        let separator = if self.field.path.is_empty() { "" } else { "." };
        Field {
            node: &entry.value,
            path: format!("{}{separator}{}", self.field.path, entry.key),
            name: &entry.key,
            key_at: entry.at,
            diagnostics: self.field.diagnostics,
        }
    }

    pub fn fields(&self) -> impl Iterator<Item = Field<'a>> {
        self.entries.iter().map(|entry| self.child(entry))
    }

    /// The value under `key`, even if it is null.
    pub fn written(&self, key: &str) -> Option<Field<'a>> {
        self.field.diagnostics.usage.mark_wanted(self.field.node, key, KeyRole::Rule);
        let entry = self.entries.iter().find(|entry| entry.key == key)?;
        self.field.diagnostics.usage.mark_used(&entry.value);
        Some(self.child(entry))
    }

    /// Marks keys as documentation, which is used but defines no rule. `keys` is a space-separated list.
    pub fn documentation(&self, keys: &str) {
        for key in keys.split_whitespace() {
            self.written(key).iter().for_each(Field::mark_used);
            self.field.diagnostics.usage.mark_wanted(self.field.node, key, KeyRole::Documentation);
        }
    }

    /// The value under `key`. A null value counts as an absent key.
    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        self.written(key).filter(|field| !field.node.is_null())
    }

    pub fn require(&self, key: &str) -> Option<Field<'a>> {
        self.get(key).or_else(|| {
            let missing = self.field.key_error(format!("`{}` needs `{key}`", self.field.name));
            self.field.refuse(missing.suggest(format!("add `{key}` with a value")))
        })
    }

    pub fn flag(&self, key: &str, default: bool) -> bool {
        self.get(key).and_then(|field| field.boolean()).unwrap_or(default)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key)?.text().map(str::to_owned)
    }

    /// The source text of the scalar under `key`.
    pub fn spelled(&self, key: &str) -> Option<String> {
        self.get(key)?.spelling().map(str::to_owned)
    }

    /// The items of the list under `key`, or no items if the key is absent.
    pub fn items(&self, key: &str) -> Vec<Field<'a>> {
        self.get(key).and_then(|field| field.list()).unwrap_or_default()
    }

    /// The mappings in the list under `key`.
    pub fn mappings(&self, key: &str) -> Vec<Self> {
        self.items(key).iter().filter_map(Field::mapping).collect()
    }

    /// The mapping under `key`, unless it is absent.
    pub fn inner(&self, key: &str) -> Option<Self> {
        self.get(key)?.mapping()
    }

    /// Copies the non-null values under `keys` into a JSON object.
    pub fn json_of(&self, keys: &[&str]) -> crate::model::JsonMap {
        let kept = self.fields().filter(|field| keys.contains(&field.name) && !field.node.is_null());
        kept.map(|field| (field.name.to_owned(), field.node.to_json())).collect()
    }

    /// Reports each key outside `known`; `noun` is what such a key is called here.
    pub fn refuse_unknown(&self, noun: &str, known: &[&str]) {
        self.entries.iter().for_each(|entry| self.field.diagnostics.usage.mark_used(&entry.value));
        for field in self.fields().filter(|field| !known.contains(&field.name)) {
            let unknown = field.key_error(format!("`{}` has no {noun} `{}`", self.field.name, field.name));
            field.report(unknown.suggest_among(field.name, known));
        }
    }
}

/// Like collecting into an `Option`, but reads every item, so that each can report its problem.
pub fn all<T>(items: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    let read: Vec<_> = items.collect();
    read.into_iter().collect()
}
