//! Builds the features from the settings, and connects them to the routes and the workers.

pub mod config;
pub mod maintenance;
pub mod openapi;
pub mod operations;
pub mod routes;
pub mod start;

use std::sync::Arc;

use crate::alerts::Alerts;
use crate::auth::Auth;
use crate::blob::Blobs;
use crate::compliance::Compliance;
use crate::feeds::Feeds;
use crate::gate::Gate;
use crate::http::base_path::BasePath;
use crate::http::pending::PendingBytes;
use crate::metrics::Metrics;
use crate::pipelines::Pipelines;
use crate::pipelines::verifications::Verifications;
use crate::postgres::Database;
use crate::queue::Queue;
use crate::registry::Registry;
use crate::replays::Replays;
use crate::runner::Runner;
use crate::ui::Pages;
use crate::validations::Validations;

/// All the features of a running server or worker. A handler extracts only those that it uses.
#[derive(Clone, axum::extract::FromRef)]
pub struct App {
    pub database: Database,
    pub base_path: BasePath,
    pub pending_bytes: Arc<PendingBytes>,
    pub metrics: Arc<Metrics>,
    pub queue: Arc<Queue>,
    pub blobs: Arc<Blobs>,
    pub runner: Arc<Runner>,
    pub auth: Arc<Auth>,
    pub alerts: Arc<Alerts>,
    pub registry: Arc<Registry>,
    pub gate: Arc<Gate>,
    pub feeds: Arc<Feeds>,
    pub validations: Arc<Validations>,
    pub replays: Arc<Replays>,
    pub pipelines: Arc<Pipelines>,
    pub verifications: Arc<Verifications>,
    pub compliance: Arc<Compliance>,
    pub pages: Arc<Pages>,
}

impl App {
    /// Runs the workers and the periodic tasks until shutdown, and returns once no job is left in this process.
    pub async fn work(self) {
        let takes_jobs = self.runner.size > 0;
        let validating = async {
            if takes_jobs {
                tokio::join!(self.validations.work(), self.replays.work(), self.pipelines.work());
            }
        };
        let maintaining = self.queue.stopping.run_until_cancelled(maintenance::run(&self));
        tokio::join!(maintaining, self.alerts.work(), self.compliance.work(), validating);
    }
}
