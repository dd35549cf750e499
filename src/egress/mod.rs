//! The only way out of the sandbox: connections to granted hosts.

mod addresses;
mod proxy;
mod relay;
mod upstream;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::denial::{Denial, Denials};
use crate::profile::{Host, HostGrant, Profile};

const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// One command's grants, connections and refusals.
pub(crate) struct Egress {
    grants: Vec<HostGrant>,
    /// The command that adds a host to the profile in use, if one can.
    granting_command: Option<String>,
    /// Public hosts that are not granted are noted, and reached.
    is_auditing: bool,
    denials: Mutex<Denials>,
    connections: relay::Connections,
}

impl Egress {
    pub(crate) fn new(profile: &Profile) -> Arc<Self> {
        Arc::new(Self {
            grants: profile.settings.network.allow_hosts.clone(),
            granting_command: profile.granting_command(),
            is_auditing: profile.settings.ci.is_auditing,
            denials: Mutex::default(),
            connections: relay::Connections::default(),
        })
    }

    /// Whether this very address was granted. `localhost` names both loopback addresses.
    pub(crate) fn grants_address(&self, address: SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        self.grants(&Host::Address(ip), address.port())
            || LOOPBACKS.contains(&ip) && self.grants(&Host::Name("localhost".into()), address.port())
    }

    fn grants(&self, host: &Host, port: u16) -> bool {
        self.grants.iter().any(|grant| grant.covers(host, port))
    }

    /// The host's loopback services that are granted.
    pub(crate) fn loopback_grants(&self) -> Vec<SocketAddr> {
        let mut addresses = Vec::new();
        for grant in &self.grants {
            let ips = match &grant.host {
                Host::Address(ip) if ip.is_loopback() => std::slice::from_ref(ip),
                Host::Name(name) if name == "localhost" => &LOOPBACKS,
                _ => &[],
            };
            addresses.extend(
                ips.iter().flat_map(|ip| grant.ports().iter().map(|port| SocketAddr::new(*ip, *port))),
            );
        }
        addresses.retain(|address| self.grants_address(*address));
        addresses.sort();
        addresses.dedup();
        addresses
    }

    /// Records that a host is not granted, and returns the advice.
    pub(crate) fn refuse(&self, host: &Host, port: u16) -> String {
        let grant = HostGrant::text_for(host, port);
        let grant = shell_words::quote(&grant);
        let mut hint = format!("This host is not granted. Pass `--allow-host {grant}` to wardsh");
        if let Some(command) = &self.granting_command {
            hint += &format!(", or ask the user to run `{command} {grant}` once");
        }
        hint.push('.');
        self.deny(Denial::new("network", format_args!("{host}:{port}"), &hint));
        hint
    }

    pub(crate) fn deny(&self, denial: Denial) {
        locked(&self.denials).add(denial);
    }

    /// Answers one connection to the proxy, on a thread of its own.
    pub(crate) fn serve(self: &Arc<Self>, client: TcpStream) {
        self.in_background(client, proxy::serve);
    }

    /// Carries one connection to the same address on the host's loopback.
    pub(crate) fn forward(self: &Arc<Self>, client: TcpStream) {
        self.in_background(client, |egress, client| {
            let address = client.local_addr()?;
            let other = LOOPBACKS.map(|ip| SocketAddr::new(ip, address.port()));
            let candidates: Vec<SocketAddr> =
                [address].into_iter().chain(other).filter(|a| egress.grants_address(*a)).collect();
            egress.connections.relay(client, &relay::dial(&candidates)?, None)
        });
    }

    fn in_background(
        self: &Arc<Self>,
        client: TcpStream,
        work: fn(&Self, &TcpStream) -> std::io::Result<()>,
    ) {
        let egress = Arc::clone(self);
        // With no thread, or too many connections, the client sees its connection close.
        let _ = std::thread::Builder::new()
            .spawn(move || egress.connections.admit(&client).and_then(|_place| work(&egress, &client)));
    }

    /// Ends every connection, and returns what was refused.
    pub(crate) fn close(&self) -> Vec<Denial> {
        self.connections.close();
        self.take_denials()
    }

    pub(crate) fn take_denials(&self) -> Vec<Denial> {
        std::mem::take(&mut locked(&self.denials).0)
    }
}

/// Nothing here is left half-changed by a panic.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
