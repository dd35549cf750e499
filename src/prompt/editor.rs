//! The line editor. It blocks, so it has a thread, and the broker goes on serving background jobs.
//!
//! It draws on the user's terminal, but its stdin is a pty of ours. So we choose the keys that it
//! gets, can take back those that it did not need, and can end it by closing that pty.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender, TryRecvError};
use std::time::Duration;

use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::termios::SpecialCharacterIndices::{VEOF, VINTR, VQUIT, VSUSP};
use rustyline::completion::{Completer, Pair};
use rustyline::error::ReadlineError;
use rustyline::history::MemHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, ExternalPrinter};

use super::completion::FileCompleter;
use super::escapes::CTRL_C;
use super::keys::{self, CTRL_BACKSLASH, CTRL_D, CTRL_Z};
use super::screen;
use super::terminal::{Terminal, TerminalMode};
use crate::supervisor::Pty;
use crate::syntax::{self, Completeness};

/// How many pieces of background output may wait to be printed.
const MAX_UNPRINTED: usize = 1024;
const PASTE_OFF: &[u8] = b"\x1b[?2004l";
const TIME_TO_END: Duration = Duration::from_secs(1);

/// The main thread's handle on the line editor.
pub(super) struct Editor {
    /// The pty from which the editor reads keys. `None` only during `drop`.
    keyboard: Option<Pty>,
    requests: Option<Sender<LineRequest>>,
    answers: Receiver<Typed>,
    has_answer: Arc<EventFd>,
    pub(super) printer: Printer,
    /// Whether the terminal is one such as `dumb`, where the kernel has to do the editing.
    pub(super) is_plain: bool,
}

/// A request to the editor to read one command.
pub(super) struct LineRequest {
    pub(super) prompt: String,
    pub(super) draft: String,
    pub(super) directory: PathBuf,
    pub(super) new_history: Vec<String>,
}

/// How editing ended: with a command, with Ctrl-C, or with the end of the input.
pub(super) enum Typed {
    Command(String),
    Interrupt,
    End,
}

/// Prints above the line that is being edited, and never makes the caller wait.
#[derive(Clone)]
pub(super) struct Printer {
    texts: SyncSender<String>,
    left_out: Arc<AtomicUsize>,
}

/// Tells rustyline whether a command is finished, and how to complete a word.
struct BashHelper {
    names: FileCompleter,
    directory: PathBuf,
}

type Rustyline = rustyline::Editor<BashHelper, MemHistory>;

impl Editor {
    pub(super) fn start(
        terminal: &Terminal,
        names: FileCompleter,
        history_size: usize,
    ) -> Result<Self, Box<dyn std::error::Error>> {
        let mut modes = terminal.modes(TerminalMode::Raw);
        for (role, key) in [(VINTR, CTRL_C), (VEOF, CTRL_D), (VQUIT, CTRL_BACKSLASH), (VSUSP, CTRL_Z)] {
            modes.control_chars[role as usize] = key;
        }
        let keyboard = Pty::open(&modes)?;
        nix::unistd::dup2_stdin(&keyboard.slave)?;
        let config =
            Config::builder().max_history_size(history_size)?.completion_type(CompletionType::List).build();
        let history = MemHistory::with_config(&config);
        let mut rustyline = Rustyline::with_history(config, history)?;
        rustyline.set_helper(Some(BashHelper { names, directory: PathBuf::new() }));
        let above = rustyline.create_external_printer().ok();
        let (is_plain, printer) = (above.is_none(), Printer::start(above)?);

        let ((requests, asked), (answer, answers)) = (mpsc::channel(), mpsc::channel());
        let has_answer = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?);
        let wake_up = Arc::clone(&has_answer);
        spawn(move || {
            for request in asked {
                let read = std::panic::AssertUnwindSafe(|| read(&mut rustyline, request));
                let _ = answer.send(std::panic::catch_unwind(read).unwrap_or(Typed::End));
                let _ = wake_up.write(1);
            }
        })?;
        Ok(Self {
            keyboard: Some(keyboard),
            requests: Some(requests),
            answers,
            has_answer,
            printer,
            is_plain,
        })
    }

    /// A descriptor that becomes readable when an answer is ready, and stays so until `clear_wake_up`.
    pub(super) fn source(&self) -> BorrowedFd<'_> {
        self.has_answer.as_fd()
    }

    pub(super) fn clear_wake_up(&self) {
        let _ = self.has_answer.read();
    }

    pub(super) fn ask(&self, request: LineRequest) {
        let _ = self.requests.as_ref().map(|requests| requests.send(request));
    }

    /// Passes waiting keys to the editor. Returns false if more can follow once it has read these.
    pub(super) fn offer(&self, waiting: &mut Vec<u8>) -> bool {
        let Some(keyboard) = self.keyboard.as_ref().filter(|_| !waiting.is_empty()) else { return true };
        if keyboard.has_unread_keys() {
            return false;
        }
        let before = waiting.len();
        let mut piece = keys::take_for_editor(waiting);
        if self.is_plain
            && let Some(last @ b'\r') = piece.last_mut()
        {
            *last = b'\n';
        }
        keyboard.press(&piece);
        waiting.is_empty() || waiting.len() == before
    }

    /// The editor's answer, if it has one. The keys that it did not need then go back to `waiting`.
    pub(super) fn answer(&self, waiting: &mut Vec<u8>) -> Option<Typed> {
        let typed = match self.answers.try_recv() {
            Err(TryRecvError::Empty) => return None,
            typed => typed.unwrap_or(Typed::End),
        };
        waiting.splice(..0, self.keyboard.as_ref()?.take_unread_keys().unwrap_or_default());
        Some(typed)
    }
}

impl Drop for Editor {
    /// Ends the editor and waits for it, but not for long, since the terminal may take no more output.
    fn drop(&mut self) {
        (self.keyboard, self.requests) = (None, None);
        let was_reading = self.answers.recv_timeout(TIME_TO_END).is_ok();
        // Without its pty, it does not get as far as this.
        if was_reading && !self.is_plain {
            screen::write(PASTE_OFF);
        }
    }
}

fn read(rustyline: &mut Rustyline, request: LineRequest) -> Typed {
    for line in request.new_history {
        let _ = rustyline.add_history_entry(line);
    }
    if let Some(helper) = rustyline.helper_mut() {
        helper.directory.clone_from(&request.directory);
    }
    let resize = SigSet::from(Signal::SIGWINCH);
    let _ = resize.thread_unblock();
    let line = rustyline.readline_with_initial(&request.prompt, (&request.draft, ""));
    let _ = resize.thread_block();
    match line {
        Ok(line) => Typed::Command(line),
        Err(ReadlineError::Interrupted) => Typed::Interrupt,
        Err(_) => Typed::End,
    }
}

/// Starts a thread with all signals blocked. They must reach the main thread, to interrupt its system calls.
fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // The parser needs as much stack here as on the main thread.
    let thread = std::thread::Builder::new().stack_size(8 << 20).spawn(|| {
        let _ = SigSet::all().thread_block();
        work();
    });
    thread.map(drop)
}

impl Printer {
    fn start(mut above: Option<impl ExternalPrinter + Send + 'static>) -> io::Result<Self> {
        let (texts, queue) = mpsc::sync_channel::<String>(MAX_UNPRINTED);
        let printer = Self { texts, left_out: Arc::default() };
        let left_out = Arc::clone(&printer.left_out);
        spawn(move || {
            while let Ok(first) = queue.recv() {
                let mut text: String =
                    [first].into_iter().chain(queue.try_iter().take(MAX_UNPRINTED)).collect();
                if let bytes @ 1.. = left_out.swap(0, Relaxed) {
                    text += &format!("[wardsh: {bytes} bytes of background output left out]\r\n");
                }
                match &mut above {
                    Some(above) => drop(above.print(text)),
                    None => screen::write(text.as_bytes()),
                }
            }
        })?;
        Ok(printer)
    }

    pub(super) fn print(&self, text: String) {
        let length = text.len();
        if self.texts.try_send(text).is_err() {
            self.left_out.fetch_add(length, Relaxed);
        }
    }
}

impl Validator for BashHelper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(match syntax::completeness(format!("{}\n", context.input()).as_bytes()) {
            Completeness::Unfinished => ValidationResult::Incomplete,
            _ => ValidationResult::Valid(None),
        })
    }
}

impl Completer for BashHelper {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        Ok(self.names.complete(&line[..cursor], &self.directory))
    }
}

impl rustyline::hint::Hinter for BashHelper {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for BashHelper {}

impl rustyline::Helper for BashHelper {}
