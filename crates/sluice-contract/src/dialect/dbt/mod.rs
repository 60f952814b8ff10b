//! Reads dbt properties files. Each model, seed, snapshot and source table is a dataset.

mod constraints;
mod data_tests;
mod expectations;
mod freshness;
mod generic_tests;
mod relations;
mod series;
mod test;
mod utils;

use std::sync::Arc;

use indexmap::IndexMap;

use super::shared::unused::is_rule_word;
use super::shared::{Identity, Table, sql_type};
use crate::model::document::field::{Field, Mapping};
use crate::model::document::node::Node;
use crate::model::{Contract, Dataset, SchemaMatch, closest};
use test::Subject;

const JINJA: &str = "it holds Jinja, which Sluice does not render";

pub const SECTIONS: [&str; 4] = ["models", "seeds", "snapshots", "sources"];

/// These sections of a properties file say nothing about any table's rows.
const OTHER_SECTIONS: &str =
    "version analyses anchors exposures functions groups macros metrics saved_queries semantic_models unit_tests";
const TABLE_DOCUMENTATION: &str = "name v description meta tags docs group access latest_version deprecation_date defined_in \
    database schema identifier alias quoting quote_columns loader external overrides relation time_spine semantic_model metrics \
    agg_time_dimension primary_entity derived_semantics";
const COLUMN_DOCUMENTATION: &str = "description meta tags quote granularity policy_tags dimension entity";

/// One table, with its columns and the mappings that describe it. `layers` has the most specific mapping first.
struct Model<'a> {
    name: String,
    alias: Option<String>,
    layers: Vec<Mapping<'a>>,
    columns: Vec<Mapping<'a>>,
}

pub fn read(document: &Mapping, identity: Identity) -> Option<Contract> {
    document.documentation(OTHER_SECTIONS);
    let mut models: Vec<_> = SECTIONS[..3]
        .iter()
        .flat_map(|section| document.mappings(section))
        .flat_map(|model| versions(&model))
        .collect();
    for source in document.mappings("sources") {
        let prefix = source.require("name").and_then(|name| name.spelling()).unwrap_or_default();
        mark_documentation(&source);
        for table in source.mappings("tables") {
            let (name, columns) = (name_of(&table), table.mappings("columns"));
            let (name, alias) = (name.clone(), format!("{prefix}.{name}"));
            // Two sources may each have a table of the same name. The later one then uses its qualified name.
            let (name, alias) =
                if models.iter().any(|model| model.name == name) { (alias, None) } else { (name, Some(alias)) };
            models.push(Model { name, alias, layers: vec![table, source.clone()], columns });
        }
    }
    let Some(first) = models.first() else {
        return document
            .field
            .refuse(document.field.key_error("the file describes no table").suggest("list some under `models`"));
    };
    let only = Some(first).filter(|_| {
        models.iter().all(|model| {
            model.layers.last().map(|layer| &layer.field.path) == first.layers.last().map(|layer| &layer.field.path)
        })
    });
    let hint =
        only.and_then(
            |model| if models.len() == 1 { Some(model.name.clone()) } else { Some(name_of(model.layers.last()?)) },
        );
    Some(Contract {
        name: identity.chosen_name(document, hint.as_deref()),
        // The file's `version` key is the version of dbt's format, and not of the contract.
        version: identity.version(document, None),
        owner: first
            .setting("meta")
            .and_then(|meta| Some(meta.node.get("owner")?.spelling().to_owned()))
            .filter(|owner| !owner.is_empty()),
        description: only.and_then(|model| description_of(model.layers.last()?)),
        datasets: models.iter().map(Model::dataset).collect(),
        ..Contract::default()
    })
}

fn name_of(described: &Mapping) -> String {
    described.require("name").and_then(|name| name.spelling()).unwrap_or_default().to_owned()
}

/// A description that is not text, such as a number, is no reason to refuse a file.
fn description_of(described: &Mapping) -> Option<String> {
    Some(described.field.node.get("description").filter(|text| !text.is_null())?.spelling().to_owned())
}

fn has_jinja(node: &Node) -> bool {
    let mut children = node.items().iter().chain(node.entries().iter().map(|entry| &entry.value));
    ["{{", "{%"].iter().any(|mark| node.spelling().contains(mark)) || children.any(has_jinja)
}

/// Returns one model per version. The latest has the model's name, and each can be addressed as `name.v1` and so on.
fn versions<'a>(model: &Mapping<'a>) -> Vec<Model<'a>> {
    let (name, listed) = (name_of(model), model.mappings("versions"));
    if listed.is_empty() {
        return vec![Model { name, alias: None, layers: vec![model.clone()], columns: model.mappings("columns") }];
    }
    // Mark the columns' keys as used here, since a column that every version excludes is never read.
    model.mappings("columns").iter().for_each(mark_overridable);
    let label = |version: &Mapping| version.require("v").and_then(|v| v.spelling()).unwrap_or_default().to_owned();
    let highest = || {
        listed.iter().map(label).max_by(|one, other| {
            (one.parse::<f64>().ok(), one).partial_cmp(&(other.parse().ok(), other)).unwrap_or(one.cmp(other))
        })
    };
    let latest = model.spelled("latest_version").or_else(highest);
    let version = |version: &Mapping<'a>| {
        let (picks, own): (Vec<_>, Vec<_>) =
            version.mappings("columns").into_iter().partition(|column| column.get("name").is_none());
        let named = |key: &str| picks.first().and_then(|pick| pick.get(key)?.names());
        let (included, excluded) = (named("include"), named("exclude"));
        let is_included = |name: &String| {
            included
                .as_ref()
                .is_none_or(|names| names.iter().any(|kept| kept == name || matches!(&**kept, "all" | "*")))
                && excluded.as_ref().is_none_or(|names| !names.contains(name))
        };
        let inherited = model.mappings("columns").into_iter().filter(|column| is_included(&name_of(column)));
        let columns = inherited.chain(own).collect();
        let numbered = format!("{name}.v{}", label(version));
        let (name, alias) =
            if latest == Some(label(version)) { (name.clone(), Some(numbered)) } else { (numbered, None) };
        Model { name, alias, layers: vec![version.clone(), model.clone()], columns }
    };
    listed.iter().map(version).collect()
}

/// Marks the descriptive and overridable keys of a table as used, so that they are not reported.
fn mark_documentation(described: &Mapping) {
    described.documentation(TABLE_DOCUMENTATION);
    // A more specific description of the table may override each of these keys.
    for key in
        ["contract", "constraints", "freshness", "loaded_at_field", "loaded_at_query", "data_tests", "tests", "columns"]
    {
        described.written(key);
    }
    mark_settings(described);
}

/// Marks the keys under `config` as used.
/// It also holds adapter settings, so only keys that look like rules are left to be reported.
fn mark_settings(described: &Mapping) {
    const READ: [&str; 3] = ["contract", "freshness", "loaded_at_field"];
    let Some(config) = described.inner("config") else { return };
    READ.iter().for_each(|key| _ = config.written(key));
    // These keys tell an incremental build how to merge rows, and dbt does not check them.
    config.documentation("unique_key primary_key");
    let may_be_a_rule = |key: &str| is_rule_word(key) || closest(key, READ).is_some();
    config.fields().filter(|field| !may_be_a_rule(field.name)).for_each(|field| field.mark_used());
}

/// Marks the keys of a column as used, since a later description of the column may override them.
fn mark_overridable(column: &Mapping) {
    column.documentation(COLUMN_DOCUMENTATION);
    mark_settings(column);
    for key in ["name", "data_type", "constraints", "data_tests", "tests"] {
        column.written(key);
    }
}

/// Looks up a setting under `config`, where newer files put it, and then next to `config`, where older files do.
fn setting<'a>(described: &Mapping<'a>, key: &str) -> Option<Field<'a>> {
    described.inner("config").and_then(|config| config.written(key)).or_else(|| described.written(key))
}

impl<'a> Model<'a> {
    fn setting(&self, key: &str) -> Option<Field<'a>> {
        self.layers.iter().find_map(|layer| setting(layer, key)).filter(|field| !field.node.is_null())
    }

    /// Whether `contract.enforced` is true. dbt merges a version's `contract` into its model's, key by key.
    fn is_enforced(&self, table: &mut Table) -> bool {
        let written =
            self.layers.iter().filter_map(|layer| setting(layer, "contract").filter(|field| !field.node.is_null()));
        let contracts: Vec<_> = written.filter_map(|contract| contract.mapping()).collect();
        contracts.iter().for_each(|contract| contract.documentation("alias_types checksum"));
        let flags: Vec<_> = contracts.iter().filter_map(|contract| contract.get("enforced")).collect();
        match flags.first() {
            Some(flag) if has_jinja(flag.node) => {
                table.add_unrunnable("contract", None, &format!("`enforced` is not known, since {JINJA}"), flag);
                false
            }
            flag => flag.and_then(Field::boolean) == Some(true),
        }
    }

    /// Returns the most specific layer that has any of `keys`.
    /// As in dbt, an empty list overrides an inherited one only for `data_tests`.
    fn nearest(&self, keys: &[&str]) -> Option<&Mapping<'a>> {
        let states = |layer: &Mapping, key: &str| {
            layer.get(key).is_some_and(|list| key == "data_tests" || !list.node.is_empty())
        };
        self.layers.iter().find(|layer| keys.iter().any(|key| states(layer, key)))
    }

    fn dataset(&self) -> Arc<Dataset> {
        let mut table = Table::new(&self.name, &self.layers[0].field);
        (table.dataset.alias, table.dataset.description) = (self.alias.clone(), description_of(&self.layers[0]));
        self.layers.iter().for_each(mark_documentation);
        self.columns.iter().for_each(mark_overridable);
        let is_enforced = self.is_enforced(&mut table);

        // As in dbt, the last description of a column wins, but the tests of all its descriptions run.
        let mut described = IndexMap::<_, Vec<_>>::new();
        self.columns.iter().for_each(|column| described.entry(name_of(column)).or_default().push(column));
        described.values().for_each(|descriptions| declare(descriptions, is_enforced, &mut table));

        let of_columns = described.iter().map(|(name, all)| (Some(name.as_str()), all.last().copied(), all.clone()));
        let of_table = (None, self.nearest(&["constraints"]), self.nearest(&data_tests::KEYS).into_iter().collect());
        for (column, constrained, tested) in of_columns.chain([of_table]) {
            for constraint in constrained.iter().flat_map(|described| described.mappings("constraints")) {
                if is_enforced {
                    constraints::read(&constraint, column, &mut table);
                } else {
                    let kind = constraint.get("type").map_or("constraint", |kind| kind.node.spelling());
                    let reason = "the constraint runs only with `contract: {enforced: true}` in this file".to_owned();
                    table.add_unenforced_because(kind, column, reason, &constraint.field);
                }
            }
            let is_quoted =
                constrained.is_some_and(|it| it.field.node.get("quote").is_some_and(|on| on.to_json() == true));
            let subject = column
                .map(|name| if is_quoted { Subject::Column(name.to_owned()) } else { Subject::of_described(name) });
            let lists = tested.iter().flat_map(|described| data_tests::KEYS.map(|key| described.get(key))).flatten();
            for test in lists.flat_map(|list| list.one_or_many()) {
                data_tests::read_test(&test, subject.as_ref(), &mut table);
            }
        }
        // A table's own `loaded_at_query` overrides its source's `loaded_at_field`.
        let has_query = setting(&self.layers[0], "loaded_at_query").is_some_and(|query| !query.node.is_null());
        freshness::read(&self.layers, self.setting("loaded_at_field").filter(|_| !has_query), &mut table);

        // Without a contract, a column that no test names is only documentation.
        let tested: std::collections::HashSet<_> = table
            .dataset
            .checks
            .iter()
            .filter(|check| check.active)
            .flat_map(|check| check.named_columns())
            .map(str::to_owned)
            .collect();
        let is_tested = |name: &str| {
            tested.contains(name) || tested.iter().any(|path| crate::model::values::path::is_within(path, name))
        };
        for name in self.columns.iter().map(name_of).filter(|name| !is_enforced && !is_tested(name)) {
            table.meaning(&name).optional = true;
        }
        for (name, descriptions) in &described {
            let type_name = descriptions.last().and_then(|column| column.get("data_type"));
            type_name.iter().for_each(|type_name| table.constrain_by_type(name, type_name));
        }
        table.dataset.has_caseless_names = true;
        table.finish(SchemaMatch { complete: is_enforced, ..SchemaMatch::OPEN })
    }
}

fn declare(descriptions: &[&Mapping], is_enforced: bool, table: &mut Table) {
    let Some(column) = descriptions.last() else { return };
    let name = name_of(column);
    let written = if is_enforced { column.require("data_type") } else { column.get("data_type") };
    let types = written.and_then(|field| {
        let name = field.spelling()?;
        let takes_anything = matches!(&*name.to_lowercase(), "variant" | "json" | "jsonb" | "super");
        Some(sql_type::column_types(name)).filter(|types| !types.is_empty()).or_else(|| {
            let reason = format!("`{name}` is not a type that Sluice knows");
            match (takes_anything, is_enforced) {
                (true, _) => {}
                (false, true) => _ = table.add_unenforced_because("data_type", Some(&name_of(column)), reason, &field),
                (false, false) => field.report(field.warning(format!("{reason}, so any type is accepted"))),
            }
            None
        })
    });
    table.declare(&name, types.unwrap_or_default(), &column.field);
    let is_marked = |meta: Field| {
        ["pii", "contains_pii", "sensitive"]
            .iter()
            .any(|key| meta.node.get(key).is_some_and(|mark| mark.to_json() == true))
    };
    let meaning = table.meaning(&name);
    meaning.description = description_of(column);
    meaning.sensitive = descriptions.iter().any(|column| setting(column, "meta").is_some_and(is_marked));
}
