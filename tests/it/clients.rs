//! Generated clients and the examples, against a live server.

use std::path::Path;
use std::process::Command;

use crate::support::command::{Desk, sluice};
use crate::support::server::{ADMIN, BAD, Server, TRADES};
use crate::support::{assert_contains, output_of, project_file, project_path, tool};

/// With [`BAD`] as `bad.parquet`.
fn desk() -> Desk {
    let desk = Desk::with(&[
        ("any.yaml", "name: any\nschema: {id: String, price: Float64}"),
        ("bad.csv", BAD),
        ("trades.yaml", TRADES),
    ]);
    assert_eq!(desk.run("validate any.yaml bad.csv --valid-out bad.parquet").status, 0);
    desk
}

#[tokio::test]
#[ignore = "needs Python: run `make test-all`"]
async fn a_generated_python_client_works() {
    let (server, desk) = (Server::start(&[ADMIN]).await, desk());
    let mut generate = server.client_program(tool("openapi-python-client"));
    generate.args([
        "generate",
        "--path=openapi/openapi.json",
        "--config=examples/python/client-generator.yaml",
        "--meta=none",
        "--fail-on-warning",
    ]);
    output_of(
        generate.arg("--output-path").arg(desk.path("sluice_client")).env("PATH", tool("ruff").parent().unwrap()),
    );
    let mut test = server.client_program(tool("pytest"));
    output_of(
        test.args(["-p", "no:cacheprovider", "tests/python/test_client.py"])
            .env("PYTHONPATH", desk.path(""))
            .env("FILES", desk.path("")),
    );
}

#[tokio::test]
#[ignore = "needs Node.js: run `make test-all`"]
async fn a_generated_typescript_client_works() {
    let (server, desk) = (Server::start(&[ADMIN]).await, desk());
    output_of(server.client_program("npm").args(["run", "--prefix", "tests/node", "generate"]));
    output_of(server.client_program(tool("tsc")).args(["--project", "tests/node"]));
    output_of(server.client_program(tool("tsx")).arg("tests/node/client.ts").env("FILES", desk.path("")));
}

#[tokio::test]
#[ignore = "needs Python: run `make test-all`"]
async fn the_python_examples_work() {
    let desk = desk();
    let server =
        Server::with_trades(&[ADMIN, ("SLUICE_SOURCES", &format!("file://{}", desk.path("").display()))]).await;
    let mut test = server.client_program(tool("pytest"));
    output_of(
        test.args(["-p", "no:cacheprovider", "tests/python/test_examples.py"])
            .env("PYTHONPATH", "examples/python")
            .env("FILES", desk.path("")),
    );
}

#[tokio::test]
#[ignore = "needs promtool: run `make test-all`"]
async fn the_alert_rules_fire_and_name_real_metrics() {
    let server = Server::with_trades(&[]).await;
    output_of(server.client_program(tool("promtool")).args(["test", "rules", "examples/prometheus/alerts.test.yml"]));
    server.upload("", BAD).await.expect(201);
    let (metrics, rules) = (server.get("/metrics").await.text(), project_file("examples/prometheus/alerts.yml"));
    regex::Regex::new(r"sluice_\w+")
        .unwrap()
        .find_iter(&rules)
        .for_each(|name| assert_contains(&metrics, name.as_str()));
}

#[test]
fn the_ci_job_stops_a_broken_contract_and_too_small_a_bump() {
    let desk = Desk::with(&[("contracts/trades é.yaml", TRADES)]);
    let git = |arguments: &str| output_of(Command::new("git").args(arguments.split(' ')).current_dir(desk.path("")));
    git("init");
    git("add .");
    git("-c user.name=test -c user.email=test@example.org -c commit.gpgsign=false commit -m first");
    let path =
        format!("{}:{}", Path::new(sluice().get_program()).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let looser = TRADES.replace("value: 0", "value: -5");
    for (contract, status) in
        [(TRADES, 0), (&looser.replace("1.0.0", "2.0.0"), 0), (&looser.replace("1.0.0", "1.1.0"), 1), ("stpes: []", 1)]
    {
        desk.write("contracts/trades é.yaml", contract);
        let mut job = Command::new(project_path("examples/ci/check-contracts"));
        let ran = job.args(["contracts", "HEAD"]).current_dir(desk.path("")).env("PATH", &path).output().unwrap();
        assert_eq!(ran.status.code(), Some(status), "{contract}\n{ran:?}");
    }
}
