//! Decides whether the proxy may connect to a host, and to which of its addresses.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use super::{Egress, addresses};
use crate::denial::{Denial, DenialKind};
use crate::profile::{Host, HostGrant};

/// Why the proxy did not pass a request on. The text is for the client.
pub(super) enum Refusal {
    BadRequest,
    NotGranted(String),
    PrivateAddress(String),
    /// The server or the upstream proxy could not be reached, or gave no valid response.
    BadGateway(String),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::BadGateway(error.to_string())
    }
}

impl From<hyper::Error> for Refusal {
    fn from(error: hyper::Error) -> Self {
        let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}"));
        Self::BadGateway(format!("{error}{}", cause.unwrap_or_default()))
    }
}

/// A host's addresses, split by whether the command may connect to them.
struct Resolved {
    allowed: Vec<SocketAddr>,
    refused: Vec<SocketAddr>,
}

/// Checks that the host is granted, or passes in audit mode. Records a denial otherwise.
pub(super) async fn check_host(egress: &Egress, host: &Host, port: u16) -> Result<(), Refusal> {
    let is_granted = match host {
        Host::Address(ip) => egress.grants_address(SocketAddr::new(*ip, port)),
        Host::Name(name) => {
            egress.grants(host, port)
                || name == "localhost" && egress.loopback_grants().iter().any(|a| a.port() == port)
        }
    };
    if is_granted || passes_audit(egress, host, port).await {
        return Ok(());
    }
    Err(Refusal::NotGranted(format!("{host}: {}", egress.refuse(host, port))))
}

/// Whether audit mode allows this host, which it then records. The name is resolved even where an
/// upstream proxy will resolve it again, since that proxy may reach private addresses too.
async fn passes_audit(egress: &Egress, host: &Host, port: u16) -> bool {
    let is_public = |found: Resolved| !found.allowed.is_empty() && found.refused.is_empty();
    let passes = egress.is_auditing && resolve(egress, host, port).await.is_ok_and(is_public);
    if passes {
        egress.deny(Denial::new(DenialKind::AuditedHost, HostGrant::text_for(host, port), ""));
    }
    passes
}

/// Returns the host's addresses that may be dialled. Dial these and not the name, since a second
/// lookup could give an address that was not checked.
pub(super) async fn allowed_addresses(
    egress: &Egress,
    host: &Host,
    port: u16,
) -> Result<Vec<SocketAddr>, Refusal> {
    let Resolved { allowed, refused } = resolve(egress, host, port).await?;
    let (true, Some(address)) = (allowed.is_empty(), refused.first()) else { return Ok(allowed) };
    let hint = format!(
        "This name leads to a local or private address. To reach it, also pass `--allow-host {address}`."
    );
    egress.deny(Denial::new(DenialKind::Network, format_args!("{host}:{port}"), &hint));
    Err(Refusal::PrivateAddress(hint))
}

async fn resolve(egress: &Egress, host: &Host, port: u16) -> io::Result<Resolved> {
    let name = format!("{host}:{port}");
    let look_up = move || io::Result::Ok((name.to_socket_addrs()?, addresses::of_this_machine()?));
    let (found, own) = tokio::task::spawn_blocking(look_up).await??;
    let is_outside = |address: &SocketAddr| {
        addresses::is_public(address.ip()) && !own.contains(&address.ip().to_canonical())
    };
    let (allowed, refused) = found.partition(|a| is_outside(a) || egress.grants_address(*a));
    Ok(Resolved { allowed, refused })
}
