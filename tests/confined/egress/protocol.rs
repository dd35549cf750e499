//! How the proxy speaks HTTP, with curl, Python and Node as clients.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use crate::machine::*;

/// A running `scripts/proxy_server.py`.
struct Server {
    process: Child,
    port: u16,
    address: String,
    log: PathBuf,
}

impl Server {
    /// Also puts the clients in the workspace.
    fn start(bench: &Bench) -> Self {
        bench.write("client.py", include_str!("../scripts/proxy_client.py"));
        bench.write("client.js", include_str!("../scripts/proxy_client.js"));
        let script = bench.write("../server.py", include_str!("../scripts/proxy_server.py"));
        let log = bench.write(format!("../requests-{}", fastrand::u32(..)), "");
        let mut process =
            bench.unconfined("python3").arg(script).arg(&log).stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, port: port.parse().unwrap(), address: format!("127.0.0.1:{port}"), log }
    }

    /// Returns the requests since the last call, one a line.
    fn take_requests(&self) -> String {
        let requests = std::fs::read_to_string(&self.log).unwrap();
        std::fs::write(&self.log, "").unwrap();
        requests
    }

    /// Runs a script with this server granted, as `$host`. curl goes through the proxy.
    fn as_origin(&self, bench: &Bench, script: &str) -> Ran {
        bench.script(
            &["--allow-host", &self.address],
            &format!("unset no_proxy NO_PROXY; host={}; {script}", self.address),
        )
    }

    /// Runs a script with this server as the upstream proxy, and a made-up name granted, as `$host`.
    fn as_upstream(&self, bench: &Bench, script: &str) -> Ran {
        let script = bench.opaque(&format!("host=a.granted.test; {script}"));
        let mut command = bench.command(&["--json", "--allow-host", "*.granted.test"], &script);
        bench.finish(command.env("all_proxy", &self.address))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

fn in_both_tiers(test: impl Fn(&Bench, &Server)) {
    for machine in both_tiers() {
        let bench = machine.bench();
        test(&bench, &Server::start(&bench));
    }
}

/// Requires the same output from a direct route and through an upstream proxy.
fn prints_on_both_routes(script: &str, expected: &str) {
    in_both_tiers(|bench, server| {
        assert_eq!(server.as_origin(bench, script).succeeded(), expected);
        assert_eq!(server.as_upstream(bench, script).succeeded(), expected);
    });
}

#[test]
fn a_second_request_never_reaches_the_first_ones_server() {
    in_both_tiers(|bench, server| {
        let address = &server.address;
        bench.bash(&format!("python3 client.py second_request {address} other.test {address}"));
        assert_eq!(server.take_requests().matches("/second").count(), 6, "the control");

        let script = "python3 client.py second_request $host other.test";
        for run in [Server::as_origin, Server::as_upstream] {
            assert_eq!(run(server, bench, script).succeeded(), "200 close\n200 close\n502 close\n");
            let requests = server.take_requests();
            assert!(requests.matches("GET").count() == 6 && !requests.contains("other"), "{requests}");
        }
    });
}

#[test]
fn each_request_of_one_client_reaches_the_host_that_it_names() {
    in_both_tiers(|bench, first| {
        let second = Server::start(bench);
        let [a, b] = [&first.address, &second.address];
        let text = format!("curl -s --noproxy '' {a}/one {b}/two {a}/three");
        assert_eq!(
            bench.result(&["--allow-host", a, "--allow-host", b], &text).succeeded(),
            "hello\n".repeat(3)
        );
        assert_eq!(first.take_requests(), format!("GET /one {a}\nGET /three {a}\n"));
        assert_eq!(second.take_requests(), format!("GET /two {b}\n"));
    });
}

#[test]
fn a_websocket_works_over_plain_http() {
    prints_on_both_routes("node client.js websocket $host", "Upgrade s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\nHI\n");
}

#[test]
fn an_upgrade_is_dropped_where_the_upstream_proxy_refuses_a_tunnel() {
    in_both_tiers(|bench, server| {
        let ran = server.as_upstream(bench, "node client.js websocket untunnelled.granted.test");
        assert_eq!(ran.succeeded(), "no upgrade\n");
    });
}

#[test]
fn an_http_1_0_client_gets_no_chunks() {
    prints_on_both_routes(
        "python3 client.py old_client $host; curl -s0 --raw $host/chunked",
        "b'HTTP/1.0 200 OK\\r\\nConnection: close\\r\\n\\r\\nhello\\n'\nhello\n",
    );
}

#[test]
fn bodies_stream_both_ways_and_a_truncated_one_is_an_error() {
    prints_on_both_routes(
        "python3 client.py streaming $host; curl -so /dev/null $host/truncated || curl -0so /dev/null $host/truncated || echo failed",
        "one\ntwo\nfailed\n",
    );
}

#[test]
fn uploads_arrive_whole_and_the_server_decides_on_100_continue() {
    let script = r#"head -c 5000000 /dev/urandom > file
        put() { curl -s --expect100-timeout 600 -m 60 -H 'Expect: 100-continue' "$@"; }
        { sha256sum < file; put -T file $host/digest; put -T - $host/digest < file; put -T file $host/silent
          curl -s -H Expect: -T - $host/digest < file; } | uniq -c | cut -c-7
        put -T file -o /dev/null -w '%{http_code} %{size_upload}' $host/refuse"#;
    prints_on_both_routes(script, "      5\n413 0");
}

#[test]
fn a_response_arrives_that_was_sent_before_the_request_was_read() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            client.write_all(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n").ok();
            // Closing with the rest of an upload unread resets the connection.
            let _ = client.read(&mut [0; 1000]);
        }
    });
    let curl = format!("curl -s --noproxy '' -w '%{{http_code}} ' {address}/x");
    let script = format!(
        "head -c 5000000 /dev/zero > file; for _ in {{1..20}}; do {curl}; {curl} -H Expect: -T file; done"
    );
    for machine in both_tiers() {
        assert_eq!(
            machine.bench().script(&["--allow-host", &address], &script).succeeded(),
            "413 ".repeat(40)
        );
    }
}

#[test]
fn head_keeps_the_servers_headers_as_written() {
    prints_on_both_routes(
        "curl -sI $host/hello",
        "HTTP/1.1 200 Fine\r\nX-mIxEd: 1\r\nContent-Length: 6\r\nConnection: close\r\n\r\n",
    );
}

#[test]
fn a_half_close_reaches_the_server_and_the_response_still_comes() {
    in_both_tiers(|bench, server| {
        assert_eq!(
            server.as_origin(bench, "python3 client.py half_close $host").succeeded(),
            "0\n3000000\n3000000\n"
        );
    });
}

#[test]
fn an_unescaped_url_passes_and_a_malformed_request_does_not() {
    in_both_tiers(|bench, server| {
        let ran = server
            .as_origin(bench, r#"curl -sg $host'/hello?q={a="<b>"}'; python3 client.py malformed $host"#);
        assert_eq!(ran.succeeded(), "hello\n400\n400\n400\n400\n400\n431\n");
        assert_eq!(server.take_requests(), format!("GET /hello?q={{a=%22%3Cb%3E%22}} {}\n", server.address));
    });
}

#[test]
fn no_proxy_takes_ranges_and_ports() {
    in_both_tiers(|bench, origin| {
        let (upstream, port) = (Server::start(bench), origin.port);
        // Both lead to the test's server on loopback, without being exempt as loopback is.
        let (address, name) = (format!("0.0.0.0:{port}"), format!("0x7f.1:{port}"));
        for (host, list, is_direct) in [
            (&address, "a.test, 0.0.0.0/8".to_owned(), true),
            (&address, "1.0.0.0/8".into(), false),
            (&name, format!("0X7F.1:{port}"), true),
            (&name, "0x7f.1:1".into(), false),
        ] {
            let options = ["--json", "--allow-host", host, "--allow-host", &origin.address];
            let mut command = bench.command(&options, &format!("python3 client.py status {host}"));
            let ran = bench.finish(command.env("http_proxy", &upstream.address).env("NO_PROXY", &list));
            assert_eq!(ran.succeeded(), "200\n");
            let was_asked = [origin, &upstream].map(|server| !server.take_requests().is_empty());
            assert_eq!(was_asked, [is_direct, !is_direct], "{list}");
        }
    });
}

/// Runs a command with these soft and hard limits on wardsh's open files.
fn with_open_files(bench: &Bench, server: &Server, limits: &str, text: &str) -> Ran {
    let wardsh = bench.command(&["--json", "--allow-host", &server.address], text);
    let mut command = bench.restricted("prlimit");
    bench.finish(command.arg(format!("--nofile={limits}")).arg(wardsh.get_program()).args(wardsh.get_args()))
}

#[test]
fn more_connections_work_than_the_usual_soft_limit_has_room_for() {
    for machine in available(&[FULL, BASIC, DOCKER]) {
        let bench = machine.bench();
        let server = Server::start(&bench);
        let text = format!("python3 client.py hold {0} 600; node client.js burst {0} 600", server.address);
        assert_eq!(with_open_files(&bench, &server, "1024:4096", &text).succeeded(), "600\n200\n600\n");
    }
}

#[test]
fn a_client_over_the_connection_limit_is_told_why() {
    for machine in as_both_users(&[FULL, BASIC]) {
        let bench = machine.bench();
        let server = Server::start(&bench);
        let ran = with_open_files(
            &bench,
            &server,
            "512:512",
            &format!("python3 client.py hold {} 200", server.address),
        );
        let hint = ran.denial("limit", "connections")["hint"].as_str().unwrap();
        assert!(hint.contains("At most 128 ") && hint.contains("ulimit"), "{hint}");
        assert_eq!(ran.stdout(), format!("503 wardsh: {hint}\n503\n128\n200\n"));
    }
}

#[test]
fn what_a_command_sends_just_before_it_ends_arrives() {
    in_both_tiers(|bench, server| {
        let script =
            r#"printf 'GET http://%s/last HTTP/1.1\r\n\r\n' $host > /dev/tcp/127.0.0.1/${http_proxy##*:}"#;
        server.as_origin(bench, script).succeeded();
        eventually("the request", || std::fs::read_to_string(&server.log).unwrap().contains("/last"));
    });
}
