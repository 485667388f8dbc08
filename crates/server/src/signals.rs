//! What the process does on signals.

#[cfg(not(unix))]
pub use other::*;
#[cfg(unix)]
pub use unix::*;

#[cfg(unix)]
mod unix {
    use std::io::Result;
    use std::sync::Arc;

    use tokio::signal::unix::{Signal, SignalKind, signal};

    use crate::live::Live;

    pub struct Signals([Signal; 2]);

    impl Signals {
        pub fn new() -> Result<Self> {
            Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
        }

        pub async fn stop_requested(&mut self) {
            let [terminate, interrupt] = &mut self.0;
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        }
    }

    /// With a handler in place, a write past `ulimit -f` fails as on a full disk, and kills nothing.
    pub fn survive_file_size_limit() -> Result<()> {
        signal(SignalKind::from_raw(libc::SIGXFSZ)).map(drop)
    }

    pub fn reload_on_hangup(live: Arc<Live>) -> Result<()> {
        let mut hangups = signal(SignalKind::hangup())?;
        tokio::spawn(async move {
            while hangups.recv().await.is_some() {
                let (wording, live) = (live.options.wording, live.clone());
                if let Ok(Err(error)) = tokio::task::spawn_blocking(move || live.reload(None)).await {
                    crate::log::warn(error.within("the model was not swapped").worded(wording));
                }
            }
        });
        Ok(())
    }
}

#[cfg(not(unix))]
mod other {
    use std::io::Result;

    pub struct Signals;

    impl Signals {
        pub fn new() -> Result<Self> {
            Ok(Self)
        }

        pub async fn stop_requested(&mut self) {
            let _ = tokio::signal::ctrl_c().await;
        }
    }

    pub fn survive_file_size_limit() -> Result<()> {
        Ok(())
    }

    pub fn reload_on_hangup(_: std::sync::Arc<crate::live::Live>) -> Result<()> {
        Ok(())
    }
}
