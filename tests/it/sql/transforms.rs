//! Transforms that mix what the binder knows with what only Polars does.

use sluice_contract::model::ColumnType;
use sluice_contract::model::transform::Transform;
use sluice_engine::input::{Label, Part, cell_text, column_type};
use sluice_engine::{Control, transform};

use crate::support::assert_contains;
use crate::support::engine::{plan, settings};

const SCHEMA: &str = "schema: {k: Int32, b: Int64, p: 'Decimal(10, 2)', s: String, d: Date}";
const BATCH: &str = "k,b,p,s,d\n1,2,1.05,ab,2026-01-31\n2,0,2.50,a.c,2026-03-01\n3,,,,\n";

/// Runs a transform on [`BATCH`], and describes each output column by its name, its type and its values.
fn output(query: &str, declared: &[(&str, &str)]) -> Result<Vec<String>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, BATCH).unwrap();
    let rows = transform::handed_on(
        &plan(SCHEMA),
        &[Part::file(file.path(), Label::Generic)],
        &settings(),
        &Control::default(),
    );
    let declared: Vec<_> =
        declared.iter().map(|(name, kind)| ((*name).to_owned(), ColumnType::named(kind).unwrap())).collect();
    let query = Transform::parse(query, &[("t", "t")]).unwrap();
    let table = transform::run(&query, &[("t".to_owned(), rows.unwrap().unwrap())], &declared, settings().as_of)?.0;
    let described = table.columns().iter().map(|column| column.as_materialized_series()).map(|column| {
        let cells: Vec<_> = (0..column.len()).map(|row| cell_text(column, row).unwrap_or("-".to_owned())).collect();
        format!("{} {}: {}", column.name(), column_type(column.dtype()), cells.join(" "))
    });
    Ok(described.collect())
}

#[test]
fn an_expression_has_its_value_in_every_clause_and_beside_polars_own_functions() {
    let mut differences = Vec::new();
    for (query, wanted) in [
        ("SELECT length(s) - 3 AS v FROM t", "v Int64: -1 0 -"),
        ("SELECT d - DATE '2026-01-01' AS v FROM t", "v Int64: 30 59 -"),
        ("SELECT p * p AS v FROM t", "v Decimal(precision=38, scale=4): 1.1025 6.2500 -"),
        ("SELECT POSITION('.' IN reverse(s || 'x')) - 3 AS v FROM t", "v Int64: -3 0 -"),
        ("SELECT k FROM t WHERE b IS DISTINCT FROM 2 AND k < 3", "k Int32: 2"),
        ("SELECT k FROM (SELECT * FROM t WHERE b <> 0) AS g WHERE k / b > 0", "k Int32: 1"),
        ("SELECT CASE WHEN b <> 0 THEN round(degrees(k / b)) END AS v FROM t", "v Float64: 29.0 - -"),
        ("SELECT l.k FROM t l JOIN t r ON l.d + 29 = r.d", "k Int32: 1"),
        ("SELECT l.k FROM t l, t r WHERE l.k = r.b AND l.k / r.b = 1", "k Int32: 2"),
        (
            "WITH c (v) AS (SELECT -k % 2 FROM t) SELECT v FROM c UNION ALL SELECT -7 % 4 AS v ORDER BY v",
            "v Int32: -3 -1 -1 0",
        ),
        ("SELECT sum(1) AS v FROM t GROUP BY -k % 2 HAVING count(*) - 2 < 0", "v Int32: 1"),
        ("SELECT k FROM t WHERE k NOT IN (SELECT b FROM t) OR k = 3", "k Int32: 3"),
        ("SELECT k FROM t QUALIFY avg(k) OVER (ORDER BY k) = 1.5", "k Int32: 2"),
        ("SELECT k FROM t ORDER BY -k % 2, k DESC", "k Int32: 3 1 2"),
        ("SELECT coalesce(k, 'none') AS v FROM t", "v String: 1 2 3"),
        ("SELECT k FROM t WHERE abs(DATE '2026-03-02' - d) > INTERVAL '3 days'", "k Int32: 1"),
        ("SELECT round(avg(k)) AS v FROM t WHERE k > 1", "v Float64: 3.0"),
        ("SELECT round(avg(k) OVER (ORDER BY k DESC)) AS v FROM t", "v Float64: 2.0 3.0 3.0"),
        ("SELECT k FROM (SELECT k, k * 0.1 AS x FROM t) AS g WHERE x + 0.1 = 0.3", "k Int32: 2"),
        ("SELECT sum(k) / sum(b) AS v FROM t GROUP BY s HAVING sum(b) <> 0", "v Float64: 0.5"),
        ("SELECT k + sum(b) AS v FROM t GROUP BY k HAVING v > 2", "v Int64: 3"),
        ("SELECT count(*) AS v FROM t GROUP BY k > 1 ORDER BY count(*) DESC", "v UInt32: 2 1"),
        ("SELECT v FROM (SELECT b, k / b AS v FROM t) AS g WHERE b <> 0", "v Float64: 0.5"),
        ("SELECT l.k FROM t l JOIN t r ON l.d + INTERVAL '29 days' = r.d", "k Int32: 1"),
        ("SELECT l.k FROM t l JOIN t r ON l.k * 1.25 = r.p", "k Int32: 2"),
        ("SELECT k FROM t WHERE d + INTERVAL '29 days' IN (SELECT d FROM t)", "k Int32: 1"),
        ("SELECT reverse(CAST(-7 % 3 AS TEXT)) || 'a''''b' AS v FROM t LIMIT 1", "v String: 1-a''b"),
        ("SELECT CASE WHEN k > 1 THEN s END FROM t", "s String: - a.c -"),
        ("SELECT sum(CASE WHEN k > 1 THEN b ELSE 0 END) FROM t", "b Int64: 0"),
        (
            "SELECT EXTRACT(day FROM gap) AS v FROM (SELECT d - TIMESTAMP '2026-01-01 12:00' AS gap FROM t) AS g",
            "v Int64: 29 58 -",
        ),
        ("SELECT count(*) OVER (PARTITION BY k) FROM t", "len UInt32: 1 1 1"),
        ("SELECT concat('x', s) FROM t", "literal String: xab xa.c x"),
        ("SELECT current_date - 1 AS v FROM t", "v Date: 2026-03-30 2026-03-30 2026-03-30"),
    ] {
        differences.extend(Some((query, output(query, &[]))).filter(|(_, got)| *got != Ok(vec![wanted.to_owned()])));
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

#[test]
fn a_computed_column_keeps_the_name_and_the_type_that_its_target_was_written_for() {
    let query = "SELECT upper(s), 1 + k, p * p AS square, d + INTERVAL '1 month' AS later, EXTRACT(year FROM d) AS year FROM t LIMIT 1";
    let declared = [("square", "Decimal(38, 2)"), ("later", "Date"), ("year", "Int32")];
    let wanted = [
        "s String: AB",
        "literal Int32: 2",
        "square Decimal(precision=38, scale=2): 1.10",
        "later Date: 2026-02-28",
        "year Int32: 2026",
    ];
    assert_eq!(output(query, &declared).unwrap(), wanted);
    assert_contains(
        &output("SELECT length(s) - 3 AS v FROM t", &[("v", "UInt32")]).unwrap_err(),
        "`v` is out of the range",
    );
}

#[test]
fn an_error_fails_the_transform() {
    for query in [
        "SELECT k / b AS v FROM t",
        "SELECT k FROM t WHERE k % b IN (SELECT k FROM t)",
        "SELECT coalesce(sin(k / b), 0) AS v FROM t",
        "SELECT k FROM t WHERE k % b = 1",
        "SELECT sum(k / b) AS v FROM t GROUP BY s",
    ] {
        assert_contains(&output(query, &[]).unwrap_err(), "a division by zero");
    }
}

#[test]
fn what_polars_would_get_wrong_is_refused() {
    for (query, cause) in [
        (
            "WITH o AS (SELECT * FROM t) SELECT k FROM t WHERE k IN (SELECT k FROM o WHERE o.k <> t.k)",
            "enclosing query",
        ),
        ("SELECT sum(sum(k)) OVER () FROM t GROUP BY s", "a window over groups"),
        (
            "SELECT 1 FROM (SELECT d - d AS days FROM t) AS g WHERE days < INTERVAL '3 days'",
            "mixes integer and interval",
        ),
    ] {
        assert_contains(&output(query, &[]).unwrap_err(), cause);
    }
}
