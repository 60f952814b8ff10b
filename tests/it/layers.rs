//! Holds the modules to the layers of `docs/architecture.md`.

use regex::Regex;

use crate::support::{files_under, project_path};

/// From the lowest up: the modules of a layer, and the crates that they must not know.
const LAYERS: [(&[&str], &[&str]); 14] = [
    (&["contract"], &[r"polars\w*::", "std::fs", "tokio", "sqlx", "axum"]),
    (&["report"], &[r"polars\w*::", "std::fs", "tokio", "sqlx", "axum"]),
    (&["access", "audit"], &[r"polars\w*::", "std::fs", "tokio", "sqlx", "axum"]),
    (&["dialect"], &[r"polars\w*::", "std::fs", "tokio", "sqlx", "axum"]),
    (&["verify"], &[r"polars\w*::", "std::fs", "tokio", "sqlx", "axum"]),
    (&["input"], &["Check", "Rule", "tokio", "sqlx", "axum"]),
    (&["engine"], &["crate::dialect", "tokio", "sqlx", "axum"]),
    (&["render"], &["tokio", "sqlx", "axum"]),
    (&["store", "outbound"], &["axum"]),
    (&["service"], &["sqlx", "axum"]),
    (&["worker"], &["sqlx", "axum"]),
    (&["http"], &["sqlx::"]),
    (&["ui"], &["sqlx::"]),
    (&["cli"], &["sqlx::"]),
];

#[test]
fn a_module_knows_only_the_layers_below_it() {
    let import = Regex::new(r"\bcrate::(\w+|\{)").unwrap();
    let mut allowed = vec!["limits"];
    for (modules, forbidden) in LAYERS {
        allowed.extend(modules);
        let forbidden = Regex::new(&format!(r"\b({})\b", forbidden.join("|"))).unwrap();
        for file in modules.iter().flat_map(|module| files_under(&project_path(&format!("src/{module}")), ".rs")) {
            let text = std::fs::read_to_string(&file).unwrap();
            for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
                let reaches_up = import.captures_iter(line).any(|found| !allowed.contains(&&found[1]));
                assert!(!reaches_up && !forbidden.is_match(line), "{}: {line}", file.display());
            }
        }
    }
}

#[test]
fn every_module_has_a_layer() {
    for entry in std::fs::read_dir(project_path("src")).unwrap().flatten().filter(|entry| entry.path().is_dir()) {
        let name = entry.file_name().into_string().unwrap();
        assert!(name == "templates" || LAYERS.iter().any(|(modules, _)| modules.contains(&name.as_str())), "{name}");
    }
}
