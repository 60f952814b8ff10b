//! The OpenAPI document, the manual and the examples agree with the code.

use clap::CommandFactory;
use regex::Regex;
use serde_json::Value;
use sluice_contract::report::Verdict;

use crate::support::engine::{lint, validate};
use crate::support::{assert_contains, files_under, project_file, project_path};

fn openapi() -> Value {
    serde_json::json!(sluice::app::openapi::document())
}

#[test]
fn the_committed_openapi_document_is_current() {
    let committed: Value = serde_json::from_str(&project_file("openapi/openapi.json")).unwrap();
    assert!(committed == openapi(), "openapi/openapi.json has drifted; run `make generated`");
}

#[test]
fn every_reference_resolves_and_every_answer_is_typed() {
    let (document, mut ids) = (openapi(), std::collections::HashSet::new());
    let (text, pattern) = (document.to_string(), Regex::new(r##""\$ref":"#([^"]+)""##).unwrap());
    assert!(pattern.is_match(&text));
    for reference in pattern.captures_iter(&text) {
        assert!(document.pointer(&reference[1]).is_some(), "{}", &reference[1]);
    }
    for (path, operations) in document["paths"].as_object().unwrap() {
        for operation in operations.as_object().unwrap().values() {
            assert!(ids.insert(operation["operationId"].as_str().unwrap()), "{path}");
            for (status, response) in
                operation["responses"].as_object().unwrap().iter().filter(|(status, _)| *status != "304")
            {
                let content = response["content"].as_object().unwrap_or_else(|| panic!("{path} {status} has no body"));
                assert!(content.values().all(|body| body["schema"].is_object()), "{path} {status}");
            }
        }
    }
}

#[test]
fn the_examples_pass_and_fail() {
    let verdict = |batch: &str| validate(&project_file("examples/trades.yaml"), project_file(batch)).verdict;
    assert_eq!(verdict("examples/trades-good.csv"), Verdict::Passed);
    assert_eq!(verdict("examples/trades-bad.csv"), Verdict::Failed);
}

#[test]
fn every_contract_in_the_manual_lints_clean() {
    let block = Regex::new(r"(?s)```yaml\n(.*?)```").unwrap();
    let mut count = 0;
    for page in files_under(&project_path("docs"), ".md").into_iter().chain([project_path("README.md")]) {
        for example in block.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let is_whole = example[1].starts_with("contract:") || example[1].starts_with("name:");
            let linted = lint(&format!("{}{}", if is_whole { "" } else { "name: example\n" }, &example[1]));
            assert_eq!(linted.errors, [], "{}", page.display());
            count += 1;
        }
    }
    assert!(count > 3);
}

#[test]
fn every_route_and_setting_is_in_the_manual() {
    let api = project_file("docs/api.md");
    openapi()["paths"].as_object().unwrap().keys().for_each(|path| assert_contains(&api, &format!("{path}`")));
    let (operations, command) = (project_file("docs/operations.md"), sluice::cli::Cli::command());
    let settings: Vec<_> =
        command.find_subcommand("serve").unwrap().get_arguments().filter_map(clap::Arg::get_env).collect();
    assert!(!settings.is_empty());
    for setting in settings {
        assert_contains(&operations, &format!("`{}`", setting.display()));
    }
}
