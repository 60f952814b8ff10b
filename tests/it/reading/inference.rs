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

/// Returns the exit status of each batch against the draft.
fn statuses<const N: usize>(draft: &str, batches: [&str; N]) -> [i32; N] {
    batches.map(|batch| {
        Workdir::with_files(&[("draft.yaml", draft), ("batch", batch)]).run("validate draft.yaml batch").status
    })
}

fn table(header: &str, rows: usize, row: impl Fn(usize) -> String) -> String {
    (0..rows).fold(format!("{header}\n"), |table, n| table + &row(n) + "\n")
}

#[test]
fn a_draft_has_types_read_options_and_rules_that_say_what_they_rest_on() {
    let row = |n: usize| format!("{};0{};{},5;{};{}.01.2026;", 100 + 3 * n * n, n % 7, n, ["EUR", "NO"][n % 2], n + 1);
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
    # Unique in 20 rows, and named like a key.
    - rows_distinct: {columns_subset: orderId}
    - col_vals_not_null: {columns: orderId}
    # Never null in 20 rows. That is little to go by, so enable only what you know to hold.
    # - col_vals_not_null: {columns: branch}
    # - col_vals_not_null: {columns: net amount}
    # - col_vals_not_null: {columns: currency}
    # - col_vals_not_null: {columns: due}
    # Never negative in 20 rows. That is little to go by, so enable only what you know to hold.
    # - col_vals_ge: {columns: net amount, value: 0, na_pass: true}
    # Only these codes in 20 values, of which the rarest has 10. That is little to go by, so enable only what you know to hold.
    # - col_vals_in_set: {columns: currency, set: [EUR, "NO"]}
"#;
    let sample = table("orderId;branch;net amount;currency;due;note", 20, |n| {
        row(n).replace(&format!(";{}.01", n + 1), &format!(";{}.01", n % 9 + 1))
    });
    assert_eq!(draft(sample, " --name orders"), expected);
}

#[test]
fn a_draft_leaves_room_and_still_stops_a_broken_feed() {
    let sample = table("station,hour,temperature,sky", 120, |n| {
        format!("S{},{},{},{}", n / 24, n % 24, n * n % 7, ["sun", "rain"][n % 2])
    });
    let drafted = draft(&sample, "");
    assert_contains(&drafted, "- rows_distinct: {columns_subset: [station, hour]}\n");
    let with = |row: &str| format!("{sample}{row}\n");
    assert_eq!(statuses(&drafted, [&with("S9,0,-1.5,snow"), &with("S9,0,,")]), [0, 0]);
    let (renamed, missing) = (sample.replace("sky", "weather"), "station,hour,temperature\nS1,1,1\n");
    assert_eq!(statuses(&drafted, [&renamed, missing, &with("S9,0,warm,sun"), &with("S0,0,5,sun")]), [1; 4]);
}

#[test]
fn keys_are_found_in_the_data_and_chance_is_no_key() {
    let triple = table("size,a,b,c", 125, |n| format!("{}.5,x{},y{},z{}", n % 3, n / 25, n / 5 % 5, n % 5));
    assert_contains(&draft(triple, ""), "- rows_distinct: {columns_subset: [a, b, c]}\n");
    let planes = draft(table("row,tailnum,seats", 50, |n| format!("{n},N{}X,{}", n * n, n % 4)), "");
    for key in ["row", "tailnum"] {
        assert_contains(&planes, &format!("- rows_distinct: {{columns_subset: {key}}}\n"));
    }
    let referring = table("customer_id,order_id,n", 30, |n| format!("{},{},1", 10_007 + n * n * 97, 500 + n));
    assert_eq!(
        statuses(&draft(&referring, ""), [&format!("{referring}10007,600,1\n"), &format!("{referring}7,500,1\n")]),
        [0, 1]
    );
    let by_chance = table("kind,cents,customer", 30, |n| format!("k{},{},C{n}", n % 2, n * n * n + 7 * n));
    assert_eq!(statuses(&draft(&by_chance, ""), [&format!("{by_chance}k0,0,C0\n")]), [0]);
}

#[test]
fn a_draft_understands_null_words_and_currency_signs() {
    let sample = "name,mass,price,fee\na,1.5,\"$1,200.50\",5 €\nNA,NA,($3.00),$2\nb,-,$7,1 €\n";
    let drafted = draft(sample, "");
    for line in ["mass: Float64\n", "price: Decimal ", "fee: String\n", "null_values: [\"-\", NA]", "strip_units: true"]
    {
        assert_contains(&drafted, line);
    }
    assert_eq!(statuses(&drafted, ["name,mass,price,fee\nc,-,$0.125,\n", "name,mass,price,fee\nc,1,free,\n"]), [0, 1]);
    assert_contains(&draft("country,n\nNA,1\nZA,NA\n", ""), "NA counts as a value here");
}

#[test]
fn a_draft_understands_a_trailer_and_a_missing_header() {
    let rows = "a,10.25\nb,20.50\nc,1\n";
    for (last, template) in [
        ("TRAILER,3,31.75,2026-01-05", "TRAILER,{count},{sum:amount},{any}"),
        ("T0000005", "T{count+2}"),
        ("Total,31.75", "Total,{sum:amount}"),
        ("EOF", "EOF"),
        ("Generated 2026-01-05 10:00", "Generated {any}"),
    ] {
        let drafted = draft(format!("name,amount\n{rows}{last}\n"), "");
        assert_contains(&drafted.replace('"', ""), &format!("trailer: {template}\n"));
        assert_ne!(statuses(&drafted, [&format!("name,amount\n{rows}")]), [0]);
    }
    assert!(!draft("name,n\nTotal A,1\nTotal B,1\nTotal C,2\n", "").contains("trailer"));

    let drafted = draft(format!("{rows}TRL,3\n").replace("TRL,3", "TRL3"), "");
    assert_contains(
        &drafted,
        "column_2: Float64\n  # How the sample is written. Every batch will be checked against this.\n  read:\n    header: false",
    );
    assert_contains(&drafted, "a sample of 3 rows");
    for headerless in ["Ann,$5.00\nBob,$6.00\nCy,$7\n", "H,20260105\nD,A1,10.5\nD,A2,11\nD,A3,2\nT,3\n"] {
        let drafted = draft(headerless, "");
        assert!(drafted.contains("header: false") && drafted.contains("of 3 rows"), "{drafted}");
    }
    for with_header in
        ["country,2019,2020\nAT,5,6\nBE,7,8\n", "0,1\n5,6\n7,8\n", "sku,36,38\nA1,1,2\nA2,3,4\nA3,5,6\n", "a,b\nx,y\n"]
    {
        assert!(!draft(with_header, "").contains("header"), "{with_header}");
    }
}

#[test]
fn a_date_that_reads_the_same_both_ways_decides_no_format() {
    let drafted = draft("id,day\n1,01/01/2013\n", "");
    assert!(drafted.contains("day: String") && !drafted.contains("date_format"), "{drafted}");
}

#[test]
fn every_sample_counts_and_a_key_is_unique_within_each() {
    let workdir = Workdir::with_files(&[
        ("days/1.csv", "id,day,note\n1,01/02/2013,\n2,01/02/2013,\n"),
        ("days/2.csv", "id,day,note\n1,01/13/2013,late\n"),
        ("days/3.csv", "id,day,note\n"),
        ("3.json", r#"[{"id": "7", "note": "x", "extra": 1.5}]"#),
    ]);
    for samples in ["days", "days/1.csv days/2.csv days/3.csv"] {
        let drafted = workdir.run(&format!("infer {samples}")).stdout;
        for line in [
            "3 samples of 3 rows",
            "allow_empty",
            "note: String",
            "%m/%d/%Y",
            "    - rows_distinct: {columns_subset: id}",
        ] {
            assert_contains(&drafted, line);
        }
    }
    let drafted = workdir.run("infer days/2.csv 3.json").stdout;
    assert_contains(&drafted, "day: {optional: true}\n    extra: {optional: true}");
    workdir.write("draft.yaml", &drafted);
    for sample in ["days/2.csv", "3.json"] {
        assert_eq!(workdir.run(&format!("validate draft.yaml {sample}")).status, 0, "{drafted}");
    }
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
