//! Searches a batch for a data subject's value, in every cell as it was sent and in the rest of the batch's text.

use regex::{Regex, RegexBuilder};
use sluice_contract::model::ReadOptions;

use crate::input::{Batch, Contents, Lookup, Part, Reader, Stop, any_raw_text};
use crate::{Control, EngineError, Settings, separate_faults, with_redetection};

/// Finds a value in any letter case, as a whole cell or as whole words of one.
pub struct Needle(Regex);

impl Needle {
    pub const LONGEST: usize = 500;

    pub fn new(value: &str) -> Option<Self> {
        let value = Some(value.trim()).filter(|value| (1..=Self::LONGEST).contains(&value.chars().count()))?;
        let pattern = format!(r"(?:^|[^\p{{L}}\p{{N}}])(?i:{})(?:$|[^\p{{L}}\p{{N}}])", regex::escape(value));
        RegexBuilder::new(&pattern).build().ok().map(Self)
    }

    /// Whether `text` contains the value. JSON text is also searched after parsing, because escapes may hide the value.
    pub fn is_in(&self, text: &str) -> bool {
        self.0.is_match(text)
            || text.contains('\\') && serde_json::from_str(text).is_ok_and(|json| self.is_in_json(&json))
    }

    pub fn is_in_json(&self, json: &serde_json::Value) -> bool {
        match json {
            serde_json::Value::String(text) => self.is_in(text),
            serde_json::Value::Number(number) => self.0.is_match(&number.to_string()),
            serde_json::Value::Array(items) => items.iter().any(|item| self.is_in_json(item)),
            serde_json::Value::Object(members) => {
                members.iter().any(|(key, item)| self.0.is_match(key) || self.is_in_json(item))
            }
            _ => false,
        }
    }
}

/// Whether the batch contains `needle`. `names` are the columns of a file without a header. The inner error says why
/// the batch is unreadable.
pub fn holds(
    parts: &[Part],
    (options, names): (&ReadOptions, &[String]),
    needle: &Needle,
    settings: &Settings,
    control: &Control,
) -> Result<Result<bool, String>, EngineError> {
    let scratch = settings.scratch(control);
    let mut request = crate::request::without_columns(options, settings, &scratch);
    request.declared.extend(names.iter().map(|name| (name.as_str(), Vec::new())));
    let parts = match separate_faults(Contents::of(parts, &request))? {
        Ok(contents) if contents.has_unread_files => {
            return Ok(Err("its archive has files that are left out".to_owned()));
        }
        Ok(contents) => contents.parts,
        Err(cause) => return Ok(Err(cause)),
    };
    with_redetection(&mut Batch::of(&parts), &request, |reader| {
        reader.layout().require_supported(0..reader.layout().columns.len()).map_err(Stop::Unreadable)?;
        let mut outside = parts.iter().map(|part| any_raw_text(part, &request, &|text| needle.is_in(text)));
        Ok(search(reader, needle, control)?
            || outside.find(|found| !matches!(found, Ok(false))).unwrap_or(Ok(false))?)
    })
}

fn search(reader: &dyn Reader, needle: &Needle, control: &Control) -> Result<bool, Stop> {
    let mut cursor = reader.start();
    let indices: Vec<_> = (0..reader.layout().columns.len()).collect();
    while let Some(block) = reader.cut(cursor)? {
        control.check_cancelled()?;
        let lookups: Vec<Lookup> = (0..reader.decode(&block)?.rows).map(|row| (row, &indices[..])).collect();
        let rows = if lookups.is_empty() { Vec::new() } else { reader.look_up(&block, &lookups)? };
        let mut texts = rows.iter().flat_map(|row| row.cells.iter().flatten().map(|cell| &cell.text).chain(&row.raw));
        if texts.any(|text| needle.is_in(text)) {
            return Ok(true);
        }
        cursor = block.next;
    }
    Ok(reader.layout().columns.iter().any(|heading| needle.is_in(&heading.name)))
}
