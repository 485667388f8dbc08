//! What the text of a status says of a probe.

use crate::cell::is_one_of;
use crate::names;

const YES: [&str; 7] = ["1", "true", "yes", "y", "t", "1.0", "1,0"];
const NO: [&str; 7] = ["0", "false", "no", "n", "f", "0.0", "0,0"];
const GOOD: [&str; 27] = [
    "ok",
    "success",
    "up",
    "succeeded",
    "successful",
    "pass",
    "passed",
    "good",
    "healthy",
    "reachable",
    "alive",
    "available",
    "online",
    "connected",
    "complete",
    "completed",
    "finished",
    "done",
    "slow",
    "degraded",
    "warning",
    "noerror",
    "no error",
    "no_error",
    "no errors",
    "[]",
    "{}",
];
/// These also turn up inside harmless words, as in `download` and `failover`.
const BAD_WORDS: [&str; 19] = [
    "fail",
    "failing",
    "err",
    "error",
    "errors",
    "errored",
    "down",
    "reset",
    "lost",
    "dead",
    "nok",
    "ko",
    "bad",
    "offline",
    "critical",
    "dropped",
    "servfail",
    "exception",
    "denied",
];
const BAD_PARTS: [&str; 15] = [
    "failed",
    "failure",
    "timeout",
    "timedout",
    "deadlineexceeded",
    "refused",
    "unreach",
    "connreset",
    "unavail",
    "cancel",
    "abort",
    "unhealthy",
    "unsuccess",
    "nxdomain",
    "noroute",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Word {
    Yes,
    No,
    Good,
    Bad,
    /// Any other whole number, alone or before its reason, as in `503 Service Unavailable`.
    Code(i32),
}

impl Word {
    pub fn of(text: &str) -> Option<Self> {
        // Nearly every row holds one of these.
        match text {
            "" => return None,
            "1" | "true" => return Some(Self::Yes),
            "0" | "false" => return Some(Self::No),
            "200" => return Some(Self::Code(200)),
            "ok" => return Some(Self::Good),
            _ => {}
        }
        let text = text.strip_suffix('.').unwrap_or(text);
        let number = text.split(' ').next().unwrap_or(text);
        let number = number.strip_suffix(".0").or(number.strip_suffix(",0")).unwrap_or(number);
        if is_one_of(text, &YES) {
            Some(Self::Yes)
        } else if is_one_of(text, &NO) {
            Some(Self::No)
        } else if is_one_of(text, &GOOD) {
            Some(Self::Good)
        } else if let Ok(code) = number.parse() {
            Some(Self::Code(code))
        } else {
            let letters = names::letters(text);
            let bad = letters == "notok"
                || BAD_PARTS.iter().any(|part| letters.contains(part))
                || names::words(text).iter().any(|word| BAD_WORDS.contains(&word.as_str()));
            bad.then_some(Self::Bad)
        }
    }

    /// Whether it is a success that servers often send, and so marks a column of HTTP statuses.
    pub fn is_http_success(self) -> bool {
        matches!(self, Self::Code(200..=206 | 301..=304 | 307 | 308))
    }

    /// Whether it is an HTTP error that is unlikely to be a size or a setting.
    pub fn is_http_error(self) -> bool {
        matches!(self, Self::Code(401 | 403 | 404 | 408 | 429 | 499 | 502..=504))
    }

    /// Whether the probe failed, where this is its status.
    pub fn failed(self) -> Option<bool> {
        match self {
            Self::Yes | Self::Good | Self::Code(101 | 200..=226 | 300..=308) => Some(false),
            // curl gives the HTTP status 000 where there was no answer.
            Self::No | Self::Bad | Self::Code(..=0 | 400..600) => Some(true),
            Self::Code(_) => None,
        }
    }
}
