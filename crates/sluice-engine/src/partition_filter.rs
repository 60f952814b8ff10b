//! Picks a batch's files by a SQL condition on their partition values, before any file is read.

use chrono::{DateTime, Utc};
use sluice_contract::model::sql::SqlCondition;
use sluice_contract::model::sql::bind::Times;
use sluice_contract::model::{Dataset, ReadOptions};

use crate::columns::Columns;
use crate::input::hive::Partitions;
use crate::input::table::{Primitive, constant};
use crate::input::{Cells, Chunk, Heading, Layout, Presence, Request, Stop, column_type};
use crate::sql::Condition;
use crate::values::frame::Frame;
use crate::{Control, Settings, request};

pub const NO_PARTITION_COLUMNS: &str = "`where` needs partition columns, and the batch has none";
/// An empty batch could pass, although a mistyped day has kept every row from being checked.
pub(crate) const NO_FILE: &str = "`where` matches no data file";

pub struct PartitionFilter {
    condition: SqlCondition,
    as_of: DateTime<Utc>,
}

/// A partition column of a table, with its value for each file.
pub struct PartitionColumn<'a> {
    pub name: &'a str,
    pub kind: Primitive,
    pub values: Vec<Option<&'a str>>,
}

impl PartitionFilter {
    pub fn parse(text: &str, as_of: DateTime<Utc>) -> Result<Self, String> {
        let condition = SqlCondition::parse(text)
            .map_err(|problem| format!("`where` is unusable: {}; {}", problem.message, problem.suggestion))?;
        Ok(Self { condition, as_of })
    }

    /// Returns the partition columns that the condition uses, or an error if it uses any other.
    pub fn used_columns<'a>(&self, partition_columns: &[&'a str]) -> Result<Vec<&'a str>, String> {
        if partition_columns.is_empty() {
            return Err(NO_PARTITION_COLUMNS.to_owned());
        }
        let find = |used: &String| {
            let exact = partition_columns.iter().find(|name| *name == used);
            let found =
                exact.or_else(|| partition_columns.iter().find(|name| name.to_lowercase() == used.to_lowercase()));
            found.copied().ok_or_else(|| {
                let all: Vec<_> = partition_columns.iter().map(|name| format!("`{name}`")).collect();
                format!("`where` names `{used}`, which is not a partition column; those are {}", all.join(", "))
            })
        };
        let used: indexmap::IndexSet<_> = self.condition.columns.iter().map(find).collect::<Result<_, _>>()?;
        Ok(used.into_iter().collect())
    }

    /// Returns whether the condition holds for each of a table's `files`.
    pub fn of_table(&self, columns: &[PartitionColumn], files: usize) -> Result<Vec<bool>, String> {
        let (settings, options) = (Settings::at(self.as_of), ReadOptions::default());
        let scratch = settings.scratch(&Control::default());
        let request = request::without_columns(&options, &settings, &scratch);
        let (mut layout, mut chunk) = (Layout::default(), Chunk { rows: files, ..Chunk::default() });
        for PartitionColumn { name, kind, values } in columns {
            let series = constant(values, *kind, &request).ok_or_else(|| not_of_its_type(name))?;
            let kind = column_type(series.dtype());
            layout.columns.push(Heading { name: (*name).to_owned(), kind, presence: Presence::Own });
            chunk.columns.push(Some(Cells::of(series)));
        }
        Some(self.evaluate(&layout, &chunk)?).filter(|picked| picked.contains(&true)).ok_or_else(|| NO_FILE.to_owned())
    }

    /// Returns whether the condition holds for each file under `key=value` folders, whose values are read by the types
    /// of `dataset`.
    pub fn of_folder<'a>(&self, names: impl Iterator<Item = &'a str>, dataset: &Dataset) -> Result<Vec<bool>, String> {
        let settings = Settings::at(self.as_of);
        let scratch = settings.scratch(&Control::default());
        let declared = dataset.schema().into_iter().flat_map(|schema| &schema.columns);
        let request = Request {
            declared: declared.map(|column| (column.name.as_str(), column.known_types().collect())).collect(),
            ignores_name_case: dataset.ignores_name_case(),
            ..request::without_columns(&dataset.read, &settings, &scratch)
        };
        let partitions = Partitions::of(names).map_err(|stop| stop.to_string())?.ok_or(NO_PARTITION_COLUMNS)?;
        let holds = partitions.read(&request, |reader| {
            let keys: Vec<_> = reader.layout().columns.iter().skip(1).map(|heading| heading.name.as_str()).collect();
            self.used_columns(&keys).map_err(Stop::Unreadable)?;
            let (mut cursor, mut holds) = (reader.start(), Vec::new());
            while let Some(block) = reader.cut(cursor)? {
                holds.extend(self.evaluate(reader.layout(), &reader.decode(&block)?).map_err(Stop::Unreadable)?);
                cursor = block.next;
            }
            Ok(holds)
        });
        let holds = holds.map_err(|stop| stop.to_string())?;
        Ok(partitions.of_file.iter().map(|partition| holds[*partition]).collect())
    }

    /// A value that cannot be read, or an error in the condition, must not make a file drop out unnoticed.
    fn evaluate(&self, layout: &Layout, chunk: &Chunk) -> Result<Vec<bool>, String> {
        let condition = Condition::bind(&self.condition, &Columns::ignoring_case(layout), Times::at(self.as_of))
            .map_err(|problem| format!("`where` is unusable: {problem}"))?;
        let has_unreadable = |column: &&usize| chunk.columns[**column].iter().any(|cells| !cells.unreadable.is_empty());
        if let Some(column) = condition.places.iter().find(has_unreadable) {
            return Err(not_of_its_type(&layout.columns[*column].name));
        }
        let frame = Frame::new(chunk, true);
        match condition.answers(&frame, &frame.every_row(true)) {
            Ok(answers) if answers.errors.set_bits() == 0 => Ok(answers.holds.iter().collect()),
            _ => Err("`where` has an error for a partition, such as a failed cast or a division by zero".to_owned()),
        }
    }
}

fn not_of_its_type(column: &str) -> String {
    format!("a value of the partition column `{column}` is not of its type, so `where` cannot be evaluated")
}
