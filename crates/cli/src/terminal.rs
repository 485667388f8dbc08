//! Progress bars and notices on stderr.

use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use qoscast::core::{Message, Meter, Observer, printable};

use crate::wording::as_flags;

/// Work that ends sooner shows no bar.
const QUIET_FOR: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Terminal {
    bars: MultiProgress,
}

impl Terminal {
    pub fn line(&self, text: &str) {
        let text = printable(text);
        self.bars.suspend(|| {
            let _ = writeln!(std::io::stderr(), "{text}");
        });
    }
}

struct Bar {
    bar: ProgressBar,
    bars: MultiProgress,
    started: Instant,
    shown: std::sync::Once,
}

impl Meter for Bar {
    fn advance(&self, amount: u64) {
        self.bar.inc(amount);
        if !self.shown.is_completed() && self.started.elapsed() > QUIET_FOR {
            self.shown.call_once(|| drop(self.bars.add(self.bar.clone())));
        }
    }
}

impl Observer for Terminal {
    fn start(&self, name: &str, total: u64) -> Box<dyn Meter> {
        let style = ProgressStyle::with_template("{msg} {bar:30} {percent:>3}% {eta} left");
        let bar = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden())
            .with_style(style.expect("the template is valid"))
            .with_message(printable(name).into_owned())
            .with_finish(ProgressFinish::AndClear);
        Box::new(Bar { bar, bars: self.bars.clone(), started: Instant::now(), shown: std::sync::Once::new() })
    }

    fn notice(&self, message: &Message) {
        self.line(&message.worded(as_flags));
    }
}
