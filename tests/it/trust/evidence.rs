//! The audit log, and how `sluice audit verify` detects changes to it.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::seeded_server;
use crate::support::assert_contains;
use crate::support::command::{Output, Workdir};
use crate::support::fixtures::SECRET_CELLS;
use crate::support::requests::{list_items, pluck, put_reference};
use crate::support::server::{ADMIN, GOOD, Server};

#[track_caller]
fn audit_finding(verified: &Output) -> (String, Value) {
    let problem = &verified.json()["finding"];
    assert_eq!(verified.status, 1, "{}", verified.stdout);
    (problem["flaw"].as_str().unwrap().to_owned(), problem["position"].clone())
}

#[tokio::test]
async fn every_change_to_the_database_is_found_with_its_log_position() {
    let (server, feed, _receiver) = seeded_server().await;
    let workdir = Workdir::with_files(&[]);
    server.create_key(json!({"name": "risk", "role": "reader"})).await;
    let mut entries = list_items(&server, "/v1/audit").await;
    entries.reverse();
    let kinds = "reference registration webhook lifecycle report report decision report waiver verification pipeline report pipeline_run key";
    assert_eq!(pluck(&entries, "/kind"), json!(kinds.split(' ').collect::<Vec<_>>()));
    assert_eq!(server.run_cli(&workdir, "audit verify").status, 0);
    assert!(sqlx::query("DELETE FROM audit_log").execute(&mut server.database().await).await.is_err());

    let swap = |table: &str, column: &str, old: &str, new: &str| {
        format!(
            "UPDATE {table} SET {column} = convert_to(replace(convert_from({column}, 'UTF8'), '{old}', '{new}'), 'UTF8')"
        )
    };
    let of_held = |statement: String| format!("{statement} WHERE id = '{}'", feed.held);
    let changes = [
        ("audit_log", swap("audit_log", "entry", "\"failed", "\"passed"), "altered", json!(6)),
        ("audit_log", "DELETE FROM audit_log WHERE position = 4".to_owned(), "missing", json!(4)),
        ("audit_log", "DELETE FROM audit_log WHERE position > 8".to_owned(), "missing", json!(9)),
        ("audit_log", "UPDATE audit_log SET position = 99 WHERE position = 5".to_owned(), "reordered", json!(5)),
        ("validations", of_held(swap("validations", "summary", "failed", "passed")), "altered", json!(8)),
        ("validations", of_held("UPDATE validations SET verdict = 'passed'".to_owned()), "altered", json!(8)),
        ("samples", swap("samples", "samples", "-7345", "7345"), "altered", json!(6)),
        ("samples", "DELETE FROM samples".to_owned(), "missing", json!(5)),
        ("deliveries", swap("deliveries", "delivery", "failed", "passed"), "altered", json!(6)),
        ("decisions", "DELETE FROM decisions".to_owned(), "missing", json!(7)),
        ("contract_versions", swap("contract_versions", "source", "value: 0", "value: 1"), "altered", json!(2)),
        ("waivers", swap("waivers", "waiver", "2099", "2199"), "altered", json!(9)),
        ("api_keys", swap("api_keys", "record", "reader", "admin"), "altered", json!(14)),
        ("verifications", swap("verifications", "record", "failed", "passed"), "altered", json!(10)),
        ("pipeline_versions", swap("pipeline_versions", "source", "target", "source"), "altered", json!(11)),
        ("pipeline_runs", swap("pipeline_runs", "record", "true", "false"), "altered", json!(13)),
        (
            "api_keys",
            "INSERT INTO api_keys SELECT gen_random_uuid(), name, 'x', record FROM api_keys".to_owned(),
            "unlogged",
            Value::Null,
        ),
    ];
    for (table, change, kind, position) in changes {
        let unguarded = "SET session_replication_role = replica";
        server.sql(&format!("{unguarded}; CREATE TABLE saved AS TABLE {table}; {change}")).await;
        assert_eq!(
            audit_finding(&server.run_cli(&workdir, "audit verify --json")),
            (kind.to_owned(), position),
            "{change}"
        );
        let columns = sqlx::query_scalar::<_, String>(
            "SELECT string_agg(quote_ident(column_name), ',') FROM information_schema.columns
             WHERE table_name = $1 AND is_generated = 'NEVER'",
        );
        let columns = columns.bind(table).fetch_one(&mut server.database().await).await.unwrap();
        let put_back = format!("INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM saved");
        server.sql(&format!("{unguarded}; DELETE FROM {table}; {put_back}; DROP TABLE saved")).await;
    }
    assert_eq!(server.run_cli(&workdir, "audit verify").status, 0);
}

#[tokio::test]
async fn an_unsigned_event_cannot_cover_up_a_change() {
    let (server, workdir) = (Server::start(&[ADMIN]).await, Workdir::with_files(&[]));
    server.create_key(json!({"name": "risk", "role": "reader"})).await;
    let export = server.run_cli(&workdir, "audit export").stdout.replace("\"records\":1", "\"records\":2");
    let unsigned = export.lines().nth(1).unwrap().replacen('{', "{\"unsealed\":true,", 1);

    workdir.write("log", format!("{export}{unsigned}\n"));
    let sound = workdir.run("audit verify log --json").json();
    assert_eq!(json!([sound["verified"], sound["entries"], sound["unsealed"]]), json!([true, 1, 1]));

    let (entry, documents) = export.split_once("\"documents\"").unwrap();
    workdir.write("log", format!("{entry}\"documents\"{}{unsigned}\n", documents.replace("reader", "admin")));
    let forged = workdir.run("audit verify log --json");
    assert_eq!(audit_finding(&forged), ("altered".to_owned(), json!(1)));
    assert_contains(&forged.stdout, "not signed yet");
}

#[tokio::test]
async fn a_saved_checkpoint_detects_a_truncated_or_rebuilt_log() {
    let (settings, workdir) = ([ADMIN, ("SLUICE_AUDIT_KEY", "known to the forger")], Workdir::with_files(&[]));
    let (server, forger) = (Server::with_trades(&settings).await, Server::with_trades(&settings).await);
    server.upload("", GOOD).await.expect(201);
    workdir.write("kept", server.run_cli(&workdir, "audit checkpoint").stdout.replace('\n', "\r\n"));
    server.upload("", GOOD).await.expect(201);
    let verify = |server: &Server| server.run_cli(&workdir, "audit verify --checkpoint kept --json");
    assert_eq!(verify(&server).json()["entries"], 3);
    assert_eq!(audit_finding(&verify(&forger)), ("missing".to_owned(), json!(2)));
    forger.upload("", GOOD).await.expect(201);
    assert_eq!(audit_finding(&verify(&forger)).0, "altered");
    assert_eq!(audit_finding(&verify(&Server::with_trades(&[]).await)).0, "untrusted");
}

#[tokio::test]
async fn a_new_signing_key_carries_the_log_on_once_the_old_one_is_named() {
    let (mut server, workdir) = (Server::with_trades(&[("SLUICE_AUDIT_KEY", "old")]).await, Workdir::with_files(&[]));
    let old = server.get("/v1/audit/checkpoint").await.json["keys"][0].as_str().unwrap().to_owned();
    server.signal(Signal::SIGTERM);
    server.restart(&[("SLUICE_AUDIT_KEY", "new"), ("SLUICE_RETIRED_AUDIT_KEYS", &old)]).await;
    server.upload("", GOOD).await.expect(201);
    assert_eq!(server.run_cli(&workdir, "audit verify --json").json()["verified"], true);
    assert_eq!(
        audit_finding(&server.run_cli(&workdir, &format!("audit verify --json --public-key {old}"))).0,
        "untrusted"
    );
}

#[tokio::test]
async fn an_export_without_dates_omits_no_old_day() {
    let (server, workdir) = (Server::with_trades(&[]).await, Workdir::with_files(&[]));
    server.upload("partition=2013-01-02", GOOD).await.expect(201);
    workdir.write("export", server.run_cli(&workdir, "audit export trades").stdout);
    assert_contains(&workdir.run("audit verify export").stdout, "trades, 2013-01-02 to ");
    let too_long = server.get("/v1/audit/export?contract=trades&from=1813-01-02").await;
    assert_contains(too_long.problem(400), "at most 100 years");
}

#[tokio::test]
async fn one_export_shows_offline_how_a_feed_fared_on_each_day() {
    let (server, feed, receiver) = seeded_server().await;
    let workdir = Workdir::with_files(&[]);
    workdir.write("kept", server.run_cli(&workdir, "audit checkpoint").stdout);
    crate::support::fixtures::seed_feed(&server, "other", &receiver).await;
    let export =
        server.run_cli(&workdir, "audit export trades --from 2026-03-02 --to 2026-03-05 --checkpoint kept").stdout;
    let whole = server.run_cli(&workdir, "audit export").stdout;
    workdir.write("so-far", server.run_cli(&workdir, "audit export trades --to 2026-03-09").stdout);
    drop(server);
    let so_far = workdir.run("audit verify so-far").stdout;
    assert_contains(&so_far, "trades, 2026-03-02 to 2026-03-09");
    assert_contains(&so_far, "2026-03-06  no delivery, up to and including 2026-03-09");
    let verify = |text: &str| workdir.pipe(text.as_bytes(), "audit verify /dev/stdin --checkpoint kept --json");

    let shown = verify(&export).json();
    assert_eq!(shown["verified"], true, "{shown}");
    assert_eq!(
        pluck(shown["feed"]["days"].as_array().unwrap(), "/status"),
        json!(["clear", "degraded", "missing", "held"])
    );
    assert_eq!(shown["feed"]["days_without_delivery"], json!(["2026-03-04"]));
    let digest = sluice_contract::model::digest_of(crate::support::fixtures::CLEAN.as_bytes());
    for wanted in [
        "no_silent_restatement: {key: id",
        &feed.passed,
        &digest,
        "trades-venues",
        "The desk has looked at it.",
        "A new venue.",
    ] {
        assert_contains(&export, wanted);
    }
    assert!(!export.contains("other-desk") && SECRET_CELLS.iter().all(|cell| !whole.contains(cell)));

    for bundle in [&export, &whole] {
        let lines: Vec<_> = bundle.lines().collect();
        assert_eq!(verify(&format!("\u{feff}{}\r\n", lines.join("\r\n"))).status, 0);
        let held = lines.iter().rposition(|line| line.contains(&feed.held)).unwrap();
        let (mut without, mut swapped) = (lines.clone(), lines.clone());
        without.remove(held);
        swapped.swap(held, held - 1);
        assert_eq!(audit_finding(&verify(&without.join("\n"))).0, "missing");
        assert_eq!(audit_finding(&verify(&swapped.join("\n"))).0, "reordered");
        assert_eq!(audit_finding(&verify(&bundle.replace("\"failed\"", "\"passed\""))).0, "altered");
    }
    assert_eq!(audit_finding(&verify(&export.replacen("\"held\"", "\"clear\"", 1))).0, "altered");
    assert_eq!(verify("id,price\n").status, 2);
}

#[tokio::test]
async fn a_stored_batch_is_revalidated_with_its_original_state() {
    let (server, feed, _receiver) = seeded_server().await;
    let workdir = Workdir::with_files(&[]);
    put_reference(&server, "trades-venues", "venue\nXNYS\n").await.expect(201);
    for id in [&feed.passed, &feed.released, &feed.held] {
        assert_contains(&server.run_cli(&workdir, &format!("audit rerun {id}")).stdout, "matches its report");
    }
    server.sql("SET session_replication_role = replica; UPDATE validations SET summary = convert_to(replace(convert_from(summary, 'UTF8'), '\"failed\",', '\"passed\",'), 'UTF8')").await;
    let differing = server.run_cli(&workdir, &format!("audit rerun {}", feed.held));
    assert_eq!(differing.status, 1);
    assert_contains(&differing.stdout, "the verdict: was passed; is failed");
}
