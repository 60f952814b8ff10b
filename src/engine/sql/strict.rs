//! Calls of strict functions: those that give an error or a null wherever an argument has one.

use polars_arrow::bitmap::Bitmap;
use polars_buffer::Buffer;

use super::evaluate::TextAllowance;
use super::vector::{Data, Vector};
use crate::contract::sql::Type;
use crate::contract::sql::tree::Expr;
use crate::contract::sql::value::{Computed, Interval, Numeric, SqlError, Value};

pub struct Strict<'a> {
    pub ty: Type,
    pub args: &'a [Vector],
    pub allowance: &'a TextAllowance,
    operands: &'a [Expr],
    rows: usize,
    /// The rows in which every argument has a value. None if all do.
    valid: Option<Bitmap>,
}

/// What a vector can be made of without going through [`Value`].
pub trait Element: Default {
    fn into_data(values: Vec<Self>) -> Data;
}

macro_rules! elements {
    ($($element:ty => $variant:ident),*) => {
        $(impl Element for $element {
            fn into_data(values: Vec<Self>) -> Data {
                Data::$variant(values.into())
            }
        })*
    };
}

elements!(i128 => Integers, Numeric => Numerics, f64 => Floats, Interval => Intervals);

impl Element for bool {
    fn into_data(values: Vec<Self>) -> Data {
        Data::Booleans(crate::engine::bits::bits_of(&values, |truth| *truth))
    }
}

/// For each of so many rows, the error of the first argument that has one.
pub fn first_errors(args: &[Vector], rows: usize) -> Option<Vec<Option<SqlError>>> {
    let failing: Vec<_> = args.iter().filter(|arg| arg.errors.is_some()).collect();
    (!failing.is_empty()).then(|| (0..rows).map(|row| failing.iter().find_map(|arg| arg.error(row))).collect())
}

impl<'a> Strict<'a> {
    pub fn new(call: &'a Expr, args: &'a [Vector], rows: usize, allowance: &'a TextAllowance) -> Self {
        let partial = args.iter().filter(|arg| arg.valid.is_some()).map(|arg| arg.present(rows));
        Self {
            ty: call.ty,
            args,
            allowance,
            operands: &call.args,
            rows,
            valid: partial.reduce(|all, next| &all & &next),
        }
    }

    pub fn type_of(&self, arg: usize) -> Type {
        self.operands[arg].ty
    }

    /// Calls `function` only if some row has values, because a column of nulls alone has no type for it to read.
    pub fn apply(self, function: impl FnOnce(Self) -> Vector) -> Vector {
        match &self.valid {
            Some(valid) if valid.set_bits() == 0 => self.map_values(|_| Ok(Value::Null)),
            _ => function(self),
        }
    }

    /// `answers` may be anything where an argument has no value.
    pub fn booleans(self, answers: Bitmap) -> Vector {
        Vector {
            data: Data::Booleans(answers),
            errors: first_errors(self.args, self.rows).map(Buffer::from),
            valid: self.valid,
        }
    }

    /// `function` must give some result for the value that stands in the place of a null, too.
    #[inline]
    pub fn map<T: Element>(self, mut function: impl FnMut(usize) -> Computed<T>) -> Vector {
        let mut failures = Vec::new();
        let value = |row| {
            function(row).unwrap_or_else(|error| {
                failures.push((row, error));
                T::default()
            })
        };
        let data = T::into_data((0..self.rows).map(value).collect());
        self.finish(data, failures)
    }

    fn finish(self, data: Data, mut failures: Vec<(usize, SqlError)>) -> Vector {
        let (mut errors, mut valid) = (first_errors(self.args, self.rows), self.valid);
        failures.retain(|(row, _)| valid.as_ref().is_none_or(|valid| valid.get_bit(*row)));
        if !failures.is_empty() {
            let errors = errors.get_or_insert_with(|| vec![None; self.rows]);
            let mut bits = valid.unwrap_or_else(|| Bitmap::new_with_value(true, self.rows)).make_mut();
            for (row, error) in failures {
                errors[row] = Some(error);
                bits.set(row, false);
            }
            valid = Some(bits.freeze());
        }
        Vector { data, valid, errors: errors.map(Buffer::from) }
    }

    /// For texts, and for a function that can give null itself. It is called only where all arguments have values.
    #[inline]
    pub fn map_values<'v>(self, mut function: impl FnMut(usize) -> Computed<Value<'v>>) -> Vector {
        self.allowance.collect(self.ty, self.rows, |row| match &self.valid {
            Some(valid) if !valid.get_bit(row) => {
                self.args.iter().find_map(|arg| arg.error(row)).map_or(Ok(Value::Null), Err)
            }
            _ => function(row),
        })
    }
}
