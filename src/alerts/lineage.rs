//! Renders a validation as OpenLineage run events, with the data quality assertions facet.

use serde::Serialize;
use serde_json::{Value, json};
use sluice_contract::model::{Level, OnViolation};
use sluice_contract::report::{ENGINE_VERSION, Report, State, Status, Summary, Verdict, Via};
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
        Some(url) if url.scheme() == "table" => json!({"namespace": "spark", "name": path(&url)}),
        Some(url) if url.scheme() == "file" => json!({"namespace": "file", "name": path(&url).trim_end_matches('/')}),
        Some(url) => json!({"namespace": namespace(&url), "name": path(&url).trim_matches('/')}),
        None => json!({"namespace": "sluice", "name": feed_name(summary)}),
    }
}

/// Consumers join datasets by their exact names, so each store gets the one scheme that OpenLineage prescribes for it.
fn namespace(url: &Url) -> String {
    let scheme = match url.scheme() {
        "s3a" | "s3n" => "s3",
        "abfs" => "abfss",
        "wasb" => "wasbs",
        "azure" => "az",
        other => other,
    };
    format!("{scheme}://{}", &url[Position::BeforeUsername..Position::BeforePath])
}

fn assertions(Report { summary, findings, blocking, .. }: &Report) -> Vec<Value> {
    // Such a contract lets a failed batch through, unless the batch holds a partition.
    let is_enforced =
        matches!(summary.contract.on_violation, None | Some(OnViolation::Raise)) || summary.batch.partition.is_some();
    let unreadable = (summary.verdict == Some(Verdict::Unreadable)).then(|| Assertion {
        assertion: "read",
        name: "read",
        column: None,
        success: false,
        severity: severity(true),
        expected: "the batch can be read",
        actual: summary.reasons.join("; "),
    });
    let counts = |failed, units| format!("{failed} of {units} failed");
    let of_read_errors = findings.read_errors.iter().enumerate().map(|(index, errors)| Assertion {
        assertion: "read",
        name: &errors.id,
        column: errors.column.as_deref(),
        success: false,
        severity: severity(is_enforced && blocking.read_errors.get(index) == Some(&true)),
        expected: &errors.description,
        actual: counts(errors.failed, errors.units),
    });
    let checks = findings.checks.iter().enumerate().filter(|(_, check)| check.status != Status::Skipped);
    let of_checks = checks.map(|(index, check)| {
        let success = check.status == Status::Passed;
        let blocks =
            if success { check.severity != Some(Level::Warning) } else { blocking.checks.get(index) == Some(&true) };
        Assertion {
            assertion: &check.method,
            name: &check.id,
            column: check.column.as_deref(),
            success,
            severity: severity(is_enforced && blocks),
            expected: &check.description,
            actual: (check.observed.clone())
                .or_else(|| check.reason.clone())
                .unwrap_or_else(|| counts(check.failed, check.units)),
        }
    });
    unreadable.into_iter().chain(of_read_errors).chain(of_checks).map(|assertion| json!(assertion)).collect()
}

#[derive(Serialize)]
struct Assertion<'r> {
    assertion: &'r str,
    name: &'r str,
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<&'r str>,
    success: bool,
    severity: &'static str,
    expected: &'r str,
    actual: String,
}

/// In OpenLineage, `error` means that a failure stops the pipeline.
fn severity(blocks: bool) -> &'static str {
    if blocks { "error" } else { "warn" }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_store_has_one_namespace() {
        for (url, namespace) in [
            ("s3a://lake/in/a.csv", "s3://lake"),
            ("s3://lake/in/a.csv", "s3://lake"),
            ("abfs://feeds@bank.dfs.core.windows.net/a.csv", "abfss://feeds@bank.dfs.core.windows.net"),
            ("https://files.example:8443/a.csv", "https://files.example:8443"),
        ] {
            assert_eq!(super::namespace(&url.parse().unwrap()), namespace);
        }
    }
}
