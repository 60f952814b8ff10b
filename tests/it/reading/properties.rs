//! Seeded property tests over all formats.

use fastrand::Rng;
use polars::prelude::*;
use polars_parquet::write::CompressionOptions;
use serde_json::{Value, json};
use sluice_contract::report::Verdict;
use sluice_engine::Settings;
use sluice_engine::input::Label;

use crate::support::command::Workdir;
use crate::support::engine::{plan, row_numbers, settings, split_rows, validate_with};
use crate::support::formats::{arrow_file, arrow_stream, gzip, parquet, utf16, workbook, zstd};

const CONTRACT: &str = "\
name: laws
schema: {key: String, n: Int64, x: Float64, day: Date, open: Boolean}
steps:
  - rows_distinct: {columns_subset: key}
  - col_vals_not_null: {columns: [n, day]}
  - col_vals_between: {columns: x, left: -1500, right: 1500.5, na_pass: true, segments: open}
  - col_vals_expr: {expr: \"n > x OR day < '2026-03-20'\", severity: warning}
  - col_vals_regex: {columns: key, pattern: '^k[0-9]+$', severity: warning}
  - col_sum_gt: {columns: x, value: 0}
";
const NAMES: [&str; 5] = ["key", "n", "x", "day", "open"];

struct Row {
    key: String,
    n: Option<i64>,
    x: Option<f64>,
    /// A day of March 2026. It is above 12, so that it cannot be mistaken for a month.
    day: Option<u32>,
    open: Option<bool>,
}

fn table(random: &mut Rng) -> Vec<Row> {
    fn sometimes_null<T>(value: T, random: &mut Rng) -> Option<T> {
        (random.u8(..10) > 0).then_some(value)
    }
    let length = random.usize(1..40);
    let row = |_| Row {
        key: format!("k{}{}", random.u8(..60), random.choice(["", "", "", " é€", "\n", "\";,\t"]).unwrap()),
        n: sometimes_null(random.i64(-999..999), random),
        x: sometimes_null(f64::from(random.i32(-8000..8000)) / 4.0, random),
        day: sometimes_null(random.u32(13..=31), random),
        open: sometimes_null(random.bool(), random),
    };
    (0..length).map(row).collect()
}

fn record(row: &Row) -> Value {
    json!({"key": row.key, "n": row.n, "x": row.x, "day": row.day.map(|day| format!("2026-03-{day}")), "open": row.open})
}

/// Writes the table as delimited text. `cell` formats each value that is not null.
fn lines(table: &[Row], delimiter: &str, end: &str, cell: impl Fn(&str, &Value) -> String) -> String {
    let line = |record: Value| {
        NAMES.map(|name| if record[name].is_null() { String::new() } else { cell(name, &record[name]) }).join(delimiter)
    };
    [NAMES.join(delimiter)].into_iter().chain(table.iter().map(record).map(line)).map(|line| line + end).collect()
}

fn in_every_format(table: &[Row], random: &mut Rng) -> Vec<Vec<u8>> {
    let plain = |_: &str, value: &Value| {
        value.as_str().map_or(value.to_string(), |text| format!("\"{}\"", text.replace('"', "\"\"")))
    };
    let european = |name: &str, value: &Value| match name {
        "x" => value.to_string().replace('.', ","),
        "day" => format!("{}/03/2026", &value.as_str().unwrap()[8..]),
        "open" => (if value == true { "ja" } else { "nein" }).to_owned(),
        _ => plain(name, value),
    };
    let in_sheet = |name: &str, value: &Value| match value.as_str() {
        Some(text) if name == "key" => format!("'{}", text.replace('\n', "\\n")),
        Some(day) => day.to_owned(),
        None => value.to_string().to_uppercase(),
    };
    let sparse = |row: &Row| {
        Value::Object(
            record(row).as_object().unwrap().clone().into_iter().rev().filter(|(_, value)| !value.is_null()).collect(),
        )
    };
    let columns = [
        Series::new("key".into(), table.iter().map(|row| row.key.as_str()).collect::<Vec<_>>()),
        Series::new("n".into(), table.iter().map(|row| row.n).collect::<Vec<_>>()),
        Series::new("x".into(), table.iter().map(|row| row.x).collect::<Vec<_>>()),
        Series::new("day".into(), table.iter().map(|row| Some(20_512 + row.day? as i32)).collect::<Vec<_>>())
            .into_date(),
        Series::new("open".into(), table.iter().map(|row| row.open).collect::<Vec<_>>()),
    ];
    let (csv, excel) = (lines(table, ",", "\n", plain), lines(table, ";", "\r\n", european));
    vec![
        csv.clone().into(),
        gzip(&csv),
        encoding_rs::WINDOWS_1252.encode(&excel).0.into(),
        utf16(&format!("\u{feff}{}", lines(table, "\t", "\r", european)), u16::to_le_bytes),
        zstd(table.iter().map(|row| format!("{}\n", record(row))).collect::<String>()),
        table.iter().map(|row| format!("{}\n", sparse(row))).collect::<String>().into(),
        serde_json::to_vec_pretty(&table.iter().map(record).collect::<Vec<_>>()).unwrap(),
        parquet(&columns, random.usize(1..30), CompressionOptions::Snappy),
        arrow_file(&columns, random.usize(1..30)),
        arrow_stream(&columns, random.usize(1..30)),
        workbook(&[("table", &lines(table, "|", "\n", in_sheet))]),
    ]
}

#[test]
fn the_same_table_in_any_format_and_any_chunks_gives_the_same_counts_and_rows() {
    let (plan, mut random) = (plan(CONTRACT), Rng::with_seed(3));
    for _ in 0..10 {
        let table = table(&mut random);
        let mut first = None;
        for (format, batch) in in_every_format(&table, &mut random).into_iter().enumerate() {
            let cut = Settings { block_bytes: random.usize(1..500), threads: random.usize(1..4), ..settings() };
            let (validation_result, [mut all, invalid]) = split_rows(&plan, &batch, &cut);
            assert_eq!(validation_result, validate_with(&plan, &batch, Label::Generic, &settings()), "format {format}");
            assert_eq!(
                (all.len() as u64, invalid.len() as u64),
                (validation_result.rows.valid, validation_result.rows.invalid)
            );
            for mut row in invalid {
                let index = row["_row"].as_u64().unwrap() as usize - 1;
                row.as_object_mut().unwrap().retain(|name, _| !name.starts_with('_'));
                all.insert(index, row);
            }
            assert_eq!(
                all,
                table.iter().map(record).collect::<Vec<_>>(),
                "format {format}: {:?}",
                validation_result.reasons
            );

            let checks = validation_result.findings.checks.iter();
            let counts: Vec<_> = checks
                .map(|check| (check.id.clone(), check.units, check.failed, row_numbers(&check.samples)))
                .collect();
            assert_eq!(*first.get_or_insert_with(|| counts.clone()), counts, "format {format}");
        }
    }
}

fn mutate(batch: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut batch = batch.to_vec();
    for _ in 0..random.usize(1..4) {
        let (at, byte) = (
            random.usize(..batch.len()),
            if random.bool() { random.u8(..) } else { *random.choice(b"\",;\n\r{}[]\\ 0-.e").unwrap() },
        );
        match random.u8(..8) {
            0 => batch.truncate(at + 1),
            1 | 2 => batch.insert(at, byte),
            _ => batch[at] = byte,
        }
    }
    batch
}

/// A panic inside the engine would come out as an engine error, which fails the test in `validate_with`.
#[test]
fn mutated_text_always_gets_a_verdict_and_the_same_one_in_any_chunks() {
    let (plan, mut random) = (plan(CONTRACT), Rng::with_seed(4));
    let batches = in_every_format(&table(&mut random), &mut random);
    for batch in batches[..7].iter().cycle().take(420) {
        let mutant = mutate(batch, &mut random);
        let whole = split_rows(&plan, &mutant, &settings()).0;
        let cut = validate_with(
            &plan,
            &mutant,
            Label::Generic,
            &Settings { block_bytes: random.usize(1..900), ..settings() },
        );
        assert_eq!(whole.verdict, cut.verdict, "{}", mutant.escape_ascii());
        // If a batch is unreadable for several reasons, the one that is found first may depend on the chunks.
        assert!(whole == cut || whole.verdict == Verdict::Unreadable, "{}", mutant.escape_ascii());
    }
}

/// This test runs the binary, since only there does the decoder have a process of its own.
#[test]
fn mutated_binary_files_always_get_a_verdict() {
    let (workdir, mut random) = (Workdir::with_files(&[("laws.yaml", CONTRACT)]), Rng::with_seed(5));
    let batches = in_every_format(&table(&mut random), &mut random);
    for batch in batches[7..].iter().cycle().take(120) {
        let run = workdir.pipe(&mutate(batch, &mut random), "validate laws.yaml -");
        assert!([0, 1, 3].contains(&run.status), "{}", run.stderr);
    }
}
