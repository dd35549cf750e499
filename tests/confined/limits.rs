//! Limits on processes, memory, CPU time, file size and output.

use crate::machine::*;

/// Runs `script` under the limit, after checking that it succeeds without it.
fn limited(machine: Machine, limit: &str, script: &str) -> Ran {
    let bench = machine.bench();
    bench.script(&[], script).succeeded();
    let ran = bench.script(&["--profile", &bench.profile(&format!("[limits]\n{limit}"))], script);
    assert_ne!(ran.status, Some(0), "{ran}");
    ran
}

#[test]
fn file_size_cpu_time_and_output_are_limited_and_named() {
    for machine in both_tiers() {
        limited(machine, "file_size = \"1MiB\"", "head -c 2M /dev/zero > big").denial("limit", "file_size");
        let spin = "python3 -c 'import time\nwhile time.process_time() < 1.3: pass'";
        limited(machine, "cpu_time = \"1s\"", spin).denial("limit", "cpu_time");
        let ran = limited(machine, "output = \"1KiB\"", "seq 100000");
        ran.denial("limit", "output");
        assert!(ran.stdout().len() == 1024 && ran["truncated"] == true);
    }
}

#[test]
fn a_memory_limit_stops_an_allocation_and_not_a_jit() {
    for machine in both_tiers() {
        let ran = limited(
            machine,
            "memory = \"512MiB\"",
            "node -p '6 * 7' && python3 -c 'import mmap; mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)'",
        );
        assert_eq!(ran.stdout(), "42\n");
    }
}

#[test]
fn the_number_of_processes_is_limited() {
    let script = "python3 -c 'import subprocess as s; [p.wait() for p in [s.Popen([\"sleep\", \"2\"]) for _ in range(40)]]'";
    // An unprivileged user in `basic` also gets room for all that the machine already runs.
    for machine in as_both_users(&[FULL, BASIC])
        .into_iter()
        .filter(|machine| machine.tier == "full" || is_root() && !machine.is_unprivileged)
    {
        limited(machine, "processes = 10", script);
    }
}

#[test]
fn a_directory_that_is_no_cgroup_refuses() {
    for bench in both_tiers().into_iter().map(Machine::bench) {
        let profile = bench.profile(&format!("[limits]\ncgroup = {:?}", bench.home));
        let output = bench.command(&["--profile", &profile], "touch ran").output().unwrap();
        assert!(
            output.status.code() == Some(125) && crate::support::stderr(&output).contains("delegated cgroup")
        );
        assert!(!bench.workspace.join("ran").exists());
    }
}
