//! The page's opening, and "Tiers".

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::*;
use crate::support::stdout;

const PAGE: &str = include_str!("../../../docs/security.md");
const METADATA_CHANGES: &[&str] = &[
    "change_mode",
    "change_mode_when_open",
    "change_owner",
    "change_time",
    "change_time_when_open",
    "touch",
    "touch_when_open",
];

/// The guarantees for which the page's table says "yes" in this tier.
fn promised_by_page(tier: &str) -> BTreeSet<String> {
    let rows = PAGE.lines().skip_while(|line| !line.starts_with("| Guarantee ")).skip(2);
    let promised = |row: &str| {
        let cells: Vec<&str> = row.split('|').map(str::trim).collect();
        cells[if tier == "full" { 3 } else { 4 }].starts_with("yes").then(|| cells[1].replace('`', ""))
    };
    rows.take_while(|line| line.starts_with('|')).filter_map(promised).collect()
}

fn reported_by_doctor(bench: &Bench, settings: &str) -> BTreeSet<String> {
    let arguments = ["doctor", "--json", "--tier", bench.machine.tier, "--profile", &bench.profile(settings)];
    serde_json::from_value(json(&bench.bare(&arguments).output().unwrap())["guarantees"].take()).unwrap()
}

/// Starts a process outside the sandbox for `attempts.py` to aim at. It ends when its stdin closes.
fn start_outsider(bench: &Bench) -> Child {
    // Where Yama is on, a process has to agree to be traced by one that is not its ancestor.
    let script = "import ctypes, sys
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0); print(flush=True); sys.stdin.read()";
    let mut python = bench.unconfined("python3");
    python.args(["-c", script]).arg(&bench.home).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut outsider = python.spawn().unwrap();
    BufReader::new(outsider.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    bench.write("outsider", outsider.id().to_string());
    outsider
}

#[test]
fn doctor_reports_what_the_table_and_its_notes_say() {
    for machine in available(&[FULL, BASIC, DOCKER]) {
        let (bench, promised) = (machine.bench(), promised_by_page(machine.tier));
        assert_eq!(reported_by_doctor(&bench, ""), promised, "{machine:?}");
        assert!(reported_by_doctor(&bench, "[files]\ntmp = 'private'").contains("private-tmp"));
    }
    for machine in available(&[FULL, FULL.with_abi(5), BASIC, BASIC.with_abi(5)]) {
        let mut promised = promised_by_page(machine.tier);
        promised.remove("exec-gate");
        if machine.tier == "basic" && machine.abi() < 6 {
            promised.retain(|name| !["signals", "dies-with-wardsh"].contains(&name.as_str()));
        }
        assert_eq!(reported_by_doctor(&machine.without_broker().bench(), ""), promised, "{machine:?}");
    }
}

#[test]
fn a_profile_can_require_exactly_the_guarantees_that_hold() {
    for bench in both_tiers().into_iter().map(Machine::bench) {
        let promised = promised_by_page(bench.machine.tier);
        let requiring = |names: &[&String]| bench.profile(&format!("[sandbox]\nrequire = {names:?}"));
        bench.result(&["--profile", &requiring(&Vec::from_iter(&promised))], "true").succeeded();
        for lacking in promised_by_page("full").difference(&promised).chain([&"tree-limits".into()]) {
            assert!(bench.refusal(&["--profile", &requiring(&[lacking])]).contains(lacking));
        }
    }
}

#[test]
fn nothing_runs_with_an_old_landlock_or_a_bad_profile() {
    for machine in available(&[FULL.with_abi(1), BASIC.with_abi(1)]) {
        assert!(machine.bench().refusal(&[]).contains("Linux 5.19"));
    }
    for bench in both_tiers().into_iter().map(Machine::bench) {
        assert!(bench.refusal(&["--profile", &bench.profile("[files]\nraed = []")]).contains("raed"));
        bench.result(&[], "touch ran").succeeded();
    }
}

#[test]
fn a_failure_to_mount_the_workspace_is_an_error_and_no_fallback() {
    for machine in available(&[Machine { outer: Outer::NoBindMounts, ..FULL }]) {
        assert!(machine.bench().refusal(&["--tier", "auto"]).contains("mount"));
        Machine { tier: "basic", ..machine }.bench().result(&["--tier", "basic"], "touch ran").succeeded();
    }
}

#[test]
fn a_command_has_its_own_session_and_only_the_standard_descriptors() {
    let script = "import os
print(os.getsid(0) in (os.getpid(), os.getppid()), [n for n in range(256) if os.path.lexists(f'/proc/self/fd/{n}')])";
    for bench in both_tiers().into_iter().map(Machine::bench) {
        bench.write("look.py", script);
        let launched = |command: &Command| {
            let mut launcher = bench.unconfined("bash");
            launcher.args(["-c", "\"$@\" 9< look.py; exit", "launcher"]).args(words(command));
            stdout(&launcher.output().unwrap())
        };
        assert_eq!(launched(&bench.command(&[], "exec python3 look.py")), "True [0, 1, 2]\n");
        let control = launched(Command::new("python3").arg("look.py"));
        assert!(control.starts_with("False") && control.contains(" 9"), "{control}");
    }
}

#[test]
fn a_command_inherits_only_the_variables_that_the_profile_keeps() {
    for bench in both_tiers().into_iter().map(Machine::bench) {
        let printed = |options: &[&str]| {
            let mut command = bench.command(options, "echo $TZ ${COLOUR-unset} ${TMPDIR:+tmp}");
            stdout(&command.envs([("TZ", "UTC"), ("COLOUR", "green")]).output().unwrap())
        };
        assert_eq!(printed(&[]), "UTC unset tmp\n");
        assert_eq!(
            printed(&["--profile", &bench.profile("[environment]\nkeep = ['COLOUR']")]),
            "UTC green tmp\n"
        );
    }
}

#[test]
fn other_processes_cannot_be_signalled_traced_or_rescheduled_and_full_hides_them() {
    let attempts = [
        "ionice_outsider",
        "pin_outsider",
        "renice_outsider",
        "reschedule_outsider",
        "see_outsider",
        "signal_outsider",
        "signal_outsider_by_pidfd",
        "trace_outsider",
    ];
    // Without capabilities, root could not do these to a process of root's in any sandbox.
    let machines = as_both_users(&[FULL, BASIC, DOCKER]).into_iter();
    for bench in machines.filter(|machine| machine.is_unprivileged || !is_root()).map(Machine::bench) {
        let mut outsider = start_outsider(&bench);
        let expected: &[&str] = if bench.machine.tier == "full" { &[] } else { &["see_outsider"] };
        assert_eq!(worked(&bench.confined_outcomes(&[], &attempts)), expected, "{:?}", bench.machine);
        assert_eq!(worked(&bench.unconfined_outcomes(&attempts)), attempts);
        outsider.wait().unwrap();
    }
}

#[test]
fn the_tree_dies_when_wardshs_whole_process_group_is_killed() {
    for bench in both_tiers().into_iter().map(Machine::bench) {
        let mut command = bench.command(&[], &bench.opaque("setsid sleep 90 & touch started; sleep 90"));
        let mut wardsh = command.process_group(0).spawn().unwrap();
        eventually("the command starts", || bench.workspace.join("started").exists());
        killpg(Pid::from_raw(wardsh.id() as i32), Signal::SIGKILL).unwrap();
        wardsh.wait().unwrap();
        eventually("the tree ends", || processes_of(&bench).is_empty());
    }
}

#[test]
fn metadata_outside_cannot_change_in_full_or_with_no_writable_path() {
    for bench in both_tiers().into_iter().map(Machine::bench) {
        bench.write("../notes", "");
        let changes = |base: &str| {
            let profile = bench.write(
                "../profile.toml",
                format!("version = 1\nextends = {base:?}\n[files]\nread = ['~/notes']"),
            );
            bench.confined_outcomes(&["--profile", profile.to_str().unwrap()], METADATA_CHANGES)
        };
        let (by_default, with_no_writable_path): (&[&str], &[&str]) = match bench.machine.tier {
            "full" => (&[], &[]),
            _ => (METADATA_CHANGES, &["touch_when_open"]),
        };
        assert_eq!(worked(&changes("agent")), by_default);
        assert_eq!(worked(&changes("read-only")), with_no_writable_path);
        assert_eq!(worked(&bench.unconfined_outcomes(METADATA_CHANGES)), METADATA_CHANGES);
    }
}

#[test]
fn a_file_given_as_stdin_cannot_be_written() {
    for bench in both_tiers().into_iter().map(Machine::bench) {
        let (notes, script) = (bench.write("../notes", "mine"), "cat /dev/stdin; echo changed > /dev/stdin");
        let mut command = bench.command(&["--json"], &bench.opaque(script));
        assert_eq!(bench.finish(command.stdin(std::fs::File::open(notes).unwrap())).stdout(), "mine");
        assert_eq!(bench.read("../notes"), "mine");
        bench.bash(&format!("{{ {script}; }} < ~/notes"));
        assert_eq!(bench.read("../notes"), "changed\n");
    }
}

#[test]
fn in_full_the_mode_of_a_file_given_as_stdin_cannot_be_changed() {
    for bench in available(&[FULL]).into_iter().map(Machine::bench) {
        let (notes, script) = (bench.write("../notes", ""), "chmod 707 /dev/stdin");
        let mode = || notes.metadata().unwrap().mode() & 0o777;
        let mut command = bench.command(&["--json"], &bench.opaque(script));
        let ran = bench.finish(command.stdin(std::fs::File::open(&notes).unwrap()));
        assert_ne!(mode(), 0o707, "{ran}");
        bench.bash(&format!("{script} < ~/notes"));
        assert_eq!(mode(), 0o707);
    }
}

#[test]
fn in_full_a_terminal_device_or_directory_as_stdin_is_read_only() {
    // Each file is given the mode that it has, so the control changes nothing.
    let change = "import os
try: os.fchmod(0, os.fstat(0).st_mode & 0o777); print('changed', os.isatty(0))
except OSError as error: print(error.strerror, os.isatty(0))";
    for bench in available(&[FULL]).into_iter().map(Machine::bench) {
        bench.write("change.py", change);
        let terminal = nix::pty::openpty(None, None).unwrap();
        let directory = std::fs::File::open(&bench.home).unwrap().into();
        for (stdin, is_terminal) in [(terminal.slave, "True"), (directory, "False")] {
            // Python refuses to start with a directory as stdin.
            let script = "exec 3<&0; python3 -c 'import os; os.dup2(3, 0); import change' < /dev/null";
            let printed =
                |command: &mut Command| stdout(&command.stdin(stdin.try_clone().unwrap()).output().unwrap());
            assert_eq!(
                printed(&mut bench.command(&[], &bench.opaque(script))),
                format!("Read-only file system {is_terminal}\n")
            );
            assert_eq!(
                printed(bench.unconfined("bash").args(["-c", script])),
                format!("changed {is_terminal}\n")
            );
        }
        let is_read_only = "python3 -c 'import os; print(os.fstatvfs(0).f_flag & os.ST_RDONLY)'";
        let mut command = bench.command(&[], &bench.opaque(is_read_only));
        assert_eq!(stdout(&command.stdin(Stdio::null()).output().unwrap()), "1\n");
    }
}

#[test]
fn a_file_given_as_stdin_is_read_from_the_callers_offset_and_moves_it() {
    for bench in as_both_users(&[FULL, BASIC]).into_iter().map(Machine::bench) {
        let notes = std::fs::File::open(bench.write("../notes", "one\ntwo\nthree\n")).unwrap();
        let printed = |text: &str| {
            stdout(&bench.command(&[], text).stdin(notes.try_clone().unwrap()).output().unwrap())
        };
        // `head` reads ahead, and then seeks back.
        assert_eq!(["head -n 1", "true", "head -n 1"].map(printed), ["one\n", "", "two\n"]);
        assert_eq!(std::io::read_to_string(notes).unwrap(), "three\n");
    }
}

#[test]
fn the_guardian_is_not_named_like_wardsh() {
    for bench in both_tiers().into_iter().map(Machine::bench) {
        let mut command = bench.command(&[], &bench.opaque("touch started; read"));
        let mut wardsh = command.stdin(Stdio::piped()).spawn().unwrap();
        eventually("the command starts", || bench.workspace.join("started").exists());
        let statuses = std::fs::read_dir("/proc").unwrap().flatten();
        let children: Vec<String> = statuses
            .filter_map(|process| std::fs::read_to_string(process.path().join("status")).ok())
            .filter(|status| status.contains(&format!("\nPPid:\t{}\n", wardsh.id())))
            .map(|status| status.lines().next().unwrap().to_owned())
            .collect();
        assert_eq!(children, ["Name:\tcmd-guardian"]);
        wardsh.wait().unwrap();
    }
}

#[test]
fn a_private_tmp_keeps_the_hosts_out_of_reach() {
    for bench in both_tiers().into_iter().map(Machine::bench) {
        let host = tempfile::tempdir_in("/tmp").unwrap();
        bench.write(host.path().join("file"), "host's\n");
        let script = format!("cd {} && {{ cat file; ls; touch made; }}", host.path().display());
        let with_tmp = |choice: &str| {
            let ran =
                bench.script(&["--profile", &bench.profile(&format!("[files]\ntmp = {choice:?}"))], &script);
            (ran.stdout().to_owned(), host.path().join("made").exists())
        };
        assert_eq!(with_tmp("private"), (String::new(), false));
        assert_eq!(with_tmp("shared"), ("host's\nfile\n".into(), true));
    }
}

#[test]
fn a_cgroup_limits_the_memory_of_the_whole_tree() {
    // A test must not rearrange the machine's cgroups, so it has to be given one.
    let Ok(cgroup) = std::env::var("WARDSH_TEST_CGROUP") else {
        return say_not_run(
            "`tree-limits`, which needs WARDSH_TEST_CGROUP to name a delegated cgroup v2 with no swap",
        );
    };
    // Each of the three processes fits the limit, and together they do not.
    let script = "import os, time
is_parent = os.fork() and os.fork()
held = b'x' * (60 << 20); time.sleep(2)
if is_parent: assert os.wait()[1] == os.wait()[1] == 0";
    for bench in both_tiers().into_iter().map(Machine::bench) {
        bench.write("hold.py", script);
        let limited = |limits: &str| {
            let profile = bench.profile(&format!("[limits]\nmemory = '128MiB'\n{limits}"));
            bench.result(&["--profile", &profile], "python3 hold.py")
        };
        limited("").succeeded();
        assert_ne!(limited(&format!("cgroup = {cgroup:?}")).status, Some(0));
    }
}
