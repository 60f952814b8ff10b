//! A Delta table beside the same Parquet files in a plain folder.

use crate::feed::Feed;
use crate::files::{measure, measure_with};
use crate::support::delta::DeltaTable;

const PARTITIONS: u64 = 1000;
/// The feed's columns, with Delta's names for their types.
const COLUMNS: [(&str, &str); 12] = [
    ("payment_id", "string"),
    ("counterparty", "string"),
    ("account", "long"),
    ("booked_at", "timestamp_ntz"),
    ("value_date", "date"),
    ("direction", "string"),
    ("units", "long"),
    ("amount", "double"),
    ("currency", "string"),
    ("channel", "string"),
    ("contact", "string"),
    ("remark", "string"),
];

pub fn run(feed: &Feed) {
    let workdir = &feed.workdir;
    let link = |original: &str, name: &str| {
        std::fs::create_dir_all(workdir.path(name).parent().unwrap()).unwrap();
        std::fs::hard_link(workdir.path(original), workdir.path(name)).unwrap();
    };
    let (parquet, mut table) =
        (feed.file_in_format("parquet"), DeltaTable::with_columns(workdir.path("table"), &COLUMNS, &[]));
    ["folder", "table"].iter().for_each(|folder| link(&parquet, &format!("{folder}/feed.parquet")));
    table.commit([table.add("feed.parquet", 0)]);
    for (title, batch) in [("one Parquet file in a folder", "folder"), ("the same as a Delta table", "table")] {
        measure(title, workdir, ["contract.yaml", batch], (feed.rows, feed.invalid));
    }

    // Every partition has the same rows, so their ids cannot be checked for uniqueness.
    let day = Feed::write(feed.rows / PARTITIONS);
    let contract = std::fs::read_to_string(workdir.path("contract.yaml")).unwrap();
    let lines = contract.lines().filter(|line| !line.contains("rows_distinct")).map(|line| format!("{line}\n"));
    workdir.write("days.yaml", lines.collect::<String>().replace("schema:\n", "schema:\n  day: Int32\n"));
    std::fs::copy(day.workdir.path(&day.file_in_format("parquet")), workdir.path("day.parquet")).unwrap();
    let invalid = workdir.run("validate days.yaml day.parquet --json").json()["rows"]["invalid"].as_u64().unwrap();
    let columns = [&[("day", "integer")], &COLUMNS[..]].concat();
    let mut table = DeltaTable::with_columns(workdir.path("table-of-days"), &columns, &["day"]);
    let names: Vec<_> = (0..PARTITIONS).map(|day| format!("day={day}/0.parquet")).collect();
    for folder in ["folder-of-days", "table-of-days"] {
        names.iter().for_each(|name| link("day.parquet", &format!("{folder}/{name}")));
    }
    table.commit(names.iter().zip(0..).map(|(name, day)| table.add(name, day)).collect::<Vec<_>>());
    for (kind, batch) in [("folder", "folder-of-days"), ("table", "table-of-days")] {
        let (files, all) = (["days.yaml", batch], (day.rows * PARTITIONS, invalid * PARTITIONS));
        measure(&format!("a {kind} of 1,000 partitions"), workdir, files, all);
        measure_with(&["--where", "day = 500"], "one of them", workdir, files, (day.rows, invalid));
    }
}
