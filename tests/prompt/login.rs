//! The prompt and a single command on a terminal, through a real sshd.

use crate::person::Person;
use crate::server::*;

fn logging_in(server: &Server, command: &[&str]) -> Person {
    let mut client = server.program("setsid");
    client.args(["--ctty", "ssh", "-t"]).args(server.options("key")).arg(host(FORCED)).args(command);
    Person::using(client.env("TERM", "xterm"))
}

fn give_long_file(server: &Server) {
    server.give(FORCED, "long", (1..=99).map(|number| format!("line {number}.\n")).collect::<String>());
}

#[test]
fn a_login_gets_the_prompt_with_only_its_programs() {
    on_both_tiers(|server| {
        give_long_file(server);
        let mut person = logging_in(server, &[]);
        person.sees_prompt();
        assert!(person.runs("help").contains("ls cat less"));
        assert_eq!(person.runs("mkdir sub; cd sub; x=kept"), "");
        assert_eq!(person.runs("wc -l ../lo\t; echo $x"), "99 ../long\nkept\n");
        assert!(person.runs("bash").contains("unlisted-program"));
        server.logged("run", "bash");

        person.enters("less ../long").sees("line 23.");
        person.types("!touch escaped\r").sees("done");
        person.types("\r").sees("line 23.");
        person.types("q").sees_prompt();
        assert_eq!(person.runs("ls"), "");
        assert_eq!(person.enters("exit 3").is_let_go(), 3);

        let mut person = logging_in(server, &[]);
        person.sees_prompt();
        assert!(person.runs("history").contains("less ../long"));
        person.enters("echo waiting; sleep 600").sees("waiting");
        // The connection is lost.
        drop(person);
        server.logged("run", "echo waiting; sleep 600");
    });
}

#[test]
fn one_command_gets_a_terminal_of_its_own() {
    on_both_tiers(|server| {
        give_long_file(server);
        let mut person = logging_in(server, &["less long; exit 4"]);
        assert!(!person.sees("line 23.").contains("wardsh"));
        person.resizes(40, 100);
        person.sees("line 39.");
        person.types("G").sees("line 99.");
        assert_eq!(person.types("q").is_let_go(), 4);

        let mut person = logging_in(server, &["echo waiting; tr a-z A-Z"]);
        person.sees("waiting");
        person.types("\x1a").sees("^Z");
        person.types("awake\r").sees("AWAKE");
        assert_eq!(person.types("\x03").is_let_go(), 130);
        let mut person = logging_in(server, &["perl -v"]);
        person.sees("unlisted-program");
        assert_eq!(person.is_let_go(), 126);
    });
}
