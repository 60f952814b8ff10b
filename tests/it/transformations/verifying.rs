//! Each type of violation, with one transformation that has it and one that does not.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sluice_contract::verify::{Options, Verification, verify};

use crate::support::command::Workdir;
use crate::support::engine::parse_contract;
use crate::support::server::Server;
use crate::support::{assert_contains, project_file};

/// Builds a contract with further keys for the input `a`, for the output, and for the top level.
fn contract([of_input, of_output, rest]: [&str; 3]) -> String {
    format!(
        "id: job
version: '1.0'
inputs:
  - {{name: a, location: raw/a, {of_input} schema: {{fields: [
      {{name: k, type: long, required: true}}, {{name: n, type: integer}}, {{name: d, type: 'decimal(10,2)', required: true}},
      {{name: s, type: string, required: true}}, {{name: mail, type: string, sensitivityTags: [pii]}}]}}}}
  - {{name: b, location: raw/b, schema: {{fields: [{{name: k, type: long, required: true}}, {{name: t, type: string, required: true}}]}}}}
outputs:
  - {{name: out, location: gold/out, {of_output} schema: {{fields: [{{name: k, type: long, required: true}}, {{name: s, type: string}}]}}}}
{rest}"
    )
}

fn run_verify(contract: &str, text: &str, options: Options) -> Verification {
    verify(&parse_contract(contract), text, options, (sluice::clock::now(), "test")).unwrap()
}

fn violation_types(verification: &Verification) -> BTreeSet<String> {
    assert!(verification.findings.violations.iter().all(|violation| !violation.remediation.is_empty()));
    verification.findings.violations.iter().map(|violation| violation.kind.to_string()).collect()
}

fn event(input: Value, output: Value) -> String {
    let dataset = |name: &str, facets: Value| json!({"namespace": "s3a://lake", "name": name, "facets": facets});
    let job = json!({"facets": {"sql": {"query": "SELECT k, s FROM raw.a"}}});
    json!({"eventType": "COMPLETE", "run": {"runId": "1"}, "job": job, "inputs": [dataset("raw/a", input)], "outputs": [dataset("/gold/out", output)]}).to_string()
}

fn schema(fields: &str) -> Value {
    let fields =
        fields.split(' ').map(|field| json!({"name": field.split(':').next(), "type": field.split(':').nth(1)}));
    json!({"schema": {"fields": fields.collect::<Vec<_>>()}})
}

#[test]
fn each_type_has_a_failing_and_a_passing_case() {
    const ONLY_A: &str = "derivedFrom: [a],";
    let insert = |query: &str| format!("INSERT INTO gold.out {query}");
    let (plain, join) =
        (insert("SELECT k, s FROM raw.a"), |on: &str| insert(&format!("SELECT a.k, s FROM raw.a {on}")));
    let merge = |on: &str| {
        format!("MERGE INTO gold.out o USING raw.a a ON {on} WHEN NOT MATCHED THEN INSERT (k, s) VALUES (a.k, a.s)")
    };
    let create = |how: &str| format!("CREATE TABLE gold.out {how} AS SELECT k, s FROM raw.a");
    let of_input = |fields: &str| event(schema(fields), json!({}));
    let in_catalog = |name: &str| json!({"catalog": {"framework": name}});
    let (none, hive) = (["", ONLY_A, ""], "catalog: {required: true, technology: hive},");
    let output = |keys: &str| format!("{ONLY_A} {keys}");
    let (in_hive, as_orc, overwritten) = (output(hive), output("format: orc,"), output("saveMode: overwrite,"));
    let appended = output("saveMode: append,");
    let sound = "k:bigint d:decimal(10,2) s:varchar";
    let cases: Vec<(&str, [&str; 3], String, String)> = vec![
        ("UNVERIFIABLE_WRITE", none, format!("DROP TABLE raw.b; {plain}"), format!("SET x = 1; {plain}")),
        (
            "UNVERIFIABLE_WRITE",
            none,
            insert("SELECT udf(k) AS k FROM raw.a"),
            insert("SELECT coalesce(CAST(udf(k) AS BIGINT), 0) AS k FROM raw.a"),
        ),
        ("UNVERIFIABLE_WRITE", none, insert("SELECT s, k FROM raw.a"), insert("(s, k) SELECT s, k FROM raw.a")),
        ("OUTPUT_SAVE_MODE_MISMATCH", ["", &appended, ""], format!("TRUNCATE TABLE gold.out; {plain}"), plain.clone()),
        ("OUTPUT_SAVE_MODE_MISMATCH", ["", &appended, ""], format!("{plain}; DELETE FROM gold.out"), plain.clone()),
        (
            "OUTPUT_SAVE_MODE_MISMATCH",
            ["", &overwritten, ""],
            plain.clone(),
            format!("TRUNCATE TABLE gold.out; {plain}"),
        ),
        ("UNVERIFIABLE_WRITE", none, of_input(sound).replace("COMPLETE", "START"), of_input(sound)),
        (
            "MISSING_INPUT",
            ["", "", ""],
            format!("WITH unused AS (SELECT * FROM raw.b) {plain}"),
            format!("{plain} WHERE k IN (SELECT k FROM raw.b)"),
        ),
        (
            "UNDECLARED_INPUT",
            none,
            format!("{plain} WHERE EXISTS (SELECT 1 FROM raw.b)"),
            format!("USE raw; {}", insert("SELECT k, s FROM a")),
        ),
        (
            "INPUT_FORMAT_MISMATCH",
            ["format: csv,", ONLY_A, ""],
            insert("SELECT k FROM parquet.`/x/raw/a`"),
            insert("SELECT k FROM read_csv('file:///x/raw/a')"),
        ),
        ("MISSING_INPUT_FIELD", none, of_input("k:long s:string"), of_input(sound)),
        (
            "INPUT_FIELD_TYPE_MISMATCH",
            none,
            of_input(&format!("{sound} n:bigint")),
            of_input(&format!("{sound} n:int")),
        ),
        ("UNDECLARED_INPUT_COLUMN", none, format!("{plain} WHERE typo > 0"), format!("{plain} WHERE N > 0")),
        (
            "MISSING_INPUT_CATALOG_REGISTRATION",
            [hive, ONLY_A, ""],
            insert("SELECT k FROM delta.`/raw/a`"),
            plain.clone(),
        ),
        (
            "INPUT_CATALOG_MISMATCH",
            [hive, ONLY_A, ""],
            event(in_catalog("glue"), json!({})),
            event(in_catalog("Hive"), json!({})),
        ),
        (
            "MISSING_OUTPUT",
            none,
            "SELECT k, s FROM raw.a".to_owned(),
            format!("CREATE TEMPORARY VIEW v AS SELECT * FROM raw.a; {}", insert("SELECT k FROM v")),
        ),
        (
            "OUTPUT_LOCATION_MISMATCH",
            none,
            plain.replace("gold.out", "old.out"),
            plain.replace("gold.out", "Lake.GOLD.out"),
        ),
        ("OUTPUT_FORMAT_MISMATCH", ["", &as_orc, ""], create("USING parquet"), create("STORED AS ORC")),
        (
            "OUTPUT_SAVE_MODE_MISMATCH",
            ["", &overwritten, ""],
            plain.clone(),
            create("").replace("CREATE", "CREATE OR REPLACE"),
        ),
        ("MISSING_OUTPUT_FIELD", none, insert("(s) SELECT s FROM raw.a"), insert("SELECT k + 1 FROM raw.a")),
        (
            "OUTPUT_FIELD_TYPE_MISMATCH",
            none,
            insert("SELECT max(d) AS k FROM raw.a GROUP BY s"),
            insert("SELECT count(n) AS k FROM raw.a"),
        ),
        (
            "OUTPUT_FIELD_NULLABILITY_MISMATCH",
            ["", "", ""],
            join("RIGHT JOIN raw.b ON a.k = b.k"),
            join("LEFT JOIN raw.b ON a.k = b.k"),
        ),
        (
            "OUTPUT_FIELD_SENSITIVITY_MISMATCH",
            none,
            insert("SELECT k, upper(m) AS s FROM (SELECT k, mail AS m FROM raw.a) x"),
            format!("{plain} WHERE mail <> ''"),
        ),
        (
            "UNDECLARED_OUTPUT_COLUMN",
            none,
            insert("SELECT k, s, n FROM raw.a"),
            insert("SELECT * EXCEPT (n, d, mail) FROM raw.a"),
        ),
        (
            "MISSING_OUTPUT_CATALOG_REGISTRATION",
            ["", &in_hive, ""],
            "INSERT OVERWRITE DIRECTORY '/gold/out' SELECT k FROM raw.a".to_owned(),
            plain.clone(),
        ),
        (
            "OUTPUT_CATALOG_MISMATCH",
            ["", &in_hive, ""],
            event(json!({}), in_catalog("glue")),
            event(json!({}), in_catalog("hive")),
        ),
        (
            "RULE_MERGE_CONDITION_VIOLATION",
            ["", ONLY_A, "rules: [{type: merge_condition, columns: [k]}]"],
            merge("o.k = a.k OR o.s = a.s"),
            merge("(a.k = o.k) AND o.s > ''"),
        ),
        (
            "RULE_MERGE_CONDITION_VIOLATION",
            ["", ONLY_A, "rules: [{type: merge_condition, columns: [k]}]"],
            merge("o.k = o.k AND a.k = 1"),
            plain.clone(),
        ),
        (
            "RULE_UNCONDITIONAL_DELETE",
            ["", ONLY_A, "rules: [{type: forbid_unconditional_delete}]"],
            "DELETE FROM gold.out WHERE 1 = 1".to_owned(),
            "DELETE FROM gold.out WHERE k = 1".to_owned(),
        ),
        (
            "RULE_UNVERIFIABLE_DML",
            ["", ONLY_A, "rules: [{type: forbid_unconditional_delete}]"],
            event(json!({}), json!({"lifecycleStateChange": {"lifecycleStateChange": "TRUNCATE"}}))
                .replace("sql", "other"),
            of_input(sound),
        ),
        (
            "RULE_DISALLOWED_UPDATE_COLUMN",
            ["", ONLY_A, "rules: [{type: allowed_update_columns, columns: [s]}]"],
            "UPDATE gold.out SET k = k + 1".to_owned(),
            "UPDATE gold.out SET S = 'x'".to_owned(),
        ),
        (
            "RULE_REQUIRED_GROUP_BY_VIOLATION",
            ["", ONLY_A, "rules: [{type: required_group_by, columns: [s]}]"],
            insert("SELECT count(*) AS k FROM raw.a GROUP BY upper(s)"),
            insert("SELECT sum(k) AS k, s FROM raw.a GROUP BY 2"),
        ),
        (
            "RULE_CROSS_JOIN_VIOLATION",
            ["", "", "rules: [{type: forbid_cross_join}]"],
            join("JOIN raw.b ON 1 = 1"),
            join("JOIN raw.b ON a.k < b.k"),
        ),
        (
            "RULE_CROSS_JOIN_VIOLATION",
            ["", "", "rules: [{type: forbid_cross_join}]"],
            join(", raw.b"),
            join("NATURAL JOIN raw.b"),
        ),
        (
            "RULE_REQUIRED_JOIN_COLUMNS_VIOLATION",
            ["", "", "rules: [{type: required_join_columns, columns: [k]}]"],
            join("JOIN raw.b ON s = t"),
            join("JOIN raw.b USING (k)"),
        ),
        (
            "RULE_REQUIRED_FILTER_COLUMNS_VIOLATION",
            ["", ONLY_A, "rules: [{type: required_filter_columns, columns: [n]}]"],
            format!("{plain} WHERE k > 0"),
            format!("{plain} WHERE abs(n) > 0"),
        ),
    ];
    let (options, mut seen) = (Options { reject_undeclared_fields: true, ..Options::default() }, BTreeSet::new());
    let mut assert_cases = |kind: &str, [failing, passing]: [(&str, &str); 2], options: &Options| {
        let [failing, passing] =
            [failing, passing].map(|(contract, text)| (text, run_verify(contract, text, options.clone())));
        assert_eq!(
            (violation_types(&failing.1), failing.1.verdict.to_string()),
            ([kind.to_owned()].into(), "failed".to_owned()),
            "{failing:#?}"
        );
        assert_eq!(passing.1.verdict.to_string(), "passed", "{passing:#?}");
        seen.insert(kind.to_owned());
    };
    for (kind, keys, failing, passing) in &cases {
        assert_cases(kind, [(&contract(*keys), failing), (&contract(*keys), passing)], &options);
    }
    let (usual, strict) = (contract(none), Options { strict: true, ..Options::default() });
    let (partitioned, custom) = (
        usual.replace("s, type: string}", "s, type: string, partitioned: true}"),
        contract(["", ONLY_A, "rules: [{type: own}]\ncustomRuleTypes: {own: a.B}"]),
    );
    assert_cases(
        "OUTPUT_PARTITIONING_MISMATCH",
        [(&partitioned, &create("")), (&partitioned, &insert("PARTITION (s = 'x') SELECT k FROM raw.a"))],
        &options,
    );
    assert_cases(
        "ROLE_CONSISTENCY_VIOLATION",
        [(&contract(["type: CONTROL,", ONLY_A, ""]), &plain), (&usual, &plain)],
        &strict,
    );
    assert_cases(
        "UNSUPPORTED_CONTRACT_FEATURE",
        [(&custom, &plain), (&contract(["", ONLY_A, "rules: [{type: compatibility}]"]), &plain)],
        &options,
    );
    assert_cases(
        "UNSUPPORTED_CONTRACT_FEATURE",
        [(&contract(["", &as_orc, ""]), &plain), (&contract(["", &as_orc, ""]), &create("USING orc"))],
        &strict,
    );
    let native = "name: job\ndatasets: {raw.a: {schema: {k: Int64, s: String}}, gold.out: {direction: target, schema: {k: Int64, s: String}}}";
    assert_cases("INVALID_CONTRACT", [(&native.replace("target", "source"), &plain), (native, &plain)], &options);
    let all = json!(sluice::app::openapi::document())["components"]["schemas"]["ViolationType"]["enum"].clone();
    assert_eq!(seen, serde_json::from_value(all).unwrap());
}

#[test]
fn what_could_hide_a_breach_fails_closed() {
    let contract = contract(["", "derivedFrom: [a],", "rules: [{type: allowed_update_columns, columns: [k]}]"]);
    let found = |sql: &str| run_verify(&contract, sql, Options::default());
    for value in ["to_json(p)", "CAST(COLUMNS('m.*') AS STRING)", "upper(IDENTIFIER('mail'))", "upper($5)"] {
        let sql = format!("INSERT INTO gold.out SELECT k, {value} AS s FROM raw.a p");
        assert_eq!(violation_types(&found(&sql)), ["OUTPUT_FIELD_SENSITIVITY_MISMATCH".to_owned()].into(), "{value}");
    }
    for columns in ["k, n", "n, k", "k, n, s"] {
        let sql = format!("INSERT INTO gold.out SELECT {columns} FROM raw.a");
        assert_eq!(violation_types(&found(&sql)), ["UNVERIFIABLE_WRITE".to_owned()].into(), "{columns}");
    }
    let merge = found("MERGE INTO gold.out o USING raw.a a ON o.k = a.k WHEN MATCHED THEN UPDATE SET s = a.s");
    assert!(violation_types(&merge).contains("RULE_DISALLOWED_UPDATE_COLUMN"));
    let misspelt = contract.replace("allowed_update_columns", "allowed_update_colums");
    let found = run_verify(&misspelt, "UPDATE gold.out SET k = 1 WHERE k = 2", Options::default());
    assert!(violation_types(&found).contains("UNSUPPORTED_CONTRACT_FEATURE"));
    assert_contains(&json!(found)["violations"].to_string(), "did you mean allowed_update_columns?");
}

#[test]
fn changing_rows_in_place_meets_a_save_mode_only_if_the_contract_expects_it() {
    let merge = |clause: &str| format!("MERGE INTO gold.out o USING raw.a a ON o.k = a.k WHEN {clause}");
    let found = |rules: &str, sql: &str| {
        violation_types(&run_verify(
            &contract(["", "derivedFrom: [a], saveMode: append,", rules]),
            sql,
            Options::default(),
        ))
    };
    for (sql, rule) in [
        (merge("MATCHED THEN DELETE"), "merge_condition, columns: [k]"),
        (merge("MATCHED THEN UPDATE SET s = a.s"), "merge_condition, columns: [k]"),
        ("UPDATE gold.out SET s = 'x'".to_owned(), "allowed_update_columns, columns: [s]"),
        ("DELETE FROM gold.out WHERE k > 0".to_owned(), "forbid_unconditional_delete"),
    ] {
        for rules in ["", "rules: [{type: forbid_cross_join}]"] {
            assert_eq!(found(rules, &sql), ["OUTPUT_SAVE_MODE_MISMATCH".to_owned()].into(), "{sql}");
        }
        assert_eq!(found(&format!("rules: [{{type: {rule}}}]"), &sql), [].into(), "{sql}");
    }
    assert_eq!(found("", &merge("NOT MATCHED THEN INSERT (k) VALUES (a.k)")), [].into());
}

#[test]
fn nested_fields_pass_only_as_a_copy_of_what_an_input_promises() {
    let (city, unproved) = ("{name: city, type: string, required: true}", Some("UNVERIFIABLE_WRITE"));
    let [secret_city, secret_zip] =
        ["city", "zip"].map(|name| format!("{{name: {name}, type: string, sensitivityTags: [pii]}}"));
    let both = format!("{secret_city}, {secret_zip}");
    let cases = [
        (city, city, "home", None),
        (city, "{name: CITY, type: string}", "home", None),
        (city, city, "NULL", None),
        (&both, &both, "home", None),
        (city, "{name: city, type: long}", "home", unproved),
        (city, "{name: zip, type: string}", "home", unproved),
        ("{name: city, type: string, nullable: false}", city, "home", unproved),
        ("{name: city, type: string, required: true, nullable: true}", city, "home", unproved),
        (city, city, "coalesce(home, udf(1))", unproved),
        (&both, &secret_city, "home", Some("OUTPUT_FIELD_SENSITIVITY_MISMATCH")),
    ];
    for ((given, wanted, value, expected), kind) in cases.iter().flat_map(|case| [(case, "struct"), (case, "array")]) {
        let side = |table: &str, column: &str, fields: &str| {
            format!(
                "[{{name: {table}, location: {table}, schema: {{fields: [{{name: {column}, type: {kind}, properties: [{fields}]}}]}}}}]"
            )
        };
        let contract = format!(
            "id: job\nversion: '1.0'\ninputs: {}\noutputs: {}",
            side("a", "home", given),
            side("b", "place", wanted)
        );
        let found = run_verify(&contract, &format!("INSERT INTO b SELECT {value} AS place FROM a"), Options::default());
        assert_eq!(
            violation_types(&found),
            expected.iter().map(|name| (*name).to_owned()).collect(),
            "{contract}\n{found:#?}"
        );
    }
}

#[test]
fn the_nested_fields_of_a_definition_are_checked() {
    let schema = "{fields: [{name: home, type: struct, properties: [{name: city, type: string}]}]}";
    let [input, output] = ["a", "b"].map(|table| format!("[{{name: {table}, location: {table}, schema: {schema}}}]"));
    let contract = format!("id: job\nversion: '1.0'\ninputs: {input}\noutputs: {output}");
    let found = |kind: &str| {
        let sql = format!("CREATE TABLE b (home {kind}); INSERT INTO b SELECT home FROM a");
        violation_types(&run_verify(&contract, &sql, Options::default())).into_iter().collect::<String>()
    };
    assert_eq!(
        ["STRUCT<zip INT>", "STRUCT<city INT>", "STRUCT<city: STRING>"].map(found),
        ["UNVERIFIABLE_WRITE", "OUTPUT_FIELD_TYPE_MISMATCH", ""]
    );
}

#[test]
fn types_and_nulls_are_derived_as_spark_would() {
    let cases = [
        ("k + n FROM raw.a", "long?"),
        ("n * 2 FROM raw.a WHERE n > 0", "integer"),
        ("k / 2 FROM raw.a", "double"),
        ("d / k FROM raw.a", "decimal(31,23)?"),
        ("d * 100 FROM raw.a", "decimal(14,2)"),
        ("d + 0.125 FROM raw.a", "decimal(12,3)"),
        ("d * 1e0 FROM raw.a", "double"),
        ("round(d, 1) FROM raw.a", "decimal(10,1)"),
        ("sum(d) FROM raw.a", "decimal(20,2)?"),
        ("sum(n) FROM raw.a GROUP BY k", "long?"),
        ("avg(d) FROM raw.a GROUP BY k", "decimal(14,6)"),
        ("max(k) FILTER (WHERE n > 0) FROM raw.a GROUP BY s", "long?"),
        ("s FROM raw.a GROUP BY ROLLUP (s)", "string?"),
        ("coalesce(s, 'all') FROM raw.a GROUP BY ROLLUP (s)", "string"),
        ("coalesce(s, 'all') FROM raw.a GROUP BY ROLLUP (coalesce(s, 'all'))", "string??"),
        ("n IS NULL AS x FROM raw.a GROUP BY CUBE (x)", "boolean??"),
        ("sum(k) OVER (ORDER BY n) FROM raw.a", "long"),
        ("lag(k) OVER (ORDER BY n) FROM raw.a", "long?"),
        ("coalesce(n, k) FROM raw.a", "long"),
        ("CASE WHEN n > 0 THEN 1 END FROM raw.a", "integer?"),
        ("CASE n WHEN 0 THEN 1 ELSE k END FROM raw.a", "long"),
        ("TRY_CAST(s AS INT) FROM raw.a", "integer?"),
        ("length(s || mail) FROM raw.a", "integer?"),
        ("n FROM raw.a WHERE n > 0 OR k > 0", "integer?"),
        ("n IS NULL FROM raw.a", "boolean"),
        ("(SELECT max(k) FROM raw.b WHERE b.k = a.k) FROM raw.a", "long?"),
        ("k FROM raw.a FULL JOIN raw.b USING (k)", "long"),
        ("t FROM raw.a LEFT JOIN raw.b ON t > ''", "string?"),
        ("k FROM raw.b UNION SELECT n FROM raw.a", "long?"),
        ("date_add(current_date, 1)", "date"),
        ("x.y FROM (SELECT 1, 'a') x (z, y)", "string"),
    ];
    for (query, expected) in cases {
        let found = run_verify(
            &contract([""; 3]),
            &format!("SELECT {query}"),
            Options { dataset: Some("out".to_owned()), ..Options::default() },
        );
        let column = &found.findings.outputs[0].columns[0];
        assert_eq!(
            format!(
                "{}{}",
                column.kind.as_deref().unwrap_or("unknown"),
                column.nullable.map_or("??", |nullable| if nullable { "?" } else { "" })
            ),
            expected,
            "{query}"
        );
    }
}

#[tokio::test]
async fn the_command_line_and_the_server_agree_and_the_server_keeps_the_record() {
    let [contract, sql, event] =
        ["payments.yaml", "totals.sql", "event.json"].map(|file| project_file(&format!("examples/verify/{file}")));
    let (server, workdir) = (Server::start(&[]).await, Workdir::with_files(&[("contract.yaml", &contract)]));
    server.post("/v1/contracts", contract).await.expect(201);
    let (route, uncast) = (
        "/v1/contracts/payments_daily/verifications",
        sql.replace("CAST(sum(p.amount) AS DECIMAL(18, 2))", "sum(p.amount)"),
    );
    let chain = format!("INSERT INTO gold.totals SELECT {}1", "1+".repeat(30_000));
    for (text, status) in [
        (format!("\u{feff}{}", sql.replace('\n', "\r\n")), 0),
        (event, 0),
        (chain, 1),
        ("{{ ref('x') }}".to_owned(), 1),
        (uncast.clone(), 1),
    ] {
        workdir.write("job", &text);
        let (offline, stored) =
            (workdir.run("verify contract.yaml job --json"), server.post(route, text).await.expect(201));
        assert_eq!(
            (offline.status, &offline.json()["violations"]),
            (status, &stored.json["violations"]),
            "{}",
            offline.stdout
        );
        assert_eq!(server.get(&stored.location()).await.json, stored.json);
    }
    assert_contains(
        &workdir.run("verify contract.yaml job").stdout,
        "is decimal(28,2), and the contract says decimal(18,2)\n  help: write CAST",
    );
    server.post(&format!("{route}?enforce=true"), uncast).await.problem(422);
    assert_eq!(crate::support::requests::list_items(&server, "/v1/audit?kind=verification").await.len(), 6);
}
