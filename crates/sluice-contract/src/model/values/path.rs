//! Paths into nested columns: `address.city`, `items[0].sku`, and `items[].sku` or `items.sku` for every item.
//!
//! A key may itself contain dots, so a path is not split in advance. Instead, each level strips the key that it has
//! from the front of the path.

use crate::model::ColumnType;

/// Splits `path` into each possible root column and the rest of the path, with the longest root first.
pub fn roots(path: &str) -> impl Iterator<Item = (&str, &str)> {
    path.rmatch_indices(['.', '[']).map(|(at, _)| path.split_at(at))
}

/// Whether `path` is `column` itself or a path into it.
pub fn is_within(path: &str, column: &str) -> bool {
    strip_key(path, column).is_some()
}

/// Removes the list indexes from a path: `items[0].sku` and `items.0.sku` both give `items.sku`.
pub fn without_list_steps(path: &str) -> String {
    let mut steps = path.split(['.', '[', ']']);
    let root = steps.next();
    let keys = steps.filter(|step| !step.chars().all(|c| c.is_ascii_digit() || c == '*'));
    root.into_iter().chain(keys).collect::<Vec<_>>().join(".")
}

fn strip_key<'p>(path: &'p str, key: &str) -> Option<&'p str> {
    path.strip_prefix(key).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// The rest of the path after the object key `key`, or `None` if the path does not continue with that key.
pub fn into_field<'p>(rest: &'p str, key: &str) -> Option<&'p str> {
    strip_key(rest.strip_prefix('.')?, key)
}

/// Finds the longest of `keys` that the path continues with, and returns its index and the rest of the path.
pub fn choose_field<'p, 'k>(rest: &'p str, keys: impl Iterator<Item = &'k str>) -> Option<(usize, &'p str)> {
    keys.enumerate().filter_map(|(index, key)| Some((index, into_field(rest, key)?))).min_by_key(|(_, left)| left.len())
}

/// Returns the list index that the path selects (`None` for every item) and the rest of the path.
pub fn into_list(rest: &str) -> (Option<usize>, &str) {
    let step = match rest.split_at_checked(1) {
        Some(("[", inside)) => inside.split_once(']'),
        Some((".", after)) => Some(after.split_at(after.find(['.', '[']).unwrap_or(after.len()))),
        _ => None,
    };
    match step {
        Some(("" | "*", left)) => (None, left),
        Some((index, left)) => index.parse().map_or((None, rest), |index| (Some(index), left)),
        None => (None, rest),
    }
}

impl ColumnType {
    /// The type at the end of a path, if this type declares it.
    pub fn at_path(&self, rest: &str) -> Option<&Self> {
        match self {
            _ if rest.is_empty() => Some(self),
            Self::List(Some(item)) | Self::Array(Some((item, _))) => item.at_path(into_list(rest).1),
            Self::Struct(Some(fields)) => {
                let (index, left) = choose_field(rest, fields.iter().map(|(name, _)| name.as_str()))?;
                fields[index].1.at_path(left)
            }
            _ => None,
        }
    }
}
