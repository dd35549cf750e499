//! The `[network]` section: which hosts a command may reach.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The address at which a command reaches wardsh's proxy. The port is above the kernel's ephemeral range.
pub(crate) const PROXY_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 61_080);
/// The ports that a grant covers if it names none.
const WEB_PORTS: [u16; 2] = [80, 443];

/// The `[network]` section.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Network {
    /// The hosts that commands may reach. An entry without a port covers ports 80 and 443.
    pub(crate) allow_hosts: Vec<HostGrant>,
    /// Whether the servers of a named session appear on the host's loopback. In `basic` they always do.
    pub(crate) publish: bool,
}

/// A host: a lower-case name without a final dot, or an IP address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Host {
    Name(String),
    Address(IpAddr),
}

/// A host that may be reached: `example.com`, `*.example.com`, `127.0.0.1:5432` or `[::1]:5432`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub(crate) struct HostGrant {
    pub(crate) host: Host,
    pub(crate) port: Option<u16>,
    covers_subdomains: bool,
}

impl Host {
    /// Reads `HOST` or `HOST:PORT`.
    pub(crate) fn with_port(text: &str) -> Option<(Self, Option<u16>)> {
        if let Some(host) = Self::parse(text) {
            return Some((host, None));
        }
        let (host, port) = text.rsplit_once(':')?;
        Some((Self::parse(host)?, Some(port.parse().ok().filter(|port| *port != 0)?)))
    }

    fn parse(text: &str) -> Option<Self> {
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if let Ok(address) = bare.unwrap_or(text).parse::<IpAddr>() {
            return Some(Self::Address(address.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text);
        let is_label = |label: &str| {
            (1..64).contains(&label.len())
                && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
        };
        (name.len() < 254 && name.split('.').all(is_label)).then(|| Self::Name(name.to_lowercase()))
    }
}

impl HostGrant {
    pub(crate) fn covers(&self, host: &Host, port: u16) -> bool {
        let is_host = match (&self.host, host) {
            (Host::Name(suffix), Host::Name(name)) if self.covers_subdomains => {
                name.strip_suffix(suffix).is_some_and(|head| head.ends_with('.'))
            }
            (granted, asked) => granted == asked,
        };
        is_host && self.ports().contains(&port)
    }

    pub(crate) fn ports(&self) -> &[u16] {
        self.port.as_ref().map_or(&WEB_PORTS, std::slice::from_ref)
    }

    /// Writes the narrowest `allow_hosts` entry that covers this host and port.
    pub(crate) fn text_for(host: &Host, port: u16) -> String {
        match WEB_PORTS.contains(&port) {
            true => host.to_string(),
            false => format!("{host}:{port}"),
        }
    }
}

impl FromStr for HostGrant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let suffix = text.trim().strip_prefix("*.");
        match Host::with_port(suffix.unwrap_or(text.trim())) {
            Some((host, port)) if suffix.is_none() || matches!(host, Host::Name(_)) => {
                Ok(Self { host, port, covers_subdomains: suffix.is_some() })
            }
            _ => Err(format!(
                "{text:?} is no host; write it like \"example.com\", \"*.example.com\" or \
                 \"127.0.0.1:5432\", with no scheme or path"
            )),
        }
    }
}

impl TryFrom<String> for HostGrant {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostGrant> for String {
    fn from(grant: HostGrant) -> Self {
        let wildcard = if grant.covers_subdomains { "*." } else { "" };
        let port = grant.port.map(|port| format!(":{port}")).unwrap_or_default();
        format!("{wildcard}{}{port}", grant.host)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
            Self::Address(address) => address.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(grant: &str, destination: &str) -> bool {
        let (host, port) = Host::with_port(destination).unwrap();
        grant.parse::<HostGrant>().unwrap().covers(&host, port.unwrap())
    }

    #[test]
    fn a_grant_covers_its_host_and_ports_only() {
        assert!(covers("Example.com", "EXAMPLE.com.:443"));
        assert!(covers("example.com", "example.com:80"));
        assert!(!covers("example.com", "example.com:22"));
        assert!(!covers("example.com", "a.example.com:443"));
        assert!(covers("*.example.com", "a.b.example.com:443"));
        assert!(!covers("*.example.com", "example.com:443"));
        assert!(!covers("*.example.com", "badexample.com:443"));
        assert!(covers("example.com:22", "example.com:22"));
        assert!(!covers("example.com:22", "example.com:443"));
        assert!(covers("127.0.0.1:5432", "[::ffff:127.0.0.1]:5432"));
    }

    #[test]
    fn what_is_no_host_is_rejected() {
        for text in ["", "*", "*.", "https://a.com", "a.com/x", "a.com:0", "a b", "*.10.0.0.1", "a.*.com"] {
            assert!(text.parse::<HostGrant>().is_err(), "{text}");
        }
    }
}
