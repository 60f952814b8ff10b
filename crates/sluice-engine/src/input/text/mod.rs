//! What the text formats share: settling each column's type and spelling, and reading cells by them.

mod coerce;
mod column;
mod decode;
mod header;
mod nested;
mod number;
mod paths;
mod prepare;
mod quick;
mod spelling;
mod stored;
mod survey;
pub mod table;
mod tally;
mod temporal;
mod units;
mod whole;

use bigdecimal::BigDecimal;
use indexmap::IndexSet;
use sluice_contract::model::{Figure, Number, ReadOptions};
use sluice_contract::report::Notice;

use super::batch::Opened;
use super::source::line_ends;
use super::{Block, Chunk, Cursor, Layout, Lookup, Presence, Reader, Request, SentRow, Stop, WholeColumn, unreadable};
use prepare::Preparation;
use spelling::Family;
use survey::Survey;
use table::{CellKind, Table};

pub use column::is_null_word;
pub use header::fold_name;
pub use number::OUT_OF_RANGE;
pub use stored::Rereader;
pub use temporal::{on_clock, ticks_of};

/// A block holds at most this many cells, however short or sparse its records are.
const BLOCK_CELLS: usize = 1 << 20;
const USUAL_WIDTH: usize = 32;

/// What a file shows of itself before its rows are read.
pub struct FormatProfile<'a> {
    /// The column names, where the file states them up front.
    pub header: Option<&'a [String]>,
    pub read: &'a ReadOptions,
    pub notices: &'a [Notice],
    /// The text of the trailer's figures.
    pub trailer: &'a [String],
}

/// How one text format is cut into blocks and split into cells.
pub trait Syntax: Sync {
    fn start(&self) -> Cursor;

    fn writing(&self) -> FormatProfile<'_>;

    fn cut(&self, cursor: Cursor, max_rows: usize, bytes: usize) -> Result<Option<Block>, Stop>;

    fn split<'b>(&self, block: &'b Block, columns: &IndexSet<String>) -> Result<Table<'b>, Stop>;
}

/// How much of the batch its layout rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Seen {
    Nothing,
    FirstBlock,
    Everything,
}

/// Reads on a guess and holds every block to it, so that an ordinary batch is read once and any
/// batch is read as all of its values demand.
pub struct TextReader<'a, S> {
    parts: Opened<'a, S>,
    survey: Survey<'a>,
    seen: Seen,
    header_notices: Vec<Notice>,
    layout: Layout,
}

impl<'a, S: Syntax> TextReader<'a, S> {
    pub fn open(parts: Opened<'a, S>, request: Request<'a>) -> Result<Self, Stop> {
        let matched = |part: &S| part.writing().header.map(|header| header::matched(header, &request));
        let names =
            |part: &S| matched(part).into_iter().flat_map(|(names, _)| names).map(|name| (name, None)).collect();
        parts.require_same_columns(&request.known_columns(), names)?;
        let (header, header_notices) = matched(&parts.files[0]).unzip();
        // Objects of different making would be held to one spelling.
        let delimiter = parts.files[0].writing().read.delimiter;
        if let Some(part) = parts.files.iter().position(|part| part.writing().read.delimiter != delimiter) {
            return parts.with(part, |_| unreadable("its delimiter is not that of the first object"));
        }
        let mut reader = Self {
            survey: Survey::new(request, header, delimiter)?,
            parts,
            seen: Seen::Nothing,
            header_notices: header_notices.unwrap_or_default(),
            layout: Layout::default(),
        };
        if reader.survey.needs_a_look() {
            reader.look_closer()?;
        } else {
            reader.layout = reader.describe()?;
        }
        Ok(reader)
    }

    fn split<'b>(&self, block: &'b Block) -> Result<Table<'b>, Stop> {
        self.split_with(block, &self.survey.preparations)
    }

    fn split_with<'b>(&self, block: &'b Block, preparations: &[(usize, Preparation)]) -> Result<Table<'b>, Stop> {
        let mut table = self.parts.with(block.start.part, |part| part.split(block, &self.survey.names))?;
        // A coercion may make the object that a path leads into, so the columns come first.
        let is_path = |column: usize| self.survey.paths.iter().any(|path| path.column == column);
        let (of_paths, own): (Vec<&(usize, Preparation)>, _) =
            preparations.iter().partition(|(column, _)| is_path(*column));
        own.iter().for_each(|(column, preparation)| preparation.apply(&mut table, *column));
        self.survey.paths.iter().for_each(|path| path.follow(&mut table, self.survey.request.limits.nesting));
        of_paths.iter().for_each(|(column, preparation)| preparation.apply(&mut table, *column));
        Ok(table)
    }

    /// Gathers evidence from the first block with rows, or from all.
    fn gather(&mut self, extent: Seen) -> Result<Seen, Stop> {
        self.survey.forget();
        let (mut cursor, mut rows) = (self.start(), 0);
        while let Some(block) = self.cut(cursor)? {
            self.survey.request.scratch.go_on()?;
            if extent == Seen::FirstBlock && rows > 0 {
                return Ok(Seen::FirstBlock);
            }
            let table = self.split(&block)?;
            if table.new_keys.is_empty() {
                self.survey.gather(&table);
                (cursor, rows) = (block.next, rows + table.rows());
            } else {
                // The same place is cut again, since a wider table allows fewer rows.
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
        Ok(Seen::Everything)
    }

    fn is_csv(&self) -> bool {
        self.parts.files[0].writing().header.is_some()
    }

    fn describe(&self) -> Result<Layout, Stop> {
        let (columns, options) = (self.survey.headings(), self.survey.request.options);
        let mut notices = self.header_notices.clone();
        notices.extend(self.parts.files.iter().flat_map(|part| part.writing().notices).cloned());
        let mut read = ReadOptions {
            strict: options.strict,
            null_values: options.null_values.clone().filter(|_| self.is_csv()),
            timezone: options.timezone,
            ..self.parts.files[0].writing().read.clone()
        };
        for (reader, heading) in self.survey.readers.iter().zip(&columns) {
            reader.ambiguity.clone().map_or(Ok(()), unreadable)?;
            notices.extend(reader.notices.iter().cloned());
            read.columns
                .extend(reader.spelling.as_ref().map(|spelling| (reader.name.clone(), spelling.options().into())));
            if heading.presence == Presence::Null && !self.survey.request.records {
                notices.push(Notice::of_column("columns", &heading.name, "no record has this key"));
            }
        }
        let figures = read.trailer.iter().flat_map(|trailer| trailer.figures.iter().enumerate());
        let trailer = figures.map(|(place, figure)| Ok((figure.clone(), self.stated(place, figure)?)));
        let trailer = trailer.collect::<Result<_, Stop>>()?;
        Ok(Layout { columns, ordered: self.is_csv(), notices, read, trailer })
    }

    /// One of the trailer's figures, added up over the parts. A total is spelled like its column.
    fn stated(&self, place: usize, figure: &Figure) -> Result<BigDecimal, Stop> {
        let stated = |part: &S| {
            let (text, mut plain) = (&part.writing().trailer[place], String::new());
            let number = match figure {
                Figure::Count { plus } => Number::parse(text).and_then(|count| Some(count.exact()? - plus)),
                Figure::Sum(column) => {
                    let own = self
                        .survey
                        .names
                        .get_index_of(column)
                        .and_then(|column| self.survey.readers[column].spelling.clone());
                    let has_comma = own.is_some_and(|own| own.has_decimal_comma());
                    // The total may have groups where the column's values are too small for any.
                    let mut spellings = Family::Number.spellings(&Default::default(), true);
                    spellings.sort_by_key(|spelling| spelling.has_decimal_comma() != has_comma);
                    let fitting = spellings.iter().any(|spelling| spelling.respell(text, &mut plain).is_ok());
                    Number::parse(&plain).filter(|_| fitting).and_then(|total| total.exact().cloned())
                }
            };
            number.ok_or_else(|| Stop::Unreadable("a figure in the trailer is not a number".to_owned()))
        };
        (0..self.parts.files.len()).map(|part| self.parts.with(part, stated)).sum()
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
        // Each column costs something in each block, so wide rows get larger blocks.
        let bytes = self.survey.request.block_bytes * (self.survey.names.len() / USUAL_WIDTH).clamp(1, 16);
        self.parts.cut(cursor, S::start, |part, cursor| part.cut(cursor, max_rows, bytes))
    }

    fn decode(&self, block: &Block) -> Result<Chunk, Stop> {
        let mut table = self.split(block)?;
        let is_guess = self.seen != Seen::Everything;
        if is_guess && !self.survey.has_the_keys_of(&table, self.seen == Seen::Nothing) {
            return Err(Stop::Unsettled);
        }
        let mut chunk = Chunk { rows: table.rows(), notices: std::mem::take(&mut table.notices), ..Chunk::default() };
        for (column, reader) in self.survey.readers.iter().enumerate() {
            let mut cells = reader.decode(table.column(column), reader.is_wanted, &mut chunk.notices);
            if is_guess && !self.survey.still_holds(column, &table, cells.as_ref()) {
                return Err(Stop::Unsettled);
            }
            if let Some((cells, path)) =
                cells.as_mut().zip(table.paths.get(&column).filter(|path| path.passes_through_lists))
            {
                cells.unreadable.iter_mut().for_each(|(place, _)| *place = path.owners[*place]);
                cells.unreadable.dedup_by_key(|(row, _)| *row);
                cells.owners = Some(path.owners.clone());
            }
            if let Some(cells) = cells.as_mut().filter(|_| self.survey.request.sees_records && !self.is_csv()) {
                let is_stated =
                    |(_, (text, kind)): &(usize, (&str, CellKind))| *kind == CellKind::Null && !text.is_empty();
                cells.stated_nulls =
                    Some(table.column(column).iter().enumerate().filter(is_stated).map(|(place, _)| place).collect());
            }
            chunk.columns.push(cells);
        }
        chunk.broken = table.broken.into_iter().map(|row| (row.row, row.reason)).collect();
        Ok(chunk)
    }

    fn decode_whole(&self, block: &Block) -> Result<(usize, Vec<WholeColumn>), Stop> {
        let mut table = self.split(block)?;
        // A key whose name looks like a path is passed on as the key that it is.
        table.paths.retain(|column, path| {
            self.layout.columns[*column].presence != Presence::Own || !path.is_found && !path.passes_through_lists
        });
        let is_own = |place: &usize| match &self.layout.columns[*place] {
            heading if heading.presence == Presence::Null => {
                sluice_contract::model::values::path::roots(&heading.name).next().is_none()
            }
            heading => heading.presence == Presence::Own,
        };
        let whole = |place| {
            let tells_absence = self.survey.request.records && !self.is_csv();
            let absent = table.column(place).absences().take_while(|_| tells_absence).collect();
            Ok::<_, Stop>(WholeColumn {
                absent,
                ..whole::whole_column(&self.survey.readers[place], &table, place, self.is_csv())?
            })
        };
        Ok((table.rows(), (0..self.layout.columns.len()).filter(is_own).map(whole).collect::<Result<_, _>>()?))
    }

    fn empty_columns(&self) -> Result<Vec<WholeColumn>, Stop> {
        Ok(self.decode_whole(&Block::default())?.1)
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

    fn look_closer(&mut self) -> Result<bool, Stop> {
        let mut extent = match self.seen {
            Seen::Nothing => Seen::FirstBlock,
            Seen::FirstBlock => Seen::Everything,
            Seen::Everything => return Ok(false),
        };
        loop {
            self.seen = self.gather(extent)?;
            match self.survey.settle() {
                true if self.seen == Seen::Everything || self.survey.is_safe_guess() => break,
                true => extent = Seen::Everything,
                false => {}
            }
        }
        self.layout = self.describe()?;
        Ok(true)
    }
}
