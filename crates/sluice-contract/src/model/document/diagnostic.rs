//! Problems found in a contract, each with its position.

use std::cell::RefCell;
use std::fmt;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A position in a contract's text. Lines and columns count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DiagnosticLevel {
    Error,
    Warning,
}

/// One problem in a contract.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Diagnostic {
    pub severity: DiagnosticLevel,
    /// The keys and list positions (from 0) that lead to the problem.
    #[schema(example = "steps[1].col_vals_gt.na_pas")]
    pub path: String,
    #[schema(example = 7)]
    pub line: usize,
    #[schema(example = 47)]
    pub column: usize,
    #[schema(example = "`col_vals_gt` has no argument `na_pas`")]
    pub message: String,
    #[schema(example = "did you mean `na_pass`?")]
    pub suggestion: Option<String>,
}

impl Diagnostic {
    pub fn error(path: &str, at: Position, message: impl Into<String>) -> Self {
        Self {
            severity: DiagnosticLevel::Error,
            path: path.to_owned(),
            line: at.line,
            column: at.column,
            message: message.into(),
            suggestion: None,
        }
    }

    pub fn warning(path: &str, at: Position, message: impl Into<String>) -> Self {
        Self { severity: DiagnosticLevel::Warning, ..Self::error(path, at, message) }
    }

    #[must_use]
    pub fn suggest(self, suggestion: impl Into<String>) -> Self {
        Self { suggestion: Some(suggestion.into()), ..self }
    }

    /// Suggests the nearest of `known`, or lists them when they are few and none is near.
    #[must_use]
    pub fn suggest_among(self, written: &str, known: &[&str]) -> Self {
        const LISTED: usize = 24;
        match closest(written, known.iter().copied()) {
            Some(near) => self.suggest(format!("did you mean `{near}`?")),
            None if (1..=LISTED).contains(&known.len()) => self.suggest(format!("use one of: {}", known.join(", "))),
            None => self,
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == DiagnosticLevel::Error
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}: {}", self.line, self.column, self.message)?;
        self.suggestion.iter().try_for_each(|suggestion| write!(f, " ({suggestion})"))
    }
}

/// Collects problems, so that reading can go on after the first.
#[derive(Debug, Default)]
pub struct Diagnostics {
    found: RefCell<IndexSet<Diagnostic>>,
    /// Whether errors are tolerated. A stored contract is read to its end whatever errors it has.
    is_lenient: bool,
    pub usage: super::key_usage::KeyUsage,
}

impl Diagnostics {
    pub fn lenient() -> Self {
        Self { is_lenient: true, ..Self::default() }
    }

    /// An empty collection that treats errors as this one does.
    pub fn sibling(&self) -> Self {
        Self { is_lenient: self.is_lenient, ..Self::default() }
    }

    pub fn add(&self, diagnostic: Diagnostic) {
        self.found.borrow_mut().insert(diagnostic);
    }

    /// Whether an error reported so far means that the contract will be rejected.
    pub fn has_errors(&self) -> bool {
        !self.is_lenient && self.found.borrow().iter().any(Diagnostic::is_error)
    }

    /// Returns the diagnostics sorted by their position in the text.
    pub fn into_sorted(self) -> Vec<Diagnostic> {
        let mut all: Vec<_> = self.found.into_inner().into_iter().collect();
        all.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
        all
    }
}

/// The candidate that `written` is most likely a misspelling of.
pub fn closest<'a>(written: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Edit distance is quadratic, and nobody mistypes a name this long.
    const LONGEST: usize = 100;
    let fold = |text: &str| text.trim().to_lowercase().replace(['-', ' '], "_");
    let written = fold(written);
    let distance_to = |candidate: &'a str| {
        let folded = fold(candidate);
        let allowed = match folded.len().min(written.len()) {
            0..=2 => 0,
            3..=5 => 1,
            6..=13 => 2,
            _ => 3,
        };
        if written.len() > LONGEST || folded.len().abs_diff(written.len()) > allowed {
            return None;
        }
        let distance = strsim::osa_distance(&written, &folded);
        (distance <= allowed).then_some((distance, candidate))
    };
    let nearest = candidates.into_iter().filter_map(distance_to).min_by_key(|(distance, _)| *distance);
    nearest.map(|(_, candidate)| candidate)
}
