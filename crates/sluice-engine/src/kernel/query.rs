//! Runs a SQL query whose result is the value of a metric.

use std::io;
use std::sync::Arc;

use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::rules::query::SqlQuery;
use sluice_contract::model::sql::plan::{BoundQuery, Step};
use sluice_contract::model::sql::value::Value;
use sluice_contract::model::sql::{Type, bind};

use super::metric::{MetricError, MetricValue};
use crate::Control;
use crate::columns::Columns;
use crate::input::Stop;
use crate::spill::Budget;
use crate::sql::query::{Execution, Halt, spilling_steps};
use crate::sql::vector::Rows;
use crate::sql::{bind_to, series};
use crate::values::frame::Frame;

pub struct QueryKernel {
    query: Arc<BoundQuery>,
    indices: Vec<usize>,
    max_held_bytes: usize,
}

pub struct QueryState {
    /// The running query. It is `None` once the query has finished or has been abandoned.
    execution: Option<Execution>,
    pub metric_value: Result<MetricValue, MetricError>,
    ty: Type,
    max_held_bytes: usize,
}

impl QueryKernel {
    pub fn bind(
        query: &SqlQuery,
        read: &[usize],
        columns: &Columns,
        times: bind::Times,
        max_held_bytes: usize,
    ) -> Result<Self, String> {
        let mut bound = bind_to(read, columns, times, |input| bind::figure(&query.syntax, input))?;
        // Two rows are enough to show that the query returns more than one.
        bound.plans.last_mut().into_iter().for_each(|plan| plan.steps.push(Step::Limit { offset: 0, count: Some(2) }));
        Ok(Self { query: bound.into(), indices: read.to_vec(), max_held_bytes })
    }

    pub fn stores_keys(&self) -> bool {
        spilling_steps(&self.query) > 0
    }

    pub fn start(&self, budget: &Budget) -> QueryState {
        QueryState {
            execution: Some(Execution::new(self.query.clone(), budget, self.max_held_bytes)),
            metric_value: Err(MetricError::CannotMeasure("the query has not ended".to_owned())),
            ty: self.query.ty,
            max_held_bytes: self.max_held_bytes,
        }
    }

    pub fn rows(&self, frame: &Frame, rows: &Bitmap) -> PolarsResult<Rows> {
        let columns = self.indices.iter().map(|index| series::to_vector(frame.operand(*index)?));
        Ok(Rows { len: rows.len(), columns: columns.collect::<PolarsResult<_>>()? }.filtered(rows))
    }
}

impl QueryState {
    pub fn add(&mut self, rows: &Rows) -> io::Result<()> {
        match self.execution.as_mut().map_or(Ok(()), |execution| execution.add(rows)) {
            Ok(()) => Ok(()),
            Err(halt) => self.give_up(halt).map_err(io::Error::other),
        }
    }

    pub fn finish(&mut self, control: &Control) -> Result<(), Stop> {
        let (Some(execution), mut values) = (self.execution.take(), Vec::new()) else { return Ok(()) };
        let ended = execution.finish(control, |column, rows| {
            values.extend((0..rows).map(|row| column.value(row).into_owned()));
            Ok(())
        });
        self.metric_value = match (ended.map(|errors| errors.reason()), &values[..]) {
            (Err(halt), _) => return self.give_up(halt),
            (Ok(Some(reason)), _) => Err(MetricError::SqlError(reason)),
            (_, [] | [Value::Null]) => Err(MetricError::NoValue("the query gives no value")),
            (_, [value]) => metric_value_of(value, self.ty).ok_or(MetricError::NoValue("the query gives NaN")),
            _ => Err(MetricError::CannotMeasure("the query gives several rows instead of one value".to_owned())),
        };
        Ok(())
    }

    fn give_up(&mut self, halt: Halt) -> Result<(), Stop> {
        if let Halt::Stop(stop) = halt {
            return Err(stop);
        }
        let reason = format!(
            "the query has to hold more than {} bytes of rows (SLUICE_MAX_QUERY_BYTES) for a window, a sort or a subquery",
            self.max_held_bytes
        );
        (self.execution, self.metric_value) = (None, Err(MetricError::CannotMeasure(reason)));
        Ok(())
    }
}

fn metric_value_of(value: &Value, ty: Type) -> Option<MetricValue> {
    Some(match value {
        Value::Boolean(truth) => MetricValue::Exact(u8::from(*truth).into()),
        Value::Integer(number) => MetricValue::Exact((*number).into()),
        // A quotient such as a third has no finite decimal form that a limit could state, so it is compared as a float.
        Value::Numeric(number) => {
            number.to_decimal().map_or_else(|| MetricValue::Float(number.to_f64()), MetricValue::Exact)
        }
        Value::Float(nan) if nan.is_nan() => return None,
        // A 32-bit float is widened through its shortest decimal form. Otherwise its 0.1 would be greater than 0.1.
        Value::Float(number) if ty == Type::Real => MetricValue::Float((*number as f32).to_string().parse().ok()?),
        Value::Float(number) => MetricValue::Float(*number),
        Value::Null | Value::Text(_) | Value::Interval(_) => return None,
    })
}
