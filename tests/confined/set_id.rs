//! No command can make a set-user-id or set-group-id file. Directories can have those bits.

use crate::machine::*;

/// Tries each call that sets a mode, with each bit, and leaves one file for each that worked.
const EVERY_CALL: &str = r#"import ctypes, os, platform, stat
libc = ctypes.CDLL(None)
def existing(name):
    open(name, 'w').close()
    return name
def unnamed(name, mode):
    file = os.open('.', os.O_TMPFILE | os.O_WRONLY, mode)
    libc.linkat(-100, b'/proc/self/fd/%d' % file, -100, name.encode(), 0x400)
def through_link(name, mode):
    os.symlink(existing(name), name + '-link')
    os.chmod(name + '-link', mode)
ways = {
    'chmod': lambda name, mode: os.chmod(existing(name), mode),
    'fchmod': lambda name, mode: os.fchmod(os.open(existing(name), os.O_RDONLY), mode),
    'fchmodat': lambda name, mode: os.chmod(existing(name), mode, dir_fd=os.open('.', os.O_RDONLY)),
    'proc': lambda name, mode: os.chmod('/proc/self/fd/%d' % os.open(existing(name), os.O_PATH), mode),
    'link': through_link,
    'openat': lambda name, mode: os.open(name, os.O_CREAT, mode),
    'tmpfile': unnamed,
    'creat': lambda name, mode: libc.creat(name.encode(), mode),
    'mknod': lambda name, mode: os.mknod(name, stat.S_IFREG | mode),
}
for way, make in ways.items():
    for mode in 0o4755, 0o2755:
        try: make(f'{way}-{mode:o}', mode)
        except PermissionError: pass
        # Linux 6.6 has it.
        libc.syscall(452, -100, existing(f'new-{mode:o}').encode(), mode, 0x100)
print('tried')"#;

/// Not through `Bench::bash`, which changes owners first, and so clears these bits.
fn set_id_files(bench: &Bench) -> Vec<String> {
    let found = bench.program("find").args([".", "-type", "f", "-perm", "/6000"]).output().unwrap();
    crate::support::stdout(&found).lines().map(str::to_owned).collect()
}

#[test]
fn no_call_makes_a_set_id_file() {
    let nested = Machine { outer: Outer::Listener, ..BASIC };
    for machine in as_both_users(&[FULL, BASIC, DOCKER, nested]) {
        let bench = machine.ungated();
        bench.write("../.local/bin/tool.py", EVERY_CALL);
        let ran = bench.result(&[], "python3 ~/.local/bin/tool.py");
        assert_eq!((ran.stdout(), set_id_files(&bench)), ("tried\n", vec![]), "{ran}");
        bench.bash("rm ./*; python3 ~/.local/bin/tool.py");
        assert!(set_id_files(&bench).len() >= 18, "the control failed");
    }
}

#[test]
fn tar_leaves_the_bits_out_and_the_result_says_why() {
    for machine in as_both_users(&[FULL, BASIC]) {
        let bench = machine.bench();
        bench.bash("mkdir out; echo x > tool; chmod 4755 tool; tar cf tool.tar tool; rm tool");
        let copy = "tar xpf tool.tar -C out";
        let ran = bench.result(&[], copy);
        assert!(ran.denial("privilege", "/out/tool")["hint"].as_str().unwrap().contains("set-user-id"));
        assert_eq!((set_id_files(&bench), bench.read("out/tool").as_str()), (vec![], "x\n"));
        bench.bash(copy);
        assert_eq!(set_id_files(&bench), ["./out/tool"], "the control failed");
    }
}

#[test]
fn directories_that_a_group_shares_work() {
    let script = "set -e; mkdir team; chmod g+s team; chmod 775 team; mkdir team/inner; cp -a team copy
        tar cf team.tar team; mkdir out; tar xpf team.tar -C out; ln -s copy link; chmod 2770 link
        mkdir $TMPDIR/own; chmod g+s $TMPDIR/own; test -g $TMPDIR/own
        git init -q --shared=group shared; git -C shared commit -q --allow-empty -m one
        stat -c %a team team/inner copy out/team shared/.git/objects";
    for machine in as_both_users(&[FULL, BASIC, DOCKER]) {
        let ran = machine.bench().script(&[], &format!("umask 022; {script}"));
        assert_eq!(ran.succeeded(), "2775\n2755\n2770\n2775\n2775\n");
    }
}

#[test]
fn the_broker_changes_no_directory_that_the_command_could_not() {
    for machine in as_both_users(&[FULL]) {
        let bench = machine.ungated();
        bench.bash("mkdir -m 755 ../outside; git init -q; chmod 755 .git/hooks");
        let (change, modes) = ("chmod 2700 ../outside .git/hooks", "stat -c %a ../outside .git/hooks");
        assert_ne!(bench.script(&[], change).status, Some(0));
        assert_eq!(bench.bash(modes), "755\n755\n");
        assert_eq!(bench.bash(&format!("{change}; {modes}")), "2700\n2700\n", "the control failed");
    }
}
