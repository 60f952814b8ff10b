//! A version's lifecycle from draft to retired, and how a name such as `latest` resolves to a version.

use std::fmt;

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::version::{self, LATEST};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = VersionStatus)]
pub enum Status {
    /// Reached by its exact version only.
    Draft,
    Active,
    /// It works as before, and has a sunset.
    Deprecated,
    /// It can be read, and validates no more batches.
    Retired,
}

impl Status {
    pub const ALL: [Self; 4] = [Self::Draft, Self::Active, Self::Deprecated, Self::Retired];

    /// Whether a version with this status is released and not retired.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Active | Self::Deprecated)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The status of a version.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Standing {
    pub status: Status,
    /// Whether this draft is run beside each of the contract's validations.
    #[schema(example = false)]
    pub shadow: bool,
    /// Null for a version that never was more than a draft.
    pub activated_at: Option<DateTime<Utc>>,
    pub deprecated_at: Option<DateTime<Utc>>,
    /// From then on it may be retired without its subscribers' agreement.
    pub sunset: Option<DateTime<Utc>>,
}

impl Standing {
    pub const DRAFT: Self =
        Self { status: Status::Draft, shadow: false, activated_at: None, deprecated_at: None, sunset: None };

    pub fn active_since(time: DateTime<Utc>) -> Self {
        Self { status: Status::Active, activated_at: Some(time), ..Self::DRAFT }
    }

    /// The state after a transition to `status`, or `None` if that transition is not allowed.
    pub fn transition_to(
        self,
        status: Status,
        sunset: Option<DateTime<Utc>>,
        shadow: bool,
        now: DateTime<Utc>,
    ) -> Option<Self> {
        match (self.status, status) {
            (Status::Draft, Status::Draft) => Some(Self { shadow, ..self }),
            (_, Status::Retired) => Some(Self { status, shadow: false, ..self }),
            (Status::Retired, _) | (_, Status::Draft) | (Status::Draft, Status::Deprecated) => None,
            (_, Status::Active) => Some(Self::active_since(self.activated_at.unwrap_or(now))),
            (_, Status::Deprecated) => {
                Some(Self { status, deprecated_at: self.deprecated_at.or(Some(now)), sunset, ..self })
            }
        }
    }
}

/// The fields of a stored version that are needed to resolve version names.
#[derive(Debug, Clone)]
pub struct VersionKey {
    pub id: i64,
    pub version: String,
    pub digest: String,
    pub standing: Standing,
}

/// A contract's versions, in order of registration.
#[derive(Debug, Clone, Copy)]
pub struct Versions<'a>(pub &'a [VersionKey]);

impl<'a> Versions<'a> {
    fn choose(among: Vec<&'a VersionKey>, choose: impl Fn(&[&str]) -> Option<usize>) -> Option<&'a VersionKey> {
        choose(&among.iter().map(|key| key.version.as_str()).collect::<Vec<_>>()).map(|index| among[index])
    }

    fn live(self) -> Vec<&'a VersionKey> {
        self.0.iter().filter(|key| key.standing.status.is_live()).collect()
    }

    fn released(self) -> Vec<&'a VersionKey> {
        self.0.iter().filter(|key| key.standing.activated_at.is_some()).collect()
    }

    pub fn exact(self, wanted: &str) -> Option<&'a VersionKey> {
        self.0.iter().find(|key| key.version == wanted)
    }

    /// Resolves an exact version, `latest` or a prefix such as `1`. `latest` and prefixes never resolve to a draft, and
    /// resolve to a retired version only if no live one matches.
    pub fn resolve(self, wanted: &str) -> Option<&'a VersionKey> {
        let among = |keys| Self::choose(keys, |versions| version::resolve(wanted, versions));
        // A major version counts as active if its newest live version is. Deprecating that version therefore never
        // makes `latest` fall back to an older one with the same major version.
        let active = || {
            let heads = self.heads();
            let is_wanted =
                |key: &&VersionKey| heads[&version::line_of(&key.version)].standing.status == Status::Active;
            among(self.live().into_iter().filter(is_wanted).collect())
        };
        self.exact(wanted)
            .or_else(|| (wanted == LATEST).then(active).flatten())
            .or_else(|| among(self.live()))
            .or_else(|| among(self.released()))
    }

    /// Returns the version that describes the contract: the latest, or the newest draft if it has only drafts.
    pub fn current(self) -> Option<&'a VersionKey> {
        self.resolve(version::LATEST).or(self.0.last())
    }

    /// The newest live version of each major version that has one.
    pub fn heads(self) -> IndexMap<String, &'a VersionKey> {
        let mut lines = IndexMap::<_, Vec<_>>::new();
        self.live().into_iter().for_each(|key| lines.entry(version::line_of(&key.version)).or_default().push(key));
        let head = |(line, keys)| Some((line, Self::choose(keys, |versions| version::resolve(LATEST, versions))?));
        lines.into_iter().filter_map(head).collect()
    }

    /// When the first release of the major version `line` was activated.
    pub fn went_live(self, line: &str) -> Option<DateTime<Utc>> {
        let own = self.0.iter().filter(|key| version::line_of(&key.version) == line);
        own.filter_map(|key| key.standing.activated_at).min()
    }

    /// The last release of each lower major version that went live before `line` did, the most recent first.
    pub fn earlier_lines(self, line: &str) -> Vec<&'a VersionKey> {
        let mut lines = IndexMap::<_, Vec<_>>::new();
        self.released().into_iter().for_each(|key| lines.entry(version::line_of(&key.version)).or_default().push(key));
        let went_live = |keys: &[&VersionKey]| keys.iter().map(|key| (key.standing.activated_at, key.id)).min();
        let own = lines.shift_remove(line).and_then(|keys| went_live(&keys));
        let is_higher =
            |other: &str| matches!((other.parse::<u64>(), line.parse::<u64>()), (Ok(other), Ok(own)) if other > own);
        lines.retain(|other, keys| !is_higher(other) && (own.is_none() || went_live(keys) < own));
        lines.sort_by_cached_key(|_, keys| std::cmp::Reverse(went_live(keys)));
        lines
            .into_values()
            .filter_map(|keys| Self::choose(keys, |versions| version::resolve(LATEST, versions)))
            .collect()
    }

    /// The version that `new` must be compatible with: the preceding live version with the same major version, or else
    /// the preceding released version.
    pub fn predecessor(self, new: &str) -> Option<&'a VersionKey> {
        let among = |mut keys: Vec<&'a VersionKey>| {
            keys.retain(|key| key.version != new);
            Self::choose(keys, |versions| version::predecessor(new, versions))
        };
        among(self.live())
            .filter(|key| version::line_of(&key.version) == version::line_of(new))
            .or_else(|| among(self.released()))
    }

    /// The versions that `wanted` names: an exact version, or else all live versions with that prefix, or else the one
    /// that [`Self::resolve`] finds.
    pub fn named_by(self, wanted: &str) -> Vec<&'a VersionKey> {
        let in_line: Vec<_> = self.live().into_iter().filter(|key| version::is_in_line(&key.version, wanted)).collect();
        if self.exact(wanted).is_none() && !in_line.is_empty() {
            in_line
        } else {
            self.resolve(wanted).into_iter().collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(listed: &[(&str, Status)]) -> Vec<VersionKey> {
        let key = |(version, status): &(&str, Status)| {
            let standing = if *status == Status::Draft {
                Standing::DRAFT
            } else {
                Standing { status: *status, ..Standing::active_since(DateTime::UNIX_EPOCH) }
            };
            VersionKey { id: 0, version: (*version).to_owned(), digest: String::new(), standing }
        };
        listed.iter().map(key).collect()
    }

    #[test]
    fn version_resolution_respects_status() {
        use Status::{Active, Deprecated, Draft, Retired};
        let all = keys(&[
            ("1.0.0", Retired),
            ("2.0.0", Active),
            ("3.0.0", Active),
            ("3.1.0", Deprecated),
            ("4.0.0", Draft),
            ("2.1.0", Retired),
        ]);
        for (wanted, found) in [
            ("latest", Some("2.0.0")),
            ("3", Some("3.1.0")),
            ("1", Some("1.0.0")),
            ("4", None),
            ("4.0.0", Some("4.0.0")),
        ] {
            assert_eq!(Versions(&all).resolve(wanted).map(|key| key.version.as_str()), found, "{wanted}");
        }
        for (new, found) in [("2.2.0", "2.0.0"), ("1.1.0", "1.0.0"), ("4.1.0", "3.1.0"), ("4.0.0", "3.1.0")] {
            assert_eq!(Versions(&all).predecessor(new).unwrap().version, found, "{new}");
        }
    }
}
