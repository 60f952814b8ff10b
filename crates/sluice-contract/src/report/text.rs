//! The pieces of text that every rendering of a report shares.

use super::{CheckResult, Report, Sample};

/// Escapes what would act on a terminal or reorder a line, so that a user's text stays text.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if is_unsafe_to_print(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Whether the character could control a terminal, break or reorder a line, or is U+FFFE or U+FFFF.
pub fn is_unsafe_to_print(c: char) -> bool {
    c.is_control() || matches!(c, '\u{FFFE}' | '\u{FFFF}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Formats a number with thousands separators, as in `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Ends a sentence that says why values are masked, where it is not known which cause applies.
pub const MASK_CAUSES: &str =
    "because the contract marks their column as sensitive, or the reader lacks the right to see cell values.";

/// Describes a check by the contract's brief, or else by the generated description, followed by its segment.
pub fn rule_text(check: &CheckResult) -> String {
    let segment =
        check.segment.as_ref().map(|it| format!(" [{} = {}]", it.column, it.value.as_deref().unwrap_or("null")));
    format!("{}{}", check.brief.as_ref().unwrap_or(&check.description), segment.unwrap_or_default())
}

/// Lists what a reader should know about a run apart from its checks, such as notices and waivers.
pub fn remarks(Report { summary, findings, .. }: &Report) -> Vec<String> {
    let notices = findings.notices.iter().map(|notice| match &notice.column {
        Some(column) => format!("{column}: {}", notice.message),
        None => notice.message.clone(),
    });
    let filtered = (!findings.filtered_out.is_empty())
        .then(|| format!("the tag filter left out {} of the checks", findings.filtered_out.len()));
    let weakened = (!summary.weakened.is_empty()).then(|| {
        format!(
            "the run is less strict than its contract, so it cannot clear a partition: {}",
            summary.weakened.join("; ")
        )
    });
    let quarantined =
        summary.dead_letters.as_ref().map(|letters| format!("dead letters in {}: {}", letters.location, letters.rows));
    let waived = summary.waivers.iter().map(|waiver| {
        format!("{} is waived by {} until {:?}: {}", waiver.check, waiver.owner, waiver.expires_at, waiver.reason)
    });
    notices.chain(filtered).chain(weakened).chain(quarantined).chain(waived).map(|remark| printable(&remark)).collect()
}

/// Describes what a batch was read as, such as `csv` or `delta table, version 7, 3 files, where day = 1`.
pub fn batch_description(batch: &super::BatchInfo) -> Option<String> {
    let of_table = |table: &super::TableInfo| {
        let version = table.version.as_ref().map(|version| format!(", version {version}")).unwrap_or_default();
        let moved = table.moved_from.as_ref().map(|location| format!(", moved from {location}")).unwrap_or_default();
        let noun = if table.files == 1 { "file" } else { "files" };
        format!("{} table{version}, {} {noun}{moved}", table.format, grouped(table.files))
    };
    let kind = batch.table.as_ref().map(of_table).or_else(|| Some(batch.format?.to_string()));
    let all: Vec<_> = kind.into_iter().chain(batch.condition.iter().map(|text| format!("where {text}"))).collect();
    (!all.is_empty()).then(|| all.join(", "))
}

/// Formats the location of a sample, as in `17 (line 18)`.
pub fn sample_location(sample: &Sample) -> String {
    let location: Vec<_> =
        sample.object.clone().into_iter().chain(sample.line.map(|line| format!("line {line}"))).collect();
    if location.is_empty() { sample.row_name() } else { format!("{} ({})", sample.row, location.join(", ")) }
}

/// Formats a sample on one line, as in `row 17 (line 18): price = "-5"`.
pub fn sample_line(sample: &Sample) -> String {
    let cell = |(column, value): (&String, &Option<String>)| match value {
        Some(value) => format!("{column} = \"{value}\""),
        None => format!("{column} is null"),
    };
    let cells: Vec<_> = sample.values.iter().map(cell).chain(sample.raw.clone()).collect();
    let reason = sample.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    printable(&format!("row {}: {}{reason}", sample_location(sample), cells.join(", ")))
}
