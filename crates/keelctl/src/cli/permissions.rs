//! The flags that every command which writes has.

use std::time::Duration;

use clap::Args;

/// What a run that writes may do unasked, and for how long.
#[derive(Debug, Args)]
pub struct Permissions {
    /// Do not ask for confirmation; does not cover what --allow-destroy does
    #[arg(short, long)]
    pub yes: bool,
    /// Allow removing or replacing a thing that may hold data or identity; globs allowed
    #[arg(long, value_name = "ADDRESS")]
    pub allow_destroy: Vec<String>,
    /// Go on, and exit with 0, when a check cannot be made, as of nodes behind an unreachable API
    #[arg(long)]
    pub allow_unverified: bool,
    /// How long to wait in all; the cloud carries on afterwards
    #[arg(long, default_value = "90m", value_parser = humantime::parse_duration, value_name = "DURATION")]
    pub timeout: Duration,
}
