//! Holds every page of the manual to the product.
//!
//! - A `console` block is typed into bash, in a fresh repository, one `$ ` line at a time. What follows a
//!   line is all that it prints, with `…` for any text. A line whose output is not shown must succeed.
//! - A `toml` block is a profile, or a part of one, unless its first line starts with `# Not a profile`.
//! - A relative link leads to a file, and to a heading in it.

mod support;

use std::path::{Path, PathBuf};

use support::{Scratch, WARDSH, stderr, stdout};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const ANY_TEXT: &str = "…";
const NOT_A_PROFILE: &str = "# Not a profile";

#[derive(Default)]
struct Page {
    path: PathBuf,
    prose: String,
    /// The language and text of each fenced block.
    blocks: Vec<(String, String)>,
}

impl Page {
    fn all() -> Vec<Self> {
        let root = Path::new(ROOT);
        let entries = [root, &root.join("docs")].map(|folder| folder.read_dir().unwrap());
        let paths = entries.into_iter().flatten().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.extension().is_some_and(|ending| ending == "md")).map(Self::read).collect()
    }

    fn read(path: PathBuf) -> Self {
        let text = std::fs::read_to_string(&path).unwrap();
        let (mut page, mut lines) = (Self { path, ..Self::default() }, text.lines());
        while let Some(line) = lines.next() {
            let Some((indent, language)) =
                line.split_once("```").filter(|(before, _)| before.trim().is_empty())
            else {
                page.prose.extend([line, "\n"]);
                continue;
            };
            let body = lines.by_ref().take_while(|line| line.trim() != "```");
            let body = body.flat_map(|line| [line.strip_prefix(indent).unwrap_or(line), "\n"]);
            page.blocks.push((language.to_owned(), body.collect()));
        }
        page
    }

    fn blocks(&self, wanted: &str) -> Vec<&str> {
        self.blocks.iter().filter(|(language, _)| language == wanted).map(|(_, text)| &**text).collect()
    }

    fn links(&self) -> Vec<&str> {
        let outside_code = self.prose.lines().flat_map(|line| line.split('`').step_by(2));
        outside_code
            .flat_map(|text| text.split("](").skip(1))
            .filter_map(|rest| rest.split(')').next())
            .collect()
    }

    /// As GitHub names them.
    fn anchors(&self) -> impl Iterator<Item = String> {
        self.prose.lines().filter(|line| line.starts_with('#')).map(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
        })
    }
}

/// Tries every example of a kind, and reports all that fail.
fn each_holds(examples: fn(&Page) -> Vec<&str>, holds: fn(&Page, &str) -> Result<(), String>) {
    let (mut tried, mut faults) = (0, Vec::new());
    for page in Page::all() {
        for example in examples(&page) {
            tried += 1;
            faults.extend(holds(&page, example).err().map(|fault| format!("{:?}: {fault}", page.path)));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert!(tried >= 5, "only {tried} examples were found");
}

fn fits(shown: &str, expected: &str) -> bool {
    match expected.split_once(ANY_TEXT) {
        None => shown == expected,
        Some((start, end)) => shown.strip_prefix(start).is_some_and(|rest| {
            (0..=rest.len()).filter_map(|skipped| rest.get(skipped..)).any(|tail| fits(tail, end))
        }),
    }
}

fn session_holds(_: &Page, session: &str) -> Result<(), String> {
    let scratch = Scratch::new();
    assert!(scratch.program("git").args(["init", "-q"]).status().unwrap().success());
    let programs = scratch.home.join(".local/bin");
    std::fs::create_dir_all(&programs).unwrap();
    std::os::unix::fs::symlink(WARDSH, programs.join("wardsh")).unwrap();
    let path = format!("{}:/usr/bin:/bin", programs.display());
    for step in session.strip_prefix("$ ").ok_or("a console block starts with `$ `")?.split("\n$ ") {
        let (typed, expected) = step.split_once('\n').unwrap_or((step, ""));
        let mut bash = scratch.program("bash");
        let output = bash.args(["-c", &format!("exec 2>&1; {typed}")]).env("PATH", &path).output().unwrap();
        let (shown, expected) = (stdout(&output), expected.trim_end());
        if !fits(shown.trim_end(), expected) || ["", ANY_TEXT].contains(&expected) && !output.status.success()
        {
            return Err(format!("$ {typed}\n{shown}-- with {}; the page has:\n{expected}", output.status));
        }
    }
    Ok(())
}

fn profile_loads(_: &Page, text: &str) -> Result<(), String> {
    if text.starts_with(NOT_A_PROFILE) {
        return text.parse::<toml::Table>().map(drop).map_err(|error| error.to_string());
    }
    let scratch = Scratch::new();
    let body: Vec<&str> = text.lines().filter(|line| !line.starts_with("version = 1")).collect();
    let profile = scratch.profile(&body.join("\n"));
    // `rules` also tries the examples of the profile's own rules.
    for subcommand in ["profile", "rules"] {
        let output = scratch.wardsh(&[subcommand, "--profile", &profile]).output().unwrap();
        if !output.status.success() {
            return Err(format!(
                "{}If this is no profile, start it with `{NOT_A_PROFILE}`.",
                stderr(&output)
            ));
        }
    }
    Ok(())
}

fn link_leads_somewhere(page: &Page, link: &str) -> Result<(), String> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
    let is_there = || path.exists() && (anchor.is_empty() || Page::read(path).anchors().any(|a| a == anchor));
    (link.contains("://") || is_there()).then_some(()).ok_or_else(|| format!("nothing is at {link}"))
}

#[test]
fn terminal_examples_show_what_happens() {
    each_holds(|page| page.blocks("console"), session_holds);
}

#[test]
fn example_profiles_load() {
    each_holds(|page| page.blocks("toml"), profile_loads);
}

#[test]
fn links_lead_somewhere() {
    each_holds(Page::links, link_leads_somewhere);
}

#[test]
fn wrong_examples_are_noticed() {
    let page = Page::read(Path::new(ROOT).join("README.md"));
    for session in ["$ echo a\nb\n", "$ echo abc\na…b\n", "$ false\n", "$ ls missing\n…\n", "echo a\n"] {
        assert!(session_holds(&page, session).is_err(), "{session}");
    }
    for profile in ["[filez]\n", "timeout = true\n", "[rules.decisions]\nno-such-rule = 'allow'\n"] {
        assert!(profile_loads(&page, profile).is_err(), "{profile}");
    }
    for link in ["docs/missing.md", "docs/commands.md#missing", "#missing"] {
        assert!(link_leads_somewhere(&page, link).is_err(), "{link}");
    }
}
