//! The HTTP client with which commands call a Sluice server.

use std::time::{Duration, Instant};

use clap::Args;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use url::Url;

use crate::exit::{Exit, Failure};
use crate::http::problem::Problem;

/// How long the server may be unreachable, for example during a restart, before polling gives up.
const MAX_OUTAGE: Duration = Duration::from_secs(60);

#[derive(Args)]
#[command(next_help_heading = "Server")]
pub struct ServerArgs {
    /// The server
    #[arg(long, global = true, env = "SLUICE_URL", default_value = "http://127.0.0.1:8080", hide_env_values = true)]
    url: Url,
    /// The key, if the server has one
    #[arg(long, global = true, env = "SLUICE_KEY", hide_env_values = true)]
    key: Option<String>,
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
    key: Option<String>,
}

impl Client {
    pub fn new(server: ServerArgs) -> Result<Self, Failure> {
        if !matches!(server.url.scheme(), "http" | "https") {
            return Err(Failure::usage_error("the server's URL must start with http:// or https://"));
        }
        let mut builder = reqwest::Client::builder()
            .connect_timeout(Duration::from_secs(10))
            .redirect(reqwest::redirect::Policy::none());
        if matches!(server.url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            builder = builder.no_proxy();
        }
        Ok(Self {
            http: builder.build().map_err(anyhow::Error::from)?,
            base: server.url,
            key: server.key.clone().filter(|text| !text.is_empty()),
        })
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    pub fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{route}", self.base.as_str().trim_end_matches('/')));
        match &self.key {
            Some(key) => request.bearer_auth(key),
            None => request,
        }
    }

    /// Sends a request and parses its JSON response. A problem response becomes a `Failure`.
    pub async fn ask<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Failure> {
        body(self.send(request).await??).await
    }

    /// Polls `route` until `has_ended` accepts the response. Jobs survive a restart, so polling goes on through an
    /// outage of up to `MAX_OUTAGE`.
    pub async fn follow<T: DeserializeOwned>(
        &self,
        route: &str,
        mut current: T,
        has_ended: impl Fn(&T) -> bool,
    ) -> Result<T, Failure> {
        let mut last_response = Instant::now();
        while !has_ended(&current) {
            let request = self.request(Method::GET, route).query(&[("wait", 0.5)]).timeout(MAX_OUTAGE);
            match self.ask(request).await {
                Ok(newer) => (current, last_response) = (newer, Instant::now()),
                Err(Failure { exit: Exit::Fault, .. }) if last_response.elapsed() < MAX_OUTAGE => {
                    tokio::time::sleep(Duration::from_secs(1)).await
                }
                Err(failure) => {
                    return Err(Failure::new(
                        failure.exit,
                        format!("{}; the result will be at {route}", failure.message),
                    ));
                }
            }
        }
        Ok(current)
    }

    /// Returns the server's 2xx response, or the problem that it sent. The outer error means that neither arrived.
    pub async fn send(&self, request: RequestBuilder) -> Result<Result<Response, Box<Problem>>, Failure> {
        let server = self.base.origin().ascii_serialization();
        let response = request.send().await.map_err(|error| {
            let cause = anyhow::Error::from(error.without_url()).root_cause().to_string();
            Failure::new(
                Exit::Fault,
                format!("cannot reach Sluice at {server}: {cause}; is `sluice serve` running, and SLUICE_URL right?"),
            )
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(Ok(response));
        }
        match response.json().await {
            Ok(problem) => Ok(Err(problem)),
            Err(_) if status == StatusCode::PAYLOAD_TOO_LARGE => Ok(Err(Problem::plain(
                status,
                format!("a proxy at {server} refused the request as too large; raise its limit on bodies"),
            ))),
            Err(_) => {
                Err(Failure::new(Exit::Fault, format!("{server} answered {status}, but not with a Sluice error")))
            }
        }
    }
}

/// Parses the JSON body of a response.
pub async fn body<T: DeserializeOwned>(response: Response) -> Result<T, Failure> {
    let unexpected =
        |error: reqwest::Error| anyhow::Error::from(error.without_url()).context("the server's answer is not Sluice's");
    Ok(response.json().await.map_err(unexpected)?)
}

impl From<Box<Problem>> for Failure {
    fn from(problem: Box<Problem>) -> Self {
        let detail = problem.detail;
        match problem.status {
            401 => Self::usage_error(format!("the server wants a valid key in SLUICE_KEY: {detail}")),
            429 | 500.. => Self::new(Exit::Fault, format!("{detail} (request {})", problem.request_id)),
            _ => Self::usage_error(detail),
        }
    }
}
