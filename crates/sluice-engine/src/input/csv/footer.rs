//! The lines between the header and the end of a file that are not rows: a trailer, and the underline and footer that
//! query tools write.
//!
//! Only known wordings count as a footer. Any other short line may be a row that was cut off.

use std::sync::LazyLock;

use regex::Regex;
use sluice_contract::model::Trailer;

use super::Csv;
use super::records::Splitter;
use crate::input::source::past_line_end;
use crate::input::text::Family;
use crate::input::text::table::Table;
use crate::input::{Request, Scan, Stop, unreadable};

/// The row counts of SQL Server, psql, Oracle, Db2 and MySQL.
static ROW_COUNT: LazyLock<Regex> = LazyLock::new(|| {
    let in_brackets = r"\(([0-9][0-9,]*) (?:row|record|zeile|ligne|fila)[\w() ]*\)";
    let bare =
        r"([0-9][0-9,]*|no) (?:row|record)(?:s|\(s\))? (?:selected|affected|returned|in set)(?: \([\w. ]+\))?\.?";
    Regex::new(&format!("(?i)^(?:{in_brackets}|{bare})$")).expect("the pattern is valid")
});
static CLOSING_WORDS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^(?:completion time: \S+|[-*=# ]*end of (?:file|report|data|export)[-*=#. ]*)$")
        .expect("the pattern is valid")
});

const MAX_FOOTER_BYTES: usize = 4096;

pub(super) enum FooterLine {
    RowCount(u64),
    Closing,
    Comment,
}

pub(super) fn footer_line(cells: &[String]) -> Option<FooterLine> {
    let (first, rest) = cells.split_first().filter(|(_, rest)| rest.iter().all(|cell| cell.trim().is_empty()))?;
    // The patterns take a while to compile, and every footer has a space.
    let text = Some(first.trim()).filter(|text| text.contains(' '))?;
    match ROW_COUNT.captures(text).and_then(|found| found.get(1).or(found.get(2))) {
        Some(count) if count.as_str().eq_ignore_ascii_case("no") => Some(FooterLine::RowCount(0)),
        Some(count) => count.as_str().replace(',', "").parse().ok().map(FooterLine::RowCount),
        None if CLOSING_WORDS.is_match(text) => Some(FooterLine::Closing),
        None => (text.starts_with("# ") && rest.is_empty()).then_some(FooterLine::Comment),
    }
}

pub(super) struct Footer {
    /// Where the table ends.
    offset: u64,
    rows: Option<u64>,
}

impl Csv {
    /// In a table whose one column is text, any line could be a row.
    pub(super) fn can_tell_rows_from_other_lines(&self, request: &Request) -> bool {
        match &self.header[..] {
            [only] => matches!(request.types_of(only)[..], [kind] if Family::of(kind).is_some()),
            _ => true,
        }
    }

    pub(super) fn find_footer(&self) -> Result<Option<Footer>, Stop> {
        if !self.may_have_footer {
            return Ok(None);
        }
        let (start, tail) = self.source.tail(self.first_row.offset, MAX_FOOTER_BYTES)?;
        let (mut end, mut rows, mut is_found) = (tail.len(), None, false);
        loop {
            let line_start = memchr::memrchr2(b'\n', b'\r', &tail[..end]).map_or(0, |at| at + 1);
            let line = &tail[line_start..end];
            let is_blank = line.iter().all(|byte| self.is_blank(*byte));
            // The last line of a quoted cell has a quote, so a line without one cannot be within a cell.
            let may_be_footer = !is_blank && (self.is_sheet || !line.contains(&self.dialect.quote));
            match may_be_footer.then(|| footer_line(&self.cells_of(&String::from_utf8_lossy(line)))).flatten() {
                None if is_blank => {}
                // With one column and no count, the empty lines above the footer could be nulls.
                Some(FooterLine::Closing) if self.header.len() > 1 => is_found = true,
                // A sheet's rows have no width that would tell a comment from a row.
                Some(FooterLine::Comment) if self.header.len() > 1 && !self.is_sheet => is_found = true,
                Some(FooterLine::RowCount(count)) if rows.is_none() => (rows, is_found) = (Some(count), true),
                // If a row starts like a comment, the comment may be a row that was cut off.
                _ if line.starts_with(b"#") && rows.is_none() => return Ok(None),
                _ => return Ok(is_found.then(|| Footer { offset: start + past_line_end(&tail, end) as u64, rows })),
            }
            if line_start == 0 {
                return Ok((is_found && start == self.first_row.offset).then_some(Footer { offset: start, rows }));
            }
            end = line_start - 1;
        }
    }

    fn cells_of(&self, line: &str) -> Vec<String> {
        let mut table = Table::of_text(line, 0);
        Splitter::new(self.dialect, line).record(&mut table, 0, usize::MAX);
        table.cells.iter().map(|cell| table.read(*cell).0.to_owned()).collect()
    }

    pub(super) fn skip_footer(&mut self) -> Result<(), Stop> {
        let Some(Footer { offset, rows }) = self.find_footer()? else { return Ok(()) };
        (self.stated_rows, self.read.skip_footer) = (rows, Some(true));
        if self.options.skip_footer.is_none() {
            self.notice("skip_footer", "a footer below the table was skipped");
        }
        self.source.truncate(offset)
    }

    /// Skips a line in which dashes underline each of the header's `cells`.
    pub(super) fn skip_underline(&mut self, cells: &[String]) -> Result<(), Stop> {
        if self.source.window(self.first_row.offset, 1)?.bytes != b"-" {
            return Ok(());
        }
        let line = self.lines(MAX_FOOTER_BYTES, 1)?.bytes;
        let dashes: Vec<_> = line.split(|byte| *byte == self.dialect.delimiter).map(<[u8]>::trim_ascii).collect();
        let underlines = |(dashes, heading): (&&[u8], &String)| {
            dashes.len() >= heading.trim().chars().count() && dashes.iter().all(|byte| *byte == b'-')
        };
        // One or two dashes often stand for a missing value, so those count only if they are as long as their headings.
        let is_exact = dashes.iter().zip(cells).all(|(dashes, heading)| dashes.len() == heading.chars().count());
        if dashes.len() == cells.len()
            && dashes.iter().zip(cells).all(underlines)
            && dashes.iter().any(|cell| cell.len() > if is_exact { 1 } else { 2 })
        {
            self.advance(&line);
            self.read.skip_underline = Some(true);
            if self.options.skip_underline.is_none() {
                self.notice("skip_underline", "the line of dashes below the header was skipped");
            }
        }
        Ok(())
    }

    /// Reads the trailer's figures from the last line, and removes that line from the source.
    pub(super) fn cut_off_trailer(&mut self, trailer: &Trailer) -> Result<(), Stop> {
        const MAX_TRAILER_BYTES: usize = 64 << 10;
        let (start, tail) = self.source.tail(self.first_row.offset, MAX_TRAILER_BYTES)?;
        let end =
            tail.iter().rposition(|byte| !self.is_blank(*byte) && !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
        let line_start = memchr::memrchr2(b'\n', b'\r', &tail[..end]).map_or(0, |at| at + 1);
        let line_end = memchr::memchr2(b'\n', b'\r', &tail[end..]).map_or(tail.len(), |at| end + at);

        // The line may match the template either as it is written or with its fields unquoted.
        let line = std::str::from_utf8(&tail[line_start..line_end]).or(Err(Stop::NeedsScan(Scan::Encoding)))?;
        let unquoted = self.cells_of(line).join(&char::from(self.dialect.delimiter).to_string());
        let Some(figures) = trailer.figures_in(line).or_else(|| trailer.figures_in(&unquoted)) else {
            let template = &trailer.template;
            return unreadable(format!(
                "the last line is not the trailer {template:?} of `read.trailer`; is the file cut short?"
            ));
        };
        self.trailer = figures.into_iter().map(str::to_owned).collect();
        self.read.trailer = Some(trailer.clone());
        self.source.truncate(start + line_start as u64)
    }
}
