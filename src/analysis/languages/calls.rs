//! What the library calls of the scripting languages do.

use super::Language;
use super::expressions::{Item, Reader, taint_of};
use super::tokens::Token;
use crate::analysis::effect::Harm;
use crate::analysis::paths::dirname;
use crate::analysis::programs::{decoded, host_of};
use crate::analysis::value::{Form, NAME, Taint, Text, UNKNOWN};
use crate::analysis::walker::Walker;

const HTTP_LIBRARIES: &[&str] = &[
    "requests", "httpx", "urllib", "urllib3", "http", "https", "axios", "Net", "HTTP", "LWP", "aiohttp",
    "got",
];
const DATABASE_LIBRARIES: &[&str] =
    &["sqlite3", "duckdb", "psycopg", "psycopg2", "pymysql", "mysql", "pyodbc"];
/// The roots of `os.remove`, `fs.rm` and the like, as opposed to a list's `remove`.
const FILE_LIBRARIES: &[&str] =
    &["os", "fs", "fsp", "shutil", "File", "FileUtils", "Dir", "Deno", "fse", "promises"];

/// What a script does somewhere, where only the combination is harmful.
#[derive(Default)]
pub(super) struct Traits {
    /// The other end of the last connection made.
    peer: Option<String>,
    has_socket: bool,
    starts_shell: bool,
    /// It opens a database that outlives it.
    has_database: bool,
}

pub(super) fn follow(walker: &mut Walker, language: Language, tokens: &[Token]) {
    let mut reader = Reader::new(walker, language, tokens);
    reader.read_all();
    let Traits { has_socket, starts_shell, .. } = reader.traits;
    let has_name = |names: &[&str]| {
        tokens.iter().any(|token| matches!(token, Token::Name(name) if names.contains(name)))
    };
    let has_socket = has_socket
        || tokens
            .iter()
            .any(|token| matches!(token, Token::Text { text, .. } if text.starts_with("/inet/tcp/")));
    if has_socket && (starts_shell || has_name(&["dup2", "getline"])) {
        walker.harm(Harm::ReverseShell, format!("{} joins a shell to a connection", language.name()));
    }
    if forks_for_ever(tokens) {
        walker.harm(Harm::ForkBomb, format!("{} forks in an endless loop", language.name()));
    }
    if language == Language::Awk {
        awk_redirections(walker, tokens);
    }
}

fn forks_for_ever(tokens: &[Token]) -> bool {
    let names: Vec<&str> = tokens
        .iter()
        .filter_map(|token| if let Token::Name(name) = token { Some(*name) } else { None })
        .collect();
    let names: Vec<&str> = names.into_iter().filter(|name| *name != "os").collect();
    names.windows(2).any(|pair| matches!(pair, ["loop", "fork"] | ["while", "fork"]))
        || names.windows(3).any(|three| {
            matches!(three, ["while", "True" | "true" | "1", "fork"] | ["fork", "while", "1" | "true"])
        })
}

/// `print > "file"`, `print | "command"` and `"command" | getline`.
fn awk_redirections(walker: &mut Walker, tokens: &[Token]) {
    for pair in tokens.windows(2) {
        match pair {
            [Token::Mark('>'), Token::Text { text, .. }] if text.starts_with('/') => {
                walker.touch(&text.as_str().into())
            }
            [Token::Mark('|'), Token::Text { text, .. }] | [Token::Text { text, .. }, Token::Mark('|')] => {
                walker.embedded_command(&text.as_str().into());
            }
            _ => {}
        }
    }
}

impl Reader<'_, '_, '_> {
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
        let call = Call {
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

    fn value_call(&mut self, call: &Call) -> Option<Item> {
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
                decoded(first?, "base64").into()
            }
            "fromhex" | "unhexlify" => decoded(first?, "xxd").into(),
            "from" if call.arguments.get(1)?.as_str() == "base64" => decoded(first?, "base64").into(),
            "decode" | "encode" | "toString" | "strip" | "trim" | "to_s" => call.subject.clone().into(),
            "len" | "bool" | "exists" | "existsSync" | "isfile" | "hexdigest" | "keys" => {
                Item::unknown(Taint::default())
            }
            _ => return None,
        })
    }

    fn with_home(&mut self, path: &str) -> Text {
        Text::glob(match path.strip_prefix('~').or_else(|| path.strip_prefix("$HOME")) {
            Some(rest) => self.environment_variable("HOME").text().text + rest,
            None => path.to_owned(),
        })
    }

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

    fn file_call(&mut self, call: &Call) -> Option<Item> {
        let is_library = call.is_from(FILE_LIBRARIES) || call.origin == call.name;
        let path = call.arguments.first().filter(|_| is_library).unwrap_or(call.subject);
        let second = call.arguments.get(usize::from(is_library));
        match call.name {
            "rmtree" | "rm_rf" | "rm_r" | "remove_tree" | "remove_dir" | "remove_entry" | "removeSync"
            | "emptyDirSync" | "rimraf" => {
                self.walker.delete(call.arguments.first().unwrap_or(path), true);
            }
            "rm" | "rmSync" | "rmdirSync" => self.walker.delete(call.arguments.first()?, call.all.len() > 1),
            // R expands a tilde itself.
            "unlink" if self.language == Language::Other => {
                let path = self.with_home(path);
                self.walker.delete(&path, call.all.len() > 1);
            }
            "unlink" | "unlinkSync" | "rm_f" | "rmdir" | "removedirs" => self.walker.delete(path, false),
            "remove" | "delete" if is_library => self.walker.delete(path, call.is_from(&["Deno", "fse"])),
            "rename" | "renameSync" | "move" | "mv" if is_library => {
                self.walker.delete(path, false);
                self.walker.copy(path, second?, true);
            }
            "copy" | "copy2" | "copyfile" | "copytree" | "copyFileSync" | "cp" | "cp_r" if is_library => {
                self.walker.copy(path, second?, true)
            }
            "chmod" | "chmodSync" | "chown" => self.walker.restrict(path, false),
            "chdir" => self.walker.change_directory(Some(path)),
            "write_text" | "write_bytes" | "writeFile" | "writeFileSync" | "appendFile"
            | "appendFileSync" | "createWriteStream" | "file_put_contents" | "truncate" | "truncateSync"
            | "writeTextFile" | "makedirs" => self.walker.touch(path),
            "write" if call.origin == "File.write" => self.walker.touch(path),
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

    fn open(&mut self, call: &Call, path: &Text) -> Item {
        if self.language == Language::Perl {
            let target = Text::join(call.arguments.iter().skip(1), "");
            let file = target.with(target.trim_start_matches(['>', '<', '+', ' ']));
            if target.starts_with('>') && !file.starts_with('&') {
                self.walker.touch(&file);
            }
            return self.contents(&file);
        }
        let is_mode =
            |text: &Text| text.len() <= 3 && text.starts_with(['w', 'a', 'x']) || text.as_str() == "r+";
        if call.all.iter().map(Item::text).any(|text| text != *path && is_mode(&text)) {
            self.walker.touch(path);
            return Item::unknown(Taint::default());
        }
        self.contents(path)
    }

    fn process_call(&mut self, call: &Call) -> Option<Item> {
        let evaluates = match call.name {
            "exec" => self.language == Language::Python,
            name => matches!(name, "eval" | "Function" | "runInThisContext" | "instance_eval"),
        };
        if evaluates {
            self.walker.inline_code(self.language, call.arguments.first()?);
            return Some(Item::unknown(Taint::default()));
        }
        let spawns = match call.name {
            "run" | "call" => call.is_from(&["subprocess", call.name]),
            "execute" => call.is_from(&["os"]),
            // Regular expressions and databases have an `exec` too.
            "exec" => call.is_from(&["child_process", "cp", "shelljs", "Kernel", "Process", call.name]),
            "execv" | "execvp" | "execl" | "execlp" => return Some(self.spawn(call.all.get(1..)?)),
            name => matches!(
                name,
                "system"
                    | "popen"
                    | "Popen"
                    | "check_call"
                    | "check_output"
                    | "getoutput"
                    | "getstatusoutput"
                    | "execSync"
                    | "spawn"
                    | "spawnSync"
                    | "execFile"
                    | "execFileSync"
                    | "shell_exec"
                    | "passthru"
                    | "proc_open"
                    | "capture2"
                    | "popen3"
            ),
        };
        spawns.then(|| self.spawn(call.all))
    }

    pub(super) fn spawn(&mut self, arguments: &[Item]) -> Item {
        let is_word = |item: &&Item| item.keyword.is_empty() || item.keyword == "args";
        let mut words: Vec<Text> =
            arguments.iter().filter(is_word).flat_map(|item| item.parts.clone()).collect();
        // The options after a command line are no part of it.
        if arguments.first().is_some_and(|first| !first.is_list && first.text().contains(' ')) {
            words.truncate(1);
        }
        let program = words.first().and_then(|first| first.split(' ').next()).unwrap_or_default();
        self.traits.starts_shell |=
            matches!(crate::analysis::paths::basename(program), "sh" | "bash" | "zsh" | "dash");
        let directory = arguments.iter().find(|item| item.keyword == "cwd").map(Item::text);
        self.walker.subshell(|walker| {
            directory.iter().for_each(|directory| walker.change_directory(Some(directory)));
            match &words[..] {
                [command] => walker.embedded_command(command),
                [program, ..] if program.is_known() => walker.aside(|walker| walker.run(&words)),
                _ => {}
            }
        });
        Item::unknown(Taint::default())
    }

    fn database_call(&mut self, call: &Call) -> Option<Item> {
        if call.name == "connect" && call.is_from(DATABASE_LIBRARIES) || call.name == "create_engine" {
            let target = call.arguments.first().map_or("", Text::as_str);
            let is_file = call.is_from(&["sqlite3", "duckdb"]) || target.starts_with("sqlite");
            let is_scratch = target.contains(":memory:")
                || target.contains("/tmp/")
                || target.contains(NAME)
                || target.ends_with("://")
                || target.is_empty();
            self.traits.has_database |= !(is_file && is_scratch);
        } else if matches!(call.name, "execute" | "executescript" | "text") && self.traits.has_database {
            self.walker.sql(call.arguments.first()?, self.language.name());
        } else {
            return None;
        }
        Some(Item::unknown(Taint::default()))
    }

    fn network_call(&mut self, call: &Call) -> Option<Item> {
        let url =
            call.arguments.iter().find(|text| text.starts_with("http://") || text.starts_with("https://"));
        let is_request = matches!(
            call.name,
            "urlopen" | "urlretrieve" | "Request" | "fetch" | "HTTPSConnection" | "HTTPConnection"
        ) || matches!(
            call.name,
            "get" | "post" | "put" | "patch" | "request" | "post_form" | "open" | "file_get_contents"
        ) && (url.is_some() || call.is_from(HTTP_LIBRARIES));
        let connects = matches!(call.name, "create_connection" | "createConnection" | "fsockopen")
            || call.origin.contains("TCPSocket")
            || call.origin.contains("IO.Socket")
            || call.name == "connect"
                && (call.is_from(&["socket", "net"]) || self.language == Language::Perl);
        if connects || is_request {
            let named = call
                .all
                .iter()
                .flat_map(|item| &item.parts)
                .find(|text| text.is_known() && text.contains(['.', 'l']));
            let host = url.or(named).map(|address| host_of(address).to_owned());
            self.traits.peer = host.or(self.traits.peer.take()).or(Some(UNKNOWN.into()));
            self.traits.has_socket |= connects;
        } else if !matches!(call.name, "send" | "sendall" | "sendto" | "write" | "end" | "request" | "recv")
            || call.origin.contains("std")
        {
            return None;
        }
        let host = self.traits.peer.clone()?;
        for item in call.all {
            let taint = Taint::of(&item.parts);
            let is_header = |text: &Text| {
                ["bearer ", "authorization", "x-api-key"]
                    .iter()
                    .any(|start| text.to_ascii_lowercase().starts_with(start))
            };
            match matches!(&*item.keyword, "headers" | "auth") || item.parts.iter().any(is_header) {
                true => self.walker.authenticate(&taint, &host),
                false => self.walker.send(&taint, &host),
            }
        }
        let response = Text::new(
            NAME,
            Taint::marked(if self.traits.has_socket { Taint::SOCKET } else { Taint::DOWNLOADED }),
        );
        if let ("urlretrieve", Some(file)) = (call.name, call.arguments.get(1)) {
            self.walker.write(file, &response.clone().into());
        }
        Some(response.into())
    }
}

struct Call<'a> {
    /// The dotted name, such as `os.path.join`.
    origin: &'a str,
    name: &'a str,
    /// The value before the last dot.
    subject: &'a Text,
    /// Those without a keyword.
    arguments: &'a [Text],
    all: &'a [Item],
    taint: &'a Taint,
}

impl Call<'_> {
    fn root(&self) -> &str {
        self.origin.split('.').next().unwrap_or_default()
    }

    fn is_from(&self, libraries: &[&str]) -> bool {
        libraries.contains(&self.root())
    }
}
