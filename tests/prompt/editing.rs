//! The line editor, its history and its completion.

use crate::machine::*;
use crate::person::Person;
use crate::redaction::token;

#[test]
fn lines_can_be_edited_continued_and_pasted() {
    let bench = BASIC.bench();
    let mut person = Person::at(&bench, "");
    assert_eq!(person.runs("cho éxz\x7f\x1b[Dy\x01e"), "éyx\n");
    assert_eq!(person.runs("for x in a b; do\rcat <<E\r$x\rE\rdone"), "a\nb\n");
    assert_eq!(person.runs("\x1b[A"), "a\nb\n");
    assert_eq!(person.runs("\x12éy"), "éyx\n");
    assert!(person.runs("fi").contains("syntax"));

    person.types(b"\x1b[200~# first\rtouch pasted\r: \xff\rtouch second\r\x1b[201~").sees("second");
    person.types("\x03").sees_prompt();
    assert_eq!(person.runs("ls"), "");
    let long: String = (0..300).map(|number| format!("x={number}\r")).collect();
    assert_eq!(person.runs(&format!("\x1b[200~# first\r{long}echo $x\x1b[201~")), "299\n");
}

#[test]
fn a_folder_s_name_is_shown_as_text() {
    let bench = BASIC.bench();
    bench.write("a\x1b]0;title\x07\nb/file", "");
    let mut person = Person::at(&bench, "");
    person.runs("cd a*");
    let shown = person.transcript();
    assert!(shown.contains(r"~/project/a\u{1b}]0;title\u{7}\nb$ ") && !shown.contains("\x1b]"), "{shown:?}");
}

#[test]
fn history_lasts_outside_the_workspace_and_holds_no_secret() {
    let (bench, token) = (BASIC.bench(), token());
    let mut first = Person::at(&bench, "");
    for command in ["echo oldest", "echo 'two\rlines'", &format!("x={token}"), " echo private"] {
        first.runs(command);
    }
    first.types("\x04").is_let_go();
    let file = bench.bash("find ~ -name history.jsonl");
    assert!(file.contains("/.local/state/wardsh/"), "{file}");
    let stored =
        "{\"version\":1,\"command\":\"echo oldest\"}\n{\"version\":1,\"command\":\"echo 'two\\nlines'\"}\n";
    assert_eq!(bench.read(file.trim()), stored);

    let reads_it = bench.opaque(&format!("cat {file}"));
    assert_eq!(bench.bash(&reads_it), stored);
    let mut second = Person::at(&bench, "[prompt]\nhistory = 1");
    assert_eq!(second.runs("history"), "    1  echo 'two\nlines'\n");
    assert_eq!(second.runs("\x1b[A"), "two\nlines\n");
    assert!(second.runs(&reads_it).contains("history.jsonl: Permission denied"));
    let before = bench.read(file.trim());
    Person::at(&bench, "[prompt]\nhistory = 0").runs("echo unkept");
    assert_eq!(bench.read(file.trim()), before);
}

#[test]
fn completion_shows_only_what_commands_can_list() {
    let bench = BASIC.bench();
    for file in ["open/two words", "closed/unseen", "../outside/unseen"] {
        bench.write(file, "");
    }
    bench.bash("ln -s ../outside link");
    let mut person = Person::at(&bench, "[files]\nhide = [\"closed\"]");
    assert_eq!(person.runs("echo op\tt\t"), "open/two words\n");
    for folder in ["closed", "link", "../outside", "open/../closed"] {
        assert_eq!(person.runs(&format!("echo {folder}/un\t")), format!("{folder}/un\n"));
    }
    assert_eq!(Person::at(&bench, "").runs("echo closed/un\t"), "closed/unseen\n");
}

#[test]
fn a_dumb_terminal_gets_a_plain_prompt() {
    let bench = BASIC.bench();
    let mut person = Person::starting(&bench, "dumb", &[]);
    person.sees("project$ ");
    person.types("if :; then\recho $((6 * 8\x7f7)); fi\r").sees("42\r\n");
    person.sees("project$ ");
    assert_eq!(person.types("\x04").is_let_go(), 0);
    assert!(!person.transcript().contains('\x1b'));
}
