//! Bound expressions as functions that Polars SQL can call. Each is bound once Polars reports its operands' types.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use polars::prelude::udf::UserDefinedFunction;
use polars::prelude::*;
use polars::sql::{FunctionOptions, FunctionRegistry};
use sluice_contract::model::sql::bind::{self, Input};
use sluice_contract::model::sql::plan::BoundQuery;
use sluice_contract::model::sql::value::{SqlErrors, Value};
use sqlparser::ast::{self, Query};

use super::types::{as_keys, result_dtype, to_series};
use crate::sql::query::run_in_memory;
use crate::sql::series::{to_vector, type_of};
use crate::sql::vector::{Builder, Rows};

/// The name of the function that gives equal texts for equal values, whatever their types.
pub const KEY_FUNCTION: &str = "comparable_key";

/// The set of rows from which an expression computes one value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Row,
    /// In this scope, each operand is passed as one list per group.
    Group,
    Window,
}

pub struct Definition {
    /// A query that selects the expression from a table of the operands, which are named by their indexes.
    pub query: Query,
    pub scope: Scope,
    /// Whether an error becomes a null, because an enclosing call evaluates the expression again and reports it.
    pub hides_errors: bool,
    pub wants_floats: bool,
}

/// The rejections and errors that the functions recorded while Polars called them.
#[derive(Default)]
pub struct Diagnostics {
    /// The keys of the functions that the binder has rejected.
    rejected: Mutex<HashSet<String>>,
    errors: Mutex<SqlErrors>,
}

impl Diagnostics {
    pub fn rejected_count(&self) -> usize {
        self.rejected.lock().unwrap_or_else(PoisonError::into_inner).len()
    }

    pub fn errors(&self) -> SqlErrors {
        *self.errors.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn fail<T>(&self, errors: SqlErrors) -> PolarsResult<T> {
        *self.errors.lock().unwrap_or_else(PoisonError::into_inner) = errors;
        Err(polars_err!(ComputeError: "{}", errors.reason().unwrap_or_default()))
    }
}

pub struct Functions {
    /// Equal definitions share a key here, because Polars finds a key of `GROUP BY` among the outputs
    /// only if both call the same function.
    defined: IndexMap<String, UserDefinedFunction>,
    as_of: DateTime<Utc>,
    diagnostics: Arc<Diagnostics>,
}

impl Functions {
    pub fn new(as_of: DateTime<Utc>, diagnostics: Arc<Diagnostics>) -> Self {
        let body = BaseColumnUdf::new(
            |args: &mut [Column]| as_keys(&args[0]),
            |_: &Schema, args: &[Field]| Ok(Field::new(args[0].name.clone(), DataType::String)),
        );
        let keys = UserDefinedFunction {
            options: FunctionOptions::elementwise(),
            ..UserDefinedFunction::new(KEY_FUNCTION.into(), body)
        };
        Self { defined: IndexMap::from([(KEY_FUNCTION.to_owned(), keys)]), as_of, diagnostics }
    }

    /// Returns the function's name, or `None` if the binder has already rejected it for these operands.
    pub fn define(&mut self, definition: Definition, operands: &[ast::Expr]) -> Option<String> {
        let operands: Vec<_> = operands.iter().map(ToString::to_string).collect();
        let key = format!("{} {operands:?} {} {}", definition.query, definition.hides_errors, definition.wants_floats);
        if self.diagnostics.rejected.lock().unwrap_or_else(PoisonError::into_inner).contains(&key) {
            return None;
        }
        let name = format!("bound_expression_{}", self.defined.len());
        let options = match definition.scope {
            Scope::Row | Scope::Group => FunctionOptions::elementwise(),
            Scope::Window => FunctionOptions::length_preserving(),
        };
        let function = Arc::new(Function {
            definition,
            key: key.clone(),
            as_of: self.as_of,
            diagnostics: self.diagnostics.clone(),
        });
        let typed = function.clone();
        let body = BaseColumnUdf::new(
            move |args: &mut [Column]| function.call(args),
            move |_: &Schema, fields: &[Field]| typed.bind(fields).map(|(_, field)| field),
        );
        let defined = self
            .defined
            .entry(key)
            .or_insert(UserDefinedFunction { options, ..UserDefinedFunction::new(name.into(), body) });
        Some(defined.name.to_string())
    }
}

impl FunctionRegistry for Functions {
    fn register(&mut self, name: &str, _: UserDefinedFunction) -> PolarsResult<()> {
        Err(polars_err!(SQLInterface: "a transform cannot define the function {name}"))
    }

    fn get_udf(&self, name: &str) -> PolarsResult<Option<UserDefinedFunction>> {
        Ok(self.defined.values().find(|function| function.name == name).cloned())
    }

    fn contains(&self, name: &str) -> bool {
        self.defined.values().any(|function| function.name == name)
    }
}

struct Function {
    definition: Definition,
    key: String,
    as_of: DateTime<Utc>,
    diagnostics: Arc<Diagnostics>,
}

impl Function {
    /// The first of the `args` only gives the column's name, and the last the number of rows. The rest are operands.
    fn bind(&self, args: &[Field]) -> PolarsResult<(Arc<BoundQuery>, Field)> {
        let operands = &args[1..args.len() - 1];
        let dtype_of = |operand: &Field| match (self.definition.scope, &operand.dtype) {
            (Scope::Group, DataType::List(item)) => (**item).clone().materialize_unknown(true),
            (_, dtype) => dtype.clone().materialize_unknown(true),
        };
        let dtypes = operands.iter().map(dtype_of).collect::<PolarsResult<Vec<_>>>()?;
        let names: Vec<_> = (0..dtypes.len()).map(|index| index.to_string()).collect();
        let columns: Vec<_> = names.iter().map(String::as_str).zip(dtypes.iter().map(type_of)).collect();
        let bound =
            bind::query(&self.definition.query, Input { columns: &columns, times: bind::Times::at(self.as_of) });
        // Polars would compare a number of days with an interval as if it were microseconds.
        let has_interval =
            dtypes.iter().any(DataType::is_duration) || self.definition.query.to_string().contains("INTERVAL");
        if let Some(problem) = bound.as_ref().err().filter(|_| has_interval) {
            polars_bail!(SQLInterface: "an expression with an interval cannot run: {}", problem.message);
        }
        let Some((dtype, bound)) =
            bound.ok().and_then(|bound| Some((result_dtype(&bound, &dtypes, self.definition.wants_floats)?, bound)))
        else {
            self.diagnostics.rejected.lock().unwrap_or_else(PoisonError::into_inner).insert(self.key.clone());
            polars_bail!(SQLInterface: "the binder refuses an expression");
        };
        Ok((bound.into(), Field::new(args[0].name.clone(), dtype)))
    }

    fn call(&self, args: &[Column]) -> PolarsResult<Column> {
        let (query, field) = self.bind(&args.iter().map(|arg| arg.field().into_owned()).collect::<Vec<_>>())?;
        let (last, operands) = (&args[args.len() - 1], &args[1..args.len() - 1]);
        let vector = |operand: &Column| match self.definition.scope {
            Scope::Group => to_vector(
                &operand
                    .as_materialized_series()
                    .explode(ExplodeOptions { empty_as_null: false, keep_nulls: false })?,
            ),
            Scope::Row | Scope::Window => to_vector(operand.as_materialized_series()),
        };
        // An argument of one value stands for all rows, even if there are none.
        let len = args.iter().map(Column::len).find(|len| *len != 1).unwrap_or(1);
        let sizes = match self.definition.scope {
            Scope::Group => {
                last.cast(&DataType::UInt64)?.u64()?.iter().map(|size| size.unwrap_or(0) as usize).collect()
            }
            Scope::Row | Scope::Window => vec![len],
        };
        let rows = Rows { len: sizes.iter().sum(), columns: operands.iter().map(vector).collect::<PolarsResult<_>>()? };
        let (mut results, mut first) = (Builder::of(query.ty), 0);
        for size in sizes {
            let errors = run_in_memory(&query, &rows.sliced(first, size), |cell| {
                _ = results.push(Ok(cell.unwrap_or(Value::Null)))
            })?;
            if !errors.is_empty() && !self.definition.hides_errors {
                return self.diagnostics.fail(errors);
            }
            first += size;
        }
        let series = to_series(&results.finish(), query.ty, &field.dtype)
            .or_else(|error| self.diagnostics.fail(error.into()))?;
        Ok(series.with_name(field.name).into_column())
    }
}
