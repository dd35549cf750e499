//! One command's ties to its session. In `full`, they carry connections both ways between the session's network and
//! the host's.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::socket::{AddressFamily, Backlog, SockaddrStorage, bind, listen};

use super::Keeper;
use super::lender::{Lender, Loan};
use super::registry::{Address, Entry, Registry};
use crate::egress::Egress;
use crate::sandbox::{Mode, Sharing};
use crate::supervisor::broker::Broker;

/// How long a server must have listened before it is published. Most of a test suite's are gone by then.
const BEFORE_PUBLISHING: Duration = Duration::from_millis(50);
/// How often to look for servers that have stopped, and to try again for a port that was taken.
const BETWEEN_LOOKS: Duration = Duration::from_millis(250);
/// Each published port takes one of wardsh's descriptors.
const MAX_PUBLISHED: usize = 128;
/// The address that stands for the first destination outside. The next ones follow it.
const FIRST_STAND_IN: Ipv4Addr = Ipv4Addr::new(127, 128, 0, 1);

pub(in crate::supervisor) struct Link {
    pub(in crate::supervisor) keeper: Keeper,
    pub(in crate::supervisor) registry: Registry,
    pub(in crate::supervisor) lender: Lender,
    /// For tests, in a debug build: the broker acts as if Yama kept it out of the command.
    pub(in crate::supervisor) imitates_yama: bool,
    publishes: bool,
    publish_at: Cell<Option<Instant>>,
    listeners: RefCell<Vec<(Rc<TcpListener>, Direction)>>,
    /// The proxy and the granted loopback services that the command has connected to.
    destinations: RefCell<Vec<SocketAddr>>,
}

/// Where a listener's connections go.
enum Direction {
    /// It is in the session's network, and they go to one of the `destinations`.
    Out,
    /// It is on the host, and they go to the server with the same address.
    In { server: SocketAddr, _entry: Option<Entry> },
}

impl Link {
    pub(super) fn new(keeper: Keeper, directory: &Path, lender: OwnedFd, mode: Mode) -> Self {
        Self {
            keeper,
            registry: Registry::of(directory, keeper),
            lender: Lender(lender),
            imitates_yama: cfg!(debug_assertions)
                && !mode.is_full()
                && std::env::var_os("WARDSH_TEST_YAMA").is_some(),
            publishes: mode.is_full() && mode.sharing == Sharing::PublishedSession,
            publish_at: Cell::new(None),
            listeners: RefCell::default(),
            destinations: RefCell::default(),
        }
    }

    /// The address to connect to in place of `destination`. It leads to this command's own wardsh, which so
    /// gets its denials and stays for as long as the connection does.
    pub(in crate::supervisor) fn stand_in_for(&self, destination: SocketAddr) -> io::Result<SocketAddr> {
        let (mut listeners, mut destinations) = (self.listeners.borrow_mut(), self.destinations.borrow_mut());
        let port = match listeners.iter().find(|(_, direction)| matches!(direction, Direction::Out)) {
            Some((listener, _)) => listener.local_addr()?.port(),
            None => {
                let socket = self.lender.ask(Loan::Socket(AddressFamily::Inet))?;
                bind(
                    socket.as_raw_fd(),
                    &SockaddrStorage::from(SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0))),
                )?;
                listen(&socket, Backlog::MAXCONN)?;
                let listener = TcpListener::from(socket);
                listener.set_nonblocking(true)?;
                let port = listener.local_addr()?.port();
                listeners.push((Rc::new(listener), Direction::Out));
                port
            }
        };
        let position = destinations.iter().position(|known| *known == destination).unwrap_or_else(|| {
            destinations.push(destination);
            destinations.len() - 1
        });
        Ok((Ipv4Addr::from_bits(FIRST_STAND_IN.to_bits() + position as u32), port).into())
    }

    pub(in crate::supervisor) fn note_new_server(&self) {
        let soon = self.publishes.then(|| Instant::now() + BEFORE_PUBLISHING);
        self.publish_at.set(self.publish_at.get().into_iter().chain(soon).min());
    }

    /// Makes the host's ports match the command's servers, if it is time to. Returns when it next is.
    pub(in crate::supervisor) fn publish_if_due(&self, broker: Option<&mut Broker>) -> Option<Instant> {
        if self.publish_at.get()? <= Instant::now() {
            let (servers, mut listeners) =
                (broker.map(Broker::servers).unwrap_or_default(), self.listeners.borrow_mut());
            listeners
                .retain(|(_, direction)| direction.server().is_none_or(|server| servers.contains(&server)));
            for port in BTreeSet::from_iter(servers.iter().map(SocketAddr::port)) {
                let is_new =
                    |server: &&SocketAddr| listeners.iter().all(|(_, it)| it.server() != Some(**server));
                let new = servers.iter().filter(|server| server.port() == port).filter(is_new);
                let bound = Vec::from_iter(
                    BTreeSet::from_iter(new).into_iter().map(|server| (*server, TcpListener::bind(server))),
                );
                // With half of a port, `localhost` would lead to either server.
                let is_taken = bound
                    .iter()
                    .any(|(_, it)| it.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse));
                for (server, listener) in bound.into_iter().filter(|_| !is_taken) {
                    if let Ok(listener) = listener
                        && listeners.len() < MAX_PUBLISHED
                        && listener.set_nonblocking(true).is_ok()
                    {
                        let _entry = self.registry.add(&listener, &Address::Published(port));
                        listeners.push((Rc::new(listener), Direction::In { server, _entry }));
                    }
                }
            }
            self.publish_at.set((!servers.is_empty()).then(|| Instant::now() + BETWEEN_LOOKS));
        }
        self.publish_at.get()
    }

    pub(in crate::supervisor) fn listeners(&self) -> Vec<Rc<TcpListener>> {
        self.listeners.borrow().iter().map(|(listener, _)| Rc::clone(listener)).collect()
    }

    /// Takes a connection from the listener at this position in `listeners`.
    pub(in crate::supervisor) fn accept(&self, position: usize, egress: &Arc<Egress>) {
        let (listener, direction) = &self.listeners.borrow()[position];
        let Ok((client, _)) = listener.accept() else { return };
        if let Some(server) = direction.server() {
            let family = if server.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
            if let Ok(socket) = self.lender.ask(Loan::Socket(family)) {
                egress.publish(client, socket.into(), server);
            }
        } else if let Ok(SocketAddr::V4(stand_in)) = client.local_addr()
            && let Some(destination) = self
                .destinations
                .borrow()
                .get(stand_in.ip().to_bits().wrapping_sub(FIRST_STAND_IN.to_bits()) as usize)
        {
            egress.take_connection(client, *destination);
        }
    }
}

impl Direction {
    fn server(&self) -> Option<SocketAddr> {
        if let Self::In { server, .. } = self { Some(*server) } else { None }
    }
}
