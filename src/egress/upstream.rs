//! The operator's own proxy, from wardsh's environment. The command never sees it.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::relay::dial;
use crate::profile::Host;

pub(super) struct Upstream {
    pub(super) connection: TcpStream,
    /// A whole header line, or nothing.
    pub(super) authorization: String,
}

/// `None` where the host is to be dialled directly.
pub(super) fn connect(host: &Host, is_tunnel: bool) -> io::Result<Option<Upstream>> {
    let variable = |name: &str| {
        [name.to_owned(), name.to_uppercase()]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    };
    let Some(url) =
        variable(if is_tunnel { "https_proxy" } else { "http_proxy" }).or_else(|| variable("all_proxy"))
    else {
        return Ok(None);
    };
    if is_exempt(host, &variable("no_proxy").unwrap_or_default()) {
        return Ok(None);
    }
    let unusable = || io::Error::other("the proxy in wardsh's environment must look like http://HOST:PORT");
    let authority = url.strip_prefix("http://").unwrap_or(&url).trim_end_matches('/');
    let (credentials, address) =
        authority.rsplit_once('@').map_or((None, authority), |(user, address)| (Some(user), address));
    let (proxy, port) =
        Host::with_port(address).filter(|_| !authority.contains("://")).ok_or_else(unusable)?;
    let addresses: Vec<_> = format!("{proxy}:{}", port.unwrap_or(80)).to_socket_addrs()?.collect();
    let authorization = credentials.map(|text| {
        let decoded: Vec<u8> = percent_encoding::percent_decode_str(text).collect();
        format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(decoded))
    });
    Ok(Some(Upstream { connection: dial(&addresses)?, authorization: authorization.unwrap_or_default() }))
}

fn is_exempt(host: &Host, no_proxy: &str) -> bool {
    let is_local = match host {
        Host::Address(ip) => ip.is_loopback(),
        Host::Name(name) => name == "localhost",
    };
    let name = format!(".{}", host.to_string().trim_matches(['[', ']']));
    let covers =
        |entry: &str| entry == "*" || name.ends_with(&format!(".{}", entry.trim_start_matches(['*', '.'])));
    is_local || no_proxy.to_lowercase().split([',', ' ']).filter(|entry| !entry.is_empty()).any(covers)
}
