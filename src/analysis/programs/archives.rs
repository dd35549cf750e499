//! Archivers and compressors. An archive is tainted with the secrets of the files in it.

use super::{Description, ProgramCall, input, output};
use crate::analysis::files::Depth;
use crate::analysis::options::Options;
use crate::analysis::paths::basename;
use crate::analysis::value::{Form, NAME, Taint, Text};
use crate::analysis::walker::Walker;

const TAR_OPTIONS: &str = "f file C directory T files-from X exclude-from exclude I \
    use-compress-program to-command checkpoint-action checkpoint? F info-script new-volume-script \
    rsh-command transform strip-components owner group mode mtime b g H format N sort";

pub(super) fn find(name: &str) -> Option<Description> {
    Some(match name {
        "tar" | "gtar" | "bsdtar" => tar,
        "zip" | "7z" | "7za" | "7zz" | "rar" => zip,
        "unzip" => unzip,
        "gzip" | "gunzip" | "zcat" | "bzip2" | "bunzip2" | "bzcat" | "xz" | "unxz" | "xzcat" | "zstd"
        | "pigz" => compress,
        _ => return None,
    })
}

/// Rewrites tar's old option style, `czf out dir`, as `-c -z -f out dir`.
fn with_dashes(arguments: &[Text]) -> Vec<Text> {
    let Some((letters, rest)) =
        arguments.split_first().filter(|(first, _)| !first.starts_with('-') && first.len() < 32)
    else {
        return arguments.to_vec();
    };
    let (mut words, mut rest) = (Vec::new(), rest.iter().cloned());
    for letter in letters.chars() {
        words.push(letters.with(format!("-{letter}")));
        words.extend("fCTXIFbgHN".contains(letter).then(|| rest.next()).flatten());
    }
    words.extend(rest);
    words
}

fn tar(walker: &mut Walker, call: &ProgramCall) {
    let arguments = with_dashes(call.arguments);
    let options = Options::parse(&arguments, TAR_OPTIONS);
    let actions = options.values("checkpoint-action").filter_map(|action| action.after("exec="));
    let programs =
        options.values("I use-compress-program to-command F info-script new-volume-script rsh-command");
    actions.chain(programs.cloned()).for_each(|command| walker.configured_command(&command));
    let (archive, directory) = (options.value("f file"), options.value("C directory"));
    if options.has("c create r append u update") {
        let mut taint = Taint::default();
        let listed: Vec<Text> =
            options.values("T files-from").flat_map(|list| walker.read(list).to_vec()).collect();
        if !walker.charge(listed.iter().map(Text::weight).sum::<usize>() * size_of::<Text>()) {
            return;
        }
        let listed: Vec<Text> =
            listed.iter().flat_map(|list| list.lines().map(|line| list.with(line))).collect();
        for member in options.operands.iter().copied().chain(&listed) {
            let path = directory
                .filter(|_| !member.starts_with('/'))
                .map_or(member.clone(), |root| root.child(member));
            taint.add(&walker.read_tree(&path));
            if options.has("remove-files") {
                walker.delete(&path, Depth::Recursive);
            }
        }
        output(walker, archive, packed(taint, archive.is_none_or(|file| file.as_str() == "-")).into());
    } else if options.has("O to-stdout") {
        let taint = input(walker, &Vec::from_iter(archive)).taint();
        walker.print_unknown(taint);
    } else {
        if options.has("x extract get") {
            extract(walker, directory);
        }
        walker.print_name();
    }
}

/// The contents of an archive of files with this taint. Its secrets count as shown only if it goes to
/// stdout. Marks such as "downloaded" are dropped, since running an archive does not run its members.
fn packed(taint: Taint, is_printed: bool) -> Text {
    Text::unknown(Taint { marks: 0, ..taint }.in_form(if is_printed { Form::Encoded } else { Form::Derived }))
}

fn extract(walker: &mut Walker, directory: Option<&Text>) {
    walker.modify(&directory.unwrap_or(&".".into()).child(&NAME.into()));
}

fn zip(walker: &mut Walker, call: &ProgramCall) {
    let options = Options::parse(call.arguments, "P password x exclude i include b n unzip-command");
    options.values("unzip-command").for_each(|command| walker.configured_command(command));
    let operands = match (call.name, &options.operands[..]) {
        ("zip", operands) => operands,
        (_, [verb, operands @ ..]) if matches!(verb.as_str(), "a" | "u") => operands,
        _ => return,
    };
    let [archive, members @ ..] = operands else { return };
    let mut taint = Taint::default();
    for member in members {
        taint.add(&walker.read_tree(member));
        if call.name == "zip" && options.has("m move") {
            walker.delete(member, Depth::Recursive);
        }
    }
    let has_suffix = archive.as_str() == "-" || basename(archive).contains('.');
    let archive = archive.with(format!("{}{}", archive.text, if has_suffix { "" } else { ".zip" }));
    output(walker, Some(&archive), packed(taint, archive.as_str() == "-").into());
}

fn unzip(walker: &mut Walker, call: &ProgramCall) {
    let options = Options::parse(call.arguments, "d P x");
    if !options.has("l p t v Z c") {
        extract(walker, options.value("d"));
    }
}

fn compress(walker: &mut Walker, call: &ProgramCall) {
    let options = Options::parse(call.arguments, "S suffix o T threads");
    if options.has("t test l list") {
        return walker.print_name();
    }
    let expands = options.has("d decompress") || call.name.contains("un") || call.name.ends_with("cat");
    let changed =
        |text: &Text| if expands { Text::unknown(text.taint.clone()) } else { super::filters::encoded(text) };
    if options.operands.is_empty() || options.has("c stdout o") || call.name.ends_with("cat") {
        let content = input(walker, &options.operands).map(changed);
        return output(walker, options.value("o"), content);
    }
    let suffix = match call.name {
        "bzip2" => "bz2",
        "xz" => "xz",
        "zstd" => "zst",
        _ => "gz",
    };
    for file in &options.operands {
        let content = walker.read(file).map(|text| if expands { text.clone() } else { changed(text) });
        let stem = file.rsplit_once('.').map_or(file.as_str(), |(stem, _)| stem);
        walker.write(
            &file.with(if expands { stem.to_owned() } else { format!("{}.{suffix}", file.text) }),
            &content,
        );
    }
}
