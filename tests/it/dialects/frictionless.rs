//! Frictionless Table Schema.

use sluice_contract::report::Verdict;

use super::{error_paths, failures, validate, validate_dataset};

#[test]
fn a_pattern_matches_the_whole_value_and_nulls_pass_constraints() {
    let schema = "fields:
  - {name: code, type: string, constraints: {pattern: '[a-z]+|x1', unique: true}}
  - {name: n, type: integer, constraints: {required: true, minimum: '2', enum: [1, 2, 3]}}
missingValues: ['', '-']";
    assert_eq!(
        failures(&validate(schema, "code,n\nab,2\nab1,1\n-,4\n-,-\n")),
        "pattern code 2; required n 4; minimum n 2; enum n 3"
    );
}

#[test]
fn values_are_parsed_in_their_fields_format() {
    let schema = "fields:
  - {name: price, type: number, decimalChar: ',', groupChar: '.', bareNumber: false, constraints: {maximum: 2000}}
  - {name: day, type: date, format: '%d/%m/%Y', constraints: {minimum: 01/02/2026}}
  - {name: paid, type: boolean, trueValues: [ja], falseValues: [nein]}
  - {name: month, type: yearmonth}";
    let batch = "price;day;paid;month\n€1.999,50;01/02/2026;ja;2026-01\n2.000,5 €;31/01/2026;true;2026-13\n1;2026-03-01;nein;\n";
    assert_eq!(
        failures(&validate(schema, batch)),
        "read day 3; read paid 2; maximum price 2; minimum day 2; type month 2"
    );
}

#[test]
fn fields_match_in_order_unless_the_schema_says_otherwise() {
    let verdict =
        |way: &str, batch| validate(&format!("fields: [{{name: a}}, {{name: b}}]\nfieldsMatch: {way}"), batch).verdict;
    for (batch, passing) in [
        ("a,b\n1,2\n", "exact equal subset superset partial"),
        ("b,a\n1,2\n", "equal subset superset partial"),
        ("a,b,c\n1,2,3\n", "subset partial"),
        ("a\n1\n", "superset partial"),
        ("x\n1\n", ""),
    ] {
        let ways = ["exact", "equal", "subset", "superset", "partial"].into_iter();
        assert_eq!(
            ways.filter(|way| verdict(way, batch) == Verdict::Passed).collect::<Vec<_>>().join(" "),
            passing,
            "{batch}"
        );
    }
}

#[test]
fn a_package_has_a_dataset_for_each_resource_and_its_foreign_keys_fail_closed() {
    let package = "name: shop
resources:
  - {name: people, schema: {fields: [{name: id, type: integer}], primaryKey: id}}
  - {name: orders, schema: {fields: [{name: by}], foreignKeys: [{fields: by, reference: {resource: people, fields: id}}]}}";
    assert_eq!(failures(&validate_dataset(package, Some("people"), "id\n1\n1\n")), "primaryKey id 1,2");
    assert_eq!(failures(&validate_dataset(package, Some("orders"), "by\n1\n")), "foreignKeys by not evaluated");
}

#[test]
fn mistakes_that_would_drop_a_rule_are_errors() {
    let schema =
        "fields: [{name: a, type: int, constraint: {}}, {name: b, constraints: {requird: true}}]\nprimaryKey: c";
    assert_eq!(
        error_paths(schema),
        ["fields[0].type", "fields[0].constraint", "fields[1].constraints.requird", "primaryKey"]
    );
}
