//! A contract version as the API shows it.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use sluice_contract::model::{
    ColumnMeaning, Dataset, Direction, JsonMap, OnViolation, ReadOptions, SchemaMatch, Storage, Thresholds,
};
use sluice_contract::report::CheckInfo;
use utoipa::ToSchema;

use crate::registry::store::contracts::VersionInfo;
use crate::registry::versions::FoundVersion;

/// A contract version as Sluice understands it. The rules of an only dataset stand at the top too.
#[derive(Debug, Serialize, ToSchema)]
pub struct ContractVersion {
    #[serde(flatten)]
    info: VersionInfo,
    compatibility: sluice_contract::model::Compatibility,
    /// The least notice that it promises before a sunset.
    #[schema(example = "30 days")]
    sunset_notice: Option<String>,
    on_violation: Option<OnViolation>,
    gate: sluice_contract::model::gate::Gate,
    #[serde(flatten)]
    rules: DatasetRules,
    /// As written, in a native contract.
    #[schema(value_type = Vec<HashMap<String, Value>>, example = json!([{"col_vals_gt": {"columns": "price", "value": 0}}]))]
    steps: Vec<Value>,
    datasets: Vec<ContractDataset>,
    /// What the contract says of its status, people and use, under its own keys.
    #[schema(value_type = HashMap<String, Value>)]
    governance: JsonMap,
    /// Its service levels, as written.
    service_levels: Vec<Value>,
    /// Top-level keys that Sluice does not know.
    #[schema(value_type = HashMap<String, Value>)]
    extensions: JsonMap,
}

#[derive(Debug, Serialize, ToSchema)]
struct ContractDataset {
    #[schema(example = "trades")]
    name: String,
    description: Option<String>,
    direction: Direction,
    storage: Storage,
    #[serde(flatten)]
    rules: DatasetRules,
}

#[derive(Debug, Default, Serialize, ToSchema)]
struct DatasetRules {
    allow_empty: bool,
    /// Each column's type, in order. Alternatives are joined by `or`; an empty text is any type.
    #[schema(example = json!({"trade_id": "String", "price": "Decimal(18,6)"}))]
    schema: Option<IndexMap<String, String>>,
    schema_match: Option<SchemaMatch>,
    columns: IndexMap<String, ColumnMeaning>,
    read: ReadOptions,
    thresholds: Thresholds,
    /// When batches are due.
    #[schema(value_type = Option<HashMap<String, serde_json::Value>>, example = json!({"due": ["18:00:00"]}))]
    sla: Option<serde_json::Value>,
    /// What the contract's rules come to, under the ids that reports use.
    checks: Vec<CheckInfo>,
}

impl From<&Dataset> for DatasetRules {
    fn from(dataset: &Dataset) -> Self {
        let schema = dataset.schema();
        Self {
            allow_empty: dataset.allow_empty,
            schema: schema
                .map(|schema| schema.columns.iter().map(|column| (column.name.clone(), column.type_names())).collect()),
            schema_match: schema.map(|schema| schema.matching),
            columns: dataset.columns.clone(),
            read: dataset.read.clone(),
            thresholds: dataset.thresholds,
            sla: dataset.sla.as_ref().map(|sla| sla.written.clone()),
            checks: dataset.checks.iter().map(Into::into).collect(),
        }
    }
}

impl From<&FoundVersion> for ContractVersion {
    fn from(version: &FoundVersion) -> Self {
        let contract = &version.stored.contract;
        let described = |dataset: &Dataset| ContractDataset {
            name: dataset.name.clone(),
            description: dataset.description.clone(),
            direction: dataset.direction.unwrap_or(contract.direction),
            storage: dataset.storage.clone(),
            rules: dataset.into(),
        };
        Self {
            info: version.info(),
            compatibility: contract.versioning.compatibility,
            sunset_notice: contract.versioning.sunset_notice.map(sluice_contract::model::values::duration::in_words),
            on_violation: contract.on_violation,
            gate: contract.gate.clone(),
            rules: contract.dataset(None).map(|only| (&**only).into()).unwrap_or_default(),
            steps: contract.steps.clone(),
            datasets: contract.datasets.iter().map(|dataset| described(dataset)).collect(),
            governance: contract.governance.clone(),
            service_levels: contract.sla.clone(),
            extensions: contract.extensions.clone(),
        }
    }
}
