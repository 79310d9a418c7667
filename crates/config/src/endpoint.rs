//! Builds an [`Endpoint`] and its headers from settings.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use http::Uri;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::uri::Authority;
use protocol::ProviderProtocol;
use upstream::Endpoint;

use crate::builtin::Builtin;
use crate::environment::refuse_unexpanded;
use crate::problem::{Fault, quote};

const OPERATION_PATHS: [&str; 3] = ["/chat/completions", "/responses", "/messages"];
/// Headers that describe one connection or body, which a fixed value would corrupt.
const FRAMING_HEADERS: [HeaderName; 7] = [
    header::HOST,
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::CONTENT_ENCODING,
    header::ACCEPT_ENCODING,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
];

/// Whether calls to this base URL would reach a server that listens on `listener`.
pub fn leads_to(base_url: &str, listener: SocketAddr) -> bool {
    infer_endpoint(Some(base_url), None).is_some_and(|endpoint| reaches_listener(&endpoint, listener))
}

/// The endpoint of a provider entry with this `baseUrl` and no `api`.
pub fn infer_endpoint(base_url: Option<&str>, builtin: Option<&Builtin>) -> Option<Endpoint> {
    build_endpoint(base_url, None, builtin).ok()
}

/// Takes a missing `base_url`, base path or `api` from `builtin`.
pub(crate) fn build_endpoint(
    base_url: Option<&str>,
    api: Option<ProviderProtocol>,
    builtin: Option<&Builtin>,
) -> Result<Endpoint, Fault> {
    let known = builtin.map_or(&[][..], |builtin| builtin.endpoints);
    let default = known.iter().find(|(known_api, _)| api.is_none_or(|api| api == *known_api));
    let Some(base_url) = base_url.or(default.map(|(_, url)| *url)) else {
        return Err(Fault::new("this provider has no `baseUrl`", "add the base URL from the provider's docs"));
    };
    let url = web_address(base_url)?;
    let path = url.path().trim_end_matches('/');
    if let Some(operation) = OPERATION_PATHS.iter().find(|operation| path.ends_with(**operation)) {
        let message = "`baseUrl` is the address of one call, not the base";
        return Err(Fault::new(message, format!("remove {operation} from its end")));
    }
    let is_default = default.is_some_and(|(_, url)| *url == base_url);
    // Another host with a known path is a regional or compatible server, and most of those serve Chat.
    let api_by_path = known.iter().rev().find(|(_, url)| !is_default && get_path(url) == path).map(|(api, _)| *api);
    let api = api.or(api_by_path).or(default.map(|(api, _)| *api)).unwrap_or(ProviderProtocol::Chat);
    let builtin_path = known.iter().find(|(known_api, _)| *known_api == api).map_or("", |(_, url)| get_path(url));
    Ok(Endpoint::new(url, api, builtin_path))
}

/// The credentials in the query of `endpoint` and in `headers`.
pub(crate) fn find_secrets<'a>(endpoint: &'a Endpoint, headers: &'a HeaderMap) -> impl Iterator<Item = &'a str> {
    let in_query = endpoint.query_pairs().filter(|(name, _)| names_a_secret(name)).map(|(_, value)| value);
    let values = headers.values().filter(|value| value.is_sensitive()).filter_map(|value| value.to_str().ok());
    // The last word omits a scheme such as `Bearer`.
    in_query.chain(values.filter_map(|value| value.rsplit(' ').next()))
}

/// Whether a connection to `endpoint` would reach a server that listens on `listener`.
pub(crate) fn reaches_listener(endpoint: &Endpoint, listener: SocketAddr) -> bool {
    let port = endpoint.origin.port_u16().unwrap_or(if endpoint.is_encrypted() { 443 } else { 80 });
    let host = endpoint.origin.host().unwrap_or_default().trim_matches(['[', ']']).to_ascii_lowercase();
    let address = match host.parse::<IpAddr>() {
        Ok(address) if address.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        Ok(address) => address,
        Err(_) if host == "localhost" && listener.ip().is_loopback() => listener.ip(),
        Err(_) if host == "localhost" => Ipv4Addr::LOCALHOST.into(),
        Err(_) => return false,
    };
    port == listener.port() && (address == listener.ip() || address.is_loopback() && listener.ip().is_unspecified())
}

/// An `http` or `https` URL. The fault does not quote it, since URLs can hold secrets.
pub(crate) fn web_address(text: &str) -> Result<Uri, Fault> {
    let url: Uri = text.trim().parse().map_err(|_| bad_address())?;
    let authority = url.authority().ok_or_else(bad_address)?;
    if authority.as_str().contains('@') {
        return Err(Fault::new("this address holds a user name or password", "send them in `headers` or `apiKey`"));
    }
    if !matches!(url.scheme_str(), Some("http" | "https")) || !is_host_and_port(authority) {
        return Err(bad_address());
    }
    Ok(url)
}

/// The parser lets a port be any text.
pub(crate) fn is_host_and_port(authority: &Authority) -> bool {
    !authority.host().is_empty() && (authority.port_u16().is_some() || authority.as_str() == authority.host())
}

pub(crate) fn header_name(name: &str) -> Result<HeaderName, Fault> {
    match HeaderName::try_from(name) {
        Ok(name) if FRAMING_HEADERS.contains(&name) => {
            Err(Fault::new(format!("the header `{name}` is pinchhit's to set"), "remove it"))
        }
        Ok(name) => Ok(name),
        Err(_) => Err(Fault::new("this is not a header's name", "use letters, digits and hyphens, with no colon")),
    }
}

pub(crate) fn header_map(written: &BTreeMap<String, String>) -> Result<HeaderMap, Fault> {
    let mut headers = HeaderMap::new();
    for (name, value) in written {
        let parsed = header_name(name)?;
        refuse_unexpanded(value)?;
        let mut value = HeaderValue::try_from(value.trim()).map_err(|_| {
            let message = format!("the header {} holds a control character, or one that is not ASCII", quote(name));
            Fault::new(message, "keep its value to one line of ASCII")
        })?;
        value.set_sensitive(names_a_secret(parsed.as_str()));
        headers.try_insert(parsed, value).map_err(|_| Fault::new("there are too many headers", "remove some"))?;
    }
    Ok(headers)
}

/// Whether a header or query parameter of this name is likely to carry a credential.
pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["auth", "key", "token", "secret", "password", "cookie", "sig", "credential"].iter().any(|word| name.contains(word))
}

fn bad_address() -> Fault {
    Fault::new("this is not a web address", "write it as http://HOST:PORT/PATH or https://HOST/PATH")
}

fn get_path(url: &str) -> &str {
    url.match_indices('/').nth(2).map_or("", |(start, _)| &url[start..])
}
