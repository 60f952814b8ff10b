//! Signs a person in with the OpenID Connect issuer, by the authorization code flow with PKCE.

use std::sync::Arc;

use anyhow::Context;
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType,
};
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet, EndpointSet,
    ExtraTokenFields, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError, Scope,
    StandardRevocableToken, StandardTokenResponse, TokenResponse, TokenUrl,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::oidc::{Issuer, TokenError, UNUSABLE_SUBJECT, secure_url};
use super::person::Person;
use crate::error::{Denied, Result, ServiceError};

#[derive(Debug, Clone, Serialize, Deserialize)]
struct IdToken {
    id_token: String,
}

impl ExtraTokenFields for IdToken {}

type Client<Endpoint = EndpointSet> = oauth2::Client<
    BasicErrorResponse,
    StandardTokenResponse<IdToken, BasicTokenType>,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    Endpoint,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    Endpoint,
>;

/// The secrets of one attempt to sign in. The browser keeps them in a cookie, so any replica can finish the attempt.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub state: String,
    nonce: String,
    verifier: String,
}

fn unavailable(cause: impl Into<anyhow::Error>) -> ServiceError {
    tracing::warn!(cause = format!("{:#}", cause.into()), "cannot sign in with the issuer");
    ServiceError::Unavailable("the OpenID Connect issuer gave no usable answer; Sluice's log has the cause")
}

fn endpoint(discovery: &Value, name: &str) -> anyhow::Result<Url> {
    secure_url(discovery[name].as_str().unwrap_or_default()).with_context(|| format!("its {name} is unusable"))
}

impl Issuer {
    /// Returns the address to send the browser to. The issuer then sends it back to `callback`.
    pub async fn begin_sign_in(&self, callback: &str) -> Result<(Url, Attempt)> {
        let client = self.oauth_client(&*self.cached_discovery().await?, callback).map_err(unavailable)?;
        let ((challenge, verifier), nonce) = (PkceCodeChallenge::new_random_sha256(), CsrfToken::new_random());
        let scopes = self.settings.scopes.split_whitespace().filter(|scope| *scope != "openid");
        let (url, state) = client
            .authorize_url(CsrfToken::new_random)
            .add_scopes(["openid"].into_iter().chain(scopes).map(|scope| Scope::new(scope.to_owned())))
            .add_extra_param("nonce", nonce.secret())
            .set_pkce_challenge(challenge)
            .url();
        Ok((url, Attempt { state: state.into_secret(), nonce: nonce.into_secret(), verifier: verifier.into_secret() }))
    }

    /// Redeems the `code` that the browser has brought back. The caller must have compared the attempt's state.
    pub async fn finish_sign_in(&self, attempt: Attempt, code: String, callback: &str) -> Result<Person> {
        let discovery = self.cached_discovery().await?;
        let client = self.oauth_client(&discovery, callback).map_err(unavailable)?;
        let exchange = client
            .exchange_code(AuthorizationCode::new(code))
            .set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier));
        let tokens = exchange.request_async(&self.client).await.map_err(|error| match error {
            RequestTokenError::ServerResponse(refusal) => Denied(format!("the issuer refused: {refusal}")).into(),
            other => unavailable(other),
        })?;

        let refused = |cause: &str| ServiceError::from(Denied(format!("the ID token is refused: {cause}")));
        let claims = match self.verified_claims(&tokens.extra_fields().id_token, &self.settings.client_id).await {
            Ok(claims) => claims,
            Err(TokenError::Refused(cause)) => return Err(refused(cause)),
            Err(TokenError::IssuerUnavailable) => return Err(unavailable(anyhow::anyhow!("it publishes no keys"))),
        };
        if claims["nonce"] != attempt.nonce || claims.get("azp").is_some_and(|party| *party != self.settings.client_id)
        {
            return Err(refused("it was issued for another sign-in"));
        }
        let mut person = self.person(&claims).ok_or_else(|| refused(UNUSABLE_SUBJECT))?;
        self.complete(&mut person, tokens.access_token().secret(), &discovery).await?;
        if !person.to_caller().has_any_right() {
            let (name, claim) = (person.display_name.unwrap_or(person.subject), &self.settings.roles_claim);
            return Err(Denied(format!("{name} has no role such as `sluice:reader` in the claim `{claim}`")).into());
        }
        Ok(person)
    }

    /// Many issuers put roles or names only in the access token or at the UserInfo endpoint.
    async fn complete(&self, person: &mut Person, access_token: &str, discovery: &Value) -> Result<()> {
        let is_complete = |person: &Person| !person.roles.is_empty() && person.display_name.is_some();
        if !is_complete(person) {
            let claims = self.verified_claims(access_token, &self.settings.audience).await.ok();
            person.complete_from(claims.and_then(|claims| self.person(&claims)));
        }
        if let Some(url) = endpoint(discovery, "userinfo_endpoint").ok().filter(|_| !is_complete(person)) {
            let request = self.client.get(url).bearer_auth(access_token);
            match async { request.send().await?.error_for_status()?.json::<Value>().await }.await {
                Ok(claims) => person.complete_from(self.person(&claims)),
                Err(cause) if person.roles.is_empty() => return Err(unavailable(cause)),
                Err(_) => {}
            }
        }
        Ok(())
    }

    async fn cached_discovery(&self) -> Result<Arc<Value>> {
        if let Some(discovery) = self.discovery.get(&()) {
            return Ok(discovery);
        }
        let discovery = Arc::new(self.discover().await.map_err(unavailable)?);
        self.discovery.insert((), discovery.clone());
        Ok(discovery)
    }

    fn oauth_client(&self, discovery: &Value, callback: &str) -> anyhow::Result<Client> {
        let mut client = Client::<EndpointNotSet>::new(ClientId::new(self.settings.client_id.clone()))
            .set_auth_uri(AuthUrl::from_url(endpoint(discovery, "authorization_endpoint")?))
            .set_token_uri(TokenUrl::from_url(endpoint(discovery, "token_endpoint")?))
            .set_redirect_uri(RedirectUrl::new(callback.to_owned()).context("SLUICE_PUBLIC_URL is unusable")?);
        if let Some(secret) = &self.settings.client_secret {
            let methods = discovery["token_endpoint_auth_methods_supported"].as_array();
            let takes_basic = methods.is_none_or(|methods| methods.contains(&"client_secret_basic".into()));
            client = client.set_client_secret(ClientSecret::new(secret.clone())).set_auth_type(if takes_basic {
                AuthType::BasicAuth
            } else {
                AuthType::RequestBody
            });
        }
        Ok(client)
    }
}
