//! What a build without the `sandbox` feature does when it is asked for the sandbox: it fails, so
//! that a command meant for the sandbox never reaches AWS.

use std::net::SocketAddr;

use keelctl_aws::Connection;

use super::args::{Cli, Global};
use super::view::Output;
use crate::Error;

const ABSENT: &str =
    "this keelctl was built without the `sandbox` feature; use a build that has it";

pub enum Sandbox {}

pub async fn connect(_: &Cli) -> Result<(Connection, Option<Sandbox>), Error> {
    Err(Error::new(ABSENT))
}

pub async fn save(sandbox: Sandbox) -> Result<(), Error> {
    match sandbox {}
}

pub async fn serve(_: &Global, _: &Output, _: SocketAddr, _: bool) -> Result<(), Error> {
    Err(Error::new(ABSENT))
}
