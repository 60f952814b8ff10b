//! Counts the rows that scores are made of: those that lack a value, and those with a flaw in each column.

use indexmap::IndexMap;
use sluice_contract::model::{CellTest, Check, Dataset, Rule};
use sluice_contract::report::scores::Flaws;

use crate::bind::BoundCheck;
use crate::input::Layout;
use crate::tally::RowSet;

#[derive(Default)]
pub struct FlawedRows {
    pub incomplete: RowSet,
    /// By the column's place, with whether a check on it names failing rows only at the end.
    columns: IndexMap<usize, (RowSet, bool)>,
}

/// Where a check's failures count.
#[derive(Clone, Copy, Default)]
pub struct Blame {
    pub column: Option<usize>,
    pub is_of_completeness: bool,
}

impl FlawedRows {
    pub fn blame_for(&mut self, bound: &BoundCheck) -> Blame {
        let Some(runner) = bound.runner.as_ref().ok().filter(|_| bound.check.invalidates_rows()) else {
            return Blame::default();
        };
        let rule = &bound.check.rule;
        let column = runner.own.first().copied().filter(|_| rule.column().is_some() || rule.named_columns().len() == 1);
        column.iter().for_each(|place| {
            self.columns.entry(*place).or_default().1 |=
                matches!(rule, Rule::Distinct { .. } | Rule::Order(_) | Rule::Restatement(_))
        });
        Blame { column, is_of_completeness: requires_values(bound.check) }
    }

    pub fn of_column(&mut self, place: usize) -> &mut RowSet {
        &mut self.columns.entry(place).or_default().0
    }

    pub fn sets(&mut self, blame: Blame) -> [Option<&mut RowSet>; 2] {
        let of_column = blame.column.and_then(|place| self.columns.get_mut(&place)).map(|(rows, _)| rows);
        [of_column, blame.is_of_completeness.then_some(&mut self.incomplete)]
    }

    /// Keeps only the count of the rows before `row`, wherever no check can come back to them.
    pub fn settle(&mut self, row: u64) {
        self.incomplete.settle(row);
        self.columns.values_mut().filter(|(_, is_open)| !is_open).for_each(|(rows, _)| rows.settle(row));
    }

    pub fn count(&self, rows: u64, invalid: u64, layout: &Layout, dataset: &Dataset) -> Flaws {
        let declared = dataset.schema().into_iter().flat_map(|schema| &schema.columns);
        let declared: std::collections::HashSet<_> = declared.map(|column| column.name.as_str()).collect();
        let counted = layout.columns.iter().enumerate().filter_map(|(place, heading)| {
            let flawed = self.columns.get(&place).map(|(rows, _)| rows.count());
            Some((heading.name.clone(), flawed.or(declared.contains(heading.name.as_str()).then_some(0))?))
        });
        Flaws { rows, invalid, incomplete: self.incomplete.count(), by_column: counted.collect() }
    }
}

fn requires_values(check: &Check) -> bool {
    match &check.rule {
        Rule::Cell { test, .. } => matches!(**test, CellTest::Always),
        other => matches!(other, Rule::Complete(_)),
    }
}
