//! The column names that a contract mentions anywhere. Any other heading in a batch is treated like a cell value, so
//! messages do not show it.

use std::collections::HashSet;

use super::values::path;
use super::{Check, Dataset, Plan, Rule};

/// A set of column names that ignores letter case and surrounding spaces.
pub struct KnownColumns(HashSet<String>);

fn normalize(name: &str) -> String {
    name.trim().to_lowercase()
}

impl KnownColumns {
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let with_roots = |name: &'a str| path::roots(name).map(|(root, _)| root).chain([name]);
        Self(names.into_iter().flat_map(with_roots).map(normalize).collect())
    }

    pub fn contains(&self, heading: &str) -> bool {
        self.0.contains(&normalize(heading))
    }

    /// How a message refers to the column at `index`: by its heading if that is known, and otherwise by its number.
    pub fn label(&self, index: usize, heading: &str) -> String {
        if self.contains(heading) { format!("`{heading}`") } else { format!("`#{}`", index + 1) }
    }
}

fn mentioned_by(check: &Check) -> Vec<&str> {
    let mut names = check.named_columns();
    names.extend(check.column());
    match check.rule.innermost() {
        Rule::Schema(schema) => names.extend(schema.columns.iter().map(|column| column.name.as_str())),
        Rule::OnlyColumns(listed) => names.extend(listed.iter().map(String::as_str)),
        other => names.extend(other.named_headings()),
    }
    names
}

impl Plan {
    pub fn known_columns(&self) -> KnownColumns {
        let Dataset { columns, read, .. } = &*self.dataset;
        let described = columns.keys().chain(read.columns.keys()).map(String::as_str);
        KnownColumns::of(self.checks().chain(self.filtered_out()).flat_map(mentioned_by).chain(described))
    }
}
