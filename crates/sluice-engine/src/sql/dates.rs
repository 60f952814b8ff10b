//! Functions of dates, times and intervals.

use std::fmt::Write;

use chrono::{Datelike, NaiveDate};
use sluice_contract::model::Tz;
use sluice_contract::model::sql::Type;
use sluice_contract::model::sql::tree::{DatePart, Temporal};
use sluice_contract::model::sql::value::SqlError::{DivisionByZero, InvalidArgument, InvalidCast};
use sluice_contract::model::sql::value::datetime::{self, DAY, HOUR, MINUTE, SECOND};
use sluice_contract::model::sql::value::{Interval, Numeric, SqlResult, Value};

use super::fractions::Fractions;
use super::strict::StrictCall;
use super::vector::{Data, Vector};

pub fn apply(function: Temporal, strict: StrictCall) -> Vector {
    let (args, ty) = (strict.args, strict.type_of(0));
    let zone = ty.zone().unwrap_or(Tz::UTC);
    match function {
        Temporal::AddDays | Temporal::DaysBetween | Temporal::Difference | Temporal::AddTimeOfDay => {
            let (one, other) = (args[0].integers(), args[1].integers());
            match function {
                Temporal::AddDays => {
                    strict.map(|row| datetime::checked_date(one.at(row).saturating_add(*other.at(row))))
                }
                Temporal::DaysBetween => strict.map(|row| Ok(one.at(row) - other.at(row))),
                Temporal::Difference => strict.map(|row| Interval::of_difference(one.at(row) - other.at(row))),
                _ => strict.map(|row| Ok(one.at(row) * DAY + other.at(row))),
            }
        }
        Temporal::AddInterval => {
            let (ticks, intervals) = (args[0].integers(), args[1].intervals());
            match ty {
                Type::Time => strict.map(|row| Ok((ticks.at(row) + intervals.at(row).nanos).rem_euclid(DAY))),
                _ => strict.map(|row| datetime::add_interval(*ticks.at(row), *intervals.at(row), zone)),
            }
        }
        Temporal::MultiplyInterval | Temporal::DivideInterval => {
            let (intervals, factors) = (args[0].intervals(), args[1].floats());
            strict.map(|row| match (function, *factors.at(row)) {
                (Temporal::MultiplyInterval, factor) => intervals.at(row).scaled(|field| field * factor),
                (_, 0.0) => Err(DivisionByZero),
                (_, divisor) => intervals.at(row).scaled(|field| field / divisor),
            })
        }
        Temporal::IntervalRatio => {
            let (one, other) = (args[0].intervals(), args[1].intervals());
            strict.map(|row| Numeric::from(one.at(row).span()).divided_by(&other.at(row).span().into()))
        }
        Temporal::Extract(part) if ty == Type::Interval => {
            let intervals = args[0].intervals();
            strict.map(|row| Ok(interval_part(part, *intervals.at(row))))
        }
        Temporal::Extract(part) if part.has_fraction() => {
            let ticks = args[0].integers();
            strict.map(|row| extract(part, *ticks.at(row), ty))
        }
        Temporal::Extract(part) => {
            let ticks = args[0].integers();
            let mut whole = strict.map(|row| integer_part(part, *ticks.at(row), ty));
            if let Data::Integers(integers) = whole.data {
                whole.data = Data::Fractions(Fractions::of_integers(integers));
            }
            whole
        }
        Temporal::Format => {
            let (ticks, budget) = (args[0].integers(), strict.budget);
            strict.map_values(|row| {
                let (moment, format, mut text) =
                    (datetime::zoned(*ticks.at(row), zone)?, args[1].text(row), String::new());
                budget.check(format.len())?;
                let written = match ty {
                    Type::Time => write!(text, "{}", moment.time().format(format)),
                    Type::Timestamp => write!(text, "{}", moment.naive_utc().format(format)),
                    _ => write!(text, "{}", moment.format(format)),
                };
                written.or(Err(InvalidArgument)).map(|()| Value::Text(text.into()))
            })
        }
        Temporal::ParseDate => strict.map(|row| {
            let date = NaiveDate::parse_from_str(args[0].text(row), args[1].text(row)).or(Err(InvalidCast))?;
            Ok(i128::from(date.to_epoch_days()))
        }),
    }
}

/// Returns the day and the time of day, in the type's time zone if it has one.
#[inline]
fn local_day_and_time(ticks: i128, ty: Type) -> SqlResult<(i128, i128)> {
    match ty {
        Type::Date => Ok((ticks, 0)),
        Type::TimestampTz(zone) => datetime::to_local(ticks, zone).map(datetime::split_days),
        _ => Ok(datetime::split_days(ticks)),
    }
}

/// Extracts a part that can have a fraction, such as the seconds or the epoch.
fn extract(part: DatePart, ticks: i128, ty: Type) -> SqlResult<Numeric> {
    Ok(match part {
        DatePart::Epoch if ty == Type::Date => (ticks * (DAY / SECOND)).into(),
        DatePart::Epoch => nanos_to_unit(ticks, 9),
        _ => time_part(part, local_day_and_time(ticks, ty)?.1),
    })
}

#[inline]
fn integer_part(part: DatePart, ticks: i128, ty: Type) -> SqlResult<i128> {
    let (days, time) = local_day_and_time(ticks, ty)?;
    Ok(match part {
        DatePart::Timezone => (days * DAY + time - ticks) / SECOND,
        DatePart::Hour => (time as i64 / HOUR as i64).into(),
        DatePart::Minute => (time as i64 / MINUTE as i64 % 60).into(),
        _ => date_part(part, datetime::calendar_date(days)?).into(),
    })
}

/// Converts nanoseconds to a unit that is `10^digits` times as long. As in PostgreSQL, the decimal places reach to the
/// microsecond, unless the value has finer digits.
#[inline]
fn nanos_to_unit(nanos: i128, digits: u8) -> Numeric {
    match i64::try_from(nanos)
        .map_or_else(|_| (nanos / 1000, nanos % 1000), |nanos| ((nanos / 1000).into(), (nanos % 1000).into()))
    {
        (micros, 0) => Numeric::Decimal { units: micros, scale: digits - 3 },
        _ => Numeric::Decimal { units: nanos, scale: digits },
    }
}

#[inline]
fn time_part(part: DatePart, nanos: i128) -> Numeric {
    match part {
        DatePart::Hour => (nanos / HOUR).into(),
        DatePart::Minute => (nanos % HOUR / MINUTE).into(),
        DatePart::Second => nanos_to_unit(nanos % MINUTE, 9),
        DatePart::Millisecond => nanos_to_unit(nanos % MINUTE, 6),
        DatePart::Microsecond => nanos_to_unit(nanos % MINUTE, 3),
        DatePart::Nanosecond => (nanos % MINUTE).into(),
        _ => unreachable!("it is no part of a time"),
    }
}

#[inline]
fn date_part(part: DatePart, date: NaiveDate) -> i32 {
    // chrono counts a year 0, which is 1 BC.
    let without_zero = |year: i32| if year > 0 { year } else { year - 1 };
    let period = |years: i32| without_zero((date.year() - 1).div_euclid(years) + 1);
    match part {
        DatePart::Millennium => period(1000),
        DatePart::Century => period(100),
        DatePart::Decade => date.year().div_euclid(10),
        DatePart::Year => without_zero(date.year()),
        DatePart::IsoYear => without_zero(date.iso_week().year()),
        DatePart::Quarter => date.quarter().cast_signed(),
        DatePart::Month => date.month().cast_signed(),
        DatePart::Week => date.iso_week().week().cast_signed(),
        DatePart::Day => date.day().cast_signed(),
        DatePart::DayOfYear => date.ordinal().cast_signed(),
        DatePart::DayOfWeek => date.weekday().num_days_from_sunday().cast_signed(),
        DatePart::IsoDayOfWeek => date.weekday().number_from_monday().cast_signed(),
        _ => unreachable!("it is no part of a date"),
    }
}

fn interval_part(part: DatePart, interval: Interval) -> Numeric {
    let (years, months) = (i128::from(interval.months / 12), interval.months % 12);
    match part {
        DatePart::Millennium => (years / 1000).into(),
        DatePart::Century => (years / 100).into(),
        DatePart::Decade => (years / 10).into(),
        DatePart::Year => years.into(),
        DatePart::Quarter => i128::from(months / 3 + 1).into(),
        DatePart::Month => i128::from(months).into(),
        DatePart::Day => i128::from(interval.days).into(),
        // Here a year counts as 365.25 days.
        DatePart::Epoch => nanos_to_unit(years * (365 * DAY + 6 * HOUR) + Interval { months, ..interval }.span(), 9),
        _ => time_part(part, interval.nanos),
    }
}
