//! Which rules were loosened or tightened, in words.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;

use super::allowance::{Allowance, Likeness, Terms};
use super::change::{Changes, Impact};
use super::promise::{Claim, Topic};
use super::proof::{Rules, Stated};
use crate::model::{CellTest, Check, Dataset, Rule};

/// `gone` are the columns that were removed, which takes their rules with them.
pub fn compare(old: &Dataset, new: &Dataset, gone: &HashSet<&str>, is_lenient: bool, changes: &mut Changes) {
    let terms = |dataset: &Dataset| Terms { thresholds: dataset.thresholds, is_lenient };
    let [earlier, later] = [old, new].map(|dataset| Allowance::of_thresholds(terms(dataset)));
    let (is_looser, is_tighter) =
        (!later.covers(earlier, Likeness::SameUnits), !earlier.covers(later, Likeness::SameUnits));
    let [was, is] = [old, new].map(|dataset| dataset.thresholds.to_string());
    changes.value(
        "the contract's thresholds",
        Some(&was),
        Some(&is),
        [Impact::of(is_looser, is_tighter).unwrap_or(Impact::Words); 3],
    );

    let (before, after) = (Rules::of(old, terms(old)), Rules::of(new, terms(new)));
    match (before.allow_no_rows(), after.allow_no_rows()) {
        (false, true) => _ = changes.add(Impact::Lost, "a batch with no rows", "can now pass"),
        (true, false) => _ = changes.add(Impact::Tightened, "a batch with no rows", "now fails"),
        _ => {}
    }
    // What follows from the contract's thresholds has been told once, and is not told again for each rule.
    let unkept = |of: &Dataset, by: &Rules, is_told: bool, other: &Dataset| -> Vec<bool> {
        let under = |terms| Rules::of(of, terms).stated.iter().map(|wanted| !by.keep(wanted)).collect::<Vec<_>>();
        let mut unkept = under(terms(of));
        if is_told {
            unkept.iter_mut().zip(under(terms(other))).for_each(|(is_unkept, even_so)| *is_unkept &= even_so);
        }
        unkept
    };
    let (lost, gained) = (unkept(old, &after, is_looser, new), unkept(new, &before, is_tighter, old));

    for (earlier, later) in pairs(&before.stated, &after.stated) {
        let impact = Impact::of(earlier.is_some_and(|place| lost[place]), later.is_some_and(|place| gained[place]));
        let [earlier, later] =
            [(earlier, &before), (later, &after)].map(|(place, rules)| place.map(|place| rules.stated[place].check));
        match (impact, earlier, later) {
            (_, Some(check), None) if check.named_columns().iter().any(|name| gone.contains(name)) => {}
            (Some(impact), ..) => tell(impact, earlier, later, changes),
            (None, Some(earlier), Some(later)) => labels(earlier, later, changes),
            _ => {}
        }
    }
}

/// Matches the checks of two versions: by id, then by equal words, and then by what they are about.
fn pairs(before: &[Stated], after: &[Stated]) -> Vec<(Option<usize>, Option<usize>)> {
    let about = |stated: &Stated| match stated.promises.first() {
        Some((topic @ Topic::Values(_), Claim::Passes { test, .. })) => match test {
            CellTest::Compare(comparison, _) => format!("{topic:?} {}", &comparison.sign()[..1]),
            other => format!("{topic:?} {:?}", discriminant(other)),
        },
        Some((topic, _)) if !matches!(topic, Topic::Other(_)) => format!("{topic:?}"),
        _ => format!("{} {:?}", stated.check.method, stated.check.named_columns()),
    };
    let keys: [&dyn Fn(&Stated) -> String; 4] = [
        &|stated| stated.check.id.clone(),
        &|stated| stated.check.description(),
        &|stated| format!("{} {:?}", stated.check.method, stated.check.named_columns()),
        &about,
    ];
    let (mut partners, mut free) =
        (vec![None; before.len()], (0..after.len()).collect::<std::collections::BTreeSet<_>>());
    for key in keys {
        let mut waiting = HashMap::<_, Vec<_>>::new();
        free.iter().rev().for_each(|place| waiting.entry(key(&after[*place])).or_default().push(*place));
        for (partner, stated) in partners.iter_mut().zip(before).filter(|(partner, _)| partner.is_none()) {
            *partner = waiting.get_mut(&key(stated)).and_then(Vec::pop).inspect(|place| _ = free.remove(place));
        }
    }
    let earlier = partners.into_iter().enumerate().map(|(place, partner)| (Some(place), partner));
    earlier.chain(free.into_iter().map(|place| (None, Some(place)))).collect()
}

/// The rule with all that bears on its weight.
fn in_words(check: &Check) -> String {
    let rule = match &check.rule {
        Rule::Unrunnable { .. } => check.id.clone(),
        _ => Check { wording: None, ..check.clone() }.description(),
    };
    let terms = [
        matches!(
            check.rule,
            Rule::Conditions { nulls_pass: true, .. } | Rule::Order(crate::model::OrderRule { nulls_pass: true, .. })
        )
        .then(|| "nulls pass".to_owned()),
        check.segment_by.as_ref().map(|column| format!("for each {column}")),
        check.severity.map(|level| format!("severity {level}")),
        check.thresholds.map(|own| format!("thresholds {own}")),
    ];
    let terms: Vec<_> = terms.into_iter().flatten().collect();
    if terms.is_empty() { rule } else { format!("{rule} ({})", terms.join(", ")) }
}

fn tell(impact: Impact, earlier: Option<&Check>, later: Option<&Check>, changes: &mut Changes) {
    let (before, after) = (earlier.map(in_words), later.map(in_words));
    let Some(check) = later.or(earlier) else { return };
    let predicate = match (&before, &after) {
        (Some(before), Some(after)) => {
            let (verb, detail) = (
                match impact {
                    Impact::Lost => "is loosened",
                    Impact::Tightened => "is tightened",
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
    changes.add(impact, subject, &predicate).between(before.as_deref(), after.as_deref());
}

/// What the two descriptions may not show.
fn detail(earlier: &Rule, later: &Rule) -> Option<String> {
    const SHOWN: usize = 20;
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
        let more = if codes.len() > SHOWN { " and more" } else { "" };
        (!codes.is_empty()).then(|| format!("{verb} {}{more}", codes[..codes.len().min(SHOWN)].join(", ")))
    };
    let parts: Vec<_> = [listed("it now allows", after, before), listed("it no longer allows", before, after)]
        .into_iter()
        .flatten()
        .collect();
    (!parts.is_empty()).then(|| format!(": {}", parts.join(", and ")))
}

fn labels(earlier: &Check, later: &Check, changes: &mut Changes) {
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
        changes.value(subject(what), label(earlier).as_deref(), label(later).as_deref(), [Impact::Words; 3]);
    }
}
