//! The commands of the tutorial and the guides are run. All others in the manual must be well-formed calls.

use std::process::Command;

use clap::Parser;
use regex::Regex;

use crate::support::command::Workdir;
use crate::support::server::{Server, eventually};
use crate::support::{
    KillOnDrop, assert_contains, files_under, free_port, project_file, project_path, stdout_of, tool_path,
};

/// Makes any failing command end the script, and stops the servers that it has started.
const PRELUDE: &str = r#"set -eo pipefail
exec 2>&1
trap 'kill $(jobs -p) 2> /dev/null || true; wait' EXIT
curl() { command curl --fail "$@"; }
"#;

/// Returns the lines of a page's shell blocks.
fn commands(page: &str) -> Vec<String> {
    let blocks = Regex::new(r"(?s)```sh\n(.*?)```").unwrap();
    let lines = |block: regex::Captures| block[1].replace("\\\n", "").lines().map(str::to_owned).collect::<Vec<_>>();
    blocks.captures_iter(page).flat_map(lines).collect()
}

/// Runs the commands in a folder with the examples, and returns what they print.
///
/// The `replacements` apply to the commands and to the proxy's configuration. They turn the manual's ports into free ones.
fn run_with(replacements: &[(&str, &str)], server_url: &str, commands: &[String]) -> String {
    let replace = |text: String| replacements.iter().fold(text, |text, (from, to)| text.replace(from, to));
    let workdir = Workdir::with_files(&[
        ("trades.csv", &project_file("examples/trades-good.csv")),
        ("trades.yaml", &project_file("examples/trades.yaml")),
    ]);
    stdout_of(Command::new("cp").arg("-R").args([project_path("examples"), workdir.path("")]));
    workdir.write("examples/proxy/nginx.conf", replace(project_file("examples/proxy/nginx.conf")));
    let programs = [env!("CARGO_BIN_EXE_sluice").into(), tool_path("nginx")];
    let folders = programs.iter().filter(|program| program.is_absolute()).filter_map(|program| program.parent());
    let path: String = folders.map(|folder| format!("{}:", folder.display())).collect();
    let mut shell = Command::new("bash");
    shell.env_clear().envs(std::env::var_os("SLUICE_POSTGRES_BIN").map(|folder| ("SLUICE_POSTGRES_BIN", folder)));
    shell.env("PATH", path + &std::env::var("PATH").unwrap()).env("SLUICE_URL", server_url);
    stdout_of(shell.current_dir(workdir.path("")).arg("-c").arg(PRELUDE.to_owned() + &replace(commands.join("\n"))))
}

/// Runs the commands beside a new server, which takes the place of the one on port 8080.
async fn run(commands: &[String]) -> String {
    let (server, second_port) = (Server::start(&[]).await, format!(":{}", free_port()));
    run_with(&[("localhost:8080", &server.url), (":8081", &second_port)], &server.url, commands)
}

async fn assert_page_prints(page: &str, lines: &[&str]) {
    let output = run(&commands(&project_file(page))).await;
    lines.iter().for_each(|line| assert_contains(&output, line));
}

#[tokio::test]
#[ignore = "needs curl and jq; `make test-all` runs it"]
async fn the_tutorial_runs_as_it_is_written() {
    let lines = [
        "the batch failed",
        "so its partition is held",
        "lots",
        "bump: major",
        "too small a version bump",
        "the registry refuses it",
        "registered: bonds 2.0.0",
    ];
    assert_page_prints("docs/tutorial.md", &lines).await;
}

#[tokio::test]
#[ignore = "needs curl and jq; `make test-all` runs it"]
async fn the_guides_run_as_they_are_written() {
    let guides: [(_, &[_]); 6] = [
        ("existing-rules", &["the bad file fails", "registered: warehouse 1.0.0"]),
        ("load-history", &["the prices in cents fail", "in `price`, the typical size is"]),
        ("on-call", &["the batch is held", "UKP", "degraded", "The vendor fixes its code on Monday."]),
        ("correct-a-batch", &["the batch is held", "the partition is held again"]),
        ("promote-a-contract", &["would be registered: trades 1.1.0", r#""status":"active""#]),
        ("backup-and-upgrade", &["clear"]),
    ];
    // The guide to a proxy has a test of its own.
    assert_eq!(files_under(&project_path("docs/guides"), ".md").len(), guides.len() + 1);
    for (guide, lines) in guides {
        assert_page_prints(&format!("docs/guides/{guide}.md"), lines).await;
    }
}

#[tokio::test]
#[ignore = "needs nginx and Node.js; `make test-all` runs it"]
async fn the_guide_to_a_proxy_leads_to_a_real_provider_s_login() {
    let [server, proxy, provider] = [(); 3].map(|()| format!(":{}", free_port()));
    let issuer = format!("http://127.0.0.1{provider}");
    let start = format!(
        "import {{ startProvider }} from './tests/node/provider.ts'; startProvider('{issuer}', 'https://localhost{proxy}');"
    );
    let mut node = Command::new("node");
    node.arg("--import").arg(project_path("tests/node/node_modules/tsx/dist/loader.mjs"));
    node.args(["--input-type=module", "--eval", &start]).current_dir(project_path(""));
    let _provider = KillOnDrop(node.spawn().unwrap());
    eventually(async || std::net::TcpStream::connect(format!("127.0.0.1{provider}")).ok()).await;

    let replacements = [(":8080", &*server), (":8443", &proxy), ("https://login.example.org", &issuer)];
    let output = run_with(&replacements, "", &commands(&project_file("docs/guides/proxy.md")));
    let login = output.split_whitespace().find(|word| word.starts_with(&issuer)).unwrap_or_else(|| panic!("{output}"));
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    // The provider shows its login only if it knows the client and the redirect URI.
    let answer = client.get(login).send().await.unwrap();
    assert_contains(answer.headers()["location"].to_str().unwrap(), "/interaction/");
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
    let needs_more = Regex::new(r"^(make|cargo) |&& (publish|load)|--engine|\$KEY|validate .*trades-bad.csv").unwrap();
    let listed = pages.into_iter().flat_map(|page| commands(&project_file(page)));
    let output = run(&listed.filter(|line| !needs_more.is_match(line)).collect::<Vec<_>>()).await;
    assert_contains(&output, r#""rows":{"total":5,"valid":2,"invalid":3}"#);
}

#[test]
fn every_command_parses_and_every_request_has_its_route_and_parameters() {
    let (call, word) =
        (Regex::new(r"\bsluice (.*?)(?:$|2?>|[|#)&])").unwrap(), Regex::new(r#"'([^']*)'|"([^"]*)"|(\S+)"#).unwrap());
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
    let nil = uuid::Uuid::nil().to_string();
    for line in lines.iter().filter(|line| !line.contains("aws s3")) {
        for found in call.captures_iter(
            &line.replace("$ID", &nil).replace("$WAIVER", &nil).replace("$PRODUCTION", "http://localhost"),
        ) {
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
