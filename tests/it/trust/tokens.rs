//! OpenID Connect tokens, from an issuer on loopback.

use std::sync::{Arc, Mutex};

use axum::routing::get;
use axum::{Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};

use crate::support::assert_contains;
use crate::support::server::{GOOD, Server, TRADES, VALIDATIONS, eventually};

fn signed_token(key: u8, header: &Value, claims: &Value) -> String {
    let text = format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(claims.to_string()));
    format!("{text}.{}", BASE64.encode(SigningKey::from_bytes(&[key; 32]).sign(text.as_bytes()).to_bytes()))
}

fn public_jwk(key: u8) -> Value {
    let point = BASE64.encode(SigningKey::from_bytes(&[key; 32]).verifying_key());
    json!({"kty": "OKP", "crv": "Ed25519", "kid": key.to_string(), "x": point})
}

#[tokio::test]
async fn a_token_needs_a_valid_signature_issuer_audience_and_lifetime() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let issuer = format!("http://{}", listener.local_addr().unwrap());
    let shared = json!({"kty": "oct", "kid": "shared", "k": BASE64.encode("known to all")});
    let keys = Arc::new(Mutex::new(vec![json!({"kty": "unheard-of"}), shared, public_jwk(1)]));
    let (discovery, published) = (json!({"issuer": issuer, "jwks_uri": format!("{issuer}/keys")}), keys.clone());
    let routes = Router::new()
        .route("/.well-known/openid-configuration", get(async move || Json(discovery)))
        .route("/keys", get(async move || Json(json!({"keys": *published.lock().unwrap()}))));
    tokio::spawn(axum::serve(listener, routes).into_future());
    let settings = [
        ("SLUICE_OIDC_ISSUER", &*issuer),
        ("SLUICE_OIDC_AUDIENCE", "gate"),
        ("SLUICE_OIDC_ROLES_CLAIM", "realm.roles"),
    ];
    let server = Server::start(&settings).await;

    let now = chrono::Utc::now().timestamp();
    let claims = |member: &str, value: Value| {
        let mut claims = json!({"iss": issuer, "aud": "gate", "sub": "u-7", "exp": now + 600, "realm": {"roles": ["sluice:owner:trades"]}});
        claims[member] = value;
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        claims
    };
    let (header, valid_claims) = (json!({"alg": "EdDSA", "kid": "1"}), claims("iat", json!(now)));
    let token = signed_token(1, &header, &valid_claims);
    server.call_as(&token, "POST /v1/contracts", TRADES).await.expect(201);
    assert_eq!(server.call_as(&token, &format!("POST {VALIDATIONS}"), GOOD).await.json["submitted_by"], "oidc:u-7");
    let out_of_scope = server.call_as(&token, "POST /v1/contracts", TRADES.replace("trades", "fx")).await.expect(403);
    assert_eq!(out_of_scope.header("www-authenticate"), r#"Bearer error="insufficient_scope""#);
    server
        .call_as(&signed_token(1, &header, &claims("realm", json!({"roles": ["admin"]}))), "GET /v1/contracts", "")
        .await
        .problem(403);

    let invalid_claims = [
        ("iss", json!("https://other.example.org")),
        ("aud", json!("other")),
        ("aud", Value::Null),
        ("exp", json!(now - 600)),
        ("exp", Value::Null),
        ("nbf", json!(now + 600)),
        ("sub", Value::Null),
    ];
    let mut forged: Vec<_> =
        invalid_claims.into_iter().map(|(member, value)| signed_token(1, &header, &claims(member, value))).collect();
    let of_shared = jsonwebtoken::Header { kid: Some("shared".to_owned()), ..Default::default() };
    forged.extend([
        signed_token(2, &header, &valid_claims),
        format!("{}.{}.", BASE64.encode(r#"{"alg":"none"}"#), BASE64.encode(valid_claims.to_string())),
        jsonwebtoken::encode(
            &of_shared,
            &valid_claims,
            &jsonwebtoken::EncodingKey::from_secret(b"known to all").unwrap(),
        )
        .unwrap(),
    ]);
    let causes = [
        "another issuer",
        "audience",
        "lacks",
        "expired",
        "lacks",
        "not valid yet",
        "lacks",
        "signature",
        "not a signed JWT",
        "no usable key",
    ];
    assert_eq!(forged.len(), causes.len());
    for (token, cause) in forged.iter().zip(causes) {
        let refused = server.call_as(token, "GET /v1/contracts", "").await;
        let detail = refused.problem(401);
        assert_contains(detail, cause);
        assert_eq!(
            refused.header("www-authenticate"),
            format!(r#"Bearer error="invalid_token", error_description="{detail}""#)
        );
        assert!(server.log().contains(detail) && !server.log().contains(token));
    }
    assert_eq!(server.get("/v1/contracts").await.expect(401).header("www-authenticate"), "Bearer");

    *keys.lock().unwrap() = vec![public_jwk(2)];
    let renewed = signed_token(2, &json!({"alg": "EdDSA", "kid": "2"}), &valid_claims);
    eventually(async || (server.call_as(&renewed, "GET /v1/contracts", "").await.status == 200).then_some(())).await;
    server.call_as(&token, "GET /v1/contracts", "").await.problem(401);
}
