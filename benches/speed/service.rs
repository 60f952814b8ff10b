//! The server, with a private PostgreSQL at its default durability.

use std::time::Instant;

use chrono::DateTime;
use serde_json::Value;

use crate::feed::{Feed, SCHEMA, STEPS};
use crate::support::server::{BAD, GOOD, Server, TRADES, VALIDATIONS};
use crate::{RUNS, files, print_ratio, quantile};

pub async fn timed<T>(work: impl Future<Output = T>) -> (f64, T) {
    let started = Instant::now();
    let outcome = work.await;
    (started.elapsed().as_secs_f64(), outcome)
}

pub async fn upload(feed: &Feed) {
    let server = Server::start(&[]).await;
    let with_history = format!("{SCHEMA}{STEPS}  - like_history: {{}}\n").replace("name: trades", "name: watched");
    for contract in [format!("{SCHEMA}{STEPS}"), with_history] {
        server.post("/v1/contracts", contract).await.expect(201);
    }
    // Returns the seconds until the report has arrived, and those that the validation took.
    let send = async |route: &str| {
        let mut curl = tokio::process::Command::new("curl");
        curl.args(["--silent", "--noproxy", "*", "--request", "POST", "--upload-file"])
            .arg(feed.workdir.path("feed.csv"));
        let (seconds, output) = timed(curl.arg(format!("{}{route}", server.url)).output()).await;
        let report: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
        assert_eq!(report["rows"]["invalid"], feed.invalid);
        std::fs::remove_file(server.data_folder().join("batches").join(report["id"].as_str().unwrap())).unwrap();
        let time = |field: &str| DateTime::parse_from_rfc3339(report[field].as_str().unwrap()).unwrap();
        (seconds, (time("finished_at") - time("started_at")).as_seconds_f64())
    };
    let (mut uploads, mut histories) = (Vec::new(), Vec::new());
    for day in 1..=RUNS {
        let local = files::validate(&[], &feed.workdir, ["contract.yaml", "feed.csv"], (feed.rows, feed.invalid)).0;
        let (uploaded, validated) = send(&format!("{VALIDATIONS}?wait=600")).await;
        let watched = send(&format!("/v1/contracts/watched/validations?wait=600&partition=2026-03-{day:02}")).await.1;
        uploads.push((uploaded, local));
        histories.push((watched, validated));
    }
    print_ratio("from upload to stored report", "the command line", &uploads);
    print_ratio("with like_history", "without", &histories);
}

/// Copies two real reports a million times: half under one version, the rest over 200 contracts, and few of them failed.
const FILL: &str = r#"
    INSERT INTO validations (id, version_id, contract, version, partition, state, verdict, submitted_by, submitted_at,
                             summary, findings, dataset, in_full)
    SELECT copy.id, cv.id, c.name, cv.version, 'day-' || n / 2000, 'finished', copy.verdict, 'local', copy.time,
           convert_to(replace(replace(replace(model.summary, model.id, copy.id::text), model.time, to_json(copy.time) #>> '{}'),
                              '"trades"', to_json(c.name)::text), 'UTF8'),
           model.findings, c.name, true
    FROM generate_series(1, 1000000) AS n
    CROSS JOIN LATERAL (
        SELECT gen_random_uuid() AS id, timestamptz '2025-01-01' + n * interval '30 seconds' AS time,
               CASE WHEN n % 4999 = 0 THEN 'failed' WHEN n % 19 = 0 THEN 'degraded' ELSE 'passed' END AS verdict
    ) AS copy
    JOIN contract_versions cv ON cv.id = CASE WHEN n % 2 = 0 THEN 1 ELSE 2 + n / 2 % 600 END
    JOIN contracts c ON c.id = cv.contract_id
    JOIN (
        SELECT id::text, verdict, findings, text AS summary, text::json ->> 'submitted_at' AS time
        FROM validations, convert_from(summary, 'UTF8') AS text
        OFFSET 0
    ) AS model ON (model.verdict = 'passed') = (copy.verdict = 'passed')"#;

pub async fn history() {
    let server = Server::with_trades(&[]).await;
    for batch in [GOOD, BAD] {
        server.upload("", batch).await.expect(201);
    }
    for (feed, minor) in (0..200).flat_map(|feed| (0..3).map(move |minor| (feed, minor))) {
        let contract = TRADES
            .replace("trades", &format!("feed-{feed}"))
            .replace("1.0.0", &format!("1.{minor}.0"))
            .replace("market-data", &format!("team-{}", feed % 10));
        server.post("/v1/contracts", contract).await.expect(201);
    }
    let mut database = server.database().await;
    sqlx::raw_sql(FILL).execute(&mut database).await.unwrap();
    let migration = include_str!("../../migrations/0016_check_results_and_sign_in.sql");
    let indexing = format!("DROP TABLE check_result_index; {}", migration.split("-- A session").next().unwrap());
    let (seconds, ()) = timed(server.sql(&indexing)).await;
    println!("indexing the check results of a million reports, as an upgrade does: {seconds:.0} s");
    for statement in ["VACUUM ANALYZE", "CHECKPOINT"] {
        sqlx::raw_sql(statement).execute(&mut database).await.unwrap();
    }

    let contracts = &["", "&contract=trades", "&contract=feed-7", "&contract=absent", "&owner=team-3"];
    let period = &["", "&since=2025-01-02&until=2025-01-20"];
    let versions = &["", "&version=1", "&version=1.2.0", "&version=9"];
    let outcomes = &["", "&verdict=passed", "&verdict=failed", "&state=errored"];
    time_filters(&server, "validations", &[contracts, versions, outcomes, &["", "&partition=day-3"], period]).await;
    let statuses = &["", "&status=passed", "&status=failed", "&status=skipped"];
    time_filters(&server, "check-results", &[contracts, statuses, &["", "&column=price", "&column=absent"], period])
        .await;
}

/// Times the first page of a list for every combination of the `choices`.
async fn time_filters(server: &Server, list: &str, choices: &[&[&str]]) {
    let queries = choices.iter().fold(vec![String::new()], |queries, choices| {
        queries.iter().flat_map(|query| choices.iter().map(move |choice| format!("{query}{choice}"))).collect()
    });
    let mut medians = Vec::new();
    for query in queries {
        let mut times = Vec::new();
        for _ in 0..5 {
            let (seconds, reply) = timed(server.get(&format!("/v1/{list}?limit=50{query}"))).await;
            reply.expect(200);
            times.push(seconds * 1000.0);
        }
        medians.push((quantile(times, 0.5), query));
    }
    medians.sort_by(|one, other| other.0.total_cmp(&one.0));
    let ((slowest, query), count) = (&medians[0], medians.len());
    println!(
        "{list}, {count} filters on a million reports: median {:.1} ms, slowest {slowest:.1} ms ({query})",
        medians[count / 2].0
    );
}
