//! Postal codes by country.

/// In a mask, `#` is a digit, `@` a letter, `*` either, `_` an optional space and `~` an optional hyphen. Parentheses
/// enclose an optional part, `|` separates alternatives, and `[5-9]` is one of those digits.
#[rustfmt::skip]
const MASKS: &[(&str, &str)] = &[
    ("FO IS OM PG", "###"),
    ("AF AL AM AT AU BD BE BG CH CV CY DK ET HT HU LU MK NE NO NZ PH PY SI SJ TN VE ZA", "####"),
    ("BA BT CR CU DE DO DZ EE EG ES FI FR GT HR ID IQ IT KR LK MX MY NI NP PK RS SA SD SN TH TR TZ UA UY ZM", "#####"),
    ("BY CN CO EC IN NG RO RU SG TJ TM UZ VN", "######"),
    ("CZ GR SE SK", "###_##"),
    ("AD", "AD###"), ("AI", "AI-2640"), ("AR", "@####(@@@)"), ("AS", "96799"), ("AZ", "AZ####"),
    ("BB", "BB#####"), ("BH", "###(#)"), ("BL", "97133"), ("BM", "@@_##"), ("BN", "@@_####"), ("BR", "#####~###"),
    ("CA", "@#@_#@#"), ("CC", "6799"), ("CL", "#######"), ("CX", "6798"),
    ("FK", "FIQQ 1ZZ"), ("FM", "9694[1-4]"),
    ("GB", "@(@)#(#)(@)_#@@"), ("GF", "973##"), ("GI", "GX11 1AA"), ("GL", "39##"), ("GP", "971##"), ("GU", "969##"),
    ("IE", "@##_****"), ("IO", "BBND 1ZZ"), ("IR", "##########"), ("JP", "###~####"), ("KY", "KY#-####"),
    ("LI", "948[5-9]|949[0-7]"), ("LT", "LT~#####"), ("LV", "LV~####"),
    ("MC", "980##"), ("MD", "MD~####"), ("MH", "969[67]0"), ("MP", "9695[0-2]"), ("MQ", "972##"),
    ("NC", "988##"), ("NF", "2899"), ("NL", "####_@@"),
    ("PE", "#####|@@@@(@)_##"), ("PF", "987##"), ("PL", "##~###"), ("PM", "97500"), ("PN", "PCRN 1ZZ"),
    ("PR", "00[679]##"), ("PT", "####~###"), ("PW", "96940"), ("RE", "974##"),
    ("SH", "STHL 1ZZ|ASCN 1ZZ"), ("SM", "4789#"), ("SO", "@@_#####"), ("SV", "CP_####"), ("SZ", "@###"),
    ("TC", "TKCA 1ZZ"), ("TW", "###(##)"), ("UM", "96898"), ("US", "#####(-####)"),
    ("VA", "00120"), ("VC", "VC####"), ("VG", "VG####"), ("VI", "008##"), ("WF", "986##"), ("YT", "976##"),
];

fn mask(country: &str) -> Option<&'static str> {
    MASKS.iter().find(|(codes, _)| codes.split(' ').any(|code| code == country)).map(|(_, mask)| *mask)
}

pub fn is_known(country: &str) -> bool {
    mask(country).is_some()
}

pub fn pattern(country: &str) -> String {
    let Some(mask) = mask(country) else { return r"[[:alnum:]\s-]+".to_owned() };
    let part = |symbol: char| match symbol {
        '#' => "[0-9]".to_owned(),
        '@' => "[[:alpha:]]".to_owned(),
        '*' => "[[:alnum:]]".to_owned(),
        '_' => r"\s?".to_owned(),
        '~' => "-?".to_owned(),
        ')' => ")?".to_owned(),
        'A'..='Z' => format!("[{symbol}{}]", symbol.to_ascii_lowercase()),
        other => other.to_string(),
    };
    mask.chars().map(part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mask_is_a_pattern_for_a_real_country() {
        for country in MASKS.iter().flat_map(|(codes, _)| codes.split(' ')) {
            assert!(isocountry::CountryCode::for_alpha2(country).is_ok(), "{country}");
            assert!(regex::Regex::new(&pattern(country)).is_ok(), "{country}");
        }
    }
}
