//! Loads the prior state that a run needs, either as it is now or as an earlier run saw it.

use sluice_contract::model::rules::stateful::{FeedRule, Volume};
use sluice_contract::model::{Plan, Rule};
use sluice_contract::report::Summary;
use sluice_contract::report::state::{Feed, Pinned};
use sluice_engine::Settings;
use sluice_engine::history::prior_state::{FeedState, Location, PriorState};

use super::inheritance::Inheritance;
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
        Settings { prior_state: prior_state.unwrap_or_default(), ..self.runner.engine_settings(summary.as_of, samples) }
    }

    /// Returns engine settings with the state that the `original` run saw, or would have seen if it loaded none.
    pub async fn original_settings(&self, plan: &Plan, original: &Summary) -> Result<Settings> {
        let at = original.started_at.unwrap_or(original.submitted_at);
        let original_pin = original.pinned.clone().unwrap_or(Pinned {
            at,
            history: None,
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
        let last = store::acceptances::last_acceptance(
            &self.database,
            feed,
            length,
            original_pin.filter(|_| length.is_none()).map(|_| at),
        )
        .await?;
        let length = last.as_ref().map_or(0, |last| last.place as u64);

        let mut history = FeedState {
            partition: partition.clone(),
            submitted_at: summary.submitted_at,
            length,
            ..FeedState::default()
        };
        let pinned_inheritance = original_pin.filter(|pin| pin.history.is_some()).map(|pin| &pin.inherited[..]);
        let inherited = self.inheritances(feed, &plan.contract, summary.submitted_at, pinned_inheritance).await?;
        self.load_deliveries(plan, summary, feed, &inherited, &mut history).await?;
        for rule in plan.restatements().collect::<Vec<_>>() {
            let earlier_files = self.inherited_files(&inherited, rule, &plan.dataset).await?.concat();
            let mut tables = self.key_tables(&earlier_files).await?;
            history.inherited_tables.insert(rule.memory(), tables.len());
            tables.extend(
                self.key_tables(
                    &store::acceptances::value_history_files(&self.database, feed, length, &rule.memory()).await?,
                )
                .await?,
            );
            history.remembered.insert(rule.memory(), tables.into_iter().map(Location).collect());
        }
        let mut pinned = Pinned {
            at,
            history: Some(length),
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
            let found = self.reference_table(name, &plan.contract, feed, original_pin).await?;
            pinned.references.extend(found.iter().map(|(_, pin)| pin.clone()));
            prior_state.references.push((name.clone(), found.map(|(table, _)| table)));
        }
        Ok(Some((prior_state, pinned)))
    }

    /// Fills `history` with the last format profile, any partition with the same digest, and the recent row counts. The
    /// feed's own deliveries take precedence over inherited ones.
    async fn load_deliveries(
        &self,
        plan: &Plan,
        summary: &Summary,
        feed: &Feed,
        inherited: &[Inheritance],
        history: &mut FeedState,
    ) -> Result<()> {
        let has_volume = plan.rules().any(|rule| matches!(rule, Rule::Feed(FeedRule::Volume(_))));
        // A major version that changes `read` announces a new format, so older format profiles do not apply.
        let reads_alike = |one: &Inheritance| one.dataset.read == plan.dataset.read;
        let earlier: Vec<_> = inherited.iter().map(|one| (&one.feed, one.length, reads_alike(one))).collect();
        let mut has_same_read_options = true;
        for (feed, length, reads_alike) in [(feed, history.length, true)].into_iter().chain(earlier) {
            let (format_profile, same_bytes) =
                store::acceptances::last_format_and_duplicate(&self.database, feed, length, &summary.batch).await?;
            has_same_read_options &= reads_alike;
            history.format_profile = history.format_profile.take().or(format_profile.filter(|_| has_same_read_options));
            history.same_bytes = history.same_bytes.take().or(same_bytes);
            if has_volume && history.recent.len() < 2 * Volume::MAX_WINDOW {
                let mut recent =
                    store::acceptances::recent_acceptances(&self.database, feed, length, history.partition.as_deref())
                        .await?;
                recent.retain(|earlier| history.recent.iter().all(|later| later.partition != earlier.partition));
                history.recent.extend(recent);
            }
        }
        Ok(())
    }
}
