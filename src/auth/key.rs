//! An API key, without its secret.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sluice_contract::model::label_problem;
use utoipa::ToSchema;
use uuid::Uuid;

use super::rights::{ALL_NAMES, Caller, Right, Role};

/// What a key allows. Its successor gets the same.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct KeyTerms {
    /// The name under which its user's actions are recorded.
    #[schema(example = "risk-loader")]
    pub name: String,
    pub role: Role,
    /// The names of contracts and references. One that ends in `*` covers all that start so.
    #[schema(example = json!(["trades", "fx-*"]))]
    pub contracts: Vec<String>,
    /// Whether it may see cell values.
    pub values: bool,
    /// If not null, the only ones of the server's URL prefixes that it may name.
    pub sources: Option<Vec<String>>,
    /// Requests a minute, on each replica. If null, the server's default applies.
    pub rate_limit: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Key {
    pub id: Uuid,
    #[serde(flatten)]
    pub terms: KeyTerms,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
    /// The key that took its place.
    pub successor: Option<Uuid>,
    pub revoked_by: Option<String>,
    pub revoked_at: Option<DateTime<Utc>>,
}

impl KeyTerms {
    /// Returns the first error in the terms, if there is one.
    pub fn problem(&self) -> Option<String> {
        let name = self.name.as_str();
        let contracts_problem = || self.contracts.iter().find_map(|pattern| label_problem(pattern));
        Some(if let Some(problem) = label_problem(name) {
            format!("the name {problem}")
        } else if [Caller::LOCAL, Caller::ADMIN].contains(&name) || name.starts_with(Caller::OIDC_PREFIX) {
            format!("the name {name:?} is reserved for callers without a stored key")
        } else if let Some(problem) = contracts_problem() {
            format!("a name under `contracts` {problem}")
        } else if self.contracts.is_empty() {
            "`contracts` is empty; leave it out for all".to_owned()
        } else if self.role == Role::Admin && (self.contracts != [ALL_NAMES] || !self.values || self.sources.is_some())
        {
            "an admin can make any key, so an admin key cannot be narrowed; use the role `owner`".to_owned()
        } else if self.rate_limit == Some(0) {
            "`rate_limit` must be at least 1".to_owned()
        } else {
            return None;
        })
    }
}

impl Key {
    /// Whether the key is neither revoked nor expired. The time of a revocation is ignored, since replicas' clocks may
    /// differ.
    pub fn is_valid_at(&self, now: DateTime<Utc>) -> bool {
        self.revoked_at.is_none() && self.expires_at.is_none_or(|expiry| now < expiry)
    }

    pub fn to_caller(&self) -> Caller {
        let KeyTerms { name, role, contracts, values, sources, rate_limit } = &self.terms;
        let rights: Vec<_> = role.rights().iter().copied().chain(values.then_some(Right::Values)).collect();
        let caller = Caller { sources: sources.clone(), rate_limit: *rate_limit, ..Caller::without_rights(name) };
        contracts.iter().fold(caller, |caller, pattern| caller.with_rights(&rights, pattern))
    }
}
