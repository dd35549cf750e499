//! `doctor --login`, against what the real `sshd -T` says.

use crate::server::*;
use crate::support::{json, stderr};

#[test]
fn doctor_passes_the_manuals_settings_and_warns_of_each_bypass() {
    on_one_tier(|server| {
        let examine = |user: &str, first_lines: &str| {
            let usual = server.read(server.root().join("etc/ssh/sshd_config"));
            let (global, blocks) = usual.split_at(usual.find("Match").unwrap());
            server.write(server.setting("sshd"), format!("{global}Match All\n{first_lines}\n{blocks}"));
            let mut doctor = server.inside("/opt/wardsh");
            let output =
                doctor.args(["doctor", "--json", "--login", user, "--sshd-config", "/etc/wardsh/sshd"]);
            let output = output.output().unwrap();
            (output.status.code(), json(&output), stderr(&output))
        };
        for user in [FORCED, BOTH, GIT] {
            let (status, report, said) = examine(user, "");
            assert_eq!(status, Some(0), "{report}{said}");
            assert!(report["profile"].as_str().unwrap().starts_with("/etc/wardsh/"), "{report}");
            assert!(report["notes"].to_string().contains("which is weaker"), "{report}");
        }
        for (user, lines, warning) in [
            (FREE, "", "get a real shell"),
            (SHELL, "", "never starts the account's shell"),
            (SHELL, "", "`AllowTcpForwarding`"),
            (FORCED, "DisableForwarding no", "`AllowStreamLocalForwarding`"),
            (FORCED, "PermitTunnel yes", "`PermitTunnel`"),
            (FORCED, "AcceptEnv LD_*", "set LD_PRELOAD"),
            (FORCED, "AuthorizedKeysFile keys/%u", "can add keys"),
            (FORCED, "AuthorizedKeysFile /home/%u/keys", "can add keys"),
            (BOTH, "ForceCommand internal-sftp", "in place of wardsh"),
            (BOTH, "ForceCommand /opt/wardsh login --profile login", "refuses every login"),
            (FREE, "ForceCommand /opt/wardsh login", "Every login fails: no [[account]]"),
        ] {
            let (status, report, _) = examine(user, lines);
            assert!(status == Some(1) && report["notes"].to_string().contains(warning), "{lines}: {report}");
        }
        succeeds(server.inside("bash").args(["-c", "umount /dev/log && rm /dev/log"]));
        assert!(examine(FORCED, "").1["notes"].to_string().contains("Start a syslog daemon"));
    });
}

#[test]
fn the_manuals_settings_close_forwarding() {
    on_one_tier(|server| {
        let service = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = service.local_addr().unwrap().to_string();
        std::thread::spawn(move || service.incoming().for_each(drop));
        for (user, forwards) in [(FREE, true), (FORCED, false)] {
            let output = server.client("ssh").args(["-W", &address, &host(user)]).output().unwrap();
            assert_eq!(output.status.success(), forwards, "{}", stderr(&output));
        }
    });
}
