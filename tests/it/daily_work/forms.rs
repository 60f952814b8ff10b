//! The pages' forms over plain HTTP, as a browser without JavaScript sends them.

use reqwest::Method;
use reqwest::multipart::{Form, Part};
use serde_json::json;

use crate::pages::{browser_request, get_page, sign_in};
use crate::support::assert_contains;
use crate::support::requests::{decide, list_items, pluck};
use crate::support::server::{ADMIN, BAD, GOOD, Reply, Server, TRADES};

fn form_with(fields: &[(&'static str, &str)], file: &'static str) -> Form {
    let form = fields.iter().fold(Form::new(), |form, (name, value)| form.text(*name, (*value).to_owned()));
    form.part("file", Part::text(file).file_name("batch.csv"))
}

fn post(server: &Server, cookie: &str, route: &str) -> reqwest::RequestBuilder {
    browser_request(server, cookie, Method::POST, route).header("origin", &server.url)
}

#[tokio::test]
async fn a_decision_that_is_sent_twice_is_recorded_once_and_shows_no_error() {
    let server = Server::start(&[ADMIN]).await;
    let admin = sign_in(&server, ADMIN.1).await;
    for (name, gate) in [("trades", ""), ("twice", "gate: {second_approver: true}")] {
        server.post("/v1/contracts", TRADES.replace("trades", name) + gate).await.expect(201);
        let held = server.post(&format!("/v1/contracts/{name}/validations?partition=1"), BAD).await.location();
        let send = |action| {
            let form = [("action", action), ("reason", "Fine."), ("next", "/holds")];
            Reply::send(post(&server, &admin, &format!("{}/decisions", &held[3..])).form(&form))
        };
        let clicks = futures::future::join_all([send("release"), send("release"), send("release")]).await;
        assert_eq!(clicks.iter().map(|reply| reply.status).collect::<Vec<_>>(), [303; 3]);
        assert_eq!(server.get(&held).await.json["decisions"].as_array().unwrap().len(), 1);
        if gate.is_empty() {
            assert_contains(&send("reject").await.expect(409).text(), "decided on already");
        }
    }
}

#[tokio::test]
async fn an_upload_is_delivered_once_for_each_form_and_needs_the_right_to_submit() {
    let server = Server::with_trades(&[ADMIN]).await;
    let cookie_of =
        async |role: &str| sign_in(&server, &server.create_key(json!({"name": role, "role": role})).await).await;
    let (producer, reader) = (cookie_of("producer").await, cookie_of("reader").await);
    let upload = |cookie, form_id, partition, file| {
        let form = form_with(&[("form_id", form_id), ("partition", partition)], file);
        Reply::send(post(&server, cookie, "/contracts/trades/validations").multipart(form))
    };
    let first = upload(&producer, "a", " 2026-03-31 ", BAD).await.expect(303).location();
    assert_eq!(upload(&producer, "a", "2026-03-31", BAD).await.location(), first);
    assert_ne!(upload(&producer, "b", "2026-03-31", BAD).await.location(), first);
    upload(&producer, "a", "2026-03-31", GOOD).await.expect(303);
    assert_contains(&upload(&producer, "c", "..", GOOD).await.expect(400).text(), "the partition");
    upload(&reader, "a", "2026-03-31", GOOD).await.expect(403);
    let stored = list_items(&server, "/v1/validations?partition=2026-03-31").await;
    assert_eq!(pluck(&stored, "/verdict"), json!(["passed", "failed", "failed"]));

    assert_contains(&get_page(&server, &producer, "/contracts/trades").await.text(), "Deliver a batch");
    assert!(!get_page(&server, &reader, "/contracts/trades").await.text().contains("<h2>Deliver a batch"));
    let waiver = [("check", "format_drift"), ("owner", "x"), ("reason", "x"), ("expires_at", "1d")];
    Reply::send(post(&server, &producer, "/contracts/trades/waivers").form(&waiver)).await.expect(403);
    let owner = server.create_key(json!({"name": "fx", "role": "owner", "contracts": ["fx*"]})).await;
    for (name, status) in [("venues", 403), ("fx-venues", 303)] {
        let request = post(&server, &sign_in(&server, &owner).await, "/references");
        Reply::send(request.multipart(form_with(&[("name", name)], GOOD))).await.expect(status);
    }
}

#[tokio::test]
async fn a_feed_is_held_for_as_long_as_one_of_its_partitions_is() {
    let server = Server::with_trades(&[]).await;
    let status = async || {
        let page = server.get("/").await.text();
        ["1 held", " passed</span>"].into_iter().find(|status| page.contains(status)).unwrap()
    };
    let held = server.upload("partition=1", BAD).await;
    let passed = server.upload("partition=2", GOOD).await;
    assert_eq!(status().await, "1 held");
    decide(&server, &held, "reject").await.expect(201);
    assert_eq!(status().await, "1 held");
    server.upload("partition=1", GOOD).await.expect(201);
    assert_eq!(status().await, " passed</span>");
    decide(&server, &passed, "recall").await.expect(201);
    assert_eq!(status().await, "1 held");
}

#[tokio::test]
async fn the_sign_in_page_opens_directly() {
    let (with_keys, without) = (Server::start(&[ADMIN]).await, Server::start(&[]).await);
    let page = get_page(&with_keys, "", "/sign-in?next=/holds").await.expect(200).text();
    assert!(page.contains(r#"name="next" value="/holds""#) && !page.contains("single sign-on"), "{page}");
    get_page(&with_keys, "", "/sign-in/oidc").await.expect(404);
    assert_eq!(get_page(&without, "", "/sign-in?next=//example.org").await.expect(303).location(), "/");
}

/// Swagger UI sends every example, so one would turn a trial into a delivery or narrow a list unnoticed.
#[test]
fn no_optional_parameter_has_an_example() {
    let document = json!(sluice::app::openapi::document());
    let operations =
        document["paths"].as_object().unwrap().values().flat_map(|path| path.as_object().unwrap().values());
    let parameters = operations.flat_map(|operation| operation["parameters"].as_array().into_iter().flatten());
    let optional: Vec<_> = parameters.filter(|parameter| parameter["required"] != true).collect();
    assert!(optional.len() > 100);
    for parameter in optional {
        assert!(!parameter.to_string().contains(r#""example"#), "{parameter}");
    }
}
