//! Parses the table references in dbt's foreign keys.

use std::sync::LazyLock;

use regex::Regex;

/// `ref('people')` is `people`, with `v=2` it is `people.v2`, and `source('crm', 'people')` is `crm.people`.
pub fn name(call: &str) -> Option<String> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        let (text, version) = (r#"\s*['"]([^'"]+)['"]\s*"#, r#",\s*v(?:ersion)?\s*=\s*['"]?([\w.]+)['"]?\s*"#);
        Regex::new(&format!(r"^[{{\s]*(ref|source)\s*\((?:{text},)?{text}(?:{version})?\)[}}\s]*$"))
            .expect("it is valid")
    });
    let Some(parts) = CALL.captures(call) else {
        return (!call.contains(['(', '{'])).then(|| call.trim().to_owned());
    };
    Some(match (&parts[1], parts.get(2), parts.get(4)) {
        ("source", Some(source), _) => format!("{}.{}", source.as_str(), &parts[3]),
        (.., Some(version)) => format!("{}.v{}", &parts[3], version.as_str()),
        _ => parts[3].to_owned(),
    })
}

/// Parses a constraint's `expression`, such as `people (id)`, into a table and its columns.
pub fn with_columns(expression: &str) -> Option<(String, Vec<String>)> {
    let (table, columns) = expression.trim().strip_suffix(')')?.rsplit_once('(')?;
    Some((name(table)?, columns.split(',').map(|column| column.trim().trim_matches('"').to_owned()).collect()))
}
