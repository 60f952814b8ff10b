//! Derives the writes of one run from its OpenLineage events.

use indexmap::IndexMap;
use serde_json::Value;

use super::job::{Catalog, Change, Column, Job, Operations, Origin, StoredTable, Write};
use super::location::Location;
use super::relation::eq_ignore_case;
use super::{Options, VerifyContext, Violation, statement};
use crate::dialect::engine_type;

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Parses one event, an array of events, or one event on each line. They must belong to one completed run.
fn events_of(json: &str) -> Result<Vec<Value>, String> {
    let values = serde_json::Deserializer::from_str(json).into_iter::<Value>().collect::<Result<Vec<_>, _>>();
    let values = values.map_err(|error| format!("the JSON cannot be read: {error}"))?;
    let events: Vec<_> =
        values.into_iter().flat_map(|value| if let Value::Array(all) = value { all } else { vec![value] }).collect();
    let run = events.first().map(|first| &first["run"]["runId"]).filter(|id| id.is_string());
    match () {
        () if run.is_none() || events.iter().any(|event| Some(&event["run"]["runId"]) != run) => {
            Err("these are not the events of one run".to_owned())
        }
        () if events.iter().all(|event| event["eventType"] != "COMPLETE") => {
            Err("the run is not COMPLETE, so more may follow".to_owned())
        }
        () => Ok(events),
    }
}

/// Merges the datasets on one `side` of a run's events. The events are cumulative, so the latest value of each facet
/// wins.
fn datasets(events: &[Value], side: &str) -> Vec<Value> {
    let mut found = IndexMap::<_, Value>::new();
    for dataset in events.iter().flat_map(|event| items(&event[side])) {
        let (namespace, name) = (text(&dataset["namespace"]), text(&dataset["name"]));
        let known = found
            .entry((namespace, name))
            .or_insert_with(|| serde_json::json!({"namespace": namespace, "name": name, "facets": {}}));
        dataset["facets"]
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(kind, facet)| known["facets"][kind] = facet.clone());
    }
    found.into_values().collect()
}

/// Returns a dataset's location. A name in an object store or file system is a path, and any other name is a table.
fn location(dataset: &Value) -> Location {
    let (namespace, name) = (text(&dataset["namespace"]), text(&dataset["name"]));
    let is_store = ["s3", "gs", "abfs", "wasb", "hdfs", "dbfs"]
        .iter()
        .any(|scheme| namespace.starts_with(scheme) && namespace.contains("://"));
    match () {
        () if dataset["type"] == "TABLE" => Location::Table(name.to_owned()),
        () if is_store => {
            Location::Path(format!("{}/{}", namespace.trim_end_matches('/'), name.trim_start_matches('/')))
        }
        () if namespace.starts_with("file") || name.contains('/') => Location::Path(name.to_owned()),
        () => Location::Table(name.to_owned()),
    }
}

fn stored(dataset: &Value) -> StoredTable {
    let facets = &dataset["facets"];
    let locations: Vec<_> =
        [dataset].into_iter().chain(items(&facets["symlinks"]["identifiers"])).map(location).collect();
    let (name, technology) = (
        locations.iter().find(|location| matches!(location, Location::Table(_))).cloned(),
        facets["catalog"]["framework"].as_str(),
    );
    let column = |field: &Value| Column {
        name: text(&field["name"]).to_owned(),
        kind: engine_type(text(&field["type"])),
        has_unknown_origins: true,
        ..Column::default()
    };
    // A table format is reported separately from the format of its files, and takes precedence.
    let layer = facets["storage"]["storageLayer"]
        .as_str()
        .filter(|layer| ["delta", "iceberg", "hudi"].contains(&&*layer.to_lowercase()));
    StoredTable {
        format: layer.or(facets["storage"]["fileFormat"].as_str()).map(str::to_lowercase),
        catalog: (name.is_some() || technology.is_some())
            .then(|| Catalog::Table { name, technology: technology.map(str::to_owned) }),
        columns: facets["schema"]["fields"].as_array().map(|fields| fields.iter().map(column).collect()),
        locations,
    }
}

/// Adds the origins from a `columnLineage` facet to `column`. `inputs` are the datasets as the events report them,
/// because the lineage may name an input by its path alone.
fn apply_column_lineage(column: &mut Column, lineage: &Value, inputs: &[StoredTable], context: &VerifyContext) {
    let Some((_, sources)) =
        lineage["fields"].as_object().into_iter().flatten().find(|(name, _)| eq_ignore_case(name, &column.name))
    else {
        return;
    };
    let flows = |source: &&Value| {
        let ways: Vec<_> = items(&source["transformations"]).collect();
        ways.is_empty() || ways.iter().any(|way| way["type"] != "INDIRECT" && way["masking"] != true)
    };
    let origin = |source: &Value| {
        let input = inputs.iter().find(|input| input.locations.contains(&location(source)))?;
        Some(Origin {
            input: context.find(&context.inputs, &input.locations)?,
            column: text(&source["field"]).to_owned(),
        })
    };
    if let Some(origins) = items(&sources["inputFields"]).filter(flows).map(origin).collect::<Option<Vec<_>>>() {
        column.origins.extend(origins);
        column.has_unknown_origins = false;
    }
}

pub fn job_of(json: &str, context: &VerifyContext) -> Job {
    let events = match events_of(json) {
        Ok(events) => events,
        Err(cause) => {
            return Job {
                blockers: vec![Violation::unproved(cause, "send a run's COMPLETE event, or all its events")],
                ..Job::default()
            };
        }
    };
    let reads: Vec<_> = datasets(&events, "inputs").iter().map(stored).collect();
    let sql = events.iter().rev().find_map(|event| event["job"]["facets"]["sql"]["query"].as_str());
    let outputs = datasets(&events, "outputs");
    let write = |dataset: &Value| {
        let (mut target, facets) = (stored(dataset), &dataset["facets"]);
        // The SQL supplies what the events do not carry. It may be a bare query if there is only one output.
        let output = context.find(&context.outputs, &target.locations);
        let options = Options {
            dataset: output.filter(|_| outputs.len() == 1).map(|output| context.outputs[output].name.clone()),
            ..context.options.clone()
        };
        let sql_context = VerifyContext::new(context.inputs.clone(), context.outputs.clone(), &options);
        let planned = sql
            .map(|sql| statement::job_of(sql, &sql_context))
            .filter(|job| job.blockers.is_empty())
            .unwrap_or_default();
        let mut planned: Vec<_> = planned
            .writes
            .into_iter()
            .filter(|write| output.is_some() && sql_context.output_at(&write.target.locations) == output)
            .collect();
        let planned =
            planned.pop().filter(|_| planned.is_empty()).unwrap_or(Write { is_opaque: true, ..Write::default() });

        for column in target.columns.iter_mut().flatten() {
            if let Some(derived) =
                planned.target.columns.iter().flatten().find(|derived| eq_ignore_case(&derived.name, &column.name))
            {
                *column = Column { kind: column.kind.take().or(derived.kind.clone()), ..derived.clone() };
            }
            apply_column_lineage(column, &facets["columnLineage"], &reads, context);
        }
        let change = if planned.change == Change::RowsByPosition && target.columns.is_some() {
            Change::Rows
        } else {
            planned.change
        };
        let (change, save_mode) = match text(&facets["lifecycleStateChange"]["lifecycleStateChange"]) {
            "OVERWRITE" => (change, Some("overwrite")),
            "TRUNCATE" | "DROP" => (Change::Delete { has_condition: false }, None),
            _ => (change, planned.save_mode),
        };
        let target = StoredTable {
            columns: target.columns.or(planned.target.columns),
            format: target.format.or(planned.target.format),
            ..target
        };
        Write {
            target,
            change,
            save_mode,
            operations: Operations { reads: reads.clone(), ..planned.operations },
            ..planned
        }
    };
    Job { writes: outputs.iter().map(write).collect(), blockers: Vec::new() }
}
