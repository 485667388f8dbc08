//! Threads for long work, which give way to those that answer requests.

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Only Linux has a priority for each thread.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    // SAFETY: this changes the calling thread's priority, and takes no pointer.
    unsafe {
        libc::nice(10)
    };
}

pub fn pool(name: &'static str, threads: usize) -> std::io::Result<ThreadPool> {
    let builder = ThreadPoolBuilder::new().num_threads(threads.max(1)).thread_name(move |_| name.into());
    builder.start_handler(|_| lower_priority()).build().map_err(std::io::Error::other)
}
