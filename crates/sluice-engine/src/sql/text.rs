//! Functions of text. Positions and lengths count code points, from 1.

use sluice_contract::model::sql::pattern::{Pattern, PatternOptions};
use sluice_contract::model::sql::tree::TextFunction;
use sluice_contract::model::sql::value::SqlError::InvalidArgument;
use sluice_contract::model::sql::value::{SqlResult, Value};

use super::evaluate::TextBudget;
use super::strict::StrictCall;
use super::vector::{Data, Vector};
use crate::kernel;

pub fn apply(function: TextFunction, strict: StrictCall) -> Vector {
    use TextFunction as F;
    let (args, budget) = (strict.args, strict.budget);
    let (text, other) = (|row| args[0].text(row), |row| args[1].text(row));
    let integer = |arg: usize, row| *args[arg].integers().at(row);
    match function {
        F::Length => strict.map(|row| Ok(length(text(row)))),
        F::OctetLength => strict.map(|row| Ok(text(row).len() as i128)),
        F::StartsWith => strict.map(|row| Ok(text(row).starts_with(other(row)))),
        F::EndsWith => strict.map(|row| Ok(text(row).ends_with(other(row)))),
        F::Position => strict.map(|row| Ok(find(text(row), other(row)).map_or(0, |at| 1 + length(&text(row)[..at])))),
        F::Lower => strict.write_texts(|row, lowercased| lower(text(row), lowercased)),
        F::Upper => strict.write_texts(|row, uppercased| upper(text(row), uppercased)),
        F::Append => strict.write_texts(|row, joined| {
            budget.check(text(row).len() + other(row).len()).map(|()| joined.extend([text(row), other(row)]))
        }),
        F::Left => strict.map_texts(|row| Ok(split(text(row), integer(1, row)).0)),
        F::Right => strict.map_texts(|row| {
            Ok(if integer(1, row) == 0 { "" } else { split(text(row), integer(1, row).saturating_neg()).1 })
        }),
        F::Substring => {
            strict.map_texts(|row| substring(text(row), integer(1, row), (args.len() > 2).then(|| integer(2, row))))
        }
        F::Trim { start, end } => strict.map_texts(|row| {
            let unwanted = other(row);
            let is_unwanted = |letter| if unwanted == " " { letter == ' ' } else { unwanted.contains(letter) };
            let rest = if start { text(row).trim_start_matches(is_unwanted) } else { text(row) };
            Ok(if end { rest.trim_end_matches(is_unwanted) } else { rest })
        }),
        F::Replace => {
            strict.write_texts(|row, replaced| replace(text(row), [other(row), args[2].text(row)], replaced, budget))
        }
        F::SplitPart => strict.map_texts(|row| split_part(text(row), other(row), integer(2, row))),
    }
}

#[inline]
fn length(text: &str) -> i128 {
    (if text.is_ascii() { text.len() } else { text.chars().count() }) as i128
}

/// A single byte has a fast path, because setting up a substring search takes longer than searching a cell.
#[inline]
fn find(text: &str, wanted: &str) -> Option<usize> {
    match wanted.as_bytes() {
        [byte] => memchr::memchr(*byte, text.as_bytes()),
        bytes => memchr::memmem::find(text.as_bytes(), bytes),
    }
}

/// PostgreSQL maps letter for letter, so `ß` stays, and a final `Σ` is like any other.
#[inline]
fn lower(text: &str, lowercased: &mut String) -> SqlResult<()> {
    if text.is_ascii() {
        lowercased.push_str(text);
        lowercased.make_ascii_lowercase();
    } else {
        lowercased.extend(text.chars().map(|letter| letter.to_lowercase().next().unwrap_or(letter)));
    }
    Ok(())
}

#[inline]
fn upper(text: &str, uppercased: &mut String) -> SqlResult<()> {
    let single = |letter: char| Some(letter.to_uppercase()).filter(|upper| upper.len() == 1)?.next();
    if text.is_ascii() {
        uppercased.push_str(text);
        uppercased.make_ascii_uppercase();
    } else {
        uppercased.extend(text.chars().map(|letter| single(letter).unwrap_or(letter)));
    }
    Ok(())
}

/// Splits the text after `count` characters. A negative `count` counts from the end.
#[inline]
fn split(text: &str, count: i128) -> (&str, &str) {
    let distance = count.unsigned_abs().min(text.len() as u128) as usize;
    text.split_at(match (text.is_ascii(), count >= 0) {
        (true, true) => distance,
        (true, false) => text.len() - distance,
        (false, true) => text.char_indices().nth(distance).map_or(text.len(), |(at, _)| at),
        (false, false) => text.char_indices().nth_back(distance - 1).map_or(0, |(at, _)| at),
    })
}

/// Positions before the first character count towards the `length`.
#[inline]
fn substring(text: &str, start: i128, length: Option<i128>) -> SqlResult<&str> {
    let rest = split(text, start.max(1) - 1).1;
    match length {
        None => Ok(rest),
        Some(..0) => Err(InvalidArgument),
        Some(length) => Ok(split(rest, (length - 1).saturating_add(start.min(1)).max(0)).0),
    }
}

fn replace(mut rest: &str, [old, new]: [&str; 2], replaced: &mut String, budget: &TextBudget) -> SqlResult<()> {
    while let Some(at) = find(rest, old).filter(|_| !old.is_empty()) {
        replaced.extend([&rest[..at], new]);
        budget.check(replaced.len())?;
        rest = &rest[at + old.len()..];
    }
    replaced.push_str(rest);
    Ok(())
}

/// A negative `number` counts from the end.
fn split_part<'t>(text: &'t str, delimiter: &str, number: i128) -> SqlResult<&'t str> {
    if delimiter.is_empty() && number != 0 {
        return Ok(if number.unsigned_abs() == 1 { text } else { "" });
    }
    let skipped = match number {
        0 => return Err(InvalidArgument),
        1.. => number - 1,
        _ => text.split(delimiter).count() as i128 + number,
    };
    let mut rest = Some(text).filter(|_| (0..=text.len() as i128).contains(&skipped));
    for _ in 0..rest.map_or(0, |_| skipped) {
        rest = rest.and_then(|rest| Some(&rest[find(rest, delimiter)? + delimiter.len()..]));
    }
    Ok(rest.map_or("", |rest| &rest[..find(rest, delimiter).unwrap_or(rest.len())]))
}

/// The first argument is the separator.
pub fn concat(strict: StrictCall) -> Vector {
    let (args, budget) = (strict.args, strict.budget);
    strict.write_texts(|row, joined| {
        for (index, part) in args[1..].iter().filter(|arg| arg.has_value(row)).map(|arg| arg.text(row)).enumerate() {
            let separator = if index > 0 { args[0].text(row) } else { "" };
            budget.check(joined.len() + separator.len() + part.len())?;
            if !separator.is_empty() {
                joined.push_str(separator);
            }
            joined.push_str(part);
        }
        Ok(())
    })
}

pub fn matches(pattern: &Pattern, optimized: &[kernel::Pattern], strict: StrictCall) -> Vector {
    let texts = &strict.args[0];
    match (optimized.iter().find(|candidate| candidate.regex.as_str() == pattern.0.as_str()), &texts.data) {
        (Some(candidate), Data::Texts(texts)) => strict.booleans(candidate.is_found_in(texts)),
        _ => strict.map(|row| Ok(pattern.0.is_match(texts.text(row)))),
    }
}

pub fn matches_column(options: PatternOptions, strict: StrictCall) -> Vector {
    /// A compiled pattern can take megabytes.
    const MAX_CACHED: usize = 16;
    let (texts, patterns) = (&strict.args[0], &strict.args[1]);
    let mut compiled = hashbrown::HashMap::new();
    strict.map_values(|row| {
        if compiled.len() > MAX_CACHED {
            compiled.clear();
        }
        let pattern = compiled.entry(patterns.text(row)).or_insert_with_key(|text| options.compile(text).ok());
        Ok(Value::Boolean(pattern.as_ref().ok_or(InvalidArgument)?.0.is_match(texts.text(row))))
    })
}
