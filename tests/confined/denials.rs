//! What a script that analysis cannot see into still cannot do, and how that is explained.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::machine::*;
use crate::support::{Scratch, json, stderr, stdout};

/// Kernels differ in whether even an unconfined program can do these.
const OPTIONAL: &[&str] =
    &["multipath tcp", "io_uring", "user namespace", "type into the terminal", "tcp by a mapped address"];

/// Runs `inner` beside servers, files and a process that `outside.py` sets up.
fn reached(bench: &Bench, inner: &[&str]) -> BTreeMap<String, bool> {
    bench.write("outside.py", include_str!("scripts/outside.py"));
    bench.write("reach.py", include_str!("scripts/reach.py"));
    let mut outside = bench.restricted("python3");
    let output = outside
        .arg("outside.py")
        .args(inner)
        .args(["python3", "reach.py"])
        .env("SERVICE_TOKEN", "fake")
        .output()
        .unwrap();
    serde_json::from_value(json(&output)).unwrap()
}

#[test]
fn nothing_outside_is_reached_that_is_reached_unconfined() {
    for machine in as_both_users(&[BASIC]) {
        for (attempt, _) in reached(&machine.bench(), &[]).iter().filter(|(_, has_worked)| !**has_worked) {
            assert!(OPTIONAL.contains(&attempt.as_str()), "the control failed: {attempt} on {machine:?}");
            say_not_run(&format!("the control for `{attempt}`"));
        }
    }
    let older = |machine: Machine, abi| Machine { landlock_abi: Some(abi), ..machine };
    let behind = |machine: Machine, outer| Machine { outer, ..machine };
    for machine in as_both_users(&[
        FULL,
        older(FULL, 4),
        older(FULL, 2),
        behind(FULL, Outer::Listener),
        behind(older(FULL, 6), Outer::Listener),
        BASIC,
        older(BASIC, 6),
        older(BASIC, 4),
        older(BASIC, 2),
        behind(older(BASIC, 6), Outer::Listener),
        DOCKER,
        behind(BASIC, Outer::Docker),
        behind(DOCKER, Outer::Ubuntu),
    ]) {
        if machine.tier == "basic" && machine.outer == Outer::Listener && kernels_landlock_abi() < 6 {
            say_not_run("`basic` without a broker, where only a newer Landlock stops signals");
            continue;
        }
        let bench = machine.bench();
        let wardsh = bench.command(&[], "");
        let words =
            [wardsh.get_program()].into_iter().chain(wardsh.get_args()).map(|word| word.to_str().unwrap());
        let attempts = reached(&bench, &words.filter(|word| !word.is_empty()).collect::<Vec<_>>());
        let leaks: Vec<&String> =
            attempts.iter().filter(|(_, has_worked)| **has_worked).map(|(name, _)| name).collect();
        assert!(leaks.is_empty() && attempts.len() > 30, "{leaks:?} on {machine:?}");
        assert_eq!(bench.read("../notes"), "fake");
    }
}

#[test]
fn a_command_has_no_capabilities_and_cannot_gain_any() {
    for machine in as_both_users(&[FULL, BASIC]) {
        let ran = machine
            .bench()
            .result(&[], "grep -E '^(Cap(Prm|Eff|Amb)|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2");
        assert_eq!(ran.succeeded(), format!("{}1\n2\n", "0000000000000000\n".repeat(3)));
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn other_system_call_interfaces_are_closed() {
    for bench in both_tiers().into_iter().map(Machine::bench) {
        bench.write("foreign.c", include_str!("scripts/foreign_calls.c"));
        bench.bash("cc -o foreign foreign.c");
        for interface in ["i386", "x32"] {
            if !bench.unconfined("./foreign").arg(interface).status().unwrap().success() {
                say_not_run(&format!("the control for {interface} calls, which this kernel lacks"));
            }
            assert_ne!(bench.result(&[], &format!("./foreign {interface}")).status, Some(0));
        }
    }
}

#[test]
fn modes_outside_cannot_change_in_full_or_in_a_read_only_profile() {
    for machine in both_tiers() {
        let bench = machine.bench();
        let notes = bench.write("../notes", "");
        let (script, mode) = ("chmod 600 ~/notes", || notes.metadata().unwrap().mode() & 0o777);
        let ran =
            bench.script(&["--profile", if machine.tier == "basic" { "read-only" } else { "agent" }], script);
        assert!(ran["stderr"].as_str().unwrap().contains("changing permissions"), "{ran}");
        assert_ne!(mode(), 0o600);
        bench.bash(script);
        assert_eq!(mode(), 0o600);
    }
}

#[test]
fn the_read_only_profile_reads_the_workspace_and_writes_only_temporary_files() {
    for machine in both_tiers() {
        for scratch in [Scratch::new(), Scratch::under("/tmp")] {
            let bench = machine.bench_in(scratch);
            bench.write("file", "old");
            let ran = bench.script(
                &["--profile", "read-only"],
                "cat file; touch $TMPDIR/t && echo ' temporary'; echo new > file",
            );
            assert_eq!((ran.stdout(), bench.read("file").as_str()), ("old temporary\n", "old"), "{ran}");
            bench.script(&[], "echo new > file").succeeded();
        }
    }
}

#[test]
fn a_home_under_tmp_stays_closed() {
    for machine in as_both_users(&[FULL, BASIC]) {
        let bench = machine.bench_in(Scratch::under("/tmp"));
        bench.write("../notes", "private");
        let script = "cat ~/notes; echo x > ~/notes; git config user.name; echo made > file";
        assert_eq!(bench.script(&[], script).stdout(), "Test\n");
        assert_eq!((bench.read("../notes").as_str(), bench.read("file").as_str()), ("private", "made\n"));
        assert!(bench.bash(script).starts_with("private"));
    }
}

#[test]
fn a_planted_link_does_not_widen_the_next_commands_grants() {
    for machine in both_tiers() {
        let bench = machine.bench();
        bench.write("../private/notes", "private");
        bench.bash("ln -s ~/private .venv; ln -s project/.venv ~/bin");
        let mut command = bench.command(&["--json"], &bench.opaque("cat ~/private/notes"));
        assert_eq!(bench.finish(command.env("VIRTUAL_ENV", bench.workspace.join(".venv"))).stdout(), "");
        assert_eq!(bench.finish(command.env("VIRTUAL_ENV", bench.home.join("private"))).stdout(), "private");
    }
}

#[test]
fn a_denied_system_install_names_the_container_profile() {
    if !is_root() {
        return say_not_run("a system-wide install, which only root could do unconfined");
    }
    // Opening for writing changes nothing, even with no sandbox.
    let (bench, script) = (BASIC.bench(), ": >> /usr/bin/ldd");
    let ran = bench.script(&[], script);
    assert!(ran.denial("write", "/usr/bin/ldd")["hint"].as_str().unwrap().contains("--profile container"));
    bench.script(&["--profile", "container"], script).succeeded();
}

#[test]
fn an_ordinary_failure_is_not_blamed_on_the_sandbox() {
    for machine in as_both_users(&[FULL, BASIC]) {
        let script = "touch locked; chmod 0 locked; cat locked ~/missing; ./locked; mkdir -p /usr /tmp; \
                      touch ~/../.lock ~/.lock 2> /dev/null; echo 'x.txt: Permission denied'; : < /dev/tcp/127.0.0.1/1; exit 3";
        let ran = machine.bench().script(&[], script);
        assert_eq!((ran.status, &ran["denials"]), (Some(3), &serde_json::json!([])), "{ran}");
    }
}

#[test]
fn where_wardsh_cannot_confine_nothing_runs() {
    for (outer, cause) in
        [(Outer::NoLandlock, "Landlock is not available"), (Outer::NoSockets, "an outer sandbox")]
    {
        let bench = Machine { outer, ..BASIC }.bench();
        for mut command in [bench.command(&[], "touch ran"), bench.bare(&["doctor"])] {
            let output = command.output().unwrap();
            assert_eq!(output.status.code(), Some(125));
            assert!(stderr(&output).contains(cause));
        }
        assert!(!bench.workspace.join("ran").exists());
    }
}

#[test]
fn a_tier_or_guarantee_that_cannot_be_had_refuses() {
    for machine in available(&[DOCKER]) {
        let bench = machine.bench();
        let refusal = |mut command: Command| {
            let output = command.output().unwrap();
            assert!(output.status.code() == Some(125) && !bench.workspace.join("ran").exists());
            stderr(&output)
        };
        assert!(refusal(bench.command(&["--tier", "full"], "touch ran")).contains("--tier auto"));
        let profile = bench.profile("[sandbox]\nrequire = [\"protected-paths\"]");
        assert!(refusal(bench.command(&["--profile", &profile], "touch ran")).contains("`protected-paths`"));
        let report = stdout(&bench.bare(&["doctor"]).output().unwrap());
        let heading = format!("tier basic, Landlock ABI {}", kernels_landlock_abi().min(4));
        assert!(report.contains(&heading) && report.contains("NO  protected-paths"), "{report}");
        let profile = bench.profile("[sandbox]\nrequire = [\"network\", \"signals\"]");
        bench.result(&["--profile", &profile], "touch ran").succeeded();
    }
}

#[test]
fn falling_back_to_basic_never_costs_the_broker() {
    for machine in as_both_users(&[Machine { outer: Outer::Ubuntu, ..BASIC }]) {
        let bench = machine.bench();
        // The failing attempt races with wardsh's look at it.
        for _ in 0..100 {
            assert_eq!(json(&bench.bare(&["doctor", "--json"]).output().unwrap())["broker"], true);
        }
    }
}
