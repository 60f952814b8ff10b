//! Finds the rules that were loosened or tightened, and describes each change.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;

use super::allowance::{Allowance, FailurePolicy, Overlap};
use super::change::{Changes, Impact, Party};
use super::promise::{Claim, Topic};
use super::proof::{AnalysedCheck, RuleSet};
use crate::model::{CellTest, Check, Dataset, Rule};

/// Records the changes to a dataset's rules. A rule that disappears with one of the `removed` columns is not reported
/// separately.
pub fn compare(old: &Dataset, new: &Dataset, removed: &HashSet<&str>, is_lenient: bool, changes: &mut Changes) {
    let policy = |dataset: &Dataset| FailurePolicy { thresholds: dataset.thresholds, is_lenient };
    let [earlier, later] = [old, new].map(|dataset| Allowance::of_thresholds(policy(dataset)));
    let (is_looser, is_tighter) =
        (!later.covers(earlier, Overlap::SameUnits), !earlier.covers(later, Overlap::SameUnits));
    let [was, is] = [old, new].map(|dataset| dataset.thresholds.to_string());
    changes.compare_value(
        "the contract's thresholds",
        Some(&was),
        Some(&is),
        [Impact::of(is_looser, is_tighter).unwrap_or(Impact::Cosmetic); 3],
    );

    let (before, after) = (RuleSet::of(old, policy(old)), RuleSet::of(new, policy(new)));
    match (before.allows_empty_batch(), after.allows_empty_batch()) {
        (false, true) => _ = changes.add(Impact::Loosened, "a batch with no rows", "can now pass"),
        (true, false) => _ = changes.add(Impact::Tightened, "a batch with no rows", "now fails"),
        _ => {}
    }
    // A change of the contract's thresholds was reported above, so its effect is not reported again for each rule.
    let unproved = |of: &Dataset, by: &RuleSet, is_reported: bool, other: &Dataset| -> Vec<bool> {
        let under =
            |policy| RuleSet::of(of, policy).analysed.iter().map(|wanted| !by.implies(wanted)).collect::<Vec<_>>();
        let mut unproved = under(policy(of));
        if is_reported {
            unproved.iter_mut().zip(under(policy(other))).for_each(|(is_unproved, even_so)| *is_unproved &= even_so);
        }
        unproved
    };
    let (loosened, tightened) = (unproved(old, &after, is_looser, new), unproved(new, &before, is_tighter, old));

    for (earlier, later) in match_checks(&before.analysed, &after.analysed) {
        let impact =
            Impact::of(earlier.is_some_and(|index| loosened[index]), later.is_some_and(|index| tightened[index]));
        let [earlier, later] =
            [(earlier, &before), (later, &after)].map(|(index, rules)| index.map(|index| &rules.analysed[index]));
        let impact = impact.map(|impact| (impact, for_consumers(impact, earlier, later)));
        let [earlier, later] = [earlier, later].map(|analysed| analysed.map(|analysed| analysed.check));
        match (impact, earlier, later) {
            (_, Some(check), None) if check.named_columns().iter().any(|name| removed.contains(name)) => {}
            (Some(impacts), ..) => report_change(impacts, earlier, later, changes),
            (None, Some(earlier), Some(later)) => compare_labels(earlier, later, changes),
            _ => {}
        }
    }
}

/// Lowers the impact of a change to a rule that consumers could not rely on.
fn for_consumers(impact: Impact, earlier: Option<&AnalysedCheck>, later: Option<&AnalysedCheck>) -> Impact {
    let only_warned = earlier.is_some_and(|earlier| earlier.allowance.only_warns());
    match impact {
        _ if earlier.zip(later).is_some_and(is_tuning) => Impact::Tuned,
        Impact::Loosened if only_warned => Impact::Tuned,
        Impact::Replaced if only_warned && later.is_some_and(|later| later.allowance.only_warns()) => Impact::Tuned,
        Impact::Replaced if only_warned => Impact::Tightened,
        other => other,
    }
}

/// Whether only the limits of a check against the history differ, and not what it covers or how much it matters.
fn is_tuning((earlier, later): (&AnalysedCheck, &AnalysedCheck)) -> bool {
    let is_same_rule = match (&earlier.check.rule, &later.check.rule) {
        (Rule::Change(one), Rule::Change(other)) => {
            one.memory() == other.memory()
                && one.max_change.is_some() <= other.max_change.is_some()
                && one.max_unchanged.is_some() <= other.max_unchanged.is_some()
        }
        (Rule::Feed(one), Rule::Feed(other)) => discriminant(one) == discriminant(other),
        _ => false,
    };
    let rows = |check: &Check| (check.when.as_ref().map(|when| when.text.clone()), check.segment_by.clone());
    is_same_rule
        && rows(earlier.check) == rows(later.check)
        && later.allowance.covers(earlier.allowance, Overlap::SameUnits)
}

/// Pairs the checks of two versions by id, then by description, then by method and columns, and last by topic. Each
/// pair holds an index into `before` and one into `after`.
fn match_checks(before: &[AnalysedCheck], after: &[AnalysedCheck]) -> Vec<(Option<usize>, Option<usize>)> {
    let about = |analysed: &AnalysedCheck| match analysed.promises.first() {
        Some((topic @ Topic::Values(_), Claim::Passes { test, .. })) => match test {
            CellTest::Compare(comparison, _) => format!("{topic:?} {}", &comparison.sign()[..1]),
            other => format!("{topic:?} {:?}", discriminant(other)),
        },
        Some((topic, _)) if !matches!(topic, Topic::Other(_)) => format!("{topic:?}"),
        _ if analysed.check.rule.as_like_history().is_some() => analysed.check.method.clone(),
        _ => format!("{} {:?}", analysed.check.method, analysed.check.named_columns()),
    };
    let keys: [&dyn Fn(&AnalysedCheck) -> String; 4] = [
        &|analysed| analysed.check.id.clone(),
        &|analysed| analysed.check.description(),
        &|analysed| format!("{} {:?}", analysed.check.method, analysed.check.named_columns()),
        &about,
    ];
    let (mut partners, mut free) =
        (vec![None; before.len()], (0..after.len()).collect::<std::collections::BTreeSet<_>>());
    for key in keys {
        let mut waiting = HashMap::<_, Vec<_>>::new();
        free.iter().rev().for_each(|index| waiting.entry(key(&after[*index])).or_default().push(*index));
        for (partner, analysed) in partners.iter_mut().zip(before).filter(|(partner, _)| partner.is_none()) {
            *partner = waiting.get_mut(&key(analysed)).and_then(Vec::pop).inspect(|index| _ = free.remove(index));
        }
    }
    let earlier = partners.into_iter().enumerate().map(|(index, partner)| (Some(index), partner));
    earlier.chain(free.into_iter().map(|index| (None, Some(index)))).collect()
}

/// Describes a check's rule, along with the settings that affect its outcome.
fn describe(check: &Check) -> String {
    let rule = match &check.rule {
        Rule::Unrunnable { .. } => check.id.clone(),
        _ => Check { wording: None, ..check.clone() }.description(),
    };
    let qualifiers = [
        matches!(
            check.rule,
            Rule::Conditions { nulls_pass: true, .. } | Rule::Order(crate::model::OrderRule { nulls_pass: true, .. })
        )
        .then(|| "nulls pass".to_owned()),
        check.segment_by.as_ref().map(|column| format!("for each {column}")),
        check.severity.map(|level| format!("severity {level}")),
        check.thresholds.map(|own| format!("thresholds {own}")),
    ];
    let qualifiers: Vec<_> = qualifiers.into_iter().flatten().collect();
    if qualifiers.is_empty() { rule } else { format!("{rule} ({})", qualifiers.join(", ")) }
}

/// `direction` says how the rule changed, and `impact` how much that matters.
fn report_change(
    (direction, impact): (Impact, Impact),
    earlier: Option<&Check>,
    later: Option<&Check>,
    changes: &mut Changes,
) {
    let (before, after) = (earlier.map(describe), later.map(describe));
    let Some(check) = later.or(earlier) else { return };
    let predicate = match (&before, &after) {
        (Some(before), Some(after)) => {
            let (verb, detail) = (
                match direction {
                    Impact::Loosened => "is loosened",
                    Impact::Tightened => "is tightened",
                    _ if impact == Impact::Tuned => "changes",
                    _ => "changes, in a way that cannot be proved harmless,",
                },
                earlier.and_then(|earlier| detail(&earlier.rule, &check.rule)).unwrap_or_default(),
            );
            format!("{verb} from `{before}` to `{after}`{detail}")
        }
        (Some(before), None) => format!("is removed: `{before}`"),
        (None, after) => format!("is new: `{}`", after.as_deref().unwrap_or_default()),
    };
    let subject = check.column().map_or_else(|| "the rule".to_owned(), |column| format!("the rule on {column}"));
    let change = changes.add(impact, subject, &predicate);
    change.set_values(before.as_deref(), after.as_deref());
    if impact == Impact::Tuned && direction != Impact::Loosened {
        change.affects.push(Party::Producers);
    }
}

/// Describes differences that the two descriptions may not show: the allowed values, and the handling of NaN.
fn detail(earlier: &Rule, later: &Rule) -> Option<String> {
    const MAX_SHOWN: usize = 20;
    let (Rule::Cell { test: one, nulls, .. }, Rule::Cell { test: other, nulls: now, .. }) = (earlier, later) else {
        return None;
    };
    let (CellTest::Member { set: before, inside: true }, CellTest::Member { set: after, inside: true }) =
        (&**one, &**other)
    else {
        return (nulls.null == now.null && nulls.nan != now.nan)
            .then(|| format!(": NaN now {}", if now.nan { "passes" } else { "fails" }));
    };
    let listed = |verb: &str, these: &[crate::model::Literal], not_those: &[crate::model::Literal]| {
        let known: HashSet<_> = not_those.iter().map(|member| &member.text).collect();
        let codes: Vec<_> =
            these.iter().filter(|member| !known.contains(&member.text)).map(ToString::to_string).collect();
        let more = if codes.len() > MAX_SHOWN { " and more" } else { "" };
        (!codes.is_empty()).then(|| format!("{verb} {}{more}", codes[..codes.len().min(MAX_SHOWN)].join(", ")))
    };
    let parts: Vec<_> = [listed("it now allows", after, before), listed("it no longer allows", before, after)]
        .into_iter()
        .flatten()
        .collect();
    (!parts.is_empty()).then(|| format!(": {}", parts.join(", and ")))
}

fn compare_labels(earlier: &Check, later: &Check, changes: &mut Changes) {
    let subject = |what: &str| format!("the {what} of `{}`", later.description());
    let tags = |check: &Check| {
        Some(check.tags.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")).filter(|tags| !tags.is_empty())
    };
    let dimension = |check: &Check| Some(check.dimension.clone()).filter(|_| earlier.method == later.method);
    type Label<'a> = &'a dyn Fn(&Check) -> Option<String>;
    let labels: [(&str, Label); 6] = [
        ("brief", &|check| check.brief.clone()),
        ("message", &|check| check.message.clone()),
        ("wording", &|check| check.wording.clone().filter(|_| earlier.method == later.method)),
        ("tags", &tags),
        ("dimension", &dimension),
        ("severity", &|check| check.severity.map(|level| level.to_string())),
    ];
    for (what, label) in labels {
        changes.compare_value(subject(what), label(earlier).as_deref(), label(later).as_deref(), [Impact::Cosmetic; 3]);
    }
}
