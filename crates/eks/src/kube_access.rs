//! Connecting to a cluster's Kubernetes API.

use std::time::Duration;

use keelctl_aws::Aws;
use keelctl_nodes::{ApiError, ClusterApi, Connect, Readiness};
use keelctl_plan::Failure;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::ControlPlane;
use crate::nodegroup::spec::kind::GroupKind;

/// EKS puts this on every node of a managed group.
pub(crate) const GROUP_LABEL: &str = "eks.amazonaws.com/nodegroup";

/// A token lasts 15 minutes, and less if the credentials that signed it run out.
const CLIENT_LIFE: Duration = Duration::from_secs(60);

/// Where a cluster's Kubernetes API is, and how to know it.
#[derive(Clone, Debug)]
pub struct Access {
    /// The cluster's name.
    pub name: String,
    /// The cluster's ARN.
    pub arn: String,
    /// The API's URL.
    pub server: String,
    /// Its certificate authority, as a kubeconfig holds it.
    pub authority: String,
}

impl Access {
    /// Asks EKS.
    pub async fn find(aws: &Aws, cluster: &str) -> Result<Self, Failure> {
        let control_plane = ControlPlane::read(aws, cluster).await?.ok_or_else(|| {
            Failure::new(format!("there is no cluster named {cluster} in {}", aws.region()))
                .hint("`keelctl status` lists a region's clusters.")
        })?;
        Self::of(&control_plane)
    }

    /// The same, or `None` if the cluster does not exist, or is being made or deleted.
    pub async fn if_serving(aws: &Aws, cluster: &str) -> Result<Option<Self>, Failure> {
        let serves = |it: &ControlPlane| matches!(it.status.as_str(), "ACTIVE" | "UPDATING");
        ControlPlane::read(aws, cluster).await?.filter(serves).as_ref().map(Self::of).transpose()
    }

    pub(crate) fn of(control_plane: &ControlPlane) -> Result<Self, Failure> {
        let ControlPlane { name, arn, status, .. } = control_plane;
        let (server, authority) =
            control_plane.server.clone().zip(control_plane.authority.clone()).ok_or_else(|| {
                Failure::new(format!("cluster {name} is {status} and has no endpoint"))
                    .hint("Try again once it is ACTIVE.")
            })?;
        Ok(Self { name: name.clone(), arn: arn.clone(), server, authority })
    }

    /// Clients for it, as the caller.
    pub fn connect(&self, aws: &Aws) -> Connection {
        Connection { access: self.clone(), aws: aws.clone(), open: Mutex::default() }
    }

    /// Asks the API once, briefly. The outer error is AWS's, the inner one the cluster's.
    pub(crate) async fn ask<T, F>(
        &self,
        aws: &Aws,
        ask: impl Fn(ClusterApi) -> F + Send + Sync,
    ) -> Result<Result<T, ApiError>, Failure>
    where
        T: Send,
        F: Future<Output = Result<T, ApiError>> + Send,
    {
        aws.cluster_token(&self.name).await?;
        Ok(self.connect(aws).with_brief_retries(ask).await)
    }
}

/// Hands out one client, and a new one before its token runs out.
pub struct Connection {
    access: Access,
    aws: Aws,
    open: Mutex<Option<(ClusterApi, Instant)>>,
}

impl Connection {
    /// How ready a group's nodes are. A self-managed group's are known by its `instances`.
    pub(crate) async fn readiness(
        &self,
        kind: GroupKind,
        name: &str,
        instances: &[String],
    ) -> Result<Readiness, ApiError> {
        let api = self.api().await?;
        match kind {
            GroupKind::Managed => api.readiness(&format!("{GROUP_LABEL}={name}")).await,
            GroupKind::SelfManaged => api.readiness_of(instances).await,
        }
    }
}

impl Connect for Connection {
    async fn api(&self) -> Result<ClusterApi, ApiError> {
        let mut open = self.open.lock().await;
        if let Some((api, _)) = open.as_ref().filter(|(_, since)| since.elapsed() < CLIENT_LIFE) {
            return Ok(api.clone());
        }
        let Access { name, server, authority, .. } = &self.access;
        let token = self.aws.cluster_token(name).await;
        let token = token.map_err(|error| ApiError::Denied(error.to_string()))?;
        let api = ClusterApi::new(server, authority, &token.secret).await?;
        Ok(open.insert((api, Instant::now())).0.clone())
    }
}
