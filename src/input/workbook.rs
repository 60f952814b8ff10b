//! xlsx. The sheet is streamed into CSV text with one line for each of its rows, and read as such.
//!
//! There, text cells are quoted. Numbers, dates and booleans are bare and plainly spelled, and so are errors such as `#N/A`.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::{BufReader, BufWriter, Write};
use std::sync::Arc;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use super::csv::Csv;
use super::encoding::Text;
use super::source::{Source, Stream};
use super::text::fold_name;
use super::{Request, Stop, unreadable};
use crate::report::Notice;

type Workbook = Xlsx<BufReader<Stream>>;

/// XML cannot hold these two, so they can stand for LF and CR within a cell.
const LINE_BREAKS: [(char, &str); 2] = [('\n', "\u{FFFF}"), ('\r', "\u{FFFE}")];

pub fn with_line_breaks(cell: &str) -> String {
    cell.chars()
        .map(|c| LINE_BREAKS.iter().find(|(_, mark)| mark.starts_with(c)).map_or(c, |(real, _)| *real))
        .collect()
}

fn damaged(error: impl std::fmt::Display) -> Stop {
    Stop::Unreadable(format!("the workbook is damaged or cut short: {error}"))
}

/// Some of the library's messages quote a cell.
fn damaged_sheet(sheet: &str, _: XlsxError) -> Stop {
    damaged(format!("sheet {sheet:?} cannot be read"))
}

pub fn open(source: Source, request: &Request) -> Result<Csv, Stop> {
    let source = Arc::new(source);
    let stream = || BufReader::new(Stream::new(source.clone()));
    let archive = zip::ZipArchive::new(stream()).map_err(damaged)?;
    if archive.index_for_name("xl/workbook.xml").is_none() {
        return unreadable("the batch is a zip archive and no xlsx workbook; send the file itself, or in gzip or zstd");
    }
    request.scratch.spend(archive.decompressed_size().unwrap_or(0).try_into().unwrap_or(u64::MAX))?;

    let mut workbook = Xlsx::new(stream()).map_err(damaged)?;
    let sheet = choose_sheet(&mut workbook, request)?;
    let mut text = Text::untouched(sheet_as_text(&mut workbook, &sheet, request)?);
    if request.options.sheet.is_none() && workbook.sheets_metadata().len() > 1 {
        text.notices.push(Notice::of_batch("sheet", format!("of the workbook's sheets, {sheet:?} was read")));
    }
    text.read.sheet = Some(sheet);
    Csv::of_sheet(text, request)
}

/// The sheet that the options name, or the only one that has the contract's columns, or any cells at all.
fn choose_sheet(workbook: &mut Workbook, request: &Request) -> Result<String, Stop> {
    let all = workbook.sheet_names();
    if let Some(pinned) = &request.options.sheet {
        let missing =
            || Stop::Unreadable(format!("the workbook has no sheet {pinned:?} (`read.sheet`); it has {all:?}"));
        return all.contains(pinned).then(|| pinned.clone()).ok_or_else(missing);
    }
    let known: HashSet<_> =
        request.known_names().into_iter().filter(|_| !request.options.strict).map(fold_name).collect();
    let mut merits = Vec::new();
    for sheet in workbook.sheets_metadata().to_vec() {
        if sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible {
            let names = top_texts(workbook, &sheet.name).map_err(|error| damaged_sheet(&sheet.name, error))?;
            merits.extend(names.map(|names| (names.intersection(&known).count(), sheet.name)));
        }
    }
    let best = merits.iter().map(|(merit, _)| *merit).max();
    let fitting: Vec<_> = merits.into_iter().filter(|(merit, _)| Some(*merit) == best).map(|(_, name)| name).collect();
    match &fitting[..] {
        [] => unreadable("the batch is empty: no visible sheet has a cell"),
        [only] => Ok(only.clone()),
        _ => unreadable(format!("the table could be on any of the sheets {fitting:?}; name one in `read.sheet`")),
    }
}

/// The texts where a header could be; None for an empty sheet.
fn top_texts(workbook: &mut Workbook, sheet: &str) -> Result<Option<HashSet<String>>, XlsxError> {
    const TOP_ROWS: u32 = 100;
    let (mut cells, mut texts) = (workbook.worksheet_cells_reader(sheet)?, None);
    while let Some(cell) = cells.next_cell()?.filter(|cell| cell.get_position().0 < TOP_ROWS || texts.is_none()) {
        match cell.get_value() {
            DataRef::Empty => {}
            value => texts.get_or_insert_with(HashSet::new).extend(text_of(value).map(fold_name)),
        }
    }
    Ok(texts)
}

fn text_of<'a>(value: &'a DataRef) -> Option<&'a str> {
    match value {
        DataRef::String(text) => Some(text),
        DataRef::SharedString(text) => Some(text),
        _ => None,
    }
}

fn sheet_as_text(workbook: &mut Workbook, sheet: &str, request: &Request) -> Result<Source, Stop> {
    const MOST_ROWS: u32 = 1 << 20;
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(|error| damaged_sheet(sheet, error))?;
    let mut out = BufWriter::new(request.scratch.file()?);
    let (mut at, mut last, mut text) = ((0, 0), None, String::new());
    while let Some(cell) = cells.next_cell_with_formula().map_err(|error| damaged_sheet(sheet, error))? {
        request.scratch.go_on()?;
        let (row, column) = cell.pos;
        if cell.value == DataRef::Empty && cell.formula.is_none() || text_of(&cell.value) == Some("") {
            continue;
        }
        if last.replace((row, column)) >= Some((row, column)) || row >= MOST_ROWS {
            return Err(damaged(format!(
                "the cells of sheet {sheet:?} are out of order in row {}",
                u64::from(row) + 1
            )));
        }
        request.within_column_limit(column as usize + 1)?;
        text.clear();
        text.extend(std::iter::repeat_n('\n', (row - at.0) as usize));
        text.extend(std::iter::repeat_n(',', (column - if row == at.0 { at.1 } else { 0 }) as usize));
        write_cell(&cell.value, &mut text);
        at = (row, column);
        // A shared text counts each time that it is used.
        request.scratch.spend(text.len() as u64)?;
        out.write_all(text.as_bytes())?;
    }
    Ok(Source::of_file(out.into_inner().map_err(|error| error.into_error())?, None)?)
}

fn write_cell(value: &DataRef, out: &mut String) {
    let mut quoted = |text: &str| {
        let one_line =
            LINE_BREAKS.iter().fold(text.replace('"', "\"\""), |text, (real, mark)| text.replace(*real, mark));
        write!(out, "\"{one_line}\"")
    };
    let _ = match value {
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => quoted(text),
        DataRef::SharedString(text) => quoted(text),
        DataRef::Int(number) => write!(out, "{number}"),
        DataRef::Float(number) => write!(out, "{number}"),
        DataRef::Bool(value) => write!(out, "{value}"),
        DataRef::DateTime(moment) => write!(out, "{}", moment_text(moment)),
        DataRef::Error(error) => write!(out, "{error}"),
        // A formula that no spreadsheet has worked out yet.
        DataRef::Empty => write!(out, "#UNCALCULATED"),
    };
}

/// To the millisecond, which is as fine as a workbook keeps time.
fn moment_text(moment: &ExcelDateTime) -> String {
    const DAYS_TO_YEAR_10000: f64 = 2_958_466.0;
    let days = moment.as_f64();
    if moment.is_duration() {
        return format!("{}PT{:.3}S", if days < 0.0 { "-" } else { "" }, days.abs() * 86_400.0);
    }
    if !(0.0..DAYS_TO_YEAR_10000).contains(&days) {
        return days.to_string();
    }
    let (year, month, day, hour, minute, second, millis) = moment.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    let time = format!(
        "{hour:02}:{minute:02}:{second:02}{}",
        if millis > 0 { format!(".{millis:03}") } else { String::new() }
    );
    match () {
        () if days < 1.0 => time,
        () if time == "00:00:00" => date,
        () => format!("{date}T{time}"),
    }
}
