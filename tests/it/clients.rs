//! Generated clients, the Python package and the alert rules, against a live server.

use crate::support::command::Workdir;
use crate::support::server::{ADMIN, BAD, Server, TRADES};
use crate::support::{assert_contains, project_file, project_path, stdout_of, tool_path};

/// Returns a working directory that also has [`BAD`] as `bad.parquet`.
fn workdir() -> Workdir {
    let workdir = Workdir::with_files(&[
        ("any.yaml", "name: any\nschema: {id: String, price: Float64}"),
        ("bad.csv", BAD),
        ("trades.yaml", TRADES),
    ]);
    assert_eq!(workdir.run("validate any.yaml bad.csv --valid-out bad.parquet").status, 0);
    workdir
}

#[tokio::test]
#[ignore = "needs Python: run `make test-all`"]
async fn a_generated_python_client_works() {
    let (server, workdir) = (Server::start(&[ADMIN]).await, workdir());
    let mut generate = server.client_command(tool_path("openapi-python-client"));
    generate.args([
        "generate",
        "--path=openapi/openapi.json",
        "--config=examples/python/client-generator.yaml",
        "--meta=none",
        "--fail-on-warning",
    ]);
    stdout_of(
        generate
            .arg("--output-path")
            .arg(workdir.path("sluice_client"))
            .env("PATH", tool_path("ruff").parent().unwrap()),
    );
    let mut test = server.client_command(tool_path("pytest"));
    stdout_of(
        test.args(["-p", "no:cacheprovider", "tests/python/test_client.py"])
            .env("PYTHONPATH", workdir.path(""))
            .env("FILES", workdir.path("")),
    );
}

#[tokio::test]
#[ignore = "needs Node.js: run `make test-all`"]
async fn a_generated_typescript_client_works() {
    let (server, workdir) = (Server::start(&[ADMIN]).await, workdir());
    stdout_of(server.client_command("npm").args(["run", "--prefix", "tests/node", "generate"]));
    stdout_of(server.client_command(tool_path("tsc")).args(["--project", "tests/node"]));
    stdout_of(server.client_command(tool_path("tsx")).arg("tests/node/client.ts").env("FILES", workdir.path("")));
}

#[test]
#[ignore = "needs Python, Airflow and Dagster: run `make test-all`"]
fn the_wheel_validates_serves_and_submits() {
    let mut command = std::process::Command::new(project_path("scripts/test-wheel"));
    stdout_of(command.env("SLUICE_BIN", env!("CARGO_BIN_EXE_sluice")).env("NO_PROXY", "127.0.0.1"));
}

#[tokio::test]
#[ignore = "needs promtool: run `make test-all`"]
async fn the_alert_rules_fire_and_name_real_metrics() {
    let server = Server::with_trades(&[]).await;
    stdout_of(server.client_command(tool_path("promtool")).args([
        "test",
        "rules",
        "examples/prometheus/alerts.test.yml",
    ]));
    server.upload("", BAD).await.expect(201);
    let (metrics, rules) = (server.get("/metrics").await.text(), project_file("examples/prometheus/alerts.yml"));
    let names: Vec<_> = regex::Regex::new(r"sluice_\w+").unwrap().find_iter(&rules).collect();
    assert!(!names.is_empty());
    names.iter().for_each(|name| assert_contains(&metrics, name.as_str()));
}
