//! A range query gives the latest sample at each step, so a step shorter than the scrape interval
//! gives each probe several times.

use super::{Probe, Probes};

/// How long a range query goes on repeating the last sample, by default.
const LOOKBACK_MILLISECONDS: u64 = 300_000;
/// Two probes may well both give 12.5, but hardly the same six digits.
const PRECISE_DIGITS: usize = 6;
/// Round values show a step only where this many streaks all have lengths with a common factor.
const STREAKS_OF_ROUND_VALUES: usize = 8;

fn is_precise(probe: &Probe) -> bool {
    let mantissa = format!("{:e}", probe.value);
    mantissa.bytes().take_while(|&byte| byte != b'e').filter(u8::is_ascii_digit).count() >= PRECISE_DIGITS
}

/// The stretches of equal probes.
fn streaks(probes: &[Probe]) -> impl Iterator<Item = &[Probe]> {
    probes.chunk_by(|a, b| {
        a.value.to_bits() == b.value.to_bits()
            && a.failed == b.failed
            && a.at.abs_diff(b.at) <= LOOKBACK_MILLISECONDS
    })
}

/// The streaks that the ends of the range have not cut short.
fn inner_streaks(probes: &[Probe]) -> Vec<&[Probe]> {
    let mut inner: Vec<_> = streaks(probes).skip(1).collect();
    inner.pop();
    inner
}

fn median(mut numbers: Vec<f64>) -> Option<f64> {
    numbers.sort_by(f64::total_cmp);
    numbers.get(numbers.len() / 2).copied()
}

/// How many steps a scrape lasts, by the values that cannot have come twice.
fn steps_by_precise_values(probes: &[Probe]) -> Option<f64> {
    let precise = inner_streaks(probes).into_iter().filter(|streak| is_precise(&streak[0]));
    let lengths: Vec<f64> = precise.map(|streak| streak.len() as f64).collect();
    // A missed scrape makes a streak longer.
    let usual = median(lengths.clone())?;
    let lengths: Vec<f64> =
        lengths.into_iter().filter(|&length| length < 2.0 * usual || length == 2.0).collect();
    Some(lengths.iter().sum::<f64>() / lengths.len() as f64)
}

fn steps_by_common_factor(all: &Probes) -> Option<f64> {
    fn common_factor(a: usize, b: usize) -> usize {
        if b == 0 { a } else { common_factor(b, a % b) }
    }
    let lengths: Vec<usize> =
        all.values().flat_map(|probes| inner_streaks(probes)).map(<[Probe]>::len).collect();
    (lengths.len() >= STREAKS_OF_ROUND_VALUES).then(|| lengths.into_iter().fold(0, common_factor) as f64)
}

/// Leaves one probe of each scrape, and gives the number dropped. Failures and round values look
/// alike from one scrape to the next, so a streak of them is thinned as much as the others are.
pub(super) fn drop_copies(all: &mut Probes) -> u64 {
    let own: Vec<Option<f64>> = all.values().map(|probes| steps_by_precise_values(probes)).collect();
    let usual = median(own.iter().flatten().copied().collect()).or_else(|| {
        let precise = all.values().flat_map(|probes| streaks(probes)).filter(|streak| is_precise(&streak[0]));
        precise.map(|streak| streak.len() as f64).reduce(f64::max).or_else(|| steps_by_common_factor(all))
    });
    let mut dropped = 0;
    for (probes, own) in all.values_mut().zip(own) {
        let (steps, mut kept) = (own.or(usual).unwrap_or(1.0), Vec::new());
        for streak in streaks(probes) {
            let scrapes = match streak.len() {
                1 => 1,
                _ if is_precise(&streak[0]) => 1,
                length => ((length as f64 / steps).round() as usize).max(1),
            };
            kept.extend((0..scrapes).map(|scrape| streak[scrape * streak.len() / scrapes]));
        }
        dropped += (probes.len() - kept.len()) as u64;
        *probes = kept;
    }
    dropped
}
