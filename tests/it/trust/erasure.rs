//! Erasure, retention and legal holds.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::seeded_server;
use crate::support::command::Workdir;
use crate::support::files_under;
use crate::support::fixtures::{BROKEN, SECRET_CELLS};
use crate::support::requests::{list_items, pluck, put_reference};
use crate::support::server::{ADMIN, Reply, Server, eventually};

/// Lists the database tables and the files that contain `text`.
pub async fn locations_containing(server: &Server, text: &str) -> Vec<String> {
    let (mut database, mut locations) = (server.database().await, Vec::new());
    let tables = sqlx::query_scalar::<_, String>("SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'");
    for table in tables.fetch_all(&mut database).await.unwrap() {
        let search =
            format!("SELECT EXISTS (SELECT FROM {table} t WHERE strpos(t::text, $1) > 0 OR strpos(t::text, $2) > 0)");
        if sqlx::query_scalar(sqlx::AssertSqlSafe(search))
            .bind(text)
            .bind(hex::encode(text))
            .fetch_one(&mut database)
            .await
            .unwrap()
        {
            locations.push(table);
        }
    }
    let files = ["batches", "cache", "spool"]
        .into_iter()
        .flat_map(|folder| files_under(&server.data_folder().join(folder), ""));
    let holds =
        |file: &std::path::PathBuf| String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).contains(text);
    locations
        .extend(files.chain([server.folder.path().join("log")]).filter(holds).map(|file| file.display().to_string()));
    locations
}

pub async fn erase(server: &Server, mut request: Value) -> Reply {
    request["reason"] = json!("Request 12");
    server.call("POST /v1/erasures", request).await
}

async fn report(server: &Server, id: &str) -> Value {
    server.get(&format!("/v1/validations/{id}")).await.json
}

#[tokio::test]
async fn a_subject_is_erased_everywhere_and_the_counts_and_the_log_stay() {
    let (server, feed, _receiver) = seeded_server().await;
    let subject = SECRET_CELLS[0];
    // The subject also appears in an unsampled row of a queued batch, in an unreadable batch, and in a reference.
    let unsampled = server.upload("samples=0&wait=0&on_error=skip", BROKEN).await.location();
    server.await_state(&unsampled, "finished").await;
    server.upload("", format!("id,price\n\"{subject}")).await.problem(422);
    put_reference(&server, "people", format!("mail\n{subject}\n")).await.expect(201);
    let (before, locations) = (report(&server, &feed.held).await, locations_containing(&server, subject).await);
    assert!(!locations.is_empty());
    let rehearsed = erase(&server, json!({"value": subject, "dry_run": true})).await.expect(200).json;
    assert_eq!(
        (&rehearsed["exempt"][0]["subject"], locations_containing(&server, subject).await),
        (&json!("people/1"), locations)
    );

    put_reference(&server, "people", "mail\nnobody\n").await.expect(201);
    let erased = erase(&server, json!({"value": subject.to_uppercase()})).await.expect(201).json;
    assert_eq!((erased["validations"].as_array().unwrap().len(), &erased["references"]), (4, &json!(["people/1"])));
    assert_eq!(locations_containing(&server, subject).await, [""; 0]);

    let after = report(&server, &feed.held).await;
    let failed = |report: &Value| pluck(report["checks"].as_array().unwrap(), "/failed");
    assert_eq!((&after["rows"], &after["batch"], failed(&after)), (&before["rows"], &before["batch"], failed(&before)));
    assert!(after["erased_at"].is_string() && after["checks"][1]["samples"] == json!([]), "{after}");
    server.get(&format!("{unsampled}/rows")).await.problem(410);
    server.get(&format!("/v1/validations/{}/rows?kind=valid", feed.passed)).await.expect(200);
    assert_eq!(list_items(&server, "/v1/contracts/trades/values?column=price&key=a").await[0]["value"], "1.5");
    assert_eq!(server.run_cli(&Workdir::with_files(&[]), "audit verify").status, 0);
    assert_eq!(
        list_items(&server, "/v1/audit?kind=erasure&contract=trades").await[0]["details"]["reason"],
        "Request 12"
    );
}

#[tokio::test]
async fn a_legal_hold_blocks_erasure_until_it_is_lifted() {
    let (server, feed, _receiver) = seeded_server().await;
    let hold = server
        .call("POST /v1/legal-holds", json!({"validation": feed.held, "reason": "Case 4"}))
        .await
        .expect(201)
        .json;
    erase(&server, json!({"validation": feed.held})).await.problem(409);
    let partly = erase(&server, json!({"value": SECRET_CELLS[1]})).await.expect(201).json;
    assert_eq!((&partly["validations"], &partly["exempt"][0]["subject"]), (&json!([feed.released]), &json!(feed.held)));
    server.get(&format!("/v1/validations/{}/dead-letters", feed.held)).await.expect(200);

    server.call(&format!("DELETE /v1/legal-holds/{}", hold["id"].as_str().unwrap()), "").await.expect(200);
    erase(&server, json!({"validation": feed.held})).await.expect(201);
    assert_eq!(locations_containing(&server, SECRET_CELLS[1]).await, [""; 0]);
    assert_eq!(server.run_cli(&Workdir::with_files(&[]), "audit verify").status, 0);
}

#[tokio::test]
async fn retention_spares_held_batches_and_legal_holds() {
    let (mut server, feed, _receiver) = seeded_server().await;
    let disputed = server.upload("", BROKEN).await.json["id"].as_str().unwrap().to_owned();
    server.call("POST /v1/legal-holds", json!({"validation": disputed, "reason": "Case 4"})).await.expect(201);
    server.signal(Signal::SIGTERM);
    server
        .restart(&[
            ADMIN,
            ("SLUICE_KEEP_BATCHES_DAYS", "0"),
            ("SLUICE_KEEP_SAMPLES_DAYS", "0"),
            ("SLUICE_KEEP_DEAD_LETTERS_DAYS", "0"),
        ])
        .await;
    let kept = async |id: &str| {
        let has = async |part| server.get(&format!("/v1/validations/{id}/{part}")).await.status == 200;
        [has("rows").await, has("dead-letters").await, report(&server, id).await["checks"][1]["samples"] != json!([])]
    };
    eventually(async || (kept(&feed.released).await == [false; 3]).then_some(())).await;
    assert_eq!((kept(&feed.held).await, kept(&disputed).await), ([true; 3], [true; 3]));
    assert_eq!(report(&server, &feed.released).await["rows"]["invalid"], 1);
    assert_eq!(server.run_cli(&Workdir::with_files(&[]), "audit verify").status, 0);
}

#[tokio::test]
async fn a_value_is_found_outside_the_table_too() {
    use crate::support::formats::workbook;
    let (server, subject) = (Server::with_trades(&[]).await, "Ada & Co");
    let workbook_with = |change: fn(&mut rust_xlsxwriter::Worksheet)| {
        let mut workbook = rust_xlsxwriter::Workbook::new();
        workbook.add_worksheet().write_row_matrix(0, 0, [["id", "price"], ["a", "1"]]).unwrap();
        change(workbook.add_worksheet());
        workbook.save_to_buffer().unwrap()
    };
    let holding = [
        format!("Prepared for {subject}\n\nid,price\na,1\n").into_bytes(),
        workbook(&[("Trades", &format!("For {subject}\n\nid|price\na|1"))]),
        workbook_with(|sheet| _ = sheet.set_hidden(true).write(3, 3, "Ada & Co").unwrap()),
        workbook_with(|sheet| _ = sheet.insert_note(0, 0, &rust_xlsxwriter::Note::new("Ask Ada & Co")).unwrap()),
    ];
    let mut ids = Vec::new();
    for batch in holding.into_iter().chain([workbook_with(|sheet| _ = sheet.write(0, 0, "Ada & Company").unwrap())]) {
        let report = server.upload("", batch).await.expect(201).json;
        assert_eq!(report["verdict"], "passed");
        ids.push(report["id"].clone());
    }
    assert_eq!(erase(&server, json!({"value": subject})).await.json["validations"], json!(ids[..4]));
}
