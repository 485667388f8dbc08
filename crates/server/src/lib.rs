//! The HTTP service of qoscast: a fitted model behind a JSON API and a page, with a durable store
//! for the measurements that it is sent.

mod accuracy;
mod api;
mod background;
mod connections;
mod guard;
mod intake;
mod limits;
mod live;
mod log;
mod metrics;
mod names;
mod page;
mod problem;
mod prometheus;
mod refit;
mod served;
mod signals;
mod store;

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use qoscast::core::{Message, Parameter, Wording, message};
use qoscast::{Entities, Error, Result, Run};

use guard::Guard;
pub use limits::DEFAULT_NEW_IDS;
use live::Live;
pub use prometheus::Prometheus;
use signals::Signals;
pub use store::export;

/// For large jobs and for gzip, beside the threads that the lanes of requests can fill.
const SPARE_THREADS: usize = 32;

pub struct Options {
    /// The model file, which is only ever read. Without one, the server fits its own.
    pub model: Option<PathBuf>,
    pub listen: SocketAddr,
    /// `None` serves the model file as it is, and refuses measurements.
    pub store: Option<PathBuf>,
    /// How many stored measurements the model contains, for a file that is new to the store.
    pub includes: Option<u64>,
    pub token: Option<String>,
    /// A token for the routes that change nothing.
    pub read_token: Option<String>,
    /// Whether the model is fitted again once enough has changed.
    pub refit: bool,
    /// Measurements that are older than the newest by more than this are deleted.
    pub retain: Option<Duration>,
    /// So many new users and services bring a refit or, without refits, are the limit.
    pub max_new_ids: usize,
    /// How long a connection may be idle, or take to send a request or to take an answer.
    pub timeout: Duration,
    /// Attributes to add to those of the model file, indexed by [`qoscast::Side`].
    pub attributes: [Entities; 2],
    /// Where else measurements come from.
    pub prometheus: Option<Prometheus>,
    /// How the log names these options to whoever runs the server.
    pub wording: Wording,
}

/// The store that goes with a model file unless another is named.
pub fn default_store(model: &Path) -> PathBuf {
    model.with_added_extension("sqlite")
}

fn failed(context: impl Into<Message>) -> impl FnOnce(std::io::Error) -> Error {
    move |source| Error::Io { context: context.into(), source }
}

/// Updates free and allocate without end. Where each touched page counts as 2 MB, resident memory
/// creeps up although the heap does not.
fn avoid_huge_pages() {
    #[cfg(target_os = "linux")]
    {
        let [on, unused]: [libc::c_ulong; 2] = [1, 0];
        // SAFETY: this sets a flag of the process, and takes no pointer.
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, on, unused, unused, unused) };
    }
}

/// The C library would reserve 64 MB of address space for each thread, and soon reach a cap on that.
fn share_malloc_arenas() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: this sets a parameter of the allocator, and takes no pointer.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
}

/// Serves until SIGTERM or Ctrl-C, and then finishes the requests in flight. It logs through `tracing`.
pub fn serve(options: Options, run: &Run) -> Result<()> {
    let guard = Guard::new(options.listen, options.token.as_deref(), options.read_token.as_deref())?;
    let mut run = run.clone();
    run.observer = Some(Arc::new(log::NoticeLog(options.wording)));
    avoid_huge_pages();
    share_malloc_arenas();
    let listener = TcpListener::bind(options.listen).map_err(failed(message![
        "cannot listen on ",
        options.listen.to_string(),
        " (choose another with ",
        Parameter::Listen,
        ")"
    ]))?;
    let no_threads = || failed("cannot start the threads");
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(rayon::current_num_threads())
        .max_blocking_threads(SPARE_THREADS + 4 * rayon::current_num_threads())
        .enable_all()
        .build()
        .map_err(no_threads())?;
    let _context = runtime.enter();
    signals::survive_file_size_limit().map_err(failed("cannot watch for signals"))?;
    let live = Arc::new(Live::open(options, &run)?);
    prometheus::start(&live)?;
    let threads = [live.follow().map_err(no_threads())?, refit::start(&live).map_err(no_threads())?];
    let served = runtime.block_on(answer(listener, guard, &live));
    run.cancel();
    for thread in threads {
        thread.thread().unpark();
        let _ = thread.join();
    }
    served.map_err(failed("cannot serve"))
}

async fn answer(listener: TcpListener, guard: Guard, live: &Arc<Live>) -> std::io::Result<()> {
    let mut signals = Signals::new()?;
    signals::reload_on_hangup(live.clone())?;
    listener.set_nonblocking(true)?;
    let (address, listener) = (listener.local_addr()?, tokio::net::TcpListener::from_std(listener)?);
    let (stop, stopped) = tokio::sync::watch::channel(());
    let router = api::router(live.clone(), guard)?;
    tokio::spawn(connections::accept(listener, router, live.options.timeout, stopped));
    log::info(format!("listening on http://{address}"));

    signals.stop_requested().await;
    let _ = stop.send(());
    log::info("stopping after the requests in flight");
    tokio::select! {
        () = stop.closed() => {}
        () = signals.stop_requested() => {}
        () = tokio::time::sleep(limits::PATIENCE) => {}
    }
    Ok(())
}
