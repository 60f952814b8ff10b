//! Creating, rotating, revoking and limiting API keys.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::file_server::FileServer;
use crate::support::replica::Replicas;
use crate::support::server::{ADMIN, Server, VALIDATIONS};

async fn status(server: &Server, key: &str) -> u16 {
    server.call_as(key, "GET /v1/contracts", "").await.status
}

#[tokio::test]
async fn the_first_key_and_a_revocation_hold_on_every_replica_at_once() {
    let (mut one, workdir) = (Server::start(&[]).await, Workdir::with_files(&[]));
    let other = Server::start(&[("DATABASE_URL", &one.database_url())]).await;
    assert_contains(&one.run_cli(&workdir, "keys add early --role reader").stderr, "--role admin");
    other.get("/v1/contracts").await.expect(200);
    one.key = Some(one.run_cli(&workdir, "keys add root --role admin").stdout.trim().to_owned());
    other.get("/v1/contracts").await.problem(401);

    let key = one.run_cli(&workdir, "keys add risk --role reader --contract fx-*").stdout.trim().to_owned();
    assert_eq!(status(&other, &key).await, 200);
    assert_contains(&one.run_cli(&workdir, "keys add risk --role owner").stderr, "rotate or revoke");
    let successor = one.run_cli(&workdir, "keys rotate risk --json").json()["key"].as_str().unwrap().to_owned();
    assert_eq!(one.run_cli(&workdir, "keys revoke risk").stdout.lines().count(), 2);
    assert_eq!((status(&other, &key).await, status(&other, &successor).await), (401, 401));
    assert_contains(&one.run_cli(&workdir, "keys").stdout, "risk: reader of fx-*; revoked");

    let stored: Vec<String> = sqlx::query_scalar("SELECT encode(record || secret_digest, 'escape') FROM api_keys")
        .fetch_all(&mut one.database().await)
        .await
        .unwrap();
    for text in [stored.concat(), one.log(), one.get("/v1/keys").await.text(), one.get("/v1/audit/export").await.text()]
    {
        assert!(!text.contains(&key[7..]), "{text}");
    }
    one.signal(Signal::SIGTERM);
    one.restart(&[]).await;
    assert_eq!(status(&one, "none").await, 401);
}

#[tokio::test]
async fn a_key_expires_and_overlaps_with_its_successor() {
    let mut replicas = Replicas::at("2030-01-01T00:00:00Z").await;
    replicas.server.key = Some(replicas.server.create_key(json!({"name": "root", "role": "admin"})).await);
    let server = &replicas.server;
    let old = server.call("POST /v1/keys", json!({"name": "risk", "role": "reader", "expires_at": "10 days"})).await;
    let rotation = format!("POST {}/rotate", old.location());
    let new = server.call(&rotation, json!({"overlap": "2 hours"})).await.expect(201);
    server.call(&rotation, "").await.problem(409);
    for (time, statuses) in [("01T01:59", (200, 200)), ("01T02:01", (401, 200)), ("11T00:01", (401, 401))] {
        replicas.advance_to(&format!("2030-01-{time}:00Z")).await;
        let [old, new] = [&old, &new].map(|reply| reply.json["key"].as_str().unwrap());
        assert_eq!((status(server, old).await, status(server, new).await), statuses, "{time}");
    }
    for (member, value) in [
        ("name", json!("admin")),
        ("contracts", json!([])),
        ("expires_at", json!("2020-01-01")),
        ("rate_limit", json!(0)),
    ] {
        let mut terms = json!({"name": "unfit", "role": "reader"});
        terms[member] = value;
        assert_contains(server.call("POST /v1/keys", terms).await.problem(400), member);
    }
}

#[tokio::test]
async fn each_key_has_its_own_rate_and_sources() {
    let file_server = FileServer::start().await;
    let server =
        Server::with_trades(&[ADMIN, ("SLUICE_RATE_LIMIT", "3"), ("SLUICE_SOURCES", &file_server.url_prefix())]).await;
    let usual = server.create_key(json!({"name": "usual", "role": "reader"})).await;
    let slow = server.create_key(json!({"name": "slow", "role": "reader", "rate_limit": 1})).await;
    for (key, rate) in [(&slow, 1), (&usual, 3)] {
        for _ in 0..rate {
            assert_eq!(status(&server, key).await, 200);
        }
        let refused = server.call_as(key, "GET /v1/contracts", "").await;
        assert_contains(refused.problem(429), &format!("{rate} requests a minute"));
        assert!((1..=60 / rate).contains(&refused.header("retry-after").parse().unwrap()));
    }

    let own = server
        .create_key(json!({"name": "own", "role": "producer", "sources": [file_server.url_prefix() + "own/"]}))
        .await;
    for (path, status) in [("own/a", 201), ("owner/a", 403), ("own/../a", 403)] {
        server
            .call_as(&own, &format!("POST {VALIDATIONS}/from-url"), json!({"url": file_server.url_prefix() + path}))
            .await
            .expect(status);
    }
}

#[tokio::test]
async fn a_rotated_key_is_no_second_approver_of_its_predecessor() {
    let server = Server::start(&[ADMIN]).await;
    server
        .post("/v1/contracts", format!("{}gate: {{second_approver: true}}", crate::support::server::TRADES))
        .await
        .expect(201);
    let held = server.upload("partition=1", crate::support::server::BAD).await.location();
    let first = server.call("POST /v1/keys", json!({"name": "one", "role": "owner"})).await;
    let rotated = server.call(&format!("POST {}/rotate", first.location()), "").await;
    let second = server.create_key(json!({"name": "two", "role": "owner"})).await;
    let release = async |key: &str| {
        server.call_as(key, &format!("POST {held}/decisions"), json!({"action": "release", "reason": "x"})).await
    };
    assert_eq!(release(first.json["key"].as_str().unwrap()).await.json["partition"]["status"], "held");
    release(rotated.json["key"].as_str().unwrap()).await.problem(409);
    assert_eq!(release(&second).await.json["partition"]["status"], "degraded");
}
