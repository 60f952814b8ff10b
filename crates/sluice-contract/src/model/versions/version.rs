//! Version numbers: their order, their major versions (called lines), and the size of the bump between two of them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const LATEST: &str = "latest";
/// The name that stands in for the major version of versions that have no number.
pub const LABELS: &str = "labels";

/// The size of a change, or of a step between version numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Bump {
    None,
    Patch,
    Minor,
    Major,
}

impl std::fmt::Display for Bump {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A version made of dotted numbers, such as `2`, `v1.4` or `1.10.0-rc.1+build`.
#[derive(Debug, Clone, PartialEq, Eq)]
struct NumericVersion {
    numbers: Vec<u64>,
    prerelease: bool,
}

impl NumericVersion {
    fn parse(version: &str) -> Option<Self> {
        let bare = version.strip_prefix('v').unwrap_or(version).split('+').next()?;
        let (core, prerelease) = bare.split_once('-').map_or((bare, false), |(core, _)| (core, true));
        let numbers: Vec<u64> = core.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        // Only a full semantic version has prereleases; `2026-03-31` is a label.
        (!prerelease || numbers.len() == 3).then_some(Self { numbers, prerelease })
    }

    /// The key by which versions are ordered. `1.2` equals `1.2.0`, and a prerelease comes before its release.
    fn sort_key(&self) -> (Vec<u64>, bool) {
        let mut numbers = self.numbers.clone();
        numbers.resize(numbers.len().max(3), 0);
        (numbers, !self.prerelease)
    }
}

/// Parses the major, minor and patch numbers. Returns `None` for a label, and for a calendar version such as `2026.03`.
fn semantic(version: &str) -> Option<[u64; 3]> {
    let core = version.split(['-', '+']).next()?;
    let has_leading_zero = core.trim_start_matches('v').split('.').any(|part| part.len() > 1 && part.starts_with('0'));
    NumericVersion::parse(version).filter(|_| !has_leading_zero)?.sort_key().0.try_into().ok()
}

/// The numbers that a version such as `1.0.1b`, `1.01.0` or `1.0.1.5` starts with. Returns `None` unless there are at
/// least two.
fn leading_numbers(version: &str) -> Option<[u64; 3]> {
    let bare = version.trim_start_matches(['v', 'V']);
    let digits = bare.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    let mut numbers = digits.split('.').map_while(|part| part.parse().ok());
    Some([numbers.next()?, numbers.next()?, numbers.next().unwrap_or(0)])
}

/// The size of change that the step from `old` to `new` declares. Returns `None` unless `old` is a semantic release and
/// `new` has numbers.
pub fn declared_bump(old: &str, new: &str) -> Option<Bump> {
    let (old, new) = (
        semantic(old).filter(|_| NumericVersion::parse(old).is_some_and(|old| !old.prerelease))?,
        semantic(new).or_else(|| leading_numbers(new))?,
    );
    let first_to_differ = (0..3).find(|part| old[*part] != new[*part]).filter(|_| new > old);
    Some(first_to_differ.map_or(Bump::None, |part| [Bump::Major, Bump::Minor, Bump::Patch][part]))
}

/// The lowest version that is at least a `bump` above `old`.
pub fn bumped(old: &str, bump: Bump) -> Option<String> {
    let [major, minor, patch] = semantic(old)?.map(u128::from);
    Some(match bump {
        Bump::Major => format!("{}.0.0", major + 1),
        Bump::Minor => format!("{major}.{}.0", minor + 1),
        Bump::Patch | Bump::None => format!("{major}.{minor}.{}", patch + 1),
    })
}

/// The version's major number, or [`LABELS`] if it has none.
pub fn line_of(version: &str) -> String {
    NumericVersion::parse(version).map_or_else(|| LABELS.to_owned(), |version| version.numbers[0].to_string())
}

/// Whether `version` starts with the prefix `line`, such as `1` or `1.2`. Versions without a number match [`LABELS`].
pub fn is_in_line(version: &str, line: &str) -> bool {
    match (NumericVersion::parse(version), NumericVersion::parse(line).filter(|line| line.numbers.len() < 3)) {
        (Some(version), Some(line)) => version.numbers.starts_with(&line.numbers),
        (version, _) => version.is_none() && line == LABELS,
    }
}

/// Finds the version that `wanted` names among `versions`, which are in order of registration.
pub fn resolve(wanted: &str, versions: &[&str]) -> Option<usize> {
    if let Some(exact) = versions.iter().position(|version| *version == wanted) {
        return Some(exact);
    }
    if wanted == LATEST {
        // Labels are ordered only by registration, so they count only if no version has a number.
        return highest(versions, |_| true).or(versions.len().checked_sub(1));
    }
    let line = NumericVersion::parse(wanted).filter(|line| line.numbers.len() < 3)?;
    highest(versions, |version| version.numbers.starts_with(&line.numbers))
}

/// The version that a new one follows: the highest below it, or for a label without numbers the newest.
pub fn predecessor(new: &str, versions: &[&str]) -> Option<usize> {
    let nearly_numbered = || Some(NumericVersion { numbers: leading_numbers(new)?.into(), prerelease: false });
    match NumericVersion::parse(new) {
        Some(new) => highest(versions, |version| version.sort_key() <= new.sort_key()),
        None => nearly_numbered()
            .and_then(|new| highest(versions, |version| version.sort_key() <= new.sort_key()))
            .or(versions.len().checked_sub(1)),
    }
}

/// Returns a key that sorts numbered versions in ascending order, or `None` for a label.
pub fn sort_key(version: &str) -> Option<(Vec<u64>, bool)> {
    NumericVersion::parse(version).map(|version| version.sort_key())
}

/// The number for a contract that states no version: one above the highest major so far.
pub fn next_number(versions: &[&str]) -> String {
    let majors = versions.iter().filter_map(|version| NumericVersion::parse(version)).map(|version| version.numbers[0]);
    (u128::from(majors.max().unwrap_or(0)) + 1).to_string()
}

/// The index of the highest eligible version. A prerelease is chosen only if no release is eligible.
fn highest(versions: &[&str], eligible: impl Fn(&NumericVersion) -> bool) -> Option<usize> {
    let numbered =
        versions.iter().enumerate().filter_map(|(index, version)| Some((index, NumericVersion::parse(version)?)));
    let ranked = numbered.filter(|(_, version)| eligible(version));
    ranked.map(|(index, version)| (!version.prerelease, version.numbers, index)).max().map(|(_, _, index)| index)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved<'a>(wanted: &str, versions: &[&'a str]) -> Option<&'a str> {
        resolve(wanted, versions).map(|index| versions[index])
    }

    #[test]
    fn resolves_by_number_and_not_by_registration_order() {
        let versions = ["1.9.0", "1.10.0", "2.0.0", "3.0.0-rc.1", "1.9.4", "10.0.0-beta"];
        assert_eq!(resolved("latest", &versions), Some("2.0.0"));
        assert_eq!(resolved("1", &versions), Some("1.10.0"));
        assert_eq!(resolved("1.9", &versions), Some("1.9.4"));
        assert_eq!(resolved("3", &versions), Some("3.0.0-rc.1"));
        assert_eq!(resolved("1.1", &versions), None);
        assert_eq!(resolved("3.0.0", &versions), None);
        assert_eq!(predecessor("1.9.5", &versions), Some(4));
    }

    #[test]
    fn the_declared_bump_is_the_highest_changed_part() {
        for (old, new, declared) in [
            ("1.9.0", "1.10.0", Some(Bump::Minor)),
            ("v1.2", "1.2.1", Some(Bump::Patch)),
            ("1.4.2", "2.0.0-rc.1", Some(Bump::Major)),
            ("1.2", "1.2.0+build", Some(Bump::None)),
            ("2.0.0", "1.0.0", Some(Bump::None)),
            ("2.0.0-rc.1", "2.0.0", None),
            ("2026.03", "2026.04", None),
            ("spring", "1.0.0", None),
            ("1.0.0", "1.0.1b", Some(Bump::Patch)),
            ("1.0.0", "1.01.0", Some(Bump::Minor)),
            ("1.0.0", "V1.0.1.5", Some(Bump::Patch)),
            ("1.0.0", "2026-03-31", None),
        ] {
            assert_eq!(declared_bump(old, new), declared, "{old} {new}");
        }
    }

    #[test]
    fn an_exact_version_wins_over_a_prefix() {
        assert_eq!(resolved("1", &["1", "1.2.0"]), Some("1"));
    }

    #[test]
    fn labels_resolve_in_registration_order() {
        assert_eq!(resolved("latest", &["2026-04-01", "spring", "2026-03-01"]), Some("2026-03-01"));
        assert_eq!(resolved("latest", &["1.0.0", "1.0.1b", "spring"]), Some("1.0.0"));
    }

    #[test]
    fn unversioned_contracts_count_up() {
        assert_eq!(next_number(&[]), "1");
        assert_eq!(next_number(&["1", "4.2.0", "draft"]), "5");
    }
}
