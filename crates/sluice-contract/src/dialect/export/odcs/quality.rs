//! Exports a check as ODCS quality rules, using library metrics where they exist and SQL otherwise.

use serde_json::{Value, json};

use crate::dialect::export::omissions::NO_SUCH_RULE;
use crate::dialect::export::source::{Constraint, Source, severity};
use crate::dialect::export::values::{number, value};
use crate::dialect::export::{ExportResult, merge, patterns, pruned, sql};
use crate::model::Comparison::{AtLeast, AtMost, Equal, Greater};
use crate::model::rules::query::TABLE;
use crate::model::sql::quoted_name;
use crate::model::{Aggregate, CellTest, Check, KeyCount, Limit, Measure, Metric, Rule, Statistic, Summary, Unit};

/// The property that a quality rule belongs to (`None` for the object), and the keys that say what the rule measures.
type Measurement<'a> = (Option<&'a str>, Value);

pub fn rules<'a>(check: &'a Check, source: &'a Source) -> ExportResult<Vec<Measurement<'a>>> {
    let writer =
        Writer { source, filter: check.when.as_ref().map(|condition| sql::terminate_comment(&condition.text)) };
    let (measurements, limits) = match &check.rule {
        Rule::Metric(Metric { measure, limits }) => (vec![writer.measure(measure)?], limits.clone()),
        Rule::Aggregate(aggregate) => writer.aggregate(aggregate)?,
        Rule::Distinct { columns, skips_nulls } => {
            let names = source.names(columns)?;
            (
                vec![writer.keys(
                    &names,
                    KeyCount::Repeated,
                    *skips_nulls || source.are_never_null(&names),
                    Unit::Rows,
                )?],
                vec![Limit::exactly_zero()],
            )
        }
        rule => (writer.failures(rule, true)?, vec![Limit::exactly_zero()]),
    };
    let about = pruned(json!({"description": check.description(), "severity": severity(check), "tags": check.tags}));
    let with_limit = |(column, measurement): &Measurement<'a>, operator: Value| {
        let mut rule = measurement.clone();
        merge(&mut rule, &operator);
        merge(&mut rule, &about);
        (*column, rule)
    };
    Ok(measurements
        .iter()
        .flat_map(|measurement| limits.iter().flat_map(operators).map(|operator| with_limit(measurement, operator)))
        .collect())
}

/// Returns one operator per quality rule.
/// Readers disagree on whether `mustBeBetween` includes its bounds, so a range takes two rules.
fn operators(limit: &Limit) -> Vec<Value> {
    const NAMES: [&str; 6] =
        ["mustBeGreaterThan", "mustBeGreaterOrEqualTo", "mustBeLessThan", "mustBeLessOrEqualTo", "mustBe", "mustNotBe"];
    let compare = |comparison: crate::model::Comparison, value| json!({NAMES[comparison as usize]: number(value)});
    match limit {
        Limit::Compare(comparison, value) => vec![compare(*comparison, value)],
        Limit::Range { low, high, inside } if low == high => {
            vec![json!({NAMES[if *inside { 4 } else { 5 }]: number(low)})]
        }
        Limit::Range { low, high, inside: true } => vec![compare(AtLeast, low), compare(AtMost, high)],
        Limit::Range { low, high, inside: false } => vec![json!({"mustNotBeBetween": [number(low), number(high)]})],
    }
}

struct Writer<'a> {
    source: &'a Source<'a>,
    filter: Option<String>,
}

fn library(metric: &str, arguments: Value) -> Value {
    pruned(json!({"metric": metric, "arguments": arguments}))
}

fn in_unit(mut measurement: Measurement, unit: Unit) -> ExportResult<Measurement> {
    match unit {
        Unit::Rows => {}
        Unit::Percent if measurement.1.get("metric").is_some() => measurement.1["unit"] = "percent".into(),
        _ => return Err("the format cannot express this metric as a fraction or percentage".to_owned()),
    }
    Ok(measurement)
}

impl<'a> Writer<'a> {
    fn select(&self, what: &str, condition: Option<String>) -> String {
        let conditions: Vec<_> = self.filter.iter().map(|filter| format!("({filter})")).chain(condition).collect();
        let filter = if conditions.is_empty() { String::new() } else { format!(" WHERE {}", conditions.join(" AND ")) };
        format!("SELECT {what} FROM {{object}}{filter}")
    }

    fn query(text: &str) -> ExportResult<Measurement<'a>> {
        // ODCS readers replace placeholders anywhere in a query, and some also substitute variables.
        if text.replace("FROM {object}", "").contains('{') {
            return Err("a reader could mistake a brace in it for a placeholder".to_owned());
        }
        Ok((None, json!({"type": "sql", "query": text})))
    }

    /// Measures a rule's failures. With `may_split`, it may return several measurements, which are all zero exactly
    /// when there are no failures.
    fn failures(&self, rule: &'a Rule, may_split: bool) -> ExportResult<Vec<Measurement<'a>>> {
        let constraints = self.source.constraints(rule).transpose()?.filter(|_| self.filter.is_none());
        let metrics = constraints
            .map(|all| all.iter().map(|one| self.metrics(one)).collect::<ExportResult<Option<Vec<_>>>>())
            .transpose()?
            .flatten();
        match metrics.map(|metrics| metrics.concat()).filter(|metrics| may_split || metrics.len() == 1) {
            Some(metrics) => Ok(metrics),
            None => Ok(vec![Self::query(
                &self.select("COUNT(*)", Some(format!("NOT ({})", sql::pass_condition(rule, self.source)?))),
            )?]),
        }
    }

    fn metrics(&self, constraint: &Constraint<'a>) -> ExportResult<Option<Vec<Measurement<'a>>>> {
        let kind = self.source.kind(constraint.column);
        let listed = |set: &[_]| set.iter().map(|member| value(member, kind)).collect::<ExportResult<Vec<_>>>();
        let nulls = constraint.is_required.then(|| library("nullValues", Value::Null));
        let metrics: Vec<_> = match &constraint.test {
            None => nulls.into_iter().collect(),
            Some(CellTest::Member { set, inside: false }) if constraint.is_required => {
                vec![library("missingValues", json!({"missingValues": ([vec![Value::Null], listed(set)?].concat())}))]
            }
            Some(CellTest::Member { set, inside: true }) => {
                nulls.into_iter().chain([library("invalidValues", json!({"validValues": listed(set)?}))]).collect()
            }
            Some(CellTest::Pattern { regex, found: true }) => nulls
                .into_iter()
                .chain([library("invalidValues", json!({"pattern": patterns::portable(regex)?}))])
                .collect(),
            Some(_) => return Ok(None),
        };
        Ok(Some(metrics.into_iter().map(|metric| (Some(constraint.column), metric)).collect()))
    }

    fn keys(&self, names: &[&'a str], count: KeyCount, skips_nulls: bool, unit: Unit) -> ExportResult<Measurement<'a>> {
        let quoted: Vec<_> = names.iter().map(|name| quoted_name(name)).collect();
        let present = skips_nulls.then(|| format!("{} IS NOT NULL", quoted.join(" IS NOT NULL AND ")));
        let groups = format!("{} GROUP BY {}", self.select(&quoted.join(", "), present), quoted.join(", "));
        let measurement = match (count, names) {
            (KeyCount::Repeated, [only]) if skips_nulls && self.filter.is_none() => {
                (Some(*only), library("duplicateValues", Value::Null))
            }
            (KeyCount::Repeated, _) if skips_nulls && self.filter.is_none() => {
                (None, library("duplicateValues", json!({"properties": names})))
            }
            (KeyCount::Repeated, _) => {
                Self::query(&format!("SELECT COUNT(*) FROM ({groups} HAVING COUNT(*) > 1) AS repeated_keys"))?
            }
            (KeyCount::Distinct, _) => Self::query(&format!("SELECT COUNT(*) FROM ({groups}) AS distinct_keys"))?,
            (KeyCount::Surplus, _) => return Err(NO_SUCH_RULE.to_owned()),
        };
        in_unit(measurement, unit)
    }

    fn measure(&self, measure: &'a Measure) -> ExportResult<Measurement<'a>> {
        let of = |function: &str, column: &str| {
            Self::query(&self.select(&format!("{function}({})", quoted_name(column)), None))
        };
        match measure {
            Measure::Rows if self.filter.is_none() => Ok((None, library("rowCount", Value::Null))),
            Measure::Rows => Self::query(&self.select("COUNT(*)", None)),
            Measure::Failures(rule, unit) => in_unit(self.failures(rule, false)?.remove(0), *unit),
            Measure::Keys { columns, count, skips_nulls, unit } => {
                self.keys(&columns.iter().map(String::as_str).collect::<Vec<_>>(), *count, *skips_nulls, *unit)
            }
            Measure::Summary(column, Summary::Min) => of("MIN", column),
            Measure::Summary(column, Summary::Max) => of("MAX", column),
            Measure::Summary(column, Summary::Sum) => of("SUM", column),
            Measure::Summary(column, Summary::Mean) => of("AVG", column),
            // Skip a query with the table's name in a string literal, since the replacement could change the literal
            // too.
            Measure::Query(query)
                if self.filter.is_none()
                    && !query.text.split('\'').skip(1).step_by(2).any(|quoted| quoted.contains(TABLE)) =>
            {
                Self::query(&query.text.replace(&format!("FROM {TABLE}"), "FROM {object}"))
            }
            _ => Err(NO_SUCH_RULE.to_owned()),
        }
    }

    fn aggregate(&self, aggregate: &'a Aggregate) -> ExportResult<(Vec<Measurement<'a>>, Vec<Limit>)> {
        match aggregate {
            Aggregate::RowCount { count, tolerance, inverse } => {
                let (low, high) = tolerance.counts_around(*count).into_inner();
                Ok((
                    vec![self.measure(&Measure::Rows)?],
                    vec![Limit::Range { low: low.into(), high: high.into(), inside: !inverse }],
                ))
            }
            Aggregate::Statistic { column, statistic, comparison, value, tolerance } => {
                let (low, high) = tolerance.numbers_around(value);
                let limit = match comparison {
                    Equal => Limit::Range { low, high, inside: true },
                    Greater | AtLeast => Limit::Compare(*comparison, low),
                    _ => Limit::Compare(*comparison, high),
                };
                let measurement = match statistic {
                    Statistic::Sum => format!("COALESCE(SUM({}), 0)", quoted_name(column)),
                    Statistic::Mean => format!("AVG({})", quoted_name(column)),
                    Statistic::StandardDeviation => format!("STDDEV_SAMP({})", quoted_name(column)),
                };
                Ok((vec![Self::query(&self.select(&measurement, None))?], vec![limit]))
            }
            Aggregate::Freshness { .. } => Err("a service level has no severity, filter or time of its own".to_owned()),
            _ => Err(NO_SUCH_RULE.to_owned()),
        }
    }
}
