//! Accepting connections, and closing those that are idle or slow.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};

use crate::limits;

/// The most that a request's head, or one read of its body, may take.
const BUFFER_BYTES: usize = 1 << 16;

/// Connections must leave the store the files that it needs.
fn most_connections() -> usize {
    #[cfg(unix)]
    {
        const OTHER_FILES: usize = 64;
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the pointer is to a struct that outlives the call.
        if unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) } == 0 {
            let files = usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX);
            return files.saturating_sub(OTHER_FILES).clamp(1, limits::CONNECTIONS);
        }
    }
    limits::CONNECTIONS
}

/// Ends once `stop` changes. Each connection holds a copy of `stop` until its last answer is sent.
pub async fn accept(
    mut listener: TcpListener,
    router: Router,
    timeout: Duration,
    mut stop: watch::Receiver<()>,
) {
    let places = Arc::new(Semaphore::new(most_connections()));
    loop {
        let next = async { (places.clone().acquire_owned().await, Listener::accept(&mut listener).await.0) };
        let (place, socket) = tokio::select! {
            next = next => next,
            _ = stop.changed() => return,
        };
        let served = serve(socket, router.clone(), timeout, stop.clone());
        tokio::spawn(async move {
            served.await;
            drop(place);
        });
    }
}

async fn serve(socket: TcpStream, router: Router, timeout: Duration, mut stop: watch::Receiver<()>) {
    let _ = socket.set_nodelay(true);
    // This ends a connection whose client takes no more of an answer.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(timeout));
    let mut builder = http1::Builder::new();
    // The wait for a request's head begins when the last answer is sent, so it covers idleness too.
    builder.timer(TokioTimer::new()).header_read_timeout(timeout).max_buf_size(BUFFER_BYTES);
    let mut connection =
        pin!(builder.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router)));
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = stop.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
