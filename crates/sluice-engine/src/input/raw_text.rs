//! Searches all the text of a CSV file or workbook, including text outside its table, which an erasure must cover too.

use sluice_contract::report::Format;

use super::source::Source;
use super::{Part, Request, Stop, encoding, format, workbook};

/// Whether `test` is true for any piece of the part's text. Pieces end at line ends, unless a line is longer than a
/// piece.
pub fn any_raw_text(part: &Part, request: &Request, test: &dyn Fn(&str) -> bool) -> Result<bool, Stop> {
    request.scratch.reset_budget();
    let (source, _) = part.unpacked(request.scratch)?;
    match format::binary(&source, part.label)? {
        Some(Format::Xlsx) => workbook::any_text(source, request, test),
        // These have no text outside their table. They are listed, so that a new format has to be considered here.
        Some(Format::Parquet | Format::Arrow | Format::Avro) => Ok(false),
        None | Some(Format::Csv | Format::Json | Format::Ndjson) => {
            let text = encoding::decode(source, request, true)?;
            // JSON has nothing outside its records.
            Ok(format::of_text(&text, part.label)? == Format::Csv && any_lines(&text.source, request, test)?)
        }
    }
}

pub(super) fn any_lines(source: &Source, request: &Request, test: &dyn Fn(&str) -> bool) -> Result<bool, Stop> {
    const PIECE_BYTES: usize = 1 << 20;
    let mut offset = 0;
    loop {
        request.scratch.check_cancelled()?;
        let window = source.window(offset, PIECE_BYTES)?;
        let line_end = memchr::memrchr2(b'\n', b'\r', &window.bytes).filter(|_| !window.is_last);
        let piece = &window.bytes[..line_end.map_or(window.bytes.len(), |at| at + 1)];
        // A quoted cell has its own quotes doubled.
        if test(&String::from_utf8_lossy(piece).replace("\"\"", "\"")) {
            return Ok(true);
        }
        if window.is_last {
            return Ok(false);
        }
        offset += piece.len() as u64;
    }
}
