//! What a command works with: a session, and the sandbox if that stands in for AWS.

use std::net::SocketAddr;
use std::path::PathBuf;

use keelctl_aws::Connection;
use keelctl_kind::state_folder;
use keelctl_sandbox::{ACCESS_KEY_ID, DEFAULT_TIME_SCALE, SECRET_ACCESS_KEY, Sandbox};
use keelctl_stack::Regions;

use super::args::{Cli, Command, Global};
use super::stack_args::StackCommand;
use super::view::Output;
use crate::{Error, Manifests, Session, Settings};

const SANDBOX_REGION: &str = "us-west-2";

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
        };
        if !global.sandbox {
            return Ok(Self { global, output, session: Session::new(settings), sandbox: None });
        }
        // A command that calls nothing can run beside one that holds the sandbox's folder.
        let sandbox = match cli.command {
            Command::Validate(_)
            | Command::Schema
            | Command::Token(_)
            | Command::Sandbox(_)
            | Command::Completions { .. }
            | Command::Man { .. } => None,
            _ => Some(
                start_sandbox(
                    global,
                    ([127, 0, 0, 1], 0).into(),
                    Some(state_folder()?.join("sandbox")),
                    false,
                )
                .await?,
            ),
        };
        let region = global.region.clone().unwrap_or_else(|| SANDBOX_REGION.to_owned());
        let endpoint = sandbox.as_ref().map(Sandbox::endpoint).unwrap_or_default();
        let connection = Connection::isolated(region, &endpoint, ACCESS_KEY_ID, SECRET_ACCESS_KEY);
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
        sandbox
            .shutdown()
            .await
            .map_err(|error| Error::new(format!("cannot save the sandbox: {error}")))
    }
}

pub async fn start_sandbox(
    global: &Global,
    listen: SocketAddr,
    state_dir: Option<PathBuf>,
    kubernetes: bool,
) -> Result<Sandbox, Error> {
    let time_scale = global.time_scale.unwrap_or(DEFAULT_TIME_SCALE);
    let options = keelctl_sandbox::Options { listen, time_scale, state_dir, kubernetes };
    Sandbox::start(options).await.map_err(|error| Error::new(error.to_string()))
}
