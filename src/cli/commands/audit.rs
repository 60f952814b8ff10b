//! `sluice audit`: exports and verifies a server's audit log, and reruns validations.

use std::fs::File;
use std::io::{BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use chrono::NaiveDate;
use clap::{Args, Subcommand};
use reqwest::{Method, RequestBuilder};
use sluice_contract::report::partition::PartitionKey;
use sluice_contract::report::text::printable;

use crate::cli::{ignore_broken_pipe, print, print_json, print_verbatim, read_file};
use crate::client::{Client, ServerArgs};
use crate::compliance::log::checkpoint::head_of;
use crate::compliance::log::verify::{self, Verification};
use crate::compliance::rerun::Rerun;
use crate::compliance::routes::audit::Checkpoint;
use crate::exit::{Exit, Failure, Outcome};

#[derive(Args)]
pub struct AuditArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(Subcommand)]
enum Action {
    /// Verify a server's audit log and the records it covers, or an export offline. Exit status 1 if verification fails
    Verify {
        /// An export file to verify [default: download the log from the server]
        bundle: Option<PathBuf>,
        /// A checkpoint saved earlier, which the log must still be consistent with
        #[arg(long, value_name = "FILE")]
        checkpoint: Option<PathBuf>,
        /// A public key to trust [default: those that the server or export names]
        #[arg(long = "public-key", value_name = "KEY", env = "SLUICE_AUDIT_PUBLIC_KEYS", value_delimiter = ',')]
        public_keys: Vec<String>,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Export one feed's evidence for a range of days, or the whole log
    Export {
        /// The contract's name [default: the whole log]
        name: Option<String>,
        /// The first day [default: the first day in the log]
        #[arg(long, value_name = "DATE", requires = "name")]
        from: Option<NaiveDate>,
        /// The last day [default: today]
        #[arg(long, value_name = "DATE", requires = "name")]
        to: Option<NaiveDate>,
        /// A saved checkpoint that the feed's export will be verified against
        #[arg(long, value_name = "FILE", requires = "name")]
        checkpoint: Option<PathBuf>,
        /// Where to write it [default: standard output]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Print the log's latest checkpoint, so that it can be saved elsewhere
    Checkpoint,
    /// Validate a stored batch again, and compare the result with its report. Exit status 1 if they differ
    Rerun {
        /// The validation's id
        id: uuid::Uuid,
        /// Print the comparison as JSON
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(AuditArgs { action, server }: AuditArgs) -> Outcome {
    let client = Client::new(server)?;
    let export = client.request(Method::GET, "/v1/audit/export");
    let succeeded = match action {
        Action::Verify { bundle, checkpoint, public_keys, json } => {
            let saved = checkpoint.as_deref().map(read_checkpoint).transpose()?;
            let file = match bundle {
                Some(path) => File::open(&path).map_err(|error| Failure::cannot_read(&path, &error))?,
                None => download(&client, export.query(&[("documents", false)])).await?,
            };
            let found =
                verify::verify(BufReader::new(file), &public_keys, saved.as_ref().map(|(text, _)| text.as_str()))
                    .map_err(|error| Failure::usage_error(format!("cannot verify the export: {error}")))?;
            if json { print_json(&found) } else { print(&text(&found, !public_keys.is_empty(), saved.is_some())) }?;
            found.verified
        }
        Action::Export { name, from, to, checkpoint, out } => {
            let extends = checkpoint.as_deref().map(read_checkpoint).transpose()?.map(|(_, size)| size);
            let export =
                export.query(&[("contract", name)]).query(&[("from", from), ("to", to)]).query(&[("extends", extends)]);
            let mut whole = download(&client, export).await?;
            match out {
                Some(path) => File::create(&path)
                    .and_then(|mut file| std::io::copy(&mut whole, &mut file).map(drop))
                    .map_err(|error| Failure::usage_error(format!("cannot write {}: {error}", path.display()))),
                None => ignore_broken_pipe(std::io::copy(&mut whole, &mut std::io::stdout()).map(drop)),
            }?;
            true
        }
        Action::Checkpoint => {
            let latest: Checkpoint = client.ask(client.request(Method::GET, "/v1/audit/checkpoint")).await?;
            anstream::eprintln!("public key: {}", printable(latest.keys.first().map_or("", String::as_str)));
            print_verbatim(&latest.checkpoint)?;
            true
        }
        Action::Rerun { id, json } => {
            let again: Rerun = client.ask(client.request(Method::POST, &format!("/v1/validations/{id}/rerun"))).await?;
            let head =
                format!("{} its report: {}\n", if again.matches { "matches" } else { "differs from" }, again.verdict);
            let differences = again.differences.iter().map(|difference| format!("  - {}\n", printable(difference)));
            if json { print_json(&again) } else { print(&differences.fold(head, |all, line| all + &line)) }?;
            again.matches
        }
    };
    Ok(if succeeded { Exit::Success } else { Exit::Failed })
}

/// Reads a checkpoint file, and returns its text and the size of the log that it signs.
fn read_checkpoint(path: &Path) -> Result<(String, u64), Failure> {
    let text = String::from_utf8_lossy(&read_file(path)?).into_owned();
    let invalid = || Failure::usage_error(format!("{} is not what `sluice audit checkpoint` prints", path.display()));
    let (size, _) = head_of(&text).ok_or_else(invalid)?;
    Ok((text, size))
}

/// Downloads into a temporary file, so that a broken connection leaves no partial export.
async fn download(client: &Client, request: RequestBuilder) -> Result<File, Failure> {
    let (mut response, mut file) = (client.send(request).await??, tempfile::tempfile()?);
    while let Some(chunk) = response.chunk().await.map_err(|error| anyhow::Error::from(error.without_url()))? {
        file.write_all(&chunk)?;
    }
    file.rewind()?;
    Ok(file)
}

fn text(found: &Verification, has_own_keys: bool, has_checkpoint: bool) -> String {
    if let Some(problem) = &found.finding {
        return format!("not verified: {}\n", printable(&problem.message));
    }
    let mut lines = vec![format!("verified: {} entries, signed by {}", found.entries, found.keys.join(" or "))];
    if found.unsealed > 0 {
        lines.push(format!("Later events that are not signed yet, and so not verified: {}.", found.unsealed));
    }
    if let Some(feed) = &found.feed {
        lines.push(format!("{}, {} to {}:", feed.contract, feed.from, feed.to));
        let keys = || feed.days.iter().flat_map(|day| &day.partitions).map(|one| (&one.key.dataset, &one.key.line));
        let has_one_major_version = keys().all(|key| Some(key) == keys().next());
        let title = |key: &PartitionKey| match has_one_major_version {
            true => key.partition.clone(),
            false => format!("{} ({}, major version {})", key.partition, key.dataset, key.line),
        };
        for days in feed.days.chunk_by(|day, next| day.partitions.is_empty() && next.partitions.is_empty()) {
            let statuses = days[0].partitions.iter().map(|one| format!("{} {}", title(&one.key), one.status));
            let description = match days {
                [_, .., last] => format!("no delivery, up to and including {}", last.date),
                _ if days[0].partitions.is_empty() => "no delivery".to_owned(),
                _ => statuses.collect::<Vec<_>>().join(", "),
            };
            lines.push(format!("  {}  {description}", days[0].date));
        }
    }
    if !has_own_keys && !has_checkpoint {
        lines.push(
            "The public key came with the log, so a log that was replaced as a whole would verify too. \
             To rule that out, give --public-key or --checkpoint."
                .to_owned(),
        );
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}
