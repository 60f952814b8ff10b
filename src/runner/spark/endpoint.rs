//! Parses Spark Connect's connection string, `sc://host:port/;name=value;name=value`.

use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use crate::net::is_loopback;

const DEFAULT_PORT: u16 = 15002;
const MALFORMED: &str = "SLUICE_SPARK_URL must be like sc://host:15002 or sc://host:443/;use_ssl=true";

/// This type does not derive `Debug`, because it holds the token.
#[derive(Clone)]
pub struct Endpoint {
    /// The address in the form that the gRPC client takes.
    pub url: String,
    pub user: String,
    /// The headers of every call, including the token.
    pub headers: HeaderMap,
}

impl Endpoint {
    /// Also takes an `http` or `https` URL. `token` is used unless the string has one of its own.
    pub fn parse(text: &str, token: Option<&str>) -> Result<Self, &'static str> {
        let mut pieces = text.split(';');
        let url = Url::parse(pieces.next().unwrap_or_default()).or(Err(MALFORMED))?;
        let is_bare = matches!(url.path(), "" | "/") && url.query().is_none() && !url.authority().contains('@');
        let host = url.host_str().filter(|_| is_bare).ok_or(MALFORMED)?;
        let mut use_tls = match url.scheme() {
            "sc" => None,
            "http" => Some(false),
            "https" => Some(true),
            _ => return Err(MALFORMED),
        };
        let (mut token, mut user, mut headers) = (token.map(str::to_owned), "sluice".to_owned(), HeaderMap::new());
        for parameter in pieces.filter(|piece| !piece.is_empty()) {
            let (name, value) = parameter.split_once('=').ok_or(MALFORMED)?;
            let value = percent_decode_str(value).decode_utf8().or(Err(MALFORMED))?.into_owned();
            match name {
                "token" => token = Some(value),
                "user_id" => user = value,
                "use_ssl" => use_tls = Some(value.to_ascii_lowercase().parse().or(Err(MALFORMED))?),
                // These tune Spark's own clients. Each validation needs a session of its own.
                _ if matches!(name, "user_agent" | "session_id") || name.starts_with("grpc_") => {}
                _ => _ = headers.insert(HeaderName::try_from(name).or(Err(MALFORMED))?, secret_header(&value)?),
            }
        }
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, secret_header(&format!("Bearer {token}"))?);
        }
        let needs_tls = headers.contains_key(AUTHORIZATION) && !is_loopback(host);
        let scheme = match use_tls.unwrap_or(needs_tls) {
            true => "https",
            false if needs_tls => {
                return Err("a token for Spark needs TLS; write SLUICE_SPARK_URL as sc://host:port/;use_ssl=true");
            }
            false => "http",
        };
        let port = url.port_or_known_default().unwrap_or(DEFAULT_PORT);
        Ok(Self { url: format!("{scheme}://{host}:{port}"), user, headers })
    }
}

fn secret_header(text: &str) -> Result<HeaderValue, &'static str> {
    let mut value = HeaderValue::try_from(text).or(Err("a token or parameter for Spark holds a control character"))?;
    value.set_sensitive(true);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_never_leaves_this_machine_without_tls() {
        for (text, token, url) in [
            ("sc://spark", None, Some("http://spark:15002")),
            ("sc://spark:443/;use_ssl=True", None, Some("https://spark:443")),
            ("sc://spark/;token=t", None, Some("https://spark:15002")),
            ("sc://spark:7", Some("t"), Some("https://spark:7")),
            ("sc://[::1]/", Some("t"), Some("http://[::1]:15002")),
            ("https://spark", Some("t"), Some("https://spark:443")),
            ("http://spark:15002", Some("t"), None),
            ("sc://spark/;use_ssl=false;token=t", None, None),
            ("sc://spark/;use_ssl=yes", None, None),
            ("sc://user:secret@spark", None, None),
            ("sc://spark/path", None, None),
        ] {
            assert_eq!(Endpoint::parse(text, token).ok().as_ref().map(|endpoint| &*endpoint.url), url, "{text}");
        }
    }

    #[test]
    fn other_parameters_become_headers() {
        let text = "sc://spark/;token=a%3Db;user_id=ada;x-databricks-cluster-id=7;grpc_max_message_size=9";
        let Endpoint { user, headers, .. } = Endpoint::parse(text, Some("other")).unwrap();
        assert_eq!((&*user, headers.len()), ("ada", 2));
        assert_eq!([&headers[AUTHORIZATION], &headers["x-databricks-cluster-id"]], ["Bearer a=b", "7"]);
    }
}
