//! Jobs stay confined, judged, redacted and recorded.

use std::io::Write;

use super::*;
use crate::support::stdout;

/// Makes a job wait until the test lets it go on, which is after its command has ended.
const WAIT: &str = "until [ -e go ]; do sleep 0.05; done";

/// Runs `script` as a job, and returns the command's result once the job has ended.
fn as_job(desk: &Desk, script: &str) -> Ran {
    let ran = desk.run(&format!("{} &", desk.opaque(&format!("{WAIT}\n{script}\n"))));
    desk.write("go", "");
    eventually("the job ends", || {
        !processes_of(desk).iter().any(|id| {
            std::fs::read_to_string(format!("/proc/{id}/cmdline")).unwrap_or_default().contains("jobs of")
        })
    });
    std::fs::remove_file(desk.workspace.join("go")).unwrap();
    ran
}

#[test]
fn a_job_is_confined_judged_and_redacted() {
    for machine in machines() {
        let desk = Desk::on(machine);
        desk.write("../private", "closed text\n");
        desk.write(".env", "API_TOKEN=made-up-4f9c2e7a1b\n");
        desk.bash("git init -q; git add server.py; git commit -qm one; echo '# edit' >> server.py");
        let ran = as_job(
            &desk,
            "cat ~/private .env; git reset --hard; echo x > .mcp.json; curl -s http://a.example",
        );
        let log = desk.log_of(&ran);
        assert!(
            !log.contains("closed text") && !log.contains("4f9c2e7a1b") && log.contains("API_TOKEN="),
            "{log}"
        );
        assert!(
            log.contains("was refused") && log.contains("denied [protected]") && log.contains("a.example"),
            "{log}"
        );
        assert!(desk.read("server.py").ends_with("# edit\n") && !desk.workspace.join(".mcp.json").exists());
        assert!(stdout(&desk.bare(&["log"]).output().unwrap()).contains("background jobs"));
        assert_eq!(desk.bash("cat ~/private; git reset -q --hard; git status -s server.py"), "closed text\n");
    }
}

#[test]
fn what_a_job_deletes_comes_back() {
    for machine in both_tiers() {
        let desk = Desk::on(machine);
        desk.write("notes", "draft");
        as_job(&desk, "rm notes");
        assert!(
            !desk.workspace.join("notes").exists() && desk.bare(&["undo"]).output().unwrap().status.success()
        );
        assert_eq!(desk.read("notes"), "draft");
    }
}

#[test]
fn a_job_cannot_change_a_hook_for_long() {
    for machine in both_tiers() {
        let desk = Desk::on(machine);
        desk.bash("git init -q; mkdir hooks; echo mine > hooks/pre-commit; git config core.hooksPath hooks");
        let plant = format!(
            "exec 5>> hooks/pre-commit; ({WAIT}; echo one >&5; echo two >> hooks/pre-commit; touch done; sleep 100) &"
        );
        desk.run(&desk.opaque(&plant));
        desk.write("go", "");
        eventually("the job has written", || desk.workspace.join("done").exists());
        eventually("the hook is put back", || {
            std::fs::read(desk.workspace.join("hooks/pre-commit")).is_ok_and(|it| it == b"mine\n")
        });
    }
}

#[test]
fn what_became_hidden_or_protected_since_the_first_command_is_so() {
    for machine in both_tiers() {
        let desk = Desk::on(machine);
        desk.write("keys/a", "first");
        let options = ["--profile", &desk.profile("[files]\nhide = ['keys/*']")];
        desk.run_with(&options, "sleep 100 &");
        desk.write(".vscode/tasks.json", "mine");
        desk.run_with(&options, &desk.opaque("echo planted > .vscode/tasks.json"))
            .denial("protected", "tasks.json");
        for change in ["rm keys/a; echo second > keys/a", "echo third > keys/b"] {
            desk.bash(change);
            assert_eq!(desk.run_with(&options, "cat keys/a keys/b; sleep 100 &").stdout(), "");
        }
        assert_eq!(desk.bash("cat keys/* .vscode/*"), "second\nthird\nmine");
    }
}

#[test]
fn no_command_can_order_the_spawner_or_look_into_a_guardian() {
    let order = "/usr/bin/python3 -c \"import glob, os, socket; os.chdir(glob.glob(os.path.expanduser('~/.local/state/wardsh/sessions/*'))[0]); \
                 socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET).connect('socket'); print('connected')\"";
    for machine in machines() {
        let desk = Desk::on(machine);
        let options = ["--profile", &desk.profile("[files]\nread = ['~/.local/state']")];
        let script = format!(
            "ls ~/.local/state/wardsh/sessions/*/socket > /dev/null && echo seen; {order}\nfor id in $$ $PPID; do : < /proc/$id/mem && echo open; done; sleep 100 &"
        );
        assert_eq!(desk.run_with(&options, &desk.opaque(&script)).stdout(), "seen\nopen\n");
        assert_eq!(desk.bash(order), "connected\n");
    }
}

#[test]
fn each_command_reaches_granted_hosts_and_gets_its_own_denials() {
    for machine in machines() {
        let (desk, service) = (Desk::on(machine), TcpListener::bind("127.0.0.1:0").unwrap());
        let port = service.local_addr().unwrap().port();
        std::thread::spawn(move || {
            service.incoming().flatten().try_for_each(|mut client| client.write_all(b"granted\n"))
        });
        let options = ["--allow-host", &format!("127.0.0.1:{port}")];
        desk.run_with(
            &options,
            "for i in {1..1000}; do curl -s http://job.example; sleep 0.1; done > /dev/null &",
        );
        assert_eq!(desk.run_with(&options, &fetch(port)).succeeded(), "granted\n");
        let ran = desk.run_with(&options, "sleep 0.3; curl -s http://own.example");
        ran.denial("network", "own.example:80");
        assert_eq!(ran["denials"].as_array().unwrap().len(), 1, "{ran}");
    }
}

#[test]
fn the_broker_works_where_only_an_ancestor_may_look_into_a_command() {
    if !cfg!(debug_assertions) {
        return say_not_run("imitating Yama, which needs a debug build");
    }
    let (desk, port) = (Desk::on(BASIC), free_port());
    desk.write("notes", "draft");
    desk.serve(&[], port);
    let text = desk.opaque(&format!("{}; rm notes; echo x > .mcp.json", fetch(port)));
    let ran = desk.finish(desk.command(&["--json", "--session", "work"], &text).env("WARDSH_TEST_YAMA", "1"));
    ran.denial("protected", ".mcp.json");
    assert!(ran.stdout() == "hello\n" && ran["changes"][0]["path"] == "notes", "{ran}");
}

#[test]
fn jobs_end_when_they_could_read_a_hidden_file_and_the_next_command_is_told() {
    for machine in both_tiers() {
        let desk = Desk::on(machine);
        desk.write("old.key", "first");
        let options = ["--profile", &desk.profile("[files]\nhide = ['*.key']")];
        let job = desk.run_with(&options, "sleep 100 & echo $!").stdout().to_owned();
        desk.bash("rm old.key");
        desk.run_with(&options, &format!("kill -0 {job}")).succeeded();
        desk.write("new.key", "second");
        eventually("the job ends", || desk.sessions().iter().all(|it| it["jobs"] == serde_json::json!([])));
        let next = desk.run_with(&options, "true");
        assert!(next["warnings"][0].as_str().unwrap().contains("new.key is to be hidden"), "{next}");
    }
}

#[test]
fn the_next_command_hears_once_of_a_jobs_denial() {
    let desk = Desk::on(BASIC);
    let job = desk.opaque(&format!("{WAIT}; echo x > .mcp.json; sleep 100"));
    desk.run(&format!("{job} > log 2>&1 &"));
    desk.write("go", "");
    eventually("it is told", || desk.run("true")["warnings"].to_string().contains("denied [protected]"));
    assert_eq!(desk.run("true")["warnings"], serde_json::json!([]));
}

#[test]
fn a_test_suite_in_the_background_keeps_its_fixtures_and_undo_names_its_record() {
    for machine in both_tiers() {
        let desk = Desk::on(machine);
        desk.run("touch earlier");
        let suite = "git init -q fixture; echo hook > fixture/.git/hooks/pre-commit; sleep 2.5; cat fixture/.git/hooks/pre-commit > seen";
        desk.run(&format!("{} &", desk.opaque(&format!("{WAIT}; {suite}; touch done; sleep 100"))));
        desk.write("go", "");
        eventually("the suite is done", || desk.workspace.join("done").exists());
        assert_eq!(desk.read("seen"), "hook\n");
        assert!(stdout(&desk.bare(&["undo"]).output().unwrap()).contains("Record 2 is still open"));
        assert!(desk.bare(&["session", "stop", "work"]).output().unwrap().status.success());
        assert!(!desk.workspace.join("fixture/.git/hooks/pre-commit").exists());
    }
}

#[test]
fn a_token_that_the_user_adds_to_a_tools_settings_stays_closed() {
    for desk in both_tiers().into_iter().map(Desk::on) {
        desk.bash("touch package.json yarn.lock; mkdir ~/.cargo; touch ~/.npmrc ~/.cargo/config.toml");
        desk.serve(&[], free_port());
        let count = desk.opaque("cat ~/.npmrc ~/.cargo/config.toml | grep -c hunter2");
        for login in [
            "echo _authToken=hunter2 >> ~/.npmrc",
            "echo 'registry.token = \"hunter2\"' >> ~/.cargo/config.toml",
        ] {
            desk.bash(login);
            assert_eq!(desk.run(&count).stdout(), "0\n");
        }
        assert_eq!(desk.bash(&count), "2\n");
    }
}

#[test]
fn bun_can_list_the_directories_above_the_workspace() {
    for desk in both_tiers().into_iter().map(Desk::on) {
        desk.bash("touch package.json bun.lock; ln -s /usr/bin/python3 bun");
        let list = desk.opaque(r#"./bun -c 'import os; print(os.listdir(os.open("/", os.O_DIRECTORY)))'"#);
        assert_eq!(desk.run(&list).succeeded(), "[]\n");
    }
}

#[test]
fn a_mounted_copy_does_not_outlast_the_users_settings() {
    for desk in available(&[FULL]).into_iter().map(Desk::on) {
        desk.bash("touch package.json yarn.lock");
        for setting in ["ignore-scripts=false\n", "ignore-scripts=true\n"] {
            desk.write("../.npmrc", setting);
            assert_eq!(desk.run(&desk.opaque("grep . < ~/.npmrc")).succeeded(), setting);
        }
    }
}

#[test]
fn a_jobs_open_file_that_becomes_a_hook_is_taken_from_it() {
    for machine in both_tiers() {
        let desk = Desk::on(machine);
        desk.bash("git init -q; mkdir hooks; echo mine | tee copy > hooks/pre-commit; git config core.hooksPath hooks");
        desk.run(&desk.opaque(&format!("exec 5>> copy; ({WAIT}; echo planted >&5; touch done) &")));
        desk.run(&desk.opaque("mv copy hooks/pre-commit"));
        desk.write("go", "");
        eventually("the job has written", || desk.workspace.join("done").exists());
        assert_eq!(desk.read("hooks/pre-commit"), "mine\n");
    }
}

#[test]
fn what_git_status_would_run_is_put_back_while_a_job_or_an_endless_command_runs() {
    for machine in both_tiers() {
        for (options, ending) in [(&[][..], " &"), (&["--timeout", "none"], "")] {
            let desk = Desk::of(machine.ungated());
            let plant = format!(
                "{WAIT}; git init -q sub; git -C sub config core.fsmonitor planted; touch done; sleep 100"
            );
            let text = desk.opaque(&plant) + ending;
            let mut wardsh =
                desk.command(&[&["--session", "work"], options].concat(), &text).spawn().unwrap();
            if !ending.is_empty() {
                wardsh.wait().unwrap();
            }
            desk.write("go", "");
            eventually("it is planted", || desk.workspace.join("done").exists());
            eventually("it is put back", || {
                std::fs::read_to_string(desk.workspace.join("sub/.git/config"))
                    .is_ok_and(|it| !it.contains("planted"))
            });
            drop(desk);
            wardsh.wait().unwrap();
        }
    }
}

#[test]
fn a_session_cannot_read_the_settings_that_another_was_granted() {
    for machine in both_tiers() {
        let desk = Desk::on(machine);
        desk.write("../work.inc", "[github]\ntoken = madeupvalue\n");
        // With one closed file among them, git gets copies of all.
        desk.write("../closed.inc", "[core]\nabbrev = 9\n");
        desk.bash("for name in work closed; do git config --global --add include.path ~/$name.inc; done");
        let search = "grep -rl madeupvalue ~/.cache/wardsh/*/settings*/ ${GIT_CONFIG_GLOBAL%/*}/.. | wc -l";
        let granted = desk
            .run_with(&["--profile", &desk.profile("[files]\nread = ['~/work.inc']")], &desk.opaque(search));
        assert_eq!((granted.stdout(), desk.run(&desk.opaque(search)).stdout()), ("1\n", "0\n"));
    }
}

#[test]
fn a_jobs_record_outlasts_a_hundred_commands() {
    let desk = Desk::on(BASIC);
    desk.write("notes", "draft");
    desk.run(&format!("{} &", desk.opaque(&format!("{WAIT}; rm notes; sleep 200"))));
    desk.write("go", "");
    eventually("the job deletes", || !desk.workspace.join("notes").exists());
    desk.bash("for i in {1..104}; do echo \"{\\\"command\\\": \\\": > made$i\\\"}\"; done | ../../wardsh shell > /dev/null");
    assert!(desk.bare(&["session", "stop", "work"]).output().unwrap().status.success());
    desk.result(&[], "touch last").succeeded();
    assert!(!desk.bare(&["undo", "--to", "1"]).output().unwrap().status.success());
    assert!(desk.bare(&["undo", "1"]).output().unwrap().status.success());
    assert_eq!(desk.read("notes"), "draft");
}
