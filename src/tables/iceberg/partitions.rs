//! The partitions of an Iceberg table's files, whose spec may have changed over time.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, NaiveDate};
use serde_json::value::RawValue;
use sluice_engine::input::table::Primitive;
use sluice_engine::partition_filter::{PartitionColumn, PartitionFilter};

use super::metadata::{Metadata, SpecField};
use super::schema::Schemas;

/// Two files are in the same partition if these are equal.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Partition {
    spec_id: i32,
    values: Vec<Option<String>>,
}

pub struct PartitionSpecs(HashMap<i32, Vec<PartitionField>>);

struct PartitionField {
    /// The name in `where`.
    name: String,
    source_id: Option<i32>,
    transform: String,
    /// The name of the source column in the snapshot, if the partition has that column's own value.
    identity_of: Option<String>,
    /// The type of the value, or `None` for a transform that Sluice does not know.
    kind: Option<Primitive>,
}

impl PartitionField {
    fn of(field: &SpecField, schemas: &Schemas) -> Self {
        let SpecField { name, transform, source_id } = field;
        let source = source_id.and_then(|id| schemas.path_to(id)).map(|(_, primitive)| primitive);
        let kind = match transform.split('[').next().unwrap_or_default() {
            "identity" | "truncate" => source,
            "bucket" | "year" => Some(Primitive::Int32),
            "day" => Some(Primitive::Date),
            "month" | "hour" => Some(Primitive::String),
            _ => None,
        };
        let identity_id = source_id.filter(|_| transform == "identity");
        Self {
            // A column keeps its old name in the spec when it is renamed.
            name: identity_id.and_then(|id| schemas.column(id)).map_or(name, |column| &column.name).clone(),
            source_id: *source_id,
            transform: transform.clone(),
            identity_of: identity_id.map(|id| schemas.name_of(id)),
            kind,
        }
    }

    /// Returns a manifest's value as text. Years, months and hours are written as in the names of the table's folders.
    fn text(&self, value: &RawValue) -> Option<String> {
        let text =
            serde_json::from_str::<Option<String>>(value.get()).unwrap_or_else(|_| Some(value.get().to_owned()))?;
        let converted = match (self.transform.as_str(), self.kind, text.parse::<i32>().ok()) {
            ("year", _, Some(years)) => Some((1970 + i64::from(years)).to_string()),
            ("month", _, Some(months)) => {
                Some(format!("{:04}-{:02}", 1970 + months.div_euclid(12), months.rem_euclid(12) + 1))
            }
            ("hour", _, Some(hours)) => {
                DateTime::from_timestamp(i64::from(hours) * 3600, 0).map(|time| time.format("%Y-%m-%d-%H").to_string())
            }
            // Some writers leave out the logical type of a date or a UUID.
            (_, Some(Primitive::Date), Some(days)) => NaiveDate::from_epoch_days(days).map(|date| date.to_string()),
            (_, Some(Primitive::Uuid), _) => text.trim_start_matches("0x").parse::<uuid::Uuid>().ok().map(Into::into),
            (_, Some(Primitive::Binary), _) => text.strip_prefix("0x").map(str::to_owned),
            _ => None,
        };
        converted.or(Some(text))
    }
}

impl PartitionSpecs {
    pub fn of(metadata: &Metadata, schemas: &Schemas) -> Self {
        let specs = metadata.partition_specs.iter();
        Self(
            specs
                .map(|spec| {
                    (spec.spec_id, spec.fields.iter().map(|field| PartitionField::of(field, schemas)).collect())
                })
                .collect(),
        )
    }

    pub fn only_spec_id(&self) -> Option<i32> {
        self.0.keys().next().copied().filter(|_| self.0.len() == 1)
    }

    /// Returns `None` if there is no such spec, or if it has another number of fields.
    pub fn partition<'a>(
        &self,
        spec_id: i32,
        values: impl ExactSizeIterator<Item = &'a RawValue>,
    ) -> Option<Partition> {
        let fields = self.0.get(&spec_id).filter(|fields| fields.len() == values.len())?;
        Some(Partition { spec_id, values: fields.iter().zip(values).map(|(field, value)| field.text(value)).collect() })
    }

    pub fn is_unpartitioned(&self, partition: &Partition) -> bool {
        self.0[&partition.spec_id].iter().all(|field| field.transform == "void")
    }

    pub fn identity_values(&self, partition: &Partition) -> BTreeMap<String, Option<String>> {
        let fields = self.0[&partition.spec_id].iter().zip(&partition.values);
        fields.filter_map(|(field, value)| Some((field.identity_of.clone()?, value.clone()))).collect()
    }

    /// Returns whether the filter holds for each of the `partitions`.
    pub fn pick(&self, filter: &PartitionFilter, partitions: &[&Partition]) -> Result<Vec<bool>, String> {
        let newest_last = self.0.iter().collect::<BTreeMap<_, _>>().into_values().flatten();
        let by_name: BTreeMap<_, _> =
            newest_last.filter_map(|field| Some((field.name.as_str(), (field, field.kind?)))).collect();
        let mut columns = Vec::new();
        for name in filter.used_columns(&by_name.keys().copied().collect::<Vec<_>>())? {
            let (wanted, kind) = by_name[name];
            let is_wanted =
                |field: &PartitionField| (field.source_id, &field.transform) == (wanted.source_id, &wanted.transform);
            let values = partitions.iter().map(|partition| {
                Some(partition.values[self.0[&partition.spec_id].iter().position(is_wanted)?].as_deref())
            });
            let Some(values) = values.collect() else {
                return Err(format!(
                    "some data files are not partitioned by `{name}`, so `where` cannot pick among them; \
                     rewrite those files, or leave that column out"
                ));
            };
            columns.push(PartitionColumn { name, kind, values });
        }
        filter.of_table(&columns, partitions.len())
    }
}
