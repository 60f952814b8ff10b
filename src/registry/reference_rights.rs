//! The rights that a contract with foreign keys needs on the tables that it refers to.

use sluice_contract::model::rules::stateful::ReferenceName;
use sluice_contract::model::{Check, Contract, Dataset, Rule};

use crate::auth::rights::{Caller, Right};
use crate::error::Denied;

/// The sibling that a plain name means. Any other is a stored reference's or a contract's.
pub fn is_sibling(name: &str, contract: &Contract, own: &str) -> bool {
    name != own && contract.datasets.iter().any(|dataset| dataset.name == name)
}

/// A foreign key tells whether a value is in a table, so whoever writes one must be allowed to see that table's.
pub fn require_references<'c>(
    caller: &Caller,
    (contract, dataset): (&Contract, &Dataset),
    checks: impl IntoIterator<Item = &'c Check>,
    rights: &[Right],
) -> std::result::Result<(), Denied> {
    let named = checks.into_iter().filter_map(|check| match check.rule.innermost() {
        Rule::ForeignKey(key) => key.reference.as_ref(),
        _ => None,
    });
    for reference in named {
        let table = match reference {
            ReferenceName::Plain(name) if is_sibling(name, contract, &dataset.name) => &contract.name,
            ReferenceName::Plain(name) | ReferenceName::Feed { contract: name, .. } => name,
        };
        rights.iter().try_for_each(|right| caller.require(*right, Some(table)))?;
    }
    Ok(())
}

/// For a contract that will judge other people's batches.
pub fn require_own_references(caller: &Caller, contract: &Contract) -> std::result::Result<(), Denied> {
    let require = |dataset: &Dataset| require_references(caller, (contract, dataset), &dataset.checks, &[Right::Read]);
    contract.datasets.iter().try_for_each(|dataset| require(dataset))
}
