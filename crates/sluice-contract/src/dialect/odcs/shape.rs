//! Checks a document against a table of what each mapping may contain, and reports every difference.

use crate::model::document::field::{Field, Mapping};
use crate::model::{Scalar, closest};

#[derive(Clone, Copy)]
pub enum Shape {
    Any,
    Text,
    Flag,
    Integer,
    Count,
    Number,
    Positive,
    /// A scalar, which is neither a list nor a mapping.
    Single,
    /// One of the given names, which are separated by spaces.
    OneOf(&'static str),
    List(&'static Shape),
    Map(&'static Keys),
    /// A value that the given function checks, because its shape depends on its content.
    By(fn(&Checker, &Field)),
}

/// Groups of space-separated key names, each group with its shape. A name that ends in `!` is required.
pub type Keys = [(&'static str, Shape)];

pub struct Checker {
    /// Whether version 3.0 applies, which allows unknown keys in most mappings and has some forms of its own.
    pub allows_v30: bool,
}

impl Checker {
    pub fn check(&self, field: &Field, shape: Shape) {
        let require = |holds: bool, wanted: &str| _ = holds || field.refuse::<()>(field.expected(wanted)).is_some();
        match shape {
            Shape::Any => {}
            Shape::Text => _ = field.text(),
            Shape::Flag => _ = field.boolean(),
            Shape::Integer => require(field.number().is_none_or(|number| number.is_integer()), "a whole number"),
            Shape::Count => _ = field.count(),
            Shape::Number => _ = field.number(),
            Shape::Positive => _ = field.positive(),
            Shape::Single => _ = field.scalar(),
            Shape::OneOf(names) => {
                _ = field.choice(&names.split_whitespace().map(|name| (name, ())).collect::<Vec<_>>())
            }
            Shape::List(item) => field.list().iter().flatten().for_each(|field| self.check(field, *item)),
            Shape::Map(keys) => mapping(field).iter().for_each(|mapping| self.keys(mapping, &[keys], self.allows_v30)),
            Shape::By(check) => check(self, field),
        }
    }

    /// Checks a mapping's keys against `tables`. If `is_open` is true, an unknown key is only a warning.
    pub fn keys(&self, mapping: &Mapping, tables: &[&Keys], is_open: bool) {
        let listed = tables
            .iter()
            .copied()
            .flatten()
            .flat_map(|(names, shape)| names.split_whitespace().map(move |name| (name, *shape)));
        let known: Vec<_> =
            listed.map(|(name, shape)| (name.trim_end_matches('!'), name.ends_with('!'), shape)).collect();
        for (name, ..) in known.iter().filter(|(name, is_required, _)| *is_required && mapping.written(name).is_none())
        {
            mapping.require(name);
        }
        for field in mapping.fields() {
            if let Some((.., shape)) = known.iter().find(|(name, ..)| *name == field.name) {
                self.check(&field, *shape);
                continue;
            }
            let message = format!("`{}` has no key `{}` here", mapping.field.name, field.name);
            let unknown = if is_open { field.key_warning(message) } else { field.key_error(message) };
            field.report(match closest(field.name, known.iter().map(|(name, ..)| *name)) {
                Some(meant) => unknown.suggest(format!("did you mean `{meant}`?")),
                None => unknown.suggest("keys of your own go under `customProperties`"),
            });
        }
    }
}

/// Requires a mapping. Unlike `Field::mapping` it rejects null, which the standard does not accept as an empty mapping.
pub fn mapping<'a>(field: &Field<'a>) -> Option<Mapping<'a>> {
    if field.is_mapping() { field.mapping() } else { field.refuse(field.expected("a mapping")) }
}

pub fn is_text(field: &Field) -> bool {
    field.literal().is_some_and(|literal| literal.as_text().is_some())
}

pub fn is_flag(field: &Field) -> bool {
    field.literal().is_some_and(|literal| matches!(literal.scalar, Scalar::Boolean(_)))
}

pub fn require_distinct_items(field: &Field) {
    let (items, mut seen) = (field.one_or_many(), std::collections::HashSet::new());
    if items.is_empty() {
        field.report(field.error(format!("`{}` is empty", field.name)));
    }
    for item in items {
        let mut value = item.node.to_json();
        value.sort_all_objects();
        if !seen.insert(value.to_string()) {
            item.report(item.error(format!("`{}` has this item twice", field.name)).suggest("remove one"));
        }
    }
}
