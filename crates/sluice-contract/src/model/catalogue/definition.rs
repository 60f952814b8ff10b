//! Custom checks that a contract defines: a named SQL predicate with parameters.

use indexmap::IndexMap;

use super::parameters::COMMON;
use super::{Lowered, per_column};
use crate::model::Rule;
use crate::model::document::field::{Field, Mapping, all};
use crate::model::sql::{SqlCondition, quoted_name, quoted_value};

/// The placeholder that is replaced with each name under a step's `columns`.
const COLUMN: &str = "column";

#[derive(Debug, Clone)]
pub struct Definition {
    /// The parameters by name, each with its default value if it has one.
    parameters: IndexMap<String, Option<Argument>>,
    expr: String,
    description: Option<String>,
    message: Option<String>,
    takes_columns: bool,
}

#[derive(Debug, Clone)]
struct Argument {
    sql: String,
    display_text: String,
}

/// One step's call of a definition. The `{column}` placeholder in its texts has not been replaced yet.
pub struct DefinitionCall {
    pub lowered: Lowered,
    pub wording: Option<String>,
    pub message: Option<String>,
}

impl Definition {
    pub fn read(field: &Field) -> Option<Self> {
        // This is no error, so that a new built-in method does not break a contract that had taken its name.
        if super::find(field.name).is_some() {
            let replaced = field.key_warning(format!("`{}` replaces the built-in method of that name", field.name));
            field.report(replaced.suggest("choose another name"));
        }
        let keys = field.mapping()?;
        keys.refuse_unknown("key", &["parameters", "expr", "description", "message"]);
        let parameters = keys.get("parameters").map_or(Some(IndexMap::new()), |field| parameters(&field));
        let (written, parameters) = (keys.require("expr")?, parameters?);
        let (expr, mut takes_columns, mut unknown) = (written.text()?.to_owned(), false, None);
        let trial = fill(&expr, true, |name| {
            takes_columns |= name == COLUMN;
            unknown = unknown.take().or((name != COLUMN && !parameters.contains_key(name)).then(|| name.to_owned()));
            Some("'1'".to_owned())
        });
        if let Some(name) = unknown {
            let known: Vec<_> = parameters.keys().map(String::as_str).chain([COLUMN]).collect();
            return written
                .refuse(written.error(format!("`{{{name}}}` is not a parameter")).suggest_among(&name, &known));
        }
        if let Err(problem) = SqlCondition::parse(&trial) {
            return written.refuse(written.error(problem.message).suggest(problem.suggestion));
        }
        Some(Self {
            parameters,
            expr,
            description: keys.text("description"),
            message: keys.text("message"),
            takes_columns,
        })
    }

    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        self.parameters.keys().map(String::as_str).chain(["na_pass"]).chain(self.takes_columns.then_some("columns"))
    }

    /// Substitutes a step's arguments into the definition, and builds the step's rule and texts.
    pub fn instantiate(&self, step: &Mapping) -> Option<DefinitionCall> {
        let value = |(name, default): (&String, &Option<Argument>)| match default {
            Some(default) if step.get(name).is_none() => Some((name.clone(), default.clone())),
            _ => Some((name.clone(), Argument::read(&step.require(name)?)?)),
        };
        let values: IndexMap<_, _> = all(self.parameters.iter().map(value))?.into_iter().collect();
        let in_words = |text: &String| fill(text, false, |name| Some(values.get(name)?.display_text.clone()));
        let (wording, message) = (self.description.as_ref().map(in_words), self.message.as_ref().map(in_words));

        let (expr, nulls_pass) = (self.expr.clone(), step.flag("na_pass", false));
        let rule = move |column: &str| {
            let sql =
                |name: &str| Some(values.get(name).map_or_else(|| quoted_name(column), |value| value.sql.clone()));
            SqlCondition::parse(&fill(&expr, true, sql))
                .map(|condition| Rule::Conditions { all: vec![condition], nulls_pass })
        };
        let report_problem = |problem: crate::model::sql::SqlProblem| {
            step.field
                .report(step.field.key_error(problem.message).suggest("check the arguments against the definition"));
        };
        let once = rule(COLUMN).map_err(report_problem).ok()?;
        let lowered = match self.takes_columns {
            true => {
                per_column(move |column| rule(&column).unwrap_or_else(|problem| Rule::unrunnable(problem.message)))?
            }
            false => Lowered::Once(once),
        };
        Some(DefinitionCall { lowered, wording, message })
    }
}

/// Reads a list of parameter names, or a mapping of names to defaults in which null means no default.
fn parameters(field: &Field) -> Option<IndexMap<String, Option<Argument>>> {
    let listed = if field.is_mapping() {
        let with_default = |parameter: Field| match parameter.node.is_null() {
            true => Some((parameter.name.to_owned(), None)),
            false => Some((parameter.name.to_owned(), Some(Argument::read(&parameter)?))),
        };
        all(field.mapping()?.fields().map(with_default))?
    } else {
        field.names()?.into_iter().map(|name| (name, None)).collect()
    };
    let is_common = |name: &str| name != "mostly" && COMMON.iter().any(|(common, ..)| *common == name);
    let is_taken = |name: &str| matches!(name, "columns" | "na_pass") || is_common(name);
    if let Some((name, _)) = listed.iter().find(|(name, _)| is_taken(name)) {
        return field
            .refuse(field.error(format!("`{name}` is an argument of every step")).suggest("choose another name"));
    }
    Some(listed.into_iter().filter(|(name, _)| name != COLUMN).collect())
}

impl Argument {
    /// Reads a value, a list of values or `{column: name}`. Each is quoted for SQL, so that no argument can change the
    /// structure of the predicate.
    fn read(field: &Field) -> Option<Self> {
        if field.is_mapping() {
            let reference = field.mapping()?;
            reference.refuse_unknown("key", &[COLUMN]);
            let name = reference.require(COLUMN)?.spelling()?;
            return Some(Self { sql: quoted_name(name), display_text: name.to_owned() });
        }
        let one = |item: &Field| {
            let literal = item.scalar()?;
            Some((
                quoted_value(literal).or_else(|| item.refuse(item.expected("a finite value")))?,
                literal.text.clone(),
            ))
        };
        let (sql, display_text): (Vec<_>, Vec<_>) = all(field.one_or_many().iter().map(one))?.into_iter().unzip();
        Some(Self { sql: sql.join(", "), display_text: display_text.join(", ") })
    }
}

/// Replaces each `{name}` for which `value` returns a text. In SQL, quoted text is left alone.
fn fill(template: &str, is_sql: bool, mut value: impl FnMut(&str) -> Option<String>) -> String {
    let (mut filled, mut rest) = (String::new(), template);
    while let Some(start) = rest.find(|c| c == '{' || is_sql && matches!(c, '\'' | '"')) {
        filled.push_str(&rest[..start]);
        let (opening, inside) = rest[start..].split_at(1);
        let Some((content, after)) = inside.split_once(if opening == "{" { "}" } else { opening }) else {
            return filled + &rest[start..];
        };
        let replacement = (opening == "{").then(|| value(content.trim())).flatten();
        filled.push_str(replacement.as_deref().unwrap_or(&rest[start..rest.len() - after.len()]));
        rest = after;
    }
    filled + rest
}
