//! Takes turns between the line editor and the commands that it reads.

use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::completion::Names;
use super::console::{Console, explain};
use super::editor::{Editor, Question, Typed};
use super::history::History;
use super::keys::TypeAhead;
use super::terminal::{Lent, Mode};
use super::{help, screen};
use crate::error::{Doing, Result};
use crate::frontends::options::Origin;
use crate::outcome::Outcome;
use crate::persistent::{Client, Order, Seat};
use crate::pipeline::Ward;
use crate::policy::calls::Call;
use crate::policy::calls::approval::{self, Approver};
use crate::printable::printable;
use crate::request::Request;
use crate::sandbox::{Plan, Sandbox};
use crate::supervisor::Listener;

const UNTIL_EDITOR_HAS_READ: Duration = Duration::from_micros(500);
/// A longer directory is shown by its end.
const LONGEST_SHOWN: usize = 60;

pub(super) struct Session<'a> {
    ward: &'a Ward,
    origin: &'a Origin,
    asks_user: bool,
    /// Made once the shell runs. Before the console, which must restore the terminal last.
    desk: Option<Desk>,
    console: Console,
    state: State,
    directory: PathBuf,
    prompt: String,
    draft: String,
}

struct Desk {
    editor: Editor,
    history: History,
    help: String,
}

enum State {
    /// The editor is yet to be asked.
    Ready,
    Editing {
        last_key: Instant,
    },
    Entered(String),
    Running(String),
    Leaving,
}

impl<'a> Session<'a> {
    pub(super) fn new(ward: &'a Ward, origin: &'a Origin, asks_user: bool) -> Result<Self> {
        let directory = ward.site.directory.clone();
        Ok(Self {
            ward,
            origin,
            asks_user,
            desk: None,
            console: Console::open(true)?,
            state: State::Ready,
            prompt: prompt(&shortened(&directory, &ward.site.home)),
            directory,
            draft: String::new(),
        })
    }

    fn start_editing(&mut self) {
        let Some(Desk { editor, history, .. }) = &mut self.desk else { return };
        self.console.terminal.switch_to(if editor.is_plain { Mode::Original } else { Mode::Editing });
        self.console.screen.borrow_mut().lend_to(editor.printer.clone());
        editor.ask(Question {
            prompt: self.prompt.clone(),
            draft: std::mem::take(&mut self.draft),
            directory: self.directory.clone(),
            new_history: history.take_new(),
        });
        self.state = State::Editing { last_key: Instant::now() };
        self.serve_editor();
    }

    fn serve_editor(&mut self) {
        let (Some(desk), State::Editing { last_key }) = (&self.desk, &self.state) else { return };
        let idle_timeout = self.ward.profile.settings.prompt.idle_timeout;
        let left = idle_timeout.0.map(|timeout| timeout.saturating_sub(last_key.elapsed()));
        if let Some(typed) = desk.editor.answer(&mut self.console.waiting) {
            self.console.screen.borrow_mut().take_back();
            self.state = match typed {
                Typed::Command(text) => self.enter(text),
                Typed::Interrupt => State::Ready,
                Typed::End => State::Leaving,
            };
        } else if left == Some(Duration::ZERO) {
            self.leave();
            screen::write(
                format!("wardsh: nothing was typed for {idle_timeout}, so the shell ends\n").as_bytes(),
            );
        } else if !desk.editor.offer(&mut self.console.waiting) {
            self.console.wake_in(UNTIL_EDITOR_HAS_READ);
        } else if let Some(left) = left {
            self.console.wake_in(left);
        }
    }

    /// Answers by itself what runs nothing.
    fn enter(&mut self, text: String) -> State {
        let Some(Desk { history, help, .. }) = &self.desk else { return State::Leaving };
        match text.trim_ascii() {
            "help" => screen::write(help.as_bytes()),
            "history" => {
                let numbered =
                    (1..).zip(&history.commands).map(|(number, line)| format!("{number:5}  {line}\n"));
                screen::write(numbered.collect::<String>().as_bytes());
            }
            lines if lines.lines().all(|line| matches!(line.trim_ascii().as_bytes(), [] | [b'#', ..])) => {}
            _ => return State::Entered(text),
        }
        State::Ready
    }

    fn leave(&mut self) {
        (self.desk, self.state) = (None, State::Leaving);
        self.console.screen.borrow_mut().take_back();
    }
}

impl Listener for Session<'_> {
    fn source(&self) -> Option<BorrowedFd<'_>> {
        self.console.source()
    }

    fn receive(&mut self) {
        if let (true, State::Editing { last_key }) = (self.console.receive(), &mut self.state) {
            *last_key = Instant::now();
        }
        self.desk.iter().for_each(|desk| desk.editor.silence());
        self.serve_editor();
    }

    fn takes_back(&mut self) -> bool {
        self.console.has_hung_up
    }

    fn has_begun(&mut self) {
        self.console.hand_keys_to_command();
    }
}

impl Client for Session<'_> {
    fn has_order(&mut self) -> bool {
        while matches!(self.state, State::Ready) {
            self.start_editing();
        }
        matches!(self.state, State::Entered(_) | State::Leaving)
    }

    fn take_order(&mut self) -> Option<Order> {
        let State::Entered(text) = std::mem::replace(&mut self.state, State::Leaving) else {
            self.leave();
            return None;
        };
        self.console.prepare_for_command();
        let request = self.origin.of(Request::new(text.clone()));
        self.state = State::Running(text);
        Some(Order::Run(request, None))
    }

    fn answer(&mut self, call: Option<&Call>, outcome: Result<Outcome>) -> Result<()> {
        match self.console.take_keys_back() {
            TypeAhead::Keys(keys) => drop(self.console.waiting.splice(..0, keys)),
            // Keys for which the pty had no room would enter the draft.
            TypeAhead::Draft(text) => (self.draft, self.console.waiting) = (text, Vec::new()),
        }
        self.console.screen.borrow_mut().start_line();
        let State::Running(text) = std::mem::replace(&mut self.state, State::Ready) else { return Ok(()) };
        // Nobody is kept here by a rate limit, or by a log that cannot be written.
        if text.trim_ascii() == "exit" {
            self.state = State::Leaving;
        } else if let Some(desk) = &mut self.desk {
            desk.history.add(&text, call.is_some_and(|call| call.masked_command() == text));
        }
        if let Some(call) = call {
            self.prompt = prompt(&call.masked(&shortened(&self.directory, &self.ward.site.home)));
        }
        match (call, outcome) {
            (Some(call), Ok(outcome)) => explain(call, outcome),
            (_, outcome) => outcome.err().iter().for_each(crate::frontends::report),
        }
        Ok(())
    }

    fn approver<'a>(&self, call: &Call<'a>) -> Result<Option<Box<dyn Approver + 'a>>> {
        let configured = if self.asks_user { approval::configured(call, true)? } else { None };
        Ok(configured.map(|approver| Box::new(Lent(Rc::clone(&self.console.terminal), approver)) as _))
    }

    fn seat(&self) -> Option<Seat> {
        Some(self.console.seat())
    }

    fn has_started(&mut self, sandbox: &Sandbox, plan: &Plan) -> Result<()> {
        let most = self.ward.profile.settings.prompt.history;
        let editor = Editor::start(&self.console.terminal, Names::new(sandbox), most)
            .doing("start the line editor")?;
        self.console.also_wake_for(editor.source()).doing("start the line editor")?;
        let help = help::text(self.ward, plan.mode.tier, self.asks_user);
        self.desk = Some(Desk { editor, history: History::load(&sandbox.store.records, most), help });
        screen::write(b"wardsh: commands are judged and confined. `help` says what is allowed.\n");
        Ok(())
    }

    fn is_in(&mut self, directory: &Path) {
        self.directory = directory.into();
    }
}

fn shortened(directory: &Path, home: &Path) -> String {
    let path = directory.strip_prefix(home).map_or(directory.into(), |rest| Path::new("~").join(rest));
    path.components().as_path().to_string_lossy().into_owned()
}

fn prompt(directory: &str) -> String {
    let shown = printable(directory);
    match shown.char_indices().nth_back(LONGEST_SHOWN) {
        Some((start, _)) => format!("wardsh:...{}$ ", &shown[start..]),
        None => format!("wardsh:{shown}$ "),
    }
}
