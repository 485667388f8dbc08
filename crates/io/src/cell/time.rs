//! Slice numbers, Unix times and dates. A time with no offset is in UTC.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use qoscast_core::{Error, Message, Moment, Parameter, Result, TimeKind, message};

use super::{is_one_of, is_whole_number, quoted, trim};
use crate::DateOrder;

const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
/// What may follow a date, once its spaces are gone.
const CLOCKS: [&str; 4] = ["%I:%M:%S%.f%p", "%I:%M%p", "%H:%M:%S%.f", "%H:%M"];
/// Smaller numbers count slices, unless they spell a date as 20240131 does.
const FIRST_COMPACT_DATE: u32 = 19_700_101;

fn instant(at: i64) -> Moment {
    Moment { kind: TimeKind::Instant, at }
}

fn instant_of(time: DateTime, offset: Offset) -> Option<Moment> {
    Some(instant(offset.to_timestamp(time).ok()?.as_millisecond()))
}

fn iso(text: &str) -> Option<Moment> {
    let pieces = Pieces::parse(text).ok()?;
    // A zone's name alone would need this machine's zone database.
    let offset =
        pieces.to_numeric_offset().or(pieces.time_zone_annotation().is_none().then_some(Offset::UTC))?;
    let time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    instant_of(time, offset)
}

#[inline]
pub(crate) fn time_of_number(number: f64) -> Option<Moment> {
    let compact = |padded: f64| {
        let digits = format!("{padded:014.0}");
        iso(&format!("{}T{}", &digits[..8], &digits[8..]))
    };
    match number {
        0.0..1e8 if f64::from(number as u32) != number => None,
        0.0..1e8 if number < FIRST_COMPACT_DATE.into() => {
            Some(Moment { kind: TimeKind::Slice, at: number as i64 })
        }
        0.0..1e8 => compact(number * 1e6),
        1e8..1e10 => Some(instant((number * 1e3 + 0.5) as i64)),
        1.97e11..2.2e11 => compact(number * 100.0),
        1e11..1e13 => Some(instant(number as i64)),
        1.97e13..2.2e13 => compact(number),
        1e14..1e16 => Some(instant((number / 1e3) as i64)),
        1e17..1e19 => Some(instant((number / 1e6) as i64)),
        _ => None,
    }
}

#[inline(always)]
fn digits(bytes: &[u8]) -> Option<i64> {
    let (number, are_digits) = bytes.iter().fold((0_i64, true), |(number, are_digits), byte| {
        (number.wrapping_mul(10).wrapping_add((byte & 15).into()), are_digits & byte.is_ascii_digit())
    });
    are_digits.then_some(number)
}

/// A time after 1970, in the form of RFC 3339 or in that form without the offset.
#[inline(always)]
fn rfc_3339(text: &[u8]) -> Option<Moment> {
    const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
    let (start @ [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', _, _, b':', _, _], rest) =
        text.split_first_chunk()?
    else {
        return None;
    };
    let two = |at: usize| digits(&start[at..at + 2]).map(|number| number as i8);
    let year = digits(&start[..4]).filter(|year| (1971..9999).contains(year))?;
    let date = Date::new(year as i16, two(5)?, two(8)?).ok()?;
    let seconds =
        date.to_datetime(Time::new(two(11)?, two(14)?, two(17)?, 0).ok()?).duration_since(EPOCH).as_secs();
    let (fraction, ahead) = match *rest {
        [ref fraction @ .., b'Z'] => (fraction, 0),
        [ref fraction @ .., sign @ (b'+' | b'-'), h @ b'0'..=b'1', hh, b':', m @ b'0'..=b'5', mm] => {
            let minutes = 60 * digits(&[h, hh])? + digits(&[m, mm])?;
            (fraction, if sign == b'+' { 60 * minutes } else { -60 * minutes })
        }
        _ => (rest, 0),
    };
    let milliseconds = match fraction {
        [] => 0,
        [b'.', few @ ..] if matches!(few.len(), 1 | 2) => digits(few)? * [100, 10][few.len() - 1],
        [b'.', a, b, c, finer @ ..] if finer.len() <= 6 => digits(finer).and(digits(&[*a, *b, *c]))?,
        _ => return None,
    };
    Some(instant(1000 * (seconds - ahead) + milliseconds))
}

/// A time in one of the forms that programs write, which are read quickly.
#[inline(always)]
pub(crate) fn plain_time(text: &str) -> Option<Moment> {
    rfc_3339(text.as_bytes()).or_else(|| time_of_number(fast_float2::parse(text).ok()?))
}

/// A date as people write it.
pub(crate) struct WrittenDate<'a> {
    /// With the day first, and with the month first.
    dates: [Option<Date>; 2],
    /// It is of numbers alone, with the year last.
    pub is_unordered: bool,
    clock: &'a str,
}

impl<'a> WrittenDate<'a> {
    pub fn new(text: &'a str) -> Option<Self> {
        // Web servers' logs put a colon between the year and the hour.
        let (date, clock) = match text.split_once(':') {
            Some((date, clock)) if date.rsplit('/').next().is_some_and(|year| year.len() == 4) => {
                (date, clock)
            }
            Some((before, _)) => text.split_at(before.trim_end_matches(|c: char| c.is_ascii_digit()).len()),
            None => (text, ""),
        };
        let words = date.strip_suffix('T').unwrap_or(date).split([' ', '/', '-', '.', ',']);
        let words = words.map(|word| word.get(..3).filter(|_| !is_whole_number(word)).unwrap_or(word));
        let words: Vec<&str> = words.filter(|word| !word.is_empty() && !is_one_of(word, &WEEKDAYS)).collect();
        let [first, second, third] = words[..] else {
            return None;
        };
        let is_unordered = first.len() != 4 && words.iter().all(|word| is_whole_number(word));
        let year = if third.len() == 2 { format!("20{third}") } else { third.to_owned() };
        let read = |year: &str, month: &str, day: &str| {
            let named = || BrokenDownTime::parse("%b", month).ok()?.month();
            let year = year.parse().ok().filter(|_| year.len() == 4)?;
            Date::new(year, month.parse().ok().or_else(named)?, day.parse().ok()?).ok()
        };
        let dates = match first.len() {
            4 => [read(first, second, third); 2],
            // In 24-01-31 the year could be at either end.
            _ if is_unordered && third.len() != 4 && date.contains('-') => return None,
            _ if is_unordered => [read(&year, second, first), read(&year, first, second)],
            _ => [read(&year, second, first).or(read(&year, first, second)); 2],
        };
        Some(Self { dates, is_unordered, clock })
    }

    /// The order that a date of numbers alone can only be in.
    pub fn evidence(&self) -> Option<DateOrder> {
        match self.dates {
            [Some(_), None] => Some(DateOrder::DayFirst),
            [None, Some(_)] => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    fn is_ambiguous(&self) -> bool {
        matches!(self.dates, [Some(one), Some(other)] if one != other)
    }

    fn moment(&self, order: Option<DateOrder>) -> Option<Moment> {
        let date = self.dates[usize::from(order.or(self.evidence()) == Some(DateOrder::MonthFirst))]?;
        if self.clock.is_empty() {
            return instant_of(date.into(), Offset::UTC);
        }
        let mut clock = self.clock.to_ascii_uppercase();
        clock.retain(|c| !c.is_whitespace());
        let clock = clock.replace("UTC", "").replace("GMT", "");
        let mut formats = CLOCKS.iter().skip(if clock.contains('M') { 0 } else { 2 });
        let (time, length) = formats.find_map(|format| BrokenDownTime::parse_prefix(format, &clock).ok())?;
        let time = date.to_datetime(time.to_time().ok()?);
        match &clock[length..] {
            "" => instant_of(time, Offset::UTC),
            offset => iso(&format!("{time}{offset}")),
        }
    }
}

#[inline]
pub(crate) fn parse_time(text: &str, order: Option<DateOrder>) -> Result<Moment> {
    plain_time(text).map_or_else(|| parse_slowly(text, order), Ok)
}

fn parse_slowly(text: &str, order: Option<DateOrder>) -> Result<Moment> {
    let fault = |what: &str| Error::data(format!("the time {} {what}", quoted(text)));
    if text.as_bytes().get(4) == Some(&b'-')
        && let Some(moment) = iso(text)
    {
        return Ok(moment);
    }
    if let Ok(number) =
        fast_float2::parse::<f64, _>(text).or_else(|_| fast_float2::parse(text.replace(',', ".")))
    {
        return time_of_number(number).ok_or_else(|| {
            fault("is no slice number or Unix time")
                .advise("write dates as 2024-01-31T12:00:00Z, not as a spreadsheet's day numbers")
                .advise(message!["pass ", Parameter::TimeColumn.with("none")])
        });
    }
    let written = WrittenDate::new(text);
    if order.is_none() && written.as_ref().is_some_and(WrittenDate::is_ambiguous) {
        let [day, month] = ["day-first", "month-first"].map(|order| Parameter::DateOrder.with(order));
        return Err(fault("may have the day or the month first")
            .advise(message!["pass ", day, " or ", month])
            .advise("write the year first"));
    }
    iso(text).or_else(|| written?.moment(order)).ok_or_else(|| {
        fault("cannot be read")
            .advise("write a slice number, a Unix time or a date such as 2024-01-31T12:00:00Z")
            .advise(message!["pass ", Parameter::TimeColumn.with("none")])
    })
}

#[inline]
pub(crate) fn check_kind(moment: Moment, text: &str, like: Option<TimeKind>) -> Result<Moment> {
    let wanted = match like {
        Some(TimeKind::Slice) if moment.kind != TimeKind::Slice => "slice numbers",
        Some(TimeKind::Instant) if moment.kind != TimeKind::Instant => "dates or Unix times",
        _ => return Ok(moment),
    };
    Err(Error::data(format!(
        "the time {} does not fit the earlier times, which are {wanted}; give {wanted}",
        quoted(text)
    )))
}

/// Reads a slice number, a Unix time in seconds or finer, or a date. It has to be of the kind `like`.
pub fn parse_moment(text: &str, like: Option<TimeKind>) -> Result<Moment> {
    check_kind(parse_time(trim(text), None)?, text, like)
}

/// The kind of time that the text is, if it is one, whichever way its day and month are meant.
pub(crate) fn kind_of_time(text: &str) -> Option<TimeKind> {
    parse_time(text, None)
        .or_else(|_| parse_time(text, Some(DateOrder::DayFirst)))
        .ok()
        .map(|moment| moment.kind)
}

/// The seconds in a length of time such as `15m`, given for `option`.
pub fn parse_length(text: &str, option: impl Into<Message>) -> Result<i64> {
    let span = trim(text).parse::<jiff::Span>().ok();
    let length = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
    let whole = length.filter(|length| length.as_secs() > 0 && length.subsec_nanos() == 0);
    whole.map(|length| length.as_secs()).ok_or_else(|| {
        Error::usage(message![option, " ", quoted(text), " is not a length of time in whole seconds"])
            .advise("write one such as 30s, 15m, 6h or 1d")
    })
}

/// One end of the range of times to read.
pub(crate) enum Bound {
    At(Moment),
    /// So many milliseconds back.
    Before(i64),
}

pub(crate) fn parse_bound(text: &str, option: Parameter, like: Option<TimeKind>) -> Result<Bound> {
    let length = |_| parse_length(text, option).map(|seconds| Bound::Before(1000 * seconds));
    parse_moment(text, like).map(Bound::At).or_else(length).map_err(|_| {
        Error::usage(message![option, " ", quoted(text), " is no time"])
            .advise("write one such as 2024-01-31T12:00:00Z, or a length such as 6h")
    })
}

pub(crate) fn describe_length(seconds: i64) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds % size == 0).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_form_means_what_the_library_says() {
        let texts = [
            "2024-02-29T23:59:59Z",
            "1971-01-01 00:00:00.5",
            "2025-10-31T09:30:07.25+05:30",
            "2038-12-09T19:00:00.123456789-11:00",
        ];
        for text in texts {
            assert!(rfc_3339(text.as_bytes()).is_some(), "{text}");
            for (place, other) in
                (0..text.len()).flat_map(|place| "01369:-+.TZ x".chars().map(move |c| (place, c)))
            {
                let (before, after) = (&text[..place], &text[place + 1..]);
                for text in
                    [format!("{before}{other}{after}"), format!("{before}{other}"), format!("{text}{other}")]
                {
                    assert!(
                        rfc_3339(text.as_bytes()).is_none_or(|quick| Some(quick) == iso(&text)),
                        "{text}"
                    );
                }
            }
        }
    }
}
