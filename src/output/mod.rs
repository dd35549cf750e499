//! Streaming redaction of what a command prints.
