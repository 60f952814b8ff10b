//! `engine=spark`, against a real Spark and beside the local engine.

use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::server::Server;

#[cfg(feature = "spark")]
#[expect(dead_code, reason = "the benchmark uses the rest")]
#[path = "../../benches/speed/feed.rs"]
mod feed;

#[test]
fn the_queries_quote_names_and_values_and_say_what_they_leave_out() {
    let contract = r#"
name: odd
schema: {"a`b": String, n: Int64}
steps:
  - col_vals_eq: {columns: "a`b", value: "x' OR '1'='1"}
  - col_vals_increasing: {columns: n}
"#;
    let output = Workdir::with_files(&[("odd.yaml", contract)]).run("convert odd.yaml --to spark-sql --strict");
    assert_contains(&output.stdout, "CAST(`a``b` AS STRING)");
    assert!(!output.stdout.contains("OR '1'") && output.status == 1);
    assert_contains(&output.stderr, "the order of rows has no exact equivalent");
}

#[tokio::test]
async fn a_server_without_spark_says_so() {
    let server = Server::with_trades(&[]).await;
    let refusal = server.submit_url("engine=spark", "table:sales.trades").await;
    let cause = if cfg!(feature = "spark") { "SLUICE_SPARK_URL" } else { "this build has no Spark client" };
    assert_contains(&refusal.text(), cause);
    assert_contains(&server.upload("engine=spark", "id\n").await.text(), "is for a table or URL");
}

#[cfg(feature = "spark")]
mod on_spark {
    use base64::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::sql::generator::{self, Generator};
    use crate::support::engine::{lint, plan, settings, validate_with};
    use crate::support::server::{BAD, eventually};
    use crate::support::spark::Spark;
    use crate::support::{files_under, project_path};
    use sluice::runner::spark::{Session, SparkSettings, relation};
    use sluice_engine::Settings;
    use sluice_engine::input::Label;
    use tokio::runtime::Handle;
    use tokio::task::block_in_place;

    /// Converts a CSV or NDJSON text to Parquet with the types of `schema`.
    fn parquet(schema: &str, rows: impl AsRef<[u8]>) -> Vec<u8> {
        let workdir = Workdir::with_files(&[("types.yaml", schema)]);
        let output = workdir.pipe(rows.as_ref(), "validate types.yaml - --valid-out rows.parquet");
        assert_eq!(output.status, 0, "{}{}", output.stdout, output.stderr);
        std::fs::read(workdir.path("rows.parquet")).unwrap()
    }

    /// Checks Spark's report against the local one. Returns how many checks ran on Spark, and the reason for each check
    /// that ran only locally.
    fn compare((spark, session): &(Spark, Session), name: &str, contract: &str, batch: &[u8]) -> (usize, Vec<String>) {
        let (plan, table) = (plan(contract), relation(&spark.write_file(&format!("{name}.parquet"), batch)).unwrap());
        let settings = Settings { samples: 3, ..settings() };
        let ask = |query: &str| block_in_place(|| Handle::current().block_on(session.ask(query)));
        let on_spark_result = match sluice_engine::spark::validate(&plan, &table, &settings, ask) {
            Ok(validation_result) => validation_result,
            // Spark cannot open a file with timestamps in nanoseconds.
            Err(error) if error.to_string().contains("PARQUET_TYPE_ILLEGAL") && name.starts_with("pb1-057") => {
                return (0, vec![]);
            }
            Err(error) => panic!("{name}: {error}"),
        };
        let local_result = validate_with(&plan, batch, Label::of_file_name("batch.parquet"), &settings);
        let [on_spark_result, local_result] = [on_spark_result, local_result].map(|whole| {
            json!({"checks": whole.findings.checks, "scores": whole.findings.scores, "rows": whole.rows, "verdict": whole.verdict})
        });

        let summary =
            |check: &Value| ["id", "status", "units", "failed", "observed", "level"].map(|key| check[key].clone());
        let (mut ran, mut left) = (0, Vec::new());
        for check in on_spark_result["checks"].as_array().unwrap() {
            let local = local_result["checks"].as_array().unwrap().iter().find(|local| local["id"] == check["id"]);
            if check["status"] == "not_evaluated" && local.is_none_or(|local| local["status"] != "not_evaluated") {
                left.push(check["reason"].as_str().unwrap().to_owned());
                continue;
            }
            assert_eq!(summary(check), summary(local.unwrap()), "{name}: {}", check["description"]);
            // Only the local engine shows an excerpt for a check of the whole table.
            let checks_rows = plan.checks().any(|own| check["id"] == own.id && own.rule.checks_rows());
            let [shown, wanted] = [check, local.unwrap()].map(|check| check["samples"].as_array().unwrap().len());
            assert!(shown == wanted || shown == 0 && !checks_rows, "{name}: samples of {}", check["description"]);
            ran += 1;
        }
        for key in ["rows", "scores", "verdict"].iter().filter(|_| left.is_empty()) {
            assert_eq!(on_spark_result[key], local_result[key], "{name}: {key}");
        }
        (ran, left)
    }

    /// Spark refuses a whole file if it has no type for one of its columns.
    const UNREADABLE_ON_SPARK: [&str; 7] = [
        "parquet-zeroed-column",
        "parquet-page-checksum",
        "parquet-decimal-over-precision",
        "parquet-nested-time",
        "field-parquet-uuid-as-string",
        "field-parquet-unread-column-blocks-file",
        "field-parquet-wide-decimal",
    ];
    /// This case is skipped, because on Spark a name must have the table's letter case.
    const NAMES_IN_ANOTHER_CASE: &str = "field-dbt-names-against-upper-case-parquet";
    /// This case is skipped, because Spark's timestamps have no zone and its contract declares none.
    const ZONE_THAT_SPARK_DROPS: &str = "parquet-offset-zone";

    fn assert_unreadable((spark, session): &(Spark, Session), name: &str, contract: &str, batch: &[u8]) {
        let table = relation(&spark.write_file(&format!("{name}.parquet"), batch)).unwrap();
        let ask = |query: &str| block_in_place(|| Handle::current().block_on(session.ask(query)));
        match sluice_engine::spark::validate(&plan(contract), &table, &settings(), ask) {
            Ok(result) => assert_eq!(result.verdict, sluice_contract::report::Verdict::Unreadable, "{name}"),
            Err(error) => {
                assert!(matches!(error, sluice::runner::spark::SparkError::Unreadable(_)), "{name}: {error}")
            }
        }
    }

    async fn with_session() -> (Spark, Session) {
        let spark = Spark::start().await;
        let session =
            Session::open(&SparkSettings { url: Some(spark.url()), ..SparkSettings::default() }).await.unwrap();
        (spark, session)
    }

    /// The local engine gives read errors for the numbers that do not fit.
    fn check_numbers_against_a_declared_decimal(spark: &(Spark, Session)) {
        use polars::prelude::{NamedFrom, Series};
        let contract = "apiVersion: v3.0.2\nkind: DataContract\nid: prices\nversion: 1.0.0\nstatus: active\n\
            schema: [{name: prices, properties: [{name: price, logicalType: number, physicalType: 'decimal(4,2)'}]}]";
        let file =
            |price: f64| crate::support::formats::plain_parquet(&[Series::new("price".into(), [None, Some(price)])]);
        compare(spark, "fitting", contract, &file(99.99));
        assert_unreadable(spark, "too-large", contract, &file(100.0));
        assert_unreadable(spark, "too-fine", contract, &file(0.001));
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs Spark; `make test-all` runs it"]
    async fn the_parquet_reference_cases_give_the_local_counts() {
        let spark = with_session().await;
        check_numbers_against_a_declared_decimal(&spark);
        let texts = files_under(&project_path("tests/cases"), ".jsonl")
            .into_iter()
            .map(|file| std::fs::read_to_string(file).unwrap());
        let cases =
            texts.flat_map(|text| text.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>());
        let (mut ran, mut left, mut differing) = (0, Vec::new(), Vec::new());
        for case in cases.filter(|case| {
            case["format"] == "parquet"
                && case["id"] != ZONE_THAT_SPARK_DROPS
                && case["id"] != NAMES_IN_ANOTHER_CASE
                && lint(case["contract"].as_str().unwrap()).value.is_some()
        }) {
            let text = |key: &str| case[key].as_str().unwrap();
            let batch = BASE64_STANDARD.decode(text("data_base64")).unwrap();
            if UNREADABLE_ON_SPARK.contains(&text("id")) {
                assert_unreadable(&spark, text("id"), text("contract"), &batch);
                continue;
            }
            // A run takes minutes, so the test reports every case that differs instead of stopping at the first.
            let compared = std::panic::AssertUnwindSafe(|| compare(&spark, text("id"), text("contract"), &batch));
            let (more, reasons) = std::panic::catch_unwind(compared)
                .inspect_err(|_| differing.push(text("id").to_owned()))
                .unwrap_or_default();
            ran += more;
            left.extend(reasons);
        }
        left.sort();
        println!("{ran} checks ran on Spark, and {} did not: {left:#?}", left.len());
        assert!(differing.is_empty() && ran > 4 * left.len(), "{differing:?}");
    }

    const EDGES: &str = r#"name: edges
schema:
  "t`x ${y}": String
  x: Float64
  n: Int64
  d: Decimal(10, 2)
  day: Date
  at: Datetime(time_unit='us', time_zone='Europe/Berlin')
"#;
    const EDGE_ROWS: &str = "t`x ${y},x,n,d,day,at
\"12\n\",NaN,9007199254740993,1.10,2026-03-29,2026-03-28T23:30:00Z
١٢,-0.0,9007199254740992,,2026-03-28,2026-03-28T22:30:00Z
it's \\,0.0,,-0.05,,2026-03-29T01:00:00Z
K😀,,-3,1.10,2026-10-25,
,inf,-3,99.99,2026-10-25,2026-10-25T00:30:00Z
k,0.1,7,0.00,1500-01-01,2026-10-25T01:30:00Z
";
    const EDGE_STEPS: &str = r#"steps:
  - col_vals_regex: {columns: "t`x ${y}", pattern: '^\d+$'}
  - col_vals_regex: {columns: "t`x ${y}", pattern: '(?i)^k.?$', na_pass: true}
  - col_vals_regex: {columns: "t`x ${y}", pattern: '\bs\b'}
  - col_vals_in_set: {columns: "t`x ${y}", set: ["it's \\", "K😀"]}
  - col_vals_expr: {expr: "\"t`x ${y}\" > 'K'"}
  - col_vals_gt: {columns: x, value: 0}
  - col_vals_ne: {columns: x, value: 0, na_pass: true}
  - col_vals_outside: {columns: x, left: 0.05, right: 1}
  - col_vals_in_set: {columns: x, set: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]}
  - col_vals_not_null: {columns: [x, n]}
  - col_vals_gt: {columns: n, value: 9007199254740992}
  - col_vals_le: {columns: d, value: 1.099}
  - col_vals_lt: {columns: d, value: {column: x}}
  - col_vals_ge: {columns: at, value: "2026-03-29T00:00:00"}
  - col_vals_eq: {columns: day, value: {column: at}}
  - col_vals_ge: {columns: at, value: {column: day}}
  - col_vals_lt: {columns: day, value: 1582-01-01}
  - col_vals_expr: {expr: "x >= 0 OR n * 2 < -5"}
  - col_vals_expr: {expr: "x * 0 = 0", na_pass: true}
  - col_vals_expr: {expr: "x = 'NaN' OR 1 / x > 0", na_pass: true}
  - col_vals_expr: {expr: "n * n * n > 0", na_pass: true}
  - col_vals_gt: {columns: n, value: 0, when: "d IN (1.10, 0)"}
  - rows_distinct: {columns_subset: x}
  - rows_distinct: {columns_subset: [n, day]}
  - rows_complete: {}
  - col_sum_eq: {columns: d, value: 102.14}
  - col_sum_eq: {columns: n, value: 18014398509481986}
  - col_sum_eq: {columns: x, value: 0.1, when: "n > 0 AND n < 10"}
  - col_avg_gt: {columns: x, value: 0}
  - data_freshness: {column: at, max_age: 1 day, reference_time: "2026-10-26T02:30:00"}
"#;

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs Spark; `make test-all` runs it"]
    async fn the_benchmark_feed_and_awkward_values_give_the_local_counts() {
        let spark = with_session().await;
        let edges = compare(&spark, "edges", &format!("{EDGES}{EDGE_STEPS}"), &parquet(EDGES, EDGE_ROWS));
        assert_eq!(edges, (32, Vec::new()));

        let written = feed::Feed::write(20_000);
        let batch = std::fs::read(written.workdir.path(&written.file_in_format("parquet"))).unwrap();
        let contract = format!("{}{}", feed::SCHEMA, feed::STEPS);
        assert_eq!(compare(&spark, "feed", &contract, &batch), (24, Vec::new()));
        let rows = validate_with(&plan(&contract), &batch, Label::of_file_name("feed.parquet"), &settings()).rows;
        assert_eq!((rows.total, rows.invalid), (written.rows, written.invalid));
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs Spark; `make test-all` runs it"]
    async fn generated_conditions_give_the_local_counts() {
        let (spark, mut generator) = (with_session().await, Generator::new(7));
        // Spark has no type for a time of day, so the column `c` is left out.
        let (schema, mut rows) = (generator::schema(&["c"]), generator.rows());
        rows.iter_mut().for_each(|row| _ = row.as_object_mut().unwrap().remove("c"));
        let contract = |steps: &[Value]| json!({"name": "generated", "schema": schema, "steps": steps}).to_string();
        let batch = parquet(&contract(&[]), generator::ndjson(&rows));
        let is_translated = |step: &Value| {
            sluice_engine::spark::script(&plan(&contract(std::slice::from_ref(step))), &settings()).left_out.is_empty()
        };
        // Each form that translates to Spark SQL is used once. A value becomes a comparison with another of its kind.
        let mut steps = Vec::new();
        for (kind, form) in generator::expression_forms().into_iter().filter(|(kind, _)| *kind != "approximate") {
            let mut attempt = |depth| {
                let (own, other) =
                    (generator.fill(&form, depth).sluice, generator.fill(&format!("{{{kind}}}"), 0).sluice);
                let condition = if kind == "bool" { own } else { format!("({own}) > {other}") };
                match steps.len() % 3 {
                    0 => json!({"col_vals_expr": {"expr": "k % 2 = 0", "when": condition}}),
                    turn => json!({"col_vals_expr": {"expr": condition, "na_pass": turn == 1}}),
                }
            };
            let step = [1, 1, 0].map(&mut attempt).into_iter().find(is_translated);
            steps.extend(step);
        }
        assert!(steps.len() > 300, "{}", steps.len());
        for (place, steps) in steps.chunks(40).enumerate() {
            assert_eq!(
                compare(&spark, &format!("generated{place}"), &contract(steps), &batch),
                (steps.len() + 1, Vec::new())
            );
        }

        let odcs = "{apiVersion: v3.1.0, kind: DataContract, id: t, name: t, version: 1.0.0, status: active, schema: [{name: t,
            properties: [{name: n, logicalType: integer}, {name: m, logicalType: integer}],
            quality: [{type: sql, query: 'SELECT COUNT(*) FROM t WHERE n / m > 0', mustBeGreaterThan: 0}]}]}";
        assert_eq!(compare(&spark, "by-zero", odcs, &batch), (2, Vec::new()));
    }

    #[tokio::test]
    #[ignore = "needs Spark; `make test-all` runs it"]
    async fn a_failed_table_is_held_and_only_allowed_ones_are_read() {
        let spark = Spark::start().await;
        let server = spark.start_sluice(&[]).await;
        let url = spark.write_file("bad.parquet", &parquet("name: types\nschema: {id: String, price: Float64}", BAD));
        let reply = server.submit_url("engine=spark&partition=p1&wait=300", &url).await.expect(201);
        let report = &reply.json;
        assert_eq!(
            (&report["verdict"], &report["batch"]["digest"], &report["batch"]["via"]),
            (&json!("failed"), &Value::Null, &json!("spark"))
        );
        assert_eq!(report["checks"][1]["samples"], json!([{"line": null, "values": {"price": "-2.5"}}]));
        assert_contains(&report["notices"].to_string(), "no row numbers and no file digest");
        assert_contains(
            &server.get(&format!("{}/rows", reply.location())).await.expect(409).text(),
            "none of its rows",
        );
        let partition = "/v1/contracts/trades/partitions/p1";
        assert_eq!(server.get(partition).await.json["status"], "held");
        server
            .call(&format!("POST {}/decisions", reply.location()), json!({"action": "release", "reason": "known"}))
            .await;
        assert_eq!(server.get(partition).await.json["status"], "degraded");

        for (source, status, cause) in [
            ("table:default.missing", 422, "TABLE_OR_VIEW_NOT_FOUND"),
            (&spark.url_of("missing.parquet"), 422, "Spark cannot read the table"),
            (&spark.write_file("text.parquet", b"not Parquet at all"), 422, "Spark cannot read the table"),
            (&spark.url_of("../other"), 400, "`..`"),
            ("table:other.trades", 403, "SLUICE_SPARK_SOURCES"),
        ] {
            assert_contains(&server.submit_url("engine=spark&wait=300", source).await.expect(status).text(), cause);
        }
    }

    #[tokio::test]
    #[ignore = "needs Spark; `make test-all` runs it"]
    async fn a_folder_has_the_files_that_the_local_engine_would_read() {
        let spark = Spark::start().await;
        let (server, file) =
            (spark.start_sluice(&[]).await, parquet("name: types\nschema: {id: String, price: Float64}", BAD));
        let names = "nested/a nested/more/b nested/_SUCCESS late/a late/_late job/a job/_temporary/0/b delta/day=1/a delta/_delta_log/0";
        names.split(' ').for_each(|name| drop(spark.write_file(name, &file)));
        let submit = async |folder: &str| server.submit_url("engine=spark&wait=300", &spark.url_of(folder)).await;
        let (nested, late) = (submit("nested").await.expect(201).json, submit("late/").await.expect(201).json);
        assert_eq!(
            json!([nested["rows"]["total"], nested["notices"][1], late["notices"][1]["kind"]]),
            json!([6, null, "left_out"])
        );
        for (folder, cause) in [("job", "still writing"), ("delta", "Delta"), ("delta/day=1", "Delta")] {
            assert_contains(submit(folder).await.problem(422), cause);
        }
    }

    #[tokio::test]
    #[ignore = "needs Spark; `make test-all` runs it"]
    async fn cancelling_and_the_time_limit_stop_the_job_on_spark() {
        let (spark, session) = with_session().await;
        let endless = "CREATE VIEW endless AS SELECT 'a' AS id, double(id) AS price FROM range(1000000000000000)";
        session.ask(endless).await.unwrap();
        let monitor = async |route: &str| {
            let client = reqwest::Client::builder().no_proxy().build().unwrap();
            let url = format!("http://127.0.0.1:{}/api/v1/applications{route}", spark.monitor_port);
            client.get(url).send().await.unwrap().json::<Vec<Value>>().await.unwrap()
        };
        let jobs = format!("/{}/jobs?status=running", monitor("").await[0]["id"].as_str().unwrap());
        let until_running = async |is_wanted: bool| {
            eventually(async || (monitor(&jobs).await.is_empty() != is_wanted).then_some(())).await
        };

        for (limit, state) in [("3600", "cancelled"), ("20", "errored")] {
            let server = spark.start_sluice(&[("SLUICE_MAX_VALIDATION_SECONDS", limit)]).await;
            let route = server.submit_url("engine=spark&wait=0", "table:default.endless").await.expect(202).location();
            until_running(true).await;
            if state == "cancelled" {
                server.call(&format!("POST {route}/cancel"), "").await;
            }
            server.await_state(&route, state).await;
            until_running(false).await;
        }
    }
}
