//! Searches all the text of a workbook: every sheet, hidden or not, and its comments, text boxes and pivot caches.

use std::io::BufReader;
use std::sync::Arc;

use calamine::{Reader, SheetType, Xlsx};
use quick_xml::events::Event;

use super::{check_decompressed_size, damaged, sheet_as_text, with_line_breaks};
use crate::input::raw_text::any_lines;
use crate::input::source::{Source, Stream};
use crate::input::{Request, Stop};

pub fn any_text(source: Source, request: &Request, test: &dyn Fn(&str) -> bool) -> Result<bool, Stop> {
    let source = Arc::new(source);
    let stream = || BufReader::new(Stream::new(source.clone()));
    let mut archive = zip::ZipArchive::new(stream()).map_err(damaged)?;
    check_decompressed_size(&mut archive, request)?;
    let mut workbook = Xlsx::new(stream()).map_err(damaged)?;
    for sheet in workbook.sheets_metadata().to_vec() {
        let is_in_cells = sheet.typ == SheetType::WorkSheet && {
            let text = sheet_as_text(&mut workbook, &sheet.name, request, |_, _| {})?;
            any_lines(&text, request, &|lines| test(&with_line_breaks(lines)))?
        };
        if is_in_cells || test(&sheet.name) {
            return Ok(true);
        }
    }
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let name = part.name().map_err(damaged)?.into_owned();
        if name.ends_with(".xml") && !name.starts_with("xl/worksheets/") {
            let xml = std::io::read_to_string(part).map_err(damaged)?;
            if any_text_element(&xml, test).ok_or_else(|| damaged(format!("{name} cannot be read")))? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Whether `test` is true for any XML element that holds text or a cell's value. Other elements are skipped, since
/// their numbers do not come from cells. Returns `None` if the XML is malformed.
fn any_text_element(xml: &str, test: &dyn Fn(&str) -> bool) -> Option<bool> {
    let mut reader = quick_xml::Reader::from_str(xml);
    loop {
        let escaped = match reader.read_event().ok()? {
            Event::Eof => return Some(false),
            Event::Start(element) if matches!(element.local_name().as_ref(), b"t" | b"text" | b"v" | b"author") => {
                let span = reader.read_to_end(element.name()).ok()?;
                xml.get(span.start as usize..span.end as usize)?.to_owned()
            }
            // A pivot cache has a copy of each cell.
            Event::Empty(element) if matches!(element.local_name().as_ref(), b"s" | b"n") => {
                let value = element.try_get_attribute("v").ok()?;
                value.map(|value| String::from_utf8_lossy(&value.value).into_owned()).unwrap_or_default()
            }
            _ => continue,
        };
        // A comment's `text` holds runs of formatted text, which are read one by one.
        let is_found = match escaped.contains('<') {
            true => any_text_element(&escaped, test)?,
            false => test(&quick_xml::escape::unescape(&escaped).ok()?),
        };
        if is_found {
            return Some(true);
        }
    }
}
