//! Pipelines, over HTTP and offline.

use nix::sys::signal::Signal;
use reqwest::Method;
use reqwest::multipart::Form;
use serde_json::{Value, json};

use crate::support::command::Workdir;
use crate::support::engine::parse_ndjson;
use crate::support::requests::{list_items, verdict_and_failures};
use crate::support::server::{ADMIN, BAD, GOOD, Reply, Server, TRADES};
use crate::support::{assert_contains, files_under, project_file};

async fn run(server: &Server, route: &str, parts: &[(&'static str, &str)]) -> Reply {
    let form = parts.iter().fold(Form::new(), |form, (name, text)| form.text(*name, (*text).to_owned()));
    Reply::send(server.request(Method::POST, &format!("/v1/pipelines/{route}")).multipart(form)).await
}

fn stages(run: &Value) -> Value {
    json!([run["passed"], run["failed"], run["skipped"], run["output"]["rows"]])
}

#[tokio::test]
async fn raw_orders_become_checked_parquet_with_the_bad_rows_quarantined() {
    let [pipeline, orders, customers] =
        ["orders.yaml", "orders.csv", "customers.csv"].map(|file| project_file(&format!("examples/pipeline/{file}")));
    let workdir = Workdir::with_files(&[
        ("p.yaml", &pipeline),
        ("any.yaml", "name: any\nsteps: [rows_distinct: {}]"),
        ("lake/.keep", ""),
    ]);
    let lake = format!("file://{}", workdir.path("lake").display());
    let server = Server::start(&[("SLUICE_SINKS", &lake)]).await;
    for status in [201, 200] {
        server.post("/v1/pipelines", pipeline.clone()).await.expect(status);
    }
    let offline =
        "pipeline p.yaml orders=orders.csv customers=customers.csv --out out.parquet --dead-letters dead --json";
    let cases = [
        (orders.clone(), customers.replace("2,US\n", ""), json!([false, ["target"], [], null])),
        (orders.clone(), customers.replace("2,US", "2,"), json!([false, ["target"], [], null])),
        (orders.replace("O-2", "O-1"), customers.clone(), json!([false, ["target"], [], null])),
        (orders.clone(), format!("{customers}1,DE\n"), json!([false, ["customers"], ["transform", "target"], null])),
        (orders.clone(), customers.clone(), json!([true, [], [], 3])),
    ];
    let mut last = Value::Null;
    for (orders, customers, expected) in cases {
        assert!(!workdir.path("out.parquet").exists() && files_under(&workdir.path("lake"), ".parquet").is_empty());
        workdir.write("orders.csv", &orders);
        workdir.write("customers.csv", &customers);
        let served = run(
            &server,
            &format!("daily-orders/runs?output={lake}"),
            &[("orders", &orders), ("customers", &customers)],
        )
        .await
        .expect(201);
        let local = workdir.run(offline);
        assert_eq!(
            (stages(&served.json), stages(&local.json())),
            (expected.clone(), expected.clone()),
            "{}",
            served.json
        );
        let statuses = if expected[0] == true { (0, 200) } else { (1, 409) };
        assert_eq!((local.status, server.get(&format!("{}/output", served.location())).await.status), statuses);
        last = served.json;
    }

    let written = files_under(&workdir.path("lake"), ".parquet");
    assert_eq!(std::fs::read(&written[0]).unwrap(), std::fs::read(workdir.path("out.parquet")).unwrap());
    workdir.run("validate any.yaml out.parquet --valid-out out.csv");
    assert_eq!(
        std::fs::read_to_string(workdir.path("out.csv")).unwrap().replace('\r', ""),
        "order_id,country,amount,currency\nO-1,FR,19.90,EUR\nO-2,US,250.00,USD\nO-5,NO,7.25,EUR\n"
    );
    let source = format!("/v1/validations/{}", last["sources"][0]["validation"].as_str().unwrap());
    for letters in [
        server.get(&format!("{source}/dead-letters")).await.text(),
        std::fs::read_to_string(workdir.path("dead/orders.ndjson")).unwrap(),
    ] {
        assert_eq!(
            parse_ndjson(&letters).iter().map(|letter| letter["record"]["order_id"].clone()).collect::<Value>(),
            json!(["O-3", "O-4"])
        );
    }
    assert_eq!(server.get(&source).await.json["label"], "Orders for finance [orders]");
    run(&server, "daily-orders/runs?output=file:///tmp", &[("orders", &orders), ("customers", &customers)])
        .await
        .problem(403);
    run(&server, "daily-orders/runs", &[("orders", &orders)]).await.problem(400);
}

const POINTBLANK: &str = "
pipeline: {thresholds: {critical: 0.9}}
source:
  name: raw
  on_violation: warn
  schema: {id: String, price: Float64}
  steps: [col_vals_gt: {columns: price, value: 0}, col_vals_not_in_set: {columns: id, set: [NO, '1.10']}]
  thresholds: {error: 1}
target: {name: trades, version: '1'}
";

#[tokio::test]
async fn without_a_transform_the_caller_sends_both_sides() {
    let server = Server::with_trades(&[]).await;
    server.post("/v1/pipelines", POINTBLANK).await.expect(201);
    let started = server.post("/v1/pipelines/trades/runs?enforce=true", GOOD).await.expect(201);
    assert_eq!(started.json["state"], "waiting");
    let target = format!("{}/target?enforce=true", started.location());
    assert_eq!(stages(&server.post(&target, GOOD).await.expect(201).json), json!([true, [], [], 2]));
    server.post(&target, BAD).await.problem(409);

    // One failing row stops the run, though the pipeline's thresholds take precedence and are not reached.
    for source in [BAD, "id,price\nNO,1\na,1\n", "id,price\n1.10,1\na,1\n"] {
        let stopped = run(&server, "trades/runs?enforce=true", &[("source", source), ("target", GOOD)]).await;
        stopped.problem(422);
        assert_eq!(
            (stages(&stopped.json["run"]), &stopped.json["run"]["sources"][0]["verdict"]),
            (json!([false, ["source"], ["target"], null]), &json!("passed"))
        );
    }
    server
        .post("/v1/pipelines", POINTBLANK.replace("{thresholds", "{short_circuit: false, thresholds"))
        .await
        .expect(201);
    let warned = run(&server, "trades/runs?enforce=true", &[("source", BAD), ("target", GOOD)]).await.expect(201).json;
    assert_eq!((stages(&warned), warned["warnings"].as_array().unwrap().len()), (json!([false, ["source"], [], 2]), 1));
    run(&server, "trades/runs?enforce=true", &[("source", GOOD), ("target", BAD)]).await.problem(422);
}

fn with_transform(transform: &str) -> String {
    format!("source: trades\ntransform: \"{transform}\"\ntarget: {{name: counts, schema: {{id: String, n: Int64}}}}")
}

#[tokio::test]
async fn a_transform_that_reads_other_data_or_cannot_fit_its_target_is_refused() {
    let server = Server::with_trades(&[]).await;
    let sensitive = "source: {name: s, schema: {id: String}, columns: {id: {sensitive: true}}}";
    let refusals = [
        (with_transform("SELECT * FROM read_csv('/etc/passwd')"), "can only read its sources"),
        (with_transform("SELECT id FROM source WHERE id IN (SELECT a FROM other)"), "can only read its sources"),
        (with_transform("SELECT 1 FROM source; DROP TABLE source"), "after its end"),
        (with_transform("SELECT id FROM source"), "`n` is missing"),
        (with_transform("SELECT id, price AS n FROM trades"), "`n` is Float64, not Int64"),
        (with_transform("SELECT id, cost AS n FROM trades"), "cost"),
        (
            with_transform("SELECT upper(id) AS id, count(*) AS n FROM source GROUP BY 1")
                .replace("source: trades", sensitive),
            "sensitive column",
        ),
        (
            with_transform("SELECT 'x' AS id, count(*) AS n FROM source UNION ALL SELECT * RENAME (m AS n) FROM (SELECT id, count(*) AS m FROM source GROUP BY id) AS t")
                .replace("source: trades", sensitive),
            "sensitive column",
        ),
        ("source: trades\ntarget: trades\nquality_checks: [{type: expression}]".to_owned(), "must be one of"),
        ("pipeline: {label: empty}".to_owned(), "needs a `source` or a `target`"),
    ];
    for (pipeline, cause) in refusals {
        assert_contains(server.post("/v1/pipelines", pipeline).await.problem(422), cause);
    }
    assert_eq!(list_items(&server, "/v1/contracts").await.len(), 1);
}

#[tokio::test]
async fn a_run_respects_its_contracts_sensitive_columns_and_key_scopes() {
    let server = Server::start(&[ADMIN]).await;
    let people =
        |version: &str, rest: &str| format!("name: people\nversion: {version}\nschema: {{id: String}}\n{rest}");
    server.post("/v1/contracts", people("1.0.0", "")).await.expect(201);
    let counting = with_transform("SELECT id, count(*) AS n FROM source GROUP BY id").replace("trades", "people");
    server.post("/v1/pipelines", counting).await.expect(201);
    let ran = server.post("/v1/pipelines/counts/runs", "id\na\n").await.expect(201);

    for (contracts, statuses, listed) in
        [(json!(["counts"]), [404, 403, 403], 0), (json!(["counts", "people"]), [200; 3], 1)]
    {
        let key = server
            .create_key(json!({"name": format!("sees-{listed}"), "role": "reader", "contracts": contracts}))
            .await;
        for (route, status) in
            [&ran.location(), "/v1/pipelines/counts", "/v1/pipelines/counts/runs"].iter().zip(statuses)
        {
            server.call_as(&key, &format!("GET {route}"), "").await.expect(status);
        }
        assert_eq!(server.call_as(&key, "GET /v1/pipelines", "").await.json["items"].as_array().unwrap().len(), listed);
    }

    let keys = sqlx::query_scalar::<_, String>("SELECT idempotency_key FROM validations WHERE contract = 'counts'");
    let keys = keys.fetch_all(&mut server.database().await).await.unwrap();
    assert!(!keys.is_empty());
    for key in keys {
        let request = server.request(Method::POST, "/v1/contracts/counts/validations").body("id,n\nb,1\n");
        Reply::send(request.header("idempotency-key", key.as_bytes())).await.problem(400);
    }

    server.post("/v1/contracts", people("2.0.0", "columns: {id: {sensitive: true}}")).await.expect(201);
    assert_contains(server.post("/v1/pipelines/counts/runs", "id\na\n").await.problem(422), "sensitive column");
    assert_eq!(list_items(&server, "/v1/validations").await.len(), 2);
}

#[tokio::test]
async fn a_refused_url_leaves_no_side_submitted() {
    let workdir = Workdir::with_files(&[("open/a.csv", GOOD)]);
    let open = format!("file://{}", workdir.path("open").display());
    let server = Server::with_trades(&[("SLUICE_SOURCES", &open)]).await;
    server.post("/v1/pipelines", "source: trades\ntarget: trades").await.expect(201);
    let urls = json!({"urls": {"source": format!("{open}/a.csv"), "target": "file:///elsewhere/b.csv"}});
    server.call("POST /v1/pipelines/trades/runs/from-url", urls).await.problem(403);
    assert_eq!(list_items(&server, "/v1/validations").await.len(), 0);
}

#[test]
fn a_transform_has_limits_and_its_errors_leak_no_value() {
    let many: String = (0..4000).map(|row| format!("secret{row},1\n")).collect();
    let workdir = Workdir::with_files(&[("trades.yaml", TRADES), ("many.csv", &format!("id,price\n{many}"))]);
    let endless =
        "SELECT a.id, count(DISTINCT concat(b.id, a.id)) AS n FROM source a CROSS JOIN source b GROUP BY a.id";
    for (transform, limit, cause) in [
        ("SELECT id, CAST(id AS BIGINT) AS n FROM source", "--json", "TRY_CAST"),
        (endless, "--json --max-transform-bytes 150MB", "SLUICE_MAX_TRANSFORM_BYTES"),
        (endless, "--json --max-transform-seconds 3 --max-transform-bytes 20GB", "SLUICE_MAX_TRANSFORM_SECONDS"),
    ] {
        workdir.write("p.yaml", with_transform(transform));
        let ran = workdir.run(&format!("pipeline p.yaml many.csv --contract trades.yaml {limit}"));
        assert_eq!((ran.status, stages(&ran.json())), (1, json!([false, ["transform"], ["target"], null])));
        assert_contains(&ran.stdout, cause);
        assert!(!ran.stdout.contains("secret"));
    }
}

#[tokio::test]
async fn an_acknowledged_run_survives_kill_9() {
    let mut server = Server::with_trades(&[("SLUICE_WORKERS", "0")]).await;
    let union = "SELECT id, count(*) AS n FROM (SELECT id FROM source UNION ALL SELECT id FROM trades) AS doubled GROUP BY id ORDER BY id";
    server.post("/v1/pipelines", with_transform(union)).await.expect(201);
    let route = server.post("/v1/pipelines/counts/runs?wait=0", GOOD).await.expect(202).location();
    server.signal(Signal::SIGKILL);
    server.restart(&[]).await;
    let run = server.await_state(&route, "finished").await;
    assert_eq!(
        verdict_and_failures(
            &server.get(&format!("/v1/validations/{}", run["target"]["validation"].as_str().unwrap())).await.json
        ),
        "passed"
    );
    assert_eq!(
        parse_ndjson(&server.get(&format!("{route}/output?format=ndjson")).await.text()),
        [json!({"id": "a", "n": 2}), json!({"id": "b", "n": 2})]
    );
}

#[tokio::test]
async fn a_run_with_a_retired_side_delivers_none_of_its_sides() {
    for retired in ["second", "joined"] {
        let server = Server::with_trades(&[]).await;
        for name in ["second", "joined"] {
            server.post("/v1/contracts", TRADES.replace("name: trades", &format!("name: {name}"))).await.expect(201);
        }
        let pipeline = "sources: {one: trades, two: second}\ntransform: SELECT * FROM one\ntarget: joined";
        server.post("/v1/pipelines", pipeline).await.expect(201);
        server
            .call(&format!("POST /v1/contracts/{retired}/versions/1/status"), json!({"status": "retired"}))
            .await
            .expect(200);
        run(&server, "joined/runs?partition=p", &[("one", GOOD), ("two", GOOD)]).await.problem(410);
        assert_eq!(server.get("/v1/contracts/trades/partitions/p").await.json["status"], "missing");
        assert_eq!(list_items(&server, "/v1/validations").await.len(), 0);
    }
}
