//! Columns without a heading, and names in another letter case.

use polars::prelude::{NamedFrom, Series};
use sluice_contract::report::Verdict;
use sluice_engine::Settings;

use crate::support::engine::{invalid_rows, notice_kinds, plan, settings, split_rows, unreadable_reason, validate};
use crate::support::formats::{arrow_file, plain_parquet, workbook};

const OPEN: &str = "schema: {a: Int64, b: Int64}\nschema_match: {complete: false}\n";

#[test]
fn several_columns_without_a_heading_are_named_by_their_position() {
    for (batch, columns) in [
        (b"a,,b,,c\n1,x,2,y,3\n".to_vec(), "a column_2 b column_4 c"),
        (b",,a,b\nx,y,1,2\n".to_vec(), "column_1 column_2 a b"),
        (b"a,b, ,\n1,2,x,y\n3,4,x,y\n".to_vec(), "a b column_3 column_4"),
        (workbook(&[("s", "a||b\n1|x|2|y\n3|x|4|y")]), "a column_2 b column_4"),
    ] {
        let result = validate(OPEN, &batch);
        assert_eq!((result.findings.columns.join(" "), result.verdict), (columns.to_owned(), Verdict::Passed));
        assert_eq!(notice_kinds(&result), ["number_unnamed_columns"]);
    }
    unreadable_reason(&format!("{OPEN}read: {{strict: true}}"), "a,,b,,c\n1,x,2,y,3\n");
}

#[test]
fn a_late_value_without_a_heading_is_not_lost() {
    let batch = format!("a,,b\n{}3,note,4\n", "1,,2\n".repeat(500));
    let (result, [valid, _]) = split_rows(&plan(OPEN), batch.as_bytes(), &Settings { block_bytes: 100, ..settings() });
    assert_eq!((result.rows.valid, &valid[500][""]), (501, &"note".into()));
    assert_eq!(validate("schema: {a: Int64, b: Int64}", &batch).verdict, Verdict::Failed);
}

const DBT: &str = "\
version: 2
models:
  - name: suppliers
    data_tests: [{dbt_utils.expression_is_true: {expression: Credit >= owed}}]
    columns:
      - {name: supplier_key, data_tests: [unique]}
      - {name: credit, data_type: integer, data_tests: [{not_null: {config: {where: SUPPLIER_KEY > 0}}}]}
";

#[test]
fn dbt_names_match_in_any_letter_case_in_every_table_format_and_in_sql() {
    let columns =
        [("SUPPLIER_KEY", [1, 2, 3].map(Some)), ("CREDIT", [Some(5), None, Some(1)]), ("OWED", [4, 0, 2].map(Some))];
    let columns = columns.map(|(name, values)| Series::new(name.into(), values));
    for batch in
        [plain_parquet(&columns), arrow_file(&columns, 2), b"Supplier_Key,CREDIT,OWED\n1,5,4\n2,,0\n3,1,2\n".to_vec()]
    {
        let (result, [valid, _]) = split_rows(&plan(DBT), &batch, &settings());
        assert_eq!((invalid_rows(&result), notice_kinds(&result)), (vec![2, 3], vec!["exact_header"]), "{result:#?}");
        assert_eq!(valid, [serde_json::json!({"supplier_key": 1, "credit": 5, "owed": 4})]);
    }
}

#[test]
fn other_dialects_need_the_option_and_two_candidates_are_no_match() {
    let upper = plain_parquet(&[Series::new("A".into(), [1_i64])]);
    assert_eq!(validate("schema: {a: Int64}", &upper).verdict, Verdict::Failed);
    assert_eq!(validate("schema: {a: Int64}\nread: {exact_header: false}", &upper).verdict, Verdict::Passed);
    assert_eq!(validate("steps: [col_vals_gt: {columns: id, value: 0}]", "Id,ID\n1,-1\n").verdict, Verdict::Failed);
}
