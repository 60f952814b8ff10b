//! The version bump between two contracts, in both directions, for every kind of rule and setting.

use super::between;

const SCHEMA: &str = "schema: {n: Int64, m: Int64, x: Float64, s: String, day: Date, at: Datetime, tags: List}";

/// Each line has the old steps, the new steps, the bump from old to new, and the bump from new to old.
const STEPS: &str = r"
 | col_vals_not_null: {columns: n} | minor major
 | col_vals_null: {columns: n} | minor major
col_vals_not_null: {columns: [n, m]} | rows_complete: {columns_subset: [m, n]} | none none
rows_complete: {columns_subset: n} | rows_complete: {} | minor major
col_vals_not_null: {columns: n, mostly: 0.9} | col_vals_not_null: {columns: n, mostly: 0.95} | minor major
col_vals_not_null: {columns: n, mostly: 0.9} | col_vals_not_null: {columns: n} | minor major
col_vals_not_outlier: {columns: x, method: iqr, factor: 3} | col_vals_not_outlier: {columns: x, method: iqr, factor: 2} | minor major
col_vals_patterns: {columns: s, patterns: [a, b]} | col_vals_patterns: {columns: s, patterns: [a, c]} | major major
col_vals_strptime: {columns: s, format: '%Y'} | col_vals_strptime: {columns: s, format: '%y'} | major major
col_vals_json: {columns: s, schema: {maximum: 1}} | col_vals_json: {columns: s, schema: {minimum: 1}} | major major
col_names: {names: [a, b], match: exclude} | col_names: {names: [b, a], match: exclude} | none none
col_type: {columns: n, types: Int64} | col_type: {columns: n, types: Int32} | major major
col_count: {le: 9} | col_count: {le: 8} | minor major
col_vals_present: {columns: n} | col_vals_not_null: {columns: n} | minor major
col_vals_ge: {columns: x, value: 0} | col_vals_gt: {columns: x, value: 0} | minor major
col_vals_ge: {columns: n, value: 1} | col_vals_gt: {columns: n, value: 0} | none none
col_vals_lt: {columns: x, value: 10} | col_vals_le: {columns: x, value: 9.5} | minor major
col_vals_le: {columns: x, value: 1, na_pass: true} | col_vals_le: {columns: x, value: 1} | minor major
col_vals_le: {columns: x, value: 1, na_pass: true} | col_vals_le: {columns: x, value: 1, na_pass: true, nan_pass: false} | minor major
col_vals_gt: {columns: n, value: 0} | col_vals_lt: {columns: n, value: 0} | major major
col_vals_ne: {columns: n, value: 0} | col_vals_gt: {columns: n, value: 0} | minor major
col_vals_ge: {columns: n, value: 0} | col_vals_eq: {columns: n, value: 3} | minor major
col_vals_ge: {columns: day, value: 2026-01-01} | col_vals_gt: {columns: day, value: 2026-01-01} | minor major
col_vals_le: {columns: at, value: 2026-01-01T12:00:00Z} | col_vals_le: {columns: at, value: 2026-01-01T13:00:00+01:00} | none none
col_vals_ge: {columns: n, value: {column: m}} | col_vals_gt: {columns: n, value: {column: m}} | minor major
col_vals_between: {columns: x, left: 0, right: 10} | col_vals_between: {columns: x, left: 0, right: 10, inclusive: [true, false]} | minor major
col_vals_between: {columns: x, left: 0, right: 10} | col_vals_between: {columns: x, left: 1, right: 11} | major major
col_vals_between: {columns: x, left: 0, right: 10} | col_vals_ge: {columns: x, value: 0}, col_vals_le: {columns: x, value: 10} | none none
col_vals_outside: {columns: n, left: 2, right: 3} | col_vals_outside: {columns: n, left: 1, right: 3} | minor major
col_vals_in_set: {columns: s, set: [EUR, USD, GBP]} | col_vals_in_set: {columns: s, set: [USD, EUR]} | minor major
col_vals_in_set: {columns: s, set: [EUR, USD]} | col_vals_in_set: {columns: s, set: [USD, EUR]} | none none
col_vals_in_set: {columns: s, set: [EUR, USD]} | col_vals_in_set: {columns: s, set: [EUR, GBP]} | major major
col_vals_in_set: {columns: n, set: [1, null]} | col_vals_in_set: {columns: n, set: [1.0]} | minor major
col_vals_not_in_set: {columns: s, set: [a]} | col_vals_not_in_set: {columns: s, set: [a, b]} | minor major
col_vals_regex: {columns: s, pattern: '^[A-Z]{3}$'} | col_vals_in_set: {columns: s, set: [EUR]} | minor major
col_vals_regex: {columns: s, pattern: '^a'} | col_vals_regex: {columns: s, pattern: '^ab'} | major major
col_vals_regex: {columns: s, pattern: a} | col_vals_regex: {columns: s, pattern: a, inverse: true} | major major
col_vals_within_spec: {columns: s, spec: swift} | col_vals_within_spec: {columns: s, spec: BIC} | none none
col_vals_within_spec: {columns: s, spec: isbn} | col_vals_within_spec: {columns: s, spec: vin} | major major
col_vals_str_len: {columns: s, max_val: 5} | col_vals_str_len: {columns: s, min_val: 1, max_val: 4} | minor major
col_vals_multiple_of: {columns: x, value: 0.05} | col_vals_multiple_of: {columns: x, value: 0.1} | minor major
col_vals_conform: {columns: tags, schema: {maxItems: 3}} | col_vals_conform: {columns: tags, schema: {maxItems: 2, description: few}} | minor major
rows_conform: {schema: {required: [n]}} | rows_conform: {schema: {required: [n, m]}} | minor major
rows_conform: {schema: {anyOf: [{required: [n]}]}} | rows_conform: {schema: {anyOf: [{required: [m]}]}} | major major
 | rows_have_only: {columns_subset: [n]} | minor major
rows_have_only: {columns_subset: [n, m]} | rows_have_only: {columns_subset: [n]} | minor major
col_vals_expr: {expr: n > m} | conjointly: {exprs: [x > 0, (n>m)]} | minor major
col_vals_expr: {expr: n > m AND x > 0} | conjointly: {exprs: [x > 0, n > m]} | none none
col_vals_expr: {expr: n > m, na_pass: true} | col_vals_expr: {expr: n > m} | minor major
col_vals_expr: {expr: n > m} | col_vals_expr: {expr: n > m + 1} | major major
col_vals_expr: {expr: 'pl.col(a) > 1 &', id: py} | col_vals_expr: {expr: 'pl.col(a) > 2 &', id: py} | major major
rows_distinct: {columns_subset: [n, m]} | rows_distinct: {columns_subset: n} | minor major
rows_distinct: {} | rows_distinct: {columns_subset: n} | minor major
rows_distinct: {columns_subset: n, ignore_nulls: true} | rows_distinct: {columns_subset: n} | minor major
rows_distinct: {columns_subset: n, segments: s} | rows_distinct: {columns_subset: n} | minor major
rows_distinct: {columns_subset: n}, col_vals_not_null: {columns: n} | rows_distinct: {columns_subset: n, ignore_nulls: true}, col_vals_not_null: {columns: n} | none none
col_vals_increasing: {columns: n, decreasing_tol: 2} | col_vals_increasing: {columns: n, allow_stationary: true} | minor major
col_vals_increasing: {columns: n} | col_vals_increasing: {columns: n, order_by: m} | major major
col_vals_increasing: {columns: n} | col_vals_decreasing: {columns: n} | major major
row_count_match: {count: 100, tol: 10} | row_count_match: {count: 100, tol: 0.05} | minor major
row_count_match: {count: 100} | row_count: {between: [100, 100]} | none none
row_count: {ge: 1} | expect_min_rows: {min_rows: 5} | minor major
 | row_count: {le: 100} | major major
col_count_match: {count: 3, inverse: true} | col_count_match: {count: 7} | minor major
col_pct_null: {columns: n, p: 0.5, tol: 0.2} | col_pct_null: {columns: n, p: 0.5, tol: 0.1} | minor major
col_pct_null: {columns: n, p: 0.5} | col_pct_null: {columns: n, p: 0.1} | major major
col_sum_le: {columns: x, value: 10, tol: 1} | col_sum_le: {columns: x, value: 10} | minor major
col_avg_gt: {columns: x, value: 1} | col_avg_eq: {columns: x, value: 3, tol: 1} | minor major
col_sd_lt: {columns: x, value: 1} | col_sum_lt: {columns: x, value: 1} | major major
col_statistic: {columns: x, statistic: median, le: 5} | col_statistic: {columns: x, statistic: median, between: [1, 5]} | minor major
failure_count: {step: {col_vals_not_null: {columns: n}}, le: 5} | failure_count: {step: {col_vals_not_null: {columns: n}}, lt: 5} | minor major
failure_count: {step: {col_vals_not_null: {columns: n}}, unit: percent, le: 5} | col_vals_not_null: {columns: n} | minor major
key_count: {columns_subset: n, keys: repeated, le: 2} | rows_distinct: {columns_subset: n} | minor major
key_count: {columns_subset: n, keys: distinct, ge: 2} | key_count: {columns_subset: n, keys: distinct, ge: 3} | minor major
sql_query: {query: SELECT max(n) FROM batch, columns_subset: n, le: 5} | sql_query: {query: select max(n) from batch, columns_subset: n, le: 4} | minor major
data_freshness: {column: at, max_age: 1 day} | data_freshness: {column: at, max_age: 6 hours} | minor major
col_vals_in_reference: {columns: s, reference: a, na_pass: true} | col_vals_in_reference: {columns: s, reference: a} | minor major
col_vals_in_reference: {columns: s, reference: a} | col_vals_in_reference: {columns: s, reference: b} | major major
no_silent_restatement: {key: n, columns: x} | no_silent_restatement: {key: n, columns: [x, m]} | minor major
no_silent_restatement: {key: n, columns: x} | no_silent_restatement: {key: n, columns: x, final_when: m > 0} | major major
row_count_vs_history: {ratio: [0.5, 2]} | row_count_vs_history: {ratio: [0.5, 2], month_end: [1, 2]} | minor minor
 | col_vals_null: {columns: n, severity: warning} | minor minor
col_vals_ge: {columns: x, value: 0, severity: warning} | col_vals_ge: {columns: x, value: 5, severity: warning} | minor minor
col_vals_ge: {columns: x, value: 0, severity: warning} | col_vals_ge: {columns: x, value: 0} | minor major
 | like_history: {} | minor major
like_history: {} | like_history: {columns: x, window: 20, sensitivity: low} | minor minor
like_history: {severity: warning} | like_history: {window: 20} | minor major
col_vals_change: {key: s, columns: x, max_change: 0.2} | col_vals_change: {key: s, columns: x, max_change: 0.1} | minor minor
col_vals_change: {key: s, columns: x, max_change: 0.2} | col_vals_change: {key: s, columns: x, max_unchanged: 2} | major major
col_vals_change: {key: s, columns: x, max_change: 0.2} | col_vals_change: {key: n, columns: x, max_change: 0.2} | major major
row_count_vs_history: {ratio: [1, 2]} | row_count_vs_history: {ratio: [1, 2], segments: s} | major major
row_count_vs_history: {ratio: [1, 2]} | row_count_vs_history: {ratio: [1, 2], dates: {2026-12-24: [0, 1]}} | minor minor
 | not_resent: {} | minor major
data_freshness: {column: at, max_age: 1 day} | data_freshness: {column: at, max_age: 24h} | none none
 | col_exists: {columns: n} | none none
 | col_exists: {columns: other} | minor major
 | col_schema_match: {schema: {n: Int64}, complete: false} | minor major
col_vals_null: {columns: n, active: false} | col_vals_null: {columns: n} | minor major
col_vals_null: {columns: n, when: m > 0 AND x > 0} | col_vals_null: {columns: n, when: m > 0} | minor major
col_vals_null: {columns: n, when: m > 0} | col_vals_null: {columns: n, when: m < 0} | major major
col_vals_null: {columns: n, severity: warning} | col_vals_null: {columns: n} | minor major
col_vals_null: {columns: n, severity: error} | col_vals_null: {columns: n, severity: critical} | patch patch
col_vals_null: {columns: n, thresholds: {error: 0.2}} | col_vals_null: {columns: n, thresholds: {error: 0.1}} | minor major
col_vals_null: {columns: n, thresholds: {error: 5}} | col_vals_null: {columns: n, thresholds: {error: 0.1}} | major major
col_vals_null: {columns: n} | col_vals_null: {columns: n, brief: unused, tags: ['a:b']} | patch patch
col_vals_null: {columns: n}, col_vals_null: {columns: m} | col_vals_null: {columns: [m, n], id: renamed} | none none
";

/// Like [`STEPS`], but for the other keys of a contract. `;` stands for a line break.
const KEYS: &str = r"
schema: {a: Int64} | schema: {a: Int64, b: String} | minor major
schema: {a: Int64} | schema: {a: Int64, b: String}; columns: {b: {optional: true}} | minor major
schema: {a: Int64} | schema: {b: Int64} | major major
schema: {a: Int32} | schema: {a: Int64} | major major
schema: {a: Datetime} | schema: {a: Datetime('us')} | minor major
schema: {a: Int64} | schema: {a: int64} | none none
schema: {a: Int64, b: String} | schema: {b: String, a: Int64} | major major
schema: {a: Int64, b: String}; schema_match: {in_order: false} | schema: {b: String, a: Int64}; schema_match: {in_order: false} | none none
schema: {a: Int64}; schema_match: {complete: false} | schema: {a: Int64} | minor major
schema: {a: Int64}; columns: {a: {optional: true}} | schema: {a: Int64} | minor major
columns: {a: {unit: EUR}} | columns: {a: {unit: cents}} | major major
columns: {a: {concept: CleanPrice}} | columns: {a: {concept: DirtyPrice}} | major major
 | columns: {a: {unit: EUR}} | minor major
 | columns: {a: {sensitive: true}} | minor major
 | columns: {a: {coerce: coerce_to_integer}} | major major
columns: {a: {lax: integer}} | | minor major
 | columns: {a: {description: words}} | patch patch
owner: a; consumers: [x] | owner: b; description: words; x-team: c | patch patch
thresholds: {error: 0.1} | thresholds: {error: 0.05} | minor major
thresholds: {warning: 1} | | minor major
allow_empty: true | | minor major
on_violation: warn | on_violation: raise | minor major
 | read: {delimiter: '!'} | minor major
 | read: {trailer: 'END,{count}'} | minor major
 | read: {null_values: ['-']} | major major
read: {decimal: '.'} | read: {decimal: ','} | major major
gate: {on_error: warn} | | minor major
gate: {validate: false}; steps: [col_vals_null: {columns: a}] | steps: [col_vals_null: {columns: a}] | minor major
 | gate: {second_approver: true} | minor major
targets: {min_accuracy: 0.9} | targets: {max_violation_rate: 0.05} | minor major
targets: {min_accuracy: 0.9} | targets: {max_violation_rate: 0.1} | none none
 | sla: {due: 18:00} | minor major
sla: {due: 18:00} | sla: {due: ['18:00:00']} | none none
sla: {due: 18:00, grace: 1h} | sla: {due: 18:00, min_rows: 5} | minor major
sla: {due: 18:00} | sla: {due: 18:00, holidays: [2026-12-25]} | minor minor
compatibility: none | | minor major
sunset_notice: 30 days | sunset_notice: 90 days | minor major
datasets: {a: {}, b: {}} | datasets: {a: {}, b: {}, c: {}} | minor major
";

fn assert_bumps(table: &str, contract: impl Fn(&str) -> String) {
    let mut wrong = Vec::new();
    for row in table.lines().filter(|row| !row.is_empty()) {
        let [old, new, expected] = row.split('|').map(str::trim).collect::<Vec<_>>()[..] else { panic!("{row}") };
        let (there, back) = (between(&contract(old), &contract(new)), between(&contract(new), &contract(old)));
        if format!("{} {}", there.bump, back.bump) != expected {
            wrong.push(format!("{row}: {} {}", there.bump, back.bump));
        }
        assert_eq!(between(&contract(new), &contract(new)).changes, [], "{row}");
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_kind_of_rule_in_both_directions() {
    assert_bumps(STEPS, |steps| format!("name: t\n{SCHEMA}\nsteps: [{steps}]"));
}

#[test]
fn every_other_key_in_both_directions() {
    assert_bumps(KEYS, |keys| format!("name: t\n{}", keys.replace("; ", "\n")));
}

#[test]
fn storage_details_are_major_when_changed_and_a_patch_when_dropped() {
    let table = "
format: csv, | format: parquet, | major major
saveMode: append, | saveMode: overwrite, | major major
saveMode: append, | | patch minor
catalog: {required: true, table: a}, | catalog: {required: true, table: b}, | major major
catalog: {required: true, table: a}, | | patch minor";
    assert_bumps(table, |keys| {
        format!(
            "id: t\nversion: '1.0'\noutputs: [{{name: o, location: l, {keys} schema: {{fields: [{{name: a, type: long}}]}}}}]"
        )
    });
}
