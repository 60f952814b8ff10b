//! What came in one of a service level's windows.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::partition::Delivery;
use crate::contract::sla::Window;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WindowStatus {
    Met,
    /// No delivery came in time.
    Missing,
    /// Some did, but none was accepted, or those that were brought too few rows.
    Short,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WindowRecord {
    #[schema(example = "trades")]
    pub dataset: String,
    /// The one whose service level it is.
    #[schema(example = "1.2.0")]
    pub version: String,
    pub status: WindowStatus,
    pub due: DateTime<Utc>,
    /// With the grace.
    pub deadline: DateTime<Utc>,
    /// The one that was due, if the contract says.
    pub partition: Option<String>,
    /// Those that came in time, newest first; at most 100.
    pub deliveries: Vec<Uuid>,
    /// Of the accepted ones; a partition counts once.
    pub rows: u64,
    pub min_rows: u64,
    pub noticed_at: DateTime<Utc>,
}

impl WindowRecord {
    /// `came` is newest first, each with its partition.
    pub fn of(
        window: Window,
        came: &[(String, Delivery)],
        min_rows: u64,
        (dataset, version): (&str, &str),
        noticed_at: DateTime<Utc>,
    ) -> Self {
        let came: Vec<_> = came.iter().filter(|(partition, _)| window.takes(partition)).collect();
        let mut accepted = HashSet::new();
        let standing = came.iter().filter(|(partition, delivery)| delivery.is_accepted() && accepted.insert(partition));
        let rows = standing.map(|(_, delivery)| delivery.rows.total).sum();
        let status = match () {
            () if came.is_empty() => WindowStatus::Missing,
            () if accepted.is_empty() || rows < min_rows => WindowStatus::Short,
            () => WindowStatus::Met,
        };
        let (Window { due, deadline, partition, .. }, dataset, version) =
            (window, dataset.to_owned(), version.to_owned());
        let deliveries = came.iter().take(100).map(|(_, delivery)| delivery.validation).collect();
        Self { dataset, version, status, due, deadline, partition, deliveries, rows, min_rows, noticed_at }
    }
}
