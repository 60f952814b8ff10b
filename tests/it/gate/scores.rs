//! Scores, targets and trends.

use serde_json::json;
use sluice_contract::report::Verdict;

use super::{list_items, pluck};
use crate::support::engine::validate;
use crate::support::server::{BAD, GOOD, Server};

const CONTRACT: &str = "\
schema: {id: String, n: Int64, note: String}
thresholds: {error: 99}
steps:
  - col_vals_not_null: {columns: id}
  - col_vals_between: {columns: n, left: 0, right: 9}
  - col_vals_ge: {columns: n, value: 0}
";
/// One row has no id, one breaks two rules of a column, one cannot be read, and five are valid.
const BATCH: &str = "id,n,note\n,1,\nb,-1,\nc,x,\nd,1,\ne,1,\nf,1,\ng,1,\nh,1,\n";

#[test]
fn scores_count_each_row_once() {
    let columns = json!({"id": 87.5, "n": 75.0, "note": 100.0});
    let expected = json!({"overall": 75.0, "accuracy": 62.5, "completeness": 87.5, "columns": columns});
    assert_eq!(json!(validate(CONTRACT, BATCH).findings.scores), expected);
    assert_eq!(validate(CONTRACT, "id,n,note\n").findings.scores, None);
}

#[test]
fn a_target_fails_a_batch_that_falls_short_by_a_hair() {
    for (target, reached, missed) in [
        ("min_overall_score: X", "75", "75.0001"),
        ("min_accuracy: X", "0.625", "62.51"),
        ("max_violation_rate: X", "0.375", "0.3749"),
        ("min_completeness: X", "87.5", "0.88"),
        ("field_thresholds: {n: {min_score: X}}", "75", "76"),
    ] {
        let verdict =
            |least| validate(&format!("{CONTRACT}targets: {{{}}}", target.replace('X', least)), BATCH).verdict;
        assert!(verdict(reached) < Verdict::Failed, "{target}");
        assert_eq!(verdict(missed), Verdict::Failed, "{target}");
    }
    let misspelt = format!("{CONTRACT}targets: {{field_thresholds: {{m: {{min_score: 1}}}}}}");
    assert_eq!(validate(&misspelt, BATCH).verdict, Verdict::Failed);
}

#[tokio::test]
async fn a_trend_sums_up_the_full_runs_in_buckets() {
    let server = Server::with_trades(&[]).await;
    let mut database = server.database().await;
    // Reports are immutable, and this test needs some from other days.
    sqlx::query("ALTER TABLE validations DISABLE TRIGGER USER").execute(&mut database).await.unwrap();
    for (query, batch, time) in [
        ("partition=a", GOOD, "2026-03-30T00:00:00Z"),
        ("", BAD, "2026-03-30T23:59:59Z"),
        ("validate=false", BAD, "2026-03-30T12:00:00Z"),
        ("", "id,price\n\"", "2026-03-31T00:00:00Z"),
    ] {
        let id = server.upload(query, batch).await.location().replace("/v1/validations/", "");
        let backdate = sqlx::query("UPDATE validations SET submitted_at = $1::timestamptz WHERE id = $2::uuid");
        backdate.bind(time).bind(id).execute(&mut database).await.unwrap();
    }
    let route = "/v1/contracts/trades/trend?since=2026-03-01T00:00:00Z";
    let days = list_items(&server, route).await;
    assert_eq!(pluck(&days, "/start"), json!(["2026-03-31T00:00:00Z", "2026-03-30T00:00:00Z"]));
    assert_eq!((pluck(&days, "/score"), pluck(&days, "/unreadable")), (json!([null, 80.0]), json!([1, 0])));
    assert_eq!(
        json!([days[1]["passed"], days[1]["failed"], days[1]["rows"], days[1]["lowest_score"]]),
        json!([1, 1, 5, 66.6666])
    );
    assert_eq!(pluck(&list_items(&server, &format!("{route}&bucket=week")).await, "/batches"), json!([3]));
    assert_eq!(pluck(&list_items(&server, &format!("{route}&deliveries=true")).await, "/score"), json!([100.0]));

    let first = server.get(&format!("{route}&limit=1")).await.json;
    assert_eq!(list_items(&server, &format!("{route}&cursor={}", first["next"].as_str().unwrap())).await, days[1..]);
    server.get(&format!("{route}&bucket=fortnight")).await.problem(400);
    server.get("/v1/contracts/absent/trend").await.problem(404);
}

#[test]
fn a_batch_with_no_valid_row_fails_whatever_is_allowed() {
    use crate::support::engine::validate;
    for allowance in [
        "thresholds: {warning: 1}",
        "thresholds: {error: 5}",
        "gate: {on_error: warn}",
        "gate: {on_error: skip}\nallow_empty: true",
    ] {
        let contract = format!("schema: {{n: Int64}}\nsteps: [col_vals_gt: {{columns: n, value: 0}}]\n{allowance}");
        let (none, one) = (validate(&contract, "n\n-1\nx\n"), validate(&contract, "n\n-1\n1\n"));
        assert_eq!(
            (none.verdict, &*none.reasons[0]),
            (sluice_contract::report::Verdict::Failed, "no row is valid"),
            "{allowance}"
        );
        assert!(one.verdict < sluice_contract::report::Verdict::Failed, "{allowance}");
    }
}

#[tokio::test]
async fn there_are_no_scores_unless_the_row_rules_ran() {
    use crate::support::server::{BAD, Server, TRADES};
    let server = Server::start(&[]).await;
    let contract =
        format!("{TRADES}  - row_count_match: {{count: 3, tags: ['kind:size']}}\ntargets: {{min_accuracy: 50}}");
    server.post("/v1/contracts", contract).await.expect(201);
    for (query, batch) in
        [("validate=false", BAD), ("tag=kind:size&tag_match=any", BAD), ("", "id,cost\na,1\nb,2\nc,3\n")]
    {
        let report = server.upload(query, batch).await.expect(201).json;
        assert!(report["score"].is_null() && report["scores"].is_null(), "{query}: {report}");
        let target = report["checks"].as_array().unwrap().iter().find(|check| check["method"] == "min_accuracy");
        // A tag filter leaves the target out of the report.
        let expected = (!query.contains("tag=")).then_some("skipped");
        assert_eq!(target.and_then(|target| target["status"].as_str()), expected, "{query}: {report}");
    }
    assert_eq!(server.upload("", BAD).await.json["score"], 66.6666);
    let bucket = &server.get("/v1/contracts/trades/trend?bucket=month").await.json["items"][0];
    assert_eq!((&bucket["batches"], &bucket["score"]), (&2.into(), &66.6666.into()));
}
