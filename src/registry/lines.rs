//! Lists a contract's major versions, which the API calls lines, and manages their subscribers.

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use sluice_contract::model::label_problem;
use sluice_contract::model::versions::lifecycle::{Standing, Status, Versions};
use sluice_contract::model::versions::version;
use utoipa::ToSchema;

use super::store::contracts::ContractLock;
use super::store::lifecycle::{Action, Event, Subscription};
use super::{Registry, store};
use crate::auth::rights::{Caller, Right};
use crate::error::{Denied, Result, ServiceError};

/// The versions that share a major number.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Line {
    /// Versions without a number are all in the line `labels`.
    #[schema(example = "1")]
    pub line: String,
    /// That of its newest live version; without one, `draft` or `retired`.
    pub status: Status,
    /// Its newest live version.
    #[schema(example = "1.2.0")]
    pub version: Option<String>,
    pub sunset: Option<DateTime<Utc>>,
    /// Newest first.
    pub versions: Vec<LineVersion>,
    pub subscribers: Vec<Subscription>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LineVersion {
    #[schema(example = "1.2.0")]
    pub version: String,
    #[serde(flatten)]
    pub standing: Standing,
}

impl Registry {
    /// Lists a contract's major versions, the highest first.
    pub async fn lines(&self, name: &str) -> Result<Vec<Line>> {
        let (keys, subscriptions) =
            (self.known_versions(name).await?, store::lifecycle::subscriptions(&self.database, name).await?);
        let (heads, mut members) = (Versions(&keys).heads(), IndexMap::<_, Vec<_>>::new());
        for key in keys.iter().rev() {
            members
                .entry(version::line_of(&key.version))
                .or_default()
                .push(LineVersion { version: key.version.clone(), standing: key.standing });
        }
        members.sort_by_key(|line, _| std::cmp::Reverse(line.parse::<u64>().ok()));
        let line = |(line, versions): (String, Vec<LineVersion>)| {
            let (head, has_draft) = (heads.get(&line), versions.iter().any(|one| one.standing.status == Status::Draft));
            Line {
                status: head
                    .map_or(if has_draft { Status::Draft } else { Status::Retired }, |head| head.standing.status),
                version: head.map(|head| head.version.clone()),
                sunset: head.and_then(|head| head.standing.sunset),
                subscribers: subscriptions.iter().filter(|subscription| subscription.line == line).cloned().collect(),
                versions,
                line,
            }
        };
        Ok(members.into_iter().map(line).collect())
    }

    pub async fn line(&self, name: &str, line: &str) -> Result<Line> {
        self.lines(name).await?.into_iter().find(|known| known.line == line).ok_or_else(|| no_such_line(name, line))
    }

    /// Subscribes a consumer to a major version, and also returns whether the subscription is new. Subscribing again
    /// only changes the contact.
    pub async fn subscribe(
        &self,
        name: &str,
        line: &str,
        consumer: &str,
        contact: Option<String>,
        caller: &Caller,
    ) -> Result<(Subscription, bool)> {
        let texts = [("consumer", Some(consumer)), ("contact", contact.as_deref())];
        if let Some((what, problem)) = texts.into_iter().find_map(|(what, text)| Some((what, label_problem(text?)?))) {
            return Err(ServiceError::Invalid(format!("the {what} {problem}")));
        }
        let mut lock = self.lock_existing(name).await?;
        if !Versions(&lock.versions).heads().contains_key(line) {
            let is_known = lock.versions.iter().any(|key| version::line_of(&key.version) == line);
            return Err(if is_known {
                ServiceError::WrongStatus(format!("major version {line} has no live version"))
            } else {
                no_such_line(name, line)
            });
        }
        let event = event(self.clock.now(), Action::Subscribed, line, consumer, caller);
        let known = lock.subscribers(line).await?.into_iter().find(|known| known.consumer == consumer);
        known.iter().try_for_each(|known| require_subscriber(known, caller))?;
        let new = || Subscription {
            consumer: consumer.to_owned(),
            line: line.to_owned(),
            contact: None,
            subscribed_by: caller.name.clone(),
            subscribed_at: event.at,
            agreed_at: None,
            agreed_by: None,
        };
        let subscription = Subscription { contact, ..known.clone().unwrap_or_else(new) };
        if known.as_ref() != Some(&subscription) {
            lock.put_subscription(&subscription).await?;
            lock.commit(&event).await?;
        }
        Ok((subscription, known.is_none()))
    }

    pub async fn unsubscribe(&self, name: &str, line: &str, consumer: &str, caller: &Caller) -> Result<Subscription> {
        let (mut lock, subscription) = self.locked_subscription(name, line, consumer).await?;
        require_subscriber(&subscription, caller)?;
        lock.delete_subscription(&subscription).await?;
        lock.commit(&event(self.clock.now(), Action::Unsubscribed, line, consumer, caller)).await?;
        Ok(subscription)
    }

    /// Records the consumer's agreement that the major version may be retired before its sunset.
    pub async fn agree(&self, name: &str, line: &str, consumer: &str, caller: &Caller) -> Result<Subscription> {
        let (mut lock, mut subscription) = self.locked_subscription(name, line, consumer).await?;
        require_subscriber(&subscription, caller)?;
        if subscription.agreed_at.is_none() {
            let event = event(self.clock.now(), Action::Agreed, line, consumer, caller);
            (subscription.agreed_at, subscription.agreed_by) = (Some(event.at), Some(caller.name.clone()));
            lock.put_subscription(&subscription).await?;
            lock.commit(&event).await?;
        }
        Ok(subscription)
    }

    async fn locked_subscription(
        &self,
        name: &str,
        line: &str,
        consumer: &str,
    ) -> Result<(ContractLock, Subscription)> {
        let mut lock = self.lock_existing(name).await?;
        let found = lock.subscribers(line).await?.into_iter().find(|known| known.consumer == consumer);
        Ok((
            lock,
            found.ok_or_else(|| {
                ServiceError::NotFound(format!("{consumer:?} does not subscribe to major version {line:?}"))
            })?,
        ))
    }
}

/// Requires the caller to be the subscriber or an admin. Otherwise an owner could agree on a consumer's behalf, and
/// retire a major version that it still uses.
fn require_subscriber(subscription: &Subscription, caller: &Caller) -> std::result::Result<(), Denied> {
    let is_allowed = subscription.subscribed_by == caller.name || caller.may_everywhere(Right::Administer);
    is_allowed
        .then_some(())
        .ok_or_else(|| Denied(format!("only {} or an admin can change this subscription", subscription.subscribed_by)))
}

fn event(at: DateTime<Utc>, action: Action, line: &str, consumer: &str, caller: &Caller) -> Event {
    Event { consumer: Some(consumer.to_owned()), ..Event::at(at, action, &caller.name, line.to_owned()) }
}

fn no_such_line(name: &str, line: &str) -> ServiceError {
    ServiceError::NotFound(format!("the contract {name:?} has no major version {line:?}; give a number, such as 1"))
}
