//! `sluice references`: lists a server's reference tables, and stores a new version of one.

use std::path::PathBuf;

use clap::Args;
use reqwest::Method;
use reqwest::multipart::Form;
use sluice_contract::report::segment;

use crate::cli::commands::submit::file_part;
use crate::cli::list::{ListArgs, Listing};
use crate::cli::render::table::{self, Cell, Row};
use crate::cli::{print, print_json};
use crate::client::Client;
use crate::exit::{Exit, Outcome};
use crate::feeds::store::references::Reference;

const HEADINGS: &[&str] = &["REFERENCE", "VERSION", "ROWS", "STORED", "BY", "COLUMNS"];

#[derive(Args)]
pub struct ReferencesArgs {
    /// List the versions of this reference [default: the latest version of each]
    name: Option<String>,
    /// Store this file as the reference's next version
    #[arg(long, value_name = "FILE", requires = "name")]
    put: Option<PathBuf>,
    /// The sheet to store, if the file is a workbook with several
    #[arg(long, requires = "put")]
    sheet: Option<String>,
    #[command(flatten)]
    list: ListArgs,
}

pub async fn run(ReferencesArgs { name, put, sheet, list }: ReferencesArgs) -> Outcome {
    let own_route = name.map(|name| format!("/v1/references/{}", segment(&name)));
    let Some((file, route)) = put.zip(own_route.as_ref()) else {
        let route = own_route.map_or("/v1/references".to_owned(), |route| route + "/versions");
        let if_empty = "No reference is stored. `sluice references NAME --put FILE` stores one.";
        return list.show(Listing { route, headings: HEADINGS, row, if_empty, default_limit: None }).await;
    };
    let (client, form) = (Client::new(list.server)?, Form::new().part("file", file_part(&file).await?));
    let stored = client.ask(client.request(Method::PUT, route).query(&[("sheet", sheet)]).multipart(form)).await?;
    if list.json { print_json(&stored) } else { print(&table::text(HEADINGS, &[row(stored)])) }?;
    Ok(Exit::Success)
}

fn row(reference: Reference) -> Row {
    Row::of([
        Cell::text(reference.name),
        Cell::number(reference.version),
        Cell::number(reference.rows),
        Cell::time(reference.stored_at),
        Cell::text(reference.stored_by),
        Cell::text(reference.columns.join(", ")),
    ])
}
