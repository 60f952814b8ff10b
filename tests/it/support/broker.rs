//! A Kafka broker on loopback, and plain clients for it.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, OwnedHeaders, OwnedMessage};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rdkafka::{Offset, TopicPartitionList};

use super::server::eventually;
use super::{KillOnDrop, free_port, stdout_of, tool_path};

pub const PARTITIONS: i32 = 2;

pub struct Broker {
    pub address: String,
    /// The codec of the messages that the test sends.
    pub compression: &'static str,
    guard: Box<dyn std::any::Any>,
}

#[derive(Default)]
pub struct OutgoingMessage<'a> {
    pub partition: i32,
    pub key: String,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(&'a str, &'a str)>,
}

impl Broker {
    /// Starts a Tansu broker with in-memory storage, and creates the topics.
    pub async fn with_topics(topics: &[&str]) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let url = format!("tcp://{address}");
        let process: Child = Command::new(tool_path("tansu"))
            .args(["broker", "--listener-url", &url, "--advertised-listener-url", &url])
            .args(["--storage-engine", "memory://tansu/"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("tansu starts");
        let broker = Self { address, compression: "none", guard: Box::new(KillOnDrop(process)) };
        eventually(async || std::net::TcpStream::connect(&broker.address).ok()).await;
        for topic in topics {
            let partitions = PARTITIONS.to_string();
            stdout_of(Command::new(tool_path("tansu")).args([
                "topic",
                "create",
                topic,
                "--partitions",
                &partitions,
                "--broker",
                &url,
            ]));
        }
        broker
    }

    /// Starts librdkafka's mock cluster. Unlike Tansu, it reassigns a dead consumer's partitions to the others.
    pub fn mock_cluster(topics: &[&str]) -> Self {
        let cluster = MockCluster::new(1).unwrap();
        topics.iter().for_each(|topic| cluster.create_topic(topic, PARTITIONS, 1).unwrap());
        Self { address: cluster.bootstrap_servers(), compression: "none", guard: Box::new(cluster) }
    }

    /// Has the mock cluster answer its next writes with these errors, one each.
    pub fn refuse_next_writes(&self, errors: &[RDKafkaRespErr]) {
        let cluster: &MockCluster<DefaultProducerContext> = self.guard.downcast_ref().expect("it is a mock cluster");
        cluster.request_errors(RDKafkaApiKey::Produce, errors);
    }

    pub fn config(&self) -> ClientConfig {
        ClientConfig::new().set("bootstrap.servers", &self.address).clone()
    }

    pub fn send<'a>(&self, topic: &str, messages: impl IntoIterator<Item = OutgoingMessage<'a>>) {
        self.send_in_batches(topic, messages, 10_000);
    }

    /// Sends each message in a batch of its own, so that a consumer can start at any offset. When Tansu is asked for an
    /// offset within a batch, it skips the rest of that batch.
    pub fn send_singly<'a>(&self, topic: &str, messages: impl IntoIterator<Item = OutgoingMessage<'a>>) {
        self.send_in_batches(topic, messages, 1);
    }

    fn send_in_batches<'a>(
        &self,
        topic: &str,
        messages: impl IntoIterator<Item = OutgoingMessage<'a>>,
        max_messages: u32,
    ) {
        let mut config = self.config();
        config.set("enable.idempotence", "true").set("batch.num.messages", max_messages.to_string());
        config.set("compression.codec", self.compression);
        let producer: BaseProducer = config.create().unwrap();
        for (count, sent) in messages.into_iter().enumerate() {
            let add = |headers: OwnedHeaders, (key, value): &(&str, &str)| {
                headers.insert(Header { key, value: Some(*value) })
            };
            let mut record = BaseRecord::<str, [u8]>::to(topic).partition(sent.partition).key(&sent.key);
            (record.payload, record.headers) =
                (sent.value.as_deref(), Some(sent.headers.iter().fold(OwnedHeaders::new(), add)));
            producer.send(record).map_err(|(error, _)| error).unwrap();
            if count % 20_000 == 19_999 {
                producer.flush(Duration::from_secs(120)).unwrap();
            }
        }
        producer.flush(Duration::from_secs(120)).unwrap();
    }

    /// Reads every partition of a topic from its start, without joining a consumer group.
    pub fn read_topic(&self, topic: &str) -> TopicReader {
        let consumer: BaseConsumer =
            self.config().set("group.id", "unused").set("enable.auto.commit", "false").create().unwrap();
        let mut start = TopicPartitionList::new();
        (0..PARTITIONS).for_each(|partition| start.add_partition_offset(topic, partition, Offset::Offset(0)).unwrap());
        consumer.assign(&start).unwrap();
        TopicReader { consumer, messages: Vec::new() }
    }
}

pub struct TopicReader {
    consumer: BaseConsumer,
    pub messages: Vec<OwnedMessage>,
}

impl TopicReader {
    /// Reads until `is_enough` accepts the messages read so far, and returns them.
    pub async fn until(&mut self, is_enough: impl Fn(&[OwnedMessage]) -> bool) -> &[OwnedMessage] {
        eventually(async || {
            while let Some(next) = self.consumer.poll(Duration::from_millis(20)) {
                self.messages.extend(next.ok().map(|message| message.detach()));
            }
            is_enough(&self.messages).then_some(())
        })
        .await;
        &self.messages
    }
}
