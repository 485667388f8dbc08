//! Tables of what is known of each user or service, and plain lists of ids.

use std::path::Path;

use qoscast_core::{Entities, Error, Ids, Result, Run, Side};

use crate::cell::{attribute, checked_id, is_number, is_total, listed, quoted};
use crate::table::{OpenOptions, TableReader};
use crate::{ArrowTable, Conventions, limits, names};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Numbering {
    ById,
    /// The id is the row's place, from 0, whatever the id column says.
    ByPosition,
}

pub(crate) fn open(path: &Path, id_column: Option<&str>) -> Result<TableReader> {
    let names = id_column.into_iter().map(str::to_owned).collect();
    TableReader::open(&path.to_string_lossy(), &OpenOptions { names, ..OpenOptions::default() })
}

/// The column whose name says that it holds the ids. `earlier` is their name in the measurements.
pub(crate) fn named_id_column(
    table: &TableReader,
    side: Side,
    earlier: Option<&str>,
) -> Result<Option<usize>> {
    table.check_table_width()?;
    let rank = |name: &str| {
        let same = earlier.is_some_and(|earlier| names::same(earlier, name));
        // `id` is plainer than `service_name` or `url`, but not than `service`.
        let of_side = names::plain_id_rank(name, side).map(|rank| if rank == 0 { 1 } else { 3 + rank });
        let neutral = names::neutral_id_rank(name).map(|rank| if rank < 2 { 2 + rank } else { 8 });
        [same.then_some(0), of_side, neutral].into_iter().flatten().min()
    };
    let Some(lowest) = table.header.iter().filter_map(|name| rank(name)).min() else {
        return Ok(None);
    };
    let best: Vec<usize> =
        (0..table.header.len()).filter(|&column| rank(&table.header[column]) == Some(lowest)).collect();
    match best[..] {
        // A weak name such as `url` is an attribute if another column comes first.
        [column, ..] if column == 0 || best.len() == 1 && lowest <= 4 => Ok(Some(column)),
        _ if lowest > 4 => {
            Ok(best.into_iter().find(|&column| is_unique(table, column) && !is_unique(table, 0)))
        }
        _ => Err(Error::data(format!(
            "{}: the {1}'s id could be any of the columns {2}; put it first, or name it {1}",
            table.name(),
            side.noun(),
            listed(best.iter().map(|&column| &table.header[column]))
        ))),
    }
}

fn is_unique(table: &TableReader, column: usize) -> bool {
    table.cells(column).collect::<Ids>().len() == table.sample.len()
}

pub(crate) fn read(
    mut table: TableReader,
    side: Side,
    earlier: Option<&str>,
    numbering: Numbering,
    run: &Run,
) -> Result<Entities> {
    let named = named_id_column(&table, side, earlier)?;
    if named.is_none() {
        if let Some(name) =
            table.header.first().filter(|name| names::letters(name).starts_with(side.other().noun()))
        {
            run.notice(format!(
                "{} is given for the {}s, but its first column is {}",
                table.name(),
                side.noun(),
                quoted(name)
            ));
        }
        if table.is_text() && table.header.iter().any(|name| is_number(name)) {
            table.drop_header();
            table.check_table_width()?;
        }
    }
    let id_column = named.unwrap_or(0);
    let header = table.header.clone();
    let mut entities = Entities::default();
    // Each attribute's column in the table and in the result, where a repeated name is one column.
    let mut columns = Vec::new();
    for (column, name) in header.iter().enumerate() {
        if column != id_column && !name.is_empty() && names::letters(name) != "indexlevel0" {
            let name = entities.column_mut(name).name.clone();
            columns.extend(
                entities.columns.iter().position(|known| known.name == name).map(|place| (column, place)),
            );
        }
    }
    let (mut repeats, mut nameless) = (Vec::new(), Vec::new());
    table.visit(&mut |record| {
        if record.is_filler() || record.repeats(&header) {
            return Ok(());
        }
        record.check_width(header.len())?;
        let count = entities.len();
        let id = match numbering {
            Numbering::ById => checked_id(record.get(id_column))?,
            Numbering::ByPosition => count.to_string().into(),
        };
        if id.is_empty() || is_total(&id) {
            nameless.push(record.line);
        } else if entities.ids.intern(&id) as usize != count {
            repeats.push(record.line);
        } else if count == limits::IDS {
            return Err(Error::limit(format!(
                "there are more than the limit of {count} {}s; list fewer",
                side.noun()
            )));
        } else {
            for &(column, place) in &columns {
                let values = &mut entities.columns[place];
                if let Some(text) = attribute(&values.name, record.get(column))
                    .filter(|_| values.code(count as u32).is_none())
                {
                    values.set(count as u32, &text);
                }
            }
        }
        run.check()
    })?;
    for (lines, what) in [
        (repeats, "repeat an id, which keeps its first row"),
        (nameless, "have no id, or hold totals, and are skipped"),
    ] {
        if let Some(&first) = lines.first() {
            run.notice(format!("{}: {} rows from here on {what}", table.origin.place(first), lines.len()));
        }
    }
    for column in &entities.columns {
        check_coordinates(table.name(), &column.name, column.values(), run);
    }
    if entities.is_empty() {
        return Err(Error::data(format!(
            "{} lists no {}; give a header and one row for each",
            table.name(),
            side.noun()
        )));
    }
    Ok(entities)
}

/// Tells of a latitude or longitude among `values` that is no number.
pub(crate) fn check_coordinates(source: &str, column: &str, values: &Ids, run: &Run) {
    if names::is_coordinate(column)
        && let Some(text) = values.names().find(|text| !text.parse().is_ok_and(f64::is_finite))
    {
        run.notice(format!(
            "{source}: {} in the column {} is not used; write degrees as in -12.5",
            quoted(text),
            quoted(column)
        ));
    }
}

/// Reads a table with one row for each user or service. A repeated id keeps its first row.
pub fn read_attributes(path: &Path, side: Side, run: &Run) -> Result<Entities> {
    read(open(path, None)?, side, None, Numbering::ById, run)
}

/// Like [`read_attributes`], where the id column may have the name that it had in earlier data.
pub fn read_attributes_like(path: &Path, side: Side, like: &Conventions, run: &Run) -> Result<Entities> {
    let earlier = Some(like.id_column(side));
    read(open(path, earlier)?, side, earlier, Numbering::ById, run)
}

/// Like [`read_attributes`], for a table in memory.
pub fn read_attributes_from_arrow(table: ArrowTable, side: Side, run: &Run) -> Result<Entities> {
    read(table.open()?, side, None, Numbering::ById, run)
}

fn open_list(path: &Path, id_column: &str) -> Result<TableReader> {
    let expected = OpenOptions { names: vec![id_column.to_owned()], list: true, ..OpenOptions::default() };
    TableReader::open(&path.to_string_lossy(), &expected)
}

/// Like [`read_ids`], with the further columns of a table as attributes.
pub fn read_listed(path: &Path, side: Side, like: &Conventions, run: &Run) -> Result<Entities> {
    let earlier = like.id_column(side);
    let table = open_list(path, earlier)?;
    match table.header.len() {
        2.. => read(table, side, Some(earlier), Numbering::ById, run),
        _ => Ok(Entities { ids: ids_in(table, side, earlier)?, columns: Vec::new() }),
    }
}

/// Reads one id a line, with or without a header, or that side's column of a table. Each id comes once.
pub fn read_ids(path: &Path, side: Side, like: &Conventions) -> Result<Vec<String>> {
    let earlier = like.id_column(side);
    Ok(ids_in(open_list(path, earlier)?, side, earlier)?.names().map(str::to_owned).collect())
}

fn ids_in(mut table: TableReader, side: Side, earlier: &str) -> Result<Ids> {
    let column = named_id_column(&table, side, Some(earlier))?;
    let titled = table.header.len() == 1 && names::letters(&table.header[0]).starts_with("candidate");
    match (column, table.header.len().max(table.filled_width())) {
        (None, 2..) => {
            return Err(Error::data(format!(
                "{}: none of {} is the {2} column; name it {2}, or give one id a line",
                table.name(),
                listed(&table.header),
                side.noun()
            )));
        }
        (None, _) if table.is_text() && !titled => table.drop_header(),
        _ => {}
    }
    let (header, mut ids) = (table.header.clone(), Ids::default());
    table.visit(&mut |record| {
        let id = checked_id(record.get(column.unwrap_or(0)))?;
        if !id.is_empty() && !record.is_filler() && !record.repeats(&header) {
            record.check_width(header.len())?;
            ids.intern(&id);
        }
        Ok(())
    })?;
    if ids.is_empty() {
        return Err(Error::data(format!("{} lists no {}; give one id a line", table.name(), side.noun())));
    }
    Ok(ids)
}
