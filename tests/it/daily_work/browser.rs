//! Three people use the pages in Chromium, on a feed with 90 days of history. They sign in with a real OpenID provider.

use serde_json::json;
use sluice::auth::AuthConfig;
use sluice::auth::oidc::OidcSettings;

use super::{RATES, ninety_days};
use crate::support::replica::Replicas;
use crate::support::server::{ADMIN, BAD, GOOD, TRADES};
use crate::support::{stdout_of, tool_path};

/// If `SLUICE_SCREENSHOTS` names a folder, a screenshot of each page is saved there.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium: run `make test-all`"]
async fn the_daily_work_is_done_in_a_browser() {
    // The browser's test starts the provider on this port, once the listener has given it up.
    let reserved = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let issuer = format!("http://{}", reserved.local_addr().unwrap());
    let replicas = Replicas::configured("2026-01-01T08:00:00Z", |config, url| {
        let oidc = OidcSettings {
            issuer: issuer.clone(),
            audience: "sluice".to_owned(),
            roles_claim: "roles".to_owned(),
            client_id: "sluice-pages".to_owned(),
            client_secret: Some("a secret: with spaces & signs".to_owned()),
            scopes: "openid email roles".to_owned(),
        };
        config.auth = AuthConfig { admin_key: Some(ADMIN.1.to_owned()), oidc: Some(oidc), rate_limit: None };
        config.public_url = url.to_owned();
    })
    .await;
    let server = &replicas.server;
    ninety_days(&replicas).await;
    server.post("/v1/contracts", RATES).await.expect(201);
    server.post("/v1/contracts", TRADES.replace("market-data", "treasury")).await.expect(201);
    for (day, batch) in [(30, BAD), (31, GOOD)] {
        server.upload(&format!("partition=2026-03-{day}"), batch).await.expect(201);
    }

    let vendor_key =
        server.create_key(json!({"name": "vendor", "role": "producer", "contracts": ["prices", "rates"]})).await;
    drop(reserved);
    let mut command = server.client_command(tool_path("tsx"));
    command.args(["--test", "tests/node/daily-work.ts"]).env("ISSUER", &issuer).env("VENDOR_KEY", vendor_key);
    stdout_of(&mut command);
}
