//! Problems that show only when a contract's parts are seen together.

use indexmap::{IndexMap, IndexSet};

use super::sql::{SqlProblem, Type, bind};
use super::values::path;
use super::{
    Check, ColumnType, Contract, Dataset, Diagnostic, Diagnostics, Position, Rule, SchemaColumn, label_problem,
};

/// Runs the lints that apply to a whole contract in any dialect.
pub fn whole(contract: &Contract, max_checks: usize, diagnostics: &Diagnostics) {
    let mut names = IndexSet::new();
    for dataset in &contract.datasets {
        let (path, at) = dataset.checks.first().map_or(("", Position::START), |check| (&check.path, check.at));
        let problem = if names.insert(&dataset.name) { label_problem(&dataset.name) } else { Some("is used twice") };
        if let Some(problem) = problem.filter(|_| contract.datasets.len() > 1 || dataset.name != contract.name) {
            diagnostics.add(Diagnostic::error(path, at, format!("the dataset name {:?} {problem}", dataset.name)));
        }
        if dataset.checks.is_empty() {
            let which = if contract.datasets.len() > 1 {
                format!("the dataset `{}`", dataset.name)
            } else {
                "the contract".to_owned()
            };
            let no_checks =
                Diagnostic::warning(path, at, format!("{which} has no checks, so any readable batch passes"));
            diagnostics.add(no_checks.suggest("describe its columns, or add rules"));
        }
        checks_against_schema(&dataset.checks, dataset, diagnostics);
    }
    if let Some(check) = contract.datasets.iter().flat_map(|dataset| &dataset.checks).nth(max_checks) {
        let message = format!("the contract makes more than {max_checks} checks (SLUICE_MAX_CHECKS)");
        diagnostics.add(Diagnostic::error(&check.path, check.at, message).suggest("split it into several contracts"));
    }
}

/// Finds the declared column that `name` refers to or is a path into, and returns it with the rest of the path.
fn declared_root<'s, 'n>(
    declared: &IndexMap<&str, &'s SchemaColumn>,
    name: &'n str,
) -> Option<(&'s SchemaColumn, &'n str)> {
    [(name, "")].into_iter().chain(path::roots(name)).find_map(|(root, rest)| Some((*declared.get(root)?, rest)))
}

fn declared_columns(dataset: &Dataset) -> IndexMap<&str, &SchemaColumn> {
    dataset.schema().into_iter().flat_map(|schema| &schema.columns).map(|column| (&*column.name, column)).collect()
}

fn only_type<'s>(declared: &IndexMap<&str, &'s SchemaColumn>, name: &str) -> Option<&'s ColumnType> {
    let (column, rest) = declared_root(declared, name)?;
    column.only_type()?.at_path(rest)
}

/// Type-checks the SQL of `checks` against the declared column types. A problem is an error if `is_strict`, and
/// otherwise a warning. After a warning, the engine runs into the same problem and reports that check as not evaluated.
pub fn sql(checks: &[Check], dataset: &Dataset, is_strict: bool, diagnostics: &Diagnostics) {
    let declared = declared_columns(dataset);
    let with_declared_types = |names: &[String], find_problem: &dyn Fn(bind::Input) -> Option<SqlProblem>| {
        let type_of = |name| only_type(&declared, name).map_or(Type::Undeclared, Type::of_column);
        let columns: Vec<_> = names.iter().map(|name| (name.as_str(), type_of(name))).collect();
        let times = bind::Times { as_of: Default::default(), partition_date: Some(Default::default()) };
        find_problem(bind::Input { columns: &columns, times })
    };
    for check in checks.iter().filter(|check| check.active) {
        let condition_problems = check
            .conditions()
            .map(|it| with_declared_types(&it.columns, &|input| bind::condition(&it.syntax, input).err()));
        let query_problem =
            check.query().map(|it| with_declared_types(&it.columns, &|input| bind::figure(&it.syntax, input).err()));
        for problem in condition_problems.chain(query_problem).flatten() {
            let diagnostic = match is_strict {
                true => Diagnostic::error(&check.path, check.at, problem.message),
                false => Diagnostic::warning(
                    &check.path,
                    check.at,
                    format!("{}; the check will not be evaluated", problem.message),
                ),
            };
            diagnostics.add(diagnostic.suggest(problem.suggestion));
        }
    }
}

/// Reports checks that name an undeclared column or do not fit a column's declared type. These are only warnings,
/// because Pointblank loads such contracts.
pub fn checks_against_schema(checks: &[Check], dataset: &Dataset, diagnostics: &Diagnostics) {
    let Some(schema) = dataset.schema() else { return };
    let declared = declared_columns(dataset);
    let names: Vec<&str> = declared.keys().copied().collect();

    let roots: IndexSet<&str> = names.iter().flat_map(|name| path::roots(name)).map(|(root, _)| root).collect();
    let is_known = |name: &str| {
        declared_root(&declared, name).is_some()
            || roots.contains(name)
            || dataset.ignores_name_case() && names.iter().any(|declared| declared.eq_ignore_ascii_case(name))
            || path::roots(name).any(|(root, _)| roots.contains(root))
    };
    let is_closed = schema.matching.complete && schema.matching.case_sensitive_colnames;

    let mut reported = IndexSet::new();
    for check in checks.iter().filter(|check| check.active) {
        let warning = |message: String| Diagnostic::warning(&check.path, check.at, message);
        let mut named = check.named_columns();
        if let Rule::ColumnExists(column) = &check.rule {
            named.push(column);
        }
        for name in named.into_iter().filter(|name| is_closed && !is_known(name)) {
            let unknown = warning(format!(
                "column `{name}` is not in the schema, so no batch can pass both the schema and this step"
            ));
            // A suggestion compares the name with every column, which is too slow for thousands of each.
            const MAX_SUGGESTIONS: usize = 100;
            reported.insert(name);
            diagnostics.add(if reported.len() <= MAX_SUGGESTIONS {
                unknown.suggest_among(name, &names)
            } else {
                unknown
            });
        }
        if let Some(conflict) = check.rule.type_conflict(|name| only_type(&declared, name)) {
            let unrunnable = warning(format!("{conflict}; the check will not be evaluated"));
            diagnostics
                .add(unrunnable.suggest("change the column's type or the rule; values for a text column go in quotes"));
        }
    }
}
