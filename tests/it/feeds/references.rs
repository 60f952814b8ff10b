//! Keys that must be in another table.

use polars::prelude::*;
use polars_parquet::write::CompressionOptions;
use serde_json::json;

use super::{deliver, server_with};
use crate::support::command::Workdir;
use crate::support::formats::{gzip, parquet};
use crate::support::requests::{decide, list_items, pluck, put_reference, verdict_and_failures};
use crate::support::{assert_contains, files_under};

/// Validates on the command line, and returns the failing rows of the last check, or why it did not run.
fn validate_offline(contract: &str, batch: &str, (name, table): (&str, &[u8])) -> String {
    let workdir = Workdir::with_files(&[("c.yaml", contract), ("batch", batch)]);
    workdir.write("table", table);
    let report = workdir.run(&format!("validate c.yaml batch --json --reference {name}=table")).json();
    let check = report["checks"].as_array().unwrap().last().unwrap_or_else(|| panic!("{report}"));
    check["reason"]
        .as_str()
        .map_or_else(|| pluck(check["samples"].as_array().unwrap(), "/row").to_string(), str::to_owned)
}

#[test]
fn values_are_compared_exactly_whatever_the_references_format() {
    let stored = parquet(
        &[Series::new("k".into(), [7_i32, 8]), Series::new("x".into(), [1.5_f32, 0.1])],
        1,
        CompressionOptions::Snappy,
    );
    for (schema, step, batch, table, expected) in [
        ("{k: String}", "columns: k", "k\n007\n7\n\"\"\n", &b"k\n007\n"[..], "[2,3]"),
        ("null", "columns: k", "k\n7\n8\n", b"k\n007\n8\n", "[1]"),
        ("{k: Int64}", "columns: k", "k\n7\n9\n", &stored, "[2]"),
        ("{x: 'Decimal(9,3)'}", "columns: x", "x\n1.500\n0.1\n1.501\n", &stored, "[3]"),
        ("{k: Date}", "columns: k", "k\n2026-03-31\n2026-03-30\n", &gzip(b"K;name\n31.03.2026;a\n"), "[2]"),
        ("{k: Int64}", "columns: k, column: a.b", "k\n1\n2\n", br#"[{"a": {"b": 1}}]"#, "[2]"),
        ("null", "columns: 'k[]', column: k", "{\"k\": [1]}\n{\"k\": [1, 2]}", b"k\n1\n", "[2]"),
        ("{a: String, b: String}", "columns: [a, b]", "a,b\nx,yz\nxy,z\nx,z\nx,\n", b"a,b\nx,yz\nw,z\nx,\n", "[2,3,4]"),
        (
            "{a: String, b: String}",
            "columns: [a, b], column: [b, a], na_pass: true",
            "a,b\nx,y\ny,x\nq,\n",
            b"a,b\nx,y\n",
            "[1]",
        ),
        ("{k: String}", "columns: k", "k\na\n", b"key\na\n", "the reference `r` cannot be used: it has no column `k`"),
    ] {
        let contract = format!("name: t\nschema: {schema}\nsteps: [col_vals_in_reference: {{reference: r, {step}}}]");
        assert_eq!(validate_offline(&contract, batch, ("r", table)), expected, "{contract}");
    }
}

#[test]
fn foreign_keys_of_other_dialects_lower_to_a_reference_check() {
    let odcs = |relationships: &str| {
        format!(
            "apiVersion: v3.1.0\nkind: DataContract\nid: t\nversion: 1.0.0\nstatus: active\nschema:\n\
             - {{name: orders, id: o, properties: [{{name: id, id: i, physicalName: n}}, {{name: by{relationships}}}"
        )
    };
    let dbt = |column: &str| {
        format!(
            "version: 2\nmodels: [{{name: orders, config: {{contract: {{enforced: true}}}}, columns: [{{name: n, data_type: int}}, {{name: by, data_type: int, {column}}}]}}]"
        )
    };
    let frictionless = |reference: &str| {
        format!("fields: [{{name: n}}, {{name: by}}]\nforeignKeys: [{{fields: by, reference: {reference}}}]")
    };
    for (contract, name, expected) in [
        (odcs(", relationships: [{to: people.id}]}]"), "people", "[2]"),
        (odcs(", relationships: [{to: 'crm.yaml#/schema/people/properties/id'}]}]"), "people", "[2]"),
        (odcs("}], relationships: [{from: [orders.by, orders.id], to: [people.id, people.id]}]"), "people", "[1,2]"),
        (odcs(", relationships: [{to: schema/o/properties/i}]}]"), "unused", "[1]"),
        (dbt("data_tests: [relationships: {to: \"ref('people')\", field: id}]"), "people", "[2]"),
        (dbt("data_tests: [relationships: {to: \"source('crm', 'people')\", field: id}]"), "crm.people", "[2]"),
        (dbt("constraints: [{type: foreign_key, to: \"ref('people', v=2)\", to_columns: [id]}]"), "people.v2", "[2]"),
        (dbt("constraints: [{type: foreign_key, expression: \"{{ ref('orders') }} (n)\"}]"), "unused", "[1]"),
        (frictionless("{resource: people, fields: id}"), "people", "[2]"),
        (frictionless("{fields: n}"), "unused", "[1]"),
    ] {
        assert_eq!(validate_offline(&contract, "n,by\n1,9\n2,1\n3,\n", (name, b"id\n9\n")), expected, "{contract}");
    }
}

#[tokio::test]
async fn a_stored_reference_fails_closed_has_versions_and_is_indexed_once() {
    let server = server_with("steps: [col_vals_in_reference: {columns: id, reference: trades, id: known}]").await;
    let held = deliver(&server, "p", "id\na\n").await;
    assert_contains(&held.json["reasons"].to_string(), "there is no reference");
    // The contract's own accepted batch does not stand in for a reference of the same name.
    decide(&server, &held, "release").await.expect(201);
    assert_eq!(verdict_and_failures(&server.upload("", "id\na\n").await.json), "failed known");

    for (table, expected_error) in
        [("id\n\"a", "quote"), ("id,n\na,1\nb,1,2\nc,3\n", "1 of its 3 rows"), ("id\n", "no rows")]
    {
        assert_contains(put_reference(&server, "trades", table).await.problem(422), expected_error);
    }
    let first = put_reference(&server, "trades", "id,n\na,1\n").await.expect(201).json;
    assert_eq!(json!([first["version"], first["rows"], first["columns"]]), json!([1, 1, ["id", "n"]]));
    assert_eq!(put_reference(&server, "trades", "id,n\na,1\n").await.expect(200).json, first);
    assert_eq!(verdict_and_failures(&server.upload("", "id\na\n").await.json), "passed");

    // With the table itself wiped, only its index can answer.
    files_under(&server.data_folder().join("batches/references"), "")
        .iter()
        .for_each(|file| std::fs::write(file, "").unwrap());
    assert_eq!(verdict_and_failures(&server.upload("", "id\na\na\n").await.json), "passed");
    let second = parquet(&[Series::new("id".into(), ["b"])], 1, CompressionOptions::Snappy);
    put_reference(&server, "trades", second).await.expect(201);
    assert_eq!(
        [
            verdict_and_failures(&server.upload("", "id\na\n").await.json),
            verdict_and_failures(&server.upload("", "id\nb\n").await.json)
        ],
        ["failed known", "passed"]
    );
    assert_eq!(pluck(&list_items(&server, "/v1/references/trades/versions").await, "/version"), json!([2, 1]));
    assert_eq!(list_items(&server, "/v1/references").await, [server.get("/v1/references/trades").await.json]);
    server.get("/v1/references/absent").await.problem(404);
}

#[tokio::test]
async fn another_contracts_last_accepted_batch_is_a_reference_without_its_dropped_rows() {
    let server = server_with(
        "steps: [col_vals_in_reference: {columns: by, reference: {contract: people}, column: id, id: known}]",
    )
    .await;
    let people = "name: people\nschema: {id: String, age: Int64}\ngate: {on_error: skip}\nsteps: [row_count: {ge: 1}]";
    server.post("/v1/contracts", people).await.expect(201);
    let verdict = async |by: &str| verdict_and_failures(&server.upload("", format!("by\n{by}\n")).await.json);
    assert_eq!(verdict("ann").await, "failed known");
    let send = async |query: &str, rows: &str| {
        server.post(&format!("/v1/contracts/people/validations?{query}"), format!("id,age\n{rows}")).await
    };
    send("partition=1", "old,1\n").await.expect(201);
    let accepted = send("partition=2", "ann,1\ndropped,x\n").await.json;
    send("partition=3", "held,x\n").await.expect(201);
    send("", "loose,1\n").await.expect(201);
    for by in ["old", "dropped", "held", "loose"] {
        assert_eq!(verdict(by).await, "failed known", "{by}");
    }
    let report = server.upload("", "by\nann\n").await.json;
    assert_eq!(
        (verdict_and_failures(&report), &report["pinned"]["references"][0]["validation"]),
        ("passed".to_owned(), &accepted["id"])
    );
}
