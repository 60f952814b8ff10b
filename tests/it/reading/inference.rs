//! `sluice infer`.

use polars::prelude::{NamedFrom, Series};

use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::formats::{plain_parquet, workbook};

/// Infers a contract from the sample, asserts that the sample passes it, and returns its text.
#[track_caller]
fn draft(sample: impl AsRef<[u8]>, flags: &str) -> String {
    let workdir = Workdir::with_files(&[]);
    workdir.write("sample", sample);
    let drafted = workdir.run(&format!("infer sample{flags}"));
    assert_eq!(drafted.status, 0, "{}", drafted.stderr);
    workdir.write("draft.yaml", &drafted.stdout);
    let tried = workdir.run("validate draft.yaml sample --json");
    assert_eq!((&tried.json()["all_passed"], &*tried.stderr), (&true.into(), ""), "{}{}", drafted.stdout, tried.stdout);
    drafted.stdout
}

#[test]
fn a_draft_has_types_read_options_and_modest_rules() {
    let row = |n: usize| format!("{};0{};{},5;{};{}.01.2026;\n", 100 + n, n % 7, n, ["EUR", "NO"][n % 2], n + 1);
    let sample = format!("orderId;branch;net amount;currency;due;note\n{}", (0..20).map(row).collect::<String>());
    let expected = r#"# Drafted from a sample of 20 rows. Review it: a sample shows what did happen, not what may.
contract:
  name: orders
  version: 1.0.0
  schema:
    orderId: String  # digits, but an identifier
    branch: String
    net amount: Float64
    currency: String
    due: Date
    note: null  # any type: the sample has no value
  # How the sample is written. Every batch will be checked against this.
  read:
    delimiter: ";"
    columns:
      net amount: {decimal: ","}
      due: {date_format: "%d.%m.%Y"}
  steps:
    # Never null in the sample.
    - col_vals_not_null: {columns: orderId}
    - col_vals_not_null: {columns: branch}
    - col_vals_not_null: {columns: net amount}
    - col_vals_not_null: {columns: currency}
    - col_vals_not_null: {columns: due}
    # Looks like the key.
    - rows_distinct: {columns_subset: orderId}
    # Never negative in the sample.
    - col_vals_ge: {columns: net amount, value: 0, na_pass: true, severity: warning}
    # Only these codes in the sample.
    - col_vals_in_set: {columns: currency, set: [EUR, "NO"], severity: warning}
"#;
    assert_eq!(draft(sample, " --name orders"), expected);
}

#[test]
fn a_draft_has_no_rule_that_its_sample_does_not_support() {
    assert!(!draft("id,n\n1,1\n1,-1\n", "").contains("rows_distinct"));
    assert_contains(&draft("a,due\n1,01/02/2026\n", ""), "# due: left as text, since it can be read in two ways");
    assert_contains(
        &draft(r#"[{"id": 1, "a": 1, "b": {"c": 1}}, {"id": 2, "a": "x"}]"#, ""),
        "    id: Int64\n    a: null  # any type",
    );
    assert_contains(&draft("\"on\",\"a: #\n\u{85}\"\n", ""), "allow_empty: true");
    assert_contains(&draft(plain_parquet(&[Series::new("id".into(), [1_i32, 2])]), ""), "id: Int32");
    assert_contains(&draft(workbook(&[("a", "x\n1"), ("b", "day\n2026-02-01")]), " --sheet b"), "day: Date");
}
