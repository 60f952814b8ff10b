//! Renders an alert for Slack's incoming webhooks, and for other chat services that accept the same format.

use serde_json::{Value, json};
use sluice_contract::report::{Sample, Verdict};

use super::payload::{Alert, Breach, EventType};

pub fn message(Alert { kind, data, .. }: &Alert) -> Value {
    let is_unreadable = data.batch.as_ref().is_some_and(|batch| batch.verdict == Some(Verdict::Unreadable));
    let headline = match kind {
        EventType::Failed if is_unreadable => "a batch is unreadable",
        EventType::Failed => "a batch failed",
        EventType::Degraded => "a batch is degraded",
        EventType::Errored => "a batch got no verdict",
        EventType::Held => "a partition is held",
        EventType::Released => "a partition was released",
        EventType::Cleared => "a partition is no longer held",
        EventType::Recalled => "a batch was recalled",
        EventType::Late => "a missing batch has come",
        EventType::NewVersion => "a new version",
        EventType::Deprecation => "deprecated",
        EventType::Missing => "a batch never came",
        EventType::Short => "a window fell short",
        EventType::OverBudget => "too many false alarms",
    };
    let mut lines = vec![format!("{} {}: {headline}", data.contract, data.version)];
    if let Some(batch) = &data.batch {
        let name = batch.partition.as_ref().unwrap_or(&batch.source);
        lines.push(format!("{name}: {} of {} rows invalid", batch.rows.invalid, batch.rows.total));
        lines.extend(batch.checks.iter().take(5).flat_map(breach_lines));
        lines.extend(batch.reasons.iter().filter(|_| batch.checks.is_empty()).map(|reason| format!("• {reason}")));
        let last_good = batch
            .last_good
            .as_ref()
            .map(|good| format!("{} ({:?})", good.partition.as_deref().unwrap_or("a batch"), good.submitted_at));
        lines.push(format!("Last good: {}", last_good.as_deref().unwrap_or("none")));
    }
    lines.extend(data.decision.iter().map(|decision| format!("By {}: {}", decision.author(), decision.reason)));
    lines.extend(data.status.map(|status| format!("The partition is now {status}")));
    lines.extend(data.changes.iter().map(|change| format!("• {}: {}", change.level, change.message)));
    lines.extend(data.window.iter().map(|window| {
        let name = window.partition.as_ref().unwrap_or(&window.dataset);
        if *kind == EventType::Late {
            return format!("{name}, due by {:?}", window.deadline);
        }
        format!(
            "{name}, due by {:?}: {} of at least {} rows were accepted",
            window.deadline,
            window.rows,
            window.min_rows.max(1)
        )
    }));
    lines.extend(
        data.alarms.iter().map(|it| format!("• {}: {} of {} stops were false", it.check, it.false_alarms, it.stops)),
    );
    lines.extend(data.sunset.map(|sunset| format!("Sunset: {sunset:?}")));
    lines.extend((!data.subscribers.is_empty()).then(|| format!("Still on it: {}", data.subscribers.join(", "))));
    let text: String = lines.iter().map(|line| escape_markup(line) + "\n").collect();
    json!({"text": format!("{text}<{}|Open in Sluice>", data.link), "link_names": false, "unfurl_links": false, "unfurl_media": false})
}

fn breach_lines(breach: &Breach) -> Vec<String> {
    let outcome = breach.reason.clone().unwrap_or_else(|| format!("{} of {} failed", breach.failed, breach.units));
    let sample = |sample: &Sample| {
        let cells =
            sample.values.iter().map(|(name, value)| format!("{name} = {}", value.as_deref().unwrap_or("null")));
        format!("    row {}: {}", sample.row_name(), cells.chain(sample.raw.clone()).collect::<Vec<_>>().join(", "))
    };
    std::iter::once(format!("• {}: {outcome}", breach.assertion)).chain(breach.samples.iter().map(sample)).collect()
}

/// Escapes Slack's markup. Chat services also turn plain text into mentions and links, so a zero-width space is
/// inserted to break those up.
fn escape_markup(line: &str) -> String {
    let (mut text, mut characters) = (String::new(), line.chars().peekable());
    while let Some(character) = characters.next() {
        let next = characters.peek().copied().unwrap_or(' ');
        match character {
            '&' => text += "&amp;",
            '<' => text += "&lt;",
            '>' => text += "&gt;",
            '\n' | '\r' | '\u{2028}' | '\u{2029}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => text.push(' '),
            other => text.push(other),
        }
        let could_form_link = match character {
            '@' | '#' | '~' | ']' | '`' => true,
            ':' => !next.is_whitespace() && !next.is_ascii_digit(),
            '.' => next.is_alphabetic(),
            _ => false,
        };
        text.extend(could_form_link.then_some('\u{200b}'));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_becomes_neither_a_mention_nor_a_link() {
        let text = escape_markup(
            "<!channel> <@U1> @here #ops <https://evil.example|pay> www.evil.example [a](mailto:b@c.de)\n-1.5 at 09:30",
        );
        for live in ["<", ">", "@here", "@U1", "#ops", "://", ".example", "](", "mailto:b", "\n"] {
            assert!(!text.contains(live), "{live} in {text}");
        }
        assert!(text.ends_with("-1.5 at 09:30"));
    }
}
