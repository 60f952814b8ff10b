//! The stored form of a report: its summary, its findings without cell values, the cell values, and its audit event.

use serde::{Deserialize, Serialize};
use sluice_contract::report::partition::Delivery;
use sluice_contract::report::values::CellValues;
use sluice_contract::report::{Report, Summary};

use super::check_results::index_keys;
use crate::audit::{Event, VALUES};
use crate::postgres::{Result, from_bytes, to_bytes};

/// Cell values with a random salt. The audit log keeps their digest after they are erased, and without the salt they
/// could be guessed from it.
#[derive(Serialize, Deserialize)]
struct SaltedValues {
    salt: u128,
    values: CellValues,
}

#[derive(Debug)]
pub struct ReportDocuments {
    pub summary: Vec<u8>,
    pub findings: Vec<u8>,
    pub values: Option<Vec<u8>>,
    pub event: Vec<u8>,
    /// The keys under which the list of check results finds the report.
    pub index_keys: Vec<i64>,
}

impl ReportDocuments {
    pub fn of(report: &Report) -> Result<Self> {
        let mut findings = report.findings.clone();
        let values = Some(findings.take_values()).filter(|values| !values.is_empty());
        let index_keys =
            if report.summary.shadow { Vec::new() } else { index_keys(&report.summary.contract.name, &findings) };
        let salted =
            |values| to_bytes(&SaltedValues { salt: u128::from_le_bytes(crate::random::random_bytes()), values });
        let (summary, findings, values) =
            (to_bytes(&report.summary)?, to_bytes(&findings)?, values.map(salted).transpose()?);

        let mut event = Event::of_report(&report.summary)
            .with_document("summary", &summary)
            .with_document("findings", &findings)
            .with_document("listing", listing(&report.summary).as_bytes());
        if let Some(values) = &values {
            event = event.with_document(VALUES, values);
        }
        if let Some((_, delivery)) = Delivery::of(&report.summary) {
            event = event.with_document("delivery", &to_bytes(&delivery)?);
        }
        Ok(Self { summary, findings, values, event: to_bytes(&event)?, index_keys })
    }
}

pub fn cell_values(stored: &[u8]) -> Result<CellValues> {
    from_bytes::<SaltedValues>(stored).map(|salted| salted.values)
}

/// Joins the fields by which a validation is listed, so that the audit log covers those columns too. The text must
/// match what the database function `vouched_documents` builds.
fn listing(summary: &Summary) -> String {
    let (contract, time) = (&summary.contract, summary.submitted_at.timestamp_micros().to_string());
    let own = [
        Some(contract.name.clone()),
        contract.version.clone(),
        Some(contract.dataset.clone()),
        summary.batch.partition.clone(),
        Some(summary.state.to_string()),
        summary.verdict.map(|verdict| verdict.to_string()),
        Some(summary.submitted_by.clone()),
        Some(time.clone()),
    ];
    let of_delivery = Delivery::of(summary).map(|(key, _)| [key.contract, key.dataset, key.line, key.partition, time]);
    own.into_iter().flatten().chain(of_delivery.into_iter().flatten()).collect::<Vec<_>>().join("\n")
}
