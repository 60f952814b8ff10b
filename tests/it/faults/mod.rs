//! Fault tolerance: crashes, outages, full disks and malformed input.

mod crashes;
mod fuzz;
mod outages;
mod schemathesis;
mod uploads;

#[expect(clippy::explicit_write, reason = "the harness captures `eprintln!`")]
fn print_uncaptured(figures: &str) {
    use std::io::Write;
    writeln!(std::io::stderr(), "{figures}").unwrap();
}

/// Returns a failing batch that is too large to be stored in the database or validated without the queue.
fn large_batch() -> String {
    (0..300).fold(crate::support::server::BAD.to_owned(), |batch, row| format!("{batch}{row:01000},1\n"))
}
