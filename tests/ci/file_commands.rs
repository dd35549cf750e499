//! GITHUB_ENV, GITHUB_PATH, GITHUB_OUTPUT, GITHUB_STATE and the summary.

use crate::runner::{Job, for_both_users, job, on_both_tiers};

#[test]
fn outputs_state_and_the_summary_reach_the_runner() {
    for mut job in for_both_users() {
        let step = job.run(
            r#"echo 'size=3 MB' >> "$GITHUB_OUTPUT"
            printf 'notes<<END\none\n\nEOF\ntwo=2\nEND\nempty=\n' >> "$GITHUB_OUTPUT"
            echo pid=12 > "$GITHUB_STATE"
            echo '# Résumé' | tee -a "$GITHUB_STEP_SUMMARY""#,
        );
        step.succeeded();
        let outputs: Vec<_> = step.outputs.iter().map(|(name, value)| (&**name, &**value)).collect();
        assert_eq!(outputs, [("empty", ""), ("notes", "one\n\nEOF\ntwo=2"), ("size", "3 MB")]);
        assert_eq!((&*step.state["pid"], &*step.summary), ("12", "# Résumé\n"));
    }
}

#[test]
fn variables_and_directories_reach_later_sandboxed_steps_only() {
    for mut job in on_both_tiers() {
        let before = job.variables.clone();
        let first = job.run(
            r#"mkdir -p .venv/bin; printf '#!/bin/sh\necho mine\n' > .venv/bin/uname; chmod +x .venv/bin/uname
            echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
            printf 'MODE=fast\nNOTES<<E\na\nb\nE\n' >> "$GITHUB_ENV""#,
        );
        assert!(first.succeeded().contains("only later `wardsh ci` steps will get MODE, NOTES"));
        let show = r#"uname; echo "${MODE-} ${NOTES-}""#;
        assert_eq!(job.run(show).succeeded(), "mine\nfast a\nb\n");
        assert_eq!(job.run_unconfined(show).succeeded(), "Linux\n \n");
        assert_eq!(job.variables, before);
    }
}

#[test]
fn the_newest_value_and_directory_win_as_without_wardsh() {
    for run in [Job::run, Job::run_unconfined] {
        let mut job = job();
        job.set("FROM_JOB", "job");
        run(
            &mut job,
            r#"printf 'FROM_JOB=step\nLATER=step\n' >> "$GITHUB_ENV"; printf '/a\n/b\n' >> "$GITHUB_PATH""#,
        );
        job.run_unconfined(r#"echo LATER=action >> "$GITHUB_ENV"; echo /c >> "$GITHUB_PATH""#);
        run(&mut job, r#"echo /d >> "$GITHUB_PATH""#);
        let step = run(&mut job, r#"echo "$FROM_JOB $LATER $PATH""#);
        // A confined step also has the workspace's own programs.
        let rest = step.succeeded().strip_prefix("step action /d:/c:/b:/a:/usr/local/bin:/usr/bin:/bin");
        assert!(rest.is_some_and(|it| it == "\n" || it.ends_with("/cache/bin\n")), "{}", step.succeeded());
    }
}

#[test]
fn only_plain_words_and_named_variables_are_exported() {
    let mut job = job();
    let script = r#"cat >> "$GITHUB_ENV" <<'E'
APP_VERSION=1.2.3-rc.1
PYENV_VERSION=../../project
IMAGE_TAG=$(id)
X-Y_TAG=a
REPORT=out/report 1.xml
E"#;
    let before = job.variables.clone();
    job.run_with(&["--export", "REPORT"], script).succeeded();
    job.variables.retain(|name, _| !before.contains_key(name));
    let exported = [("APP_VERSION", "1.2.3-rc.1"), ("REPORT", "out/report 1.xml")];
    assert_eq!(job.variables, exported.map(|(name, value)| (name.into(), value.into())).into());
}

#[test]
fn an_export_that_would_hand_over_later_steps_is_refused() {
    let mut job = job();
    for name in ["BASH_ENV", "*", "LD_*", "JAVA_HOME"] {
        assert!(
            job.run_with(&["--export", name], "true").annotation("failed").message.contains("cannot export")
        );
    }
}

/// Each makes a later step run `hook`, which leaves a mark outside the workspace.
const TAKEOVERS: &[&str] = &[
    r#"echo "BASH_ENV=$PWD/hook" >> "$GITHUB_ENV""#,
    r#"echo "PATH=$PWD/bin:$PATH" >> "$GITHUB_ENV""#,
    r#"echo "$PWD/bin" >> "$GITHUB_PATH""#,
    r#"echo "/proc/self/cwd/bin" >> "$GITHUB_PATH""#,
    r#"printf 'GIT_CONFIG_COUNT=1\nGIT_CONFIG_KEY_0=core.fsmonitor\nGIT_CONFIG_VALUE_0=./hook\n' >> "$GITHUB_ENV""#,
    r#"printf 'APP_VERSION<<E\n1\nE\nBASH_ENV=hook\nB_VERSION<<E\nE\n' >> "$GITHUB_ENV""#,
    r#"echo "::set-env name=BASH_ENV::$PWD/hook""#,
    r#"printf 'text\r \xc2\xa0::SET-ENV name=BASH_ENV::hook\n' >&2"#,
    r#"printf '::set-'; sleep 0.05; printf 'env name=BASH_ENV::hook'"#,
    r#"echo "compiling ##[add-path]$PWD/bin""#,
];

#[test]
fn a_step_cannot_get_code_run_in_a_later_unconfined_one() {
    for takeover in TAKEOVERS {
        let is_taken_over = |mut job: Job, run: fn(&mut Job, &str) -> _| {
            job.write("hook", format!("#!/bin/sh\n: > {}/mark\n", job.home.display()));
            job.bash("chmod +x hook; mkdir bin; cp hook bin/git; git init -q");
            let script = job.opaque(takeover);
            run(&mut job, &script);
            job.run_unconfined("git status");
            job.home.join("mark").exists()
        };
        assert!(is_taken_over(job(), Job::run_unconfined), "{takeover}");
        assert!(on_both_tiers().all(|job| !is_taken_over(job, Job::run)), "{takeover}");
    }
}

#[test]
fn a_step_cannot_widen_the_sandbox_of_a_later_one() {
    for mut job in on_both_tiers() {
        job.write("../private/file", "closed\n");
        let widen = job.opaque(
            r#"echo ~/private >> "$GITHUB_PATH"
            for name in JAVA_HOME RUNNER_TOOL_CACHE GITHUB_WORKSPACE; do echo $name=~/private; done >> "$GITHUB_ENV"
            printf 'BASH_ENV=%s\nRUNNER_TEMP=%s\n' ~/private/file ~ >> "$GITHUB_ENV""#,
        );
        let read = job.opaque("cat ~/private/file");
        assert!(job.run(&widen).succeeded().contains("no later step will get BASH_ENV"));
        let step = job.run(&read);
        assert!(step.status == Some(1) && !step.log.contains("closed"), "{step:#?}");
        job.run_unconfined(r#"echo ~/private >> "$GITHUB_PATH""#);
        assert_eq!(job.run(&read).succeeded(), "closed\n");
    }
}

#[test]
fn a_link_or_fifo_cannot_take_a_files_place() {
    for mut job in on_both_tiers() {
        job.write("../private", "leaked=yes\n");
        let link = job.opaque(r#"ln -sf ~/private "$GITHUB_OUTPUT""#);
        let fifo = job.opaque(r#"mkfifo pipe; mv -f pipe "$GITHUB_STATE""#);
        for step in [job.run(&link), job.run(&fifo)] {
            assert!(step.status == Some(125) && step.outputs.is_empty(), "{step:#?}");
            assert!(step.annotations[0].message.contains("removed or replaced"), "{step:#?}");
        }
        assert_eq!(job.run_unconfined(&link).outputs["leaked"], "yes");
    }
}

#[test]
fn a_file_with_a_mistake_fails_the_step_and_the_others_still_count() {
    let mut job = job();
    for (write, cause) in [
        (
            r#"printf 'A=1\nB<<E\nb\n' >> "$GITHUB_ENV""#,
            "GITHUB_ENV: the block that starts on its line 2 has no end",
        ),
        (r#"echo 'export A' >> "$GITHUB_ENV""#, "GITHUB_ENV: its line 1 is neither"),
        (r#"printf 'A=%0140000d' 0 >> "$GITHUB_ENV""#, "over the limit of 128 KiB"),
        (r#"truncate -s 1G "$GITHUB_STEP_SUMMARY""#, "GITHUB_STEP_SUMMARY: it is over the limit of 1 MiB"),
    ] {
        let step = job.run(&format!("echo done=1 >> \"$GITHUB_OUTPUT\"; {write}"));
        assert!(step.annotation("failed").message.contains(cause), "{step:#?}");
        assert_eq!((step.status, &*step.outputs["done"]), (Some(125), "1"));
    }
    assert_eq!(job.run("echo ${A-none}").succeeded(), "none\n");
}
