//! Table names and paths, and how they are matched to a contract's datasets.

use std::fmt;

use super::VerifyContext;
use crate::model::Dataset;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    /// A table name. When it is matched, dots count as slashes and letter case is ignored.
    Table(String),
    Path(String),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Table(text) | Self::Path(text)) = self;
        f.write_str(text)
    }
}

/// Splits a location into segments, with the scheme first, and returns whether it is relative.
fn normalised(location: &str) -> (Vec<String>, bool) {
    let location = location.trim().replace('\\', "/");
    let location = location.strip_prefix("file:").unwrap_or(&location);
    let (scheme, rest) =
        location.split_once("://").map_or((None, location), |(scheme, rest)| (Some(scheme.to_lowercase()), rest));
    let is_relative = scheme.is_none() && !rest.starts_with('/');
    let scheme = scheme.map(|scheme| match &*scheme {
        "s3a" | "s3n" => "s3:".to_owned(),
        "abfss" | "wasbs" => format!("{}:", &scheme[..4]),
        _ => scheme + ":",
    });
    (
        scheme
            .into_iter()
            .chain(rest.split('/').filter(|part| !matches!(*part, "" | ".")).map(str::to_owned))
            .collect(),
        is_relative,
    )
}

impl Location {
    /// Whether this is the `declared` location. A relative `declared` location only has to match the last segments.
    pub fn matches(&self, declared: &str) -> bool {
        let fold = |text: &str| {
            if matches!(self, Self::Table(_)) { text.to_lowercase().replace('.', "/") } else { text.to_owned() }
        };
        let ((actual, _), (declared, is_relative)) =
            (normalised(&fold(&self.to_string())), normalised(&fold(declared)));
        !declared.is_empty() && if is_relative { actual.ends_with(&declared) } else { actual == declared }
    }
}

impl VerifyContext<'_> {
    /// Returns the dataset's location, with `ref://` ids resolved. A dataset without a location uses its name.
    pub fn location_of<'s>(&'s self, dataset: &'s Dataset) -> &'s str {
        let written = dataset.storage.location.as_ref().unwrap_or(&dataset.name);
        written.strip_prefix("ref://").and_then(|id| self.options.locations.get(id)).unwrap_or(written)
    }

    /// Returns the index of the first of `datasets` that is at one of `locations`, by its path or its table name.
    pub fn find(&self, datasets: &[&Dataset], locations: &[Location]) -> Option<usize> {
        datasets.iter().position(|dataset| {
            let table = dataset.storage.catalog().and_then(|catalog| catalog.table);
            let in_catalog = |location: &Location| {
                matches!(location, Location::Table(_)) && table.as_ref().is_some_and(|table| location.matches(table))
            };
            locations.iter().any(|location| location.matches(self.location_of(dataset)) || in_catalog(location))
        })
    }

    /// Returns the index of the output at one of `locations`. Without locations, it is the output that the options
    /// name.
    pub fn output_at(&self, locations: &[Location]) -> Option<usize> {
        let chosen = || self.outputs.iter().position(|output| Some(&output.name) == self.options.dataset.as_ref());
        if locations.is_empty() { chosen() } else { self.find(&self.outputs, locations) }
    }
}
