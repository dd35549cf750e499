//! How a session ends, and that nothing of it is left.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;

/// A job that only SIGKILL ends.
const STUBBORN: &str = "(trap '' TERM; exec sleep 100) &";

fn command_line(id: &str) -> String {
    std::fs::read_to_string(format!("/proc/{id}/cmdline")).unwrap_or_default()
}

fn has_job(desk: &Desk) -> bool {
    processes_of(desk).iter().any(|id| command_line(id).starts_with("sleep"))
}

fn parent_of(id: i32) -> i32 {
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim().parse().unwrap()
}

#[test]
fn stop_ends_everything() {
    for machine in machines() {
        let desk = Desk::on(machine);
        desk.run_with(&["--profile", &desk.profile("grace = '200ms'")], STUBBORN);
        assert!(has_job(&desk) && desk.bare(&["session", "stop", "work"]).output().unwrap().status.success());
        assert!(!has_job(&desk) && desk.sessions().is_empty());
        eventually("wardsh's own processes end", || processes_of(&desk).is_empty());
        assert_eq!(desk.bash("ls ~/.local/state/wardsh/sessions"), "");
        assert_eq!(desk.bare(&["session", "stop", "work"]).output().unwrap().status.code(), Some(125));
    }
}

#[test]
fn it_ends_when_idle_but_not_under_a_running_command() {
    for machine in both_tiers() {
        let desk = Desk::on(machine);
        let options = ["--profile", &desk.profile("[session]\nmax_idle = '500ms'")];
        assert_eq!(
            desk.run_with(&options, "sleep 100 & sleep 1; kill -0 $! && echo alive").stdout(),
            "alive\n"
        );
        eventually("the session ends", || processes_of(&desk).is_empty());
    }
}

#[test]
fn it_ends_with_its_owner() {
    for machine in both_tiers() {
        let desk = Desk::on(machine);
        let mut owner = std::process::Command::new("sleep").arg("100").spawn().unwrap();
        desk.run_with(&["--session-owner", &owner.id().to_string()], "sleep 100 &");
        eventually("the job runs", || has_job(&desk));
        owner.kill().and_then(|()| owner.wait()).unwrap();
        eventually("the session ends", || processes_of(&desk).is_empty());
    }
}

#[test]
fn killing_any_of_its_processes_ends_the_jobs_and_the_next_command_runs() {
    for machine in both_tiers() {
        // The job's guardian, the spawner, the keeper, and the wardsh that serves the job.
        for generations in [1, 2, 3, 0] {
            let desk = Desk::on(machine);
            let options = ["--profile", &desk.profile("grace = '200ms'")];
            desk.run_with(&options, STUBBORN);
            let job = desk.sessions()[0]["jobs"][0]["pid"].as_i64().unwrap() as i32;
            let victim = match generations {
                0 => processes_of(&desk)
                    .iter()
                    .find(|id| command_line(id).contains("jobs of"))
                    .unwrap()
                    .parse()
                    .unwrap(),
                _ => (0..generations).fold(job, |id, _| parent_of(id)),
            };
            kill(Pid::from_raw(victim), Signal::SIGKILL).unwrap();
            eventually("the job ends", || !has_job(&desk));
            let next = desk.run_with(&options, "echo next");
            assert!(next.succeeded() == "next\n" && next["warnings"] == serde_json::json!([]), "{next}");
        }
    }
}

#[test]
fn a_command_that_kills_its_guardian_leaves_nothing_running() {
    for machine in both_tiers() {
        for signal in ["KILL", "STOP"] {
            let desk = Desk::of(machine.ungated());
            let script = desk.opaque(&format!("{STUBBORN} kill -{signal} $GUARDIAN; wait"));
            let ran = desk.run_with(
                &["--profile", &desk.profile("grace = '200ms'")],
                &format!("GUARDIAN=$PPID {script}"),
            );
            assert!(ran.status != Some(0) && !has_job(&desk), "{ran}");
        }
    }
}

#[test]
fn a_signal_to_wardsh_ends_its_command_and_spares_earlier_jobs() {
    for machine in both_tiers() {
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            let desk = Desk::on(machine);
            desk.run("sleep 100 & echo $! > job");
            let text = "trap 'echo tidy > ended; exit' TERM; touch begun; sleep 100 & wait";
            let mut child = desk.command(&["--session", "work"], text).spawn().unwrap();
            eventually("it begins", || desk.workspace.join("begun").exists());
            kill(Pid::from_raw(child.id() as i32), signal).unwrap();
            assert_eq!(child.wait().unwrap().code(), (signal == Signal::SIGTERM).then_some(143));
            eventually("one job is left", || {
                desk.sessions()[0]["jobs"].as_array().unwrap().len() == 1
                    && desk.workspace.join("ended").exists()
            });
            desk.run("kill -0 $(cat job)").succeeded();
        }
    }
}
