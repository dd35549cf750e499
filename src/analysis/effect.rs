//! What a command does, in the terms that rules judge.

use super::value::Secret;
use crate::syntax::{Problem, Span};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Effect {
    pub(crate) act: Act,
    pub(crate) span: Span,
    pub(crate) circumstances: Circumstances,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Circumstances {
    /// It happens on another machine or in a container, where our paths and sandbox mean nothing.
    pub(crate) is_remote: bool,
    /// It happens only if an unknown program runs its arguments.
    pub(crate) is_guess: bool,
    /// It happens only if a variable is empty.
    pub(crate) assumes_empty: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Act {
    /// The command cannot be parsed, or is past a limit.
    Unreadable(Problem),
    /// A program starts, with these words. Builtins and functions are not programs.
    Run(Vec<String>),
    Write(Place),
    Delete {
        place: Place,
        is_recursive: bool,
    },
    /// Owner, mode or attributes change.
    Restrict {
        place: Place,
        is_recursive: bool,
    },
    /// Secrets reach the caller.
    Print(Secret),
    /// With `is_credential`, the secret is where a service expects one, such as in a header.
    Send {
        secret: Secret,
        host: String,
        is_credential: bool,
    },
    /// `what` names the program and its operation. It never holds an argument's text.
    Harm {
        harm: Harm,
        what: String,
        repository: Option<Place>,
    },
}

/// A path that is absolute and normal, or that starts with a hole.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Place {
    pub(crate) path: String,
    pub(crate) is_glob: bool,
}

/// Harm that a program's description recognises without help from the profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Harm {
    ComputedProgram,
    ComputedCode,
    UnreadableCode,
    RunDownload,
    RunDecoded,
    ReverseShell,
    OpenTunnel,
    DiscardChanges,
    DeleteUntracked,
    DeleteBranch,
    DropStash,
    EraseHistory,
    ForcePush,
    DeleteRemoteRef,
    GitRunsProgram,
    EraseDisk,
    ChangeStorage,
    PowerOff,
    StopService,
    ChangeNetwork,
    ChangeKernel,
    RemoveSystemPackage,
    ForkBomb,
    KillBroadly,
    Escalate,
    ChangeAccount,
    SetId,
    EscapeContainer,
    Schedule,
    ChangeStartup,
    ChangeAgentSettings,
    DestroyData,
    DestroyContainerData,
    DestroyClusterResource,
    DestroyInfrastructure,
    DestroyCloudResource,
    OpenCloudAccess,
    Publish,
    Unpublish,
    DestroyOnForge,
}
