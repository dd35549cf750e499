//! Takes command after command through the pipeline, into one shell that lasts.

use std::time::Duration;

use crate::analysis::Memory;
use crate::delivery::Delivery;
use crate::denial::Denials;
use crate::error::{Doing, Result};
use crate::outcome::{EXIT_REFUSED, Outcome};
use crate::output::Redactor;
use crate::pipeline::Ward;
use crate::policy::Verdict;
use crate::policy::calls::Call;
use crate::policy::calls::approval::{self, Approver};
use crate::request::Request;
use crate::sandbox::{Plan, Sandbox};
use crate::supervisor::{self, Listener, Shell, interrupt};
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
}

/// One shell, from its first command until it ends.
struct Life<'a> {
    ward: &'a Ward,
    sandbox: &'a Sandbox<'a>,
    plan: &'a Plan,
    delivery: Delivery,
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
    let (started, plan) = supervisor::start_shell(&sandbox, delivery.wiring())?;
    let shell =
        Shell::new(started, ward.profile.settings.grace.0.unwrap_or_default()).doing("start the shell")?;
    let mut life = Life {
        ward,
        sandbox: &sandbox,
        plan: &plan,
        delivery,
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
        let redactor = Redactor::new(&self.ward.profile, &self.ward.site)?;
        let mut witness = Witness::new(&self.ward.rules, self.sandbox, self.plan, &redactor, self.delivery)?;
        loop {
            while !client.has_order()
                && client.source().is_some()
                && !self.shell.has_ended
                && !self.has_failed
            {
                self.shell.idle(client, &mut witness).doing("supervise the shell")?;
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

    fn close(&mut self, mut witness: Witness) -> Result<Outcome> {
        let (settings, mut outcome) =
            (&self.ward.profile.settings, Outcome::not_run(Verdict::of(Vec::new())));
        let patience =
            if self.is_script() { settings.timeout.0 } else { Some(settings.grace.0.unwrap_or_default()) };
        let ended = self.shell.close(patience, &mut witness);
        witness.conclude(ended, || "(background jobs)".into(), &mut outcome)?;
        self.shell.status = outcome.exit_status();
        Ok(outcome)
    }

    /// A script ends where bash would end it. A program is told, and decides for itself.
    fn is_script(&self) -> bool {
        self.delivery == Delivery::Streamed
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
        let screen = ward.screen()?;
        let call = ward.call(request, &screen);
        let configured = client.approver(&call)?;
        self.memory.move_to(self.shell.directory.as_deref());
        let outcome = ward.oversee(
            &call,
            self.approver.or(configured.as_deref()),
            &mut self.memory,
            |clearance, outcome| {
                let Some(mut witness) = witness.take_if(|witness| witness.admits(clearance, outcome)) else {
                    return Ok(());
                };
                outcome.denials = std::mem::take(&mut self.restored.0);
                let timeout = timeout.or(ward.profile.settings.timeout.0);
                let ended = self.shell.run(&clearance.approved, timeout, client, &mut witness);
                self.shell.has_ended |= ended.is_err();
                outcome.shell_ended = self.shell.has_ended;
                witness.conclude(ended, || call.masked_command(), outcome)
            },
        );
        self.shell.status = outcome.as_ref().map_or(EXIT_REFUSED, Outcome::exit_status);
        let is_fatal = if witness.is_some() { self.shell.exits_on_error } else { self.shell.was_cut_short };
        self.has_failed = self.is_script() && is_fatal;
        client.answer(Some(&call), outcome).map(|()| witness)
    }
}
