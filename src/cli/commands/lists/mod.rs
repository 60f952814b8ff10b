//! The commands that list what a server has stored.

pub mod check_results;
pub mod contracts;
pub mod holds;
pub mod partitions;
pub mod references;
pub mod reports;

/// The filters that `reports` and `check-results` share.
#[derive(clap::Args, serde::Serialize)]
struct HistoryFilter {
    /// Only this contract
    #[arg(long, value_name = "NAME")]
    contract: Option<String>,
    /// Only the contracts of this owner
    #[arg(long)]
    owner: Option<String>,
    /// Submitted at or after this time, or within a length of time such as 7d
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Submitted before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

/// Names a feed by its contract, and by its dataset if that has a name of its own.
fn feed_name(contract: &str, dataset: &str) -> String {
    if contract == dataset { contract.to_owned() } else { format!("{contract}/{dataset}") }
}
