//! The running state of one aggregate for one group.

use bigdecimal::num_bigint::BigInt;
use sluice_contract::model::sql::Type;
use sluice_contract::model::sql::plan::{AggregateFunction as F, QuantileMethod};
use sluice_contract::model::sql::tree::Operator;
use sluice_contract::model::sql::value::SqlError::{self, NotANumber, Overflow};
use sluice_contract::model::sql::value::cast::{numeric_to_double, to_float};
use sluice_contract::model::sql::value::{Interval, Numeric, Rounding, SqlResult, Value};

use crate::sql::numbers::{approximate_numeric, float_arithmetic};

#[derive(Clone, Default)]
pub struct Accumulator {
    /// The number of rows in which no argument is null.
    pub count: u64,
    state: State,
}

#[derive(Clone, Default)]
enum State {
    #[default]
    Empty,
    /// A minimum or maximum, or the sum of integers, floats or intervals.
    Value(Value<'static>),
    /// The sum of numerics, and that of their squares.
    Exact(Box<[Sum; 2]>),
    Moments(Box<Moments>),
    Quantile(Box<QuantileState>),
    Failed(SqlError),
}

/// Collects the one or two values at a quantile from a stream of sorted values.
#[derive(Clone)]
struct QuantileState {
    to_skip: u64,
    picked: Vec<Value<'static>>,
}

/// Decimals add up exactly. Quotients would need ever longer denominators, so each is rounded to many places.
#[derive(Clone, Default)]
struct Sum {
    decimals: Numeric,
    quotients: Option<BigInt>,
}

impl Sum {
    const TERM_PLACES: u32 = 60;
    /// The total is rounded to decimal places that the terms' rounding errors cannot reach, so three thirds make
    /// exactly 1.
    const TOTAL_PLACES: i64 = 40;

    fn add(&mut self, term: &Numeric) -> SqlResult<()> {
        match term.scale() {
            Some(_) => self.decimals = self.decimals.plus(term)?,
            None => {
                let rounded = term.rounded(Self::TERM_PLACES.into(), Rounding::HalfAwayFromZero)?;
                *self.quotients.get_or_insert_default() += rounded.big().numerator;
            }
        }
        Ok(())
    }

    fn total(&self) -> SqlResult<Numeric> {
        let Some(quotients) = &self.quotients else { return Ok(self.decimals.clone()) };
        let rounded = Numeric::of_units(quotients.clone(), Self::TERM_PLACES)?
            .rounded(Self::TOTAL_PLACES, Rounding::HalfAwayFromZero)?;
        Numeric::of_fraction(rounded.plus(&self.decimals)?.big().reduced())
    }
}

/// Sums, and sums of the products of deviations from the mean, by the updates of Youngs and Cramer, as in PostgreSQL.
#[derive(Clone, Default)]
struct Moments {
    sums: [f64; 2],
    squares: [f64; 2],
    products: f64,
}

impl Moments {
    fn add(&mut self, pair: [f64; 2], count: f64) -> SqlResult<()> {
        self.sums = [0, 1].map(|side| self.sums[side] + pair[side]);
        if count > 1.0 {
            let (scale, [y, x]) =
                (1.0 / (count * (count - 1.0)), [0, 1].map(|side| pair[side] * count - self.sums[side]));
            self.squares = [self.squares[0] + y * y * scale, self.squares[1] + x * x * scale];
            self.products += x * y * scale;
        }
        match self.sums.iter().chain(&self.squares).all(|moment| moment.is_finite()) {
            true => Ok(()),
            false if pair.iter().all(|value| value.is_finite()) => Err(Overflow),
            false => Err(NotANumber),
        }
    }
}

impl Accumulator {
    pub fn heap_bytes(&self) -> usize {
        match &self.state {
            State::Value(value) => value.heap_bytes(),
            State::Exact(sums) => {
                size_of_val(&**sums) + sums.iter().map(|sum| sum.decimals.heap_bytes()).sum::<usize>()
            }
            State::Moments(moments) => size_of_val(&**moments),
            State::Empty | State::Quantile(_) | State::Failed(_) => 0,
        }
    }

    /// Adds one row. `other` is the function's second argument, or the first again if it has only one. A quantile only
    /// counts the row here, and gets its values later through [`Self::add_sorted`].
    #[inline]
    pub fn add(&mut self, function: &F, ty: Type, value: &Value, other: &Value) {
        if value.is_null() || other.is_null() {
            return;
        }
        self.count += 1;
        if !matches!(function, F::Count | F::Quantile { .. })
            && let Err(error) = self.update(function, ty, value, other)
        {
            self.state = State::Failed(error);
        }
    }

    fn update(&mut self, function: &F, ty: Type, value: &Value, other: &Value) -> SqlResult<()> {
        let (is_extreme, is_total) = (matches!(function, F::Min | F::Max), matches!(function, F::Sum | F::Average));
        match (&mut self.state, value) {
            (State::Empty, _) => {
                self.state = match value {
                    _ if is_extreme => State::Value(value.clone().into_owned()),
                    Value::Integer(_) | Value::Float(_) | Value::Interval(_) if is_total => {
                        State::Value(value.clone().into_owned())
                    }
                    Value::Float(_) => State::Moments(Box::default()),
                    _ => State::Exact(Box::default()),
                };
                if !matches!(self.state, State::Value(_)) {
                    return self.update(function, ty, value, other);
                }
            }
            // In a tie, PostgreSQL keeps the later value.
            (State::Value(best), _) if is_extreme => {
                let order = value.compare(best);
                if matches!((function, order.is_le(), order.is_ge()), (F::Min, true, _) | (F::Max, _, true)) {
                    *best = value.clone().into_owned();
                }
            }
            (State::Value(Value::Integer(sum)), Value::Integer(term)) => {
                *sum = sum.checked_add(*term).ok_or(Overflow)?
            }
            (State::Value(Value::Float(sum)), Value::Float(term)) => {
                *sum = to_float(float_arithmetic(Operator::Add, *sum, *term)?, ty)?;
            }
            (State::Value(Value::Interval(sum)), Value::Interval(term)) => *sum = sum.plus(*term)?,
            (State::Exact(sums), _) => {
                let term = to_numeric(value);
                sums[0].add(&term)?;
                if !is_total {
                    sums[1].add(&term.times(&term)?)?;
                }
            }
            (State::Moments(moments), Value::Float(value)) if let Value::Float(other) = other => {
                moments.add([*value, *other], self.count as f64)?;
            }
            (State::Failed(_), _) => {}
            _ => unreachable!("an aggregate's values have one type"),
        }
        Ok(())
    }

    /// Adds the next of a quantile's values, which must arrive in ascending order.
    pub fn add_sorted(&mut self, function: &F, value: &Value) {
        let State::Quantile(quantile) = &mut self.state else {
            let to_skip = quantile_position(function, self.count).0;
            self.state = State::Quantile(QuantileState { to_skip, picked: Vec::new() }.into());
            return self.add_sorted(function, value);
        };
        if quantile.to_skip > 0 {
            quantile.to_skip -= 1;
        } else if quantile.picked.len() < 2 {
            quantile.picked.push(value.clone().into_owned());
        }
    }

    pub fn finish(&self, function: &F, ty: Type) -> SqlResult<Value<'static>> {
        let (count, exact_count) = (self.count as f64, Numeric::from(i128::from(self.count)));
        let of_sample = |value| if self.count > 1 { value } else { Value::Null };
        Ok(match (function, &self.state) {
            (F::Count, _) => Value::Integer(self.count.into()),
            (_, State::Failed(error)) => return Err(*error),
            (_, State::Empty) => Value::Null,
            (F::Average, State::Value(Value::Float(sum))) => Value::Float(sum / count),
            (F::Average, State::Value(Value::Interval(sum))) => Value::Interval(sum.scaled(|field| field / count)?),
            (F::Average, State::Value(sum)) => from_numeric(to_numeric(sum).divided_by(&exact_count)?, ty)?,
            (_, State::Value(value)) => value.clone(),
            (F::Sum, State::Exact(sums)) => Value::Numeric(sums[0].total()?),
            (F::Average, State::Exact(sums)) => Value::Numeric(sums[0].total()?.divided_by(&exact_count)?),
            (_, State::Exact(_)) if self.count < 2 => Value::Null,
            (_, State::Exact(sums)) => {
                let (sum, squares) = (sums[0].total()?, sums[1].total()?);
                let deviations = squares.minus(&sum.times(&sum)?.divided_by(&exact_count)?)?.max(Numeric::ZERO);
                let variance = deviations.divided_by(&exact_count.minus(&1.into())?)?;
                Value::Numeric(match function {
                    F::Variance => variance,
                    _ => approximate_numeric(numeric_to_double(&variance)?.sqrt())?,
                })
            }
            (F::Variance, State::Moments(moments)) => of_sample(Value::Float(moments.squares[0] / (count - 1.0))),
            (F::StandardDeviation, State::Moments(moments)) => {
                of_sample(Value::Float((moments.squares[0] / (count - 1.0)).sqrt()))
            }
            (F::SampleCovariance, State::Moments(moments)) => of_sample(Value::Float(moments.products / (count - 1.0))),
            (F::PopulationCovariance, State::Moments(moments)) => Value::Float(moments.products / count),
            (_, State::Moments(moments)) if moments.squares.contains(&0.0) => Value::Null,
            (_, State::Moments(moments)) => {
                let spread = float_arithmetic(Operator::Multiply, moments.squares[0], moments.squares[1])?.sqrt();
                Value::Float(moments.products / spread)
            }
            (_, State::Quantile(quantile)) => match (&quantile.picked[..], quantile_position(function, self.count).1) {
                ([low, high], weight) if weight.sign().is_gt() => interpolate(low, high, &weight, ty)?,
                (picked, _) if ty == Type::Numeric => Value::Numeric(to_numeric(&picked[0])),
                (picked, _) => picked[0].clone(),
            },
        })
    }
}

fn to_numeric(value: &Value) -> Numeric {
    match value {
        Value::Integer(number) => (*number).into(),
        Value::Numeric(number) => number.clone(),
        Value::Interval(interval) => interval.span().into(),
        _ => unreachable!("the value is not exact"),
    }
}

fn from_numeric(number: Numeric, ty: Type) -> SqlResult<Value<'static>> {
    let nanos = || number.to_units(0, Rounding::HalfAwayFromZero);
    Ok(match ty {
        Type::Numeric => Value::Numeric(number),
        Type::Interval => Value::Interval(Interval::of_difference(nanos()?)?),
        _ => Value::Integer(nanos()?),
    })
}

/// Returns the zero-based index of the quantile among `count` sorted values, and the interpolation weight of the next
/// value.
fn quantile_position(function: &F, count: u64) -> (u64, Numeric) {
    let F::Quantile { share, method } = function else { unreachable!("only a quantile gets sorted values") };
    let locate = || {
        Ok::<_, SqlError>(match method {
            QuantileMethod::Continuous => {
                let position = share.times(&(i128::from(count) - 1).into())?;
                (position.to_units(0, Rounding::Floor)? as u64, position.remainder(&1.into())?)
            }
            QuantileMethod::Discrete => {
                let position = share.times(&i128::from(count).into())?;
                ((position.to_units(0, Rounding::Ceiling)? as u64).saturating_sub(1), Numeric::ZERO)
            }
            QuantileMethod::Nearest => {
                ((share.to_f64() * (count as f64 - 1.0)).round_ties_even() as u64, Numeric::ZERO)
            }
        })
    };
    locate().expect("a share of a count is within range")
}

fn interpolate(low: &Value, high: &Value, weight: &Numeric, ty: Type) -> SqlResult<Value<'static>> {
    if let (Value::Float(low), Value::Float(high)) = (low, high) {
        let step = weight.to_f64() * float_arithmetic(Operator::Subtract, *high, *low)?;
        return float_arithmetic(Operator::Add, *low, step).map(Value::Float);
    }
    from_numeric(to_numeric(high).minus(&to_numeric(low))?.times(weight)?.plus(&to_numeric(low))?, ty)
}
