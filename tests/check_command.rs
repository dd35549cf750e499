//! `wardsh check` as a program: its exit codes, its JSON and what it shows on a terminal.

mod support;

use serde_json::{Value, json};
use support::{Scratch, WARDSH, stdout, with_input};

const REFUSED: &str = "ls && git reset --hard";

#[test]
fn the_exit_code_and_the_json_say_the_same() {
    let scratch = Scratch::new();
    let allowed = scratch.wardsh(&["check", "--json", "--", "git status"]).output().unwrap();
    assert_eq!(
        (allowed.status.code(), support::json(&allowed)),
        (Some(0), json!({"decision": "allow", "findings": []}))
    );
    let refused = scratch.wardsh(&["check", "--json", "--", REFUSED]).output().unwrap();
    let finding = &support::json(&refused)["findings"][0];
    assert!(
        refused.status.code() == Some(1)
            && finding["decision"] == "review"
            && finding["span"] == json!([6, 22]),
        "{finding}"
    );
    assert!(["rule", "message", "hint"].iter().all(|field| !finding[field].as_str().unwrap().is_empty()));
    let failed = scratch.wardsh(&["check", "--json", "--workspace", "missing", "--", "ls"]).output().unwrap();
    assert_eq!((failed.status.code(), &support::json(&failed)["decision"]), (Some(2), &json!("block")));
}

#[test]
fn a_batch_answers_every_line_and_blocks_a_bad_one() {
    let endless = "x".repeat(8 << 20);
    let input = format!(
        "\u{feff}{{\"command\": \"ls\"}}\r\nnot json\n\n{{\"command\": 1}}\n{endless}\n{{\"command\": \"ls\", \"id\": 7}}"
    );
    let output = with_input(&mut Scratch::new().wardsh(&["check", "--batch"]), input);
    let decisions: Vec<Value> =
        stdout(&output).lines().map(|line| line.parse::<Value>().unwrap()["decision"].take()).collect();
    assert_eq!(
        (output.status.code(), decisions.into()),
        (Some(0), json!(["allow", "block", "block", "block", "block", "allow"]))
    );
}

#[test]
fn a_terminal_gets_the_span_underlined_and_no_escape_of_the_commands() {
    let scratch = Scratch::new();
    let mut on_terminal = scratch.program("script");
    on_terminal
        .args(["-qec", "\"$WARDSH\" check -- \"$TEXT\"", "/dev/null"])
        .env("WARDSH", WARDSH)
        .env("NO_COLOR", "1");
    let shown = stdout(&on_terminal.env("TEXT", format!("{REFUSED} # \x1b]0;title\x07")).output().unwrap());
    let column =
        |part: &str| shown.lines().find_map(|line| line.contains('|').then(|| line.find(part)).flatten());
    assert!(column("git reset").is_some() && column("git reset") == column(&"^".repeat(16)), "{shown}");
    assert!(shown.contains("hint:") && !shown.contains('\x1b'), "{shown}");
}

#[test]
fn a_finding_that_reads_the_same_is_printed_once() {
    let scratch = Scratch::new();
    let output = scratch
        .wardsh(&["check", "--", "git reset --hard; git clean -fd; git reset --hard"])
        .output()
        .unwrap();
    assert_eq!(stdout(&output).matches("wardsh: review").count(), 2);
}

#[test]
fn a_script_given_as_a_command_earns_a_pointer_to_file() {
    let scratch = Scratch::new();
    scratch.write("build.sh", "git reset --hard\n");
    let note = |word| support::stderr(&scratch.wardsh(&["check", word]).output().unwrap());
    assert!(note("build.sh").contains("check --file") && note("ls").is_empty());
}

#[test]
fn a_compiled_program_is_not_blamed_for_its_line_ends() {
    let scratch = Scratch::new();
    scratch.write("program", b"\x7fELF\0\r\n");
    let output = scratch.wardsh(&["check", "--file", "program"]).output().unwrap();
    assert!(output.status.code() == Some(1) && stdout(&output).contains("compiled program"), "{output:?}");
}
