//! Adding and removing a cluster's OIDC identity provider.

use aws_sdk_eks::types::OidcIdentityProviderConfigRequest;
use keelctl_aws::Found;
use keelctl_aws::Service::Eks;
use keelctl_plan::{Failure, Pace};
use keelctl_stack::Tags;

use crate::access::model::Provider;
use crate::access::observe::{provider_config, read_provider};
use crate::eks_update::Subject;
use crate::item::apply::{ClusterStep, tag_map};

/// Waits until EKS has finished with a provider, and says whether there is one.
pub async fn await_rest(on: ClusterStep<'_>, name: &str) -> Result<bool, Failure> {
    let look = |_| async move {
        let live = read_provider(on.aws, on.cluster, name).await?;
        let is_busy = live.iter().any(|it| ["CREATING", "DELETING"].contains(&it.status.as_str()));
        Ok((!is_busy).then_some(live.is_some()))
    };
    Pace::default().poll(look).await
}

pub async fn associate(
    on: ClusterStep<'_>,
    name: &str,
    provider: &Provider,
    tags: &Tags,
) -> Result<(), Failure> {
    let ClusterStep { aws, cluster, step } = on;
    if await_rest(on, name).await? {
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

pub async fn disassociate(on: ClusterStep<'_>, name: &str) -> Result<(), Failure> {
    let ClusterStep { aws, cluster, step } = on;
    if !await_rest(on, name).await? {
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
