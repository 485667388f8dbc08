use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

/// Asks the agent to wind down, from any thread.
#[derive(Clone, Default)]
pub struct Stop(Arc<(Mutex<bool>, Condvar)>);

impl Stop {
    /// Gives whether it was set before.
    pub fn set(&self) -> bool {
        let before = std::mem::replace(&mut *self.0.0.lock().expect("no holder panics"), true);
        self.0.1.notify_all();
        before
    }

    pub(crate) fn is_set(&self) -> bool {
        !self.sleep_until(Instant::now())
    }

    /// Gives false if it was stopped.
    pub(crate) fn sleep_until(&self, time: Instant) -> bool {
        let (stopped, changed) = &*self.0;
        let (stopped, left) = (stopped.lock().expect("no holder panics"), time - Instant::now());
        !*changed.wait_timeout_while(stopped, left, |stopped| !*stopped).expect("no holder panics").0
    }
}
