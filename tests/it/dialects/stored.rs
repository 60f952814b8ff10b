//! Contracts and pipelines that an earlier release stored still open, even if today's lint refuses them.

use nix::sys::signal::Signal;
use serde_json::json;
use sluice_contract::dialect::{Identity, open_stored_contract};
use sluice_contract::model::{Dialect, Plan, Scope};
use sluice_contract::report::{Status, Verdict};
use sluice_engine::input::Label;

use crate::support::assert_contains;
use crate::support::engine::{lint, settings, validate_with};
use crate::support::server::{BAD, GOOD, Server, TRADES};

#[test]
fn a_rule_that_lint_refuses_is_not_evaluated_and_the_others_run() {
    let odcs = "apiVersion: v3.1.0\nkind: DataContract\nid: t\nversion: 1.0.0\nstatus: active\nschema: [{name: t, properties: [
        {name: id, logicalType: string, logicalTypeOptions: {minLength: many}},
        {name: price, logicalType: number, logicalTypeOptions: {minimum: 0}}]}]";
    for (dialect, text) in [
        (Dialect::Native, &*format!("{TRADES}  - no_such_step: {{}}\n")),
        (Dialect::Native, &format!("{TRADES}  - col_vals_regex: {{columns: id, pattern: '('}}\n")),
        (Dialect::Odcs, odcs),
        (
            Dialect::Frictionless,
            "fields: [{name: id, constraints: {requird: true}}, {name: price, type: number, constraints: {minimum: 0}}]",
        ),
    ] {
        assert!(lint(text).value.is_none(), "{text}");
        let contract = open_stored_contract(text.as_bytes(), Identity::known(dialect, "t", Some("1.0.0")));
        let plan = Plan::new(contract.into(), Vec::new(), Scope::default()).unwrap();
        let [good, bad] = [GOOD, BAD].map(|batch| validate_with(&plan, batch.as_bytes(), Label::Csv, &settings()));
        assert_eq!((good.verdict, good.rows.invalid, bad.rows.invalid), (Verdict::Failed, 0, 1), "{text}");
        assert!(good.findings.checks.iter().any(|check| check.status == Status::NotEvaluated), "{text}");
    }
}

/// Replaces the source stored in `table`, as an earlier release could have left it, and restarts the server.
async fn replace_stored(server: &mut Server, table: &str, text: &str) {
    let source = hex::encode(text);
    server
        .sql(&format!("ALTER TABLE {table} DISABLE TRIGGER immutable; UPDATE {table} SET source = '\\x{source}'"))
        .await;
    server.signal(Signal::SIGTERM);
    server.restart(&[]).await;
}

#[tokio::test]
async fn a_text_that_no_longer_parses_fails_every_batch_and_takes_a_successor() {
    let mut server = Server::with_trades(&[]).await;
    replace_stored(&mut server, "contract_versions", "name: [").await;
    server.get("/v1/contracts/trades/versions/1.0.0").await.expect(200);
    let report = server.upload("", GOOD).await.expect(201).json;
    assert_eq!(
        json!([report["verdict"], report["score"], report["checks"][0]["status"]]),
        json!(["failed", null, "not_evaluated"])
    );
    server.post("/v1/contracts", TRADES.replace("1.0.0", "2.0.0")).await.expect(201);
    assert_eq!(server.upload("", GOOD).await.json["verdict"], "passed");
}

#[tokio::test]
async fn a_stored_pipeline_that_lint_refuses_opens_and_releases_nothing() {
    let (mut server, pipeline) =
        (Server::with_trades(&[]).await, "source: trades\ntarget: trades\ntransform: SELECT * FROM source\n");
    let refused = format!("{pipeline}quality_checks: [{{type: expression}}]");
    server.post("/v1/pipelines", refused.clone()).await.problem(422);
    server.post("/v1/pipelines", pipeline).await.expect(201);
    replace_stored(&mut server, "pipeline_versions", &refused).await;

    server.get("/v1/pipelines/trades").await.expect(200);
    let run = server.post("/v1/pipelines/trades/runs", GOOD).await.expect(201).json;
    assert_eq!(json!([run["passed"], run["output"], run["sources"][0]["verdict"]]), json!([false, null, "passed"]));
    assert_contains(&run["reasons"].to_string(), "not evaluated");
    server.post("/v1/pipelines", pipeline.replace("* ", "id, price ")).await.expect(201);
    assert_eq!(server.post("/v1/pipelines/trades/runs", GOOD).await.json["passed"], true);
}
