//! Format drift: a delivery whose format differs from that of the last accepted one.

use super::{deliver, server_with};
use crate::support::requests::{decide, verdict_and_failures};

const SCHEMA: &str = "schema: {name: String, day: Date, x: Float64}";

#[tokio::test]
async fn a_new_number_or_date_format_fails_and_any_other_change_degrades() {
    let server = server_with(SCHEMA).await;
    let plain = "name,day,x\na,2026-03-31,1234.5\n";
    deliver(&server, "first", plain).await;
    for (batch, verdict) in [
        (plain.replace("1234.5", "\"1,234.5\""), "failed"),
        (plain.replace("1234.5", "\"1234,5\""), "failed"),
        (plain.replace("1234.5", "(5)"), "failed"),
        (plain.replace("2026-03-31", "31/03/2026"), "failed"),
        (plain.replace(',', ";"), "degraded"),
        (plain.replace('\n', "\r\n"), "degraded"),
        (plain.replace("name", "Name"), "degraded"),
        (format!("\u{feff}{plain}"), "degraded"),
        (r#"{"name": "a", "day": "2026-03-31", "x": 1.5}"#.to_owned(), "degraded"),
    ] {
        assert_eq!(verdict_and_failures(&server.upload("", batch.clone()).await.json), "passed", "{batch}");
        assert_eq!(
            verdict_and_failures(&deliver(&server, "p", batch.clone()).await.json),
            format!("{verdict} format_drift"),
            "{batch}"
        );
        let back = if verdict == "failed" { "passed" } else { "degraded format_drift" };
        assert_eq!(verdict_and_failures(&deliver(&server, "p", plain).await.json), back, "after {batch}");
    }
}

#[tokio::test]
async fn a_batch_whose_values_do_not_reveal_a_format_has_not_drifted() {
    let server = server_with(SCHEMA).await;
    let send = async |row: &[u8]| deliver(&server, "p", [b"name;day;x\n", row].concat()).await;
    for row in [&b"caf\xe9;31.03.2026;1.234,5"[..], b"a;;7", b"a;31.03.2026;7,5", b"caf\xe9;31.03.2026;2.000,25"] {
        assert_eq!(verdict_and_failures(&send(row).await.json), "passed", "{}", row.escape_ascii());
    }
    for row in [&b"a;;7.5"[..], b"a;;1234,5"] {
        assert_eq!(verdict_and_failures(&send(row).await.json), "failed format_drift", "{}", row.escape_ascii());
    }
    assert_eq!(verdict_and_failures(&send("café;;7".as_bytes()).await.json), "degraded format_drift");
    // Once the batch is released, its date format becomes the feed's baseline.
    let changed = send(b"a;2026-03-31;7").await;
    decide(&server, &changed, "release").await.expect(201);
    assert_eq!(
        [verdict_and_failures(&changed.json), verdict_and_failures(&send(b"a;2026-04-01;7").await.json)],
        ["failed format_drift", "passed"]
    );
}

#[tokio::test]
async fn a_resent_file_gets_a_notice_by_default() {
    let server = server_with(SCHEMA).await;
    for (partition, notices) in [("monday", 0), ("monday", 0), ("tuesday", 1)] {
        let report = deliver(&server, partition, "name,day,x\na,,1\n").await.json;
        assert_eq!(
            (verdict_and_failures(&report), report["notices"].to_string().matches("resent").count()),
            ("passed".to_owned(), notices)
        );
    }
}

#[tokio::test]
async fn a_new_wrapping_or_way_of_quoting_is_a_warning() {
    const CLEAN: &str = "name,day,x\na,,1\n";
    for (batch, option) in [
        (CLEAN.replace("a,,", "\"a\\\"b\",,").into_bytes(), "`escape`"),
        (format!("{CLEAN}(1 row affected)\n").into_bytes(), "`skip_footer`"),
        (format!("{CLEAN}\x1A").into_bytes(), "`skip_end_mark`"),
        (crate::support::formats::zip(&[("a.csv", CLEAN.as_bytes())]), "`compression`"),
    ] {
        let server = server_with(SCHEMA).await;
        deliver(&server, "p", CLEAN).await.expect(201);
        let report = deliver(&server, "p", batch).await.json;
        assert_eq!(verdict_and_failures(&report), "degraded format_drift");
        crate::support::assert_contains(&report["checks"].to_string(), option);
    }
}
