//! Writes the messages of a validated window to the validated topic and the dead-letter topic.

use std::time::Duration;

use anyhow::{Context, anyhow};
use rdkafka::Message as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders, OwnedMessage};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer};
use sluice_contract::model::stream::{Mode, Sink, Stream};

use super::brokers::{client_config, partition_count, unusable_settings};
use super::message::{Message, MessageOutcome, Reason, Refusal};
use crate::exit::Failure;

const MAX_DETAIL_CHARS: usize = 2000;

pub struct Writer<'s> {
    stream: &'s Stream,
    validated: Topic<'s>,
    dead_letters: Topic<'s>,
}

struct Topic<'s> {
    name: &'s str,
    producer: FutureProducer,
    partitions: i32,
}

type Record<'a> = FutureRecord<'a, [u8], [u8]>;

impl<'s> Topic<'s> {
    fn open(sink: &'s Sink) -> Result<Self, Failure> {
        // The producer waits out a broker outage, and leaves it to the brokers to reject messages that are too large.
        let defaults = [("message.timeout.ms", "0"), ("message.max.bytes", "104857600")];
        let mut config = client_config(&defaults, &sink.properties);
        let producer: FutureProducer = config.set("enable.idempotence", "true").create().map_err(unusable_settings)?;
        Ok(Self { name: &sink.topic, partitions: partition_count(producer.client(), &sink.topic)?, producer })
    }

    /// Copies a message for this topic. The messages of one source partition all go to one partition, which preserves
    /// their order.
    fn copy<'a>(&'a self, received: &'a OwnedMessage) -> Record<'a> {
        Record {
            topic: self.name,
            partition: Some(received.partition() % self.partitions),
            payload: received.payload(),
            key: received.key(),
            timestamp: received.timestamp().to_millis(),
            headers: received.headers().cloned(),
        }
    }

    async fn send(&self, mut record: Record<'_>) -> Result<DeliveryFuture, KafkaError> {
        loop {
            match self.producer.send_result(record) {
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), unsent)) => record = unsent,
                other => return other.map_err(|(error, _)| error),
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

async fn acknowledged(sent: Result<DeliveryFuture, KafkaError>) -> Result<(), KafkaError> {
    sent?.await.map_err(|_| KafkaError::Canceled)?.map(drop).map_err(|(error, _)| error)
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
        let mut sent = Vec::with_capacity(window.len());
        for Message { received, outcome } in window {
            // The lenient modes forward messages that failed the contract, but not messages that could not be
            // validated.
            let (is_forwarded, refusal) = match (outcome, self.stream.mode) {
                (MessageOutcome::Valid(_), _) => (true, None),
                (MessageOutcome::Refused(refusal), Mode::Detect) if refusal.reason == Reason::Invalid => (true, None),
                (MessageOutcome::Refused(refusal), mode) => {
                    (mode == Mode::Shadow && refusal.reason == Reason::Invalid, Some(refusal))
                }
            };
            if is_forwarded {
                let mut record = self.validated.copy(received);
                if let MessageOutcome::Valid(Some(rewritten)) = outcome {
                    record.payload = Some(rewritten);
                }
                sent.push((received, self.validated.name, self.validated.send(record).await));
            }
            if let Some(refusal) = refusal {
                let letter = self.with_refusal_headers(self.dead_letters.copy(received), received, refusal);
                sent.push((received, self.dead_letters.name, self.dead_letters.send(letter).await));
            }
        }
        for (received, topic, delivery) in sent {
            match acknowledged(delivery).await {
                Ok(()) => {}
                Err(error) if error.rdkafka_error_code() == Some(RDKafkaErrorCode::MessageSizeTooLarge) => {
                    self.write_oversized_dead_letter(received, topic).await?
                }
                Err(error) => return Err(anyhow!(error).context(format!("cannot write to `{topic}`"))),
            }
        }
        Ok(())
    }

    /// Writes a dead letter for a message that is too large for `topic`. It has no payload, and only locates the
    /// original.
    async fn write_oversized_dead_letter(&self, received: &OwnedMessage, topic: &str) -> anyhow::Result<()> {
        let detail = format!("the message is too large for `{topic}`");
        let empty = Record { payload: None, key: None, headers: None, ..self.dead_letters.copy(received) };
        let letter = self.with_refusal_headers(
            empty,
            received,
            &Refusal { reason: Reason::Oversized, detail, validation: None },
        );
        let written = acknowledged(self.dead_letters.send(letter).await).await;
        written.with_context(|| format!("cannot write to `{}`", self.dead_letters.name))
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
