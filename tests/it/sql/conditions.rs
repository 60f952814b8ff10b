//! SQL conditions.

use super::{rows_failing, run_query};
use crate::support::command::Workdir;
use crate::support::engine::failing_rows;

#[test]
fn an_unknown_answer_follows_na_pass() {
    let (schema, batch) = ("{a: Float64, b: String}", "a,b\n1,x\n2000,x\n2000,EUR\n,x\nNaN,x\n");
    assert_eq!(rows_failing(schema, "a < 1000 OR b = 'EUR'", batch), [2, 4, 5]);
    assert_eq!(rows_failing(schema, "a > 0", batch), [4, 5]);
    assert_eq!(failing_rows(schema, "col_vals_expr: {expr: a < 1000, na_pass: true}", batch), [2, 3, 5]);
}

#[test]
fn conjointly_needs_every_condition() {
    let both = "conjointly: {exprs: [a > 0, a < b]}";
    assert_eq!(failing_rows("{a: Int64, b: Int64}", both, "a,b\n1,2\n0,2\n3,2\n"), [2, 3]);
}

#[test]
fn integers_do_not_wrap_around() {
    assert_eq!(rows_failing("{a: Int8, b: Int8}", "a + b > 0", "a,b\n100,100\n-100,-100\n"), [2]);
    assert_eq!(rows_failing("{a: UInt8, b: UInt8}", "a - b >= 0", "a,b\n2,1\n1,2\n"), [2]);
    assert_eq!(rows_failing("{a: Int64}", "a * 4 < 100", "a\n1\n4611686018427387904\n"), [2]);
    assert_eq!(rows_failing("{a: UInt64}", "a > 9223372036854775807", "a\n18446744073709551615\n1\n"), [2]);
    assert_eq!(rows_failing("{a: Int64}", "a / 2 = 1.5 AND a % 2 = 1", "a\n3\n2\n"), [2]);
}

#[test]
fn decimal_arithmetic_is_exact() {
    let schema = "{a: 'Decimal(10,2)', b: 'Decimal(10,2)', c: 'Decimal(12,4)'}";
    assert_eq!(rows_failing(schema, "a + b = 0.3", "a,b,c\n0.10,0.20,0\n0.10,0.21,0\n"), [2]);
    assert_eq!(rows_failing(schema, "a * b = c", "a,b,c\n1.05,1.05,1.1025\n1.05,1.05,1.10\n"), [2]);
    assert_eq!(rows_failing("{a: 'Decimal(10,2)', n: Int64}", "a * n <= 10.5", "a,n\n3.50,3\n3.51,3\n"), [2]);
    assert_eq!(rows_failing("{a: 'Decimal(10,2)'}", "a IN (0.1, 2)", "a\n0.10\n2\n0.11\n"), [3]);
}

#[test]
fn dates_work_with_text_intervals_and_the_current_time() {
    let (schema, batch) =
        ("{d: Date, t: Datetime}", "d,t\n2026-03-31,2026-03-31T11:00:00\n2026-04-02,2026-03-29T11:00:00\n");
    for condition in [
        "d <= '2026-03-31'",
        "d BETWEEN '2026-01-01' AND DATE '2026-04-01'",
        "d IN ('2026-03-31')",
        "t > '2026-03-30'",
        "d <= current_date",
        "t > now() - INTERVAL '1 day'",
        "d = CAST(t AS DATE)",
        "EXTRACT(month FROM d) = 3",
    ] {
        assert_eq!(rows_failing(schema, condition, batch), [2], "{condition}");
    }
}

#[test]
fn a_zoned_column_is_evaluated_in_its_own_time_zone() {
    let schema = "{t: \"Datetime('us', 'Asia/Tokyo')\", u: Datetime}";
    let batch = "t,u\n2026-03-31T00:30:00Z,2026-03-31T00:30:00\n2026-03-31T09:30:00Z,2026-03-31T00:30:00\n";
    for condition in ["EXTRACT(hour FROM t) = 9", "t < '2026-03-31 10:00:00'", "t = u"] {
        assert_eq!(rows_failing(schema, condition, batch), [2], "{condition}");
        let meeting = run_query(schema, &format!("SELECT count(*) FROM batch WHERE {condition}"), batch);
        assert_eq!(meeting.observed.as_deref(), Some("1"), "{condition}");
    }
    let two_zones = "{t: \"Datetime('us', 'Asia/Tokyo')\", u: \"Datetime('us', 'America/New_York')\"}";
    let batch = "t,u\n2026-03-31T00:30:00Z,2026-03-31T00:30:00Z\n";
    assert_eq!(
        rows_failing(two_zones, "t = u AND EXTRACT(hour FROM t) = 9 AND EXTRACT(hour FROM u) = 20", batch),
        [0; 0]
    );
}

#[test]
fn lists_text_and_odd_names_work_as_in_sql() {
    let (schema, batch) = ("{'p.a. rate': Int64, '^s$': String}", "p.a. rate,^s$\n1,Abc\n-2,xyz\n");
    for condition in [
        r#""p.a. rate" NOT IN (-2, 3)"#,
        r#""p.a. rate" IN (1, NULL)"#,
        r#""^s$" LIKE 'A%'"#,
        r#"lower(substr("^s$", "p.a. rate" * 1, 1)) = 'a'"#,
        r#"CASE WHEN "p.a. rate" > 0 THEN length("^s$") = 3 ELSE false END"#,
    ] {
        assert_eq!(rows_failing(schema, condition, batch), [2], "{condition}");
    }
    assert_eq!(rows_failing(schema, r#""p.a. rate" NOT IN (3, NULL)"#, batch), [1, 2]);
}

#[test]
fn a_quotient_is_exact() {
    let (schema, batch) = ("{a: Int64, p: 'Decimal(38, 18)'}", "a,p\n1,123456789012345678.000000000000000001\n");
    for condition in ["a / 49 * 49 = a", "p / 3 * 3 = p", "p * p / p = p", "CAST(a / 8 AS TEXT) = '0.125'"] {
        assert_eq!(rows_failing(schema, condition, batch), [0; 0], "{condition}");
    }
    let thirds =
        run_query("{a: Int64}", "SELECT sum(a / 3) = 1 AND avg(a) = sum(a) / count(a) FROM batch", "a\n1\n1\n1\n");
    assert_eq!(thirds.observed.as_deref(), Some("1"));
}

#[test]
fn a_column_of_nulls_alone_fits_every_operator() {
    for condition in ["x + 1 > 0", "x + 1 > DATE '2026-01-01'", "length(x) = 1", "x IN (1, 2)", "x LIKE 'a'", "NOT x"] {
        assert_eq!(rows_failing("{a: Int64, x: Null}", condition, "a,x\n1,\n"), [1], "{condition}");
        assert_eq!(
            rows_failing("{a: Int64, x: Null}", &format!("({condition}) IS NULL"), "a,x\n1,\n"),
            [0; 0],
            "{condition}"
        );
    }
}

#[test]
fn the_deepest_condition_fits_the_stack() {
    let contract =
        format!("name: deep\nschema: {{a: Int64}}\nsteps: [col_vals_expr: {{expr: '{}a > 0'}}]", "1 + ".repeat(495));
    let workdir = Workdir::with_files(&[("deep.yaml", &contract), ("a.csv", "a\n1\n-496\n")]);
    assert_eq!(workdir.run("validate deep.yaml a.csv --json").json()["rows"]["invalid"], 1);
}
