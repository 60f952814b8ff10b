//! Infers a text batch's columns from the values that have been seen so far.

use indexmap::IndexSet;
use sluice_contract::model::values::path;

use super::column::{ColumnReader, Evidence};
use super::paths::Path;
use super::prepare::Preparation;
use super::table::Table;
use super::value_format::Locale;
use crate::input::{Cells, Heading, Presence, Request, Stop};

pub struct Survey<'a> {
    pub request: Request<'a>,
    pub names: IndexSet<String>,
    pub readers: Vec<ColumnReader<'a>>,
    pub paths: Vec<Path>,
    pub preparations: Vec<(usize, Preparation<'a>)>,
    /// How many of `names` come from the header. It is `None` for JSON, where any record may add keys.
    header_width: Option<usize>,
    delimiter: Option<char>,
    locale: Locale,
    evidence: Vec<Evidence>,
    occurrences: Vec<Occurrence>,
}

/// How a name has occurred in the records so far.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Occurrence {
    Never,
    AsPath,
    AsColumn,
}

impl<'a> Survey<'a> {
    /// Starts from the assumption that the batch has the columns that the contract declares, in the plain format.
    pub fn new(request: Request<'a>, header: Option<IndexSet<String>>, delimiter: Option<char>) -> Result<Self, Stop> {
        let header_width = header.as_ref().map(IndexSet::len);
        let mut names = header.unwrap_or_else(|| request.declared.keys().map(|name| (*name).to_owned()).collect());
        let may_lead_into = |root: &str| {
            header_width.is_none()
                || names.contains(root) && request.types_of(root).iter().any(|kind| kind.is_stored_as_json())
        };
        let paths =
            request.known_names().into_iter().filter(|name| path::roots(name).any(|(root, _)| may_lead_into(root)));
        let paths: Vec<_> = paths.map(str::to_owned).collect();
        names.extend(paths);
        let mut survey = Self {
            request,
            names: IndexSet::new(),
            readers: Vec::new(),
            paths: Vec::new(),
            preparations: Vec::new(),
            header_width,
            delimiter,
            locale: Locale::default(),
            evidence: Vec::new(),
            occurrences: Vec::new(),
        };
        survey.add_columns(names)?;
        if header_width.is_none() {
            survey.assume_every_key();
        }
        Ok(survey)
    }

    /// Whether the contract alone is not enough to guess the layout, so that values must be surveyed before reading
    /// starts.
    pub fn needs_survey(&self) -> bool {
        let request = &self.request;
        let has_undeclared = || request.named.iter().any(|name| !request.declared.contains_key(name));
        let has_paths = || self.names.iter().any(|name| path::roots(name).next().is_some());
        self.readers.iter().any(ColumnReader::infers_type)
            || self.delimiter.is_some_and(|delimiter| delimiter != ',')
            || self.header_width.is_none() && (request.declared.is_empty() || has_undeclared() || has_paths())
    }

    /// Treats every column as present. This also applies to an empty batch, where no record can be missing a key.
    pub fn assume_every_key(&mut self) {
        self.occurrences.fill(Occurrence::AsColumn);
    }

    pub fn clear_evidence(&mut self) {
        (self.evidence, self.occurrences) = (Vec::new(), Vec::new());
        self.resize_to_columns();
    }

    fn resize_to_columns(&mut self) {
        self.evidence.resize(self.names.len(), Evidence::default());
        if let Some(header_width) = self.header_width {
            self.occurrences.resize(header_width, Occurrence::AsColumn);
        }
        self.occurrences
            .resize(self.names.len(), if self.header_width.is_some() { Occurrence::AsPath } else { Occurrence::Never });
    }

    pub fn add_columns(&mut self, names: impl IntoIterator<Item = String>) -> Result<(), Stop> {
        self.names.extend(names);
        self.request.check_column_limit(self.names.len())?;
        self.resize_to_columns();
        let known = self.request.known_names();
        let columns =
            (self.header_width.unwrap_or(0)..self.names.len()).filter(|column| known.contains(&*self.names[*column]));
        self.paths = columns.filter_map(|column| Path::of(column, &self.names)).collect();
        let prepared = |column: usize| Some((column, Preparation::of(&self.names[column], &self.request)?));
        self.preparations = (0..self.names.len()).filter_map(prepared).collect();
        let added = (self.readers.len()..self.names.len())
            .map(|column| self.reader(column, &self.evidence[column], self.locale));
        let added: Vec<_> = added.collect();
        self.readers.extend(added);
        Ok(())
    }

    fn reader(&self, column: usize, evidence: &Evidence, locale: Locale) -> ColumnReader<'a> {
        ColumnReader::new(&self.names[column], evidence, &self.request, self.header_width.is_some(), locale)
    }

    fn occurrence(table: &Table, column: usize) -> Occurrence {
        match (table.seen.get(column), table.paths.get(&column)) {
            (Some(true), _) => Occurrence::AsColumn,
            (_, Some(path)) if path.is_found => Occurrence::AsPath,
            _ => Occurrence::Never,
        }
    }

    pub fn collect_evidence(&mut self, table: &Table) {
        for (column, reader) in self.readers.iter().enumerate() {
            self.occurrences[column] = self.occurrences[column].max(Self::occurrence(table, column));
            reader.collect_evidence(table.column(column), &mut self.evidence[column]);
        }
    }

    /// Rebuilds the column readers from the evidence. Returns false if the evidence must be collected again with the
    /// newly chosen formats.
    pub fn rebuild_readers(&mut self) -> bool {
        let readers = |locale| {
            (0..self.names.len()).map(|column| self.reader(column, &self.evidence[column], locale)).collect::<Vec<_>>()
        };
        let alone = readers(Locale::default());
        let has_decimal_points =
            alone.iter().zip(&self.evidence).any(|(reader, evidence)| reader.proves_decimal_point(evidence));
        let locale = Locale {
            has_decimal_commas: alone
                .iter()
                .filter_map(|reader| reader.format.as_ref())
                .any(|format| format.has_decimal_comma()),
            delimiter: self.delimiter.filter(|delimiter| *delimiter != ',' && !has_decimal_points),
        };
        let readers = if locale == Locale::default() { alone } else { readers(locale) };
        let is_evidence_valid = readers.iter().zip(&self.readers).all(|(new, old)| new.counts_shapes_like(old));
        (self.readers, self.locale) = (readers, locale);
        is_evidence_valid
    }

    /// Whether the evidence so far is strong enough to read the rest of the batch with this layout.
    pub fn is_safe_guess(&self) -> bool {
        self.readers.iter().all(|reader| reader.is_safe_guess) && !self.occurrences.contains(&Occurrence::Never)
    }

    /// Whether the keys of another table leave the columns unchanged. With `must_show_all`, which is used when nothing
    /// was surveyed, the table must also have every assumed key.
    pub fn keys_match(&self, table: &Table, must_show_all: bool) -> bool {
        let is_as_believed = |(column, believed): (usize, &Occurrence)| match Self::occurrence(table, column) {
            found if must_show_all => found == *believed,
            found => found <= *believed,
        };
        self.header_width.is_some()
            || table.new_keys.is_empty() && self.occurrences.iter().enumerate().all(is_as_believed)
    }

    /// Whether the cells of another table leave a column's type and format unchanged.
    pub fn guess_holds(&self, column: usize, table: &Table, decoded: Option<&Cells>) -> bool {
        let (reader, unreadable) = (&self.readers[column], decoded.iter().flat_map(|decoded| &decoded.unreadable));
        let suspects = reader.suspects(table.column(column), unreadable.map(|(index, _)| *index));
        if suspects.is_empty() {
            return true;
        }
        let mut evidence = self.evidence[column].clone();
        reader.count_shapes(suspects.iter().copied(), &mut evidence);
        let updated = self.reader(column, &evidence, self.locale);
        updated.is_safe_guess && updated.reads_like(reader) && !reader.is_contradicted_by(suspects.into_iter())
    }

    pub fn headings(&self) -> Vec<Heading> {
        let is_own = |column: &usize| self.occurrences[*column] == Occurrence::AsColumn;
        let heading = |(column, reader): (usize, &ColumnReader)| {
            let root = || path::roots(&reader.name).filter_map(|(root, _)| self.names.get_index_of(root)).find(is_own);
            let is_declared =
                || self.request.declared.contains_key(&*reader.name) || !self.request.types_of(&reader.name).is_empty();
            let presence = match self.occurrences[column] {
                Occurrence::AsColumn => Presence::Own,
                Occurrence::AsPath => root().map_or(Presence::Missing, Presence::Within),
                Occurrence::Never if is_declared() => Presence::Null,
                Occurrence::Never => Presence::Missing,
            };
            Heading { name: reader.name.clone(), kind: reader.kind.clone(), presence }
        };
        self.readers.iter().enumerate().map(heading).collect()
    }
}
