//! Changes the status of versions, and refuses changes that go against subscribers or a promised notice period.

use chrono::{DateTime, Utc};
use sluice_contract::model::values::duration;
use sluice_contract::model::versions::lifecycle::{Status, VersionKey, Versions};
use sluice_contract::model::versions::version;

use super::store::contracts::ContractLock;
use super::store::lifecycle::{Action, Event, Subscription};
use super::versions::no_such_version;
use super::{Registry, store};
use crate::alerts::payload::{AlertData, EventType};
use crate::error::{Result, ServiceError};
use crate::http::page::{Page, PageRequest};

#[derive(Debug, Clone)]
pub struct StatusChange {
    pub status: Status,
    pub sunset: Option<DateTime<Utc>>,
    pub shadow: bool,
    pub reason: Option<String>,
    /// Whether to make the change even against subscribers and the promised notice period.
    pub overrides: bool,
}

impl StatusChange {
    fn check(&self) -> Result<()> {
        const MAX_REASON_CHARS: usize = 2000;
        let reason = self.reason.as_deref().unwrap_or_default().trim();
        let problem = match (self.status, self.sunset) {
            (Status::Deprecated, None) => "a deprecation needs a `sunset`",
            (Status::Deprecated, Some(_)) | (_, None) if self.shadow && self.status != Status::Draft => {
                "only a draft runs in shadow"
            }
            (status, Some(_)) if status != Status::Deprecated => "a `sunset` goes with the status `deprecated`",
            _ if self.overrides && reason.is_empty() => "an override needs a `reason`",
            _ if reason.chars().count() > MAX_REASON_CHARS => "the `reason` is longer than 2000 characters",
            _ => return Ok(()),
        };
        Err(ServiceError::Invalid(problem.to_owned()))
    }

    fn action(&self) -> Action {
        match self.status {
            Status::Draft => Action::ShadowChanged,
            Status::Active => Action::Activated,
            Status::Deprecated => Action::Deprecated,
            Status::Retired => Action::Retired,
        }
    }
}

impl Registry {
    /// Changes the status of `wanted`, which is an exact version or a prefix that selects all of its live versions.
    /// Returns their major version.
    pub async fn change_status(&self, name: &str, wanted: &str, change: StatusChange, caller: &str) -> Result<String> {
        change.check()?;
        let mut lock = self.lock_existing(name).await?;
        let keys = lock.versions.clone();
        let named = Versions(&keys).named_by(wanted);
        let line = version::line_of(&named.first().ok_or_else(|| no_such_version(name, &keys, wanted))?.version);
        let mut event = Event {
            sunset: change.sunset,
            reason: change.reason.clone(),
            ..Event::at(self.clock.now(), change.action(), caller, line.clone())
        };
        for key in named {
            let refusal = || {
                ServiceError::WrongStatus(format!(
                    "{} is {}, and cannot become {}",
                    key.version, key.standing.status, change.status
                ))
            };
            let standing = key
                .standing
                .transition_to(change.status, change.sunset, change.shadow, event.at)
                .ok_or_else(refusal)?;
            if standing != key.standing {
                let objection = self.prepare_transition(&mut lock, key, &change, event.at).await?;
                event.overrode.extend(objection.filter(|objection| !event.overrode.contains(objection)));
                lock.set_standing(key.id, standing).await?;
                event.versions.push(key.version.clone());
            }
        }
        if !event.overrode.is_empty() && !change.overrides {
            return Err(ServiceError::UnilateralChange(event.overrode.join("; ")));
        }
        if !event.versions.is_empty() {
            if change.status == Status::Deprecated {
                let newest = Versions(&keys).resolve(wanted).map_or(keys[0].id, |key| key.id);
                let alert = self.version_alert(&self.stored_version_with_lock(&mut lock, newest).await?.summary);
                let subscribers =
                    lock.subscribers(&line).await?.into_iter().map(|subscription| subscription.consumer).collect();
                self.alerts
                    .enqueue_alert(
                        &mut lock.tx,
                        EventType::Deprecation,
                        &AlertData { sunset: change.sunset, subscribers, ..alert },
                    )
                    .await?;
            }
            lock.commit(&event).await?;
            tracing::info!(contract = name, versions = ?event.versions, status = %change.status, overridden = !event.overrode.is_empty(), "changed a status");
        }
        Ok(line)
    }

    /// Checks one version's transition and applies its side effects. Returns any objection that an administrator may
    /// override.
    async fn prepare_transition(
        &self,
        lock: &mut ContractLock,
        key: &VersionKey,
        change: &StatusChange,
        now: DateTime<Utc>,
    ) -> Result<Option<String>> {
        let (keys, line) = (lock.versions.clone(), version::line_of(&key.version));
        let is_head = Versions(&keys).heads().get(&line).is_some_and(|head| head.id == key.id);
        let stored = self.stored_version_with_lock(lock, key.id).await?;
        let contract = stored.contract.clone();
        match (change.status, change.sunset) {
            (Status::Active, _) => {
                // Another version may have gone live since the draft was registered.
                if key.standing.status == Status::Draft {
                    let diff =
                        ServiceError::require_allowed_bump(self.diff_to_predecessor(lock, &keys, contract).await?)?;
                    self.alert_new_version(&mut lock.tx, &stored.summary, diff.as_ref()).await?;
                } else if is_head {
                    // The retirement that the subscribers agreed to is cancelled, so their agreements are cleared.
                    for subscription in lock.subscribers(&line).await? {
                        lock.put_subscription(&Subscription { agreed_at: None, agreed_by: None, ..subscription })
                            .await?;
                    }
                }
                Ok(None)
            }
            (Status::Deprecated, Some(sunset)) if key.standing.sunset.is_none_or(|known| sunset < known) => {
                Ok(match contract.versioning.sunset_notice {
                    Some(notice) if sunset - now < notice => {
                        Some(format!("the contract promises {} of notice before a sunset", duration::in_words(notice)))
                    }
                    _ => (sunset < now).then(|| "the sunset is in the past".to_owned()),
                })
            }
            // Retiring the newest live version ends the major version, or makes it fall back to an older one with fewer
            // guarantees.
            (Status::Retired, _) if is_head && key.standing.sunset.is_none_or(|sunset| now < sunset) => {
                let not_agreed =
                    lock.subscribers(&line).await?.into_iter().filter(|subscription| subscription.agreed_at.is_none());
                let names: Vec<_> = not_agreed.map(|subscription| subscription.consumer).collect();
                let end = key
                    .standing
                    .sunset
                    .map_or_else(|| "has no sunset".to_owned(), |sunset| format!("has its sunset at {sunset:?}"));
                Ok((!names.is_empty()).then(|| {
                    format!("major version {line} {end}, and these subscribers have not agreed: {}", names.join(", "))
                }))
            }
            _ => Ok(None),
        }
    }

    pub async fn lifecycle_events(&self, name: &str, request: &PageRequest) -> Result<Page<Event>> {
        self.known_versions(name).await?;
        Ok(request.page(
            store::lifecycle::lifecycle_events(&self.database, name, request.after()?, request.rows_to_fetch()?)
                .await?,
        ))
    }
}
