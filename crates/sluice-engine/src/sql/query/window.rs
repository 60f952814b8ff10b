//! Window functions, over rows that are buffered in memory.

use std::ops::Range;

use sluice_contract::model::sql::plan::{Aggregate, Call, Direction, FrameBound, Window, WindowFunction};
use sluice_contract::model::sql::value::{SqlResult, Value};

use super::accumulator::Accumulator;
use super::memory::Reservation;
use super::{Halt, sort};
use crate::Control;
use crate::sql::vector::{Builder, Rows, Vector};

/// The call's value for each of the `rows`, in their order.
pub fn compute(
    call: &Call<Window>,
    rows: &Rows,
    reservation: &mut Reservation,
    control: &Control,
) -> Result<Vector, Halt> {
    const ANY: Direction = Direction { is_descending: false, nulls_first: false };
    let window = &call.function;
    let (args, keys) = call.inputs.split_at(call.inputs.len() - window.partition_keys - window.order.len());
    let directions = std::iter::repeat_n(ANY, window.partition_keys).chain(window.order.iter().copied());
    let keys: Vec<_> = keys.iter().copied().zip(directions).collect();
    let (partition_keys, order_keys) = keys.split_at(window.partition_keys);
    let args: Vec<_> = args.iter().map(|index| &rows.columns[*index]).collect();

    let (mut order, mut frame) = (sort::order(rows, &keys, None), window.frame);
    // An aggregate whose frame extends to the partition's end becomes a running aggregate if the rows are reversed.
    if let (WindowFunction::Aggregate(_), [start @ (FrameBound::Peers | FrameBound::Rows(_)), FrameBound::Unbounded]) =
        (&window.function, frame)
    {
        order.reverse();
        frame =
            [FrameBound::Unbounded, if let FrameBound::Rows(rows) = start { FrameBound::Rows(-rows) } else { start }];
    }
    let mut results = Builder::of(call.ty);
    for members in order.chunk_by(|one, other| sort::compare(rows, partition_keys, *one, *other).is_eq()) {
        let mut partition = Partition { call, frame, args: &args, members, aggregated: None };
        let mut first = 0;
        for (rank, peers) in
            members.chunk_by(|one, other| sort::compare(rows, order_keys, *one, *other).is_eq()).enumerate()
        {
            for position in first..first + peers.len() {
                control.check_cancelled()?;
                let bytes = results.push(partition.value(position, first..first + peers.len(), rank));
                // The results are copied once more, into the order of the rows.
                reservation.grow(2 * bytes)?;
            }
            first += peers.len();
        }
    }
    let mut positions = vec![0; rows.len];
    order.into_iter().enumerate().for_each(|(position, row)| positions[row] = position);
    Ok(results.finish().take(&positions))
}

struct Partition<'a> {
    call: &'a Call<Window>,
    frame: [FrameBound; 2],
    args: &'a [&'a Vector],
    /// The indexes of the partition's rows, in window order.
    members: &'a [usize],
    /// The last frame, its accumulator and its result. The next frame is often the same, or an extension of it.
    aggregated: Option<(Range<usize>, Accumulator, SqlResult<Value<'static>>)>,
}

impl<'a> Partition<'a> {
    /// Computes the value at `position`. `peers` are the positions that tie with it in the sort order, and `rank`
    /// counts the peer groups before them.
    fn value(&mut self, position: usize, peers: Range<usize>, rank: usize) -> SqlResult<Value<'a>> {
        let (args, members, number) =
            (self.args, self.members, |from_zero: usize| Ok(Value::Integer(from_zero as i128 + 1)));
        let frame = self.frame(position, peers.clone());
        let of = |row: Option<&usize>| Ok(row.map_or(Value::Null, |row| args[0].value(*row)));
        match &self.call.function.function {
            WindowFunction::RowNumber => number(position),
            WindowFunction::Rank => number(peers.start),
            WindowFunction::DenseRank => number(rank),
            WindowFunction::FirstValue => of(members[frame].first()),
            WindowFunction::LastValue => of(members[frame].last()),
            function @ (WindowFunction::Lag | WindowFunction::Lead) => {
                let Value::Integer(offset) = args[1].value(members[position]) else { return Ok(Value::Null) };
                let offset = if *function == WindowFunction::Lag { offset.saturating_neg() } else { offset };
                let other =
                    usize::try_from(offset.saturating_add(position as i128)).ok().and_then(|other| members.get(other));
                Ok(other.map_or_else(|| args[2].value(members[position]), |row| args[0].value(*row)))
            }
            WindowFunction::Aggregate(aggregate) => self.aggregate(aggregate, frame),
        }
    }

    fn frame(&self, position: usize, peers: Range<usize>) -> Range<usize> {
        let moved = |position: usize, rows: i64| position.saturating_add_signed(rows as isize).min(self.members.len());
        let [start, end] = self.frame;
        let start = match start {
            FrameBound::Unbounded => 0,
            FrameBound::Peers => peers.start,
            FrameBound::Rows(rows) => moved(position, rows),
        };
        let end = match end {
            FrameBound::Unbounded => self.members.len(),
            FrameBound::Peers => peers.end,
            FrameBound::Rows(rows) => moved(position + 1, rows),
        };
        start..end.max(start)
    }

    fn aggregate(&mut self, aggregate: &Aggregate, frame: Range<usize>) -> SqlResult<Value<'static>> {
        let (function, ty) = (&aggregate.function, self.call.ty);
        let (mut accumulator, new) = match self.aggregated.take() {
            Some(same) if same.0 == frame => return self.aggregated.insert(same).2.clone(),
            Some((last, accumulator, _)) if last.start == frame.start && !aggregate.stores_values() => {
                (accumulator, last.end..frame.end)
            }
            _ => (Accumulator::default(), frame.clone()),
        };
        let (values, others) = (self.args[0], self.args[self.args.len() - 1]);
        let mut rows = std::borrow::Cow::from(&self.members[new]);
        if aggregate.stores_values() {
            rows.to_mut().retain(|row| !values.value(*row).is_null());
            rows.to_mut().sort_by(|one, other| values.compare_rows(*one, *other));
        }
        if aggregate.is_distinct {
            rows.to_mut().dedup_by(|one, other| values.compare_rows(*one, *other).is_eq());
        }
        rows.iter().for_each(|row| accumulator.add(function, ty, &values.value(*row), &others.value(*row)));
        if aggregate.stores_values() && !aggregate.is_distinct {
            rows.iter().for_each(|row| accumulator.add_sorted(function, &values.value(*row)));
        }
        let result = accumulator.finish(function, ty);
        self.aggregated.insert((frame, accumulator, result)).2.clone()
    }
}
