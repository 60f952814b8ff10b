//! The deliveries that arrived in one window of a service level.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::partition::Delivery;
use crate::model::Tz;
use crate::model::calendar::Calendar;
use crate::model::sla::{Window, is_within};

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
    /// Those that came in this window's time and belong to an earlier window, which they missed; at most 100. In
    /// the alert `window.late`, it is the delivery that came late for this window.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub late: Vec<Uuid>,
    /// Of the accepted ones; a partition counts once.
    pub rows: u64,
    pub min_rows: u64,
    pub noticed_at: DateTime<Utc>,
}

impl WindowRecord {
    /// `arrived` lists the deliveries newest first, each with its partition. The deliveries in `late` do not count.
    pub fn of(
        window: Window,
        arrived: &[(String, Delivery)],
        mut late: Vec<Uuid>,
        min_rows: u64,
        (dataset, version): (&str, &str),
        noticed_at: DateTime<Utc>,
    ) -> Self {
        let arrived: Vec<_> = arrived
            .iter()
            .filter(|(partition, delivery)| window.takes(partition) && !late.contains(&delivery.validation))
            .collect();
        let mut accepted = HashSet::new();
        let standing =
            arrived.iter().filter(|(partition, delivery)| delivery.is_accepted() && accepted.insert(partition));
        let rows = standing.map(|(_, delivery)| delivery.rows.total).sum();
        let status = match () {
            () if arrived.is_empty() => WindowStatus::Missing,
            () if accepted.is_empty() || rows < min_rows => WindowStatus::Short,
            () => WindowStatus::Met,
        };
        let (Window { due, deadline, partition, .. }, dataset, version) =
            (window, dataset.to_owned(), version.to_owned());
        let deliveries = arrived.iter().take(100).map(|(_, delivery)| delivery.validation).collect();
        late.truncate(100);
        Self { dataset, version, status, due, deadline, partition, deliveries, late, rows, min_rows, noticed_at }
    }
}

/// An accepted delivery, which may belong to a window that was missed.
pub struct Arrival {
    pub validation: Uuid,
    pub partition: String,
    pub submitted_at: DateTime<Utc>,
}

/// A window that was missed, and whose batch has not come since.
pub struct MissedWindow {
    pub record: WindowRecord,
    /// Whether every window since was missed too.
    pub is_in_last_gap: bool,
}

impl Arrival {
    /// Returns the window that the delivery is late for. `missed` is newest first.
    pub fn missed_window<'w>(&self, missed: &'w [MissedWindow], zone: Tz) -> Option<&'w WindowRecord> {
        let (date, passed) =
            (Calendar::date_in(&self.partition), missed.iter().filter(|it| it.record.deadline < self.submitted_at));
        let day_of = |window: &MissedWindow| window.record.due.with_timezone(&zone).date_naive();
        let is_its_own = |window: &&MissedWindow| match &window.record.partition {
            Some(expected) => is_within(&self.partition, expected),
            None => date == Some(day_of(window)),
        };
        let is_owed = |window: &&MissedWindow| {
            window.record.partition.is_none() && window.is_in_last_gap && date.is_none_or(|date| date <= day_of(window))
        };
        passed.clone().find(is_its_own).or_else(|| passed.clone().rfind(is_owed)).map(|window| &window.record)
    }
}

/// The windows just before a given window, which show whether its first deliveries are late ones for those windows.
pub struct Backlog {
    /// The records of the earlier windows, newest first.
    pub records: Vec<WindowRecord>,
    /// The partitions that received a delivery in the newest of those windows.
    pub partitions: Vec<String>,
}

impl Backlog {
    /// Returns the deliveries that `arrived` during the window (newest first) but belong to earlier windows that were
    /// not met.
    pub fn late_deliveries(&self, arrived: &[(String, Delivery)], window: &Window, calendar: &Calendar) -> Vec<Uuid> {
        let (Some(opens), Some(previous)) = (window.opens, self.records.first()) else { return Vec::new() };
        let is_unanswered = |record: &&WindowRecord| record.status == WindowStatus::Missing && record.late.is_empty();
        let mut owed = match previous.status {
            WindowStatus::Met => 0,
            WindowStatus::Missing => self.records.iter().take_while(is_unanswered).count().max(1),
            WindowStatus::Short => self.partitions.len(),
        };
        // A skipped batch never arrives, and must not make every later batch look late. So if the previous window's
        // delivery was counted for the window before it, only deliveries from the first half of this window can count
        // as late.
        let latest = if previous.late.is_empty() { window.deadline } else { opens + (window.deadline - opens) / 2 };
        let may_be_late = |(partition, delivery): &(String, Delivery)| {
            window.takes(partition)
                && delivery.submitted_at <= latest
                && Calendar::date_in(partition).is_none_or(|date| date <= calendar.day_at(previous.due))
                && (previous.status != WindowStatus::Short || self.partitions.contains(partition))
        };
        let mut late: Vec<&(String, Delivery)> = Vec::new();
        for sent @ (partition, delivery) in arrived.iter().rev() {
            let is_repeat = late.iter().any(|(earlier, other)| {
                let is_same_batch = Calendar::date_in(partition).is_some() || other.digest == delivery.digest;
                other.is_accepted() && earlier == partition && is_same_batch
            });
            if is_repeat || owed > 0 && may_be_late(sent) {
                owed -= usize::from(!is_repeat && delivery.is_accepted());
                late.push(sent);
            }
        }
        late.into_iter().rev().map(|(_, delivery)| delivery.validation).collect()
    }
}
