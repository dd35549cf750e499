//! wardsh as a stand-in for bash: its forms, streams, exit codes and bad input.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use crate::machine::*;
use crate::support::{Scratch, json, stderr, stdout, with_input};

#[test]
fn the_shell_forms_behave_as_bash_does() {
    let scratch = Scratch::new();
    scratch.write("tools/script.sh", "#!/bin/bash\necho \"$0 $# $1 $LINENO\"\nfalse\necho after\n");
    scratch.write(
        "tools/locate.sh",
        "#!/bin/bash\nset -u\nmain() { cd \"$(dirname \"${BASH_SOURCE[0]}\")\"; pwd; }\n[[ ${BASH_SOURCE[0]} == \"$0\" ]] && ! (return 2>/dev/null) && main\n",
    );
    let absolute = scratch.workspace.join("tools/locate.sh");
    let forms: &[&[&str]] = &[
        &["-c", "echo $0 $#; echo err >&2; exit 7"],
        &["-c", "echo \"$0|$1|$2\"", "name", "a b", "--json"],
        &["-ec", "false; echo after"],
        &["-c", "-e", "false; echo after"],
        &["-euo", "pipefail", "-c", "false | true; echo after"],
        &["-e", "+e", "--", "tools/script.sh", "x"],
        &["--noprofile", "--norc", "-e", "-o", "pipefail", "tools/script.sh", "one", "-c"],
        &["-xc", "true"],
        &["-c", "no-such-program"],
        &["tools/locate.sh"],
        &["../project/tools/locate.sh"],
        &[absolute.to_str().unwrap()],
    ];
    for form in forms {
        let (ours, real) =
            (scratch.wardsh(form).output().unwrap(), scratch.program("bash").args(*form).output().unwrap());
        assert_eq!(
            (ours.status.code(), stdout(&ours), stderr(&ours)),
            (real.status.code(), stdout(&real), stderr(&real)),
            "{form:?}"
        );
    }
}

#[test]
fn no_descriptor_of_ours_reaches_a_script() {
    let scratch = Scratch::new();
    scratch.write("locate.sh", "ls /proc/self/fd; cat \"$BASH_SOURCE\" | wc -l\n");
    assert_eq!(stdout(&scratch.wardsh(&["locate.sh"]).output().unwrap()), "0\n1\n2\n3\n1\n");
}

#[test]
fn no_start_up_file_is_read() {
    let scratch = Scratch::new();
    for name in ["../.bashrc", "../.bash_profile", "env.sh"] {
        scratch.write(name, "echo sourced");
    }
    let profile = scratch.profile("[files]\nread = [\"~\"]\n[environment]\nkeep = [\"*\", \"BASH_ENV\"]");
    let hostile =
        [("BASH_ENV", "./env.sh"), ("BASH_FUNC_echo%%", "() { printf hijacked; }"), ("OTHER", "kept")];
    for form in [&["-lc"][..], &["-c", "-l"], &["-c"]] {
        let output = scratch
            .wardsh(&["--profile", &profile])
            .args(form)
            .arg("echo $OTHER")
            .envs(hostile)
            .output()
            .unwrap();
        assert_eq!(stdout(&output), "kept\n", "{}", stderr(&output));
    }
    assert!(
        stdout(&scratch.program("bash").args(["-c", "echo"]).envs(hostile).output().unwrap())
            .contains("hijacked")
    );
}

#[test]
fn several_words_are_an_argv() {
    let words = ["a b", "$HOME", "*", "{a,b}", "it's", "", "~", "#", "x=1", "!", "a\nb", "$(touch ran)"];
    let output = Scratch::new().wardsh(&["run", "--", "printf", "<%s>"]).args(words).output().unwrap();
    assert_eq!(stdout(&output), words.map(|word| format!("<{word}>")).concat());
}

#[test]
fn binary_data_passes_from_stdin_to_stdout_unharmed() {
    let mut random = fastrand::Rng::with_seed(1);
    let data: Vec<u8> = (0..1 << 20).map(|_| random.u8(..)).collect();
    for machine in both_tiers() {
        let output = with_input(&mut machine.bench().command(&[], "cat; echo done >&2"), &data);
        assert!(output.stdout == data && output.stderr == b"done\n");
    }
}

#[test]
fn output_arrives_while_the_command_still_runs() {
    let scratch = Scratch::new();
    let mut command = scratch.wardsh(&["-c", "printf 'Name: '; read name; echo \"hello $name\""]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut prompt = [0; 6];
    child.stdout.as_mut().unwrap().read_exact(&mut prompt).unwrap();
    child.stdin.take().unwrap().write_all(b"you\n").unwrap();
    assert_eq!((&prompt, stdout(&child.wait_with_output().unwrap()).as_str()), (b"Name: ", "hello you\n"));
}

#[test]
fn output_to_one_file_keeps_its_order() {
    let scratch = Scratch::new();
    let log = std::fs::File::create(scratch.root().join("log")).unwrap();
    let mut command = scratch.wardsh(&["-c", "for i in {1..99}; do echo out; echo err >&2; done"]);
    command.stdout(log.try_clone().unwrap()).stderr(log).status().unwrap();
    assert_eq!(scratch.read(scratch.root().join("log")), "out\nerr\n".repeat(99));
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    for machine in both_tiers() {
        let bench = machine.bench();
        let mut child =
            bench.command(&[], "yes").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), stderr(&output).as_str()), (Some(141), ""));
    }
}

#[test]
fn a_signal_is_told_from_an_exit_code() {
    for machine in both_tiers() {
        let bench = machine.bench();
        let killed = bench.result(&[], "kill -USR1 $$");
        assert!(
            killed.status == Some(138) && killed["signal"] == 10 && killed["exit_code"].is_null(),
            "{killed}"
        );
        let exited = bench.result(&[], "exit 138");
        assert!(
            exited.status == Some(138) && exited["signal"].is_null() && exited["exit_code"] == 138,
            "{exited}"
        );
    }
}

#[test]
fn a_here_document_too_long_for_an_argument_runs() {
    let scratch = Scratch::new();
    let body = "a line with \\ and $ and \u{1} and é in it\n".repeat(13_000);
    let script = format!("cat > big <<'END'\n{body}END\nls /proc/self/fd; exit 3\n");
    scratch.write("script.sh", &script);
    let from_descriptor = with_input(&mut scratch.wardsh(&["run", "--command-fd", "0"]), &script);
    for output in [from_descriptor, scratch.wardsh(&["script.sh"]).output().unwrap()] {
        assert_eq!(
            (output.status.code(), stdout(&output).as_str()),
            (Some(3), "0\n1\n2\n3\n"),
            "{}",
            stderr(&output)
        );
        assert!(body.len() > 500_000 && scratch.read("big") == body);
    }
}

#[test]
fn a_script_cannot_change_after_it_was_judged() {
    let scratch = Scratch::new();
    let script = "sh append.sh\necho end\n";
    scratch.write("append.sh", "echo 'echo added' >> script.sh");
    scratch.write("script.sh", script);
    assert_eq!(stdout(&scratch.wardsh(&["script.sh"]).output().unwrap()), "end\n");
    scratch.write("script.sh", script);
    assert_eq!(stdout(&scratch.program("bash").arg("script.sh").output().unwrap()), "end\nadded\n");
}

#[test]
fn bad_input_gets_a_clear_error_and_nothing_runs() {
    let scratch = Scratch::new();
    let too_long = format!("touch ran #{}", "x".repeat(1 << 20));
    for (text, cause) in [
        (&b" \n"[..], "empty"),
        (b"touch ran\nif then", "syntax"),
        (b"touch ran\0", "NUL"),
        (b"touch ran \xff", "UTF-8"),
        (too_long.as_bytes(), "1 MiB"),
    ] {
        let output = with_input(&mut scratch.wardsh(&["run", "--command-fd", "0"]), text);
        assert!(
            output.status.code() == Some(126) && stderr(&output).contains(cause),
            "{cause}: {}",
            stderr(&output)
        );
    }
    assert_eq!(
        scratch.wardsh(&["-c"]).arg(OsStr::from_bytes(b"touch ran \xff")).output().unwrap().status.code(),
        Some(126)
    );
    for (arguments, cause) in [
        (&["run", "--workspace", "missing", "--", "touch ran"][..], "\"missing\" as the workspace"),
        (&["run", "--timeout", "soon", "--", "touch ran"], "\"30s\""),
        (&["run", "--command-fd", "9"], "descriptor 9"),
        (&["run"], "no command"),
        (&["-ic", "touch ran"], "-i is not supported"),
        (&["chekc", "touch ran"], "`wardsh check`"),
    ] {
        let output = scratch.wardsh(arguments).output().unwrap();
        assert!(
            output.status.code() == Some(125) && stderr(&output).contains(cause),
            "{cause}: {}",
            stderr(&output)
        );
    }
    let in_home = scratch
        .wardsh(&["run", "--json", "--", "touch project/ran"])
        .current_dir(&scratch.home)
        .output()
        .unwrap();
    assert!(
        in_home.status.code() == Some(125)
            && stderr(&in_home).contains("--workspace")
            && json(&in_home)["decision"] == "block"
    );
    assert!(!scratch.workspace.join("ran").exists());
}

#[test]
fn a_refused_command_runs_in_no_part() {
    let scratch = Scratch::new();
    // Harmless if it ran: there is no repository, and none is looked for above.
    let output = scratch
        .wardsh(&["run", "--json", "--", "touch ran; git --git-dir=none reset --hard"])
        .output()
        .unwrap();
    let result = json(&output);
    assert!(
        output.status.code() == Some(126) && result["decision"] == "review" && result["exit_code"].is_null(),
        "{result}"
    );
    assert!(!scratch.workspace.join("ran").exists());
}

#[test]
fn output_is_redacted_and_captured_output_is_capped() {
    let (scratch, secret) = (Scratch::new(), format!("fake-{}-value", "q7Zp".repeat(4)));
    let profile = scratch.profile("[environment]\nkeep = [\"SERVICE_TOKEN\"]");
    scratch.write("leak.sh", "printf %s ${SERVICE_TOKEN:0:9}; sleep 0.1; echo ${SERVICE_TOKEN:9}; echo $SERVICE_TOKEN >&2; seq 500000");
    let run = |options: &[&str]| {
        scratch
            .wardsh(&["run", "--profile", &profile])
            .args(options)
            .arg("bash leak.sh")
            .env("SERVICE_TOKEN", &secret)
            .output()
            .unwrap()
    };
    let streamed = run(&[]);
    assert!(stdout(&streamed).starts_with("[REDACTED:") && stderr(&streamed).starts_with("[REDACTED:"));
    assert_eq!(stdout(&streamed).lines().count(), 500_001);
    let result = json(&run(&["--json"]));
    let text = result["stdout"].as_str().unwrap();
    assert!(text.starts_with("[REDACTED:") && text.ends_with("\n500000\n") && text.len() < 1_100_000);
    assert!(result["truncated"] == true && result["redactions"][0]["count"] == 2);
}
