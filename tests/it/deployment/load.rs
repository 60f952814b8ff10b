//! Large work must not shut out small work, or take unbounded memory.

use futures::future::join_all;
use polars::prelude::*;
use polars_parquet::write::CompressionOptions;
use sluice_engine::input::{Label, Part};
use sluice_engine::{Append, Control, RowSink, Settings, ValidatedRows};
use std::sync::Mutex;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::support::command::Workdir;
use crate::support::engine::{plan, settings};
use crate::support::file_server::FileServer;
use crate::support::formats::{arrow_file, parquet};
use crate::support::server::{BAD, GOOD, Server, TRADES, eventually, large_batch};
use crate::support::{assert_contains, files_under};

#[tokio::test]
async fn small_batches_are_validated_while_every_worker_is_busy() {
    let file_server = FileServer::start().await;
    let sources = file_server.url_prefix();
    let server = Server::with_trades(&[("SLUICE_SOURCES", &sources), ("SLUICE_WORKERS", "1")]).await;
    let running = server.submit_url("wait=0", &format!("{sources}held")).await.location();
    server.await_state(&running, "running").await;
    let large = server.upload("wait=0", large_batch()).await.location();
    // This one takes a reserved slot, since its size is unknown, and then has to give it up.
    let slow = server.submit_url("wait=0", &format!("{sources}held")).await.location();

    assert_eq!(server.upload("", BAD).await.expect(201).json["verdict"], "failed");
    server.await_state(&server.upload("wait=0", GOOD).await.location(), "finished").await;
    server.submit_url("wait=100", &format!("{sources}small.csv")).await.expect(201);
    server.await_count("SELECT count(*) FROM jobs WHERE NOT may_be_small AND attempts = 0", 2).await;
    assert_eq!(server.get(&large).await.json["state"], "queued");

    file_server.release();
    for route in [running, large, slow] {
        assert_eq!(server.await_state(&route, "finished").await["verdict"], "failed");
    }
}

#[tokio::test]
async fn documents_past_the_bound_are_refused_before_their_bodies_are_read() {
    let server = Server::with_trades(&[("SLUICE_MAX_PENDING_BYTES", "1MiB")]).await;
    let documents = ["/v1/lint", "/v1/diff", "/v1/contracts/trades/verifications", "/v1/contracts"];
    for (routes, other) in [(&documents[..], "/v1/previews"), (&["/v1/previews", "/try/lint"], "/v1/lint")] {
        let host = server.url.trim_start_matches("http://");
        let head = format!("POST {} HTTP/1.1\r\nhost: {host}\r\ncontent-length: 1048576\r\n\r\n", routes[0]);
        // A request that states a large body and never sends it. It is made again if a probe was in its way.
        let stalled = eventually(async || {
            let mut stalled = TcpStream::connect(host).await.unwrap();
            stalled.write_all(head.as_bytes()).await.unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            (server.post(routes[0], TRADES).await.status == 429).then_some(stalled)
        })
        .await;
        for route in routes {
            let refused = server.post(route, TRADES).await;
            assert_contains(refused.problem(429), "SLUICE_MAX_PENDING_BYTES");
            assert_eq!(refused.header("retry-after"), "2");
        }
        assert_ne!(server.post(other, TRADES).await.status, 429);
        drop(stalled);
        eventually(async || (server.post(routes[0], TRADES).await.status != 429).then_some(())).await;
    }
}

#[tokio::test]
async fn overlapping_uploads_cannot_overfill_the_queue() {
    let server = Server::with_trades(&[("SLUICE_WORKERS", "0"), ("SLUICE_MAX_QUEUE", "2")]).await;
    let replies = join_all((0..12).map(|_| server.upload("wait=0", large_batch()))).await;
    let count = |status| replies.iter().filter(|reply| reply.status == status).count();
    assert_eq!([count(202), count(429)], [2, 10]);
    let stored = files_under(&server.data_folder().join("batches"), "");
    assert_eq!(stored.iter().filter(|file| file.metadata().unwrap().len() > 1000).count(), 2);
}

/// Notes the rows of each block.
#[derive(Default)]
struct BlockSizes(Mutex<Vec<usize>>);

impl RowSink for BlockSizes {
    fn convert(&self, rows: &ValidatedRows) -> std::io::Result<Append<'_>> {
        let count = rows.is_valid.len();
        Ok(Box::new(move || {
            self.0.lock().unwrap().push(count);
            Ok(())
        }))
    }
}

#[test]
fn blocks_of_long_text_have_fewer_rows() {
    const ROWS: usize = 2000;
    // Only the second half is long, so a mean over the file would make its blocks too large.
    let text = Series::new(
        "text".into(),
        (0..ROWS).map(|row| format!("{row:0width$}", width = 4 + row / 1000 * 4000)).collect::<Vec<_>>(),
    );
    let (in_lists, as_categories) = (
        text.reshape_list(&[ReshapeDimension::Infer, ReshapeDimension::new(1)]).unwrap(),
        text.cast(&DataType::from_categories(Categories::global())).unwrap(),
    );
    // That allows 32,768 rows or half a MiB in a block.
    let (workdir, settings) = (Workdir::with_files(&[]), Settings { block_bytes: 4096, ..settings() });
    let batches = [
        parquet(std::slice::from_ref(&text), 1000, CompressionOptions::Snappy),
        arrow_file(&[text], ROWS),
        arrow_file(&[in_lists], ROWS),
        arrow_file(&[as_categories], ROWS),
    ];
    for (case, batch) in batches.iter().enumerate() {
        workdir.write("batch", batch);
        let (parts, sizes) = ([Part::file(&workdir.path("batch"), Label::Generic)], BlockSizes::default());
        let plan = plan("steps: [col_vals_not_null: {columns: text}]");
        let result = sluice_engine::validate_and_split(&plan, &parts, &settings, &Control::default(), Some(&sizes));
        assert_eq!(result.unwrap().rows.valid, ROWS as u64, "{case}");
        let (sizes, mut end) = (sizes.0.into_inner().unwrap(), 0);
        let long_rows = sizes.iter().map(|rows| {
            end += rows;
            end.saturating_sub(1000).min(*rows)
        });
        assert!(long_rows.max().unwrap() <= 512, "{case}: {sizes:?}");
    }
}
