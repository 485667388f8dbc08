//! Reads raw samples from a live server.
//!
//! A range query would evaluate the series at fixed steps, repeating some samples and missing
//! others. An instant query of `series[window]` returns each sample once, with its own time.

use std::time::Duration;

use qoscast_core::{Error, Parameter, Result, Run, TimeKind, message};

use super::client::{Client, Reply};
use super::counters::histogram_of;
use super::selector::Selector;
use super::{Collection, outcomes};
use crate::ReadOptions;
use crate::cell::{Bound, parse_bound, quoted};

const DEFAULT_QUERY: &str = "probe_duration_seconds";
const DEFAULT_SINCE: &str = "24h";
/// Windows, in milliseconds, are halved when the server refuses one and doubled while they are small.
const FIRST_WINDOW: i64 = 3_600_000;
const SHORTEST_WINDOW: i64 = 1000;
const SMALL_ANSWER_SAMPLES: usize = 200_000;
/// How often in a row a busy server is asked again. The wait doubles each time.
const RETRIES: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const WAIT_BETWEEN_CHECKS: Duration = Duration::from_millis(50);

struct Reading<'a> {
    client: Client,
    /// In milliseconds.
    range: (i64, i64),
    into: &'a mut Collection,
    run: &'a Run,
}

impl Reading<'_> {
    fn wait(&self, length: Duration) -> Result<()> {
        (0..length.min(LONGEST_WAIT).as_millis() / WAIT_BETWEEN_CHECKS.as_millis()).try_for_each(|_| {
            std::thread::sleep(WAIT_BETWEEN_CHECKS);
            self.run.check()
        })
    }

    /// Returns the number of samples.
    fn read(&mut self, selector: &str) -> Result<usize> {
        let (mut start, end) = self.range;
        let task = self.run.task("querying", (end - start) as u64);
        let (mut window, mut total, mut retries) = (FIRST_WINDOW, 0, 0);
        while start < end {
            let length = window.min(end - start);
            match self.client.ask(selector, start, start + length)? {
                Reply::Series { series, warnings } => {
                    self.into.add_warnings(&self.client.name, &warnings);
                    let count = self.into.add(series)?;
                    if count < SMALL_ANSWER_SAMPLES && retries == 0 {
                        window = window.saturating_mul(2);
                    }
                    (start, total, retries) = (start + length, total + count, 0);
                    task.advance(length as u64)?;
                }
                Reply::TooMuch(cause) if length <= SHORTEST_WINDOW => {
                    return Err(self
                        .client
                        .fault(format!("{cause}, even for one second of data"))
                        .advise(message!["select fewer series with ", Parameter::Query]));
                }
                Reply::TooMuch(_) => {
                    window = length / 2;
                    self.run.check()?;
                }
                Reply::Busy { cause, .. } if retries == RETRIES => {
                    return Err(self
                        .client
                        .fault(format!("{cause}, also on {RETRIES} more tries; try again later")));
                }
                Reply::Busy { wait, timed_out, .. } => {
                    self.wait(wait.unwrap_or(FIRST_WAIT * 2u32.pow(retries)))?;
                    window = if timed_out { SHORTEST_WINDOW.max(length / 2) } else { window };
                    retries += 1;
                }
            }
        }
        Ok(total)
    }

    /// Reads the first of the selectors that has samples, and says whether one has.
    fn read_first(&mut self, selectors: impl IntoIterator<Item = String>) -> Result<bool> {
        for selector in selectors {
            if self.read(&selector)? > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Reads the selected series or, for a classic histogram by any of its names, its sum and count.
    fn read_values(&mut self, query: &str, selector: &Selector) -> Result<bool> {
        let Some(metric) = &selector.metric else { return Ok(self.read(query)? > 0) };
        let found = !metric.ends_with("_bucket") && self.read(query)? > 0;
        let Some(base) = histogram_of(metric).or((!found).then_some(metric)) else { return Ok(true) };
        let mut parts = false;
        for part in [format!("{base}_sum"), format!("{base}_count")].iter().filter(|part| *part != metric) {
            parts |= self.read(&selector.part(part))? > 0;
        }
        Ok(found || parts)
    }
}

/// The start and the end of the range, in milliseconds.
fn range(options: &ReadOptions) -> Result<(i64, i64)> {
    let resolve = |text: &str, option: Parameter, end: i64| {
        parse_bound(text, option, Some(TimeKind::Instant)).map(|bound| match bound {
            Bound::At(moment) => moment.at,
            Bound::Before(length) => end - length,
        })
    };
    let now = jiff::Timestamp::now().as_millisecond();
    let end = options.until.as_ref().map_or(Ok(now), |text| resolve(text, Parameter::Until, now))?;
    let start = resolve(options.since.as_deref().unwrap_or(DEFAULT_SINCE), Parameter::Since, end)?.max(0);
    if start >= end {
        return Err(Error::usage(message![
            Parameter::Since,
            " must be before ",
            Parameter::Until,
            ", and before now"
        ]));
    }
    Ok((start, end))
}

pub(crate) fn query(url: &str, options: &ReadOptions, into: &mut Collection, run: &Run) -> Result<()> {
    let mut reading =
        Reading { client: Client::new(url, &options.headers)?, range: range(options)?, into, run };
    let query = options.query.as_deref().unwrap_or(DEFAULT_QUERY).trim();
    let selector = Selector::new(query);
    if !reading.read_values(query, &selector)? {
        return Err(reading
            .client
            .fault(format!("{} has no sample in that time", quoted(query)))
            .advise(message!["check ", Parameter::Query])
            .advise(message!["pass an earlier ", Parameter::Since]));
    }
    let mut usual = reading.into.metrics.keys().map(|metric| outcomes::usual(metric, options));
    let usual = usual.find(|names| !names.is_empty()).unwrap_or_default().to_vec();
    let given = outcomes::given(options).map(|(name, _)| name).filter(|name| !usual.contains(name));
    for names in given.map(|name| vec![name]).chain([usual.clone()]) {
        let others = names.into_iter().filter(|&name| Some(name) != selector.metric.as_deref());
        reading.read_first(others.flat_map(|name| selector.outcomes(name)))?;
    }
    reading.into.sources.push(reading.client.name);
    Ok(())
}
