//! The cells of a value column.

use super::{is_missing, is_number, is_one_of};

const FAILURES: [&str; 12] = [
    "timeout",
    "timed out",
    "time-out",
    "timed_out",
    "request timed out",
    "fail",
    "failed",
    "failure",
    "error",
    "unreachable",
    "lost",
    "down",
];
const INFINITIES: [&str; 5] = ["inf", "+inf", "infinity", "+infinity", "∞"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value {
    Number(f32),
    Missing,
    Negative,
    Infinite,
    /// A word such as `timeout` in place of the number.
    Failed,
}

pub(crate) fn value_of_word(text: &str) -> Option<Value> {
    let is = |words: &[&str], value| is_one_of(text, words).then_some(value);
    (is_missing(text).then_some(Value::Missing))
        .or_else(|| is(&FAILURES, Value::Failed))
        .or_else(|| is(&INFINITIES, Value::Infinite))
        .or_else(|| is(&["-inf", "-infinity"], Value::Negative))
}

/// Whether a value column could hold this text.
pub(crate) fn is_value(text: &str) -> bool {
    is_number(text) || value_of_word(text).is_some()
}
