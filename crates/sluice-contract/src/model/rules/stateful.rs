//! The rules that need more than the batch: another table, or what the feed has delivered before.

use std::collections::BTreeMap;
use std::fmt;

use bigdecimal::BigDecimal;
use chrono::NaiveDate;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::calendar::Calendar;
use crate::model::digest_of;
use crate::model::sql::SqlCondition;

/// The id of the check that compares a delivery's format profile with that of the last accepted delivery.
pub const FORMAT_DRIFT: &str = "format_drift";

/// The table that a check refers to.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum ReferenceName {
    /// Another dataset of the same contract; or else a stored reference; or else another contract.
    Plain(String),
    /// That feed's last accepted batch.
    Feed {
        contract: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        dataset: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        version: Option<String>,
    },
}

impl fmt::Display for ReferenceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(name) | Self::Feed { contract: name, dataset: None, .. } => f.write_str(name),
            Self::Feed { contract, dataset: Some(dataset), .. } => write!(f, "{contract}.{dataset}"),
        }
    }
}

/// Each row's key is in another table.
#[derive(Debug, Clone)]
pub struct ForeignKey {
    pub columns: Vec<String>,
    /// The table to look the key up in, or `None` for the batch itself.
    pub reference: Option<ReferenceName>,
    /// The other table's columns, as many as `columns`.
    pub targets: Vec<String>,
    /// Whether a key that contains a null passes.
    pub nulls_pass: bool,
}

impl fmt::Display for ForeignKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = self.reference.as_ref().map_or_else(|| "this batch".to_owned(), ToString::to_string);
        let nulls = if self.nulls_pass { ", or is null" } else { "" };
        write!(f, "{} is in {table} ({}){nulls}", self.columns.join(", "), self.targets.join(", "))
    }
}

/// Once a key's value is final, it may change only in a row that declares a restatement.
#[derive(Debug, Clone)]
pub struct Restatement {
    pub key: Vec<String>,
    pub column: String,
    /// The condition under which a row's value is final. Without it, every value is final.
    pub final_when: Option<SqlCondition>,
    pub restated_when: Option<SqlCondition>,
}

impl Restatement {
    /// The id of this rule's value history. It depends only on the key and the column, so the history survives any
    /// other change to the step. The id is stored, so the way it is computed must not change.
    pub fn memory(&self) -> String {
        digest_of(serde_json::json!([self.key, self.column]).to_string().as_bytes())
    }

    pub fn stored_columns(&self) -> Vec<&String> {
        self.key.iter().chain([&self.column]).collect()
    }
}

impl fmt::Display for Restatement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} of each {} does not change", self.column, self.key.join(", "))?;
        self.final_when.iter().try_for_each(|condition| write!(f, " once {}", condition.text))?;
        self.restated_when.iter().try_for_each(|condition| write!(f, ", unless {}", condition.text))
    }
}

/// Compares each row's value with the one that its key had in the partitions before.
#[derive(Debug, Clone)]
pub struct ValueChange {
    pub key: Vec<String>,
    pub column: String,
    /// The largest move, as a share of the earlier value.
    pub max_change: Option<BigDecimal>,
    /// For how many partitions in a row, this one included, a value may be the same.
    pub max_unchanged: Option<usize>,
}

impl ValueChange {
    pub const MAX_UNCHANGED: usize = 100;

    /// The id under which each delivery's values are stored. The way it is computed must not change.
    pub fn memory(&self) -> String {
        digest_of(serde_json::json!(["snapshot", self.key, self.column]).to_string().as_bytes())
    }

    pub fn stored_columns(&self) -> Vec<&String> {
        self.key.iter().chain([&self.column]).collect()
    }

    /// How many earlier partitions the rule looks at.
    pub fn depth(&self) -> usize {
        self.max_unchanged.unwrap_or(1)
    }
}

impl fmt::Display for ValueChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = |share: &BigDecimal| (share * BigDecimal::from(100)).normalized().to_plain_string();
        let moves =
            self.max_change.as_ref().map(|most| format!("moves by at most {}% between partitions", percent(most)));
        let stands = self.max_unchanged.map(|most| format!("stands still for at most {most} partitions"));
        let limits: Vec<_> = moves.into_iter().chain(stands).collect();
        write!(f, "the {} of each {} {}", self.column, self.key.join(", "), limits.join(" and "))
    }
}

/// Compares a delivery's profile with those of the last `window` partitions.
#[derive(Debug, Clone, PartialEq)]
pub struct LikeHistory {
    /// `None` means all.
    pub columns: Option<Vec<String>>,
    pub window: usize,
    pub min_history: usize,
    /// The bounds are this many times narrower than by default.
    pub sensitivity: f64,
}

impl LikeHistory {
    /// The name of the step, and the kind of the notices that a contract without it gets.
    pub const METHOD: &str = "like_history";
    pub const DEFAULT: Self = Self { columns: None, window: 60, min_history: 7, sensitivity: 1.0 };

    pub fn covers(&self, column: &str) -> bool {
        self.columns.as_ref().is_none_or(|names| names.iter().any(|name| name == column))
    }
}

impl fmt::Display for LikeHistory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the batch is like the last {} deliveries", self.window)?;
        self.columns.iter().try_for_each(|names| write!(f, " in {}", names.join(", ")))?;
        if self.min_history != Self::DEFAULT.min_history {
            write!(f, ", once there are {}", self.min_history)?;
        }
        if self.sensitivity != Self::DEFAULT.sensitivity {
            write!(f, ", at a sensitivity of {}", self.sensitivity)?;
        }
        Ok(())
    }
}

/// A rule that compares the batch, as it was sent, with the feed's earlier deliveries.
#[derive(Debug, Clone)]
pub enum FeedRule {
    Volume(Box<Volume>),
    LikeHistory(LikeHistory),
    NotResent,
    SameFormat,
}

impl fmt::Display for FeedRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Volume(volume) => {
                let [low, high] = volume.ratio.each_ref().map(BigDecimal::to_plain_string);
                write!(
                    f,
                    "the row count is {low} to {high} times the median of the last {} deliveries",
                    volume.window
                )?;
                let others = [("at a month-end", &volume.month_end), ("at a quarter-end", &volume.quarter_end)];
                let others = others.into_iter().filter_map(|(when, ratio)| Some((when.to_owned(), ratio.as_ref()?)));
                let mut others = others.chain(volume.dates.iter().map(|(day, ratio)| (format!("on {day}"), ratio)));
                others.try_for_each(|(when, [low, high])| {
                    write!(f, ", {} to {} {when}", low.to_plain_string(), high.to_plain_string())
                })
            }
            Self::LikeHistory(rule) => rule.fmt(f),
            Self::NotResent => f.write_str("the file was not delivered for another partition before"),
            Self::SameFormat => f.write_str("the batch is written like the last accepted one"),
        }
    }
}

/// The lowest and highest allowed multiple of the usual row count.
pub type Ratio = [BigDecimal; 2];

/// A rule that compares the row count with the median of the last `window` accepted deliveries.
#[derive(Debug, Clone)]
pub struct Volume {
    pub ratio: Ratio,
    pub month_end: Option<Ratio>,
    pub quarter_end: Option<Ratio>,
    pub dates: BTreeMap<NaiveDate, Ratio>,
    pub window: usize,
    pub min_history: usize,
}

impl Volume {
    pub const MAX_WINDOW: usize = 500;

    /// The ratio for `day` if it is a listed date, a quarter-end or a month-end, tried in that order. Returns `None`
    /// for an ordinary day.
    pub fn special_ratio(&self, day: NaiveDate, calendar: &Calendar) -> Option<&Ratio> {
        let of_quarter = || self.quarter_end.as_ref().filter(|_| calendar.is_quarter_end(day));
        self.dates
            .get(&day)
            .or_else(of_quarter)
            .or_else(|| self.month_end.as_ref().filter(|_| calendar.is_month_end(day)))
    }
}
