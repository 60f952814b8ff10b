//! International bank account numbers.

/// What follows the country code, check digits included: runs of digits (n), letters (a) or either (c).
const LAYOUTS: [(&str, &str); 33] = [
    ("NO", "13n"),
    ("BE", "14n"),
    ("DK FO FI GL", "16n"),
    ("SI", "17n"),
    ("AT BA EE LT", "18n"),
    ("HR", "19n"),
    ("DE ME RS", "20n"),
    ("IL", "21n"),
    ("CZ SK ES SE TN", "22n"),
    ("PT", "23n"),
    ("IS", "24n"),
    ("HU PL", "26n"),
    ("AL CY", "10n 16c"),
    ("AD", "10n 12c"),
    ("BG", "2n 4a 6n 8c"),
    ("BR", "25n 1a 1c"),
    ("FR PF TF YT MC NC PM WF", "12n 11c 2n"),
    ("GI", "2n 4a 15c"),
    ("GE", "2n 2a 16n"),
    ("GR", "9n 16c"),
    ("IE GB", "2n 4a 14n"),
    ("IT SM", "2n 1a 10n 12c"),
    ("LV", "2n 4a 13c"),
    ("LB", "6n 20c"),
    ("LI CH", "7n 12c"),
    ("LU", "5n 13c"),
    ("MK", "5n 10c 2n"),
    ("MT", "2n 4a 5n 18c"),
    ("MU", "2n 4a 19n 3a"),
    ("NL", "2n 4a 10n"),
    ("RO", "2n 4a 16c"),
    ("SA", "4n 18c"),
    ("TR", "8n 16c"),
];

pub fn pattern(country: Option<&str>) -> String {
    let known = country.and_then(|country| {
        let (_, layout) = LAYOUTS.iter().find(|(codes, _)| codes.split(' ').any(|code| code == country))?;
        Some((country, layout))
    });
    let Some((country, layout)) = known else {
        return "[[:alpha:]]{2}[0-9]{2}[[:alnum:]]{1,30}".to_owned();
    };
    let run = |run: &str| {
        let (length, class) = run.split_at(run.len() - 1);
        let class = match class {
            "n" => "digit",
            "a" => "alpha",
            _ => "alnum",
        };
        format!("[[:{class}:]]{{{length}}}")
    };
    format!("(?i-u:{country}){}", layout.split(' ').map(run).collect::<String>())
}

/// ISO 7064 MOD 97-10, on text that already has an IBAN's shape.
pub fn has_right_check_digits(iban: &str) -> bool {
    let (head, account) = iban.split_at(4);
    let values = account.chars().chain(head.chars()).filter_map(|c| c.to_digit(36));
    values.fold(0, |rest, value| (rest * if value < 10 { 10 } else { 100 } + value) % 97) == 1
}
