//! Contracts with SQL checks, on the feed of payments.

use crate::feed::{Feed, SCHEMA};
use crate::files::measure;

/// These conditions fail the same rows as the feed's own contract, except for the repeated ids.
const CONDITIONS: &str = r#"
steps:
  - col_vals_expr: {expr: "counterparty IS NOT NULL AND length(counterparty) = 12"}
  - col_vals_expr: {expr: "units > 0 AND units * 2 + account < 2000000"}
  - col_vals_expr: {expr: "units = 0 OR amount / units < 100000"}
  - col_vals_expr: {expr: "units = 0 OR account / units > 10"}
  - col_vals_expr: {expr: "abs(round(amount, 2) - amount) < 0.001"}
  - col_vals_expr: {expr: "account % 1000 BETWEEN 0 AND 999"}
  - col_vals_expr: {expr: "currency IN ('EUR', 'USD', 'GBP', 'CHF', 'SEK')"}
  - col_vals_expr: {expr: "contact LIKE '%@%.%' AND starts_with(payment_id, 'PAY/')"}
  - col_vals_expr: {expr: "upper(left(channel, 2)) <> 'XX'"}
  - col_vals_expr: {expr: "CASE WHEN direction = 'IN' THEN amount ELSE -amount END <> 0"}
  - col_vals_expr: {expr: "length(coalesce(remark, '')) < 100"}
  - col_vals_expr: {expr: "CAST(booked_at AS DATE) = value_date AND EXTRACT(year FROM value_date) = 2026"}
  - col_vals_expr: {expr: "booked_at < value_date + INTERVAL '2 days'", when: "channel <> 'CARD'"}
"#;

const AGGREGATES: &str = r#"
steps:
  - sql_query: {query: "SELECT sum(units * 2) FROM batch WHERE direction = 'IN'", columns_subset: [units, direction], gt: 0}
  - sql_query:
      query: SELECT count(*) FROM (SELECT 1 FROM batch GROUP BY counterparty HAVING avg(amount) > 20000) g
      columns_subset: [counterparty, amount]
      eq: 0
"#;

const ONE_GROUP_PER_ROW: &str = "
steps:
  - sql_query:
      query: SELECT count(*) FROM (SELECT 1 FROM batch GROUP BY payment_id HAVING count(*) > 2) g
      columns_subset: payment_id
      eq: 0
";

pub fn run(feed: &Feed) {
    // A repeated id is one fault, but makes two rows invalid.
    let faults = feed.rows / 1000;
    let repeated_ids = feed.invalid - faults;
    for (title, steps, invalid) in [
        ("13 SQL conditions", CONDITIONS, faults - repeated_ids),
        ("2 SQL aggregates", AGGREGATES, 0),
        ("a SQL group a row", ONE_GROUP_PER_ROW, 0),
    ] {
        feed.workdir.write("sql.yaml", format!("{SCHEMA}{steps}"));
        for format in ["csv", "parquet"] {
            let batch = feed.file_in_format(format);
            measure(&format!("{title}, {format}"), &feed.workdir, ["sql.yaml", &batch], (feed.rows, invalid));
        }
    }
}
