//! A seeded feed of payments. One row in a thousand has a fault, so the right count is known beforehand.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use crate::support::command::Workdir;

pub const SCHEMA: &str = "\
name: trades
schema:
  payment_id: String
  counterparty: String
  account: Int64
  booked_at: Datetime
  value_date: Date
  direction: String
  units: Int64
  amount: Float64
  currency: String
  channel: String
  contact: String
  remark: String
";

/// Together with the schema, these steps make 24 checks.
pub const STEPS: &str = r"
steps:
  - col_vals_not_null:
      columns: [payment_id, counterparty, account, booked_at, value_date, direction, units, amount, currency]
  - rows_distinct: {columns_subset: payment_id}
  - col_vals_regex: {columns: payment_id, pattern: '^PAY/[0-9a-f]{12}$'}
  - col_vals_regex: {columns: counterparty, pattern: '^[A-Z]{4}[0-9]{8}$'}
  - col_vals_within_spec: {columns: contact, spec: email}
  - col_vals_between: {columns: account, left: 100000, right: 999999}
  - col_vals_between: {columns: booked_at, left: 2026-01-01, right: 2027-01-01}
  - col_vals_between: {columns: value_date, left: 2026-01-01, right: 2027-01-31}
  - col_vals_between: {columns: amount, left: 0.01, right: 1000000}
  - col_vals_gt: {columns: units, value: 0}
  - col_vals_lt: {columns: units, value: 100000}
  - col_vals_in_set: {columns: direction, set: [IN, OUT]}
  - col_vals_in_set: {columns: currency, set: [EUR, USD, GBP, CHF, SEK]}
  - col_vals_in_set: {columns: channel, set: [SEPA, SWIFT, CARD, CHAPS]}
  - row_count_match: {count: 0, inverse: true}
";

pub struct Feed {
    /// Holds `feed.csv`, and `contract.yaml` with the [`SCHEMA`] and the [`STEPS`].
    pub workdir: Workdir,
    pub rows: u64,
    pub invalid: u64,
}

impl Feed {
    /// Converts the feed to `format` on first use, and returns the file's name in the working directory.
    pub fn file_in_format(&self, format: &str) -> String {
        let name = format!("feed.{format}");
        if !self.workdir.path(&name).exists() {
            self.workdir.write("schema.yaml", SCHEMA);
            assert_eq!(self.workdir.run(&format!("validate schema.yaml feed.csv --valid-out {name}")).status, 0);
            File::open(self.workdir.path(&name)).unwrap().sync_all().unwrap();
        }
        name
    }

    pub fn write(rows: u64) -> Self {
        let workdir = Workdir::with_files(&[("contract.yaml", &format!("{SCHEMA}{STEPS}"))]);
        let invalid = write_csv(&workdir.path("feed.csv"), rows, Style::Plain);
        Self { workdir, rows, invalid }
    }

    /// Writes the same rows in another style.
    pub fn write_as(&self, name: &str, style: Style) {
        assert_eq!(write_csv(&self.workdir.path(name), self.rows, style), self.invalid);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Only the cells that need quotes have them.
    Plain,
    /// All cells but the numbers have quotes.
    Quoted,
    /// With semicolons and decimal commas.
    Continental,
}

/// Returns the number of invalid rows.
fn write_csv(path: &Path, rows: u64, style: Style) -> u64 {
    const NUMBERS: [usize; 3] = [2, 6, AMOUNT];
    const AMOUNT: usize = 7;
    let (mut out, delimiter) =
        (BufWriter::new(File::create(path).unwrap()), if style == Style::Continental { ";" } else { "," });
    let names: Vec<_> = SCHEMA.lines().skip(2).filter_map(|line| line.trim().split(':').next()).collect();
    writeln!(out, "{}", names.join(delimiter)).unwrap();
    let (mut random, mut repeated_ids) = (fastrand::Rng::with_seed(1), 0);
    for row in 0..rows {
        let mut cells = clean_row(row, &mut random);
        if row % 1000 == 999 {
            let faults =
                [(0, id(row - 1)), (1, String::new()), (6, "0".into()), (8, "eur".into()), (10, "desk".into())];
            let (column, value) = random.choice(faults).unwrap();
            (cells[column], repeated_ids) = (value, repeated_ids + u64::from(column == 0));
        }
        for (column, cell) in cells.iter_mut().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            match style {
                Style::Quoted if !NUMBERS.contains(&column) && !cell.starts_with('"') => *cell = format!("\"{cell}\""),
                Style::Continental if column == AMOUNT => *cell = cell.replace('.', ","),
                _ => {}
            }
        }
        writeln!(out, "{}", cells.join(delimiter)).unwrap();
    }
    out.into_inner().unwrap().sync_all().unwrap();
    // Both copies of an id fail.
    rows / 1000 + repeated_ids
}

/// Multiplying by an odd number scatters the ids and repeats none.
fn id(row: u64) -> String {
    format!("PAY/{:012x}", row.wrapping_mul(0x5DEE_CE66_D1CE_4E5B) % (1 << 48))
}

fn clean_row(row: u64, random: &mut fastrand::Rng) -> [String; 12] {
    let day = format!("2026-{:02}-{:02}", random.u8(1..=12), random.u8(1..=28));
    let mut one_of = |choices: &[&str]| (*random.choice(choices).unwrap()).to_owned();
    let (direction, currency) = (one_of(&["IN", "OUT"]), one_of(&["EUR", "USD", "GBP", "CHF", "SEK"]));
    let (channel, team) = (one_of(&["SEPA", "SWIFT", "CARD", "CHAPS"]), one_of(&["treasury", "retail", "fx"]));
    let remark = one_of(&["", "", "", "", "", "", "", "", "Gebühr für März", "\"refund, see \"\"claim\"\" file\""]);
    [
        id(row),
        format!("BANK{:08}", random.u32(..5000) * 7919),
        random.u32(100_000..1_000_000).to_string(),
        format!(
            "{day}T{:02}:{:02}:{:02}.{:06}",
            random.u8(..24),
            random.u8(..60),
            random.u8(..60),
            random.u32(..1_000_000)
        ),
        day,
        direction,
        random.u32(1..5000).to_string(),
        format!("{}.{:02}", random.u32(1..20_000), random.u8(..100)),
        currency,
        channel,
        format!("desk{}.payments@{team}.bank.example", random.u8(..130)),
        remark,
    ]
}
