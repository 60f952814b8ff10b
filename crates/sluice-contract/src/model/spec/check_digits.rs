//! Validation of identifiers that contain a check digit.

/// Removes spaces and punctuation, and converts the rest to upper case.
fn normalize(text: &str) -> Vec<char> {
    text.chars().filter(|c| c.is_alphanumeric() || *c == '_').map(|c| c.to_ascii_uppercase()).collect()
}

fn weighted_sum(values: impl Iterator<Item = Option<u32>>, weights: impl IntoIterator<Item = u32>) -> Option<u32> {
    values.zip(weights).map(|(value, weight)| Some(value? * weight)).sum()
}

pub fn is_isbn(text: &str) -> bool {
    let symbols = normalize(text);
    let (sum, modulus) = match symbols.len() {
        10 => {
            let value = |(index, c): (usize, &char)| if (index, *c) == (9, 'X') { Some(10) } else { c.to_digit(10) };
            (weighted_sum(symbols.iter().enumerate().map(value), (1..=10).rev()), 11)
        }
        13 => (weighted_sum(symbols.iter().map(|c| c.to_digit(10)), [1, 3].into_iter().cycle()), 10),
        _ => return false,
    };
    sum.is_some_and(|sum| sum % modulus == 0)
}

pub fn is_vin(text: &str) -> bool {
    const WEIGHTS: [u32; 17] = [8, 7, 6, 5, 4, 3, 2, 10, 0, 9, 8, 7, 6, 5, 4, 3, 2];
    let value = |c: &char| match c {
        'A'..='H' => Some(*c as u32 - 'A' as u32 + 1),
        'J'..='N' | 'P' | 'R' => Some(*c as u32 - 'J' as u32 + 1),
        'S'..='Z' => Some(*c as u32 - 'S' as u32 + 2),
        _ => c.to_digit(10),
    };
    let symbols = normalize(text);
    symbols.len() == WEIGHTS.len()
        && weighted_sum(symbols.iter().map(value), WEIGHTS)
            .is_some_and(|sum| symbols[8] == char::from_digit(sum % 11, 10).unwrap_or('X'))
}

pub fn is_card_number(text: &str) -> bool {
    let digits: Option<Vec<u32>> = text.chars().filter(|c| !matches!(c, ' ' | '-')).map(|c| c.to_digit(10)).collect();
    let luhn_term = |(index, digit): (usize, &u32)| if index % 2 == 0 { *digit } else { digit * 2 % 10 + digit / 5 };
    digits.is_some_and(|digits| {
        (13..=19).contains(&digits.len()) && digits.iter().rev().enumerate().map(luhn_term).sum::<u32>() % 10 == 0
    })
}
