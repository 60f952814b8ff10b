//! Export, then import: every rule that is reported as kept gives the verdict that it gave before.

use std::collections::HashMap;

use fastrand::Rng;
use sluice_contract::dialect::export::{Target, export};
use sluice_contract::report::{Status, ValidationResult};

use super::validate;
use crate::support::engine::{invalid_rows, parse_contract};

const TARGETS: [Target; 7] = [
    Target::Yaml,
    Target::Json,
    Target::Pointblank,
    Target::Odcs,
    Target::Jsonschema,
    Target::Frictionless,
    Target::Dbt,
];

/// Each column's name, type and values. The empty value is null.
const COLUMNS: [(&str, &str, &[&str]); 7] = [
    ("n", "Int64", &["-1", "0", "2", "3", "4", ""]),
    ("m", "Int64", &["0", "3", ""]),
    ("x", "Float64", &["-0.5", "0.25", "1.5", "3", ""]),
    ("the code", "String", &["ab", "NO", "it's", "a1", "٣", "007", "a@b.co", ""]),
    ("day", "Date", &["2026-03-29", "2026-03-30", "2026-03-31", ""]),
    ("at", "Datetime", &["2026-03-31T08:00:00", "2026-03-31T11:30:00", ""]),
    ("ok", "Boolean", &["true", "false", ""]),
];

/// One step per line. `?` stands for the options that are drawn at random.
const STEPS: &str = r#"
col_vals_not_null: {columns: n ?}
col_vals_null: {columns: m ?}
col_vals_gt: {columns: n, value: 0 ?}
col_vals_ge: {columns: n, value: 2.5, na_pass: true ?}
col_vals_lt: {columns: x, value: 1.5, na_pass: true ?}
col_vals_le: {columns: x, value: -0.5 ?}
col_vals_le: {columns: x, value: .inf ?}
col_vals_eq: {columns: the code, value: NO, na_pass: true ?}
col_vals_ne: {columns: n, value: 3, na_pass: true ?}
col_vals_eq: {columns: ok, value: yes ?}
col_vals_gt: {columns: day, value: 2026-03-29, na_pass: true ?}
col_vals_le: {columns: at, value: 2026-03-31T09:00:00 ?}
col_vals_ge: {columns: n, value: {column: m}, na_pass: true ?}
col_vals_ge: {columns: n, value: {column: m} ?}
col_vals_between: {columns: n, left: 0, right: 3, inclusive: [false, true] ?}
col_vals_between: {columns: x, left: 0.25, right: 3, na_pass: true ?}
col_vals_outside: {columns: n, left: 0, right: 2, na_pass: true ?}
col_vals_in_set: {columns: the code, set: [ab, NO, "it's", '007'] ?}
col_vals_in_set: {columns: the code, set: [ab, a1, '007', null] ?}
col_vals_in_set: {columns: n, set: [-1, 0, 2, 3, null] ?}
col_vals_in_set: {columns: day, set: [2026-03-30, 2026-03-31] ?}
col_vals_in_set: {columns: m, set: [null] ?}
col_vals_not_in_set: {columns: the code, set: [ab] ?}
col_vals_not_in_set: {columns: x, set: [1.5], na_pass: true ?}
col_vals_regex: {columns: the code, pattern: '^[a-z]+$', na_pass: true ?}
col_vals_regex: {columns: the code, pattern: 'a|^N' ?}
col_vals_regex: {columns: the code, pattern: '\d', na_pass: true ?}
col_vals_regex: {columns: the code, pattern: b, inverse: true ?}
col_vals_within_spec: {columns: the code, spec: email, na_pass: true ?}
col_vals_str_len: {columns: the code, min_val: 2, max_val: 3, na_pass: true ?}
col_vals_multiple_of: {columns: n, value: 2, na_pass: true ?}
col_vals_multiple_of: {columns: x, value: 0.5 ?}
col_vals_patterns: {columns: the code, patterns: ['^(?!N)', '[a-z]'], all: true, na_pass: true ?}
col_vals_strptime: {columns: the code, format: '%j' ?}
col_vals_json: {columns: the code, schema: {type: number}, na_pass: true ?}
col_vals_not_outlier: {columns: n, method: z_score, factor: 1.2 ?}
col_exists: {columns: n, position: 1 ?}
col_names: {names: [n, m], match: include ?}
col_type: {columns: n, types: [Int64, Date] ?}
col_count: {le: 20 ?}
col_vals_conform: {columns: n, schema: {anyOf: [{maximum: 0}, {minimum: 3}]}, na_pass: true ?}
col_vals_increasing: {columns: n, allow_stationary: true, na_pass: true ?}
col_vals_expr: {expr: 'n > m OR ok' ?}
conjointly: {exprs: ['n >= 0', 'x < 3 -- small'], na_pass: true ?}
rows_distinct: {columns_subset: m ?}
rows_distinct: {columns_subset: m, ignore_nulls: true ?}
rows_distinct: {columns_subset: [m, ok] ?}
rows_distinct: {columns_subset: [m, ok], ignore_nulls: true ?}
rows_distinct: {columns_subset: m, segments: ok ?}
rows_complete: {columns_subset: [n, day] ?}
rows_complete: {brief: all ?}
col_exists: {columns: n ?}
col_count_match: {count: 7 ?}
row_count_match: {count: 2, tol: 1 ?}
row_count_match: {count: 2, inverse: true ?}
row_count: {gt: 1, le: 3 ?}
col_pct_null: {columns: m, p: 0.5, tol: 0.5 ?}
col_sum_ge: {columns: n, value: 4, tol: 1 ?}
col_sum_eq: {columns: m, value: 0 ?}
col_avg_lt: {columns: x, value: 1 ?}
col_sd_le: {columns: n, value: 1.7 ?}
col_statistic: {columns: n, statistic: max, between: [2, 3] ?}
col_statistic: {columns: x, statistic: 0.75, gt: 1 ?}
min_score: {score: completeness, value: 50 ?}
min_score: {column: n, value: 99 ?}
col_vals_in_reference: {columns: n, reference: {this_batch: true}, column: x ?}
failure_count: {step: {col_vals_not_null: {columns: m}}, unit: percent, lt: 50 ?}
failure_count: {step: {col_vals_gt: {columns: n, value: 0}}, le: 1 ?}
key_count: {columns_subset: m, keys: distinct, ge: 2 ?}
key_count: {columns_subset: [m], keys: repeated, ignore_nulls: true, outside: [1, 5] ?}
sql_query: {query: 'SELECT max(n) - min(n) FROM batch', columns_subset: n, le: 2 ?}
data_freshness: {column: at, max_age: 1 hour ?}
expect_value_not_in: {column_name: the code, values: [ab, a1] ?}
expect_string_starts_with: {column_name: the code, prefix: a ?}
expect_unique_rows: {column_names: [ok] ?}
"#;
const OPTIONS: [&str; 4] =
    [", severity: warning", ", when: 'm = 3'", ", severity: critical", ", thresholds: {warning: 1}"];

fn random_batch(random: &mut Rng) -> String {
    let mut lines = vec![COLUMNS.map(|(name, ..)| name).join(",")];
    for _ in 0..random.usize(1..5) {
        let row = COLUMNS.map(|(_, _, values)| *random.choice(values).unwrap());
        // A row of only nulls would be skipped as empty.
        lines.push(if row.concat().is_empty() { "0,,,,,,".to_owned() } else { row.join(",") });
    }
    lines.join("\n") + "\n"
}

fn is_evaluated(validation_result: &ValidationResult) -> bool {
    validation_result.findings.checks.iter().all(|check| check.status != Status::NotEvaluated)
}

#[test]
fn an_exported_rule_keeps_its_verdict() {
    let (mut random, mut kept) = (Rng::with_seed(11), HashMap::<String, usize>::new());
    let schema = COLUMNS.map(|(name, kind, _)| format!("{name}: {kind}")).join(", ");
    for step in STEPS.trim().lines() {
        for options in ["", random.choice(OPTIONS).unwrap()] {
            // The unquoted `NO` stops the native exports from returning the source text unchanged.
            let text =
                format!("name: t\nallow_empty: NO\nschema: {{{schema}}}\nsteps:\n  - {}", step.replace(" ?", options));
            let contract = parse_contract(&text);
            let batches: Vec<_> =
                (0..6).map(|_| random_batch(&mut random)).map(|batch| (validate(&text, &batch), batch)).collect();
            for target in TARGETS {
                let export = export(&contract, target, None).unwrap();
                if export.left_out.iter().any(|omission| omission.id.as_deref() != Some("schema")) {
                    parse_contract(&export.text);
                    continue;
                }
                *kept.entry(target.to_string()).or_default() += 1;
                for (before, batch) in &batches {
                    let (after, case) =
                        (validate(&export.text, batch), format!("{step}{options}\n{}\n{batch}", export.text));
                    assert!(
                        is_evaluated(before) && is_evaluated(&after),
                        "{case}{:?}{:?}",
                        before.reasons,
                        after.reasons
                    );
                    // A warning severity leaves failing rows valid and a warning threshold does not. An export may turn
                    // one into the other, so the verdicts may differ when one side has no valid row.
                    if options.contains("warning") && before.rows.valid.min(after.rows.valid) == 0 {
                        continue;
                    }
                    assert_eq!(after.verdict, before.verdict, "{case}{:?}{:?}", before.reasons, after.reasons);
                    // Invalid rows are not compared for a SQL rule, which only counts rows, or for a warning (see
                    // above).
                    if !export.text.contains("type: sql") && !options.contains("warning") {
                        assert_eq!(invalid_rows(&after), invalid_rows(before), "{case}");
                    }
                }
            }
        }
    }
    for (target, least) in [
        ("yaml", 128),
        ("json", 126),
        ("pointblank", 55),
        ("odcs", 90),
        ("jsonschema", 20),
        ("frictionless", 20),
        ("dbt", 65),
    ] {
        assert!(kept[target] >= least, "{kept:?}");
    }
}
