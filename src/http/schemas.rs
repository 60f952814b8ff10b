//! Types that only describe request and response bodies in the OpenAPI document.

use std::collections::HashMap;

use utoipa::{ToSchema, openapi};

/// The bytes of a contract in YAML.
#[derive(ToSchema)]
#[schema(
    value_type = String, format = Binary,
    example = "name: trades\nversion: 1.0.0\nschema: {trade_id: String, price: Float64}\nsteps:\n  - col_vals_gt: {columns: price, value: 0}\n"
)]
pub struct ContractText(#[expect(dead_code, reason = "only describes a body")] String);

/// A contract in YAML. It has no `type`, since some tools parse it and others take its bytes.
#[derive(ToSchema)]
pub struct ContractYaml(#[expect(dead_code, reason = "only describes a body")] serde_json::Value);

/// A contract in JSON.
#[derive(ToSchema)]
#[schema(example = json!({
    "name": "trades",
    "version": "1.0.0",
    "schema": {"trade_id": "String", "price": "Float64"},
    "steps": [{"col_vals_gt": {"columns": "price", "value": 0}}],
}))]
pub struct ContractDocument(#[expect(dead_code, reason = "only describes a body")] HashMap<String, serde_json::Value>);

#[derive(ToSchema)]
pub struct JsonDocument(#[expect(dead_code, reason = "only describes a body")] HashMap<String, serde_json::Value>);

/// For a pipeline with `sources`, a part under each one's name.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only describes a body")]
pub struct SidesForm {
    #[schema(inline, required = false)]
    source: BatchBytes,
    #[schema(inline, required = false)]
    target: BatchBytes,
}

/// The bytes of a batch file.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary, example = "trade_id,price\nT-1,101.25\n")]
pub struct BatchBytes(#[expect(dead_code, reason = "only describes a body")] Vec<u8>);

#[derive(ToSchema)]
#[expect(dead_code, reason = "only describes a body")]
pub struct UploadForm {
    #[schema(inline)]
    file: BatchBytes,
    /// Checks for this run alone: a list of steps in YAML or JSON, such as `- row_count_match: {count: 1000}`.
    #[schema(nullable = false, example = "")]
    steps: Option<String>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "only describes a body")]
pub struct SampleForm {
    #[schema(inline)]
    file: BatchBytes,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "only describes a body")]
pub struct PreviewForm {
    #[schema(inline)]
    contract: ContractText,
    #[schema(inline)]
    file: BatchBytes,
    /// Further checks: a list of steps in YAML or JSON.
    #[schema(nullable = false, example = "")]
    steps: Option<String>,
}

/// Iterates over the GET, POST, PUT and DELETE operations of all `paths`.
pub fn operations(paths: &mut openapi::Paths) -> impl Iterator<Item = &mut openapi::path::Operation> {
    paths.paths.values_mut().flat_map(|path| [&mut path.get, &mut path.post, &mut path.put, &mut path.delete]).flatten()
}
