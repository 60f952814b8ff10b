//! Comparisons. Polars' total order is PostgreSQL's: NaN is the largest float, and -0 equals 0.

use polars_arrow::array::PrimitiveArray;
use polars_arrow::bitmap::Bitmap;
use polars_arrow::types::NativeType;
use polars_buffer::Buffer;
use polars_compute::comparisons::{TotalEqKernel, TotalOrdKernel};
use sluice_contract::model::Comparison::{self, AtLeast, AtMost, Equal, Greater, Less, NotEqual};
use sluice_contract::model::sql::Type;
use sluice_contract::model::sql::value::Value;

use super::fractions::Fractions;
use super::vector::{Data, Vector};

/// The result is arbitrary in rows where a side has no value.
pub fn compare(comparison: Comparison, left: &Vector, right: &Vector, rows: usize) -> Bitmap {
    if left.len() < right.len() {
        return compare(comparison.mirrored(), right, left, rows);
    }
    let is_constant = right.len() == 1;
    match (&left.data, &right.data) {
        (Data::Integers(one), Data::Integers(other)) if is_constant => {
            with_constant(comparison, &array(one), &other[0])
        }
        (Data::Integers(one), Data::Integers(other)) => with_array(comparison, &array(one), &array(other)),
        (Data::Floats(one), Data::Floats(other)) if is_constant => with_constant(comparison, &array(one), &other[0]),
        (Data::Floats(one), Data::Floats(other)) => with_array(comparison, &array(one), &array(other)),
        (Data::Texts(one), Data::Texts(other)) if is_constant => with_constant(comparison, one, other.value(0)),
        (Data::Texts(one), Data::Texts(other)) => with_array(comparison, one, other),
        (Data::Booleans(_), _) if !comparison.needs_order() => {
            let differs = &left.true_rows(rows) ^ &right.true_rows(rows);
            if comparison == Equal { !&differs } else { differs }
        }
        _ if let Some((one, other)) = Fractions::of(left).zip(Fractions::of(right))
            && let Some(numerators) = one.common_numerators(&other) =>
        {
            let [one, other] =
                numerators.map(|values| Vector { data: Data::Integers(values), valid: None, errors: None });
            compare(comparison, &one, &other, rows)
        }
        (Data::Numerics(_) | Data::Fractions(_), _) => Bitmap::from_trusted_len_iter(
            (0..rows).map(|row| comparison.holds(left.numeric(row).cmp(&right.numeric(row)))),
        ),
        _ => Bitmap::from_trusted_len_iter(
            (0..rows).map(|row| comparison.holds(left.value(row).compare(&right.value(row)))),
        ),
    }
}

pub fn array<T: NativeType>(values: &Buffer<T>) -> PrimitiveArray<T> {
    PrimitiveArray::new(T::PRIMITIVE.into(), values.clone(), None)
}

fn with_array<A: TotalEqKernel + TotalOrdKernel>(comparison: Comparison, left: &A, right: &A) -> Bitmap {
    match comparison {
        Equal => left.tot_eq_kernel(right),
        NotEqual => left.tot_ne_kernel(right),
        Less => left.tot_lt_kernel(right),
        AtMost => left.tot_le_kernel(right),
        Greater => left.tot_gt_kernel(right),
        AtLeast => left.tot_ge_kernel(right),
    }
}

fn with_constant<A, S: ?Sized>(comparison: Comparison, left: &A, right: &S) -> Bitmap
where
    A: TotalEqKernel<Scalar = S> + TotalOrdKernel<Scalar = S>,
{
    match comparison {
        Equal => left.tot_eq_kernel_broadcast(right),
        NotEqual => left.tot_ne_kernel_broadcast(right),
        Less => left.tot_lt_kernel_broadcast(right),
        AtMost => left.tot_le_kernel_broadcast(right),
        Greater => left.tot_gt_kernel_broadcast(right),
        AtLeast => left.tot_ge_kernel_broadcast(right),
    }
}

pub fn is_distinct(left: &Vector, right: &Vector, rows: usize) -> Bitmap {
    let (has_left, has_right) = (left.present(rows), right.present(rows));
    &(&has_left ^ &has_right) | &(&(&has_left & &has_right) & &compare(NotEqual, left, right, rows))
}

/// Evaluates `operand IN (values)`. The `values` must be sorted.
pub fn is_in(operand: &Vector, values: &[Value], ty: Type) -> Bitmap {
    /// Up to this many values, comparing all rows with each value is faster than a binary search for each row.
    const FEW: usize = 12;
    let rows = operand.len();
    if values.len() <= FEW {
        let equal = values.iter().map(|value| compare(Equal, operand, &Vector::constant(ty, value), rows));
        return equal.fold(Bitmap::new_zeroed(rows), |any, next| &any | &next);
    }
    let found = |value: Value| values.binary_search_by(|member| member.compare(&value)).is_ok();
    Bitmap::from_trusted_len_iter((0..rows).map(|row| found(operand.value(row))))
}
