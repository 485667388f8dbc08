//! Columns that say whether a probe succeeded.

use qoscast_core::{Error, Result};

use super::{is_missing, is_number, is_one_of, is_whole_number};
use crate::names::{self, OutcomeName};
use crate::table::{Cells, Table, quoted};

const YES: [&str; 7] = ["1", "true", "yes", "y", "t", "1.0", "1,0"];
const NO: [&str; 7] = ["0", "false", "no", "n", "f", "0.0", "0,0"];
const GOOD: [&str; 15] = [
    "ok",
    "success",
    "up",
    "succeeded",
    "successful",
    "pass",
    "passed",
    "good",
    "healthy",
    "reachable",
    "alive",
    "completed",
    "done",
    "noerror",
    "no error",
];
const BAD_PARTS: [&str; 21] = [
    "fail",
    "err",
    "timeout",
    "timed",
    "time-out",
    "refus",
    "unreach",
    "down",
    "reset",
    "lost",
    "denied",
    "unavail",
    "dead",
    "cancel",
    "abort",
    "unhealthy",
    "unsuccess",
    "nxdomain",
    "not ok",
    "nok",
    "bad",
];

#[derive(Clone, Copy, PartialEq)]
enum Word {
    Yes,
    No,
    Good,
    Bad,
}

fn word(text: &str) -> Option<Word> {
    // Nearly every row holds one of these.
    match text {
        "" => return None,
        "1" | "true" => return Some(Word::Yes),
        "200" | "ok" => return Some(Word::Good),
        _ => {}
    }
    let code = text.split([' ', '.']).next().and_then(|code| code.parse::<i32>().ok());
    let text = text.strip_suffix('.').unwrap_or(text);
    if is_one_of(text, &YES) {
        Some(Word::Yes)
    } else if is_one_of(text, &NO) {
        Some(Word::No)
    } else if is_one_of(text, &GOOD) || matches!(code, Some(100..400)) {
        Some(Word::Good)
    } else {
        // curl gives the HTTP status 000 where there was no answer.
        let lower = text.to_lowercase();
        let bad = matches!(code, Some(..0 | 400..600))
            || text == "000"
            || BAD_PARTS.iter().any(|part| lower.contains(part));
        bad.then_some(Word::Bad)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Outcome {
    pub column: usize,
    /// Whether true, or any message, means failure.
    pub inverted: bool,
}

impl Outcome {
    /// The column as an outcome, if its name and its first cells agree that it is one.
    pub fn recognise(table: &Table, column: usize) -> Result<Option<Self>> {
        let name = &table.header[column];
        let Some(kind) = names::outcome(name) else {
            return Ok(None);
        };
        let cells = table.cells(column).filter(|cell| !is_missing(cell));
        let any =
            |wanted: &[Word]| cells.clone().any(|cell| word(cell).is_some_and(|word| wanted.contains(&word)));
        let fits = match kind {
            OutcomeName::Status
                if !any(&[Word::Good, Word::Bad]) && cells.clone().any(|cell| cell == "0" || cell == "1") =>
            {
                if !cells.clone().all(is_whole_number) {
                    return Ok(None);
                }
                return Err(Error::Data(format!(
                    "{}: 0 in the column {name} may mean success or failure; pass --success-column {name} if 1 is \
                     a success, --failure-column {name} if 0 is, or --success-column none",
                    table.name(),
                    name = quoted(name)
                )));
            }
            OutcomeName::Success | OutcomeName::Status => {
                2 * cells
                    .clone()
                    .filter(|cell| word(cell).is_some() || kind == OutcomeName::Success && !is_number(cell))
                    .count()
                    >= cells.clone().count()
            }
            // A `timeout` of 5000 is a setting, and an `error` of 0.03 is a measure.
            OutcomeName::Failure => {
                cells.clone().all(|cell| matches!(word(cell), Some(Word::Yes | Word::No)))
            }
            OutcomeName::Error => {
                cells.clone().all(|cell| word(cell).is_some() || is_whole_number(cell) || !is_number(cell))
            }
        };
        Ok(fits
            .then_some(Self { column, inverted: matches!(kind, OutcomeName::Failure | OutcomeName::Error) }))
    }

    pub fn failed(&self, cells: &impl Cells) -> Result<bool> {
        let text = &*cells.text(self.column);
        match (word(text), self.inverted) {
            (Some(Word::Good), _) | (Some(Word::Yes), false) | (Some(Word::No), true) => Ok(false),
            (None, _) if is_missing(text) => Ok(false),
            (Some(_), _) | (None, true) => Ok(true),
            (None, false) => Err(Error::Data(format!(
                "cannot tell whether {} is a success; write true or false, or pass --success-column none",
                quoted(text)
            ))),
        }
    }
}
