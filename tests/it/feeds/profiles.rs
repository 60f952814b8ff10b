//! What a delivery's profile holds, and how its values are erased.

use fastrand::Rng;
use serde_json::json;
use sluice_contract::history::figure::Figure;
use sluice_contract::history::profile::Profile;
use sluice_engine::Settings;
use sluice_engine::history::prior_state::FeedState;
use sluice_engine::input::Label;

use super::{deliver, server_with};
use crate::support::engine::{plan, settings, validate_with};

const STORED: &str =
    "SELECT count(*) FROM delivery_profiles WHERE position('Lovelace' IN with_values || without_values) > 0";

fn profile(rows: &[String], block_bytes: usize, threads: usize) -> Profile {
    let mut settings = Settings { block_bytes, threads, ..settings() };
    settings.prior_state.feed = Some(FeedState { partition: Some("p".to_owned()), ..FeedState::default() });
    let (plan, batch) = (
        plan("schema: {id: Int64, code: String, amount: \"Decimal(12,2)\"}"),
        format!("id,code,amount\n{}", rows.concat()),
    );
    validate_with(&plan, batch.as_bytes(), Label::Csv, &settings).history_entry.unwrap().profile.unwrap()
}

#[test]
fn a_profile_is_close_to_the_exact_figures_whatever_the_order_and_the_chunks() {
    let mut random = Rng::with_seed(23);
    let mut cents: Vec<_> = (0..20_000).map(|_| random.i64(-50_000..1_000_000)).collect();
    let row =
        |(id, cents): (usize, &i64)| format!("{id},{},{:.2}\n", ["A", "A", "b", ""][id % 4], *cents as f64 / 100.0);
    let mut rows: Vec<_> = cents.iter().enumerate().map(row).collect();
    let whole = profile(&rows, 1 << 20, 1);
    random.shuffle(&mut rows);
    assert_eq!(profile(&rows, 3000, 3), whole);

    cents.sort_unstable();
    let negatives = cents.partition_point(|cents| *cents < 0) as f64 / 20_000.0;
    for (column, figure, exact, tolerance) in [
        ("amount", Figure::LowDecile, cents[1999] as f64 / 100.0, 0.005),
        ("amount", Figure::Median, cents[9999] as f64 / 100.0, 0.005),
        ("amount", Figure::HighDecile, cents[17_999] as f64 / 100.0, 0.005),
        ("amount", Figure::Negatives, negatives, 0.0),
        ("id", Figure::Distinct, 20_000.0, 0.1),
        ("id", Figure::Repeats, 0.0, 0.0),
        ("code", Figure::Nulls, 0.25, 0.0),
        ("code", Figure::Distinct, 2.0, 0.0),
    ] {
        let found = whole.columns[column].figures[&figure];
        assert!((found - exact).abs() <= tolerance * exact.abs(), "{column} {figure:?}: {found}, not {exact}");
    }
    assert_eq!(json!([whole.duplicates, whole.columns["code"].commonest]), json!([0.0, [["A", 10_000], ["b", 5000]]]));
    assert_eq!(profile(&[&rows[..], &rows[..]].concat(), 3000, 2).duplicates, 1.0);
    rows[0] = "0,A,0.01\n".to_owned();
    assert_ne!(profile(&rows, 1 << 20, 1).columns["amount"].digest, whole.columns["amount"].digest);
}

#[test]
fn a_stored_profile_keeps_its_form() {
    let stored = json!({"rows": 1, "duplicates": 0.0, "columns": {"code": {
    "count": 1,
    "figures": {"nulls": 0.0, "distinct": 1.0, "repeats": 0.0, "lower_case": 0.0, "length": 1.0},
    "commonest": [["A", 1]],
    "digest": 15_047_818_145_317_598_341_u64,
    }}});
    let mut own = profile(&["1,A,1\n".to_owned()], 1 << 20, 1);
    own.columns.retain(|name, _| name == "code");
    assert_eq!((json!(own), Profile::VERSION), (stored, 1));
}

#[tokio::test]
async fn a_profile_has_no_sensitive_value_or_unknown_heading() {
    let server =
        server_with("schema: {name: String}\ncolumns: {name: {sensitive: true}}\nsteps: [like_history: {}]").await;
    deliver(&server, "1", "name,Lovelace\nLovelace,Lovelace\n").await;
    server.await_count("SELECT count(*) FROM delivery_profiles WHERE with_values IS NULL", 1).await;
    server
        .await_count("SELECT count(*) FROM delivery_profiles WHERE position('Lovelace' IN without_values) > 0", 0)
        .await;
}

#[tokio::test]
async fn an_erasure_takes_the_values_of_the_profiles_that_have_the_subject() {
    let server = server_with("schema: {name: String, desk: String}").await;
    let first = deliver(&server, "1", "name,desk\nLovelace,Rates\n").await;
    let second = deliver(&server, "2", "name,desk\nHopper,Rates\n").await;
    server.await_count(STORED, 1).await;
    // Without its batch, only the profile still has the name.
    server.sql("DELETE FROM kept_batches").await;
    let erased =
        server.call("POST /v1/erasures", json!({"value": "lovelace", "reason": "Request 1"})).await.expect(201);
    assert_eq!(erased.json["remembered"], json!([first.json["id"]]));
    server.await_count(STORED, 0).await;
    server.await_count("SELECT count(*) FROM delivery_profiles WHERE position('Rates' IN with_values) > 0", 2).await;
    server.call("POST /v1/erasures", json!({"validation": second.json["id"], "reason": "Request 2"})).await.expect(201);
    server.await_count("SELECT count(with_values) FROM delivery_profiles", 1).await;
}

#[tokio::test]
async fn an_erased_value_is_in_no_later_finding_although_its_profile_was_just_used() {
    let server = server_with("schema: {name: String}\nsteps: [like_history: {min_history: 14}]").await;
    let batch = |name: &str| format!("name\n{}", format!("Hopper\n{name}\n").repeat(20));
    for day in 1..=14 {
        deliver(&server, &format!("2026-03-{day:02}"), batch("Lovelace")).await;
    }
    assert!(deliver(&server, "2026-03-15", batch("Noether")).await.text().contains("Lovelace"));
    // Another replica's erasure reaches this one only through the database.
    server.sql("UPDATE delivery_profiles SET with_values = NULL").await;
    assert!(!deliver(&server, "2026-03-16", batch("Noether")).await.text().contains("Lovelace"));
}
