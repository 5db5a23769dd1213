//! Reads a cluster's items. Each kind is read only if the files or the cluster's stacks make it
//! matter, so that a caller needs no permission for a feature that it does not use.

use std::collections::BTreeMap;

use keelctl_aws::Aws;
use keelctl_nodes::{ApiError, ClusterApi, Connect};
use keelctl_plan::Failure;
use keelctl_stack::{LiveStack, Tags};
use serde::{Deserialize, Serialize};

use crate::access::model::Mapping;
use crate::access::observe as access;
use crate::access::observe::LiveAccess;
use crate::addon::defaults::may_use_oidc;
use crate::capability::model::CapabilitySettings;

use crate::fargate::observe::Profile;
use crate::item::object::EksObjects;
use crate::item_stack::{ItemStack, namesakes};
use crate::karpenter::observe::{LiveKarpenter, karpenter_instances};
use crate::network::{NatMode, Vpc};
use crate::pod_roles::model::IDENTITY_AGENT;
use crate::pod_roles::observe as pod_roles;
use crate::pod_roles::observe::{LivePodRoles, Oidc};
use crate::sdk::read_if;
use crate::{Access, Cluster, Live, capability, fargate, karpenter};

/// What each feature observes, add-ons aside: `status` needs those too, so [`Live`] has them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LiveItems {
    pub namesakes: Vec<LiveStack>,
    pub access: LiveAccess,
    pub pod_roles: LivePodRoles,
    pub profiles: EksObjects<Profile>,
    pub capabilities: EksObjects<CapabilitySettings>,
    /// The tags of the cluster's subnets and security groups, by ID, for Karpenter.
    pub network_tags: BTreeMap<String, Tags>,
    /// Read only if the cluster has Karpenter's stack, and the files no longer have its section.
    #[serde(default)]
    pub karpenter: LiveKarpenter,
}

impl LiveItems {
    pub async fn read(
        aws: &Aws,
        listing: &[LiveStack],
        cluster: &Cluster,
        live: &Live,
    ) -> Result<Self, Failure> {
        let (config, name) = (&cluster.config, cluster.name());
        let held: Vec<_> = ItemStack::among(&live.other_stacks, name).map(|it| it.0).collect();
        let drops_karpenter = config.karpenter.is_none() && held.contains(&ItemStack::Karpenter);
        let has_karpenter = config.karpenter.is_some() || drops_karpenter;
        let admits_nodes = has_karpenter
            || config.node_groups.as_ref().is_some_and(|groups| !groups.is_empty())
            || live.groups.iter().any(|group| !group.is_managed());
        let grants_access = config.access_config.is_some()
            || config.mappings().is_given()
            || held.iter().any(|it| matches!(it, ItemStack::AccessEntry(_)));
        let mut items = Self { namesakes: namesakes(listing, cluster), ..Self::default() };
        if grants_access || admits_nodes || config.iam.is_some() {
            items.access.caller = Some(aws.identity().await?.clone());
        }
        let Some(control_plane) = live.serving() else { return Ok(items) };

        let mode = control_plane.settings.authentication;
        let may_use_oidc = config.with_oidc().is_some()
            || config.service_accounts().is_given()
            || has_karpenter
            || config.addons().iter().any(may_use_oidc);
        let has_capabilities = config.capabilities().is_given()
            || held
                .iter()
                .any(|it| matches!(it, ItemStack::Capability(_) | ItemStack::CapabilityRole(_)));
        let has_entries =
            mode.has_access_entries() && (grants_access || admits_nodes || has_capabilities);
        let has_associations = config.pod_identities().is_given()
            || !held.is_empty()
            || live.addons.contains_key(IDENTITY_AGENT);
        // Without NAT, the pods of a profile would lose their way out.
        let lacks_nat = config.vpc.as_ref().and_then(Vpc::nat_mode) == Some(NatMode::Disable);
        let has_profiles = config.fargate_profiles().is_given() || lacks_nat;

        let wanted_mode = config.access_config.as_ref().and_then(|it| it.authentication_mode);
        let moves_on = wanted_mode > Some(mode);
        let has_aws_auth = mode.has_aws_auth()
            && (admits_nodes
                || moves_on
                || config.mappings().is_given()
                || config.access_entries().is_given());
        let has_accounts = config.service_accounts().is_given()
            || has_karpenter
            || config.pod_identities().iter().any(|it| {
                it.create_service_account == Some(true)
                    || held.contains(&ItemStack::ServiceAccountRole(it.account()))
            });
        let inheriting = config
            .pod_identities()
            .iter()
            .filter(|it| live.other_stacks.iter().any(|stack| it.inherits(stack, name)));
        let inheriting: &Vec<_> = &inheriting.map(|it| it.account()).collect();
        let read_objects = |api: ClusterApi| async move {
            let auth = if has_aws_auth { Some(access::read_aws_auth(&api).await?) } else { None };
            let mut rows = auth.iter().flatten().flat_map(|it| &it.rows);
            let has_emr = config.mappings().is_given() || rows.any(Mapping::is_for_emr);
            let accounts =
                if has_accounts { pod_roles::read_accounts(&api).await? } else { BTreeMap::new() };
            let emr = if has_emr { access::read_emr_grants(&api).await? } else { BTreeMap::new() };
            Ok((auth, accounts, emr, pod_roles::read_oidc_pods(&api, inheriting).await?))
        };
        let connection = Access::of(control_plane)?.connect(aws);
        let read_objects = async { Ok(Some(connection.with_brief_retries(read_objects).await)) };

        let (oidc, entries, associations, profiles, providers, capabilities, network_tags, objects) =
            tokio::try_join!(
                read_if(may_use_oidc, Oidc::read(aws, control_plane)),
                read_if(has_entries, access::read_entries(aws, name)),
                read_if(has_associations, pod_roles::read_associations(aws, name)),
                read_if(has_profiles, fargate::observe::read_profiles(aws, name)),
                read_if(config.identity_providers().is_given(), access::read_providers(aws, name)),
                read_if(has_capabilities, capability::observe::read_capabilities(aws, name)),
                read_if(has_karpenter, karpenter::observe::read_network_tags(aws, control_plane)),
                read_if(has_aws_auth || has_accounts, read_objects),
            )?;
        let ((aws_auth, accounts, emr_grants, oidc_pods), kubernetes_error) = match objects
            .transpose()
        {
            Ok(objects) => (objects.unwrap_or_default(), None),
            // An API that answers with errors is not out of reach, so nothing may be passed over.
            Err(error @ (ApiError::Failing(_) | ApiError::Refused(_))) => return Err(error.into()),
            Err(error) => (Default::default(), Some(error)),
        };
        if drops_karpenter {
            let instances = karpenter_instances(aws, name).await?;
            items.karpenter = LiveKarpenter::read(aws, Some(control_plane), instances).await;
        }
        let caller = items.access.caller;
        let rows = aws_auth.iter().flatten().flat_map(|it| &it.rows).filter(|_| moves_on);
        let whole_arns = access::read_whole_arns(aws, rows.collect()).await?;
        Ok(Self {
            namesakes: items.namesakes,
            access: LiveAccess {
                caller,
                entries,
                providers,
                kubernetes_error,
                aws_auth,
                emr_grants,
                whole_arns,
            },
            pod_roles: LivePodRoles { oidc, associations, accounts, oidc_pods },
            profiles,
            capabilities,
            network_tags,
            karpenter: items.karpenter,
        })
    }
}
