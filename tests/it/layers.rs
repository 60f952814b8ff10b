//! Holds the code to the order of modules in `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::{files_under, project_file, project_path};

/// Each crate's modules, from the lowest up. A module may import those before it, but none in its own group.
const CONTRACT: &str = "limits model history report dialect verify";
const SERVER: &str = "clock,random net error blocking,parameters,metrics,exit,signals,isolation tables postgres audit queue blob runner http \
    client,auth alerts,kafka registry gate feeds validations replays,pipelines,compliance ui app cli";

const FEATURES: &str = "auth alerts registry gate feeds validations replays pipelines compliance";
const MAX_FILES_IN_A_FOLDER: usize = 20;

/// A source file without its comments and its unit tests.
fn code_of(file: &Path) -> String {
    let text = std::fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// The path of a file's module below its crate's `src`.
fn module_of(source: &Path, file: &Path) -> Vec<String> {
    let path = file.strip_prefix(source).unwrap().with_extension("");
    let names = path.iter().map(|name| name.to_str().unwrap().to_owned());
    names.filter(|name| !matches!(&**name, "mod" | "lib" | "main")).collect()
}

/// Expands `a::{b, c::d}` into its paths.
fn expand(tree: &str) -> Vec<String> {
    let Some((prefix, rest)) = tree.split_once('{') else { return vec![tree.trim().to_owned()] };
    let (mut paths, mut depth, mut start) = (Vec::new(), 0, 0);
    for (index, character) in rest.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        if depth < 0 || depth == 0 && character == ',' {
            paths.extend(expand(&rest[start..index]).iter().map(|path| format!("{}{path}", prefix.trim())));
            start = index + 1;
        }
    }
    paths
}

/// Every path within the crate that a file names, made absolute.
fn imports_of(source: &Path, file: &Path) -> Vec<Vec<String>> {
    let path = Regex::new(r"\buse ((?:crate|super)::[^;]+);|\b((?:crate|super)(?:::\w+)+)").unwrap();
    let code = code_of(file);
    let written = path.captures_iter(&code).flat_map(|found| expand(found.get(1).or(found.get(2)).unwrap().as_str()));
    let absolute = |written: String| {
        let mut path = module_of(source, file);
        for segment in written.split(" as ").next().unwrap().split("::") {
            match segment {
                "crate" => path.clear(),
                "super" => _ = path.pop(),
                "self" | "" => {}
                name => path.push(name.to_owned()),
            }
        }
        path
    };
    written.map(absolute).filter(|path| !path.is_empty()).collect()
}

fn sources(folder: &str) -> Vec<PathBuf> {
    let files = files_under(&project_path(folder), ".rs");
    assert!(!files.is_empty(), "{folder}");
    files
}

#[test]
fn a_module_imports_only_those_before_it_in_the_order() {
    let mut wrong = BTreeSet::new();
    for (folder, order) in [("crates/sluice-contract/src", CONTRACT), ("src", SERVER)] {
        let level =
            |module: &str| order.split_whitespace().position(|group| group.split(',').any(|name| name == module));
        for file in sources(folder) {
            let source = project_path(folder);
            let Some(own) = module_of(&source, &file).first().cloned() else { continue };
            assert!(level(&own).is_some(), "`{own}` has no place in the order");
            for path in imports_of(&source, &file).iter().filter(|path| path[0] != own) {
                if level(&path[0]) >= level(&own) {
                    wrong.insert(format!("{} imports {}", file.display(), path.join("::")));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// A feature's `mod.rs` only defines its struct, which all its files use, so it is left out.
#[test]
fn the_files_of_a_feature_import_each_other_in_no_cycle() {
    let source = project_path("src");
    for feature in FEATURES.split(' ') {
        let files = sources(&format!("src/{feature}"));
        let modules: Vec<_> = files.iter().map(|file| module_of(&source, file)).collect();
        let file_of = |path: &Vec<String>| {
            modules.iter().filter(|module| path.starts_with(module)).max_by_key(|module| module.len())
        };
        let mut imports = BTreeMap::new();
        for (file, module) in files.iter().zip(&modules).filter(|(_, module)| module.len() > 1) {
            let imported = imports_of(&source, file)
                .iter()
                .filter_map(file_of)
                .filter(|other| *other != module)
                .collect::<BTreeSet<_>>();
            imports.insert(module, imported);
        }
        // Files that import none of the remaining ones are taken away, until only cycles and their users are left.
        while let Some(leaf) = imports
            .iter()
            .find(|(_, used)| used.iter().all(|other| !imports.contains_key(other)))
            .map(|(leaf, _)| *leaf)
        {
            imports.remove(leaf);
        }
        assert!(imports.is_empty(), "{:?}", imports.keys());
    }
}

#[test]
fn each_part_keeps_away_from_what_it_must_not_know() {
    let is_store = |file: &Path| file.with_extension("").iter().any(|name| name == "store");
    let is_route = |file: &Path| file.with_extension("").iter().any(|name| name == "routes");
    let mut wrong = Vec::new();
    let mut forbid = |folder: &str, pattern: &str, is_exempt: &dyn Fn(&Path) -> bool| {
        let pattern = Regex::new(pattern).unwrap();
        for file in sources(folder).iter().filter(|file| !is_exempt(file.strip_prefix(project_path("")).unwrap())) {
            wrong.extend(pattern.find(&code_of(file)).map(|found| format!("{}: {}", file.display(), found.as_str())));
        }
    };
    forbid("crates/sluice-contract/src", r"\bstd::(fs|process|net::Tcp)|\bUtc::now\b", &|_| false);
    forbid("crates/sluice-engine/src", r"\bsluice_contract::dialect\b", &|_| false);
    forbid("crates/sluice-engine/src/input", r"\b(Check|Rule|Plan)\b", &|_| false);
    forbid("src", r"\bsqlx::query\w*!", &|file| {
        is_store(file) || file.starts_with("src/postgres") || file == Path::new("src/audit.rs")
    });
    forbid("src", r"\bsqlx::query(_as|_scalar)?(::<|\()|\bQueryBuilder\b", &|_| false);
    forbid("src", r"SKIP LOCKED", &|file| file.starts_with("src/queue"));
    forbid("src/ui", r"\b(INSERT|UPDATE|DELETE)\b", &|_| false);
    for feature in FEATURES.split(' ').skip(1) {
        forbid(&format!("src/{feature}"), r"\baxum\b", &is_route);
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_package_depends_on_nothing_of_a_higher_layer() {
    for (manifest, forbidden) in [
        ("crates/sluice-contract/Cargo.toml", "polars|tokio|sqlx|axum|sluice-engine"),
        ("crates/sluice-engine/Cargo.toml", "tokio|sqlx|axum|reqwest"),
        ("Cargo.toml", "polars"),
    ] {
        let text = project_file(manifest);
        let dependencies = text.split_once("\n[dependencies]\n").unwrap().1.split("\n[").next().unwrap();
        assert!(!Regex::new(forbidden).unwrap().is_match(dependencies), "{manifest}");
    }
}

#[test]
fn no_folder_has_more_files_than_a_reader_can_take_in() {
    let mut counts = BTreeMap::<_, usize>::new();
    for file in sources("src").into_iter().chain(sources("crates")) {
        *counts.entry(file.parent().unwrap().to_owned()).or_default() += 1;
    }
    counts.retain(|_, count| *count > MAX_FILES_IN_A_FOLDER);
    assert!(counts.is_empty(), "{counts:?}");
}
