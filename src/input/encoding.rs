//! Finds a text's encoding, and turns it into UTF-8.

use std::sync::Arc;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::source::{Source, Stream, line_ends};
use super::unpack::PIECE_BYTES;
use super::{Request, Scratch, Stop, unreadable};
use crate::contract::ReadOptions;
use crate::report::Notice;

/// UTF-8, or what is taken for it until a block shows otherwise.
pub struct Text {
    pub source: Source,
    /// Behind any byte order mark.
    pub start: u64,
    pub read: ReadOptions,
    pub notices: Vec<Notice>,
}

impl Text {
    pub fn untouched(source: Source) -> Self {
        Self { source, start: 0, read: ReadOptions::default(), notices: Vec::new() }
    }
}

/// With `doubts`, text that does not announce its encoding is first read to the end.
pub fn decode(source: Source, request: &Request, doubts: bool) -> Result<Text, Stop> {
    let options = request.options;
    let head = source.window(0, 4)?.bytes;
    let (announced, mark_bytes) = match (&head[..], Encoding::for_bom(&head)) {
        ([0xFF, 0xFE, 0, 0] | [0, 0, 0xFE, 0xFF], _) => {
            return unreadable("the batch is UTF-32 text; save it as UTF-8");
        }
        (_, Some((encoding, length))) => (Some(encoding), length as u64),
        ([1..0x80, 0, 1..0x80, 0], _) => (Some(UTF_16LE), 0),
        ([0, 1..0x80, 0, 1..0x80], _) => (Some(UTF_16BE), 0),
        _ => (None, 0),
    };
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
    let encoding = if is_utf8 && doubts || known.is_some_and(Encoding::is_single_byte) {
        Census::of(&source, known == Some(UTF_8), request.scratch)?.encoding(known)?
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
        Text { source, start: mark_bytes, read, notices }
    } else {
        Text { source: transcoded(source, encoding, request.scratch)?, start: 0, read, notices }
    })
}

fn name(encoding: &'static Encoding) -> String {
    encoding.name().to_ascii_lowercase()
}

/// The first line with each kind of evidence.
#[derive(Default)]
struct Census {
    /// A character of several bytes that is valid UTF-8.
    utf8: Option<u64>,
    not_utf8: Option<u64>,
    /// A byte that Windows-1252 lacks, or a longer run of high bytes than its languages have.
    not_western: Option<u64>,
    ends_within_a_character: bool,
}

impl Census {
    fn of(source: &Source, must_be_utf8: bool, scratch: &Scratch) -> Result<Self, Stop> {
        let (mut census, mut offset, mut line) = (Self::default(), 0, 1);
        while !(census.not_utf8.is_some() && (must_be_utf8 || census.utf8.or(census.not_western).is_some())) {
            scratch.go_on()?;
            let window = source.window(offset, PIECE_BYTES)?;
            // A piece ends before a character starts, and never between CR and LF.
            let starts_anew = |at: &usize| window.bytes[*at] & 0xC0 != 0x80 && window.bytes[*at] != b'\n';
            let end = (1..window.bytes.len()).rev().take(4).find(starts_anew).filter(|_| !window.is_last);
            let piece = &window.bytes[..end.unwrap_or(window.bytes.len())];
            census.add(piece, line, window.is_last);
            if window.is_last {
                break;
            }
            (offset, line) = (offset + piece.len() as u64, line + line_ends(piece));
        }
        Ok(census)
    }

    fn add(&mut self, piece: &[u8], first_line: u64, is_last: bool) {
        const LONGEST_WESTERN_RUN: usize = 4;
        if piece.is_ascii() {
            return;
        }
        let mut start = 0;
        for run in piece.chunk_by(|one, next| one.is_ascii() == next.is_ascii()) {
            let note =
                |evidence: &mut Option<u64>| *evidence.get_or_insert_with(|| first_line + line_ends(&piece[..start]));
            match std::str::from_utf8(run) {
                _ if run.is_ascii() => {}
                Ok(_) => _ = note(&mut self.utf8),
                Err(error) => {
                    let is_at_the_end = is_last && start + run.len() == piece.len() && error.error_len().is_none();
                    self.ends_within_a_character = is_at_the_end && self.not_utf8.is_none();
                    note(&mut self.not_utf8);
                    if run.len() > LONGEST_WESTERN_RUN || run.iter().any(|byte| b"\x81\x8D\x8F\x90\x9D".contains(byte))
                    {
                        note(&mut self.not_western);
                    }
                }
            }
            start += run.len();
        }
    }

    fn encoding(&self, known: Option<&'static Encoding>) -> Result<&'static Encoding, Stop> {
        const REMEDY: &str = "mend the file, or name its encoding in `read.encoding`";
        match (known, self.not_utf8, self.utf8) {
            (Some(known), None, Some(line)) if known != UTF_8 => {
                unreadable(format!("line {line} is utf-8, but `read.encoding` is {}", name(known)))
            }
            (Some(known), ..) if known != UTF_8 => Ok(known),
            (_, None, _) => Ok(UTF_8),
            (_, Some(line), _) if self.ends_within_a_character => {
                unreadable(format!("the batch is cut short in a character on line {line}, or is not UTF-8; {REMEDY}"))
            }
            (Some(_), Some(line), _) => unreadable(format!("line {line} is not UTF-8 text; {REMEDY}")),
            (None, Some(line), Some(other)) => {
                unreadable(format!("line {line} is not UTF-8 text, though line {other} is; {REMEDY}"))
            }
            (None, Some(_), None) => match self.not_western {
                Some(line) => unreadable(format!("line {line} is neither UTF-8 nor Windows-1252 text; {REMEDY}")),
                None => Ok(WINDOWS_1252),
            },
        }
    }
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
    Source::made_from(stream, Box::new(pieces), scratch)
}
