//! An agent's `run_shell` tool: one command in, and the text for the model out.
//!
//! `cargo run --example run_shell -- 'git status'`

use wardsh::{Decision, Profile, Ward};

fn run_shell(ward: &Ward, command: &str) -> Result<String, wardsh::Error> {
    let outcome = ward.run(command)?;
    let mut text = format!("{}{}", outcome.stdout, outcome.stderr);
    // The hints tell the model how to recover.
    for finding in outcome.verdict.findings.iter().filter(|finding| finding.decision != Decision::Allow) {
        text += &format!("{} [{}]: {}. {}\n", finding.decision, finding.rule, finding.message, finding.hint);
    }
    for denial in &outcome.denials {
        text += &format!("denied [{}]: {}. {}\n", denial.kind, denial.target, denial.hint);
    }
    Ok(format!("{text}[exit status {}]", outcome.exit_status()))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ward = Ward::new(Profile::load("agent")?, ".")?;
    for command in std::env::args().skip(1) {
        println!("{}", run_shell(&ward, &command)?);
    }
    Ok(())
}
