//! A file without its header has cell values where the headings belong, so unknown headings are protected like cells.

use polars::prelude::{NamedFrom, Series};
use serde_json::json;

use super::erasure::{erase, locations_containing};
use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::formats::plain_parquet;
use crate::support::receiver::{LOOPBACK_ALLOWED, Receiver};
use crate::support::requests::put_reference;
use crate::support::server::{ADMIN, Server};

const SUBJECT: &str = "ada@example.org";
const CONTRACT: &str = "\
name: trades
schema: {mail: String, price: Float64}
steps:
  - rows_complete: {}
  - col_vals_not_null: {columns: ada@example.com}
";

/// Returns batches in which the subject is read as a column's name.
fn batches() -> Vec<Vec<u8>> {
    vec![
        format!("{SUBJECT},1\nbob@example.org,\n").into(),
        format!("mail,price,{SUBJECT}\na,1,\"1,5\"\nb,2,\"2,5\"\n").into(),
        format!("{SUBJECT},{SUBJECT}\na,b\n").into(),
        format!("{{\"{SUBJECT}\": NaN}}\n{{\"{SUBJECT}\": 1, \"{SUBJECT}\": 2}}\n").into(),
        plain_parquet(&[Series::new(SUBJECT.into(), [None, Some(1_i64)])]),
    ]
}

#[tokio::test]
async fn an_unknown_heading_is_withheld_and_erased_like_any_cell() {
    let (server, receiver) = (Server::start(&[ADMIN, LOOPBACK_ALLOWED]).await, Receiver::up());
    server.post("/v1/contracts", CONTRACT).await.expect(201);
    receiver.subscribe(&server, json!({})).await;
    let reader = server.create_key(json!({"name": "risk", "role": "reader"})).await;
    let mut routes = Vec::new();
    for (day, batch) in batches().into_iter().enumerate() {
        routes.push(server.upload(&format!("partition={day}"), batch).await.location());
    }
    for table in [format!("{SUBJECT}\nbob\n"), "mail\nbob\n".to_owned()] {
        put_reference(&server, "people", table).await.expect(201);
    }
    let own = server.get(&routes[0]).await.json;
    assert_eq!((&own["columns"], &own["unknown_columns"]), (&json!([SUBJECT, "1"]), &json!([1, 2])));
    assert_contains(&own["checks"][0]["reason"].to_string(), SUBJECT);
    assert_contains(&own["reasons"].to_string(), "`#1`");

    let mut withheld = server.get("/v1/audit/export").await.expect(200).text();
    for route in routes.iter().map(String::as_str).chain(["/v1/validations", "/v1/holds"]) {
        withheld += &server.call_as(&reader, &format!("GET {route}"), "").await.expect(200).text();
    }
    assert!(!withheld.contains(SUBJECT), "{withheld}");

    assert!(!locations_containing(&server, SUBJECT).await.is_empty());
    erase(&server, json!({"value": SUBJECT})).await.expect(201);
    assert_eq!(locations_containing(&server, SUBJECT).await, [""; 0]);
    assert_eq!(server.get(&routes[0]).await.json["columns"], json!(["#1", "#2"]));
    assert_eq!(server.run_cli(&Workdir::with_files(&[]), "audit verify").status, 0);
}

#[test]
fn while_a_sensitive_column_is_missing_unknown_columns_are_masked() {
    let workdir = Workdir::with_files(&[("c.yaml", &format!("{CONTRACT}columns: {{mail: {{sensitive: true}}}}"))]);
    let [headerless, with_mail, ..] = &batches()[..] else { unreachable!() };
    for flag in ["--json", "--samples=5"] {
        let output = workdir.pipe(headerless, &format!("validate c.yaml - {flag}"));
        assert!(output.status == 1 && !output.stdout.contains("example.org"), "{}", output.stdout);
    }
    assert_eq!(workdir.pipe(with_mail, "validate c.yaml - --json").json()["columns"][2], SUBJECT);

    workdir.write("parts/a.csv", headerless);
    workdir.write("parts/b.csv", "bob@example.org,2\n");
    let output = workdir.run("validate c.yaml parts --json");
    assert!(output.status == 3 && !output.stdout.contains("example.org"), "{}", output.stdout);
}
