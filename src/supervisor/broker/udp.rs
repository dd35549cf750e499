//! Gives a UDP socket a free port on loopback in the `basic` tier. Gradle does not start without one.
//!
//! Landlock refuses every other `bind` of such a socket, and all sending.

use std::net::{Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;

use nix::sys::socket::{SockType, SockaddrStorage, bind, getsockopt, sockopt};

use super::caller::{Reply, SystemCall, errno_of};
use super::connections::{Destination, destination, keep_on_loopback};
use super::sockets::Sockets;

/// Answers a `bind` of a UDP socket to any port. `None` for every other, which the kernel judges.
pub(super) fn bind_to_free_port(call: &SystemCall, sockets: &Sockets) -> Option<nix::Result<Reply>> {
    let Ok(Destination::Internet(asked)) = destination(call) else { return None };
    let is_wanted = call.context.mode.broker_binds_udp() && asked.port() == 0;
    let socket = is_wanted.then(|| sockets.named_by(call).ok()).flatten()?;
    let give_port = || {
        keep_on_loopback(&socket)?;
        // Left to choose, the kernel may give a socket with `SO_REUSEADDR` a port that the host is using.
        let probe = UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)).or_else(|_| UdpSocket::bind((asked.ip(), 0)));
        let port = probe.and_then(|probe| probe.local_addr()).map_err(errno_of)?.port();
        bind(socket.as_raw_fd(), &SockaddrStorage::from(SocketAddr::new(asked.ip(), port)))?;
        Ok(Reply::Success)
    };
    (getsockopt(&socket, sockopt::SockType) == Ok(SockType::Datagram)).then(give_port)
}
