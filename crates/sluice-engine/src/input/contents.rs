//! Finds the files that hold a batch's rows: it opens zip archives and tables, and sets empty files aside.

use sluice_contract::report::{Findings, Notice};

use super::archive::Archive;
use super::{Label, Part, Request, Stop, folder, table, unreadable};

pub struct Contents<'a> {
    pub sent: &'a [Part],
    /// The files to read.
    pub parts: Vec<Part>,
    pub empty: Vec<Part>,
    pub is_zipped: bool,
    /// Whether an archive has files that are not read.
    pub has_unread_files: bool,
    left_out: Vec<String>,
}

impl<'a> Contents<'a> {
    pub fn of(sent: &'a [Part], request: &Request) -> Result<Self, Stop> {
        let options = request.options;
        let left_out = sent.first().map(|first| first.left_out.clone()).unwrap_or_default();
        let mut contents =
            Self { sent, parts: Vec::new(), empty: Vec::new(), is_zipped: false, has_unread_files: false, left_out };
        request.scratch.reset_budget();
        if let Some((snapshot, files)) = sent.split_first().filter(|(first, _)| first.label == Label::TableSnapshot) {
            return Ok(Self { parts: table::data_parts(snapshot, files, request)?, ..contents });
        }
        for part in sent {
            part.name_in_error(contents.add(part, request))?;
        }
        if contents.parts.len() > 1 && options.allows(options.skip_empty_files) {
            let (empty, filled): (_, Vec<_>) = contents.parts.iter().cloned().partition(|part| is_empty(part, request));
            if !filled.is_empty() {
                (contents.empty, contents.parts) = (empty, filled);
            }
        }
        Ok(contents)
    }

    fn add(&mut self, part: &Part, request: &Request) -> Result<(), Stop> {
        // The reader reports a part that cannot be unpacked, and one that is not the workbook that it claims to be.
        let source = part.unpacked(request.scratch).ok().filter(|_| part.label != Label::Xlsx);
        let Some(archive) = source.map(|(source, _)| Archive::open(source)).transpose()?.flatten() else {
            self.parts.push(part.clone());
            return Ok(());
        };
        if !request.options.allows(request.options.unzip) {
            return unreadable("the batch is a zip archive, which `read.unzip` does not allow");
        }
        let (members, left_out) = archive.extract(request)?;
        let within = |name: String| part.name.iter().map(|outer| format!("{outer}/")).chain([name]).collect::<String>();
        (self.is_zipped, self.has_unread_files) = (true, self.has_unread_files || !left_out.is_empty());
        self.left_out.extend(left_out.into_iter().map(within));
        self.parts.extend(members.into_iter().map(|member| Part { name: member.name.clone().map(within), ..member }));
        if self.parts.len() > request.limits.objects {
            return unreadable(folder::too_many_files(request.limits.objects));
        }
        Ok(())
    }

    /// Adds what was unpacked and skipped to a report's options and notices. `request` has the options that were set.
    pub fn describe_in(&self, findings: &mut Findings, request: &Request) {
        let (read, notices, options) = (&mut findings.read, &mut findings.notices, request.options);
        notices.extend(folder::left_out_notice(&self.left_out));
        if self.is_zipped {
            read.unzip = Some(true);
            notices.extend(options.unzip.is_none().then(|| Notice::of_batch("unzip", "a zip archive was unpacked")));
        }
        if !self.empty.is_empty() {
            read.skip_empty_files = Some(true);
            let notice = || Notice::of_batch("skip_empty_files", "empty files were skipped");
            notices.extend(options.skip_empty_files.is_none().then(notice));
        }
        notices.sort();
    }
}

fn is_empty(part: &Part, request: &Request) -> bool {
    let head = part.unpacked(request.scratch).and_then(|(source, _)| source.window(0, 8));
    head.is_ok_and(|head| match head.bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&head.bytes) {
        [] => true,
        // Without a header, an empty line may be a row.
        b"\n" | b"\r\n" => request.options.header != Some(false),
        _ => false,
    })
}
