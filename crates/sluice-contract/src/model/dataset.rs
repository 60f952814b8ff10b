//! One table of a contract. A batch is validated against one dataset.

use chrono::{DateTime, NaiveDate, Utc};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::calendar::Calendar;
use super::values::path;
use super::{Check, Coercion, Direction, Lax, Origin, ReadOptions, Rule, SchemaRule, Thresholds};

#[derive(Debug, Clone, Default)]
pub struct Dataset {
    pub name: String,
    /// Where the contract describes the dataset, in the form of a diagnostic's path.
    pub path: String,
    /// Another name by which a run may select the dataset, such as its name in a database.
    pub alias: Option<String>,
    pub description: Option<String>,
    /// The dataset's direction, if it differs from the contract's.
    pub direction: Option<Direction>,
    pub storage: Storage,
    pub allow_empty: bool,
    /// Whether each row is validated as an independent record. A column that is missing from the batch then counts as
    /// an absent key in every row, and a stored value whose type differs from the declared one is a read error.
    pub records: bool,
    /// Whether the dialect's column names match in any letter case, as unquoted names do in SQL.
    pub has_caseless_names: bool,
    /// How many failing rows each check retains as samples, unless the run sets its own number.
    pub samples: Option<usize>,
    pub columns: IndexMap<String, ColumnMeaning>,
    /// The annotation that `annotate` outputs for each column, for dialects that record more than a concept.
    pub annotations: super::JsonMap,
    pub read: ReadOptions,
    pub thresholds: Thresholds,
    pub sla: Option<super::sla::Sla>,
    /// The schema check, if any, and then one check for each rule and column.
    pub checks: Vec<Check>,
}

impl Dataset {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn schema(&self) -> Option<&SchemaRule> {
        self.checks.iter().find_map(|check| match &check.rule {
            Rule::Schema(schema) if check.origin == Origin::Schema => Some(schema),
            _ => None,
        })
    }

    /// The column names that the schema supplies for a file without a header. It is empty if the file has a header.
    pub fn headerless_columns(&self) -> impl Iterator<Item = &str> {
        let schema = self.schema().filter(|_| self.read.header == Some(false));
        schema.into_iter().flat_map(|schema| &schema.columns).map(|column| column.name.as_str())
    }

    /// Whether letter case is ignored in the names of typed formats and in SQL, as it is in a CSV header.
    pub fn ignores_name_case(&self) -> bool {
        self.read.exact_header.map_or(self.has_caseless_names && !self.read.strict, |is_exact| !is_exact)
    }

    /// The column's declared type, if it declares exactly one.
    pub fn kind_of(&self, column: &str) -> Option<&super::ColumnType> {
        self.schema()?.columns.iter().find(|declared| declared.name == column)?.only_type()
    }

    /// Whether the column's values must be masked. A nested column is sensitive if any path into it is, and a path is
    /// sensitive if the column that contains it is.
    pub fn is_sensitive(&self, column: &str) -> bool {
        // Letter case is ignored so that a header in a different case cannot unmask a column.
        let column = path::without_list_steps(&column.trim().to_lowercase());
        let sensitive = self.columns.iter().filter(|(_, meaning)| meaning.sensitive);
        let mut names = sensitive.map(|(name, _)| path::without_list_steps(&name.trim().to_lowercase()));
        names.any(|name| path::is_within(&name, &column) || path::is_within(&column, &name))
    }

    /// The concept annotation of each column that has one. An entry in `annotations` takes precedence.
    pub fn concept_annotations(&self) -> super::JsonMap {
        let annotation = |(name, meaning): (&String, &ColumnMeaning)| {
            let mut entry = serde_json::json!({"primary": {"kind": "concept", "concept": meaning.concept.as_ref()?}});
            meaning.unit.iter().for_each(|unit| entry["unit"] = unit.clone().into());
            meaning.sensitive.then(|| entry["pii"] = true.into());
            Some((name.clone(), entry))
        };
        self.columns.iter().filter_map(annotation).chain(self.annotations.clone()).collect()
    }

    /// Whether a null in `column` always makes its row invalid, whatever the row's other values are.
    pub fn forbids_nulls(&self, column: &str) -> bool {
        let binds =
            |check: &&Check| check.active && check.when.is_none() && check.severity != Some(super::Level::Warning);
        self.checks.iter().filter(binds).any(|check| match &check.rule {
            Rule::Cell { column: own, nulls, .. } => own == column && !nulls.null,
            Rule::Complete(super::Columns::Named(columns)) => columns.iter().any(|own| own == column),
            other => matches!(other, Rule::Complete(super::Columns::All)),
        })
    }

    /// Whether a nested field must be non-null wherever its parent is non-null.
    pub fn forbids_nulls_within(&self, field: &str) -> bool {
        let wording = Some(Self::not_null_wording(field));
        self.forbids_nulls(field) || self.checks.iter().any(|check| check.active && check.wording == wording)
    }

    /// The wording of a not-null check on a nested field. Such a check can use several kinds of rule, so it is
    /// recognised by this wording.
    pub fn not_null_wording(field: &str) -> String {
        format!("{field} is not null")
    }

    pub fn has_sensitive_columns(&self) -> bool {
        self.columns.values().any(|meaning| meaning.sensitive)
    }

    /// Whether a batch may omit `column`, because it or a column that contains it is marked as optional.
    pub fn is_optional(&self, column: &str) -> bool {
        let mut names = path::roots(column).map(|(root, _)| root).chain([column]);
        names.any(|name| self.columns.get(name).is_some_and(|meaning| meaning.optional))
    }
}

/// What a column's values mean.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ColumnMeaning {
    pub description: Option<String>,
    pub unit: Option<String>,
    pub concept: Option<String>,
    /// Its values are masked in reports.
    pub sensitive: bool,
    /// A batch may leave the column out; its checks are then skipped.
    pub optional: bool,
    /// Applied to each value before it is read, unless the run turns coercions off.
    #[schema(value_type = Option<String>, example = "coerce_to_integer")]
    pub coerce: Option<Coercion>,
    pub lax: Option<Lax>,
}

/// Where and how a dataset is stored. It has no bearing on a batch's verdict.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Storage {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(example = "s3://lake/gold/totals")]
    pub location: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub save_mode: Option<String>,
    /// Whatever else the contract says of it, such as its catalog and partition keys.
    #[serde(skip_serializing_if = "serde_json::Map::is_empty")]
    #[schema(value_type = HashMap<String, serde_json::Value>)]
    pub details: serde_json::Map<String, serde_json::Value>,
}

/// The `catalog` entry in a dataset's storage details.
pub struct CatalogEntry<'s> {
    pub is_required: bool,
    pub technology: Option<&'s str>,
    /// The table name, qualified with its namespace and joined by dots.
    pub table: Option<String>,
}

fn texts(list: &serde_json::Value) -> Option<Vec<&str>> {
    Some(list.as_array()?.iter().filter_map(|text| text.as_str()).collect())
}

impl Storage {
    /// The dataset's `type` in an Invaract contract, such as CONTROL.
    pub fn role(&self) -> Option<&str> {
        self.details.get("type")?.as_str()
    }

    /// The input datasets that this output is derived from. `None` means all of them.
    pub fn derived_from(&self) -> Option<Vec<&str>> {
        texts(self.details.get("derivedFrom")?)
    }

    pub fn partition_keys(&self) -> Option<Vec<&str>> {
        texts(self.details.get("partitionKeys")?)
    }

    pub fn has_csv_options(&self) -> bool {
        self.details.contains_key("csv")
    }

    pub fn catalog(&self) -> Option<CatalogEntry<'_>> {
        let catalog = self.details.get("catalog")?;
        let namespace = texts(&catalog["namespace"]).unwrap_or_default();
        Some(CatalogEntry {
            is_required: catalog["required"].to_string().contains("true"),
            technology: catalog["technology"].as_str(),
            table: catalog["table"].as_str().map(|table| [namespace, vec![table]].concat().join(".")),
        })
    }
}

impl Dataset {
    /// Returns the date in a partition's name. The error says that the name does not fit `sla.partition`.
    pub fn partition_date(&self, partition: &str) -> Result<Option<NaiveDate>, String> {
        let by_pattern = self.sla.as_ref().map(|sla| sla.partition_date(partition)).transpose()?;
        Ok(by_pattern.flatten().or_else(|| Calendar::date_in(partition)))
    }

    /// Returns the time zone of the feed's windows, if it has any.
    pub fn schedule_zone(&self) -> Option<super::Tz> {
        self.sla.as_ref().filter(|sla| sla.is_scheduled()).map(|sla| sla.calendar.zone)
    }

    pub fn calendar(&self) -> Calendar {
        self.sla.as_ref().map(|sla| sla.calendar.clone()).unwrap_or_default()
    }

    /// Returns the moment as of which a backfill is validated: the partition's deadline, or else the end of its day.
    pub fn backfill_time(&self, partition: &str) -> Option<DateTime<Utc>> {
        let date = self.partition_date(partition).ok()??;
        self.sla.as_ref().and_then(|sla| sla.deadline_of(partition, date)).or_else(|| self.calendar().end_of(date))
    }
}
