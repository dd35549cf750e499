//! Takes command after command through the pipeline, into one shell that lasts.

mod renewal;

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use self::renewal::Renewal;
use crate::analysis::Memory;
use crate::delivery::{Delivery, Layout};
use crate::denial::Denials;
use crate::error::{Doing, Result};
use crate::outcome::{EXIT_REFUSED, Outcome};
use crate::output::Redactor;
use crate::pipeline::Ward;
use crate::policy::Verdict;
use crate::policy::calls::Call;
use crate::policy::calls::approval::{self, Approver};
use crate::profile::Settings;
use crate::request::Request;
use crate::sandbox::{Plan, Sandbox};
use crate::supervisor::{self, Listener, Pty, Shell, interrupt};
use crate::witness::Witness;

pub(crate) enum Order {
    /// With no timeout, the profile's holds.
    Run(Request, Option<Duration>),
    Restart,
}

/// Where the orders come from, and the answers go.
pub(crate) trait Client: Listener {
    fn has_order(&mut self) -> bool;
    fn take_order(&mut self) -> Option<Order>;
    fn answer(&mut self, call: Option<&Call>, outcome: Result<Outcome>) -> Result<()>;

    /// Who is asked where `serve` was given nobody.
    fn approver<'a>(&self, call: &Call<'a>) -> Result<Option<Box<dyn Approver + 'a>>> {
        approval::configured(call, false)
    }

    /// For commands that a person works with.
    fn seat(&self) -> Option<Seat> {
        None
    }

    /// Comes once, before the first order is asked for.
    fn has_started(&mut self, _: &Sandbox, _: &Plan) -> Result<()> {
        Ok(())
    }

    /// Comes before each answer to a command.
    fn is_in(&mut self, _directory: &Path) {}
}

/// The terminal that commands get, and where its stdout and stderr go once they are redacted.
pub(crate) struct Seat {
    pub(crate) pty: Rc<Pty>,
    pub(crate) layouts: [Layout; 2],
}

/// One shell, from its first command until it ends.
struct Life<'a> {
    ward: &'a Ward,
    sandbox: &'a Sandbox<'a>,
    plan: &'a Plan,
    /// What each witness starts with, and renews before it uses it.
    first_redactor: &'a Redactor,
    delivery: Delivery,
    has_terminal: bool,
    approver: Option<&'a dyn Approver>,
    shell: Shell,
    memory: Memory,
    /// Found before the first command, and reported with it.
    restored: Denials,
    has_failed: bool,
}

/// Serves one shell until it ends or the client has no more to say. Returns its last status.
pub(crate) fn serve(
    ward: &Ward,
    delivery: Delivery,
    approver: Option<&dyn Approver>,
    client: &mut dyn Client,
) -> Result<u8> {
    let mut restored = Denials::default();
    let sandbox = Sandbox::prepare(&ward.profile, &ward.site, &mut restored)?;
    let (first_redactor, terminal) =
        (Redactor::new(&ward.profile, &ward.site)?, client.seat().map(|seat| seat.pty));
    let (started, plan) = supervisor::start_shell(&sandbox, delivery.wiring(), terminal.as_ref())?;
    let shell =
        Shell::new(started, ward.profile.settings.grace.0.unwrap_or_default()).doing("start the shell")?;
    client.has_started(&sandbox, &plan)?;
    let mut life = Life {
        ward,
        sandbox: &sandbox,
        plan: &plan,
        first_redactor: &first_redactor,
        delivery,
        has_terminal: terminal.is_some(),
        approver,
        shell,
        memory: Memory::default(),
        restored,
        has_failed: false,
    };
    while !life.shell.has_ended {
        life.turn(client)?;
    }
    Ok(life.shell.status)
}

impl Life<'_> {
    /// What background jobs do while we wait belongs to the next command's outcome.
    fn turn(&mut self, client: &mut dyn Client) -> Result<()> {
        let renewal = Renewal::new(self.ward);
        let mut witness =
            Witness::new(&self.ward.rules, self.sandbox, self.plan, self.first_redactor, self.delivery)?;
        client.seat().into_iter().for_each(|seat| witness.outlets.lay_out(seat.layouts));
        loop {
            while !client.has_order()
                && client.source().is_some()
                && !self.shell.has_ended
                && !self.has_failed
            {
                self.shell.idle(client, &mut renewal.before(&mut witness)).doing("supervise the shell")?;
            }
            let goes_on = !self.shell.has_ended && !self.has_failed && interrupt::received().is_none();
            match goes_on.then(|| client.take_order()).flatten() {
                Some(Order::Run(request, timeout)) => match self.run(&request, timeout, witness, client)? {
                    Some(unused) => witness = unused,
                    None => return Ok(()),
                },
                Some(Order::Restart) => {
                    let outcome = Outcome {
                        exit_code: Some(0),
                        signal: None,
                        shell_ended: true,
                        ..self.close(witness)?
                    };
                    return client.answer(None, Ok(outcome));
                }
                None => return self.close(witness).map(drop),
            }
        }
    }

    fn close(&mut self, witness: Witness) -> Result<Outcome> {
        let renewal = Renewal::new(self.ward);
        let mut witness: Witness = witness;
        let (settings, mut outcome) =
            (&self.ward.profile.settings, Outcome::not_run(Verdict::of(Vec::new())));
        let patience =
            if self.is_script() { settings.timeout.0 } else { Some(settings.grace.0.unwrap_or_default()) };
        let ended = self.shell.close(patience, &mut renewal.before(&mut witness));
        witness.conclude(ended, || "(background jobs)".into(), &mut outcome)?;
        self.shell.status = outcome.exit_status();
        Ok(outcome)
    }

    /// A script ends where bash would end it. A program is told, and decides for itself.
    fn is_script(&self) -> bool {
        self.delivery == Delivery::Streamed && !self.has_terminal
    }

    fn usual_timeout(&self) -> Option<Duration> {
        let Settings { timeout, prompt, .. } = &self.ward.profile.settings;
        if self.has_terminal { prompt.command_timeout.0 } else { timeout.0 }
    }

    /// Gives the witness back if the command did not run.
    fn run<'w>(
        &mut self,
        request: &Request,
        timeout: Option<Duration>,
        witness: Witness<'w>,
        client: &mut dyn Client,
    ) -> Result<Option<Witness<'w>>> {
        let (ward, mut witness) = (self.ward, Some(witness));
        let screen = match ward.screen() {
            Ok(screen) => screen,
            Err(error) => return client.answer(None, Err(error)).map(|()| witness),
        };
        let call = ward.call(request, &screen);
        let configured = client.approver(&call)?;
        let timeout = timeout.or(self.usual_timeout());
        self.memory.move_to(self.shell.directory.as_deref());
        let directory = self.shell.directory.as_deref().unwrap_or(&ward.site.directory);
        let approver = (self.approver.or(configured.as_deref())).map(|approver| approval::InDirectory {
            approver,
            directory: call.masked(&directory.to_string_lossy()),
        });
        let outcome = ward.oversee(
            &call,
            approver.as_ref().map(|approver| approver as &dyn Approver),
            &mut self.memory,
            |clearance, outcome| {
                let for_output = ward.output_redactor(&call)?;
                let Some(witness) = witness.take_if(|witness| witness.admits(clearance, outcome)) else {
                    return Ok(());
                };
                let mut witness: Witness = witness;
                witness.renew(for_output.as_ref().unwrap_or(&screen));
                self.shell.directory.iter().for_each(|directory| witness.move_to(directory));
                outcome.denials = std::mem::take(&mut self.restored.0);
                let ended = self.shell.run(&clearance.approved, timeout, client, &mut witness);
                self.shell.has_ended |= ended.is_err();
                outcome.shell_ended = self.shell.has_ended;
                // A protected path may be left as the command made it.
                witness
                    .conclude(ended, || call.masked_command(), outcome)
                    .inspect_err(|_| self.shell.has_ended = true)
            },
        );
        if witness.is_none() && self.shell.was_cut_short {
            self.memory.note_cut_short(&ward.site);
        }
        self.shell.status = outcome.as_ref().map_or(EXIT_REFUSED, Outcome::exit_status);
        let is_fatal = if witness.is_some() { self.shell.exits_on_error } else { self.shell.was_cut_short };
        self.has_failed = self.is_script() && is_fatal;
        let outcome = match outcome {
            Err(error) if self.shell.has_ended && self.delivery != Delivery::Captured => return Err(error),
            Err(error) if self.shell.has_ended => {
                Ok(Outcome { shell_ended: true, ..Outcome::not_run(Verdict::failed(&error)) })
            }
            outcome => outcome,
        };
        self.shell.directory.iter().for_each(|directory| client.is_in(directory));
        client.answer(Some(&call), outcome).map(|()| witness)
    }
}
