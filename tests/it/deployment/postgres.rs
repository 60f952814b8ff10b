//! Other defaults, silent connections, failovers and poolers.

use futures::future::join_all;
use serde_json::json;
use sqlx::Executor;

use crate::support::command::Workdir;
use crate::support::fixtures::seed_feed;
use crate::support::postgres::{Postgres, database_url};
use crate::support::receiver::{LOOPBACK_ALLOWED, Receiver};
use crate::support::relay::Relay;
use crate::support::server::{BAD, GOOD, Server, eventually};

const WAITING_FOR_LOCKS: &str = "SELECT count(*) FROM pg_locks WHERE NOT granted";

async fn await_recovery(server: &Server, query: &str) {
    eventually(async || {
        let reply = server.upload(query, GOOD).await;
        assert!([201, 503].contains(&reply.status), "{}", reply.text());
        (reply.status == 201).then_some(())
    })
    .await;
    server.get("/readyz").await.expect(200);
}

#[tokio::test]
async fn a_stricter_default_isolation_erases_no_held_batch_and_fails_no_delivery() {
    let host = Server::start(&[]).await;
    for (name, level) in [("repeatable", "repeatable read"), ("serializable", "serializable")] {
        let url = host.new_database(name).await;
        host.sql(&format!("ALTER DATABASE {name} SET default_transaction_isolation = '{level}'")).await;
        let server = Server::with_trades(&[("DATABASE_URL", &url)]).await;
        let queries = ["partition=p", "partition=p&wait=0.4", "wait=0.4"].into_iter().cycle().take(18);
        for reply in join_all(queries.map(|query| server.upload(query, GOOD))).await {
            assert!([201, 202].contains(&reply.status), "{}", reply.text());
            server.await_state(&reply.location(), "finished").await;
        }
        assert!(!server.log().contains("could not serialize"), "{}", server.log());

        // The hold and then the erasure line up behind the lock that they share.
        let batch = server.upload("", BAD).await;
        let request = json!({"validation": batch.json["id"], "reason": "Case 7"});
        let mut blocker = <sqlx::PgConnection as sqlx::Connection>::connect(&url).await.unwrap();
        blocker.execute(r#"SELECT pg_advisory_lock(hashtextextended('"deletions"', 0))"#).await.unwrap();
        let erasing = async {
            host.await_count(WAITING_FOR_LOCKS, 1).await;
            let unblock = async {
                host.await_count(WAITING_FOR_LOCKS, 2).await;
                drop(blocker);
            };
            tokio::join!(server.call("POST /v1/erasures", &request), unblock).0
        };
        let (hold, erasure) = tokio::join!(server.call("POST /v1/legal-holds", &request), erasing);
        hold.expect(201);
        erasure.problem(409);
        server.get(&format!("{}/rows", batch.location())).await.expect(200);
    }
}

#[tokio::test]
async fn a_connection_that_goes_silent_is_dropped_with_its_locks() {
    let postgres = Postgres::primary();
    let relay = Relay::to(&postgres.address).await;
    let settings = [("DATABASE_URL", &*database_url(&relay.address)), ("SLUICE_DATABASE_TIMEOUT_SECONDS", "3")];
    let server = Server::with_trades(&settings).await;
    // The first stops in the statement that small batches share, and the second while it has its partition's lock.
    for (query, table) in [("", "samples"), ("partition=p", "deliveries")] {
        let (mut blocker, mut watcher) = (postgres.connect().await, postgres.connect().await);
        blocker.execute(sqlx::AssertSqlSafe(format!("BEGIN; LOCK {table} IN EXCLUSIVE MODE"))).await.unwrap();
        let silence = async {
            let waiting = "SELECT 1 FROM pg_locks WHERE NOT granted";
            eventually(async || watcher.fetch_optional(waiting).await.unwrap()).await;
            relay.silence_connections();
            blocker.execute("COMMIT").await.unwrap();
        };
        tokio::join!(server.upload(query, BAD), silence).0.problem(503);
        await_recovery(&server, query).await;
    }
}

#[tokio::test]
async fn a_statement_that_was_given_up_stops_waiting_on_the_server() {
    let server = Server::with_trades(&[("SLUICE_DATABASE_TIMEOUT_SECONDS", "1"), ("SLUICE_WORKERS", "0")]).await;
    let mut blocker = server.database().await;
    blocker.execute("BEGIN; LOCK legal_holds").await.unwrap();
    server.get("/v1/legal-holds").await.problem(503);
    server.await_count(WAITING_FOR_LOCKS, 0).await;
}

#[tokio::test]
async fn a_read_only_server_is_an_outage_that_ends_by_itself() {
    let primary = Postgres::primary();
    let (standby, relay) = (primary.synchronous_standby().await, Relay::to(&primary.address).await);
    let server = Server::with_trades(&[("DATABASE_URL", &database_url(&relay.address))]).await;
    let acknowledged = server.upload("", BAD).await.expect(201);
    let assert_outage = async || {
        server.upload("", BAD).await.problem(503);
        server.get("/readyz").await.problem(503);
    };

    // The pooled connections stay open, and are of no use.
    primary.configure("default_transaction_read_only", "on").await;
    assert_outage().await;
    primary.configure("default_transaction_read_only", "off").await;
    await_recovery(&server, "").await;

    relay.redirect(&standby.address);
    drop(primary);
    assert_outage().await;
    standby.promote();
    await_recovery(&server, "partition=p").await;
    assert_eq!(server.get(&acknowledged.location()).await.json, acknowledged.json);
}

#[tokio::test]
#[ignore = "needs PgBouncer; `make test-all` runs it"]
async fn replicas_migrate_and_work_behind_pgbouncer_in_transaction_mode() {
    let (postgres, store, receiver) = (Postgres::primary(), Workdir::with_files(&[]), Receiver::up());
    postgres.configure("default_transaction_isolation", "serializable").await;
    let (_pooler, address) = postgres.pooler().await;
    let (url, store_url) = (database_url(&address), format!("file://{}", store.path("batches").display()));
    let settings = [("DATABASE_URL", &*url), ("SLUICE_STORE_URL", &store_url), LOOPBACK_ALLOWED];
    let replicas = join_all([(); 3].map(|()| Server::start(&settings))).await;
    let feed = seed_feed(&replicas[0], "trades", &receiver).await;
    replicas[1].call("POST /v1/erasures", json!({"validation": feed.held, "reason": "Request 3"})).await.expect(201);
    assert_eq!(replicas[2].run_cli(&store, "audit verify").status, 0);
    // A lock that belongs to a session would stay with a pooled connection, and block every later start.
    Server::start(&settings).await.get("/readyz").await.expect(200);
    assert!(replicas.iter().all(|replica| !replica.log().contains(r#""ERROR""#)));
}
