//! `sandbox serve`.

use std::net::SocketAddr;

use keelctl_sandbox::{ACCESS_KEY_ID, SECRET_ACCESS_KEY};
use serde_json::json;

use crate::Error;
use crate::cli::context::{Context, start_sandbox};
use crate::cli::stop::Stopper;

pub async fn serve(
    context: &Context<'_>,
    listen: SocketAddr,
    kubernetes: bool,
) -> Result<(), Error> {
    let mut stopper = Stopper::new(None)?;
    let sandbox = start_sandbox(context.global, listen, None, kubernetes).await?;
    let endpoint = sandbox.endpoint();
    let text = if context.output.is_json() {
        json!({"formatVersion": 1, "endpoint": endpoint}).to_string()
    } else {
        endpoint.clone()
    };
    context.output.document(&format!("{text}\n"));
    context.output.say(&format!(
        "To use it from another shell:\n  export AWS_ENDPOINT_URL={endpoint}\n  \
         export AWS_ACCESS_KEY_ID={ACCESS_KEY_ID} AWS_SECRET_ACCESS_KEY={SECRET_ACCESS_KEY}\nCtrl-C stops it, and forgets all that it holds."
    ));
    stopper.interrupted().await;
    sandbox.shutdown().await.map_err(|error| Error::new(error.to_string()))
}
