//! The page of one contract, with the results of its recent batches.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};
use serde::Deserialize;
use sluice_contract::model::diff::Diff;
use sluice_contract::model::{ColumnMeaning, Dataset};
use sluice_contract::report::window::WindowRecord;
use sluice_contract::report::{Report, Summary, segment};

use super::Pages;
use super::html::chart::Chart;
use super::html::grid::Grid;
use super::html::{self, Badge, Tone};
use super::page::page;
use crate::auth::middleware::Authenticated;
use crate::error::ServiceError;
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
}

#[derive(Template)]
#[template(path = "contract.html")]
struct ContractPage<'c> {
    version: &'c FoundVersion,
    /// The dataset that is shown, or None if the contract has no datasets.
    dataset: Option<&'c Dataset>,
    batches: Vec<Summary>,
    reports: Vec<Report>,
    late: Vec<WindowRecord>,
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
    let version = registry.find_version(&name, &selection.version.unwrap_or(overview.latest.summary.version)).await?;
    let contract = &version.stored.contract;
    let dataset = match &selection.dataset {
        Some(wanted) => Some(contract.dataset(Some(wanted)).map_err(ServiceError::from)?),
        None => contract.datasets.first(),
    };
    let one_of_several = dataset.filter(|_| contract.datasets.len() > 1).map(|dataset| dataset.name.as_str());
    let batches = pages.recent_batches(&name, one_of_several, BATCHES).await?;
    let (reports, late, history, lines) = tokio::try_join!(
        pages.reports_without_values(&batches),
        pages.late_windows(&name),
        pages.version_history(&name, VERSIONS),
        registry.lines(&name),
    )?;
    let (dataset, subscribers) =
        (dataset.map(|dataset| &**dataset), lines.into_iter().flat_map(|line| line.subscribers).collect());
    let content = ContractPage {
        version: &version,
        dataset,
        batches,
        reports,
        late,
        history,
        version_count: overview.versions.len(),
        subscribers,
    };
    page(&name, "/", Some(&caller), &content)
}
