//! `sluice validate` on files, timed as a whole process.

use std::io::Read;
use std::process::Stdio;
use std::time::Instant;

use nix::libc;
use serde_json::{Value, json};

use crate::feed::{Feed, SCHEMA};
use crate::support::command::{Workdir, sluice};
use crate::{RUNS, quantile};

pub fn measure(title: &str, workdir: &Workdir, files: [&str; 2], rows: (u64, u64)) -> f64 {
    measure_with(&[], title, workdir, files, rows)
}

/// Prints the median time and the peak memory, and returns the time.
pub fn measure_with(flags: &[&str], title: &str, workdir: &Workdir, files: [&str; 2], rows: (u64, u64)) -> f64 {
    let (seconds, peaks): (Vec<_>, Vec<_>) = (0..RUNS).map(|_| validate(flags, workdir, files, rows)).unzip();
    let (seconds, size, total) = (quantile(seconds, 0.5), size_of(&workdir.path(files[1])) >> 20, rows.0);
    println!("{title:<34} {total:>9} rows {size:>5} MiB {seconds:>7.2} s {:>5} MiB peak", peaks.iter().max().unwrap());
    seconds
}

/// Validates a batch once and verifies its counts. Returns the seconds and the peak memory in MiB.
pub fn validate(flags: &[&str], workdir: &Workdir, files: [&str; 2], (total, invalid): (u64, u64)) -> (f64, i64) {
    let (report, cost) = run(workdir, &[&["validate", "--json"], &files[..], flags].concat());
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["rows"], json!({"total": total, "valid": total - invalid, "invalid": invalid}), "{files:?}");
    assert!(invalid > 0 || report["verdict"] == "passed", "{files:?}: {}", report["reasons"]);
    cost
}

/// Returns what `sluice` prints, with its seconds and its peak memory in MiB.
pub fn run(workdir: &Workdir, arguments: &[&str]) -> (String, (f64, i64)) {
    let (started, mut printed) = (Instant::now(), String::new());
    #[expect(clippy::zombie_processes, reason = "wait4 reaps it")]
    let mut child = sluice().current_dir(workdir.path("")).args(arguments).stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_to_string(&mut printed).unwrap();
    // SAFETY: the structure holds only numbers, and the call writes nowhere else.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::wait4(child.id().cast_signed(), std::ptr::null_mut(), 0, &raw mut usage);
        usage
    };
    (printed, (started.elapsed().as_secs_f64(), usage.ru_maxrss >> if cfg!(target_os = "macos") { 20 } else { 10 }))
}

fn size_of(path: &std::path::Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| size_of(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().unwrap().len(),
    }
}

pub fn formats(feed: &Feed) {
    for format in ["csv", "parquet", "ndjson"] {
        let batch = feed.file_in_format(format);
        measure(format, &feed.workdir, ["contract.yaml", &batch], (feed.rows, feed.invalid));
    }
}

pub fn shapes(feed: &Feed) {
    let workdir = &feed.workdir;
    let failing =
        "steps: [rows_distinct: {columns_subset: currency}, col_vals_null: {columns: [payment_id, account, amount]}]";
    workdir.write("failing.yaml", format!("{SCHEMA}{failing}"));
    measure("every row fails four checks", workdir, ["failing.yaml", "feed.csv"], (feed.rows, feed.rows));

    let steps: String =
        (0..2000).map(|step| format!("  - col_vals_gt: {{columns: units, value: -{}}}\n", step + 1)).collect();
    workdir.write("many.yaml", format!("{SCHEMA}steps:\n{steps}"));
    measure("2,000 checks", workdir, ["many.yaml", "feed.csv"], (feed.rows, 0));

    // The wide file has as many cells as the feed.
    let (names, rows): (Vec<_>, _) = ((0..2000).map(|column| format!("c{column}")).collect(), feed.rows * 12 / 2000);
    let (mut random, mut out) = (fastrand::Rng::with_seed(2), std::fs::File::create(workdir.path("wide.csv")).unwrap());
    let mut line = |cells: &[String]| std::io::Write::write_all(&mut out, (cells.join(",") + "\n").as_bytes()).unwrap();
    line(&names);
    (0..rows).for_each(|_| line(&names.iter().map(|_| random.u32(1..1_000_000).to_string()).collect::<Vec<_>>()));
    out.sync_all().unwrap();
    let schema: Value = names.iter().map(|name| (name.clone(), "Int64")).collect();
    workdir.write(
        "wide.json",
        json!({"name": "wide", "schema": schema, "steps": [{"col_vals_gt": {"columns": names, "value": 0}}]})
            .to_string(),
    );
    measure("2,000 columns, a check on each", workdir, ["wide.json", "wide.csv"], (rows, 0));
}
