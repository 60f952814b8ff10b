//! Takes the currency or unit off a number, and keeps its sign.

use super::table::CellKind;

const MINUS_SIGNS: [char; 6] = ['-', '−', '–', '‒', '﹣', '－'];

/// Returns the number without its currency or unit, or `None` if there is no number or its sign is ambiguous.
pub fn without_units(text: &str, kind: CellKind) -> Option<String> {
    let first_digit = text.find(|c: char| c.is_ascii_digit())?;
    let (before, rest) = text.split_at(first_digit);
    let (digits, after) = rest.split_at(rest.rfind(|c: char| c.is_ascii_digit())? + 1);
    let decimal_mark = before.strip_suffix(['.', ',']).filter(|rest| !rest.ends_with(char::is_alphabetic));
    let leading_zero = decimal_mark.map(|rest| format!("0{}", &before[rest.len()..])).unwrap_or_default();
    // In `5.-` and `5,–`, the dash stands for the cents.
    let after = after.strip_prefix(['.', ',']).and_then(|rest| rest.strip_prefix(MINUS_SIGNS)).unwrap_or(after).trim();

    let is_credit_or_debit = |word: &str| ["CR", "DR", "DB"].iter().any(|mark| mark.eq_ignore_ascii_case(word));
    let mut words = [before, after].into_iter().flat_map(|side| side.split(|c: char| !c.is_alphabetic()));
    let joins_a_word = after.strip_prefix(MINUS_SIGNS).is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    if joins_a_word || words.any(is_credit_or_debit) {
        return None;
    }
    let signs = [
        before.contains(MINUS_SIGNS),
        before.rfind('(') > before.rfind(')'),
        before.contains('<') && after.contains('>'),
        after.starts_with(MINUS_SIGNS) || after.ends_with(MINUS_SIGNS),
    ];
    let sign = match signs.iter().filter(|is_there| **is_there).count() {
        0 => "",
        1 if before.contains('-') || !kind.is_untyped() => "-",
        // The decoder accepts this typographic minus under `other_negatives`, and reports it in a notice.
        1 => "−",
        _ => return None,
    };
    Some(format!("{sign}{leading_zero}{digits}"))
}
