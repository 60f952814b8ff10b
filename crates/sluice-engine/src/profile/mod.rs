//! Profiles sample batches so that a contract can be drafted from them.

mod column;
mod keys;
mod markers;
mod sent_rows;
mod structure;

use sluice_contract::model::{ColumnType, ReadOptions};
use sluice_contract::report::{Format, Notice};

use crate::input::{Batch, Block, Contents, Part, Presence, Reader, Request, Stop};
use crate::values::frame::Frame;
use crate::{Control, EngineError, Settings, request, separate_faults, with_redetection};
use keys::KeyFinder;
use markers::Markers;

pub use column::ColumnProfile;
pub use keys::UniqueSet;
pub use markers::may_mean_null;

#[derive(Debug, Clone, Default)]
pub struct Profile {
    pub format: Option<Format>,
    pub samples: usize,
    pub rows: u64,
    pub read: ReadOptions,
    pub notices: Vec<Notice>,
    pub columns: Vec<ColumnProfile>,
    pub unique_sets: Vec<UniqueSet>,
    /// Whether the samples differ in their columns or their format.
    pub is_mixed: bool,
}

/// Profiles the samples, each of which is one batch. The inner error says why one of them is unreadable.
pub fn of(
    samples: &[Vec<Part>],
    options: &ReadOptions,
    settings: &Settings,
    control: &Control,
) -> Result<Result<Profile, String>, EngineError> {
    let profiler = Profiler { settings, control };
    // Read together, one sample's values can settle how another's are written.
    let together = separate_faults(profiler.profile(samples, options))?;
    if together.is_ok() || samples.len() < 2 {
        return Ok(together);
    }
    let each = samples.chunks(1).map(|sample| profiler.profile(sample, options));
    Ok(separate_faults(each.collect::<Result<Vec<_>, _>>())?
        .map(|each| each.into_iter().reduce(Profile::merge).unwrap_or_default()))
}

struct Profiler<'a> {
    settings: &'a Settings,
    control: &'a Control,
}

impl Profiler<'_> {
    fn profile(&self, samples: &[Vec<Part>], options: &ReadOptions) -> Result<Profile, Stop> {
        let scratch = self.settings.scratch(self.control);
        let (mut parts, mut sample_of_part) = (Vec::new(), Vec::new());
        for (index, sample) in samples.iter().enumerate() {
            parts.extend(Contents::of(sample, &request::without_columns(options, self.settings, &scratch))?.parts);
            sample_of_part.resize(parts.len(), index);
        }
        // The structure and the markers are those of the files alone.
        let (hive_partitioning, mut options) =
            (options.hive_partitioning, ReadOptions { hive_partitioning: Some(false), ..options.clone() });
        let mut markers = Markers::default();
        if self.is_untyped(&parts[..1.min(parts.len())], &options)? {
            options = structure::with_header_option(self, &parts, &options)?;
            options.trailer = structure::trailer(self, &parts[..1], &options)?;
            markers = Markers::find(self, &parts, &options)?;
        }
        (options.null_values, options.hive_partitioning) = (markers.null_values(), hive_partitioning);
        match self.read_typed((&parts, &sample_of_part), &options, &markers) {
            // The amounts' digits can be read in two ways, so they stay text.
            Err(Stop::Unreadable(_)) if markers.amounts().next().is_some() => {
                self.read_typed((&parts, &sample_of_part), &options, &Markers::default())
            }
            profile => profile,
        }
    }

    /// Whether the cells are text of no stated type, around which a file may have markers and further lines.
    fn is_untyped(&self, parts: &[Part], options: &ReadOptions) -> Result<bool, Stop> {
        let scratch = self.settings.scratch(self.control);
        let format = Batch::of(parts).first_format(&request::without_columns(options, self.settings, &scratch))?;
        Ok(matches!(format, Some(Format::Csv | Format::Xlsx)))
    }

    fn read_typed(
        &self,
        (parts, sample_of_part): (&[Part], &[usize]),
        options: &ReadOptions,
        markers: &Markers,
    ) -> Result<Profile, Stop> {
        static AMOUNT: ColumnType = ColumnType::Decimal { precision: None, scale: None };
        let (scratch, mut options) = (self.settings.scratch(self.control), options.clone());
        options.columns.extend(markers.amounts().map(|(name, own)| (name.to_owned(), own)));
        let mut request = Request { wants_all: true, ..request::without_columns(&options, self.settings, &scratch) };
        request
            .declared
            .extend(markers.names().filter(|_| options.header == Some(false)).map(|name| (name, Vec::new())));
        request.declared.extend(markers.amounts().map(|(name, _)| (name, vec![&AMOUNT])));

        let mut batch = Batch::of(parts);
        let profile = with_redetection(&mut batch, &request, |reader| self.read_values(reader, sample_of_part))?;
        let mut profile = Profile { format: batch.format, ..profile.map_err(Stop::Unreadable)? };
        for (name, own) in &options.columns {
            let found = profile.read.columns.entry(name.clone()).or_default();
            (found.strip_units, found.spelling.decimal) = (true, found.spelling.decimal.or(own.spelling.decimal));
        }
        Ok(profile)
    }

    fn read_values(&self, reader: &dyn Reader, sample_of_part: &[usize]) -> Result<Profile, Stop> {
        let (layout, samples) = (reader.layout(), sample_of_part.last().map_or(0, |last| last + 1));
        let own = layout.columns.iter().take_while(|heading| heading.presence == Presence::Own);
        let mut columns: Vec<_> = own.map(ColumnProfile::of).collect();
        let (mut key_finder, mut rows) = (KeyFinder::new(&columns, samples), 0);
        let failed = |_| std::io::Error::other("a column cannot be profiled");
        let add_values = |own: &mut Vec<ColumnProfile>, _, block: Block| {
            let chunk = reader.decode(&block)?;
            let frame = Frame::new(&chunk, true);
            own.iter_mut().enumerate().try_for_each(|(index, column)| column.add(&frame, index)).map_err(failed)?;
            drop(frame);
            Ok((chunk, block))
        };
        let of_threads = self.blocks(reader).for_each_with(&columns, add_values, |(chunk, block)| {
            key_finder.add(&Frame::new(&chunk, true), sample_of_part[block.start.part]).map_err(failed)?;
            rows += chunk.rows as u64;
            self.control.advance(rows, block.fraction);
            Ok(())
        })?;
        for own in of_threads {
            columns.iter_mut().zip(&own).for_each(|(column, more)| column.merge(more));
        }
        let (read, notices, unique_sets) =
            (layout.read.clone(), layout.notices.clone(), key_finder.unique_sets(&columns));
        Ok(Profile { samples, rows, read, notices, columns, unique_sets, ..Profile::default() })
    }
}

impl Profile {
    /// Combines the profiles of samples that cannot be read as one batch. Only what they agree on is kept.
    fn merge(mut self, other: Self) -> Self {
        for column in &mut self.columns {
            match other.columns.iter().find(|theirs| theirs.name == column.name) {
                Some(theirs) => column.merge(theirs),
                None => column.is_optional = true,
            }
        }
        for theirs in other.columns {
            if self.columns.iter().all(|column| column.name != theirs.name) {
                self.columns.push(ColumnProfile { is_optional: true, ..theirs });
            }
        }
        self.unique_sets.retain_mut(|set| {
            let theirs = other.unique_sets.iter().find(|theirs| theirs.columns == set.columns);
            theirs.map(|theirs| set.expected_repeats += theirs.expected_repeats).is_some()
        });
        let (ours, theirs) = (self.read, other.read);
        let null_values = ours.null_values.iter().chain(&theirs.null_values).flatten().cloned();
        let null_values = Vec::from_iter(null_values.collect::<std::collections::BTreeSet<_>>());
        let read = ReadOptions {
            sheet: ours.sheet.filter(|sheet| theirs.sheet.as_ref().is_none_or(|theirs| theirs == sheet)),
            header: ours.header.filter(|header| theirs.header == Some(*header)),
            trailer: ours.trailer.filter(|trailer| theirs.trailer.as_ref() == Some(trailer)),
            null_values: Some(null_values).filter(|words| !words.is_empty()),
            columns: ours.columns.into_iter().filter(|(name, own)| theirs.columns.get(name) == Some(own)).collect(),
            ..ReadOptions::default()
        };
        self.notices.extend(other.notices);
        // The draft's types have to suit the least typed format.
        let is_typed = !matches!(self.format, Some(Format::Csv | Format::Xlsx));
        let format = if is_typed && !matches!(other.format, Some(Format::Parquet | Format::Avro)) {
            other.format
        } else {
            self.format
        };
        Self {
            format,
            samples: self.samples + other.samples,
            rows: self.rows + other.rows,
            read,
            is_mixed: true,
            ..self
        }
    }
}
