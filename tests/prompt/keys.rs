//! Keys become a command only through the editor and the rules.

use crate::machine::*;
use crate::person::{Person, machines};

const NO_A: &str = "[[rules.custom]]\nid = \"no-a\"\ncommand = \"touch a\"\ndecision = \"block\"\nmessage = \"no\"\n\
                    refuses = [\"touch a\"]\n[sandbox]\nexec_gate = false";
/// Reads nothing, and ends when the test says so.
const UNTIL_GO: &str = "echo waiting; until [ -e go ]; do sleep 0.01; done";

#[test]
fn type_ahead_is_judged() {
    for machine in machines() {
        let bench = machine.bench();
        let mut person = Person::at(&bench, NO_A);
        person.enters(UNTIL_GO).sees("waiting");
        person.types("touch a\rtouch b\recho $((6 * ").sees("6 * ");
        bench.write("go", "");
        person.sees("no-a");
        person.types("7))\r").sees("42\r\n");
        person.types("head -n 1 >c\rfor head\rtouch d\rexit 5\r");
        assert_eq!(person.is_let_go(), 5);
        assert_eq!(bench.bash("ls; cat c"), "b\nc\nd\ngo\nfor head\n");
    }
}

#[test]
fn keys_that_a_command_has_shaped_wait_for_enter_and_hidden_ones_are_dropped() {
    let bench = BASIC.bench();
    let mut person = Person::at(&bench, "");
    person.enters("echo waiting; dd bs=5 count=1 status=none of=/dev/null").sees("waiting");
    person.types("echo touch a\r").sees_prompt();
    person.sees("touch a");
    person.types("\x03").sees_prompt();

    person.enters("stty -echo; echo waiting; head -n 1 >/dev/null; stty echo").sees("waiting");
    person.types("password\rtouch b\r").sees_prompt();
    assert_eq!(person.runs("ls"), "");
}

#[test]
fn bash_never_takes_its_next_command_from_the_terminal() {
    let bench = BASIC.bench();
    assert_eq!(Person::at(&bench, "").runs("exec </dev/tty"), "");
    let mut person = Person::at(&bench, "");
    person.types("trap 'exec </dev/tty' DEBUG\rtouch a\r");
    assert_eq!(person.is_let_go(), 137);
    assert_eq!(bench.bash("ls"), "");
}

#[test]
fn a_terminal_s_reports_are_no_keys() {
    let bench = BASIC.bench();
    let mut person = Person::at(&bench, "");
    let title = "\x1b]l\rtouch a\r\x1b\\";
    person.enters("echo waiting; head -n 1 >/dev/null").sees("waiting");
    person.types(title).sees_prompt();
    assert_eq!(person.types(title).runs("ls"), "");
}

#[test]
fn a_background_job_prints_above_the_line_and_neither_reads_nor_types() {
    for machine in machines() {
        let bench = machine.bench();
        let mut person = Person::at(&bench, "");
        person.runs("cat >stolen &");
        person.runs(r"(until [ -e go ]; do sleep 0.01; done; printf '\e[21t\e[2J\e[31mtouch a\n') &");
        person.types("echo half").sees("half");
        bench.write("go", "");
        let before = person.sees("\x1b[31mtouch a\x1b[0m");
        assert!(!before.contains("[21t") && !before.contains("[2J"), "{before:?}");
        person.sees("$ echo half");
        assert!(person.runs(" done").starts_with("half done\n"));
        person.enters("echo waiting; head -n 1 >read").sees("waiting");
        person.types("mine\r").sees_prompt();
        assert_eq!(bench.bash("ls; cat stolen read"), "go\nread\nstolen\nmine\n");
    }
}

#[test]
fn ctrl_c_at_any_moment_leaves_the_shell_in_step() {
    let bench = BASIC.bench();
    let mut person = Person::at(&bench, "");
    let padding = "x".repeat(400);
    for round in 0..30 {
        person.types(format!(": '{padding}; touch a; '\r\x03"));
        // Ctrl-C also empties the pty, so the next line waits for the end of this one.
        person.sees_prompt();
        person.types(format!("\x15echo $((1000 + {round}))\r")).sees(&format!("{}\r\n", 1000 + round));
        person.sees_prompt();
    }
    assert_eq!(person.runs("ls"), "");
}
