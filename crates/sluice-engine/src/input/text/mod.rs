//! The code shared by the text formats: it detects each column's type and value format, and parses the cells with them.

mod coerce;
mod column;
mod convert;
mod decode;
mod header;
mod nested;
mod number;
mod paths;
mod prepare;
mod quick;
mod shapes;
mod survey;
pub mod table;
mod temporal;
mod units;
mod value_format;
mod whole;

use bigdecimal::BigDecimal;
use indexmap::IndexSet;
use sluice_contract::model::{Figure, Number, ReadOptions};
use sluice_contract::report::Notice;

use super::batch::OpenedParts;
use super::source::line_ends;
use super::{
    Block, Chunk, Cursor, Layout, Lookup, OutputColumn, Presence, Reader, Request, Scan, SentRow, Stop, unreadable,
};
use prepare::Preparation;
use survey::Survey;
use table::{CellKind, Table};

pub use column::is_null_word;
pub use convert::ColumnConverter;
pub use header::{fold_name, match_names};
pub use number::OUT_OF_RANGE;
pub use temporal::{localize, ticks_of};
pub use value_format::Family;

/// A block holds at most this many cells, however short or sparse its records are.
const BLOCK_CELLS: usize = 1 << 20;
const USUAL_WIDTH: usize = 32;

/// What is known about a file before its rows are read.
pub struct TextFormat<'a> {
    /// The column names, where the file states them up front.
    pub header: Option<&'a [String]>,
    pub read: &'a ReadOptions,
    pub notices: &'a [Notice],
    /// The text of the trailer's figures.
    pub trailer: &'a [String],
    /// The number of rows that a footer states.
    pub stated_rows: Option<u64>,
}

/// How one text format is cut into blocks and split into cells.
pub trait Syntax: Sync {
    fn start(&self) -> Cursor;

    fn format_profile(&self) -> TextFormat<'_>;

    /// Whether a text that was unpacked as it was read has turned out to end in something that is not data.
    fn has_unread_ending(&self) -> Result<bool, Stop>;

    fn cut(&self, cursor: Cursor, max_rows: usize, bytes: usize) -> Result<Option<Block>, Stop>;

    fn split<'b>(&self, block: &'b Block, columns: &IndexSet<String>) -> Result<Table<'b>, Stop>;
}

/// How much of the batch was surveyed to determine its layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum SurveyExtent {
    Nothing,
    FirstBlock,
    Everything,
}

/// Reads a text batch with a guessed layout, and checks every block against the guess. An ordinary batch is thus read
/// only once, while the final layout of any batch still reflects all of its values.
pub struct TextReader<'a, S> {
    parts: OpenedParts<'a, S>,
    survey: Survey<'a>,
    seen: SurveyExtent,
    header_notices: Vec<Notice>,
    layout: Layout,
}

impl<'a, S: Syntax> TextReader<'a, S> {
    pub fn open(parts: OpenedParts<'a, S>, request: Request<'a>) -> Result<Self, Stop> {
        let match_names = |part: &S| part.format_profile().header.map(|header| header::match_names(header, &request));
        let names = |part: &S| match_names(part).map(|(names, _)| names.into_iter().map(|name| (name, None)).collect());
        parts.require_same_columns(&request.known_columns(), names)?;
        let (header, header_notices) = match_names(&parts.files[0]).unzip();
        // All objects share one value format for each column, so they must be written alike, starting with the
        // delimiter.
        let delimiter = parts.files[0].format_profile().read.delimiter;
        if let Some(part) = parts.files.iter().position(|part| part.format_profile().read.delimiter != delimiter) {
            return parts.with(part, |_| unreadable("its delimiter is not that of the first object"));
        }
        let mut reader = Self {
            survey: Survey::new(request, header, delimiter)?,
            parts,
            seen: SurveyExtent::Nothing,
            header_notices: header_notices.unwrap_or_default(),
            layout: Layout::default(),
        };
        if reader.survey.needs_survey() {
            reader.extend_survey()?;
        } else {
            reader.layout = reader.build_layout()?;
        }
        Ok(reader)
    }

    fn split<'b>(&self, block: &'b Block) -> Result<Table<'b>, Stop> {
        self.split_with(block, &self.survey.preparations)
    }

    fn split_with<'b>(&self, block: &'b Block, preparations: &[(usize, Preparation)]) -> Result<Table<'b>, Stop> {
        let mut table = self.parts.with(block.start.part, |part| part.split(block, &self.survey.names))?;
        // A coercion may produce the object that a path leads into, so top-level columns are prepared before paths.
        let is_path = |column: usize| self.survey.paths.iter().any(|path| path.column == column);
        let (of_paths, own): (Vec<&(usize, Preparation)>, _) =
            preparations.iter().partition(|(column, _)| is_path(*column));
        own.iter().for_each(|(column, preparation)| preparation.apply(&mut table, *column));
        self.survey.paths.iter().for_each(|path| path.follow(&mut table, self.survey.request.limits.nesting));
        of_paths.iter().for_each(|(column, preparation)| preparation.apply(&mut table, *column));
        Ok(table)
    }

    /// Collects evidence from the first block that has rows, or from all blocks. Returns how much was actually
    /// surveyed.
    fn collect_evidence(&mut self, extent: SurveyExtent) -> Result<SurveyExtent, Stop> {
        self.survey.clear_evidence();
        let (mut cursor, mut rows) = (self.start(), 0);
        while let Some(block) = self.cut(cursor)? {
            self.survey.request.scratch.check_cancelled()?;
            if extent == SurveyExtent::FirstBlock && rows > 0 {
                return Ok(SurveyExtent::FirstBlock);
            }
            let table = self.split(&block)?;
            if table.new_keys.is_empty() {
                self.survey.collect_evidence(&table);
                (cursor, rows) = (block.next, rows + table.rows());
            } else {
                // The block is cut again at the same cursor, since a wider table allows fewer rows.
                self.survey.add_columns(table.new_keys)?;
            }
        }
        if rows == 0 && !self.is_csv() {
            let request = &self.survey.request;
            let named: Vec<_> =
                request.named.iter().filter(|_| request.declared.is_empty()).map(|name| (*name).to_owned()).collect();
            self.survey.add_columns(named)?;
            self.survey.assume_every_key();
        }
        Ok(SurveyExtent::Everything)
    }

    fn is_csv(&self) -> bool {
        self.parts.files[0].format_profile().header.is_some()
    }

    fn build_layout(&self) -> Result<Layout, Stop> {
        let (columns, options) = (self.survey.headings(), self.survey.request.options);
        let mut notices = self.header_notices.clone();
        notices.extend(self.parts.files.iter().flat_map(|part| part.format_profile().notices).cloned());
        let mut read = ReadOptions {
            strict: options.strict,
            null_values: options.null_values.clone().filter(|_| self.is_csv()),
            timezone: options.timezone,
            ..self.parts.files[0].format_profile().read.clone()
        };
        for (reader, heading) in self.survey.readers.iter().zip(&columns) {
            reader.ambiguity.clone().map_or(Ok(()), unreadable)?;
            notices.extend(reader.notices.iter().cloned());
            read.columns.extend(reader.format.as_ref().map(|format| (reader.name.clone(), format.options())));
            if heading.presence == Presence::Null && !self.survey.request.records {
                notices.push(Notice::of_column("columns", &heading.name, "no record has this key"));
            }
        }
        let figures = read.trailer.iter().flat_map(|trailer| trailer.figures.iter().enumerate());
        let trailer = figures.map(|(index, figure)| Ok((figure.clone(), self.trailer_figure(index, figure)?)));
        let trailer = trailer.collect::<Result<_, Stop>>()?;
        let stated_rows = self.parts.files.iter().map(|part| part.format_profile().stated_rows).collect();
        Ok(Layout {
            columns,
            ordered: self.is_csv(),
            is_text: true,
            notices,
            read,
            trailer,
            stated_rows,
            ..Layout::default()
        })
    }

    /// Returns one of the trailer's figures, summed over the parts. A column's total is parsed in that column's number
    /// format.
    fn trailer_figure(&self, index: usize, figure: &Figure) -> Result<BigDecimal, Stop> {
        let trailer_figure = |part: &S| {
            let (text, mut plain) = (&part.format_profile().trailer[index], String::new());
            let number = match figure {
                Figure::Count { plus } => Number::parse(text).and_then(|count| Some(count.exact()? - plus)),
                Figure::Sum(column) => {
                    let own = self
                        .survey
                        .names
                        .get_index_of(column)
                        .and_then(|column| self.survey.readers[column].format.clone());
                    let has_comma = own.is_some_and(|own| own.has_decimal_comma());
                    // The total may have thousands separators even if the column's values are too small to have any.
                    let mut formats = Family::Number.formats(&Default::default(), true);
                    formats.sort_by_key(|format| format.has_decimal_comma() != has_comma);
                    let fitting = formats.iter().any(|format| format.normalize(text, &mut plain).is_ok());
                    Number::parse(&plain).filter(|_| fitting).and_then(|total| total.exact().cloned())
                }
            };
            number.ok_or_else(|| Stop::Unreadable("a value in the trailer is not a number".to_owned()))
        };
        (0..self.parts.files.len()).map(|part| self.parts.with(part, trailer_figure)).sum()
    }
}

impl<S: Syntax> Reader for TextReader<'_, S> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn start(&self) -> Cursor {
        self.parts.files[0].start()
    }

    fn cut(&self, cursor: Cursor) -> Result<Option<Block>, Stop> {
        let max_rows = (BLOCK_CELLS / self.survey.names.len().max(1)).max(1);
        // Each column has a fixed overhead in each block, so wide rows get larger blocks.
        let bytes = self.survey.request.block_bytes * (self.survey.names.len() / USUAL_WIDTH).clamp(1, 16);
        self.parts.cut(cursor, S::start, |part, cursor| match part.cut(cursor, max_rows, bytes) {
            Ok(None) | Err(Stop::Unreadable(_)) if part.has_unread_ending()? => Err(Stop::NeedsScan(Scan::Ending)),
            other => other,
        })
    }

    fn decode(&self, block: &Block) -> Result<Chunk, Stop> {
        let mut table = self.split(block)?;
        let is_guess = self.seen != SurveyExtent::Everything;
        if is_guess && !self.survey.keys_match(&table, self.seen == SurveyExtent::Nothing) {
            return Err(Stop::NeedsSurvey);
        }
        let mut chunk = Chunk { rows: table.rows(), notices: std::mem::take(&mut table.notices), ..Chunk::default() };
        for (column, reader) in self.survey.readers.iter().enumerate() {
            let mut cells = reader.decode(table.column(column), reader.is_wanted, &mut chunk.notices);
            if is_guess && !self.survey.guess_holds(column, &table, cells.as_ref()) {
                return Err(Stop::NeedsSurvey);
            }
            if let Some((cells, path)) =
                cells.as_mut().zip(table.paths.get(&column).filter(|path| path.passes_through_lists))
            {
                cells.unreadable.iter_mut().for_each(|(index, _)| *index = path.owners[*index]);
                cells.unreadable.dedup_by_key(|(row, _)| *row);
                cells.owners = Some(path.owners.clone());
            }
            if let Some(cells) = cells.as_mut().filter(|_| self.survey.request.preserves_records && !self.is_csv()) {
                let is_stated =
                    |(_, (text, kind)): &(usize, (&str, CellKind))| *kind == CellKind::Null && !text.is_empty();
                cells.explicit_nulls =
                    Some(table.column(column).iter().enumerate().filter(is_stated).map(|(index, _)| index).collect());
            }
            chunk.columns.push(cells);
        }
        chunk.broken = table.broken.into_iter().map(|row| (row.row, row.reason)).collect();
        Ok(chunk)
    }

    fn decode_all_columns(&self, block: &Block) -> Result<(usize, Vec<OutputColumn>), Stop> {
        let mut table = self.split(block)?;
        // A real key whose name looks like a path is passed on as an ordinary column.
        table.paths.retain(|column, path| {
            self.layout.columns[*column].presence != Presence::Own || !path.is_found && !path.passes_through_lists
        });
        let is_own = |index: &usize| match &self.layout.columns[*index] {
            heading if heading.presence == Presence::Null => {
                sluice_contract::model::values::path::roots(&heading.name).next().is_none()
            }
            heading => heading.presence == Presence::Own,
        };
        let whole = |index| {
            let reports_absence = self.survey.request.records && !self.is_csv();
            let absent = table.column(index).absences().take_while(|_| reports_absence).collect();
            Ok::<_, Stop>(OutputColumn {
                absent,
                ..whole::whole_column(&self.survey.readers[index], &table, index, self.is_csv())?
            })
        };
        Ok((table.rows(), (0..self.layout.columns.len()).filter(is_own).map(whole).collect::<Result<_, _>>()?))
    }

    fn empty_columns(&self) -> Result<Vec<OutputColumn>, Stop> {
        Ok(self.decode_all_columns(&Block::default())?.1)
    }

    fn look_up(&self, block: &Block, lookups: &[Lookup]) -> Result<Vec<SentRow>, Stop> {
        let table = self.split_with(block, &[])?;
        let (mut counted, mut line) = (0, block.start.line);
        let mut sent = |&(row, columns): &Lookup| {
            line += line_ends(&block.bytes[counted..table.start_of(row)]);
            counted = table.start_of(row);
            let broken = table.broken.binary_search_by_key(&row, |broken| broken.row).ok();
            let raw = broken.map(|index| table.text[table.broken[index].span.clone()].to_owned());
            SentRow {
                line: Some(line),
                cells: columns.iter().map(|column| whole::sent_cell(&table, row, *column)).collect(),
                raw,
            }
        };
        Ok(lookups.iter().map(&mut sent).collect())
    }

    fn extend_survey(&mut self) -> Result<bool, Stop> {
        let mut extent = match self.seen {
            SurveyExtent::Nothing => SurveyExtent::FirstBlock,
            SurveyExtent::FirstBlock => SurveyExtent::Everything,
            SurveyExtent::Everything => return Ok(false),
        };
        loop {
            self.seen = self.collect_evidence(extent)?;
            match self.survey.rebuild_readers() {
                true if self.seen == SurveyExtent::Everything || self.survey.is_safe_guess() => break,
                true => extent = SurveyExtent::Everything,
                false => {}
            }
        }
        self.layout = self.build_layout()?;
        Ok(true)
    }
}
