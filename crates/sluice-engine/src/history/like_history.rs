//! Runs `like_history` on a batch's profile, as a check or for notices.

use std::collections::HashMap;
use std::sync::Arc;

use sluice_contract::history::baseline::Baseline;
use sluice_contract::history::compare::{Anomaly, anomalies};
use sluice_contract::history::figure::Figure;
use sluice_contract::history::profile::{Profile, ProfiledDelivery};
use sluice_contract::model::rules::stateful::{FeedRule, LikeHistory};
use sluice_contract::model::{Plan, Rule};
use sluice_contract::report::{Notice, Outcome};

use super::prior_state::FeedState;
use crate::Settings;
use crate::kernel::join_differences;

const MAX_NOTICES: usize = 20;

/// A batch's profile beside the earlier ones, all with the batch's own headings.
pub struct Comparison {
    today: ProfiledDelivery,
    earlier: Vec<ProfiledDelivery>,
    /// Whether the contract expects another number of rows on this day than usual.
    is_special_day: bool,
}

impl Comparison {
    /// `digests` maps each heading that the contract does not know to its name in stored profiles.
    pub fn new(
        profile: &Profile,
        feed: &FeedState,
        digests: &HashMap<String, String>,
        (plan, settings): (&Plan, &Settings),
    ) -> Self {
        let headings = digests.iter().map(|(heading, digest)| (digest.clone(), heading.clone())).collect();
        let mut earlier = feed.profiles.clone();
        if !digests.is_empty() {
            earlier.iter_mut().for_each(|delivery| Arc::make_mut(&mut delivery.profile).rename_columns(&headings));
        }
        let partition = feed.partition.clone().unwrap_or_default();
        let today = ProfiledDelivery {
            partition,
            date: settings.partition_date,
            is_released: false,
            profile: profile.clone().into(),
        };
        let calendar = plan.dataset.calendar();
        let day = calendar.day_of(feed.partition.as_deref(), feed.submitted_at);
        let is_special_day = plan.rules().any(|rule| matches!(rule, Rule::Feed(FeedRule::Volume(volume)) if volume.special_ratio(day, &calendar).is_some()));
        Self { today, earlier, is_special_day }
    }

    /// The error says why the check is skipped.
    pub fn anomalies(&self, rule: &LikeHistory) -> Result<Vec<Anomaly>, String> {
        let mut found = anomalies(&Baseline::new(rule, &self.today, &self.earlier)?);
        found.retain(|anomaly| !self.is_special_day || anomaly.figure != Some(Figure::Rows));
        Ok(found)
    }

    pub fn notices(&self) -> impl Iterator<Item = Notice> {
        let found = self.anomalies(&LikeHistory::DEFAULT).unwrap_or_default().into_iter().take(MAX_NOTICES);
        found.map(|Anomaly { column, message, .. }| Notice { kind: LikeHistory::METHOD.to_owned(), column, message })
    }
}

pub fn outcome(found: &Result<Vec<Anomaly>, String>) -> Outcome {
    match found {
        Ok(anomalies) => Outcome::of_table(join_differences(anomalies.iter().map(|it| it.message.clone()).collect())),
        Err(reason) => Outcome::Skipped(reason.clone()),
    }
}
