//! The page of a feed's partitions, which also answers whether one of them may be loaded.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::State;
use sluice_contract::report::partition::{Partition, PartitionStatus};
use sluice_contract::report::segment;

use super::filters::{Field, FilterForm, Filters, Pager};
use super::html::{self, Badge};
use super::page::page;
use crate::auth::middleware::Authenticated;
use crate::gate::Gate;
use crate::gate::partition_list::{ListedPartition, PartitionFilter};
use crate::gate::partitions::GateQuery;
use crate::gate::routes::partitions::PartitionListQuery;
use crate::http::extract::{ContractPath, Path};
use crate::http::page::PageRequest;
use crate::http::problem::Answer;

#[derive(Template)]
#[template(path = "partitions.html")]
struct Partitions<'p> {
    name: &'p str,
    /// It is empty if the contract has only one dataset.
    datasets: Vec<String>,
    dataset: Option<String>,
    version: Option<String>,
    /// The partition that the visitor asked about.
    asked: Option<Partition>,
    /// If the visitor gave a date that is not itself a partition: the partitions that have this date.
    same_day: Vec<ListedPartition>,
    form: FilterForm,
    items: Vec<ListedPartition>,
    pager: Pager,
}

impl Partitions<'_> {
    /// Returns this page's route for a dataset, to which more parameters can be appended.
    fn link(&self, dataset: Option<&str>) -> String {
        html::partitions_page(self.name, dataset, self.version.as_deref())
    }

    fn link_to(&self, partition: &str) -> String {
        format!("{}partition={}", self.link(self.dataset.as_deref()), segment(partition))
    }
}

fn advice(status: &PartitionStatus) -> &'static str {
    match status {
        PartitionStatus::Clear => "Yes. Its batch was accepted.",
        PartitionStatus::Degraded => "Yes, with care. Its batch is degraded, or failed and was released.",
        PartitionStatus::Pending => "Not yet. A batch is being validated.",
        PartitionStatus::Held => "No. Its batch failed, or was rejected or recalled.",
        PartitionStatus::Missing => "No. No batch has been accepted for it.",
    }
}

pub async fn show(
    State(gate): State<Arc<Gate>>,
    Authenticated(caller): Authenticated,
    Path(ContractPath { name }): Path<ContractPath>,
    mut filters: Filters,
) -> Answer {
    use PartitionStatus::{Clear, Degraded, Held, Missing, Pending};
    let partition = filters.take("partition");
    let mut query = filters.parse::<PartitionListQuery>()?;
    let found = gate.registry.find_version(&name, query.version.as_deref().unwrap_or("latest")).await?;
    let mut datasets: Vec<_> = found.stored.contract.datasets.iter().map(|dataset| dataset.name.clone()).collect();
    if datasets.len() == 1 {
        datasets.clear();
    }
    query.dataset = query.dataset.or(datasets.first().cloned());
    let (dataset, version) = (query.dataset.clone(), query.version.clone());
    let (mut asked, mut same_day) = (None, Vec::new());
    if let Some(partition) = partition.as_deref().map(str::trim) {
        let (contract, dataset, version) = (name.clone(), dataset.clone(), version.clone());
        let question = GateQuery { contract, partition: partition.to_owned(), dataset, version, as_of: None };
        let answer = gate.await_partition(&question, Duration::ZERO).await?.0;
        if let Some(day) = partition.parse().ok().filter(|_| answer.status == Missing) {
            let feed = gate.asked_feed(&name, question.dataset.as_deref(), question.version.as_deref()).await?;
            let statuses = vec![Clear, Degraded, Pending, Held];
            let of_day = PartitionFilter { statuses, from: Some(day), to: Some(day) };
            same_day = gate.list_partitions(&feed, &of_day, &PageRequest::default()).await?.items;
        }
        asked = Some(answer);
    }
    let listed = query.run(&gate, &name).await?;
    let fields = [
        Field::choice("status", "Status", [Clear, Degraded, Pending, Held, Missing]),
        Field::date("from", "From"),
        Field::date("to", "To"),
    ];
    let (form, pager) = (filters.form(fields, &["dataset", "version"]), filters.pager(listed.next));
    let content =
        Partitions { name: &name, datasets, dataset, version, asked, same_day, form, items: listed.items, pager };
    page(&format!("{name}: partitions"), "/", Some(&caller), &content)
}
