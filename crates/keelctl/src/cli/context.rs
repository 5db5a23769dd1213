//! What a command works with: a session, and the sandbox if that stands in for AWS.

use std::path::PathBuf;

use keelctl_stack::Regions;

use super::args::{Cli, Command, Global};
use super::sandbox::{self, Sandbox};
use super::stack_args::StackCommand;
use super::view::Output;
use crate::{Error, Manifests, Session, Settings};

pub struct Context<'a> {
    pub global: &'a Global,
    pub output: &'a Output,
    pub session: Session,
    sandbox: Option<Sandbox>,
}

impl<'a> Context<'a> {
    pub async fn open(cli: &'a Cli, output: &'a Output) -> Result<Self, Error> {
        let global = &cli.global;
        let deploy = match &cli.command {
            Command::Stack(StackCommand::Deploy(args)) => Some(args),
            _ => None,
        };
        let settings = Settings {
            region: global.region.clone(),
            profile: global.profile.clone(),
            cloudformation_role: global.cfn_role_arn.clone(),
            template_bucket: global.template_bucket.clone(),
            template_prefix: deploy.and_then(|args| args.s3_prefix.clone()),
            endpoint_url: deploy.and_then(|args| args.endpoint_url.clone()),
            source_root: global.source_root.clone(),
            state_dir: global.state_dir.clone(),
            is_sandbox: global.sandbox,
            ..Settings::default()
        };
        if !global.sandbox {
            return Ok(Self { global, output, session: Session::new(settings), sandbox: None });
        }
        let (connection, sandbox) = sandbox::connect(cli).await?;
        let session = Session { settings, regions: Regions::new(connection) };
        Ok(Self { global, output, session, sandbox })
    }

    /// Reads the files, and shows their warnings.
    pub fn load(&self, paths: &[PathBuf]) -> Result<Manifests, Error> {
        Manifests::load(paths, &self.session.settings)
            .inspect(|manifests| self.output.warnings(manifests.warnings()))
    }

    pub async fn close(self) -> Result<(), Error> {
        let Some(sandbox) = self.sandbox else { return Ok(()) };
        sandbox::save(sandbox).await
    }
}
