//! Reads `targets`, the minimum scores that a report must reach. The key names are PyCharter's.

use bigdecimal::BigDecimal;

use crate::model::document::field::{Field, Mapping};
use crate::model::rules::target::{ScoreName, Target};
use crate::model::{Check, Origin, Rule};

pub fn read(targets: &Mapping) -> Vec<Check> {
    const KEYS: [&str; 5] =
        ["min_overall_score", "min_accuracy", "max_violation_rate", "min_completeness", "field_thresholds"];
    targets.refuse_unknown("target", &KEYS);
    let of_batch = targets.fields().filter_map(|field| {
        let (score, least) = match field.name {
            "min_overall_score" => (ScoreName::Overall, Target::read_minimum(&field)?),
            "min_accuracy" => (ScoreName::Accuracy, percentage(&field)?),
            "max_violation_rate" => (ScoreName::Accuracy, BigDecimal::from(100) - percentage(&field)?),
            "min_completeness" => (ScoreName::Completeness, percentage(&field)?),
            _ => return None,
        };
        Some(check(field.name.to_owned(), Target { score, least }, &field))
    });
    let columns = targets.inner("field_thresholds");
    let of_columns = columns.iter().flat_map(Mapping::fields).filter_map(|column| {
        let keys = column.mapping()?;
        keys.refuse_unknown("key", &["min_score"]);
        let field = keys.require("min_score")?;
        let target = Target { score: ScoreName::Column(column.name.to_owned()), least: Target::read_minimum(&field)? };
        Some(check(format!("min_score:{}", column.name), target, &field))
    });
    of_batch.chain(of_columns).collect()
}

/// Reads a target as a percentage. A value up to 1 is a fraction, and a larger one is already a percentage.
fn percentage(field: &Field) -> Option<BigDecimal> {
    Target::read_minimum(field).map(|value| if value <= 1 { value * 100 } else { value })
}

fn check(id: String, target: Target, field: &Field) -> Check {
    Check::plain(id, field.name, Rule::Target(target), Origin::Step, field.path.clone(), field.key_at())
}
