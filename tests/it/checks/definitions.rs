//! A contract's own checks, under `define`.

use crate::support::assert_contains;
use crate::support::engine::{lint, row_numbers, validate};

const DEFINE: &str = "\
schema: {bid: Float64, ask: Float64, venue: String}
define:
  within_spread:
    parameters: {of: null, most: 1}
    expr: abs({column} - {of}) <= {most}
    description: '{column} is within {most} of {of}'
    message: '{column} is off the market'
  traded_on:
    parameters: [venues]
    expr: venue IN ({venues})
steps:
";
const BATCH: &str = "bid,ask,venue\n1,1.5,X\n1,3,Y\n1,,X\n";

#[test]
fn a_definition_is_used_like_a_built_in() {
    let steps = "  - within_spread: {columns: ask, of: {column: bid}}\n  - within_spread: {columns: ask, of: 2, most: 5, na_pass: true}";
    let validation_result = validate(&format!("{DEFINE}{steps}"), BATCH);
    let [_, first, second] = &validation_result.findings.checks[..] else { panic!("{validation_result:#?}") };
    assert_eq!(
        (first.method.as_str(), first.column.as_deref(), row_numbers(&first.samples)),
        ("within_spread", Some("ask"), vec![2, 3])
    );
    assert_eq!(
        (first.description.as_str(), first.reason.as_deref()),
        ("ask is within 1 of bid", Some("ask is off the market"))
    );
    assert_eq!((second.failed, second.reason.as_deref()), (0, None));
}

#[test]
fn an_argument_cannot_inject_sql() {
    let failing = |venues: &str| {
        row_numbers(
            &validate(&format!("{DEFINE}  - traded_on: {{venues: {venues}}}"), BATCH).findings.checks[1].samples,
        )
    };
    assert_eq!(failing("[X, Z]"), [2]);
    assert_eq!(failing("\"X') OR (TRUE) OR venue IN ('Y\""), [1, 2, 3]);
}

#[test]
fn lint_knows_definitions_and_their_arguments() {
    for (rest, message) in [
        (format!("{DEFINE}  - traded_on: {{}}"), "venues"),
        (format!("{DEFINE}  - traded_on: {{venues: X, venue: Y}}"), "has no argument `venue`"),
        ("define: {mine: {expr: 'a > {limit}'}}".to_owned(), "`{limit}` is not a parameter"),
        ("define: {mine: {expr: \"a IN (SELECT 1 FROM read_csv('f'))\"}}".to_owned(), "subquery"),
    ] {
        assert_contains(&lint(&format!("name: t\n{rest}")).errors[0].message, message);
    }
    let replaced = lint("name: t\ndefine: {col_vals_gt: {expr: 'a > 1'}}\nsteps: [col_vals_gt: {}]");
    assert!(replaced.errors.is_empty());
    assert_contains(&replaced.warnings[0].message, "replaces the built-in method");
}
