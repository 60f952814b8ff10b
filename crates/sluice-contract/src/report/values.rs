//! The cell values of a report: its samples, its segments' values, metrics computed from cells, and unknown headings.
//!
//! They are stored separately, so that they can be erased or withheld while every count stays.

use serde::{Deserialize, Serialize};

use super::headings::Renaming;
use super::{CheckResult, Findings, MASK, Report, Sample, Segment, Status};
use crate::model::rules::stateful::LikeHistory;

/// The text that replaces the reason of a failed check whose metric is withheld.
pub const WITHHELD_FIGURE_REASON: &str = "its figure is beyond the limit";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CellValues {
    /// The samples of each check, and then of each read error.
    samples: Vec<Vec<Sample>>,
    /// The original fields of each redacted check, with the check's index.
    told: Vec<(usize, CheckValues)>,
    /// Each placeholder, with the heading that it stands for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    headings: Renaming,
    /// The messages of the `like_history` notices, each with the notice's index.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notices: Vec<(usize, String)>,
}

/// The fields of a check result that may reveal a cell value.
#[derive(Debug, Serialize, Deserialize)]
struct CheckValues {
    id: String,
    segment: Option<Segment>,
    brief: Option<String>,
    observed: Option<String>,
    reason: Option<String>,
}

impl CheckValues {
    /// Returns the fields as they would be if the check's columns were sensitive, or `None` if there is nothing to
    /// redact.
    fn redacted(check: &CheckResult, step: usize) -> Option<Self> {
        let CheckResult { id, segment, brief, observed, reason, .. } =
            (check.from_values || check.segment.is_some()).then(|| check.clone())?;
        let told = Self { id, segment, brief, observed, reason };
        Some(match &told.segment {
            Some(Segment { column, value: Some(value) }) if value != MASK => Self {
                id: format!("{}#{step}", told.id.strip_suffix(&format!("={value}")).unwrap_or(&check.method)),
                segment: Some(Segment { column: column.clone(), value: Some(MASK.to_owned()) }),
                brief: None,
                ..told
            },
            _ if check.from_values => {
                let reason =
                    if check.status == Status::Failed { Some(WITHHELD_FIGURE_REASON.to_owned()) } else { told.reason };
                Self { observed: None, reason, ..told }
            }
            _ => return None,
        })
    }

    fn swap_with(&mut self, check: &mut CheckResult) {
        std::mem::swap(&mut self.id, &mut check.id);
        std::mem::swap(&mut self.segment, &mut check.segment);
        std::mem::swap(&mut self.brief, &mut check.brief);
        std::mem::swap(&mut self.observed, &mut check.observed);
        std::mem::swap(&mut self.reason, &mut check.reason);
    }
}

impl CellValues {
    pub fn is_empty(&self) -> bool {
        self.told.is_empty()
            && self.notices.is_empty()
            && self.headings.is_empty()
            && self.samples.iter().all(Vec::is_empty)
    }

    /// Returns every text that may contain a cell value.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let of_samples = self.samples.iter().flatten().flat_map(|sample| sample.values.values().chain([&sample.raw]));
        let of_checks = self.told.iter().flat_map(|(_, told)| {
            [told.segment.as_ref().map_or(&None, |segment| &segment.value), &told.observed, &told.reason]
        });
        of_samples
            .chain(of_checks)
            .flatten()
            .chain(self.headings.iter().map(|(_, heading)| heading))
            .chain(self.notices.iter().map(|(_, message)| message))
            .map(String::as_str)
    }
}

impl Findings {
    /// Removes the cell values from the findings and returns them. [`Self::put_values`] restores them.
    pub fn take_values(&mut self) -> CellValues {
        let headings = self.hide_headings();
        let take = |(index, check): (usize, &mut CheckResult)| {
            let mut told = CheckValues::redacted(check, index + 1)?;
            told.swap_with(check);
            Some((index, told))
        };
        let told = self.checks.iter_mut().enumerate().filter_map(take).collect();
        let of_history = self.notices.iter_mut().enumerate().filter(|(_, notice)| notice.kind == LikeHistory::METHOD);
        let withheld = || "a figure is outside its usual range".to_owned();
        let notices =
            of_history.map(|(index, notice)| (index, std::mem::replace(&mut notice.message, withheld()))).collect();
        CellValues { told, headings, notices, samples: self.samples_mut().map(std::mem::take).collect() }
    }

    pub fn put_values(&mut self, CellValues { samples, told, headings, notices }: CellValues) {
        self.samples_mut().zip(samples).for_each(|(slot, samples)| *slot = samples);
        for (index, mut told) in told {
            self.checks.get_mut(index).into_iter().for_each(|check| told.swap_with(check));
        }
        for (index, message) in notices {
            self.notices.get_mut(index).into_iter().for_each(|notice| notice.message.clone_from(&message));
        }
        self.rename_columns(&headings);
    }

    /// Whether a sample or a segment shows the mask in place of a value.
    pub fn has_masked_values(&self) -> bool {
        let of_checks = self.checks.iter().flat_map(|check| &check.samples);
        let samples = of_checks.chain(self.read_errors.iter().flat_map(|errors| &errors.samples));
        let cells = samples.flat_map(|sample| sample.values.values().chain([&sample.raw]));
        let segments = self.checks.iter().filter_map(|check| Some(&check.segment.as_ref()?.value));
        cells.chain(segments).flatten().any(|value| value == MASK)
    }

    /// Masks the cell values. The samples keep their row numbers, which are not cell values.
    pub fn mask_values(&mut self) {
        let mut samples = self.take_values().samples;
        for sample in samples.iter_mut().flatten() {
            sample.values.values_mut().for_each(|value| *value = Some(MASK.to_owned()));
            sample.raw.iter_mut().for_each(|raw| *raw = MASK.to_owned());
        }
        self.put_values(CellValues { samples, ..CellValues::default() });
    }
}

impl Report {
    pub fn without_values(&self) -> Self {
        let mut report = Self { history_entry: None, ..self.clone() };
        report.findings.take_values();
        report
    }
}
