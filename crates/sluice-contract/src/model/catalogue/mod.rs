//! The step methods: what each takes and does, and the rule that it lowers to.
//!
//! A new method is one entry in one of the families below. The check reference, the JSON Schema for editors and a test
//! of the method's example are all generated from that entry.

mod aggregates;
mod comparisons;
mod definition;
mod documents;
mod expected_aggregates;
mod expected_values;
mod feed;
mod metrics;
pub mod parameters;
pub mod reference;
mod rows;
mod table;
mod values;

use std::sync::Arc;

use super::document::field::Mapping;
use super::{CellTest, NullPolicy, Rule};

pub use aggregates::time_zone;
pub use definition::Definition;
pub use values::read_regex;

type Lower = fn(&Mapping) -> Option<Lowered>;

pub struct Method {
    pub name: &'static str,
    /// What must hold, in one sentence.
    pub summary: &'static str,
    pub required: &'static [&'static str],
    /// The optional arguments, in addition to those that every step takes.
    pub optional: &'static [&'static str],
    /// How the method treats nulls, as the check reference words it.
    pub nulls: &'static str,
    pub dimension: &'static str,
    /// Example arguments, and how many test units fail with them on [`reference::SAMPLE`].
    pub example: (&'static str, u64),
    /// Builds the rule from a step's arguments. It reports every problem in them before it returns `None`.
    pub lower: Lower,
}

/// The default values of the fields that a method's entry leaves out.
const METHOD_DEFAULTS: Method = Method {
    name: "",
    summary: "",
    required: &[],
    optional: &[],
    nulls: "",
    dimension: "validity",
    example: ("", 0),
    lower: |_| None,
};

const NULLS_FOLLOW_NA_PASS: &str = "Fail, unless `na_pass` is true.";
const NULLS_EXCLUDED: &str = "Are left out.";
const NULLS_IRRELEVANT: &str = "Have no bearing.";

/// Each category with its methods.
pub const FAMILIES: [(&str, &[Method]); 10] = [
    ("comparison", comparisons::METHODS),
    ("value", values::METHODS),
    ("row", rows::METHODS),
    ("document", documents::METHODS),
    ("table", table::METHODS),
    ("aggregate", aggregates::METHODS),
    ("metric", metrics::METHODS),
    ("feed", feed::METHODS),
    ("row expectation", expected_values::METHODS),
    ("aggregate expectation", expected_aggregates::METHODS),
];

pub enum Lowered {
    Once(Rule),
    /// One rule for each name under `columns`.
    PerColumn(Box<dyn Fn(String) -> Rule>),
}

impl Method {
    pub fn arguments(&self) -> impl Iterator<Item = &'static str> {
        self.required.iter().chain(self.optional).copied()
    }

    pub fn is_expectation(&self) -> bool {
        self.name.starts_with("expect_")
    }
}

pub fn methods() -> impl Iterator<Item = &'static Method> + Clone {
    FAMILIES.into_iter().flat_map(|(_, methods)| methods)
}

pub fn find(name: &str) -> Option<&'static Method> {
    methods().find(|method| method.name == name)
}

fn per_column(rule: impl Fn(String) -> Rule + 'static) -> Option<Lowered> {
    Some(Lowered::PerColumn(Box::new(rule)))
}

/// Builds a cell rule for each column. `null` says whether nulls pass. Absent keys and NaN are treated like null,
/// unless the step sets `absent_pass` or `nan_pass`.
fn each_cell(arguments: &Mapping, test: Option<CellTest>, null: bool) -> Option<Lowered> {
    let nulls = NullPolicy { null, absent: arguments.flag("absent_pass", null), nan: arguments.flag("nan_pass", null) };
    let test = Arc::new(test?);
    per_column(move |column| Rule::Cell { column, test: test.clone(), nulls })
}

/// Builds a cell rule for each column, in which nulls pass only if the step sets `na_pass`.
fn by_na_pass(arguments: &Mapping, test: Option<CellTest>) -> Option<Lowered> {
    each_cell(arguments, test, arguments.flag("na_pass", false))
}
