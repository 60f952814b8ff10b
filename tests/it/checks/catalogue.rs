//! The check catalogue's examples run, and the files generated from it are current.

use serde_json::Value;
use sluice_contract::model::catalogue::{self, parameters, reference};
use sluice_contract::report::Status;
use sluice_engine::history::prior_state::{Accepted, FeedState};
use sluice_engine::input::Label;

use crate::support::command::Workdir;
use crate::support::engine::{lint, plan, settings, validate_with};
use crate::support::{assert_contains, project_file};

#[test]
fn every_example_fails_as_many_units_as_it_says() {
    let editor = jsonschema::validator_for(&reference::editor_schema()).unwrap();
    let (mut settings, submitted_at) = (settings(), chrono::DateTime::UNIX_EPOCH);
    let recent = vec![Accepted { partition: String::new(), submitted_at, rows: 4 }; 3];
    settings.prior_state.feed = Some(FeedState { recent, submitted_at: settings.as_of, ..FeedState::default() });
    for (method, entry) in catalogue::methods().zip(reference::entries()) {
        let contract = format!("name: example\nsteps:\n  - {}", entry.example);
        assert_eq!(lint(&contract).warnings, [], "{}", entry.name);
        assert!(editor.is_valid(&serde_yaml::from_str::<Value>(&contract).unwrap()), "{}", entry.name);
        let check = validate_with(&plan(&contract), reference::SAMPLE.as_bytes(), Label::Generic, &settings)
            .findings
            .checks
            .remove(0);
        // These two need stored deliveries, and have tests of their own.
        let needs_deliveries = matches!(method.name, "like_history" | "col_vals_change");
        assert!(
            matches!(check.status, Status::Passed | Status::Failed) != needs_deliveries,
            "{}: {:?}",
            entry.name,
            check.reason
        );
        assert_eq!(check.failed, method.example.1, "{}", entry.name);
        assert!(
            !entry.nulls.is_empty() && method.arguments().all(|name| parameters::find(name).is_some()),
            "{}",
            entry.name
        );
    }
    assert_eq!(catalogue::methods().filter(|method| method.is_expectation()).count(), 33);
}

#[test]
fn the_editor_schema_finds_mistakes() {
    let editor = jsonschema::validator_for(&reference::editor_schema()).unwrap();
    let is_valid = |text: &str| editor.is_valid(&serde_yaml::from_str::<Value>(text).unwrap());
    assert!(is_valid(&project_file("examples/trades.yaml")));
    assert!(!is_valid("contract: {steps: [{col_vals_gt: {columns: a}}]}"));
    assert!(!is_valid("steps: [{rows_distinct: {column: a}}]"));
}

#[test]
fn the_committed_reference_and_schema_are_current() {
    assert!(project_file("docs/check-reference.md") == reference::markdown(), "run `make generated`");
    let committed: Value = serde_json::from_str(&project_file("docs/contract.schema.json")).unwrap();
    assert!(committed == reference::editor_schema(), "run `make generated`");
}

#[test]
fn the_command_lists_methods_and_what_a_filter_selects() {
    let suite = "name: t\nsteps:\n  - expect_min_rows: {min_rows: 1, tags: ['p:high'], id: some}\n  - expect_max_rows: {max_rows: 9}";
    let workdir = Workdir::with_files(&[("c.yaml", suite)]);
    assert_eq!(workdir.run("checks --json").json()["items"].as_array().unwrap().len(), catalogue::methods().count());
    assert_contains(&workdir.run("checks col_vals_gt").stdout, "arguments: columns, value, [na_pass]");
    assert_contains(&workdir.run("checks col_vals_gtt").stderr, "did you mean `col_vals_gt`?");
    let listed = workdir.run("checks --contract c.yaml --tag p:high --tag-match all").stdout;
    assert_eq!(listed, "some  the row count is at least 1\n1 selected, 1 filtered out\n");
    for filter in ["--tag p:high", "--tag-match any", "--tag p:low --tag-match any"] {
        assert_eq!(workdir.run(&format!("checks --contract c.yaml {filter}")).status, 2, "{filter}");
    }
}

#[test]
fn a_suites_samples_are_whole_rows_up_to_its_limit() {
    let suite = "name: t\nviolation_sample_limit: 1\nsteps: [{expect_value_less_than: {column_name: a, value: 0}}]";
    let workdir = Workdir::with_files(&[("c.yaml", suite), ("b.csv", "a,b\n1,x\n2,y\n")]);
    let check = workdir.run("validate c.yaml b.csv --json").json()["checks"][0].clone();
    assert_eq!(check["samples"], serde_json::json!([{"row": 1, "line": 2, "values": {"a": "1", "b": "x"}}]));
    assert_eq!(check["failed"], 2);
}
