//! What a column's name says of a probe's fate.

use crate::names;

/// These leave a name as plain as it is without them: `is_ok`, `http.response.status`.
const QUALIFIERS: [&str; 19] = [
    "is", "was", "has", "probe", "https", "http", "response", "resp", "request", "req", "check", "ping",
    "icmp", "test", "call", "result", "curl", "fields", "tags",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OutcomeKind {
    /// True or false, and the last word.
    Success,
    /// True or false, of one condition for success.
    Reply,
    Status,
    /// True or false.
    Failure,
    /// Empty or 0, or else the reason for a failure.
    Error,
    /// 0 is a success, and no other number is.
    ExitCode,
    /// A share or a count of packets or requests.
    Loss,
    /// A count of replies.
    Received,
    /// A count or a share of requests that succeeded.
    Successes,
    /// It may be a status, if its cells look like one.
    Possible,
}

fn plain(letters: &str, qualified: bool) -> Option<OutcomeKind> {
    Some(match letters {
        "success" | "succeeded" | "successful" | "ok" | "up" | "reachable" | "passed"
        | "expectedresponse" => OutcomeKind::Success,
        "alive" | "responded" | "answered" | "available" | "healthy" | "online" | "connected" => {
            OutcomeKind::Reply
        }
        "successes" | "successcount" | "successrate" | "successratio" | "successpercent" | "successpct" => {
            OutcomeKind::Successes
        }
        "status" | "statuscode" | "result" | "outcome" => OutcomeKind::Status,
        "resultcode" | "returncode" | "retcode" | "rc" | "rcode" | "grpcstatus" | "grpccode"
        | "grpcstatuscode" | "error" | "err" | "errormessage" | "errormsg" | "errmsg" | "errorcode"
        | "errcode" | "errortype" | "exception" | "failurereason" | "failuremessage" => OutcomeKind::Error,
        "code" if qualified => OutcomeKind::Status,
        "exit" | "exitcode" | "exitstatus" | "errno" => OutcomeKind::ExitCode,
        "failed" | "failure" | "fail" | "timeout" | "timedout" | "unreachable" | "down" => {
            OutcomeKind::Failure
        }
        "pl" | "packetloss" | "pktloss" | "errors" | "failures" | "errorrate" | "failurerate"
        | "errorcount" | "failurecount" | "failedrequests" | "numerrors" | "numfailures" => OutcomeKind::Loss,
        "received" | "recv" | "rcv" | "rcvd" | "replies" | "packetsreceived" | "receivedpackets"
        | "packetsrecv" => OutcomeKind::Received,
        "code" | "state" | "health" | "verdict" | "message" | "msg" | "reason" | "http" | "response" => {
            OutcomeKind::Possible
        }
        _ => return None,
    })
}

impl OutcomeKind {
    pub fn of(name: &str) -> Option<Self> {
        let letters = names::letters(name);
        let mut shorter = std::iter::successors(Some(letters.as_str()), |rest| {
            QUALIFIERS.iter().find_map(|word| rest.strip_prefix(word))
        });
        shorter.find_map(|rest| plain(rest, rest.len() < letters.len())).or_else(|| {
            let words = names::words(name);
            let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
            let last = words.last()?.as_str();
            // A radio link's path loss is in decibels.
            if has(&["loss", "lost", "dropped"]) && !has(&["db", "path"]) {
                Some(Self::Loss)
            } else if letters.ends_with("exitcode") || last == "errno" {
                Some(Self::ExitCode)
            } else {
                let endings = ["status", "state", "result", "outcome", "success", "ok", "failed", "error"];
                (endings.contains(&last) || letters.ends_with("statuscode")).then_some(Self::Possible)
            }
        })
    }

    /// Whether the name alone says that the column is no id or attribute.
    pub fn is_plain(self) -> bool {
        self != Self::Possible
    }

    /// Whether it counts packets, which says nothing of a probe that failed in another way.
    pub fn is_count(self) -> bool {
        matches!(self, Self::Loss | Self::Received | Self::Successes)
    }
}
