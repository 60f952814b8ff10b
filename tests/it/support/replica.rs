//! Runs the service in the test's own process, on a clock that the test sets.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use sluice::app::App;
use sluice::app::config::Config;
use sluice::app::routes::router;
use sluice::blob::objects::Credentials;
use sluice::clock::Clock;
use sluice::compliance::retention::Retention;
use sluice_contract::limits::Limits;

use super::server::Server;

pub struct Replicas {
    /// Requests made through this server go to the first replica.
    pub server: Server,
    services: Vec<App>,
    time: Arc<Mutex<DateTime<Utc>>>,
}

impl Replicas {
    /// Starts two replicas at the given time. They share a database and a batch store.
    pub async fn at(time: &str) -> Self {
        Self::configured(time, |_, _| {}).await
    }

    /// Like [`Self::at`], but lets the test change the configuration, given the URL of the server.
    pub async fn configured(time: &str, change: impl Fn(&mut Config, &str)) -> Self {
        // The binary uses the real clock, so it is started only for its PostgreSQL.
        let (mut server, time) = (Server::start(&[]).await, Arc::new(Mutex::new(time.parse().unwrap())));
        let database = server.new_database("replicas").await;
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        server.url = format!("http://{}", listener.local_addr().unwrap());
        let mut services = Vec::new();
        for name in ["one", "other"] {
            let (shared, folder) = (time.clone(), server.folder.path());
            // Like a real clock, this one never returns the same time twice.
            let tick = move || {
                let mut time = shared.lock().unwrap();
                *time += TimeDelta::microseconds(1);
                *time
            };
            let day = Duration::from_secs(86_400);
            let mut config = Config {
                clock: Clock::new(tick),
                data_folder: folder.join(name),
                database_url: Some(database.clone()),
                database_connections: 8,
                database_timeout: Duration::from_secs(60),
                postgres_programs: None,
                store_url: Some(format!("file://{}", folder.join("store").display())),
                stores_small_batches: false,
                sources: Vec::new(),
                sinks: Vec::new(),
                spark: Default::default(),
                webhook_hosts: vec!["127.0.0.1".to_owned()],
                public_url: String::new(),
                credentials: Credentials::EnvironmentOnly,
                limits: Limits::DEFAULT,
                workers: 2,
                queue_length: 100,
                pending_bytes: 1 << 20,
                time_limit: Duration::from_secs(100),
                lease: Duration::from_secs(30),
                retention: Retention { batches: day, samples: None, dead_letters: None, alerts: day },
                auth: Default::default(),
                audit_key: None,
                retired_audit_keys: Vec::new(),
                shutdown_grace: Duration::ZERO,
            };
            change(&mut config, &server.url);
            server.key.clone_from(&config.auth.admin_key);
            let service = App::start(&config).await.unwrap().0;
            tokio::spawn(service.clone().work());
            services.push(service);
        }

        tokio::spawn(axum::serve(listener, router(services[0].clone())).into_future());
        Self { server, services, time }
    }

    /// Sets the clock, then has both replicas look for late batches concurrently, as their timers would.
    pub async fn advance_to(&self, time: &str) {
        *self.time.lock().unwrap() = time.parse().unwrap();
        let close_windows = async |service: &App| service.feeds.close_windows(&mut Default::default()).await.unwrap();
        futures::future::join_all(self.services.iter().map(close_windows)).await;
    }
}
