//! A local stand-in for AWS: a loopback HTTP server that speaks AWS's wire protocols, and is strict
//! and slow in the ways that AWS is. Internal to keelctl; `docs/sandbox.md` is its manual.
//!
//! All state is one serialisable `World`. Nothing runs in the background: before each request the
//! world is advanced, deadline by deadline, to the present. The order of events is therefore the
//! same at every time scale and under any load.

mod clock;
mod control;
mod error;
mod faults;
mod fields;
mod ids;
mod kubernetes;
mod options;
mod regions;
mod server;
mod services;
mod shared;
mod simulation;
mod store;
mod wire;
mod world;

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpListener;

pub use crate::options::{
    ACCESS_KEY_ID, DEFAULT_TIME_SCALE, Options, SECRET_ACCESS_KEY, StartError,
};
use crate::shared::Shared;
use crate::store::Store;

/// A running sandbox. Dropping it stops the server.
pub struct Sandbox {
    address: SocketAddr,
    server: Arc<Shared>,
}

impl Sandbox {
    /// Loads the state, if any, and starts serving on the current tokio runtime.
    pub async fn start(options: Options) -> Result<Sandbox, StartError> {
        let Options { listen, time_scale, state_dir, kubernetes } = options;
        if kubernetes && let Some(program) = kubernetes::real::missing_program() {
            return Err(StartError::MissingProgram(program));
        }
        if !listen.ip().is_loopback() {
            return Err(StartError::NotLoopback(listen));
        }
        if !(time_scale.is_finite() && time_scale > 0.0) {
            return Err(StartError::TimeScale(time_scale));
        }
        let store = state_dir.map(Store::open).transpose()?;
        let saved = store.as_ref().map(Store::load).transpose()?;
        let mut world = saved.flatten().unwrap_or_default();
        world.clock.scale = time_scale;
        world.has_real_kubernetes = kubernetes;

        let cannot_listen = |source| StartError::Listen { address: listen, source };
        // Kubernetes ports go first, so that port 0 cannot take one that a kubeconfig names.
        world.reopen_endpoints().map_err(cannot_listen)?;
        let listener = TcpListener::bind(listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let server = server::start(listener, address, world, store);
        Ok(Sandbox { address, server })
    }

    /// The URL to use as `AWS_ENDPOINT_URL`.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Stops serving and saves the state.
    pub async fn shutdown(self) -> std::io::Result<()> {
        let (mut tasks, saved) = self.server.stop();
        tasks.shutdown().await;
        saved
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if let (_, Err(error)) = self.server.stop() {
            tracing::warn!(%error, "cannot save the sandbox's state");
        }
    }
}

impl std::fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Sandbox({})", self.address)
    }
}
