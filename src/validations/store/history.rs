//! Lists validations.
//!
//! Each index is ordered by a filter's value, then by outcome, then by time. A page merges one short scan per outcome,
//! so its cost does not depend on how rare the matching reports are.

use chrono::{DateTime, Utc};
use sluice_contract::report::{State, Summary, Verdict};
use uuid::Uuid;

use super::validations::SummaryRow;
use crate::postgres::{Database, Result};

#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// The contracts to list, or None for all of them.
    pub contracts: Option<Vec<String>>,
    /// An exact version, or a prefix such as `1` or `1.2`.
    pub version: Option<String>,
    pub state: Option<State>,
    pub verdict: Option<Verdict>,
    pub partition: Option<String>,
    /// Whether to list shadow runs instead of ordinary ones.
    pub shadow: bool,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

impl Filter {
    /// Returns the matching values of the `outcome` column: a finished validation's verdict, or any other's state.
    fn outcomes(&self) -> Vec<String> {
        let verdicts = [Verdict::Passed, Verdict::Degraded, Verdict::Failed, Verdict::Unreadable]
            .map(|verdict| (State::Finished, Some(verdict)));
        let states = [State::Queued, State::Running, State::Errored, State::Cancelled].map(|state| (state, None));
        let is_wanted = |(state, verdict): &(State, Option<Verdict>)| {
            self.state.is_none_or(|wanted| wanted == *state)
                && self.verdict.is_none_or(|wanted| Some(wanted) == *verdict)
        };
        let wanted = verdicts.into_iter().chain(states).filter(is_wanted);
        let kind = if self.shadow { "shadow " } else { "" };
        wanted
            .map(|(state, verdict)| {
                verdict.map_or_else(|| format!("{kind}{state}"), |verdict| format!("{kind}{verdict}"))
            })
            .collect()
    }
}

/// Returns a page of summaries, newest first, starting after the cursor `after`.
pub async fn summaries(
    database: &Database,
    filter: &Filter,
    after: Option<(DateTime<Utc>, Uuid)>,
    limit: usize,
) -> Result<Vec<Summary>> {
    let (after_time, after_id) = after.unzip();
    let query = sqlx::query_file_as!(
        SummaryRow,
        "src/validations/store/list_validations.sql",
        &filter.outcomes(),
        filter.contracts.as_deref(),
        filter.version.as_ref().map(|version| format!("{version}.")),
        filter.partition,
        filter.since,
        filter.until,
        after_time,
        after_id.unwrap_or_default(),
        limit as i64
    );
    query.fetch_all(database).await?.into_iter().map(SummaryRow::into_summary).collect()
}
