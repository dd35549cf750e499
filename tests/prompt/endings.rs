//! Every way out ends the commands, and leaves the terminal as it was.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::commands::WAITS;
use crate::machine::*;
use crate::person::{Person, machines};

#[test]
fn a_hang_up_or_a_signal_ends_everything() {
    for machine in machines() {
        for (is_running, hangs_up) in [(false, false), (false, true), (true, false), (true, true)] {
            let bench = machine.bench();
            let mut person = Person::at(&bench, "");
            person.runs("sleep 600 &");
            if is_running {
                person.enters(&format!(r"printf '\e[?1049h\e[?25l'; {WAITS}")).sees("waiting");
            }
            if hangs_up {
                person.hangs_up();
                person.is_let_go();
            } else {
                kill(Pid::from_raw(person.wardsh.id() as i32), Signal::SIGTERM).unwrap();
                assert_eq!(person.is_let_go(), 143);
                assert_eq!(person.transcript().contains("\x1b[?1049l\x1b[?25h"), is_running);
            }
            eventually("no process is left", || processes_of(&bench).is_empty());
        }
    }
}

#[test]
fn an_idle_prompt_ends_and_a_running_command_does_not() {
    let bench = BASIC.bench();
    let mut person =
        Person::starting(&bench, "xterm", &["--profile", &bench.profile("[prompt]\nidle_timeout = \"1s\"")]);
    person
        .types("while :; do echo noise; sleep 0.1; done & sleep 1.5; echo $((6 * 7))\rtouch unfinished")
        .sees("42\r\n");
    person.sees("nothing was typed for 1s");
    assert_eq!(person.is_let_go(), 0);
    assert_eq!(bench.bash("ls"), "");
}

#[test]
fn a_shell_that_is_killed_or_replaced_ends_the_prompt() {
    let bench = BASIC.bench();
    assert_eq!(Person::at(&bench, "").enters("stty raw; exec sh -c 'exit 9'").is_let_go(), 9);
    let mut person = Person::at(&bench, "");
    person.runs("(until [ -e go ]; do sleep 0.01; done; kill -KILL $$) &");
    bench.write("go", "");
    assert_eq!(person.is_let_go(), 137);
}

#[test]
fn the_editor_is_held_to_the_memory_limit() {
    let bench = BASIC.bench();
    for (profile, most) in [("[limits]\nmemory = '64MiB'", (320 << 20).to_string()), ("", "unlimited".into())]
    {
        let person = Person::at(&bench, profile);
        let limits = std::fs::read_to_string(format!("/proc/{}/limits", person.wardsh.id())).unwrap();
        let data = limits.lines().find_map(|line| line.strip_prefix("Max data size")).unwrap();
        assert_eq!(data.split_whitespace().next().unwrap(), most);
    }
}
