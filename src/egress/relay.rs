//! Copies bytes both ways between two connections, until they or the command end.

use std::collections::HashMap;
use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Mutex;
use std::time::Duration;

use super::locked;

/// Each connection takes two sockets and their copies, and the usual limit is 1,024 descriptors.
const MOST_SOCKETS: usize = 400;
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Connections(Mutex<Option<HashMap<RawFd, TcpStream>>>);

/// A socket's place among the open ones.
pub(super) struct Place<'a>(&'a Connections, RawFd);

impl Default for Connections {
    fn default() -> Self {
        Self(Mutex::new(Some(HashMap::new())))
    }
}

impl Connections {
    pub(super) fn admit(&self, socket: &TcpStream) -> io::Result<Place<'_>> {
        let mut open = locked(&self.0);
        let open =
            open.as_mut().filter(|open| open.len() < MOST_SOCKETS).ok_or(io::ErrorKind::ConnectionAborted)?;
        open.insert(socket.as_raw_fd(), socket.try_clone()?);
        socket.set_nodelay(true)?;
        Ok(Place(self, socket.as_raw_fd()))
    }

    pub(super) fn close(&self) {
        for socket in locked(&self.0).take().unwrap_or_default().into_values() {
            // What the command sent before it ended is still passed on.
            let _ = socket.shutdown(Shutdown::Read);
        }
    }

    /// Passes on at most `most_sent` bytes from the client, where that is given.
    pub(super) fn relay(
        &self,
        client: &TcpStream,
        server: &TcpStream,
        most_sent: Option<u64>,
    ) -> io::Result<()> {
        let _place = self.admit(server)?;
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, || match most_sent {
                Some(length) => drop(io::copy(&mut client.take(length), &mut &*server)),
                None => pass_on(client, server),
            })?;
            pass_on(server, client);
            Ok(())
        })
    }
}

fn pass_on(mut from: &TcpStream, mut to: &TcpStream) {
    let how = if io::copy(&mut from, &mut to).is_ok() { Shutdown::Write } else { Shutdown::Both };
    let _ = to.shutdown(how);
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        locked(&self.0.0).as_mut().map(|open| open.remove(&self.1));
    }
}

pub(super) fn dial(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut last = Err(io::Error::other("the name has no address"));
    for address in addresses {
        last = last.or_else(|_| TcpStream::connect_timeout(address, DIAL_TIMEOUT));
    }
    last
}
