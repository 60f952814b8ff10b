//! `sluice keys`: manages a server's API keys.

use clap::{Args, Subcommand};
use reqwest::Method;
use sluice_contract::report::text::printable;

use crate::auth::key::Key;
use crate::auth::keys::{IssuedKey, NewKey, Rotation};
use crate::auth::rights::Role;
use crate::cli::{list, print, print_json};
use crate::client::{Client, ServerArgs};
use crate::exit::{Exit, Failure, Outcome};

#[derive(Args)]
pub struct KeysArgs {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the answer as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(Subcommand)]
enum Action {
    /// List the keys, which is the default
    List,
    /// Create a key and print its secret, which is shown only once
    Add {
        /// The name under which the key's actions are recorded
        name: String,
        /// reader, producer, owner, auditor or admin
        #[arg(long)]
        role: Role,
        /// A contract or reference that the key may access; `fx-*` matches every name that starts with `fx-` [default:
        /// all]
        #[arg(long = "contract", value_name = "NAME")]
        contracts: Option<Vec<String>>,
        /// Let the key see cell values
        #[arg(long)]
        values: bool,
        /// A URL prefix that the key may submit batches from [default: all that the server allows]
        #[arg(long = "source", value_name = "PREFIX")]
        sources: Option<Vec<String>>,
        /// The most requests per minute
        #[arg(long, value_name = "N")]
        rate_limit: Option<u32>,
        /// When the key expires: a time, or a duration such as "90 days" [default: never]
        #[arg(long, value_name = "TIME")]
        expires_at: Option<String>,
    },
    /// Create a replacement for a key, and let the old key expire soon
    Rotate {
        /// The key's name or id
        name: String,
        /// How long both keys are valid [default: 1 day]
        #[arg(long, value_name = "TIME")]
        overlap: Option<String>,
        /// When the new key expires [default: after the same lifetime as the old key]
        #[arg(long, value_name = "TIME")]
        expires_at: Option<String>,
    },
    /// Revoke a key at once
    Revoke {
        /// A key's id, or a name to revoke every key with that name
        name: String,
    },
}

pub async fn run(KeysArgs { action, json, server }: KeysArgs) -> Outcome {
    let client = Client::new(server)?;
    let mut keys = list::fetch::<Key>(&client, "/v1/keys", None, None).await?.items;
    let issuing = match action.unwrap_or(Action::List) {
        Action::List => return show(&keys, json),
        Action::Revoke { name } => {
            let mut revoked = Vec::new();
            // Revoke the newest key last, in case the caller is using it.
            for key in valid_keys_named(keys, &name)?.iter().rev() {
                revoked.push(client.ask(client.request(Method::DELETE, &format!("/v1/keys/{}", key.id))).await?);
            }
            return show(&revoked, json);
        }
        Action::Add { role, .. } if role != Role::Admin && !client.has_key() => {
            return Err(Failure::usage_error("the first key turns off anonymous access, so make it with --role admin"));
        }
        Action::Add { name, role, contracts, values, sources, rate_limit, expires_at } => {
            let new = NewKey { name, role, contracts, values: values.then_some(true), sources, rate_limit, expires_at };
            client.request(Method::POST, "/v1/keys").json(&new)
        }
        Action::Rotate { name, overlap, expires_at } => {
            keys = valid_keys_named(keys, &name)?;
            client
                .request(Method::POST, &format!("/v1/keys/{}/rotate", keys[0].id))
                .json(&Rotation { overlap, expires_at })
        }
    };
    let issued: IssuedKey = client.ask(issuing).await?;
    if json {
        print_json(&issued)?;
    } else {
        anstream::eprintln!("{}Its secret is shown this once:", key_line(&issued.details));
        print(&format!("{}\n", issued.key))?;
    }
    Ok(Exit::Success)
}

fn valid_keys_named(mut keys: Vec<Key>, name: &str) -> Result<Vec<Key>, Failure> {
    keys.retain(|key| key.is_valid_at(crate::clock::now()) && (key.terms.name == name || key.id.to_string() == name));
    if keys.is_empty() {
        Err(Failure::usage_error(format!("no valid key has the name or id {name:?}")))
    } else {
        Ok(keys)
    }
}

fn show(keys: &[Key], json: bool) -> Outcome {
    if json {
        print_json(&serde_json::json!({"items": keys, "next": null}))
    } else {
        print(&keys.iter().map(key_line).collect::<String>())
    }?;
    Ok(Exit::Success)
}

fn key_line(key: &Key) -> String {
    let validity = match (key.revoked_at, key.expires_at) {
        (Some(time), _) => format!("revoked {}", time.format("%F %R")),
        (None, Some(time)) if time > crate::clock::now() => format!("valid until {}", time.format("%F %R")),
        (None, Some(time)) => format!("expired {}", time.format("%F %R")),
        (None, None) => "valid".to_owned(),
    };
    let (terms, values) = (&key.terms, if key.terms.values { " with values" } else { "" });
    printable(&format!(
        "{}  {}: {}{values} of {}; {validity}",
        key.id,
        terms.name,
        terms.role,
        terms.contracts.join(", ")
    )) + "\n"
}
