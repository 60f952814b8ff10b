//! Renders a validation as OpenLineage run events, with the data quality assertions facet.

use serde_json::{Value, json};
use sluice_contract::model::Level;
use sluice_contract::report::{CheckResult, ENGINE_VERSION, Report, State, Status, Summary, Verdict, Via};
use url::{Position, Url};

const RUN_EVENT: &str = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent";
const FACET: &str = "https://openlineage.io/spec/facets/1-1-0/DataQualityAssertionsDatasetFacet.json#/$defs/DataQualityAssertionsDatasetFacet";

/// Returns the validation's start event and end event, each with its event type.
pub fn events(report: &Report) -> [(&'static str, Value); 2] {
    let (summary, producer) = (&report.summary, format!("urn:sluice:{ENGINE_VERSION}"));
    let event = |kind: &'static str, time, input: &Value| {
        let event = json!({
            "eventType": kind,
            "eventTime": time,
            "producer": producer,
            "schemaURL": RUN_EVENT,
            "run": {"runId": summary.id},
            "job": {"namespace": "sluice", "name": format!("validate.{}", feed_name(summary))},
            "inputs": [input],
            "outputs": [],
        });
        (kind, event)
    };
    let mut input = dataset(summary);
    let start = event("START", summary.started_at.unwrap_or(summary.submitted_at), &input);
    if summary.state == State::Finished {
        // The OpenLineage schema puts the facet under `inputFacets`, but some consumers look under `facets`.
        let facet = json!({"dataQualityAssertions": {"_producer": producer, "_schemaURL": FACET, "assertions": assertions(report)}});
        (input["inputFacets"], input["facets"]) = (facet.clone(), facet);
    }
    let end = match summary.state {
        State::Finished => "COMPLETE",
        State::Cancelled => "ABORT",
        _ => "FAIL",
    };
    [start, event(end, summary.finished_at.unwrap_or(summary.submitted_at), &input)]
}

fn feed_name(Summary { contract, .. }: &Summary) -> String {
    if contract.dataset == contract.name {
        contract.name.clone()
    } else {
        format!("{}.{}", contract.name, contract.dataset)
    }
}

/// The OpenLineage dataset of the batch, named after its source URL or, if it has none, after its feed.
fn dataset(summary: &Summary) -> Value {
    let url = Url::parse(&summary.batch.source).ok().filter(|_| summary.batch.via != Via::Upload);
    let path = |url: &Url| percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().into_owned();
    match url {
        Some(url) if url.scheme() == "file" => json!({"namespace": "file", "name": path(&url)}),
        Some(url) => json!({"namespace": &url[..Position::BeforePath], "name": path(&url).trim_start_matches('/')}),
        None => json!({"namespace": "sluice", "name": feed_name(summary)}),
    }
}

fn assertions(Report { summary, findings, .. }: &Report) -> Vec<Value> {
    let assertion = |kind: &str,
                     name: &str,
                     column: &Option<String>,
                     success: bool,
                     level: Option<Level>,
                     expected: &str,
                     actual: String| {
        let severity = if level == Some(Level::Warning) { "warn" } else { "error" };
        let mut assertion = json!({"assertion": kind, "name": name, "success": success, "severity": severity, "expected": expected, "actual": actual});
        column.iter().for_each(|column| assertion["column"] = column.clone().into());
        assertion
    };
    let counts = |failed, units| format!("{failed} of {units} failed");
    let check_assertion = |check: &CheckResult| {
        let actual = check
            .observed
            .clone()
            .or_else(|| check.reason.clone())
            .unwrap_or_else(|| counts(check.failed, check.units));
        assertion(
            &check.method,
            &check.id,
            &check.column,
            check.status == Status::Passed,
            check.level.or(check.severity),
            &check.description,
            actual,
        )
    };
    let unreadable = (summary.verdict == Some(Verdict::Unreadable))
        .then(|| assertion("read", "read", &None, false, None, "the batch can be read", summary.reasons.join("; ")));
    let read_assertions = findings.read_errors.iter().map(|errors| {
        assertion(
            "read",
            &errors.id,
            &errors.column,
            false,
            errors.level,
            &errors.description,
            counts(errors.failed, errors.units),
        )
    });
    unreadable
        .into_iter()
        .chain(read_assertions)
        .chain(findings.checks.iter().filter(|check| check.status != Status::Skipped).map(check_assertion))
        .collect()
}
