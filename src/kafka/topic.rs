//! A topic that a stream writes to, with its producers.

use std::time::Duration;

use anyhow::anyhow;
use rdkafka::Message as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer};
use sluice_contract::model::stream::Sink;

use super::brokers::{client_config, partition_count, unusable_settings};
use crate::exit::Failure;

pub type Record<'a> = FutureRecord<'a, [u8], [u8]>;

#[derive(Clone, Copy)]
pub enum Batching {
    Together,
    /// Each record is sent in a batch of its own, so that a refusal is about that record alone.
    Singly,
}

pub struct Topic<'s> {
    pub name: &'s str,
    batching_producer: FutureProducer,
    single_producer: FutureProducer,
    partitions: i32,
}

impl<'s> Topic<'s> {
    pub fn open(sink: &'s Sink) -> Result<Self, Failure> {
        // The producers wait out a broker outage, and leave it to the brokers to reject messages that are too large.
        let defaults = [("message.timeout.ms", "0"), ("message.max.bytes", "104857600")];
        let mut config = client_config(&defaults, &sink.properties);
        let batching_producer: FutureProducer =
            config.set("enable.idempotence", "true").create().map_err(unusable_settings)?;
        let single_producer = config.set("batch.num.messages", "1").create().map_err(unusable_settings)?;
        let partitions = partition_count(batching_producer.client(), &sink.topic)?;
        Ok(Self { name: &sink.topic, batching_producer, single_producer, partitions })
    }

    /// Copies a message for this topic. The messages of one source partition all go to one partition, which preserves
    /// their order.
    pub fn copy<'a>(&'a self, received: &'a OwnedMessage) -> Record<'a> {
        Record {
            topic: self.name,
            partition: Some(received.partition() % self.partitions),
            payload: received.payload(),
            key: received.key(),
            timestamp: received.timestamp().to_millis(),
            headers: received.headers().cloned(),
        }
    }

    pub async fn send(&self, mut record: Record<'_>, batching: Batching) -> Result<DeliveryFuture, KafkaError> {
        let producer = match batching {
            Batching::Together => &self.batching_producer,
            Batching::Singly => &self.single_producer,
        };
        loop {
            match producer.send_result(record) {
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), unsent)) => record = unsent,
                other => return other.map_err(|(error, _)| error),
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// Waits for the broker's answer to [`Self::send`]. Returns its refusal of the record's content, or None if the record
    /// was written. Any other error, such as a missing right, is for the operator to fix.
    pub async fn refusal(&self, sent: Result<DeliveryFuture, KafkaError>) -> anyhow::Result<Option<KafkaError>> {
        use RDKafkaErrorCode::{InvalidMessage, InvalidRecord, InvalidTimestamp, PolicyViolation};
        let answer = async { sent?.await.map_err(|_| KafkaError::Canceled)?.map_err(|(error, _)| error) };
        let Err(error) = answer.await else { return Ok(None) };
        let is_invalid = matches!(
            error.rdkafka_error_code(),
            Some(InvalidMessage | InvalidRecord | InvalidTimestamp | PolicyViolation)
        );
        if is_invalid || is_too_large(&error) {
            return Ok(Some(error));
        }
        Err(anyhow!(error).context(format!("cannot write to `{}`", self.name)))
    }
}

pub fn is_too_large(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{MessageBatchTooLarge, MessageSizeTooLarge};
    matches!(error.rdkafka_error_code(), Some(MessageSizeTooLarge | MessageBatchTooLarge))
}
