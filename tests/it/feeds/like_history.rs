//! `like_history` on generated feeds, whose faults and ordinary changes are known.

use chrono::{Datelike, Days, NaiveDate};
use fastrand::Rng;
use futures::future::join_all;
use serde_json::json;
use sluice_contract::history::profile::ProfiledDelivery;
use sluice_contract::model::Plan;
use sluice_contract::report::{Status, ValidationResult};
use sluice_engine::history::prior_state::FeedState;
use sluice_engine::input::Label;

use super::{deliver, server_with};
use crate::support::assert_contains;
use crate::support::engine::{plan, settings, validate_with};
use crate::support::requests::decide;
use crate::support::server::{ADMIN, Server};

const SCHEMA: &str = "schema: {id: Int64, day: Date, desk: String, currency: String, price: Float64}";
const HEADER: &str = "id,day,desk,currency,price";

fn date(day: u64) -> NaiveDate {
    NaiveDate::from_ymd_opt(2026, 1, 5).unwrap() + Days::new(day)
}

/// A feed that grows by 2% a day, and has a quarter of its rows at weekends.
fn rows(day: u64) -> Vec<[String; 5]> {
    let (mut random, is_weekend) = (Rng::with_seed(day), date(day).weekday().number_from_monday() > 5);
    let count = (200.0 * 1.02_f64.powi(day as i32) / if is_weekend { 4.0 } else { 1.0 }) as u64;
    let row = |id: u64| {
        let (desk, price) = (["Rates", "Rates", "Credit", "Fx"][random.usize(..4)], 90.0 + 20.0 * random.f64());
        [
            (10_000_000 + 1000 * day + id).to_string(),
            date(day).to_string(),
            desk.to_owned(),
            "EUR".to_owned(),
            format!("{price:.2}"),
        ]
    };
    (0..count).map(row).collect()
}

fn csv(rows: &[[String; 5]]) -> String {
    rows.iter().fold(format!("{HEADER}\n"), |text, row| text + &row.join(",") + "\n")
}

fn changed(day: u64, column: usize, change: impl Fn(usize, &str) -> String) -> String {
    let mut rows = rows(day);
    rows.iter_mut().enumerate().for_each(|(number, row)| row[column] = change(number, &row[column]));
    csv(&rows)
}

fn in_cents(day: u64) -> String {
    changed(day, 4, |_, price| format!("{}.5", price.replace('.', "")))
}

/// Validates deliveries without a server.
struct Feed {
    plan: Plan,
    history: Vec<ProfiledDelivery>,
}

impl Feed {
    fn validate(&self, day: u64, batch: &str) -> ValidationResult {
        let mut settings = settings();
        settings.partition_date = Some(date(day));
        settings.prior_state.feed = Some(FeedState {
            partition: Some(date(day).to_string()),
            profiles: self.history.clone(),
            ..FeedState::default()
        });
        validate_with(&self.plan, batch.as_bytes(), Label::Csv, &settings)
    }

    /// Adds the batch to the history, and returns the check's status.
    fn accept(&mut self, day: u64, batch: &str) -> Status {
        let result = self.validate(day, batch);
        let profile = result.history_entry.unwrap().profile.unwrap();
        self.history.insert(
            0,
            ProfiledDelivery {
                partition: date(day).to_string(),
                date: Some(date(day)),
                is_released: false,
                profile: profile.into(),
            },
        );
        result.findings.checks.last().unwrap().status
    }
}

#[test]
fn weekdays_and_growth_pass_and_each_fault_is_named() {
    let mut feed =
        Feed { plan: plan(&format!("{SCHEMA}\nsteps: [like_history: {{min_history: 14}}]")), history: Vec::new() };
    for day in 0..30 {
        assert_eq!(
            feed.accept(day, &csv(&rows(day))),
            if day < 14 { Status::Skipped } else { Status::Passed },
            "{day}"
        );
    }
    let half =
        |other: &'static str| move |row: usize, own: &str| if row.is_multiple_of(2) { other } else { own }.to_owned();
    let without_fx: Vec<_> = rows(30).into_iter().filter(|row| row[2] != "Fx").collect();
    for (batch, finding) in [
        (in_cents(30), "in `price`, the typical size is"),
        (
            changed(30, 4, |_, price| format!("-{price}")),
            "the share of negative numbers is 100%, and the usual range is 0% to",
        ),
        (changed(30, 4, half("")), "in `price`, the share of nulls is 50%"),
        (changed(30, 4, half("0")), "in `price`, the share of zeros is 50%"),
        (
            changed(30, 4, |_, price| price[..price.len() - 3].to_owned()),
            "in `price`, the share of numbers with a fraction is 0%",
        ),
        (
            changed(30, 2, |_, desk| desk.to_lowercase()),
            "in `desk`, the share of values that start in lower case is 100%",
        ),
        (changed(30, 2, |_, _| "Rates".to_owned()), "in `desk`, the number of distinct values is 1"),
        (
            changed(30, 3, |row, own| if row == 7 { "USD" } else { own }.to_owned()),
            "`currency` has \"USD\" in 0.276% of its rows",
        ),
        (
            changed(30, 0, |row, id| if row < 2 { "10030000" } else { id }.to_owned()),
            "in `id`, the share of repeated values is 0.276%, and it is usually 0%",
        ),
        (changed(30, 1, |_, _| date(29).to_string()), "the latest date is -1, and it is usually 0"),
        (changed(29, 1, |_, _| date(30).to_string()), "`price` has exactly the values of the partition 2026-02-03"),
        (changed(23, 1, |_, _| date(30).to_string()), "`price` has exactly the values of the partition 2026-01-28"),
        (csv(&without_fx), "`desk` has no rows with \"Fx\""),
        (csv(&[rows(30), rows(30)].concat()), "the share of rows that occur more than once is 100%"),
        (csv(&rows(30)[..90]), "the number of rows is 90, and the usual range is"),
    ] {
        assert_contains(feed.validate(30, &batch).findings.checks[1].reason.as_deref().unwrap_or("it passed"), finding);
    }
}

/// Returns the check's findings on the batch, after `days` deliveries.
fn findings_after(days: u64, earlier: impl Fn(u64) -> String, batch: &str) -> Option<String> {
    let mut feed = Feed { plan: plan("steps: [like_history: {}]"), history: Vec::new() };
    (0..days).for_each(|day| _ = feed.accept(day, &earlier(day)));
    feed.validate(days, batch).findings.checks[0].reason.clone()
}

#[test]
fn a_part_of_the_date_follows_its_partition_into_the_next_month() {
    let batch = |day| format!("n,day,month\n1,{0},{1}\n2,{0},{1}\n", date(day).day(), date(day).month());
    assert_eq!(date(27).day(), 1);
    assert_eq!(findings_after(27, batch, &batch(27)), None);
    assert_eq!(
        findings_after(20, batch, &batch(19)).as_deref(),
        Some("`day` differs from the day of the partition's date, and never did before")
    );
}

#[test]
fn nulls_may_become_rare_again_and_do_not_hide_another_fault() {
    let batch = |nulls: u64, scale: u64| {
        let price = |row: u64| if row < nulls { String::new() } else { (scale * (100 + row % 2)).to_string() };
        (0..400).fold("desk,price\n".to_owned(), |text, row| format!("{text}Fx,{}\n", price(row)))
    };
    let stormy_week = |day| batch(if day < 14 { 2 } else { 120 }, 1);
    assert_eq!(findings_after(21, stormy_week, &batch(0, 1)), None);
    let found = findings_after(14, stormy_week, &batch(200, 100)).unwrap();
    assert_contains(&found, "in `price`, the share of nulls is 50%");
    assert_contains(&found, "in `price`, the typical size is");
}

#[test]
fn sensitivity_narrows_the_bounds_and_columns_limit_the_findings() {
    let status = |arguments: &str| {
        let mut feed =
            Feed { plan: plan(&format!("{SCHEMA}\nsteps: [like_history: {{{arguments}}}]")), history: Vec::new() };
        (0..14).for_each(|day| _ = feed.accept(day, &csv(&rows(day))));
        feed.accept(14, &changed(14, 4, |_, price| format!("{:.2}", 1.25 * price.parse::<f64>().unwrap())))
    };
    assert_eq!(
        ["", "sensitivity: high", "sensitivity: 2, columns: desk"].map(status),
        [Status::Passed, Status::Failed, Status::Passed]
    );
}

#[test]
fn two_hundred_noisy_columns_raise_few_false_alarms() {
    let (mut feed, mut random) =
        (Feed { plan: plan("steps: [like_history: {}]"), history: Vec::new() }, Rng::with_seed(1));
    let header = (0..200).map(|column| format!("c{column}")).collect::<Vec<_>>().join(",");
    let mut alarms = 0;
    for day in 0..30 {
        // Each column's level is drawn anew each day, between a third and three times the usual one.
        let levels: Vec<_> = (0..200).map(|_| 100.0 * (1.1 * (random.f64() - random.f64())).exp()).collect();
        let mut row =
            |_| levels.iter().map(|level| format!("{:.3}", level * (1.0 + random.f64()))).collect::<Vec<_>>().join(",");
        let batch = format!("{header}\n{}\n", (0..20).map(&mut row).collect::<Vec<_>>().join("\n"));
        alarms += u32::from(feed.accept(day, &batch) == Status::Failed && day >= 14);
    }
    assert!(alarms <= 1, "{alarms}");
}

async fn load(server: &Server, days: std::ops::Range<u64>, series: &str, batch: impl Fn(u64) -> String) {
    for day in days {
        deliver(server, &format!("{}{series}", date(day)), batch(day)).await;
    }
}

#[tokio::test]
async fn a_release_teaches_the_new_normal() {
    let server = server_with(&format!("{SCHEMA}\nsteps: [like_history: {{columns: price, min_history: 14}}]")).await;
    load(&server, 0..14, "", |day| csv(&rows(day))).await;
    let held = deliver(&server, &date(14).to_string(), in_cents(14)).await;
    assert_eq!(held.json["reasons"], json!(["like_history on price failed: its figure is beyond the limit"]));
    decide(&server, &held, "release").await.expect(201);
    for day in 15..25 {
        assert_eq!(deliver(&server, &date(day).to_string(), in_cents(day)).await.json["verdict"], "passed", "{day}");
    }
    assert_eq!(deliver(&server, &date(25).to_string(), csv(&rows(25))).await.json["verdict"], "failed");
}

#[tokio::test]
async fn deliveries_that_start_together_are_each_compared_with_the_partitions_before_their_own() {
    let server = server_with(&format!("{SCHEMA}\nsteps: [like_history: {{columns: price, min_history: 14}}]")).await;
    load(&server, 0..14, "", |day| csv(&rows(day))).await;
    let verdict =
        async |day: u64| deliver(&server, &date(day).to_string(), in_cents(day)).await.json["verdict"].clone();
    assert_eq!(join_all((14..22).map(verdict)).await, ["failed"; 8]);
    // These corrections have too few partitions before them to be compared.
    assert_eq!(join_all([13, 5].map(verdict)).await, ["passed"; 2]);
}

#[tokio::test]
async fn without_the_step_findings_are_notices_and_each_series_has_its_own_history() {
    let server = Server::start(&[ADMIN]).await;
    let contract = format!("name: trades\nversion: 1.0.0\n{SCHEMA}");
    server.post("/v1/contracts", contract.clone()).await.expect(201);
    load(&server, 0..14, "/eu", |day| csv(&rows(day))).await;
    load(&server, 0..14, "/jp", in_cents).await;
    let notices = async |series: &str| {
        let report = deliver(&server, &format!("{}/{series}", date(14)), in_cents(14)).await;
        assert_eq!(report.json["verdict"], "passed");
        (report.json["notices"].to_string(), report)
    };
    assert!(!notices("jp").await.0.contains("like_history"));
    let (shown, report) = notices("eu").await;
    assert_contains(&shown, "in `price`, the typical size is");

    // The usual range is made of other deliveries' values, so it takes the right to see values.
    let reader = server.create_key(json!({"name": "risk", "role": "reader"})).await;
    let masked = server.call_as(&reader, &format!("GET {}", report.location()), "").await.text();
    assert!(
        masked.contains("a figure is outside its usual range") && !masked.contains("the typical size is"),
        "{masked}"
    );
    let page =
        async |key: &str| server.call_as(key, "GET /contracts/trades?column=price&figure=median", "").await.text();
    assert_contains(&page(ADMIN.1).await, "In <code>price</code>, the median.");
    assert_contains(&page(&reader).await, "In <code>price</code>, the share of nulls.");
}
