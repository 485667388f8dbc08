//! Streams the pairs that predictions are asked for.

use qoscast_core::{Entities, Error, Moment, Result, Run, Side};

use crate::cell::{attribute, checked_id, quoted};
use crate::column::TimeReader;
use crate::measure::side_by_name;
use crate::roles::{PairColumns, starts_with_data};
use crate::selection::Selection;
use crate::table::{OpenOptions, Record, TableReader};
use crate::{ArrowTable, ReadOptions, Texts, names};

const BATCH_ROWS: usize = 1 << 15;

#[derive(Clone, Debug, Default)]
pub struct PairBatch {
    pub users: Texts,
    pub services: Texts,
    /// The times as the source gives them.
    pub time_texts: Option<Texts>,
    /// Empty without a time column.
    pub times: Vec<Option<Moment>>,
    /// What these rows say of their users and services.
    pub attributes: [Entities; 2],
}

/// Gives one pair for each row of a table, in order and in bounded memory. A value column is ignored.
pub struct PairReader {
    table: TableReader,
    ids: [usize; 2],
    times: Option<TimeReader>,
    /// Each attribute's column, side and name.
    attributes: Vec<(usize, Side, String)>,
    columns: Vec<String>,
    run: Run,
}

impl PairReader {
    /// `source` is a path, or `-` for standard input.
    pub fn open(source: &str, options: &ReadOptions, run: &Run) -> Result<Self> {
        Self::new(
            TableReader::open(
                source,
                &OpenOptions { names: options.expected_names(), ..OpenOptions::default() },
            )?,
            options,
            run,
        )
    }

    pub fn from_arrow(table: ArrowTable, options: &ReadOptions, run: &Run) -> Result<Self> {
        Self::new(table.open()?, options, run)
    }

    fn new(mut table: TableReader, options: &ReadOptions, run: &Run) -> Result<Self> {
        if starts_with_data(&table) {
            table.drop_header();
        }
        let options = &mut options.clone();
        let table = Selection::default().apply(table, options)?;
        let found = PairColumns::find(&table, options)?;
        let like = options.like.as_ref();
        let kind = like.and_then(|like| Some(like.timeline?.kind));
        let (user, service, time) = found.names(&table);
        let mut attributes = Vec::new();
        for &column in &found.others {
            let name = &table.header[column];
            match side_by_name(name, like) {
                Some((side, name)) => attributes.push((column, side, name)),
                None if like
                    .is_some_and(|like| like.attributes[0].iter().any(|known| names::same(known, name))) =>
                {
                    run.notice(format!(
                        "{}: the column {} is not used, since both sides have such an attribute; begin its name with user_ or service_",
                        table.name(),
                        quoted(name)
                    ));
                }
                None => {}
            }
        }
        Ok(Self {
            ids: found.ids,
            times: found.time.map(|time| TimeReader::new(&table, time, options.date_order, kind)),
            attributes,
            columns: [user, service].into_iter().chain(time).collect(),
            run: run.clone(),
            table,
        })
    }

    /// The table's own names for its user, its service and, if it has one, its time column.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The names of all the table's columns.
    pub fn header(&self) -> &[String] {
        &self.table.header
    }

    fn take(&self, record: &Record, batch: &mut PairBatch) -> Result<()> {
        // A table in memory has no blank lines, only rows of nulls, and each of those gets an answer.
        if self.table.is_text() && (record.is_filler() || record.repeats(&self.table.header)) {
            return Ok(());
        }
        record.check_width(self.table.header.len())?;
        if self.ids.iter().any(|&column| column >= record.fields.len()) {
            return Err(Error::data("the row lacks its user or its service; complete it or remove it"));
        }
        let ids = [checked_id(record.get(self.ids[0]))?, checked_id(record.get(self.ids[1]))?];
        batch.users.push(&ids[0]);
        batch.services.push(&ids[1]);
        if let Some(times) = &self.times {
            let text = times.text(record);
            batch.times.push(times.read(&text)?);
            batch.time_texts.get_or_insert_default().push(&text);
        }
        for (place, (column, side, name)) in self.attributes.iter().enumerate() {
            let (entities, id) = (&mut batch.attributes[*side as usize], &ids[*side as usize]);
            if let Some(text) = attribute(name, record.get(*column)).filter(|_| !id.is_empty()) {
                let entity = entities.ids.intern(id);
                // The search by exact name spares most rows the slower one.
                let known = entities.columns.iter().take(place + 1).position(|column| column.name == *name);
                let values = match known {
                    Some(known) => &mut entities.columns[known],
                    None => entities.column_mut(name),
                };
                if values.code(entity).is_none() {
                    values.set(entity, &text);
                }
            }
        }
        Ok(())
    }

    pub fn next_batch(&mut self) -> Result<Option<PairBatch>> {
        let mut batch = PairBatch::default();
        while batch.users.len() < BATCH_ROWS
            && let Some(chunk) = self.table.next_chunk()?
        {
            self.run.check()?;
            chunk.visit(&self.table.origin, &mut |record| self.take(record, &mut batch))?;
        }
        Ok((!batch.users.is_empty()).then_some(batch))
    }
}
