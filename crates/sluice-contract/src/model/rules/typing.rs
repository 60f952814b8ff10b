//! Which rules are compatible with which column types. Lint checks the declared types, and the engine checks the
//! batch's actual types.

use crate::model::{Aggregate, CellTest, ColumnType, Leeway, Literal, Measure, Operand, Rule, Scalar};

/// The kind of value that a rule expects of its column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ValueKind {
    Number,
    Dated,
    Text,
    /// Any JSON value, exactly as it was sent.
    Json,
}

impl Rule {
    /// Why the rule cannot run on columns of these types. A column of unknown type never conflicts.
    pub fn type_conflict<'a>(&self, type_of: impl Fn(&str) -> Option<&'a ColumnType>) -> Option<String> {
        // A column that contains only nulls has no values that could conflict.
        let type_of = |name: &str| type_of(name).filter(|kind| **kind != ColumnType::Null);
        let column = self.column()?;
        let kind = type_of(column)?;
        let problem = match self.innermost() {
            Self::Metric(metric) if matches!(metric.measure, Measure::Summary(..)) && !kind.is_numeric() => {
                "is not numeric".to_owned()
            }
            Self::Cell { test, .. } => cell_conflict(test, kind, type_of)?,
            Self::Outliers(_) if !kind.is_numeric() => "is not numeric".to_owned(),
            Self::Order(_) if !kind.is_ordered() => "cannot be ordered".to_owned(),
            Self::Order(order) if kind.is_numeric() && matches!(order.leeway, Some(Leeway::Time(_))) => {
                "cannot take a duration as its tolerance".to_owned()
            }
            Self::Aggregate(Aggregate::Statistic { .. } | Aggregate::Trailer(_)) if !kind.is_numeric() => {
                "is not numeric".to_owned()
            }
            Self::Aggregate(Aggregate::Freshness { .. }) if !kind.is_dated() => "is not a date or timestamp".to_owned(),
            _ => return None,
        };
        Some(format!("column `{column}` is {kind}, which {problem}"))
    }

    /// The kind of value that the rule expects in its column. It guides type inference for undeclared text columns.
    pub fn expected_kind(&self) -> Option<ValueKind> {
        let of_literal = |literal: &Literal| match literal.scalar {
            Scalar::Number(_) => Some(ValueKind::Number),
            _ if literal.stamp().is_some() => Some(ValueKind::Dated),
            Scalar::Text if literal.time().is_none() => Some(ValueKind::Text),
            _ => None,
        };
        match self.innermost() {
            Self::Metric(metric) => matches!(metric.measure, Measure::Summary(..)).then_some(ValueKind::Number),
            Self::Cell { test, .. } => match &**test {
                CellTest::MultipleOf(_) => Some(ValueKind::Number),
                CellTest::Pattern { .. } | CellTest::Format(_) | CellTest::Length { .. } | CellTest::Text(_) => {
                    Some(ValueKind::Text)
                }
                CellTest::Member { set, .. } => set.iter().filter_map(of_literal).max(),
                compared => compared.operands().into_iter().find_map(|operand| match operand {
                    Operand::Value(literal) => of_literal(literal),
                    Operand::Column(_) => None,
                }),
            },
            Self::Aggregate(Aggregate::Statistic { .. } | Aggregate::Trailer(_)) | Self::Outliers(_) => {
                Some(ValueKind::Number)
            }
            Self::Aggregate(Aggregate::Freshness { .. }) => Some(ValueKind::Dated),
            _ => None,
        }
    }
}

fn cell_conflict<'a>(
    test: &CellTest,
    kind: &ColumnType,
    type_of: impl Fn(&str) -> Option<&'a ColumnType>,
) -> Option<String> {
    let literal_conflict =
        |literal: &Literal| (!literal_fits_type(literal, kind)).then(|| format!("cannot be compared with {literal}"));
    let operand_conflict = |operand: &Operand| match operand {
        Operand::Value(literal) => literal_conflict(literal),
        Operand::Column(name) => {
            let other = type_of(name).filter(|other| !comparable(kind, other))?;
            Some(format!("cannot be compared with column `{name}`, of type {other}"))
        }
    };
    let needs_order = match test {
        CellTest::Compare(comparison, _) => comparison.needs_order(),
        other => matches!(other, CellTest::Range { .. }),
    };
    match test {
        CellTest::Always | CellTest::Never | CellTest::Conforms(_) => None,
        CellTest::MultipleOf(_) => (!kind.is_numeric()).then(|| "is not numeric".to_owned()),
        CellTest::Pattern { .. } | CellTest::Format(_) | CellTest::Length { .. } | CellTest::Text(_) => {
            (!kind.is_text()).then(|| "is not text".to_owned())
        }
        CellTest::Member { set, .. } => set.iter().find_map(literal_conflict),
        _ if needs_order && !kind.is_ordered() && *kind != ColumnType::Boolean => Some("cannot be ordered".to_owned()),
        _ => test.operands().into_iter().find_map(operand_conflict),
    }
}

/// Whether `literal` can be compared with the values of a column of type `kind`.
pub fn literal_fits_type(literal: &Literal, kind: &ColumnType) -> bool {
    let literal = literal.for_column(kind);
    match kind {
        _ if kind.is_numeric() => literal.number().is_some(),
        _ if kind.is_text() => literal.as_text().is_some(),
        _ if kind.is_dated() => literal.stamp().is_some(),
        ColumnType::Time => literal.time().is_some(),
        ColumnType::Boolean => matches!(literal.scalar, Scalar::Boolean(_)),
        _ => false,
    }
}

fn comparable(one: &ColumnType, other: &ColumnType) -> bool {
    let families = [ColumnType::is_numeric, ColumnType::is_text, ColumnType::is_dated];
    families.iter().any(|family| family(one) && family(other))
        || matches!(one, ColumnType::Boolean | ColumnType::Time | ColumnType::Duration { .. })
            && std::mem::discriminant(one) == std::mem::discriminant(other)
}
