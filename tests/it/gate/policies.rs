//! What the switches and `on_error` do to rows and verdicts.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use sluice_contract::model::Plan;
use sluice_contract::model::gate::{OnError, Switches};
use sluice_contract::report::{Status, Verdict};
use sluice_engine::Settings;

use super::pluck;
use crate::support::command::Workdir;
use crate::support::engine::{lint, parse_ndjson, plan_with, settings, split_rows, validate};

fn plan_with_switches(contract: &str, switches: Value) -> Plan {
    plan_with(contract, serde_json::from_value::<Switches>(switches).unwrap())
}

#[test]
fn only_a_lenient_policy_without_an_error_threshold_lets_failing_rows_degrade_a_batch() {
    use Verdict::{Degraded, Failed};
    let verdicts = |step: &str, batch: &str| {
        OnError::NAMED.map(|(name, _)| {
            let gate = format!("gate: {{on_error: {name}, dead_letters: sluice}}");
            validate(&format!("schema: {{n: Int64}}\n{gate}\nsteps: [{step}]"), batch).verdict
        })
    };
    let positive = |more: &str| format!("col_vals_gt: {{columns: n, value: 0, {more}}}");
    let (batch, lenient) = ("n\n1\n2\n-9\n", [Failed, Degraded, Degraded, Degraded]);
    assert_eq!(verdicts(&positive(""), batch), lenient);
    assert_eq!(verdicts(&positive(""), "n\n1\nx\n"), lenient);
    assert_eq!(verdicts(&positive("thresholds: {error: 2}"), batch)[1..], [Degraded; 3]);
    assert_eq!(verdicts(&positive("thresholds: {error: 1}"), batch), [Failed; 4]);
    assert_eq!(verdicts(&positive("severity: error"), batch), [Failed; 4]);
    assert_eq!(verdicts(&positive(""), "n\n1\n"), [Verdict::Passed; 4]);
    // A failure of the batch as a whole stops it under every policy.
    assert_eq!(verdicts("row_count: {ge: 4}", batch), [Failed; 4]);
    assert_eq!(verdicts(&positive(""), "m\n1\n"), [Failed; 4]);
    // The order is fail, warn, skip, quarantine. The last two run batch checks on the valid rows only, and need at
    // least one valid row.
    assert_eq!(
        verdicts(&format!("{}, col_sum_gt: {{columns: n, value: 0}}", positive("")), batch),
        [Failed, Failed, Degraded, Degraded]
    );
    assert_eq!(verdicts(&format!("{}, row_count: {{ge: 3}}", positive("")), batch), [Failed, Degraded, Failed, Failed]);
    assert_eq!(verdicts(&positive(""), "n\n-1\n")[2..], [Failed; 2]);
}

#[test]
fn the_switches_skip_row_rules_or_batch_rules() {
    let contract = "name: t\nschema: {n: Int64}\nsteps: [col_vals_gt: {columns: n, value: 0}, row_count: {ge: 9}]";
    let run = |switches| {
        let (validation_result, [_, invalid]) =
            split_rows(&plan_with_switches(contract, switches), b"n\n1\n-1\n", &settings());
        (validation_result.findings.checks.iter().map(|check| check.status).collect::<Vec<_>>(), invalid.len())
    };
    assert_eq!(run(json!({"validate": false})), (vec![Status::Skipped, Status::Skipped, Status::Failed], 0));
    assert_eq!(run(json!({"quality": false})), (vec![Status::Passed, Status::Failed, Status::Skipped], 1));
}

#[test]
fn valid_rows_can_carry_their_concepts() {
    let contract = "name: t\nschema: {px: Float64, n: Int64}\ncolumns: {px: {concept: CleanPrice}}";
    let first =
        |switches| split_rows(&plan_with_switches(contract, switches), b"px,n\n1.5,2\n", &settings()).1[0].remove(0);
    assert_eq!(first(json!({})), json!({"px": 1.5, "n": 2}));
    let annotations = first(json!({"annotate": true}))["_concept_annotations"].take();
    assert_eq!(
        (annotations.as_object().unwrap().len(), &annotations["px"]["primary"]["concept"]),
        (1, &json!("CleanPrice"))
    );
}

#[test]
fn a_gate_is_linted() {
    let errors = lint("name: t\ngate: {on_error: quarantin, dead_letters: here, validat: false}").errors;
    let paths: BTreeSet<_> = errors.iter().map(|error| error.path.as_str()).collect();
    assert_eq!(paths, ["gate.dead_letters", "gate.on_error", "gate.validat"].into());
}

const LEDGER: &str = "\
name: ledger
schema: {serial: Int64, key: String, n: Int64}
steps:
  - col_vals_gt: {columns: n, value: 0}
  - rows_distinct: {columns_subset: key}
  - col_vals_lt: {columns: n, value: 5, severity: warning}
  - col_sum_gt: {columns: n, value: 1000000}
";

/// Returns a batch with numbered rows, the numbers of its invalid rows (which break a row rule or cannot be read), and
/// the numbers of the malformed rows among them.
fn random_ledger(random: &mut Rng) -> (String, Vec<u64>, Vec<u64>) {
    let is_csv = random.bool();
    let cell = |random: &mut Rng| random.choice(["1", "2", "3", "7", "9", "-1", "x"]).unwrap();
    let rows: Vec<_> = (1..=random.u64(2..60))
        .map(|serial| (serial, random.u8(..200), cell(random), serial > 1 && random.u8(..12) == 0))
        .collect();
    let line = |&(serial, key, n, is_broken): &(u64, u8, &str, bool)| match (is_csv, is_broken) {
        (true, true) => format!("{serial},k{key},{n},surplus\n"),
        (true, false) => format!("{serial},k{key},{n}\n"),
        (false, true) => format!("{{\"serial\": {serial}, oops}}\n"),
        (false, false) => format!(
            "{}\n",
            json!({"serial": serial, "key": format!("k{key}"), "n": n.parse::<i64>().map_or(json!(n), |n| json!(n))})
        ),
    };
    let batch = if is_csv { "serial,key,n\n" } else { "" }.to_owned() + &rows.iter().map(line).collect::<String>();
    let is_repeated = |key| rows.iter().filter(|row| row.1 == key && !row.3).count() > 1;
    let invalid =
        rows.iter().filter(|(_, key, n, is_broken)| *is_broken || ["-1", "x"].contains(n) || is_repeated(*key));
    (batch, invalid.map(|row| row.0).collect(), rows.iter().filter(|row| row.3).map(|row| row.0).collect())
}

#[test]
fn no_policy_loses_or_duplicates_a_row() {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let (batch, invalid, broken) = random_ledger(&mut random);
        let count = batch.lines().filter(|line| !line.starts_with("serial")).count() as u64;
        let settings = Settings { block_bytes: random.usize(40..2000), ..settings() };
        for (name, policy) in OnError::NAMED {
            let plan = plan_with_switches(
                LEDGER,
                json!({"on_error": name, "dead_letters": "sluice", "quality": random.bool(), "annotate": random.bool()}),
            );
            let (validation_result, [passed_on, set_aside]) = split_rows(&plan, batch.as_bytes(), &settings);
            let out = if policy == OnError::Warn { &broken } else { &invalid };
            let rest: Vec<_> = (1..=count).filter(|serial| !out.contains(serial)).collect();
            assert_eq!(
                (pluck(&passed_on, "/serial"), pluck(&set_aside, "/_row")),
                (json!(rest), json!(out)),
                "{seed} {name}"
            );
            assert_eq!(
                (validation_result.rows.total, validation_result.rows.invalid),
                (count, invalid.len() as u64),
                "{seed} {name}"
            );
        }
        if seed < 10 {
            let workdir = Workdir::with_files(&[("c.yaml", LEDGER)]);
            workdir.pipe(batch.as_bytes(), "validate c.yaml - --on-error quarantine --dead-letters dead");
            assert_eq!(
                pluck(&parse_ndjson(&std::fs::read_to_string(workdir.path("dead")).unwrap()), "/row"),
                json!(invalid),
                "{seed}"
            );
        }
    }
}
