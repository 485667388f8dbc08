//! The server's log, which goes through `tracing`.

use qoscast::core::{Message, Meter, Observer, Wording, printable};

pub fn info(message: impl AsRef<str>) {
    tracing::info!("{}", printable(message.as_ref()));
}

pub fn warn(message: impl AsRef<str>) {
    tracing::warn!("{}", printable(message.as_ref()));
}

/// Progress that nobody is shown.
pub struct SilentMeter;

impl Meter for SilentMeter {
    fn advance(&self, _: u64) {}
}

/// Logs the library's notices.
pub struct NoticeLog(pub Wording);

impl Observer for NoticeLog {
    fn start(&self, _: &str, _: u64) -> Box<dyn Meter> {
        Box::new(SilentMeter)
    }

    fn notice(&self, message: &Message) {
        info(message.worded(self.0));
    }
}
