//! How a sandbox is started, and why it may not start.

use std::net::SocketAddr;
use std::path::PathBuf;

/// The access key to give to clients. The AWS APIs accept any.
pub const ACCESS_KEY_ID: &str = "test";
/// The secret with which the Kubernetes endpoints check tokens.
pub const SECRET_ACCESS_KEY: &str = "test";
/// A hundred times AWS's pace: quick, yet slow enough to watch.
pub const DEFAULT_TIME_SCALE: f64 = 0.01;

/// How to run a sandbox.
#[derive(Debug, Clone)]
pub struct Options {
    /// A loopback address. Port 0 picks a free port.
    pub listen: SocketAddr,
    /// Multiplies every duration; 1 is AWS's pace.
    pub time_scale: f64,
    /// Where to keep state between runs. Without it, state lives in memory.
    pub state_dir: Option<PathBuf>,
    /// Runs a real Kubernetes control plane for each cluster, from programs on `PATH`.
    pub kubernetes: bool,
}

/// Why a sandbox did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("the sandbox accepts any credentials, so it listens on loopback only, not on {0}")]
    NotLoopback(SocketAddr),
    #[error("the time scale must be a number above 0, not {0}")]
    TimeScale(f64),
    #[error("a real Kubernetes control plane needs {0}, which is not on PATH")]
    MissingProgram(&'static str),
    #[error("cannot listen on {address}")]
    Listen { address: SocketAddr, source: std::io::Error },
    #[error("cannot keep the sandbox's state in {}", dir.display())]
    StateDir { dir: PathBuf, source: std::io::Error },
    #[error("another process is using the sandbox in {}; wait for it to finish", dir.display())]
    Locked { dir: PathBuf },
    #[error("the sandbox's state {problem}; delete {} to start afresh", dir.display())]
    State { dir: PathBuf, problem: String },
}
