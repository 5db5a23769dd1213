//! The way into a cluster's Kubernetes API.

use keelctl_aws::Aws;
use keelctl_nodes::{ApiError, ClusterApi, Connect, Readiness};
use keelctl_plan::Failure;

use crate::observe::ControlPlane;

/// EKS puts this on every node of a managed group.
const GROUP_LABEL: &str = "eks.amazonaws.com/nodegroup";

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

    pub(crate) fn of(control_plane: &ControlPlane) -> Result<Self, Failure> {
        let ControlPlane { name, arn, status, .. } = control_plane;
        let (server, authority) =
            control_plane.server.clone().zip(control_plane.authority.clone()).ok_or_else(|| {
                Failure::new(format!("cluster {name} is {status} and has no endpoint"))
                    .hint("Try again once it is ACTIVE.")
            })?;
        Ok(Self { name: name.clone(), arn: arn.clone(), server, authority })
    }

    /// A source of clients for its Kubernetes API.
    pub(crate) fn door<'a>(&'a self, aws: &'a Aws) -> Door<'a> {
        Door { access: self, aws }
    }

    /// The nodes of a managed group. The outer error is AWS's, the inner one the cluster's.
    pub(crate) async fn nodes(
        &self,
        aws: &Aws,
        group: &str,
    ) -> Result<Result<Readiness, ApiError>, Failure> {
        // A wait can outlast a token, and signing a new one costs no call.
        let token = aws.cluster_token(&self.name).await?;
        let ask = async {
            let api = ClusterApi::new(&self.server, &self.authority, &token.secret).await?;
            api.readiness(&format!("{GROUP_LABEL}={group}")).await
        };
        Ok(ask.await)
    }

    /// Whether nodes can be listed at all.
    pub(crate) async fn probe(&self, aws: &Aws) -> Result<Result<(), ApiError>, Failure> {
        Ok(self.nodes(aws, "").await?.map(drop))
    }
}

pub(crate) struct Door<'a> {
    access: &'a Access,
    aws: &'a Aws,
}

impl Connect for Door<'_> {
    async fn api(&self) -> Result<ClusterApi, ApiError> {
        let Access { name, server, authority, .. } = self.access;
        // A wait can outlast a token, and signing a new one costs no call.
        let token = self.aws.cluster_token(name).await;
        let token = token.map_err(|failure| ApiError::Denied(failure.message))?;
        ClusterApi::new(server, authority, &token.secret).await
    }
}
