//! What people who are on call, own feeds or deliver them do each day, by API, command line and browser.

mod browser;
mod check_results;
mod commands;
mod forms;
mod partitions;
mod push;

use chrono::{Days, NaiveDate};

use crate::support::replica::Replicas;
use crate::support::requests::{decide, put_reference};

const PRICES: &str = "\
name: prices
version: 1.0.0
owner: market-data
description: Closing prices from the vendor, every day by six.
schema: {id: String, price: Float64, venue: String, trader: String}
columns: {trader: {sensitive: true}}
sla: {due: '18:00', partition: '%Y-%m-%d', business_days: [mon, tue, wed, thu, fri, sat, sun]}
steps:
  - col_vals_in_reference: {columns: venue, reference: venues, id: listed, severity: warning}
  - col_vals_gt: {columns: price, value: 0, id: positive}
  - col_vals_regex: {columns: trader, pattern: '^[a-z]+$', id: named}
";

/// A contract with two datasets.
const RATES: &str = "\
apiVersion: v3.0.2
kind: DataContract
id: rates
name: rates
version: 1.0.0
status: active
team: [{username: treasury, role: owner}]
schema:
  - {name: spot, properties: [{name: pair, logicalType: string, required: true}, {name: rate, logicalType: number}]}
  - {name: forward, properties: [{name: pair, logicalType: string, required: true}, {name: points, logicalType: number}]}
";

/// Returns the date of a day of 2026, counted from 1.
fn date(day: u64) -> NaiveDate {
    NaiveDate::from_ymd_opt(2025, 12, 31).unwrap() + Days::new(day)
}

fn prices(day: u64, price: i64, venue: &str) -> String {
    let row = |number: u64| format!("B{number},{}.5,XPAR,ann\n", 100 + number + day % 7);
    format!("id,price,venue,trader\n=B0,{price},{venue},bob\n{}", (1..8 + day % 3).map(row).collect::<String>())
}

/// Delivers `prices` from 1 January to 31 March 2026, and sets the clock to the next morning.
///
/// - `positive` fails on 10 January, which is corrected, and then from 24 February on. Those batches are released,
///   except that the 28th of March is rejected and the last two days wait for a decision.
/// - `listed` warns from 6 to 9 March.
/// - 21 March never comes.
async fn ninety_days(replicas: &Replicas) {
    let server = &replicas.server;
    put_reference(server, "venues", "venue\nXPAR\nXLON\n").await.expect(201);
    server.post("/v1/contracts", PRICES).await.expect(201);
    for day in (1..=90).filter(|day| *day != 80) {
        replicas.advance_to(&format!("{}T17:10:00Z", date(day))).await;
        let route = format!("/v1/contracts/prices/validations?partition={}", date(day));
        let (price, venue) = (if day >= 55 { -1 } else { 99 }, if (65..=68).contains(&day) { "XNYS" } else { "XLON" });
        if day == 10 {
            server.post(&route, prices(day, -1, venue)).await.expect(201);
        }
        let delivered = server.post(&route, prices(day, price, venue)).await.expect(201);
        if (55..=88).contains(&day) {
            decide(server, &delivered, if day == 87 { "reject" } else { "release" }).await.expect(201);
        }
    }
    replicas.advance_to("2026-04-01T07:00:00Z").await;
}
