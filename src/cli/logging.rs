//! The server's log, on standard error.

use std::io::IsTerminal;

use clap::{Args, ValueEnum};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

use crate::exit::Failure;

/// These libraries log whole URLs and queries, so they are silenced at every log level.
const SENSITIVE_TARGETS: [&str; 6] = ["object_store", "reqwest", "hyper", "h2", "sqlx", "sqlparser"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum LogFormat {
    /// Text on a terminal, and JSON otherwise
    Auto,
    Text,
    /// One object on each line
    Json,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Logging")]
pub struct LogArgs {
    /// The lowest level to log, or a `tracing` filter
    #[arg(long, env = "SLUICE_LOG", default_value = "info", value_name = "LEVEL")]
    log: String,
    /// How log lines are written
    #[arg(long, env = "SLUICE_LOG_FORMAT", default_value = "auto", value_name = "FORMAT")]
    log_format: LogFormat,
}

impl LogArgs {
    pub fn start(&self) -> Result<(), Failure> {
        let level = EnvFilter::try_new(&self.log)
            .map_err(|error| Failure::usage_error(format!("SLUICE_LOG is invalid: {error}")))?;
        let safe_targets = filter_fn(|event| !SENSITIVE_TARGETS.iter().any(|name| event.target().starts_with(name)));
        let is_terminal = std::io::stderr().is_terminal();
        let lines = fmt::layer().with_writer(std::io::stderr).with_target(false);
        let lines = match self.log_format {
            LogFormat::Auto if is_terminal => lines.boxed(),
            LogFormat::Text => lines.with_ansi(is_terminal).boxed(),
            LogFormat::Auto | LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        tracing_subscriber::registry().with(lines.with_filter(safe_targets).with_filter(level)).init();
        Ok(())
    }
}

/// Logs only the location of a panic, because a library's message may quote a cell. `RUST_BACKTRACE` turns this off.
pub fn keep_values_out_of_panics() {
    if std::env::var_os("RUST_BACKTRACE").is_none_or(|wanted| wanted == "0") {
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(place = panic.location().map(tracing::field::display), "a thread panicked")
        }));
    }
}
