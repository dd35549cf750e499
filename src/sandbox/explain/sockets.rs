//! What to do in place of connecting to one of the host's Unix sockets.

use std::path::Path;

/// The remedy for the service behind a socket, which is told by its path.
pub(crate) fn socket_remedy(socket: &Path) -> String {
    let path = socket.to_string_lossy();
    let has = |words: &[&str]| words.iter().any(|word| path.contains(word));
    let by_tcp = |option: &str, port: &str| {
        format!(
            "The host's Unix sockets are closed. Connect with `{option}`, and grant that port with \
             `--allow-host 127.0.0.1:{port}`."
        )
    };
    if let Some((_, port)) = path.rsplit_once("/.s.PGSQL.").filter(|(_, port)| port.parse::<u16>().is_ok()) {
        by_tcp("-h 127.0.0.1", port)
    } else if has(&["docker", "podman", "containerd", "buildkit"]) {
        "A container engine would give a command the whole machine, so its socket is closed. Ask the user to run this \
         outside. A container's published port can be granted with `--allow-host 127.0.0.1:PORT`."
            .into()
    } else if has(&["mysql", "mariadb"]) {
        by_tcp("-h 127.0.0.1", "3306")
    } else if has(&["redis", "valkey"]) {
        by_tcp("-h 127.0.0.1", "6379")
    } else if has(&["ssh", "gpg-agent", "keyring"]) {
        "This agent holds the user's keys, so its socket is closed. Ask the user to run this outside.".into()
    } else if has(&[".X11-unix", "wayland"]) {
        "The user's display is closed. Run the program headless, or under `xvfb-run`.".into()
    } else if has(&["dbus", "/bus", "systemd"]) {
        "This socket can start programs outside the sandbox, so it is closed. Ask the user to run this outside.".into()
    } else {
        "The host's Unix sockets are closed. If the service has a TCP port, use that with \
         `--allow-host 127.0.0.1:PORT`. Else ask the user to run this outside."
            .into()
    }
}
