//! Reads `min_value` and `max_value`.

use super::expectation::{Expectation, value_sql};
use crate::dialect::shared::arguments::{Translated, invalid, number_in, unsupported};
use crate::model::Comparison::{self, AtLeast, AtMost, Greater, Less};
use crate::model::{CellTest, Limit, Literal, Operand};

/// The ends of a range that are not open, the lower one first. Each is a number, a date or a datetime.
pub struct Bounds(pub Vec<(Comparison, Literal)>);

impl Bounds {
    pub fn read(expectation: &Expectation) -> Translated<Self> {
        let (arguments, mut ends) = (&expectation.arguments, Vec::new());
        for (key, strict_key, [inclusive, strict]) in
            [("min_value", "strict_min", [AtLeast, Greater]), ("max_value", "strict_max", [AtMost, Less])]
        {
            let comparison = if arguments.flag(strict_key, false)? { strict } else { inclusive };
            let Some(written) = arguments.literal(key)? else { continue };
            let problem = format!("`{key}` must be a number, or an ISO date or datetime");
            ends.push(match number_in(written) {
                Some(number) => (comparison, Literal::of_number(&number)),
                None if written.stamp().is_some() => (comparison, written.clone()),
                None if expectation.is_old || written.number().is_some() => return unsupported(problem),
                None => return invalid(problem),
            });
        }
        Ok(Self(ends))
    }

    /// Like [`Self::read`], for an expectation that the library refuses without a bound.
    pub fn read_some(expectation: &Expectation) -> Translated<Self> {
        let bounds = Self::read(expectation)?;
        if bounds.0.is_empty() { invalid("`min_value` and `max_value` are both missing") } else { Ok(bounds) }
    }

    pub fn are_numbers(&self) -> bool {
        self.0.iter().all(|(_, end)| end.number().is_some())
    }

    pub fn cell_test(&self) -> Translated<CellTest> {
        let value = |end: &Literal| Operand::Value(end.clone());
        Ok(match &self.0[..] {
            [(_, low), (_, high)] if number_in(low).zip(number_in(high)).is_some_and(|(low, high)| low > high) => {
                return unsupported("`min_value` is above `max_value`");
            }
            [(from, low), (to, high)] => {
                let inclusive = [*from == AtLeast, *to == AtMost];
                CellTest::Range { left: value(low), right: value(high), inclusive, inside: true }
            }
            [(comparison, end)] => CellTest::Compare(*comparison, value(end)),
            _ => CellTest::Always,
        })
    }

    pub fn limits(&self) -> Translated<Vec<Limit>> {
        let limit = |(comparison, end): &(Comparison, Literal)| match number_in(end) {
            Some(number) => Ok(Limit::Compare(*comparison, number)),
            None => unsupported("the figure is a number, and its bound is a date"),
        };
        self.0.iter().map(limit).collect()
    }

    /// Returns the limits of a count, to which an open range says only that it is not negative.
    pub fn limits_of_count(&self) -> Translated<Vec<Limit>> {
        if self.0.is_empty() { Ok(vec![Limit::Compare(AtLeast, 0.into())]) } else { self.limits() }
    }

    /// Returns the SQL conditions that `figure` is in the range.
    pub fn conditions(&self, figure: &str) -> Translated<Vec<String>> {
        let condition = |(comparison, end): &(Comparison, Literal)| {
            // Without its type, a datetime would lose its time when it meets a date.
            let type_name = match end.stamp() {
                Some(stamp) if stamp.offset.is_some() => "TIMESTAMP WITH TIME ZONE ",
                Some(stamp) if stamp.time.is_some() => "TIMESTAMP ",
                _ => "",
            };
            Ok(format!("{figure} {} {type_name}{}", comparison.sign(), value_sql(end)?))
        };
        self.0.iter().map(condition).collect()
    }

    pub fn in_words(&self) -> String {
        let ends: Vec<_> = self.0.iter().map(|(comparison, end)| format!("{comparison} {end}")).collect();
        ends.join(" and ")
    }
}
