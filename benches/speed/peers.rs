//! Other validators on the same feed and rules. `benches/peers/` has their side.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;

use crate::feed::Feed;
use crate::{RUNS, files, quantile};

const PEERS: [&str; 4] = ["polars", "pointblank", "pandera", "dataframely"];

#[derive(Deserialize)]
struct Measurement {
    seconds: f64,
    peak_mib: i64,
    /// The number of failures, summed over the checks. Both rows of a repeated id count.
    failures: u64,
}

fn measure(tool: &str, mode: &str, feed: &Feed, batch: &str) -> (f64, i64) {
    let tools = PathBuf::from(std::env::var_os("SLUICE_TEST_TOOLS").expect("`make bench` sets SLUICE_TEST_TOOLS"));
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    let output = Command::new(tools.join("peers/bin/python"))
        .arg(project.join("benches/peers/measure.py"))
        .args([tool, mode, "contract.yaml", batch])
        .current_dir(feed.workdir.path(""))
        .env("PYTHONPATH", project.join("python"))
        .env("SLUICE_BIN", env!("CARGO_BIN_EXE_sluice"))
        .output()
        .expect("scripts/install-peers has run");
    assert!(output.status.success(), "{tool}: {}", String::from_utf8_lossy(&output.stderr));
    let Measurement { seconds, peak_mib, failures } = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(failures, if mode == "small-frame" { 0 } else { feed.invalid }, "{tool} {mode} {batch}");
    (seconds, peak_mib)
}

/// Each case is run once in every round, so that all have the same share of the machine's noise.
fn compare(title: &str, cases: &[String], run: impl Fn(&str) -> (f64, i64)) {
    let rounds: Vec<Vec<_>> = (0..RUNS).map(|_| cases.iter().map(|case| run(case)).collect()).collect();
    for (index, case) in cases.iter().enumerate() {
        let (seconds, peaks): (Vec<_>, Vec<_>) = rounds.iter().map(|round| round[index]).unzip();
        let ratio = quantile(rounds.iter().map(|round| round[index].0 / round[0].0).collect(), 0.5);
        let (seconds, peak) = (quantile(seconds, 0.5), peaks.into_iter().max().unwrap());
        println!("{title:<12} {case:<20} {seconds:>7.3} s {peak:>5} MiB peak, {ratio:.2} times Sluice");
    }
}

pub fn run(feed: &Feed) {
    let in_each_mode = PEERS.iter().flat_map(|peer| ["eager", "lazy"].map(|mode| format!("{peer} {mode}")));
    let cases: Vec<_> = ["sluice".to_owned()].into_iter().chain(in_each_mode).collect();
    for format in ["csv", "parquet"] {
        let batch = feed.file_in_format(format);
        compare(format, &cases, |case| match case.split_once(' ') {
            Some((peer, mode)) => measure(peer, mode, feed, &batch),
            None => files::validate(&[], &feed.workdir, ["contract.yaml", &batch], (feed.rows, feed.invalid)),
        });
    }
    for mode in ["frame", "small-frame"] {
        compare(mode, &["sluice", "pointblank"].map(str::to_owned), |tool| measure(tool, mode, feed, "feed.parquet"));
    }
}
