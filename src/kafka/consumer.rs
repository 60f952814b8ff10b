//! Groups a consumer's messages into windows, and commits their offsets.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use futures::StreamExt;
use rdkafka::consumer::{CommitMode, Consumer, StreamConsumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message as _, Offset, TopicPartitionList};
use sluice_contract::model::stream::Source;
use tokio_util::sync::CancellationToken;

use super::brokers::{client_config, partition_count, unusable_settings};
use super::message::{Message, MessageOutcome, Reason};
use crate::exit::Failure;

/// A window closes at this many bytes of payload, whatever its number of messages.
const MAX_BYTES: usize = 16 << 20;

pub struct Reader<'s> {
    source: &'s Source,
    consumer: Arc<StreamConsumer>,
}

/// Returns the first and last offset of the messages in each topic and partition.
pub fn offsets<'m>(messages: impl Iterator<Item = &'m Message>) -> BTreeMap<(&'m str, i32), [i64; 2]> {
    let mut spans = BTreeMap::new();
    for Message { received, .. } in messages {
        let offset = received.offset();
        let span = spans.entry((received.topic(), received.partition())).or_insert([offset; 2]);
        *span = [offset.min(span[0]), offset.max(span[1])];
    }
    spans
}

impl<'s> Reader<'s> {
    pub fn join(source: &'s Source) -> Result<Self, Failure> {
        // By default, the client waits a second before it refills a queue that was full.
        let mut config = client_config(&[("fetch.queue.backoff.ms", "10")], &source.properties);
        let consumer: StreamConsumer = config.set("enable.auto.commit", "false").create().map_err(unusable_settings)?;
        for topic in &source.topics {
            partition_count(consumer.client(), topic)?;
        }
        let topics: Vec<_> = source.topics.iter().map(String::as_str).collect();
        consumer.subscribe(&topics).context("cannot subscribe")?;
        Ok(Self { source, consumer: Arc::new(consumer) })
    }

    /// Reads the next window. It is empty only if the stream was told to stop or `max_messages` is zero.
    pub async fn window(&self, max_messages: usize, stop: &CancellationToken) -> Result<Vec<Message>, Failure> {
        let (mut window, mut bytes) = (Vec::new(), 0);
        let unvalidated = MessageOutcome::refused(Reason::NotValidated, "the message was not validated", None);
        let closing = tokio::time::sleep(self.source.window_time);
        let (mut messages, stopped) = (self.consumer.stream(), stop.cancelled());
        tokio::pin!(closing, stopped);
        while window.len() < max_messages && bytes < MAX_BYTES {
            let next = tokio::select! {
                biased;
                () = &mut stopped => break,
                () = &mut closing, if !window.is_empty() => break,
                Some(next) = messages.next() => next,
            };
            match next {
                Ok(received) => {
                    if window.is_empty() {
                        closing.as_mut().reset(tokio::time::Instant::now() + self.source.window_time);
                    }
                    bytes += received.payload_len();
                    window.push(Message { received: received.detach(), decoded: None, outcome: unvalidated.clone() });
                }
                Err(error) if is_fatal(&error) => {
                    return Err(anyhow::Error::from(error).context("cannot read").into());
                }
                Err(error) => tracing::warn!(%error, "the consumer will try again"),
            }
        }
        Ok(window)
    }

    /// Commits the window's offsets. If that fails, as it can in a rebalance, the window is merely read again.
    pub async fn commit(&self, window: &[Message]) -> anyhow::Result<()> {
        let mut next = TopicPartitionList::new();
        for ((topic, partition), [_, last]) in offsets(window.iter()) {
            next.add_partition_offset(topic, partition, Offset::Offset(last + 1))?;
        }
        let consumer = self.consumer.clone();
        if let Err(error) = tokio::task::spawn_blocking(move || consumer.commit(&next, CommitMode::Sync)).await? {
            tracing::warn!(%error, "a window was written but not committed, and may be written again");
        }
        Ok(())
    }
}

fn is_fatal(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{BadCompression, GroupAuthorizationFailed, NotImplemented, TopicAuthorizationFailed};
    // A batch that cannot be decompressed would be fetched again for ever.
    matches!(error, KafkaError::MessageConsumptionFatal(_))
        || matches!(
            error.rdkafka_error_code(),
            Some(GroupAuthorizationFailed | TopicAuthorizationFailed | BadCompression | NotImplemented)
        )
}
