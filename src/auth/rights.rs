//! Roles, rights, and the contracts on which a caller has them.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::Denied;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Reader,
    Producer,
    Owner,
    Auditor,
    Admin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Right {
    Read,
    Subscribe,
    Submit,
    Manage,
    Audit,
    Administer,
    /// The right to see cell values. Only the role `admin` includes it.
    Values,
}

impl Role {
    pub fn rights(self) -> &'static [Right] {
        use Right::*;
        match self {
            Self::Reader => &[Read, Subscribe],
            Self::Producer => &[Read, Subscribe, Submit],
            Self::Owner => &[Read, Subscribe, Submit, Manage],
            Self::Auditor => &[Read, Audit],
            Self::Admin => &[Read, Subscribe, Submit, Manage, Audit, Administer, Values],
        }
    }
}

impl std::str::FromStr for Role {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(name.into()).or(Err("a role is reader, producer, owner, auditor or admin"))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The pattern that matches every name.
pub const ALL_NAMES: &str = "*";

/// Whether `pattern` matches `name`. A pattern is an exact name, or a prefix followed by `*`.
fn covers(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}

/// Someone whose key or token has been accepted.
#[derive(Debug, Clone)]
pub struct Caller {
    /// The name under which the caller's actions are recorded.
    pub name: String,
    /// A person's e-mail address or name. It is only shown, since it may change and need not be unique.
    pub display_name: Option<String>,
    /// The caller's rights, each with a pattern of the contracts and references that it applies to.
    pub(super) grants: Vec<(Right, String)>,
    /// If set, the caller may use only URLs with these prefixes.
    pub sources: Option<Vec<String>>,
    /// The caller's own limit in requests a minute.
    pub rate_limit: Option<u32>,
}

impl Caller {
    /// The name of any caller on this machine while no key exists.
    pub const LOCAL: &str = "local";
    /// The name of the caller who presents `SLUICE_ADMIN_KEY`.
    pub const ADMIN: &str = "admin";
    pub const OIDC_PREFIX: &str = "oidc:";

    pub fn without_rights(name: impl Into<String>) -> Self {
        Self { name: name.into(), display_name: None, grants: Vec::new(), sources: None, rate_limit: None }
    }

    pub fn administrator(name: &str) -> Self {
        Self::without_rights(name).with_rights(Role::Admin.rights(), ALL_NAMES)
    }

    pub fn with_rights(mut self, rights: &[Right], pattern: &str) -> Self {
        self.grants.extend(rights.iter().map(|right| (*right, pattern.to_owned())));
        self
    }

    /// Builds a caller from a token's role claims, such as `sluice:reader`, `sluice:owner:trades` or
    /// `sluice:values:risk-*`. Other claims are ignored.
    pub fn from_token<'c>(subject: &str, claims: impl IntoIterator<Item = &'c str>) -> Self {
        let add = |caller: Self, claim: &str| {
            let (word, pattern) = claim.split_once(':').unwrap_or((claim, ALL_NAMES));
            match word.parse::<Role>() {
                // A scoped admin claim is ignored, since an admin could escape the scope by creating a key.
                Ok(Role::Admin) if pattern != ALL_NAMES => caller,
                Ok(role) => caller.with_rights(role.rights(), pattern),
                Err(_) if word == "values" => caller.with_rights(&[Right::Values], pattern),
                Err(_) => caller,
            }
        };
        let ours = claims.into_iter().filter_map(|claim| claim.strip_prefix("sluice:"));
        ours.fold(Self::without_rights(format!("{}{subject}", Self::OIDC_PREFIX)), add)
    }

    /// The patterns of the names on which the caller has `right`.
    pub fn patterns(&self, right: Right) -> impl Iterator<Item = &str> {
        self.grants.iter().filter(move |(held, _)| *held == right).map(|(_, pattern)| pattern.as_str())
    }

    pub fn may(&self, right: Right, name: &str) -> bool {
        self.patterns(right).any(|pattern| covers(pattern, name))
    }

    pub fn may_somewhere(&self, right: Right) -> bool {
        self.patterns(right).next().is_some()
    }

    pub fn has_any_right(&self) -> bool {
        !self.grants.is_empty()
    }

    pub fn may_everywhere(&self, right: Right) -> bool {
        self.patterns(right).any(|pattern| pattern == ALL_NAMES)
    }

    /// Requires `right` on the contract or reference `name`, or on every contract if `name` is None.
    pub fn require(&self, right: Right, name: Option<&str>) -> Result<(), Denied> {
        match name {
            Some(name) if self.may(right, name) => Ok(()),
            None if self.may_everywhere(right) => Ok(()),
            Some(name) => Err(self.denied(right, &format!(" on {name:?}"))),
            None => Err(self.denied(right, " on every contract")),
        }
    }

    pub fn require_somewhere(&self, right: Right) -> Result<(), Denied> {
        if self.may_somewhere(right) { Ok(()) } else { Err(self.denied(right, "")) }
    }

    fn denied(&self, right: Right, scope: &str) -> Denied {
        Denied(format!("this needs the right `{right}`{scope}, which {} lacks", self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_holds_each_right_only_where_its_claims_say() {
        let claims =
            ["sluice:reader", "sluice:owner:fx-*", "sluice:values:a:b", "sluice:admin:fx", "admin", "sluice:x"];
        let caller = Caller::from_token("7", claims);
        assert!(caller.may_everywhere(Right::Read) && caller.may(Right::Manage, "fx-spot"));
        assert!(!caller.may(Right::Manage, "fx") && !caller.may_somewhere(Right::Administer));
        assert!(caller.may(Right::Values, "a:b") && !caller.may(Right::Values, "a:bc"));
    }
}
