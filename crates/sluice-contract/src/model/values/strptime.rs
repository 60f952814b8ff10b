//! Tells whether Python's `datetime.strptime` reads a text. Chrono's parser differs, as in the years and spaces it takes.

use chrono::NaiveDate;
use regex::Regex;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

#[derive(Debug, Clone)]
pub struct Strptime {
    pub text: String,
    pattern: Regex,
}

impl Strptime {
    /// The error says which part of the format is not supported.
    pub fn new(format: &str) -> Result<Self, String> {
        let (mut pattern, mut letters) = ("(?i)^".to_owned(), format.chars().peekable());
        while let Some(letter) = letters.next() {
            pattern += &match letter {
                '%' => directive(letters.next().ok_or("the format ends with `%`")?)?,
                _ if letter.is_whitespace() => {
                    while letters.next_if(|next| next.is_whitespace()).is_some() {}
                    r"\s+".to_owned()
                }
                _ => regex::escape(&letter.to_string()),
            };
        }
        let pattern = Regex::new(&pattern).or(Err("the format repeats a directive"))?;
        Ok(Self { text: format.to_owned(), pattern })
    }

    pub fn reads(&self, text: &str) -> bool {
        // Python takes the first match and then looks for text that is left, so the pattern has no anchor at its end.
        let Some(parts) = self.pattern.captures(text).filter(|parts| parts[0].len() == text.len()) else {
            return false;
        };
        let number = |name: &str| parts.name(name)?.as_str().trim().parse::<u32>().ok();
        let month_name = parts.name("B").or(parts.name("b")).map(|name| name.as_str().to_lowercase());
        let named_month = month_name.and_then(|name| MONTHS.iter().position(|month| month.starts_with(&name)));
        let short_year = number("y").map(|year| year + if year <= 68 { 2000 } else { 1900 });
        let year = number("Y").or(short_year).unwrap_or(1900);
        let month = number("m").or(named_month.map(|index| index as u32 + 1)).unwrap_or(1);
        let is_date = NaiveDate::from_ymd_opt(year as i32, month, number("d").unwrap_or(1)).is_some();
        year > 0 && is_date && number("S").is_none_or(|second| second < 60)
    }
}

fn directive(letter: char) -> Result<String, String> {
    let pattern = match letter {
        '%' => return Ok("%".to_owned()),
        'Y' => "[0-9]{4}",
        'y' => "[0-9]{2}",
        'm' | 'I' => "1[0-2]|0[1-9]|[1-9]",
        'd' => "3[01]|[12][0-9]|0[1-9]|[1-9]| [1-9]",
        'j' => "36[0-6]|3[0-5][0-9]|[12][0-9]{2}|0[1-9][0-9]|00[1-9]|[1-9][0-9]|0[1-9]|[1-9]",
        'H' => "2[0-3]|[01][0-9]|[0-9]",
        'M' => "[0-5][0-9]|[0-9]",
        'S' => "6[01]|[0-5][0-9]|[0-9]",
        'f' => "[0-9]{1,6}",
        'p' => "am|pm",
        'z' => r"[+-](?:[01][0-9]|2[0-3])(?::[0-5][0-9](?::[0-5][0-9])?|(?:[0-5][0-9]){1,2})|(?-i:Z)",
        'Z' => "utc|gmt",
        'A' => "monday|tuesday|wednesday|thursday|friday|saturday|sunday",
        'a' => "mon|tue|wed|thu|fri|sat|sun",
        'B' => &MONTHS.join("|"),
        'b' => &MONTHS.map(|month| &month[..3]).join("|"),
        other => return Err(format!("the directive `%{other}` is not supported")),
    };
    Ok(format!("(?<{letter}>{pattern})"))
}
