//! Deliveries of one feed that end together.

use futures::future::join_all;
use serde_json::json;

use super::partition;
use crate::support::server::{BAD, Server, eventually, large_batch};

#[tokio::test]
async fn deliveries_that_share_a_commit_have_the_effects_of_their_own() {
    let server = Server::with_trades(&[]).await;
    let (mut blocker, mut database) = (server.database().await, server.database().await);
    let mut count = async |query| sqlx::query_scalar::<_, i64>(query).fetch_one(&mut database).await.unwrap();
    let good = |number: usize| format!("id,price\n{number},1\n");

    // While the first delivery waits for this lock, the others gather behind it.
    sqlx::raw_sql("BEGIN; LOCK TABLE marks IN EXCLUSIVE MODE").execute(&mut blocker).await.unwrap();
    let uploads = (0..12).map(async |number| {
        let (name, batch) = match number {
            0..6 => (format!("good-{number}"), good(number)),
            6..9 => (format!("bad-{number}"), BAD.to_owned()),
            _ => ("same".to_owned(), good(number)),
        };
        server.upload(&format!("partition={name}"), batch).await.expect(201).json
    });
    let unblock = async {
        let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'marks'::regclass";
        eventually(async || (count(waiting).await > 0).then_some(())).await;
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        sqlx::raw_sql("COMMIT").execute(&mut blocker).await.unwrap();
    };
    let (reports, ()) = tokio::join!(join_all(uploads), unblock);

    assert!(count("SELECT count(DISTINCT xmin::text) FROM deliveries").await < 12, "no commit was shared");
    assert_eq!(count("SELECT count(*) FROM acceptances WHERE place BETWEEN 1 AND 9").await, 9);
    assert_eq!(count("SELECT count(*) FROM acceptances").await, 9);
    assert_eq!(count("SELECT count(*) FROM open_holds").await, 3);
    assert_eq!(count("SELECT count(DISTINCT validation_id) FROM stops").await, 3);
    assert_eq!(count("SELECT count(DISTINCT validation_id) FROM marks").await, 12);
    assert_eq!(count("SELECT count(*) FROM delivery_profiles JOIN delivery_traces USING (validation_id)").await, 12);
    for (number, report) in reports[..9].iter().enumerate() {
        let found = partition(&server, report["batch"]["partition"].as_str().unwrap()).await;
        let status = if number < 6 { "clear" } else { "held" };
        assert_eq!(json!([found["status"], found["batch"]["validation"]]), json!([status, report["id"]]));
    }
    assert_eq!(partition(&server, "same").await["status"], "clear");
}

#[tokio::test]
async fn a_delivery_that_cannot_be_stored_does_not_take_the_others_with_it() {
    let server = Server::with_trades(&[]).await;
    let mut database = server.database().await;
    let refuse_one = "ALTER TABLE deliveries ADD CHECK (partition <> 'day-7')";
    sqlx::raw_sql(refuse_one).execute(&mut database).await.unwrap();
    sqlx::raw_sql("BEGIN; LOCK TABLE marks IN EXCLUSIVE MODE").execute(&mut database).await.unwrap();
    let uploads = (0..10).map(async |day| server.upload(&format!("partition=day-{day}&wait=3"), BAD).await.status);
    let unblock = async {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        sqlx::raw_sql("COMMIT").execute(&mut database).await.unwrap();
    };
    let (statuses, ()) = tokio::join!(join_all(uploads), unblock);
    assert_ne!(statuses[7], 201);
    for day in (0..10).filter(|day| *day != 7) {
        let is_held = async || (partition(&server, &format!("day-{day}")).await["status"] == "held").then_some(());
        assert!(statuses[day] < 300, "{statuses:?}");
        eventually(is_held).await;
    }
}

#[tokio::test]
async fn a_queued_delivery_keeps_its_lease_while_it_waits_behind_another() {
    let server = Server::with_trades(&[("SLUICE_LEASE_SECONDS", "2")]).await;
    let mut blocker = server.database().await;
    sqlx::raw_sql("BEGIN; LOCK TABLE marks IN EXCLUSIVE MODE").execute(&mut blocker).await.unwrap();
    let first = server.upload("partition=first&wait=0", large_batch()).await.expect(202);
    server.await_count("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'marks'::regclass", 1).await;
    let second = server.upload("partition=second&wait=0", large_batch()).await.expect(202);
    server.await_count("SELECT count(*) FROM jobs WHERE claims = 1", 2).await;

    tokio::time::sleep(std::time::Duration::from_millis(3500)).await;
    let claims = sqlx::query_scalar::<_, i64>("SELECT claims::bigint FROM jobs WHERE id::text = $1");
    assert_eq!(claims.bind(second.json["id"].as_str()).fetch_one(&mut blocker).await.unwrap(), 1);
    sqlx::raw_sql("COMMIT").execute(&mut blocker).await.unwrap();
    for reply in [first, second] {
        assert_eq!(server.await_state(&reply.location(), "finished").await["verdict"], "failed");
    }
}

#[tokio::test]
async fn finding_a_partitions_deliveries_reads_no_others_in_a_feed_that_has_no_statistics() {
    const FILL: &str = "
        BEGIN;
        ALTER TABLE deliveries DROP CONSTRAINT deliveries_validation_id_fkey;
        INSERT INTO deliveries
            (validation_id, contract, dataset, line, partition, submitted_at, ended_at, accepted, delivery)
        SELECT gen_random_uuid(), 'trades', 'trades', '1', number::text, now(), now(), true, ''
        FROM generate_series(1, 1000) AS number";
    let server = Server::start(&[]).await;
    let mut database = server.database().await;
    sqlx::raw_sql(FILL).execute(&mut database).await.unwrap();
    let mut count = async |query| sqlx::query_scalar::<_, i64>(query).fetch_one(&mut database).await.unwrap();
    assert_eq!(count("SELECT count(*) FROM partition_deliveries('trades', 'trades', '1', '50')").await, 1);
    let read = count("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'deliveries'");
    assert_eq!(read.await, 1);
}
