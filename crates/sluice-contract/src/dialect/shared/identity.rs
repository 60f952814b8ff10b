//! Resolves a contract's name and version from its text or from the caller.

use crate::model::document::field::{Field, Mapping};
use crate::model::versions::version::LATEST;
use crate::model::{Dialect, label_problem};

/// What the caller knows about a contract before its text is read.
#[derive(Debug, Clone, Copy, Default)]
pub struct Identity<'a> {
    /// The dialect is detected from the text if this is `None`.
    pub dialect: Option<Dialect>,
    pub name: Option<&'a str>,
    pub version: Option<&'a str>,
    /// The name to use as a last resort when the format has no name of its own.
    pub fallback_name: Option<&'a str>,
}

impl<'a> Identity<'a> {
    /// The identity of a contract that has been read before, so that reading it again gives the same result.
    pub fn known(dialect: Dialect, name: &'a str, version: Option<&'a str>) -> Self {
        Self { dialect: Some(dialect), name: Some(name), version, fallback_name: None }
    }

    /// Returns the name under `key` or the caller's name, for a format that requires one.
    /// Reports an error if both are missing.
    pub(in crate::dialect) fn required_name(&self, document: &Mapping, key: &str) -> String {
        reconcile(document, document.get(key), "name", self.name)
            .or_else(|| document.require(key).and(None))
            .unwrap_or_default()
    }

    /// Returns the document's `name` or the caller's name, or else `other`.
    pub(in crate::dialect) fn name_or(&self, document: &Mapping, other: &str) -> String {
        reconcile(document, document.get("name"), "name", self.name).unwrap_or(other.to_owned())
    }

    /// Chooses a name for a format that has none: the caller's name, then `hint` (such as a title), then the fallback.
    pub(in crate::dialect) fn chosen_name(&self, document: &Mapping, hint: Option<&str>) -> String {
        let chosen = self.name.or(hint.filter(|hint| label_problem(hint).is_none())).or(self.fallback_name);
        let nameless = || {
            document.field.refuse(
                document.field.key_error("the contract states no name").suggest("give one with `?name=` or `--name`"),
            )
        };
        reconcile(document, None, "name", chosen).or_else(nameless).unwrap_or_default()
    }

    pub(in crate::dialect) fn version(&self, document: &Mapping, written: Option<Field>) -> Option<String> {
        let version = reconcile(document, written.clone(), "version", self.version)?;
        if version == LATEST {
            let field = written.as_ref().unwrap_or(&document.field);
            field.report(
                field.error("`latest` always means the newest version").suggest("write a version such as \"1.0.0\""),
            );
        }
        Some(version)
    }
}

/// Returns the value from the text or from the caller.
/// Reports an error if they differ or the value is not a valid label.
fn reconcile(document: &Mapping, written: Option<Field>, what: &str, given: Option<&str>) -> Option<String> {
    let value = written.as_ref().map_or(given, Field::spelling)?;
    let field = written.as_ref().unwrap_or(&document.field);
    if let Some(given) = given.filter(|given| *given != value) {
        let conflict = field.error(format!("the {what} is {value:?} here, but {given:?} in the request"));
        field.report(conflict.suggest(format!("leave the {what} out of one of them")));
    }
    if let Some(problem) = label_problem(value) {
        field.report(field.error(format!("the {what} {problem}")).suggest("use 1 to 255 printable characters"));
    }
    Some(value.to_owned())
}
