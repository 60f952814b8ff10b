//! Locations, and which of a contract's datasets one is.

use std::fmt;

use super::Sides;
use crate::model::Dataset;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    /// Its dots count as slashes, and its letter case does not count.
    Table(String),
    Path(String),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Table(text) | Self::Path(text)) = self;
        f.write_str(text)
    }
}

/// Its segments, the scheme first; and whether it is relative.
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
    /// A relative `declared` location may be the end of this one.
    pub fn matches(&self, declared: &str) -> bool {
        let fold = |text: &str| {
            if matches!(self, Self::Table(_)) { text.to_lowercase().replace('.', "/") } else { text.to_owned() }
        };
        let ((actual, _), (declared, is_relative)) =
            (normalised(&fold(&self.to_string())), normalised(&fold(declared)));
        !declared.is_empty() && if is_relative { actual.ends_with(&declared) } else { actual == declared }
    }
}

impl Sides<'_> {
    /// A dataset without one is at its name.
    pub fn location_of<'s>(&'s self, dataset: &'s Dataset) -> &'s str {
        let written = dataset.storage.location.as_ref().unwrap_or(&dataset.name);
        written.strip_prefix("ref://").and_then(|id| self.options.locations.get(id)).unwrap_or(written)
    }

    /// The first of `datasets` that is at one of `places`.
    pub fn find(&self, datasets: &[&Dataset], locations: &[Location]) -> Option<usize> {
        datasets.iter().position(|dataset| {
            let table = dataset.storage.catalog().and_then(|catalog| catalog.table);
            let in_catalog = |location: &Location| {
                matches!(location, Location::Table(_)) && table.as_ref().is_some_and(|table| location.matches(table))
            };
            locations.iter().any(|location| location.matches(self.location_of(dataset)) || in_catalog(location))
        })
    }

    /// Without places, the one that was chosen.
    pub fn output_at(&self, locations: &[Location]) -> Option<usize> {
        let chosen = || self.outputs.iter().position(|output| Some(&output.name) == self.options.dataset.as_ref());
        if locations.is_empty() { chosen() } else { self.find(&self.outputs, locations) }
    }
}
