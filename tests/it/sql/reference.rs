//! Generated conditions, queries and transforms give what PostgreSQL gives.

use std::ops::Range;

use serde_json::{Value, json};
use sluice_contract::model::sql::bind::row_functions;
use sluice_contract::model::transform::Transform;
use sluice_contract::report::{CheckResult, Status};
use sluice_engine::input::{Label, Part};
use sluice_engine::transform::{self, Table};
use sluice_engine::{Control, Settings};

use super::generator::{Generator, Sql, expression_forms, forms, ndjson, query_forms, schema};
use super::grammar::{AGGREGATES, QUERIES, WINDOWS};
use super::postgres::{Answer, Postgres};
use crate::support::engine::{plan, row_numbers, settings, validate_with};

/// Returns the results of the `steps`, each of which has one check.
fn run(steps: Vec<Value>, batch: &[Value], settings: &Settings) -> Vec<CheckResult> {
    let contract = json!({"name": "generated", "schema": schema(&[]), "steps": steps}).to_string();
    let validation_result =
        validate_with(&plan(&contract), ndjson(batch).as_bytes(), Label::of_file_name(".ndjson"), settings);
    assert_eq!(
        (validation_result.findings.checks.len(), &validation_result.findings.read_errors[..]),
        (steps.len() + 1, &[][..])
    );
    validation_result.findings.checks[1..].to_vec()
}

/// An expression, with PostgreSQL's result for each row.
struct Case {
    sql: Sql,
    is_approximate: bool,
    answers: Vec<Answer>,
}

impl Case {
    /// Builds a condition that is true in the rows where Sluice's value equals PostgreSQL's.
    fn agreement(&self) -> String {
        let branch = |(row, answer): (u64, &Answer)| {
            Some(format!(" WHEN {row} THEN '{}'", answer.as_ref().ok()?.as_ref()?.replace('\'', "''")))
        };
        let wanted =
            format!("CASE k WHEN 0 THEN ''{} END", (1..).zip(&self.answers).filter_map(branch).collect::<String>());
        let own = &self.sql.sluice;
        if self.is_approximate {
            let error =
                format!("abs(CAST({own} AS FLOAT) - CAST({wanted} AS FLOAT)) / (1e-9 + abs(CAST({wanted} AS FLOAT)))");
            format!("coalesce({error} < 1e-12, ({own}) IS NULL AND {wanted} IS NULL)")
        } else {
            format!("CAST(({own}) AS TEXT) IS NOT DISTINCT FROM {wanted}")
        }
    }

    /// Describes the first row in which Sluice and PostgreSQL disagree. `error_rows` are the rows in which Sluice has
    /// an error, and `differing` are those in which it has no value or another one.
    fn difference(&self, error_rows: &[u64], differing: &[u64]) -> Option<String> {
        // PostgreSQL may raise an error before it evaluates the guard that discards it.
        let is_guarded = ["AND", "OR", "&", "|", "IN (", "CASE", "if", "coalesce"]
            .iter()
            .any(|guard| self.sql.sluice.contains(guard));
        let agrees = |(row, answer): &(u64, &Answer)| match answer {
            Ok(_) => !differing.contains(row),
            Err(message)
                if ["bigint out of range", "integer out of range", "smallint out of range"].contains(&&**message) =>
            {
                true
            }
            Err(_) => error_rows.contains(row) || is_guarded,
        };
        let (row, answer) = (1..).zip(&self.answers).find(|row| !agrees(row))?;
        let own = if error_rows.contains(&row) { "an error" } else { "another value" };
        Some(format!("{}\n  in row {row}, PostgreSQL has {answer:?}, and Sluice {own}", self.sql.sluice))
    }
}

/// Builds one case for each form, with its holes filled up to `depth` deep.
async fn cases(generator: &mut Generator, depth: u8, postgres: &mut Postgres) -> Vec<Case> {
    let mut cases = Vec::new();
    for (kind, form) in expression_forms() {
        let sql = generator.fill(&form, depth);
        cases.push(Case { answers: postgres.values(&sql.postgres).await, is_approximate: kind == "approximate", sql });
    }
    cases
}

async fn compare_conditions(seeds: Range<u64>) {
    let (mut postgres, mut differences) = (Postgres::start().await, Vec::new());
    for seed in seeds {
        let mut generator = Generator::new(seed);
        let batch = generator.rows();
        postgres.load(&batch).await;
        let cases = cases(&mut generator, (seed % 3) as u8, &mut postgres).await;
        let conditions =
            cases.iter().flat_map(|case| [format!("({}) IS NULL IS NOT NULL", case.sql.sluice), case.agreement()]);
        let results =
            run(conditions.map(|expr| json!({"col_vals_expr": {"expr": expr}})).collect(), &batch, &settings());
        for (case, results) in cases.iter().zip(results.chunks(2)) {
            assert!(results.iter().all(|result| result.status != Status::NotEvaluated), "{results:?}");
            let difference = case.difference(&row_numbers(&results[0].samples), &row_numbers(&results[1].samples));
            differences.extend(difference.map(|difference| format!("seed {seed}: {difference}")));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn is_same_number(result: &CheckResult, wanted: Option<&str>) -> bool {
    let number = |text: &str| text.replace("true", "1").replace("false", "0").parse::<f64>().unwrap();
    match (result.observed.as_deref().map(number), wanted.map(number)) {
        (Some(own), Some(wanted)) => (own - wanted).abs() <= 1e-7 * wanted.abs().max(1.0),
        (None, None) => result.reason.as_deref() == Some("the query gives no value"),
        _ => false,
    }
}

async fn compare_queries(seeds: Range<u64>, max_rows: usize) {
    const ROUNDS: usize = 6;
    let (mut postgres, mut differences) = (Postgres::start().await, Vec::new());
    let columns: Vec<_> = schema(&[]).as_object().unwrap().keys().cloned().collect();
    for seed in seeds {
        let mut generator = Generator::new(seed);
        generator.may_fail = false;
        let batch: Vec<_> = generator.rows().into_iter().take(max_rows).collect();
        postgres.load(&batch).await;
        let all_forms = std::iter::repeat_n(QUERIES, ROUNDS).flat_map(forms);
        let mut queries: Vec<_> = all_forms.map(|form| generator.fill(form, 1 + (seed % 2) as u8)).collect();
        let windowed = std::iter::repeat_n(
            "SELECT sum(v * k) FROM (SELECT k, {window} AS v FROM batch) w",
            forms(WINDOWS).count(),
        );
        queries.extend(windowed.map(|form| generator.fill(form, 1)));
        assert_eq!(query_forms().find(|form| !generator.used.contains(*form)), None);

        let step = |sql: &Sql| json!({"sql_query": {"query": sql.sluice, "columns_subset": columns, "ge": 0}});
        let results = run(queries.iter().map(step).collect(), &batch, &settings());
        let spilling = Settings { block_bytes: 600, key_bytes: 1, ..settings() };
        let in_pieces = run(queries.iter().map(step).collect(), &batch, &spilling);
        for ((sql, result), in_pieces) in queries.iter().zip(results).zip(in_pieces) {
            match postgres.result(&sql.postgres).await {
                Ok(wanted) if [&result, &in_pieces].iter().all(|result| is_same_number(result, wanted.as_deref())) => {}
                Err(message) if message.ends_with("out of range") => {}
                wanted => differences.push(format!(
                    "seed {seed}: {}\n  PostgreSQL has {wanted:?}, and Sluice {:?} or {:?}",
                    sql.sluice,
                    result.observed.or(result.reason),
                    in_pieces.observed.or(in_pieces.reason),
                )),
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// Compares every `stride`th form in a transform with a join, which only Polars can plan.
async fn compare_transforms(seeds: Range<u64>, stride: usize) {
    let (mut postgres, mut differences) = (Postgres::start().await, Vec::new());
    for seed in seeds {
        let mut generator = Generator::new(seed);
        generator.may_fail = false;
        let (batch, file) = (generator.rows(), tempfile::NamedTempFile::new().unwrap());
        postgres.load(&batch).await;
        std::fs::write(&file, ndjson(&batch)).unwrap();
        let source = plan(&json!({"name": "batch", "schema": schema(&[])}).to_string());
        let parts = [Part::file(file.path(), Label::of_file_name(".ndjson"))];
        let sources = [(
            "batch".to_owned(),
            transform::handed_on(&source, &parts, &settings(), &Control::default()).unwrap().unwrap(),
        )];
        let over = |sources: &[(String, Table)], query: &str| {
            let query = Transform::parse(query, &[("batch", "batch")]).map_err(|problem| problem.message)?;
            transform::run(&query, sources, &[], settings().as_of).map(|table| table.0)
        };
        let output = |query: &str| over(&sources, query);
        // A pipeline tries its transform on no rows before it reads any.
        let empty = [("batch".to_owned(), Table(sources[0].1.0.clear()))];
        let joined = "batch JOIN (SELECT k AS other FROM batch) AS o ON k = other";

        let cases = cases(&mut generator, 1, &mut postgres).await.into_iter().step_by(stride);
        let cases: Vec<_> = cases.filter(|case| case.answers.iter().all(Result::is_ok)).collect();
        assert!(!cases.is_empty());
        for case in cases {
            let selecting = format!("SELECT {} AS v FROM batch", case.sql.sluice);
            match over(&empty, &selecting) {
                // An interval with months cannot be a column.
                Err(cause) if selecting.contains("INTERVAL") && cause.contains("cannot be cast") => {}
                selected => assert_eq!(selected.map(|rows| rows.height()), Ok(0), "{selecting}"),
            }
            let agreeing =
                output(&format!("SELECT k FROM {joined} WHERE {}", case.agreement())).map(|rows| rows.height());
            if agreeing != Ok(batch.len()) {
                differences.push(format!("seed {seed}: {}\n  agrees in {agreeing:?} rows", case.sql.sluice));
            }
        }
        let grouped = "SELECT sum(v) FROM (SELECT {aggregate} AS v FROM batch GROUP BY {key}) AS g";
        let windowed = "SELECT sum(v * k) FROM (SELECT k, {window} AS v FROM batch) AS w";
        for form in [
            ("SELECT {aggregate} FROM batch WHERE {bool}", 20),
            (grouped, forms(AGGREGATES).count()),
            (windowed, forms(WINDOWS).count()),
        ]
        .into_iter()
        .flat_map(|(form, times)| std::iter::repeat_n(form, times))
        {
            let sql = generator.fill(form, 1);
            assert_eq!(over(&empty, &sql.sluice).map(|rows| rows.height()), Ok(1), "{}", sql.sluice);
            let own = output(&sql.sluice)
                .map(|table| sluice_engine::input::cell_text(table.columns()[0].as_materialized_series(), 0));
            let number = |text: &Option<String>| text.as_ref().map(|text| text.parse::<f64>().unwrap());
            match (own.as_ref().map(number), postgres.result(&sql.postgres).await.as_ref().map(number)) {
                (Ok(Some(own)), Ok(Some(wanted))) if (own - wanted).abs() <= 1e-6 * wanted.abs().max(1.0) => {}
                (Ok(None), Ok(None)) | (_, Err(_)) => {}
                (own, wanted) => differences
                    .push(format!("seed {seed}: {}\n  PostgreSQL has {wanted:?}, and Sluice {own:?}", sql.sluice)),
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn the_grammar_has_every_function_that_lint_accepts() {
    let forms: Vec<_> =
        expression_forms().into_iter().map(|(_, form)| form.split(" => ").next().unwrap().to_owned()).collect();
    // PostgreSQL has no partition to take a date from.
    for name in row_functions().into_iter().filter(|name| *name != "partition_date") {
        let call = regex::Regex::new(&format!(r"\b{name}\b")).unwrap();
        assert!(forms.iter().any(|form| call.is_match(form)), "{name}");
    }
}

#[tokio::test]
async fn each_form_of_an_expression_has_the_values_of_postgresql() {
    compare_conditions(1..2).await;
}

#[tokio::test]
async fn each_form_of_a_query_has_the_result_of_postgresql_however_it_is_cut_or_spilled() {
    compare_queries(0..1, usize::MAX).await;
}

#[tokio::test]
async fn each_form_of_a_query_has_the_result_of_postgresql_on_no_row_and_on_one() {
    compare_queries(11..12, 0).await;
    compare_queries(12..13, 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transform_has_the_values_of_postgresql() {
    compare_transforms(0..1, 8).await;
}

#[tokio::test]
#[ignore = "slow; `make test-all` runs it"]
async fn thousands_of_expressions_have_the_values_of_postgresql() {
    compare_conditions(2..11).await;
}

#[tokio::test]
#[ignore = "slow; `make test-all` runs it"]
async fn thousands_of_queries_have_the_result_of_postgresql() {
    compare_queries(1..11, usize::MAX).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow; `make test-all` runs it"]
async fn a_thousand_transforms_have_the_values_of_postgresql() {
    compare_transforms(1..3, 1).await;
}
