//! International bank account numbers. The `iban` crate knows the check digits and each country's layout.

use iban::{BaseIban, Iban, ParseIbanError};

/// These territories have their own prefixes but use France's layout, and the IBAN registry does not list them.
const FRENCH_TERRITORIES: [&str; 6] = ["PF", "TF", "YT", "NC", "PM", "WF"];

/// The regex for an IBAN of `country`. It rejects spaces, which the crate would accept. An unknown country code allows
/// any prefix.
pub fn pattern(country: Option<&str>) -> String {
    let is_a_country = |code: &&str| isocountry::CountryCode::for_alpha2(code).is_ok();
    match country.filter(is_a_country) {
        Some(code) if FRENCH_TERRITORIES.contains(&code) => {
            format!("(?i-u:{code})[0-9]{{12}}[[:alnum:]]{{11}}[0-9]{{2}}")
        }
        Some(code) => format!("(?i-u:{code})[0-9]{{2}}[[:alnum:]]{{1,30}}"),
        None => "[[:alpha:]]{2}[0-9]{2}[[:alnum:]]{1,30}".to_owned(),
    }
}

pub fn has_right_check_digits(text: &str) -> bool {
    text.to_ascii_uppercase().parse::<BaseIban>().is_ok()
}

/// For a country that the IBAN registry does not list, only the check digits are verified.
pub fn has_right_layout_and_check_digits(text: &str) -> bool {
    matches!(text.to_ascii_uppercase().parse::<Iban>(), Ok(_) | Err(ParseIbanError::UnknownCountry(_)))
}
