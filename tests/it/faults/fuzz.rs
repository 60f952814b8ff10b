//! Mutates the reference cases, and gives them to the parsers. Set `SLUICE_FUZZ_ROUNDS` and `SLUICE_FUZZ_SEED` for a
//! longer or a different run.

use std::sync::Arc;

use fastrand::Rng;
use sluice_contract::dialect::export::{Target, export};
use sluice_contract::dialect::{Identity, read_contract};
use sluice_contract::limits::Limits;
use sluice_contract::model::{Plan, Scope, diff};
use sluice_engine::input::Label;

use crate::support::engine::{lint, parse_ndjson, settings, validate_with};
use crate::support::{files_under, project_path};

const TARGETS: [Target; 7] = [
    Target::Yaml,
    Target::Json,
    Target::Pointblank,
    Target::Odcs,
    Target::Jsonschema,
    Target::Frictionless,
    Target::Dbt,
];

/// Values that parsers tend to get wrong, separated by spaces.
const EDGE_VALUES: &str = "0 -0 -1 1e999 1e-999 1e9999999999 .nan -.inf 9223372036854775807 -9223372036854775808 18446744073709551616 \
    99999999999999999999999999999999999999999 0.00000000000000000000000000000000000000001 4294967296 255 null [] {} [[]] '' é 😀 \
    \u{0} \u{feff} \u{2028} İ 9999-12-31 0000-01-01 +262142-12-31 2026-02-30 2026-03-29T02:30:00 23:59:60 +24:00 P99999999999Y 99999999999d \
    Decimal(38,38) Decimal(0,9) Decimal(38,0) Int8 UInt64 Float32 Date Time Datetime Boolean String List(Int64) % %Q %-3 *a &a !!x ( ) \\ \" , . $ a.b.c ^(a*)*$";

/// Returns pairs of a contract and a batch: the reference cases, each one's export to some dialect, and the manual's
/// YAML examples.
fn corpus() -> Vec<(String, String)> {
    let cases = files_under(&project_path("tests/cases"), ".jsonl")
        .into_iter()
        .flat_map(|file| parse_ndjson(&std::fs::read_to_string(file).unwrap()));
    let mut corpus: Vec<_> = cases
        .filter_map(|case| Some((case["contract"].as_str()?.to_owned(), case["data"].as_str()?.to_owned())))
        .collect();
    corpus.sort();
    for (index, (contract, batch)) in corpus.clone().into_iter().enumerate() {
        let written =
            lint(&contract).value.and_then(|contract| export(&contract, TARGETS[index % TARGETS.len()], None).ok());
        corpus.extend(written.map(|written| (written.text, batch)));
    }
    let blocks = regex::Regex::new(r"(?s)```ya?ml[^\n]*\n(.*?)```").unwrap();
    for page in files_under(&project_path("docs"), ".md") {
        let batch = crate::support::project_file("examples/trades-bad.csv");
        corpus.extend(
            blocks
                .captures_iter(&std::fs::read_to_string(page).unwrap())
                .map(|block| (block[1].to_owned(), batch.clone())),
        );
    }
    corpus
}

fn mutate(text: &str, other: &str, random: &mut Rng) -> Vec<u8> {
    let split = |text: &str| -> Vec<String> {
        let is_word = |character: char| character.is_alphanumeric() || "_.-".contains(character);
        text.chars()
            .collect::<Vec<_>>()
            .chunk_by(|one, next| is_word(*one) && is_word(*next))
            .map(String::from_iter)
            .collect()
    };
    let (mut pieces, others) = (split(&format!("{text} ")), split(&format!("{other} ")));
    for _ in 0..random.usize(1..3) {
        // The mutated piece is usually a value, so that the text still parses.
        let mut positions = std::iter::repeat_with(|| random.usize(..pieces.len())).take(20);
        let value = positions.find(|at| {
            pieces[*at].starts_with(char::is_alphanumeric) && pieces.get(at + 1).is_some_and(|next| next != ":")
        });
        let at = value.filter(|_| random.u8(..5) > 0).unwrap_or(random.usize(..pieces.len()));
        let edge = random.choice(EDGE_VALUES.split(' ').collect::<Vec<_>>()).unwrap();
        pieces[at] = match random.u8(..10) {
            0 => String::new(),
            1 => pieces[at].repeat(random.usize(2..300)),
            2 => others[random.usize(..others.len())].clone(),
            3 => pieces[random.usize(..pieces.len())].clone(),
            4 => format!("{}{edge}", pieces[at]),
            _ => edge.to_owned(),
        };
    }
    let mut bytes = pieces.concat().into_bytes();
    bytes.pop();
    if random.u8(..30) == 0 {
        bytes.insert(random.usize(..=bytes.len()), random.u8(..));
    }
    bytes
}

/// Reads, exports and diffs a contract, and validates a batch with it. No step may panic or return an engine error.
fn exercise(original: &str, contract: &[u8], batch: &[u8]) {
    let identity = Identity { fallback_name: Some("fuzzed"), ..Identity::default() };
    let Some(contract) = read_contract(contract, identity, &Limits::DEFAULT).value else { return };
    for target in TARGETS {
        let _ = export(&contract, target, None);
    }
    lint(original).value.iter().for_each(|original| drop(diff::between(original, &contract)));
    if let Ok(plan) = Plan::new(Arc::new(contract), Vec::new(), Scope::default()) {
        validate_with(&plan, batch, Label::Generic, &settings());
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Returns whether `work` finishes without a panic, on as much stack as Sluice gives its own threads.
fn completes(work: impl FnOnce() + Send) -> bool {
    let thread = std::thread::Builder::new().stack_size(sluice_engine::STACK_BYTES);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).unwrap().join().is_ok())
}

#[test]
fn mutated_contracts_and_batches_never_panic() {
    let (corpus, mut random, mut faults) = (corpus(), Rng::with_seed(setting("SLUICE_FUZZ_SEED", 1)), Vec::new());
    for _ in 0..setting("SLUICE_FUZZ_ROUNDS", 1500) {
        let [(original, batch), (other, other_batch)] = [(); 2].map(|()| &corpus[random.usize(..corpus.len())]);
        let parts = random.u8(..4);
        let contract = if parts > 0 { mutate(original, other, &mut random) } else { original.clone().into() };
        let batch = if parts < 2 { mutate(batch, other_batch, &mut random) } else { batch.clone().into() };
        if !completes(|| exercise(original, &contract, &batch)) {
            faults.push(serde_json::json!({"contract": String::from_utf8_lossy(&contract), "data": String::from_utf8_lossy(&batch)}).to_string());
        }
    }
    assert!(faults.is_empty(), "these inputs crashed Sluice:\n{}", faults.join("\n"));
}

#[test]
fn mutated_sql_pipelines_and_events_never_panic() {
    use crate::support::project_file;
    let contract = crate::support::engine::parse_contract(&project_file("examples/verify/payments.yaml"));
    let seeds = ["verify/totals.sql", "verify/event.json", "pipeline/orders.yaml"]
        .map(|file| project_file(&format!("examples/{file}")));
    let mut random = Rng::with_seed(setting("SLUICE_FUZZ_SEED", 1));
    for seed in seeds.iter().cycle().take(setting("SLUICE_FUZZ_ROUNDS", 1500) as usize) {
        let text = String::from_utf8_lossy(&mutate(seed, &seeds[0], &mut random)).into_owned();
        let read = || {
            sluice_contract::dialect::read_pipeline(text.as_bytes(), None, &Limits::DEFAULT)
                .value
                .map(|pipeline| pipeline.steps(|_| u64::MAX));
            sluice_contract::verify::verify(&contract, &text, Default::default(), (sluice::clock::now(), "test"))
                .unwrap();
        };
        assert!(completes(read), "{text}");
    }
}
