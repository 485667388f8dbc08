//! Slice numbers, Unix times and dates. A time with no offset is in UTC.

use std::borrow::Cow;

use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use qoscast_core::{Error, Moment, Result, TimeKind};

use super::{is_missing, is_whole_number};
use crate::DateOrder;
use crate::table::{Cells, Table, quoted, trim};

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
/// Smaller numbers count slices, unless they spell a date as 20240131 does.
const FIRST_COMPACT_DATE: u32 = 19_700_101;

fn instant(at: i64) -> Moment {
    Moment { kind: TimeKind::Instant, at }
}

fn iso(text: &str) -> Option<Moment> {
    let pieces = Pieces::parse(text).ok()?;
    // A zone's name alone would need this machine's zone database.
    let offset =
        pieces.to_numeric_offset().or(pieces.time_zone_annotation().is_none().then_some(Offset::UTC))?;
    let time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    Some(instant(offset.to_timestamp(time).ok()?.as_millisecond()))
}

fn numeric(number: f64) -> Option<Moment> {
    let compact = |padded: f64| {
        let digits = format!("{padded:014.0}");
        iso(&format!("{}T{}", &digits[..8], &digits[8..]))
    };
    match number {
        0.0..1e8 if number.fract() != 0.0 => None,
        0.0..1e8 if number < FIRST_COMPACT_DATE.into() => {
            Some(Moment { kind: TimeKind::Slice, at: number as i64 })
        }
        0.0..1e8 => compact(number * 1e6),
        1e8..1e10 => Some(instant((number * 1e3).round() as i64)),
        1.97e11..2.2e11 => compact(number * 100.0),
        1e11..1e13 => Some(instant(number as i64)),
        1.97e13..2.2e13 => compact(number),
        1e14..1e16 => Some(instant((number / 1e3) as i64)),
        1e17..1e19 => Some(instant((number / 1e6) as i64)),
        _ => None,
    }
}

/// A date as people write it.
struct Written<'a> {
    year: u32,
    /// The day and the month, as they stand if `order` is not known.
    parts: [u32; 2],
    order: Option<DateOrder>,
    clock: &'a str,
}

impl<'a> Written<'a> {
    fn new(text: &'a str) -> Option<Self> {
        let hours =
            text.find(':').map(|colon| text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let (date, clock) = text.split_at(hours.unwrap_or(text.len()));
        let among = |names: &[&str], word: &str| {
            names.iter().position(|name| word.get(..3).is_some_and(|start| start.eq_ignore_ascii_case(name)))
        };
        let words = date.strip_suffix('T').unwrap_or(date).split([' ', '/', '-', '.', ',']);
        let mut words = words.filter(|word| !word.is_empty() && among(&WEEKDAYS, word).is_none());
        let [Some(first), Some(second), Some(third), None] = std::array::from_fn(|_| words.next()) else {
            return None;
        };
        let number = |word: &str| word.parse::<u32>().ok();
        let month = |word| among(&MONTHS, word).map(|index| index as u32 + 1);
        let (year, parts, order) = match (month(first), month(second)) {
            (None, named) if first.len() == 4 => {
                (first, [named.or(number(second))?, number(third)?], Some(DateOrder::MonthFirst))
            }
            (Some(month), None) => (third, [month, number(second)?], Some(DateOrder::MonthFirst)),
            (None, Some(month)) => (third, [number(first)?, month], Some(DateOrder::DayFirst)),
            // In 24-01-31 the year could be at either end.
            _ if third.len() != 4 && date.contains('-') => return None,
            _ => (third, [number(first)?, number(second)?], None),
        };
        let year = match year.len() {
            2 => 2000 + number(year)?,
            4 => number(year)?,
            _ => return None,
        };
        Some(Self { year, parts, order, clock })
    }

    /// The order that a date of numbers alone can only be in.
    fn evidence(&self) -> Option<DateOrder> {
        match (self.order, self.parts) {
            (None, [(13..), ..=12]) => Some(DateOrder::DayFirst),
            (None, [..=12, (13..)]) => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    fn is_ambiguous(&self) -> bool {
        self.order.is_none()
            && self.parts[0] != self.parts[1]
            && self.parts.iter().all(|part| (1..=12).contains(part))
    }

    fn moment(&self, order: Option<DateOrder>) -> Option<Moment> {
        let [day, month] = match self.order.or(order).or(self.evidence()) {
            Some(DateOrder::MonthFirst) => [self.parts[1], self.parts[0]],
            _ => self.parts,
        };
        let clock = self.clock.to_uppercase().replace("UTC", "").replace("GMT", "");
        let clock: String = clock.split_whitespace().collect();
        let (hour, rest) = clock.split_once(':').unwrap_or(("0", "00"));
        let hour = match (hour.parse::<u8>().ok()?, rest.contains("AM"), rest.contains("PM")) {
            (hour, false, false) => hour,
            (hour @ 1..=12, _, afternoon) => hour % 12 + 12 * u8::from(afternoon),
            _ => return None,
        };
        let rest = rest.replace("AM", "").replace("PM", "");
        iso(&format!("{:04}-{month:02}-{day:02}T{hour:02}:{rest}", self.year))
    }
}

#[inline]
fn parse(text: &str, order: Option<DateOrder>) -> Result<Moment> {
    match text.len() {
        ..8 if is_whole_number(text) => Ok(Moment {
            kind: TimeKind::Slice,
            at: text.bytes().fold(0, |at, digit| 10 * at + i64::from(digit - b'0')),
        }),
        _ => parse_slowly(text, order),
    }
}

fn parse_slowly(text: &str, order: Option<DateOrder>) -> Result<Moment> {
    let fault = |what: &str| Error::Data(format!("the time {} {what}", quoted(text)));
    if text.as_bytes().get(4) == Some(&b'-')
        && let Some(moment) = iso(text)
    {
        return Ok(moment);
    }
    if let Ok(number) =
        fast_float2::parse::<f64, _>(text).or_else(|_| fast_float2::parse(text.replace(',', ".")))
    {
        return numeric(number).ok_or_else(|| {
            fault("is no slice number or Unix time; write dates as 2024-01-31T12:00:00Z, not as a spreadsheet's day \
                   numbers, or pass --time-column none")
        });
    }
    let written = Written::new(text);
    if order.is_none() && written.as_ref().is_some_and(Written::is_ambiguous) {
        return Err(fault(
            "may have the day or the month first; pass --date-order day-first or --date-order month-first",
        ));
    }
    iso(text).or_else(|| written?.moment(order)).ok_or_else(|| {
        fault("cannot be read; write a slice number, a Unix time or a date such as 2024-01-31T12:00:00Z, or pass --time-column none")
    })
}

#[inline]
fn check_kind(moment: Moment, text: &str, like: Option<TimeKind>) -> Result<Moment> {
    let wanted = match like {
        Some(TimeKind::Slice) if moment.kind != TimeKind::Slice => "slice numbers",
        Some(TimeKind::Instant) if moment.kind != TimeKind::Instant => "dates or Unix times",
        _ => return Ok(moment),
    };
    Err(Error::Data(format!(
        "the time {} does not fit the earlier times, which are {wanted}; give {wanted}",
        quoted(text)
    )))
}

/// Reads a slice number, a Unix time in seconds or finer, or a date. It has to be of the kind `like`.
pub fn parse_moment(text: &str, like: Option<TimeKind>) -> Result<Moment> {
    check_kind(parse(trim(text), None)?, text, like)
}

/// The kind of time that the text is, if it is one, whichever way its day and month are meant.
pub(crate) fn kind_of_time(text: &str) -> Option<TimeKind> {
    parse(text, None).or_else(|_| parse(text, Some(DateOrder::DayFirst))).ok().map(|moment| moment.kind)
}

/// The seconds in a length of time such as `15m`, given for `option`.
pub(crate) fn parse_length(text: &str, option: &str) -> Result<i64> {
    let span = trim(text).parse::<jiff::Span>().ok();
    let length = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
    let whole = length.filter(|length| length.as_secs() > 0 && length.subsec_nanos() == 0);
    whole.map(|length| length.as_secs()).ok_or_else(|| {
        Error::Usage(format!(
            "{option} {} is not a length of time in whole seconds; write one such as 30s, 15m, 6h or 1d",
            quoted(text)
        ))
    })
}

/// What `--since` or `--until` is given.
pub(crate) enum Bound {
    At(Moment),
    /// So many milliseconds back.
    Before(i64),
}

pub(crate) fn parse_bound(text: &str, option: &str, like: Option<TimeKind>) -> Result<Bound> {
    let length = |_| parse_length(text, option).map(|seconds| Bound::Before(1000 * seconds));
    parse_moment(text, like).map(Bound::At).or_else(length).map_err(|_| {
        Error::Usage(format!(
            "{option} {} is no time; write one such as 2024-01-31T12:00:00Z, or a length such as 6h",
            quoted(text)
        ))
    })
}

pub(crate) fn describe_length(seconds: i64) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds % size == 0).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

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
        table: &Table,
        columns: TimeColumns,
        order: Option<DateOrder>,
        like: Option<TimeKind>,
    ) -> Self {
        let mut cells = table.cells(columns.main);
        let unordered =
            cells.clone().take(10).any(|cell| Written::new(cell).is_some_and(|date| date.order.is_none()));
        let search = || table.search(|record| Written::new(record.get(columns.main))?.evidence());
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
        match parse(text, self.order) {
            Ok(moment) => check_kind(moment, text, self.kind).map(Some),
            Err(_) if is_missing(text) || text == "-1" => Ok(None),
            Err(error) => Err(error),
        }
    }
}
