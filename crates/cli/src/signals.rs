//! Ends the process on Ctrl-C and SIGTERM, and leaves no temporary file.

use std::io;

const INTERRUPTED: i32 = 130;

pub fn exit_on_signals() -> io::Result<()> {
    wind_down_on_signals(|| true)
}

/// Calls `wind_down` on each signal, and exits at once if that gives true.
pub fn wind_down_on_signals(wind_down: impl Fn() -> bool + Clone + Send + 'static) -> io::Result<()> {
    let handle = move |code: i32| {
        if wind_down() {
            let _no_new_files = qoscast::core::discard_unfinished_files();
            std::process::exit(code)
        }
    };
    // `ctrlc` can do this too, but then it also undoes `nohup`.
    #[cfg(unix)]
    {
        let (mut signals, handle) =
            (signal_hook::iterator::Signals::new([signal_hook::consts::SIGTERM])?, handle.clone());
        std::thread::Builder::new()
            .spawn(move || signals.forever().for_each(|signal| handle(128 + signal)))?;
    }
    ctrlc::set_handler(move || handle(INTERRUPTED)).map_err(io::Error::other)
}
