//! `sluice push` with several files, and its dry run.

use std::path::Path;

use serde_json::json;

use crate::support::command::{Workdir, sluice};
use crate::support::requests::{list_items, pluck};
use crate::support::server::{Server, TRADES};
use crate::support::{assert_contains, project_path};

fn version(number: &str, least: i32) -> String {
    TRADES.replace("1.0.0", number).replace("value: 0", &format!("value: {least}"))
}

fn referring(name: &str, other: &str) -> String {
    format!("name: {name}\nsteps: [col_vals_in_reference: {{columns: id, reference: {{contract: {other}}}}}]")
}

/// Returns the outcome, name and version of each line that has a version.
fn outcomes(stdout: &str) -> Vec<&str> {
    stdout.lines().filter_map(|line| Some(line.split_once(" (active")?.0)).collect()
}

#[tokio::test]
async fn a_folder_is_registered_in_the_order_of_its_references_and_versions() {
    let server = Server::start(&[]).await;
    let workdir = Workdir::with_files(&[
        ("all/a.yaml", &referring("positions", "trades")),
        ("all/b/trades-1.10.0.YML", &version("1.10.0", 0)),
        ("all/b/trades-1.9.0.yaml", &version("1.9.0", 0)),
        (
            "all/orders.schema.json",
            r#"{"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "required": ["id"]}"#,
        ),
        ("all/x.yaml", &referring("hen", "egg")),
        ("all/y.yaml", &referring("egg", "hen")),
        ("all/pipeline.yaml", "target: trades"),
        ("all/.github/ci.yaml", "on: push"),
        ("all/README.md", "Our contracts."),
    ]);
    let order = ["trades 1.9.0", "trades 1.10.0", "positions 1", "orders 1", "egg 1", "hen 1"];
    for (arguments, outcome, count) in [
        ("push all --dry-run", "would be registered", 0),
        ("push all all/a.yaml", "registered", 5),
        ("push all --dry-run", "already registered", 5),
    ] {
        let pushed = server.run_cli(&workdir, arguments);
        assert_eq!(outcomes(&pushed.stdout), order.map(|version| format!("{outcome}: {version}")), "{}", pushed.stderr);
        assert_contains(&pushed.stderr, "pipeline.yaml is a pipeline");
        assert_eq!((pushed.status, list_items(&server, "/v1/contracts").await.len()), (0, count));
    }
    assert_contains(&server.run_cli(&workdir, "push all/.github/../b all/a.yaml --name x").stderr, "single file");
    std::fs::create_dir(workdir.path("empty")).unwrap();
    assert_eq!(server.run_cli(&workdir, "push empty").status, 2);
}

#[tokio::test]
async fn a_dry_run_says_what_registering_the_files_in_turn_does() {
    let server = Server::with_trades(&[]).await;
    let texts = [
        version("1.0.0", 0),
        version("1.0.0", 0) + "# A comment.",
        version("2.0.0", -5),
        version("2.0.0", -6),
        version("2.1.0", -9),
        version("2.2.0", -5),
        "stpes: []".to_owned(),
    ];
    let workdir = Workdir::with_files(&[]);
    (0..).zip(&texts).for_each(|(index, text)| workdir.write(&format!("all/{index}.yaml"), text));
    let audit_before = server.get("/v1/contracts/trades/events").await.json;
    let [dry, real] = ["push all --json --dry-run", "push all --json"].map(|command| server.run_cli(&workdir, command));
    assert_contains(&real.stderr, "refuses 4 of the 7 files, and none was registered");
    assert_eq!((dry.status, real.status), (2, 2));
    assert_eq!(server.get("/v1/contracts/trades/events").await.json, audit_before);
    assert_eq!(pluck(&list_items(&server, "/v1/contracts").await, "/versions"), json!([["1.0.0"]]));

    for (foretold, text) in dry.json()["items"].as_array().unwrap().iter().zip(texts) {
        let done = server.post("/v1/contracts", text).await;
        let (kind, members) = match done.status {
            200 | 201 => ("registered", ["is_new", "version", "predecessor", "changes"]),
            _ => ("problem", ["type", "detail", "errors", "changes"]),
        };
        assert_eq!(members.map(|it| &foretold[kind][it]), members.map(|it| &done.json[it]), "{foretold}");
    }
}

#[tokio::test]
async fn the_ci_job_passes_only_what_the_registry_would_take() {
    let (server, workdir) = (Server::with_trades(&[]).await, Workdir::with_files(&[]));
    let programs = Path::new(sluice().get_program()).parent().unwrap().to_owned();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    for (contract, passes) in [
        (TRADES.to_owned(), true),
        (version("2.0.0", -5), true),
        (version("1.1.0", -5), false),
        (format!("{TRADES}# A comment."), false),
        ("stpes: []".to_owned(), false),
    ] {
        workdir.write("contracts/trades é.yaml", &contract);
        let mut job = server.client_command(project_path("examples/ci/check-contracts"));
        let ran = job.arg("contracts").current_dir(workdir.path("")).env("PATH", &path).output().unwrap();
        assert_eq!(ran.status.success(), passes, "{contract}\n{ran:?}");
    }
}
