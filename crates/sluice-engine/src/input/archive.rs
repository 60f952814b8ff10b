//! Extracts a zip archive, whose files count as those of a folder.

use std::io::{self, BufReader, Read, Write};
use std::sync::Arc;

use zip::ZipArchive;
use zip::result::ZipError;

use super::folder::{self, Listing};
use super::source::{Source, Stream};
use super::unpack::PIECE_BYTES;
use super::{Held, Label, Part, Request, Stop, unreadable};

pub struct Archive(ZipArchive<BufReader<Stream>>);

impl Archive {
    /// Returns `None` if the source is no zip archive, or is an office document, which is one only inside.
    pub fn open(source: Source) -> Result<Option<Self>, Stop> {
        const DOCUMENT_PARTS: [&str; 3] = ["xl/workbook.xml", "[Content_Types].xml", "mimetype"];
        if !matches!(source.window(0, 4)?.bytes[..], [b'P', b'K', 3, 4] | [b'P', b'K', 5, 6]) {
            return Ok(None);
        }
        let archive = ZipArchive::new(BufReader::new(Stream::new(Arc::new(source)))).map_err(|error| {
            Stop::Unreadable(format!("the zip archive or workbook is damaged or cut short: {error}"))
        })?;
        let is_document = DOCUMENT_PARTS.iter().any(|name| archive.index_for_name(name).is_some());
        Ok((!is_document).then_some(Self(archive)))
    }

    /// Returns the data files in the order of their names, and the names of those that are left out.
    pub fn extract(mut self, request: &Request) -> Result<(Vec<Part>, Vec<String>), Stop> {
        if self.0.has_duplicate_names() {
            return unreadable("the zip archive has two files of the same name");
        }
        let (mut listing, mut members) = (Listing::default(), Vec::new());
        for index in 0..self.0.len() {
            let entry = self.0.by_index_data(index).map_err(damaged)?;
            let name = entry.name().map_err(damaged)?.replace('\\', "/");
            let name = name.trim_start_matches("./");
            // macOS adds a folder with each file's attributes.
            if entry.is_dir() || name.starts_with("__MACOSX/") || !listing.add(name).map_err(Stop::Unreadable)? {
                continue;
            }
            if entry.encrypted() {
                return unreadable("the zip archive has a password");
            }
            if entry.is_symlink() {
                return unreadable(format!("{name:?} in the zip archive is a link"));
            }
            request.scratch.spend_budget(entry.size())?;
            members.push((name.to_owned(), index));
        }
        let left_out = listing.finish(|_| false).map_err(Stop::Unreadable)?;
        if members.is_empty() {
            return unreadable(folder::no_data_file(&left_out).replace("the folder", "the zip archive"));
        }
        if members.len() > request.limits.objects {
            return unreadable(folder::too_many_files(request.limits.objects));
        }
        members.sort();

        let (file, mut parts, mut start) = (Arc::new(request.scratch.file()?), Vec::new(), 0);
        for (name, index) in members {
            let end = start + self.copy(index, &mut &*file, request)?;
            let (held, part) = (Held::TemporaryFile(file.clone()), Part::file("".as_ref(), Label::of_file_name(&name)));
            parts.push(Part {
                name: Some(name),
                extent: Some(start..end),
                held: Some(held),
                is_in_folder: true,
                ..part
            });
            start = end;
        }
        Ok((parts, left_out))
    }

    /// Copies one file, and returns its size. It stops at the size that the archive states, since only that was counted
    /// against the limit.
    fn copy(&mut self, index: usize, to: &mut impl Write, request: &Request) -> Result<u64, Stop> {
        let member = self.0.by_index(index).map_err(damaged)?;
        let (size, mut copied, mut piece) = (member.size(), 0, vec![0; PIECE_BYTES]);
        let mut member = member.take(size.saturating_add(1));
        while let read @ 1.. = member.read(&mut piece).map_err(read_error)? {
            request.scratch.check_cancelled()?;
            to.write_all(&piece[..read])?;
            copied += read as u64;
        }
        if copied == size {
            Ok(size)
        } else {
            unreadable("the zip archive is damaged: a file has another size than it states")
        }
    }
}

fn read_error(error: io::Error) -> Stop {
    error.downcast().unwrap_or_else(|error| damaged(ZipError::Io(error)))
}

fn damaged(error: ZipError) -> Stop {
    Stop::Unreadable(match error {
        ZipError::Io(cause) if cause.kind() == io::ErrorKind::Unsupported => {
            format!("the zip archive cannot be read: {cause}; use Deflate")
        }
        ZipError::Io(cause) => format!("the zip archive is damaged: {cause}"),
        other => format!("the zip archive cannot be read: {other}"),
    })
}
