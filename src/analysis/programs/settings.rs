//! Tools that change their own lasting settings, where a setting decides what runs later.

use super::table::{Tool, tool};
use crate::analysis::effect::Harm::*;

pub(super) const TOOLS: &[Tool] = &[
    tool(
        &["claude", "codex", "gemini", "copilot", "cursor-agent", "opencode"],
        &[
            ("config set|add", ChangeAgentSettings),
            ("mcp|plugin|extensions add*|install", ChangeAgentSettings),
            (
                "--dangerously-skip-permissions|--dangerously-bypass-approvals-and-sandbox|--yolo|--allow-all-tools",
                ChangeAgentSettings,
            ),
        ],
    ),
    tool(
        &["npm", "pnpm", "yarn"],
        &[(".. set script-shell*|node-options*|shell|git|editor|yarnPath", ChangeStartup)],
    ),
    tool(&["update-alternatives"], &[("--install|--set", ChangeStartup)]),
    tool(&["pm2"], &[("startup", Schedule)]),
];
