//! Finds what a new version of a contract changes, and whom each change affects. It compares parsed models, so the two
//! versions may be in different dialects.

mod allowance;
mod change;
mod columns;
mod promise;
mod proof;
mod rules;
mod settings;
mod values;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::versions::version::{self, Bump};
use super::{Compatibility, Contract, Dataset};
use change::{Changes, Impact};

pub use change::{Change, ChangeKind, Party};

/// How two versions of a contract differ.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Diff {
    /// The highest level among the changes.
    pub bump: Bump,
    /// The gravest first.
    pub changes: Vec<Change>,
    #[schema(example = "1.2.0")]
    pub old_version: Option<String>,
    #[schema(example = "1.3.0")]
    pub new_version: Option<String>,
    /// What the two version numbers say; null unless both are semantic.
    pub declared_bump: Option<Bump>,
    /// The stricter of the two contracts' choices.
    pub compatibility: Compatibility,
    /// Whether the registry would take the new version's number.
    pub allowed: bool,
    /// Those whom the old version names as its consumers, and in the registry the subscribers to its major version.
    #[schema(example = json!(["risk", "finance"]))]
    pub consumers: Vec<String>,
}

/// Compares two versions of a contract, and decides whether the new version number is high enough.
pub fn between(old: &Contract, new: &Contract) -> Diff {
    // The stricter setting applies. Otherwise a version could relax `compatibility` to excuse its own breaking change.
    let compatibility = old.versioning.compatibility.max(new.versioning.compatibility);
    let mut changes = Changes::new(compatibility);
    settings::compare_contracts(old, new, &mut changes);
    compare_all_datasets(old, new, &mut changes);

    let changes = changes.sorted_by_level();
    let bump = changes.first().map_or(Bump::None, |change| change.level);
    let versions = old.version.as_deref().zip(new.version.as_deref());
    let declared_bump = versions.and_then(|(old, new)| version::declared_bump(old, new));
    Diff {
        bump,
        changes,
        old_version: old.version.clone(),
        new_version: new.version.clone(),
        declared_bump,
        compatibility,
        allowed: compatibility == Compatibility::None || declared_bump.is_none_or(|declared| declared >= bump),
        consumers: old.consumers.clone(),
    }
}

impl Diff {
    /// Explains why the new version number is not allowed, and names one that would be. Returns `None` if it is
    /// allowed.
    pub fn version_bump_error(&self) -> Option<String> {
        let (old, new) = self.old_version.as_ref().zip(self.new_version.as_ref()).filter(|_| !self.allowed)?;
        Some(format!(
            "{new} is too small a version bump from {old} for a {} change, which needs {}",
            self.bump,
            version::bumped(old, self.bump)?
        ))
    }
}

fn compare_all_datasets(old: &Contract, new: &Contract, changes: &mut Changes) {
    // A change of `on_error` is reported once, not again for each rule.
    let is_lenient = [old, new].iter().all(|contract| contract.gate.policy.on_error.is_lenient());
    let compare = |before: &Dataset, after: &Dataset, changes: &mut Changes| {
        settings::compare_datasets(before, after, changes);
        let removed = columns::compare(before, after, changes);
        rules::compare(before, after, &removed, is_lenient, changes);
    };
    // A run need not name a contract's only dataset, so renaming that dataset does not count as removing it.
    if let ([before], [after]) = (&old.datasets[..], &new.datasets[..]) {
        if before.name != after.name && before.name != old.name && after.name != new.name {
            changes.compare_value("the dataset's name", Some(&before.name), Some(&after.name), [Impact::Replaced; 3]);
        }
        return compare(before, after, changes);
    }
    let by_name = |contract: &'_ Contract| -> std::collections::HashMap<String, _> {
        contract.datasets.iter().map(|dataset| (dataset.name.clone(), dataset.clone())).collect()
    };
    let (earlier, later) = (by_name(old), by_name(new));
    for before in &old.datasets {
        changes.dataset = Some(before.name.clone());
        match later.get(&before.name) {
            Some(after) => compare(before, after, changes),
            None => changes
                .add(Impact::Loosened, format!("dataset {}", before.name), "is gone")
                .set_values(Some(&before.name), None),
        }
    }
    for after in new.datasets.iter().filter(|after| !earlier.contains_key(&after.name)) {
        changes.dataset = Some(after.name.clone());
        changes.add(Impact::Added, format!("dataset {}", after.name), "is new").set_values(None, Some(&after.name));
    }
}
