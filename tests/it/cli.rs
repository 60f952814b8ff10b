//! The command line, as a script sees it.

use clap::CommandFactory;

use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::server::{BAD, GOOD, Server, TRADES};

fn workdir() -> Workdir {
    Workdir::with_files(&[
        ("trades.yaml", TRADES),
        ("good.csv", GOOD),
        ("bad.csv", BAD),
        ("cut.csv", "id,price\n\"a,1\n"),
        ("broken.yaml", "name: a\nstpes: []\n"),
        ("steps.yaml", "- row_count_match: {count: 3}"),
    ])
}

#[test]
fn the_exit_status_reports_the_outcome() {
    let workdir = workdir();
    for (arguments, status) in [
        ("validate trades.yaml good.csv", 0),
        ("validate trades.yaml bad.csv", 1),
        ("validate trades.yaml good.csv --steps steps.yaml", 1),
        ("validate broken.yaml good.csv", 2),
        ("validate trades.yaml absent.csv", 2),
        ("validate trades.yaml good.csv --tag priority:high", 2),
        ("validate trades.yaml cut.csv", 3),
        ("lint trades.yaml", 0),
        ("lint trades.yaml broken.yaml", 2),
        ("push trades.yaml --url http://127.0.0.1:1", 4),
    ] {
        assert_eq!(workdir.run(arguments).status, status, "{arguments}");
    }
}

#[test]
fn the_table_shows_samples_and_keeps_cells_from_acting_on_the_terminal() {
    let workdir = workdir();
    let table = workdir.pipe(b"id,price\n\x1b[2J,-1\n\x1b[2J,1\n", "validate trades.yaml -").stdout;
    assert_contains(&table, "row 1 (line 2): price = \"-1\"");
    assert_contains(&table, "id = \"\\u{1b}[2J\"");
    assert_contains(&table, "FAILED  0 of 2 rows valid");
}

#[test]
fn json_and_junit_carry_the_report() {
    let workdir = workdir();
    let report = workdir.run("validate trades.yaml bad.csv --json --tag priority:high --tag-match any").json();
    assert_eq!(report["batch"]["digest"], sluice_contract::model::digest_of(BAD.as_bytes()));
    assert_eq!(report["checks"][1]["samples"][0]["values"]["price"], "-2.50");
    assert_eq!(report["filtered_out"][0]["method"], "rows_distinct");

    let xml = workdir.pipe(b"id,price\n<a>,1\n<a>,1\n", "validate trades.yaml - --junit").stdout;
    assert_contains(&xml, r#"tests="3" skipped="0" failures="1""#);
    assert_contains(&xml, "&lt;a&gt;");
}

#[test]
fn lint_names_file_line_and_column() {
    let workdir = workdir();
    assert_contains(&workdir.run("lint broken.yaml").stdout, "broken.yaml:2:1: error: `stpes` is not a contract key");
    assert_eq!(workdir.run("lint broken.yaml --json").json()[0]["errors"][0]["suggestion"], "did you mean `steps`?");
}

#[test]
fn every_flag_has_help() {
    let mut commands = vec![sluice::cli::Cli::command()];
    while let Some(command) = commands.pop() {
        commands.extend(command.get_subcommands().cloned());
        for argument in command.get_arguments() {
            assert!(argument.get_help().is_some(), "{} {}", command.get_name(), argument.get_id());
        }
    }
}

#[tokio::test]
async fn push_and_submit_give_what_validate_gives() {
    let server = Server::start(&[("SLUICE_ADMIN_KEY", "sesame")]).await;
    let workdir = workdir();
    let run = |arguments: &str| workdir.run(&format!("{arguments} --url {} --key sesame", server.url));
    assert_contains(&run("push trades.yaml").stdout, "registered: trades 1.0.0");
    assert_contains(&run("push trades.yaml").stdout, "already registered");
    assert_eq!(run("push broken.yaml").status, 2);
    assert_eq!(workdir.run(&format!("push trades.yaml --url {}", server.url)).status, 2);

    let submitted = run("submit trades bad.csv --json --steps steps.yaml --context job=7");
    let local = workdir.run("validate trades.yaml bad.csv --json --steps steps.yaml --context job=7").json();
    assert_eq!(submitted.status, 1);
    for field in ["checks", "rows", "verdict", "contract", "batch", "context"] {
        assert_eq!(submitted.json()[field], local[field], "{field}");
    }
    let statuses =
        ["submit trades good.csv", "submit absent good.csv", "submit trades cut.csv"].map(|call| run(call).status);
    assert_eq!(statuses, [0, 2, 3]);
}

#[test]
fn swapped_arguments_and_a_code_that_may_mean_null_are_pointed_out() {
    let workdir = Workdir::with_files(&[("birds.csv", "sex,mass\nmale,1\nNA,2\n")]);
    let draft = workdir.run("infer birds.csv").stdout;
    assert_contains(&draft, "sex: NA counts as a value here");
    workdir.write("birds.yaml", draft);
    let swapped = workdir.run("validate birds.csv birds.yaml");
    assert_eq!(swapped.status, 2);
    assert_contains(&swapped.stderr, "name the contract first");
}
