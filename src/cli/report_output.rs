//! The flags that say how a report is printed.

use std::collections::HashMap;
use std::path::PathBuf;

use clap::Args;
use sluice_contract::report::Report;
use sluice_contract::report::text::printable;

use super::render::{junit, terminal};
use super::{print, print_json, print_verbatim};
use crate::exit::{Exit, Failure, Outcome};
use crate::ui::html::standalone;

#[derive(Debug, Args)]
pub struct ReportOutput {
    /// Print the report as JSON
    #[arg(long, conflicts_with = "junit")]
    pub json: bool,
    /// Print the report as JUnit XML
    #[arg(long)]
    junit: bool,
    /// Also write the report as one HTML file
    #[arg(long, value_name = "FILE", value_parser = html_file)]
    html: Option<PathBuf>,
}

impl ReportOutput {
    /// Prints the report, and returns the exit status that it calls for.
    pub fn print(&self, report: &Report) -> Outcome {
        self.print_with_notes(report, &HashMap::new())
    }

    pub fn is_table(&self) -> bool {
        !self.json && !self.junit
    }

    /// `notes` are as for [`terminal::text_with_notes`].
    pub fn print_with_notes(&self, report: &Report, notes: &HashMap<String, String>) -> Outcome {
        if self.json {
            print_json(report)?;
        } else if self.junit {
            print_verbatim(&junit::xml(report).map_err(anyhow::Error::from)?)?;
        } else {
            print(&terminal::text_with_notes(report, notes))?;
        }
        if let Some(path) = &self.html {
            std::fs::write(path, standalone(report).map_err(anyhow::Error::from)?)
                .map_err(|error| Failure::cannot_write(path, &error))?;
        }
        for other in &report.beside {
            let (kind, (outcome, _)) = (if other.shadow { "in shadow" } else { "beside it" }, terminal::outcome(other));
            anstream::eprintln!("{kind}: {}: {outcome} (/v1/validations/{})", printable(&other.label), other.id);
        }
        Ok(report.lines().map(Exit::from).max().unwrap_or(Exit::Fault))
    }
}

/// Requires an HTML extension, so that a mistake in the arguments cannot overwrite a batch.
fn html_file(name: &str) -> Result<PathBuf, &'static str> {
    let is_html = [".html", ".htm"].iter().any(|extension| name.to_lowercase().ends_with(extension));
    is_html.then(|| name.into()).ok_or("its name must end in .html")
}
