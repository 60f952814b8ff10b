//! The page of one contract, with the results of its recent batches.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};
use chrono::{DateTime, TimeDelta, Utc};
use serde::Deserialize;
use sluice_contract::history::figure::Figure;
use sluice_contract::history::profile::ProfiledDelivery;
use sluice_contract::model::diff::Diff;
use sluice_contract::model::rules::stateful::LikeHistory;
use sluice_contract::model::versions::lifecycle::Status;
use sluice_contract::model::versions::version::line_of;
use sluice_contract::model::{ColumnMeaning, Dataset, Plan, Scope};
use sluice_contract::report::state::{Feed, Waiver};
use sluice_contract::report::window::WindowRecord;
use sluice_contract::report::{BatchInfo, Summary, segment};
use uuid::Uuid;

use super::Pages;
use super::html::chart::Chart;
use super::html::grid::Grid;
use super::html::profile_chart::{self, ProfileChart};
use super::html::{self, Badge, Tone};
use super::page::page;
use super::upload::UploadForm;
use crate::auth::middleware::Authenticated;
use crate::auth::rights::{Caller, Right};
use crate::error::ServiceError;
use crate::feeds::inheritance::compatible_histories;
use crate::feeds::store::history::History;
use crate::http::extract::{ContractPath, Path};
use crate::http::problem::Answer;
use crate::registry::Registry;
use crate::registry::store::contracts::VersionInfo;
use crate::registry::store::lifecycle::Subscription;
use crate::registry::versions::FoundVersion;

const BATCHES: usize = 30;
const VERSIONS: usize = 20;

#[derive(Deserialize)]
pub struct Selection {
    version: Option<String>,
    dataset: Option<String>,
    column: Option<String>,
    figure: Option<Figure>,
}

#[derive(Template)]
#[template(path = "contract.html")]
struct ContractPage<'c> {
    version: &'c FoundVersion,
    /// The dataset that is shown, or None if the contract has no datasets.
    dataset: Option<&'c Dataset>,
    batches: Vec<Summary>,
    grid: Grid<'c>,
    upload: Option<UploadForm>,
    partitions_link: String,
    /// How many of the contract's partitions are held.
    held: u64,
    waivers: Vec<Waiver>,
    caller: &'c Caller,
    late: Vec<WindowRecord>,
    profile_chart: Option<ProfileChart>,
    history: Vec<(VersionInfo, Option<Diff>)>,
    version_count: usize,
    subscribers: Vec<Subscription>,
}

struct Column<'c> {
    name: &'c str,
    kind: String,
    meaning: ColumnMeaning,
}

impl ContractPage<'_> {
    fn link(&self, version: &str, dataset: Option<&str>) -> String {
        let dataset = dataset.map(|name| format!("&dataset={}", segment(name))).unwrap_or_default();
        format!("{}?version={}{dataset}", html::contract_page(&self.version.stored.summary.name), segment(version))
    }

    fn is_shown(&self, dataset: &Dataset) -> bool {
        self.dataset.is_some_and(|shown| shown.name == dataset.name)
    }

    /// Returns the schema's columns, followed by any other columns that the contract describes.
    fn columns(&self) -> Vec<Column<'_>> {
        let Some(dataset) = self.dataset else { return Vec::new() };
        let declared = dataset.schema().into_iter().flat_map(|schema| &schema.columns);
        let mut kinds: indexmap::IndexMap<_, _> = declared.map(|column| (&column.name, column.type_names())).collect();
        dataset.columns.keys().for_each(|name| _ = kinds.entry(name).or_default());
        kinds
            .into_iter()
            .map(|(name, kind)| Column { name, kind, meaning: dataset.columns.get(name).cloned().unwrap_or_default() })
            .collect()
    }
}

pub async fn show(
    State(registry): State<Arc<Registry>>,
    State(pages): State<Arc<Pages>>,
    Authenticated(caller): Authenticated,
    Path(ContractPath { name }): Path<ContractPath>,
    Query(selection): Query<Selection>,
) -> Answer {
    let overview = registry.contract_overview(&name).await?;
    let chosen = selection.version.filter(|version| *version != overview.latest.summary.version);
    let version = registry.find_version(&name, chosen.as_ref().unwrap_or(&overview.latest.summary.version)).await?;
    let contract = &version.stored.contract;
    let dataset = match &selection.dataset {
        Some(wanted) => Some(contract.dataset(Some(wanted)).map_err(ServiceError::from)?),
        None => contract.datasets.first(),
    };
    let one_of_several = dataset.filter(|_| contract.datasets.len() > 1).map(|dataset| dataset.name.as_str());
    let batches = pages.recent_batches(&name, one_of_several, BATCHES).await?;
    let (reports, late, history, lines, waivers, held) = tokio::try_join!(
        pages.reports_without_values(&batches),
        pages.late_windows(&name),
        pages.version_history(&name, VERSIONS),
        registry.lines(&name),
        pages.gate.unexpired_waivers(&name, pages.clock.now()),
        pages.held_partitions(&name),
    )?;
    let mut grid = Grid::of(&reports);
    grid.add_streaks(&reports, &pages.feeds).await?;
    let is_latest = chosen.is_none() && version.standing.status.is_live();
    let pinned = (!is_latest).then(|| version.stored.summary.version.clone());
    let takes_batches = caller.may(Right::Submit, &name) && version.standing.status != Status::Retired;
    let upload = dataset.filter(|_| takes_batches).map(|dataset| UploadForm {
        contract: name.clone(),
        version: pinned.clone(),
        datasets: one_of_several.iter().flat_map(|_| &contract.datasets).map(|other| other.name.clone()).collect(),
        dataset: dataset.name.clone(),
        example_partition: example_partition(dataset, &batches, pages.clock.now()),
        form_id: Uuid::now_v7(),
    });
    let (dataset, subscribers) =
        (dataset.map(|dataset| &**dataset), lines.into_iter().flat_map(|line| line.subscribers).collect());
    let mut content = ContractPage {
        profile_chart: None,
        version: &version,
        dataset,
        batches,
        grid,
        upload,
        partitions_link: html::partitions_page(&name, one_of_several, pinned.as_deref()),
        held,
        waivers,
        caller: &caller,
        late,
        history,
        version_count: overview.versions.len(),
        subscribers,
    };
    if let Some(dataset) = dataset {
        let rule =
            dataset.checks.iter().find_map(|check| check.rule.as_like_history()).unwrap_or(&LikeHistory::DEFAULT);
        let profiles =
            visible_profiles(&pages, (&version, dataset), profile_chart::PARTITIONS + rule.window, &caller).await?;
        let link = content.link(&version.stored.summary.version, one_of_several);
        content.profile_chart = ProfileChart::new(&profiles, rule, (selection.column, selection.figure), link);
    }
    page(&name, "/", Some(&caller), &content)
}

/// Returns the name of a recent partition, or of one that was due, if the feed has partitions.
fn example_partition(dataset: &Dataset, batches: &[Summary], now: DateTime<Utc>) -> Option<String> {
    batches.iter().rev().find_map(|batch| batch.batch.partition.clone()).or_else(|| {
        let last_due = dataset.sla.as_ref()?.windows(now - TimeDelta::days(100), now).last()?;
        Some(last_due.partition.unwrap_or_else(|| now.date_naive().to_string()))
    })
}

/// Returns the profiles of the feed's last partitions, with only the columns that the contract names and the figures that
/// the caller may see.
async fn visible_profiles(
    pages: &Pages,
    (version, dataset): (&FoundVersion, &Dataset),
    count: usize,
    caller: &Caller,
) -> Result<Vec<ProfiledDelivery>, ServiceError> {
    let (about, contract) = (&version.stored.summary, &version.stored.contract);
    let feed = Feed { contract: about.name.clone(), dataset: dataset.name.clone(), line: line_of(&about.version) };
    let inherited = pages.feeds.inheritances(&feed, contract, pages.clock.now(), None).await?;
    let histories = compatible_histories(
        &History::current(&feed),
        &inherited,
        &dataset.columns.keys().collect::<Vec<_>>(),
        dataset,
    );
    let mut deliveries = pages.feeds.earlier_profiles(&histories, &BatchInfo::default(), count).await?;
    let scope = Scope { dataset: Some(dataset.name.clone()), ..Scope::default() };
    let known = Plan::new(contract.clone(), Vec::new(), scope)?.known_columns();
    for ProfiledDelivery { profile, .. } in &mut deliveries {
        let profile = Arc::make_mut(profile);
        profile.columns.retain(|name, _| known.contains(name));
        let hidden = profile
            .columns
            .iter_mut()
            .filter(|(name, _)| dataset.is_sensitive(name) || !caller.may(Right::Values, &about.name));
        hidden.for_each(|(_, column)| *column = column.without_values());
    }
    Ok(deliveries)
}
