//! `wardsh check --file`.

use serde_json::{Value, json};

use crate::support::{Scratch, stderr, stdout};

fn scripts() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("good.sh", "#!/bin/sh\ntouch ran\n");
    scratch.write("empty.sh", "");
    scratch.write("bad.sh", "touch ran\ngit reset --hard\n\necho é; rm -rf ~\n");
    scratch
}

#[test]
fn findings_come_with_file_and_line_and_nothing_runs() {
    let scratch = scripts();
    let output = scratch.wardsh(&["check", "--file", "good.sh", "bad.sh", "empty.sh"]).output().unwrap();
    let text = stdout(&output);
    let places: Vec<&str> = text.lines().filter_map(|line| Some(line.split_once(" [")?.0)).collect();
    assert_eq!((output.status.code(), places), (Some(1), vec!["bad.sh:2: review", "bad.sh:4: block"]));
    let clean = scratch.wardsh(&["check", "--file", "good.sh", "empty.sh"]).output().unwrap();
    assert!(clean.status.success() && clean.stdout.is_empty() && !scratch.workspace.join("ran").exists());
}

#[test]
fn json_has_one_object_for_each_script_also_for_one_that_is_missing() {
    let arguments = ["check", "--json", "--profile", "ci", "--file", "missing.sh", "bad.sh", "good.sh"];
    let output = scripts().wardsh(&arguments).output().unwrap();
    let verdicts: Vec<Value> = stdout(&output).lines().map(|line| line.parse().unwrap()).collect();
    assert!(output.status.code() == Some(2) && stderr(&output).contains("missing.sh"));
    assert_eq!(verdicts[0]["findings"][0]["rule"], "wardsh-failed");
    let finding = &verdicts[1]["findings"][0];
    assert_eq!(
        [&finding["decision"], &finding["line"], &finding["column"]],
        [&json!("block"), &json!(4), &json!(9)]
    );
    assert_eq!(verdicts[2], json!({"file": "good.sh", "decision": "allow", "findings": []}));
}

#[test]
fn a_script_that_cannot_be_read_is_refused_with_the_cause_by_check_and_by_ci() {
    let scratch = Scratch::new();
    let long = format!("{}touch ran\n", "\n".repeat(2 << 20));
    for (text, cause) in [
        ("touch ran\r\ntrue\r\n", "CRLF"),
        ("#!/bin/sh\rtouch ran\r", "or CR"),
        ("\u{feff}touch ran\n", "byte order mark"),
        (&long, "1 MiB"),
    ] {
        scratch.write("script.sh", text);
        for form in [&["check", "--file"][..], &["ci"]] {
            let output = scratch.wardsh(form).arg("script.sh").output().unwrap();
            let said = stdout(&output) + &stderr(&output);
            assert!(!output.status.success() && said.contains(cause), "{said}");
        }
        assert_eq!(scratch.workspace.read_dir().unwrap().count(), 1);
    }
}
