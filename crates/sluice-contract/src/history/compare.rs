//! Says in plain words how a delivery differs from its baseline.

use std::collections::HashSet;

use super::baseline::Baseline;
use super::categories;
use super::date_parts::{self, DatePart};
use super::figure::Figure;
use super::profile::{ColumnProfile, ProfiledDelivery};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Anomaly {
    /// It is `None` for a figure of the whole batch.
    pub column: Option<String>,
    /// It is `None` for a finding about particular values.
    pub figure: Option<Figure>,
    pub message: String,
    pub reveals_values: bool,
}

/// For each column, returns at most one anomaly about its nulls and one about its values, since one fault moves several
/// figures.
pub fn anomalies(baseline: &Baseline) -> Vec<Anomaly> {
    let of_batch = Figure::OF_BATCH.into_iter().filter_map(|figure| outside_its_range(figure, None, baseline));
    let columns = baseline.today.profile.columns.iter().filter(|(name, _)| baseline.rule.covers(name));
    let columns: Vec<_> = columns.map(|(name, column)| (name.as_str(), column)).collect();
    let repeated = repeated_columns(&columns, baseline);
    let of_column = |(name, column): &(&str, &ColumnProfile)| {
        let anomaly = |ending: String, reveals_values| Anomaly {
            column: Some((*name).to_owned()),
            figure: None,
            message: format!("`{name}` {ending}"),
            reveals_values,
        };
        let source = repeated.iter().find(|(repeated, _)| repeated == name).map(|(_, source)| &source.partition);
        if let Some(partition) = source {
            return [Some(anomaly(format!("has exactly the values of the partition {partition}"), false)), None];
        }
        let of_values = match date_parts::compare(name, column, baseline) {
            Some(DatePart::Matches) => None,
            Some(DatePart::Differs(ending)) => Some(anomaly(ending, false)),
            None => {
                let mut figures = column.figures.keys().filter(|figure| **figure != Figure::Nulls);
                let of_figure = figures.find_map(|figure| outside_its_range(*figure, Some(name), baseline));
                of_figure.or_else(|| categories::change_in(name, column, baseline).map(|ending| anomaly(ending, true)))
            }
        };
        [outside_its_range(Figure::Nulls, Some(name), baseline), of_values]
    };
    of_batch.chain(columns.iter().flat_map(of_column).flatten()).collect()
}

fn outside_its_range(figure: Figure, column: Option<&str>, baseline: &Baseline) -> Option<Anomaly> {
    let name = column.unwrap_or_default();
    let value = figure.of(baseline.today, name)?;
    let usual = baseline.usual_range(figure, name).filter(|usual| !usual.contains(value))?;
    let (mut low, mut high) = usual.range.into_inner();
    if matches!(figure, Figure::Rows | Figure::Distinct | Figure::LatestDate) {
        (low, high) = (low.ceil(), high.floor().max(low.ceil()));
    }
    let [value, low, high] = [value, low, high].map(|number| figure.show(number));
    let usual =
        if low == high { format!("it is usually {low}") } else { format!("the usual range is {low} to {high}") };
    let place = column.map(|name| format!("in `{name}`, ")).unwrap_or_default();
    Some(Anomaly {
        column: column.map(str::to_owned),
        figure: Some(figure),
        message: format!("{place}{} is {value}, and {usual}", figure.title()),
        reveals_values: figure.reveals_values(),
    })
}

/// Finds the columns that are always different, and now have the same values as in an earlier delivery. One column may
/// match a distant delivery by chance, so only the last delivery can be matched by some of them.
fn repeated_columns<'a>(
    columns: &[(&'a str, &ColumnProfile)],
    baseline: &Baseline<'a>,
) -> Vec<(&'a str, &'a ProfiledDelivery)> {
    const MIN_DISTINCT: f64 = 3.0;
    let is_varied = |column: &ColumnProfile| column.digest.is_some() && column.distinct() >= MIN_DISTINCT;
    let is_always_different = |name: &str| {
        let earlier = baseline.with_values(name);
        let digests: Vec<_> = earlier.iter().filter(|(_, column)| is_varied(column)).map(|(_, it)| it.digest).collect();
        digests.len() >= baseline.rule.min_history && digests.iter().collect::<HashSet<_>>().len() == digests.len()
    };
    let changing: Vec<_> =
        columns.iter().filter(|(name, column)| is_varied(column) && is_always_different(name)).collect();
    let mut copies = baseline.earlier.iter().rev().enumerate().map(|(age, earlier)| {
        let matches = |(name, column): &&&(&'a str, &ColumnProfile)| {
            earlier.profile.columns.get(*name).is_some_and(|before| before.digest == column.digest)
        };
        let same: Vec<_> = changing.iter().filter(matches).map(|(name, _)| (*name, *earlier)).collect();
        if age == 0 || same.len() == changing.len() { same } else { Vec::new() }
    });
    copies.find(|same| !same.is_empty()).unwrap_or_default()
}
