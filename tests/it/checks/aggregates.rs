//! Sums, means, deviations, counts and freshness.

use sluice_contract::report::Status;

use crate::support::engine::run_step;

#[track_caller]
fn passes(schema: &str, written: &str, batch: &str) -> bool {
    let check = run_step(schema, written, batch);
    assert_eq!(check.units, 1, "{written}: {:?}", check.reason);
    check.status == Status::Passed
}

#[test]
fn statistics_skip_nulls_and_meet_their_bounds() {
    for (written, expected) in [
        ("col_sum_eq: {value: 12", true),
        ("col_sum_gt: {value: 12", false),
        ("col_sum_gt: {value: 12, tol: 1", true),
        ("col_avg_ge: {value: 4", true),
        ("col_avg_lt: {value: 4", false),
        ("col_sd_eq: {value: 2", true),
        ("col_sd_le: {value: 1.9", false),
        ("col_sd_eq: {value: 2.3, tol: 0.2", true),
        ("col_sum_eq: {value: 10, tol: [5, 1]", false),
        ("col_sum_eq: {value: 2, when: a < 3", true),
    ] {
        assert_eq!(passes("{a: Int64}", &format!("{written}, columns: a}}"), "a\n2\n\n4\n6\n"), expected, "{written}");
    }
}

#[test]
fn a_sum_of_decimals_is_exact_and_one_with_nan_fails() {
    assert!(passes("{a: 'Decimal(5,2)'}", "col_sum_eq: {columns: a, value: 0.3}", "a\n0.1\n0.2\n"));
    assert!(!passes("{a: Float64}", "col_sum_ge: {columns: a, value: 0}", "a\n1\nNaN\n"));
    let check = run_step("{a: Int64}", "col_sum_lt: {columns: a, value: 0}", "a\n9223372036854775807\n1\n");
    assert_eq!(check.reason.as_deref(), Some("the sum is 9223372036854775808"));
}

#[test]
fn freshness_is_the_age_of_the_newest_value() {
    let fresh =
        |arguments: &str, batch| passes("{t: Datetime}", &format!("data_freshness: {{column: t, {arguments}}}"), batch);
    let batch = "t\n2026-03-31T06:00:00\n2026-01-01T00:00:00\n";
    assert!(fresh("max_age: 6 hours", batch));
    assert!(!fresh("max_age: 5h 59m", batch));
    assert!(!fresh("max_age: 6 hours, timezone: Europe/Paris", batch));
    assert!(fresh("max_age: 1 minute, reference_time: 2026-03-31T06:01:00", batch));
    assert!(!fresh("max_age: 6 hours", "t\n\n"));
}

#[test]
fn a_row_count_takes_a_lower_and_an_upper_tolerance() {
    assert!(passes("{a: Int64}", "row_count_match: {count: 1, tol: [0, 1]}", "a\n1\n2\n"));
    assert!(!passes("{a: Int64}", "row_count_match: {count: 3, tol: [0, 1]}", "a\n1\n2\n"));
}
