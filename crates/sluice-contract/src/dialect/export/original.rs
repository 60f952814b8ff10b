//! Exports a contract that is already in the target format from its original text.

use serde_json::Value;

use super::Target;
use crate::dialect::syntax::{self, write};
use crate::limits::Limits;
use crate::model::document::node::{Content, Node};
use crate::model::{Contract, Dialect, Scalar};

/// Returns the original text, converted between YAML and JSON or given its name and version if needed. Returns `None`
/// if the export must be built from the model.
pub fn text(contract: &Contract, target: Target) -> Option<String> {
    let source = || syntax::decode(&contract.source).ok().map(String::from);
    match (contract.dialect, target) {
        (Dialect::Odcs, Target::Odcs) | (Dialect::Dbt, Target::Dbt) => source(),
        (Dialect::Jsonschema, Target::Jsonschema) | (Dialect::Frictionless, Target::Frictionless) => source(),
        (Dialect::Native | Dialect::Expectations, Target::Yaml | Target::Json) => {
            let root = syntax::parse(&contract.source, &Limits::FOR_STORED_CONTRACTS).ok()?;
            let states =
                |key: &str| root.get("contract").unwrap_or(&root).get(key).is_some_and(|value| !value.is_null());
            let states_identity = states("name") && states("version") == contract.version.is_some();
            if states_identity && syntax::is_json(&contract.source) == (target == Target::Json) {
                return source();
            }
            let mut document = unambiguous(&root)?;
            let keys = if root.get("contract").is_some() { &mut document["contract"] } else { &mut document };
            keys["name"] = contract.name.clone().into();
            contract.version.iter().for_each(|version| keys["version"] = version.clone().into());
            Some(if target == Target::Json { write::json(&document) } else { write::yaml(&document) })
        }
        _ => None,
    }
}

/// Converts the tree to a value. Returns `None` if a scalar such as an unquoted `NO` or `010` could be meant as text,
/// since only the model knows its meaning.
fn unambiguous(node: &Node) -> Option<Value> {
    match &node.content {
        Content::List(items) => items.iter().map(unambiguous).collect(),
        Content::Map(entries) => {
            entries.iter().map(|entry| Some((entry.key.clone(), unambiguous(&entry.value)?))).collect()
        }
        Content::Scalar(literal) => match &literal.scalar {
            Scalar::Text => Some(literal.text.clone().into()),
            Scalar::Null => matches!(&*literal.text, "" | "null").then_some(Value::Null),
            Scalar::Boolean(truth) => (literal.text == truth.to_string()).then_some((*truth).into()),
            Scalar::Number(number) => {
                (number.exact()?.to_plain_string() == literal.text).then(|| write::bare(&literal.text))
            }
        },
    }
}
