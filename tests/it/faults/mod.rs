//! Fault tolerance: crashes, outages, full disks and malformed input.

mod crashes;
mod fuzz;
mod outages;
mod producers;
mod schemathesis;
mod soak;
mod uploads;

use crate::support::server::large_batch;

#[expect(clippy::explicit_write, reason = "the harness captures `eprintln!`")]
fn print_uncaptured(figures: &str) {
    use std::io::Write;
    writeln!(std::io::stderr(), "{figures}").unwrap();
}
