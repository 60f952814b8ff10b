//! Secondary validations of a batch: against the other live major versions, and against drafts in shadow.
//!
//! Each is a validation of its own, which waits for the primary validation and then reads the batch that it stored.

use sluice_contract::model::Plan;
use sluice_contract::model::versions::lifecycle::{Status, Versions};
use sluice_contract::model::versions::version;
use sluice_contract::report::Summary;
use sluice_contract::report::state::Waiver;

use super::Submission;
use crate::error::{Result, ServiceError};
use crate::gate::waivers;
use crate::queue;
use crate::queue::job::JobKind;
use crate::registry::versions::{FoundVersion, resolve};
use crate::validations::Validations;

pub struct SecondaryRun {
    version: FoundVersion,
    plan: Plan,
    is_shadow: bool,
}

impl Validations {
    /// Resolves the version that the submission is for, and the versions of its secondary validations.
    pub async fn versions_for(&self, submission: &Submission) -> Result<(FoundVersion, Vec<SecondaryRun>)> {
        let (name, keys) = (&submission.contract, self.registry.known_versions(&submission.contract).await?);
        let first = resolve(name, &keys, submission.version.as_deref().unwrap_or(version::LATEST))?;
        if first.standing.status == Status::Retired {
            return Err(ServiceError::Retired { name: name.clone(), version: first.version.clone() });
        }
        let asked = submission.shadow.as_deref().map(|wanted| resolve(name, &keys, wanted)).transpose()?;
        if let Some(key) = asked.filter(|key| key.standing.status != Status::Draft) {
            return Err(ServiceError::Invalid(format!(
                "only a draft runs in shadow, and {} is {}",
                key.version, key.standing.status
            )));
        }
        let (own_line, is_live) = (version::line_of(&first.version), first.standing.status.is_live());
        let heads = submission.all_lines.then(|| Versions(&keys).heads()).into_iter().flatten();
        let others = heads.filter(|(line, _)| *line != own_line || !is_live).map(|(_, head)| (head, false));
        let is_asked = |id| asked.is_some_and(|key| key.id == id);
        let shadows =
            keys.iter().filter(|key| key.id != first.id && (key.standing.shadow && is_live || is_asked(key.id)));

        let mut secondaries = Vec::new();
        for (key, is_shadow) in others.chain(shadows.map(|key| (key, true))) {
            let version = self.registry.found(key).await?;
            let plan = Plan::new(version.stored.contract.clone(), Vec::new(), submission.options.scope.clone())
                .map_err(ServiceError::from);
            // A shadow run writes no dead letters.
            match plan.and_then(|plan| {
                if is_shadow { Ok(plan) } else { self.blobs.require_dead_letter_target(&plan.policy).map(|()| plan) }
            }) {
                Ok(plan) => secondaries.push(SecondaryRun { version, plan, is_shadow }),
                Err(cause) if is_shadow && !is_asked(key.id) => {
                    tracing::info!(%cause, draft = key.version, "a shadow run does not apply")
                }
                Err(cause) => return Err(ServiceError::Invalid(format!("in version {}, {cause}", key.version))),
            }
        }
        Ok((self.registry.found(first).await?, secondaries))
    }

    /// Returns each secondary validation's version id and summary. Shadow runs are left out when the queue is half
    /// full, so that they never crowd out a batch.
    pub async fn secondary_runs(
        &self,
        secondaries: &[SecondaryRun],
        first: &Summary,
        waivers: &[Waiver],
    ) -> Result<Vec<(i64, Summary)>> {
        let has_shadows = secondaries.iter().any(|secondary| secondary.is_shadow);
        let is_crowded = has_shadows
            && queue::store::count(&self.database, JobKind::Validation).await? + secondaries.len() as u64
                > self.queue_length / 2;
        if is_crowded {
            tracing::warn!(validation = %first.id, "the queue is half full, so shadow runs are left out");
        }
        let run = |SecondaryRun { version, plan, is_shadow }: &SecondaryRun| {
            let own =
                Summary::queued(plan, first.batch.clone(), first.submitted_by.clone(), first.submitted_at, first.as_of);
            let own = if first.backfill { own.into_backfill(plan) } else { own };
            let summary = Summary {
                version_status: Some(version.standing.status),
                context: first.context.clone(),
                primary: Some(first.id),
                shadow: *is_shadow,
                waivers: waivers::applicable_waivers(waivers, plan, first),
                ..own
            };
            (version.stored.id, summary)
        };
        Ok(secondaries.iter().filter(|secondary| !(is_crowded && secondary.is_shadow)).map(run).collect())
    }
}
