//! `wardsh mcp`: a Model Context Protocol server that leaves each call to a wardsh of its own.

mod elicitation;
mod job;
mod launch;
mod server;
mod shells;
mod tools;
mod worker;

use std::sync::Arc;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;

use super::options::Options;
use crate::error::{Doing, Result};
use launch::{Launcher, Role};
use server::Server;

#[derive(clap::Args)]
#[command(disable_help_subcommand = true)]
pub(super) struct Arguments {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    switches: Switches,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(clap::Args, Clone, Copy)]
struct Switches {
    /// Let the model take back what its own commands changed
    #[arg(long)]
    allow_undo: bool,
    /// Never ask the client for approval
    #[arg(long)]
    no_elicitation: bool,
}

pub(super) fn main(Arguments { options, switches, role }: Arguments) -> Result<u8> {
    if let Some(role) = role {
        return role.play();
    }
    let server = Arc::new(Server::new(Launcher::new(options)?, switches));
    // One thread: a worker's life is tied to the thread that started it.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().doing("start serving")?;
    let served = runtime.block_on(serve(Arc::clone(&server)));
    runtime.block_on(server.stop());
    // A read of stdin cannot be interrupted, so it is not waited for.
    runtime.shutdown_background();
    served.map(|()| 0)
}

async fn serve(server: Arc<Server>) -> Result<()> {
    match server.serve((tokio::io::stdin(), tokio::io::stdout())).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        started => started.doing("agree on MCP with the client")?.waiting().await.map(drop).doing("serve"),
    }
}
