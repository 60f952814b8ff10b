//! Invaract.

use serde_json::json;
use sluice_contract::model::Direction;

use super::{error_paths, failures, validate, validate_dataset};
use crate::support::engine::{lint, parse_contract};

fn output(keys: &str, fields: &str) -> String {
    format!(
        "id: payments\nversion: '1.2'\noutputs: [{{name: totals, location: gold/totals, {keys} schema: {{fields: [{fields}]}}}}]\n"
    )
}

#[test]
fn required_means_present_and_is_separate_from_nullable() {
    let contract = output(
        "",
        "{name: a, type: integer, required: true}, {name: b, type: long}, {name: c, type: string, nullable: false}",
    );
    assert_eq!(failures(&validate(&contract, "a,b\n1,\n2147483648,1\n,1\n")), "read a 2; nullable a 3");
    assert_eq!(failures(&validate(&contract, "b,c\n1,\n")), "col_schema_match; nullable a not evaluated; nullable c 1");
}

#[test]
fn null_breaks_no_constraint() {
    let fields = "{name: ccy, type: string, constraints: [{type: length, exact: 3}, {type: oneOf, values: [EUR, US]}]},
        {name: low, type: 'decimal(6,2)', constraints: [{type: range, gt: '0'}]},
        {name: high, type: double, constraints: [{type: fieldRange, gte: low}]}";
    let batch = "ccy,low,high\nEUR,,1\nUS,0,\n,2,1\nGBP,1,1\n";
    assert_eq!(
        failures(&validate(&output("", fields), batch)),
        "length ccy 2; oneOf ccy 4; range low 2; fieldRange high 3"
    );
}

#[test]
fn csv_options_say_how_the_batch_is_read() {
    let csv = "format: csv, csv: {sep: '|', header: false, nullValue: '-', dateFormat: dd/MM/yyyy},";
    let contract = output(csv, "{name: id, type: long, required: true}, {name: day, type: date}");
    assert_eq!(failures(&validate(&contract, "1|01/02/2026\n-|-\n3|2026-02-01\n")), "read day 3; nullable id 2");
}

#[test]
fn inputs_outputs_and_extensions_are_kept() {
    let input = "inputs: [{name: raw, location: landing, schema: {fields: [{name: n, type: string, required: true}]}}]";
    let text =
        output("saveMode: append,", "{name: n, type: long}") + input + "\nteam: {a: 1}\ncost: 1\nextensions: {cost: 2}";
    let contract = parse_contract(&text);
    let (raw, totals) = (contract.dataset(Some("raw")).unwrap(), contract.dataset(Some("totals")).unwrap());
    assert_eq!((raw.direction, totals.direction), (Some(Direction::Source), Some(Direction::Target)));
    assert_eq!(
        (raw.storage.location.as_deref(), totals.storage.save_mode.as_deref()),
        (Some("landing"), Some("append"))
    );
    assert_eq!(json!(contract.extensions), json!({"team": {"a": 1}, "cost": 2}));
    assert_eq!(
        (
            failures(&validate_dataset(&text, Some("raw"), "n\nx\n")),
            failures(&validate_dataset(&text, Some("totals"), "n\nx\n"))
        ),
        (String::new(), "read n 1".to_owned())
    );
}

#[test]
fn errors_refuse_a_contract_and_warnings_do_not() {
    let field = "{name: a, type: long}";
    for faulty in [
        output("", ""),
        output("", &format!("{field}, {field}")),
        output("derivedFrom: [nowhere],", field),
        output("type: SINK,", field),
        output("csv: {sepp: ','},", field),
        output("", "{name: a, type: long, partitioned: true}"),
        output("", "{name: a, type: long, constraints: [{type: range, gt: 1, gte: 1}]}"),
        output("", field).replace("'1.2'", "v1"),
        output("", field) + "rules: [{type: required_group_by}]",
    ] {
        assert_eq!(error_paths(&faulty).len(), 1, "{faulty}");
    }
    for doubtful in [
        output("format: xml,", field),
        output("type: source,", field),
        output("", "{name: a, type: lng}"),
        output("", "{name: a, type: long, required: true, nullable: true}"),
        output("", field).replace("payments", "1payments"),
    ] {
        let linted = lint(&doubtful);
        assert_eq!((linted.errors.len(), linted.warnings.len()), (0, 1), "{doubtful}");
    }
}
