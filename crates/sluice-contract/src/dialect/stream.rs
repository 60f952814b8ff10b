//! Reads PyCharter's streaming worker file, which configures the validation of Kafka streams.

use std::sync::LazyLock;
use std::time::Duration;

use regex::{Captures, Regex};

use super::{Linted, lint_document, syntax};
use crate::limits::Limits;
use crate::model::document::field::{Field, Mapping, all};
use crate::model::document::node::{Content, Node};
use crate::model::gate::Switches;
use crate::model::stream::{
    ContractChoice, ContractRef, Fixed, Mode, Properties, RetryPolicy, SchemaRegistry, Sink, Source, Stream,
};
use crate::model::{Diagnostic, label_problem, nearest_f64};

/// The connection keys of a source or sink, each with its librdkafka property name.
const CONNECTION: [(&str, &str); 9] = [
    ("bootstrap_servers", "bootstrap.servers"),
    ("security_protocol", "security.protocol"),
    ("sasl_mechanism", "sasl.mechanism"),
    ("sasl_username", "sasl.username"),
    ("sasl_password", "sasl.password"),
    ("ssl_cafile", "ssl.ca.location"),
    ("ssl_certfile", "ssl.certificate.location"),
    ("ssl_keyfile", "ssl.key.location"),
    ("ssl_password", "ssl.key.password"),
];
/// Users may not set these librdkafka properties, because ordering and at-least-once delivery depend on them.
const RESERVED_PROPERTIES: [&str; 6] =
    ["enable.auto.commit", "auto.commit.enable", "enable.idempotence", "acks", "request.required.acks", "group.id"];

/// Reads the streams of a worker file. `environment` supplies the variables that the file does not define.
pub fn read_streams(source: &[u8], environment: &dyn Fn(&str) -> Option<String>) -> Linted<Vec<Stream>> {
    lint_document(source, &Limits::DEFAULT, |mut node, diagnostics| {
        let mut problems = Vec::new();
        let mut variables = node.get("spec").unwrap_or(&node).get("variables").cloned();
        variables.iter_mut().for_each(|variables| substitute_variables(variables, environment, &mut problems));
        let own = |name: &str| Some(variables.as_ref()?.get(name)?.spelling().to_owned());
        substitute_variables(&mut node, &|name| own(name).or_else(|| environment(name)), &mut problems);

        let root = Field::root(&node, "stream file", diagnostics);
        problems.dedup_by_key(|problem| problem.to_string());
        problems.into_iter().for_each(|problem| root.report(problem));
        syntax::refuse_repeated_keys(&root);
        let document = root.mapping()?;
        let body = ["variables", "observability", "streams"];
        let spec = document.inner("spec");
        let beside = if spec.is_some() { &[] } else { &body[..] };
        document.refuse_unknown("key", &[&["api_version", "apiVersion", "kind", "metadata", "spec"], beside].concat());
        spec.iter().for_each(|spec| spec.refuse_unknown("key", &body));
        require_only_choice(&document, "kind", "StreamingWorker");
        let spec = spec.unwrap_or(document);
        warn_ignored(
            &spec,
            "observability",
            "the server exposes the metrics, and SLUICE_LOG_FORMAT configures logging",
        );

        let listed = spec.require("streams")?;
        let streams = all(listed.list()?.iter().map(|field| stream(&field.mapping()?)))?;
        let names: std::collections::HashSet<_> = streams.iter().map(|stream| &stream.name).collect();
        if streams.is_empty() || names.len() < streams.len() {
            return listed.refuse(listed.expected("at least one stream, each with a name of its own"));
        }
        Some(streams)
    })
}

/// Substitutes `${NAME}`, `${NAME:-default}` and `${NAME:?error message}` in every scalar under `node`.
fn substitute_variables(node: &mut Node, value_of: &dyn Fn(&str) -> Option<String>, problems: &mut Vec<Diagnostic>) {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{(\w+)(?::-([^}]*)|:\?([^}]*))?\}").expect("the pattern is valid"));
    let at = node.at;
    match &mut node.content {
        Content::Scalar(literal) => {
            let value = |found: &Captures| {
                let value = value_of(&found[1]).or_else(|| Some(found.get(2)?.as_str().to_owned()));
                value.unwrap_or_else(|| {
                    let complaint = found.get(3).map(|words| format!(": {}", words.as_str())).unwrap_or_default();
                    problems.push(Diagnostic::error("", at, format!("`{}` is not set{complaint}", &found[1])));
                    String::new()
                })
            };
            literal.text = VARIABLE.replace_all(&literal.text, value).into_owned();
        }
        Content::List(items) => items.iter_mut().for_each(|item| substitute_variables(item, value_of, problems)),
        Content::Map(entries) => {
            entries.iter_mut().for_each(|entry| substitute_variables(&mut entry.value, value_of, problems))
        }
    }
}

/// Reports an error if `key` has a value other than `choice`, the only one that Sluice supports.
fn require_only_choice(keys: &Mapping, key: &str, choice: &str) {
    if let Some((field, written)) = keys.get(key).zip(keys.spelled(key)).filter(|(_, written)| written != choice) {
        field.report(field.error(format!("Sluice does not support `{key}: {written}`; it supports only `{choice}`")));
    }
}

/// Reports an error unless `key` is absent or false.
/// Use it for unsupported options that would change a message's outcome.
fn refuse_unsupported(keys: &Mapping, key: &str) {
    if let Some(field) = keys.get(key).filter(|field| field.node.to_json() != false) {
        field.report(field.key_error(format!("Sluice does not support `{key}`")));
    }
}

/// Warns that `key` is ignored. Use it for unsupported options that would not change a message's outcome.
fn warn_ignored(keys: &Mapping, key: &str, reason: &str) {
    keys.get(key).iter().for_each(|field| field.report(field.key_warning(format!("`{key}` is not used: {reason}"))));
}

/// Reads a positive number. It is parsed from the scalar's text, since a number that comes from a variable is text.
fn positive_number(keys: &Mapping, key: &str) -> Option<f64> {
    let field = keys.get(key)?;
    let amount = field.spelling()?.parse().ok().map(|number| nearest_f64(&number));
    let amount = amount.filter(|amount| *amount > 0.0 && *amount <= 1e12);
    amount.or_else(|| field.refuse(field.expected("a number above 0")))
}

fn seconds(keys: &Mapping, key: &str) -> Option<Duration> {
    positive_number(keys, key).map(|seconds| Duration::from_secs_f64(seconds.min(1e9)))
}

fn stream(keys: &Mapping) -> Option<Stream> {
    keys.refuse_unknown(
        "key",
        &[
            "name",
            "description",
            "source",
            "transform",
            "window",
            "contract",
            "mode",
            "delivery",
            "load",
            "dlq",
            "backpressure",
            "quality",
        ],
    );
    ["transform", "window"].into_iter().for_each(|key| refuse_unsupported(keys, key));
    require_only_choice(keys, "delivery", "at_least_once");
    warn_ignored(keys, "quality", "each window's report has its scores");
    let name = keys.require("name").and_then(|field| match label_problem(field.spelling()?) {
        Some(problem) => field.refuse(field.error(format!("the name {problem}"))),
        None => field.spelling(),
    });
    let modes = [("enforce", Mode::Enforce), ("shadow", Mode::Shadow), ("detect", Mode::Detect)];
    let mode = keys.get("mode").map_or(Some(Mode::Enforce), |field| field.choice(&modes));
    let contract = keys.require("contract").and_then(|field| contract(&field.mapping()?));
    let source = source(&keys.require("source")?.mapping()?, name?)?;
    let validated = sink(keys, "load", &source, None);
    let dead_letters = sink(keys, "dlq", &source, validated.as_ref());
    Some(Stream {
        name: name?.to_owned(),
        source,
        contract: contract?,
        mode: mode?,
        validated: validated?,
        dead_letters: dead_letters?,
        retry_policy: read_backpressure(keys.inner("backpressure")),
    })
}

/// Builds the librdkafka properties of a source or sink. `own_keys` are the other keys that its mapping may have.
fn connection(keys: &Mapping, own_keys: &[&str]) -> Properties {
    require_only_choice(keys, "type", "kafka");
    // A message's schema decides how it is decoded, and it is passed on in the same form.
    keys.get("data_format").and_then(|field| field.choice(&[("json", ()), ("avro", ())]));
    let known = [&["type", "data_format", "properties"], &CONNECTION.map(|(key, _)| key)[..], own_keys].concat();
    keys.refuse_unknown("key", &known);
    let named = |(key, property): (&str, &str)| Some((property.to_owned(), keys.get(key)?.names()?.join(",")));
    let further = |field: Field| match RESERVED_PROPERTIES.contains(&field.name) {
        true => field.refuse(field.key_error(format!("Sluice sets `{}` itself", field.name))),
        false => Some((field.name.to_owned(), field.spelling()?.to_owned())),
    };
    let properties = keys.inner("properties");
    let further = properties.iter().flat_map(Mapping::fields).filter_map(further);
    CONNECTION.into_iter().filter_map(named).chain(further).collect()
}

fn source(keys: &Mapping, stream: &str) -> Option<Source> {
    let own_keys = [
        "topics",
        "consumer_group",
        "auto_offset_reset",
        "batch_size",
        "batch_timeout",
        "poll_timeout",
        "max_records",
        "max_batches",
        "schema_registry_url",
        "schema_registry_username",
        "schema_registry_password",
    ];
    let mut properties = connection(keys, &own_keys);
    warn_ignored(keys, "poll_timeout", "messages are consumed as they arrive");
    properties.entry("bootstrap.servers".to_owned()).or_insert_with(|| "localhost:9092".to_owned());
    properties.insert("group.id".to_owned(), keys.spelled("consumer_group").unwrap_or(format!("sluice-{stream}")));
    let start = keys.get("auto_offset_reset").and_then(|field| field.choice(&[("earliest", 0), ("latest", 1)]));
    properties.insert("auto.offset.reset".to_owned(), ["earliest", "latest"][start.unwrap_or(0)].to_owned());
    let count = |key| positive_number(keys, key).map(|count| count.ceil() as u64);
    Some(Source {
        topics: keys.require("topics")?.names()?,
        properties,
        window_messages: count("batch_size").unwrap_or(10_000) as usize,
        window_time: seconds(keys, "batch_timeout").unwrap_or(Duration::from_secs(5)),
        max_messages: count("max_records").unwrap_or(u64::MAX),
        max_windows: count("max_batches").unwrap_or(u64::MAX),
        schema_registry: schema_registry(keys),
    })
}

fn schema_registry(keys: &Mapping) -> Option<SchemaRegistry> {
    let (username, password) = (keys.spelled("schema_registry_username"), keys.spelled("schema_registry_password"));
    let is_needed =
        keys.spelled("data_format").is_some_and(|format| format == "avro") || username.is_some() || password.is_some();
    let field = if is_needed { keys.require("schema_registry_url") } else { keys.get("schema_registry_url") }?;
    let url = field.spelling()?.to_owned();
    // The message does not quote the URL, which may hold a password.
    match url::Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        true => Some(SchemaRegistry { url, username, password }),
        false => field.refuse(field.error("`schema_registry_url` must be an http or https URL")),
    }
}

/// Reads the sink under `key`. A sink that names no servers inherits the source's servers and security settings.
fn sink(stream: &Mapping, key: &str, source: &Source, other: Option<&Sink>) -> Option<Sink> {
    let holder = stream.require(key)?.mapping()?;
    holder.refuse_unknown("key", &["target"]);
    let keys = holder.require("target")?.mapping()?;
    let mut properties = connection(&keys, &["topic"]);
    if !properties.contains_key("bootstrap.servers") {
        let is_of_connection =
            |name: &str| ["bootstrap.", "security.", "sasl.", "ssl."].iter().any(|start| name.starts_with(start));
        for (name, value) in source.properties.iter().filter(|(name, _)| is_of_connection(name)) {
            properties.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
    let field = keys.require("topic")?;
    let topic = field.spelling()?.to_owned();
    let has_same_servers = |others: &Properties| others.get("bootstrap.servers") == properties.get("bootstrap.servers");
    if has_same_servers(&source.properties) && source.topics.contains(&topic)
        || other.is_some_and(|other| has_same_servers(&other.properties) && other.topic == topic)
    {
        return field.refuse(field.error(format!("`{topic}` is already used for another purpose in this stream")));
    }
    Some(Sink { topic, properties })
}

fn contract(keys: &Mapping) -> Option<ContractChoice> {
    keys.refuse_unknown(
        "key",
        &["ref", "store", "dataset", "resolution", "on_missing_header", "validate", "coerce", "annotate", "privacy"],
    );
    refuse_unsupported(keys, "privacy");
    warn_ignored(keys, "store", "contracts come from the server at SLUICE_URL");
    let says = |key, no, yes| keys.get(key).and_then(|field| field.choice(&[(no, false), (yes, true)])) == Some(true);
    let follows_headers = says("resolution", "static", "header");
    let falls_back = says("on_missing_header", "strict", "fallback_to_static");
    let fixed = if follows_headers && !falls_back {
        None
    } else {
        Some(read_fixed_contract(&keys.require("ref")?.mapping()?)?)
    };
    let flag = |key| keys.get(key)?.boolean();
    let (validate, coerce, annotate) = (flag("validate"), flag("coerce"), flag("annotate"));
    let switches = Switches { validate, coerce, annotate, ..Switches::default() };
    Some(ContractChoice { fixed, follows_headers, dataset: keys.spelled("dataset"), switches })
}

fn read_fixed_contract(keys: &Mapping) -> Option<Fixed> {
    let is_file = keys.get("type").and_then(|field| field.choice(&[("store", false), ("file", true)]));
    if is_file.unwrap_or(keys.get("path").is_some()) {
        keys.refuse_unknown("key", &["type", "path"]);
        return Some(Fixed::File(keys.require("path")?.spelling()?.to_owned()));
    }
    keys.refuse_unknown("key", &["type", "name", "version"]);
    let name = keys.require("name")?.spelling()?.to_owned();
    Some(Fixed::Registered(ContractRef { name, version: keys.spelled("version") }))
}

fn read_backpressure(keys: Option<Mapping>) -> RetryPolicy {
    let retry = keys.as_ref().and_then(|keys| {
        keys.refuse_unknown("key", &["max_in_flight", "registry_retry", "registry_outage_timeout_seconds"]);
        warn_ignored(keys, "max_in_flight", "`batch_size` bounds what is in flight");
        keys.inner("registry_retry")
    });
    if let Some(retry) = &retry {
        retry.refuse_unknown("key", &["max_attempts", "base_delay_seconds", "max_delay_seconds"]);
        warn_ignored(retry, "max_attempts", "an outage never sends messages to the dead-letter topic");
    }
    let pause = |key| retry.as_ref().and_then(|retry| seconds(retry, key));
    RetryPolicy {
        initial_delay: pause("base_delay_seconds").unwrap_or(Duration::from_millis(200)),
        max_delay: pause("max_delay_seconds").unwrap_or(Duration::from_secs(5)),
        max_wait: keys.and_then(|keys| seconds(&keys, "registry_outage_timeout_seconds")),
    }
}
