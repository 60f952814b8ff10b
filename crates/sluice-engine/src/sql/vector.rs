//! The values of an expression for many rows.

use std::cmp::Ordering;

use polars_arrow::array::{MutableBinaryViewArray, Utf8ViewArray};
use polars_arrow::bitmap::{Bitmap, MutableBitmap};
use polars_arrow::datatypes::ArrowDataType;
use polars_buffer::Buffer;
use polars_compute::if_then_else::IfThenElseKernel;
use sluice_contract::model::sql::Type;
use sluice_contract::model::sql::value::{Interval, Numeric, SqlError, SqlErrors, SqlResult, Value};

use super::fractions::Fractions;

/// A vector of one value stands for that value in every row.
#[derive(Debug, Clone)]
pub struct Vector {
    pub data: Data,
    /// The rows that have neither a null nor an error. It is `None` if every row has a value.
    pub valid: Option<Bitmap>,
    /// The error of each row. It is `None` if no row has an error.
    pub errors: Option<Buffer<Option<SqlError>>>,
}

#[derive(Debug, Clone)]
pub enum Data {
    Booleans(Bitmap),
    Integers(Buffer<i128>),
    Numerics(Buffer<Numeric>),
    /// A faster representation of numerics.
    Fractions(Fractions),
    Floats(Buffer<f64>),
    /// The array's own validity bitmap is not used; [`Vector::valid`] replaces it.
    Texts(Utf8ViewArray),
    Intervals(Buffer<Interval>),
}

#[derive(Debug, Clone)]
pub struct Rows {
    pub len: usize,
    pub columns: Vec<Vector>,
}

/// Reads values by row. A slice of one value gives that value for every row.
pub struct Reader<'a, T> {
    values: &'a [T],
    mask: usize,
}

impl<'a, T> Reader<'a, T> {
    pub fn of(values: &'a [T]) -> Self {
        Self { values, mask: if values.len() == 1 { 0 } else { usize::MAX } }
    }

    #[inline]
    pub fn at(&self, row: usize) -> &'a T {
        &self.values[row & self.mask]
    }
}

/// Defines a typed accessor. The binder gives each function the types that it takes, so any other type is a bug.
macro_rules! reader {
    ($name:ident, $variant:ident, $element:ty) => {
        pub fn $name(&self) -> Reader<'_, $element> {
            let Data::$variant(values) = &self.data else { unreachable!("the operand has another type") };
            Reader::of(values)
        }
    };
}

impl Vector {
    reader!(integers, Integers, i128);
    reader!(floats, Floats, f64);
    reader!(intervals, Intervals, Interval);

    #[inline]
    pub fn numeric(&self, row: usize) -> Numeric {
        match &self.data {
            Data::Fractions(fractions) => fractions.at(row),
            Data::Numerics(values) => Reader::of(values).at(row).clone(),
            _ => unreachable!("the operand has another type"),
        }
    }

    #[inline]
    pub fn text(&self, row: usize) -> &str {
        let Data::Texts(texts) = &self.data else { unreachable!("the operand has another type") };
        texts.value(if texts.len() == 1 { 0 } else { row })
    }

    pub fn constant(ty: Type, value: &Value) -> Self {
        let mut builder = Builder::of(ty);
        builder.push(Ok(value.clone()));
        builder.finish()
    }

    /// A stand-in for a column of which only the nulls matter.
    pub fn from_presence(present: Bitmap) -> Self {
        Self { data: Data::Booleans(present.clone()), valid: Some(present), errors: None }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.data {
            Data::Booleans(values) => values.len(),
            Data::Integers(values) => values.len(),
            Data::Numerics(values) => values.len(),
            Data::Fractions(values) => values.len(),
            Data::Floats(values) => values.len(),
            Data::Texts(values) => values.len(),
            Data::Intervals(values) => values.len(),
        }
    }

    #[inline]
    fn value_index(&self, row: usize) -> usize {
        if self.len() == 1 { 0 } else { row }
    }

    /// Returns the row's value, or null if the row has an error.
    #[inline]
    pub fn value(&self, row: usize) -> Value<'_> {
        let row = self.value_index(row);
        match &self.data {
            _ if self.valid.as_ref().is_some_and(|valid| !valid.get_bit(row)) => Value::Null,
            Data::Booleans(values) => Value::Boolean(values.get_bit(row)),
            Data::Integers(values) => Value::Integer(values[row]),
            Data::Numerics(values) => Value::Numeric(values[row].clone()),
            Data::Fractions(values) => Value::Numeric(values.at(row)),
            Data::Floats(values) => Value::Float(values[row]),
            Data::Texts(values) => Value::Text(values.value(row).into()),
            Data::Intervals(values) => Value::Interval(values[row]),
        }
    }

    #[inline]
    pub fn error(&self, row: usize) -> Option<SqlError> {
        self.errors.as_ref()?[self.value_index(row)]
    }

    #[inline]
    pub fn get(&self, row: usize) -> SqlResult<Value<'_>> {
        self.error(row).map_or_else(|| Ok(self.value(row)), Err)
    }

    pub fn all_errors(&self) -> SqlErrors {
        self.errors.iter().flat_map(|errors| errors.iter().flatten().copied()).collect()
    }

    /// Compares two rows of the vector. Null sorts last.
    #[inline]
    pub fn compare_rows(&self, one: usize, other: usize) -> Ordering {
        match (&self.data, &self.valid) {
            (Data::Integers(values), None) if values.len() > 1 => values[one].cmp(&values[other]),
            _ => self.value(one).compare(&self.value(other)),
        }
    }

    /// Whether the row has neither a null nor an error.
    #[inline]
    pub fn has_value(&self, row: usize) -> bool {
        self.valid.as_ref().is_none_or(|valid| valid.get_bit(self.value_index(row)))
    }

    /// Returns a bitmap of length `rows` that marks the rows with a value.
    pub fn present(&self, rows: usize) -> Bitmap {
        self.valid.as_ref().map_or_else(|| Bitmap::new_with_value(true, rows), |valid| repeated(valid, rows))
    }

    pub fn true_rows(&self, rows: usize) -> Bitmap {
        let Data::Booleans(values) = &self.data else { unreachable!("the operand has another type") };
        self.valid.as_ref().map_or_else(|| repeated(values, rows), |valid| repeated(&(values & valid), rows))
    }

    /// Returns a bitmap of length `rows` that marks the rows with an error.
    pub fn failed(&self, rows: usize) -> Bitmap {
        match &self.errors {
            Some(errors) => repeated(&errors.iter().map(Option::is_some).collect(), rows),
            None => Bitmap::new_zeroed(rows),
        }
    }

    fn sliced(&self, first: usize, rows: usize) -> Self {
        if self.len() == rows || self.len() == 1 {
            return self.clone();
        }
        let range = first..first + rows;
        let data = match &self.data {
            Data::Booleans(values) => Data::Booleans(values.clone().sliced(first, rows)),
            Data::Integers(values) => Data::Integers(values.clone().sliced(range.clone())),
            Data::Numerics(values) => Data::Numerics(values.clone().sliced(range.clone())),
            Data::Fractions(values) => Data::Fractions(values.map_arrays(|array| array.clone().sliced(range.clone()))),
            Data::Floats(values) => Data::Floats(values.clone().sliced(range.clone())),
            Data::Texts(values) => Data::Texts(values.clone().sliced(first, rows)),
            Data::Intervals(values) => Data::Intervals(values.clone().sliced(range.clone())),
        };
        let valid = self.valid.clone().map(|valid| valid.sliced(first, rows));
        Self { data, valid, errors: self.errors.clone().map(|errors| errors.sliced(range)) }
    }

    /// Expands a vector of one value to `rows` rows.
    #[must_use]
    pub fn repeated(self, rows: usize) -> Self {
        if self.len() == rows {
            return self;
        }
        // A long text is shared by the rows, and not copied for each.
        if let Data::Texts(texts) = &self.data {
            let (every_row, text) = (Bitmap::new_with_value(true, rows), texts.value(0));
            let texts = Utf8ViewArray::if_then_else_broadcast_both(ArrowDataType::Utf8View, &every_row, text, "");
            let errors = self.error(0).map(|error| vec![Some(error); rows].into());
            return Self { data: Data::Texts(texts), valid: Some(self.present(rows)), errors };
        }
        let mut builder = Builder::like(&self);
        (0..rows).for_each(|_| _ = builder.push(self.get(0)));
        builder.finish()
    }

    pub fn take(&self, rows: &[usize]) -> Self {
        fn picked<T: Clone>(values: &[T], rows: &[usize]) -> Buffer<T> {
            rows.iter().map(|row| values[*row].clone()).collect::<Vec<_>>().into()
        }
        if self.len() == 1 {
            return self.clone();
        }
        let bits = |bits: &Bitmap| rows.iter().map(|row| bits.get_bit(*row)).collect();
        let data = match &self.data {
            Data::Booleans(values) => Data::Booleans(bits(values)),
            Data::Integers(values) => Data::Integers(picked(values, rows)),
            Data::Numerics(values) => Data::Numerics(picked(values, rows)),
            Data::Fractions(values) => Data::Fractions(values.map_arrays(|array| picked(array, rows))),
            Data::Floats(values) => Data::Floats(picked(values, rows)),
            Data::Intervals(values) => Data::Intervals(picked(values, rows)),
            Data::Texts(values) => Data::Texts(
                MutableBinaryViewArray::from_values_iter(rows.iter().map(|row| values.value(*row))).freeze(),
            ),
        };
        Self {
            data,
            valid: self.valid.as_ref().map(bits),
            errors: self.errors.as_ref().map(|errors| picked(errors, rows)),
        }
    }
}

fn repeated(bits: &Bitmap, rows: usize) -> Bitmap {
    if bits.len() == rows { bits.clone() } else { Bitmap::new_with_value(bits.get_bit(0), rows) }
}

impl Rows {
    pub fn sliced(&self, first: usize, len: usize) -> Self {
        Self { len, columns: self.columns.iter().map(|column| column.sliced(first, len)).collect() }
    }

    pub fn take(&self, rows: &[usize]) -> Self {
        Self { len: rows.len(), columns: self.columns.iter().map(|column| column.take(rows)).collect() }
    }

    pub fn filtered(&self, picked: &Bitmap) -> Self {
        if picked.unset_bits() == 0 { self.clone() } else { self.take(&picked.true_idx_iter().collect::<Vec<_>>()) }
    }

    /// Returns an empty builder for the type of each column.
    pub fn builders(&self) -> Vec<Builder> {
        self.columns.iter().map(Builder::like).collect()
    }
}

/// Makes a vector row by row.
#[derive(Clone)]
pub struct Builder {
    values: Values,
    valid: MutableBitmap,
    errors: Vec<Option<SqlError>>,
}

#[derive(Clone)]
enum Values {
    Booleans(MutableBitmap),
    Integers(Vec<i128>),
    Numerics(Vec<Numeric>),
    Floats(Vec<f64>),
    Texts(MutableBinaryViewArray<str>),
    Intervals(Vec<Interval>),
}

impl Builder {
    pub fn of(ty: Type) -> Self {
        let values = match ty {
            Type::Boolean | Type::Null | Type::Undeclared => Values::Booleans(MutableBitmap::new()),
            Type::Integer | Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz(_) => {
                Values::Integers(Vec::new())
            }
            Type::Numeric => Values::Numerics(Vec::new()),
            Type::Real | Type::Double => Values::Floats(Vec::new()),
            Type::Text | Type::Literal | Type::Opaque => Values::Texts(MutableBinaryViewArray::new()),
            Type::Interval => Values::Intervals(Vec::new()),
        };
        Self { values, valid: MutableBitmap::new(), errors: Vec::new() }
    }

    pub fn like(vector: &Vector) -> Self {
        Self::of(match vector.data {
            Data::Booleans(_) => Type::Boolean,
            Data::Integers(_) => Type::Integer,
            Data::Numerics(_) | Data::Fractions(_) => Type::Numeric,
            Data::Floats(_) => Type::Double,
            Data::Texts(_) => Type::Text,
            Data::Intervals(_) => Type::Interval,
        })
    }

    /// Appends a row and returns its size in bytes.
    #[inline]
    pub fn push(&mut self, cell: SqlResult<Value>) -> usize {
        fn add<T>(values: &mut Vec<T>, value: T) -> usize {
            values.push(value);
            size_of::<T>()
        }
        if let Err(error) = cell {
            self.errors.resize(self.valid.len(), None);
            self.errors.push(Some(error));
        }
        let value = cell.unwrap_or(Value::Null);
        self.valid.push(!value.is_null());
        value.heap_bytes()
            + match (&mut self.values, value) {
                (Values::Integers(values), Value::Integer(value)) => add(values, value),
                (Values::Integers(values), Value::Null) => add(values, 0),
                (Values::Numerics(values), Value::Numeric(value)) => add(values, value),
                (Values::Numerics(values), Value::Null) => add(values, Numeric::ZERO),
                (Values::Floats(values), Value::Float(value)) => add(values, value),
                (Values::Floats(values), Value::Null) => add(values, 0.0),
                (Values::Intervals(values), Value::Interval(value)) => add(values, value),
                (Values::Intervals(values), Value::Null) => add(values, Interval::default()),
                (Values::Booleans(values), value @ (Value::Boolean(_) | Value::Null)) => {
                    values.push(matches!(value, Value::Boolean(true)));
                    1
                }
                (Values::Texts(values), value @ (Value::Text(_) | Value::Null)) => {
                    values.push_value_ignore_validity(if let Value::Text(text) = &value { &**text } else { "" });
                    size_of::<polars_arrow::array::View>()
                }
                _ => unreachable!("the value has another type"),
            }
    }

    pub fn finish(mut self) -> Vector {
        let data = match self.values {
            Values::Booleans(values) => Data::Booleans(values.freeze()),
            Values::Integers(values) => Data::Integers(values.into()),
            Values::Numerics(values) => Data::Numerics(values.into()),
            Values::Floats(values) => Data::Floats(values.into()),
            Values::Texts(values) => Data::Texts(values.freeze()),
            Values::Intervals(values) => Data::Intervals(values.into()),
        };
        let errors = (!self.errors.is_empty()).then(|| {
            self.errors.resize(self.valid.len(), None);
            self.errors.into()
        });
        Vector { data, valid: Some(self.valid.freeze()).filter(|valid| valid.unset_bits() > 0), errors }
    }
}
