//! The HTTP service of qoscast: a fitted model behind a JSON API and a page, with a durable store
//! for the measurements that it is sent.

mod api;
mod guard;
mod intake;
mod limits;
mod live;
mod metrics;
mod names;
mod page;
mod problem;
mod served;
mod signals;
mod store;

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::serve::ListenerExt;
use qoscast::{Entities, Error, Result, Run};

use guard::Guard;
pub use limits::DEFAULT_NEW_IDS;
use live::Live;
use signals::Signals;
pub use store::export;

pub struct Options {
    /// The model file, which is only ever read.
    pub model: PathBuf,
    pub listen: SocketAddr,
    /// `None` serves the model file as it is, and refuses measurements.
    pub store: Option<PathBuf>,
    /// How many stored measurements the model contains, for a file that is new to the store.
    pub includes: Option<u64>,
    pub token: Option<String>,
    /// How many users and services may be added to those of the model file.
    pub max_new_ids: usize,
    /// Attributes to add to those of the model file, indexed by [`qoscast::Side`].
    pub attributes: [Entities; 2],
}

/// The store that goes with a model file unless another is named.
pub fn default_store(model: &Path) -> PathBuf {
    model.with_added_extension("sqlite")
}

fn failed(context: impl Into<String>) -> impl FnOnce(std::io::Error) -> Error {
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

/// Serves until SIGTERM or Ctrl-C, and then finishes the requests in flight.
pub fn serve(options: Options, run: &Run) -> Result<()> {
    let guard = Guard::new(options.listen, options.token.as_deref())?;
    avoid_huge_pages();
    let listener = TcpListener::bind(options.listen)
        .map_err(failed(format!("cannot listen on {} (choose another with --listen)", options.listen)))?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(rayon::current_num_threads())
        .enable_all()
        .build()
        .map_err(failed("cannot start the threads"))?;
    let _context = runtime.enter();
    signals::survive_file_size_limit().map_err(failed("cannot watch for signals"))?;
    let live = Arc::new(Live::open(options, run)?);
    let follower = live.follow().map_err(failed("cannot start the threads"))?;
    let served = runtime.block_on(answer(listener, guard, &live, run));
    live.stop();
    let _ = follower.join();
    served.map_err(failed("cannot serve"))
}

async fn answer(listener: TcpListener, guard: Guard, live: &Arc<Live>, run: &Run) -> std::io::Result<()> {
    let mut signals = Signals::new()?;
    signals::reload_on_hangup(live.clone(), run.clone())?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|socket| {
        let _ = socket.set_nodelay(true);
    });
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let server = axum::serve(listener, api::router(live.clone(), guard))
        .with_graceful_shutdown(async { stopped.await.unwrap_or_default() });
    let server = tokio::spawn(server.into_future());
    run.notice(format!("listening on http://{address}"));

    signals.stop_requested().await;
    let _ = stop.send(());
    run.notice("stopping after the requests in flight");
    tokio::select! {
        done = server => done?,
        () = signals.stop_requested() => Ok(()),
        () = tokio::time::sleep(limits::PATIENCE) => Ok(()),
    }
}
