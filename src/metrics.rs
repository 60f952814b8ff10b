//! Prometheus metrics. Labels hold routes and outcomes, never names or data, so their cardinality is bounded.

use std::time::Duration;

use chrono::TimeDelta;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use sluice_contract::report::Summary;

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    requests: Family<Labels, Counter>,
    request_seconds: Family<Labels, Histogram>,
    validations: Family<Labels, Counter>,
    validation_seconds: Histogram,
    rows: Family<Labels, Counter>,
    queue_length: Gauge,
    unsealed: Gauge,
    unsealed_seconds: Gauge,
    pub seal_failures: Counter,
    pub running: Gauge,
    pub retries: Counter,
}

/// A histogram of seconds, with buckets from a millisecond to a little over an hour.
fn duration_histogram() -> Histogram {
    Histogram::new(exponential_buckets(0.001, 4.0, 12))
}

impl Default for Metrics {
    fn default() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("sluice"),
            requests: Family::default(),
            request_seconds: Family::new_with_constructor(duration_histogram),
            validations: Family::default(),
            validation_seconds: duration_histogram(),
            rows: Family::default(),
            queue_length: Gauge::default(),
            unsealed: Gauge::default(),
            unsealed_seconds: Gauge::default(),
            seal_failures: Counter::default(),
            running: Gauge::default(),
            retries: Counter::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("http_requests", "Requests answered", metrics.requests.clone());
        registry.register("http_request_duration_seconds", "Time to answer a request", metrics.request_seconds.clone());
        registry.register("validations", "Validations ended by this process", metrics.validations.clone());
        registry.register(
            "validation_duration_seconds",
            "Time from a validation's start to its end",
            metrics.validation_seconds.clone(),
        );
        registry.register("rows", "Rows validated", metrics.rows.clone());
        registry.register(
            "queue_length",
            "Validations queued or running, on all replicas",
            metrics.queue_length.clone(),
        );
        registry.register(
            "audit_unsealed",
            "Events that wait for their place in the audit log",
            metrics.unsealed.clone(),
        );
        registry.register(
            "audit_unsealed_age_seconds",
            "How long the oldest of those events has waited",
            metrics.unsealed_seconds.clone(),
        );
        registry.register(
            "audit_seal_failures",
            "Attempts to sign the audit log that failed",
            metrics.seal_failures.clone(),
        );
        registry.register("validations_running", "Validations running in this process", metrics.running.clone());
        registry.register("job_retries", "Attempts that failed and were queued again", metrics.retries.clone());
        metrics
    }
}

impl Metrics {
    pub fn request_answered(&self, method: &str, route: &str, status: u16, elapsed: Duration) {
        let mut labels = vec![("method", method.to_owned()), ("route", route.to_owned())];
        self.request_seconds.get_or_create(&labels).observe(elapsed.as_secs_f64());
        labels.push(("status", status.to_string()));
        self.requests.get_or_create(&labels).inc();
    }

    pub fn validation_ended(&self, summary: &Summary) {
        let verdict = summary.verdict.map_or_else(|| "none".to_owned(), |verdict| verdict.to_string());
        self.validations.get_or_create(&vec![("state", summary.state.to_string()), ("verdict", verdict)]).inc();
        if let Some((started, finished)) = summary.started_at.zip(summary.finished_at) {
            self.validation_seconds.observe((finished - started).as_seconds_f64().max(0.0));
        }
        for (kind, rows) in [("valid", summary.rows.valid), ("invalid", summary.rows.invalid)] {
            self.rows.get_or_create(&vec![("kind", kind.to_owned())]).inc_by(rows);
        }
    }

    /// Sets the gauges that are counted in the database.
    pub fn set_backlog(&self, jobs: u64, unsealed: i64, oldest_unsealed: TimeDelta) {
        self.unsealed_seconds.set(oldest_unsealed.num_seconds().max(0));
        self.queue_length.set(jobs.cast_signed());
        self.unsealed.set(unsealed);
    }

    /// Renders the metrics in the OpenMetrics text format.
    pub fn text(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("writing to a string cannot fail");
        text
    }
}
