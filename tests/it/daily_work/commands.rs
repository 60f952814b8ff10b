//! A morning on call, on the command line.

use serde_json::json;

use super::{ninety_days, prices};
use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::replica::Replicas;
use crate::support::requests::pluck;
use crate::support::server::{ADMIN, Server, TRADES};

/// The server runs in this process, so a command must not block its only thread.
#[tokio::test(flavor = "multi_thread")]
async fn a_morning_on_call() {
    let (replicas, workdir) = (Replicas::at("2026-01-01T08:00:00Z").await, Workdir::with_files(&[]));
    ninety_days(&replicas).await;
    let run = |arguments: &str| replicas.server.run_cli(&workdir, arguments);
    let table = |arguments: &str, status: i32| {
        let output = run(arguments);
        assert_eq!(output.status, status, "{arguments}: {}", output.stderr);
        output.stdout.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    };
    let items = |arguments: &str| run(&format!("{arguments} --json")).json()["items"].as_array().unwrap().clone();

    assert_contains(&table("contracts --owner market-data", 0), "prices 1.0.0 active 1 market-data 2026-01-01");
    assert_eq!(table("contracts --owner other", 0), "No contract is listed. `sluice push FILE` registers one.\n");
    let holds = items("holds");
    let [today, yesterday] = [0, 1].map(|index| holds[index]["validation"].as_str().unwrap());
    assert_contains(
        &table("holds", 0),
        &format!("{today} prices 2026-03-31 2026-03-31 17:10Z 1 8\n col_vals_gt on price"),
    );
    assert_contains(
        &table(&format!("report {today}"), 1),
        "id positive, failing since 2026-02-24; it first broke in 2026-01-10",
    );
    assert_eq!(
        run(&format!("report {today} --json")).json(),
        replicas.server.get(&format!("/v1/validations/{today}")).await.json
    );

    assert_contains(&table(&format!("rows {today}"), 0), "id price venue trader _row _line _reasons\n=B0 -1");
    assert_eq!(pluck(&items(&format!("rows {today} --kind valid --limit 2")), "/id"), json!(["B1", "B2"]));
    assert_contains(&run(&format!("rows {today} --kind valid --limit 2")).stderr, "first 2 rows");
    assert_contains(&table(&format!("rows {today} --format csv"), 0), "'=B0");
    table(&format!("rows {today} --out bad.csv --escape-formulas=false"), 0);
    assert_contains(&std::fs::read_to_string(workdir.path("bad.csv")).unwrap(), "\n=B0,-1");
    assert_contains(&run(&format!("rows {today} --out bad.txt")).stderr, "must end in");

    assert_eq!((items("reports").len(), items("reports --all").len()), (50, 90));
    let first = run("reports --verdict failed --limit 30 --json").json();
    assert_eq!(items(&format!("reports --verdict failed --cursor {}", first["next"].as_str().unwrap())).len(), 6);
    assert_contains(
        &table("reports --partition 2026-01-10 --until 2026-02-01", 0),
        "failed prices 1.0.0 2026-01-10 1 9",
    );
    assert_contains(&table("partitions prices --status missing", 0), "2026-03-21 missing");
    assert_contains(
        &table("check-results --column venue --status failed --limit 1", 0),
        "2026-03-09 listed 1 10 2026-03-06",
    );

    assert_contains(
        &table(&format!("release {today} --reason Right. --false-alarm"), 0),
        "prices 2026-03-31 is now clear.",
    );
    assert_contains(&table(&format!("reject {yesterday} --reason Wrong."), 0), "prices 2026-03-30 is now held.");
    assert_contains(&run(&format!("release {yesterday} --reason Late.")).stderr, "decided on already");
    assert_eq!(table("holds", 0), "Nothing waits for a decision.\n");
    assert_eq!(run(&format!("recall {today} --reason Wrong. --json")).json()["partition"]["status"], "held");
    assert_contains(&table(&format!("report {today}"), 1), "Recalled by local, 2026-04-01 07:00 UTC: “Wrong.”");

    let waiver = run("waive prices positive --reason Known. --expires-at 2d --json").json();
    assert_contains(&table("waivers prices", 0), "positive 2026-04-03 07:00Z market-data local");
    workdir.write("prices.csv", prices(90, -1, "XNYS"));
    workdir.write("venues.csv", "venue\nXPAR\nXLON\nXNYS\n");
    assert_contains(&table("references venues --put venues.csv", 0), "venues 2 3");
    assert_eq!(pluck(&items("references venues"), "/version"), json!([2, 1]));
    assert_contains(&table("references", 0), "venues 2 3 2026-04-01 07:00Z local venue");
    table("submit prices prices.csv", 0);
    assert_contains(
        &table(&format!("waivers prices --revoke {}", waiver["id"].as_str().unwrap()), 0),
        "revoked by local",
    );
    table("submit prices prices.csv", 1);
}

#[tokio::test]
async fn a_second_approver_is_named_and_users_text_cannot_control_the_terminal() {
    let (server, workdir) = (Server::start(&[ADMIN]).await, Workdir::with_files(&[]));
    server.post("/v1/contracts", format!("{TRADES}gate: {{second_approver: true}}")).await.expect(201);
    let held = server.upload("partition=1", "id,price\n\u{202e}\u{1b}[2J,-1\n").await.json;
    let id = held["id"].as_str().unwrap();
    let first = server.run_cli(&workdir, &format!("release {id} --reason \u{1b}[2J\u{202e}"));
    assert_contains(&first.stdout, "stays held until a second approver");
    for output in [first, server.run_cli(&workdir, "holds"), server.run_cli(&workdir, &format!("rows {id}"))] {
        assert!(output.stdout.contains("[2J") && !output.stdout.contains(['\u{1b}', '\u{202e}']), "{}", output.stdout);
    }
}
