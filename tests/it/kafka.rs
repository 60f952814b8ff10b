//! `sluice stream`, against a real broker and server.

use crate::support::assert_contains;
use crate::support::command::Workdir;

fn stream_file(broker: &str, contract: &str, further: &str) -> String {
    format!(
        "api_version: pycharter.io/v1
kind: StreamingWorker
metadata: {{name: desk}}
spec:
  variables: {{SIZE: '${{WINDOW_OF_THE_TEST:-200}}'}}
  streams:
    - name: trades
      source:
        type: kafka
        bootstrap_servers: {broker}
        topics: [raw]
        batch_size: ${{SIZE}}
        batch_timeout: 0.2
        properties: {{session.timeout.ms: 6000, heartbeat.interval.ms: 500}}
      contract: {contract}
      load: {{target: {{type: kafka, topic: good}}}}
      dlq: {{target: {{type: kafka, topic: dead}}}}
      {further}
"
    )
}

const FIXED_CONTRACT: &str = "{ref: {type: store, name: trades, version: '1'}}";

#[test]
fn unsupported_settings_in_a_stream_file_are_refused_by_name() {
    let dry_run = |file: String| Workdir::with_files(&[("streams.yaml", &file)]).run("stream streams.yaml --dry-run");
    let usual = || stream_file("127.0.0.1:1", FIXED_CONTRACT, "");
    assert_eq!(dry_run(usual()).status, 0);
    for (file, complaint) in [
        (usual() + "      delivery: exactly_once\n", "does not support `delivery: exactly_once`"),
        (usual() + "      window: {type: tumbling}\n", "does not support `window`"),
        (usual() + "      transform: {rename: {a: b}}\n", "does not support `transform`"),
        (usual().replace("{ref:", "{privacy: true, ref:"), "does not support `privacy`"),
        (usual().replace("type: kafka, topic: dead", "type: file, topic: dead"), "does not support `type: file`"),
        (usual().replace("topic: dead", "topic: raw"), "`raw` is already used for another purpose"),
        (usual().replace("dlq:", "dead:"), "dlq"),
        (usual().replace("topics:", "data_format: avro\n        topics:"), "schema_registry_url"),
        (usual().replace("session.timeout.ms", "enable.auto.commit"), "sets `enable.auto.commit` itself"),
        (usual().replace("[raw]", "['${UNSET_IN_THE_TEST:?name a topic}']"), "is not set: name a topic"),
    ] {
        let output = dry_run(file);
        assert_eq!(output.status, 2, "{complaint}");
        assert_contains(&output.stderr, complaint);
    }
}

#[cfg(not(feature = "kafka"))]
#[test]
fn a_build_without_kafka_says_so() {
    let output = Workdir::with_files(&[("streams.yaml", &stream_file("127.0.0.1:1", FIXED_CONTRACT, ""))])
        .run("stream streams.yaml");
    assert_eq!(output.status, 2);
    assert_contains(&output.stderr, "this build has no Kafka client");
}

#[cfg(feature = "kafka")]
mod with_a_broker {
    use std::collections::BTreeSet;

    use nix::sys::signal::Signal;
    use rdkafka::Message;
    use rdkafka::message::{Headers, OwnedMessage};
    use serde_json::{Value, json};

    use super::*;
    use crate::support::KillOnDrop;
    use crate::support::broker::{Broker, OutgoingMessage, PARTITIONS, TopicReader};
    use crate::support::server::{Server, eventually};

    const TOPICS: [&str; 3] = ["raw", "good", "dead"];

    /// A broker, a server, a stream file, and readers of the two output topics.
    struct StreamFixture {
        broker: Broker,
        server: Server,
        workdir: Workdir,
        good: TopicReader,
        dead: TopicReader,
    }

    impl StreamFixture {
        async fn new(contract: &str, further: &str) -> Self {
            Self::on(Broker::with_topics(&TOPICS).await, contract, further).await
        }

        async fn on(broker: Broker, contract: &str, further: &str) -> Self {
            let server = Server::with_trades(&[]).await;
            let workdir = Workdir::with_files(&[("streams.yaml", &stream_file(&broker.address, contract, further))]);
            Self { good: broker.read_topic("good"), dead: broker.read_topic("dead"), broker, server, workdir }
        }

        fn consumer(&self) -> KillOnDrop {
            self.consumer_with_log("log")
        }

        fn consumer_with_log(&self, name: &str) -> KillOnDrop {
            let log = std::fs::File::options().create(true).append(true).open(self.workdir.path(name)).unwrap();
            let mut command = self.server.client_command(env!("CARGO_BIN_EXE_sluice"));
            KillOnDrop(command.arg("stream").arg(self.workdir.path("streams.yaml")).stderr(log).spawn().unwrap())
        }

        /// Waits for at least this many distinct keys on the `good` and `dead` topics, and returns the keys of each.
        async fn await_keys(&mut self, good: usize, dead: usize) -> [BTreeSet<String>; 2] {
            let keys = |messages: &[OwnedMessage]| messages.iter().map(key).collect::<BTreeSet<_>>();
            [
                keys(self.good.until(|messages| keys(messages).len() >= good).await),
                keys(self.dead.until(|messages| keys(messages).len() >= dead).await),
            ]
        }

        fn reason_of(&self, wanted: &str) -> String {
            header(self.dead.messages.iter().find(|message| key(message) == wanted).unwrap(), "sluice-reason")
        }
    }

    fn key(message: &OwnedMessage) -> String {
        String::from_utf8_lossy(message.key().unwrap()).into_owned()
    }

    fn header(message: &OwnedMessage, name: &str) -> String {
        let found = message.headers().unwrap().iter().find(|header| header.key == name).unwrap();
        String::from_utf8_lossy(found.value.unwrap()).into_owned()
    }

    fn outgoing<'a>(key: &str, value: impl AsRef<[u8]>) -> OutgoingMessage<'a> {
        OutgoingMessage {
            key: key.to_owned(),
            value: Some(value.as_ref().to_vec()),
            headers: vec![("trace", "t-1")],
            partition: 0,
        }
    }

    fn set(keys: &[&str]) -> BTreeSet<String> {
        keys.iter().map(|key| key.to_string()).collect()
    }

    /// Builds one message for each number. The multiples of seven are invalid.
    fn trades(numbers: std::ops::Range<i32>) -> impl Iterator<Item = OutgoingMessage<'static>> {
        numbers.map(|number| {
            let value = json!({"id": number.to_string(), "price": if number % 7 == 0 { -1 } else { 1 }});
            OutgoingMessage { partition: number % PARTITIONS, ..outgoing(&number.to_string(), value.to_string()) }
        })
    }

    fn expected_keys(count: i32) -> [BTreeSet<String>; 2] {
        [false, true].map(|is_bad| (0..count).filter(|n| (n % 7 == 0) == is_bad).map(|n| n.to_string()).collect())
    }

    #[tokio::test]
    #[ignore = "needs a Kafka broker; `make test-all` runs it"]
    async fn each_message_is_validated_by_itself_and_keeps_its_bytes() {
        let mut fixture = StreamFixture::new(FIXED_CONTRACT, "").await;
        let pretty = "{\n  \"price\": 1.50,\r\n  \"id\": \"b\"\n}";
        let refused = [
            (outgoing("binary", [0xff, 0, 1]), "decode_error"),
            (outgoing("two", "{\"id\":\"y\",\"price\":1}\n{\"id\":\"z\",\"price\":1}"), "decode_error"),
            (outgoing("list", r#"[{"id":"x","price":1}]"#), "decode_error"),
            (outgoing("empty", ""), "decode_error"),
            (outgoing("negative", r#"{"id":"c","price":-2}"#), "validation_failed"),
            (outgoing("text", r#"{"id":"d","price":"dear"}"#), "validation_failed"),
            (outgoing("lacking", r#"{"price":2}"#), "validation_failed"),
            (outgoing("extra", r#"{"id":"e","price":2,"_row":1}"#), "validation_failed"),
        ];
        let reasons: Vec<_> = refused.iter().map(|(outgoing, reason)| (outgoing.key.clone(), *reason)).collect();
        let accepted = [outgoing("plain", r#"{"id":"a","price":1}"#), outgoing("pretty", pretty)];
        fixture.broker.send("raw", refused.into_iter().map(|(outgoing, _)| outgoing).chain(accepted));
        let _consumer = fixture.consumer();

        let [good, _] = fixture.await_keys(2, reasons.len()).await;
        assert_eq!(good, set(&["plain", "pretty"]));
        reasons.iter().for_each(|(key, reason)| assert_eq!(fixture.reason_of(key), *reason, "{key}"));
        let (passed, letter) = (&fixture.good.messages[1], &fixture.dead.messages[4]);
        assert_eq!((passed.payload().unwrap(), header(passed, "trace")), (pretty.as_bytes(), "t-1".to_owned()));
        assert_eq!([header(letter, "sluice-offset"), header(letter, "trace")], ["4", "t-1"]);
        assert_contains(&header(letter, "sluice-detail"), "col_vals_gt:price");
        assert_eq!(fixture.dead.messages[0].payload().unwrap(), [0xff, 0, 1]);

        let report = fixture.server.get(&format!("/v1/validations/{}", header(letter, "sluice-validation"))).await.json;
        assert_eq!((&report["stream"]["name"], &report["context"]["offsets"]), (&json!("trades"), &json!("raw/0:0-9")));
        assert_eq!(report["rows"], json!({"total": 10, "valid": 2, "invalid": 8}));
    }

    /// Starts a schema registry that is unavailable for its first two requests, and returns its URL.
    async fn schema_registry() -> String {
        use axum::http::{HeaderMap, StatusCode, Uri};
        let requests = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
        let trade = json!({"type": "record", "name": "trade", "fields": [
            {"name": "id", "type": ["null", "string"]},
            {"name": "price", "type": "money.price"},
        ]});
        let price = json!({"type": "fixed", "name": "money.price", "size": 1, "logicalType": "decimal", "precision": 2, "scale": 1});
        let nulls = json!({"type": "record", "name": "r", "fields": [{"name": "n", "type": {"type": "array", "items": "null"}}]});
        let references = json!([{"name": "money.price", "subject": "prices/all", "version": 3}]);
        let answer = async move |uri: Uri, headers: HeaderMap| {
            let (status, body) = match uri.path().trim_start_matches("/registry") {
                _ if requests.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < 2 => (503, json!({})),
                _ if headers["authorization"] != "Basic ZGVzazpyaWdodA==" => (401, json!({"error_code": 40101})),
                "/schemas/ids/1" | "/schemas/guids/61616161-6161-6161-6161-616161616161" => {
                    (200, json!({"schema": trade.to_string(), "references": references}))
                }
                "/subjects/prices%2Fall/versions/3" => (200, json!({"schema": price.to_string()})),
                "/schemas/ids/5" => (200, json!({"schema": nulls.to_string()})),
                "/schemas/ids/2" => (200, json!({"schema": "{}", "schemaType": "JSON"})),
                "/schemas/ids/3" => (200, json!({"schema": "", "schemaType": "PROTOBUF"})),
                "/schemas/ids/4" => (
                    200,
                    json!({"schema": "{}", "schemaType": "JSON", "ruleSet": {"domainRules": [{"type": "ENCRYPT"}]}}),
                ),
                _ => (404, json!({"error_code": 40403})),
            };
            (StatusCode::from_u16(status).unwrap(), axum::Json(body))
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/registry", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(answer)).await });
        url
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs a Kafka broker; `make test-all` runs it"]
    async fn framed_messages_are_decoded_with_the_registry_and_keep_their_bytes() {
        let (mut fixture, url) = (StreamFixture::new(FIXED_CONTRACT, "").await, schema_registry().await);
        let log_in = |fixture: &StreamFixture, password: &str| {
            let keys = format!(
                "schema_registry_url: {url}\nschema_registry_username: desk\nschema_registry_password: {password}\ntopics:"
            );
            let file = stream_file(&fixture.broker.address, FIXED_CONTRACT, "");
            fixture.workdir.write("streams.yaml", file.replace("topics:", &keys.replace('\n', "\n        ")));
        };
        let framed = |key, id: u8, value: &[u8]| outgoing(key, [&[0, 0, 0, 0, id], value].concat());
        // The second branch of the union, the text `a`, and 1.5 as tenths.
        let (avro, in_json) = (b"\x02\x02a\x0F", br#"{"id": "j", "price": 2}"#);
        let by_header = OutgoingMessage {
            headers: vec![("__value_schema_id", "\x01aaaaaaaaaaaaaaaa")],
            ..outgoing("header", b"\x02\x02h\x01")
        };
        let accepted = [
            framed("avro", 1, avro),
            framed("json", 2, in_json),
            by_header,
            OutgoingMessage { value: None, ..outgoing("tombstone", "") },
        ];
        let sent: Vec<_> = accepted.iter().map(|message| message.value.clone()).collect();
        let refused = [
            (framed("negative", 1, b"\x02\x02b\xFF"), "col_vals_gt:price"),
            (framed("short", 1, &avro[..3]), "does not fit its Avro schema"),
            (framed("long", 1, b"\x02\x02c\x0F\0"), "does not fit its Avro schema"),
            (framed("protobuf", 3, b""), "PROTOBUF"),
            (framed("encrypted", 4, in_json), "encryption"),
            (framed("unknown", 9, avro), "has no schema 9"),
            (framed("nulls", 5, b"\x80\x80\x04\0"), "over 256 times its size"),
            (outgoing("unframed", in_json), "does not start with the byte 0"),
        ];
        let causes: Vec<_> = refused.iter().map(|(_, cause)| *cause).collect();
        fixture.broker.send("raw", accepted.into_iter().chain(refused.into_iter().map(|(message, _)| message)));

        log_in(&fixture, "wrong");
        assert_eq!(fixture.consumer().0.wait().unwrap().code(), Some(2));
        log_in(&fixture, "right");
        let _consumer = fixture.consumer();
        fixture.await_keys(sent.len(), causes.len()).await;
        let passed: Vec<_> =
            fixture.good.messages.iter().map(|message| message.payload().map(<[u8]>::to_vec)).collect();
        assert_eq!(passed, sent);
        for (letter, cause) in fixture.dead.messages.iter().zip(causes) {
            assert_contains(&header(letter, "sluice-detail"), cause);
        }
    }

    #[tokio::test]
    #[ignore = "needs a Kafka broker; `make test-all` runs it"]
    async fn the_lenient_modes_forward_invalid_messages_but_not_undecodable_ones() {
        for (mode, dead) in [("shadow", set(&["0", "broken"])), ("detect", set(&["broken"]))] {
            let mut fixture = StreamFixture::new(FIXED_CONTRACT, &format!("mode: {mode}")).await;
            fixture.broker.send("raw", trades(0..3).chain([outgoing("broken", "{")]));
            let _consumer = fixture.consumer();
            assert_eq!(fixture.await_keys(3, dead.len()).await, [set(&["0", "1", "2"]), dead], "{mode}");
        }
    }

    #[tokio::test]
    #[ignore = "needs a Kafka broker; `make test-all` runs it"]
    async fn an_oversized_message_leaves_a_dead_letter_and_blocks_nothing() {
        let mut fixture = StreamFixture::new(FIXED_CONTRACT, "").await;
        let narrow = "topic: good, properties: {message.max.bytes: 2000}";
        fixture.workdir.write(
            "streams.yaml",
            stream_file(&fixture.broker.address, FIXED_CONTRACT, "").replace("topic: good", narrow),
        );
        let large = json!({"id": "x".repeat(5000), "price": 1}).to_string();
        fixture.broker.send("raw", [outgoing("large", large), outgoing("small", r#"{"id":"a","price":1}"#)]);
        let _consumer = fixture.consumer();
        assert_eq!(key(&fixture.good.until(|messages| !messages.is_empty()).await[0]), "small");
        let letter = &fixture.dead.until(|letters| !letters.is_empty()).await[0];
        assert_eq!(["sluice-reason", "sluice-offset"].map(|name| header(letter, name)), ["oversized_payload", "0"]);
    }

    #[tokio::test]
    #[ignore = "slow; `make test-all` runs it"]
    async fn a_refused_batch_is_sent_again_singly_and_only_a_record_that_is_refused_alone_is_a_dead_letter() {
        use rdkafka::types::RDKafkaRespErr::{
            RD_KAFKA_RESP_ERR_INVALID_RECORD as INVALID, RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE as TOO_LARGE,
        };
        let mut fixture = StreamFixture::on(Broker::mock_cluster(&TOPICS), FIXED_CONTRACT, "").await;
        let valid = |key| outgoing(key, json!({"id": key, "price": 1}).to_string());
        fixture.broker.send("raw", ["a", "b", "c"].map(valid));
        fixture.broker.refuse_next_writes(&[TOO_LARGE]);
        let _consumer = fixture.consumer();
        assert_eq!(fixture.await_keys(3, 0).await, [set(&["a", "b", "c"]), set(&[])]);

        // The stream may write as soon as the message is there, so the errors are set first, after one for the test's own write.
        fixture.broker.refuse_next_writes(&[
            rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR,
            INVALID,
            INVALID,
        ]);
        fixture.broker.send("raw", [valid("refused")]);
        fixture.await_keys(3, 1).await;
        let letter = &fixture.dead.messages[0];
        assert_eq!(letter.payload(), valid("refused").value.as_deref());
        assert_eq!(header(letter, "sluice-reason"), "refused_by_broker");
        assert_contains(&header(letter, "sluice-detail"), "InvalidRecord");
        fixture.broker.send("raw", [valid("d")]);
        assert_eq!(fixture.await_keys(4, 1).await, [set(&["a", "b", "c", "d"]), set(&["refused"])]);
    }

    #[tokio::test]
    #[ignore = "slow; `make test-all` runs it"]
    async fn a_zstd_topic_is_read_and_its_tombstones_are_forwarded() {
        let mut fixture = StreamFixture::on(Broker::mock_cluster(&TOPICS), FIXED_CONTRACT, "").await;
        fixture.broker.compression = "zstd";
        let tombstone = OutgoingMessage { value: None, ..outgoing("deleted", "") };
        fixture.broker.send("raw", trades(0..70).chain([tombstone]));
        let _consumer = fixture.consumer();
        assert_eq!(fixture.await_keys(61, 10).await[1], expected_keys(70)[1]);
        assert_eq!(fixture.good.messages.iter().find(|message| key(message) == "deleted").unwrap().payload(), None);
    }

    #[tokio::test]
    #[ignore = "needs a Kafka broker and nginx; `make test-all` runs it"]
    async fn a_window_that_a_proxy_finds_too_large_is_split() {
        let (mut fixture, port) = (StreamFixture::new(FIXED_CONTRACT, "").await, crate::support::free_port());
        let directives = format!(
            "client_max_body_size 1k; location / {{ proxy_http_version 1.1; proxy_pass {}; }}",
            fixture.server.url
        );
        let _nginx = crate::support::nginx::Nginx::start(port, &directives).await;
        fixture.server.url = format!("http://127.0.0.1:{port}");
        let large = outgoing("large", json!({"id": "x".repeat(2000), "price": 1}).to_string());
        fixture.broker.send("raw", trades(0..140).chain([large]));
        let _consumer = fixture.consumer();
        assert_eq!(fixture.await_keys(120, 21).await[0], expected_keys(140)[0]);
        assert_eq!(fixture.reason_of("large"), "oversized_payload");
    }

    #[tokio::test]
    #[ignore = "needs a Kafka broker; `make test-all` runs it"]
    async fn a_header_names_the_contract_and_its_coercions_are_applied() {
        let mut fixture = StreamFixture::new("{resolution: header}", "").await;
        let counts = "name: counts\nversion: 1.0.0\nschema: {n: Int64}\ncolumns: {n: {coerce: coerce_to_integer}}";
        fixture.server.post("/v1/contracts", counts).await.expect(201);
        let of = |key, headers: &[_], value| OutgoingMessage { headers: headers.to_vec(), ..outgoing(key, value) };
        let trade = r#"{"id":"a","price":1}"#;
        fixture.broker.send(
            "raw",
            [
                of("count", &[("pycharter-contract", "counts")], r#"{"n":"12"}"#),
                of("trade", &[("sluice-contract", "trades"), ("sluice-contract-version", "1.0.0")], trade),
                of("mistaken", &[("pycharter-contract", "counts")], trade),
                of("unknown", &[("pycharter-contract", "no/such")], trade),
                of("unborn", &[("pycharter-contract", "trades"), ("pycharter-contract-version", "9")], trade),
                of("bare", &[], trade),
            ],
        );
        let _consumer = fixture.consumer();
        assert_eq!(fixture.await_keys(2, 4).await[0], set(&["count", "trade"]));
        assert_eq!(
            serde_json::from_slice::<Value>(fixture.good.messages[0].payload().unwrap()).unwrap(),
            json!({"n": 12})
        );
        assert_eq!(
            ["mistaken", "unknown", "unborn", "bare"].map(|key| fixture.reason_of(key)),
            ["validation_failed", "unknown_contract", "unknown_contract", "no_contract_header"]
        );
    }

    #[tokio::test]
    #[ignore = "needs a Kafka broker; `make test-all` runs it"]
    async fn a_consumer_that_joins_and_a_group_that_is_killed_and_restarted_lose_nothing() {
        join_and_kill(StreamFixture::new(FIXED_CONTRACT, "").await, true).await;
    }

    #[tokio::test]
    #[ignore = "slow; `make test-all` runs it"]
    async fn the_partitions_of_a_killed_consumer_go_to_the_other() {
        join_and_kill(StreamFixture::on(Broker::mock_cluster(&TOPICS), FIXED_CONTRACT, "").await, false).await;
    }

    async fn join_and_kill(mut fixture: StreamFixture, restarts: bool) {
        // Small windows keep the consumers behind, so that they are killed with work in progress.
        fixture
            .workdir
            .write("streams.yaml", stream_file(&fixture.broker.address, FIXED_CONTRACT, "").replace("${SIZE}", "5"));
        let mut count = 200;
        fixture.broker.send_singly("raw", trades(0..count));
        let first = fixture.consumer();
        fixture.await_keys(30, 0).await;
        let second = fixture.consumer_with_log("second");
        eventually(async || {
            fixture.broker.send_singly("raw", trades(count..count + 4));
            count += 4;
            std::fs::read_to_string(fixture.workdir.path("second")).unwrap().contains("window written").then_some(())
        })
        .await;
        fixture.broker.send_singly("raw", trades(count..count + 1000));
        drop(first);
        let _last = if restarts {
            // Tansu reassigns a dead member's partitions only to a consumer that joins after all sessions expire.
            drop(second);
            tokio::time::sleep(std::time::Duration::from_secs(8)).await;
            fixture.consumer()
        } else {
            second
        };
        fixture.broker.send_singly("raw", trades(count + 1000..count + 1100));

        let wanted = expected_keys(count + 1100);
        assert!(fixture.await_keys(wanted[0].len(), wanted[1].len()).await == wanted);
        for partition in 0..PARTITIONS {
            let mut seen = BTreeSet::new();
            let own = fixture.good.messages.iter().filter(|message| message.partition() == partition);
            let numbers = own.map(|message| key(message).parse::<i32>().unwrap());
            let first_copies: Vec<_> = numbers.filter(|number| seen.insert(*number)).collect();
            assert!(first_copies.is_sorted() && first_copies.iter().all(|number| number % PARTITIONS == partition));
        }
    }

    #[tokio::test]
    #[ignore = "needs a Kafka broker; `make test-all` runs it"]
    async fn a_server_outage_pauses_the_stream_and_a_new_patch_version_is_picked_up() {
        let mut fixture = StreamFixture::new(FIXED_CONTRACT, "").await;
        let _consumer = fixture.consumer();
        fixture.broker.send("raw", trades(0..14));
        fixture.await_keys(12, 2).await;
        let newer = crate::support::server::TRADES.replace("1.0.0", "1.0.1").replace("market-data", "desk");
        fixture.server.post("/v1/contracts", newer).await.expect(201);

        fixture.server.signal(Signal::SIGTERM);
        fixture.broker.send("raw", trades(14..700));
        eventually(async || {
            std::fs::read_to_string(fixture.workdir.path("log")).unwrap().contains("paused").then_some(())
        })
        .await;
        fixture.server.restart_at_same_address().await;

        assert_eq!(fixture.await_keys(600, 100).await, expected_keys(700));
        let last = header(fixture.dead.messages.last().unwrap(), "sluice-validation");
        assert_eq!(fixture.server.get(&format!("/v1/validations/{last}")).await.json["contract"]["version"], "1.0.1");
    }

    #[tokio::test]
    #[ignore = "needs a Kafka broker; `make test-all` runs it"]
    async fn a_missing_contract_or_topic_and_a_wrong_setting_show_at_the_start() {
        let fixture = StreamFixture::new(FIXED_CONTRACT, "").await;
        let usual = stream_file(&fixture.broker.address, FIXED_CONTRACT, "");
        let secured = "security_protocol: SASL_SSL\n        sasl_mechanism: SCRAM-SHA-512\n        sasl_username: a\n        \
            sasl_password: hush\n        ssl_cafile: missing.pem\n        topics:";
        for (file, complaint) in [
            (usual.replace("name: trades, version", "name: tirades, version"), "tirades"),
            (usual.replace("topic: good", "topic: gone"), "the topic `gone` does not exist"),
            (usual.replace("topics:", secured), "ssl.ca.location"),
        ] {
            fixture.workdir.write("other.yaml", file);
            let output = fixture.server.run_cli(&fixture.workdir, "stream other.yaml");
            assert_contains(&output.stderr, complaint);
            assert!(output.status == 2 && !output.stderr.contains("hush"));
        }
    }
}
