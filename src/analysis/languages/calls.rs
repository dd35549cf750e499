//! Models the library calls of inline code that compute values or use files.

use super::Language;
use super::expressions::{Evaluator, Item, taint_of};
use crate::analysis::files::Depth;
use crate::analysis::paths::dirname;
use crate::analysis::programs::{Encoding, decoded};
use crate::analysis::value::{Form, NAME, Taint, Text};

pub(super) const HTTP_LIBRARIES: &[&str] = &[
    "requests", "httpx", "urllib", "urllib3", "http", "https", "axios", "Net", "HTTP", "LWP", "aiohttp",
    "got",
];
/// Modules whose functions act on files. They tell `os.remove` from a list's `remove`.
const FILE_LIBRARIES: &[&str] =
    &["os", "fs", "fsp", "shutil", "File", "FileUtils", "Dir", "Deno", "fse", "promises"];

impl Evaluator<'_, '_, '_> {
    /// Reports the effects of calling the function or method `name`, and returns its result. `owner` is
    /// what stands before the parentheses, and `all` are the arguments.
    pub(super) fn call(&mut self, owner: Item, name: &str, all: &[Item]) -> Item {
        let arguments: Vec<Text> = all
            .iter()
            .filter(|item| item.keyword.is_empty() || matches!(&*item.keyword, "path" | "url"))
            .map(Item::text)
            .collect();
        let subject = owner.text();
        let mut taint = taint_of(all);
        taint.add(&subject.taint);
        if !self.walker.charge(
            subject.weight() * (1 + arguments.len()) + arguments.iter().map(Text::weight).sum::<usize>(),
        ) {
            return Item::default();
        }
        let call = LibraryCall {
            origin: &owner.origin,
            name,
            subject: &subject,
            arguments: &arguments,
            all,
            taint: &taint,
        };
        let result = (self.value_call(&call).or_else(|| self.file_call(&call)))
            .or_else(|| self.process_call(&call))
            .or_else(|| self.database_call(&call))
            .or_else(|| self.network_call(&call));
        result.unwrap_or_else(|| Item { origin: call.root().to_owned(), ..Item::unknown(taint.clone()) })
    }

    /// Works out the result of a call that builds a path or a string. `None` if it is not such a call.
    fn value_call(&mut self, call: &LibraryCall) -> Option<Item> {
        let first = call.arguments.first();
        let is_environment =
            ["environ.get", "ENV.fetch", "env.get"].iter().any(|end| call.origin.ends_with(end));
        Some(match call.name {
            "require" | "__import__" | "import_module" => Item {
                origin: first?.trim_start_matches("node:").replace('/', "."),
                ..Item::unknown(Taint::default())
            },
            "home" | "homedir" => self.environment_variable("HOME"),
            "getenv" => self.environment_variable(first?),
            _ if is_environment => self.environment_variable(first?),
            "sprintf" => self.filled(first?, "%s", &call.arguments[1..]),
            "format" => self.filled(call.subject, "{}", call.arguments),
            "getcwd" | "cwd" | "pwd" => Text::from(".").into(),
            "mkdtemp" | "gettempdir" | "tmpdir" | "mkdtempSync" => {
                Text::from(format!("/tmp/{NAME}").as_str()).into()
            }
            "expanduser" | "expand_path" | "expandvars" | "glob"
                if first.is_none() || call.is_from(&["os", "glob", "File", "Dir", call.name]) =>
            {
                self.with_home(first.unwrap_or(call.subject)).into()
            }
            "glob" | "rglob" => call.subject.child(&Text::glob(first?.as_str())).into(),
            "iterdir" => call.subject.child(&Text::glob("*")).into(),
            "dirname" if first?.is_known() => first?.with(dirname(first?)).into(),
            "Path" | "PosixPath" | "Pathname" | "join" | "resolve" | "abspath" | "realpath" | "str"
            | "URI" | "URL" | "joinpath" | "absolute"
                if call.name != "join" || call.origin.contains("path") || call.is_from(&["File", "join"]) =>
            {
                let own = (first.is_none() || call.name == "joinpath").then_some(call.subject);
                Text::join(own.into_iter().chain(call.arguments), "/").into()
            }
            "split"
                if call.origin.contains("shlex")
                    || first.is_none_or(|separator| separator.as_str() == " ") =>
            {
                first.filter(|_| call.origin.contains("shlex")).unwrap_or(call.subject).clone().into()
            }
            "b64decode" | "atob" | "decode64" | "decode_base64" | "base64_decode" => {
                decoded(first?, Encoding::Base64).into()
            }
            "fromhex" | "unhexlify" => decoded(first?, Encoding::Hex).into(),
            "from" if call.arguments.get(1)?.as_str() == "base64" => decoded(first?, Encoding::Base64).into(),
            "decode" | "encode" | "toString" | "strip" | "trim" | "to_s" => call.subject.clone().into(),
            "len" | "bool" | "exists" | "existsSync" | "isfile" | "hexdigest" | "keys" => {
                Item::unknown(Taint::default())
            }
            _ => return None,
        })
    }

    /// Expands a leading `~` or `$HOME`, and treats the result as a glob.
    fn with_home(&mut self, path: &str) -> Text {
        Text::glob(match path.strip_prefix('~').or_else(|| path.strip_prefix("$HOME")) {
            Some(rest) => self.environment_variable("HOME").text().text + rest,
            None => path.to_owned(),
        })
    }

    /// Formats a string: replaces each `gap` in `template`, such as `%s`, by the next of `values`.
    fn filled(&mut self, template: &Text, gap: &str, values: &[Text]) -> Item {
        let (mut filled, mut values) = (template.with(""), values.iter());
        for piece in template.split_inclusive(gap) {
            filled.text.push_str(piece.strip_suffix(gap).unwrap_or(piece));
            filled.push(&if piece.ends_with(gap) {
                values.next().cloned().unwrap_or(NAME.into())
            } else {
                Text::default()
            });
        }
        filled.into()
    }

    /// Reports a call that reads, changes or prints something. `None` if it is not such a call.
    fn file_call(&mut self, call: &LibraryCall) -> Option<Item> {
        let is_library = call.is_from(FILE_LIBRARIES) || call.origin == call.name;
        let path = call.arguments.first().filter(|_| is_library).unwrap_or(call.subject);
        let second = call.arguments.get(usize::from(is_library));
        match call.name {
            "rmtree" | "rm_rf" | "rm_r" | "remove_tree" | "remove_dir" | "remove_entry" | "removeSync"
            | "emptyDirSync" | "rimraf" => {
                self.walker.delete(call.arguments.first().unwrap_or(path), Depth::Recursive);
            }
            "rm" | "rmSync" | "rmdirSync" => {
                self.walker.delete(call.arguments.first()?, Depth::recursive_if(call.all.len() > 1))
            }
            // R expands a tilde itself.
            "unlink" if self.language == Language::Other => {
                let path = self.with_home(path);
                self.walker.delete(&path, Depth::recursive_if(call.all.len() > 1));
            }
            "unlink" | "unlinkSync" | "rm_f" | "rmdir" | "removedirs" => {
                self.walker.delete(path, Depth::Shallow)
            }
            "remove" | "delete" if is_library => {
                self.walker.delete(path, Depth::recursive_if(call.is_from(&["Deno", "fse"])))
            }
            "rename" | "renameSync" | "move" | "mv" if is_library => {
                self.walker.delete(path, Depth::Shallow);
                self.walker.copy(path, second?, Depth::Recursive);
            }
            "copy" | "copy2" | "copyfile" | "copytree" | "copyFileSync" | "cp" | "cp_r" if is_library => {
                self.walker.copy(path, second?, Depth::Recursive)
            }
            "chmod" | "chmodSync" | "chown" => self.walker.restrict(path, Depth::Shallow),
            "chdir" => self.walker.change_directory(Some(path)),
            "write_text" | "write_bytes" | "writeFile" | "writeFileSync" | "appendFile"
            | "appendFileSync" | "createWriteStream" | "file_put_contents" | "truncate" | "truncateSync"
            | "writeTextFile" | "makedirs" => self.walker.modify(path),
            "write" if call.origin == "File.write" => self.walker.modify(path),
            "open"
                if !call.is_from(HTTP_LIBRARIES)
                    && !call.origin.contains("Socket")
                    && !path.contains("://") =>
            {
                return Some(self.open(call, path));
            }
            "read_text" | "read_bytes" | "readFile" | "readFileSync" | "createReadStream"
            | "readTextFile" => return Some(self.contents(path)),
            "read" | "readlines" | "file_get_contents"
                if is_library && !path.contains("://") && !call.arguments.is_empty() =>
            {
                return Some(self.contents(path));
            }
            "print" | "puts" | "log" | "say" | "pprint" => {
                let shown = Taint { marks: 0, ..call.taint.clone() };
                self.walker.print_unknown(shown);
            }
            _ => return None,
        }
        Some(Item::unknown(Taint::default()))
    }

    fn contents(&mut self, path: &Text) -> Item {
        Item::unknown(self.walker.read(path).taint().in_form(Form::Excerpt))
    }

    fn open(&mut self, call: &LibraryCall, path: &Text) -> Item {
        if self.language == Language::Perl {
            let target = Text::join(call.arguments.iter().skip(1), "");
            let file = target.with(target.trim_start_matches(['>', '<', '+', ' ']));
            if target.starts_with('>') && !file.starts_with('&') {
                self.walker.modify(&file);
            }
            return self.contents(&file);
        }
        let is_mode =
            |text: &Text| text.len() <= 3 && text.starts_with(['w', 'a', 'x']) || text.as_str() == "r+";
        if call.all.iter().map(Item::text).any(|text| text != *path && is_mode(&text)) {
            self.walker.modify(path);
            return Item::unknown(Taint::default());
        }
        self.contents(path)
    }
}

/// One call of a function or method in inline code.
pub(super) struct LibraryCall<'a> {
    /// The dotted name, such as `os.path.join`.
    pub(super) origin: &'a str,
    pub(super) name: &'a str,
    /// The value before the last dot.
    subject: &'a Text,
    /// The positional arguments, and those passed as `path=` or `url=`.
    pub(super) arguments: &'a [Text],
    /// Every argument, with or without a keyword.
    pub(super) all: &'a [Item],
    taint: &'a Taint,
}

impl LibraryCall<'_> {
    fn root(&self) -> &str {
        self.origin.split('.').next().unwrap_or_default()
    }

    pub(super) fn is_from(&self, libraries: &[&str]) -> bool {
        libraries.contains(&self.root())
    }
}
