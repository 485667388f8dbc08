use std::borrow::Cow;

use qoscast_core::{Moment, Result, TimeKind};

use crate::DateOrder;
use crate::cell::{WrittenDate, check_kind, is_missing, kind_of_time, parse_time};
use crate::table::{Cells, TableReader};

#[derive(Clone, Copy, Debug)]
pub(crate) struct TimeColumns {
    pub main: usize,
    /// The time of day, where it has a column apart from the date's.
    pub clock: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TimeReader {
    pub columns: TimeColumns,
    pub kind: Option<TimeKind>,
    order: Option<DateOrder>,
}

impl TimeReader {
    pub fn new(
        table: &TableReader,
        columns: TimeColumns,
        order: Option<DateOrder>,
        like: Option<TimeKind>,
    ) -> Self {
        let mut cells = table.cells(columns.main);
        let unordered =
            cells.clone().take(10).any(|cell| WrittenDate::new(cell).is_some_and(|date| date.is_unordered));
        let search = || table.search(|record| WrittenDate::new(record.get(columns.main))?.evidence());
        let order = order.or_else(|| unordered.then(search).flatten());
        Self { columns, kind: like.or_else(|| cells.find_map(kind_of_time)), order }
    }

    #[inline]
    pub fn text<'a>(&self, cells: &'a impl Cells) -> Cow<'a, str> {
        let main = cells.text(self.columns.main);
        match self.columns.clock.map(|clock| cells.text(clock)) {
            Some(clock) if !is_missing(&main) && !is_missing(&clock) => format!("{main} {clock}").into(),
            _ => main,
        }
    }

    #[inline]
    pub fn read(&self, text: &str) -> Result<Option<Moment>> {
        match parse_time(text, self.order) {
            Ok(moment) => check_kind(moment, text, self.kind).map(Some),
            Err(_) if is_missing(text) || text == "-1" => Ok(None),
            Err(error) => Err(error),
        }
    }
}
