//! A single change between two versions, with its level and the parties that it affects.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::Compatibility;
use crate::model::versions::version::Bump;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub level: Bump,
    pub kind: ChangeKind,
    /// Null for the contract as a whole, and in a contract of one dataset.
    pub dataset: Option<String>,
    #[schema(example = "column venue")]
    pub subject: String,
    /// What moved and whom it affects, in plain words.
    #[schema(example = "column venue is new; data that passed may now fail, so producers must check theirs")]
    pub message: String,
    pub affects: Vec<Party>,
    pub before: Option<String>,
    #[schema(example = "String")]
    pub after: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Removed,
    Renamed,
    Tightened,
    Loosened,
    Changed,
}

/// Consumers lose a promise; producers may have data fail that passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Party {
    Consumers,
    Producers,
}

/// The effect of a change, which decides its level and whom it affects.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Impact {
    /// No batch is validated differently.
    Cosmetic,
    /// The contract promises more, and all data that passed still passes.
    Added,
    /// A rule that only warns is loosened, or a check against the history is tuned. Neither was a promise.
    Tuned,
    /// Data that passed may now fail.
    Tightened,
    /// Consumers lose a promise.
    Loosened,
    /// The contract is both tightened and loosened, or neither can be ruled out.
    Replaced,
}

impl Impact {
    /// Returns `None` if the contract is neither loosened nor tightened.
    pub fn of(is_loosened: bool, is_tightened: bool) -> Option<Self> {
        match (is_loosened, is_tightened) {
            (true, true) => Some(Self::Replaced),
            (true, false) => Some(Self::Loosened),
            (false, true) => Some(Self::Tightened),
            (false, false) => None,
        }
    }
}

pub struct Changes {
    compatibility: Compatibility,
    /// The dataset to which the changes added from now on belong.
    pub dataset: Option<String>,
    list: Vec<Change>,
}

impl Changes {
    pub fn new(compatibility: Compatibility) -> Self {
        Self { compatibility, dataset: None, list: Vec::new() }
    }

    pub fn sorted_by_level(mut self) -> Vec<Change> {
        self.list.sort_by_key(|change| std::cmp::Reverse(change.level));
        self.list
    }

    /// Records a change. `subject` and `predicate` are joined to form the sentence of its message.
    pub fn add(&mut self, impact: Impact, subject: impl Into<String>, predicate: &str) -> &mut Change {
        use Party::{Consumers, Producers};
        let tightening = if self.compatibility == Compatibility::Both { Bump::Major } else { Bump::Minor };
        let (level, kind, affects, effect): (_, _, &[_], _) = match impact {
            Impact::Cosmetic => (Bump::Patch, ChangeKind::Changed, &[], "validation results do not change"),
            Impact::Added => (Bump::Minor, ChangeKind::Added, &[], "nobody has to act"),
            Impact::Tuned => (Bump::Minor, ChangeKind::Changed, &[], "consumers lose no promise"),
            Impact::Tightened => (
                tightening,
                ChangeKind::Tightened,
                &[Producers],
                "data that passed may now fail, so producers must check theirs",
            ),
            Impact::Loosened => (Bump::Major, ChangeKind::Loosened, &[Consumers], "consumers lose a promise"),
            Impact::Replaced => (
                Bump::Major,
                ChangeKind::Changed,
                &[Consumers, Producers],
                "consumers may lose a promise, and producers' data that passed may now fail",
            ),
        };
        let (subject, dataset) = (subject.into(), self.dataset.clone());
        let prefix = dataset
            .as_ref()
            .filter(|_| !subject.starts_with("dataset "))
            .map(|name| format!("in {name}, "))
            .unwrap_or_default();
        let message = format!("{prefix}{subject} {predicate}; {effect}");
        self.list.push_mut(Change {
            level,
            kind,
            dataset,
            subject,
            message,
            affects: affects.into(),
            before: None,
            after: None,
        })
    }

    /// Records a change if `before` and `after` differ. The array gives the impact of adding, changing and dropping the
    /// value.
    pub fn compare_value(
        &mut self,
        subject: impl Into<String>,
        before: Option<&str>,
        after: Option<&str>,
        [added, changed, dropped]: [Impact; 3],
    ) {
        let (impact, predicate) = match (before.map(quote_truncated), after.map(quote_truncated)) {
            _ if before == after => return,
            (None, after) => (added, format!("is now {}", after.unwrap_or_default())),
            (Some(before), None) => (dropped, format!("is no longer stated (it was {before})")),
            (Some(before), Some(after)) => (changed, format!("changes from {before} to {after}")),
        };
        self.add(impact, subject, &predicate).set_values(before, after);
    }
}

impl Change {
    /// Stores the old and new values. If either is missing, the change becomes an addition or a removal.
    pub(super) fn set_values(&mut self, before: Option<&str>, after: Option<&str>) {
        (self.before, self.after) = (before.map(str::to_owned), after.map(str::to_owned));
        self.kind = match (before, after) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Removed,
            _ => self.kind,
        };
    }
}

fn quote_truncated(text: &str) -> String {
    const MAX_SHOWN: usize = 100;
    text.char_indices().nth(MAX_SHOWN).map_or_else(|| format!("`{text}`"), |(end, _)| format!("`{}…`", &text[..end]))
}
