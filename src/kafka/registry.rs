//! Decodes messages in Confluent's framing, with the schemas of the registry that the operator names.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::Message as _;
use rdkafka::message::{Headers, OwnedMessage};
use reqwest::StatusCode;
use serde::Deserialize;
use sluice_contract::model::stream::{RetryPolicy, SchemaRegistry};
use sluice_engine::input::avro::{AvroSchema, Decoder};
use url::Url;
use uuid::Uuid;

use super::message::Message;
use crate::exit::{Exit, Failure};
use crate::net::guard::client_builder;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REFERENCES: usize = 100;
const MAX_CACHED_SCHEMAS: usize = 10_000;
/// A few bytes of Avro can stand for millions of nulls, and a window is held in memory.
const MAX_EXPANSION: usize = 256;
/// The registry's codes for an unknown subject, version and schema.
const UNKNOWN: [u32; 3] = [40401, 40402, 40403];

pub struct RegistryClient<'s> {
    settings: &'s SchemaRegistry,
    retry_policy: &'s RetryPolicy,
    base: Url,
    http: reqwest::Client,
    /// A schema never changes. An id that was unknown is asked for again in the next window.
    formats: Mutex<HashMap<SchemaId, Arc<PayloadFormat>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SchemaId {
    Number(u32),
    Guid(Uuid),
}

enum PayloadFormat {
    Avro(AvroSchema),
    Json,
}

impl PayloadFormat {
    fn avro_decoder(&self) -> Option<Decoder<'_>> {
        if let Self::Avro(schema) = self { Some(schema.decoder()) } else { None }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RegisteredSchema {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
    rule_set: Option<serde_json::Value>,
}

#[derive(Clone, Deserialize, PartialEq, Eq, Hash)]
struct Reference {
    subject: String,
    version: i64,
}

/// The outer error stops the stream. The inner one says why a schema's messages cannot be decoded.
type Lookup<T> = Result<Result<T, String>, Failure>;

/// Returns a message's schema id and the rest of its value. An id in the headers takes the place of the prefix.
fn unframe(message: &OwnedMessage) -> Result<(SchemaId, &[u8]), String> {
    let payload = message.payload().ok_or("the message has no value")?;
    let header = message.headers().and_then(|all| all.iter().filter(|header| header.key == "__value_schema_id").last());
    let number = |id: &[u8; 4]| SchemaId::Number(u32::from_be_bytes(*id));
    match (header.and_then(|header| header.value), payload) {
        (Some([1, rest @ ..]), _) if let Some(guid) = rest.first_chunk() => {
            Ok((SchemaId::Guid(Uuid::from_bytes(*guid)), payload))
        }
        (Some([0, rest @ ..]), _) if let Some(id) = rest.first_chunk() => Ok((number(id), payload)),
        (Some(_), _) => Err("the header `__value_schema_id` is malformed".to_owned()),
        (None, [0, rest @ ..]) if let Some((id, value)) = rest.split_first_chunk() => Ok((number(id), value)),
        (None, _) => Err("the message does not start with the byte 0 and a schema id".to_owned()),
    }
}

fn to_json(avro: &Decoder, value: &[u8]) -> Result<Vec<u8>, String> {
    let json = avro.json(value).ok_or("the message does not fit its Avro schema")?;
    match json.len() > MAX_EXPANSION * value.len().max(MAX_EXPANSION) {
        true => Err(format!("as JSON, the message is over {MAX_EXPANSION} times its size")),
        false => Ok(json.into()),
    }
}

impl<'s> RegistryClient<'s> {
    pub fn new(settings: &'s SchemaRegistry, retry_policy: &'s RetryPolicy) -> Result<Self, Failure> {
        let base = Url::parse(&settings.url).map_err(anyhow::Error::from)?;
        let http = client_builder().timeout(REQUEST_TIMEOUT).build().map_err(anyhow::Error::from)?;
        Ok(Self { settings, retry_policy, base, http, formats: Mutex::default() })
    }

    /// Gives each message its record as JSON, or the reason why it has none.
    pub async fn decode(&self, window: &mut [Message]) -> Result<(), Failure> {
        let ids: HashSet<_> = window.iter().filter_map(|message| Some(unframe(&message.received).ok()?.0)).collect();
        let mut formats = HashMap::new();
        for id in ids {
            formats.insert(id, self.format_of(id).await?);
        }
        let decoders: HashMap<_, _> =
            formats.iter().map(|(id, format)| (*id, format.as_deref().map(PayloadFormat::avro_decoder))).collect();
        for message in window {
            message.decoded = Some(unframe(&message.received).and_then(|(id, value)| match &decoders[&id] {
                Ok(Some(avro)) => to_json(avro, value),
                Ok(None) => Ok(value.to_vec()),
                Err(problem) => Err((*problem).clone()),
            }));
        }
        Ok(())
    }

    async fn format_of(&self, id: SchemaId) -> Lookup<Arc<PayloadFormat>> {
        let cache = || self.formats.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = cache().get(&id) {
            return Ok(Ok(known.clone()));
        }
        let (collection, name) = match id {
            SchemaId::Number(number) => ("ids", number.to_string()),
            SchemaId::Guid(guid) => ("guids", guid.to_string()),
        };
        let format = match self.get(&["schemas", collection, &name]).await? {
            Some(registered) => self.read(registered).await?.map_err(|problem| format!("schema {name}: {problem}")),
            None => Err(format!("the schema registry has no schema {name}")),
        };
        Ok(format.map(Arc::new).inspect(|format| {
            let mut cache = cache();
            if cache.len() >= MAX_CACHED_SCHEMAS {
                cache.clear();
            }
            cache.insert(id, format.clone());
        }))
    }

    async fn read(&self, registered: RegisteredSchema) -> Lookup<PayloadFormat> {
        let RegisteredSchema { schema, schema_type, references, rule_set } = registered;
        let rule_lists = rule_set.iter().filter_map(|set| set.as_object()).flat_map(|set| set.values());
        let mut rule_types =
            rule_lists.filter_map(|rules| rules.as_array()).flatten().filter_map(|rule| rule["type"].as_str());
        if rule_types.any(|kind| kind.starts_with("ENCRYPT")) {
            return Ok(Err("it has an encryption rule, and Sluice cannot decrypt".to_owned()));
        }
        Ok(match schema_type.as_deref().unwrap_or("AVRO") {
            "JSON" => Ok(PayloadFormat::Json),
            "AVRO" => {
                let referenced = self.referenced_schemas(references.unwrap_or_default()).await?;
                referenced.and_then(|referenced| AvroSchema::parse(&schema, &referenced)).map(PayloadFormat::Avro)
            }
            other => Err(format!("its type is {other:?}; Sluice reads AVRO and JSON")),
        })
    }

    /// Returns the text of each schema that is referenced, directly or not, after those that it references itself.
    async fn referenced_schemas(&self, direct: Vec<Reference>) -> Lookup<Vec<String>> {
        enum Step {
            Fetch(Reference),
            Add(String),
        }
        let (mut steps, mut seen, mut texts) =
            (Vec::from_iter(direct.into_iter().map(Step::Fetch)), HashSet::new(), Vec::new());
        while let Some(step) = steps.pop() {
            match step {
                Step::Add(text) if !texts.contains(&text) => texts.push(text),
                Step::Fetch(_) if seen.len() > MAX_REFERENCES => {
                    return Ok(Err(format!("it references more than {MAX_REFERENCES} schemas")));
                }
                Step::Fetch(reference) if seen.insert(reference.clone()) => {
                    let Reference { subject, version } = reference;
                    let Some(found) = self.get(&["subjects", &subject, "versions", &version.to_string()]).await? else {
                        return Ok(Err(format!(
                            "the registry lacks version {version} of {subject:?}, which it references"
                        )));
                    };
                    steps.push(Step::Add(found.schema));
                    steps.extend(found.references.into_iter().flatten().map(Step::Fetch));
                }
                _ => {}
            }
        }
        Ok(Ok(texts))
    }

    /// Returns `None` if the registry has no such schema. An outage is no fault of the messages, so it is waited out.
    async fn get(&self, path: &[&str]) -> Result<Option<RegisteredSchema>, Failure> {
        let (url, began) = (crate::tables::storage::join(&self.base, path.iter().copied()), Instant::now());
        let mut pause = self.retry_policy.initial_delay;
        loop {
            let mut request = self.http.get(url.clone());
            if let Some(username) = &self.settings.username {
                request = request.basic_auth(username, self.settings.password.as_ref());
            }
            let answer = async {
                let response = request.send().await?;
                Ok::<_, reqwest::Error>((response.status(), response.bytes().await?))
            };
            let cause = match answer.await {
                Ok((status, _)) if matches!(status.as_u16(), 408 | 429 | 500..) => format!("status {status}"),
                Ok((status, body)) => return parse_answer(status, &body),
                Err(error) => error.without_url().to_string(),
            };
            if self.retry_policy.max_wait.is_some_and(|limit| began.elapsed() > limit) {
                return Err(Failure::new(
                    Exit::Fault,
                    format!("the schema registry has been unavailable for too long: {cause}"),
                ));
            }
            tracing::warn!(cause, "paused until the schema registry answers");
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(self.retry_policy.max_delay);
        }
    }
}

/// A wrong URL or password must stop the stream, and not turn every message into a dead letter.
fn parse_answer(status: StatusCode, body: &[u8]) -> Result<Option<RegisteredSchema>, Failure> {
    #[derive(Deserialize)]
    struct RegistryError {
        error_code: u32,
    }
    match (serde_json::from_slice(body), serde_json::from_slice::<RegistryError>(body)) {
        (Ok(schema), _) if status.is_success() => Ok(Some(schema)),
        (_, Ok(error)) if status == StatusCode::NOT_FOUND && UNKNOWN.contains(&error.error_code) => Ok(None),
        _ => Err(Failure::usage_error(format!(
            "the schema registry answered {status} and sent no schema; check `schema_registry_url` and its credentials"
        ))),
    }
}
