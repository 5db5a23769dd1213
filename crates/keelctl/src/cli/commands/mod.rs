//! One module for each group of commands.

mod access;
mod change;
pub mod controller;
mod drain;
mod export;
mod init;
mod inspect;
mod manual;
mod rollout;
mod scale;
mod stack;
mod stack_export;

use super::args::{Cli, Command, Format, SandboxCommand};
use super::context::Context;
use super::exit::{Exit, done};
use super::sandbox;
use super::view::Output;
use crate::{Error, Manifests};

pub async fn run(cli: &Cli, output: &Output) -> Result<Exit, Error> {
    let global = &cli.global;
    if global.time_scale.is_some() && !global.sandbox && !matches!(cli.command, Command::Sandbox(_))
    {
        return Err(Error::new("--time-scale is for the sandbox; add --sandbox, or leave it out"));
    }
    let only_plans = matches!(&cli.command, Command::Plan(_) | Command::Show { .. })
        || matches!(&cli.command, Command::Destroy(args) if args.dry_run);
    if global.output == Format::Markdown && !only_plans {
        return Err(Error::new("-o markdown is for `plan`, `show` and `destroy --dry-run`"));
    }
    let context = Context::open(cli, output).await?;
    let result = match &cli.command {
        Command::Init(args) => done(init::init(global, output, args)),
        Command::Plan(args) => change::plan(&context, args).await,
        Command::Apply(args) => done(change::apply(&context, args).await),
        Command::Destroy(args) => done(change::destroy(&context, args).await),
        Command::Scale(args) => done(scale::scale(&context, args).await),
        Command::Drain(args) => done(drain::drain(&context, args).await),
        Command::Show { plan } => done(change::show(&context, plan)),
        Command::Status(args) => inspect::status(&context, args).await,
        Command::Validate(files) => done(inspect::validate(&context, files)),
        Command::Render(args) => done(inspect::render(&context, args).await),
        Command::Export(args) => done(export::export(&context, &args.cluster).await),
        Command::Kubeconfig(args) => done(access::kubeconfig(&context, args).await),
        Command::Token(which) => done(access::token(&context, which).await),
        Command::Schema => {
            output.document(&format!("{:#}\n", Manifests::schema()));
            Ok(Exit::Done)
        }
        Command::Controller(args) => controller::run(&context, args).await,
        Command::Completions { shell } => done(manual::completions(output, *shell)),
        Command::Man { out_dir } => done(manual::man_pages(output, out_dir)),
        Command::Stack(command) => stack::run(&context, command).await,
        Command::Sandbox(SandboxCommand::Serve { listen, kubernetes }) => {
            done(sandbox::serve(global, output, *listen, *kubernetes).await)
        }
    };
    let closed = context.close().await;
    result.and_then(|exit| closed.map(|()| exit))
}
