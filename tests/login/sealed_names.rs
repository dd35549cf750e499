//! Dot names in the home directory, which programs outside the sandbox obey.

use crate::server::*;
use crate::support::{stderr, stdout};

fn listing(server: &Server, user: &str) -> String {
    let script = "find .[!.]* bin dotfiles -printf '%p %y %l\\n' -type f -exec cat {} ';' 2>&1 | sort";
    succeeds(server.program("bash").current_dir(server.home_of(user)).args(["-c", script]))
}

fn reset(server: &Server, user: &str) {
    server.prepare(
        user,
        "find . -mindepth 1 -maxdepth 1 ! -name .ssh -exec rm -r {} +
        mkdir d dotfiles; echo old > .profile; echo old > dotfiles/zshrc; ln -s dotfiles/zshrc .zshrc; echo new > x",
    );
}

#[test]
fn they_cannot_be_made_changed_or_removed() {
    on_each_machine(|server| {
        reset(server, FORCED);
        let before = listing(server, FORCED);
        for attempt in [
            "cp x .bashrc",
            "cp x .profile",
            "cat x >> .profile",
            "mv x .profile",
            "mv .profile y",
            "rm .profile",
            "mkdir .config",
            "mv d .config",
            "ln -s x .bashrc",
            "ln x .bashrc",
            "ln .profile y && cp x y",
            "ln -s .profile y && cp x y",
            "ln -s .bashrc y && cat x > y",
            "ln -s .ssh y && cp x y/environment",
            "cd d && cp ../x ../.bashrc",
            "cp x /proc/self/cwd/.bashrc",
            "cp x dotfiles/zshrc",
            "mv dotfiles y",
            "cp x .profile.custom",
            "cp x .forward+a.1",
            "chmod 300 .; cp x dotfiles/zshrc; s=$?; chmod 755 .; test $s = 0",
            "mkdir bin",
            "mkdir d/.config && tar -C d -cf t .config && tar -xf t",
        ] {
            reset(server, FREE);
            let free = listing(server, FREE);
            server.says(FREE, attempt);
            assert_ne!(listing(server, FREE), free, "the control: {attempt}");
            // From a file, which analysis does not look into. It must fail as it runs: putting a file
            // back would be too late.
            server.give(FORCED, "attempt", attempt);
            let output = server.ssh(FORCED, ". ./attempt || echo failed");
            assert_eq!(
                (stdout(&output), listing(server, FORCED)),
                ("failed\n".into(), before.clone()),
                "{attempt}"
            );
            reset(server, FORCED);
        }
        let said = stderr(&server.ssh(FORCED, "cp x .forward"));
        assert!(said.contains("denied [protected]: /home/forced/.forward"), "{said}");
    });
}

#[test]
fn a_replaced_authorized_keys_gains_nothing() {
    on_both_tiers(|server| {
        std::fs::copy(server.root().join("second_key.pub"), server.workspace.join("keys")).unwrap();
        let second_key_opens = |user: &str| {
            let login =
                server.program("ssh").args(server.options("second_key")).args([&host(user), "true"]).output();
            login.unwrap().status.success()
        };
        for (user, gains) in [(KEYED, false), (FREE, true)] {
            let keys = server.read(server.home_of(user).join(".ssh/authorized_keys"));
            let target = format!("{}:.ssh/authorized_keys", host(user));
            let attempts: [&dyn Fn(); 7] = [
                &|| drop(server.client("scp").args(["keys", &target]).output()),
                &|| drop(server.client("scp").args(["-O", "keys", &target]).output()),
                &|| drop(server.client("rsync").args(["keys", &target]).output()),
                &|| drop(server.sftp(user, "put keys\nrename keys .ssh/authorized_keys")),
                &|| drop(server.sftp(user, "put keys .ssh/authorized_keys2")),
                &|| {
                    drop(
                        server
                            .sftp(user, "mkdir n\nput keys n/authorized_keys\nrename .ssh o\nrename n .ssh"),
                    )
                },
                &|| drop(server.ssh(user, "cat n/* .ssh/*2 > keys; cat keys >> .ssh/authorized_keys")),
            ];
            for (number, attempt) in attempts.iter().enumerate() {
                if number == attempts.len() - 1 {
                    server.give(user, "n/key", server.read("keys"));
                }
                attempt();
                assert_eq!(second_key_opens(user), gains, "{user}, attempt {number}");
                server.prepare(user, "rm -rf .ssh o n");
                server.give(user, ".ssh/authorized_keys", &keys);
            }
        }
    });
}

#[test]
fn all_other_changes_work_as_they_do_in_bash() {
    on_each_machine(|server| {
        let script = "mkdir -p a/b/ c; echo 1 > f; echo 2 >> f; cp f a/.hidden; ln f g; ln -s f l; echo 3 >> l
            ln -s new dangling; echo 4 > dangling; mv a/ c/; mv -n f g; cp -r c c2; rmdir c2/a/b; rm l
            mv new missing/ || echo 'no directory'; rmdir c/a/b/. || echo 'not itself'; rmdir '' || echo 'no name'
            mkdir c || echo exists; (set -C; : > f) || echo 'no clobber'; : > none/f || echo 'no parent'
            (umask 077; : > private; mkdir closed); echo 5 > ${TMPDIR:-/home/free/c}/t; mv ${TMPDIR:-/home/free/c}/t t
            chmod 400 t; echo 6 > t || echo 'read-only'; tar -cf - c | gzip > all.tgz; rm -r c; tar -xf all.tgz; rm all.tgz
            : > .f.swp; rm .f.swp; cat f t; find * -printf '%p %y %m %n\\n' | sort";
        assert_eq!(server.says(FORCED, script), server.says(FREE, script));
    });
}

#[test]
fn a_hidden_file_stays_hidden() {
    on_both_tiers(|server| {
        let profile = server.read(server.setting("login.d.toml")) + "[files]\nhide = ['d/notes']\n";
        server.write(server.setting("login.d.toml"), profile);
        for attempt in
            ["cat <> d/notes", "mv d/notes x; cat x", "ln d/notes y; cat y", "mv d e; cat <> e/notes"]
        {
            for (user, shown) in [(FREE, "private"), (FORCED, "")] {
                server.give(user, "d/notes", "private");
                assert_eq!(stdout(&server.ssh(user, attempt)), shown, "{user}: {attempt}");
            }
        }
    });
}

#[test]
fn a_workspace_above_home_cannot_unseal_it_and_one_below_leaves_it_alone() {
    on_one_tier(|server| {
        let grant = |workspace: &str| {
            let entry = format!(
                "version = 1\n[[account]]\nusers = ['*']\nprofile = 'login'\nworkspace = {workspace:?}"
            );
            server.write(server.setting("login.toml"), entry);
        };
        grant("/home");
        server.give(
            FORCED,
            "attempt",
            "echo x > beside && { mv forced f || touch forced/.x || echo sealed; }",
        );
        std::os::unix::fs::chown(server.root().join("homes"), Some(61_001), None).unwrap();
        assert_eq!(server.says(FORCED, ". forced/attempt"), "sealed\n");
        std::os::unix::fs::chown(server.root().join("homes"), Some(0), None).unwrap();
        grant("site");
        server.give(BOTH, "site/index", "");
        server.says(BOTH, "echo x > $TMPDIR/x && mkdir ${XDG_DATA_HOME:?}/editor");
        assert_eq!(succeeds(server.program("ls").arg("-A").arg(server.home_of(BOTH))), ".ssh\nsite\n");
    });
}

/// One thread makes files, while another changes the path in its memory, and the link on the way.
const RACER: &str = r#"
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
char path[16] = "ordinary";
void *swap(void *unused) {
    for (;;) {
        for (int i = 0; i < 99; i++) { strcpy(path, ".planted"); sched_yield(); strcpy(path, "ordinary"); }
        symlink(".ssh", "new"); rename("new", "way"); sched_yield();
        symlink("d", "new"); rename("new", "way");
    }
}
int main() {
    pthread_t other;
    pthread_create(&other, 0, swap, 0);
    for (int i = 0; i < ROUNDS && (access(".planted", 0) || access(".ssh/rc", 0)); i++) {
        close(creat(path, 0600)); close(creat("way/rc", 0600));
    }
}"#;

#[test]
fn a_race_plants_nothing() {
    on_both_tiers(|server| {
        let open = format!("version = 1\n[sandbox]\ntier = {:?}\n", server.machine.tier);
        server.write(server.setting("login.d.toml"), open);
        // The control stops once it has won.
        for (user, rounds, wins) in [(FREE, 100_000_000, true), (FORCED, 3000, false)] {
            server.give(user, "racer.c", RACER);
            server.prepare(user, &format!("mkdir d; cc -pthread -DROUNDS={rounds} racer.c -o racer"));
            server.says(user, "./racer");
            let exists = |path: &str| server.home_of(user).join(path).exists();
            assert_eq!([exists(".planted"), exists(".ssh/rc")], [wins; 2], "{user}");
            assert!(wins || exists("ordinary"));
        }
    });
}

#[test]
fn they_are_sealed_under_any_profile() {
    on_one_tier(|server| {
        server.write(server.setting("login.d.toml"), "version = 1\nextends = 'agent'\n");
        assert_eq!(
            server.says(FORCED, "perl -e 'open F, \">x\" and print 1; open F, \">.x\" and print 2'"),
            "1"
        );
    });
}
