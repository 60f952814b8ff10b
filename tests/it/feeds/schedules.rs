//! When batches are due, and how large they may be.

use chrono::{TimeDelta, Utc};
use serde_json::json;
use sluice_contract::report::Status;
use sluice_engine::history::prior_state::{Accepted, FeedState};
use sluice_engine::input::Label;

use super::server_with;
use crate::support::engine::{lint, parse_contract, plan, settings, validate_with};
use crate::support::replica::Replicas;
use crate::support::requests::{list_items, pluck};
use crate::support::server::eventually;

#[test]
fn windows_follow_the_zone_and_the_calendar() {
    for (sla, expected) in [
        ("due: 18:00, timezone: Europe/Paris", "03-27 17:00, 03-30 16:00, 03-31 16:00"),
        ("due: ['09:00', '06:00'], business_days: [sat], grace: 90 minutes", "03-28 07:30, 03-28 10:30"),
        ("due: '02:30', business_days: [sun], timezone: Europe/Paris", "03-29 01:30"),
        ("due: '08:00', every: quarter_end, holidays: [2026-03-31]", "03-30 08:00"),
        ("due: '08:00', business_days: [mon, thu], partition: 'd%d', lag: 1", "03-30 08:00 d26"),
    ] {
        let contract = parse_contract(&format!("name: t\nsla: {{{sla}}}"));
        let [after, until] = ["2026-03-27T00:00:00Z", "2026-04-01T00:00:00Z"].map(|time| time.parse().unwrap());
        let windows = contract.datasets[0].sla.as_ref().unwrap().windows(after, until);
        let deadlines = windows.map(|it| {
            format!("{} {}", it.deadline.format("%m-%d %H:%M"), it.partition.unwrap_or_default()).trim().to_owned()
        });
        assert_eq!(deadlines.collect::<Vec<_>>().join(", "), expected, "{sla}");
    }
    let errors =
        lint("name: t\nsla: {due: noon, holidays: [xmas], timezone: Mars, lag: 1, grase: 1h, partition: null}").errors;
    assert_eq!(errors.len(), 5, "{errors:#?}");
}

#[tokio::test]
async fn a_window_counts_each_partition_that_was_accepted_in_it_once() {
    let replicas = Replicas::at("2026-03-02T00:00:00Z").await;
    let server = &replicas.server;
    let contract = "name: trades\nversion: 1.0.0\nschema: {n: Int64}\nsla: {due: ['06:00', '12:00', '18:00'], grace: 5m, min_rows: 3}";
    server.post("/v1/contracts", contract).await.expect(201);
    for (hour, batches) in
        [("05", ["partition=a", "partition=b"]), ("11", ["partition=c", "partition=c"]), ("17", ["", ""])]
    {
        replicas.advance_to(&format!("2026-03-02T{hour}:00:00Z")).await;
        for query in batches {
            server.upload(query, "n\n1\n2\n").await.expect(201);
        }
    }
    // Registering a version during the grace period does not lose the window.
    replicas.advance_to("2026-03-02T18:01:00Z").await;
    server.post("/v1/contracts", contract.replace("1.0.0", "1.0.1")).await.expect(201);
    replicas.advance_to("2026-03-02T23:00:00Z").await;
    let windows = list_items(server, "/v1/contracts/trades/windows").await;
    assert_eq!(
        (pluck(&windows, "/status"), pluck(&windows, "/rows")),
        (json!(["missing", "short", "met"]), json!([0, 2, 4]))
    );
    assert_eq!(list_items(server, "/v1/contracts/trades/windows?status=short").await, windows[1..2]);
}

#[tokio::test]
async fn the_server_detects_a_missed_window_on_its_own_timer() {
    let server = server_with("").await;
    let due = (Utc::now() + TimeDelta::seconds(10)).format("%T");
    let contract = format!("name: late\nsla: {{due: '{due}', business_days: [mon, tue, wed, thu, fri, sat, sun]}}");
    server.post("/v1/contracts", contract).await.expect(201);
    assert_eq!(
        eventually(async || list_items(&server, "/v1/contracts/late/windows").await.pop()).await["status"],
        "missing"
    );
}

#[test]
fn special_days_have_bounds_of_their_own_and_stay_out_of_the_baseline() {
    let plan = plan(
        "steps: [row_count_vs_history: {ratio: [0.5, 1], month_end: [2, 2], quarter_end: [3, 3], dates: {2026-12-24: [0, 0.25]}}]",
    );
    let history = [("2026-02-27", 99), ("2026-01-30", 99), ("2025-12-31", 99), ("x", 4), ("y", 3), ("z", 50)];
    let status = |partition: &str, rows: usize, known: usize| {
        let (mut settings, submitted_at) = (settings(), "2026-03-02T00:00:00Z".parse().unwrap());
        let recent = history[..known]
            .iter()
            .map(|&(name, rows)| Accepted { partition: name.into(), submitted_at, rows })
            .collect();
        settings.prior_state.feed =
            Some(FeedState { partition: Some(partition.into()), recent, ..FeedState::default() });
        validate_with(&plan, format!("n\n{}", "1\n".repeat(rows)).as_bytes(), Label::Generic, &settings).findings.checks
            [0]
        .status
    };
    for (partition, allowed) in
        [("2026-05-28", 2..=4), ("dt=20260529/eu", 8..=8), ("2026-06-30", 12..=12), ("2026-12-24", 1..=1)]
    {
        let passing: Vec<_> = (1..14).filter(|rows| status(partition, *rows, 6) == Status::Passed).collect();
        assert_eq!(passing, allowed.collect::<Vec<_>>(), "{partition}");
    }
    assert_eq!(status("2026-05-28", 99, 5), Status::Skipped);
}

#[tokio::test]
async fn a_late_batch_belongs_to_the_window_that_it_missed() {
    let replicas = Replicas::at("2026-03-02T00:00:00Z").await;
    let server = &replicas.server;
    server.post("/v1/contracts", "name: trades\nschema: {n: Int64}\nsla: {due: '18:00'}").await.expect(201);
    // Each business day from Monday on has the batches sent since the last deadline, and its window's expected status.
    type Deliveries = &'static [(&'static str, &'static str)];
    let days: [(&str, Deliveries, &str); 10] = [
        ("02", &[], "missing"),
        ("03", &[("02T19", "a")], "missing"),
        ("04", &[("03T19", "b"), ("04T17", "c")], "met"),
        ("05", &[], "missing"),
        // A batch that is never sent causes only one more missing window.
        ("06", &[("06T17", "d")], "missing"),
        ("09", &[("09T17", "e")], "met"),
        ("10", &[], "missing"),
        ("11", &[("11T09", "2026-03-11")], "met"),
        ("12", &[], "missing"),
        ("13", &[("13T08", "2026-03-12"), ("13T09", "2026-03-12")], "missing"),
    ];
    for (day, batches, expected) in days {
        for (time, partition) in batches {
            replicas.advance_to(&format!("2026-03-{time}:00:00Z")).await;
            server.upload(&format!("partition={partition}"), "n\n1\n").await.expect(201);
        }
        replicas.advance_to(&format!("2026-03-{day}T18:30:00Z")).await;
        assert_eq!(list_items(server, "/v1/contracts/trades/windows").await[0]["status"], expected, "day {day}");
    }
    assert_eq!(list_items(server, "/v1/contracts/trades/windows").await[0]["late"].as_array().unwrap().len(), 2);
}
