//! Builds the server's outgoing HTTP clients, which follow no redirects and use no proxy. For hosts that callers name,
//! a client also connects only to public addresses, unless the operator has allowlisted the host.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ipnet::IpNet;
use reqwest::ClientBuilder;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

/// Connects to any address, so it is for hosts that the operator names. See also [`public_client_builder`].
pub fn client_builder() -> ClientBuilder {
    reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .user_agent(concat!("sluice/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
}

pub fn is_public(address: IpAddr) -> bool {
    static RESERVED: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
        let ranges = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
            192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/4 240.0.0.0/4 \
            ::/96 64:ff9b::/96 64:ff9b:1::/48 100::/64 2001::/32 2001:db8::/32 2002::/16 3fff::/20 5f00::/16 fc00::/7 fe80::/10 \
            fec0::/10 ff00::/8";
        ranges.split_whitespace().map(|range| range.parse().expect("the ranges are valid")).collect()
    });
    !RESERVED.iter().any(|range| range.contains(&address.to_canonical()))
}

/// Why a webhook's URL is refused. No message repeats the URL, which may hold secrets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum HostRefusal {
    #[error("`url` must be an absolute http or https URL")]
    Malformed,
    #[error("the host is a loopback or private one, and is not in SLUICE_WEBHOOK_HOSTS")]
    Private,
}

/// The allowlist of hosts that may be private, each with an optional port.
#[derive(Debug, Clone)]
pub struct Hosts(Vec<(Host, Option<u16>)>);

impl Hosts {
    pub fn new(listed: &[String]) -> anyhow::Result<Self> {
        let parse = |text: &str| {
            let (name, port) = text
                .rsplit_once(':')
                .and_then(|(name, port)| Some((name, Some(port.parse().ok()?))))
                .unwrap_or((text, None));
            let bare = text.parse().ok().map(|address| (Host::Ipv6(address), None));
            bare.or_else(|| Some((Host::parse(name).ok()?, port))).ok_or_else(|| {
                anyhow::anyhow!(
                    "{text:?} in SLUICE_WEBHOOK_HOSTS is not a host such as alerts.internal or 127.0.0.1:9000"
                )
            })
        };
        listed
            .iter()
            .map(|text| text.trim())
            .filter(|text| !text.is_empty())
            .map(parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// Checks a URL, and returns it with whether its host is allowlisted. If it is not, the request must use
    /// `public_client_builder`, since the name may still resolve to a private address.
    pub fn admit(&self, text: &str) -> Result<(Url, bool), HostRefusal> {
        let url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or(HostRefusal::Malformed)?;
        let host = url.host().ok_or(HostRefusal::Malformed)?.to_owned();
        let is_listed = self
            .0
            .iter()
            .any(|(listed, port)| *listed == host && port.is_none_or(|port| Some(port) == url.port_or_known_default()));
        // An IP address never reaches the resolver, so it is checked here.
        let may_be_public = match host {
            Host::Ipv4(address) => is_public(address.into()),
            Host::Ipv6(address) => is_public(address.into()),
            Host::Domain(name) => name.trim_end_matches('.').rsplit('.').next() != Some("localhost"),
        };
        if is_listed || may_be_public { Ok((url, is_listed)) } else { Err(HostRefusal::Private) }
    }
}

/// A DNS resolver that drops private addresses. It filters during the connection's own lookup, so that the address that
/// is checked is the one that is connected to.
struct PublicOnlyResolver;

impl Resolve for PublicOnlyResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let public: Vec<SocketAddr> =
                tokio::net::lookup_host((name.as_str(), 0)).await?.filter(|found| is_public(found.ip())).collect();
            if public.is_empty() { Err(HostRefusal::Private.into()) } else { Ok(Box::new(public.into_iter()) as Addrs) }
        })
    }
}

pub fn public_client_builder() -> ClientBuilder {
    client_builder().dns_resolver(Arc::new(PublicOnlyResolver))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_or_listed_hosts_are_admitted() {
        let hosts = Hosts::new(&["127.0.0.1:9000".to_owned(), " ::1".to_owned()]).unwrap();
        for url in ["https://hooks.example.org/a", "http://8.8.8.8", "http://127.0.0.1:9000/a", "http://[::1]:5/"] {
            assert!(hosts.admit(url).is_ok(), "{url}");
        }
        for host in [
            "127.0.0.1:9001",
            "2130706433",
            "0x7f.1",
            "LOCALHOST.",
            "a.localhost",
            "10.1.2.3",
            "169.254.1.1",
            "[::ffff:10.0.0.1]",
            "[fd00::1]",
            "0",
        ] {
            assert_eq!(hosts.admit(&format!("http://{host}/")), Err(HostRefusal::Private), "{host}");
        }
        assert_eq!(hosts.admit("file:///etc/passwd"), Err(HostRefusal::Malformed));
    }

    #[tokio::test]
    async fn a_name_that_resolves_to_a_private_address_is_refused() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://localhost:{}/", listener.local_addr().unwrap().port());
        let refusal = public_client_builder().build().unwrap().get(url).send().await.unwrap_err();
        assert_eq!(anyhow::Error::from(refusal).root_cause().to_string(), HostRefusal::Private.to_string());
    }
}
