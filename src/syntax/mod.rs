//! Bash text to our own small tree.

/// The longest command that is read.
pub(crate) const MAX_COMMAND_BYTES: usize = 1 << 20;

/// A parsed command.
pub(crate) struct Script {
    pub(crate) length: usize,
}

/// Never fails: text that cannot be read becomes an opaque part of the tree.
pub(crate) fn parse(text: &[u8]) -> Script {
    Script { length: text.len() }
}
