//! Translates rules to standard SQL, for the formats that fall back on it.

use super::ExportResult;
use super::omissions::NO_SUCH_RULE;
use super::source::Source;
use crate::model::sql::{quoted_name, quoted_value};
use crate::model::{CellTest, ColumnType, Literal, Operand, Rule};

/// Returns a condition that is true for the rows that pass a row rule, false for the others, and never unknown.
pub fn pass_condition(rule: &Rule, source: &Source) -> ExportResult<String> {
    if let Rule::Conditions { all, nulls_pass } = rule {
        let unknown = if *nulls_pass { "TRUE" } else { "FALSE" };
        return Ok(all
            .iter()
            .map(|condition| format!("COALESCE({}, {unknown})", terminate_comment(&condition.text)))
            .collect::<Vec<_>>()
            .join(" AND "));
    }
    let constraints = source.constraints(rule).ok_or(NO_SUCH_RULE)??;
    let each = constraints.iter().map(|constraint| {
        let name = quoted_name(constraint.column);
        Ok(match (&constraint.test, constraint.is_required) {
            (None, true) => format!("{name} IS NOT NULL"),
            (None, false) => "TRUE".to_owned(),
            (Some(CellTest::Never), is_required) => {
                if is_required {
                    "FALSE".to_owned()
                } else {
                    format!("{name} IS NULL")
                }
            }
            (Some(test), is_required) => {
                let unknown = if is_required { "FALSE" } else { "TRUE" };
                format!("COALESCE({}, {unknown})", test_to_sql(&name, test, source.kind(constraint.column))?)
            }
        })
    });
    Ok(each.collect::<ExportResult<Vec<_>>>()?.join(" AND "))
}

/// Adds a line break to a condition that may end in a `--` comment, so that more SQL can safely follow it.
pub fn terminate_comment(text: &str) -> String {
    if text.contains("--") { format!("{text}\n") } else { text.to_owned() }
}

fn test_to_sql(name: &str, test: &CellTest, kind: Option<&ColumnType>) -> ExportResult<String> {
    let operand = |operand: &Operand| match operand {
        Operand::Value(literal) => constant(literal, kind),
        Operand::Column(other) => Ok(quoted_name(other)),
    };
    Ok(match test {
        CellTest::Compare(comparison, other) => format!("{name} {} {}", comparison.sign(), operand(other)?),
        // If one bound is null, SQL could still decide the result by the other, which the rule does not allow.
        CellTest::Range { left: Operand::Column(_), .. } | CellTest::Range { right: Operand::Column(_), .. } => {
            return Err(NO_SUCH_RULE.to_owned());
        }
        CellTest::Range { left, right, inclusive: [from, to], inside } => {
            let (above, below) = (if *from { ">=" } else { ">" }, if *to { "<=" } else { "<" });
            let within = format!("{name} {above} {} AND {name} {below} {}", operand(left)?, operand(right)?);
            if *inside { within } else { format!("NOT ({within})") }
        }
        CellTest::Member { set, inside } => {
            let members = set.iter().map(|member| constant(member, kind)).collect::<ExportResult<Vec<_>>>()?;
            format!("{name} {}IN ({})", if *inside { "" } else { "NOT " }, members.join(", "))
        }
        CellTest::Length { min, max: Some(max) } => {
            format!("CHAR_LENGTH({name}) BETWEEN {} AND {max}", min.unwrap_or(0))
        }
        CellTest::Length { min, max: None } => format!("CHAR_LENGTH({name}) >= {}", min.unwrap_or(0)),
        CellTest::MultipleOf(step) if step.is_integer() && matches!(kind, Some(ColumnType::Integer { .. })) => {
            format!("MOD({name}, {}) = 0", step.with_scale(0).to_plain_string())
        }
        _ => return Err(NO_SUCH_RULE.to_owned()),
    })
}

fn constant(literal: &Literal, kind: Option<&ColumnType>) -> ExportResult<String> {
    match (kind, literal.stamp()) {
        (Some(ColumnType::Date), Some(stamp)) => Ok(format!("DATE '{}'", stamp.date)),
        (Some(ColumnType::Datetime { .. }), Some(stamp)) if stamp.offset.is_none() => {
            Ok(format!("TIMESTAMP '{}'", stamp.wall_clock()))
        }
        (Some(ColumnType::Datetime { .. }), _) => {
            Err("databases differ in how they treat times with an offset".to_owned())
        }
        (Some(ColumnType::Time), _) => Ok(format!("TIME '{}'", literal.time().ok_or(NO_SUCH_RULE)?)),
        _ if literal.text.contains('\\') => {
            Err("databases differ in how they treat a backslash in a string".to_owned())
        }
        _ => Ok(quoted_value(literal).ok_or(NO_SUCH_RULE)?),
    }
}
