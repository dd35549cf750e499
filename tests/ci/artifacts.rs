//! GITHUB_ARTIFACTS, whose files the runner reads outside the sandbox, and GITHUB_ARTIFACTS_LIST.

use crate::runner::{for_both_users, job, on_both_tiers};

#[test]
fn declared_files_and_images_reach_the_runner_and_later_steps() {
    let image = format!("registry.example/app@sha256:{}", "a".repeat(64));
    let script = format!(
        r#"mkdir -p out; printf 'one\0\377' > "out/it's 1.bin"; ln -sf "it's 1.bin" out/latest; echo two > "$RUNNER_TEMP/two"
        cd out; printf '%s\n' '# built' "out/it's 1.bin" FILE://out/latest "$RUNNER_TEMP/two" {image} >> "$GITHUB_ARTIFACTS""#
    );
    for mut job in for_both_users() {
        job.run_unconfined(&script).succeeded();
        let expected = std::mem::take(&mut job.artifacts);
        assert_eq!(
            expected.keys().collect::<Vec<_>>(),
            ["it's 1.bin", "latest", "registry.example/app", "two"]
        );
        job.run(&script).succeeded();
        assert_eq!(job.artifacts, expected);
        let list = r#"cat "$GITHUB_ARTIFACTS_LIST" > list"#;
        job.run(list).succeeded();
        assert!(job.read("list").contains(&expected["two"]));
    }
}

#[test]
fn the_runner_reads_nothing_that_the_step_cannot() {
    for mut job in on_both_tiers() {
        job.write("../private", "closed\n");
        job.write("vault/key", "hidden\n");
        job.bash("ln -s ../private link");
        let profile = job.profile("[files]\nhide = ['vault']");
        let declare = |name: &str| format!("echo {name} >> \"$GITHUB_ARTIFACTS\"");
        let renamed = format!(
            "mv vault moved; if test -d moved; then {}; else {}; fi",
            declare("moved/key"),
            declare("vault/key")
        );
        let names = ["~/private", "../private", "file://link", "vault/key"];
        for script in names.map(declare).into_iter().chain([renamed]) {
            let script = job.opaque(&script);
            let step = job.run_with(&["--profile", &profile], &script);
            assert!(step.annotation("failed").message.contains("that the step can read"), "{step:#?}");
            assert!(job.artifacts.is_empty());
            job.run_unconfined(&script);
            assert!(job.artifacts.pop_first().is_some());
        }
    }
}

#[test]
fn a_later_line_cannot_swap_a_declared_file_for_a_link() {
    for mut job in on_both_tiers() {
        job.write("../private", "closed\n");
        let (declare, swap) =
            (r#"rm -f out; echo built > out; echo out >> "$GITHUB_ARTIFACTS""#, "ln -sf ../private out");
        let confined = format!("{:?} ci --tier {}", job.root().join("wardsh"), job.machine.tier);
        let mut digest = |script: &str| {
            job.run_unconfined(script).succeeded();
            job.artifacts.remove("out").unwrap()
        };
        let built = digest(declare);
        assert_eq!(digest(&format!("{confined} -c '{declare}'; {confined} -c '{swap}'")), built);
        assert_ne!(digest(&format!("{declare}; {swap}")), built);
    }
}

#[test]
fn a_mistake_or_a_secret_fails_the_step_unless_the_runner_ignores_artifacts() {
    let mut job = job();
    job.set("PHRASE", "open sesame");
    for (script, cause) in [
        ("echo missing", "not a regular file"),
        ("mkfifo pipe; echo pipe", "not a regular file"),
        ("echo; echo a=b", "its line 2"),
        (r#"touch "$PHRASE"; echo "$PHRASE""#, "a secret in its name"),
    ] {
        let step =
            job.run_with(&["--secret", "PHRASE"], &format!("{{ {script}; }} >> \"$GITHUB_ARTIFACTS\""));
        assert!(step.annotation("failed").message.contains(cause), "{step:#?}");
    }
    job.takes_artifacts = false;
    job.run(r#"echo missing >> "$GITHUB_ARTIFACTS""#).succeeded();
}
