//! Reads the Open Data Contract Standard (ODCS), versions 3.0 to 3.2.

mod options;
mod properties;
mod quality;
mod relationships;
mod servers;
mod shape;

mod standard;
mod variables;

use super::shared::{Identity, Table, service_levels, unused};
use crate::model::document::field::{Field, Mapping};
use crate::model::{Aggregate, Contract, Diagnostics, Rule, SchemaMatch};

#[rustfmt::skip]
const GOVERNANCE: [&str; 15] = [
    "apiVersion", "name", "status", "domain", "tenant", "dataProduct", "tags", "description", "team", "roles", "support",
    "price", "context", "authoritativeDefinitions", "contractCreatedTs",
];

/// The keys of an object or a property that only describe it.
const ELEMENT_DOCUMENTATION: &str =
    "id businessName description deprecated synonyms tags authoritativeDefinitions customProperties";

/// Reads an ODCS quality rule inside a contract of another dialect. Returns false if it does not follow the standard.
pub(super) fn read_foreign_quality(rule: &Field, column: Option<&str>, table: &mut Table) -> bool {
    let diagnostics = Diagnostics::default();
    standard::check_quality(&Field::root(rule.node, rule.name, &diagnostics));
    !diagnostics.has_errors() && rule.mapping().map(|rule| quality::read(&rule, column, table)).is_some()
}

pub fn read(written: &Mapping, identity: Identity) -> Option<Contract> {
    let declared = written.get("apiVersion").map_or("", |version| version.node.spelling());
    let is_v30 = declared.starts_with("v3.0");
    standard::check(written, is_v30);
    // Rules are read only from a valid document, so that no problem is reported twice in different words.
    if written.field.has_errors() {
        return None;
    }

    let (resolved, diagnostics) =
        (variables::with_defaults(written.field.node, declared >= "v3.2"), written.field.diagnostics().sibling());
    let contract = Field::root(&resolved, "contract", &diagnostics).mapping().map(|document| {
        let objects = document.mappings("schema");
        let mut tables: Vec<_> = objects.iter().map(|object| table(object, &objects, is_v30)).collect();
        document.documentation(&GOVERNANCE.join(" "));
        document.documentation("kind servers customProperties");
        let default_element = document.text("slaDefaultElement");
        for level in document.mappings("slaProperties") {
            service_levels::read(&level, default_element.as_deref(), &mut tables, |_, column, max_age| {
                Some(Rule::Aggregate(Aggregate::Freshness { column, max_age, reference: None, zone: None }))
            });
        }
        if declared >= "v3.2" {
            tables.iter_mut().for_each(|table| variables::refuse_unresolved(table, &document.field));
        }
        if tables.is_empty() {
            document.field.report(
                document.field.key_warning("the contract has no `schema`, so no batch can be validated against it"),
            );
        }
        let mut contract = Contract {
            name: identity.required_name(&document, "id"),
            version: identity.version(&document, document.get("version")),
            owner: document.get("team").and_then(|team| owner(&team)),
            description: document.inner("description").and_then(|parts| parts.text("purpose")),
            datasets: tables.into_iter().map(|table| table.finish(SchemaMatch::OPEN)).collect(),
            governance: written.json_of(&GOVERNANCE),
            sla: written.items("slaProperties").iter().map(|level| level.node.to_json()).collect(),
            extensions: written.json_of(&["servers", "customProperties"]),
            ..Contract::default()
        };
        unused::report_unused_keys(&document.field, &mut contract.datasets);
        contract
    });
    diagnostics.into_sorted().into_iter().for_each(|diagnostic| written.field.report(diagnostic));
    contract
}

fn table<'a>(object: &Mapping<'a>, objects: &[Mapping<'a>], is_v30: bool) -> Table {
    let mut table = Table::new(object.text("name").unwrap_or_default(), &object.field);
    (table.dataset.alias, table.dataset.description) = (object.text("physicalName"), object.text("description"));
    table.dataset.storage.details = object.json_of(&["physicalName", "physicalType"]);
    object.documentation(ELEMENT_DOCUMENTATION);
    object.documentation("logicalType physicalType dataGranularityDescription context");
    let mut reader = properties::Reader { table, is_v30, objects: objects.to_vec(), rules: Vec::new() };
    reader.read_all(object);
    let properties::Reader { mut table, mut rules, .. } = reader;
    // Quality rules are read after all properties, since a rule may name any column.
    rules.extend(object.mappings("quality").into_iter().map(|rule| (None, rule)));
    for (column, rule) in rules {
        quality::read(&rule, column.as_deref(), &mut table);
    }
    for relationship in object.items("relationships") {
        relationships::read(&relationship, None, objects, &mut table);
    }
    table
}

/// Returns the team member with the role `owner`, preferring one who has not left, or else the team's name.
fn owner(team: &Field) -> Option<String> {
    let keys = team.is_mapping().then(|| team.mapping()).flatten();
    let members = keys.as_ref().map_or_else(|| team.one_or_many(), |keys| keys.items("members"));
    let is_owner = |member: &Mapping| member.text("role").is_some_and(|role| role.trim().eq_ignore_ascii_case("owner"));
    let mut owners: Vec<_> = members.iter().filter_map(Field::mapping).filter(is_owner).collect();
    owners.sort_by_key(|member| member.get("dateOut").is_some());
    owners
        .first()
        .and_then(|member| member.text("username").or_else(|| member.text("name")))
        .or_else(|| keys?.text("name"))
}
