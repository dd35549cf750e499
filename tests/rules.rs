//! The catalogue, `wardsh rules`, and the `[rules]` section of a profile.

mod support;

use serde_json::Value;
use support::{Scratch, json, stderr, stdout};

const DEPLOY_RULE: &str = r#"
[[rules.custom]]
id = "no-production-deploy"
command = "deploy --env=prod*"
decision = "block"
message = "production is deployed by the pipeline"
hint = "Deploy to staging."
refuses = ["deploy --env production"]
allows = ["deploy --env staging"]
"#;

fn catalogue(scratch: &Scratch) -> Vec<Value> {
    json(&scratch.wardsh(&["rules", "--json"]).output().unwrap()).as_array().unwrap().clone()
}

fn strings(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap()).collect()
}

fn decisions(body: &str, commands: &[&str]) -> Vec<String> {
    let scratch = Scratch::new();
    let verdicts = scratch.verdicts(&["--profile", &scratch.profile(body)], commands);
    verdicts.iter().map(|verdict| verdict["decision"].as_str().unwrap().to_owned()).collect()
}

fn load_error(body: &str) -> String {
    let scratch = Scratch::new();
    let output =
        scratch.wardsh(&["check", "--profile", &scratch.profile(body), "--", "true"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{body}");
    stderr(&output)
}

#[test]
fn each_rule_fires_on_its_examples() {
    let scratch = Scratch::new();
    for rule in catalogue(&scratch) {
        let examples = strings(&rule["refuses"]);
        for (example, verdict) in examples.iter().zip(scratch.verdicts(&[], &examples)) {
            let is_this_rule =
                |finding: &Value| finding["rule"] == rule["id"] && finding["decision"] == rule["decision"];
            assert!(verdict["findings"].as_array().unwrap().iter().any(is_this_rule), "{example}: {verdict}");
        }
    }
}

#[test]
fn look_alikes_and_the_commands_in_hints_are_allowed() {
    let scratch = Scratch::new();
    let rules = catalogue(&scratch);
    let suggested =
        rules.iter().flat_map(|rule| rule["hint"].as_str().unwrap().split('`').skip(1).step_by(2));
    let commands: Vec<&str> =
        suggested.chain(rules.iter().flat_map(|rule| strings(&rule["allows"]))).collect();
    assert!(commands.len() > 100);
    for (command, verdict) in commands.iter().zip(scratch.verdicts(&[], &commands)) {
        assert_eq!(verdict["decision"], "allow", "{command}: {verdict}");
    }
}

#[test]
fn a_name_means_one_rule_or_one_category() {
    let rules = catalogue(&Scratch::new());
    for rule in &rules {
        let uses = rules.iter().filter(|other| other["id"] == rule["id"] || other["category"] == rule["id"]);
        assert_eq!(uses.count(), 1, "{}", rule["id"]);
    }
}

#[test]
fn the_manual_page_is_current() {
    let page = stdout(&Scratch::new().wardsh(&["rules", "--markdown"]).output().unwrap());
    assert!(
        page == include_str!("../docs/rules.md"),
        "run: cargo run -- rules --profile agent --markdown > docs/rules.md"
    );
}

#[test]
fn one_rule_is_explained_under_the_profile() {
    let scratch = Scratch::new();
    let shown = stdout(&scratch.wardsh(&["rules", "git-clean", "--profile", "ci"]).output().unwrap());
    assert!(shown.starts_with("git-clean (git): allow\n") && shown.contains("git clean -fdx"), "{shown}");
    let misspelt = scratch.wardsh(&["rules", "git-claen"]).output().unwrap();
    assert!(!misspelt.status.success());
    assert!(stderr(&misspelt).contains("did you mean `git-clean`"));
}

#[test]
fn a_rule_on_calls_is_listed_with_the_decision_that_it_gives() {
    let scratch = Scratch::new();
    for (setting, command, id) in [
        ("calls.markers = 'block'", "echo [REDACTED:jwt]", "marker-in-command"),
        ("calls.markers = 'flag'", "echo [REDACTED:jwt]", "marker-in-command"),
        ("calls.personal = 'review'", "echo ann@mail.example.org", "personal-data-in-command"),
        ("calls.review_tools.'*' = 'why'", "true", "reviewed-tool"),
        ("calls.deny_tools = ['*']", "true", "denied-tool"),
    ] {
        let profile = scratch.profile(setting);
        let listed = json(&scratch.wardsh(&["rules", id, "--json", "--profile", &profile]).output().unwrap());
        let finding = &scratch.verdicts(&["--profile", &profile], &[command])[0]["findings"][0];
        assert_eq!((&listed[0]["id"], &listed[0]["decision"]), (&finding["rule"], &finding["decision"]));
    }
}

#[test]
fn a_rules_own_decision_wins_over_its_categorys() {
    let body = "[rules.decisions]\ngit = \"allow\"\ngit-clean = \"block\"";
    assert_eq!(
        decisions(body, &["git reset --hard", "git clean -fd", "git push -f"]),
        ["allow", "block", "review"]
    );
}

#[test]
fn a_custom_rule_sees_the_arguments_that_the_program_would_get() {
    let refused = ["e=prod; timeout 5 ./bin/deploy --env=$e", "bash -c 'dep\"loy\" web --env production'"];
    assert_eq!(decisions(DEPLOY_RULE, &refused), ["block", "block"]);
    assert_eq!(decisions(DEPLOY_RULE, &["echo deploy --env prod", "deploy --env dev"]), ["allow", "allow"]);
}

#[test]
fn allow_list_mode_refuses_programs_that_are_not_listed() {
    let body =
        "[rules]\nmode = \"allow-list\"\nprograms = [\"git\", \"xargs\", \"python3*\", \"./scripts/*\"]";
    let allowed =
        ["cd src && git status", "/usr/bin/python3.12 -V", "./scripts/test.sh", "f() { echo a; }; f"];
    assert_eq!(decisions(body, &allowed), ["allow"; 4]);
    let refused = [
        "ls",
        "echo a | xargs tool",
        "./git status",
        "./scripts/../tool",
        "echo $(tool)",
        "false && tool() { :; }; tool",
        "tool() { :; }; unset tool; tool",
    ];
    assert_eq!(decisions(body, &refused), ["block"; 7]);
    assert_eq!(decisions(body, &["git reset --hard"]), ["review"]);
}

#[test]
fn mistakes_in_the_section_stop_the_load() {
    for (body, expected) in [
        ("[rules.decisions]\ngit-force-psuh = \"allow\"", "did you mean `git-force-push`"),
        ("[rules.decisions]\nsyntax-error = \"review\"", "cannot lower"),
        ("[rules.decisions]\ninput = \"allow\"", "cannot lower"),
        ("[rules]\nprograms = [\"git\"]", "allow-list"),
        (&DEPLOY_RULE.replace("=prod*", "=live"), "does not match \"deploy --env production\""),
        (&DEPLOY_RULE.replace("=prod*", ""), "matches \"deploy --env staging\""),
        (&DEPLOY_RULE.replace("no-production-deploy", "escalate"), "already in use"),
        (&DEPLOY_RULE.replace("\"block\"", "\"allow\""), "review or block"),
        (&DEPLOY_RULE.replace("[\"deploy --env production\"]", "[]"), "at least one example"),
    ] {
        let error = load_error(body);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_mistake_names_its_file_and_line() {
    let base = Scratch::new();
    let base = base.write("base.toml", "\u{feff}version = 1\r\n\r\n[rules.decisions]\r\ngti = 'allow'\r\n");
    for (body, expected) in [
        ("[rules.decisions]\ngit = 'allow'\ninput = 'allow'", "profile.toml:4: "),
        ("rules.decisions.rate-limit = 'allow'", "profile.toml:2: [rules.decisions] does not reach"),
        ("[rules]\nprograms = ['git']", "profile.toml:3: "),
        (&DEPLOY_RULE.repeat(2), "profile.toml:13: the custom rule"),
        (&format!("extends = {base:?}"), "base.toml:4: "),
    ] {
        let error = load_error(body);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_profile_in_the_manual_does_what_it_says() {
    let (_, rest) = include_str!("../docs/analysis.md").split_once("```toml\nversion = 1\n").unwrap();
    let (body, _) = rest.split_once("```").unwrap();
    let commands = ["git reset --hard", "git push --force", "deploy --env production"];
    assert_eq!(decisions(body, &commands), ["allow", "block", "block"]);
}
