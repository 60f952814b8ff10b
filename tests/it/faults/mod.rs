//! Bad days: crashes, outages, full disks, and input that is made to hurt.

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

/// Too large to be kept in the database, or to be judged without the queue.
fn large_batch() -> String {
    (0..300).fold(crate::support::server::BAD.to_owned(), |batch, row| format!("{batch}{row:01000},1\n"))
}
