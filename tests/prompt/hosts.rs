//! Questions on the terminal about new hosts, and those of `wardsh init`.

use crate::machine::*;
use crate::person::{Person, machines};
use crate::support::{FETCH, greeting_proxy, is_installed};

const CHOICES: &str = "[o]nce, in this [w]orkspace, [a]lways, or [N]o: ";

fn start(bench: &Bench, arguments: &[&str]) -> Person {
    let mut command = bench.restricted("setsid");
    command.arg("--ctty").arg(bench.root().join("wardsh")).args(arguments);
    Person::using(command.env("TERM", "xterm").env("http_proxy", greeting_proxy()))
}

#[test]
fn the_prompt_asks_while_the_connection_waits() {
    for machine in machines() {
        let bench = machine.bench();
        let mut person = start(&bench, &["--tier", machine.tier]);
        person.sees_prompt();
        for (typed, result) in
            [("y\r", "said no"), ("\x04", "said no"), ("o\r", "hello"), ("w\r", "now granted")]
        {
            assert!(person.enters(FETCH).sees(CHOICES).contains("Let it reach packages.test?"));
            assert!(person.types(typed).sees_prompt().contains(result), "{}", person.transcript());
        }
        assert_eq!(person.runs(FETCH), "hello\n");
        assert_eq!(person.enters("exit").is_let_go(), 0);
    }
}

#[test]
fn a_command_that_shares_the_terminal_does_not_get_the_answer() {
    let in_session = |machine| [(machine, &[][..]), (machine, &["--session", "asking"])];
    for (machine, options) in machines().into_iter().flat_map(in_session) {
        let bench = machine.bench();
        let text = format!("{FETCH} & read -r line; echo \"read $line\"; wait");
        let mut person = start(&bench, &[&["run", "--tier", machine.tier], options, &["--", &text]].concat());
        person.sees(CHOICES);
        person.types("once\r").sees("hello");
        person.types("later\r").sees("read later");
        assert_eq!(person.is_let_go(), 0);
        bench.bare(&["session", "stop", "asking"]).output().unwrap();
    }
}

#[test]
fn init_asks_about_the_grants_and_about_each_agent() {
    if !is_installed("npm") {
        return;
    }
    let bench = BASIC.bench();
    for (file, text) in
        [("package.json", "{}"), ("../.npmrc", "registry=http://127.0.0.1:1/"), ("../.claude/a", "")]
    {
        bench.write(file, text);
    }
    for (typed, is_set_up) in [("\r", false), ("y\r", true)] {
        let mut person = start(&bench, &["init"]);
        assert!(person.sees("Grant these for this workspace? [y/N] ").contains("127.0.0.1:1 "));
        person.types(typed).sees("Found claude. Have wardsh confine its commands, in every project? [y/N] ");
        assert_eq!(person.types(typed).is_let_go() == 0, is_set_up);
        for made in [".config/wardsh/workspaces", ".claude/settings.json"] {
            assert_eq!(bench.home.join(made).exists(), is_set_up, "{made}");
        }
    }
    let mut person = start(&bench, &["init"]);
    assert!(person.is_let_go() == 0 && person.transcript().contains("granted already"));
}
