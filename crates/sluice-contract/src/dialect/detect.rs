//! Detects a document's dialect from its top-level keys. A document that matches no dialect is read as native, so that
//! the native lint explains what is wrong with it.

use crate::model::Dialect;
use crate::model::document::node::Node;

pub fn dialect_of(root: &Node) -> Dialect {
    let has_any = |keys: &[&str]| keys.iter().any(|key| root.get(key).is_some());
    let lists_mappings =
        |node: Option<&Node>| node.and_then(|list| list.items().first()).is_some_and(|item| !item.entries().is_empty());
    let has_fields = |node: &Node| lists_mappings(node.get("fields"));
    match () {
        () if is_suite(root.get("contract").unwrap_or(root)) => Dialect::Expectations,
        () if has_any(&["contract", "steps", "datasets"]) => Dialect::Native,
        () if has_any(&["apiVersion"]) => Dialect::Odcs,
        () if has_any(&["json_schema"])
            || root.get("spec").is_some() && has_any(&["api_version", "kind", "metadata"]) =>
        {
            Dialect::Pycharter
        }
        () if root.get("kind").is_some_and(|kind| kind.spelling() == "DataContract") => {
            if has_any(&["api_version", "metadata"]) { Dialect::Pycharter } else { Dialect::Odcs }
        }
        () if has_fields(root) || root.get("schema").is_some_and(has_fields) => Dialect::Frictionless,
        () if has_any(&["schema"]) => Dialect::Native,
        () if has_any(&["expectations", "expectation_suite_name"]) => Dialect::Gx,
        () if has_any(&["inputs", "outputs"]) => Dialect::Invaract,
        () if lists_mappings(root.get("resources")) || has_any(&["fields"]) => Dialect::Frictionless,
        () if super::dbt::SECTIONS.iter().any(|key| lists_mappings(root.get(key))) => Dialect::Dbt,
        () if has_any(&["$schema", "$ref", "properties", "allOf", "anyOf", "oneOf"]) => Dialect::Jsonschema,
        () if root.get("type").is_some_and(|kind| matches!(kind.spelling(), "object" | "array")) => Dialect::Jsonschema,
        () => Dialect::Native,
    }
}

/// Whether the document is a suite of expectations: it has steps, and each calls an `expect_` method.
fn is_suite(document: &Node) -> bool {
    let steps = document.get("steps").map_or(&[][..], Node::items);
    !steps.is_empty()
        && steps.iter().all(|step| step.entries().first().is_some_and(|call| call.key.starts_with("expect_")))
}
