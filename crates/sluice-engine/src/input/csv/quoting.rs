//! Detects the ways of quoting that RFC 4180 does not have: backslash escapes, and dumps in which a quote is plain text.
//!
//! A file is read in the usual way until a record hints at another. Only then is all of it split in each way.

use indexmap::IndexSet;
use sluice_contract::model::ReadOptions;

use super::Csv;
use super::records::CsvDialect;
use crate::input::text::Syntax;
use crate::input::text::table::CellKind;
use crate::input::{Request, Scan, Stop, unreadable};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    /// What the options say, or else RFC 4180.
    Usual,
    Backslash,
    None,
}

/// What a batch looks like in one way of quoting.
#[derive(Default)]
pub struct QuotingEvidence {
    sound_rows: u64,
    /// A file that cannot be read to its end counts as one more.
    broken_rows: u64,
    quoted_rows: u64,
    /// Whether a sound row has a quote within a cell that no backslash explains.
    has_doubled_quotes: bool,
    has_unreadable_part: bool,
    /// Whether the file may have been cut short within a quoted cell.
    ends_in_open_quote: bool,
    is_dump: bool,
    header: Option<Vec<String>>,
}

/// Whether a database dump could have this delimiter. Files with commas or semicolons need quotes for ordinary text.
fn is_dump_delimiter(delimiter: u8) -> bool {
    !b",;".contains(&delimiter)
}

impl Quoting {
    /// Whether the options leave this way open.
    pub fn is_allowed(self, options: &ReadOptions) -> bool {
        let is_open = !options.strict && options.escape.is_none();
        match self {
            Self::Usual => true,
            Self::Backslash => is_open && options.quote.as_deref() != Some(""),
            Self::None => is_open && options.quote.is_none(),
        }
    }

    /// Chooses another way than the usual one only if that leaves fewer broken rows.
    pub fn detect(
        options: &ReadOptions,
        mut read: impl FnMut(Self) -> Result<QuotingEvidence, Stop>,
    ) -> Result<Self, Stop> {
        let usual = read(Self::Usual)?;
        let mut best = (Self::Usual, usual.broken_rows);
        for quoting in [Self::Backslash, Self::None].into_iter().filter(|quoting| quoting.is_allowed(options)) {
            if quoting == Self::None && usual.header.is_some() && !usual.is_dump {
                continue;
            }
            let other = read(quoting)?;
            if other.has_unreadable_part || other.sound_rows < usual.sound_rows {
                continue;
            }
            if quoting == Self::None
                && usual.broken_rows + other.broken_rows == 0
                && other.sound_rows > usual.sound_rows
            {
                return unreadable(
                    "the batch can be read in two ways: a quote opens a cell of several lines; or quotes are plain text, \
                     and each line is a row. To resolve this, set `quote: '\"'` or `quote: none` under `read`",
                );
            }
            if other.broken_rows < best.1
                && !usual.has_doubled_quotes
                && (quoting == Self::Backslash || other.is_unquoted_dump(&usual))
            {
                best = (quoting, other.broken_rows);
            }
        }
        Ok(best.0)
    }
}

impl QuotingEvidence {
    /// Whether nothing shows that the writer quotes cells. Otherwise a damaged file would be read with its quotes as text.
    fn is_unquoted_dump(&self, usual: &Self) -> bool {
        self.is_dump
            && !self.ends_in_open_quote
            && usual.quoted_rows * 2 < self.sound_rows
            && (usual.header.is_none() || usual.header == self.header)
    }

    pub fn add(&mut self, opened: Result<Csv, Stop>, request: &Request) -> Result<(), Stop> {
        match opened.and_then(|csv| self.count_rows(&csv, request)) {
            Err(Stop::Unreadable(_)) => (self.broken_rows, self.has_unreadable_part) = (self.broken_rows + 1, true),
            other => other?,
        }
        Ok(())
    }

    fn count_rows(&mut self, csv: &Csv, request: &Request) -> Result<(), Stop> {
        const MAX_CELLS: usize = 1 << 20;
        (self.header, self.is_dump) = (Some(csv.header.clone()), is_dump_delimiter(csv.dialect.delimiter));
        let (mut cursor, width, mut ends_in_open_quote) = (csv.start(), csv.header.len().max(1), false);
        while let Some(block) = csv.cut(cursor, (MAX_CELLS / width).max(1), request.block_bytes)? {
            request.scratch.check_cancelled()?;
            let table = csv.split(&block, &IndexSet::new())?;
            self.broken_rows += table.broken.len() as u64;
            self.sound_rows += (table.rows() - table.broken.len()) as u64;
            for row in table.cells.chunks(width) {
                let mut quoted =
                    row.iter().map(|cell| table.read(*cell)).filter(|(_, kind)| *kind == CellKind::Quoted).peekable();
                self.quoted_rows += u64::from(quoted.peek().is_some());
                self.has_doubled_quotes |=
                    quoted.any(|(text, _)| text.matches('"').count() > text.matches("\\\"").count());
            }
            let last_cell = table
                .text
                .trim_end()
                .rsplit(['\n', '\r', char::from(csv.dialect.delimiter)])
                .next()
                .unwrap_or_default();
            ends_in_open_quote = last_cell.starts_with('"') && last_cell.matches('"').count() % 2 == 1;
            cursor = block.next;
        }
        self.ends_in_open_quote |= ends_in_open_quote;
        match csv.has_unread_ending()? {
            true => Err(Stop::NeedsScan(Scan::Ending)),
            false => Ok(()),
        }
    }
}

impl Csv {
    /// Whether a record that has a quote suggests another way of quoting.
    pub(super) fn hints_at_other_quoting(&self, record: &[u8], is_broken: bool) -> bool {
        let CsvDialect { delimiter, quote, .. } = self.dialect;
        let may_be_dump = is_dump_delimiter(delimiter) && Quoting::None.is_allowed(&self.options);
        if is_broken {
            return may_be_dump && record.contains(&quote) || memchr::memmem::find(record, &[b'\\', quote]).is_some();
        }
        let is_row = |line: &[u8]| line.iter().filter(|byte| **byte == delimiter).count() + 1 == self.max_fields;
        may_be_dump
            && memchr::memchr2(b'\n', b'\r', record).is_some()
            && record.split(|byte| b"\n\r".contains(byte)).filter(|line| !line.is_empty()).all(is_row)
    }

    /// Asks for a scan in place of an error that another way of quoting may explain.
    pub(super) fn unless_quoting_differs(&self, error: Stop) -> Stop {
        match error {
            Stop::Unreadable(_) if self.is_quoting_assumed => Stop::NeedsScan(Scan::Quoting),
            other => other,
        }
    }
}
