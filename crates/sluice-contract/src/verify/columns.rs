//! Checks a job's columns against those that the contract declares.

use super::ViolationType::{self, *};
use super::job::{Change, Column, Nullability, Origin, StoredTable, Write};
use super::relation::eq_ignore_case;
use super::{DerivedColumn, Findings, VerifyContext, Violation, nested, types};
use crate::model::{ColumnType, Dataset, SchemaColumn};

fn declared(dataset: &Dataset) -> Vec<&SchemaColumn> {
    dataset.schema().into_iter().flat_map(|schema| schema.outermost()).collect()
}

impl VerifyContext<'_> {
    /// Returns the dataset that `origin` refers to. Outputs that the job reads back are numbered after the inputs.
    pub(super) fn source(&self, origin: &Origin) -> &Dataset {
        self.inputs.get(origin.input).unwrap_or_else(|| &self.outputs[origin.input - self.inputs.len()])
    }

    /// Returns a violation for a column that `dataset` does not declare, unless such columns are allowed.
    fn undeclared(&self, kind: ViolationType, dataset: &Dataset, column: &str) -> Option<Violation> {
        let is_closed =
            self.options.reject_undeclared_fields || dataset.schema().is_some_and(|schema| schema.matching.complete);
        let message = format!("the contract does not list `{column}` among the columns of {}", dataset.name);
        is_closed.then(|| Violation::new(kind, message, "declare it, or leave it out").of_column(column))
    }
}

/// Checks the presence and types of columns. If rows are added, `given` names the columns that every new row has a
/// value for.
fn check_schema(
    context: &VerifyContext,
    dataset: &Dataset,
    (columns, given): (&[Column], Option<Vec<&str>>),
    [missing, mistyped, extra]: [ViolationType; 3],
    findings: &mut Findings,
) {
    let (name, declared) = (&dataset.name, declared(dataset));
    let is_needed = |column: &&&SchemaColumn| !dataset.is_optional(&column.name);
    for column in declared
        .iter()
        .filter(is_needed)
        .filter(|column| given.as_ref().is_some_and(|given| !given.iter().any(|one| eq_ignore_case(one, &column.name))))
    {
        let remedy = format!("add a column named {}", column.name);
        findings.add(
            Violation::new(missing, format!("{name} lacks the required column `{}`", column.name), remedy)
                .of_column(&column.name),
        );
    }
    for column in columns {
        let Some(wanted) = declared.iter().find(|wanted| eq_ignore_case(&wanted.name, &column.name)) else {
            context.undeclared(extra, dataset, &column.name).into_iter().for_each(|violation| findings.add(violation));
            continue;
        };
        let Some(expected) = wanted.known_types().next().map(types::name) else { continue };
        let is_exact = dataset.schema().is_some_and(|schema| schema.matching.exact_widths);
        // SQL does not show a timestamp's unit and zone, so types with the same name match.
        let fits = |wanted: &ColumnType, actual: &ColumnType| {
            wanted.admits(actual)
                || types::name(wanted) == types::name(actual)
                || !is_exact && wanted.admits_loosely(actual)
        };
        let (subject, remedy) =
            (format!("`{}` of {name}", wanted.name), format!("write CAST(… AS {expected}), or change the contract"));
        let violation = match &column.kind {
            Some(actual) if *actual == ColumnType::Null || wanted.known_types().any(|kind| fits(kind, actual)) => {
                continue;
            }
            Some(actual) => {
                let actual = types::name(actual);
                Violation::new(mistyped, format!("{subject} is {actual}, and the contract says {expected}"), remedy)
                    .between(expected, actual)
            }
            None => Violation::unproved(format!("the type of {subject} cannot be derived"), remedy),
        };
        findings.add(violation.of_column(&wanted.name));
    }
}

/// Checks the columns of an input. Only events show its actual columns. For SQL, the declared ones are assumed.
pub fn check_input(context: &VerifyContext, input: &Dataset, read: &StoredTable, findings: &mut Findings) {
    if let Some(columns) = &read.columns {
        let given = columns.iter().map(|column| column.name.as_str()).collect();
        check_schema(
            context,
            input,
            (columns, Some(given)),
            [MissingInputField, InputFieldTypeMismatch, UndeclaredInputColumn],
            findings,
        );
    }
}

/// Matches the columns of an INSERT without a column list by position. An unnamed value gets the name declared at its
/// position, and a named value must already have that name.
fn name_by_position(output: &Dataset, keys: &[String], columns: &mut [Column], findings: &mut Findings) {
    // Partition keys come last, and a key with a fixed value occupies no position.
    let key_index = |name: &str| keys.iter().position(|key| eq_ignore_case(key, name));
    let (fixed, positional): (Vec<_>, Vec<_>) = columns
        .iter_mut()
        .partition(|column| key_index(&column.name).is_some() && column.kind == Some(ColumnType::Null));
    let mut expected_order = declared(output);
    expected_order.retain(|wanted| !fixed.iter().any(|column| eq_ignore_case(&column.name, &wanted.name)));
    expected_order.sort_by_key(|wanted| key_index(&wanted.name));
    let mut is_in_order = true;
    for (column, wanted) in positional.into_iter().zip(expected_order) {
        if column.name.is_empty() {
            column.name.clone_from(&wanted.name);
        }
        is_in_order &= eq_ignore_case(&column.name, &wanted.name);
    }
    if !is_in_order {
        let message = format!("INSERT goes by position, and the columns are not in the order of {}", output.name);
        findings.add(Violation::unproved(message, "name the columns: INSERT INTO table (a, b) SELECT …"));
    }
}

/// Checks the columns that `write` puts into `output`, and returns what was derived about them.
pub fn check_output(
    context: &VerifyContext,
    output: &Dataset,
    write: &Write,
    findings: &mut Findings,
) -> Vec<DerivedColumn> {
    for origin in &write.operations.undeclared {
        match context.undeclared(UndeclaredInputColumn, context.source(origin), &origin.column) {
            Some(violation) => findings.add(violation),
            None => findings.leave_unchecked(format!(
                "whether {} has a column `{}`",
                context.source(origin).name,
                origin.column
            )),
        }
    }
    let mut columns = match (&write.change, &write.target.columns) {
        (Change::Delete { .. }, _) => return Vec::new(),
        (_, Some(columns)) => columns.clone(),
        (_, None) => {
            let remedy = "list them in place of `*`, or send the output's `schema` facet";
            findings.add(Violation::unproved(format!("the columns of {} cannot be determined", output.name), remedy));
            return Vec::new();
        }
    };
    if write.change == Change::RowsByPosition {
        name_by_position(output, write.partition_keys.as_deref().unwrap_or_default(), &mut columns, findings);
    }
    let given = match &write.change {
        Change::Update(_) => None,
        Change::Merge { inserted, .. } => inserted.as_ref().map(|names| names.iter().map(String::as_str).collect()),
        _ => Some(columns.iter().map(|column| column.name.as_str()).collect()),
    };
    check_schema(
        context,
        output,
        (&columns, given),
        [MissingOutputField, OutputFieldTypeMismatch, UndeclaredOutputColumn],
        findings,
    );
    for column in &columns {
        if write.change == Change::Definition {
            nested::check_definition(output, column, findings);
            continue;
        }
        nested::check(context, output, column, findings);
        check_nullability(output, column, findings);
        check_origins(context, output, column, findings);
    }
    let derived = |column: Column| DerivedColumn {
        kind: column.kind.as_ref().map(types::name),
        nullable: (column.nulls != Nullability::Unknown).then_some(column.nulls == Nullability::Possible),
        from: column
            .origins
            .iter()
            .map(|origin| format!("{}.{}", context.source(origin).name, origin.column))
            .collect(),
        name: column.name,
    };
    columns.into_iter().map(derived).collect()
}

fn check_nullability(output: &Dataset, column: &Column, findings: &mut Findings) {
    let Some(wanted) = declared(output)
        .into_iter()
        .find(|wanted| eq_ignore_case(&wanted.name, &column.name) && output.forbids_nulls(&wanted.name))
    else {
        return;
    };
    let (subject, remedy) = (
        format!("`{}` of {}", wanted.name, output.name),
        "use COALESCE, or WHERE … IS NOT NULL; an event needs its `sql` facet",
    );
    let violation = match column.nulls {
        Nullability::Never => return,
        Nullability::Unknown => Violation::unproved(format!("nothing shows that {subject} is never null"), remedy),
        Nullability::Possible => Violation::new(
            OutputFieldNullabilityMismatch,
            format!("{subject} can be null, which the contract forbids"),
            remedy,
        )
        .between("not null", "nullable"),
    };
    findings.add(violation.of_column(&wanted.name));
}

/// Checks that no sensitive column flows into an unmarked one and, in strict mode, that no CONTROL input feeds it.
fn check_origins(context: &VerifyContext, output: &Dataset, column: &Column, findings: &mut Findings) {
    let (subject, is_marked) = (format!("`{}` of {}", column.name, output.name), output.is_sensitive(&column.name));
    for origin in &column.origins {
        let (input, from) = (context.source(origin), &origin.column);
        if input.is_sensitive(from) && !is_marked {
            findings.add(Violation::leak((input, from), (output, &column.name)));
        }
        if context.options.strict && input.storage.role().is_some_and(|role| eq_ignore_case(role, "control")) {
            let message = format!("the CONTROL input {} feeds {subject}", input.name);
            findings.add(
                Violation::new(RoleConsistencyViolation, message, "use it only to filter or join")
                    .of_column(&column.name),
            );
        }
    }
    if column.has_unknown_origins && !is_marked && context.inputs.iter().any(|input| input.has_sensitive_columns()) {
        let remedy = "name the columns that it is derived from, or send the `columnLineage` or `sql` facet";
        let unproved =
            Violation::unproved(format!("nothing shows that no sensitive column flows into {subject}"), remedy);
        findings.add(Violation { kind: OutputFieldSensitivityMismatch, ..unproved }.of_column(&column.name));
    }
}
