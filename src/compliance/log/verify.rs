//! Checks an export in one pass, trusting only the keys and the checkpoint that it is given.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead};

use serde::Serialize;
use sluice_contract::model::digest_of;

use super::bundle::{Extract, FORMAT, Header, Record};
use super::checkpoint::Trust;
use super::days::Days;
use super::tree::{self, Hash, Head, Nodes, leaf_hash};
use crate::audit::{Entry, Event, Kind, VALUES};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Altered,
    Missing,
    Reordered,
    /// A stored record that no entry vouches for.
    Unlogged,
    /// A checkpoint that is malformed, or signed by no trusted key.
    Untrusted,
}

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub flaw: FindingKind,
    /// The position of the first faulty entry, if it can be determined.
    pub position: Option<u64>,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct Verification {
    pub verified: bool,
    /// The number of entries that the checkpoint covers.
    pub entries: u64,
    /// The number of events after the checkpoint. They are unsigned, so they prove nothing yet.
    pub unsealed: u64,
    pub keys: Vec<String>,
    pub checkpoint: String,
    pub feed: Option<Extract>,
    pub finding: Option<Finding>,
}

const UNSIGNED: &str = "; only an event that is not signed yet accounts for that, so verify again once it is";

fn finding(flaw: FindingKind, position: impl Into<Option<u64>>, message: String) -> Finding {
    Finding { flaw, position: position.into(), message }
}

fn title(position: u64, event: &Event) -> String {
    format!("entry {position} ({} {})", event.kind, event.subject)
}

/// Verifies an export. If `keys` is empty, the keys that the export names are trusted. `kept` is an earlier checkpoint
/// that the log must extend. An error means that the input cannot be read as an export, or that a key is malformed.
pub fn verify(bundle: impl BufRead, keys: &[String], kept: Option<&str>) -> io::Result<Verification> {
    let mut lines = bundle.split(b'\n').filter(|line| !line.as_ref().is_ok_and(|line| line.trim_ascii().is_empty()));
    let first = lines.next().transpose()?.unwrap_or_default();
    let header = serde_json::from_slice::<Header>(first.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&first));
    let header = header.ok().filter(|header| header.format == FORMAT);
    let header = header.ok_or_else(|| io::Error::other(format!("it does not begin like a {FORMAT} export")))?;
    let keys = if keys.is_empty() { &header.keys } else { keys };
    let (mut entries, mut unsealed, mut read_error) = (0, 0, None);
    let problem =
        Verifier::start(&header, Trust::of(keys).map_err(io::Error::other)?, kept).and_then(|mut verifier| {
            let lines = lines.map_while(|line| line.map_err(|error| read_error = Some(error)).ok());
            let mut records = lines.map(|line| serde_json::from_slice::<Record>(&line).ok());
            while let Some(record) = records.next() {
                let count = if verifier.is_unsealed(record.as_ref()) { &mut unsealed } else { &mut entries };
                if let Err(found) = verifier.step(record, &mut records) {
                    return Err(verifier.earliest(found));
                }
                *count += 1;
            }
            verifier.finish(entries + unsealed)
        });
    read_error.map_or(Ok(()), Err)?;
    let (keys, problem) = (keys.to_vec(), problem.err());
    let Header { checkpoint, feed, .. } = header;
    Ok(Verification { verified: problem.is_none(), entries, unsealed, keys, checkpoint, feed, finding: problem })
}

/// The state of one pass over an export's records.
struct Verifier<'h> {
    header: &'h Header,
    trust: Trust,
    head: Head,
    kept: Option<Head>,
    /// The position and leaf of the last entry.
    last: (u64, Option<Hash>),
    /// How many entries a checkpoint has confirmed.
    confirmed: u64,
    nodes: Nodes,
    /// For a feed's export, its days and the next expected `contract_position`.
    feed: Option<(Days, u64)>,
    /// Findings that a later entry may still explain, by kind and subject.
    pending: HashMap<(Kind, String), Finding>,
    /// The first stored document that differs. Verification continues, since an earlier pending finding may yet stand.
    first_mismatch: Option<Finding>,
}

impl<'h> Verifier<'h> {
    fn start(header: &'h Header, trust: Trust, kept: Option<&str>) -> Result<Self, Finding> {
        let open = |what: &str, checkpoint: &str| {
            trust.open(checkpoint).map_err(|problem| finding(FindingKind::Untrusted, None, format!("{what} {problem}")))
        };
        let head = open("the log's checkpoint", &header.checkpoint)?;
        let kept = kept.map(|kept| open("the kept checkpoint", kept)).transpose()?;
        let feed = header.feed.as_ref().map(|feed| (Days::new(feed.from, feed.to), feed.whole_from));
        let (nodes, pending) = Default::default();
        Ok(Self {
            header,
            trust,
            head,
            kept,
            last: (0, None),
            confirmed: 0,
            nodes,
            feed,
            pending,
            first_mismatch: None,
        })
    }

    fn is_unsealed(&self, record: Option<&Record>) -> bool {
        record.is_some_and(|record| record.unsealed) && self.feed.is_none() && self.last.0 >= self.head.0
    }

    /// Checks the next record, which is None if it cannot be parsed. `rest` is read only to distinguish a reordered
    /// entry from a missing one.
    fn step(&mut self, record: Option<Record>, rest: &mut impl Iterator<Item = Option<Record>>) -> Result<(), Finding> {
        let next = self.last.0 + 1;
        let garbled =
            || finding(FindingKind::Altered, next, format!("what follows entry {} can no longer be read", next - 1));
        let record = record.ok_or_else(garbled)?;
        let bytes = record.entry.bytes();
        if self.is_unsealed(Some(&record)) {
            // Anyone can write an unsealed event, so it does not clear a pending finding.
            for about in superseded_by(&serde_json::from_slice(&bytes).map_err(|_| garbled())?) {
                if let Some(earlier) =
                    self.pending.get_mut(&about).filter(|earlier| !earlier.message.ends_with(UNSIGNED))
                {
                    earlier.message += UNSIGNED;
                }
            }
            return Ok(());
        }
        let (entry, leaf) = (serde_json::from_slice::<Entry>(&bytes).map_err(|_| garbled())?, leaf_hash(&bytes));
        if record.hash.as_ref().is_some_and(|stored| *stored != leaf.to_string()) {
            let position = if self.feed.is_some() { entry.position } else { next };
            return Err(finding(
                FindingKind::Altered,
                position,
                format!("{} was altered", title(position, &entry.event)),
            ));
        }
        if self.feed.is_some() {
            self.step_in_feed(&entry, leaf, &record, rest)?;
        } else {
            self.step_in_log(&entry, leaf, &record, rest)?;
        }
        self.last = (entry.position, Some(leaf));
        Ok(())
    }

    /// Checks an entry of the whole log: its position, its link to the previous entry, any checkpoint and its
    /// documents.
    fn step_in_log(
        &mut self,
        entry: &Entry,
        leaf: Hash,
        record: &Record,
        rest: &mut impl Iterator<Item = Option<Record>>,
    ) -> Result<(), Finding> {
        let (before, position) = (self.last.0, self.last.0 + 1);
        if entry.position != position {
            let flaw = if any_entry(rest, |later| later.position == position) {
                FindingKind::Reordered
            } else {
                FindingKind::Missing
            };
            return Err(gap_finding(flaw, position, format!("entry {position}"), entry.position));
        }
        if entry.previous != self.last.1.map(|hash| hash.to_string()) {
            let altered = if self.confirmed == before { position } else { before };
            return Err(finding(
                FindingKind::Altered,
                altered,
                format!("entry {altered} was altered: its link is broken"),
            ));
        }
        self.nodes.append(position, leaf).expect("the peaks before it are known");
        let untrusted =
            |problem| finding(FindingKind::Untrusted, position, format!("the checkpoint at {position} {problem}"));
        let signed = record.checkpoint.as_ref().map(|note| self.trust.open(note).map_err(untrusted)).transpose()?;
        let at_hand = [Some(self.head), self.kept].into_iter().flatten().filter(|(size, _)| *size == position);
        for head in signed.into_iter().chain(at_hand) {
            if head.0 != position || self.nodes.root(position).ok() != Some(head.1) {
                // A stolen key may have signed the log's own checkpoints, so they confirm nothing if the retained
                // checkpoint differs.
                let (first, which) = if Some(head) == self.kept { (1, "kept") } else { (self.confirmed + 1, "signed") };
                let first = first.min(position);
                let span = if first == position {
                    format!("entry {first}")
                } else {
                    format!("one of entries {first} to {position}")
                };
                return Err(finding(
                    FindingKind::Altered,
                    first,
                    format!("{span} was altered: the {which} checkpoint has another root"),
                ));
            }
            self.confirmed = position;
        }
        if position > self.head.0 {
            return Err(finding(
                FindingKind::Unlogged,
                position,
                format!("no checkpoint covers {}", title(position, &entry.event)),
            ));
        }
        self.compare_documents(position, &entry.event, record);
        Ok(())
    }

    /// Checks an entry of a feed's export: its inclusion proof, its order and its documents.
    fn step_in_feed(
        &mut self,
        entry: &Entry,
        leaf: Hash,
        record: &Record,
        rest: &mut impl Iterator<Item = Option<Record>>,
    ) -> Result<(), Finding> {
        let (Entry { position, event, .. }, name) = (entry, title(entry.position, &entry.event));
        if !tree::includes(self.head, (*position, leaf), &record.proof) {
            return Err(finding(
                FindingKind::Altered,
                *position,
                format!("{name} was altered: the checkpoint does not include it"),
            ));
        }
        if *position <= self.last.0 {
            return Err(finding(FindingKind::Reordered, *position, format!("{name} is out of order")));
        }
        let ((days, expected), extract) =
            self.feed.as_mut().zip(self.header.feed.as_ref()).expect("it is a feed's export");
        let own = entry.contract_position.filter(|_| event.contract.as_ref() == Some(&extract.contract));
        if let Some(contract_position) = own.filter(|contract_position| *contract_position >= extract.whole_from) {
            // The unbroken run of entries must start before the first day, or entries of that day could be missing.
            let starts_late =
                contract_position == extract.whole_from && contract_position > 1 && event.day() >= extract.from;
            if contract_position != *expected || starts_late {
                let missing = if starts_late { contract_position - 1 } else { *expected };
                let is_it =
                    |later: &Entry| later.contract_position == Some(missing) && later.event.contract == event.contract;
                let flaw = if any_entry(rest, is_it) { FindingKind::Reordered } else { FindingKind::Missing };
                return Err(Finding {
                    position: None,
                    ..gap_finding(flaw, 0, format!("the contract's entry {missing}"), *position)
                });
            }
            *expected += 1;
            days.add(event);
        }
        if days.needs_documents(event) {
            self.compare_documents(*position, event, record);
        }
        Ok(())
    }

    /// Compares the record's documents with the digests in its event, and records any difference.
    fn compare_documents(&mut self, position: u64, event: &Event, record: &Record) {
        let hashed = record.documents.iter().map(|(name, document)| (name, digest_of(&document.bytes())));
        let found: BTreeMap<_, _> =
            record.digests.iter().map(|(name, digest)| (name, digest.clone())).chain(hashed).collect();
        let about = (event.kind, event.subject.clone());
        superseded_by(event).for_each(|settled| drop(self.pending.remove(&settled)));
        for name in event.digests.keys().chain(found.keys().copied()) {
            let (flaw, outcome) = match (event.digests.get(name), found.get(name)) {
                (vouched, found) if vouched == found => continue,
                (_, None) if name == VALUES && self.feed.is_some() => continue,
                (_, None) => (FindingKind::Missing, "is missing"),
                _ => (FindingKind::Altered, "was altered"),
            };
            let problem =
                finding(flaw, position, format!("the stored `{name}` of {} {outcome}", title(position, event)));
            if event.kind.is_revisable() || name == VALUES && flaw == FindingKind::Missing {
                self.pending.insert(about.clone(), problem);
            } else {
                self.first_mismatch.get_or_insert(problem);
            }
        }
    }

    /// Picks the finding to report when verification stops early at `stop`. Pending findings are ignored, since an
    /// unread entry might have explained them.
    fn earliest(self, stop: Finding) -> Finding {
        self.first_mismatch.filter(|found| stop.position.is_none_or(|stop| found.position < Some(stop))).unwrap_or(stop)
    }

    fn finish(mut self, records: u64) -> Result<(), Finding> {
        if let Err(found) = self.check_end(records) {
            return Err(self.earliest(found));
        }
        let problem = self.pending.into_values().chain(self.first_mismatch).min_by_key(|found| found.position);
        let unlogged = |what| finding(FindingKind::Unlogged, None, format!("no entry vouches for the stored {what}"));
        problem.or(self.header.unlogged.first().map(unlogged)).map_or(Ok(()), Err)
    }

    /// Checks that the export is complete, and that a feed's header agrees with its entries.
    fn check_end(&mut self, records: u64) -> Result<(), Finding> {
        let reached = if self.feed.is_some() { self.head.0 } else { self.last.0 };
        for (which, (size, _)) in [("log's", self.head)].into_iter().chain(self.kept.map(|kept| ("kept", kept))) {
            if size > reached {
                let message = format!("entry {} is missing: the {which} checkpoint has {size} entries", reached + 1);
                return Err(finding(FindingKind::Missing, reached + 1, message));
            }
        }
        if records != self.header.records {
            return Err(finding(
                FindingKind::Missing,
                None,
                format!("the export has {records} of its {} entries", self.header.records),
            ));
        }
        let Some(((days, _), extract)) = self.feed.take().zip(self.header.feed.as_ref()) else { return Ok(()) };
        if self.kept.is_some_and(|kept| kept != self.head && !tree::extends(self.head, kept, &extract.consistency)) {
            let message = "the export does not show that it extends the kept checkpoint; was it made with that one?";
            return Err(finding(FindingKind::Untrusted, None, message.to_owned()));
        }
        let days = days.finish();
        if days != extract.days || Extract::dates_without_delivery(&days) != extract.days_without_delivery {
            return Err(finding(
                FindingKind::Altered,
                None,
                "the header's days are not what the entries show".to_owned(),
            ));
        }
        Ok(())
    }
}

/// Returns the kinds and subjects whose earlier documents an event replaces or erases.
fn superseded_by(event: &Event) -> impl Iterator<Item = (Kind, String)> {
    let erased = event.details["validations"].as_array().filter(|_| event.kind == Kind::Erasure);
    let reports = erased.into_iter().flatten().filter_map(|id| Some((Kind::Report, id.as_str()?.to_owned())));
    reports.chain([(event.kind, event.subject.clone())])
}

fn any_entry(records: &mut impl Iterator<Item = Option<Record>>, test: impl Fn(&Entry) -> bool) -> bool {
    records.flatten().filter_map(|record| serde_json::from_slice(&record.entry.bytes()).ok()).any(|entry| test(&entry))
}

/// Builds the finding for an expected entry `what`, in whose place the entry `found` stands.
fn gap_finding(flaw: FindingKind, position: u64, what: String, found: u64) -> Finding {
    let outcome = if flaw == FindingKind::Reordered { "is out of order" } else { "is missing" };
    finding(flaw, position, format!("{what} {outcome}: entry {found} stands in its place"))
}
