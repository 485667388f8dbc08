//! One probe. Each opens a connection of its own, and its time leaves out the name's lookup.

use std::io::{self, Read};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

use qoscast_core::{Error, Moment};
use socket2::{Domain, Protocol, Socket, Type};
use ureq::config::Config;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};

use crate::endpoint::{Endpoint, Kind};
use crate::targets::Target;

/// An answer counts as complete after so much of its body.
const BODY_BYTES: u64 = 1_000_000;
/// Of a name's addresses, so many are tried.
const ADDRESSES: usize = 4;

/// Loaded before any clock starts, since that takes longer than many a probe.
static TRUSTED: LazyLock<RootCerts> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs().certs;
    found.iter().map(|certificate| Certificate::from_der(certificate).to_owned()).into()
});

#[derive(Clone)]
pub struct Measurement {
    pub target: Arc<Target>,
    pub time: Moment,
    /// `None` for a probe that failed.
    pub milliseconds: Option<f32>,
}

pub fn check_icmp_allowed() -> Result<(), Error> {
    let open = |kind| Socket::new(Domain::IPV4, kind, Some(Protocol::ICMPV4));
    open(Type::DGRAM).or_else(|_| open(Type::RAW)).map(drop).map_err(|cause| {
        Error::data(format!(
            "this account may not send ICMP ({cause}); put its group in the sysctl \
             net.ipv4.ping_group_range, or use a tcp:// URL"
        ))
    })
}

/// Whether the agent itself lacked something, so that the error says nothing of the target.
pub fn is_own_fault(error: &io::Error) -> bool {
    #[cfg(unix)]
    if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOBUFS)) {
        return true;
    }
    error.kind() == io::ErrorKind::OutOfMemory
}

pub fn time(endpoint: &Endpoint, timeout: Duration) -> io::Result<Duration> {
    let addresses = resolve(endpoint, timeout)?;
    let each = timeout / addresses.len().max(1) as u32;
    let attempt = match endpoint.kind {
        Kind::Http => return request(&endpoint.uri, addresses, timeout),
        Kind::Tcp => connect,
        Kind::Icmp => echo,
    };
    let none = Err(io::Error::other("the name has no address"));
    addresses.iter().fold(none, |outcome, address| outcome.or_else(|_| attempt(address, each)))
}

fn resolve(endpoint: &Endpoint, timeout: Duration) -> io::Result<Vec<SocketAddr>> {
    if let Ok(address) = endpoint.host.parse::<IpAddr>() {
        return Ok(vec![(address, endpoint.port).into()]);
    }
    // The system's resolver has no time-out, so it is left behind on a thread.
    let ((sender, receiver), name) = (mpsc::channel(), (endpoint.host.clone(), endpoint.port));
    std::thread::Builder::new()
        .spawn(move || drop(sender.send(name.to_socket_addrs())))
        .map_err(|cause| io::Error::new(io::ErrorKind::OutOfMemory, cause))?;
    let found =
        receiver.recv_timeout(timeout).map_err(|_| io::Error::other("the name's lookup timed out"))?;
    Ok(found?.take(ADDRESSES).collect())
}

fn connect(address: &SocketAddr, timeout: Duration) -> io::Result<Duration> {
    let start = Instant::now();
    TcpStream::connect_timeout(address, timeout).map(|_open| start.elapsed())
}

fn echo(address: &SocketAddr, timeout: Duration) -> io::Result<Duration> {
    ping::ping(address.ip(), timeout).map(|reply| reply.rtt).map_err(|error| match error {
        ping::Error::IoError { error } => error,
        other => io::Error::other(other),
    })
}

#[derive(Debug)]
struct Resolved(Vec<SocketAddr>);

impl Resolver for Resolved {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let mut addresses = self.empty();
        self.0.iter().for_each(|&address| addresses.push(address));
        if addresses.is_empty() { Err(ureq::Error::HostNotFound) } else { Ok(addresses) }
    }
}

fn request(uri: &Uri, addresses: Vec<SocketAddr>, timeout: Duration) -> io::Result<Duration> {
    let mut config = Config::builder()
        .max_redirects(0)
        .proxy(None)
        .timeout_global(Some(timeout))
        .user_agent(concat!("qoscast/", env!("CARGO_PKG_VERSION")));
    if uri.scheme_str() == Some("https") {
        config = config.tls_config(TlsConfig::builder().root_certs(TRUSTED.clone()).build());
    }
    // A new client has no connection and no TLS session to resume, so every probe does the same work.
    let client = ureq::Agent::with_parts(config.build(), DefaultConnector::new(), Resolved(addresses));
    let start = Instant::now();
    let mut answer = client.get(uri).call().map_err(ureq::Error::into_io)?;
    io::copy(&mut answer.body_mut().as_reader().take(BODY_BYTES), &mut io::sink())?;
    Ok(start.elapsed())
}
