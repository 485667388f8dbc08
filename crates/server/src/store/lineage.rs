//! How many of the stored measurements a model file contains, when the store first meets it.
//!
//! A model remembers its measurements, so each stored one is looked up in it. Those up to some
//! number are found and the rest are not, and that number is the answer. Anything less clear is
//! refused, since a guess would lose measurements or count them twice.

use foldhash::HashMap;
use qoscast::core::Sample;
use qoscast::{Cell, Error, Model, Result, Row, Side};

use super::{Measurement, Position, Store};

/// One look-up in so many may disagree with the answer, as after a filter on outliers.
const TOLERATED: i64 = 50;

/// The samples of the cell's pair that are in its slice and equal to `value`.
pub fn copies(model: &Model, cell: Cell, value: f32) -> u32 {
    let pair = model.history().of_pair(cell.user, cell.service);
    pair.iter().filter(|sample| sample.time == cell.time && sample.value == value).count() as u32
}

struct Search<'a> {
    model: &'a Model,
    max_value: f32,
    /// For each measurement that the model has, how many of its copies are accounted for.
    accounted: HashMap<(Cell, u32), u32>,
    /// For each user, the length from which its pairs may have forgotten samples.
    full_from: HashMap<u32, usize>,
}

impl Search<'_> {
    fn may_have_forgotten(&mut self, user: u32, pair: &[Sample]) -> bool {
        let history = self.model.history();
        let full_from = self.full_from.entry(user).or_insert_with(|| {
            let remembered = history.of_user(user).iter().filter(|sample| !sample.failed()).count();
            let forgot = remembered < history.count(Side::User, user) as usize;
            history.pairs_of(user).map(<[_]>::len).max().filter(|_| forgot).unwrap_or(usize::MAX)
        });
        pair.len() >= *full_from
    }

    /// Whether the model contains the measurement, where that can be told.
    fn contains(&mut self, cell: Cell, row: &Measurement) -> Option<bool> {
        let value = if row.value >= self.max_value { Row::FAILED } else { row.value };
        let held = copies(self.model, cell, value);
        let earlier = (held > 0).then(|| {
            let accounted = self.accounted.entry((cell, value.to_bits())).or_insert(row.copies);
            std::mem::replace(accounted, accounted.saturating_add(1))
        });
        let pair = self.model.history().of_pair(cell.user, cell.service);
        if pair.last().is_none_or(|latest| latest.time < cell.time) {
            Some(false)
        } else if self.may_have_forgotten(cell.user, pair) {
            (earlier == Some(0)).then_some(true)
        } else {
            Some(earlier.is_some_and(|earlier| earlier < held))
        }
    }
}

/// The look-ups so far, and the answers that agree best with them.
#[derive(Default)]
struct Tally {
    found: i64,
    missing: i64,
    /// The highest `found - missing` so far.
    best: i64,
    /// The first number and the last at which it stood there.
    span: [i64; 2],
    /// Those among them at which an export ended, or nothing was stored yet.
    marks: Vec<i64>,
}

impl Tally {
    fn add(&mut self, number: i64, contained: Option<bool>, exported: bool) {
        self.found += i64::from(contained == Some(true));
        self.missing += i64::from(contained == Some(false));
        if self.found - self.missing > self.best {
            (self.best, self.span[0]) = (self.best + 1, number);
            self.marks.clear();
        }
        if self.found - self.missing == self.best {
            self.span[1] = number;
            self.marks.extend(exported.then_some(number));
        }
    }

    fn answer(&self) -> Option<i64> {
        let clear = (self.found - self.best) * TOLERATED <= self.found + self.missing;
        match self.marks[..] {
            [mark] if clear => Some(mark),
            [] if clear && self.span[0] == self.span[1] => Some(self.span[0]),
            _ => None,
        }
    }
}

impl Store {
    /// How many stored measurements `model` contains: `stated`, if that is possible, or what a search shows.
    pub fn included_in(&self, model: &Model, stated: Option<u64>) -> Result<i64> {
        let (end, store) = (self.end()?, self.path.display());
        let conventions = model.conventions();
        let quantity = self.quantity()?.filter(|_| end != Position::default());
        if let Some((ours, theirs)) = quantity.as_ref().and_then(|q| q.unit.as_ref()).zip(conventions.unit)
            && *ours != theirs
        {
            return Err(Error::Data(format!(
                "the store {store} holds values in {ours}, and the model's are in {theirs}; use another --store"
            )));
        }
        if let Some(stated) = stated {
            return i64::try_from(stated).ok().filter(|&stated| stated <= end.rows).ok_or_else(|| {
                Error::Data(format!("the store {store} has {} measurements, fewer than {stated}", end.rows))
            });
        }
        let exports: Vec<i64> = self.ask(|db| {
            db.prepare("SELECT last FROM exports ORDER BY last")?.query_map([], |row| row.get(0))?.collect()
        })?;
        let mut search = Search {
            model,
            max_value: conventions.max_value.unwrap_or(Row::FAILED),
            accounted: HashMap::default(),
            full_from: HashMap::default(),
        };
        let (mut tally, mut strangers) = (Tally { marks: vec![0], ..Tally::default() }, 0);
        self.measurements(0, end.rows, |number, row| {
            let cell = model.cell(&row.user, &row.service, Some(row.time)).map_err(|_| {
                Error::Data(format!(
                    "the model and the store {store} count time differently; use another --store"
                ))
            })?;
            strangers += i64::from(cell.user == Cell::UNKNOWN && cell.service == Cell::UNKNOWN);
            tally.add(number, search.contains(cell, &row), exports.binary_search(&number).is_ok());
            Ok(())
        })?;

        let other_name = quantity.map(|q| q.names.value).filter(|name| *name != conventions.names.value);
        let doubt = match (tally.answer(), other_name) {
            (Some(0), Some(name)) => format!("it holds {name:?}, not {:?}", conventions.names.value),
            (Some(0), None) if 2 * strangers > end.rows => "the model knows few of its ids".into(),
            (Some(includes), _) => return Ok(includes),
            (None, _) => {
                let latest =
                    exports.last().map_or(String::new(), |n| format!(" ({n} for the latest export)"));
                return Err(Error::Data(format!(
                    "cannot tell how many of the {} measurements in {store} the model contains; \
                     say it with --includes N{latest}",
                    end.rows
                )));
            }
        };
        Err(Error::Data(format!(
            "the store {store} seems to belong to another model: {doubt}; use another --store, \
             or apply all of it with --includes 0"
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::Tally;

    /// `y` is found, `n` is missing and `?` cannot be told; `|` follows the end of an export.
    fn answer(log: &str) -> Option<i64> {
        let mut tally = Tally { marks: vec![0], ..Tally::default() };
        let rows = log.char_indices().filter(|&(_, c)| c != '|');
        for (number, (at, c)) in (1..).zip(rows) {
            tally.add(number, (c != '?').then_some(c == 'y'), log[at + 1..].starts_with('|'));
        }
        tally.answer()
    }

    #[test]
    fn a_clean_cut_is_found_and_exports_settle_what_cannot_be_told() {
        let cases = [("", 0), ("nn|n", 0), ("yy|y|n", 3), ("yyn", 2), ("?y??|??", 4), ("??", 0), ("?n|", 0)];
        for (log, expected) in cases {
            assert_eq!(answer(log), Some(expected), "{log}");
        }
        assert_eq!(answer(&format!("{0}n{0}|nnn", "y".repeat(40))), Some(81));
    }

    #[test]
    fn what_is_unclear_is_refused() {
        for log in ["nnnyy|", "ynynyn|", "y?|?|n", "??|", "y??n"] {
            assert_eq!(answer(log), None, "{log}");
        }
    }
}
