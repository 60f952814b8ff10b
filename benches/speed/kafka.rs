//! `sluice stream` beside a loop that only copies the same messages on the same broker.

use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Map, Value, json};

use crate::feed::{Feed, SCHEMA, STEPS};
use crate::support::broker::{Broker, OutgoingMessage, PARTITIONS};
use crate::support::server::Server;
use crate::support::stdout_of;

const MESSAGES: u64 = 500_000;
const WINDOW: u64 = 10_000;

pub async fn run() {
    let (feed, server) = (Feed::write(MESSAGES), Server::start(&[]).await);
    server.post("/v1/contracts?version=1.0.0", format!("{SCHEMA}{STEPS}")).await.expect(201);
    let text = std::fs::read_to_string(feed.workdir.path("feed.csv")).unwrap();
    for _ in 0..crate::RUNS {
        let broker = Broker::with_topics(&["raw", "copy", "good", "dead"]).await;
        broker.send("raw", messages(&text));
        let copying = copy(&broker);
        feed.workdir.write(
            "streams.json",
            json!({"streams": [{
                "name": "bench",
                "source": {"bootstrap_servers": broker.address, "topics": ["raw"], "max_records": MESSAGES},
                "contract": {"ref": {"name": "trades"}},
                "load": {"target": {"topic": "good"}},
                "dlq": {"target": {"topic": "dead"}},
            }]})
            .to_string(),
        );
        let began = Instant::now();
        stdout_of(
            server.client_command(env!("CARGO_BIN_EXE_sluice")).arg("stream").arg(feed.workdir.path("streams.json")),
        );
        let [copied, validated] = [copying, began.elapsed()].map(|time| MESSAGES as f64 / time.as_secs_f64());
        // The two copies of an id go to two partitions, and fail only if they meet in a window.
        let others = (2 * (MESSAGES / 1000) - feed.invalid) as usize;
        let dead = broker.read_topic("dead").until(|letters| letters.len() >= others).await.len();
        assert!(dead as u64 <= feed.invalid);
        println!("kafka: copy {copied:.0}/s, sluice {validated:.0}/s ({:.2}), {dead} dead letters", validated / copied);
    }
}

fn messages(csv: &str) -> impl Iterator<Item = OutgoingMessage<'static>> {
    let mut lines = csv.lines();
    let names: Vec<_> = lines.next().unwrap().split(',').collect();
    lines.zip(0..).map(move |(line, number)| {
        let member = |(name, cell): (&&str, &str)| {
            let value = match *name {
                _ if cell.is_empty() => Value::Null,
                "account" | "units" | "amount" => cell.parse().unwrap_or(json!(cell)),
                _ => json!(cell),
            };
            (name.to_string(), value)
        };
        let record: Map<_, _> = names.iter().zip(line.splitn(names.len(), ',')).map(member).collect();
        let value = Some(json!(record).to_string().into());
        OutgoingMessage { partition: number % PARTITIONS, key: number.to_string(), value, headers: Vec::new() }
    })
}

/// Times a plain copy with Sluice's delivery guarantee: a window is committed once its writes are acknowledged.
fn copy(broker: &Broker) -> Duration {
    let began = Instant::now();
    let settings = [
        ("group.id", "copy"),
        ("auto.offset.reset", "earliest"),
        ("enable.auto.commit", "false"),
        ("fetch.queue.backoff.ms", "10"),
    ];
    let mut config = broker.config();
    config.extend(settings.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let consumer: BaseConsumer = config.create().unwrap();
    let producer: BaseProducer = broker.config().set("enable.idempotence", "true").create().unwrap();
    consumer.subscribe(&["raw"]).unwrap();
    for (message, count) in consumer.iter().flatten().zip(1..=MESSAGES) {
        let record = BaseRecord::to("copy").partition(message.partition()).key(message.key().unwrap());
        producer.send(record.payload(message.payload().unwrap())).map_err(|(error, _)| error).unwrap();
        if count % WINDOW == 0 {
            while producer.in_flight_count() > 0 {
                producer.poll(Duration::from_millis(1));
            }
            consumer.commit_consumer_state(CommitMode::Sync).unwrap();
        }
        if count == MESSAGES {
            break;
        }
    }
    began.elapsed()
}
