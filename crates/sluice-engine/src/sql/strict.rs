//! Calls of strict functions: those that give an error or a null wherever an argument has one.

use polars_arrow::array::MutableBinaryViewArray;
use polars_arrow::bitmap::Bitmap;
use polars_buffer::Buffer;
use sluice_contract::model::sql::Type;
use sluice_contract::model::sql::tree::Expr;
use sluice_contract::model::sql::value::{Interval, Numeric, SqlError, SqlResult, Value};

use super::evaluate::TextBudget;
use super::vector::{Data, Vector};

/// One call of a strict function. Its methods build the result and propagate the arguments' nulls and errors.
pub struct StrictCall<'a> {
    pub ty: Type,
    pub args: &'a [Vector],
    pub budget: &'a TextBudget,
    operands: &'a [Expr],
    pub rows: usize,
    /// The rows in which every argument has a value. It is `None` if that is true of all rows.
    valid: Option<Bitmap>,
}

/// A type from which a vector can be built without going through [`Value`].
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
        Data::Booleans(crate::values::bits::bits_of(&values, |truth| *truth))
    }
}

/// Returns, for each row, the error of the first argument that has one.
pub fn first_errors(args: &[Vector], rows: usize) -> Option<Vec<Option<SqlError>>> {
    let failing: Vec<_> = args.iter().filter(|arg| arg.errors.is_some()).collect();
    (!failing.is_empty()).then(|| (0..rows).map(|row| failing.iter().find_map(|arg| arg.error(row))).collect())
}

impl<'a> StrictCall<'a> {
    pub fn new(call: &'a Expr, args: &'a [Vector], rows: usize, budget: &'a TextBudget) -> Self {
        let partial = args.iter().filter(|arg| arg.valid.is_some()).map(|arg| arg.present(rows));
        Self { ty: call.ty, args, budget, operands: &call.args, rows, valid: partial.reduce(|all, next| &all & &next) }
    }

    /// Creates a call of a function that skips nulls in all arguments but the first.
    pub fn strict_in_first(call: &'a Expr, args: &'a [Vector], rows: usize, budget: &'a TextBudget) -> Self {
        let failed = args[1..].iter().filter(|arg| arg.errors.is_some()).map(|arg| !&arg.failed(rows));
        let valid = failed.fold(args[0].present(rows), |all, next| &all & &next);
        Self { valid: Some(valid).filter(|valid| valid.unset_bits() > 0), ..Self::new(call, args, rows, budget) }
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

    /// The `results` may be arbitrary in rows where an argument has no value.
    pub fn booleans(self, results: Bitmap) -> Vector {
        self.with_data(Data::Booleans(results))
    }

    pub fn with_data(self, data: Data) -> Vector {
        self.finish(data, Vec::new())
    }

    /// Calls `function` for every row, so it must also cope with the placeholder value behind a null.
    #[inline]
    pub fn map<T: Element>(self, mut function: impl FnMut(usize) -> SqlResult<T>) -> Vector {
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

    /// Builds the result. The `failures` are the rows in which the function itself, and not an argument, had an error.
    pub fn finish(self, data: Data, mut failures: Vec<(usize, SqlError)>) -> Vector {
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

    /// Builds a text result where `function` returns a substring of an argument.
    #[inline]
    pub fn map_texts<'t>(self, mut function: impl FnMut(usize) -> SqlResult<&'t str>) -> Vector {
        self.build_texts(|row, texts, budget| {
            let text = function(row)?;
            budget.spend(text.len()).map(|()| texts.push_value_ignore_validity(text))
        })
    }

    /// Builds a text result where `function` writes each row's text into an empty buffer.
    #[inline]
    pub fn write_texts(self, mut function: impl FnMut(usize, &mut String) -> SqlResult<()>) -> Vector {
        let mut buffer = String::new();
        self.build_texts(|row, texts, budget| {
            buffer.clear();
            budget.check(0).and_then(|()| function(row, &mut buffer))?;
            budget.spend(buffer.len()).map(|()| texts.push_value_ignore_validity(&buffer))
        })
    }

    #[inline]
    fn build_texts(
        self,
        mut push: impl FnMut(usize, &mut MutableBinaryViewArray<str>, &TextBudget) -> SqlResult<()>,
    ) -> Vector {
        let (mut texts, mut failures) = (MutableBinaryViewArray::with_capacity(self.rows), Vec::new());
        for row in 0..self.rows {
            if self.valid.as_ref().is_some_and(|valid| !valid.get_bit(row)) {
                texts.push_value_ignore_validity("");
            } else if let Err(error) = push(row, &mut texts, self.budget) {
                texts.push_value_ignore_validity("");
                failures.push((row, error));
            }
        }
        self.finish(Data::Texts(texts.freeze()), failures)
    }

    /// Builds a result of any type. The `function` may return null, and is called only where all arguments have values.
    #[inline]
    pub fn map_values<'v>(self, mut function: impl FnMut(usize) -> SqlResult<Value<'v>>) -> Vector {
        self.budget.collect(self.ty, self.rows, |row| match &self.valid {
            Some(valid) if !valid.get_bit(row) => {
                self.args.iter().find_map(|arg| arg.error(row)).map_or(Ok(Value::Null), Err)
            }
            _ => function(row),
        })
    }
}
