//! Runs streams until a signal arrives. Each window is read, validated and written, and only then committed.

use std::path::Path;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use reqwest::Method;
use serde_json::Value;
use sluice_contract::model::stream::{ContractRef, Fixed, Stream};
use sluice_contract::report::segment;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::consumer::Reader;
use super::message::MessageOutcome;
use super::producer::Writer;
use super::registry::RegistryClient;
use super::validation::{WindowValidator, parse_response};
use crate::client::Client;
use crate::exit::{Exit, Failure, Outcome};
use crate::signals::shutdown_signal;

const MAX_CONCURRENT_WINDOWS: usize = 2;
/// How long the windows in progress get to finish after a signal. The rest are read again at the next start.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

pub async fn run(streams: &[Stream], folder: &Path, client: &Client) -> Outcome {
    let (shutdown_signal, stop) = (shutdown_signal()?, CancellationToken::new());
    let shutdown = async {
        shutdown_signal.await;
        stop.cancel();
        tokio::time::sleep(SHUTDOWN_GRACE).await;
    };
    tokio::select! {
        ended = try_join_all(streams.iter().map(|stream| run_one(stream, folder, client, &stop))) => drop(ended?),
        () = shutdown => tracing::warn!("stopped with windows that are not committed"),
    }
    Ok(Exit::Success)
}

async fn run_one(stream: &Stream, folder: &Path, client: &Client, stop: &CancellationToken) -> Result<(), Failure> {
    let registry =
        stream.source.schema_registry.as_ref().map(|settings| RegistryClient::new(settings, &stream.retry_policy));
    let mut validator = WindowValidator { client, stream, fixed: None, registry: registry.transpose()? };
    if let Some(fixed) = &stream.contract.fixed {
        validator.fixed = Some(resolve(fixed, folder, &validator).await?);
    }
    let (writer, reader) = (Writer::open(stream)?, Reader::join(&stream.source)?);
    tracing::info!(stream = stream.name, "streaming");

    let ((read, mut unvalidated), (validated, mut unwritten)) = (mpsc::channel(1), mpsc::channel(1));
    let (reader, validator, source) = (&reader, &validator, &stream.source);
    let reading = async move {
        let mut left = source.max_messages;
        for _ in 0..source.max_windows {
            let window = reader.window(left.min(source.window_messages as u64) as usize, stop).await?;
            left -= window.len() as u64;
            if window.is_empty() || read.send(window).await.is_err() {
                break;
            }
        }
        Ok::<_, Failure>(())
    };
    let validating = async move {
        let windows = futures::stream::poll_fn(|context| unvalidated.poll_recv(context));
        let validated_in_order = windows
            .map(|mut window| async move { validator.validate(&mut window).await.map(|()| window) })
            .buffered(MAX_CONCURRENT_WINDOWS);
        tokio::pin!(validated_in_order);
        while let Some(window) = validated_in_order.try_next().await? {
            let _ = validated.send(window).await;
        }
        Ok(())
    };
    let writing = async {
        while let Some(window) = unwritten.recv().await {
            writer.write(&window).await?;
            reader.commit(&window).await?;
            let refused = window.iter().filter(|message| matches!(message.outcome, MessageOutcome::Refused(_))).count();
            tracing::info!(stream = stream.name, messages = window.len(), refused, "window written");
        }
        Ok(())
    };
    tokio::try_join!(reading, validating, writing).map(drop)
}

/// Looks up or registers the stream's contract, so that a missing one fails at startup and not at the first message.
async fn resolve(fixed: &Fixed, folder: &Path, validator: &WindowValidator<'_>) -> Result<ContractRef, Failure> {
    match fixed {
        Fixed::Registered(contract) => {
            let version = segment(contract.version.as_deref().unwrap_or("latest"));
            let route = format!("/v1/contracts/{}/versions/{version}", segment(&contract.name));
            validator.call(validator.client.request(Method::GET, &route)).await??;
            Ok(contract.clone())
        }
        Fixed::File(path) => {
            let path = folder.join(path);
            let text = std::fs::read(&path).map_err(|error| Failure::cannot_read(&path, &error))?;
            let request = validator.client.request(Method::POST, "/v1/contracts").body(text);
            let registered: Value = parse_response(&validator.call(request).await??)?;
            let text = |key: &str| registered[key].as_str().map(str::to_owned);
            Ok(ContractRef { name: text("name").unwrap_or_default(), version: text("version") })
        }
    }
}
