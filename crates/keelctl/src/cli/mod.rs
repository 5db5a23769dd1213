//! The command line: arguments, prompts and rendering.

mod args;
mod commands;
mod context;
mod controller_args;
mod environments;
mod exit;
mod group_args;
mod init_args;
mod operator;
mod permissions;
#[cfg_attr(not(feature = "sandbox"), path = "no_sandbox.rs")]
mod sandbox;
mod source_args;
mod stack_args;
mod stop;
mod upgrade_consent;
mod view;

use std::io::Write;

use clap::Parser;
use clap::error::ContextKind;
use tracing_subscriber::EnvFilter;

use self::args::{Cli, Command};
use self::exit::Exit;
use self::view::Output;
use crate::Error;

/// Runs the process's arguments as a command, and gives its exit code.
pub fn run_command_line() -> i32 {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => {
            print_usage(&usage);
            // clap's own code for a usage error is 2, which here means "changes pending".
            return if usage.use_stderr() { Exit::Error } else { Exit::Done } as i32;
        }
    };
    match &cli.command {
        Command::Controller(args) => commands::controller::start_logging(args, cli.global.verbose),
        _ => start_logging(cli.global.verbose),
    }

    let output = Output::new(cli.global.output);
    let result = tokio::runtime::Runtime::new()
        .map_err(|error| Error::new(format!("cannot start: {error}")))
        .and_then(|runtime| {
            let result = runtime.block_on(Box::pin(commands::run(&cli, &output)));
            // An interrupted prompt is still reading stdin, and must not hold up the exit.
            runtime.shutdown_background();
            result
        });
    output.finish(result) as i32
}

fn start_logging(is_verbose: bool) {
    // The SDK's own logs hold requests and credentials, so only ours can be turned on.
    let filter = EnvFilter::new(if is_verbose { "off,keelctl=debug" } else { "off,keelctl=warn" });
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(std::io::stderr)
        // It reports a closed stderr on stderr, and panics.
        .log_internal_errors(false)
        .init();
}

/// clap quotes the argument that it cannot place, which may be a parameter with a secret value.
fn print_usage(usage: &clap::Error) {
    let stray = usage.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let _ = match stray.split_once('=').filter(|_| !stray.starts_with('-')) {
        Some((key, _)) => write!(
            std::io::stderr(),
            "{}",
            usage.render().to_string().replace(&stray, &format!("{key}=…"))
        ),
        None => usage.print(),
    };
}
