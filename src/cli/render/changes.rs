//! Diffs and replays as terminal text.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use sluice_contract::model::diff::{Change, Diff};
use sluice_contract::model::versions::version::Bump;
use sluice_contract::report::replay::{Replay, ReplayOutcome};
use sluice_contract::report::text::printable;

pub fn changes(changes: &[Change]) -> String {
    let line = |change: &Change| {
        let style = match change.level {
            Bump::Major => AnsiColor::Red.on_default().bold(),
            Bump::Minor => AnsiColor::Yellow.on_default(),
            Bump::Patch | Bump::None => Style::new().dimmed(),
        };
        format!("  {style}{}{style:#}  {}\n", change.level, printable(&change.message))
    };
    changes.iter().map(line).collect()
}

pub fn diff(diff: &Diff) -> String {
    let mut text = format!("bump: {}\n{}", diff.bump, changes(&diff.changes));
    if diff.bump == Bump::Major && !diff.consumers.is_empty() {
        let _ = writeln!(text, "consumers: {}", printable(&diff.consumers.join(", ")));
    }
    text + &diff
        .version_bump_error()
        .map(|version_bump_error| printable(&version_bump_error) + "\n")
        .unwrap_or_default()
}

pub fn replay(replay: &Replay) -> String {
    const SHOWN: usize = 50;
    let Replay { total, replayed, newly_failing, newly_passing, unavailable, state, .. } = replay;
    let mut text = format!(
        "{state}: {replayed} of {total} batches replayed, {newly_failing} newly failing, {newly_passing} newly passing, {unavailable} unavailable\n"
    );
    for counted in &replay.checks {
        let counts = [(counted.newly_failing, "newly failing"), (counted.newly_passing, "newly passing")];
        let counts: Vec<_> =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
        let _ = writeln!(text, "  {}: {}", printable(&counted.check.description), counts.join(", "));
    }
    for batch in replay.batches.iter().take(SHOWN) {
        let name = batch.partition.as_ref().unwrap_or(&batch.source);
        let reason = batch
            .reasons
            .first()
            .filter(|_| batch.outcome != ReplayOutcome::NewlyPassing)
            .map(|reason| format!(": {reason}"));
        let line = format!(
            "{:13}  {}  {name}{}",
            batch.outcome.to_string().replace('_', " "),
            batch.validation,
            reason.unwrap_or_default()
        );
        let _ = writeln!(text, "{}", printable(&line));
    }
    if newly_failing + newly_passing + unavailable > SHOWN as u64 {
        let _ = writeln!(text, "more are at /v1/replays/{}/batches", replay.request.id);
    }
    text
}
