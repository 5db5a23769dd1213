//! The operations on access entries, aws-auth and identity providers.

use aws_sdk_eks::types::OidcIdentityProviderConfigRequest;
use keelctl_aws::Found;
use keelctl_aws::Service::Eks;
use keelctl_plan::{Failure, Impact, Input, Pace};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use super::entry::{PutEntry, delete_entry, put_entry};
use super::kubernetes;
use super::kubernetes::RowEdit;
use crate::access::model::{Mapping, Provider};
use crate::access::observe::{provider_config, read_provider};
use crate::eks_update::Subject;
use crate::item::apply::{ClusterStep, tag_map};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AccessOp {
    PutEntry(PutEntry),
    /// Deletes the entry of this principal.
    DeleteEntry(String),
    EditRows(RowEdit),
    /// Gives a node role its row in aws-auth.
    AdmitNodes {
        role: Input,
        is_windows: bool,
    },
    /// Lets EMR on EKS use this namespace.
    GrantEmr(String),
    RevokeEmr(String),
    AssociateProvider {
        name: String,
        provider: Provider,
        tags: Tags,
    },
    /// Waits until EKS has finished with the identity provider of this name.
    AwaitProvider(String),
    DisassociateProvider(String),
}

impl AccessOp {
    pub fn impact(&self) -> Impact {
        match self {
            Self::AwaitProvider(_) => Impact::Reads,
            Self::EditRows(edit) if !edit.remove.is_empty() => Impact::Deletes("a row of aws-auth"),
            Self::PutEntry(_)
            | Self::EditRows(_)
            | Self::AdmitNodes { .. }
            | Self::GrantEmr(_)
            | Self::AssociateProvider { .. } => Impact::Writes,
            Self::DeleteEntry(_) => Impact::Deletes("AWS::EKS::AccessEntry"),
            Self::RevokeEmr(_) => Impact::Deletes("RoleBinding"),
            Self::DisassociateProvider(_) => Impact::Deletes("AWS::EKS::IdentityProviderConfig"),
        }
    }

    pub async fn run(&self, on: ClusterStep<'_>) -> Result<(), Failure> {
        match self {
            Self::PutEntry(put) => put_entry(on, put).await,
            Self::DeleteEntry(principal) => delete_entry(on, principal).await,
            Self::EditRows(edit) => on.kubernetes(|api| edit.run(api)).await,
            Self::AdmitNodes { role, is_windows } => {
                let put = vec![Mapping::for_nodes(&on.step.resolve(role)?, *is_windows)];
                let edit = RowEdit { put, ..RowEdit::default() };
                on.kubernetes(|api| edit.run(api)).await
            }
            Self::GrantEmr(namespace) => {
                on.kubernetes(|api| kubernetes::grant_emr(api, namespace)).await
            }
            Self::RevokeEmr(namespace) => {
                on.kubernetes(|api| kubernetes::revoke_emr(api, namespace)).await
            }
            Self::AssociateProvider { name, provider, tags } => {
                associate_provider(on, name, provider, tags).await
            }
            Self::AwaitProvider(name) => await_provider(on, name).await.map(drop),
            Self::DisassociateProvider(name) => disassociate_provider(on, name).await,
        }
    }
}

/// Waits until EKS has finished with a provider, and says whether there is one.
async fn await_provider(on: ClusterStep<'_>, name: &str) -> Result<bool, Failure> {
    let look = |_| async move {
        let live = read_provider(on.aws, on.cluster, name).await?;
        let is_busy = live.iter().any(|it| ["CREATING", "DELETING"].contains(&it.status.as_str()));
        Ok((!is_busy).then_some(live.is_some()))
    };
    Pace::default().poll(look).await
}

async fn associate_provider(
    on: ClusterStep<'_>,
    name: &str,
    provider: &Provider,
    tags: &Tags,
) -> Result<(), Failure> {
    let ClusterStep { aws, cluster, step } = on;
    if await_provider(on, name).await? {
        return Ok(());
    }
    let oidc = OidcIdentityProviderConfigRequest::builder()
        .identity_provider_config_name(name)
        .issuer_url(&provider.issuer_url)
        .client_id(&provider.client_id)
        .set_username_claim(provider.username_claim.clone())
        .set_username_prefix(provider.username_prefix.clone())
        .set_groups_claim(provider.groups_claim.clone())
        .set_groups_prefix(provider.groups_prefix.clone())
        .set_required_claims(tag_map(&provider.required_claims));
    let request = aws.eks().associate_identity_provider_config().cluster_name(cluster);
    let request = &request.set_oidc(oidc.build().ok()).set_tags(tag_map(tags));
    let start = || async move {
        Ok(aws.call(Eks, "AssociateIdentityProviderConfig", request.clone().send()).await?.update)
    };
    Subject::cluster(cluster).update(aws, step, start).await
}

async fn disassociate_provider(on: ClusterStep<'_>, name: &str) -> Result<(), Failure> {
    let ClusterStep { aws, cluster, step } = on;
    if !await_provider(on, name).await? {
        return Ok(());
    }
    let start = || async move {
        let request = aws.eks().disassociate_identity_provider_config().cluster_name(cluster);
        let request = request.set_identity_provider_config(provider_config(name)).send();
        let reply = aws.call(Eks, "DisassociateIdentityProviderConfig", request).await.found()?;
        Ok(reply.and_then(|reply| reply.update))
    };
    Subject::cluster(cluster).update(aws, step, start).await
}
