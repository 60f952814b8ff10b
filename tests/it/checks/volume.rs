//! The fast paths that only large batches take give the same results as the plain ones.

use polars::prelude::{NamedFrom, Series};
use polars_parquet::write::CompressionOptions;
use sluice_engine::Settings;
use sluice_engine::input::Label;

use crate::support::engine::{plan, settings, validate_with};
use crate::support::formats::parquet;

const CONTRACT: &str = r"
schema: {code: String, key: String}
steps:
  - col_vals_regex: {columns: code, pattern: '^\w+\d$'}
  - col_vals_regex: {columns: key, pattern: '7$', inverse: true}
  - col_vals_in_set: {columns: code, set: [a1, '', twelve_bytes]}
  - col_vals_not_in_set: {columns: code, set: [a1, thirteen_byte]}
  - col_vals_within_spec: {columns: code, spec: ipv4}
  - rows_distinct: {columns_subset: key}
";
const CODES: [&str; 9] = ["a1", "a", "", "é1", "é-", "twelve_bytes", "thirteen_byte", "1.2.3.4", "1.2.3.400"];

#[test]
fn tables_dictionaries_and_threads_change_no_count() {
    let mut random = fastrand::Rng::with_seed(17);
    let codes: Vec<_> = (0..40_001).map(|_| random.choice(CODES).unwrap()).collect();
    let keys: Vec<_> = (0..codes.len()).map(|row| format!("key number {}", row % 39_000)).collect();
    let count = |fails: &dyn Fn(&str) -> bool| codes.iter().filter(|code| fails(code)).count() as u64;
    let expected = [
        0,
        count(&|code| !["a1", "é1"].contains(&code)),
        keys.iter().filter(|key| key.ends_with('7')).count() as u64,
        count(&|code| !["a1", "", "twelve_bytes"].contains(&code)),
        count(&|code| ["a1", "thirteen_byte"].contains(&code)),
        count(&|code| code != "1.2.3.4"),
        2 * 1001,
    ];

    let lines = codes.iter().zip(&keys).map(|(code, key)| format!("\"{code}\",{key}\n"));
    let csv = format!("code,key\n{}", lines.collect::<String>()).into_bytes();
    let columns = [Series::new("code".into(), &codes), Series::new("key".into(), &keys)];
    for batch in [csv, parquet(&columns, 30_000, CompressionOptions::Uncompressed)] {
        let spilling = Settings { threads: 3, key_bytes: 200_000, ..settings() };
        let validation_result = validate_with(&plan(CONTRACT), &batch, Label::Generic, &spilling);
        assert_eq!(validation_result.findings.checks.iter().map(|check| check.failed).collect::<Vec<_>>(), expected);
    }
}
