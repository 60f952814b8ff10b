//! The feed as Parquet, validated on a Spark server that has the same cores as the local engine.

use std::time::Instant;

use crate::feed::{Feed, SCHEMA, STEPS};
use crate::support::spark::Spark;

pub async fn run(feed: &Feed) {
    let spark = Spark::start().await;
    let server = spark.start_sluice(&[]).await;
    let contract = format!("{SCHEMA}{STEPS}").replacen("name: trades", "name: feed", 1);
    server.post("/v1/contracts?version=1.0.0", contract).await.expect(201);
    for (name, table) in [("whole", feed), ("small", &Feed::write(1_000))] {
        let url = spark.write_file(
            &format!("{name}.parquet"),
            &std::fs::read(table.workdir.path(&table.file_in_format("parquet"))).unwrap(),
        );
        // The first run also pays for the JVM's warming up.
        for _ in 0..=crate::RUNS {
            let (began, call) = (Instant::now(), "POST /v1/contracts/feed/validations/from-url?engine=spark&wait=300");
            let report = server.call(call, serde_json::json!({"url": url})).await.expect(201).json;
            assert_eq!(report["rows"]["invalid"], table.invalid);
            println!("spark: {} rows in {:.1} s", table.rows, began.elapsed().as_secs_f64());
        }
    }
}
