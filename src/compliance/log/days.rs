//! Summarises a feed's log entries by day: whether there was a delivery, and whether it met the contract.

use std::collections::{BTreeMap, HashMap};

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};
use sluice_contract::report::partition::{Decision, Delivery, Partition, PartitionKey, PartitionStatus};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::audit::{Event, Kind, ReportDetails};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = EvidenceDay)]
pub struct Day {
    pub date: NaiveDate,
    /// That of its worst partition; `missing` if it has none.
    pub status: PartitionStatus,
    pub partitions: Vec<Standing>,
    /// Those that were no deliveries.
    pub other_batches: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = EvidencePartition)]
pub struct Standing {
    #[serde(flatten)]
    pub key: PartitionKey,
    pub status: PartitionStatus,
    /// The current batch, or the one that blocks the partition.
    pub batch: Option<Delivery>,
    /// Superseded ones too.
    pub deliveries: usize,
}

/// Accumulates a feed's events into one summary per day.
pub struct Days {
    dates: std::ops::RangeInclusive<NaiveDate>,
    deliveries: HashMap<Uuid, (NaiveDate, PartitionKey, Delivery)>,
    others: HashMap<NaiveDate, u64>,
}

impl Days {
    /// A hundred years. The limit keeps one mistyped year from adding many centuries of days to an export.
    pub const MAX_DAYS: i64 = 36_525;

    pub fn new(from: NaiveDate, to: NaiveDate) -> Self {
        Self { dates: from..=to, deliveries: HashMap::new(), others: HashMap::new() }
    }

    /// Whether a feed's export must include the event's documents. For other events, `details` says all that is needed.
    pub fn needs_documents(&self, event: &Event) -> bool {
        event.kind == Kind::Registration
            || matches!(event.kind, Kind::Report | Kind::Verification) && self.covers(event)
    }

    fn covers(&self, event: &Event) -> bool {
        self.dates.contains(&event.day())
    }

    /// Adds an event. Events must be added in the order of the log.
    pub fn add(&mut self, event: &Event) {
        match event.kind {
            Kind::Report if self.covers(event) => match ReportDetails::deserialize(&event.details) {
                Ok(ReportDetails { day, delivery: Some((key, delivery)), .. }) => {
                    self.deliveries.insert(delivery.validation, (day, key, delivery));
                }
                Ok(ReportDetails { day, shadow: false, .. }) => *self.others.entry(day).or_default() += 1,
                _ => {}
            },
            Kind::Decision => {
                if let Ok(decision) = Decision::deserialize(&event.details)
                    && let Some((_, _, delivery)) = self.deliveries.get_mut(&decision.validation)
                {
                    delivery.decisions.push(decision);
                }
            }
            _ => {}
        }
    }

    pub fn finish(self) -> Vec<Day> {
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for (day, key, delivery) in self.deliveries.into_values() {
            partitions.entry(key).or_default().push((day, delivery));
        }
        let mut by_day = HashMap::<_, Vec<_>>::new();
        for (key, mut all) in partitions {
            all.sort_by_key(|(_, delivery)| std::cmp::Reverse((delivery.submitted_at, delivery.validation)));
            // A partition without a date in its name may have been delivered on several days.
            for of_day in all.chunk_by(|one, next| one.0 == next.0) {
                let deliveries = of_day.iter().map(|(_, delivery)| delivery.clone()).collect();
                let Partition { key, status, batch, .. } = Partition::of(key.clone(), deliveries);
                by_day.entry(of_day[0].0).or_default().push(Standing { key, status, batch, deliveries: of_day.len() });
            }
        }
        let day = |date| {
            let partitions = by_day.remove(&date).unwrap_or_default();
            let status = partitions.iter().map(|one| one.status).max().unwrap_or(PartitionStatus::Missing);
            Day { date, status, partitions, other_batches: self.others.get(&date).copied().unwrap_or(0) }
        };
        let dates = self.dates.start().iter_days().take_while(|date| date <= self.dates.end());
        dates.take(Self::MAX_DAYS as usize).map(day).collect()
    }
}
