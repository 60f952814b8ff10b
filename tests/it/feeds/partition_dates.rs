//! What a partition's date decides: `partition_date()`, backfills, and which batch is the latest.

use nix::sys::signal::Signal;
use serde_json::json;
use sluice_contract::model::calendar::Calendar;
use sqlx::Row;

use super::{deliver, server_with};
use crate::support::command::Workdir;
use crate::support::engine::plan;
use crate::support::receiver::Receiver;
use crate::support::replica::Replicas;
use crate::support::requests::{list_items, pluck, verdict_and_failures};
use crate::support::server::{ADMIN, Server, VALIDATIONS, eventually};
use crate::support::{assert_contains, project_file};

const FRESH: &str =
    "name: trades\nversion: 1.0.0\nschema: {day: Date}\nsteps: [data_freshness: {column: day, max_age: 1 day}]";

#[test]
fn sql_has_the_partitions_date_or_does_not_run() {
    let contract = "name: c\nschema: {day: Date}\nsteps: [col_vals_expr: {expr: day = partition_date(), id: own}]";
    let workdir = Workdir::with_files(&[("c.yaml", contract), ("a.csv", "day\n2026-03-31\n")]);
    let status =
        |flags: &str| workdir.run(&format!("validate c.yaml a.csv --json{flags}")).json()["checks"][1]["status"].take();
    let flags = [" --partition dt=20260331/eu", " --partition 2026-03-30", " --partition latest", ""];
    assert_eq!(flags.map(status), ["passed", "failed", "not_evaluated", "not_evaluated"]);
}

#[test]
fn a_partition_must_fit_its_pattern_which_gives_its_date_and_deadline() {
    for (schedule, partition, expected) in [
        ("partition: '%Y-%m-%d'", "2026-03-31/eu", "2026-03-31 2026-03-31T18:00:00Z"),
        ("partition: '%Y-%m-%d', lag: 1", "2026-03-27", "2026-03-27 2026-03-30T18:00:00Z"),
        ("partition: '%d.%m.%Y'", "01.04.2026", "2026-04-01 2026-04-01T18:00:00Z"),
        ("partition: '%Y-%m', every: month_end", "2026-05", "2026-05-01 2026-05-29T18:00:00Z"),
        ("timezone: Asia/Tokyo", "2026-03-29", "2026-03-29 2026-03-29T14:59:59.999999Z"),
        ("partition: '%Y-%m-%d'", "2026-3-1", "refused"),
        ("partition: '%Y-%m-%d'", "2026-02-30", "refused"),
        ("partition: '%Y-%m-%d'", "2026-03-311", "refused"),
        ("partition: '%Y-%m-%d'", "latest", "refused"),
        ("partition: '%Y-%m-%dT%H'", "2026-03-31", "refused"),
    ] {
        let dataset = plan(&format!("schema: {{id: String}}\nsla: {{due: '18:00', {schedule}}}")).dataset;
        let found = dataset
            .partition_date(partition)
            .map(|date| format!("{} {:?}", date.unwrap(), dataset.backfill_time(partition).unwrap()));
        assert_eq!(found.as_deref().unwrap_or("refused"), expected, "{schedule}");
    }
}

#[tokio::test]
async fn a_partition_that_does_not_fit_is_refused_at_once() {
    let server = server_with("schema: {id: String}\nsla: {due: '18:00', partition: '%Y-%m-%d'}").await;
    assert_contains(server.upload("partition=31.03.2026", "id\na\n").await.problem(400), "does not fit the pattern");
    assert!(list_items(&server, "/v1/validations").await.is_empty());
}

#[tokio::test]
async fn a_backfill_is_fresh_as_of_its_own_day_and_takes_the_right_to_decide() {
    let (server, workdir) = (Server::start(&[ADMIN]).await, Workdir::with_files(&[("old.csv", "day\n2020-03-02\n")]));
    server.post("/v1/contracts", FRESH).await.expect(201);
    let exit_status =
        |flags: &str| server.run_cli(&workdir, &format!("submit trades old.csv --partition {flags}")).status;
    assert_eq!(["2020-03-02", "2020-03-04 --backfill", "2020-03-02 --backfill"].map(exit_status), [1, 1, 0]);
    let gate = server.run_cli(&workdir, "gate trades 2020-03-02");
    assert_eq!((gate.status, gate.stdout.contains("It was a backfill")), (0, true));

    assert_contains(server.upload("backfill=true&partition=old", "day\n").await.problem(400), "has a date");
    assert_contains(
        server.upload("backfill=true&partition=2020-03-02&as_of=2020-01-01", "day\n").await.problem(400),
        "leave out `as_of`",
    );
    let producer = server.create_key(json!({"name": "job", "role": "producer"})).await;
    server
        .call_as(&producer, &format!("POST {VALIDATIONS}?partition=2020-03-02&backfill=true"), "day\n2020-03-02\n")
        .await
        .problem(403);
}

#[tokio::test]
async fn a_backfill_sees_only_the_partitions_before_it_and_does_not_displace_later_ones() {
    let steps = "row_count_vs_history: {ratio: [1, 1], window: 1, id: volume}, no_silent_restatement: {key: id, columns: price, id: final}";
    let server = server_with(&format!("schema: {{id: String, price: Float64}}\nsteps: [{steps}]")).await;
    let send = async |partition: &str, batch: &'static str| {
        verdict_and_failures(&deliver(&server, partition, batch).await.json)
    };
    assert_eq!(send("2020-03-10", "id,price\na,2.5\nb,1\n").await, "passed");
    assert_eq!(send("2020-03-01&backfill=true", "id;price\na;1,5\n").await, "passed");
    assert_eq!(send("2020-03-02&backfill=true", "id,price\na,2.5\nb,1\n").await, "failed volume final format_drift");
    assert_eq!(send("2020-03-11", "id,price\na,2.5\nb,1\n").await, "passed");
}

#[tokio::test]
async fn without_a_pattern_a_backfill_meets_no_window_and_the_next_delivery_is_late() {
    let (replicas, receiver) = (Replicas::at("2026-03-02T09:00:00Z").await, Receiver::up());
    let server = &replicas.server;
    server.post("/v1/contracts", format!("{FRESH}\nsla: {{due: '18:00'}}")).await.expect(201);
    let (webhook, _) = receiver.subscribe(server, json!({})).await;
    assert_eq!(deliver(server, "2020-03-02&backfill=true", "day\n2020-03-02\n").await.json["verdict"], "passed");
    // This batch comes after the deadline, but before the window is recorded.
    replicas.advance_to("2026-03-02T18:00:01Z").await;
    deliver(server, "first", "day\n2026-03-02\n").await;
    replicas.advance_to("2026-03-02T19:00:00Z").await;
    let events = pluck(&list_items(server, &format!("{webhook}/alerts")).await, "/event");
    assert_eq!(events, json!(["window.late", "window.missing"]));
}

#[tokio::test]
async fn the_latest_partition_is_the_reference_and_is_kept_while_it_stands() {
    let mut server = server_with("schema: {id: String}").await;
    let orders = "name: orders\nversion: 1.0.0\nsteps: [col_vals_in_reference: {columns: id, reference: trades}]";
    server.post("/v1/contracts", orders).await.expect(201);
    let latest = deliver(&server, "2026-03-28", "id\nnew\n").await;
    let correction = deliver(&server, "2026-03-01", "id\nold\n").await;
    let of_that_time =
        server.post("/v1/contracts/orders/validations?partition=2026-03-02&backfill=true", "id\nold\n").await;
    assert_eq!(of_that_time.json["verdict"], "passed");

    server.signal(Signal::SIGTERM);
    server.restart(&[("SLUICE_KEEP_BATCHES_DAYS", "0")]).await;
    eventually(async || (server.get(&format!("{}/rows", correction.location())).await.status == 410).then_some(()))
        .await;
    let order = server.post("/v1/contracts/orders/validations", "id\nnew\n").await.json;
    assert_eq!(
        json!([order["verdict"], order["pinned"]["references"][0]["validation"]]),
        json!(["passed", latest.json["id"]])
    );
}

#[tokio::test]
async fn the_migration_finds_the_same_dates_in_stored_partitions() {
    let (server, migration) = (Server::start(&[]).await, project_file("migrations/0015_profiles_and_recalls.sql"));
    let function = &migration[migration.find("CREATE FUNCTION date_in_name").unwrap()
        ..migration.find("ALTER TABLE acceptances DISABLE").unwrap()];
    server.sql(function).await;
    let by_pattern = "SELECT count(*) FROM unnest(ARRAY['2026-03', 'm=202603', '2026/03/01', '01.03.2026/eu', '2026-031']) AS name \
WHERE date_by_pattern(name) = '2026-03-01'";
    server.await_count(by_pattern, 4).await;
    let mut random = fastrand::Rng::with_seed(15);
    let pieces = ["2026-03-31", "20260228", "2026-02-30", "1899-01-01", "2026-03", "2026", "-", "/", "T", "7", "dt="];
    let names: Vec<String> =
        (0..2000).map(|_| (0..random.usize(1..5)).map(|_| random.choice(pieces).unwrap()).collect()).collect();
    let query = sqlx::query("SELECT name, date_in_name(name) FROM unnest($1::text[]) AS name").bind(&names);
    for row in query.fetch_all(&mut server.database().await).await.unwrap() {
        assert_eq!(
            row.get::<Option<chrono::NaiveDate>, _>(1),
            Calendar::date_in(row.get(0)),
            "{}",
            row.get::<&str, _>(0)
        );
    }
}

#[tokio::test]
async fn finding_the_last_partitions_reads_few_rows_of_a_feed_that_has_no_statistics() {
    const FILL: &str = "
        BEGIN;
        ALTER TABLE acceptances DROP CONSTRAINT acceptances_validation_id_fkey;
        INSERT INTO acceptances
            (contract, dataset, line, place, validation_id, partition, submitted_at, accepted_at, day, dated_name)
        SELECT 'trades', 'trades', '1', place, gen_random_uuid(), day::text, now(), now(), day, day::text
        FROM generate_series(1, 1000) AS place, LATERAL (SELECT date '2020-01-01' + place AS day) AS dated";
    let server = Server::start(&[]).await;
    let mut database = server.database().await;
    sqlx::raw_sql(FILL).execute(&mut database).await.unwrap();
    let mut count = async |query| sqlx::query_scalar::<_, i64>(query).fetch_one(&mut database).await.unwrap();
    let found = count("SELECT count(*) FROM standing_deliveries('trades', 'trades', '1', 1000, 0, NULL, NULL, 60)");
    assert_eq!(found.await, 60);
    let read = count("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'acceptances'");
    let read = read.await;
    assert!((60..=180).contains(&read), "{read}");
}
