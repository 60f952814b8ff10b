//! dbt's properties files. Each model, seed, snapshot and source table is a dataset.

mod data_tests;
mod relations;

use std::sync::Arc;

use chrono::TimeDelta;
use indexmap::IndexMap;

use super::shared::{Identity, Table, sql_type};
use crate::contract::field::{Field, Mapping};
use crate::contract::{Aggregate, Contract, Dataset, Level, Rule, SchemaMatch};

pub const SECTIONS: [&str; 4] = ["models", "seeds", "snapshots", "sources"];

/// One table: the mappings that describe it, the nearest first, and its columns.
struct Model<'a> {
    name: String,
    alias: Option<String>,
    layers: Vec<Mapping<'a>>,
    columns: Vec<Mapping<'a>>,
}

pub fn read(document: &Mapping, identity: Identity) -> Option<Contract> {
    let mut models: Vec<_> = SECTIONS[..3]
        .iter()
        .flat_map(|section| document.mappings(section))
        .flat_map(|model| versions(&model))
        .collect();
    for source in document.mappings("sources") {
        let prefix = source.require("name").and_then(|name| name.spelling()).unwrap_or_default();
        for table in source.mappings("tables") {
            let (name, columns) = (name_of(&table), table.mappings("columns"));
            let (name, alias) = (name.clone(), format!("{prefix}.{name}"));
            // Two sources may each have a table of one name.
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
        // The file's own `version` is that of its format.
        version: identity.version(document, None),
        owner: first
            .setting("meta")
            .and_then(|meta| Some(meta.node.get("owner")?.spelling().to_owned()))
            .filter(|owner| !owner.is_empty()),
        description: only.and_then(|model| model.layers.last()?.text("description")),
        datasets: models.iter().map(Model::dataset).collect(),
        ..Contract::default()
    })
}

fn name_of(described: &Mapping) -> String {
    described.require("name").and_then(|name| name.spelling()).unwrap_or_default().to_owned()
}

/// The latest version has the model's name, and each one answers to `name.v1` and so on.
fn versions<'a>(model: &Mapping<'a>) -> Vec<Model<'a>> {
    let (name, listed) = (name_of(model), model.mappings("versions"));
    if listed.is_empty() {
        return vec![Model { name, alias: None, layers: vec![model.clone()], columns: model.mappings("columns") }];
    }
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
        let is_kept = |name: &String| {
            named("include").is_none_or(|names| names.iter().any(|kept| kept == name || matches!(&**kept, "all" | "*")))
                && named("exclude").is_none_or(|names| !names.contains(name))
        };
        let inherited = model.mappings("columns").into_iter().filter(|column| is_kept(&name_of(column)));
        let columns: IndexMap<_, _> = inherited.chain(own).map(|column| (name_of(&column), column)).collect();
        let numbered = format!("{name}.v{}", label(version));
        let (name, alias) =
            if latest == Some(label(version)) { (name.clone(), Some(numbered)) } else { (numbered, None) };
        Model { name, alias, layers: vec![version.clone(), model.clone()], columns: columns.into_values().collect() }
    };
    listed.iter().map(version).collect()
}

/// Newer files keep under `config` what older ones have beside it.
fn setting<'a>(described: &Mapping<'a>, key: &str) -> Option<Field<'a>> {
    described.inner("config").and_then(|config| config.written(key)).or_else(|| described.written(key))
}

impl<'a> Model<'a> {
    fn setting(&self, key: &str) -> Option<Field<'a>> {
        self.layers.iter().find_map(|layer| setting(layer, key)).filter(|field| !field.node.is_null())
    }

    fn dataset(&self) -> Arc<Dataset> {
        let mut table = Table::new(&self.name, &self.layers[0].field);
        (table.dataset.alias, table.dataset.description) = (self.alias.clone(), self.layers[0].text("description"));
        let is_enforced = self
            .setting("contract")
            .and_then(|contract| contract.mapping())
            .is_some_and(|contract| contract.flag("enforced", false));
        self.columns.iter().for_each(|column| declare(column, is_enforced, &mut table));

        let nearest = |keys: &[&str]| self.layers.iter().find(|layer| keys.iter().any(|key| layer.get(key).is_some()));
        let of_columns = self.columns.iter().map(|column| (Some(name_of(column)), Some(column), Some(column)));
        for (column, constrained, tested) in
            of_columns.chain([(None, nearest(&["constraints"]), nearest(&data_tests::KEYS))])
        {
            for constraint in constrained.iter().flat_map(|described| described.mappings("constraints")) {
                match is_enforced {
                    true => _ = data_tests::constraint(&constraint, column.as_deref(), &mut table),
                    false => constraint.field.report(
                        constraint
                            .field
                            .key_warning("a constraint has no effect, in dbt or here, unless the contract is enforced")
                            .suggest("set `config: {contract: {enforced: true}}`"),
                    ),
                }
            }
            for test in tested.iter().flat_map(|described| data_tests::KEYS.map(|key| described.items(key))).flatten() {
                data_tests::test(&test, column.as_deref(), &mut table);
            }
        }
        self.freshness(&mut table);

        // Without a contract, a column that no test names is only documentation.
        let tested: std::collections::HashSet<_> =
            table.dataset.checks.iter().flat_map(|check| check.named_columns()).map(str::to_owned).collect();
        let is_tested = |name: &str| {
            tested.contains(name) || tested.iter().any(|path| crate::contract::path::is_within(path, name))
        };
        for name in self.columns.iter().map(name_of).filter(|name| !is_enforced && !is_tested(name)) {
            table.meaning(&name).optional = true;
        }
        table.finish(SchemaMatch { complete: is_enforced, ..SchemaMatch::OPEN })
    }

    fn freshness(&self, table: &mut Table) -> Option<()> {
        let limits = self.setting("freshness")?.mapping()?;
        for (key, level) in [("warn_after", Level::Warning), ("error_after", Level::Error)] {
            let Some(limit) = limits.inner(key).filter(|limit| limit.get("count").is_some()) else { continue };
            let minutes = limit.require("period")?.choice(&[("minute", 1), ("hour", 60), ("day", 1440)])?;
            let max_age = i64::try_from(limit.get("count")?.count()?)
                .ok()
                .and_then(|count| TimeDelta::try_minutes(count.checked_mul(minutes)?));
            let column = self
                .setting("loaded_at_field")
                .and_then(|field| field.spelling())
                .filter(|name| !name.contains(['(', ':']));
            let check = match column.zip(max_age) {
                Some((column, max_age)) => {
                    let rule = Aggregate::Freshness { column: column.to_owned(), max_age, reference: None, zone: None };
                    data_tests::add(key, Rule::Aggregate(rule), limits.text("filter").as_slice(), &limit.field, table)
                }
                None => {
                    table.cannot_run(key, None, "freshness needs a plain column under `loaded_at_field`", &limit.field)
                }
            };
            check.severity = Some(level);
        }
        Some(())
    }
}

fn declare(column: &Mapping, is_enforced: bool, table: &mut Table) {
    let name = name_of(column);
    let written = if is_enforced { column.require("data_type") } else { column.get("data_type") };
    let kind = written.and_then(|field| {
        let name = field.spelling()?;
        let takes_anything = matches!(&*name.to_lowercase(), "variant" | "json" | "jsonb" | "super");
        sql_type::parse(name).or_else(|| {
            (!takes_anything).then(|| {
                field.refuse(field.warning(format!("`{name}` is not a type that Sluice knows, so any will do")))
            })?
        })
    });
    table.declare(&name, kind, &column.field);
    let is_marked = |meta: Field| {
        ["pii", "contains_pii", "sensitive"]
            .iter()
            .any(|key| meta.node.get(key).is_some_and(|mark| mark.to_json() == true))
    };
    let meaning = table.meaning(&name);
    (meaning.description, meaning.sensitive) =
        (column.text("description"), setting(column, "meta").is_some_and(is_marked));
}
