//! Other dialects, exports and the catalogue over HTTP.

use serde_json::json;

use crate::support::assert_contains;
use crate::support::server::Server;

const ODCS: &str = "\
apiVersion: v3.1.0
kind: DataContract
id: urn:shop/orders
version: 1.0.0
status: active
team: {name: Checkout}
schema:
  - {name: orders, properties: [{name: id, logicalType: integer, required: true}, {name: note}]}
  - name: lines
    properties:
      - {name: id, logicalType: integer, quality: [{id: few, metric: nullValues, mustBeLessThan: 5, tags: ['cost:low']}]}
      - {name: note, unique: true}
";
const SHOP: &str = "/v1/contracts/urn%3Ashop%2Forders";

#[tokio::test]
async fn a_contract_of_several_datasets_is_registered_run_and_exported() {
    let server = Server::start(&[]).await;
    let registered = server.post("/v1/contracts", ODCS).await.expect(201).json;
    assert_eq!((&registered["dialect"], &registered["owner"]), (&json!("odcs"), &json!("Checkout")));
    let version = server.get(&format!("{SHOP}/versions/1")).await.json;
    assert_eq!(
        (&version["datasets"][1]["name"], &version["governance"]["status"]),
        (&json!("lines"), &json!("active"))
    );

    let validate = async |query: &str| server.post(&format!("{SHOP}/validations{query}"), "id,note\n,a\n").await;
    assert_contains(validate("").await.problem(400), r#""orders", "lines""#);
    assert_eq!(validate("?dataset=lines").await.json["verdict"], "passed");
    let queued = validate("?dataset=orders&wait=0").await;
    let report = server.await_state(&queued.location(), "finished").await;
    assert_eq!((&report["verdict"], &report["contract"]["dataset"]), (&json!("failed"), &json!("orders")));

    let selection =
        server.get(&format!("{SHOP}/versions/latest/checks?dataset=lines&tag=cost:low&tag_match=any")).await.json;
    assert_eq!(
        (&selection["checks"][1]["id"], &selection["filtered_out"][0]["id"]),
        (&json!("few"), &json!("unique:note"))
    );

    let export = async |query: &str| server.get(&format!("{SHOP}/versions/latest/export?{query}")).await;
    assert_eq!(export("dialect=odcs").await.text(), ODCS);
    export("dialect=jsonschema").await.problem(400);
    let schema = export("dialect=jsonschema&dataset=orders").await;
    assert_eq!((schema.header("content-type"), &schema.json["required"]), ("application/json", &json!(["id"])));
    let report = export("dialect=pointblank&dataset=lines&report=true").await;
    assert_eq!(report.header("sluice-left-out"), report.json["left_out"].as_array().unwrap().len().to_string());
    assert_contains(&report.text(), r#""id":"unique:note""#);
}

#[tokio::test]
async fn a_format_without_names_takes_one_from_the_request() {
    let server = Server::start(&[]).await;
    let schema = r#"{"required": ["id"]}"#;
    assert_contains(&server.post("/v1/contracts?dialect=jsonschema", schema).await.expect(422).text(), "?name=");
    assert_eq!(server.post("/v1/lint?dialect=jsonschema", schema).await.json["valid"], true);
    assert_eq!(
        server.post("/v1/contracts?dialect=jsonschema&name=people", schema).await.expect(201).json["version"],
        "1"
    );
    assert_eq!(
        server.post("/v1/contracts/people/validations", "{\"id\": 1}\n{\"name\": 1}\n").await.json["rows"]["invalid"],
        1
    );
}

#[tokio::test]
async fn coercions_are_switched_per_run_and_rows_follow_the_switch() {
    let server = Server::start(&[]).await;
    server
        .post("/v1/contracts", "name: trades\nschema: {id: Int64}\ncolumns: {id: {coerce: coerce_to_integer}}")
        .await
        .expect(201);
    for (query, coerce, valid) in [("", true, "{\"id\":7}\n"), ("?coerce=false&wait=0", false, "")] {
        let route =
            server.post(&format!("/v1/contracts/trades/validations{query}"), r#"{"id": "7.9"}"#).await.location();
        assert_eq!(server.await_state(&route, "finished").await["gate"]["coerce"], coerce);
        assert_eq!(server.get(&format!("{route}/rows?kind=valid&format=ndjson")).await.expect(200).text(), valid);
    }
    let catalogue = server.get("/v1/checks").await.json;
    assert_eq!(catalogue["items"][0]["parameters"][0]["name"], "columns");
}
