//! The cluster-wide fields.

use std::collections::BTreeSet;

use Edit::{InPlace, OnUse, Replaces};
use keelctl_manifest::FieldPath;
use keelctl_stack::Tags;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::access::spec::{AccessConfig, IdentityMapping, IdentityProvider};
use crate::addon::spec::{Addon, AddonsConfig};
use crate::capability::spec::Capability;
use crate::control_plane::spec::{
    AutoModeConfig, CloudWatch, ControlPlaneScaling, KubeApiServer, KubeControllerManager,
    KubeScheduler, SecretsEncryption, UpgradePolicy, ZonalShift,
};
use crate::fargate::spec::FargateProfile;
use crate::gitops::spec::GitOps;
use crate::karpenter::spec::Karpenter;
use crate::network::{IpFamily, KubernetesNetwork, PrivateCluster, RemoteNetworkConfig, Vpc};
use crate::nodegroup::spec::group::NodeGroup;
use crate::nodegroup::spec::schema::{GroupSchema, self_managed};
use crate::pod_roles::spec::ClusterIam;
use crate::values::given;
use crate::{Edit, Version};

/// An EKS cluster, in eksctl's format.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-refused" = ["outpost"]))]
pub struct ClusterConfig {
    /// The cluster's name, region, version and tags.
    pub metadata: Metadata,
    /// The zones of a new VPC's subnets. By default keelctl picks three.
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub availability_zones: Option<Vec<String>>,
    /// Local zones that get subnets too, for self-managed groups.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub local_zones: Option<Vec<String>>,
    /// The network, and how the control plane sits in it.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub vpc: Option<Vpc>,
    /// A cluster with no way to the internet, which reaches AWS through VPC endpoints.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub private_cluster: Option<PrivateCluster>,
    /// The addresses of pods and Services.
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub kubernetes_network_config: Option<KubernetesNetwork>,
    /// Nodes outside AWS, and their networks.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub remote_network_config: Option<RemoteNetworkConfig>,
    /// Encryption with a key of yours. It can be turned on later, but never changed or turned off.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub secrets_encryption: Option<SecretsEncryption>,
    /// Nodes, storage and load balancers that EKS runs.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub auto_mode_config: Option<AutoModeConfig>,
    /// Moving traffic away from an impaired zone.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub zonal_shift_config: Option<ZonalShift>,
    /// Capacity reserved for the control plane.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub control_plane_scaling_config: Option<ControlPlaneScaling>,
    /// Settings of kube-apiserver.
    #[serde(rename = "kubeAPIServerConfig")]
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub kube_api_server_config: Option<KubeApiServer>,
    /// Settings of kube-scheduler.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub kube_scheduler_config: Option<KubeScheduler>,
    /// Settings of kube-controller-manager.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub kube_controller_manager_config: Option<KubeControllerManager>,
    /// The control plane's logs.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub cloud_watch: Option<CloudWatch>,
    /// What happens when the version's standard support ends.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub upgrade_policy: Option<UpgradePolicy>,
    /// Whether EKS refuses to delete the cluster. Leaving it out never turns it off.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub deletion_protection: Option<bool>,
    /// The cluster's own roles, and the roles that its pods assume.
    pub iam: Option<ClusterIam>,
    /// How IAM principals are admitted, and which.
    pub access_config: Option<AccessConfig>,
    /// Which pods run on Fargate.
    #[schemars(extend("x-edit" = Replaces))]
    pub fargate_profiles: Option<Vec<FargateProfile>>,
    /// Software that EKS installs and updates.
    #[schemars(extend("x-edit" = InPlace))]
    pub addons: Option<Vec<Addon>>,
    /// Settings for all add-ons.
    pub addons_config: Option<AddonsConfig>,
    /// Rows for the aws-auth ConfigMap.
    #[schemars(extend("x-edit" = InPlace))]
    pub iam_identity_mappings: Option<Vec<IdentityMapping>>,
    /// A provider, other than IAM, of the cluster's users.
    #[schemars(extend("x-edit" = Replaces))]
    pub identity_providers: Option<Vec<IdentityProvider>>,
    /// Controllers that EKS runs for the cluster.
    #[schemars(extend("x-edit" = InPlace))]
    pub capabilities: Option<Vec<Capability>>,
    /// Karpenter: its chart, and what it needs in AWS.
    #[schemars(extend("x-edit" = InPlace))]
    pub karpenter: Option<Karpenter>,
    /// Flux, which is bootstrapped once.
    #[schemars(extend("x-edit" = OnUse))]
    pub gitops: Option<GitOps>,
    /// Node groups that EKS runs.
    #[schemars(with = "Option<Vec<GroupSchema<true>>>")]
    pub managed_node_groups: Option<Vec<NodeGroup>>,
    /// Self-managed node groups.
    #[serde(default, deserialize_with = "self_managed")]
    #[schemars(with = "Option<Vec<GroupSchema<false>>>")]
    pub node_groups: Option<Vec<NodeGroup>>,
}

impl ClusterConfig {
    pub fn is_fully_private(&self) -> bool {
        self.private_cluster.as_ref().is_some_and(|it| it.enabled == Some(true))
    }

    /// The services that a fully private cluster is to get endpoints for, if it is to get any.
    pub fn endpoint_services(&self) -> Option<BTreeSet<&str>> {
        let private = self
            .private_cluster
            .as_ref()
            .filter(|it| self.is_fully_private() && it.skip_endpoint_creation != Some(true))?;
        let further = private.additional_endpoint_services.iter().flatten().map(String::as_str);
        Some(["ec2", "ecr.api", "ecr.dkr", "s3", "sts"].into_iter().chain(further).collect())
    }

    pub fn is_auto_mode(&self) -> bool {
        self.auto_mode_config.as_ref().is_some_and(|it| it.enabled == Some(true))
    }

    pub fn ip_family(&self) -> Option<IpFamily> {
        self.kubernetes_network_config.as_ref()?.ip_family
    }

    /// The ARNs of the user's roles that the cluster's own stack is to use, each with its field.
    pub(crate) fn cluster_roles(&self) -> Vec<(FieldPath, String)> {
        let remote = self.remote_network_config.as_ref().and_then(|it| it.iam.as_ref());
        let roles = [
            ("iam.serviceRoleARN", self.iam.as_ref().map(|it| &it.service_role_arn)),
            (
                "autoModeConfig.nodeRoleARN",
                self.auto_mode_config.as_ref().map(|it| &it.node_role_arn),
            ),
            ("remoteNetworkConfig.iam.roleARN", remote.map(|it| &it.role_arn)),
        ];
        let named =
            |(path, arn): (_, Option<_>)| Some((FieldPath::dotted(path), given(arn?)?.clone()));
        roles.into_iter().filter_map(named).collect()
    }

    /// The zones, if the file names any.
    pub fn zones(&self) -> Option<&[String]> {
        self.availability_zones.as_deref().filter(|zones| !zones.is_empty())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Metadata {
    // Optional to serde only, so that their absence does not hide the file's other faults.
    /// Its name. Another name is another cluster.
    #[serde(default)]
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub name: String,
    /// Its AWS region. Another region is another cluster.
    #[serde(default)]
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub region: String,
    /// Its Kubernetes minor version. Raising it upgrades the control plane, add-ons and nodes.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub version: Option<String>,
    /// Tags for all that is made for it.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub tags: Option<Tags>,
    /// Notes for people and other tools. Nothing is sent to AWS.
    #[schemars(extend("x-edit" = Edit::NotManaged, "x-verbatim" = true))]
    pub annotations: Option<Tags>,
    /// Whether to upgrade although an EKS upgrade insight reports an error.
    #[schemars(extend("x-edit" = Edit::OnUse))]
    pub force_update_version: Option<bool>,
    /// What EKS is told, with each upgrade, about going back.
    #[schemars(extend("x-edit" = Edit::OnUse))]
    pub rollback_config: Option<RollbackConfig>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RollbackConfig {
    /// The minutes after which EKS cancels a rollback, from 120 to 10080.
    pub timeout_minutes: Option<u16>,
}

/// What `metadata.version` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VersionChoice {
    Default,
    Latest,
    Exactly(Version),
}

impl Metadata {
    /// `None` if the text is no version.
    pub fn version(&self) -> Option<VersionChoice> {
        match self.version.as_deref().map(str::to_lowercase).as_deref() {
            None | Some("" | "auto" | "default") => Some(VersionChoice::Default),
            Some("latest") => Some(VersionChoice::Latest),
            Some(text) => Version::parse(text).map(VersionChoice::Exactly),
        }
    }
}
