//! The named formats of `col_vals_within_spec`.

mod check_digits;
mod iban;
mod postal_code;

use regex::Regex;

use super::values::iso8601;

#[rustfmt::skip]
pub const NAMES: [&str; 14] = [
    "email", "url", "phone", "ipv4", "ipv6", "mac", "swift", "isbn", "vin", "credit_card", "iban", "postal_code",
    "iso_date", "iso_datetime",
];

const EMAIL_LABEL: &str = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?";
const PHONE_GAP: &str = r"[-.\s]?";

type Test = fn(&str) -> bool;

#[derive(Debug, Clone)]
pub struct Spec {
    pub name: String,
    pub shape: Option<Regex>,
    /// A further test for what a pattern cannot express, such as a check digit. It must only be given values that match
    /// `shape`.
    pub test: Option<Test>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SpecError {
    Unknown,
    NeedsCountry,
    TakesNoCountry,
}

impl Spec {
    pub fn parse(name: &str) -> Result<Self, SpecError> {
        let (base, country) = split_country(name);
        let shaped = |pattern: String| (Some(pattern), None);
        let (shape, test): (Option<String>, Option<Test>) = match (base.as_str(), country.as_deref()) {
            ("postal_code" | "postalcode" | "postcode" | "zip", country) => {
                shaped(postal_code::pattern(country.ok_or(SpecError::NeedsCountry)?))
            }
            ("iban", None) => (Some(iban::pattern(None)), Some(iban::has_right_check_digits)),
            ("iban", country) => (Some(iban::pattern(country)), Some(iban::has_right_layout_and_check_digits)),
            (_, Some(_)) => return Err(Self::parse(&base).err().unwrap_or(SpecError::TakesNoCountry)),
            ("email", _) => shaped(format!(r"[A-Za-z0-9.!#$%&'*+/=?^_`{{|}}~-]+@{EMAIL_LABEL}(?:\.{EMAIL_LABEL})+")),
            ("url", _) => shaped(r"(?:https?|ftp)://[^\s/$.?#].\S*".to_owned()),
            ("phone", _) => {
                shaped(format!(r"\+?\(?[0-9]{{1,4}}\)?{PHONE_GAP}\(?[0-9]{{1,4}}\)?(?:{PHONE_GAP}[0-9]{{1,9}}){{2,}}"))
            }
            ("mac" | "mac_address", _) => shaped("[[:xdigit:]]{2}(?:[:-][[:xdigit:]]{2}){5}".to_owned()),
            ("swift" | "swift_bic" | "bic", _) => shaped("[[:alpha:]]{6}[[:alnum:]]{2}(?:[[:alnum:]]{3})?".to_owned()),
            ("ipv4" | "ipv4_address", _) => (Some(r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}".to_owned()), Some(has_valid_octets)),
            ("ipv6" | "ipv6_address", _) => (None, Some(is_ipv6)),
            ("isbn" | "isbn-10" | "isbn-13", _) => (None, Some(check_digits::is_isbn)),
            ("iso_date", _) => (None, Some(is_iso_date)),
            ("iso_datetime", _) => (None, Some(is_iso_datetime)),
            ("vin", _) => (None, Some(check_digits::is_vin)),
            ("credit_card" | "creditcard", _) => (None, Some(check_digits::is_card_number)),
            _ => return Err(SpecError::Unknown),
        };
        let shape = shape.map(|pattern| Regex::new(&format!("^(?:{pattern})$")).expect("built-in patterns are valid"));
        Ok(Self { name: name.to_owned(), shape, test })
    }

    /// Whether both specs are the same format, even if they use different names for it.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let family = |spec: &Self| spec.shape.as_ref().map_or_else(|| split_country(&spec.name).0, Regex::to_string);
        family(self) == family(other)
    }

    /// The country of a postal code for which no layout is known, so that nearly anything passes.
    pub fn unknown_postal_country(&self) -> Option<String> {
        let (base, country) = split_country(&self.name);
        country.filter(|country| base != "iban" && !postal_code::is_known(country))
    }
}

/// Splits a format name into its base and its two-letter country code: `IBAN[deu]` gives `iban` and `DE`.
fn split_country(name: &str) -> (String, Option<String>) {
    let (base, country) = name.strip_suffix(']').and_then(|rest| rest.split_once('[')).unwrap_or((name, ""));
    let country = country.trim().to_uppercase();
    let short = isocountry::CountryCode::for_alpha3(&country).map_or(country.clone(), |code| code.alpha2().to_owned());
    (base.trim().to_lowercase(), Some(short).filter(|code| !code.is_empty()))
}

/// Whether `text` is an ISO 8601 date. A time is allowed only if it is midnight.
pub fn is_iso_date(text: &str) -> bool {
    iso8601::stamp(text.as_bytes()).is_ok_and(|stamp| stamp.wall_clock().time() == chrono::NaiveTime::MIN)
}

pub fn is_iso_datetime(text: &str) -> bool {
    iso8601::stamp(text.as_bytes()).is_ok()
}

fn has_valid_octets(address: &str) -> bool {
    address.split('.').all(|octet| octet.parse::<u8>().is_ok())
}

fn is_ipv6(address: &str) -> bool {
    !address.contains('.') && address.parse::<std::net::Ipv6Addr>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_accepts_valid_and_rejects_invalid_values() {
        for (name, good, bad) in [
            ("email", "a.b+c@mail.example.org", "a@-example.org"),
            ("url", "https://example.org/a?b", "HTTP://example.org"),
            ("phone", "+1 (555) 010-0199", "555"),
            ("IPv4", "010.0.0.255", "1.2.3.256"),
            ("ipv6", "2001:db8::1", "::ffff:1.2.3.4"),
            ("ipv6", "1:2:3:4:5:6:7::", "1:2:3:4::5:6:7:8"),
            ("mac", "00:1a-2B:3c:4d:5e", "001a2b3c4d5e"),
            ("bic", "deutdeff500", "DEUTDEFF5"),
            ("isbn", "0-8044-2957-x", "978-0-306-40615-8"),
            ("isbn-13", "978-0-306-40615-7", "080442957"),
            ("vin", "1m8gdm9axkp042788", "1M8GDM9A1KP042788"),
            ("credit_card", "4111 1111-1111 1111", "4111111111111112"),
            ("iban", "gb82west12345698765432", "GB83WEST12345698765432"),
            ("iban[DEU]", "DE89370400440532013000", "GB82WEST12345698765432"),
            ("iban[FR]", "FR1420041010050500013M02606", "FR1420041010050500013M02607"),
            ("iban[NL]", "nl91abna0417164300", "NL58123404171643000"),
            ("iban[AE]", "AE070331234567890123456", "DE89370400440532013000"),
            ("iban[ZZ]", "DE89370400440532013000", "DE89 3704 0044 0532 0130 00"),
            ("postal_code[GB]", "sw1a 1aa", "SW1A  1AA"),
            ("zip[USA]", "12345-6789", "12345-67"),
            ("postcode[LI]", "9490", "94850"),
            ("postal_code[VAT]", "00120", "00121"),
        ] {
            let spec = Spec::parse(name).unwrap();
            let admits = |value| {
                spec.shape.iter().all(|shape| shape.is_match(value)) && spec.test.is_none_or(|test| test(value))
            };
            assert!(admits(good), "{name} should admit {good}");
            assert!(!admits(bad), "{name} should refuse {bad}");
        }
    }
}
