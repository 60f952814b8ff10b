//! Generates seeded rows, and SQL over them in Sluice's syntax and in PostgreSQL's.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use fastrand::Rng;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::grammar::{AGGREGATES, APPROXIMATE, KINDS, OF_EVERY_KIND, QUERIES, TESTS_OF_EVERY_KIND, WINDOWS};

pub const ZONE: &str = "Europe/Berlin";
pub const ROWS: u64 = 24;

/// Each column's name, its type in Sluice and in PostgreSQL, and its values. A further column, `k`, numbers the rows.
pub const COLUMNS: [(&str, &str, &str, &str); 16] = [
    ("n", "Int64", "bigint", "0|1|2|5|-3|-7|12|100|3000000000"),
    ("m", "Int32", "bigint", "0|1|2|3|-2|10"),
    ("p", "Decimal(12, 3)", "numeric(12, 3)", "0.000|0.100|0.200|-2.500|2.500|2.665|19.990|100.000|1.000"),
    ("q", "Decimal(12, 2)", "numeric(12, 2)", "0.10|0.30|-1.50|1.25|3.00|40.05|0.00"),
    ("x", "Float64", "double precision", "0.1|0.5|1.5|2.5|-2.5|2.675|0.0|1234567.125|0.00001"),
    ("y", "Float64", "double precision", "0.3|-1.0|3.0|0.25|19.99|-0.5"),
    ("r", "Float32", "real", "0.1|2.5|-1.25|0.0|1234567.0"),
    ("s", "String", "text", "ab|a.b@x.org|user@nodot|Zoë-1|10%|a+b|a_b|a\nb| ab\t|straße|ΟΔΟΣ|😀x|| 12 |1.50"),
    ("u", "String", "text", "a|ab|open|Done|done|7|true|2026-03-01|2026-02-30|"),
    ("d", "Date", "date", "2024-02-29|2026-01-01|2026-01-31|2026-03-01|2026-03-02|2026-03-29|1999-12-31"),
    ("e", "Date", "date", "2026-01-02|2026-03-02|2026-03-31|2026-12-31|2027-01-03|1969-07-20"),
    (
        "t",
        "Datetime",
        "timestamp",
        "2026-03-01T00:00:00|2026-03-01T09:15:00|2026-03-02T17:00:30|2026-03-31T23:30:00.25",
    ),
    (
        "w",
        "Datetime",
        "timestamp",
        "2026-01-31T12:00:00|2026-03-29T01:00:00|2024-02-29T23:59:59.999999|2026-03-01T09:15:00",
    ),
    (
        "z",
        "Datetime('us', 'Europe/Berlin')",
        "timestamptz",
        "2026-03-28T01:30:00Z|2026-03-28T23:30:00Z|2026-03-29T01:00:00Z|2026-03-31T11:00:00Z|2026-10-24T00:30:00Z|2026-10-25T01:30:00Z",
    ),
    ("c", "Time", "time", "00:00:00|09:15:00|23:59:59.5|12:30:00.5"),
    ("f", "Boolean", "boolean", "true|false"),
];

#[derive(Clone, Debug)]
pub struct Sql {
    pub sluice: String,
    pub postgres: String,
}

pub struct Generator {
    random: Rng,
    /// Whether the generator also uses the forms that can raise an error.
    pub may_fail: bool,
    /// The forms that the generator has used so far.
    pub used: BTreeSet<String>,
}

pub fn forms(list: &'static str) -> impl Iterator<Item = &'static str> {
    list.lines().map(str::trim).filter(|line| !line.is_empty())
}

/// Returns every form of an expression, with the kind of its result.
pub fn expression_forms() -> Vec<(&'static str, String)> {
    let of_kind = |(kind, _, own): &(&'static str, _, &'static str)| {
        let for_kind = |form: &str| form.replace("{any}", &format!("{{{kind}}}"));
        let same = forms(own).chain(forms(OF_EVERY_KIND)).map(|form| (*kind, for_kind(form)));
        same.chain(forms(TESTS_OF_EVERY_KIND).map(|form| ("bool", for_kind(form)))).collect::<Vec<_>>()
    };
    KINDS.iter().flat_map(of_kind).chain(forms(APPROXIMATE).map(|form| ("approximate", form.to_owned()))).collect()
}

pub fn query_forms() -> impl Iterator<Item = &'static str> {
    [QUERIES, AGGREGATES, WINDOWS].into_iter().flat_map(forms)
}

/// Returns the contract's `schema`, without the columns that are `left_out`.
pub fn schema(left_out: &[&str]) -> Value {
    let kept = COLUMNS.iter().filter(|(name, ..)| !left_out.contains(name));
    [("k", "Int64")].into_iter().chain(kept.map(|(name, kind, ..)| (*name, *kind))).collect()
}

pub fn ndjson(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), may_fail: true, used: BTreeSet::new() }
    }

    pub fn rows(&mut self) -> Vec<Value> {
        let mut row = |number: u64| {
            let cell = |(name, kind, _, values): &(&str, &str, &str, &str)| {
                let text = self.random.choice(values.split('|').collect::<Vec<_>>()).unwrap();
                let is_bare = ["Int", "Float", "Decimal", "Boolean"].iter().any(|bare| kind.starts_with(bare));
                let value = if is_bare { text.parse().unwrap() } else { json!(text) };
                ((*name).to_owned(), if self.random.u8(..8) == 0 { Value::Null } else { value })
            };
            [("k".to_owned(), json!(number))].into_iter().chain(COLUMNS.iter().map(cell)).collect()
        };
        (1..=ROWS).map(&mut row).collect()
    }

    /// Fills the form's holes with expressions that nest at most `depth` deep.
    pub fn fill(&mut self, form: &str, depth: u8) -> Sql {
        self.fill_over(form, depth, "")
    }

    fn fill_over(&mut self, form: &str, depth: u8, table: &str) -> Sql {
        static PART: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\{([a-z]+)(?:@([a-z]+))?\}|\$([1-9])|(^|[ (])@([a-z])\b").unwrap());
        self.used.insert(form.to_owned());
        let form = form.trim_start_matches('!');
        let (sluice, postgres) = form.split_once(" => ").unwrap_or((form, form));
        let mut holes = Vec::new();
        for found in PART.captures_iter(sluice).filter(|found| found.get(1).is_some()) {
            holes.push(self.hole(&found[1], depth, found.get(2).map_or(table, |table| table.as_str())));
        }
        let render = |form: &str, side: fn(&Sql) -> &String| {
            let mut next = holes.iter();
            let part = |found: &Captures| match (found.get(3), found.get(5)) {
                (Some(number), _) => side(&holes[number.as_str().parse::<usize>().unwrap() - 1]).clone(),
                (_, Some(column)) => {
                    format!("{}{table}{}{}", &found[4], if table.is_empty() { "" } else { "." }, column.as_str())
                }
                _ => side(next.next().unwrap()).clone(),
            };
            PART.replace_all(form, part).into_owned()
        };
        Sql { sluice: render(sluice, |sql| &sql.sluice), postgres: render(postgres, |sql| &sql.postgres) }
    }

    fn hole(&mut self, kind: &str, depth: u8, table: &str) -> Sql {
        static FORMS: LazyLock<Vec<(&str, String)>> = LazyLock::new(expression_forms);
        let choices: Vec<&str> = match kind {
            "aggregate" => forms(AGGREGATES).collect(),
            "window" => forms(WINDOWS).collect(),
            "key" => return self.key(depth, table),
            _ if depth == 0 || self.random.u8(..3) == 0 => {
                let atom = self
                    .random
                    .choice(KINDS.iter().find(|own| own.0 == kind).unwrap().1.split('|').collect::<Vec<_>>());
                let atom = atom.unwrap();
                // PostgreSQL folds constants as it plans, which adds errors that no row reaches, and hides others.
                let form = if atom.contains('@') { atom.to_owned() } else { format!("{atom} => unfolded({atom})") };
                return self.fill_over(&form, 0, table);
            }
            _ => FORMS
                .iter()
                .filter(|form| form.0 == kind && (self.may_fail || !form.1.starts_with('!')))
                .map(|form| &*form.1)
                .collect(),
        };
        // Unused forms come first, so that a short run covers them all.
        let fresh: Vec<_> = choices.iter().copied().filter(|form| !self.used.contains(*form)).collect();
        let form = self.random.choice(if fresh.is_empty() { choices } else { fresh }).unwrap();
        let Sql { sluice, postgres } = self.fill_over(form, depth.saturating_sub(1), table);
        Sql { sluice: format!("({sluice})"), postgres: format!("({postgres})") }
    }

    /// Generates a grouping or sorting key that names a column. SQL treats a constant key as a column number, or
    /// refuses it.
    fn key(&mut self, depth: u8, table: &str) -> Sql {
        let kind = self.random.choice(["bool", "int", "num", "float", "text", "date", "zoned", "ts"]).unwrap();
        let column = Regex::new(r"(^|[ (.])[a-z]\b").unwrap();
        std::iter::repeat_with(|| self.hole(kind, depth, table)).find(|key| column.is_match(&key.sluice)).unwrap()
    }
}
