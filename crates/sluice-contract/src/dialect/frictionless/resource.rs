//! Reads what a data resource says about its file: the encoding, CSV dialect, size, row count and hash.

use crate::dialect::shared::Table;
use crate::model::document::field::{Field, Mapping};
use crate::model::rules::file_rule::{FileRule, HashAlgorithm};
use crate::model::{Comparison, Limit, Measure, Rule};

pub fn read(resource: &Mapping, table: &mut Table) {
    resource.documentation("path url data type scheme format mediatype compression innerpath extrapaths");
    let is_split = |field: &Field| field.node.items().len() > usize::from(field.name == "path");
    if let Some(field) = ["path", "extrapaths"].into_iter().filter_map(|key| resource.get(key)).find(is_split) {
        let reason = "Sluice does not check that the batch has every part of the resource".to_owned();
        table.add_unenforced_because(field.name, None, reason, &field);
    }
    if let Some(field) = resource.get("encoding") {
        encoding(&field, table);
    }
    if let Some(field) = resource.get("dialect") {
        match field.is_mapping().then(|| field.mapping()).flatten() {
            Some(keys) => dialect(&keys, table),
            None => {
                _ = table.add_unrunnable(
                    "dialect",
                    None,
                    "the dialect is in another file, which Sluice does not fetch",
                    &field,
                )
            }
        }
    }
    let stats = resource.get("stats").filter(Field::is_mapping).and_then(|stats| stats.mapping());
    for keys in [resource].into_iter().chain(&stats) {
        for field in ["rows", "fields", "bytes", "hash", "md5", "sha256"].into_iter().filter_map(|key| keys.get(key)) {
            // Some writers leave the hash empty.
            if !field.node.spelling().is_empty() || field.is_list() || field.is_mapping() {
                table.add_or_unrunnable(field.name, statistic(&field), None, &field);
            }
        }
    }
}

fn statistic(field: &Field) -> Result<Rule, String> {
    let text = field.node.spelling().trim();
    let count = || text.parse::<u64>().map_err(|_| format!("`{}` is not a valid count", field.name));
    Ok(match field.name {
        "rows" => Rule::metric(Measure::Rows, vec![Limit::Compare(Comparison::Equal, count()?.into())]),
        "fields" => Rule::ColumnCount { count: count()?, inverse: false },
        "bytes" => Rule::File(FileRule::Bytes(count()?)),
        key => {
            let (name, digest) = text.split_once(':').unwrap_or((if key == "hash" { "md5" } else { key }, text));
            let algorithm =
                HashAlgorithm::named(name).ok_or_else(|| format!("Sluice cannot compute the hash `{name}`"))?;
            Rule::File(FileRule::Hash(algorithm, digest.to_lowercase()))
        }
    })
}

/// Sets the file's encoding, translating Python's encoding names to the slightly different WHATWG labels.
fn encoding(field: &Field, table: &mut Table) {
    let label = field.node.spelling().to_lowercase().replace('_', "-").replace("latin-", "latin").replace("-sig", "");
    let label = match &*label {
        // WHATWG maps this label to Windows-1252, in which no byte would be invalid.
        "ascii" | "us-ascii" => "utf-8".to_owned(),
        _ => label.replace("utf-16-", "utf-16"),
    };
    match encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()) {
        Some(_) => table.dataset.read.encoding = Some(label),
        None => {
            _ = table.add_unrunnable("encoding", None, &format!("Sluice does not know the encoding `{label}`"), field)
        }
    }
}

/// Translates a table dialect to read options. A key that is left unused here is reported as unenforced.
fn dialect(keys: &Mapping, table: &mut Table) {
    // Sluice accepts all three line endings, whatever `lineTerminator` says.
    keys.documentation("$schema name title description csvddfVersion lineTerminator");
    let has_no_header = keys.get("header").is_some_and(|header| header.node.spelling().eq_ignore_ascii_case("false"));
    for field in keys.fields() {
        let (read, text) = (&mut table.dataset.read, field.node.spelling());
        let flag = text.to_lowercase().parse::<bool>().ok();
        let rows: Vec<_> = field.node.items().iter().map(|row| row.spelling().parse::<u64>().ok()).collect();
        match (field.name, text.as_bytes(), flag) {
            ("csv" | "excel", ..) if field.is_mapping() => {
                field.mapping().iter().for_each(|control| dialect(control, table));
                continue;
            }
            ("header", _, Some(has_header)) => read.header = Some(has_header),
            ("headerRows", ..) if has_no_header => {}
            ("headerRows", ..) if let [Some(row @ 1..)] = rows[..] => read.skip_lines = Some(row - 1),
            ("delimiter", [mark], _) if !b"\"\r\n\0".contains(mark) => read.delimiter = Some(char::from(*mark)),
            ("quoteChar", b"\"" | b"'" | b"", _) => read.quote = Some(text.to_owned()),
            ("skipInitialSpace", _, Some(skips)) => read.trim = Some(skips),
            ("caseSensitiveHeader" | "headerCase", _, Some(is_exact)) => read.exact_header = Some(is_exact),
            ("skipBlankRows", _, Some(skips)) => read.skip_empty_rows = Some(skips),
            ("sheetName" | "sheet", [_, ..], _) if text.parse::<u64>().is_err() || field.name == "sheetName" => {
                read.sheet = Some(text.to_owned())
            }
            ("nullSequence", ..) => {
                let lists = read.columns.values_mut().filter_map(|column| column.null_values.as_mut());
                lists.for_each(|null_values| null_values.push(text.to_owned()));
            }
            // These settings describe what Sluice does anyway.
            ("doubleQuote", _, Some(true)) | ("headerJoin", ..) => {}
            _ => continue,
        }
        field.mark_used();
    }
}
