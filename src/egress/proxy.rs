//! One HTTP or CONNECT request to the proxy.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};

use super::upstream::{self, Upstream};
use super::{Egress, addresses, relay};
use crate::denial::Denial;
use crate::profile::{Host, HostGrant};

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 128;
/// Replaced, so that one connection carries one request to the host that was checked.
const REPLACED_HEADERS: &[&str] =
    &["host", "connection", "proxy-connection", "proxy-authorization", "keep-alive"];

struct Request {
    host: Host,
    port: u16,
    /// `None` for CONNECT.
    plain: Option<PlainRequest>,
}

struct PlainRequest {
    method: String,
    authority: String,
    path: String,
    headers: Vec<u8>,
    /// `None` for a chunked body.
    body_length: Option<u64>,
}

/// The status line and the text of a reply of our own.
struct Refusal(&'static str, String);

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self("502 Bad Gateway", error.to_string())
    }
}

pub(super) fn serve(egress: &Egress, mut client: &TcpStream) -> io::Result<()> {
    let bad_request =
        || Refusal("400 Bad Request", "expected CONNECT, or a request for an http:// URL".into());
    let request = parse(&read_head(client)?).ok_or_else(bad_request);
    match request.and_then(|request| open(egress, client, request)) {
        Ok((server, most_sent)) => egress.connections.relay(client, &server, most_sent),
        Err(Refusal(status, text)) => {
            let body = format!("wardsh: {text}\n");
            let length = body.len();
            client.write_all(
                format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}")
                    .as_bytes(),
            )?;
            // Closing with unread input would reset the connection before the reply is read.
            client.shutdown(std::net::Shutdown::Write)?;
            io::copy(&mut client, &mut io::sink()).map(drop)
        }
    }
}

/// Returns the connection, and how much more the client may send on it.
fn open(
    egress: &Egress,
    mut client: &TcpStream,
    request: Request,
) -> Result<(TcpStream, Option<u64>), Refusal> {
    const ESTABLISHED: &[u8] = b"HTTP/1.1 200 Connection established\r\n\r\n";
    let Request { host, port, plain } = request;
    let is_granted = match &host {
        Host::Address(ip) => egress.grants_address(SocketAddr::new(*ip, port)),
        Host::Name(name) => {
            egress.grants(&host, port)
                || name == "localhost" && egress.loopback_grants().iter().any(|a| a.port() == port)
        }
    };
    if !is_granted && !passes_audit(egress, &host, port) {
        return Err(Refusal(
            "403 Host not granted by wardsh",
            format!("{host}: {}", egress.refuse(&host, port)),
        ));
    }
    match (upstream::connect(&host, plain.is_none())?, plain) {
        (None, None) => {
            let server = relay::dial(&checked_addresses(egress, &host, port)?)?;
            client.write_all(ESTABLISHED)?;
            Ok((server, None))
        }
        (None, Some(plain)) => {
            let mut server = relay::dial(&checked_addresses(egress, &host, port)?)?;
            server.write_all(&plain.head("", ""))?;
            Ok((server, None))
        }
        (Some(Upstream { mut connection, authorization }), None) => {
            connection.write_all(
                format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n{authorization}\r\n")
                    .as_bytes(),
            )?;
            // After a refusal the connection is still the upstream proxy's, which would go anywhere.
            let reply = read_head(&connection)?;
            if reply.get(9) != Some(&b'2') {
                let status = reply.split(|byte| *byte == b'\r').next().unwrap_or_default().escape_ascii();
                return Err(io::Error::other(format!("the upstream proxy answered {status}")).into());
            }
            client.write_all(ESTABLISHED)?;
            Ok((connection, None))
        }
        (Some(Upstream { mut connection, authorization }), Some(plain)) => {
            // Bytes after the body would be a second request, which nobody checked.
            let unbounded = || {
                Refusal(
                    "411 Length Required",
                    "through an upstream proxy, a plain HTTP body needs a Content-Length".into(),
                )
            };
            let length = plain.body_length.ok_or_else(unbounded)?;
            connection.write_all(&plain.head(&format!("http://{}", plain.authority), &authorization))?;
            Ok((connection, Some(length)))
        }
    }
}

/// Looks the name up even where an upstream proxy will, since that may reach private addresses too.
fn passes_audit(egress: &Egress, host: &Host, port: u16) -> bool {
    let is_open = |(open, closed): (Vec<_>, Vec<_>)| !open.is_empty() && closed.is_empty();
    let passes = egress.is_auditing && sorted_addresses(egress, host, port).is_ok_and(is_open);
    if passes {
        egress.deny(Denial::new(Denial::AUDITED_HOST, HostGrant::text_for(host, port), ""));
    }
    passes
}

/// The host's addresses that may be dialled, and those that may not.
fn sorted_addresses(
    egress: &Egress,
    host: &Host,
    port: u16,
) -> io::Result<(Vec<SocketAddr>, Vec<SocketAddr>)> {
    let own = addresses::of_this_machine()?;
    let is_outside = |address: &SocketAddr| {
        addresses::is_public(address.ip()) && !own.contains(&address.ip().to_canonical())
    };
    Ok(format!("{host}:{port}").to_socket_addrs()?.partition(|a| is_outside(a) || egress.grants_address(*a)))
}

/// Resolves once, so that the address that is dialled is the one that was checked.
fn checked_addresses(egress: &Egress, host: &Host, port: u16) -> Result<Vec<SocketAddr>, Refusal> {
    let (allowed, refused) = sorted_addresses(egress, host, port)?;
    let (true, Some(address)) = (allowed.is_empty(), refused.first()) else { return Ok(allowed) };
    let hint = format!(
        "This name leads to a local or private address. To reach it, also pass `--allow-host {address}`."
    );
    egress.deny(Denial::new("network", format_args!("{host}:{port}"), &hint));
    Err(Refusal("403 Private address not granted by wardsh", hint))
}

/// Reads no further than the blank line, so that the rest can be relayed untouched.
fn read_head(mut connection: &TcpStream) -> io::Result<Vec<u8>> {
    let (mut head, mut waiting) = (Vec::new(), [0; 4096]);
    loop {
        let (start, available) = (head.len(), connection.peek(&mut waiting)?);
        if available == 0 || start > MAX_HEAD_BYTES {
            return Err(io::Error::other("the HTTP head is unfinished or over 64 KiB"));
        }
        head.extend_from_slice(&waiting[..available]);
        let from = start.saturating_sub(3);
        let end = memchr::memmem::find(&head[from..], b"\r\n\r\n").map(|at| from + at + 4);
        head.truncate(end.unwrap_or(head.len()));
        connection.read_exact(&mut head[start..])?;
        if end.is_some() {
            return Ok(head);
        }
    }
}

fn parse(head: &[u8]) -> Option<Request> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(head).ok().filter(|status| *status == httparse::Status::Complete(head.len()))?;
    let (method, target) = (parsed.method?, parsed.path?);
    if method == "CONNECT" {
        let (host, port) = Host::with_port(target)?;
        return Some(Request { host, port: port?, plain: None });
    }
    let rest = target.strip_prefix("http://")?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (host, port) = Host::with_port(authority)?;
    let named = |name: &'static str| {
        parsed.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name))
    };
    let body_length = match named("content-length").collect::<Vec<_>>()[..] {
        _ if named("transfer-encoding").next().is_some() => None,
        [] => Some(0),
        [length] if length.value.iter().all(u8::is_ascii_digit) => {
            Some(str::from_utf8(length.value).ok()?.parse().ok()?)
        }
        _ => return None,
    };
    let kept = parsed
        .headers
        .iter()
        .filter(|header| !REPLACED_HEADERS.iter().any(|name| header.name.eq_ignore_ascii_case(name)));
    let plain = PlainRequest {
        method: method.to_owned(),
        authority: authority.to_owned(),
        path: if path.starts_with('/') { path.to_owned() } else { format!("/{path}") },
        headers: kept
            .flat_map(|header| [header.name.as_bytes(), b": ", header.value, b"\r\n"].concat())
            .collect(),
        body_length,
    };
    Some(Request { host, port: port.unwrap_or(80), plain: Some(plain) })
}

impl PlainRequest {
    fn head(&self, origin: &str, authorization: &str) -> Vec<u8> {
        let Self { method, authority, path, headers, .. } = self;
        let start = format!(
            "{method} {origin}{path} HTTP/1.1\r\nHost: {authority}\r\nConnection: close\r\n{authorization}"
        );
        [start.as_bytes(), headers, b"\r\n"].concat()
    }
}
