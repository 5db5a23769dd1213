//! What a command works with: the way to the cloud, and the sandbox if it stands in.

use std::path::PathBuf;

use etcetera::BaseStrategy;
use keelctl_aws::{Connection, Settings};
use keelctl_sandbox::{ACCESS_KEY_ID, DEFAULT_TIME_SCALE, SECRET_ACCESS_KEY, Sandbox};
use keelctl_stack::Regions;

use crate::cli::Global;
use crate::error::Error;
use crate::manifests::Manifests;
use crate::view::Output;

const SANDBOX_REGION: &str = "us-west-2";

pub struct Context<'a> {
    pub global: &'a Global,
    pub output: &'a Output,
    pub regions: Regions,
    sandbox: Option<Sandbox>,
}

impl<'a> Context<'a> {
    /// For a command that calls the cloud.
    pub async fn connect(global: &'a Global, output: &'a Output) -> Result<Self, Error> {
        let sandbox = match global.sandbox {
            true => Some(
                start_sandbox(global, ([127, 0, 0, 1], 0).into(), Some(sandbox_folder()?)).await?,
            ),
            false => None,
        };
        let endpoint = sandbox.as_ref().map(Sandbox::endpoint).unwrap_or_default();
        Ok(Self { global, output, regions: Regions::new(connection(global, &endpoint)), sandbox })
    }

    /// For a command that calls nothing, and so can run beside one that holds the sandbox.
    pub fn unconnected(global: &'a Global, output: &'a Output) -> Self {
        Self { global, output, regions: Regions::new(connection(global, "")), sandbox: None }
    }

    pub fn load(&self, paths: &[PathBuf]) -> Result<Manifests, Error> {
        Manifests::load(paths, self.global, self.output)
    }

    pub async fn default_region(&self) -> Result<String, Error> {
        Ok(self.regions.connection().default_region().await?)
    }

    pub async fn close(self) -> Result<(), Error> {
        let Some(sandbox) = self.sandbox else { return Ok(()) };
        sandbox
            .shutdown()
            .await
            .map_err(|error| Error::new(format!("cannot save the sandbox: {error}")))
    }
}

fn connection(global: &Global, sandbox_endpoint: &str) -> Connection {
    let region = global.region.clone();
    if global.sandbox {
        let region = region.unwrap_or_else(|| SANDBOX_REGION.to_owned());
        return Connection::isolated(region, sandbox_endpoint, ACCESS_KEY_ID, SECRET_ACCESS_KEY);
    }
    Connection::new(Settings { profile: global.profile.clone(), region })
}

pub async fn start_sandbox(
    global: &Global,
    listen: std::net::SocketAddr,
    state_dir: Option<PathBuf>,
) -> Result<Sandbox, Error> {
    let time_scale = global.time_scale.unwrap_or(DEFAULT_TIME_SCALE);
    let options = keelctl_sandbox::Options { listen, time_scale, state_dir };
    Sandbox::start(options).await.map_err(|error| Error::new(error.to_string()))
}

fn sandbox_folder() -> Result<PathBuf, Error> {
    let folders = etcetera::base_strategy::Xdg::new()
        .map_err(|_| Error::new("no home folder to keep the sandbox in"))?;
    Ok(folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("keelctl/sandbox"))
}
