//! Columns that say whether a probe succeeded. Their meaning comes from name and cells together.

mod loss;
mod word;

use qoscast_core::{Error, Ids, Parameter, Result, message};

use crate::cell::{is_missing, is_number, is_one_of, is_same_cell, is_whole_number, listed, quoted};
use crate::names::{self, OutcomeKind};
use crate::table::{Cells, TableReader};
use loss::LossScale;
use word::Word;

#[derive(Clone, Debug)]
enum Rule {
    /// True, a word such as `ok`, or an HTTP status below 400 is a success.
    Status,
    /// Anything but nothing, 0, false or a word such as `ok` is a failure; an HTTP success is none
    /// if the column holds statuses.
    Error {
        http: bool,
    },
    Loss(LossScale),
    Received,
    /// None succeeded where it is 0.
    Successes,
    /// These cells are failures and the rest successes, or the other way round.
    Listed {
        cells: Vec<String>,
        are_failures: bool,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Outcome {
    pub column: usize,
    /// The column of the values.
    value: usize,
    rule: Rule,
    name: String,
    /// The cells in the sample that are successes, for the advice in an error.
    successes: Vec<String>,
}

/// Whether the cell holds a number above 0.
fn has_value(text: &str) -> bool {
    let digits = text.split(['e', 'E']).next().unwrap_or(text);
    is_number(text) && !text.starts_with('-') && digits.contains(|c| ('1'..='9').contains(&c))
}

fn filled(table: &TableReader, column: usize) -> impl Iterator<Item = &str> + Clone {
    table.cells(column).filter(|cell| !is_missing(cell))
}

fn is_mostly<'a>(cells: impl Iterator<Item = &'a str> + Clone, test: impl Fn(&str) -> bool) -> bool {
    2 * cells.clone().filter(|cell| test(cell)).count() > cells.count()
}

fn is_word(cell: &str) -> bool {
    matches!(Word::of(cell), Some(Word::Good | Word::Bad))
}

/// Whether a column named for success holds a count or a share, and not just 1 and 0.
fn counts_successes(table: &TableReader, column: usize) -> bool {
    let cells = filled(table, column);
    names::letters(&table.header[column]).contains("succe")
        && cells
            .clone()
            .all(|cell| is_number(cell) && !cell.starts_with('-') && Word::of(cell) != Some(Word::Code(200)))
        && cells.clone().any(|cell| !matches!(Word::of(cell), Some(Word::Yes | Word::No)))
}

/// Whether the column's name and first cells agree that it is an outcome.
pub(crate) fn is_outcome(table: &TableReader, column: usize) -> bool {
    let cells = filled(table, column);
    let any = |test: fn(Word) -> bool| cells.clone().filter_map(Word::of).any(test);
    let is_known = |cell: &str| Word::of(cell).and_then(Word::failed).is_some();
    let is_status = || any(Word::is_http_success) && is_mostly(cells.clone(), is_known);
    match OutcomeKind::of(&table.header[column]) {
        Some(OutcomeKind::Success) if counts_successes(table, column) => true,
        Some(OutcomeKind::Success) => !is_mostly(cells.clone(), |cell| is_number(cell) && !is_known(cell)),
        Some(OutcomeKind::Reply) => cells.clone().all(is_known),
        // A numeric `result` may be what was measured.
        Some(OutcomeKind::Status) => {
            !is_mostly(cells.clone(), |cell| !is_known(cell))
                || cells.clone().any(|cell| is_known(cell) && !is_number(cell))
        }
        // A `timeout` of 5000 is a setting, and an `error` of 0.03 is a measure.
        Some(OutcomeKind::Failure) => {
            cells.clone().all(|cell| matches!(Word::of(cell), Some(Word::Yes | Word::No)))
        }
        Some(OutcomeKind::Error | OutcomeKind::ExitCode) => {
            cells.clone().all(|cell| Word::of(cell).is_some() || !is_number(cell))
        }
        Some(OutcomeKind::Loss) => true,
        Some(OutcomeKind::Received | OutcomeKind::Successes) => cells.clone().all(is_number),
        Some(OutcomeKind::Possible) => {
            any(|word| word == Word::Bad) || is_mostly(cells.clone(), is_word) || is_status()
        }
        // With no name to go by, `good` and `bad` or `up` and `down` may be about anything.
        None => {
            cells.clone().any(|cell| is_one_of(cell, &["ok", "success", "succeeded"]))
                && is_mostly(cells.clone(), is_word)
        }
    }
}

/// Asks about a column that was given no role, if it looks like an outcome after all.
/// `examples` are its first few texts, and `varies` says that it is no attribute.
pub(crate) fn check_unused(name: &str, examples: &Ids, varies: bool) -> Result<()> {
    let cells: Vec<&str> = examples.names().collect();
    let any = |test: fn(Word) -> bool| cells.iter().filter_map(|cell| Word::of(cell)).any(test);
    let has_text = cells.iter().any(|cell| !is_number(cell));
    let is_http = cells.contains(&"200") && any(Word::is_http_error);
    let suspect = is_http
        || match OutcomeKind::of(name) {
            Some(OutcomeKind::Status) => cells.len() > 1,
            Some(OutcomeKind::Success | OutcomeKind::Reply | OutcomeKind::Failure) => has_text,
            Some(OutcomeKind::Possible) => {
                any(|word| word == Word::Bad)
                    || any(|word| word == Word::Yes) && any(|word| word == Word::No)
                    || varies && any(|word| matches!(word, Word::Yes | Word::No | Word::Good))
            }
            // A path or a host name may hold a word such as `error`.
            _ => {
                any(|word| word == Word::Bad)
                    && 2 * cells.iter().filter(|cell| is_word(cell)).count() >= cells.len()
                    && !cells.iter().any(|cell| cell.contains(['/', '.']))
            }
        };
    if !suspect {
        return Ok(());
    }
    let [successes, failures] =
        [Parameter::SuccessColumn, Parameter::FailureColumn].map(|option| option.with(format!("{name}=A,B")));
    Err(Error::data(format!(
        "the column {} holds {}, and may say which probes failed",
        quoted(name),
        listed(cells)
    ))
    .advise(message!["list its successes with ", successes, " or its failures with ", failures])
    .advise(message!["pass ", Parameter::IgnoreColumn.with(name), " if it is about something else"]))
}

impl Outcome {
    fn new(table: &TableReader, column: usize, value: usize, rule: Rule) -> Self {
        let successes =
            filled(table, column).filter(|cell| Word::of(cell).and_then(Word::failed) == Some(false));
        let successes = successes.collect::<Ids>().names().take(8).map(str::to_owned).collect();
        Self { column, value, rule, name: table.header[column].clone(), successes }
    }

    fn error_rule(table: &TableReader, column: usize) -> Rule {
        let is_exit_code = OutcomeKind::of(&table.header[column]) == Some(OutcomeKind::ExitCode);
        Rule::Error {
            http: !is_exit_code && filled(table, column).filter_map(Word::of).any(Word::is_http_success),
        }
    }

    /// For a column that [`is_outcome`].
    pub fn found(table: &TableReader, column: usize, value: usize) -> Result<Self> {
        let (name, cells) = (&table.header[column], filled(table, column));
        let rule = match OutcomeKind::of(name) {
            Some(OutcomeKind::Failure | OutcomeKind::Error | OutcomeKind::ExitCode) => {
                Self::error_rule(table, column)
            }
            Some(OutcomeKind::Loss) => Rule::Loss(LossScale::of(table, column, value, false)),
            Some(OutcomeKind::Received) => Rule::Received,
            Some(OutcomeKind::Successes) => Rule::Successes,
            Some(OutcomeKind::Success) if counts_successes(table, column) => Rule::Successes,
            Some(OutcomeKind::Success | OutcomeKind::Reply) => Rule::Status,
            _ => {
                let is_flag =
                    |cell: &str| is_number(cell) && matches!(Word::of(cell), Some(Word::Yes | Word::No));
                let mut words = cells.clone().filter_map(Word::of);
                let is_http = names::words(name).iter().any(|word| word == "http");
                if cells.clone().any(is_flag)
                    && !is_http
                    && !words.any(|word| word == Word::Good || word.is_http_success())
                {
                    return Err(Error::data(format!(
                        "0 in the column {} may mean success or failure",
                        quoted(name)
                    ))
                    .within(table.name())
                    .advise(message!["pass ", Parameter::SuccessColumn.with(name), " if 1 is a success"])
                    .advise(message![Parameter::FailureColumn.with(name), " if 0 is"]));
                }
                Rule::Status
            }
        };
        Ok(Self::new(table, column, value, rule))
    }

    /// For the column of `--success-column`, or of `--failure-column` if it `marks_failures`, with
    /// the `cells` listed after its name.
    pub fn given(
        table: &TableReader,
        column: usize,
        value: usize,
        marks_failures: bool,
        cells: Option<&str>,
    ) -> Self {
        let name = &table.header[column];
        let is_share = filled(table, column).any(|cell| cell.ends_with('%'));
        let is_tally =
            names::words(name).iter().any(|word| word.starts_with("error") || word.starts_with("fail"))
                && filled(table, column).all(is_whole_number);
        let rule = match (cells, OutcomeKind::of(name)) {
            (Some(cells), _) => Rule::Listed {
                cells: cells.split(',').map(|cell| cell.trim().to_owned()).collect(),
                are_failures: marks_failures,
            },
            (_, Some(OutcomeKind::Loss)) if !is_tally => {
                Rule::Loss(LossScale::of(table, column, value, true))
            }
            _ if is_share && marks_failures => Rule::Loss(LossScale::Stated(100.0)),
            (_, Some(OutcomeKind::Received)) => Rule::Received,
            (_, Some(OutcomeKind::Successes)) if !marks_failures => Rule::Successes,
            (_, Some(OutcomeKind::Success)) if !marks_failures && counts_successes(table, column) => {
                Rule::Successes
            }
            (_, Some(OutcomeKind::ExitCode)) => Self::error_rule(table, column),
            _ if marks_failures => Self::error_rule(table, column),
            _ => Rule::Status,
        };
        Self::new(table, column, value, rule)
    }

    /// Whether it would mark a probe that failed in any way, and not only by losing its packets.
    pub fn is_status(&self) -> bool {
        !matches!(self.rule, Rule::Loss(_) | Rule::Received)
    }

    /// Whether the fate of a probe that has a value depends on another column too.
    pub fn needs_total(&self) -> bool {
        matches!(self.rule, Rule::Loss(LossScale::Count(Some(_))))
    }

    pub fn failed(&self, cells: &impl Cells) -> Result<bool> {
        let unanswered = || !has_value(&cells.text(self.value));
        match &self.rule {
            Rule::Status => {
                let text = &*cells.text(self.column);
                let word = Word::of(text);
                match word.and_then(Word::failed) {
                    Some(failed) => Ok(failed),
                    None if is_missing(text) => Ok(false),
                    None if word.is_some() && unanswered() => Ok(true),
                    None => Err(self.unknown_status(text)),
                }
            }
            Rule::Error { http } => {
                let text = &*cells.text(self.column);
                Ok(match Word::of(text) {
                    Some(Word::No) if *http && is_number(text) => unanswered(),
                    Some(Word::No | Word::Good) => false,
                    Some(code @ Word::Code(_)) if *http => code.failed() != Some(false),
                    Some(word) => word != Word::Code(0),
                    None => !is_missing(text) && !is_same_cell(text, "0"),
                })
            }
            Rule::Loss(whole) => whole.failed(cells, self.column, self.value).ok_or_else(|| {
                let failure = |loss: u8| Parameter::FailureColumn.with(format!("{}={loss}", self.name));
                Error::data("a loss of 1 may be all or one in a hundred").advise(message![
                    "pass ",
                    failure(1),
                    " if it is all, or ",
                    failure(100),
                    " if not"
                ])
            }),
            Rule::Received => Ok(Word::of(&cells.text(self.column)) == Some(Word::No) && unanswered()),
            Rule::Successes => Ok(is_same_cell("0", &cells.text(self.column))),
            Rule::Listed { cells: listed, are_failures } => {
                let text = &*cells.text(self.column);
                let is_listed =
                    listed.iter().any(|cell| cell.eq_ignore_ascii_case(text) || is_same_cell(cell, text));
                Ok(is_listed == *are_failures && (is_listed || !is_missing(text)))
            }
        }
    }

    fn unknown_status(&self, text: &str) -> Error {
        let listing = |cells: &[&str]| format!("{}={}", self.name, cells.join(","));
        let known: Vec<&str> = self.successes.iter().map(String::as_str).collect();
        let text = text.chars().take(60).collect::<String>();
        let if_success = Parameter::SuccessColumn.with(listing(&[&known[..], &[&text]].concat()));
        let otherwise = match known[..] {
            [] => Parameter::FailureColumn.with(listing(&[&text])),
            _ => Parameter::SuccessColumn.with(listing(&known)),
        };
        Error::data(format!(
            "cannot tell whether {} in the column {} is a success",
            quoted(&text),
            quoted(&self.name)
        ))
        .advise(message!["pass ", if_success, " if it is, or ", otherwise, " if not"])
    }
}
