//! Reads the expectation suites of Great Expectations 1.x and 0.18. Each expectation becomes one check.

mod aggregates;
mod bounds;
mod column_values;
mod conditions;
mod expectation;
mod pandas_query;
mod python_regex;
mod several_columns;
mod table;

use serde_json::Value;

use super::shared::arguments::{Problem, Translated, unsupported};
use super::shared::queries::conjunction;
use super::shared::{Identity, Table};
use crate::model::document::field::{Field, Mapping};
use crate::model::document::node::Node;
use crate::model::sql::SqlCondition;
use crate::model::{Check, Contract, Level, Origin, Rule, SchemaMatch, closest};
use expectation::{Expectation, Translation};

/// These arguments have no bearing on which rows fail, so they are no part of a check's id.
const OPTIONS: [&str; 6] = ["mostly", "result_format", "catch_exceptions", "batch_id", "include_config", "meta"];

pub fn read(document: &Mapping, identity: Identity) -> Option<Contract> {
    document.documentation("id ge_cloud_id notes meta data_asset_type rendered_content");
    document.documentation("suite_parameters evaluation_parameters");
    let root = document.field.node;
    let parameters = ["suite_parameters", "evaluation_parameters"].iter().find_map(|key| root.get(key));
    let written_name = document.spelled("name").or_else(|| document.spelled("expectation_suite_name"));
    let name = identity.chosen_name(document, written_name.as_deref());

    let mut table = Table::new(&name, &document.field);
    for item in document.require("expectations")?.list()?.iter().filter_map(Field::mapping) {
        read_expectation(&item, parameters, &mut table);
    }
    let text_of = |node: Option<&Node>| Some(node?.spelling().to_owned()).filter(|text| !text.is_empty());
    Some(Contract {
        name,
        version: identity.version(document, None),
        owner: text_of(root.get("meta").and_then(|meta| meta.get("owner"))),
        description: text_of(root.get("notes")),
        datasets: vec![table.finish(SchemaMatch::OPEN)],
        ..Contract::default()
    })
}

fn read_expectation(item: &Mapping, parameters: Option<&Node>, table: &mut Table) -> Option<()> {
    item.documentation(
        "id ge_cloud_id meta notes description rendered_content expectation_context success_on_last_run",
    );
    let old_kind = item.get("expectation_type");
    let kind = old_kind.clone().or_else(|| item.require("type"))?.text()?;
    let kwargs = item.inner("kwargs").map(|kwargs| kwargs.field);
    kwargs.iter().for_each(Field::mark_used);
    let expectation = Expectation::new(kind, kwargs.as_ref().map(|field| field.node), parameters, old_kind.is_some());

    let levels = [("critical", None), ("warning", Some(Level::Warning)), ("info", Some(Level::Warning))];
    let severity = item.get("severity").and_then(|field| field.choice(&levels)).flatten();
    let column = expectation.arguments.values.get("column").map(|name| name.spelling());
    let check = match translate(&expectation, &item.field) {
        Ok(translated) => {
            let check = table.add_or_unrunnable(kind, Ok(translated.rule), column, &item.field);
            (check.when, check.mostly, check.wording) = (translated.when, translated.mostly, translated.wording);
            check
        }
        Err(Problem::Unsupported(reason)) => table.add_unrunnable(kind, column, &reason, &item.field),
        Err(Problem::Invalid(reason)) => return item.field.refuse(item.field.error(format!("in `{kind}`, {reason}"))),
    };
    check.severity = severity;
    check.brief = item.field.node.get("description").map(|text| text.spelling().to_owned());
    check.brief.take_if(|brief| brief.is_empty());
    let tested = expectation.arguments.values.iter().filter(|(key, value)| !OPTIONS.contains(key) && !value.is_null());
    let mut tested: Value = tested.map(|(key, value)| (*key, value.to_json())).collect();
    tested.sort_all_objects();
    Table::fingerprint(check, &tested);
    Some(())
}

/// Returns a check that has only its rule, `when`, `mostly` and wording.
fn translate(expectation: &Expectation, field: &Field) -> Translated<Check> {
    expectation.require_parameters()?;
    let families = [column_values::translate, several_columns::translate, aggregates::translate, table::translate];
    let translation = families.iter().find_map(|family| family(expectation).transpose());
    let Translation { rule, units, wording } = translation
        .unwrap_or_else(|| unsupported(format!("`{}` is not an expectation that Sluice runs", expectation.kind)))?;
    let mostly = if rule.checks_rows() { expectation.mostly()? } else { None };
    let picked = conditions::row_condition(&expectation.arguments)?.filter(|_| !rule.checks_shape());
    // Nulls pass a rule on one column, so they need to be left out only of the share that `mostly` is about.
    let ignores_nulls = rule.checks_rows() && expectation.ignores_nulls() && mostly.is_some();
    let present =
        ignores_nulls.then(|| expectation.column_sql()).transpose()?.map(|name| format!("{name} IS NOT NULL"));
    let filters: Vec<_> = [picked, units, present].into_iter().flatten().collect();
    let when = conjunction(&filters).map(|sql| SqlCondition::parse(&sql)).transpose()?;
    check_unknown_arguments(expectation, &rule, field)?;
    Ok(Check {
        when,
        mostly,
        wording,
        ..Check::plain(String::new(), "", rule, Origin::Step, String::new(), field.key_at())
    })
}

/// Version 1 refuses an unknown argument. Version 0.18 ignores it, and so does Sluice unless it seems to be misspelt.
fn check_unknown_arguments(expectation: &Expectation, rule: &Rule, field: &Field) -> Translated<()> {
    let arguments = &expectation.arguments;
    arguments.ignore(&OPTIONS[1..]);
    // The library's type checks take `mostly`, though a column has one type in all its rows.
    if rule.checks_shape() && rule.column().is_some() && expectation.kind.contains("type") {
        expectation.mostly()?;
    }
    if expectation.is_old {
        arguments.ignore(&["parse_strings_as_datetimes", "output_strftime_format", "allow_cross_type_comparisons"]);
        arguments.ignore(&["profiler_config"]);
        if arguments.flag("auto", false)? {
            return unsupported("with `auto`, the library works the arguments out from data");
        }
    }
    for key in arguments.unknown_keys().into_iter().filter(|key| !arguments.values[key].is_null()) {
        let hint = closest(key, arguments.known_keys()).map(|near| format!("; did you mean `{near}`?"));
        let message = format!("`{key}` is not an argument{}", hint.as_deref().unwrap_or_default());
        match hint {
            _ if !expectation.is_old => return Err(Problem::Invalid(message)),
            Some(_) => return unsupported(message),
            None => field.report(field.warning(format!("{message} of `{}`, and has no effect", expectation.kind))),
        }
    }
    Ok(())
}
