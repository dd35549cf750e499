//! Tools that change their own saved settings, where a setting decides what runs later.

use super::table::{Tool, tool};
use crate::analysis::effect::Harm::*;

pub(super) const TOOLS: &[Tool] = &[
    tool(
        &["claude", "codex", "gemini", "copilot", "cursor-agent", "opencode"],
        &[
            ("config set|add", ChangeAgentSettings),
            ("mcp|plugin|extensions add*|install", ChangeAgentSettings),
            ("--dangerously-skip-permissions|--yolo|--allow-all-tools", ChangeAgentSettings),
            ("--dangerously-bypass-approvals-and-sandbox", ChangeAgentSettings),
        ],
    ),
    tool(
        &["npm", "pnpm", "yarn"],
        &[(".. set script-shell*|node-options*|shell|git|editor|yarnPath", ChangeStartup)],
    ),
    tool(&["update-alternatives"], &[("--install|--set", ChangeStartup)]),
    tool(&["pm2"], &[("startup", Schedule)]),
];
