//! The client settings and broker queries that a stream's consumer and producer share.

use std::time::Duration;

use rdkafka::client::{Client, ClientContext};
use rdkafka::config::ClientConfig;
use rdkafka::error::KafkaError;
use sluice_contract::model::stream::Properties;

use crate::exit::{Exit, Failure};

pub fn client_config(defaults: &[(&str, &str)], overrides: &Properties) -> ClientConfig {
    let defaults =
        [("client.id", "sluice")].iter().chain(defaults).map(|(name, value)| (name.to_string(), value.to_string()));
    defaults.chain(overrides.clone()).collect()
}

/// Converts a configuration error. The library's message is not used, because it quotes a value that may be secret.
pub fn unusable_settings(error: KafkaError) -> Failure {
    Failure::usage_error(match error {
        KafkaError::ClientConfig(_, cause, name, _) => format!("the Kafka setting `{name}` is unusable: {cause}"),
        other => format!("the Kafka settings are unusable: {other}"),
    })
}

pub fn partition_count(client: &Client<impl ClientContext>, topic: &str) -> Result<i32, Failure> {
    let metadata = tokio::task::block_in_place(|| client.fetch_metadata(Some(topic), Duration::from_secs(15)));
    let metadata = metadata
        .map_err(|error| Failure::new(Exit::Fault, format!("cannot reach the brokers of `{topic}`: {error}")))?;
    match metadata.topics().first().map_or(0, |found| found.partitions().len()) {
        0 => Err(Failure::usage_error(format!("the topic `{topic}` does not exist, or may not be used"))),
        count => Ok(count as i32),
    }
}
