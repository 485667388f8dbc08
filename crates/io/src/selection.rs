//! Keeps the rows that meet the conditions, and gives them the user that the options name.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use qoscast_core::{Error, Named, Parameter, Result, message};

use crate::ReadOptions;
use crate::cell::{is_same_cell, is_total, listed, quoted, trim};
use crate::table::TableReader;

const USER: &str = "user";

/// What one column has to hold: any of the wanted texts, and none of the others.
pub(crate) struct Condition {
    pub column: String,
    wanted: Vec<String>,
    unwanted: Vec<String>,
}

impl Condition {
    pub fn all(options: &ReadOptions) -> Result<Vec<Self>> {
        let mut conditions: Vec<Self> = Vec::new();
        for text in &options.conditions {
            let (name, cell) = text.split_once('=').ok_or_else(|| {
                Error::usage(message![
                    Parameter::Where.with(text),
                    " has no =; write COLUMN=VALUE or COLUMN!=VALUE"
                ])
            })?;
            let column = trim(name.trim_end_matches('!'));
            let place = conditions.iter().position(|known| known.column == column).unwrap_or_else(|| {
                conditions.push(Self { column: column.to_owned(), wanted: Vec::new(), unwanted: Vec::new() });
                conditions.len() - 1
            });
            let Self { wanted, unwanted, .. } = &mut conditions[place];
            if name.ends_with('!') { unwanted } else { wanted }.push(trim(cell).to_owned());
        }
        Ok(conditions)
    }

    pub fn holds(&self, cell: &str) -> bool {
        let among = |texts: &[String]| texts.iter().any(|text| is_same_cell(text, cell));
        (self.wanted.is_empty() || among(&self.wanted)) && !among(&self.unwanted)
    }
}

/// Counts the rows that are left out as the table is read.
#[derive(Default)]
pub(crate) struct Selection(Arc<AtomicU64>);

impl Selection {
    pub fn left_out(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// The chosen rows. The two options are used up, and `user_column` names the new column.
    pub fn apply(&self, table: TableReader, options: &mut ReadOptions) -> Result<TableReader> {
        let table = self.filter(table, Condition::all(options)?)?;
        options.conditions.clear();
        let Some(id) = options.user_id.take() else {
            return Ok(table);
        };
        if options.user_column.is_some() || trim(&id).is_empty() {
            return Err(Error::usage(message![
                Parameter::UserId,
                " takes the id of one client, in place of ",
                Parameter::UserColumn
            ]));
        }
        options.user_column = Some(USER.into());
        with_user(table, id)
    }

    fn filter(&self, table: TableReader, conditions: Vec<Condition>) -> Result<TableReader> {
        if conditions.is_empty() {
            return Ok(table);
        }
        let column = |condition: &Condition| {
            table.column_or_number(&condition.column).ok_or_else(|| {
                let name = &condition.column;
                Error::unknown(
                    Named::Column,
                    name,
                    format!("{} has no column {}", table.name(), quoted(name)),
                )
                .advise(message![
                    "give ",
                    Parameter::Where,
                    " one of ",
                    listed(&table.header)
                ])
            })
        };
        let columns = conditions.iter().map(column).collect::<Result<Vec<_>>>()?;
        let (header, left_out) = (table.header.clone(), self.0.clone());
        let width = header.len();
        table.rewrite(header, move |record, rows| {
            if conditions.iter().zip(&columns).all(|(condition, &column)| condition.holds(record.get(column)))
            {
                rows.push(record.line, record.cells(width));
            } else {
                left_out.fetch_add(1, Relaxed);
            }
            Ok(())
        })
    }
}

fn with_user(table: TableReader, id: String) -> Result<TableReader> {
    let mut header = table.header.clone();
    // A column with no name is not used.
    header.iter_mut().filter(|name| *name == USER).for_each(String::clear);
    let (width, is_text) = (header.len(), table.is_text());
    header.push(USER.into());
    table.rewrite(header, move |record, rows| {
        // With no id, a row of totals is skipped as it is in a table that has a user column.
        let id = if is_text && is_total(record.get(0)) { "" } else { &id };
        rows.push(record.line, record.cells(width).chain([id]));
        Ok(())
    })
}
