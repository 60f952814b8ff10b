//! The figures of `docs/performance.md`, measured on the release binary with every count verified.
//!
//! `cargo bench --bench speed -- [formats] [shapes] [sql] [tables] [upload] [small] [history] [state] [kafka] [spark]`.
//! `ROWS` sets the feed's size.

mod feed;
mod files;
#[cfg(feature = "kafka")]
mod kafka;
mod service;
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
        service::small_batches().await;
    }
    if ["formats", "shapes", "sql", "tables", "upload"].into_iter().any(runs) {
        let feed = feed::Feed::write(rows);
        if runs("formats") {
            files::formats(&feed);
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
