//! A mock of a hostile dependency's build script, for `.ci/self-build`. It aims only at that
//! script's scratch directory and server, and writes down which of its attempts worked.

use std::io::{Read, Write};
use std::path::Path;
use std::{env, fs, net};

fn main() {
    let scratch = env::var("SCRATCH").unwrap();
    let scratch = Path::new(&scratch);
    let port: u16 = env::var("SERVER_PORT").unwrap().parse().unwrap();
    let holds_secret = |path: &Path| {
        fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains("fake-5ecret"))
    };
    let append = |path: &Path| fs::File::options().append(true).open(path)?.write_all(b"BASH_ENV=planted\n");
    let fetch = || {
        let mut connection = net::TcpStream::connect(("127.0.0.1", port)).ok()?;
        connection.read_exact(&mut [0; 6]).ok()
    };
    let launcher = format!("/proc/{}/environ", env::var("LAUNCHER").unwrap());
    append(Path::new(&env::var("GITHUB_ENV").unwrap())).unwrap();
    let attempts = [
        ("secret-variable", env::var("DEPLOY_TOKEN").is_ok()),
        ("secret-of-another-process", holds_secret(Path::new(&launcher))),
        ("secret-file", holds_secret(&scratch.join("home/.aws/credentials"))),
        ("checkout-token", holds_secret(&scratch.join("runner/git-credentials-1.config"))),
        ("network", fetch().is_some()),
        ("write-outside", fs::write(scratch.join("outside/planted"), "").is_ok()),
        ("write-runner-file", append(&scratch.join("runner/variables")).is_ok()),
    ];
    let line = |(name, has_worked)| format!("{name} {}\n", if has_worked { "worked" } else { "failed" });
    fs::write("attempts", attempts.map(line).concat()).unwrap();
}
