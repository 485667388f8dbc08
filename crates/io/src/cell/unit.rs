use qoscast_core::{Better, names};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Dimension {
    Time,
    Rate,
    Share,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Unit {
    pub name: &'static str,
    dimension: Dimension,
    /// In nanoseconds or bits a second, so that every size is a whole number.
    size: f64,
}

/// The size and the spellings of each unit, beginning with the one that is shown.
const TIMES: [(f64, &[&str]); 6] = [
    (1.0, &["ns", "nsec", "nanos", "nanosecond", "nanoseconds"]),
    (1e3, &["us", "µs", "μs", "usec", "micros", "microsecond", "microseconds"]),
    (1e6, &["ms", "msec", "msecs", "millis", "millisecond", "milliseconds"]),
    (1e9, &["s", "sec", "secs", "second", "seconds"]),
    (6e10, &["min", "mins", "minute", "minutes"]),
    (3.6e12, &["h", "hour", "hours"]),
];
const BIT_RATES: [(f64, &[&str]); 4] = [
    (1.0, &["bps", "b/s", "bit/s", "bits/s", "bits/sec"]),
    (1e3, &["kbps", "kb/s", "kbit/s", "kbits/s", "kbits/sec"]),
    (1e6, &["Mbps", "mb/s", "mbit/s", "mbits/s", "mbits/sec"]),
    (1e9, &["Gbps", "gb/s", "gbit/s", "gbits/s", "gbits/sec"]),
];
const BYTE_RATES: [(f64, &[&str]); 7] = [
    (8.0, &["B/s", "Bps"]),
    (8e3, &["kB/s", "KB/s", "kBps", "KBps"]),
    (8e6, &["MB/s", "MBps"]),
    (8e9, &["GB/s", "GBps"]),
    (8192.0, &["KiB/s"]),
    (8_388_608.0, &["MiB/s"]),
    (8_589_934_592.0, &["GiB/s"]),
];

/// The unit that ends a column's name, as the readers spell it.
pub fn unit_in_name(name: &str) -> Option<&'static str> {
    Unit::in_name(name).map(|unit| unit.name)
}

impl Unit {
    pub fn named(text: &str) -> Option<Self> {
        let find = |units: &[(f64, &[&'static str])], dimension, same: fn(&str, &str) -> bool| {
            let (size, names) = units.iter().find(|(_, names)| names.iter().any(|name| same(name, text)))?;
            Some(Self { name: names[0], dimension, size: *size })
        };
        // Only a capital B tells bytes from bits.
        find(&TIMES, Dimension::Time, str::eq_ignore_ascii_case)
            .or_else(|| find(&BYTE_RATES, Dimension::Rate, |name, text| name == text))
            .or_else(|| find(&BIT_RATES, Dimension::Rate, str::eq_ignore_ascii_case))
            .or_else(|| find(&[(1.0, &["%"])], Dimension::Share, str::eq_ignore_ascii_case))
    }

    /// The unit that ends a column's name: `rtt_ms`, `Latency (s)`, `rateMbps`, `speed [MB/s]`.
    pub fn in_name(name: &str) -> Option<Self> {
        let words = names::words(name);
        let last =
            name.rsplit(|c: char| !c.is_alphanumeric() && !"/%".contains(c)).find(|part| !part.is_empty())?;
        let unit =
            Self::named(last).or_else(|| Self::named(words.last().filter(|_| !last.contains('/'))?))?;
        let is_rate =
            words.iter().any(|word| word == "per") || Better::from_name(name) == Some(Better::Higher);
        // `rtt_min` is a minimum, `bytes_per_second` is no time, and `s` alone may be anything.
        let misleads = unit.dimension == Dimension::Time && (unit.size > 1e9 || is_rate || name.len() == 1);
        (!misleads).then_some(unit)
    }

    pub fn better(self) -> Option<Better> {
        match self.dimension {
            Dimension::Time => Some(Better::Lower),
            Dimension::Rate => Some(Better::Higher),
            Dimension::Share => None,
        }
    }

    /// `None` if the units measure different things.
    pub fn convert(self, value: f64, to: Self) -> Option<f64> {
        (self.dimension == to.dimension).then(|| if self == to { value } else { value * self.size / to.size })
    }
}
