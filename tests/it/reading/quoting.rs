//! Quotes that are escaped with a backslash, and dumps in which a quote is plain text.

use serde_json::Value;
use sluice_contract::report::{ValidationResult, Verdict};
use sluice_engine::Settings;

use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::engine::{invalid_rows, notice_kinds, plan, settings, split_rows, unreadable_reason, validate};

const SCHEMA: &str = "schema: {n: Int64, text: String, m: Int64}\n";

fn texts(contract: &str, batch: &str, block_bytes: usize) -> (ValidationResult, Vec<Value>) {
    let (result, [valid, _]) = split_rows(&plan(contract), batch.as_bytes(), &Settings { block_bytes, ..settings() });
    (result, valid.iter().map(|row| row["text"].clone()).collect())
}

#[test]
fn escaped_cells_are_read_exactly_when_the_option_is_set_and_when_a_quote_reveals_it() {
    let mut random = fastrand::Rng::with_seed(21);
    for _ in 0..100 {
        let mut cell =
            || (0..random.usize(1..6)).map(|_| random.choice(['a', 'é', '"', '\\', ',', '\n', ' ']).unwrap()).collect();
        let mut cells: Vec<String> = (0..8).map(|_| cell()).collect();
        cells.insert(random.usize(..9), "27\" wide".to_owned());
        let row = |cell: &String| format!("1,\"{}\",2\n", cell.replace('\\', "\\\\").replace('"', "\\\""));
        let batch = format!("n,text,m\n{}", cells.iter().map(row).collect::<String>());
        for (read, notices) in [("", &["escape"][..]), ("read: {escape: backslash, strict: true}", &[])] {
            let (result, found) = texts(&format!("{SCHEMA}{read}"), &batch, random.usize(1..100));
            assert_eq!((json(&found), &notice_kinds(&result)[..]), (json(&cells), notices), "{batch}");
            assert_eq!(result.findings.read.escape.as_deref(), Some("\\"));
        }
    }
}

fn json(value: &impl serde::Serialize) -> Value {
    serde_json::json!(value)
}

#[test]
fn a_backslash_is_plain_text_in_a_standard_file() {
    let batch = "n,text,m\n1,\"C:\\dir\\\",2\n1,\"a\\\\b \"\"c\"\"\",2\n1,\"x\"y,2\n";
    let (result, found) = texts(SCHEMA, batch, 1000);
    assert_eq!((json(&found), invalid_rows(&result)), (json(&["C:\\dir\\", "a\\\\b \"c\""]), vec![3]));
    for read in ["read: {escape: none}", "read: {strict: true}"] {
        assert_eq!(invalid_rows(&validate(&format!("{SCHEMA}{read}"), "n,text,m\n1,\"a\\\" b\",2\n")), [1]);
    }
}

#[test]
fn all_parts_of_a_batch_are_unescaped_alike() {
    let workdir = Workdir::with_files(&[
        ("c.yaml", &format!("name: c\n{SCHEMA}")),
        ("out/part-0.csv", "n,text,m\n1,\"a\\\\b,c\",2\n"),
        ("out/part-1.csv", "n,text,m\n1,\"d\\\"\",2\n"),
    ]);
    assert_eq!(workdir.run("validate c.yaml out --valid-out valid.csv").status, 0);
    assert_eq!(
        std::fs::read_to_string(workdir.path("valid.csv")).unwrap(),
        "n,text,m\n1,\"a\\b,c\",2\n1,\"d\"\"\",2\n"
    );
}

#[test]
fn a_quote_in_a_dump_without_quoting_is_text() {
    for cells in [&["\"Lucky\" Joe", "Salt", "\"Heroes\""][..], &["\"Open", "Salt", "Pier"], &["\"Open", "12\" Single"]]
    {
        for delimiter in ["\t", "|"] {
            let batch = format!("n,text,m\n{}", cells.iter().map(|cell| format!("1,{cell},2\n")).collect::<String>());
            let batch = batch.replace(',', delimiter);
            let (result, found) = texts(SCHEMA, &batch, 20);
            assert_eq!(
                (json(&found), &notice_kinds(&result)[..]),
                (json(&cells), &["delimiter", "quote"][..]),
                "{batch}"
            );
            let pinned = format!("{SCHEMA}read: {{quote: '\"'}}");
            assert!(validate(&pinned, &batch).verdict >= Verdict::Failed, "{batch}");
        }
    }
}

#[test]
fn a_quote_that_may_swallow_rows_is_ambiguous() {
    let batch = "n\ttext\tm\n1\t\"Open\t2\n3\tSingle 12\"\t4\n";
    assert_contains(&unreadable_reason(SCHEMA, batch), "`quote: none`");
    for (quote, rows) in [("none", 2), ("'\"'", 1)] {
        assert_eq!(validate(&format!("{SCHEMA}read: {{quote: {quote}}}"), batch).rows.valid, rows);
    }
    assert_eq!(validate(SCHEMA, "n\ttext\tm\n1\t\"two\nlines\"\t2\n").rows.valid, 1);
}

#[test]
fn a_damaged_file_with_quoting_is_not_taken_for_a_dump() {
    for batch in [
        "n\ttext\n1\t\"a\"\n2\t\"b\"\n3\t\"c\"d\n",
        "\"n\"\t\"text\"\n1\ta\n2\tb\n3\t\"c\"d\n",
        "n\ttext\n1\t\"say \"\"a\"\"\"\n2\tb\n3\tc\n4\t\"d\"e\n",
        "n\ttext\n1\ta\n2\tb\n3\t\"cut sh",
        "n\ttext\n1\ta\n2\tb\n3\t\"line one\n",
        "n,text\n1,\"say \"\"a\\\\b\"\"\"\n2,\"5\\\" disk\"\n",
        "n,text\n1,a\n2,b\n3,\"c\"d\n",
    ] {
        assert!(validate("schema: {n: Int64, text: String}", batch).verdict >= Verdict::Failed, "{batch}");
    }
}

#[test]
fn a_dump_may_have_escapes_and_no_quotes() {
    let batch = "n\ttext\tm\n1\tc\\\\\t2\n1\ta\\\tb\\\nc\t2\n1\t\"x\\n\\\\N\t2\n1\t\\N\t2\n1\tplain\t2";
    for block_bytes in [1, 7, 1000] {
        let (_, found) = texts(&format!("{SCHEMA}read: {{quote: none, escape: backslash}}"), batch, block_bytes);
        assert_eq!(json(&found), serde_json::json!(["c\\", "a\tb\nc", "\"x\n\\N", null, "plain"]));
    }
}
