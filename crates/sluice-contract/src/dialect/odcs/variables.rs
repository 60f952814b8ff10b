//! Handles `${NAME}` and `${NAME:-default}`, which version 3.2 allows in any text. The service does not expose its
//! environment to clients, so only the defaults are substituted.

use std::sync::LazyLock;

use regex::Regex;

use crate::dialect::shared::Table;
use crate::model::Diagnostic;
use crate::model::document::field::Field;
use crate::model::document::node::{Content, Node};

pub fn with_defaults(node: &Node, has_variables: bool) -> Node {
    fn fill(node: &mut Node) {
        static WITH_DEFAULT: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$\{\w+:-([^}]*)\}").expect("the pattern is valid"));
        match &mut node.content {
            Content::Scalar(literal) => literal.text = WITH_DEFAULT.replace_all(&literal.text, "$1").into_owned(),
            Content::List(items) => items.iter_mut().for_each(fill),
            Content::Map(entries) => entries.iter_mut().for_each(|entry| fill(&mut entry.value)),
        }
    }
    let mut node = node.clone();
    if has_variables {
        fill(&mut node);
    }
    node
}

/// Disables each check whose description still holds a variable, and warns about it.
pub fn refuse_unresolved(table: &mut Table, document: &Field) {
    const REASON: &str =
        "the rule contains a variable without a default, and Sluice does not read environment variables for contracts";
    for check in table.dataset.checks.iter_mut().filter(|check| check.description().contains("${")) {
        document.report(Diagnostic::warning(
            &check.path,
            check.at,
            format!("{REASON}; the check will not be evaluated"),
        ));
        check.disable(REASON);
    }
}
