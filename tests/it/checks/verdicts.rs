//! How check results, thresholds and severities determine the verdict.

use sluice_contract::model::{Plan, TagFilter, TagMatch};
use sluice_contract::report::Verdict::{Degraded, Failed, Passed};

use crate::support::engine::{plan, validate};

/// Returns a batch of twenty rows, of which one is zero.
fn batch() -> String {
    format!("a\n0\n{}", "1\n".repeat(19))
}

#[test]
fn thresholds_and_severity_decide() {
    for (of_contract, of_step, verdict, invalid) in [
        ("{}", "", Failed, 1),
        ("{warning: 1, error: 0.1}", "", Degraded, 1),
        ("{warning: 2}", "", Passed, 1),
        ("{error: 0.05}", "", Failed, 1),
        ("{warning: false, error: 0.5}", "", Passed, 1),
        ("{error: 1}", "thresholds: [1, 5]", Degraded, 1),
        ("{error: 1}", "severity: warning", Degraded, 0),
        ("{error: 0.5}", "severity: critical", Failed, 1),
        ("{}", "active: false", Passed, 0),
    ] {
        let contract = format!("thresholds: {of_contract}\nsteps: [col_vals_gt: {{columns: a, value: 0, {of_step}}}]");
        let validation_result = validate(&contract, batch());
        assert_eq!((validation_result.verdict, validation_result.rows.invalid), (verdict, invalid), "{contract}");
    }
}

#[test]
fn what_cannot_be_checked_fails_closed_under_any_thresholds() {
    for (step, verdict) in [
        ("col_vals_gt: {columns: absent, value: 0}", Failed),
        ("col_vals_regex: {columns: a, pattern: x}", Failed),
        ("col_vals_gt: {columns: a, value: 0, segments: absent}", Failed),
        ("col_vals_gt: {columns: absent, value: 0, severity: warning}", Degraded),
        ("col_vals_expr: {expr: \"pl.col('a').gt(0)\", severity: warning}", Degraded),
        ("row_count_match: {count: 3}", Failed),
    ] {
        let validation_result =
            validate(&format!("schema: {{a: Int64}}\nthresholds: {{error: 100}}\nsteps: [{step}]"), batch());
        assert_eq!((validation_result.verdict, validation_result.all_passed), (verdict, false), "{step}");
    }
}

#[test]
fn a_batch_without_rows_fails_unless_the_contract_allows_it() {
    let verdict = |more: &str| validate(&format!("schema: {{a: Int64}}\n{more}"), "a\n").verdict;
    assert_eq!(verdict("steps: [col_vals_gt: {columns: a, value: 0}]"), Failed);
    assert_eq!(verdict("allow_empty: true\nsteps: [col_vals_gt: {columns: a, value: 0}]"), Passed);
    assert_eq!(verdict("steps: [row_count_match: {count: 0, tol: 10}]"), Passed);
}

#[test]
fn a_bad_cell_invalidates_one_row_and_affects_only_its_columns_checks() {
    let contract = "\
schema: {a: Int64, b: Int64}
thresholds: {warning: 1, error: 0.9}
steps: [col_vals_not_null: {columns: [a, b]}]";
    let validation_result = validate(contract, "a,b\n1,1\noops,1\n3,1\n4,1\n");
    let units: Vec<_> =
        validation_result.findings.checks[1..].iter().map(|check| (check.units, check.failed)).collect();
    assert_eq!(units, [(3, 0), (4, 0)]);
    assert_eq!((validation_result.verdict, validation_result.score), (Degraded, Some(75.0)));
    assert_eq!(validation_result.findings.read_errors[0].samples[0].values["a"].as_deref(), Some("oops"));
}

#[test]
fn a_tag_filter_takes_any_or_all() {
    let contract = plan(
        "\
steps:
  - rows_distinct: {id: one, tags: ['a:1']}
  - rows_complete: {id: both, tags: ['a:1', 'b:2']}
  - col_exists: {id: none, columns: a}",
    )
    .contract;
    let chosen = |tags: &[&str], tag_match| {
        let filter = TagFilter { tags: tags.iter().map(|tag| tag.parse().unwrap()).collect(), tag_match };
        let plan = Plan::new(
            contract.clone(),
            Vec::new(),
            sluice_contract::model::Scope { tag_filter: Some(filter), ..Default::default() },
        )
        .ok()?;
        Some(plan.checks().map(|check| check.id.as_str()).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(chosen(&["a:1", "b:2"], TagMatch::Any).as_deref(), Some("one both"));
    assert_eq!(chosen(&["a:1", "b:2"], TagMatch::All).as_deref(), Some("both"));
    assert_eq!(chosen(&["c:3"], TagMatch::Any), None);
}
