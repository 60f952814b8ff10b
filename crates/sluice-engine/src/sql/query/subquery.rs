//! Subqueries. An uncorrelated subquery runs once. A correlated one runs once for each set of outer values, and an
//! equality in its `WHERE` finds its rows through a hash index.

use std::rc::Rc;

use hashbrown::{HashMap, HashSet};
use sluice_contract::model::Comparison;
use sluice_contract::model::sql::Type;
use sluice_contract::model::sql::plan::{Step, Subquery, SubqueryKind};
use sluice_contract::model::sql::tree::{Expr, Kind};
use sluice_contract::model::sql::value::{SqlError, SqlErrors, SqlResult, Value};

use super::memory::{BufferedRows, Reservation};
use super::spool::PAGE_ROWS;
use super::{Halt, QueryRun, encoding};
use crate::sql::evaluate::{Context, TextBudget};
use crate::sql::vector::{Rows, Vector};

/// The bytes that a hash table uses for an entry, in addition to its key.
const ENTRY_BYTES: usize = 48;
/// The cached results of one subquery are dropped when they exceed this size.
const MAX_CACHED_BYTES: usize = 8 << 20;

/// The state that is retained between the calls of one subquery.
#[derive(Default)]
pub struct Cache {
    results: HashMap<Vec<u8>, SqlResult<Value<'static>>>,
    result_bytes: usize,
    members: Option<Rc<Members>>,
    table: Option<Rc<Table>>,
}

/// The result of an uncorrelated `IN` subquery.
struct Members {
    keys: HashSet<Box<[u8]>>,
    errors: SqlErrors,
    _reservation: Reservation,
}

/// The input rows of a correlated subquery.
struct Table {
    rows: Rows,
    index: Option<Index>,
    _reservation: Reservation,
}

struct Index {
    /// The outer side of each equality.
    probes: Vec<Expr>,
    /// Sorted pairs of the hash of a row's inner sides and the row's index. The subquery's `WHERE` removes collisions.
    entries: Vec<(u64, usize)>,
}

fn key_of(value: &Value) -> Vec<u8> {
    let mut key = Vec::new();
    encoding::write_key(value, &mut key);
    key
}

/// Returns `None` if a value is null, because null equals nothing.
fn hash_of(keys: &Rows, row: usize, scratch: &mut Vec<u8>) -> Option<u64> {
    scratch.clear();
    for value in keys.columns.iter().map(|column| column.value(row)) {
        encoding::write_key(Some(&value).filter(|value| !value.is_null())?, scratch);
    }
    Some(xxhash_rust::xxh3::xxh3_64(scratch))
}

fn first_error(errors: SqlErrors) -> SqlResult<()> {
    errors.iter().next().map_or(Ok(()), Err)
}

impl<'a> QueryRun<'a> {
    /// `args` are the subquery's parameters, and then the operand of `IN`.
    pub fn subquery(
        &'a self,
        subquery: Subquery,
        ty: Type,
        args: &[Vector],
        rows: usize,
        budget: &TextBudget,
    ) -> Result<Vector, Halt> {
        if let (SubqueryKind::In, [operand]) = (subquery.kind, args) {
            let members = self.members(subquery.plan)?;
            return Ok(budget.collect(ty, rows, |row| members.contains(&operand.get(row)?)));
        }
        let mut halt = None;
        let results = budget.collect(ty, rows, |row| match halt {
            None => self.cached_result(subquery, args, row).unwrap_or_else(|cause| {
                halt = Some(cause);
                Ok(Value::Null)
            }),
            Some(_) => Ok(Value::Null),
        });
        halt.map_or(Ok(results), Err)
    }

    fn members(&'a self, plan: usize) -> Result<Rc<Members>, Halt> {
        let cache = &self.inputs[plan].cache;
        if let Some(members) = &cache.borrow().members {
            return Ok(members.clone());
        }
        let (mut keys, mut reservation, mut value_errors) =
            (HashSet::new(), self.resources.memory.reserve(), SqlErrors::default());
        let errors = self.execute(plan, &[], None, &mut |rows| {
            value_errors = value_errors | rows.columns[0].all_errors();
            (0..rows.len).map(|row| key_of(&rows.columns[0].value(row))).try_for_each(|key| {
                let bytes = ENTRY_BYTES + key.len();
                if keys.insert(key.into_boxed_slice()) { reservation.grow(bytes) } else { Ok(()) }
            })
        })?;
        let members = Members { keys, errors: errors | value_errors, _reservation: reservation };
        Ok(cache.borrow_mut().members.insert(members.into()).clone())
    }

    fn cached_result(
        &'a self,
        subquery: Subquery,
        args: &[Vector],
        row: usize,
    ) -> Result<SqlResult<Value<'static>>, Halt> {
        let (cache, mut key) = (&self.inputs[subquery.plan].cache, Vec::new());
        args.iter().for_each(|arg| encoding::write(&arg.get(row), &mut key));
        if let Some(result) = cache.borrow().results.get(&key) {
            return Ok(result.clone());
        }
        let args: Vec<_> = args.iter().map(|arg| arg.take(&[row])).collect();
        let result = self.run_subquery(subquery, &args)?;
        let mut cache = cache.borrow_mut();
        if cache.result_bytes > MAX_CACHED_BYTES {
            (cache.results, cache.result_bytes) = Default::default();
        }
        cache.result_bytes += 2 * ENTRY_BYTES + key.len() + result.as_ref().map_or(0, Value::heap_bytes);
        cache.results.insert(key, result.clone());
        Ok(result)
    }

    /// Runs the subquery for one outer row, so each of the `args` has one value.
    fn run_subquery(
        &'a self,
        Subquery { plan, kind }: Subquery,
        args: &[Vector],
    ) -> Result<SqlResult<Value<'static>>, Halt> {
        let (parameters, operand) = args.split_at(args.len() - usize::from(kind == SubqueryKind::In));
        let mut result = None::<SqlResult<Value<'static>>>;
        let mut take = |rows: Rows| {
            for row in 0..rows.len {
                let cell = rows.columns.first().map_or(Ok(Value::Null), |column| column.get(row));
                let (next, is_final) = match kind {
                    SubqueryKind::Exists => (Ok(Value::Boolean(true)), true),
                    SubqueryKind::Scalar if result.is_some() => (Err(SqlError::SeveralRows), true),
                    SubqueryKind::Scalar => (cell.map(Value::into_owned), false),
                    SubqueryKind::In => match (operand[0].get(0), cell) {
                        (Err(error), _) | (_, Err(error)) => (Err(error), true),
                        (Ok(Value::Null), _) => (Ok(Value::Null), true),
                        (_, Ok(Value::Null)) => (Ok(Value::Null), false),
                        (Ok(wanted), Ok(member)) if wanted.compare(&member).is_eq() => (Ok(Value::Boolean(true)), true),
                        _ => continue,
                    },
                };
                result = Some(next);
                if is_final {
                    return Err(Halt::ConsumerDone);
                }
            }
            Ok(())
        };
        let errors = if parameters.is_empty() {
            self.execute(plan, parameters, None, &mut take)?
        } else {
            let table = self.table(plan)?;
            self.execute(plan, parameters, Some(&mut *table.candidates(parameters)?), &mut take)?
        };
        let empty_result = if kind == SubqueryKind::Scalar { Value::Null } else { Value::Boolean(false) };
        Ok(first_error(errors).and(result.unwrap_or(Ok(empty_result))))
    }

    fn table(&self, plan: usize) -> Result<Rc<Table>, Halt> {
        let input = &self.inputs[plan];
        if let Some(table) = &input.cache.borrow().table {
            return Ok(table.clone());
        }
        let mut held = BufferedRows::new(&self.resources.memory);
        input.spool.pages().try_for_each(|page| held.add(&page?))?;
        let (rows, mut reservation) = held.finish();
        reservation.grow(rows.len * size_of::<u64>())?;
        let index = match input.remaining_steps.first() {
            Some(Step::Filter(condition)) => Index::of(condition, &rows)?,
            _ => None,
        };
        Ok(input.cache.borrow_mut().table.insert(Table { rows, index, _reservation: reservation }.into()).clone())
    }
}

impl Members {
    fn contains(&self, operand: &Value) -> SqlResult<Value<'static>> {
        first_error(self.errors)?;
        let has = |value: &Value| self.keys.contains(&key_of(value)[..]);
        Ok(match operand {
            _ if self.keys.is_empty() => Value::Boolean(false),
            Value::Null => Value::Null,
            _ if has(operand) => Value::Boolean(true),
            _ if has(&Value::Null) => Value::Null,
            _ => Value::Boolean(false),
        })
    }
}

impl Index {
    /// Returns `None` if `condition` has no equality between an inner and an outer value, or if an inner value has an
    /// error.
    fn of(condition: &Expr, rows: &Rows) -> Result<Option<Self>, Halt> {
        let is_inner = |side: &Expr| !side.contains(|kind| matches!(kind, Kind::Parameter(_) | Kind::Subquery(_)));
        let is_outer = |side: &Expr| !side.contains(|kind| matches!(kind, Kind::Column(_) | Kind::Subquery(_)));
        let terms = if condition.kind == Kind::And { &condition.args[..] } else { std::slice::from_ref(condition) };
        let equalities = terms.iter().filter(|term| term.kind == Kind::Compare(Comparison::Equal));
        let (keys, probes): (Vec<_>, Vec<_>) = equalities
            .flat_map(|term| [(&term.args[0], &term.args[1]), (&term.args[1], &term.args[0])])
            .filter(|(inner, outer)| is_inner(inner) && is_outer(outer))
            .map(|(inner, outer)| (inner.clone(), outer.clone()))
            .unzip();
        if keys.is_empty() {
            return Ok(None);
        }
        let (mut entries, mut first, mut has_error, mut scratch) = (Vec::new(), 0, false, Vec::new());
        Context::default().project(&keys, rows, |_, keys| {
            has_error |= keys.columns.iter().any(|column| !column.all_errors().is_empty());
            entries.extend((0..keys.len).filter_map(|row| Some((hash_of(&keys, row, &mut scratch)?, first + row))));
            first += keys.len;
            Ok(())
        })?;
        entries.sort_unstable();
        Ok((!has_error).then_some(Self { probes, entries }))
    }

    /// Returns the entries of the rows that may match, or `None` if an outer value has an error.
    fn find(&self, parameters: &[Vector]) -> Result<Option<&[(u64, usize)]>, Halt> {
        let mut found = None;
        Context { parameters, run: None, patterns: &[] }.project(
            &self.probes,
            &Rows { len: 1, columns: Vec::new() },
            |_, keys| {
                let range = hash_of(&keys, 0, &mut Vec::new()).map_or(0..0, |hash| {
                    self.entries.partition_point(|entry| entry.0 < hash)
                        ..self.entries.partition_point(|entry| entry.0 <= hash)
                });
                found = keys.columns.iter().all(|column| column.error(0).is_none()).then(|| &self.entries[range]);
                Ok(())
            },
        )?;
        Ok(found)
    }
}

impl Table {
    /// Returns the pages of rows that the subquery has to scan. The first is short, since it often decides an `EXISTS`
    /// or `IN`.
    fn candidates<'t>(&'t self, parameters: &[Vector]) -> Result<Box<dyn Iterator<Item = Rows> + 't>, Halt> {
        const FIRST_PAGE_ROWS: usize = 64;
        let found = self.index.as_ref().map(|index| index.find(parameters)).transpose()?.flatten();
        let len = found.map_or(self.rows.len, <[_]>::len);
        let starts =
            std::iter::once(0).chain((FIRST_PAGE_ROWS..).step_by(PAGE_ROWS)).take_while(move |first| *first < len);
        Ok(Box::new(starts.map(move |first| {
            let count = (if first == 0 { FIRST_PAGE_ROWS } else { PAGE_ROWS }).min(len - first);
            match found {
                Some(entries) => {
                    self.rows.take(&entries[first..][..count].iter().map(|entry| entry.1).collect::<Vec<_>>())
                }
                None => self.rows.sliced(first, count),
            }
        })))
    }
}
