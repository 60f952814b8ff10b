//! Adds the columns of `key=value` folders to those of the files.

use polars::prelude::{ChunkCompareEq, Series};
use sluice_contract::report::Notice;

use super::Partitions;
use crate::input::{
    Block, Cells, Chunk, Cursor, Layout, Lookup, OutputColumn, Part, Presence, Reader, Request, SentCell, SentRow,
    Stop, cell_text, unreadable,
};

/// The typed values of a batch's folders.
pub struct FolderColumns {
    partitions: Partitions,
    /// Has a column for each key.
    layout: Layout,
    /// The values by partition and then by key.
    values: Vec<Vec<FolderValue>>,
}

/// One cell, as checks see it and as it is written out.
struct FolderValue {
    checked: Cells,
    written: Series,
    is_json: bool,
}

impl FolderColumns {
    /// Returns `None` if the batch has no such folders.
    pub fn of(parts: &[Part], request: &Request) -> Result<Option<Self>, Stop> {
        if !request.options.allows(request.options.hive_partitioning) {
            return Ok(None);
        }
        let names = parts.iter().map(|part| part.name.as_deref().filter(|_| part.is_in_folder).unwrap_or_default());
        let Some(partitions) = Partitions::of(names)? else { return Ok(None) };
        let (mut layout, values) = partitions.read(request, |reader| Ok((reader.layout().clone(), values(reader)?)))?;
        layout.columns = layout.columns.into_iter().skip(1).take(partitions.keys.len()).collect();
        Ok(Some(Self { partitions, layout, values }))
    }

    /// Returns the request for the files. It wants the folders' columns, to compare any that the files have too.
    pub fn request_for_files<'a>(&self, mut request: Request<'a>) -> Request<'a> {
        request.folder_columns = self.layout.columns.iter().map(|heading| heading.name.clone()).collect();
        // Without a header, the declared columns are taken to be the file's.
        if request.options.header == Some(false) {
            request.declared.retain(|name, _| !request.folder_columns.iter().any(|key| key == name));
        }
        request
    }

    fn value(&self, block: &Block, key: usize) -> &FolderValue {
        &self.values[self.partitions.of_file[block.start.part]][key]
    }

    fn text(&self, block: &Block, key: usize) -> Option<&str> {
        self.partitions.values[self.partitions.of_file[block.start.part]][key].as_deref()
    }
}

fn values(reader: &dyn Reader) -> Result<Vec<Vec<FolderValue>>, Stop> {
    let (mut cursor, mut all) = (reader.start(), Vec::new());
    while let Some(block) = reader.cut(cursor)? {
        let (chunk, (_, outputs)) = (reader.decode(&block)?, reader.decode_all_columns(&block)?);
        let value = |row: usize, cells: &Cells, output: &OutputColumn| {
            let problem = cells.unreadable.binary_search_by_key(&row, |(row, _)| *row).ok();
            let checked = Cells {
                unreadable: problem.map(|index| (0, cells.unreadable[index].1)).into_iter().collect(),
                wide_ticks: cells.wide_ticks.as_ref().map(|ticks| ticks.slice(row as i64, 1)),
                ..Cells::of(cells.series.slice(row as i64, 1))
            };
            FolderValue { checked, written: output.series.slice(row as i64, 1), is_json: output.is_json }
        };
        let columns = || chunk.columns.iter().flatten().zip(&outputs).skip(1);
        all.extend((0..chunk.rows).map(|row| columns().map(|(cells, output)| value(row, cells, output)).collect()));
        cursor = block.next;
    }
    Ok(all)
}

/// Where a column of the batch comes from, by its index there.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    File(usize),
    Folder(usize),
}

pub struct PartitionedReader<'a> {
    files: Box<dyn Reader + 'a>,
    parts: &'a [Part],
    folders: FolderColumns,
    request: Request<'a>,
    layout: Layout,
    origins: Vec<Origin>,
    /// The files' column and the key's index, for each key that the files have too.
    shared: Vec<(usize, usize)>,
}

impl<'a> PartitionedReader<'a> {
    pub fn new(files: Box<dyn Reader + 'a>, parts: &'a [Part], folders: FolderColumns, request: Request<'a>) -> Self {
        let (layout, origins, shared) = Default::default();
        let mut reader = Self { files, parts, folders, request, layout, origins, shared };
        reader.arrange_columns();
        reader.build_layout();
        reader
    }

    fn name_of(&self, origin: Origin) -> &str {
        match origin {
            Origin::File(column) => &self.files.layout().columns[column].name,
            Origin::Folder(key) => &self.folders.layout.columns[key].name,
        }
    }

    /// A folder has no place among a file's columns. So its column goes where the contract declares it, or else last.
    fn arrange_columns(&mut self) {
        let (columns, declared) = (&self.files.layout().columns, &self.request.declared);
        let (mut origins, mut shared): (Vec<_>, _) = ((0..columns.len()).map(Origin::File).collect(), Vec::new());
        let mut keys: Vec<_> = self.folders.layout.columns.iter().map(|heading| &*heading.name).enumerate().collect();
        keys.sort_by_key(|(_, name)| declared.get_index_of(name).unwrap_or(usize::MAX));
        for (key, name) in keys {
            let differs_in_case = |other: &str| other != name && other.to_lowercase() == name.to_lowercase();
            let own = columns.iter().enumerate().filter(|(_, heading)| heading.presence == Presence::Own);
            shared.extend(own.filter(|(_, heading)| differs_in_case(&heading.name)).map(|(column, _)| (column, key)));
            match columns.iter().position(|heading| heading.name == name) {
                Some(column) if columns[column].presence == Presence::Own => {
                    shared.push((column, key));
                    continue;
                }
                absent => origins.retain(|origin| Some(*origin) != absent.map(Origin::File)),
            }
            let comes_earlier = |origin: &Origin| match (declared.get_index_of(name), origin) {
                (_, Origin::File(column)) if columns[*column].presence != Presence::Own => false,
                (Some(own), _) => declared.get_index_of(self.name_of(*origin)).is_some_and(|other| other < own),
                (None, _) => true,
            };
            origins.insert(origins.iter().rposition(comes_earlier).map_or(0, |last| last + 1), Origin::Folder(key));
        }
        (self.origins, self.shared) = (origins, shared);
    }

    fn build_layout(&mut self) {
        let (of_files, of_folders) = (self.files.layout(), &self.folders.layout);
        let place = |column: usize| self.origins.iter().position(|origin| *origin == Origin::File(column));
        let heading = |origin: &Origin| match *origin {
            Origin::Folder(key) => of_folders.columns[key].clone(),
            Origin::File(column) => {
                let mut heading = of_files.columns[column].clone();
                if let Presence::Within(root) = &mut heading.presence {
                    *root = place(*root).expect("only absent columns are replaced");
                }
                heading
            }
        };
        let is_from_folder = |column: &usize| matches!(self.origins[*column], Origin::Folder(_));
        let mut layout = Layout {
            columns: self.origins.iter().map(heading).collect(),
            unsupported: (of_files.unsupported.iter())
                .filter_map(|(column, kind)| Some((place(*column)?, kind.clone())))
                .collect(),
            from_folders: (0..self.origins.len()).filter(is_from_folder).collect(),
            ..of_files.clone()
        };
        let names: Vec<_> = layout.from_folders.iter().map(|column| self.name_of(self.origins[*column])).collect();
        let is_about_folder = |notice: &Notice| notice.column.as_deref().is_some_and(|name| names.contains(&name));
        layout.notices.retain(|notice| !is_about_folder(notice));
        layout.notices.extend(of_folders.notices.iter().filter(|notice| is_about_folder(notice)).cloned());
        let formats = of_folders.read.columns.iter().filter(|(name, _)| names.contains(&name.as_str()));
        layout.read.columns.extend(formats.map(|(name, options)| (name.clone(), options.clone())));
        layout.read.hive_partitioning = Some(true);
        if self.request.options.hive_partitioning.is_none() {
            layout.notices.push(Notice::of_batch("hive_partitioning", "`key=value` folders were read as columns"));
        }
        self.layout = layout;
    }

    /// Whether every readable cell of a file's column has the value of its folder. Writers use the folders for null and
    /// for the empty text for either.
    fn agrees_with_folder(&self, cells: &Cells, block: &Block, key: usize) -> bool {
        let (typed, text) = (&self.folders.value(block, key).checked.series, self.folders.text(block, key));
        // A cast that loses something would let 1.9 agree with 1.
        let is_exact = |cast: &Series| cast.strict_cast(typed.dtype()).is_ok_and(|back| back.equals(typed));
        let expected =
            typed.strict_cast(cells.series.dtype()).ok().filter(|cast| cast.null_count() == 0 && is_exact(cast));
        let equal = expected.and_then(|expected| cells.series.equal_missing(&expected).ok());
        if equal.as_ref().is_some_and(|equal| equal.all()) {
            return true;
        }
        (0..cells.series.len()).all(|row| {
            equal.as_ref().is_some_and(|equal| equal.get(row) == Some(true))
                || cell_text(&cells.series, row).unwrap_or_default() == text.unwrap_or_default()
                || cells.unreadable.binary_search_by_key(&row, |(row, _)| *row).is_ok()
        })
    }

    fn with_folder_columns(&self, of_files: Vec<OutputColumn>, block: &Block, rows: usize) -> Vec<OutputColumn> {
        let mut of_files: std::collections::HashMap<_, _> = of_files.into_iter().map(|own| (own.place, own)).collect();
        let column = |(place, origin): (usize, &Origin)| match *origin {
            Origin::File(column) => Some(OutputColumn { place, ..of_files.remove(&column)? }),
            Origin::Folder(key) => {
                let FolderValue { written, is_json, .. } = self.folders.value(block, key);
                let series = written.new_from_index(0, rows);
                Some(OutputColumn { place, series, is_json: *is_json, absent: Vec::new() })
            }
        };
        self.origins.iter().enumerate().filter_map(column).collect()
    }
}

impl Reader for PartitionedReader<'_> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn start(&self) -> Cursor {
        self.files.start()
    }

    fn cut(&self, cursor: Cursor) -> Result<Option<Block>, Stop> {
        self.files.cut(cursor)
    }

    fn decode(&self, block: &Block) -> Result<Chunk, Stop> {
        let mut chunk = self.files.decode(block)?;
        for &(column, key) in &self.shared {
            let Some(mut cells) = chunk.columns[column].clone() else { continue };
            cells.unreadable.extend(chunk.broken.iter().map(|(row, _)| (*row, "")));
            cells.unreadable.sort_unstable();
            if !self.agrees_with_folder(&cells, block, key) {
                return self.parts[block.start.part].name_in_error(unreadable(format!(
                    "column `{}` has a value that contradicts the file's folder",
                    self.name_of(Origin::Folder(key))
                )));
            }
        }
        let (rows, mut of_files) = (chunk.rows, std::mem::take(&mut chunk.columns));
        let is_whole = |row: &usize| chunk.broken.binary_search_by_key(row, |(row, _)| *row).is_err();
        let cells = |(origin, heading): (&Origin, &crate::input::Heading)| match *origin {
            Origin::File(column) => of_files[column].take(),
            Origin::Folder(key) => {
                let value = &self.folders.value(block, key).checked;
                let in_every_row = |(_, problem): &(_, &'static str)| {
                    let problem = *problem;
                    (0..rows).filter(is_whole).map(move |row| (row, problem))
                };
                (self.request.wants(&heading.name) || !value.unreadable.is_empty()).then(|| Cells {
                    unreadable: value.unreadable.iter().flat_map(in_every_row).collect(),
                    wide_ticks: value.wide_ticks.as_ref().map(|ticks| ticks.new_from_index(0, rows)),
                    ..Cells::of(value.series.new_from_index(0, rows))
                })
            }
        };
        chunk.columns = self.origins.iter().zip(&self.layout.columns).map(cells).collect();
        Ok(chunk)
    }

    fn decode_all_columns(&self, block: &Block) -> Result<(usize, Vec<OutputColumn>), Stop> {
        let (rows, columns) = self.files.decode_all_columns(block)?;
        Ok((rows, self.with_folder_columns(columns, block, rows)))
    }

    fn empty_columns(&self) -> Result<Vec<OutputColumn>, Stop> {
        Ok(self.with_folder_columns(self.files.empty_columns()?, &Block::default(), 0))
    }

    fn look_up(&self, block: &Block, lookups: &[Lookup]) -> Result<Vec<SentRow>, Stop> {
        let in_file = |column: &usize| if let Origin::File(own) = self.origins[*column] { Some(own) } else { None };
        let columns: Vec<Vec<_>> = lookups.iter().map(|(_, all)| all.iter().filter_map(in_file).collect()).collect();
        let of_files: Vec<Lookup> = lookups.iter().zip(&columns).map(|((row, _), own)| (*row, &own[..])).collect();
        let widened = |(sent, (_, all)): (SentRow, &Lookup)| {
            let mut found = sent.cells.into_iter();
            let cell = |column: &usize| match self.origins[*column] {
                Origin::File(_) => found.next()?,
                Origin::Folder(key) => {
                    Some(SentCell { text: self.folders.text(block, key)?.to_owned(), is_json: false })
                }
            };
            SentRow { cells: all.iter().map(cell).collect(), ..sent }
        };
        Ok(self.files.look_up(block, &of_files)?.into_iter().zip(lookups).map(widened).collect())
    }

    fn extend_survey(&mut self) -> Result<bool, Stop> {
        let has_looked = self.files.extend_survey()?;
        self.arrange_columns();
        self.build_layout();
        Ok(has_looked)
    }
}
