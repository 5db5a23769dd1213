//! The `keelctl` command line.

mod cli;
mod commands;
mod context;
mod converge;
mod engines;
mod error;
mod manifests;
mod prompt;
mod stop;
mod view;

use clap::Parser;
use tracing_subscriber::EnvFilter;

use crate::cli::Cli;
use crate::error::{Error, Exit};
use crate::view::Output;

fn main() {
    let cli = Cli::try_parse().unwrap_or_else(|usage| {
        let _ = usage.print();
        // clap's own code for a usage error is 2, which here means "changes pending".
        std::process::exit(if usage.use_stderr() { Exit::Error } else { Exit::Done } as i32)
    });
    // The SDK's own logs hold requests and credentials, so only ours can be turned on.
    let filter = EnvFilter::new(if cli.global.verbose { "off,keelctl=debug" } else { "off" });
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(std::io::stderr)
        .init();

    let output = Output::new(cli.global.output);
    let exit = match tokio::runtime::Runtime::new() {
        Ok(runtime) => {
            let result = runtime.block_on(commands::run(&cli, &output));
            // An interrupted prompt is still reading stdin, and must not hold up the exit.
            runtime.shutdown_background();
            output.finish(result)
        }
        Err(error) => output.finish(Err(Error::new(format!("cannot start: {error}")))),
    };
    std::process::exit(exit as i32)
}
