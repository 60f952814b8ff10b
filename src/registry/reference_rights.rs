//! The rights that a contract with foreign keys needs on the tables that it refers to.

use sluice_contract::model::rules::stateful::ReferenceName;
use sluice_contract::model::{Check, Contract, Dataset, Rule};

use crate::auth::rights::{Caller, Right};
use crate::error::Denied;

/// Whether `name` is a dataset of `contract` other than `own`. Any other plain name refers to a stored reference or to
/// a contract.
pub fn is_sibling(name: &str, contract: &Contract, own: &str) -> bool {
    name != own && contract.datasets.iter().any(|dataset| dataset.name == name)
}

/// Returns the name of the contract or stored reference that each foreign key among the `checks` refers to.
pub fn referenced_tables<'c>(
    (contract, dataset): (&'c Contract, &'c Dataset),
    checks: impl IntoIterator<Item = &'c Check>,
) -> impl Iterator<Item = &'c str> {
    let named = checks.into_iter().filter_map(|check| match check.rule.innermost() {
        Rule::ForeignKey(key) => key.reference.as_ref(),
        _ => None,
    });
    named.map(|reference| match reference {
        ReferenceName::Plain(name) if is_sibling(name, contract, &dataset.name) => contract.name.as_str(),
        ReferenceName::Plain(name) | ReferenceName::Feed { contract: name, .. } => name,
    })
}

/// Requires `rights` on each table that the `checks` refer to. A foreign key reveals whether a value is in a table, so
/// its author must be allowed to see that table's values.
pub fn require_references<'c>(
    caller: &Caller,
    within: (&'c Contract, &'c Dataset),
    checks: impl IntoIterator<Item = &'c Check>,
    rights: &[Right],
) -> std::result::Result<(), Denied> {
    let require = |table| rights.iter().try_for_each(|right| caller.require(*right, Some(table)));
    referenced_tables(within, checks).try_for_each(require)
}

/// Requires `read` on every table that the contract refers to. It is for a contract that will validate other callers'
/// batches.
pub fn require_contract_references(caller: &Caller, contract: &Contract) -> std::result::Result<(), Denied> {
    let require = |dataset: &Dataset| require_references(caller, (contract, dataset), &dataset.checks, &[Right::Read]);
    contract.datasets.iter().try_for_each(|dataset| require(dataset))
}
