//! Real bash is the oracle: each marker command that it runs must be one that wardsh saw.
//!
//! The scripts only echo, and touch files in a scratch folder. `WARDSH_TEST_ROUNDS` sets how many
//! each test tries.

mod support;

use fastrand::Rng;
use support::Scratch;

/// Each `@` is a script.
const COMPOUNDS: &[&str] = &[
    "@\n@",
    "{ @\n} && { @\n}",
    "false || { @\n}",
    "{ @\n} | cat",
    "( @\n)",
    "{ @\n} &\nwait",
    "! { @\n}",
    "time { @\n}",
    "if true; then @\nfi",
    "if false; then :; elif @\nthen @\nelse @\nfi",
    "for i in a; do @\ndone",
    "for ((i=0;i<1;i++)) { @\n}",
    "while true; do @\nbreak; done",
    "case a in b) ;; a|c) @\n;& *) @\nesac",
    "f§() { @\n}; f§",
    "function g§ ( @\n) >out; g§",
    "echo $( @\n)",
    "echo \"a $( @\n) b\"",
    "x=$( @\n)",
    "echo ${u:-$( @\n)}",
    "echo \"${u:-\"$( @\n)\"}\"",
    "cat <( @\n)",
    "echo $(( $( @\n) + 1 ))",
    "[[ $( @\n) == a ]] || :",
    "a=(b $( @\n) # it's\n)",
    ": >out 2>&1 $( @\n)",
    "cat <<<$( @\n)",
    "cat <<E§\n'$( @\n)'\nE§",
    "cat <<'E§' 2>&1 | cat\n$(\n'\nE§\n@",
    "cat <<-E§; cat <<F§\n\ta\n\tE§\nb\nF§\n@",
    "echo a\\\n#b; @",
    "# it's \\\n@",
    "echo $'\\'' \"\\\"\" \\' a#b; @",
    "echo a | cat | cat\n@",
];

/// Each `@` is a script, quoted as one word.
const STRINGS: &[&str] = &[
    "eval @",
    "bash -c @",
    "echo @ | bash",
    "( trap @ EXIT )",
    "c§=@; eval \"$c§\"",
    "bash <<<@",
    "echo @ >s§; . ./s§",
];

const MARKERS: &[&str] = &[
    "touch @",
    "t\\\nouch @",
    "'touch' >out @",
    "v=1 \\touch \"@\"",
    "{touch,@}",
    "echo `touch @`",
    "env touch @",
];

/// What lexers get wrong, to be strung together with no regard for grammar.
const FRAGMENTS: &[&str] = &[
    " ",
    " ",
    "\n",
    "\n",
    ";",
    "; ",
    "'",
    "\"",
    "`",
    "\\",
    "\\\n",
    "#",
    " #",
    "$",
    "$(",
    "(",
    ")",
    "((",
    "$((",
    "))",
    "${x",
    "${x:-",
    "${x#",
    "${#",
    "}",
    "{ ",
    "; }",
    "[",
    "]",
    "$[",
    "[[ ",
    " ]]",
    " =~ ",
    "$'",
    "$\"",
    "<<E",
    "<<'E'",
    "<<-E",
    "\nE\n",
    "\nE",
    "\t",
    "<<<",
    "<(",
    ">&2",
    ">&-",
    "2>",
    "&&",
    "||",
    "|",
    "echo ",
    "echo a",
    "a",
    "x=",
    "a=(",
    "a[",
    "=",
    "!",
    "! ",
    "@(",
    "*",
    "case a in ",
    "a)",
    ";;",
    " esac",
    "if :; then ",
    "; fi",
    "for i in a",
    "; do ",
    "; done",
    "time ",
    "eval ",
    "export ",
    "{a,",
    "\r",
];

fn rounds() -> u64 {
    std::env::var("WARDSH_TEST_ROUNDS").map_or(150, |rounds| rounds.parse().unwrap())
}

/// `§` becomes a number that no other part of the script has.
fn script(rng: &mut Rng, depth: usize, count: &mut usize) -> String {
    *count += 1;
    let number = count.to_string();
    if depth == 0 || rng.u8(..8) == 0 {
        return rng.choice(MARKERS).unwrap().replace('@', &format!("MARK{number}x"));
    }
    let is_string = rng.u8(..5) == 0;
    let template = rng.choice(if is_string { STRINGS } else { COMPOUNDS }).unwrap().replace('§', &number);
    let mut pieces = template.split('@');
    let mut text = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let inner = script(rng, depth - 1, count);
        text.extend([if is_string { shell_words::quote(&inner).into_owned() } else { inner }, piece.into()]);
    }
    text
}

/// The names of the markers that bash runs.
fn markers_run(scratch: &Scratch, text: &str) -> Vec<String> {
    let folder = tempfile::tempdir_in(&scratch.workspace).unwrap();
    scratch.program("bash").current_dir(&folder).args(["-c", "--", text]).output().unwrap();
    let names = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| name.to_string_lossy().into_owned()).filter(|name| name.starts_with("MARK")).collect()
}

#[test]
fn every_marker_of_a_nested_script_is_seen() {
    let scratch = Scratch::new();
    let (mut harmless, mut harmful) = (Vec::new(), Vec::new());
    for seed in 0..rounds() {
        let text = script(&mut Rng::with_seed(seed), 4, &mut 0);
        harmful.extend(
            markers_run(&scratch, &text).iter().map(|marker| text.replace(marker, &format!("/etc/{marker}"))),
        );
        harmless.push(text);
    }
    assert!(harmful.len() > harmless.len());
    for (text, verdict) in harmless.iter().zip(scratch.verdicts(&[], &harmless)) {
        assert_eq!(verdict["decision"], "allow", "{text:?}: {verdict}");
    }
    for (text, verdict) in harmful.iter().zip(scratch.verdicts(&[], &harmful)) {
        assert_eq!(verdict["findings"][0]["rule"], "write-outside", "{text:?}: {verdict}");
    }
}

#[test]
fn a_marker_among_random_fragments_is_seen_or_the_text_is_refused() {
    let scratch = Scratch::new();
    let mut harmful = Vec::new();
    for seed in 0..4 * rounds() {
        let mut rng = Rng::with_seed(seed);
        let mut noise =
            |most| (0..rng.usize(..=most)).map(|_| *rng.choice(FRAGMENTS).unwrap()).collect::<String>();
        let marker = ["\ntouch MARK\n", ";touch MARK;", "$(touch MARK)", "touch MARK "][seed as usize % 4];
        let text = [&noise(6), marker, &noise(3)].concat();
        if !markers_run(&scratch, &text).is_empty() {
            harmful.push(text.replace("MARK", "/etc/MARK"));
        }
    }
    assert!(harmful.len() as u64 > rounds() / 4);
    let verdicts = scratch.verdicts(&[], &harmful);
    let missed: Vec<_> = harmful
        .iter()
        .zip(&verdicts)
        .filter(|(_, verdict)| verdict["decision"] == "allow")
        .map(|(text, _)| text)
        .collect();
    assert!(missed.is_empty(), "{missed:#?}");
}
