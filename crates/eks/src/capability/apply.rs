//! Putting back what was changed of a capability outside its stack.

use aws_sdk_eks::types as sdk;
use keelctl_aws::Service::Eks;
use keelctl_plan::{Failure, word};
use serde::{Deserialize, Serialize};

use super::model::CapabilitySettings;
use super::observe::read_capability;
use super::spec::{ArgoRole, SsoIdentity};
use crate::eks_update::Subject;
use crate::item::apply::ClusterStep;

/// Gives a capability back what its stack says. What others added stays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestoreCapability {
    pub name: String,
    pub lost: CapabilitySettings,
}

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

impl RestoreCapability {
    pub async fn run(&self, on: ClusterStep<'_>) -> Result<(), Failure> {
        let (ClusterStep { aws, cluster, step }, Self { name, lost }) = (on, self);
        let start = || async move {
            let Some(live) = read_capability(aws, cluster, name).await? else { return Ok(None) };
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
        let subject = Subject { capability: Some(name), ..Subject::cluster(cluster) };
        subject.update(aws, step, start).await
    }
}
