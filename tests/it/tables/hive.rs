//! `key=value` folders as columns.

use serde_json::{Value, json};

use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::server::Server;

const CONTRACT: &str = "name: trades\nversion: 1.0.0\nschema: {day: Date, id: String, desk: String}
steps: [{col_vals_not_null: {columns: desk}}]\n";

/// Returns the report on the folder `feed`, and its valid rows.
fn validate(contract: &str, files: &[(&str, &str)]) -> (Value, String) {
    let workdir = Workdir::with_files(&[("contract.yaml", contract)]);
    files.iter().for_each(|(name, text)| workdir.write(&format!("feed/{name}"), text));
    let report = workdir.run("validate contract.yaml feed --json --valid-out valid.csv").json();
    (report, std::fs::read_to_string(workdir.path("valid.csv")).unwrap())
}

#[test]
fn folders_are_read_by_the_contracts_types_in_every_text_format() {
    let headerless = format!("{CONTRACT}read: {{header: false}}");
    for (contract, ending, text) in
        [(CONTRACT, "csv", "id\na\n"), (CONTRACT, "ndjson", r#"{"id":"a"}"#), (&headerless, "csv", "a\n")]
    {
        let folders = [
            "day=2026-03-01/desk=007",
            "day=2026-03-02/desk=a%2Fb+c",
            "day=2026-03-03/desk=__HIVE_DEFAULT_PARTITION__",
            "day=soon/desk=x",
        ];
        let names = folders.map(|folder| format!("{folder}/0.{ending}"));
        let (report, valid) = validate(contract, &names.each_ref().map(|name| (name.as_str(), text)));
        assert_eq!(report["rows"], json!({"total": 4, "valid": 2, "invalid": 2}), "{report}");
        assert_eq!(valid, "day,id,desk\n2026-03-01,a,007\n2026-03-02,a,a/b+c\n");
        let sample = &report["read_errors"][0]["samples"][0];
        assert_eq!(json!([sample["object"], sample["values"]]), json!([names[3], {"day": "soon"}]));
    }
}

#[test]
fn a_schema_may_describe_the_files_alone() {
    let files = [("year=2026/_half=1/a.csv", "id\na\n")];
    let (report, valid) = validate("name: c\nschema: {id: String}", &files);
    assert_eq!((&report["verdict"], &*valid), (&json!("passed"), "id,year,_half\na,2026,1\n"));
    assert_eq!(report["notices"][0]["kind"], "hive_partitioning");
    assert_eq!(validate("name: c\nschema: {id: String}\nread: {hive_partitioning: false}", &files).1, "id\na\n");
}

#[test]
fn a_file_may_repeat_its_folders_column_but_not_contradict_it() {
    let with_days = |days: [&str; 2]| format!("day,id,desk\n{},a,x\n{},b,x\n", days[0], days[1]);
    let (report, valid) = validate(CONTRACT, &[("day=2026-03-01/a.csv", &with_days(["2026-03-01"; 2]))]);
    assert_eq!((&report["verdict"], valid), (&json!("passed"), with_days(["2026-03-01"; 2])));
    for (contract, other) in
        [(CONTRACT, "2026-03-02"), (CONTRACT, ""), ("name: c\nsteps: [{col_exists: {columns: id}}]", "2026-03-02")]
    {
        let (report, _) = validate(contract, &[("day=2026-03-01/a.csv", &with_days(["2026-03-01", other]))]);
        assert_contains(&report["reasons"].to_string(), "contradicts the file's folder");
    }
}

#[test]
fn a_files_column_must_equal_its_folder_exactly_in_any_letter_case() {
    for (kind, name, text) in [("Int64", "x=1.9/a.csv", "x,id\n1,a\n"), ("Int64", "x=1/a.csv", "X,id\n9,a\n")] {
        let contract =
            format!("name: c\nsteps: [{{col_vals_lt: {{columns: x, value: 5}}}}]\nschema: {{x: {kind}, id: String}}");
        assert_ne!(validate(&contract, &[(name, text)]).0["verdict"], "passed", "{name}");
    }
}

#[tokio::test]
async fn the_digest_covers_the_folders_names() {
    let workdir = Workdir::with_files(&[("trades.yaml", CONTRACT), ("feed/day=2026-03-01/desk=x/a.csv", "id\na\n")]);
    let url = format!("file://{}", workdir.path("feed").display());
    let server = Server::start(&[("SLUICE_SOURCES", &url)]).await;
    server.post("/v1/contracts", CONTRACT).await.expect(201);
    let (first, local) =
        (server.submit_url("", &url).await.json, workdir.run("validate trades.yaml feed --json").json());
    assert_eq!(json!([first["batch"]["digest"], first["batch"]["bytes"]]), json!([local["batch"]["digest"], 5]));
    std::fs::rename(workdir.path("feed/day=2026-03-01"), workdir.path("feed/day=2026-03-02")).unwrap();
    assert_ne!(server.submit_url("", &url).await.json["batch"]["digest"], first["batch"]["digest"]);
}

#[test]
fn inconsistent_keys_are_unreadable() {
    for (other, cause) in
        [("b.csv", "not under the same"), ("desk=x/b.csv", "not under the same"), ("day=%FF/b.csv", "not UTF-8")]
    {
        let (report, _) = validate(CONTRACT, &[("day=2026-03-01/a.csv", "id\na\n"), (other, "id\nb\n")]);
        assert_eq!(report["verdict"], "unreadable");
        assert_contains(&report["reasons"].to_string(), cause);
    }
}

#[tokio::test]
async fn where_picks_the_files_before_any_is_read() {
    let contract = "name: trades\nversion: 1.0.0\nschema: {id: String, day: Int64}";
    let workdir = Workdir::with_files(&[("trades.yaml", contract)]);
    // As text, 1000 would sort before 998.
    (1..=1000)
        .for_each(|day| workdir.write(&format!("feed/day={day}/a.csv"), if day > 998 { "id\na\n" } else { "\0" }));
    let url = format!("file://{}", workdir.path("feed").display());
    let server = Server::start(&[("SLUICE_SOURCES", &url), ("SLUICE_MAX_OBJECTS", "10")]).await;
    server.post("/v1/contracts", contract).await.expect(201);
    let remote = server.submit_url("where=day>998", &url).await.expect(201);
    for report in [&workdir.run("validate trades.yaml feed --where day>998 --json").json(), &remote.json] {
        assert_eq!(
            json!([report["verdict"], report["rows"]["total"], report["batch"]["where"]]),
            json!(["passed", 2, "day>998"])
        );
    }
    assert_eq!(server.post(&format!("{}/rerun", remote.location()), "").await.json["matches"], true);
    assert_contains(&server.post("/v1/contracts/trades/replays?wait=60", contract).await.text(), r#""replayed":1"#);

    workdir.write("feed/day=late/a.csv", "id\na\n");
    assert_contains(&workdir.run("validate trades.yaml feed --where day>999").stdout, "is not of its type");
}

#[test]
fn an_unfinished_job_stops_only_a_run_that_could_pick_its_partition() {
    for (sign, blocked, allowed) in [
        ("day=2/_temporary/0/a.csv", "day>=1", Some("day=1")),
        ("day=2/desk=a/_started_7", "desk='a'", Some("day=1")),
        ("day=1/_temporary/0/desk=b/a.csv", "desk='a'", None),
        ("_temporary/0/day=2/desk=a/a.csv", "day=1", None),
    ] {
        let contract = "name: c\nschema: {id: String, day: Int64, desk: String}";
        let workdir = Workdir::with_files(&[("c.yaml", contract), ("feed/day=1/desk=a/a.csv", "id\na\n")]);
        workdir.write(&format!("feed/{sign}"), "");
        let run = |condition| workdir.run(&format!("validate c.yaml feed --where {condition}"));
        assert_contains(&run(blocked).stdout, "still writing");
        assert!(allowed.is_none_or(|condition| run(condition).status == 0), "{sign}");
    }
}

#[test]
fn an_unfinished_partition_is_judged_by_the_type_of_all_its_keys_values() {
    for (unfinished, other, condition) in
        [("day=01-02-2026", "day=13-02-2026", "day='2026-02-01'"), ("hour=10", "hour=x", "hour<'2'")]
    {
        let workdir = Workdir::with_files(&[("c.yaml", "name: c\nschema: {id: String}")]);
        for name in [format!("{unfinished}/a.csv"), format!("{unfinished}/_temporary/b.csv"), format!("{other}/a.csv")]
        {
            workdir.write(&format!("feed/{name}"), "id\na\n");
        }
        assert_contains(&workdir.run(&format!("validate c.yaml feed --where {condition}")).stdout, "still writing");
    }
}

#[test]
fn folders_keep_their_own_spelling() {
    let contract = "name: c\nschema: {id: String, day: Date}\nread: {date_format: \"%d/%m/%Y\"}";
    let workdir = Workdir::with_files(&[
        ("c.yaml", contract),
        ("feed/day=2026-03-01/v=1.1/a.csv", "id\na\n"),
        ("feed/day=2026-03-01/v=1.10/a.csv", "id\nb\n"),
    ]);
    assert_eq!(workdir.run("validate c.yaml feed --where v='1.10' --valid-out valid.csv").status, 0);
    assert_eq!(std::fs::read_to_string(workdir.path("valid.csv")).unwrap(), "id,day,v\nb,2026-03-01,1.10\n");
}

#[test]
fn a_draft_has_the_folders_columns() {
    let workdir = Workdir::with_files(&[
        ("feed/day=2026-03-01/at=2026-03-01T09%3A00%3A00Z/a.csv", "id,n\na,1\n"),
        ("feed/day=2026-03-02/at=2026-03-02T09%3A00%3A00Z/a.csv", "id,n\nb,2\n"),
    ]);
    let draft = workdir.run("infer feed").stdout;
    assert_contains(&draft, "day: Date\n");
    assert_contains(&draft, "at: Datetime");
    workdir.write("draft.yaml", draft);
    assert_eq!(workdir.run("validate draft.yaml feed").status, 0);
}
