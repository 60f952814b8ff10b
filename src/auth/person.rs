//! Someone whom the OpenID Connect issuer has identified.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sluice_contract::model::label_problem;

use super::rights::Caller;

/// It is stored with a browser session.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Person {
    pub issuer: String,
    pub subject: String,
    pub display_name: Option<String>,
    pub roles: Vec<String>,
}

impl Person {
    /// Returns None if the subject is not a usable name. `roles_claim` is a claim's name, or a dotted path to it.
    pub fn from_claims(issuer: &str, claims: &Value, roles_claim: &str) -> Option<Self> {
        let label =
            |claim: &str| claims[claim].as_str().filter(|text| label_problem(text).is_none()).map(str::to_owned);
        let nested = || roles_claim.split('.').fold(claims, |within, step| &within[step]);
        let roles = match claims.get(roles_claim).unwrap_or_else(nested) {
            Value::String(words) => words.split(' ').collect(),
            listed => listed.as_array().into_iter().flatten().filter_map(Value::as_str).collect::<Vec<_>>(),
        };
        Some(Self {
            issuer: issuer.to_owned(),
            subject: label("sub")?,
            display_name: ["email", "preferred_username", "name"].into_iter().find_map(label),
            roles: roles.into_iter().filter(|role| role.starts_with("sluice:")).map(str::to_owned).collect(),
        })
    }

    /// Takes the name and the roles that are still lacking from other claims about the same subject.
    pub fn complete_from(&mut self, other: Option<Self>) {
        let Some(other) = other.filter(|other| other.subject == self.subject) else { return };
        self.display_name = self.display_name.take().or(other.display_name);
        if self.roles.is_empty() {
            self.roles = other.roles;
        }
    }

    /// The caller has the same name with a token as on the pages, so one person cannot be their own second approver.
    pub fn to_caller(&self) -> Caller {
        let mut caller = Caller::from_token(&self.subject, self.roles.iter().map(String::as_str));
        caller.display_name.clone_from(&self.display_name);
        caller
    }
}
