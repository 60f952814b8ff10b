//! `sluice rows`: shows or saves the valid or invalid rows of a stored batch.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::Args;
use futures::TryStreamExt;
use indexmap::{IndexMap, IndexSet};
use reqwest::{Method, Response};
use serde_json::value::RawValue;
use sluice_engine::output::{RowFormat, RowKind};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, Lines};
use tokio_util::io::StreamReader;
use uuid::Uuid;

use crate::cli::contract_file::parse_enum;
use crate::cli::render::table::{self, Cell, Row};
use crate::cli::{ignore_broken_pipe, print};
use crate::client::{Client, ServerArgs};
use crate::exit::{Exit, Failure, Outcome};
use crate::http::body::embedded_text;

/// How many rows the table shows by default.
const TABLE_ROWS: usize = 50;

#[derive(Args)]
pub struct RowsArgs {
    /// The validation's id
    id: Uuid,
    /// invalid or valid
    #[arg(long, default_value = "invalid", value_parser = parse_enum::<RowKind>)]
    kind: RowKind,
    /// Only the rows that fail the check or read error with this id
    #[arg(long, value_name = "ID")]
    check: Option<String>,
    /// Show at most this many [default: 50 in the table, and all as JSON]
    #[arg(long, value_name = "N", conflicts_with_all = ["out", "format"])]
    limit: Option<usize>,
    /// Print the rows as JSON
    #[arg(long, conflicts_with_all = ["out", "format"])]
    json: bool,
    /// Print all rows as csv, ndjson or parquet
    #[arg(long, value_parser = parse_enum::<RowFormat>)]
    format: Option<RowFormat>,
    /// Write all rows to this .csv, .ndjson or .parquet file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Put an apostrophe before CSV cells that a spreadsheet would run [default: in invalid rows only]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    escape_formulas: Option<bool>,
    #[command(flatten)]
    server: ServerArgs,
}

pub async fn run(arguments: RowsArgs) -> Outcome {
    let format = match (arguments.format, &arguments.out) {
        (Some(format), _) => format,
        (None, Some(path)) => RowFormat::of_file(path)
            .ok_or_else(|| Failure::cannot_write(path, &"its name must end in .csv, .ndjson or .parquet"))?,
        (None, None) => RowFormat::Ndjson,
    };
    let client = Client::new(arguments.server)?;
    let request = client
        .request(Method::GET, &format!("/v1/validations/{}/rows", arguments.id))
        .query(&[("kind", arguments.kind)])
        .query(&[("format", format)])
        .query(&[("check", arguments.check)])
        .query(&[("escape_formulas", arguments.escape_formulas)]);
    let response = client.send(request).await??;
    match arguments.out {
        Some(path) => save(response, &path).await?,
        None if arguments.format.is_some() => ignore_broken_pipe(copy(response, &mut std::io::stdout()).await)?,
        None if arguments.json => ignore_broken_pipe(print_as_json(lines_of(response), arguments.limit).await)?,
        None => print_as_table(lines_of(response), arguments.limit.unwrap_or(TABLE_ROWS)).await?,
    }
    Ok(Exit::Success)
}

fn download_error(error: reqwest::Error) -> std::io::Error {
    std::io::Error::other(format!("the download broke off: {}", error.without_url()))
}

fn lines_of(response: Response) -> Lines<impl AsyncBufRead + Unpin> {
    StreamReader::new(response.bytes_stream().map_err(download_error)).lines()
}

async fn copy(mut response: Response, output: &mut impl Write) -> std::io::Result<()> {
    while let Some(chunk) = response.chunk().await.map_err(download_error)? {
        output.write_all(&chunk)?;
    }
    output.flush()
}

/// Writes under a temporary name first, so that a download that breaks off leaves no partial file.
async fn save(response: Response, path: &Path) -> Result<(), Failure> {
    if path.exists() && !path.is_file() {
        return Err(Failure::cannot_write(path, &"it is not a regular file"));
    }
    let mut builder = tempfile::Builder::new();
    let created = builder.permissions(PermissionsExt::from_mode(0o666)).tempfile_in(path.with_file_name("."));
    let mut file = created.map_err(|error| Failure::cannot_write(path, &error))?;
    copy(response, &mut file).await?;
    file.persist(path).map(drop).map_err(|error| Failure::cannot_write(path, &error))
}

/// Copies each row's JSON as it is, so that numbers keep all their digits.
async fn print_as_json(mut lines: Lines<impl AsyncBufRead + Unpin>, limit: Option<usize>) -> std::io::Result<()> {
    let (mut output, mut count) = (std::io::BufWriter::new(std::io::stdout()), 0);
    write!(output, "{{\"items\": [")?;
    while Some(count) != limit
        && let Some(line) = lines.next_line().await?
    {
        write!(output, "{}\n  {line}", if count == 0 { "" } else { "," })?;
        count += 1;
    }
    writeln!(output, "\n]}}")?;
    output.flush()
}

async fn print_as_table(mut lines: Lines<impl AsyncBufRead + Unpin>, limit: usize) -> Result<(), Failure> {
    let mut records: Vec<IndexMap<String, Option<Box<RawValue>>>> = Vec::new();
    while records.len() < limit
        && let Some(line) = lines.next_line().await?
    {
        records.push(serde_json::from_str(&line).map_err(anyhow::Error::from)?);
    }
    // The columns that Sluice adds are left out where they say nothing.
    let is_shown =
        |name: &&String| !name.starts_with('_') || records.iter().any(|it| matches!(it.get(*name), Some(Some(_))));
    let names: IndexSet<_> = records.iter().flat_map(IndexMap::keys).collect();
    let names: Vec<_> = names.into_iter().filter(is_shown).collect();
    let row = |record: &IndexMap<_, Option<Box<RawValue>>>| {
        Row::of(names.iter().map(|name| match record.get(*name).and_then(Option::as_deref) {
            Some(value) => Cell::text(embedded_text(value)),
            None => Cell::styled("null", table::DIM),
        }))
    };
    let rows: Vec<_> = records.iter().map(row).collect();
    print(&if rows.is_empty() { "There are no such rows.\n".to_owned() } else { table::text(&names, &rows) })?;
    if lines.next_line().await?.is_some() {
        anstream::eprintln!("These are the first {limit} rows; --limit shows more, and --out FILE saves them all.");
    }
    Ok(())
}
