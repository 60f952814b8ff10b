//! If a diff says that consumers are unaffected, no batch gets a better verdict under the new contract. If it says that
//! producers are unaffected, no batch gets a worse one.

use fastrand::Rng;
use sluice_contract::model::diff::Party;
use sluice_engine::input::Label;

use super::between;
use crate::support::engine::{plan, settings, validate_with};
use sluice_contract::report::Verdict;

/// Step templates, in which each `#` becomes a small number, and each `(a/b)` one of its choices.
const TEMPLATES: [&str; 23] = [
    "col_vals_(gt/ge/lt/le/eq/ne): {columns: (n/x), value: #(/.5), na_pass: (true/false)",
    "col_vals_(gt/ge/le/ne): {columns: n, value: {column: x}, na_pass: (true/false)",
    "col_vals_(between/outside): {columns: (n/x), left: (0/1/1.5), right: (2/3), inclusive: [(true/false), (true/false)], na_pass: (true/false)",
    "col_vals_in_set: {columns: (n/x), set: [#, #, #(/, null)]",
    "col_vals_not_in_set: {columns: (n/x), set: [#(/, #)], na_pass: (true/false)",
    "col_vals_in_set: {columns: s, set: [a, (b/ab/a)(/, null)]",
    "col_vals_regex: {columns: s, pattern: (a/b), inverse: (true/false), na_pass: (true/false)",
    "col_vals_str_len: {columns: s, (min_val/max_val): (1/2), na_pass: (true/false)",
    "col_vals_multiple_of: {columns: (n/x), value: (0.5/1/2), na_pass: (true/false)",
    "col_vals_(not_null/not_null/null): {columns: (n/x/s)",
    "col_vals_not_outlier: {columns: n, method: (iqr/z_score), factor: (0.5/1)",
    "rows_complete: {columns_subset: [(n/n, s/n, x, s)]",
    "rows_distinct: {columns_subset: [(n/s/n, s)], ignore_nulls: (true/false)(/, segments: s/)",
    "col_vals_increasing: {columns: n, decreasing_tol: (0/1/2), na_pass: (true/false)(//, segments: s)",
    "conjointly: {exprs: [n > 0(/, x < 3)], na_pass: (true/false)",
    "row_count: {(ge/le/gt/ne): #",
    "row_count_match: {count: #, tol: (0/1/2), inverse: (false/false/true)",
    "col_pct_null: {columns: n, p: (0/0.5), tol: (0/0.5/1)",
    "col_(sum/avg)_(le/ge/eq): {columns: n, value: #, tol: (0/1)",
    "col_statistic: {columns: n, statistic: (min/max), (le/ge): #",
    "failure_count: {step: {col_vals_not_null: {columns: n}}, unit: (rows/rows/percent), (le/lt/ge): #",
    "key_count: {columns_subset: n, keys: (repeated/surplus/distinct), ignore_nulls: (true/false), (le/ge): #",
    "col_vals_conform: {columns: n, schema: {(minimum/maximum): #}, na_pass: (true/false)",
];
const OPTIONS: &str = "(/////, severity: warning/, severity: error/, when: x > 0/, mostly: 0.5/, thresholds: {error: 2}/, thresholds: {warning: 1, error: 0.5})}";
const SETTINGS: &str = "(/////allow_empty: true/thresholds: {error: 2}/thresholds: {warning: 1, error: 0.6})";

fn fill_template(template: &str, random: &mut Rng) -> String {
    let mut pieces = template.split(['(', ')']);
    let mut text = pieces.next().unwrap().to_owned();
    while let Some((choices, after)) = pieces.next().zip(pieces.next()) {
        text.extend([random.choice(choices.split('/').collect::<Vec<_>>()).unwrap(), after]);
    }
    text.chars().map(|c| if c == '#' { random.char('0'..='3') } else { c }).collect()
}

fn random_batch(random: &mut Rng) -> String {
    let rows = (0..random.usize(..5)).map(|row| {
        format!("{row},{}\n", fill_template("(#/#/#/#/#/#//oops),(#/#/#/#.5//NaN/oops),(a/a/b/ab/)", random))
    });
    format!("id,n,x,s\n{}", rows.collect::<String>())
}

#[test]
fn a_diff_reports_every_change_that_can_alter_a_verdict() {
    let (mut random, mut compared) = (Rng::with_seed(6), 0);
    let contract = |(settings, steps): &(String, Vec<String>)| {
        format!(
            "name: t\nschema: {{id: Int64, n: Int64, x: Float64, s: String}}\n{settings}\nsteps: [{}]",
            steps.join(", ")
        )
    };
    while compared < 150 {
        let kinds: Vec<_> = (0..random.usize(1..3)).map(|_| random.choice(TEMPLATES).unwrap()).collect();
        let step = |kind: &str, random: &mut Rng| {
            let checks_rows = kind.starts_with("col_vals") || kind.starts_with("rows_");
            let options = if checks_rows { OPTIONS.to_owned() } else { OPTIONS.replace(", mostly: 0.5", "") };
            fill_template(kind, random) + &fill_template(&options, random)
        };
        let old = (
            fill_template(SETTINGS, &mut random),
            kinds.iter().map(|kind| step(kind, &mut random)).collect::<Vec<_>>(),
        );
        let mut new = old.clone();
        let index = random.usize(..kinds.len());
        new.1[index] = step(if random.bool() { kinds[index] } else { random.choice(TEMPLATES).unwrap() }, &mut random);
        match random.u8(..4) {
            0 => new.0 = fill_template(SETTINGS, &mut random),
            1 => new.1.push(step(random.choice(TEMPLATES).unwrap(), &mut random)),
            _ => {}
        }
        let (old, new) = (contract(&old), contract(&new));
        let changes = between(&old, &new).changes;
        let is_unaffected = |party| changes.iter().all(|change| !change.affects.contains(&party));
        let (keeps_promises, keeps_passing) = (is_unaffected(Party::Consumers), is_unaffected(Party::Producers));
        if old == new || !keeps_promises && !keeps_passing {
            continue;
        }
        compared += 1;
        let plans = [plan(&old), plan(&new)];
        for batch in (0..12).map(|_| random_batch(&mut random)) {
            let [before, after] =
                plans.each_ref().map(|plan| validate_with(plan, batch.as_bytes(), Label::Csv, &settings()));
            let case = format!("{old}\n\n{new}\n\n{batch}{:?}\n{:?}\n{changes:#?}", before.reasons, after.reasons);
            // A rule that only warns is no promise.
            let was_only_warned = before.verdict == Verdict::Degraded && old.contains("severity: warning");
            assert!(
                !keeps_promises || was_only_warned || after.verdict >= before.verdict,
                "a promise was lost:\n{case}"
            );
            assert!(!keeps_passing || after.verdict <= before.verdict, "data now fails:\n{case}");
        }
    }
}
