//! Outgoing requests: the guarded HTTP client, and what counts as this machine.

pub mod guard;

/// Whether a URL's host is this machine.
pub fn is_loopback(host: &str) -> bool {
    let name = host.trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost")
        || name.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}
