//! The settings of the Spark server, and the tables that callers may name on it.

pub mod endpoint;
#[cfg(feature = "spark")]
mod folder;
#[cfg(feature = "spark")]
mod messages;
pub mod run;
#[cfg(feature = "spark")]
mod session;

#[cfg(feature = "spark")]
pub use {folder::Relation, session::Session};

use sluice_engine::spark::quoted_name;

use endpoint::Endpoint;

const TABLE: &str = "table:";

/// This type does not derive `Debug`, because it holds the token.
#[derive(Clone, Default)]
pub struct SparkSettings {
    pub url: Option<String>,
    pub token: Option<String>,
    /// The tables, namespaces and prefixes of Parquet files that callers may name.
    pub sources: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum SparkError {
    /// The table is missing or broken.
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Own(#[from] std::io::Error),
}

impl SparkSettings {
    pub fn check(&self) -> anyhow::Result<()> {
        if self.url.is_some() {
            self.endpoint().map_err(anyhow::Error::msg)?;
        }
        let invalid = self.sources.iter().position(|source| relation(source).is_err());
        invalid.map_or(Ok(()), |index| {
            anyhow::bail!("entry {} of SLUICE_SPARK_SOURCES is neither `table:name` nor a plain URL", index + 1)
        })
    }

    /// Returns where and how to connect, or the reason why that is not possible.
    pub fn endpoint(&self) -> Result<Endpoint, &'static str> {
        if !cfg!(feature = "spark") {
            return Err("this build has no Spark client; build with `--features spark`, or use the Docker image");
        }
        Endpoint::parse(
            self.url.as_deref().ok_or("no Spark server is configured (SLUICE_SPARK_URL)")?,
            self.token.as_deref(),
        )
    }

    pub fn allows(&self, source: &str) -> bool {
        self.sources.iter().any(|prefix| is_under(source, prefix))
    }
}

pub fn is_under(source: &str, prefix: &str) -> bool {
    let separator = if prefix.starts_with(TABLE) { '.' } else { '/' };
    source.strip_prefix(prefix.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with(separator))
}

/// Converts a table name or Parquet URL to SQL. Only plain names are accepted, because Hadoop would expand a glob or
/// `..` to paths outside the allowed prefix.
pub fn relation(source: &str) -> Result<String, &'static str> {
    if let Some(name) = source.strip_prefix(TABLE) {
        let is_plain = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        let parts: Option<Vec<_>> = name.split('.').map(|part| is_plain(part).then(|| quoted_name(part))).collect();
        return Ok(parts.ok_or("a table's name has only letters, digits, `_` and `-` between its dots")?.join("."));
    }
    let (_, path) =
        source.split_once("://").ok_or("with `engine=spark`, `url` is `table:name` or the URL of Parquet files")?;
    let is_plain = source.chars().all(|c| c.is_alphanumeric() || "_-.=/:@+ ".contains(c))
        && !path.contains("//")
        && path.split('/').all(|segment| !matches!(segment, "." | ".."))
        && url::Url::parse(source).is_ok_and(|url| url.password().is_none());
    is_plain
        .then(|| format!("parquet.{}", quoted_name(source)))
        .ok_or("a URL for Spark must not contain a glob, escape, `..`, query or password")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_cannot_leave_its_prefix() {
        let spark =
            SparkSettings { sources: vec!["table:sales".into(), "s3a://lake/in/".into()], ..Default::default() };
        let is_read = |source: &str| relation(source).is_ok() && spark.allows(source);
        assert!(["table:sales.trades", "s3a://lake/in/day=1/"].into_iter().all(is_read));
        for source in [
            "table:sales2.a",
            "table:sales.a`;",
            "s3a://lake/inner",
            "s3a://lake/in/../b",
            "s3a://lake/in/{..,a}/b",
            "s3a://lake/in/%2e%2e/b",
        ] {
            assert!(!is_read(source), "{source}");
        }
    }
}
