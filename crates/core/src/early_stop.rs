/// What the latest round did to the held-out error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The best so far: keep this round's parameters.
    Best,
    Continue,
    /// No gain for `patience` rounds: stop, and use the kept parameters.
    Stop,
}

/// Stops training when the held-out error no longer falls.
#[derive(Clone, Debug)]
pub struct EarlyStop {
    patience: usize,
    best: f64,
    since_best: usize,
}

impl EarlyStop {
    pub fn new(patience: usize) -> Self {
        Self { patience, best: f64::INFINITY, since_best: 0 }
    }

    /// `error` is `None` where there are no held-out rows; the latest round then counts as best.
    pub fn judge(&mut self, error: Option<f64>) -> Verdict {
        if error.is_none_or(|error| error < self.best) {
            self.best = error.unwrap_or(self.best);
            self.since_best = 0;
            return Verdict::Best;
        }
        self.since_best += 1;
        match self.since_best >= self.patience {
            true => Verdict::Stop,
            false => Verdict::Continue,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{EarlyStop, Verdict::*};

    #[test]
    fn stops_after_patience_rounds_without_gain() {
        let mut stop = EarlyStop::new(2);
        let verdicts = [3.0, 4.0, 2.0, f64::NAN, 2.0].map(|error| stop.judge(Some(error)));
        assert_eq!(verdicts, [Best, Continue, Best, Continue, Stop]);
    }
}
