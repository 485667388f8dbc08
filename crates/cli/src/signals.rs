//! Ends the process on Ctrl-C and SIGTERM, and leaves no temporary file.

use std::io;

const INTERRUPTED: i32 = 130;

fn exit(code: i32) -> ! {
    let _no_new_files = qoscast::core::discard_unfinished_files();
    std::process::exit(code)
}

pub fn exit_on_signals() -> io::Result<()> {
    ctrlc::set_handler(|| exit(INTERRUPTED)).map_err(io::Error::other)?;
    // `ctrlc` can do this too, but then it also undoes `nohup`.
    #[cfg(unix)]
    {
        let mut signals = signal_hook::iterator::Signals::new([signal_hook::consts::SIGTERM])?;
        std::thread::Builder::new()
            .spawn(move || signals.forever().next().map(|signal| exit(128 + signal)))?;
    }
    Ok(())
}
