//! `sluice serve` and `sluice worker`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::serve::ListenerExt;
use clap::Args;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::exit::{Exit, Failure, Outcome};
use super::settings::{ServiceArgs, unless_empty};
use crate::http::{self, Access};
use crate::service::{Config, Service};
use crate::worker;

const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";

#[derive(Args)]
pub struct ServeArgs {
    /// The address to listen on. Any but loopback needs an admin key
    #[arg(long, env = "SLUICE_LISTEN", value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    listen: String,
    /// The key that every request but the health checks must then bear
    #[arg(long, env = "SLUICE_ADMIN_KEY", value_name = "KEY", hide_env_values = true)]
    admin_key: Option<String>,
    #[command(flatten)]
    service: ServiceArgs,
}

pub async fn serve(arguments: ServeArgs) -> Outcome {
    arguments.service.log.start()?;
    let admin_key = unless_empty(arguments.admin_key.as_ref());
    let address = resolve(&arguments.listen).await?;
    if admin_key.is_none() && !address.ip().is_loopback() {
        return Err(Failure::wrong_call(format!(
            "{address} can be reached from other machines; set SLUICE_ADMIN_KEY to listen there"
        )));
    }
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another --listen"))?;
    let address = listener.local_addr()?;

    run(arguments.service.config(&address.to_string()), async |service| {
        let router = http::router(service.clone(), Access::new(admin_key.as_deref()));
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        tracing::info!(%address, "listening on http://{address}; the API is described at /docs");
        let server = axum::serve(listener, router).with_graceful_shutdown(service.stopping.clone().cancelled_owned());
        // A caller who stalls must not hold up the shutdown.
        let out_of_patience = async {
            service.stopping.cancelled().await;
            tokio::time::sleep(service.config.shutdown_grace + Duration::from_secs(1)).await;
        };
        tokio::select! {
            _ = server => {}
            () = out_of_patience => tracing::warn!("closing connections that are still open"),
        }
    })
    .await
}

pub async fn work(arguments: ServiceArgs) -> Outcome {
    arguments.log.start()?;
    run(arguments.config(DEFAULT_ADDRESS), async |_| tracing::info!("waiting for jobs")).await
}

async fn resolve(listen: &str) -> Result<SocketAddr, Failure> {
    let address =
        tokio::net::lookup_host(listen).await.ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    address
        .ok_or_else(|| Failure::wrong_call(format!("{listen:?} is not an address; write one such as 127.0.0.1:8080")))
}

/// Runs the workers and `beside` until a signal comes, and then stops everything in order.
async fn run(config: Config, beside: impl AsyncFnOnce(Arc<Service>)) -> Outcome {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (service, private_database) = Service::start(config).await?;
    let service = Arc::new(service);
    let workers = tokio::spawn(worker::run(service.clone()));
    tokio::join!(beside(service.clone()), async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("shutting down");
        service.stopping.cancel();
    });
    workers.await.context("the workers crashed")?;
    let _ = tokio::time::timeout(Duration::from_secs(2), service.database.close()).await;
    drop(private_database);
    tracing::info!("stopped");
    Ok(Exit::Success)
}
