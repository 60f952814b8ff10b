//! Lists of validations.
//!
//! Each index leads with a filter's value and an outcome, and then runs by time. A page is the newest of one short
//! scan for each outcome, so it costs the same however rare the reports that it asks for are.

use chrono::{DateTime, Utc};
use sluice_contract::report::{State, Summary, Verdict};
use sqlx::{Postgres, QueryBuilder};
use uuid::Uuid;

use super::validations::SummaryRow;
use crate::postgres::{Database, Result};

#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// None for all.
    pub contracts: Option<Vec<String>>,
    /// An exact version, or a line of them.
    pub version: Option<String>,
    pub state: Option<State>,
    pub verdict: Option<Verdict>,
    pub partition: Option<String>,
    /// Shadow runs, in place of the others.
    pub shadow: bool,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

impl Filter {
    /// The verdicts of finished validations, and the states of the others.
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

impl Database {
    /// Newest first, starting behind `after`.
    pub async fn summaries(
        &self,
        filter: &Filter,
        after: Option<(DateTime<Utc>, Uuid)>,
        limit: usize,
    ) -> Result<Vec<Summary>> {
        let mut query = QueryBuilder::<Postgres>::new(
            "SELECT v.summary, v.state, j.started_at, j.rows_judged, j.fraction
             FROM (
                 SELECT newest.* FROM unnest(",
        );
        query.push_bind(filter.outcomes()).push("::text[]) AS wanted (outcome)");
        let line = filter.version.as_ref().map(|version| format!("{version}."));
        let by_versions = line.as_ref().filter(|_| filter.partition.is_none());
        let of_version = match (by_versions, &filter.contracts) {
            (Some(line), Some(names)) => {
                query.push(" JOIN contract_versions cv ON starts_with(cv.version || '.', ").push_bind(line).push(")");
                query
                    .push(" AND cv.contract_id IN (SELECT id FROM contracts WHERE name = ANY(")
                    .push_bind(names)
                    .push("))");
                Some(" AND version_id = cv.id")
            }
            // Contracts share their version numbers, so there are far fewer numbers than versions.
            (Some(line), None) => {
                query.push(" JOIN (SELECT DISTINCT version FROM contract_versions) AS cv");
                query.push(" ON starts_with(cv.version || '.', ").push_bind(line).push(")");
                Some(" AND version = cv.version")
            }
            (None, Some(names)) => {
                query.push(" CROSS JOIN unnest(").push_bind(names).push("::text[]) AS named (contract)");
                None
            }
            (None, None) => None,
        };

        query.push(" CROSS JOIN LATERAL (SELECT submitted_at, id FROM validations WHERE outcome = wanted.outcome");
        if let Some(of_version) = of_version {
            query.push(of_version);
        } else {
            if filter.contracts.is_some() {
                query.push(" AND contract = named.contract");
            }
            let conditions = [(" AND partition = (", &filter.partition), (" AND starts_with(version || '.', ", &line)];
            for (condition, value) in conditions.into_iter().filter(|(_, value)| value.is_some()) {
                query.push(condition).push_bind(value).push(")");
            }
        }
        let bounds = [(" AND submitted_at >= ", filter.since), (" AND submitted_at < ", filter.until)];
        for (condition, time) in bounds.into_iter().filter(|(_, time)| time.is_some()) {
            query.push(condition).push_bind(time);
        }
        if let Some((time, id)) = after {
            query.push(" AND (submitted_at, id) < (").push_bind(time).push(", ").push_bind(id).push(")");
        }
        query.push(format_args!(
            "        ORDER BY submitted_at DESC, id DESC LIMIT {limit}
                 ) AS newest
                 ORDER BY submitted_at DESC, id DESC LIMIT {limit}
             ) AS page
             JOIN validations v ON v.id = page.id
             LEFT JOIN jobs j ON j.validation_id = v.id
             ORDER BY page.submitted_at DESC, page.id DESC"
        ));
        let rows: Vec<SummaryRow> = query.build_query_as().fetch_all(&self.pool).await?;
        rows.into_iter().map(SummaryRow::into_summary).collect()
    }
}
