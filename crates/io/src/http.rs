use std::net::IpAddr;
use std::time::Duration;

use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

pub(crate) fn is_url(source: &str) -> bool {
    source
        .split_once("://")
        .is_some_and(|(scheme, _)| ["http", "https"].contains(&scheme.to_lowercase().as_str()))
}

/// The address without a password or a query, for messages.
pub(crate) fn public_name(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let rest = rest.rsplit('@').next().unwrap_or_default();
    format!("{scheme}://{}", rest.split(['?', '#']).next().unwrap_or_default())
}

/// A client for `url` that hands back error answers too, since their text gives the cause.
pub(crate) fn agent(url: &str) -> Agent {
    config(url).build().new_agent()
}

/// An HTTP client that sends its credentials to `url` alone.
pub fn agent_without_redirects(url: &str) -> Agent {
    config(url).max_redirects(0).build().new_agent()
}

fn config(url: &str) -> ConfigBuilder<AgentScope> {
    let uri = url.parse::<Uri>().ok();
    let host = uri.as_ref().and_then(Uri::host).unwrap_or_default().trim_matches(['[', ']']);
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .user_agent(concat!("qoscast/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(Duration::from_secs(15)))
        // Prometheus gives up on a query after two minutes, and says so.
        .timeout_per_read(Some(Duration::from_secs(150)));
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    if is_local { config.proxy(None) } else { config }
}
