//! The expressions that take each row's value from one of their operands.

use polars_arrow::array::PrimitiveArray;
use polars_arrow::bitmap::Bitmap;
use polars_arrow::types::NativeType;
use polars_buffer::Buffer;
use polars_compute::if_then_else::IfThenElseKernel;
use sluice_contract::model::Comparison;

use super::compare::{array, compare};
use super::fractions::Fractions;
use super::strict::first_errors;
use super::vector::{Builder, Data, Vector};

/// `args` are pairs of a condition and a result, and then the result for all other rows.
pub fn case(args: &[Vector], rows: usize) -> Vector {
    args.chunks_exact(2).rev().fold(args[args.len() - 1].clone(), |later, branch| {
        propagate_errors(&branch[..1], select(&branch[0].true_rows(rows), &branch[1], &later))
    })
}

pub fn coalesce(args: &[Vector], rows: usize) -> Vector {
    let first_of = |later: Vector, arg: &Vector| select(&(&arg.present(rows) | &arg.failed(rows)), arg, &later);
    args.iter().rev().skip(1).fold(args[args.len() - 1].clone(), first_of)
}

/// Computes `greatest` or `least`. In a tie, the earlier argument wins.
pub fn extreme(wins: Comparison, args: &[Vector]) -> Vector {
    let better = |best: Vector, next: &Vector| {
        let rows = best.len().max(next.len());
        select(&(&next.present(rows) & &(&!&best.present(rows) | &compare(wins, next, &best, rows))), next, &best)
    };
    propagate_errors(args, args[1..].iter().fold(args[0].clone(), better))
}

/// Replaces the result with an error in each row where one of the `operands` has one.
fn propagate_errors(operands: &[Vector], result: Vector) -> Vector {
    let rows = operands.iter().map(Vector::len).fold(result.len(), usize::max);
    let Some(mut errors) = first_errors(operands, rows) else { return result };
    errors.iter_mut().enumerate().for_each(|(row, error)| *error = error.or(result.error(row)));
    let valid = &result.present(rows) & &errors.iter().map(Option::is_none).collect();
    Vector { valid: Some(valid), errors: Some(errors.into()), ..result.repeated(rows) }
}

/// Takes each row from `chosen` where `mask` is set, and otherwise from `other`.
fn select(mask: &Bitmap, chosen: &Vector, other: &Vector) -> Vector {
    let rows = mask.len();
    if mask.unset_bits() == 0 || mask.set_bits() == 0 {
        return if mask.set_bits() == 0 { other.clone() } else { chosen.clone() };
    }
    let bits = |one: &Bitmap, two: &Bitmap| &(mask & one) | &(&!mask & two);
    let source = |row: usize| if mask.get_bit(row) { chosen } else { other };
    let data = match (&chosen.data, &other.data, Fractions::of(chosen).zip(Fractions::of(other))) {
        (Data::Booleans(_), ..) => Data::Booleans(bits(&chosen.true_rows(rows), &other.true_rows(rows))),
        (Data::Integers(one), Data::Integers(two), _) => Data::Integers(select_numbers(mask, one, two)),
        (Data::Floats(one), Data::Floats(two), _) => Data::Floats(select_numbers(mask, one, two)),
        (Data::Texts(one), Data::Texts(two), _) => Data::Texts(select_arrays(mask, [one, two], |texts| texts.value(0))),
        (.., Some((one, two))) if one.scale.is_some() && one.scale == two.scale => {
            Data::Fractions(Fractions { numerators: select_numbers(mask, &one.numerators, &two.numerators), ..one })
        }
        _ => {
            let mut builder = Builder::like(chosen);
            (0..rows).for_each(|row| _ = builder.push(source(row).get(row)));
            return builder.finish();
        }
    };
    let has_errors = chosen.errors.is_some() || other.errors.is_some();
    Vector {
        data,
        valid: Some(bits(&chosen.present(rows), &other.present(rows))).filter(|valid| valid.unset_bits() > 0),
        errors: has_errors.then(|| (0..rows).map(|row| source(row).error(row)).collect::<Vec<_>>().into()),
    }
}

fn select_numbers<T: NativeType>(mask: &Bitmap, chosen: &Buffer<T>, other: &Buffer<T>) -> Buffer<T>
where
    PrimitiveArray<T>: for<'a> IfThenElseKernel<Scalar<'a> = T>,
{
    select_arrays(mask, [&array(chosen), &array(other)], |numbers| numbers.value(0)).values().clone()
}

fn select_arrays<'a, A: IfThenElseKernel>(
    mask: &Bitmap,
    [chosen, other]: [&'a A; 2],
    scalar: impl Fn(&'a A) -> A::Scalar<'a>,
) -> A {
    match (chosen.len(), other.len()) {
        (1, 1) => A::if_then_else_broadcast_both(chosen.dtype().clone(), mask, scalar(chosen), scalar(other)),
        (1, _) => A::if_then_else_broadcast_true(mask, scalar(chosen), other),
        (_, 1) => A::if_then_else_broadcast_false(mask, chosen, scalar(other)),
        _ => A::if_then_else(mask, chosen, other),
    }
}
