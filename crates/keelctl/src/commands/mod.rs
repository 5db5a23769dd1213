//! One module for each group of commands.

mod access;
mod change;
mod inspect;
mod sandbox;

use crate::cli::{Cli, Command, SandboxCommand};
use crate::context::Context;
use crate::error::{Error, Exit};
use crate::view::Output;

pub async fn run(cli: &Cli, output: &Output) -> Result<Exit, Error> {
    let global = &cli.global;
    if global.time_scale.is_some() && !global.sandbox && !matches!(cli.command, Command::Sandbox(_))
    {
        return Err(Error::new("--time-scale is for the sandbox; add --sandbox, or leave it out"));
    }
    let context = match &cli.command {
        Command::Validate(_) | Command::Token(_) | Command::Sandbox(_) => {
            Context::unconnected(global, output)
        }
        _ => Context::connect(global, output).await?,
    };
    let done = |result: Result<(), Error>| result.map(|()| Exit::Done);
    let result = match &cli.command {
        Command::Plan(args) => change::plan(&context, args).await,
        Command::Apply(args) => done(change::apply(&context, args).await),
        Command::Destroy(args) => done(change::destroy(&context, args).await),
        Command::Status(args) => done(inspect::status(&context, args).await),
        Command::Validate(files) => done(inspect::validate(&context, files)),
        Command::Render(args) => done(inspect::render(&context, args).await),
        Command::Kubeconfig(args) => done(access::kubeconfig(&context, args).await),
        Command::Token(which) => done(access::token(&context, which).await),
        Command::Sandbox(SandboxCommand::Serve { listen }) => {
            done(sandbox::serve(&context, *listen).await)
        }
    };
    let closed = context.close().await;
    result.and_then(|exit| closed.map(|()| exit))
}
