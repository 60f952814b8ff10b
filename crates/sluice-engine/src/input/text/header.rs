//! Matches a header's names with the contract's.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use sluice_contract::report::Notice;

use crate::input::Request;

pub fn fold_name(name: &str) -> String {
    name.trim().to_lowercase()
}

/// Replaces a heading with the contract's column name if the two differ only in letter case or surrounding spaces.
pub fn match_names(header: &[String], request: &Request) -> (IndexSet<String>, Vec<Notice>) {
    let (options, known) = (request.options, request.known_names());
    let written: IndexSet<&str> = header.iter().map(String::as_str).collect();
    let mut unmatched = HashMap::new();
    if options.allows(options.exact_header.map(|exact| !exact)) {
        for name in known.iter().filter(|name| !written.contains(*name)) {
            unmatched.entry(fold_name(name)).or_insert(*name);
        }
        // If two headings could be the same column, neither is.
        let mut seen = HashSet::new();
        for heading in header
            .iter()
            .filter(|heading| !unmatched.is_empty() && !known.contains(heading.as_str()))
            .collect::<Vec<_>>()
        {
            if !seen.insert(fold_name(heading)) {
                unmatched.remove(&fold_name(heading));
            }
        }
    }

    let mut notices = Vec::new();
    let mut rename = |heading: &String| {
        let name = (!known.contains(heading.as_str())).then(|| unmatched.remove(&fold_name(heading))).flatten()?;
        if options.exact_header.is_none() {
            notices.push(Notice::of_column("exact_header", name, format!("the heading {heading:?} was taken for it")));
        }
        Some(name.to_owned())
    };
    (header.iter().map(|heading| rename(heading).unwrap_or_else(|| heading.clone())).collect(), notices)
}
