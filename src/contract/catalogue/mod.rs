//! The step methods: what each takes, and the rule that it lowers to.
//!
//! A new method is one entry in one of the families below.

mod aggregates;
mod comparisons;
mod rows;
mod table;
mod values;

use std::sync::Arc;

pub(super) use aggregates::time_zone;

use super::field::Mapping;
use super::{CellTest, Rule};

pub struct Method {
    pub name: &'static str,
    /// Beside those that every step takes.
    pub arguments: &'static [&'static str],
    pub dimension: &'static str,
    /// Reports every problem of the arguments before it gives up.
    pub lower: fn(&Mapping) -> Option<Lowered>,
}

pub enum Lowered {
    Once(Rule),
    /// One rule for each name under `columns`.
    PerColumn(Box<dyn Fn(String) -> Rule>),
}

impl Method {
    pub fn takes_columns(&self) -> bool {
        self.arguments.contains(&"columns")
    }
}

pub fn methods() -> impl Iterator<Item = &'static Method> + Clone {
    [comparisons::METHODS, values::METHODS, rows::METHODS, table::METHODS, aggregates::METHODS].into_iter().flatten()
}

pub fn find(name: &str) -> Option<&'static Method> {
    methods().find(|method| method.name == name)
}

fn per_column(rule: impl Fn(String) -> Rule + 'static) -> Option<Lowered> {
    Some(Lowered::PerColumn(Box::new(rule)))
}

fn each_cell(test: CellTest, nulls_pass: bool) -> Option<Lowered> {
    let test = Arc::new(test);
    per_column(move |column| Rule::Cell { column, test: test.clone(), nulls_pass })
}

/// Lowers a cell test whose nulls follow `na_pass`.
fn by_na_pass(arguments: &Mapping, test: Option<CellTest>) -> Option<Lowered> {
    let nulls_pass = arguments.flag("na_pass", false);
    each_cell(test?, nulls_pass)
}
