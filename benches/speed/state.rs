//! Checks that need state: a large reference, and a large value history.

use std::fmt::Write;
use std::time::Instant;

use crate::support::requests::put_reference;
use crate::support::server::Server;

const MILLION: u64 = 1_000_000;

fn rows(keys: impl Iterator<Item = u64>) -> String {
    keys.fold("key,price\n".to_owned(), |mut text, key| {
        let _ = writeln!(text, "XS{key:010},{}.25", key % 977);
        text
    })
}

async fn time_upload(server: &Server, query: &str, batch: String, invalid: u64) -> f64 {
    let started = Instant::now();
    let report = server.upload(&format!("{query}&wait=600"), batch).await.expect(201).json;
    assert_eq!(report["rows"]["invalid"], invalid, "{}", report["reasons"]);
    started.elapsed().as_secs_f64()
}

async fn server_with(step: &str) -> Server {
    let server = Server::start(&[]).await;
    server
        .post("/v1/contracts", format!("name: trades\nschema: {{key: String, price: Float64}}\nsteps: [{step}]"))
        .await
        .expect(201);
    server
}

pub async fn run() {
    let server = server_with("col_vals_in_reference: {columns: key, reference: keys}").await;
    put_reference(&server, "keys", rows(0..10 * MILLION)).await.expect(201);
    for (title, count) in [("the first batch, which indexes it", MILLION), ("1M rows", MILLION), ("100 rows", 100)] {
        let batch = rows((0..count - 1).map(|row| row * 10).chain([10 * MILLION]));
        println!("a reference of 10M keys, {title}: {:.3} s", time_upload(&server, "", batch, 1).await);
    }

    // Each delivery brings a million new keys.
    let server = server_with("no_silent_restatement: {key: key, columns: price}").await;
    for day in 0..=10 {
        if day == 1 || day == 10 {
            let known = rows((0..MILLION).map(|row| row * day)).replacen(".25", ".5", 1);
            println!("1M known keys against {day}M: {:.2} s", time_upload(&server, "", known, 1).await);
        }
        let new = rows(day * MILLION..(day + 1) * MILLION);
        println!(
            "1M new keys against {day}M, remembered: {:.2} s",
            time_upload(&server, &format!("partition={day}"), new, 0).await
        );
    }
}
