//! Reads xlsx workbooks. The sheet is streamed into CSV text with one line for each row, which the CSV reader then
//! reads.
//!
//! In that CSV text, text cells are quoted. Numbers, dates and booleans are unquoted and in the plain format, and
//! errors such as `#N/A` are unquoted too.

mod search;
mod sheets;

use std::fmt::Write as _;
use std::io::{BufReader, BufWriter, Read, Write};
use std::sync::{Arc, LazyLock};

use calamine::{DataRef, ExcelDateTime, Reader, Xlsx, XlsxError};
use regex::bytes::Regex;
use sluice_contract::report::Notice;

use super::csv::Csv;
use super::encoding::Text;
use super::source::{Source, Stream};
use super::{Request, Stop, unreadable};

pub use search::any_text;

type Workbook = Xlsx<BufReader<Stream>>;

/// The placeholders for LF and CR within a cell. XML cannot contain these two characters, so no cell has them.
const LINE_BREAKS: [(char, &str); 2] = [('\n', "\u{FFFF}"), ('\r', "\u{FFFE}")];

/// Replaces the placeholders of [`LINE_BREAKS`] with the real line breaks.
pub fn with_line_breaks(cell: &str) -> String {
    cell.chars()
        .map(|c| LINE_BREAKS.iter().find(|(_, mark)| mark.starts_with(c)).map_or(c, |(real, _)| *real))
        .collect()
}

fn damaged(error: impl std::fmt::Display) -> Stop {
    Stop::Unreadable(format!("the workbook is damaged or cut short: {error}"))
}

/// Returns the error for a damaged sheet. The library's message is dropped, since it may quote a cell.
fn damaged_sheet(sheet: &str, _: XlsxError) -> Stop {
    damaged(format!("sheet {sheet:?} cannot be read"))
}

/// Counts the archive's parts against the limit on decompressed bytes.
fn check_decompressed_size(archive: &mut zip::ZipArchive<BufReader<Stream>>, request: &Request) -> Result<(), Stop> {
    // `ZipArchive::decompressed_size` has no answer for an archive that was written as a stream, as LibreOffice does.
    (0..archive.len())
        .try_for_each(|index| request.scratch.spend_budget(archive.by_index_raw(index).map_err(damaged)?.size()))
}

pub fn open(source: Source, request: &Request) -> Result<Csv, Stop> {
    let source = Arc::new(source);
    let stream = || BufReader::new(Stream::new(source.clone()));
    let mut archive = zip::ZipArchive::new(stream()).map_err(damaged)?;
    if archive.index_for_name("xl/workbook.xml").is_none() {
        return unreadable(
            "the file is not an xlsx workbook, but another document or a zip archive; an archive must be named as one, and hold no other",
        );
    }
    check_decompressed_size(&mut archive, request)?;

    let mut workbook = Xlsx::new(stream()).map_err(damaged)?;
    let sheet = sheets::choose(&mut workbook, request)?;
    let workbook_part = archive.by_name("xl/workbook.xml").map_err(damaged)?;
    let has_placeholders = asks_for_calculation(workbook_part).map_err(damaged)?;
    let (options, mut is_rounded) = (request.options, false);
    let source = sheet_as_text(&mut workbook, &sheet, request, |value, is_formula| match value {
        // Libraries that cannot calculate a formula store 0 as its result.
        _ if has_placeholders && is_formula && is_zero(value) => *value = DataRef::Empty,
        DataRef::Float(number) if options.allows(options.round_sheet_numbers) => {
            let shown = as_excel_shows(*number);
            is_rounded |= std::mem::replace(number, shown) != shown;
        }
        _ => {}
    })?;
    let mut text = Text::undecoded(source);
    text.read.round_sheet_numbers = is_rounded.then_some(true);
    if is_rounded && options.round_sheet_numbers.is_none() {
        let message = "numbers were read to 15 significant digits, as Excel shows them";
        text.notices.push(Notice::of_batch("round_sheet_numbers", message));
    }
    if request.options.sheet.is_none() && workbook.sheets_metadata().len() > 1 {
        text.notices.push(Notice::of_batch("sheet", format!("the workbook has several sheets; {sheet:?} was read")));
    }
    text.read.sheet = Some(sheet);
    Csv::of_sheet(text, request)
}

/// Whether the workbook asks for every formula to be calculated on opening. Libraries that cannot calculate formulas
/// set this flag.
fn asks_for_calculation(workbook_part: impl Read) -> std::io::Result<bool> {
    static FLAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"calcPr\s[^>]*fullCalcOnLoad\s*=\s*["'](1|true)"#).expect("the pattern is valid")
    });
    const MAX_BYTES: u64 = 64 << 20;
    let mut xml = Vec::new();
    workbook_part.take(MAX_BYTES).read_to_end(&mut xml)?;
    Ok(FLAG.is_match(&xml))
}

fn text_of<'a>(value: &'a DataRef) -> Option<&'a str> {
    match value {
        DataRef::String(text) => Some(text),
        DataRef::SharedString(text) => Some(text),
        _ => None,
    }
}

/// Rounds a fraction to 15 significant digits. A whole number is kept, since a longer one is more likely an identifier
/// than the result of a formula. So is a number that would lose its cents.
fn as_excel_shows(number: f64) -> f64 {
    let has_four_places = || number.abs() < 1e11 && (number * 1e4).round() / 1e4 == number;
    if number.fract() == 0.0 || number.abs() >= 1e13 || has_four_places() {
        number
    } else {
        format!("{number:.14e}").parse().unwrap_or(number)
    }
}

/// Writes a sheet as CSV text to a temporary file. `adjust` may change each value first, and is told whether it is a
/// formula's result.
fn sheet_as_text(
    workbook: &mut Workbook,
    sheet: &str,
    request: &Request,
    mut adjust: impl FnMut(&mut DataRef, bool),
) -> Result<Source, Stop> {
    const MAX_ROWS: u32 = 1 << 20;
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(|error| damaged_sheet(sheet, error))?;
    let mut out = BufWriter::new(request.scratch.file()?);
    let (mut at, mut last, mut text) = ((0, 0), None, String::new());
    while let Some(mut cell) = cells.next_cell_with_formula().map_err(|error| damaged_sheet(sheet, error))? {
        request.scratch.check_cancelled()?;
        let (row, column) = cell.pos;
        if cell.value == DataRef::Empty && cell.formula.is_none() || text_of(&cell.value) == Some("") {
            continue;
        }
        if last.replace((row, column)) >= Some((row, column)) || row >= MAX_ROWS {
            return Err(damaged(format!(
                "the cells of sheet {sheet:?} are out of order in row {}",
                u64::from(row) + 1
            )));
        }
        request.check_column_limit(column as usize + 1)?;
        text.clear();
        text.extend(std::iter::repeat_n('\n', (row - at.0) as usize));
        text.extend(std::iter::repeat_n(',', (column - if row == at.0 { at.1 } else { 0 }) as usize));
        adjust(&mut cell.value, cell.formula.is_some());
        write_cell(&cell.value, &mut text);
        at = (row, column);
        // A shared string counts against the limit each time that it is used.
        request.scratch.spend_budget(text.len() as u64)?;
        out.write_all(text.as_bytes())?;
    }
    Ok(Source::of_file(out.into_inner().map_err(|error| error.into_error())?, None)?)
}

fn is_zero(value: &DataRef) -> bool {
    match value {
        DataRef::Int(number) => *number == 0,
        DataRef::Float(number) => *number == 0.0,
        DataRef::DateTime(moment) => moment.as_f64() == 0.0,
        _ => false,
    }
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
        // This is a formula that no spreadsheet program has calculated yet.
        DataRef::Empty => write!(out, "#UNCALCULATED"),
    };
}

/// Formats a date, time or duration as ISO 8601, to the millisecond, which is a workbook's precision.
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
