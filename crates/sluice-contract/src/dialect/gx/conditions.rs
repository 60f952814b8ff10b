//! Translates `row_condition`, in each of its forms, to SQL.

use std::sync::LazyLock;

use regex::Regex;

use super::expectation::{value_sql, values_sql};
use super::pandas_query::{self, NullRows};
use crate::dialect::shared::arguments::{
    Arguments, Translated, invalid, literal_in, literals_in, required, unsupported,
};
use crate::dialect::shared::queries::is_listed;
use crate::model::Literal;
use crate::model::document::node::Node;
use crate::model::sql::quoted_name;

pub fn row_condition(arguments: &Arguments) -> Translated<Option<String>> {
    let parser = arguments.optional_text("condition_parser")?;
    let Some(condition) = arguments.get("row_condition") else { return Ok(None) };
    if !condition.entries().is_empty() {
        return of_object(condition, parser).map(Some);
    }
    match literal_in("row_condition", condition)?.text.trim() {
        "" => Ok(None),
        text if parser.is_some_and(|parser| parser.starts_with("great_expectations")) => of_legacy_text(text).map(Some),
        text => of_engine_text(text, parser).map(Some),
    }
}

fn of_object(condition: &Node, parser: Option<&str>) -> Translated<String> {
    let member = |key: &str| required(key, condition.get(key));
    let column = |key: &str| required(key, member(key)?.get("name")).map(|name| quoted_name(name.spelling()));
    Ok(match member("type")?.spelling() {
        word @ ("and" | "or") => {
            let parts = member("conditions")?.items().iter().map(|part| of_object(part, parser));
            match &parts.collect::<Translated<Vec<_>>>()?[..] {
                [] => return invalid("`conditions` is empty"),
                parts => format!("({})", parts.join(&format!(") {} (", word.to_uppercase()))),
            }
        }
        "nullity" => match member("is_null")?.to_json().as_bool() {
            Some(is_null) => format!("{} IS {}NULL", column("column")?, if is_null { "" } else { "NOT " }),
            None => return invalid("`is_null` must be true or false"),
        },
        "column_comparison" => {
            format!("{} {} {}", column("column")?, sign(member("operator")?.spelling())?, column("other_column")?)
        }
        "comparison" => {
            let (column, parameter) = (column("column")?, member("parameter")?);
            let listed = || Translated::Ok(is_listed(&column, &values_sql(literals_in("parameter", parameter)?)?));
            match member("operator")?.spelling() {
                "IN" => listed()?,
                "NOT_IN" => format!("NOT ({})", listed()?),
                _ if parameter.is_null() => return invalid("a comparison needs a `parameter` that is not null"),
                other => format!("{column} {} {}", sign(other)?, value_sql(literal_in("parameter", parameter)?)?),
            }
        }
        "pass_through" => of_engine_text(member("pass_through_filter")?.spelling(), parser)?,
        other => return unsupported(format!("a row condition of the type `{other}` is not supported")),
    })
}

fn sign(operator: &str) -> Translated<&str> {
    match operator {
        "==" => Ok("="),
        "!=" => Ok("<>"),
        "<" | "<=" | ">" | ">=" => Ok(operator),
        other => invalid(format!("`{other}` is not an operator")),
    }
}

/// Reads one test such as `col("qty") > 1`. The library would silently drop any text after it.
fn of_legacy_text(text: &str) -> Translated<String> {
    static TEST: LazyLock<Regex> = LazyLock::new(|| {
        let value =
            r#"(?<number>[+-]?\d+(?:\.\d*)?(?:[eE][+-]?\d+)?)|(?:date\()?(?:"(?<text>[^"]*)"|'(?<other>[^']*)')\)?"#;
        let comparison = format!(r"\s*(?<operator>[<>=!]=|[<>])\s*(?:{value})");
        Regex::new(&format!(r#"^col\("(?<column>[^"]+)"\)(?:(?i:\.notnull\(\))|{comparison})$"#)).expect("it is valid")
    });
    let Some(parts) = TEST.captures(text) else {
        return invalid(r#"`row_condition` must be one test, such as `col("qty") > 1`"#);
    };
    let column = quoted_name(&parts["column"]);
    let Some(operator) = parts.name("operator") else { return Ok(format!("{column} IS NOT NULL")) };
    let value = match parts.name("text").or(parts.name("other")) {
        Some(text) => value_sql(&Literal::of_text(text.as_str()))?,
        None => parts["number"].to_owned(),
    };
    Ok(format!("{column} {} {value}", sign(operator.as_str())?))
}

/// Reads text that the library hands to pandas or to Spark.
fn of_engine_text(text: &str, parser: Option<&str>) -> Translated<String> {
    let is_spark = parser == Some("spark");
    match pandas_query::to_sql(text, if is_spark { NullRows::NeverPicked } else { NullRows::DifferFromAll }) {
        Some(sql) => Ok(sql),
        // Spark's SQL has other meanings for double quotes and backslashes.
        None if is_spark && !text.contains(['"', '\\']) => Ok(text.to_owned()),
        None => unsupported("`row_condition` uses more of its engine's language than Sluice reads"),
    }
}
