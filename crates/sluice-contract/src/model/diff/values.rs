//! Proves that every value which passes a set of tests also passes another test. Anything that cannot be proved counts
//! as false.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use chrono::{NaiveDateTime, NaiveTime, TimeDelta};
use serde_json::Value;

use crate::model::Comparison::{self, AtLeast, AtMost, Equal, Greater, Less, NotEqual};
use crate::model::{CellTest, ColumnType, Literal, Number, Operand, Scalar, Zone};

/// A literal, interpreted as a value of a column's type so that it can be compared.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Point {
    Lowest,
    Number(BigDecimal),
    Highest,
    NaN,
    Boolean(bool),
    Timestamp(NaiveDateTime),
    Time(NaiveTime),
    Text(String),
}

impl Point {
    fn of(literal: &Literal, kind: Option<&ColumnType>) -> Self {
        let in_utc = |stamp: crate::model::values::iso8601::Stamp| {
            stamp.wall_clock() - TimeDelta::seconds(stamp.offset.map_or(0, |offset| offset.local_minus_utc().into()))
        };
        let as_written = || Self::Text(literal.text.clone());
        match (&literal.scalar, literal.stamp(), kind) {
            (.., Some(kind)) if kind.is_text() => as_written(),
            (Scalar::Number(number), ..) => Self::of_number(number, kind),
            (Scalar::Boolean(truth), ..) if kind.is_some() || literal.as_text().is_none() => Self::Boolean(*truth),
            (_, Some(stamp), Some(ColumnType::Date)) => Self::Timestamp(stamp.date.into()),
            (_, Some(stamp), Some(ColumnType::Datetime { zone: Zone::Named(zone), .. }))
                if *zone != crate::model::Tz::UTC =>
            {
                let instant = || stamp.wall_clock().and_local_timezone(*zone).single().map(|local| local.naive_utc());
                stamp.offset.map(|_| in_utc(stamp)).or_else(instant).map_or_else(as_written, Self::Timestamp)
            }
            (_, Some(stamp), _) if kind.is_some() || stamp.time.is_none() => Self::Timestamp(in_utc(stamp)),
            _ => literal.time().filter(|_| kind.is_some()).map_or_else(as_written, Self::Time),
        }
    }

    fn of_number(number: &Number, kind: Option<&ColumnType>) -> Self {
        let rounded = match (kind, number) {
            (Some(ColumnType::Float { bits: 32 }), _) => f64::from(number.to_f64() as f32),
            (Some(ColumnType::Float { .. }), _) | (_, Number::NonFinite(_)) => number.to_f64(),
            (_, Number::Integer(exact) | Number::Fraction(exact)) => return Self::Number(exact.clone()),
        };
        match BigDecimal::try_from(rounded) {
            Ok(exact) => Self::Number(exact),
            Err(_) if rounded.is_nan() => Self::NaN,
            Err(_) => {
                if rounded < 0.0 {
                    Self::Lowest
                } else {
                    Self::Highest
                }
            }
        }
    }

    /// Orders two points. Returns `None` if they have no order, or if a column of unknown type might treat them as
    /// equal.
    fn order(&self, other: &Self, is_typed: bool) -> Option<Ordering> {
        let is_number = |point: &Self| matches!(point, Self::Lowest | Self::Number(_) | Self::Highest);
        match (self, other) {
            _ if self == other => (*self != Self::NaN).then_some(Ordering::Equal),
            (Self::Number(one), Self::Number(two))
                if !is_typed && crate::model::nearest_f64(one) == crate::model::nearest_f64(two) =>
            {
                None
            }
            (Self::Text(_), _) => None,
            _ if is_number(self) && is_number(other)
                || std::mem::discriminant(self) == std::mem::discriminant(other) =>
            {
                Some(self.cmp(other))
            }
            _ => None,
        }
    }
}

/// A test of non-null values, and whether NaN passes it when it is a comparison.
#[derive(Clone, Copy)]
pub struct ValueTest<'a> {
    pub test: &'a CellTest,
    pub passes_nan: bool,
}

/// The values that a column or metric can take, as described by its type and the tests that it passes.
pub struct Domain<'a> {
    pub kind: Option<&'a ColumnType>,
    /// The tests that every value is known to pass.
    pub known: Vec<ValueTest<'a>>,
}

impl Domain<'_> {
    pub fn implies(&self, wanted: ValueTest) -> bool {
        let may_be_nan = self.kind.is_none_or(|kind| matches!(kind, ColumnType::Float { .. }));
        let nan = Literal::new(Scalar::Number(Number::NonFinite(f64::NAN)), "NaN");
        if may_be_nan && self.passes(wanted, &nan) == Some(false) && !self.refuses(&nan) {
            return false;
        }
        let is_within = |listed: Vec<&Literal>| {
            // Sets may be long, so they are not searched once for each member.
            let allowed: BTreeSet<_> = self
                .allowed_values(wanted.test)
                .unwrap_or_default()
                .into_iter()
                .map(|member| self.point(member))
                .collect();
            listed.into_iter().all(|value| {
                allowed.contains(&self.point(value)) || self.passes(wanted, value) == Some(true) || self.refuses(value)
            })
        };
        self.known.iter().any(|known| self.allowed_values(known.test).is_some_and(is_within))
            || self.follows(wanted.test)
    }

    fn point(&self, literal: &Literal) -> Point {
        Point::of(literal, self.kind)
    }

    /// Lists the values that pass `test`, if the test enumerates them.
    fn allowed_values<'t>(&self, test: &'t CellTest) -> Option<Vec<&'t Literal>> {
        match test {
            CellTest::Never => Some(Vec::new()),
            CellTest::Member { set, inside: true } => Some(set.iter().collect()),
            CellTest::Compare(Equal, Operand::Value(only)) => Some(vec![only]),
            _ => None,
        }
    }

    fn refuses(&self, value: &Literal) -> bool {
        self.known.iter().any(|known| self.passes(*known, value) == Some(false))
    }

    /// Whether `value` passes the test. Returns `None` if that cannot be decided.
    pub fn passes(&self, ValueTest { test, passes_nan }: ValueTest, value: &Literal) -> Option<bool> {
        let point = self.point(value);
        let compare = |comparison: Comparison, operand: &Operand| {
            let Operand::Value(other) = operand else { return None };
            match (&point, self.point(other)) {
                (Point::Text(one), Point::Text(two))
                    if !comparison.needs_order() && self.kind.is_none_or(ColumnType::is_text) =>
                {
                    Some(comparison.holds(one.cmp(&two)))
                }
                (_, other) => point.order(&other, self.kind.is_some()).map(|order| comparison.holds(order)),
            }
        };
        let text = || value.as_text().filter(|_| matches!(point, Point::Text(_)));
        match test {
            CellTest::Always => Some(true),
            CellTest::Never => Some(false),
            CellTest::Compare(..) | CellTest::Range { .. } if point == Point::NaN => Some(passes_nan),
            CellTest::Compare(comparison, operand) => compare(*comparison, operand),
            CellTest::Range { left, right, inclusive: [from, to], inside } => Some(
                (compare(if *from { AtLeast } else { Greater }, left)?
                    && compare(if *to { AtMost } else { Less }, right)?)
                    == *inside,
            ),
            CellTest::Member { set, inside } => Some(set.iter().any(|member| self.point(member) == point) == *inside),
            CellTest::Pattern { regex, found } => Some(regex.is_match(text()?) == *found),
            CellTest::Length { min, max } => {
                Some((min.unwrap_or(0)..=max.unwrap_or(u64::MAX)).contains(&(text()?.chars().count() as u64)))
            }
            CellTest::MultipleOf(step) => Some(value.number()?.exact().is_some_and(|exact| (exact % step).is_zero())),
            CellTest::Text(test) => Some(test.accepts(text()?)),
            CellTest::Format(_) | CellTest::Conforms(_) => None,
        }
    }

    /// Normalises a comparison to `(is_lower, limit, is_strict)`. For integers and dates, a strict bound becomes an
    /// inclusive bound on the next value.
    fn bound(&self, comparison: Comparison, end: &Operand) -> Option<(bool, Point, bool)> {
        let Operand::Value(end) = Some(end).filter(|_| comparison.needs_order())? else { return None };
        let (is_lower, is_strict) = (matches!(comparison, Greater | AtLeast), matches!(comparison, Greater | Less));
        let inwards = i64::from(is_strict) * if is_lower { 1 } else { -1 };
        Some(match (self.point(end), self.kind) {
            (Point::Number(exact), Some(ColumnType::Integer { .. })) => {
                let rounding = if is_lower == is_strict { RoundingMode::Floor } else { RoundingMode::Ceiling };
                (is_lower, Point::Number(exact.with_scale_round(0, rounding) + inwards), false)
            }
            (Point::Timestamp(day), Some(ColumnType::Date)) => {
                (is_lower, Point::Timestamp(day + TimeDelta::days(inwards)), false)
            }
            (point, _) => (is_lower, point, is_strict),
        })
    }

    /// Whether every value that meets the first bound meets the second.
    fn is_tighter(&self, (one, its_end): (Comparison, &Operand), (other, end): (Comparison, &Operand)) -> bool {
        let Some(((is_lower, point, is_strict), (same_side, limit, needs_strict))) =
            self.bound(one, its_end).zip(self.bound(other, end))
        else {
            return false;
        };
        let order = point.order(&limit, self.kind.is_some()).filter(|_| is_lower == same_side);
        order.is_some_and(|order| if order.is_eq() { is_strict >= needs_strict } else { order.is_gt() == is_lower })
    }

    fn is_bounded(&self, wanted: (Comparison, &Operand)) -> bool {
        self.known.iter().any(|known| matches!(known.test, CellTest::Compare(comparison, end) if self.is_tighter((*comparison, end), wanted)))
    }

    /// Whether `wanted` follows from the known tests, without enumerating values.
    fn follows(&self, wanted: &CellTest) -> bool {
        let ends_of_gap =
            |[from, to]: [bool; 2]| (if from { Less } else { AtMost }, if to { Greater } else { AtLeast });
        let from_one = |known: &CellTest| match (known, wanted) {
            (CellTest::Pattern { regex, found }, CellTest::Pattern { regex: other, found: same }) => {
                regex.as_str() == other.as_str() && found == same
            }
            (CellTest::Format(one), CellTest::Format(other)) => one.is_same_as(other),
            (CellTest::Text(one), CellTest::Text(other)) => one.is_same_as(other),
            (CellTest::MultipleOf(step), CellTest::MultipleOf(other)) => (step % other).is_zero(),
            (CellTest::Length { min, max }, CellTest::Length { min: least, max: most }) => {
                min.unwrap_or(0) >= least.unwrap_or(0) && max.unwrap_or(u64::MAX) <= most.unwrap_or(u64::MAX)
            }
            (CellTest::Conforms(one), CellTest::Conforms(other)) => {
                one.is_lax == other.is_lax && schema_implies(&one.document, &other.document)
            }
            (
                CellTest::Range { left, right, inclusive, inside: false },
                CellTest::Range { left: low, right: high, inclusive: ends, inside: false },
            ) => {
                let ((below, above), (under, over)) = (ends_of_gap(*inclusive), ends_of_gap(*ends));
                self.is_tighter((below, left), (under, low)) && self.is_tighter((above, right), (over, high))
            }
            _ => false,
        };
        self.known.iter().any(|known| from_one(known.test))
            || match wanted {
                CellTest::Always | CellTest::Length { min: None | Some(0), max: None } => true,
                CellTest::Compare(NotEqual, Operand::Value(other)) => self.refuses(other),
                CellTest::Compare(Equal, only) => self.is_bounded((AtLeast, only)) && self.is_bounded((AtMost, only)),
                CellTest::Compare(comparison, end) => self.is_bounded((*comparison, end)),
                CellTest::Member { set, inside: false } => self.refuses_all(set),
                CellTest::Range { left, right, inclusive, inside: false } => {
                    let (below, above) = ends_of_gap(*inclusive);
                    let is_one_refused_value =
                        matches!(left, Operand::Value(only) if left == right && self.refuses(only));
                    self.is_bounded((below, left)) || self.is_bounded((above, right)) || is_one_refused_value
                }
                _ => false,
            }
    }

    fn refuses_all(&self, values: &[Literal]) -> bool {
        let banned = self
            .known
            .iter()
            .flat_map(|known| if let CellTest::Member { set, inside: false } = known.test { &set[..] } else { &[] });
        let banned: BTreeSet<_> = banned.map(|member| self.point(member)).collect();
        values.iter().all(|value| banned.contains(&self.point(value)) || self.refuses(value))
    }
}

/// Whether every value that is valid under the JSON Schema `known` is valid under `wanted`. Unless the schemas are
/// equal, only keywords that validate independently of other keywords are compared.
pub fn schema_implies(known: &Value, wanted: &Value) -> bool {
    let (known, wanted) = (&without_annotations(known), &without_annotations(wanted));
    let is_subset = |some: &Value, all: &Value| {
        some.as_array().zip(all.as_array()).is_some_and(|(some, all)| some.iter().all(|item| all.contains(item)))
    };
    let follows = |(keyword, limit): (&String, &Value)| {
        let (own, order) = (
            &known[keyword],
            known[keyword].as_f64().zip(limit.as_f64()).and_then(|(own, limit)| own.partial_cmp(&limit)),
        );
        match keyword.as_str() {
            "minItems" | "minLength" | "minProperties" | "minimum" => own == limit || order == Some(Ordering::Greater),
            "maxItems" | "maxLength" | "maxProperties" | "maximum" => own == limit || order == Some(Ordering::Less),
            "required" => is_subset(limit, own),
            "enum" => is_subset(own, limit),
            "type" | "uniqueItems" | "format" | "pattern" | "const" | "$schema" => own == limit,
            _ => false,
        }
    };
    // In older drafts of JSON Schema, the keywords beside a `$ref` are ignored.
    known == wanted
        || known.get("$ref").is_none() && wanted.as_object().is_some_and(|keywords| keywords.iter().all(follows))
}

/// Removes annotations, which do not affect validation. It descends only into subschemas, because elsewhere `title` may
/// be a property name or a value.
fn without_annotations(schema: &Value) -> Value {
    let member = |(keyword, value): (&String, &Value)| {
        let value = match (keyword.as_str(), value) {
            ("title" | "description" | "$comment" | "examples", _) => return None,
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
                named.iter().map(|(name, inner)| (name, without_annotations(inner))).collect()
            }
            (
                "items"
                | "prefixItems"
                | "allOf"
                | "anyOf"
                | "oneOf"
                | "not"
                | "if"
                | "then"
                | "else"
                | "additionalProperties",
                _,
            ) => without_annotations(value),
            _ => value.clone(),
        };
        Some((keyword.clone(), value))
    };
    match schema {
        Value::Object(keywords) => keywords.iter().filter_map(member).collect(),
        Value::Array(items) => items.iter().map(without_annotations).collect(),
        other => other.clone(),
    }
}
