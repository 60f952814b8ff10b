//! Checks what a job reads and writes against the contract's inputs and outputs.

use super::ViolationType::{self, *};
use super::job::{Catalog, Change, Job, StoredTable, Write};
use super::relation::eq_ignore_case;
use super::{DerivedOutput, Findings, VerifyContext, Violation, columns};
use crate::model::Dataset;

fn display_name(stored: &StoredTable) -> Option<String> {
    stored.locations.first().map(ToString::to_string)
}

pub fn check_job(context: &VerifyContext, job: &Job) -> Findings {
    let mut findings = Findings::default();
    job.blockers.iter().for_each(|blocker| findings.add(blocker.clone()));
    if context.outputs.is_empty() {
        findings.add(Violation::new(
            InvalidContract,
            "the contract has no output",
            "list one under `outputs`, or give a dataset `direction: target`",
        ));
    }
    let unresolved = context
        .inputs
        .iter()
        .chain(&context.outputs)
        .filter_map(|dataset| context.location_of(dataset).strip_prefix("ref://"));
    for id in unresolved {
        findings.add(Violation::unsupported(
            format!("no location is given for ref://{id}"),
            format!("give the location {id}=PLACE"),
        ));
    }
    let (is_understood, locations) = (
        findings.violations.is_empty(),
        context.outputs.iter().map(|output| context.location_of(output)).collect::<Vec<_>>().join(" or "),
    );

    let mut strays = 0;
    for write in &job.writes {
        findings.inputs.extend(write.operations.reads.iter().filter_map(display_name));
        match context.output_at(&write.target.locations) {
            Some(output) => check_write(context, context.outputs[output], write, &mut findings),
            None if context.outputs.is_empty() => {}
            None => {
                let actual = display_name(&write.target).unwrap_or_default();
                let stray = Violation::new(
                    OutputLocationMismatch,
                    format!("it writes to {actual}, which is not an output of the contract"),
                    format!("write to {locations}"),
                );
                findings.add(stray.at(&actual).between(&locations, &actual));
                strays += 1;
            }
        }
    }
    findings.inputs.sort();
    findings.inputs.dedup();

    for (index, output) in context.outputs.iter().enumerate().filter(|_| is_understood) {
        let is_its = |write: &&Write| {
            context.output_at(&write.target.locations) == Some(index) && write.change != Change::Definition
        };
        let writes: Vec<_> = job.writes.iter().filter(is_its).collect();
        let must_be_written =
            strays == 0 && context.options.dataset.as_ref().is_none_or(|chosen| *chosen == output.name);
        if writes.is_empty() && must_be_written {
            let (location, remedy) = (
                context.location_of(output),
                "write it; or, for a bare SELECT or one of several jobs, name its output as `dataset`",
            );
            findings.add(
                Violation::new(MissingOutput, format!("it never writes the output {}", output.name), remedy)
                    .at(location),
            );
        }
        let reads = |input| {
            writes
                .iter()
                .flat_map(|write| &write.operations.reads)
                .any(|read| context.find(&context.inputs, &read.locations) == Some(input))
        };
        let needs_inputs =
            writes.iter().any(|write| !matches!(write.change, Change::Update(_) | Change::Delete { .. }));
        for (_, input) in context
            .inputs
            .iter()
            .enumerate()
            .filter(|(index, input)| needs_inputs && is_derived_from(output, input) && !reads(*index))
        {
            let (location, message) =
                (context.location_of(input), format!("{} is not derived from the input {}", output.name, input.name));
            findings.add(
                Violation::new(
                    MissingInput,
                    message,
                    format!("read {location}, or leave it out of the output's `derivedFrom`"),
                )
                .at(location),
            );
        }
    }
    findings
}

fn is_derived_from(output: &Dataset, input: &Dataset) -> bool {
    output.storage.derived_from().is_none_or(|names| names.contains(&input.name.trim_start_matches("inputs.")))
}

fn check_write(context: &VerifyContext, output: &Dataset, write: &Write, findings: &mut Findings) {
    for read in &write.operations.reads {
        match context
            .find(&context.inputs, &read.locations)
            .map(|input| context.inputs[input])
            .filter(|input| is_derived_from(output, input))
        {
            Some(input) => {
                check_storage(
                    input,
                    read,
                    [InputFormatMismatch, MissingInputCatalogRegistration, InputCatalogMismatch],
                    findings,
                );
                columns::check_input(context, input, read, findings);
            }
            None if context.options.allow_undeclared_inputs
                || context.find(&context.outputs, &read.locations).is_some() => {}
            None => {
                let actual = display_name(read).unwrap_or_default();
                let remedy = "declare it under `inputs` and in any `derivedFrom`, or do not read it";
                findings.add(
                    Violation::new(
                        UndeclaredInput,
                        format!("it reads {actual}, which is not an input of {}", output.name),
                        remedy,
                    )
                    .at(&actual),
                );
            }
        }
    }
    check_storage(
        output,
        &write.target,
        [OutputFormatMismatch, MissingOutputCatalogRegistration, OutputCatalogMismatch],
        findings,
    );
    if write.target.locations.is_empty() && output.storage.location.is_some() {
        findings.leave_unchecked(format!("the location of {}", output.name));
    }
    check_save_mode(output, write, findings);
    check_partitioning(output, write, findings);
    let columns = columns::check_output(context, output, write, findings);
    let save_mode = write.save_mode.map(str::to_owned);
    findings.outputs.push(DerivedOutput {
        dataset: output.name.clone(),
        location: display_name(&write.target),
        save_mode,
        columns,
    });
}

/// Checks the format and the catalog registration of a table against those that `dataset` declares.
fn check_storage(
    dataset: &Dataset,
    stored: &StoredTable,
    [of_format, unregistered, of_catalog]: [ViolationType; 3],
    findings: &mut Findings,
) {
    let (name, location) = (&dataset.name, display_name(stored).unwrap_or_default());
    let differs = |kind, what: &str, expected: &str, actual: &str| {
        Violation::new(
            kind,
            format!("the {what} of {name} is {actual}, and the contract says {expected}"),
            format!("use {expected}"),
        )
        .at(&location)
        .between(expected, actual)
    };
    match (&dataset.storage.format, &stored.format) {
        (Some(expected), Some(actual)) if !eq_ignore_case(expected, actual) => {
            findings.add(differs(of_format, "format", expected, actual))
        }
        (Some(expected), None) if expected != "table" => findings.leave_unchecked(format!("the format of {name}")),
        _ => {}
    }
    if dataset.storage.has_csv_options() {
        findings.leave_unchecked(format!("the CSV options of {name}"));
    }
    let Some(catalog) = dataset.storage.catalog().filter(|catalog| catalog.is_required) else {
        return;
    };
    let (table, technology) = match &stored.catalog {
        Some(Catalog::Table { name, technology }) => (name.as_ref(), technology.as_deref()),
        Some(Catalog::None) => {
            return findings.add(
                Violation::new(
                    unregistered,
                    format!("{name} is accessed by path, but must be a catalog table"),
                    "name the table",
                )
                .at(&location),
            );
        }
        None => return findings.leave_unchecked(format!("the catalog of {name}")),
    };
    if let Some((expected, actual)) = catalog.table.zip(table).filter(|(expected, actual)| !actual.matches(expected)) {
        findings.add(differs(of_catalog, "table", &expected, &actual.to_string()));
    }
    match (catalog.technology, technology) {
        (Some(expected), Some(actual)) if !eq_ignore_case(expected, actual) => {
            findings.add(differs(of_catalog, "catalog", expected, actual))
        }
        (Some(_), None) => findings.leave_unchecked(format!("the catalog's technology for {name}")),
        _ => {}
    }
}

fn check_save_mode(output: &Dataset, write: &Write, findings: &mut Findings) {
    let Some(expected) = output.storage.save_mode.as_ref().map(|mode| mode.to_lowercase()) else { return };
    let statement = match expected.as_str() {
        "append" => "INSERT INTO",
        "overwrite" => "INSERT OVERWRITE or CREATE OR REPLACE TABLE",
        "ignore" => "CREATE TABLE IF NOT EXISTS … AS",
        _ => "CREATE TABLE … AS",
    };
    let actual = match (&write.change, write.save_mode) {
        (Change::Definition, mode) if mode != Some("overwrite") => return,
        (_, Some(mode)) => mode,
        (Change::Delete { has_condition: false }, None) => "overwrite",
        (Change::Rows | Change::RowsByPosition, None) if !write.target.locations.is_empty() => {
            let message = format!("the events do not show the save mode of {}", output.name);
            return findings.add(Violation::unproved(
                message,
                "send the job's `sql` facet, or the output's `lifecycleStateChange`",
            ));
        }
        (Change::Merge { only_inserts: true, .. }, None) if expected == "append" => return,
        (Change::Merge { .. } | Change::Update(_) | Change::Delete { .. }, None) if !write.is_expected => {
            let message = format!("it changes {} in place, and the contract's save mode is {expected}", output.name);
            let remedy = format!(
                "use {statement}; or add a rule for this kind of statement to the contract, or remove its save mode"
            );
            return findings.add(Violation { kind: OutputSaveModeMismatch, ..Violation::unproved(message, remedy) });
        }
        (_, None) => return findings.leave_unchecked(format!("the save mode of {}", output.name)),
    };
    if actual != expected {
        let message =
            format!("{} is written with the save mode {actual}, and the contract says {expected}", output.name);
        findings
            .add(Violation::new(OutputSaveModeMismatch, message, format!("use {statement}")).between(expected, actual));
    }
}

fn check_partitioning(output: &Dataset, write: &Write, findings: &mut Findings) {
    let Some(expected) = output.storage.partition_keys().map(|keys| keys.join(", ")) else { return };
    match write.partition_keys.as_ref().map(|keys| keys.join(", ")) {
        None => findings.leave_unchecked(format!("the partitioning of {}", output.name)),
        Some(actual) if eq_ignore_case(&actual, &expected) => {}
        Some(actual) => {
            let message = format!("{} is partitioned by ({actual}), and the contract says ({expected})", output.name);
            findings.add(
                Violation::new(OutputPartitioningMismatch, message, format!("partition it by ({expected})"))
                    .between(expected, actual),
            );
        }
    }
}
