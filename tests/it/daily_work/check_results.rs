//! The list of single checks' results, and the filter by owner.

use serde_json::{Value, json};

use crate::support::replica::Replicas;
use crate::support::requests::{list_items, pluck};
use crate::support::server::{ADMIN, BAD, GOOD, Server, TRADES};
use crate::support::{assert_contains, project_file};

const COLUMNS: [&str; 3] = ["a", "b", "c\0\\u0000"];

/// Returns the validation, check and status of every result that the query lists, fetched in small pages.
async fn listed(server: &Server, query: &str) -> Vec<Value> {
    let (mut all, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = server.get(&format!("/v1/check-results?limit=7&{query}{cursor}")).await.expect(200).json;
        all.extend(
            page["items"].as_array().unwrap().iter().map(|it| json!([it["validation"], it["check"], it["status"]])),
        );
        let Value::String(next) = &page["next"] else { return all };
        cursor = format!("&cursor={next}");
    }
}

/// Works out the same from whole reports, which are newest first.
fn expected(reports: &[Value], wanted: &[(&str, &str)]) -> Vec<Value> {
    let results = reports.iter().flat_map(|report| {
        let results = ["checks", "read_errors"].into_iter().flat_map(|list| report[list].as_array().unwrap());
        results.map(move |result| (report, result, result["status"].as_str().unwrap_or("failed")))
    });
    let matching = results.filter(|(report, result, status)| {
        wanted.iter().all(|(name, value)| match *name {
            "status" => status == value,
            "column" => result["column"] == *value,
            "contract" => report["contract"]["name"] == *value,
            "owner" => report["contract"]["owner"] == *value,
            "since" => report["submitted_at"].as_str().unwrap() >= *value,
            "until" => report["submitted_at"].as_str().unwrap() < *value,
            other => panic!("{other}"),
        })
    });
    matching.map(|(report, result, status)| json!([report["id"], result["id"], status])).collect()
}

#[tokio::test]
async fn any_filter_lists_what_the_reports_hold_and_so_does_the_migration() {
    let (server, mut random) = (Server::start(&[]).await, fastrand::Rng::with_seed(24));
    let (names, owners) = (["one", "two", "three"], ["desk", "desk", "risk"]);
    for (name, owner) in names.iter().zip(owners) {
        let steps: Vec<_> = COLUMNS.iter().map(|it| json!({"col_vals_gt": {"columns": it, "value": 0}})).collect();
        let contract = json!({"name": name, "owner": owner, "schema": {"a": "Int64"}, "schema_match": {"complete": false},
                              "columns": {"b": {"optional": true}}, "steps": steps});
        server.post("/v1/contracts", contract.to_string()).await.expect(201);
    }
    let mut reports = Vec::new();
    for _ in 0..30 {
        let mut row = json!({"a": random.choice([json!(1), json!(1), json!(-1), json!("x")]).unwrap()});
        for column in COLUMNS[1..].iter().filter(|_| random.u8(..4) > 0).collect::<Vec<_>>() {
            row[column] = json!(random.i8(-1..4));
        }
        let route = format!("/v1/contracts/{}/validations", random.choice(names).unwrap());
        reports.insert(0, server.post(&route, json!([row]).to_string()).await.expect(201).json);
    }
    let time = |index: usize| reports[index]["submitted_at"].as_str().unwrap();
    let choices = [
        ("status", vec!["passed", "failed", "skipped", "not_evaluated"]),
        ("column", [&COLUMNS[..], &["absent"]].concat()),
        ("contract", vec!["one", "three"]),
        ("owner", vec!["desk", "risk"]),
        ("since", vec![time(20)]),
        ("until", vec![time(5)]),
    ];
    let mut with_results = 0;
    for _ in 0..60 {
        let pick = |(name, values): &(&'static str, Vec<_>)| {
            Some((*name, *random.choice(values).unwrap())).filter(|_| random.u8(..5) < 2)
        };
        let wanted: Vec<_> = choices.iter().filter_map(pick).collect();
        let found = listed(&server, &serde_html_form::to_string(&wanted).unwrap()).await;
        assert_eq!(found, expected(&reports, &wanted), "{wanted:?}");
        with_results += usize::from(!found.is_empty());
    }
    assert!(with_results > 25, "{with_results}");

    let migration =
        project_file("migrations/0016_check_results_and_sign_in.sql").replace("check_result_index", "migrated");
    server.sql(migration.split("-- A session").next().unwrap()).await;
    let differing =
        "SELECT count(*) FROM migrated FULL JOIN check_result_index USING (key, submitted_at, validation_id)
                     WHERE migrated.key IS NULL OR check_result_index.key IS NULL";
    assert_eq!(sqlx::query_scalar::<_, i64>(differing).fetch_one(&mut server.database().await).await.unwrap(), 0);
}

#[tokio::test]
async fn results_keep_to_the_scope_and_show_values_only_with_the_right() {
    let server = Server::start(&[ADMIN]).await;
    let steps = "  - col_vals_lt: {columns: price, value: 0, segments: id, id: each}\n  - col_sum_lt: {columns: price, value: 1}\n";
    server.post("/v1/contracts", format!("{TRADES}{steps}")).await.expect(201);
    let id = server.upload("partition=1", "id,price\nsecret,7345.25\n").await.json["id"].take();
    let results = async |key: Value, query: &str| {
        server.call_as(&server.create_key(key).await, &format!("GET /v1/check-results?{query}"), "").await.expect(200)
    };

    let whole = results(json!({"name": "a", "role": "reader", "values": true}), "status=failed").await;
    let masked = results(json!({"name": "b", "role": "reader"}), "status=failed").await;
    for value in ["secret", "7345.25"] {
        assert!(whole.text().contains(value) && !masked.text().contains(value), "{}", masked.text());
    }
    for reply in [whole, masked] {
        let first = &reply.json["items"][0];
        assert_eq!(json!([first["check"], first["failing_since"]["partition"]]), json!(["each@id", "1"]));
    }
    let queries = ["", "contract=trades", "owner=market-data", &format!("validation={}", id.as_str().unwrap())];
    for (index, query) in queries.iter().enumerate() {
        let outsider = json!({"name": format!("fx-{index}"), "role": "reader", "contracts": ["fx"]});
        assert_eq!(results(outsider, query).await.json["items"], json!([]), "{query}");
    }
}

#[tokio::test]
async fn the_owner_is_the_one_that_the_latest_version_names() {
    let server = Server::with_trades(&[]).await;
    server.upload("partition=1", BAD).await.expect(201);
    let described = "description: ',\"owner\":\"risk\",'\n";
    server.post("/v1/contracts", TRADES.replace("trades", "fx") + described).await.expect(201);
    server.post("/v1/contracts/fx/validations?partition=1", BAD).await.expect(201);
    let owned_by = |owner: &str, version: &str| TRADES.replace("market-data", owner).replace("1.0.0", version);
    server.post("/v1/contracts", owned_by("risk", "1.1.0")).await.expect(201);
    server.post("/v1/contracts?status=draft", owned_by("nobody", "1.2.0")).await.expect(201);

    let lists = [
        ("contracts", "/name"),
        ("holds", "/contract"),
        ("validations", "/contract/name"),
        ("check-results", "/contract"),
    ];
    for (list, member) in lists {
        for (owner, expected) in
            [("risk", json!(["trades"])), ("market-data", json!(["fx"])), ("nobody", json!([])), ("%00", json!([]))]
        {
            let mut names = pluck(&list_items(&server, &format!("/v1/{list}?owner={owner}")).await, member);
            names.as_array_mut().unwrap().dedup();
            assert_eq!(names, expected, "{list} of {owner}");
        }
    }
    for page in ["", "holds", "validations", "check-results"] {
        let html = server.get(&format!("/{page}?owner=risk")).await.expect(200).text();
        assert!(html.contains("trades") && !html.contains(">fx") && html.contains("Showing only"), "/{page}");
    }
}

#[tokio::test]
async fn a_result_says_since_when_its_check_had_been_failing() {
    let replicas = Replicas::at("2026-03-02T08:00:00Z").await;
    let server = &replicas.server;
    server.post("/v1/contracts", TRADES).await.expect(201);
    for (day, batch) in (1..).zip([GOOD, BAD, GOOD, BAD, "id,price\na,x\nb,-1\n", BAD, GOOD]) {
        server.upload(&format!("partition=day-{day}"), batch).await.expect(201);
    }
    let last = server.upload("", BAD).await.expect(201);
    let failed = list_items(server, "/v1/check-results?status=failed").await;
    let streak = |it: &Value| {
        let partitions = [&it["partition"], &it["failing_since"]["partition"], &it["first_failure"]["partition"]];
        format!("{} {}", it["method"], json!(partitions)).replace(['"', '[', ']'], "").replace("day-", "")
    };
    assert_eq!(
        failed.iter().map(streak).collect::<Vec<_>>(),
        [
            "col_vals_gt null,null,null",
            "col_vals_gt 6,4,2",
            "col_vals_gt 5,4,2",
            "read 5,5,5",
            "col_vals_gt 4,4,2",
            "col_vals_gt 2,2,2"
        ]
    );
    let page = async |id: &Value| server.get(&format!("/validations/{}", id.as_str().unwrap())).await.text();
    assert_contains(&page(&failed[1]["validation"]).await, ">day-4</a>");
    assert!(!page(&last.json["id"]).await.contains("Failing since"));
}
