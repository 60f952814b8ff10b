//! Holds what a job reads and writes to the contract's inputs and outputs.

use super::ViolationType::{self, *};
use super::job::{Catalog, Change, Job, Stored, Write};
use super::relation::same;
use super::{DerivedOutput, Findings, Sides, Violation, columns};
use crate::model::Dataset;

fn title(stored: &Stored) -> Option<String> {
    stored.places.first().map(ToString::to_string)
}

pub fn all(sides: &Sides, job: &Job) -> Findings {
    let mut found = Findings::default();
    job.obstacles.iter().for_each(|obstacle| found.add(obstacle.clone()));
    if sides.outputs.is_empty() {
        found.add(Violation::new(
            InvalidContract,
            "the contract has no output",
            "list one under `outputs`, or give a dataset `direction: target`",
        ));
    }
    let unresolved = sides
        .inputs
        .iter()
        .chain(&sides.outputs)
        .filter_map(|dataset| sides.location_of(dataset).strip_prefix("ref://"));
    for id in unresolved {
        found.add(Violation::unsupported(
            format!("nothing says where ref://{id} is"),
            format!("give the location {id}=PLACE"),
        ));
    }
    let (is_whole, locations) = (
        found.violations.is_empty(),
        sides.outputs.iter().map(|output| sides.location_of(output)).collect::<Vec<_>>().join(" or "),
    );

    let mut strays = 0;
    for write in &job.writes {
        found.inputs.extend(write.steps.reads.iter().filter_map(title));
        match sides.output_at(&write.target.places) {
            Some(output) => one_write(sides, sides.outputs[output], write, &mut found),
            None if sides.outputs.is_empty() => {}
            None => {
                let actual = title(&write.target).unwrap_or_default();
                let stray = Violation::new(
                    OutputLocationMismatch,
                    format!("it writes to {actual}, which is no output of the contract"),
                    format!("write to {locations}"),
                );
                found.add(stray.at(&actual).between(&locations, &actual));
                strays += 1;
            }
        }
    }
    found.inputs.sort();
    found.inputs.dedup();

    for (place, output) in sides.outputs.iter().enumerate().filter(|_| is_whole) {
        let is_its =
            |write: &&Write| sides.output_at(&write.target.places) == Some(place) && write.change != Change::Definition;
        let writes: Vec<_> = job.writes.iter().filter(is_its).collect();
        let is_due = strays == 0 && sides.options.dataset.as_ref().is_none_or(|chosen| *chosen == output.name);
        if writes.is_empty() && is_due {
            let (location, remedy) = (
                sides.location_of(output),
                "write it; or, for a bare SELECT or one of several jobs, name its output as `dataset`",
            );
            found.add(
                Violation::new(MissingOutput, format!("it never writes the output {}", output.name), remedy)
                    .at(location),
            );
        }
        let reads = |input| {
            writes
                .iter()
                .flat_map(|write| &write.steps.reads)
                .any(|read| sides.find(&sides.inputs, &read.places) == Some(input))
        };
        let needs_inputs =
            writes.iter().any(|write| !matches!(write.change, Change::Update(_) | Change::Delete { .. }));
        for (_, input) in sides
            .inputs
            .iter()
            .enumerate()
            .filter(|(place, input)| needs_inputs && derives(output, input) && !reads(*place))
        {
            let (location, message) =
                (sides.location_of(input), format!("{} is not made from the input {}", output.name, input.name));
            found.add(
                Violation::new(
                    MissingInput,
                    message,
                    format!("read {location}, or leave it out of the output's `derivedFrom`"),
                )
                .at(location),
            );
        }
    }
    found
}

fn derives(output: &Dataset, input: &Dataset) -> bool {
    output.storage.derived_from().is_none_or(|names| names.contains(&input.name.trim_start_matches("inputs.")))
}

fn one_write(sides: &Sides, output: &Dataset, write: &Write, found: &mut Findings) {
    for read in &write.steps.reads {
        match sides
            .find(&sides.inputs, &read.places)
            .map(|input| sides.inputs[input])
            .filter(|input| derives(output, input))
        {
            Some(input) => {
                storage(
                    input,
                    read,
                    [InputFormatMismatch, MissingInputCatalogRegistration, InputCatalogMismatch],
                    found,
                );
                columns::of_input(sides, input, read, found);
            }
            None if sides.options.allow_undeclared_inputs || sides.find(&sides.outputs, &read.places).is_some() => {}
            None => {
                let actual = title(read).unwrap_or_default();
                let remedy = "declare it under `inputs` and in any `derivedFrom`, or do not read it";
                found.add(
                    Violation::new(
                        UndeclaredInput,
                        format!("it reads {actual}, which is no input of {}", output.name),
                        remedy,
                    )
                    .at(&actual),
                );
            }
        }
    }
    storage(
        output,
        &write.target,
        [OutputFormatMismatch, MissingOutputCatalogRegistration, OutputCatalogMismatch],
        found,
    );
    if write.target.places.is_empty() && output.storage.location.is_some() {
        found.leave_unchecked(format!("the location of {}", output.name));
    }
    save_mode(output, write, found);
    partitioning(output, write, found);
    let columns = columns::of_output(sides, output, write, found);
    let save_mode = write.save_mode.map(str::to_owned);
    found.outputs.push(DerivedOutput {
        dataset: output.name.clone(),
        location: title(&write.target),
        save_mode,
        columns,
    });
}

fn storage(
    dataset: &Dataset,
    stored: &Stored,
    [of_format, unregistered, of_catalog]: [ViolationType; 3],
    found: &mut Findings,
) {
    let (name, location) = (&dataset.name, title(stored).unwrap_or_default());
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
        (Some(expected), Some(actual)) if !same(expected, actual) => {
            found.add(differs(of_format, "format", expected, actual))
        }
        (Some(expected), None) if expected != "table" => found.leave_unchecked(format!("the format of {name}")),
        _ => {}
    }
    if dataset.storage.has_csv_options() {
        found.leave_unchecked(format!("the CSV options of {name}"));
    }
    let Some(catalog) = dataset.storage.catalog().filter(|catalog| catalog.is_required) else {
        return;
    };
    let (table, technology) = match &stored.catalog {
        Some(Catalog::Table { name, technology }) => (name.as_ref(), technology.as_deref()),
        Some(Catalog::None) => {
            return found.add(
                Violation::new(
                    unregistered,
                    format!("{name} is reached by its path, and must be a catalog's table"),
                    "name the table",
                )
                .at(&location),
            );
        }
        None => return found.leave_unchecked(format!("the catalog of {name}")),
    };
    if let Some((expected, actual)) = catalog.table.zip(table).filter(|(expected, actual)| !actual.is(expected)) {
        found.add(differs(of_catalog, "table", &expected, &actual.to_string()));
    }
    match (catalog.technology, technology) {
        (Some(expected), Some(actual)) if !same(expected, actual) => {
            found.add(differs(of_catalog, "catalog", expected, actual))
        }
        (Some(_), None) => found.leave_unchecked(format!("the catalog's technology for {name}")),
        _ => {}
    }
}

fn save_mode(output: &Dataset, write: &Write, found: &mut Findings) {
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
        (Change::Rows | Change::RowsByPosition, None) if !write.target.places.is_empty() => {
            let message = format!("the events do not show the save mode of {}", output.name);
            return found.add(Violation::unproved(
                message,
                "send the job's `sql` facet, or the output's `lifecycleStateChange`",
            ));
        }
        (Change::Merge { only_inserts: true, .. }, None) if expected == "append" => return,
        (Change::Merge { .. } | Change::Update(_) | Change::Delete { .. }, None) if !write.is_foreseen => {
            let message = format!("it changes {} in place, and the contract's save mode is {expected}", output.name);
            let remedy =
                format!("use {statement}; or give the contract the rule for such a statement, or no save mode");
            return found.add(Violation { kind: OutputSaveModeMismatch, ..Violation::unproved(message, remedy) });
        }
        (_, None) => return found.leave_unchecked(format!("the save mode of {}", output.name)),
    };
    if actual != expected {
        let message =
            format!("{} is written with the save mode {actual}, and the contract says {expected}", output.name);
        found
            .add(Violation::new(OutputSaveModeMismatch, message, format!("use {statement}")).between(expected, actual));
    }
}

fn partitioning(output: &Dataset, write: &Write, found: &mut Findings) {
    let Some(expected) = output.storage.partition_keys().map(|keys| keys.join(", ")) else { return };
    match write.partition_keys.as_ref().map(|keys| keys.join(", ")) {
        None => found.leave_unchecked(format!("the partitioning of {}", output.name)),
        Some(actual) if same(&actual, &expected) => {}
        Some(actual) => {
            let message = format!("{} is partitioned by ({actual}), and the contract says ({expected})", output.name);
            found.add(
                Violation::new(OutputPartitioningMismatch, message, format!("partition it by ({expected})"))
                    .between(expected, actual),
            );
        }
    }
}
