//! Writes the messages of a validated window to the validated topic and the dead-letter topic.

use std::collections::HashSet;

use anyhow::bail;
use rdkafka::Message as _;
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, OwnedHeaders, OwnedMessage};
use sluice_contract::model::stream::{Mode, Stream};

use super::message::{Message, MessageOutcome, Reason, Refusal};
use super::topic::{Batching, Record, Topic, is_too_large};
use crate::exit::Failure;

const MAX_DETAIL_CHARS: usize = 2000;

pub struct Writer<'s> {
    stream: &'s Stream,
    validated: Topic<'s>,
    dead_letters: Topic<'s>,
}

/// One message on its way to one of the two topics.
#[derive(Clone, Copy)]
struct Write<'m> {
    message: &'m Message,
    /// Why it is a dead letter, or None if it goes to the validated topic.
    refusal: Option<&'m Refusal>,
}

impl<'s> Writer<'s> {
    pub fn open(stream: &'s Stream) -> Result<Self, Failure> {
        Ok(Self {
            stream,
            validated: Topic::open(&stream.validated)?,
            dead_letters: Topic::open(&stream.dead_letters)?,
        })
    }

    /// Returns once the brokers have acknowledged every write.
    pub async fn write(&self, window: &[Message]) -> anyhow::Result<()> {
        let writes: Vec<_> = window.iter().flat_map(|message| self.writes_of(message)).collect();
        let refusals = self.send_all(&writes, Batching::Together).await?;
        // A broker refuses a whole batch for one record, or for its total size. Only a record that is refused alone is at
        // fault. Later writes of the same key are repeated too, so that the last one stays the last.
        let mut repeated_keys = HashSet::new();
        let mut again = Vec::new();
        for (write, refusal) in writes.into_iter().zip(refusals) {
            let key = write.message.received.key().map(|key| (self.topic_of(&write).name, key));
            if refusal.is_some() || key.is_some_and(|key| repeated_keys.contains(&key)) {
                repeated_keys.extend(key);
                again.push(write);
            }
        }
        for (write, refusal) in again.iter().zip(self.send_all(&again, Batching::Singly).await?) {
            if let Some(error) = refusal {
                self.write_refused(write, &error).await?;
            }
        }
        Ok(())
    }

    fn writes_of<'m>(&self, message: &'m Message) -> impl Iterator<Item = Write<'m>> + use<'m> {
        // The lenient modes forward messages that failed the contract, but not messages that could not be validated.
        let (is_forwarded, refusal) = match (&message.outcome, self.stream.mode) {
            (MessageOutcome::Valid(_), _) => (true, None),
            (MessageOutcome::Refused(refusal), Mode::Detect) if refusal.reason == Reason::Invalid => (true, None),
            (MessageOutcome::Refused(refusal), mode) => {
                (mode == Mode::Shadow && refusal.reason == Reason::Invalid, Some(&**refusal))
            }
        };
        let forwarded = is_forwarded.then_some(Write { message, refusal: None });
        forwarded.into_iter().chain(refusal.map(|_| Write { message, refusal }))
    }

    fn topic_of(&self, write: &Write) -> &Topic<'s> {
        if write.refusal.is_some() { &self.dead_letters } else { &self.validated }
    }

    /// Returns the broker's refusal of each write, if any. An error that is not about the records fails the call.
    async fn send_all(&self, writes: &[Write<'_>], batching: Batching) -> anyhow::Result<Vec<Option<KafkaError>>> {
        let mut deliveries = Vec::with_capacity(writes.len());
        for write in writes {
            let (topic, received) = (self.topic_of(write), &write.message.received);
            let record = match (write.refusal, &write.message.outcome) {
                (Some(refusal), _) => self.with_refusal_headers(topic.copy(received), received, refusal),
                (None, MessageOutcome::Valid(Some(rewritten))) => {
                    Record { payload: Some(rewritten), ..topic.copy(received) }
                }
                (None, _) => topic.copy(received),
            };
            deliveries.push(topic.send(record, batching).await);
        }
        let mut refusals = Vec::with_capacity(writes.len());
        for (write, delivery) in writes.iter().zip(deliveries) {
            refusals.push(self.topic_of(write).refusal(delivery).await?);
        }
        Ok(refusals)
    }

    /// Writes a dead letter for a record that the broker refuses even alone. If the dead-letter topic refuses the whole
    /// message too, the letter only locates the original.
    async fn write_refused(&self, write: &Write<'_>, error: &KafkaError) -> anyhow::Result<()> {
        let (received, name, topic) = (&write.message.received, self.topic_of(write).name, &self.dead_letters);
        let (reason, detail) = match is_too_large(error) {
            true => (Reason::Oversized, format!("the message is too large for `{name}`")),
            false => (Reason::RefusedByBroker, format!("`{name}` refused the message: {error}")),
        };
        let by_broker = Refusal { reason, detail, validation: write.refusal.and_then(|refusal| refusal.validation) };
        // A topic may refuse an old timestamp, and a compacted one refuses a record without a key.
        let position = format!("{}/{}/{}", received.topic(), received.partition(), received.offset());
        let whole =
            Record { timestamp: None, key: received.key().or(Some(position.as_bytes())), ..topic.copy(received) };
        let bare = Record {
            timestamp: None,
            key: Some(position.as_bytes()),
            payload: None,
            headers: None,
            ..topic.copy(received)
        };
        for (letter, refusal) in [(whole, write.refusal.unwrap_or(&by_broker)), (bare, &by_broker)] {
            let delivery = topic.send(self.with_refusal_headers(letter, received, refusal), Batching::Singly).await;
            if topic.refusal(delivery).await?.is_none() {
                return Ok(());
            }
        }
        bail!("`{}` refuses even an empty dead letter for {position}", topic.name)
    }

    fn with_refusal_headers<'a>(
        &self,
        mut letter: Record<'a>,
        received: &OwnedMessage,
        refusal: &Refusal,
    ) -> Record<'a> {
        let labels = [
            ("sluice-reason", Some(refusal.reason.name().to_owned())),
            ("sluice-detail", Some(refusal.detail.chars().take(MAX_DETAIL_CHARS).collect())),
            ("sluice-validation", refusal.validation.map(|id| id.to_string())),
            ("sluice-stream", Some(self.stream.name.clone())),
            ("sluice-topic", Some(received.topic().to_owned())),
            ("sluice-partition", Some(received.partition().to_string())),
            ("sluice-offset", Some(received.offset().to_string())),
        ];
        let add = |headers: OwnedHeaders, (key, value): &(&str, Option<String>)| match value {
            Some(value) => headers.insert(Header { key, value: Some(value) }),
            None => headers,
        };
        letter.headers = Some(labels.iter().fold(letter.headers.take().unwrap_or_default(), add));
        letter
    }
}
