//! What Sluice does with a table, beside finding its rows.

use serde_json::{Value, json};

use crate::support::command::Workdir;
use crate::support::delta::{DeltaTable, remove};
use crate::support::file_server::FileServer;
use crate::support::server::{ADMIN, GOOD, Server, TRADES, VALIDATIONS};
use crate::support::{assert_contains, files_under};

fn contract() -> String {
    TRADES.replace("price: Float64", "price: Float64, day: Int32")
}

/// A server that may read `lake/`, and the table `lake/trades`. Its version 1 passes, and version 2 adds a bad row.
async fn lake() -> (Server, Workdir, DeltaTable) {
    let workdir = Workdir::with_files(&[("trades.yaml", &contract())]);
    let mut table = DeltaTable::create(workdir.path("lake/trades"));
    table.append("a.parquet", 1, &[("a", 1.5), ("b", 2.0)]);
    table.append("b.parquet", 2, &[("c", 3.0), ("d", -1.0)]);
    let server =
        Server::start(&[ADMIN, ("SLUICE_SOURCES", &format!("file://{}", workdir.path("lake").display()))]).await;
    server.post("/v1/contracts", contract()).await.expect(201);
    (server, workdir, table)
}

fn outline(report: &Value) -> Value {
    json!([report["verdict"], report["rows"]["total"], report["batch"]["table"]])
}

#[tokio::test]
async fn the_server_and_the_command_line_read_the_same_version() {
    let (server, workdir, table) = lake().await;
    for (flags, query, expected) in [
        ("", "", json!(["failed", 4, {"format": "delta", "version": 2, "files": 2}])),
        (" --table-version 1", "table_version=1", json!(["passed", 2, {"format": "delta", "version": 1, "files": 1}])),
        (" --where day=2", "where=day%3D2", json!(["failed", 2, {"format": "delta", "version": 2, "files": 1}])),
    ] {
        let local = workdir.run(&format!("validate trades.yaml lake/trades --json{flags}")).json();
        let remote = server.submit_url(query, &table.url()).await.expect(201).json;
        let submitted = server.run_cli(&workdir, &format!("submit trades {} --json{flags}", table.url())).json();
        for report in [&local, &remote, &submitted] {
            assert_eq!(outline(report), expected);
            assert_eq!(
                json!([report["batch"]["digest"], report["checks"]]),
                json!([local["batch"]["digest"], local["checks"]])
            );
            assert_eq!(report["batch"]["where"].as_str(), flags.strip_prefix(" --where "));
        }
    }
    let printed = workdir.run("validate trades.yaml lake/trades --where day=2").stdout;
    assert_contains(&printed, "delta table, version 2, 1 file, where day=2");
    assert_contains(&printed, "b.parquet, line 2");
}

#[tokio::test]
async fn a_selection_that_cannot_be_met_never_passes() {
    let (server, workdir, table) = lake().await;
    workdir.write("lake/plain/a.csv", GOOD);
    let (folder, file) = (table.url().replace("trades", "plain"), table.url().replace("trades", "plain/a.csv"));
    for (query, url, status, cause) in [
        ("table_version=3", &table.url(), 422, "no version 3"),
        ("table_version=main", &table.url(), 422, "is a number"),
        ("where=day%3D7", &table.url(), 422, "matches no data file"),
        ("where=price>0", &table.url(), 422, "`price`, which is not a partition column; those are `day`"),
        ("where=1/(day-1)>0", &table.url(), 422, "has an error for a partition"),
        ("where=day%3D", &table.url(), 400, "`where` is unusable"),
        ("table_version=1", &folder, 422, "needs a Delta or Iceberg table"),
        ("where=day%3D1", &folder, 422, "needs partition columns"),
        ("where=day%3D1", &file, 422, "needs partition columns"),
    ] {
        assert_contains(server.submit_url(query, url).await.problem(status), cause);
    }
    assert_contains(server.upload("table_version=1", GOOD).await.problem(400), "for a table or folder");
}

#[tokio::test]
async fn a_rerun_reads_the_pinned_version_from_the_source_or_says_why_it_cannot() {
    let (server, workdir, mut table) = lake().await;
    let route = server.submit_url("", &table.url()).await.expect(201).location();
    let kept = files_under(&server.data_folder().join("batches"), "");
    assert!(kept.iter().all(|file| file.ends_with("audit-key")), "{kept:?}");
    let backup = format!("backup lake.backup --data-dir {}", server.data_folder().display());
    let backed_up = workdir.run(&backup);
    assert!(backed_up.status == 0 && !backed_up.stderr.contains("warning"), "{}", backed_up.stderr);

    table.commit([remove("b.parquet")]);
    let replayed = async || server.post("/v1/contracts/trades/replays?wait=60", contract()).await.text();
    assert_eq!(server.post(&format!("{route}/rerun"), "").await.json["matches"], true);
    assert_contains(&server.get(&format!("{route}/rows?kind=invalid&format=csv")).await.text(), "d,-1");
    assert_contains(&replayed().await, r#""replayed":1"#);

    table.write("b.parquet", 2, &[("c", 3.0), ("d", 1.0)]);
    assert_contains(server.post(&format!("{route}/rerun"), "").await.problem(410), "no longer has the batch's digest");
    std::fs::remove_file(table.folder.join("b.parquet")).unwrap();
    assert_contains(server.get(&format!("{route}/rows?kind=invalid")).await.problem(410), "vacuumed");
    assert_contains(&replayed().await, "vacuumed");
}

#[tokio::test]
async fn another_where_cannot_clear_a_held_partition() {
    let (server, _workdir, mut table) = lake().await;
    let status = async || server.get("/v1/contracts/trades/partitions/p").await.json;
    server.submit_url("partition=p&where=day>0", &table.url()).await.expect(201);
    let narrower = server.submit_url("partition=p&where=day%3D1", &table.url()).await.json;
    assert_contains(&narrower["weakened"].to_string(), "`where` is not that of the batch that holds");
    assert_eq!(status().await["status"], "held");

    table.commit([remove("b.parquet")]);
    server.submit_url("partition=p&where=day>0", &table.url()).await.expect(201);
    let cleared = status().await;
    assert_eq!(
        json!([cleared["status"], cleared["batch"]["where"], cleared["batch"]["table"]["version"]]),
        json!(["clear", "day>0", 3])
    );
}

#[tokio::test]
async fn a_table_is_read_again_within_the_sources_of_the_key_that_submitted_it() {
    let (server, workdir, table) = lake().await;
    let key = server.create_key(json!({"name": "job", "role": "producer", "sources": [table.url()]})).await;
    let route = format!("POST {VALIDATIONS}/from-url?stream=s");
    let rows =
        format!("{}/rows?kind=invalid", server.call_as(&key, &route, json!({"url": table.url()})).await.location());
    server.get(&rows).await.expect(200);

    workdir.write("lake/other/b.parquet", std::fs::read(table.folder.join("b.parquet")).unwrap());
    let commit = table.folder.join(format!("_delta_log/{:020}.json", 2));
    std::fs::write(&commit, std::fs::read_to_string(&commit).unwrap().replace("b.parquet", "../other/b.parquet"))
        .unwrap();
    assert_contains(server.get(&rows).await.problem(410), "the key's `sources`");
}

#[test]
fn a_partition_value_under_another_name_is_not_taken_for_a_null() {
    let workdir = Workdir::with_files(&[("trades.yaml", &contract())]);
    let mut table = DeltaTable::create(workdir.path("trades"));
    let mut action = table.write("a.parquet", 1, &[("a", 1.5)]);
    action["add"]["partitionValues"] = json!({"dax": "1"});
    table.commit([action]);
    assert_contains(&workdir.run("validate trades.yaml trades").stdout, "not partitioned by");
}

#[tokio::test]
async fn another_major_version_validates_the_same_version_of_the_table() {
    let (server, _workdir, table) = lake().await;
    server
        .post("/v1/contracts", contract().replace("1.0.0", "2.0.0").replace("value: 0", "value: 1.5"))
        .await
        .expect(201);
    let report = server.submit_url("lines=all&table_version=1&where=day%3D1", &table.url()).await.expect(201).json;
    assert_eq!(json!([report["verdict"], report["beside"][0]["verdict"]]), json!(["failed", "passed"]));
    assert_eq!(report["beside"][0]["batch"], report["batch"]);
}

#[tokio::test]
async fn one_partition_of_a_thousand_is_validated_without_the_files_of_the_others() {
    let (server, workdir, mut table) = lake().await;
    // Only the files of the first two days exist, so any attempt to read another fails.
    table.commit((3..=1000).map(|day| table.add(&format!("day-{day}.parquet"), day)).collect::<Vec<_>>());
    let expected = json!(["passed", 2, {"format": "delta", "version": 3, "files": 1}]);
    assert_eq!(outline(&server.submit_url("where=day<2", &table.url()).await.json), expected);
    let limited = "validate trades.yaml lake/trades --json --max-objects 10";
    assert_eq!(outline(&workdir.run(&format!("{limited} --where day<2")).json()), expected);
    assert_contains(&workdir.run(limited).stdout, "SLUICE_MAX_OBJECTS");
    assert_contains(server.submit_url("where=day<4", &table.url()).await.problem(422), "day-3.parquet");
}

#[tokio::test]
async fn a_path_in_the_log_must_be_allowed_like_the_callers_url() {
    let (server, workdir, table) = lake().await;
    let (web, rows) = (FileServer::start().await, std::fs::read(table.folder.join("a.parquet")).unwrap());
    ["secret.parquet", "lake/other/a.parquet"].iter().for_each(|name| workdir.write(name, &rows));
    let outside = format!("file://{}", workdir.path("secret.parquet").display());
    let signed = format!("{}/a.parquet?X-Amz-Signature=secret", web.url);
    let with_file = |name: &str, path: &str| {
        let mut table = DeltaTable::create(workdir.path(&format!("lake/own/{name}")));
        std::os::unix::fs::symlink(workdir.path("secret.parquet"), table.folder.join("link.parquet")).unwrap();
        table.commit([table.add(path, 1)]);
        table
    };
    for (name, path) in
        [("absolute", &*outside), ("up", "../../../secret.parquet"), ("link", "link.parquet"), ("web", &signed)]
    {
        let answer = server.submit_url("", &with_file(name, path).url()).await;
        assert_contains(answer.problem(422), "SLUICE_SOURCES");
        assert!(!answer.text().contains("Signature"));
    }

    let with_sidecar = with_file("sidecar", "a.parquet");
    let first_commit = std::fs::read_to_string(with_sidecar.folder.join(format!("_delta_log/{:020}.json", 0))).unwrap();
    let sidecar = json!({"sidecar": {"path": signed, "sizeInBytes": 1, "modificationTime": 0}});
    let checkpoint = first_commit.replace("timestampNtz", "v2Checkpoint") + &format!("{sidecar}\n");
    let name = format!("_delta_log/{:020}.checkpoint.{}.json", 1, uuid::Uuid::now_v7());
    std::fs::write(with_sidecar.folder.join(name), checkpoint).unwrap();
    assert_contains(server.submit_url("", &with_sidecar.url()).await.problem(422), "SLUICE_SOURCES");
    assert_eq!(web.requested(), [""; 0]);

    let shallow_clone = with_file("clone", "../../other/a.parquet");
    assert_eq!(server.submit_url("", &shallow_clone.url()).await.expect(201).json["rows"]["total"], 2);
    let own = format!("file://{}", workdir.path("lake/own").display());
    let key = server.create_key(json!({"name": "job", "role": "producer", "sources": [own]})).await;
    let answer =
        server.call_as(&key, &format!("POST {VALIDATIONS}/from-url"), json!({"url": shallow_clone.url()})).await;
    assert_contains(answer.problem(422), "the key's `sources`");
}

#[tokio::test]
async fn a_table_is_a_reference_a_pipeline_source_and_a_sample() {
    let (server, workdir, mut table) = lake().await;
    table.commit([remove("b.parquet")]);
    let orders = "name: orders\nversion: 1.0.0\nsteps: [{col_vals_in_reference: {columns: id, reference: trades}}]";
    let pipeline = "pipeline: {name: totals}\nsource: trades\ntransform: SELECT day, sum(price) AS total FROM source GROUP BY day\n\
                    target: {name: totals, version: 1.0.0, schema: {day: Int32, total: Float64}}";
    [("orders.yaml", orders), ("orders.csv", "id\na\nc\n"), ("totals.yaml", pipeline)]
        .iter()
        .for_each(|(name, text)| workdir.write(name, text));

    let local = workdir.run("validate orders.yaml orders.csv --reference trades=lake/trades --json").json();
    server.submit_url("partition=all", &table.url()).await.expect(201);
    server.post("/v1/contracts", orders).await.expect(201);
    let remote = server.post("/v1/contracts/orders/validations", "id\na\nc\n").await.json;
    [local, remote].iter().for_each(|report| assert_eq!(report["checks"][0]["samples"][0]["values"]["id"], "c"));

    assert_eq!(workdir.run("pipeline totals.yaml lake/trades --contract trades.yaml --out totals.csv").status, 0);
    server.post("/v1/pipelines", pipeline).await.expect(201);
    let run = server.call("POST /v1/pipelines/totals/runs/from-url", json!({"urls": {"source": table.url()}})).await;
    let output = server.get(&format!("{}/output?format=csv", run.location())).await.text();
    assert_eq!([output, std::fs::read_to_string(workdir.path("totals.csv")).unwrap()], ["day,total\n1,3.5\n"; 2]);

    workdir.write("draft.yaml", workdir.run("infer lake/trades").stdout);
    assert_contains(&std::fs::read_to_string(workdir.path("draft.yaml")).unwrap(), "day: Int32");
    assert_eq!(workdir.run("validate draft.yaml lake/trades").status, 0);
}

#[test]
fn only_a_tables_metadata_is_taken_for_one() {
    let metadata = r#"{"format-version": 2, "table-uuid": "a", "last-column-id": 1}"#;
    let workdir =
        Workdir::with_files(&[("trades.yaml", TRADES), ("feed.metadata.json", r#"[{"id": "a", "price": 1}]"#)]);
    assert_eq!(workdir.run("validate trades.yaml feed.metadata.json").status, 0);
    assert_contains(
        &workdir.pipe(metadata.as_bytes(), "validate trades.yaml -").stdout,
        "metadata of an Iceberg table",
    );
}
