//! Runs the sessions in docs/hooks.md: `$ ` starts a command, and other lines are part of its output.

use crate::project::Project;
use crate::support::{WARDSH, stdout};

#[test]
fn the_manuals_examples_work() {
    let sessions: Vec<_> = include_str!("../../docs/hooks.md").split("```console").skip(1).collect();
    assert!(sessions.len() >= 3);
    for session in sessions {
        let project = Project::new();
        let programs = project.home.join(".local/bin");
        std::fs::create_dir_all(&programs).unwrap();
        std::os::unix::fs::symlink(WARDSH, programs.join("wardsh")).unwrap();
        for step in session.split("```").next().unwrap().split("\n$ ").skip(1) {
            let mut lines = step.lines();
            let output =
                project.bash(&format!("exec 2>&1; PATH=~/.local/bin:$PATH; {}", lines.next().unwrap()));
            let shown = stdout(&output);
            assert!(
                output.status.success() || lines.clone().any(|line| line.starts_with("wardsh: ")),
                "{shown}"
            );
            assert!(lines.all(|line| shown.contains(line)), "{step}\n{shown}");
        }
    }
}
