//! `--sandbox` and `sandbox serve`. A build without the `sandbox` feature has `no_sandbox.rs` instead.

use std::net::SocketAddr;
use std::path::PathBuf;

use keelctl_aws::Connection;
use keelctl_kind::state_folder;
pub use keelctl_sandbox::Sandbox;
use keelctl_sandbox::{ACCESS_KEY_ID, DEFAULT_TIME_SCALE, SECRET_ACCESS_KEY};
use serde_json::json;

use super::args::{Cli, Command, Global};
use super::stop::Stopper;
use super::view::Output;
use crate::Error;

const DEFAULT_REGION: &str = "us-west-2";

/// A connection that reaches only the sandbox, and the sandbox, if the command needs it to run.
pub async fn connect(cli: &Cli) -> Result<(Connection, Option<Sandbox>), Error> {
    // A command that calls nothing can run beside one that holds the sandbox's folder.
    let sandbox = match cli.command {
        Command::Validate(_)
        | Command::Init(_)
        | Command::Schema
        | Command::Show { .. }
        | Command::Token(_)
        | Command::Sandbox(_)
        | Command::Completions { .. }
        | Command::Man { .. } => None,
        _ => {
            let (any_port, folder) = (([127, 0, 0, 1], 0).into(), state_folder()?.join("sandbox"));
            Some(start(&cli.global, any_port, Some(folder), false).await?)
        }
    };
    let region = cli.global.region.clone().unwrap_or_else(|| DEFAULT_REGION.to_owned());
    let endpoint = sandbox.as_ref().map(Sandbox::endpoint).unwrap_or_default();
    Ok((Connection::isolated(region, &endpoint, ACCESS_KEY_ID, SECRET_ACCESS_KEY), sandbox))
}

pub async fn save(sandbox: Sandbox) -> Result<(), Error> {
    sandbox
        .shutdown()
        .await
        .map_err(|error| Error::new(format!("cannot save the sandbox: {error}")))
}

pub async fn serve(
    global: &Global,
    output: &Output,
    listen: SocketAddr,
    kubernetes: bool,
) -> Result<(), Error> {
    let mut stopper = Stopper::new(None)?;
    let sandbox = start(global, listen, None, kubernetes).await?;
    let endpoint = sandbox.endpoint();
    let text = if output.is_json() {
        json!({"formatVersion": 1, "endpoint": endpoint}).to_string()
    } else {
        endpoint.clone()
    };
    output.document(&format!("{text}\n"));
    output.say(&format!(
        "To use it from another shell:\n  export AWS_ENDPOINT_URL={endpoint}\n  \
         export AWS_ACCESS_KEY_ID={ACCESS_KEY_ID} AWS_SECRET_ACCESS_KEY={SECRET_ACCESS_KEY}\nCtrl-C stops it, and forgets all that it holds."
    ));
    stopper.interrupted().await;
    sandbox.shutdown().await.map_err(|error| Error::new(error.to_string()))
}

async fn start(
    global: &Global,
    listen: SocketAddr,
    state_dir: Option<PathBuf>,
    kubernetes: bool,
) -> Result<Sandbox, Error> {
    let time_scale = global.time_scale.unwrap_or(DEFAULT_TIME_SCALE);
    let options = keelctl_sandbox::Options { listen, time_scale, state_dir, kubernetes };
    Sandbox::start(options).await.map_err(|error| Error::new(error.to_string()))
}
