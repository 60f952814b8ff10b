//! Lowers dbt's data tests to checks.

use super::relations;
use crate::dialect::shared::Table;
use crate::model::Comparison::{self, AtLeast, AtMost, Equal, Greater, Less, NotEqual};
use crate::model::document::field::{Field, Mapping};
use crate::model::sql::{SqlCondition, quoted_name, quoted_value};
use crate::model::{
    CellTest, Check, Columns, KeyCount, Level, Limit, Literal, Measure, NullPolicy, Number, Operand, Rule, Scalar, Unit,
};

pub const KEYS: [&str; 2] = ["data_tests", "tests"];
/// Any test may have these keys in addition to its own arguments.
#[rustfmt::skip]
const SETTINGS: [&str; 19] = [
    "arguments", "config", "column_name", "name", "test_name", "description", "severity", "error_if", "warn_if", "where",
    "enabled", "tags", "meta", "store_failures", "store_failures_as", "alias", "database", "schema", "limit",
];

/// These settings only choose the warehouse's resources, and do not affect a test's result.
const ADAPTER_SETTINGS: [&str; 4] = ["snowflake_warehouse", "query_tag", "databricks_compute", "sql_header"];

const JINJA: &str = "the SQL holds Jinja, which Sluice does not render";

fn is_setting(field: &Field) -> bool {
    let is_default_count = field.name == "fail_calc" && field.node.spelling().trim().eq_ignore_ascii_case("count(*)");
    is_default_count || SETTINGS.contains(&field.name) || ADAPTER_SETTINGS.contains(&field.name)
}

fn has_jinja(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// Parses a SQL literal: text in single quotes, a number or a boolean.
fn sql_literal(sql: &str) -> Option<Literal> {
    let sql = sql.trim();
    if let Some(text) = sql.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        return (!text.replace("''", "").contains('\'')).then(|| Literal::of_text(text.replace("''", "'")));
    }
    let scalar =
        Number::parse(sql).map(Scalar::Number).or_else(|| sql.to_lowercase().parse().ok().map(Scalar::Boolean));
    Some(Literal::new(scalar?, sql))
}

/// The result of lowering a test. The error says why the test cannot run.
type Lowered<T> = Result<T, String>;

/// A severity level that a test can reach, with the rule for that level and the SQL conditions that filter its rows.
type LevelRule = (Option<Level>, Rule, Vec<String>);

struct Test<'a> {
    name: &'a str,
    field: Field<'a>,
    /// The test's own mapping, and those under its `arguments` and `config`.
    parts: Vec<Mapping<'a>>,
    column: Option<String>,
}

impl<'a> Test<'a> {
    /// Reads a test, which is a bare name, a name with a mapping, or a mapping with `test_name`.
    fn read(item: &Field<'a>, column: Option<&str>) -> Option<Self> {
        let keys = item.is_mapping().then(|| item.mapping()).flatten();
        let (name, own) = match keys.as_ref().map(|keys| (keys.get("test_name"), keys.fields().collect::<Vec<_>>())) {
            None => (item.text()?, None),
            Some((Some(name), _)) => (name.text()?, keys),
            Some((None, calls)) if calls.len() == 1 => (calls[0].name, Some(calls[0].mapping()?)),
            Some(_) => {
                return item.refuse(
                    item.error("a test is one name with its settings").suggest("indent the settings under the name"),
                );
            }
        };
        let parts = own
            .iter()
            .flat_map(|own| [own.inner("arguments"), own.inner("config"), Some(own.clone())])
            .flatten()
            .collect();
        let test = Self { name, field: item.clone(), parts, column: None };
        Some(Self {
            column: test.get("column_name").and_then(|name| name.spelling()).or(column).map(str::to_owned),
            ..test
        })
    }

    fn get(&self, key: &str) -> Option<Field<'a>> {
        self.parts.iter().find_map(|part| part.get(key))
    }

    fn require(&self, key: &str) -> Lowered<Field<'a>> {
        self.get(key).ok_or_else(|| format!("`{}` needs `{key}`", self.name))
    }

    fn flag(&self, key: &str, default: bool) -> bool {
        self.get(key).and_then(|field| field.boolean()).unwrap_or(default)
    }

    fn column(&self) -> Lowered<&str> {
        self.column.as_deref().ok_or_else(|| format!("`{}` on a model needs `column_name`", self.name))
    }

    /// Fails if the test has an argument outside `own`, since one that is not understood may change what the test
    /// means.
    fn takes_only(&self, own: &[&str]) -> Lowered<()> {
        let other =
            self.parts.iter().flat_map(Mapping::fields).find(|field| !own.contains(&field.name) && !is_setting(field));
        other.map_or(Ok(()), |field| Err(format!("`{}` of `{}` is not supported", field.name, self.name)))
    }

    fn rule(&self, table: &Table) -> Lowered<Rule> {
        let constraint = |test| Ok(Rule::cell(self.column()?, test, NullPolicy::VALUES_ONLY));
        let malformed = || format!("the arguments of `{}` are malformed", self.name);
        match self.name {
            "not_null" => self.takes_only(&[]).and(self.column().map(Rule::not_null)),
            "unique" => self.takes_only(&[]).and(self.column().map(|column| Rule::unique(vec![column.to_owned()]))),
            "accepted_values" => {
                self.takes_only(&["values", "quote"])?;
                constraint(self.accepted_values(table)?)
            }
            "relationships" => {
                self.takes_only(&["to", "field"])?;
                let (to, target) = (self.require("to")?.node.spelling(), self.require("field")?.node.spelling());
                table.foreign_key(vec![self.column()?.to_owned()], relations::name(to), vec![target.to_owned()])
            }
            "dbt_utils.unique_combination_of_columns" => {
                self.takes_only(&["combination_of_columns", "quote_columns"])?;
                let names = self
                    .require("combination_of_columns")?
                    .names()
                    .filter(|names| !names.is_empty())
                    .ok_or_else(malformed)?;
                Ok(Rule::Distinct { columns: Columns::Named(names), skips_nulls: false })
            }
            "dbt_utils.accepted_range" => self
                .takes_only(&["min_value", "max_value", "inclusive"])
                .and_then(|()| self.range(self.flag("inclusive", true), table)),
            "dbt_expectations.expect_column_values_to_be_between" => {
                self.takes_only(&["min_value", "max_value", "strictly", "row_condition"])?;
                self.range(!self.flag("strictly", false), table)
            }
            "dbt_utils.expression_is_true" => {
                self.takes_only(&["expression"])?;
                let subject = self.column.as_deref().map(quoted_name).unwrap_or_default();
                sql_constraint(&format!("{subject} {}", self.require("expression")?.node.spelling()))
            }
            "dbt_expectations.expect_column_value_lengths_to_be_between" => {
                self.takes_only(&["min_value", "max_value", "strictly", "row_condition"])?;
                let ([min, max], gap) = (
                    ["min_value", "max_value"].map(|end| self.get(end)?.count()),
                    u64::from(self.flag("strictly", false)),
                );
                let length = CellTest::Length {
                    min: min.map(|min| min.saturating_add(gap)),
                    max: max.map(|max| max.saturating_sub(gap)),
                };
                constraint(if max.is_some_and(|max| max < gap) { CellTest::Never } else { length })
            }
            "dbt_expectations.expect_column_values_to_match_regex" => {
                self.takes_only(&["regex", "is_raw", "flags", "row_condition"])?;
                let flags = self
                    .get("flags")
                    .map(|flags| flags.node.spelling().replace('c', ""))
                    .filter(|flags| !flags.is_empty());
                let pattern = format!(
                    "{}{}",
                    flags.map(|flags| format!("(?{flags})")).unwrap_or_default(),
                    self.require("regex")?.node.spelling()
                );
                constraint(CellTest::Pattern {
                    regex: regex::Regex::new(&pattern).or(Err("the pattern is invalid or uses unsupported syntax"))?,
                    found: true,
                })
            }
            other => Err(format!("`{other}` is not a test that Sluice knows")),
        }
    }

    /// dbt writes each value into its SQL, between quotes unless `quote` is false.
    fn accepted_values(&self, table: &Table) -> Lowered<CellTest> {
        let listed = self.require("values")?.scalars().ok_or("`values` is not a list of values")?;
        let is_quoted = self.flag("quote", true);
        let value = |written: &Literal| match &written.scalar {
            Scalar::Text if has_jinja(&written.text) => Err(JINJA.to_owned()),
            Scalar::Text if is_quoted => Ok(Literal::of_text(written.text.replace("''", "'"))),
            Scalar::Text => {
                sql_literal(&written.text).ok_or("with `quote: false`, each value must be a SQL literal".to_owned())
            }
            _ => Ok(written.clone()),
        };
        let column = self.column()?;
        let mut test = table.membership(column, &listed.iter().map(value).collect::<Lowered<Vec<_>>>()?, true);
        if let (CellTest::Member { set, .. }, None) = (&mut test, table.kind(column)) {
            set.iter_mut().for_each(|member| member.is_untyped = true);
        }
        Ok(test)
    }

    /// Builds a range rule. dbt inserts each bound into its SQL verbatim, so a text bound is a SQL expression.
    fn range(&self, is_inclusive: bool, table: &Table) -> Lowered<Rule> {
        let (column, comparisons) = (self.column()?, if is_inclusive { [AtLeast, AtMost] } else { [Greater, Less] });
        let ends: Vec<_> = ["min_value", "max_value"]
            .into_iter()
            .zip(comparisons)
            .filter_map(|(end, comparison)| Some((comparison, self.get(end)?.scalar()?)))
            .collect();
        let value = |literal| {
            table
                .value_for(column, literal)
                .filter(|value| value.number().is_some() || value.stamp().is_some())
                .map(Operand::Value)
        };
        let test = match ends
            .iter()
            .map(|(comparison, end)| Some((*comparison, value(end)?)))
            .collect::<Option<Vec<_>>>()
            .as_deref()
        {
            Some([]) => return Err(format!("`{}` needs `min_value` or `max_value`", self.name)),
            Some([(comparison, end)]) => CellTest::Compare(*comparison, end.clone()),
            Some([(_, left), (_, right)]) => {
                CellTest::Range { left: left.clone(), right: right.clone(), inclusive: [is_inclusive; 2], inside: true }
            }
            _ => {
                let sides: Vec<_> = ends
                    .iter()
                    .map(|(comparison, end)| format!("{} {} ({})", quoted_name(column), comparison.sign(), end.text))
                    .collect();
                return sql_constraint(&sides.join(" AND "));
            }
        };
        Ok(Rule::cell(column, test, NullPolicy::VALUES_ONLY))
    }

    /// Returns the limit within which the failure count does not trigger `key` (`warn_if` or `error_if`), or `None` if
    /// any failure triggers it.
    fn failure_limit(&self, key: &str) -> Lowered<Option<Limit>> {
        let Some(written) = self.get(key).map(|field| field.node.spelling().trim()) else { return Ok(None) };
        let opposites: [(&str, Comparison); 7] = [
            (">=", Less),
            ("<=", Greater),
            ("!=", Equal),
            ("<>", Equal),
            (">", AtMost),
            ("<", AtLeast),
            ("=", NotEqual),
        ];
        let limit = opposites.into_iter().find_map(|(sign, opposite)| {
            Some(Limit::Compare(opposite, written.strip_prefix(sign)?.trim().parse::<u64>().ok()?.into()))
        });
        limit
            .map(|limit| Some(limit).filter(|limit| !limit.allows_only_zero()))
            .ok_or_else(|| format!("`{key}` is not a comparison with a count"))
    }

    /// Returns one rule for each severity level that the test can reach.
    fn levels(&self, table: &Table) -> Lowered<Vec<LevelRule>> {
        let rule = self.rule(table)?;
        self.require_harmless_limit()?;
        let filters: Vec<_> = ["where", "row_condition"]
            .iter()
            .filter_map(|key| Some(self.get(key)?.node.spelling().to_owned()))
            .collect();
        let at = |level, limit: Option<Limit>| match limit {
            None => (level, rule.clone(), filters.clone()),
            Some(limit) => {
                let (measure, filter) = failures(&rule);
                (level, Rule::metric(measure, vec![limit]), filters.iter().cloned().chain(filter).collect())
            }
        };
        let (warning, error) =
            (at(Some(Level::Warning), self.failure_limit("warn_if")?), self.failure_limit("error_if")?);
        Ok(match error {
            _ if self.only_warns() => vec![warning],
            None if self.get("warn_if").is_none() || self.failure_limit("warn_if")?.is_none() => vec![at(None, None)],
            _ => vec![at(None, error), warning],
        })
    }

    /// Fails if `limit` is too low.
    /// dbt counts at most `limit` failures, which matters only if a level needs more than that.
    fn require_harmless_limit(&self) -> Lowered<()> {
        let Some(limit) = self.get("limit") else { return Ok(()) };
        let count_in =
            |key| self.get(key)?.node.spelling().trim_matches(|c: char| !c.is_ascii_digit()).parse::<u64>().ok();
        let highest = count_in("warn_if").max(count_in("error_if")).unwrap_or(0);
        match limit.node.spelling().parse::<u64>() {
            Ok(limit) if limit > highest => Ok(()),
            _ => Err("`limit` is too low for the failures to be counted against the threshold".to_owned()),
        }
    }

    fn only_warns(&self) -> bool {
        self.get("severity").is_some_and(|severity| severity.node.spelling().eq_ignore_ascii_case("warn"))
    }
}

/// Returns the measure that dbt counts as failures, with an optional row filter. dbt counts the rows of a test's query,
/// which for some tests are distinct values.
fn failures(rule: &Rule) -> (Measure, Option<String>) {
    let keys = |columns, count, skips_nulls| Measure::Keys { columns, count, skips_nulls, unit: Unit::Rows };
    match rule {
        Rule::Distinct { columns: Columns::Named(names), skips_nulls } => {
            (keys(names.clone(), KeyCount::Repeated, *skips_nulls), None)
        }
        Rule::Cell { column, test, .. } if let CellTest::Member { set, .. } = &**test => {
            let in_sql = |member: &Literal| {
                if member.is_untyped { quoted_value(&Literal::of_text(&member.text)) } else { quoted_value(member) }
            };
            let listed: Vec<_> = set.iter().filter_map(in_sql).collect();
            let others =
                (!listed.is_empty()).then(|| format!("{} NOT IN ({})", quoted_name(column), listed.join(", ")));
            (keys(vec![column.clone()], KeyCount::Distinct, true), others)
        }
        other => (Measure::Failures(Box::new(other.clone()), Unit::Rows), None),
    }
}

fn condition(sql: &str) -> Lowered<SqlCondition> {
    if has_jinja(sql) {
        return Err(JINJA.to_owned());
    }
    SqlCondition::parse(sql).map_err(|problem| problem.message)
}

/// Builds a rule from a SQL condition. As in any SQL constraint, an unknown result passes.
pub fn sql_constraint(sql: &str) -> Lowered<Rule> {
    Ok(Rule::Conditions { all: vec![condition(sql)?], nulls_pass: true })
}

/// Adds a check on the rows that match all `filters`, or an unrunnable check if the filters cannot be parsed.
pub fn add<'t>(method: &str, rule: Rule, filters: &[String], field: &Field, table: &'t mut Table) -> &'t mut Check {
    let joined = if let [only] = filters { only.clone() } else { format!("({})", filters.join(") AND (")) };
    match (!filters.is_empty()).then(|| condition(&joined)).transpose() {
        Err(reason) => table.add_unrunnable(method, rule.column(), &reason, field),
        Ok(when) => {
            let check = table.add(method, rule, field);
            check.when = when;
            check
        }
    }
}

pub fn read_test(item: &Field, column: Option<&str>, table: &mut Table) -> Option<()> {
    // A test with an unknown key is reported as unrunnable, so its keys need not be reported again as unused.
    item.mark_used();
    let test = Test::read(item, column)?;
    let first = table.dataset.checks.len();
    // A Jinja value of `enabled` might be true, so such a test runs.
    let is_enabled =
        test.get("enabled").is_some_and(|flag| has_jinja(flag.node.spelling())) || test.flag("enabled", true);
    match test.levels(table) {
        Ok(levels) => levels
            .into_iter()
            .for_each(|(level, rule, filters)| add(test.name, rule, &filters, item, table).severity = level),
        Err(reason) => {
            table.add_unrunnable(test.name, None, &reason, &test.field).severity =
                test.only_warns().then_some(Level::Warning)
        }
    }
    for (index, check) in table.dataset.checks[first..].iter_mut().enumerate() {
        (check.subject, check.active) = (test.column.clone(), is_enabled);
        check.tags = test
            .get("tags")
            .iter()
            .flat_map(Field::one_or_many)
            .filter_map(|tag| tag.node.spelling().parse().ok())
            .collect();
        match test.get("name") {
            Some(name) => check.id = name.node.spelling().to_owned(),
            None if check.when.is_none()
                && matches!(test.name, "not_null" | "unique" | "accepted_values")
                && index == 0 => {}
            None => Table::fingerprint(check, &check.description().into()),
        }
    }
    Some(())
}
