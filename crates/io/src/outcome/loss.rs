//! Packet loss and counts of errors. A probe fails only if all of it was lost.

use super::{Word, has_value};
use crate::names;
use crate::table::{Cells, TableReader};

const TOTALS: [&str; 10] = [
    "sent",
    "snt",
    "xmt",
    "transmitted",
    "packetssent",
    "packetstransmitted",
    "packets",
    "requests",
    "requestcount",
    "count",
];

/// The loss that stands for everything.
#[derive(Clone, Copy, Debug)]
pub(super) enum LossScale {
    /// 100 or 1, as the column's name says.
    Stated(f32),
    /// 100 or 1, as its cells suggest.
    Likely(f32),
    /// The loss is a count, out of the number in this column if there is one.
    Count(Option<usize>),
    Unknown,
}

/// The number, and whether it has a percent sign.
fn amount(text: &str) -> Option<(f32, bool)> {
    let bare = text.trim_end_matches('%').trim_end();
    let number = fast_float2::parse(bare).or_else(|_| fast_float2::parse(bare.replace(',', ".")));
    number.ok().map(|number| (number, bare.len() < text.len()))
}

impl LossScale {
    /// `named` says that the user gave the column as the one that marks failures.
    pub fn of(table: &TableReader, column: usize, value: usize, named: bool) -> Self {
        let (name, words) = (&table.header[column], names::words(&table.header[column]));
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
        let amounts = table.cells(column).filter_map(amount).map(|(number, _)| number);
        let total = table.header.iter().position(|name| TOTALS.contains(&names::letters(name).as_str()));
        let is_count = !has(&["loss", "packetloss", "pktloss", "rate"]);
        let above_one = amounts.clone().any(|number| number > 1.0);
        let one_is_all = table.sample.iter().any(|row| {
            amount(row.get_or_empty(column)) == Some((1.0, false)) && !has_value(row.get_or_empty(value))
        });
        if name.contains('%') || has(&["percent", "percentage", "pct", "perc", "pl"]) {
            Self::Stated(100.0)
        } else if has(&["ratio", "fraction"]) && !above_one {
            Self::Stated(1.0)
        } else if is_count && (total.is_some() || above_one) {
            Self::Count(total)
        } else if above_one {
            Self::Likely(100.0)
        } else if one_is_all || named && amounts.clone().all(|number| number.fract() == 0.0) {
            Self::Likely(1.0)
        } else {
            Self::Unknown
        }
    }

    /// `None` for a loss of 1 that may be everything or a hundredth.
    #[inline]
    pub fn failed(self, cells: &impl Cells, column: usize, value: usize) -> Option<bool> {
        let text = cells.text(column);
        let Some((lost, in_percent)) = amount(&text) else {
            return Some(matches!(Word::of(&text), Some(Word::Yes | Word::Bad)));
        };
        let unanswered = || lost > 0.0 && !has_value(&cells.text(value));
        Some(match self {
            _ if in_percent => lost >= 100.0,
            Self::Stated(whole) => lost >= whole,
            Self::Likely(whole) => lost == whole || lost == 100.0 || unanswered(),
            Self::Count(total) => match total.and_then(|total| amount(&cells.text(total))) {
                Some((total, _)) => lost > 0.0 && lost >= total,
                None => unanswered(),
            },
            Self::Unknown if lost == 100.0 || unanswered() => true,
            Self::Unknown if lost == 1.0 => return None,
            Self::Unknown => false,
        })
    }
}
