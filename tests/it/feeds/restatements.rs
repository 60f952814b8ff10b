//! Restatements: values that must not change unless the change is declared.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{deliver, server_with};
use crate::support::assert_contains;
use crate::support::requests::{decide, list_items, pluck, verdict_and_failures};
use crate::support::server::Server;

const LEDGER: &str = "\
schema: {k: String, v: Float64, settled: Boolean, restated: Boolean}
steps:
  - no_silent_restatement: {key: k, columns: v, final_when: settled, restated_when: restated, id: kept}
  - col_vals_lt: {columns: v, value: 100, na_pass: true, id: small}
";

fn batch(rows: &str) -> String {
    format!("k,v,settled,restated\n{}\n", rows.replace(' ', "\n"))
}

async fn values(server: &Server, key: &str) -> Value {
    pluck(&list_items(server, &format!("/v1/contracts/trades/values?column=v&key={key}")).await, "/value")
}

#[tokio::test]
async fn the_server_agrees_with_a_plain_model_over_many_deliveries() {
    let server = server_with(&format!("{LEDGER}gate: {{on_error: skip}}")).await;
    let (mut random, mut known) = (fastrand::Rng::with_seed(8), HashMap::<u8, (Vec<Option<u8>>, bool)>::new());
    let text = |value: Option<u8>| value.map(|value| value.to_string());
    for day in 0..22 {
        let (mut rows, mut silent) = (vec![format!("day{day},1,true,false")], Vec::new());
        for _ in 0..random.usize(1..12) {
            let (key, value) = (random.u8(..25), Some(random.u8(..4)).filter(|value| *value > 0));
            let (settled, restated) =
                (random.choice(["true", "false", "false", ""]).unwrap(), random.choice(["true", "false", ""]).unwrap());
            rows.push(format!("k{key},{},{settled},{restated}", text(value).unwrap_or_default()));
            let (history, is_final) = known.entry(key).or_default();
            let (is_changed, becomes_final) = (history.last() != Some(&value), settled != "false" && !*is_final);
            if is_changed && *is_final && restated != "true" {
                silent.push(rows.len());
            } else if is_changed || becomes_final {
                history.push(value);
                *is_final |= becomes_final;
            }
        }
        let report = server.upload(&format!("partition={day}&samples=99"), batch(&rows.join(" "))).await.json;
        assert_eq!(pluck(report["checks"][1]["samples"].as_array().unwrap(), "/row"), json!(silent), "day {day}");
    }
    // Without its cache, like a replica that has never seen the feed, the server returns the same history.
    // The marker of the last erasure stays, or the server would empty the cache again in the middle of a request.
    let cached = std::fs::read_dir(server.data_folder().join("cache")).unwrap().map(Result::unwrap);
    let tables: Vec<_> = cached.filter(|file| file.file_name().to_string_lossy().starts_with("sha256-")).collect();
    assert!(!tables.is_empty());
    tables.iter().for_each(|file| std::fs::remove_file(file.path()).unwrap());
    for (key, (history, _)) in known {
        assert_eq!(
            values(&server, &format!("k{key}")).await,
            history.into_iter().rev().map(text).collect::<Value>(),
            "k{key}"
        );
    }
}

#[tokio::test]
async fn a_row_whose_condition_has_an_error_fails_and_stays_out_of_the_history() {
    for contract in [
        LEDGER.replace("final_when: settled", "final_when: 1 / v > 0"),
        LEDGER.replace("restated_when: restated", "restated_when: 1 / v < 0"),
    ] {
        let server = server_with(&format!("{contract}gate: {{on_error: skip}}")).await;
        let report = server.upload("partition=p", batch("a,1,true,false b,0,true,false")).await.json;
        assert_eq!(pluck(report["checks"][1]["samples"].as_array().unwrap(), "/row"), json!([2]), "{contract}");
        assert_eq!((values(&server, "a").await, values(&server, "b").await), (json!(["1"]), json!([])));
    }
}

#[tokio::test]
async fn only_accepted_deliveries_enter_the_value_history() {
    let server = server_with(LEDGER).await;
    for (query, rows) in [("", "a,1,,"), ("partition=p", "a,2,, z,100,,"), ("partition=p&on_error=skip", "a,3,,")] {
        server.upload(query, batch(rows)).await.expect(201);
    }
    assert_eq!(verdict_and_failures(&deliver(&server, "p", batch("a,4.0,,")).await.json), "passed");
    assert_eq!(
        verdict_and_failures(
            &server.upload("", r#"{"k": "a", "v": 4, "settled": true, "restated": false}"#).await.json
        ),
        "passed"
    );

    // A step that a request adds does not write to the value history.
    let steps = "[no_silent_restatement: {key: [k], columns: v, restated_when: 'true'}]";
    let form = reqwest::multipart::Form::new().text("steps", steps).text("file", batch("b,1,false,"));
    let request = server.request(reqwest::Method::POST, "/v1/contracts/trades/validations?partition=own");
    crate::support::server::Reply::send(request.multipart(form)).await.expect(201);
    assert_eq!(verdict_and_failures(&server.upload("", batch("b,2,,")).await.json), "passed");

    // The value history outlasts a change to the contract's steps.
    let changed =
        format!("name: trades\nversion: 1.1.0\n{LEDGER}  - no_silent_restatement: {{key: k, columns: v, id: strict}}");
    server.post("/v1/contracts", changed).await.expect(201);
    let held = deliver(&server, "q", batch("a,5,,")).await;
    assert_eq!(
        (verdict_and_failures(&held.json), values(&server, "a").await),
        ("failed kept strict".to_owned(), json!(["4"]))
    );
}

#[tokio::test]
async fn a_release_enters_the_history_unless_it_would_overwrite_what_nobody_saw() {
    let server = server_with(LEDGER).await;
    deliver(&server, "0", batch("a,1,,")).await;
    let (seen, unseen) =
        (deliver(&server, "1", batch("a,2,, c,1,,")).await, deliver(&server, "2", batch("b,100,,")).await);
    deliver(&server, "3", batch("b,7,,")).await;
    decide(&server, &seen, "release").await.expect(201);
    assert_contains(decide(&server, &unseen, "release").await.problem(409), "send it again");
    assert_eq!(
        [values(&server, "a").await, values(&server, "b").await, values(&server, "c").await],
        [json!(["2", "1"]), json!(["7"]), json!(["1"])]
    );
}

#[tokio::test]
async fn of_racing_batches_one_wins() {
    let server = Server::start(&[("SLUICE_WORKERS", "6")]).await;
    server.post("/v1/contracts", format!("name: trades\n{LEDGER}")).await.expect(201);
    let race = async |value: u32| {
        verdict_and_failures(&deliver(&server, &value.to_string(), batch(&format!("a,{value},,"))).await.json)
    };
    let outcomes = futures::future::join_all((0..6).map(race)).await;
    let winners: Vec<_> = (0..6).filter(|value| outcomes[*value] == "passed").map(|value| value.to_string()).collect();
    assert_eq!((winners.len(), values(&server, "a").await), (1, json!(winners)), "{outcomes:?}");
    assert_eq!(outcomes.iter().filter(|outcome| *outcome == "failed kept").count(), 5);
}
