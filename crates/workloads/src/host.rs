//! The way into one cluster that exists, for keelctl and for the programs that it runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use keelctl_aws::Aws;
use keelctl_eks::{Access, Connection};
use keelctl_kubeconfig::Entry;
use keelctl_nodes::{ApiError, ClusterApi, Connect};
use keelctl_plan::Failure;
use serde_json::json;
use tempfile::TempDir;

/// Programs read their token's file again every minute.
const TOKEN_RENEWAL: Duration = Duration::from_secs(60);
const TOKEN_FILE: &str = "token";

pub enum Host {
    Eks { aws: Aws, access: Access, connection: Box<Connection> },
    Other { entry: Box<Entry>, api: ClusterApi },
}

impl Connect for Host {
    async fn api(&self) -> Result<ClusterApi, ApiError> {
        match self {
            Self::Eks { connection, .. } => connection.api().await,
            Self::Other { api, .. } => Ok(api.clone()),
        }
    }
}

fn unwritable(error: std::io::Error) -> Failure {
    Failure::new(format!("cannot write a temporary file: {error}")).hint("Check TMPDIR.")
}

/// A folder that only this user can read.
pub fn scratch() -> Result<TempDir, Failure> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    tempfile::Builder::new().prefix("keelctl-").permissions(private).tempdir().map_err(unwritable)
}

impl Host {
    pub fn of_eks(aws: Aws, access: Access) -> Self {
        Self::Eks { connection: Box::new(access.connect(&aws)), aws, access }
    }

    pub async fn of_entry(entry: Entry) -> Result<Self, Failure> {
        let kubeconfig = kube::config::Kubeconfig::from_yaml(&entry.to_yaml()).map_err(|_| {
            Failure::new(format!("the kubeconfig of {} cannot be read", entry.name))
        })?;
        Ok(Self::Other {
            api: ClusterApi::from_kubeconfig(kubeconfig).await?,
            entry: Box::new(entry),
        })
    }

    pub fn endpoint(&self) -> &str {
        match self {
            Self::Eks { access, .. } => &access.server,
            Self::Other { entry, .. } => &entry.server,
        }
    }

    /// Writes a kubeconfig with this cluster alone into `folder`, and gives its path.
    pub async fn write_kubeconfig(&self, folder: &Path) -> Result<PathBuf, Failure> {
        let text = match self {
            Self::Other { entry, .. } => entry.to_yaml(),
            Self::Eks { access, .. } => json!({
                "apiVersion": "v1", "kind": "Config", "current-context": "it",
                "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
                "clusters": [{"name": "it", "cluster": {
                    "server": access.server, "certificate-authority-data": access.authority,
                }}],
                "users": [{"name": "it", "user": {"tokenFile": TOKEN_FILE}}],
            })
            .to_string(),
        };
        self.write_token(folder).await?;
        let path = folder.join("kubeconfig");
        fs::write(&path, text).map_err(unwritable)?;
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600))
            .map_err(unwritable)?;
        Ok(path)
    }

    async fn write_token(&self, folder: &Path) -> Result<(), Failure> {
        let Self::Eks { aws, access, .. } = self else { return Ok(()) };
        let next = folder.join("next-token");
        fs::write(&next, aws.cluster_token(&access.name).await?.secret).map_err(unwritable)?;
        fs::rename(next, folder.join(TOKEN_FILE)).map_err(unwritable)
    }

    /// Runs `work`, and meanwhile keeps the token in `folder` from running out.
    pub async fn renewing_token<T>(&self, folder: &Path, work: impl Future<Output = T>) -> T {
        let renew = async {
            loop {
                tokio::time::sleep(TOKEN_RENEWAL).await;
                // The last one is good for many more tries.
                let _ = self.write_token(folder).await;
            }
        };
        tokio::select! {
            done = work => done,
            never = renew => never,
        }
    }
}
