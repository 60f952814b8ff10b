//! Loads the prior state that a run needs, either as it is now or as an earlier run saw it.

use sluice_contract::model::rules::stateful::{FeedRule, LikeHistory, Volume};
use sluice_contract::model::{Plan, Rule};
use sluice_contract::report::Summary;
use sluice_contract::report::state::{Feed, Pinned};
use sluice_engine::Settings;
use sluice_engine::history::prior_state::{Accepted, FeedState, Location, PriorState};

use super::inheritance::{Inheritance, compatible_histories};
use super::store::history::{History, Partitions, Standing};
use super::{Feeds, store};
use crate::error::Result;

impl Feeds {
    /// Returns engine settings with the current state, and pins that state in `summary`.
    pub async fn settings_for(&self, plan: &Plan, summary: &mut Summary, samples: usize) -> Result<Settings> {
        let loaded_state = self.load_state(plan, summary, &summary.feed(), None).await?;
        Ok(self.pin(loaded_state, summary, samples))
    }

    /// Records the loaded state in `summary`, and returns engine settings that use it.
    pub fn pin(&self, loaded_state: Option<(PriorState, Pinned)>, summary: &mut Summary, samples: usize) -> Settings {
        let prior_state;
        (prior_state, summary.pinned) = loaded_state.unzip();
        Settings {
            partition_date: summary.batch.date(),
            prior_state: prior_state.unwrap_or_default(),
            ..self.runner.engine_settings(summary.as_of, samples)
        }
    }

    /// Returns engine settings with the state that the `original` run saw, or would have seen if it loaded none.
    pub async fn original_settings(&self, plan: &Plan, original: &Summary) -> Result<Settings> {
        let at = original.started_at.unwrap_or(original.submitted_at);
        let original_pin = original.pinned.clone().unwrap_or(Pinned {
            at,
            history: None,
            recalls: 0,
            last_accepted: None,
            inherited: Vec::new(),
            references: Vec::new(),
        });
        let loaded_state = self.load_state(plan, original, &original.feed(), Some(&original_pin)).await?;
        Ok(self.pin(loaded_state, &mut original.clone(), 0))
    }

    /// Loads the feed's history and the reference tables, as of `original_pin` if it is given. Returns None if the run
    /// needs no state.
    pub async fn load_state(
        &self,
        plan: &Plan,
        summary: &Summary,
        feed: &Feed,
        original_pin: Option<&Pinned>,
    ) -> Result<Option<(PriorState, Pinned)>> {
        let partition = &summary.batch.partition;
        if partition.is_none() && !plan.needs_prior_state() {
            return Ok(None);
        }
        let (at, length) = original_pin.map_or((self.clock.now(), None), |pin| (pin.at, pin.history));
        let before = original_pin.filter(|_| length.is_none()).map(|_| at);
        let last = store::acceptances::last_acceptance(&self.database, feed, length, before).await?;
        let (length, full_pin) =
            (last.as_ref().map_or(0, |last| last.place), original_pin.filter(|_| before.is_none()));
        let recalls = match full_pin {
            Some(pin) => pin.recalls.cast_signed(),
            None => store::recalls::recall_count(&self.database, &feed.contract, before).await?,
        };
        let own = History { feed: feed.clone(), length, recalls };
        let pinned_inheritance = full_pin.map(|pin| &pin.inherited[..]);
        let inherited = self.inheritances(feed, &plan.contract, summary.submitted_at, pinned_inheritance).await?;

        let mut history = FeedState {
            partition: partition.clone(),
            submitted_at: summary.submitted_at,
            length: length as u64,
            ..FeedState::default()
        };
        self.load_formats(plan, summary, (&own, &inherited), &mut history).await?;
        self.load_baselines(plan, summary, (&own, &inherited), &mut history).await?;
        self.load_values(plan, summary, (&own, &inherited), &mut history).await?;
        let mut pinned = Pinned {
            at,
            history: Some(length as u64),
            recalls: recalls as u64,
            last_accepted: last.map(|last| last.validation_id),
            inherited: inherited.iter().map(Inheritance::pin).collect(),
            references: Vec::new(),
        };
        let mut prior_state = PriorState {
            feed: Some(history),
            references: Vec::new(),
            index_folder: Some(Location(self.blobs.cache.folder().to_owned())),
        };
        for name in plan.references() {
            let found =
                self.reference_table(name, (&plan.contract, feed), original_pin, backfill_date(summary)).await?;
            pinned.references.extend(found.iter().map(|(_, pin)| pin.clone()));
            prior_state.references.push((name.clone(), found.map(|(table, _)| table)));
        }
        Ok(Some((prior_state, pinned)))
    }

    /// Fills in the last format profile, and any partition with the same digest.
    async fn load_formats(
        &self,
        plan: &Plan,
        summary: &Summary,
        (own, inherited): Sources<'_>,
        state: &mut FeedState,
    ) -> Result<()> {
        // A major version that changes `read` announces a new format, so older format profiles do not apply.
        let with_same_options = 1 + inherited.iter().take_while(|one| one.dataset.read == plan.dataset.read).count();
        for (age, history) in compatible_histories(own, inherited, &[], &plan.dataset).iter().enumerate() {
            let (format_profile, same_bytes) = store::history::last_format_and_duplicate(
                &self.database,
                history,
                &summary.batch,
                backfill_date(summary),
            )
            .await?;
            state.format_profile = state.format_profile.take().or(format_profile.filter(|_| age < with_same_options));
            state.same_bytes = state.same_bytes.take().or(same_bytes);
        }
        Ok(())
    }

    /// Fills in the row counts and the profiles of other partitions.
    async fn load_baselines(
        &self,
        plan: &Plan,
        summary: &Summary,
        (own, inherited): Sources<'_>,
        state: &mut FeedState,
    ) -> Result<()> {
        let volume_window = plan
            .rules()
            .filter_map(|rule| if let Rule::Feed(FeedRule::Volume(volume)) = rule { Some(volume.window) } else { None })
            .max();
        if volume_window.is_some() {
            let others = Partitions { other_than: summary.batch.partition.as_deref(), before: backfill_date(summary) };
            let recent = self
                .standing(&compatible_histories(own, inherited, &[], &plan.dataset), others, 2 * Volume::MAX_WINDOW)
                .await?;
            let counted = |Standing { partition, submitted_at, rows, .. }| {
                Some(Accepted { partition, submitted_at, rows: rows? as u64 })
            };
            state.recent = recent.into_iter().filter_map(counted).collect();
        }
        // Days with bounds of their own are left out of a volume's baseline, so it may reach further back than its window.
        let windows = plan.like_history_rules().map(|rule| rule.window).chain(volume_window.map(|window| 2 * window));
        let count = windows.fold(LikeHistory::DEFAULT.window, usize::max);
        let histories =
            compatible_histories(own, inherited, &plan.dataset.columns.keys().collect::<Vec<_>>(), &plan.dataset);
        state.profiles = self.earlier_profiles(&histories, &summary.batch, count).await?;
        Ok(())
    }

    /// Fills in the tables of the checks that remember values by key.
    async fn load_values(
        &self,
        plan: &Plan,
        summary: &Summary,
        (own, inherited): Sources<'_>,
        state: &mut FeedState,
    ) -> Result<()> {
        for rule in plan.restatements().collect::<Vec<_>>() {
            let histories = compatible_histories(own, inherited, &rule.stored_columns(), &plan.dataset);
            let mut by_version = self.value_history_files(&histories, &rule.memory()).await?;
            let is_earlier = |day| backfill_date(summary).is_none_or(|own| day <= own);
            by_version.iter_mut().for_each(|files| files.retain(|file| is_earlier(file.day)));
            let own_files = by_version.pop().unwrap_or_default();
            let mut tables = self.key_tables(&by_version.concat()).await?;
            state.inherited_tables.insert(rule.memory(), tables.len());
            tables.extend(self.key_tables(&own_files).await?);
            state.remembered.insert(rule.memory(), tables.into_iter().map(Location).collect());
        }
        let mut changes: Vec<_> = plan.value_changes().collect();
        // Two checks may read the same values, and the one that looks further back must load them.
        changes.sort_by_key(|rule| rule.depth());
        for rule in changes {
            let histories = compatible_histories(own, inherited, &rule.stored_columns(), &plan.dataset);
            state.earlier_days.insert(rule.memory(), self.earlier_days(&histories, &summary.batch, rule).await?);
        }
        Ok(())
    }
}

/// A feed's own history, and those that it inherits.
type Sources<'a> = (&'a History, &'a [Inheritance]);

fn backfill_date(summary: &Summary) -> Option<chrono::NaiveDate> {
    summary.batch.date().filter(|_| summary.backfill)
}
