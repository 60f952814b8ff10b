//! Counts the rows from which scores are computed: those missing a required value, and those with an error in each
//! column.

use indexmap::IndexMap;
use sluice_contract::model::{CellTest, Check, Dataset, Rule};
use sluice_contract::report::scores::ScoreCounts;

use crate::bind::BoundCheck;
use crate::input::Layout;
use crate::tally::RowSet;

#[derive(Default)]
pub struct ScoreRows {
    pub incomplete: RowSet,
    /// The failing rows by column index. The flag is true if a check on the column may report failing rows only at the
    /// end of the pass.
    columns: IndexMap<usize, (RowSet, bool)>,
}

/// The scores that a check's failures count against.
#[derive(Clone, Copy, Default)]
pub struct ScoreAttribution {
    pub column: Option<usize>,
    pub affects_completeness: bool,
}

impl ScoreRows {
    /// Returns the scores that the check's failures count against, and starts tracking its column.
    pub fn attribution_for(&mut self, bound: &BoundCheck) -> ScoreAttribution {
        let Some(evaluator) = bound.evaluator.as_ref().ok().filter(|_| bound.check.invalidates_rows()) else {
            return ScoreAttribution::default();
        };
        let rule = &bound.check.rule;
        let column = evaluator
            .rule_columns
            .first()
            .copied()
            .filter(|_| rule.column().is_some() || rule.named_columns().len() == 1);
        column.iter().for_each(|index| {
            self.columns.entry(*index).or_default().1 |= matches!(
                rule,
                Rule::Distinct { .. } | Rule::Order(_) | Rule::Outliers(_) | Rule::Restatement(_) | Rule::Change(_)
            )
        });
        ScoreAttribution { column, affects_completeness: requires_values(bound.check) }
    }

    pub fn of_column(&mut self, index: usize) -> &mut RowSet {
        &mut self.columns.entry(index).or_default().0
    }

    /// Returns the row sets to which a check with this attribution adds its failing rows.
    pub fn sets(&mut self, attribution: ScoreAttribution) -> [Option<&mut RowSet>; 2] {
        let of_column = attribution.column.and_then(|index| self.columns.get_mut(&index)).map(|(rows, _)| rows);
        [of_column, attribution.affects_completeness.then_some(&mut self.incomplete)]
    }

    /// Replaces the rows before `row` with their count, in every set to which no check can still add such a row.
    pub fn compact_before(&mut self, row: u64) {
        self.incomplete.compact_before(row);
        self.columns.values_mut().filter(|(_, is_open)| !is_open).for_each(|(rows, _)| rows.compact_before(row));
    }

    pub fn count(&self, rows: u64, invalid: u64, layout: &Layout, dataset: &Dataset) -> ScoreCounts {
        let declared = dataset.schema().into_iter().flat_map(|schema| &schema.columns);
        let declared: std::collections::HashSet<_> = declared.map(|column| column.name.as_str()).collect();
        let counted = layout.columns.iter().enumerate().filter_map(|(index, heading)| {
            let failed = self.columns.get(&index).map(|(rows, _)| rows.count());
            Some((heading.name.clone(), failed.or(declared.contains(heading.name.as_str()).then_some(0))?))
        });
        ScoreCounts { rows, invalid, incomplete: self.incomplete.count(), by_column: counted.collect() }
    }
}

fn requires_values(check: &Check) -> bool {
    match &check.rule {
        Rule::Cell { test, .. } => matches!(**test, CellTest::Always),
        other => matches!(other, Rule::Complete(_)),
    }
}
