//! `sluice serve` and `sluice worker`.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use axum::serve::ListenerExt;
use clap::Args;
use tokio::net::TcpListener;

use crate::app::App;
use crate::app::config::Config;
use crate::app::routes::router;
use crate::auth::AuthConfig;
use crate::auth::authentication::Identity;
use crate::auth::oidc::OidcSettings;
use crate::cli::settings::{ServiceArgs, unless_empty};
use crate::exit::{Exit, Failure, Outcome};
use crate::net::is_loopback;
use crate::signals::shutdown_signal;

const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";

#[derive(Args)]
pub struct ServeArgs {
    /// The address to listen on. Any address other than loopback needs an API key or an OIDC issuer
    #[arg(long, env = "SLUICE_LISTEN", value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    listen: String,
    /// A key with every right. With it, every request but the health checks needs a key
    #[arg(long, env = "SLUICE_ADMIN_KEY", value_name = "KEY", hide_env_values = true)]
    admin_key: Option<String>,
    /// The OpenID Connect issuer whose tokens are accepted
    #[arg(long, env = "SLUICE_OIDC_ISSUER", value_name = "URL")]
    oidc_issuer: Option<String>,
    /// The audience that a token must name
    #[arg(long, env = "SLUICE_OIDC_AUDIENCE", value_name = "NAME")]
    oidc_audience: Option<String>,
    /// The claim that holds a token's roles; use dots for a nested claim
    #[arg(long, env = "SLUICE_OIDC_ROLES_CLAIM", value_name = "CLAIM", default_value = "roles")]
    oidc_roles_claim: String,
    /// The client as which the pages sign people in with the issuer [default: the audience]
    #[arg(long, env = "SLUICE_OIDC_CLIENT_ID", value_name = "ID")]
    oidc_client_id: Option<String>,
    /// That client's secret, unless it is a public client
    #[arg(long, env = "SLUICE_OIDC_CLIENT_SECRET", value_name = "SECRET", hide_env_values = true)]
    oidc_client_secret: Option<String>,
    /// The scopes to ask for when someone signs in, separated by spaces
    #[arg(long, env = "SLUICE_OIDC_SCOPES", value_name = "SCOPES", default_value = "openid profile email")]
    oidc_scopes: String,
    /// The most requests per minute on each replica, for callers whose key has no rate limit [default: no limit]
    #[arg(long, env = "SLUICE_RATE_LIMIT", value_name = "N")]
    rate_limit: Option<std::num::NonZeroU32>,
    #[command(flatten)]
    service: ServiceArgs,
}

pub async fn serve(arguments: ServeArgs) -> Outcome {
    arguments.service.log.start()?;
    let oidc = match [&arguments.oidc_issuer, &arguments.oidc_audience].map(|setting| unless_empty(setting.as_ref())) {
        [Some(issuer), Some(audience)] => Some(OidcSettings {
            client_id: unless_empty(arguments.oidc_client_id.as_ref()).unwrap_or_else(|| audience.clone()),
            client_secret: unless_empty(arguments.oidc_client_secret.as_ref()),
            scopes: arguments.oidc_scopes,
            roles_claim: arguments.oidc_roles_claim,
            issuer,
            audience,
        }),
        [None, None] => None,
        _ => return Err(Failure::usage_error("set SLUICE_OIDC_ISSUER and SLUICE_OIDC_AUDIENCE together")),
    };
    if unless_empty(arguments.admin_key.as_ref()).is_some_and(|key| is_placeholder(&key)) {
        return Err(Failure::usage_error(
            "SLUICE_ADMIN_KEY is a placeholder that anyone can guess; make one with `openssl rand -hex 24`",
        ));
    }
    let address = resolve(&arguments.listen).await?;
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another --listen"))?;
    let address = listener.local_addr()?;

    let (admin_key, rate_limit) = (unless_empty(arguments.admin_key.as_ref()), arguments.rate_limit.map(u32::from));
    let config =
        Config { auth: AuthConfig { admin_key, oidc, rate_limit }, ..arguments.service.config(&address.to_string()) };
    let shutdown_grace = config.shutdown_grace;
    run(config, Some(address), async |app| {
        let router = router(app.clone());
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        tracing::info!(%address, "listening on http://{address}");
        let server = axum::serve(listener, router).with_graceful_shutdown(app.queue.stopping.clone().cancelled_owned());
        // A caller who stalls must not hold up the shutdown.
        let shutdown_timeout = async {
            app.queue.stopping.cancelled().await;
            tokio::time::sleep(shutdown_grace + Duration::from_secs(1)).await;
        };
        tokio::select! {
            _ = server => {}
            () = shutdown_timeout => tracing::warn!("closing connections that are still open"),
        }
    })
    .await
}

pub async fn work(arguments: ServiceArgs) -> Outcome {
    arguments.log.start()?;
    run(arguments.config(DEFAULT_ADDRESS), None, async |_| tracing::info!("waiting for jobs")).await
}

async fn resolve(listen: &str) -> Result<SocketAddr, Failure> {
    let address =
        tokio::net::lookup_host(listen).await.ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    address
        .ok_or_else(|| Failure::usage_error(format!("{listen:?} is not an address; write one such as 127.0.0.1:8080")))
}

/// Returns the address or setting which shows that the server is reachable from other machines, if there is one.
fn exposure(address: SocketAddr, public_url: &str) -> Option<String> {
    let is_local = url::Url::parse(public_url).is_ok_and(|url| url.host_str().is_some_and(is_loopback));
    match address.ip().is_loopback() {
        true => (!is_local).then(|| "SLUICE_PUBLIC_URL".to_owned()),
        false => Some(address.to_string()),
    }
}

/// Returns whether `key` looks like a placeholder that was copied from an example.
fn is_placeholder(key: &str) -> bool {
    const PHRASES: [&str; 8] =
        ["changeme", "changeit", "changethis", "replaceme", "placeholder", "yourkey", "youradminkey", "yoursecret"];
    const WORDS: [&str; 6] = ["", "admin", "password", "default", "example", "todo"];
    let letters = key.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let is_unexpanded = [("<", '>'), ("${", '}'), ("$(", ')')]
        .iter()
        .any(|(open, close)| key.starts_with(open) && key.ends_with(*close));
    is_unexpanded || WORDS.contains(&&*letters) || PHRASES.iter().any(|phrase| letters.contains(phrase))
}

/// Runs the workers and `foreground` until a signal arrives, and then shuts everything down in order.
async fn run(config: Config, address: Option<SocketAddr>, foreground: impl AsyncFnOnce(App)) -> Outcome {
    let shutdown_signal = shutdown_signal()?;
    let (app, private_database) = App::start(&config).await?;
    if let Some(exposure) = address.and_then(|address| exposure(address, &config.public_url))
        && matches!(app.auth.identify(None).await?, Identity::Keyless)
    {
        return Err(Failure::usage_error(format!(
            "{exposure} can be reached from other machines, and there is no key; set SLUICE_ADMIN_KEY"
        )));
    }

    let workers = tokio::spawn(app.clone().work());
    tokio::join!(foreground(app.clone()), async {
        shutdown_signal.await;
        tracing::info!("shutting down");
        app.queue.stopping.cancel();
    });
    workers.await.context("the workers crashed")?;
    app.database.close();
    drop(private_database);
    tracing::info!("stopped");
    Ok(Exit::Success)
}
