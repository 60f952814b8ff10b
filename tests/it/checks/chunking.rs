//! However a batch is cut, spread over threads or spilled, the report is the same.

use std::collections::HashMap;

use sluice_engine::input::{Label, Part};
use sluice_engine::{Control, EngineError, Settings};

use crate::support::engine::{plan, row_numbers, settings, validate_with};

const CONTRACT: &str = "\
schema: {key: String, group: String, n: Int64, x: Float64}
steps:
  - rows_distinct: {columns_subset: key}
  - rows_distinct: {columns_subset: n, segments: group}
  - col_vals_increasing: {columns: n, decreasing_tol: 150}
  - col_vals_increasing: {columns: x, order_by: [group, n], segments: group}
  - col_vals_expr: {expr: n * 2 > x, when: \"group <> 'b'\"}
  - col_vals_regex: {columns: key, pattern: '^k[0-9]+$'}
  - col_sum_eq: {columns: x, value: 0}
  - col_sd_eq: {columns: x, value: 0}
  - col_pct_null: {columns: x, p: 0}
  - rows_complete:
  - col_vals_not_outlier: {columns: n, method: iqr, factor: 0.2}
  - col_vals_not_outlier: {columns: x, method: z_score, factor: 1.2, mostly: 0.8}
";

/// Returns a random CSV batch and the key of each of its rows.
fn random_batch(random: &mut fastrand::Rng) -> (String, Vec<String>) {
    let (mut batch, mut keys) = ("key,group,n,x\n".to_owned(), Vec::new());
    for _ in 0..random.usize(1..100) {
        let key = format!("k{}{}", random.u32(..150), random.choice(["", "", "", "\n\"\",\r\n"]).unwrap());
        let fraction = format!("{:e}", random.f64() * 1e3);
        let x = random.choice([&fraction, &fraction, "1e17", "", "oops"]).unwrap();
        let (group, end) = (random.choice(["a", "b", ""]).unwrap(), random.choice(["\n", "\r\n"]).unwrap());
        batch += &format!("\"{key}\",{group},{},{x}{end}", random.i32(-100..100));
        keys.push(key);
    }
    (batch, keys)
}

#[test]
fn any_split_gives_the_same_report() {
    let (plan, mut random) = (plan(CONTRACT), fastrand::Rng::with_seed(7));
    for _ in 0..25 {
        let (batch, keys) = random_batch(&mut random);
        let whole = validate_with(&plan, batch.as_bytes(), Label::Csv, &settings());
        let cut = Settings {
            block_bytes: random.usize(1..400),
            threads: random.usize(1..4),
            key_bytes: random.usize(..2000),
            ..settings()
        };
        assert_eq!(validate_with(&plan, batch.as_bytes(), Label::Csv, &cut), whole, "{cut:?}\n{batch}");

        let mut copies = HashMap::new();
        keys.iter().for_each(|key| *copies.entry(key).or_insert(0) += 1);
        let repeated: Vec<u64> = (1..).zip(&keys).filter(|(_, key)| copies[key] > 1).map(|(row, _)| row).collect();
        assert_eq!(row_numbers(&whole.findings.checks[1].samples), repeated);
    }
}

#[test]
fn a_cancelled_run_gives_no_verdict() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "key,group,n,x\na,b,1,2\n").unwrap();
    let control = Control::default();
    control.cancel();
    let outcome =
        sluice_engine::validate(&plan(CONTRACT), &[Part::file(file.path(), Label::Csv)], &settings(), &control);
    assert!(matches!(outcome, Err(EngineError::Cancelled)));
}
