//! What the text of one cell means.

mod number;
mod text;
mod time;
mod unit;
mod value;

use std::borrow::Cow;

use qoscast_core::{Error, Result, names};
use unicode_normalization::{UnicodeNormalization, is_nfc};

pub(crate) use number::{
    Evidence, NumberLiteral, decimal_in_word, digits_in_word, is_number, is_whole_number,
};
pub(crate) use text::{listed, quoted, trim};
pub(crate) use time::{
    Bound, WrittenDate, check_kind, describe_length, kind_of_time, parse_bound, parse_time, plain_time,
    time_of_number,
};
pub use time::{parse_length, parse_moment};
pub(crate) use unit::Unit;
pub use unit::unit_in_name;
pub(crate) use value::{Value, is_value, value_of_word};

use crate::limits;
use crate::write::begins_like_formula;

const NO_BREAK_SPACE: char = '\u{a0}';
const MISSING: [&str; 19] = [
    "", "na", "n/a", "nan", "-nan", "null", "none", "nil", "nat", "<na>", "<nil>", "-", "--", "?", "\\n",
    "#n/a", "#div/0!", "#value!", "#num!",
];

pub(crate) fn is_one_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

pub(crate) fn is_missing(text: &str) -> bool {
    text.len() <= 7 && is_one_of(text, &MISSING)
}

/// Whether a cell is what the user typed: the same text, or the same number.
pub(crate) fn is_same_cell(typed: &str, cell: &str) -> bool {
    let number = |text: &str| fast_float2::parse::<f64, _>(text.trim_end_matches('%').replace(',', ".")).ok();
    // 007 is not 7, since ids are text.
    let may_be_respelled = || !is_whole_number(typed) || !is_whole_number(cell);
    typed == cell
        || may_be_respelled() && number(typed).is_some_and(|typed| number(cell) == Some(typed))
        || !cell.is_ascii() && clean_id(typed) == clean_id(cell)
}

/// An id as every reader stores it: without spaces around it, with its accents composed, and
/// without the apostrophe that keeps a spreadsheet from running it as a formula.
pub fn clean_id(text: &str) -> Cow<'_, str> {
    let text = trim(text);
    let text = text.strip_prefix('\'').filter(|rest| begins_like_formula(rest.as_bytes())).unwrap_or(text);
    if text.is_ascii() || is_nfc(text) && !text.contains(NO_BREAK_SPACE) {
        return text.into();
    }
    text.nfc().map(|c| if c == NO_BREAK_SPACE { ' ' } else { c }).collect::<String>().into()
}

pub(crate) fn checked_id(text: &str) -> Result<Cow<'_, str>> {
    if text.len() > limits::ID_BYTES {
        return Err(Error::limit(format!(
            "the id {} is longer than the limit of {} bytes; check that this is the right column",
            quoted(text),
            limits::ID_BYTES
        )));
    }
    Ok(clean_id(text))
}

/// An attribute's text as it is stored, unless it is missing or too long to be shared by others.
pub(crate) fn attribute<'a>(column: &str, text: &'a str) -> Option<Cow<'a, str>> {
    if is_missing(text) || text.len() > limits::ID_BYTES {
        return None;
    }
    Some(number::respell(text, || names::is_coordinate(column)).map_or_else(|| clean_id(text), Cow::Owned))
}

/// Whether a label is that of a spreadsheet's sums, and not an id.
pub(crate) fn is_total(label: &str) -> bool {
    is_one_of(label, &["total", "totals", "grand total"])
}
