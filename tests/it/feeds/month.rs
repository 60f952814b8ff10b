//! The example's vendor feed, through March 2026, first live and then after a backfill.

use serde_json::json;

use crate::support::command::Workdir;
use crate::support::receiver::Receiver;
use crate::support::replica::Replicas;
use crate::support::requests::{decide, list_items, pluck, put_reference, verdict_and_failures};
use crate::support::server::Reply;
use crate::support::{assert_contains, project_file};

const FEED: &str = "/v1/contracts/vendor-prices";

fn example(name: &str) -> String {
    project_file(&format!("examples/vendor-prices/{name}"))
}

fn prices(day: u32, instruments: u32) -> String {
    let row = |number: u32| format!("BOND-{number:02},2026-03-{day:02},{}.25,final,false\n", 1000 + 10 * number + day);
    "instrument,price_date,price,status,restated\n".to_owned() + &(1..=instruments).map(row).collect::<String>()
}

#[tokio::test]
async fn a_month_of_vendor_prices() {
    let (replicas, pager) = (Replicas::at("2026-03-01T09:00:00Z").await, Receiver::up());
    let server = &replicas.server;
    server.post("/v1/contracts", example("contract.yaml")).await.expect(201);
    put_reference(server, "instruments", example("instruments.csv")).await.expect(201);
    let (webhook, _) = pager.subscribe(server, json!({"owner": "market-data"})).await;
    assert_eq!(prices(2, 10), example("2026-03-02.csv"));
    let deliver = async |day: u32, batch: String, expected: &str| {
        let reply = server.post(&format!("{FEED}/validations?partition=2026-03-{day:02}"), batch).await.expect(201);
        assert_eq!(verdict_and_failures(&reply.json), expected, "on day {day}: {}", reply.json["reasons"]);
        reply
    };

    for day in (2..=31).filter(|day| !matches!(day % 7, 0 | 1)) {
        replicas.advance_to(&format!("2026-03-{day:02}T16:45:00Z")).await;
        let usual = prices(day, 10);
        match day {
            // The first batch is stale, and is corrected before the deadline.
            5 => {
                deliver(day, prices(4, 10), "failed fresh own-date not-resent").await;
                deliver(day, usual, "passed").await;
            }
            // The batch of the 10th never comes, and the 17th is a holiday.
            10 | 17 => {}
            // The batch has a new instrument, and passes once that is added to the reference.
            12 => {
                let batch = usual + "BOND-99,2026-03-12,1000,final,false\n";
                let held = deliver(day, batch.clone(), "failed known-instrument").await;
                put_reference(server, "instruments", example("instruments.csv") + "BOND-99,EUR\n").await.expect(201);
                let passed = deliver(day, batch, "passed").await;
                let versions = [&held, &passed].map(|reply| &reply.json["pinned"]["references"][0]["version"]);
                assert_eq!(json!(versions), json!([1, 2]));
                assert_contains(
                    &server.get(&format!("{}/rows?kind=invalid", held.location())).await.expect(200).text(),
                    "BOND-99",
                );
            }
            19 => {
                let grouped = usual.replace("-19,1", "-19,\"1,").replace(".25,", ".25\",");
                let drifted = deliver(day, grouped, "failed format_drift").await;
                assert_contains(&drifted.json["reasons"].to_string(), "`thousands` of `price`");
                deliver(day, usual, "passed").await;
            }
            // Monday's price is restated silently, and the restatement is declared the day after.
            24 => {
                let held = deliver(
                    day,
                    usual + "BOND-01,2026-03-23,999,final,false\n",
                    "failed own-date no-silent-restatement",
                )
                .await;
                decide(server, &held, "reject").await.expect(201);
            }
            25 => _ = deliver(day, usual + "BOND-01,2026-03-23,999,final,true\n", "passed").await,
            // The spike that passes on the 31st fails on an ordinary day, and held batches never enter the baseline.
            27 => {
                for _ in 0..3 {
                    deliver(day, prices(day, 30), "failed like-history volume").await;
                }
                deliver(day, usual, "passed").await;
            }
            31 => _ = deliver(day, prices(day, 30), "passed").await,
            _ => _ = deliver(day, usual, "passed").await,
        }
    }
    replicas.advance_to("2026-04-01T09:00:00Z").await;

    let windows = list_items(server, &format!("{FEED}/windows")).await;
    let unmet: Vec<_> = windows.iter().filter(|window| window["status"] != "met").cloned().collect();
    assert_eq!(
        (pluck(&unmet, "/partition"), pluck(&unmet, "/status")),
        (json!(["2026-03-24", "2026-03-10"]), json!(["short", "missing"]))
    );
    assert_eq!(
        (windows.len(), &windows[0]["deadline"], &unmet[0]["deadline"]),
        (21, &json!("2026-03-31T17:30:00Z"), &json!("2026-03-24T18:30:00Z"))
    );
    let alerts = list_items(server, &format!("{webhook}/alerts"))
        .await
        .into_iter()
        .filter(|it| it["event"].as_str().unwrap().starts_with("window"));
    assert_eq!(pluck(&alerts.collect::<Vec<_>>(), "/event"), json!(["window.short", "window.missing"]));

    let values = list_items(server, &format!("{FEED}/values?column=price&key=BOND-01&key=2026-03-23")).await;
    assert_eq!(
        (pluck(&values, "/value"), pluck(&values, "/declared")),
        (json!(["999", "1033.25"]), json!([true, false]))
    );
    assert_eq!(
        [0, 1].map(|index| &values[index]["known_at"].as_str().unwrap()[..16]),
        ["2026-03-25T16:45", "2026-03-23T16:45"]
    );

    for (subject, expected_days, first_failing) in [
        ("check=no-silent-restatement", ["2026-03-23", "2026-03-24", "2026-03-31"], "no-silent-restatement"),
        ("column=price", ["2026-03-26", "2026-03-27", "2026-03-31"], "like-history"),
    ] {
        let history = server.get(&format!("{FEED}/history?{subject}")).await.expect(200).json;
        let days = ["passed_before", "first_failed", "last_passed"].map(|point| &history[point]["partition"]);
        assert_eq!((json!(days), &history["first_failed"]["failing"]), (json!(expected_days), &json!([first_failing])));
    }

    // With today's reference and values, the 12th would pass and the 23rd would fail.
    let replay = server.post(&format!("{FEED}/replays?since=2026-03-01"), example("contract.yaml")).await;
    let replay = server.await_state(&replay.location(), "finished").await;
    assert_eq!(json!([replay["replayed"], replay["batches"]]), json!([26, []]), "{replay}");
}

#[tokio::test]
async fn a_backfill_then_faults_that_are_well_formed_and_a_recall() {
    let (replicas, pager) = (Replicas::at("2026-03-20T09:00:00Z").await, Receiver::up());
    let server = &replicas.server;
    server.post("/v1/contracts", example("contract.yaml")).await.expect(201);
    put_reference(server, "instruments", example("instruments.csv")).await.expect(201);
    let (webhook, _) = pager.subscribe(server, json!({})).await;
    let events = async || pluck(&list_items(server, &format!("{webhook}/alerts")).await, "/event");
    let send = async |day: u32, more: &str, batch: String| {
        server.post(&format!("{FEED}/validations?partition=2026-03-{day:02}{more}"), batch).await.expect(201)
    };
    let partition = async |rest: &str| server.get(&format!("{FEED}/partitions/2026-03-{rest}")).await.json;
    let reason = |reply: &Reply, id: &str| {
        let checks = reply.json["checks"].as_array().unwrap();
        checks.iter().find(|check| check["id"] == id).unwrap().clone()
    };

    // The past is loaded newest first, and one day needs a second try.
    assert_eq!(verdict_and_failures(&send(2, "&backfill=true", prices(3, 10)).await.json), "failed own-date");
    for day in (2..=19).rev().filter(|day| !matches!(day % 7, 0 | 1) && *day != 17) {
        let loaded = send(day, "&backfill=true", prices(day, 10)).await.json;
        assert_eq!(
            json!([loaded["verdict"], loaded["weakened"], loaded["as_of"]]),
            json!(["passed", [], format!("2026-03-{day:02}T18:30:00Z")])
        );
    }
    let second = partition("02").await;
    assert_eq!(json!([second["status"], second["batch"]["backfill"], events().await]), json!(["clear", true, []]));

    replicas.advance_to("2026-03-20T17:00:00Z").await;
    let in_cents = send(20, "", prices(20, 10).replace(".25,", "25,")).await;
    assert_eq!(verdict_and_failures(&in_cents.json), "failed like-history price-moves");
    assert_contains(
        reason(&in_cents, "like-history")["reason"].as_str().unwrap(),
        "in `price`, the typical size is 107000, and the usual range is ",
    );
    assert_eq!(
        reason(&in_cents, "price-moves")["samples"][0]["values"],
        json!({"price": "103025", "price (before)": "1029.25", "instrument": "BOND-01"})
    );
    let stale = send(20, "", prices(19, 10).replace("03-19", "03-20")).await;
    assert_eq!(reason(&stale, "like-history")["reason"], "`price` has exactly the values of the partition 2026-03-19");
    assert_eq!(verdict_and_failures(&send(20, "", prices(20, 10)).await.json), "passed");

    // A price that is 5% off passes, and is final, so its correction fails until the batch is recalled.
    replicas.advance_to("2026-03-23T17:00:00Z").await;
    let wrong = send(23, "", prices(23, 10).replace("1033.25", "1083.25")).await;
    replicas.advance_to("2026-03-23T18:00:00Z").await;
    let refused = send(23, "", prices(23, 10)).await;
    assert_eq!(reason(&refused, "no-silent-restatement")["samples"][0]["values"]["price (before)"], "1083.25");
    decide(server, &refused, "reject").await.expect(201);
    let recalled = decide(server, &wrong, "recall").await.expect(201).json;
    assert_eq!(
        json!([recalled["partition"]["status"], recalled["dependents"]["validations"][0]["validation"]]),
        json!(["held", refused.json["id"]])
    );
    assert_eq!(partition("23?as_of=2026-03-23T17:30:00Z").await["status"], "clear");

    // Of two corrections that race and disagree, only one can become final.
    let (one, other) =
        tokio::join!(send(23, "", prices(23, 10)), send(23, "", prices(23, 10).replace("1033.25", "1034")));
    let mut verdicts = [one, other].map(|reply| verdict_and_failures(&reply.json));
    verdicts.sort();
    assert_eq!(verdicts, ["failed no-silent-restatement", "passed"]);

    // Tuesday's batch misses its window. A backfill is no answer to that, and a delivery is.
    replicas.advance_to("2026-03-24T19:00:00Z").await;
    let missed = events().await;
    assert_eq!(missed[0], "window.missing");
    send(24, "&backfill=true", prices(24, 10)).await;
    assert_eq!(events().await, missed);
    for _ in 0..2 {
        assert_eq!(send(24, "", prices(24, 10)).await.json["verdict"], "passed");
    }
    let all = events().await;
    assert_eq!(json!([all[0], all[1]]), json!(["window.late", "window.missing"]));
    ["partition.recalled", "partition.cleared"].iter().for_each(|event| assert_contains(&all.to_string(), event));
    assert_eq!(list_items(server, &format!("{FEED}/windows")).await[0]["status"], "missing");

    let replay = server.post(&format!("{FEED}/replays?since=2026-03-01"), example("contract.yaml")).await;
    let replay = server.await_state(&replay.location(), "finished").await;
    assert_eq!(json!([replay["replayed"], replay["batches"]]), json!([24, []]), "{replay}");
    assert_contains(&server.get("/contracts/vendor-prices").await.text(), "2026-03-24: 1080, usually ");
}

#[test]
fn offline_a_check_without_its_state_is_not_evaluated() {
    let files = ["contract.yaml", "instruments.csv", "2026-03-02.csv"].map(|name| (name, example(name)));
    let workdir = Workdir::with_files(&files.each_ref().map(|(name, text)| (*name, text.as_str())));
    let run = |more: &str| {
        workdir
            .run(&format!(
                "validate contract.yaml 2026-03-02.csv --partition 2026-03-02 --as-of 2026-03-02T17:00:00Z --json{more}"
            ))
            .json()
    };
    let alone = run("");
    assert_eq!(
        verdict_and_failures(&alone),
        "failed not-resent like-history price-moves volume known-instrument no-silent-restatement"
    );
    assert_contains(&alone["reasons"].to_string(), "--reference instruments=FILE");
    let helped = run(" --reference instruments=instruments.csv");
    assert_eq!(
        verdict_and_failures(&helped),
        "failed not-resent like-history price-moves volume no-silent-restatement"
    );
    assert_eq!(helped["pinned"]["references"][0]["digest"], sluice_contract::model::digest_of(files[1].1.as_bytes()));
}
