//! Adds the wanted columns that are missing from a batch of records, as columns that are absent from every row.

use polars::prelude::{PlSmallStr, Series};
use sluice_contract::model::ColumnType;

use super::{Block, Cells, Chunk, Cursor, Heading, Layout, Lookup, OutputColumn, Presence, Reader, SentRow, Stop};

pub struct SparseReader<'a> {
    inner: Box<dyn Reader + 'a>,
    wanted: Vec<&'a str>,
    layout: Layout,
}

impl<'a> SparseReader<'a> {
    pub fn new(inner: Box<dyn Reader + 'a>, wanted: Vec<&'a str>) -> Self {
        let mut sparse = Self { inner, wanted, layout: Layout::default() };
        sparse.build_layout();
        sparse
    }

    fn build_layout(&mut self) {
        self.layout = self.inner.layout().clone();
        let missing = self.layout.columns.iter_mut().filter(|heading| heading.presence == Presence::Missing);
        missing.for_each(|heading| heading.presence = Presence::Null);
        let known: std::collections::HashSet<_> =
            self.inner.layout().columns.iter().map(|heading| &*heading.name).collect();
        let absent =
            |name: &&str| Heading { name: (*name).to_owned(), kind: ColumnType::Null, presence: Presence::Null };
        self.layout.columns.extend(self.wanted.iter().filter(|name| !known.contains(*name)).map(absent));
    }
}

impl Reader for SparseReader<'_> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn start(&self) -> Cursor {
        self.inner.start()
    }

    fn cut(&self, cursor: Cursor) -> Result<Option<Block>, Stop> {
        self.inner.cut(cursor)
    }

    fn decode(&self, block: &Block) -> Result<Chunk, Stop> {
        let mut chunk = self.inner.decode(block)?;
        let absent =
            Cells { explicit_nulls: Some(Vec::new()), ..Cells::of(Series::new_null(PlSmallStr::EMPTY, chunk.rows)) };
        chunk.columns.resize(self.layout.columns.len(), Some(absent));
        Ok(chunk)
    }

    fn decode_all_columns(&self, block: &Block) -> Result<(usize, Vec<OutputColumn>), Stop> {
        self.inner.decode_all_columns(block)
    }

    fn empty_columns(&self) -> Result<Vec<OutputColumn>, Stop> {
        self.inner.empty_columns()
    }

    fn look_up(&self, block: &Block, lookups: &[Lookup]) -> Result<Vec<SentRow>, Stop> {
        let is_real = |index: &usize| *index < self.inner.layout().columns.len();
        let real: Vec<Vec<_>> =
            lookups.iter().map(|(_, indices)| indices.iter().copied().filter(is_real).collect()).collect();
        let asked: Vec<Lookup> = lookups.iter().zip(&real).map(|((row, _), real)| (*row, &real[..])).collect();
        let widened = |(sent, (_, indices)): (SentRow, &Lookup)| {
            let mut found = sent.cells.into_iter();
            SentRow { cells: indices.iter().map(|index| is_real(index).then(|| found.next()?)?).collect(), ..sent }
        };
        Ok(self.inner.look_up(block, &asked)?.into_iter().zip(lookups).map(widened).collect())
    }

    fn extend_survey(&mut self) -> Result<bool, Stop> {
        let has_looked = self.inner.extend_survey()?;
        self.build_layout();
        Ok(has_looked)
    }
}
