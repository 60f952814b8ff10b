//! The arguments of one expectation or dbt test. A problem in them is returned, so that it need not cost the whole file.

use std::cell::RefCell;

use bigdecimal::{BigDecimal, ToPrimitive};
use indexmap::{IndexMap, IndexSet};

use crate::model::document::node::{Content, Node};
use crate::model::sql::SqlProblem;
use crate::model::{Literal, Number, Scalar};

/// Why an expectation or a test was not translated.
#[derive(Debug)]
pub enum Problem {
    /// Its own tool refuses it too.
    Invalid(String),
    /// Its own tool may run it, and Sluice cannot.
    Unsupported(String),
}

pub type Translated<T> = Result<T, Problem>;

pub fn invalid<T>(message: impl Into<String>) -> Translated<T> {
    Err(Problem::Invalid(message.into()))
}

pub fn unsupported<T>(message: impl Into<String>) -> Translated<T> {
    Err(Problem::Unsupported(message.into()))
}

impl Problem {
    pub fn message(&self) -> &str {
        let (Self::Invalid(message) | Self::Unsupported(message)) = self;
        message
    }
}

impl From<String> for Problem {
    fn from(message: String) -> Self {
        Self::Unsupported(message)
    }
}

impl From<SqlProblem> for Problem {
    fn from(problem: SqlProblem) -> Self {
        Self::Unsupported(problem.message)
    }
}

pub struct Arguments<'a> {
    pub values: IndexMap<&'a str, &'a Node>,
    /// Every key that was looked up, so that the others can be reported.
    known: RefCell<IndexSet<&'static str>>,
}

impl<'a> Arguments<'a> {
    /// Of two entries with the same key, the first counts.
    pub fn new(entries: impl IntoIterator<Item = (&'a str, &'a Node)>) -> Self {
        let mut values = IndexMap::new();
        entries.into_iter().for_each(|(key, value)| _ = values.entry(key).or_insert(value));
        Self { values, known: RefCell::default() }
    }

    /// Returns the value, unless it is absent or null.
    pub fn get(&self, key: &'static str) -> Option<&'a Node> {
        self.known.borrow_mut().insert(key);
        self.values.get(key).copied().filter(|value| !value.is_null())
    }

    /// Accepts keys that have no bearing on a result.
    pub fn ignore(&self, keys: &[&'static str]) {
        self.known.borrow_mut().extend(keys);
    }

    pub fn known_keys(&self) -> Vec<&'static str> {
        self.known.borrow().iter().copied().collect()
    }

    /// The keys that were neither looked up nor ignored.
    pub fn unknown_keys(&self) -> Vec<&'a str> {
        self.values.keys().copied().filter(|key| !self.known.borrow().contains(key)).collect()
    }

    pub fn require(&self, key: &'static str) -> Translated<&'a Node> {
        required(key, self.get(key))
    }

    pub fn literal(&self, key: &'static str) -> Translated<Option<&'a Literal>> {
        self.get(key).map(|value| literal_in(key, value)).transpose()
    }

    pub fn optional_text(&self, key: &'static str) -> Translated<Option<&'a str>> {
        Ok(self.literal(key)?.map(|literal| literal.text.as_str()))
    }

    pub fn text(&self, key: &'static str) -> Translated<&'a str> {
        required(key, self.optional_text(key)?)
    }

    pub fn flag(&self, key: &'static str, default: bool) -> Translated<bool> {
        match self.literal(key)?.map(|literal| &literal.scalar) {
            None => Ok(default),
            Some(Scalar::Boolean(value)) => Ok(*value),
            Some(_) => invalid(format!("`{key}` must be true or false")),
        }
    }

    /// Reads a number, which may be in quotes.
    pub fn optional_number(&self, key: &'static str) -> Translated<Option<BigDecimal>> {
        let number = |literal| number_in(literal).map_or_else(|| invalid(format!("`{key}` must be a number")), Ok);
        self.literal(key)?.map(number).transpose()
    }

    pub fn number(&self, key: &'static str) -> Translated<BigDecimal> {
        required(key, self.optional_number(key)?)
    }

    pub fn count(&self, key: &'static str) -> Translated<Option<u64>> {
        let whole = |number: BigDecimal| match number.to_u64().filter(|_| number.is_integer()) {
            Some(count) => Ok(count),
            None => invalid(format!("`{key}` must be a whole number, zero or more")),
        };
        self.optional_number(key)?.map(whole).transpose()
    }

    /// Returns the value of the chosen word. The first word is the default.
    pub fn choice<T: Copy>(&self, key: &'static str, choices: &[(&str, T)]) -> Translated<T> {
        let word = self.optional_text(key)?.unwrap_or(choices[0].0);
        let words = || choices.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", ");
        let chosen = choices.iter().find(|(known, _)| *known == word);
        chosen.map_or_else(|| invalid(format!("`{key}` must be one of {}", words())), |(_, value)| Ok(*value))
    }

    pub fn literals(&self, key: &'static str) -> Translated<Vec<&'a Literal>> {
        literals_in(key, self.require(key)?)
    }

    /// Reads a list of texts that must not be empty.
    pub fn texts(&self, key: &'static str) -> Translated<Vec<String>> {
        let texts: Vec<_> = self.literals(key)?.into_iter().map(|literal| literal.text.clone()).collect();
        if texts.is_empty() { invalid(format!("`{key}` is empty")) } else { Ok(texts) }
    }

    /// Reads a list of lists with two values each.
    pub fn pairs(&self, key: &'static str) -> Translated<Vec<[&'a Literal; 2]>> {
        pairs_in(key, self.require(key)?)
    }
}

pub fn required<T>(key: &str, value: Option<T>) -> Translated<T> {
    value.map_or_else(|| invalid(format!("`{key}` is missing")), Ok)
}

pub fn number_in(literal: &Literal) -> Option<BigDecimal> {
    literal.number().cloned().or_else(|| Number::parse(literal.text.trim()))?.exact().cloned()
}

pub fn literal_in<'a>(key: &str, node: &'a Node) -> Translated<&'a Literal> {
    match &node.content {
        Content::Scalar(literal) => Ok(literal),
        _ => invalid(format!("`{key}` has a list or a mapping in place of a plain value")),
    }
}

fn list_in<'a>(key: &str, node: &'a Node) -> Translated<&'a [Node]> {
    if let Content::List(items) = &node.content { Ok(items) } else { invalid(format!("`{key}` must be a list")) }
}

pub fn literals_in<'a>(key: &str, node: &'a Node) -> Translated<Vec<&'a Literal>> {
    list_in(key, node)?.iter().map(|item| literal_in(key, item)).collect()
}

pub fn pairs_in<'a>(key: &str, node: &'a Node) -> Translated<Vec<[&'a Literal; 2]>> {
    let pair = |item| literals_in(key, item)?.try_into().or_else(|_| invalid(format!("`{key}` must list pairs")));
    list_in(key, node)?.iter().map(pair).collect()
}
