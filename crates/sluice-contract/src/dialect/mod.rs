//! Parses a contract's text into the model, collecting every problem on the way, and exports the model as text.

mod attribution;
mod dbt;
mod detect;
pub mod export;
mod frictionless;
mod gx;
mod invaract;
mod json_schema;
mod native;
mod odcs;
mod pipeline;
mod pycharter;
mod shared;
mod stored;
mod stream;
mod syntax;
mod terms;

pub use pipeline::{is_pipeline, read_pipeline};
pub use shared::Identity;
pub use stored::{open_stored_contract, open_stored_pipeline, open_stored_steps};
pub use stream::read_streams;
pub use syntax::write as yaml_writer;
pub use syntax::{decode, is_json};

use crate::limits::Limits;
use crate::model::document::field::{Field, Mapping};
use crate::model::document::node::Node;
use crate::model::{Check, Contract, Dataset, Diagnostic, Diagnostics, Dialect, digest_of, lint};

/// The result of reading a document. `value` is `None` if there are errors, and the problems are in source order.
#[derive(Debug)]
pub struct Linted<T> {
    pub value: Option<T>,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

/// Parses a type name from a query engine's SQL or lineage events. Where engines differ, Spark's meaning is used.
pub fn engine_type(name: &str) -> Option<crate::model::ColumnType> {
    invaract::spark_type(name).or_else(|| shared::sql_type::parse(name))
}

pub fn read_contract(source: &[u8], identity: Identity, limits: &Limits) -> Linted<Contract> {
    lint_document(source, limits, |node, diagnostics| contract_from_node(node, source, identity, (limits, diagnostics)))
}

fn contract_from_node(
    mut node: Node,
    source: &[u8],
    identity: Identity,
    (limits, diagnostics): (&Limits, &Diagnostics),
) -> Option<Contract> {
    let dialect = identity.dialect.unwrap_or_else(|| detect::dialect_of(&node));
    if matches!(dialect, Dialect::Invaract | Dialect::Dbt) {
        syntax::keep_last_of_repeated_keys(&mut node, diagnostics);
    }
    let root = Field::root(&node, "contract", diagnostics);
    syntax::refuse_repeated_keys(&root);
    // The search for repeated keys opened every mapping. Clear that, so that it does not count as using their keys.
    diagnostics.usage.clear();
    let contract = contract_from_mapping(&root.mapping()?, dialect, identity, (limits, diagnostics))?;
    Some(Contract { source: source.into(), digest: digest_of(source), ..contract })
}

/// Reads the contract with its dialect's reader, then adds the settings and lint checks that all dialects share.
fn contract_from_mapping(
    document: &Mapping,
    dialect: Dialect,
    identity: Identity,
    (limits, diagnostics): (&Limits, &Diagnostics),
) -> Option<Contract> {
    let mut contract = match dialect {
        Dialect::Native => native::read(document, identity, limits),
        Dialect::Expectations => native::read_suite(document, identity, limits),
        Dialect::Odcs => odcs::read(document, identity),
        Dialect::Pycharter => pycharter::read(document, identity),
        Dialect::Invaract => invaract::read(document, identity),
        Dialect::Jsonschema => json_schema::read(document, identity),
        Dialect::Frictionless => frictionless::read(document, identity),
        Dialect::Dbt => dbt::read(document, identity),
        Dialect::Gx => gx::read(document, identity),
    }?;
    let (versioning, gate, sla) = terms::read(dialect, document);
    let is_native = matches!(dialect, Dialect::Native | Dialect::Expectations);
    // The native and ODCS readers report their own unused keys: the first refuses unknown keys, and the second works on
    // a copy of the document.
    if !is_native && dialect != Dialect::Odcs && !diagnostics.has_errors() {
        shared::unused::report_unused_keys(&document.field, &mut contract.datasets);
    }
    lint::whole(&contract, limits.checks, diagnostics);
    // A contract in another format may hold SQL written for its own warehouse, and must still run unchanged.
    contract.datasets.iter().for_each(|dataset| lint::sql(&dataset.checks, dataset, is_native, diagnostics));
    for dataset in contract.datasets.iter_mut().filter(|_| sla.is_some()) {
        std::sync::Arc::make_mut(dataset).sla = sla.clone();
    }
    Some(Contract { versioning, gate, dialect, ..contract })
}

/// Reads the steps that a request adds to a dataset: a list, or a mapping with `steps`.
pub fn read_local_steps(source: &[u8], contract: &Contract, dataset: &Dataset, limits: &Limits) -> Linted<Vec<Check>> {
    lint_document(source, limits, |node, diagnostics| {
        local_steps_from_node(&node, (contract, dataset), (limits, diagnostics))
    })
}

fn local_steps_from_node(
    node: &Node,
    (contract, dataset): (&Contract, &Dataset),
    (limits, diagnostics): (&Limits, &Diagnostics),
) -> Option<Vec<Check>> {
    let root = Field::root(node, "steps", diagnostics);
    syntax::refuse_repeated_keys(&root);
    let checks = native::read_local_steps(&root, contract, dataset, limits)?;
    lint::checks_against_schema(&checks, dataset, diagnostics);
    lint::sql(&checks, dataset, true, diagnostics);
    Some(checks)
}

fn lint_document<T>(source: &[u8], limits: &Limits, read: impl FnOnce(Node, &Diagnostics) -> Option<T>) -> Linted<T> {
    let (value, diagnostics) = read_document(source, limits, Diagnostics::default(), read);
    let (errors, warnings): (Vec<_>, Vec<_>) = diagnostics.into_iter().partition(Diagnostic::is_error);
    Linted { value: value.filter(|_| errors.is_empty()), errors, warnings }
}

/// Parses the text and passes its tree to `read`.
/// Returns the result even if there are errors, with every problem in source order.
fn read_document<T>(
    source: &[u8],
    limits: &Limits,
    diagnostics: Diagnostics,
    read: impl FnOnce(Node, &Diagnostics) -> Option<T>,
) -> (Option<T>, Vec<Diagnostic>) {
    let value = syntax::parse(source, limits)
        .map_err(|fatal| diagnostics.add(fatal))
        .ok()
        .and_then(|node| read(node, &diagnostics));
    (value, diagnostics.into_sorted())
}
