//! An HTTPS server on loopback that serves git repositories as plain files, with a certificate of its own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::{Scratch, stderr};

pub struct GitServer {
    scratch: Scratch,
    /// `localhost:PORT`.
    pub host: String,
}

const SET_UP: &str = "
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out ca.pem \
    -subj /CN=localhost -addext subjectAltName=DNS:localhost
git init -qb main source; cd source; echo served > file; git add file
git -c user.name=Test -c user.email=test@example.com commit -qm one
for name in public private; do git clone -q --bare . ../$name.git; git -C ../$name.git update-server-info; done";

impl GitServer {
    /// Serves `/public.git` to anyone, and `/private.git` to requests that contain `authorization`.
    pub fn start(authorization: String) -> Self {
        let scratch = Scratch::new();
        let output = scratch.program("bash").args(["-ec", SET_UP]).output().unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
        let root = scratch.workspace.clone();
        #[allow(deprecated, reason = "ring is the only provider that wardsh is built with")]
        let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_file(root.join("ca.pem")).unwrap()],
                PrivateKeyDer::from_pem_file(root.join("key.pem")).unwrap(),
            );
        let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
        let host = format!("localhost:{}", listener.local_addr().unwrap().port());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut stream =
                    StreamOwned::new(ServerConnection::new(Arc::clone(&config)).unwrap(), client);
                let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                if !head.is_empty() {
                    stream
                        .write_all(&answer(&head, &root, &authorization))
                        .and_then(|()| stream.flush())
                        .ok();
                }
            }
        });
        Self { scratch, host }
    }

    pub fn certificate(&self) -> PathBuf {
        self.scratch.workspace.join("ca.pem")
    }
}

fn answer(head: &[String], root: &Path, authorization: &str) -> Vec<u8> {
    let path = head[0].split([' ', '?']).nth(1).unwrap().trim_start_matches('/');
    let (status, body) = match std::fs::read(root.join(path)) {
        _ if path.starts_with("private") && !head.iter().any(|line| line.contains(authorization)) => {
            ("401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"test\"", Vec::new())
        }
        Ok(body) => ("200 OK", body),
        Err(_) => ("404 Not Found", Vec::new()),
    };
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    [head.into_bytes(), body].concat()
}
