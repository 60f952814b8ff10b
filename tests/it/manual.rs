//! The manual's commands: the first ones that a reader meets are run, and all others must be well-formed calls.

use clap::Parser;
use regex::Regex;

use crate::support::command::Workdir;
use crate::support::server::Server;
use crate::support::{assert_contains, files_under, project_file, project_path};

/// Returns the lines of a page's shell blocks.
fn commands(page: &str) -> Vec<String> {
    let blocks = Regex::new(r"(?s)```sh\n(.*?)```").unwrap();
    let lines = |block: regex::Captures| block[1].replace("\\\n", "").lines().map(str::to_owned).collect::<Vec<_>>();
    blocks.captures_iter(page).flat_map(lines).collect()
}

/// Runs the commands in a folder with the examples, and returns what they print. A failing command fails the test.
fn run(server: &Server, commands: &[String]) -> String {
    let workdir = Workdir::with_files(&[
        ("trades.csv", &project_file("examples/trades-good.csv")),
        ("trades.yaml", &project_file("examples/trades.yaml")),
    ]);
    std::os::unix::fs::symlink(project_path("examples"), workdir.path("examples")).unwrap();
    let prelude = format!(
        "set -eo pipefail; exec 2>&1\nsluice() {{ '{}' \"$@\"; }}\ncurl() {{ command curl --fail-with-body \"$@\"; }}\n",
        env!("CARGO_BIN_EXE_sluice")
    );
    let script = prelude + &commands.join("\n").replace("localhost:8080", &server.url);
    crate::support::stdout_of(server.client_command("bash").current_dir(workdir.path("")).args(["-c", &script]))
}

#[tokio::test]
#[ignore = "needs curl and jq; `make test-all` runs it"]
async fn the_tutorial_runs_as_it_is_written() {
    let output = run(&Server::start(&[]).await, &commands(&project_file("docs/tutorial.md")));
    for line in [
        "the batch failed",
        "so its partition is held",
        "lots",
        "bump: major",
        "too small a step",
        "registered: bonds 2.0.0",
    ] {
        assert_contains(&output, line);
    }
}

#[tokio::test]
#[ignore = "needs curl; `make test-all` runs it"]
async fn the_commands_that_need_only_the_examples_run() {
    let pages = [
        "README.md",
        "docs/export.md",
        "docs/pipelines.md",
        "docs/kafka.md",
        "docs/spark.md",
        "docs/audit.md",
        "docs/access.md",
    ];
    let needs_more = Regex::new(r"^(make|cargo) |&& (publish|load)|--engine|\$KEY|trades-bad.csv --").unwrap();
    let listed = pages.into_iter().flat_map(|page| commands(&project_file(page)));
    let output = run(&Server::start(&[]).await, &listed.filter(|line| !needs_more.is_match(line)).collect::<Vec<_>>());
    assert_contains(&output, r#""rows":{"total":5,"valid":2,"invalid":3}"#);
}

#[test]
fn every_command_parses_and_every_request_has_its_route_and_parameters() {
    let (call, word) =
        (Regex::new(r"\bsluice ([^|>#)&]*)").unwrap(), Regex::new(r#"'([^']*)'|"([^"]*)"|(\S+)"#).unwrap());
    let request = Regex::new(r#"localhost:8080(/[^\s'"?]*)\??([^\s'"]*)"#).unwrap();
    let (api, placeholder) = (serde_json::json!(sluice::app::openapi::document()), Regex::new(r"\{\w+\}").unwrap());
    let routes = api["paths"].as_object().unwrap().iter();
    let routes: Vec<_> = routes
        .map(|(path, calls)| {
            (Regex::new(&format!("^{}$", placeholder.replace_all(path, "[^/]+"))).unwrap(), calls.to_string())
        })
        .collect();
    let pages = files_under(&project_path("docs"), ".md").into_iter().chain([project_path("README.md")]);
    let lines: Vec<_> = pages.flat_map(|page| commands(&std::fs::read_to_string(page).unwrap())).collect();
    assert!(lines.len() > 50);
    for line in lines.iter().filter(|line| !line.contains("aws s3")) {
        for found in call.captures_iter(&line.replace("$ID", &uuid::Uuid::nil().to_string())) {
            let words = word.captures_iter(&found[1]).map(|word| word.iter().flatten().last().unwrap().as_str());
            let parsed = sluice::cli::Cli::try_parse_from(["sluice"].into_iter().chain(words));
            assert!(parsed.is_ok(), "{line}");
        }
        for found in request.captures_iter(line) {
            let names =
                || found[2].split('&').filter_map(|pair| Some(format!(r#""name":"{}""#, pair.split_once('=')?.0)));
            let fits =
                |(path, calls): &(Regex, String)| path.is_match(&found[1]) && names().all(|name| calls.contains(&name));
            assert!(routes.iter().any(fits), "{line}");
        }
    }
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap();
    let mut followed = 0;
    for page in
        files_under(&project_path("docs"), ".md").into_iter().chain(["README.md", "CHANGELOG.md"].map(project_path))
    {
        let text = std::fs::read_to_string(&page).unwrap();
        for found in link.captures_iter(&text).filter(|found| !found[0].contains(' ')) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let anchor = |heading: &str| {
                let title = heading.trim_start_matches('#').trim().to_lowercase();
                title.replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
            };
            let has_anchor = || {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == found[2])
            };
            assert!(target.exists() && (found[2].is_empty() || has_anchor()), "{}: {}", page.display(), &found[0]);
            followed += 1;
        }
    }
    assert!(followed > 100, "{followed}");
}
