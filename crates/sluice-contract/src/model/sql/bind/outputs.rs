//! The output columns of a `SELECT`.

use sqlparser::ast::{self, ExcludeSelectItem, RenameSelectItem, SelectItem, SelectItemQualifiedWildcardKind};

use super::scope::find_named;
use super::{BindResult, Binder, coerce, excerpt, unsupported};
use crate::model::sql::tree::Expr;
use crate::model::sql::{function_name, problem};

/// The output columns, each with its name.
pub type Outputs = Vec<(String, Expr)>;

impl<'a> Binder<'a> {
    pub(super) fn outputs(&mut self, items: &'a [SelectItem]) -> BindResult<Outputs> {
        let mut outputs = Vec::new();
        for item in items {
            match item {
                SelectItem::UnnamedExpr(expr) => {
                    outputs.push((default_name(expr), coerce::literal_as_text(self.expr(expr)?)))
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    outputs.push((alias.value.clone(), coerce::literal_as_text(self.expr(expr)?)));
                }
                SelectItem::Wildcard(options) => outputs.extend(self.wildcard(options)?),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options)
                    if self.level().table.as_ref().is_some_and(|table| table.is_named(last_part(name))) =>
                {
                    outputs.extend(self.wildcard(options)?);
                }
                other => return Err(unsupported(other)),
            }
        }
        Ok(outputs)
    }

    fn wildcard(&mut self, options: &'a ast::WildcardAdditionalOptions) -> BindResult<Outputs> {
        let table = self.level().table.as_mut().filter(|_| options.opt_ilike.is_none() && options.opt_alias.is_none());
        let table = table.ok_or_else(|| unsupported(format!("*{options}")))?;
        let mut outputs: Outputs =
            (0..table.columns.len()).map(|index| (table.columns[index].0.clone(), table.column(index))).collect();
        self.charge(outputs.len() / 10)?;
        let index_of = |outputs: &Outputs, name: &str| {
            find_named(outputs, name)?.ok_or_else(|| problem(format!("`*` has no column `{name}`"), "check the name"))
        };
        let excluded = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let excepted =
            options.opt_except.iter().flat_map(|list| list.additional_elements.iter().chain([&list.first_element]));
        for name in excluded.iter().map(last_part).chain(excepted.map(|name| name.value.as_str())) {
            outputs.remove(index_of(&outputs, name)?);
        }
        for replacement in options.opt_replace.iter().flat_map(|list| &list.items) {
            let index = index_of(&outputs, &replacement.column_name.value)?;
            outputs[index].1 = coerce::literal_as_text(self.expr(&replacement.expr)?);
        }
        let renamed = match &options.opt_rename {
            Some(RenameSelectItem::Single(pair)) => std::slice::from_ref(pair),
            Some(RenameSelectItem::Multiple(pairs)) => pairs,
            None => &[],
        };
        for pair in renamed {
            let index = index_of(&outputs, &pair.ident.value)?;
            outputs[index].0.clone_from(&pair.alias.value);
        }
        Ok(outputs)
    }

    /// Binds a key of `GROUP BY`. An input column hides an output column of the same name.
    pub(super) fn group_key(&mut self, written: &'a ast::Expr) -> BindResult {
        let table = self.level().table.as_ref();
        match without_parentheses(written) {
            ast::Expr::Identifier(name)
                if table.is_some_and(|table| find_named(&table.columns, &name.value) != Ok(None)) =>
            {
                self.expr(written)
            }
            _ => self.sort_key(written),
        }
    }

    /// Binds a key of `ORDER BY`, which may be the name or the number of an output column.
    pub(super) fn sort_key(&mut self, written: &'a ast::Expr) -> BindResult {
        let outputs = &self.level().aliases;
        let index = match without_parentheses(written) {
            ast::Expr::Identifier(name) => find_named(outputs, &name.value)?,
            ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => {
                let number = digits.parse::<usize>().ok().filter(|number| (1..=outputs.len()).contains(number));
                Some(
                    number.ok_or_else(|| {
                        problem(format!("{} is not an output column", excerpt(written)), "count from 1")
                    })? - 1,
                )
            }
            _ => None,
        };
        match index.map(|index| outputs[index].1.clone()) {
            Some(output) => self.clone_charged(&output),
            None => self.expr(written).map(coerce::literal_as_text),
        }
    }
}

fn without_parentheses(written: &ast::Expr) -> &ast::Expr {
    if let ast::Expr::Nested(inner) = written { without_parentheses(inner) } else { written }
}

fn last_part(name: &ast::ObjectName) -> &str {
    name.0.last().and_then(|part| part.as_ident()).map_or("", |part| &part.value)
}

/// The name that PostgreSQL gives to a column without `AS`.
fn default_name(written: &ast::Expr) -> String {
    match written {
        ast::Expr::Identifier(name) => name.value.clone(),
        ast::Expr::CompoundIdentifier(parts) => parts.last().map(|part| part.value.clone()).unwrap_or_default(),
        ast::Expr::Function(function) => function_name(function),
        ast::Expr::Nested(inner) | ast::Expr::Cast { expr: inner, .. } => default_name(inner),
        _ => "?column?".to_owned(),
    }
}
