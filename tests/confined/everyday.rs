//! An ordinary day's work, with no flags.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use crate::machine::*;
use crate::support::{Scratch, stdout};

fn machines() -> Vec<Machine> {
    let older = |machine: Machine| Machine { landlock_abi: Some(4), ..machine };
    available(&[FULL, older(FULL), BASIC, older(BASIC), DOCKER])
}

/// Gives a command the toolchain that built this test.
pub fn with_rust(command: &mut Command) -> &mut Command {
    let bin = Path::new(env!("CARGO")).parent().unwrap();
    command
        .env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", bin.display()))
        .env("RUSTUP_HOME", bin.parent().unwrap())
}

#[test]
fn cargo_tests_a_crate_with_doctests() {
    for machine in machines() {
        let bench = machine.bench();
        bench.write("Cargo.toml", "[package]\nname = \"small\"\nedition = \"2021\"\n");
        bench.write("src/lib.rs", "/// ```\n/// assert_eq!(small::one(), 1);\n/// ```\npub fn one() -> u8 { 1 }\n#[test] fn is_one() { assert_eq!(one(), 1) }\n");
        let ran = bench.finish(with_rust(&mut bench.command(&["--json"], "cargo test")));
        assert_eq!(ran.succeeded().matches("1 passed").count(), 2, "{ran}");
    }
}

#[test]
fn python_makes_a_venv_and_runs_unit_tests() {
    for machine in machines() {
        let bench = machine.bench();
        bench.write("test_it.py", "import sys, unittest\nclass T(unittest.TestCase):\n    def test(self): assert '.venv' in sys.prefix\n");
        let ran =
            bench.result(&[], "python3 -m venv .venv && . .venv/bin/activate && python -m unittest 2>&1");
        assert!(ran.succeeded().contains("Ran 1 test"), "{ran}");
    }
}

#[test]
fn pools_servers_sockets_and_terminals_work() {
    for machine in as_both_users(&[machines(), vec![Machine { landlock_abi: Some(2), ..BASIC }]].concat()) {
        let bench = machine.bench();
        bench.write("ordinary.py", include_str!("scripts/ordinary.py"));
        assert!(bench.result(&[], "python3 ordinary.py").succeeded().ends_with("all ordinary\n"));
    }
}

#[test]
fn node_make_and_mktemp_work() {
    for machine in as_both_users(&machines()) {
        let bench = machine.bench();
        bench.write("Makefile", "all: a b\na b:\n\t@echo $@ > $@\n");
        bench.write(
            "app.js",
            "require('os').networkInterfaces();
             const server = require('http').createServer((_, reply) => reply.end('served')).listen(0, async () => {
                 const reply = await fetch(`http://127.0.0.1:${server.address().port}`);
                 console.log(require('child_process').execSync('echo child').toString() + await reply.text());
                 process.exit();
             });",
        );
        let ran = bench.result(
            &[],
            "node app.js && make -j2 && f=$(mktemp) && cat a b > $f && cat $f <(echo c) > /dev/stdout",
        );
        assert_eq!(ran.succeeded(), "child\nserved\na\nb\nc\n");
    }
}

#[test]
fn a_file_in_tmp_is_there_for_the_next_command() {
    for machine in machines() {
        let (bench, host_tmp) = (machine.bench(), tempfile::tempdir_in("/tmp").unwrap());
        let (folder, file) = (host_tmp.path().display(), host_tmp.path().join("kept"));
        bench.result(&[], &format!("mkdir -p {folder} && echo kept > {folder}/kept")).succeeded();
        assert_eq!(bench.result(&[], &format!("cat {folder}/kept")).succeeded(), "kept\n");
        assert_eq!(file.exists(), machine.tier == "basic");
        if machine.tier == "full" {
            assert_eq!(machine.bench().result(&[], &format!("cat {folder}/kept")).status, Some(1));
            bench
                .result(
                    &["--profile", &bench.profile("[files]\ntmp = \"shared\"")],
                    &format!("touch {folder}/kept"),
                )
                .succeeded();
            assert!(file.exists());
        }
    }
}

#[test]
fn a_command_cannot_spoil_the_private_tmp_to_get_a_weaker_tier() {
    // A broker would refuse the move.
    for machine in as_both_users(&[Machine { outer: Outer::Listener, ..FULL }]) {
        let bench = machine.bench_in(Scratch::under("/tmp")).without_gate();
        let root = bench.root().display();
        let spoil = format!("test -e {root}/wardsh || {{ mv {root} {root}.moved && ln -s missing {root}; }}");
        bench.script(&[], &spoil).succeeded();
        assert_eq!(bench.result(&[], "echo fine > file; cat file").succeeded(), "fine\n");
    }
}

#[test]
fn root_works_in_another_users_workspace() {
    if !is_root() {
        return say_not_run("root in another user's workspace");
    }
    for machine in machines() {
        let bench = machine.bench();
        bench.write("ordinary.py", include_str!("scripts/ordinary.py"));
        bench.give_away(&bench.workspace);
        let ran = bench.result(
            &[],
            "git init -q && git add -A && git commit -qm one && python3 ordinary.py > /dev/stdout; id -u",
        );
        assert!(ran.succeeded().ends_with("all ordinary\n65534\n"), "{ran}");
        assert_eq!(bench.workspace.join(".git/HEAD").metadata().unwrap().uid(), NOBODY);
        let scratch = stdout(&bench.command(&[], "dirname $XDG_CACHE_HOME").output().unwrap());
        assert!(scratch.starts_with("/var/tmp/wardsh-65534/"));
        std::fs::remove_dir_all(scratch.trim()).unwrap();
    }
}
