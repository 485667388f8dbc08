/// Why a row, or a matrix's cell, is no measurement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Skip {
    MissingValue,
    Zero,
    Negative,
    Infinite,
    MissingId,
    MissingTime,
    Incomplete,
    RepeatedHeader,
    RepeatedSample,
    Duplicate,
    UnknownSuccess,
    Total,
    NotSelected,
    OutsideRange,
}

/// In the order of [`Skip`].
pub(crate) const REASONS: [&str; 14] = [
    "missing value",
    "zero that stands for missing",
    "negative value",
    "infinite value",
    "missing id",
    "missing time",
    "incomplete row",
    "repeated header",
    "repeated sample",
    "given before",
    "no success sample",
    "row of totals",
    "not selected",
    "outside the time range",
];
