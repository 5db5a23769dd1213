//! Putting back what was changed of a capability behind its stack.

use aws_sdk_eks::types as sdk;
use keelctl_aws::Service::Eks;
use keelctl_plan::{Failure, word};

use super::spec::{ArgoRole, SsoIdentity};
use crate::attached::apply::On;
use crate::attached::side_stacks::CapabilitySettings;
use crate::eks_update::Subject;

fn mapping(role: ArgoRole, identities: Vec<&SsoIdentity>) -> Option<sdk::ArgoCdRoleMapping> {
    let identities = identities.into_iter().map(|it| {
        sdk::SsoIdentity::builder().id(&it.id).r#type(word(it.kind).as_str().into()).build().ok()
    });
    let mapping = sdk::ArgoCdRoleMapping::builder().role(word(role).as_str().into());
    mapping.set_identities(identities.collect()).build().ok()
}

/// EKS takes each list whole, so those that have `lost` something are sent as in `whole`.
fn configuration(
    lost: &CapabilitySettings,
    whole: &CapabilitySettings,
) -> Option<sdk::UpdateCapabilityConfiguration> {
    let roles = lost.by_role();
    let mappings = whole.by_role().into_iter().filter(|(role, _)| roles.contains_key(role));
    let mappings = mappings.map(|(role, identities)| mapping(role, identities));
    let mappings =
        sdk::UpdateRoleMappings::builder().set_add_or_update_role_mappings(mappings.collect());
    let access = sdk::ArgoCdNetworkAccessConfigRequest::builder()
        .set_vpce_ids(Some(whole.endpoints.iter().cloned().collect()));
    let argo = sdk::UpdateArgoCdConfig::builder()
        .set_rbac_role_mappings((!roles.is_empty()).then(|| mappings.build()))
        .set_network_access((!lost.endpoints.is_empty()).then(|| access.build()))
        .build();
    (argo.rbac_role_mappings.is_some() || argo.network_access.is_some())
        .then(|| sdk::UpdateCapabilityConfiguration::builder().argo_cd(argo).build())
}

impl On<'_> {
    pub async fn restore_capability(
        self,
        name: &str,
        lost: &CapabilitySettings,
    ) -> Result<(), Failure> {
        let On { aws, cluster, step } = self;
        let start = || async move {
            let Some(live) =
                crate::attached::observe_objects::capability(aws, cluster, name).await?
            else {
                return Ok(None);
            };
            let lost = lost.without(&live.model);
            if lost == CapabilitySettings::default() {
                return Ok(None);
            }
            let request = aws.eks().update_capability().cluster_name(cluster).capability_name(name);
            let request = request
                .set_configuration(configuration(&lost, &live.model.with(&lost)))
                .set_role_arn(lost.role);
            Ok(aws.call(Eks, "UpdateCapability", request.send()).await?.update)
        };
        Subject { capability: Some(name), ..Subject::cluster(cluster) }
            .update(aws, step, start)
            .await
    }
}
