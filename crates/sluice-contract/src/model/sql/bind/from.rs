//! The tables that a query reads: the batch, those of `WITH`, and subqueries.

use sqlparser::ast::{self, TableFactor};

use super::scope::{Level, Table};
use super::{BindResult, Binder, coerce, excerpt, unsupported};
use crate::model::rules::query::TABLE;
use crate::model::sql::plan::{Plan, Source, Step, Subquery, SubqueryKind};
use crate::model::sql::tree::{Expr, Kind};
use crate::model::sql::{Type, problem};

/// The result of a bound `SELECT`.
pub struct Relation {
    pub plan: Plan,
    pub columns: Vec<(String, Type)>,
    pub in_utc: Vec<bool>,
}

impl Relation {
    pub fn first_column(&self) -> Option<Expr> {
        self.columns.first().map(|(_, ty)| Expr::column(*ty, 0).in_utc_if(self.in_utc[0]))
    }
}

impl<'a> Binder<'a> {
    /// Binds a `FROM` clause. If the plan reads the batch, its columns are filled in later from [`Table::used`].
    pub(super) fn from(&mut self, from: &'a [ast::TableWithJoins]) -> BindResult<(Plan, Table)> {
        let factor = match from {
            [] => return Ok((Plan { source: Source::OneRow, steps: Vec::new() }, Table::of_row(&[]))),
            [only] if only.joins.is_empty() => &only.relation,
            _ => return Err(unsupported("JOIN")),
        };
        let of = |relation: Relation, name| {
            (relation.plan, Table { name, columns: relation.columns, in_utc: relation.in_utc, used: None })
        };
        let ((plan, mut table), alias) = match factor {
            TableFactor::Derived { lateral: false, subquery, alias, sample: None } => {
                (of(self.query(subquery)?, None), alias)
            }
            // Any other modifier, such as TABLESAMPLE, would appear in the table factor's text.
            TableFactor::Table { name, alias, .. }
                if factor.to_string()
                    == alias.iter().fold(name.to_string(), |name, alias| format!("{name} {alias}")) =>
            {
                let name = name.0.last().and_then(|part| part.as_ident()).map_or("", |part| &part.value);
                match self.ctes.iter().rposition(|(named, _)| named.alias.name.value.eq_ignore_ascii_case(name)) {
                    Some(index) => (of(self.cte(index)?, Some(name.to_owned())), alias),
                    None if name == TABLE => {
                        let (name, used) = (Some(name.to_owned()), Some(Vec::new()));
                        let plan = Plan { source: Source::Batch(Vec::new()), steps: Vec::new() };
                        ((plan, Table { name, used, ..Table::of_row(self.input.columns) }), alias)
                    }
                    None => {
                        return Err(problem(
                            format!("the query reads `{name}`, which is not the batch"),
                            "read `batch`",
                        ));
                    }
                }
            }
            other => return Err(unsupported(other)),
        };
        if let Some(alias) = alias {
            // Column aliases apply by position, and the query does not see the batch's columns in their original order.
            if table.used.is_some() && !alias.columns.is_empty() {
                return Err(unsupported(factor));
            }
            table.name = Some(alias.name.value.clone());
            rename(&mut table.columns, alias)?;
        }
        Ok((plan, table))
    }

    /// Binds a `WITH` table. It is bound again wherever it is read, and sees only what was in scope at its definition.
    fn cte(&mut self, index: usize) -> BindResult<Relation> {
        const NODES_PER_CTE: usize = 200;
        self.charge(NODES_PER_CTE)?;
        let later = self.ctes.split_off(index);
        let (named, depth) = later[0];
        let hidden: Vec<_> = self.levels[depth..].iter_mut().map(|level| level.table.take()).collect();
        let mut relation = self.query(&named.query)?;
        self.levels[depth..].iter_mut().zip(hidden).for_each(|(level, table)| level.table = table);
        self.ctes.extend(later);
        rename(&mut relation.columns, &named.alias)?;
        Ok(relation)
    }

    pub(super) fn subquery(
        &mut self,
        written: &'a ast::Query,
        kind: SubqueryKind,
        operand: Option<Expr>,
    ) -> BindResult {
        self.levels.push(Level::default());
        let relation = self.query(written)?;
        let mut args = self.levels.pop().expect("the level was just opened").parameters;
        let only_column = || {
            let several = || problem(format!("{} must give one column", excerpt(written)), "select one value");
            relation.first_column().filter(|_| relation.columns.len() == 1).ok_or_else(several)
        };
        let (ty, steps) = match (kind, operand) {
            (_, Some(operand)) => {
                let [operand, member] = coerce::comparable([operand, only_column()?], format!("IN ({written})"))?;
                args.push(operand);
                (Type::Boolean, vec![Step::Project(vec![member])])
            }
            (SubqueryKind::Exists, _) => {
                (Type::Boolean, vec![Step::Project(Vec::new()), Step::Limit { offset: 0, count: Some(1) }])
            }
            // A second row is already an error, so no more than two are needed.
            _ => (only_column()?.ty, vec![Step::Limit { offset: 0, count: Some(2) }]),
        };
        let (mut plan, is_in_utc) = (relation.plan, relation.in_utc.first() == Some(&true));
        plan.steps.extend(steps);
        self.plans.push(plan);
        Ok(Expr::new(ty, Kind::Subquery(Subquery { plan: self.plans.len() - 1, kind }), args).in_utc_if(is_in_utc))
    }
}

fn rename(columns: &mut [(String, Type)], alias: &ast::TableAlias) -> BindResult<()> {
    if alias.columns.len() > columns.len() {
        return Err(problem(format!("`{}` names more columns than it has", alias.name), "remove the extra names"));
    }
    columns.iter_mut().zip(&alias.columns).for_each(|((name, _), new)| name.clone_from(&new.name.value));
    Ok(())
}
