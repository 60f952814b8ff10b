//! A contract's problems in the form that editors and compilers use.

use anstyle::{AnsiColor, Style};
use sluice_contract::model::Diagnostic;
use sluice_contract::report::text::printable;

/// Formats errors and warnings together, in the order of their positions in the file.
pub fn text(file: &str, errors: &[Diagnostic], warnings: &[Diagnostic]) -> String {
    let mut all: Vec<_> = errors.iter().chain(warnings).collect();
    all.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
    all.into_iter().map(|diagnostic| diagnostic_text(&printable(file), diagnostic)).collect()
}

fn diagnostic_text(file: &str, diagnostic: &Diagnostic) -> String {
    let (colour, word) = if diagnostic.is_error() { (AnsiColor::Red, "error") } else { (AnsiColor::Yellow, "warning") };
    let (style, dim) = (colour.on_default().bold(), Style::new().dimmed());
    let Diagnostic { line, column, .. } = diagnostic;
    let mut text = format!("{file}:{line}:{column}: {style}{word}{style:#}: {}", printable(&diagnostic.message));
    if !diagnostic.path.is_empty() {
        text += &format!(" {dim}[{}]{dim:#}", printable(&diagnostic.path));
    }
    if let Some(suggestion) = &diagnostic.suggestion {
        text += &format!("\n    help: {}", printable(suggestion));
    }
    text + "\n"
}
