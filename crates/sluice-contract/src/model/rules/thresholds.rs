//! How many failures it takes to reach a level.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::document::field::Field;
use crate::model::{Scalar, nearest_f64};

/// How serious a check's failures are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Warning,
    Error,
    Critical,
}

impl Level {
    pub const NAMED: [(&str, Self); 3] =
        [("warning", Self::Warning), ("error", Self::Error), ("critical", Self::Critical)];
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Warning => "warning",
            Self::Error => "error",
            Self::Critical => "critical",
        })
    }
}

/// Below 1 a share of the units; from 1 up a count of them.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(example = 0.1)]
pub struct Threshold(pub f64);

impl Threshold {
    pub fn in_words(self) -> String {
        if self.0 < 1.0 { format!("{}%", (self.0 * 1e10).round() / 1e8) } else { self.0.round_ties_even().to_string() }
    }

    fn is_reached(self, failed: u64, units: u64) -> bool {
        if self.0 < 1.0 { failed as f64 / units as f64 >= self.0 } else { failed as f64 >= self.0.round_ties_even() }
    }

    fn read(field: &Field) -> Option<Self> {
        if let Some(Scalar::Boolean(on)) = field.literal().map(|literal| &literal.scalar) {
            return on.then_some(Self(1.0));
        }
        let value = nearest_f64(field.non_negative()?);
        if value == 0.0 {
            let always = field.warning("a threshold of 0 is reached even when nothing fails");
            field.report(always.suggest("write 1 for \"from the first failure\", or leave the level out"));
        }
        Some(Self(value.min(u64::MAX as f64)))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Thresholds {
    pub warning: Option<Threshold>,
    pub error: Option<Threshold>,
    pub critical: Option<Threshold>,
}

impl Thresholds {
    pub fn levels(&self) -> [(Level, Option<Threshold>); 3] {
        [(Level::Warning, self.warning), (Level::Error, self.error), (Level::Critical, self.critical)]
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The highest level reached. Each threshold is evaluated independently, so they need not be in ascending order.
    pub fn level(&self, failed: u64, units: u64) -> Option<Level> {
        let reached = |threshold: Threshold| units > 0 && threshold.is_reached(failed, units);
        self.levels().into_iter().filter(|(_, threshold)| threshold.is_some_and(reached)).map(|(level, _)| level).max()
    }

    /// If only one level is set and the first failure reaches it, returns that level. Such thresholds are equivalent to
    /// a severity.
    pub fn first_failure_level(&self) -> Option<Level> {
        let set: Vec<_> =
            self.levels().into_iter().filter_map(|(level, threshold)| Some((level, threshold?))).collect();
        set.first().filter(|(_, threshold)| set.len() == 1 && *threshold == Threshold(1.0)).map(|(level, _)| *level)
    }

    /// Reads a mapping of levels, a list of up to three, or the warning level alone.
    pub fn read(field: &Field) -> Self {
        let [warning, error, critical] = if field.is_mapping() {
            Self::named_levels(field)
        } else {
            let mut listed = field.one_or_many().into_iter();
            let levels = [listed.next(), listed.next(), listed.next()];
            if let Some(extra) = listed.next() {
                extra.report(extra.error("there are three levels").suggest("write [warning, error, critical]"));
            }
            levels
        }
        .map(|level| Threshold::read(&level.filter(|level| !level.node.is_null())?));
        Self { warning, error, critical }
    }

    fn named_levels<'a>(field: &Field<'a>) -> [Option<Field<'a>>; 3] {
        let names = Level::NAMED.map(|(name, _)| name);
        let Some(levels) = field.mapping() else { return Default::default() };
        for unknown in levels.fields().filter(|level| !names.contains(&level.name)) {
            let meant =
                names.into_iter().find(|name| unknown.name.get(..3).is_some_and(|start| name.starts_with(start)));
            let problem = unknown.key_error(format!("`{}` is not a level", unknown.name));
            unknown.report(problem.suggest_among(meant.unwrap_or(unknown.name), &names));
        }
        names.map(|name| levels.get(name))
    }
}

impl fmt::Display for Thresholds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [warning, error, critical] =
            self.levels().map(|(_, threshold)| threshold.map_or_else(|| "None".to_owned(), |set| set.0.to_string()));
        write!(f, "W: {warning} / E: {error} / C: {critical}")
    }
}
