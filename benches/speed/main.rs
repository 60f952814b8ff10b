//! The figures of `docs/performance.md`, measured on the release binary with every count verified.
//!
//! `cargo bench --bench speed -- PART…` runs some of the parts in `main`. `ROWS` sets the feed's size.

mod everyday;
mod feed;
mod files;
#[cfg(feature = "kafka")]
mod kafka;
mod peers;
mod service;
mod small_batches;
#[cfg(feature = "spark")]
mod spark;
mod sql;
mod state;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/support/mod.rs"]
mod support;
mod tables;

const RUNS: usize = 3;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let runs = |part: &str| chosen.is_empty() || chosen.iter().any(|name| name == part);
    let rows = std::env::var("ROWS").map_or(5_000_000, |rows| rows.parse().expect("ROWS is a number"));
    // This part runs first, or the disk would still be busy with the other parts' files.
    if runs("small") {
        small_batches::rates().await;
    }
    if runs("long-feed") {
        small_batches::after_many_partitions().await;
    }
    if ["formats", "everyday", "peers", "shapes", "sql", "tables", "upload"].into_iter().any(runs) {
        let feed = feed::Feed::write(rows);
        if runs("formats") {
            files::formats(&feed);
        }
        if runs("everyday") {
            everyday::run(&feed);
        }
        if runs("peers") {
            peers::run(&feed);
        }
        if runs("shapes") {
            files::shapes(&feed);
        }
        if runs("sql") {
            sql::run(&feed);
        }
        if runs("tables") {
            tables::run(&feed);
        }
        if runs("upload") {
            service::upload(&feed).await;
        }
    }

    #[cfg(feature = "kafka")]
    if runs("kafka") {
        kafka::run().await;
    }
    #[cfg(feature = "spark")]
    if runs("spark") {
        spark::run(&feed::Feed::write(rows)).await;
    }
    if runs("state") {
        state::run().await;
    }
    if runs("history") {
        service::history().await;
    }
}

/// Returns the value that `share` of the values do not exceed.
fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

/// Prints the median of a case's times, and of their ratios to a baseline. Each pair was measured side by side.
fn print_ratio(case: &str, baseline: &str, pairs: &[(f64, f64)]) {
    let (seconds, ratios): (Vec<_>, Vec<_>) = pairs.iter().map(|(case, baseline)| (*case, case / baseline)).unzip();
    let [least, median, most] = [0.0, 0.5, 1.0].map(|share| quantile(ratios.clone(), share));
    let seconds = quantile(seconds, 0.5);
    println!("{case:<34} {seconds:>7.2} s, {median:.2} times {baseline} ({least:.2} to {most:.2})");
}
