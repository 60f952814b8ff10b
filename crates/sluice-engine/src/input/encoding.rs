//! Finds a text's encoding, and turns it into UTF-8.

use std::sync::Arc;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{DecoderResult, Encoding, UTF_8};
use sluice_contract::model::ReadOptions;
use sluice_contract::report::Notice;

use super::source::{Source, Stream, line_ends};
use super::unpack::PIECE_BYTES;
use super::{Request, Scratch, Stop, unreadable};

/// A source that is UTF-8, or is assumed to be until a block shows otherwise.
pub struct Text {
    pub source: Source,
    /// The offset of the first byte after the byte order mark, if there is one.
    pub start: u64,
    pub read: ReadOptions,
    pub notices: Vec<Notice>,
    /// Whether the text is still being unpacked, so that a footer or an end mark has not been looked for.
    pub is_ending_unread: bool,
}

impl Text {
    pub fn undecoded(source: Source) -> Self {
        Self { source, start: 0, read: ReadOptions::default(), notices: Vec::new(), is_ending_unread: false }
    }
}

/// Detects the source's encoding and transcodes it to UTF-8 if necessary. With `scan_first`, text that would be assumed
/// to be UTF-8 is scanned to the end first.
pub fn decode(source: Source, request: &Request, scan_first: bool) -> Result<Text, Stop> {
    let options = request.options;
    let (announced, mark_bytes) = Encoding::for_bom(&source.window(0, 3)?.bytes).unzip();
    let mark_bytes = mark_bytes.unwrap_or(0) as u64;
    let pinned = match (options.encoding.as_deref(), announced) {
        (Some("utf-16"), Some(either)) if either != UTF_8 => Some(either),
        (Some(label), _) => Encoding::for_label(label.as_bytes()),
        (None, _) => options.strict.then_some(UTF_8),
    };
    if let Some((pinned, announced)) = pinned.zip(announced).filter(|(pinned, announced)| pinned != announced) {
        return unreadable(format!("the batch is {}, but `read.encoding` is {}", name(announced), name(pinned)));
    }
    let has_mark = mark_bytes > 0;
    let wanted_mark = options.bom.or((options.strict && announced == Some(UTF_8)).then_some(false));
    if wanted_mark.is_some_and(|wanted| wanted != has_mark) {
        let article = if has_mark { "a" } else { "no" };
        return unreadable(format!("the batch has {article} byte order mark, but `read.bom` is {}", !has_mark));
    }

    let known = pinned.or(announced);
    let is_utf8 = known.is_none_or(|known| known == UTF_8);
    let encoding = if is_utf8 && scan_first || known.is_some_and(Encoding::is_single_byte) {
        EncodingScan::of(&source, known == Some(UTF_8), request.scratch)?.encoding(known)?
    } else {
        known.unwrap_or(UTF_8)
    };

    let mut notices = Vec::new();
    if encoding != UTF_8 && pinned.is_none() {
        notices.push(Notice::of_batch("encoding", format!("the text was read as {}", name(encoding))));
    }
    if has_mark && encoding == UTF_8 && options.bom.is_none() {
        notices.push(Notice::of_batch("bom", "a byte order mark was skipped"));
    }
    let read = ReadOptions { encoding: Some(name(encoding)), bom: Some(has_mark), ..ReadOptions::default() };
    Ok(if encoding == UTF_8 {
        Text { start: mark_bytes, read, notices, ..Text::undecoded(source) }
    } else {
        Text { read, notices, ..Text::undecoded(transcoded(source, encoding, request.scratch)?) }
    })
}

fn name(encoding: &'static Encoding) -> String {
    encoding.name().to_ascii_lowercase()
}

/// Records which parts of a text are valid UTF-8. If some are and others are not, no encoding can read all of it
/// correctly.
#[derive(Default)]
struct EncodingScan {
    /// The first line that has a valid multi-byte UTF-8 character.
    utf8: Option<u64>,
    /// The first line that is not valid UTF-8.
    not_utf8: Option<u64>,
    /// A sample of the non-ASCII lines from there on. The detector gets only this, since it is too slow for all of a
    /// large file.
    sample: Vec<u8>,
}

impl EncodingScan {
    fn of(source: &Source, must_be_utf8: bool, scratch: &Scratch) -> Result<Self, Stop> {
        let (mut scan, mut offset, mut line) = (Self::default(), 0, 1);
        while !(scan.not_utf8.is_some() && (must_be_utf8 || scan.utf8.is_some())) {
            scratch.check_cancelled()?;
            let window = source.window(offset, PIECE_BYTES)?;
            let piece = if window.is_last { &window.bytes } else { whole_characters(&window.bytes) };
            scan.add(piece, line);
            if window.is_last {
                break;
            }
            (offset, line) = (offset + piece.len() as u64, line + line_ends(piece));
        }
        Ok(scan)
    }

    fn add(&mut self, piece: &[u8], first_line: u64) {
        const SAMPLE_BYTES: usize = 256 << 10;
        if piece.is_ascii() {
            return;
        }
        let mut start = 0;
        for run in piece.chunk_by(|one, next| one.is_ascii() == next.is_ascii()) {
            if !run.is_ascii() {
                let first = if std::str::from_utf8(run).is_ok() { &mut self.utf8 } else { &mut self.not_utf8 };
                first.get_or_insert_with(|| first_line + line_ends(&piece[..start]));
            }
            start += run.len();
        }
        if self.not_utf8.is_some() && self.sample.len() < SAMPLE_BYTES {
            self.sample.extend(piece.split_inclusive(|byte| *byte == b'\n').filter(|line| !line.is_ascii()).flatten());
        }
    }

    fn encoding(&self, known: Option<&'static Encoding>) -> Result<&'static Encoding, Stop> {
        const REMEDY: &str = "fix the file, or name its encoding in `read.encoding`";
        match (known, self.not_utf8, self.utf8) {
            (Some(known), None, Some(line)) if known != UTF_8 => {
                unreadable(format!("line {line} is utf-8, but `read.encoding` is {}", name(known)))
            }
            (Some(known), ..) if known != UTF_8 => Ok(known),
            (_, None, _) => Ok(UTF_8),
            (Some(_), Some(line), _) => unreadable(format!("line {line} is not UTF-8 text; {REMEDY}")),
            (None, Some(line), Some(other)) => {
                unreadable(format!("line {line} is not UTF-8 text, though line {other} is; {REMEDY}"))
            }
            (None, Some(_), None) => {
                let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
                detector.feed(&self.sample, true);
                Ok(detector.guess(None, Utf8Detection::Deny))
            }
        }
    }
}

/// Returns the bytes up to the last line feed or, within a very long line, up to the start of the last UTF-8 character.
fn whole_characters(bytes: &[u8]) -> &[u8] {
    let character_start = || (1..bytes.len()).rev().take(4).find(|at| bytes[*at] & 0xC0 != 0x80);
    &bytes[..memchr::memrchr(b'\n', bytes).map(|at| at + 1).or_else(character_start).unwrap_or(bytes.len())]
}

fn transcoded(source: Source, encoding: &'static Encoding, scratch: &Scratch) -> Result<Source, Stop> {
    let stream = Stream::new(Arc::new(source));
    let (from, mut decoder, mut line) = (stream.clone(), Some(encoding.new_decoder_with_bom_removal()), 1);
    let pieces = move || {
        let Some(active) = &mut decoder else { return Ok(Vec::new()) };
        let window = from.take_window(PIECE_BYTES)?;
        let mut piece = String::with_capacity(window.bytes.len() * 3 + 16);
        let (result, _) = active.decode_to_string_without_replacement(&window.bytes, &mut piece, window.is_last);
        line += memchr::memchr_iter(b'\n', piece.as_bytes()).count();
        if result != DecoderResult::InputEmpty {
            return unreadable(format!("line {line} is not {} text, or is cut short", name(encoding)));
        }
        if window.is_last {
            decoder = None;
        }
        Ok(piece.into_bytes())
    };
    Source::lazy(stream, Box::new(pieces), scratch)
}
