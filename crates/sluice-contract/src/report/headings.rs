//! Headings that the contract does not know. In a file whose header is missing they are the first row's cells, so they
//! are stored, masked and erased with the cell values. Everywhere else a placeholder such as `#3` stands for each.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::{Findings, MASK, ReadErrors};
use crate::model::Plan;
use crate::model::rules::stateful::LikeHistory;
use crate::model::values::path;

/// Pairs of an old name and its replacement.
pub type Renaming = Vec<(String, String)>;

impl Findings {
    /// Fills in `unknown_columns`. If a sensitive column is missing, any unknown column could be that one, so they are
    /// all masked permanently.
    pub(super) fn mark_unknown_columns(&mut self, plan: &Plan) {
        let known = plan.known_columns();
        let is_numbered = plan.dataset.read.header == Some(false);
        let unknown = (1..).zip(&self.columns).filter(|(_, name)| !is_numbered && !known.contains(name));
        self.unknown_columns = unknown.map(|(position, _)| position).collect();

        let present: HashSet<_> = self.columns.iter().map(|name| name.trim().to_lowercase()).collect();
        let is_missing = |name: &str| {
            let name = name.trim().to_lowercase();
            !present.contains(&name) && !path::roots(&name).any(|(root, _)| present.contains(root))
        };
        if plan.dataset.columns.iter().any(|(name, meaning)| meaning.sensitive && is_missing(name)) {
            let masked: HashSet<_> = self.hide_headings().into_iter().map(|(placeholder, _)| placeholder).collect();
            let cells = self.samples_mut().flatten().flat_map(|sample| &mut sample.values);
            for (_, value) in cells.filter(|(name, value)| masked.contains(*name) && value.is_some()) {
                *value = Some(MASK.to_owned());
            }
        }
    }

    pub(super) fn with_placeholders(&self) -> Cow<'_, Self> {
        let mut findings = Cow::Borrowed(self);
        if !self.unknown_columns.is_empty() {
            findings.to_mut().hide_headings();
        }
        findings
    }

    /// Replaces the unknown headings with placeholders, and returns the renaming that restores them.
    pub(super) fn hide_headings(&mut self) -> Renaming {
        let taken: HashSet<_> = self.columns.iter().collect();
        let with_placeholder = |position: &usize| {
            let (name, mut placeholder) = (self.columns.get(position - 1)?, format!("#{position}"));
            while *name != placeholder && taken.contains(&placeholder) {
                placeholder.insert(0, '#');
            }
            (*name != placeholder).then(|| (name.clone(), placeholder))
        };
        let hiding: Renaming = self.unknown_columns.iter().filter_map(with_placeholder).collect();
        self.rename_columns(&hiding);
        hiding.into_iter().map(|(name, placeholder)| (placeholder, name)).collect()
    }

    pub(super) fn rename_columns(&mut self, renaming: &Renaming) {
        if renaming.is_empty() {
            return;
        }
        let names = Names(renaming.iter().map(|(old, new)| (old.as_str(), new.as_str())).collect());
        self.columns.iter_mut().for_each(|name| names.rename(name));
        for check in &mut self.checks {
            check.column.iter_mut().for_each(|name| names.rename(name));
            check.reason.iter_mut().for_each(|reason| names.rename_quoted(reason));
        }
        for errors in &mut self.read_errors {
            if let Some((old, new)) = errors.column.as_deref().and_then(|name| names.0.get_key_value(name)) {
                errors.description = errors.description.replacen(old, new, 1);
                (errors.id, errors.column) = (ReadErrors::id_of(Some(new)), Some((*new).to_owned()));
            }
        }
        for notice in &mut self.notices {
            notice.column.iter_mut().for_each(|name| names.rename(name));
            if notice.kind == LikeHistory::METHOD {
                names.rename_quoted(&mut notice.message);
            }
        }
        self.scores.iter_mut().for_each(|scores| names.rename_keys(&mut scores.columns));
        names.rename_keys(&mut self.read.columns);
        self.samples_mut().flatten().for_each(|sample| names.rename_keys(&mut sample.values));
    }
}

struct Names<'a>(HashMap<&'a str, &'a str>);

impl Names<'_> {
    fn rename(&self, name: &mut String) {
        if let Some(new) = self.0.get(name.as_str()) {
            (*new).clone_into(name);
        }
    }

    fn rename_keys<T>(&self, map: &mut IndexMap<String, T>) {
        let renamed = |(mut name, value)| {
            self.rename(&mut name);
            (name, value)
        };
        *map = std::mem::take(map).into_iter().map(renamed).collect();
    }

    /// Messages write a column's name between backticks, and the name may hold backticks too.
    fn rename_quoted(&self, message: &mut String) {
        let (mut renamed, mut rest) = (String::new(), message.as_str());
        while let Some((before, after)) = rest.split_once('`') {
            let longest = after.rmatch_indices('`').find_map(|(end, _)| Some((*self.0.get(&after[..end])?, end)));
            renamed.extend([before, "`"]);
            rest = after;
            if let Some((new, end)) = longest {
                renamed.extend([new, "`"]);
                rest = &after[end + 1..];
            }
        }
        *message = renamed + rest;
    }
}
