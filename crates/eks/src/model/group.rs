//! The settings of a managed node group's stack.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{FieldChange, Fields, digest};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::cluster::unless_default;
use super::{Layout, Subnet, Topology};
use crate::spec::{ManagedNodeGroup, Sizes, Taint, UpdateConfig, VolumeType};

#[derive(Clone, Debug, PartialEq)]
pub struct GroupModel {
    /// Its name in the file.
    pub name: String,
    /// Its name in EKS, which for a successor is another.
    pub actual_name: String,
    pub fixed: Fixed,
    pub config: Config,
    pub tags: Tags,
    pub launch: Launch,
    pub role: Role,
    pub memo: GroupMemo,
}

/// What EKS cannot change. An edit here takes a new group.
#[derive(Clone, Debug, PartialEq)]
pub struct Fixed {
    pub instance_types: Vec<String>,
    pub spot: bool,
    pub ami_type: String,
    pub subnets: BTreeSet<Subnet>,
}

impl Fixed {
    /// The six hex digits that name a successor.
    pub fn digest(&self) -> String {
        let subnets = self.subnets.iter().map(|subnet| match subnet {
            Subnet::Exported(topology, index) => format!("{}{index}", topology.word()),
            Subnet::Local(topology, index) => format!("Local{}{index}", topology.word()),
            Subnet::Id(id) => id.clone(),
        });
        let others = [self.instance_types.join(","), self.spot.to_string(), self.ami_type.clone()];
        digest(others.into_iter().chain(subnets), 6)
    }

    pub fn is_bottlerocket(&self) -> bool {
        self.ami_type.starts_with("BOTTLEROCKET")
    }

    pub fn is_amazon_linux_2(&self) -> bool {
        self.ami_type.starts_with("AL2_")
    }

    pub fn is_private(&self) -> bool {
        self.subnets.iter().any(|subnet| subnet.topology() == Some(Topology::Private))
    }
}

/// What EKS changes in place, and others can change outside the stack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    /// With no `desired`, an update leaves the size to the autoscaler.
    pub scaling: Sizes,
    pub labels: BTreeMap<String, String>,
    pub taints: BTreeSet<Taint>,
    pub update: UpdateConfig,
}

/// What goes into the launch template. An edit here reaches only new nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub volume: Volume,
    pub key_name: Option<String>,
    /// Who may connect. Unset keeps the port closed.
    pub ssh: Option<SshSources>,
    pub allows_imds_v1: bool,
    pub blocks_pod_imds: bool,
    pub bottlerocket: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    pub size: u32,
    pub kind: VolumeType,
    pub iops: Option<u32>,
    pub throughput: Option<u32>,
    pub encrypted: bool,
    pub kms_key: Option<String>,
}

impl Volume {
    /// The volume that a file asks for, with eksctl's defaults.
    pub fn of(spec: &ManagedNodeGroup) -> Self {
        let kind = spec.volume_type.unwrap_or_default();
        let (iops, throughput) = match kind {
            VolumeType::Gp3 => (Some(3000), Some(125)),
            VolumeType::Io1 | VolumeType::Io2 => (Some(100), None),
            _ => (None, None),
        };
        Self {
            size: spec.volume_size.unwrap_or(80),
            kind,
            iops: spec.volume_iops.or(iops),
            throughput: spec.volume_throughput.or(throughput),
            encrypted: spec.volume_encrypted.unwrap_or_default(),
            kms_key: spec.volume_kms_key_id.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum SshSources {
    Anywhere,
    Cidr(String),
    Groups(BTreeSet<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Role {
    /// ARNs as the template has them. Default ones start with [`Role::AWS_POLICY`].
    pub policies: BTreeSet<String>,
    pub inline_policy: Option<Map<String, Value>>,
}

impl Role {
    pub const AWS_POLICY: &str = "arn:${AWS::Partition}:iam::aws:policy/";

    /// eksctl's.
    pub fn default_policies() -> BTreeSet<String> {
        [
            "AmazonEC2ContainerRegistryPullOnly",
            "AmazonEKSWorkerNodePolicy",
            "AmazonEKS_CNI_Policy",
            "AmazonSSMManagedInstanceCore",
        ]
        .map(|name| format!("{}{name}", Self::AWS_POLICY))
        .into()
    }

    /// The ARNs as IAM has them.
    pub fn arns(&self, partition: &str) -> BTreeSet<String> {
        self.policies.iter().map(|arn| arn.replace("${AWS::Partition}", partition)).collect()
    }
}

/// What the file said when it was last applied, where the template alone cannot tell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupMemo {
    pub sizes: Sizes,
    /// Whether the file chose the subnets. If not, the default of that day stays.
    pub chose_subnets: bool,
    /// Whether the file chose the policies. If not, the default of that day stays.
    pub chose_policies: bool,
}

impl GroupModel {
    /// Its fields by their names in the file. A file has `instanceTypes` or `instanceType`.
    pub fn fields(&self, layout: &Layout, lists_types: bool) -> Fields {
        let mut fields = Fields::default();
        self.fixed.add_fields(&mut fields, layout, lists_types);
        self.config.add_fields(&mut fields);
        fields.set_each("tags", &self.tags);
        self.launch.add_fields(&mut fields);
        self.role.add_fields(&mut fields);
        fields
    }

    /// The fields of a new group, less the defaults that nobody needs to review.
    pub fn new_fields(&self, layout: &Layout, lists_types: bool) -> Vec<FieldChange> {
        let mut usual = Fields::default();
        Volume::of(&ManagedNodeGroup::default()).add_fields(&mut usual);
        Role { policies: Role::default_policies(), inline_policy: None }.add_fields(&mut usual);
        self.fields(layout, lists_types).added_beyond(&usual)
    }
}

impl Role {
    fn add_fields(&self, fields: &mut Fields) {
        let names = self
            .policies
            .iter()
            .map(|arn| arn.split_once(":iam::aws:policy/").map_or(arn.as_str(), |(_, name)| name));
        fields.set("iam.attachPolicyARNs", json!(names.collect::<BTreeSet<_>>()));
        fields.set("iam.attachPolicy", self.inline_policy.clone());
    }
}

impl Fixed {
    fn add_fields(&self, fields: &mut Fields, layout: &Layout, lists_types: bool) {
        match self.instance_types.as_slice() {
            [only] if !lists_types => fields.set("instanceType", only.as_str()),
            all => fields.set("instanceTypes", all),
        }
        fields.set("spot", unless_default(self.spot));
        let family = match self.ami_type.split_once('_') {
            Some(("AL2023", _)) => "AmazonLinux2023",
            Some(("AL2", _)) => "AmazonLinux2",
            Some(("BOTTLEROCKET", _)) => "Bottlerocket",
            _ => &self.ami_type,
        };
        fields.set("amiFamily", family);
        fields.set("privateNetworking", unless_default(self.is_private()));
        let places = self.subnets.iter().filter_map(|subnet| match subnet {
            Subnet::Id(id) => Some(id.as_str()),
            exported => layout.zone_of(exported),
        });
        let mut places: Vec<&str> = places.collect();
        places.sort_unstable();
        fields.set("subnets", places);
    }
}

impl Config {
    fn add_fields(&self, fields: &mut Fields) {
        fields.set("minSize", self.scaling.min);
        fields.set("desiredCapacity", self.scaling.desired);
        fields.set("maxSize", self.scaling.max);
        fields.set_each("labels", &self.labels);
        let mut taints: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for Taint { key, value, effect } in &self.taints {
            taints.entry(key).or_default().push(format!("{value}:{effect:?}"));
        }
        for (key, effects) in taints {
            fields.set(format!("taints.{key}"), effects.join(", "));
        }
        if self.update != UpdateConfig::default() {
            fields.set("updateConfig.maxUnavailable", self.update.max_unavailable);
            fields.set(
                "updateConfig.maxUnavailablePercentage",
                self.update.max_unavailable_percentage,
            );
        }
    }
}

impl Volume {
    fn add_fields(&self, fields: &mut Fields) {
        fields.set("volumeSize", self.size);
        fields.set("volumeType", json!(self.kind));
        fields.set("volumeIOPS", self.iops);
        fields.set("volumeThroughput", self.throughput);
        fields.set("volumeEncrypted", unless_default(self.encrypted));
        fields.set("volumeKmsKeyID", self.kms_key.clone());
    }
}

impl Launch {
    fn add_fields(&self, fields: &mut Fields) {
        self.volume.add_fields(fields);
        fields.set("ssh.publicKeyName", self.key_name.clone());
        match &self.ssh {
            None => {}
            Some(SshSources::Anywhere) => fields.set("ssh.allow", "from anywhere"),
            Some(SshSources::Cidr(cidr)) => fields.set("ssh.allow", format!("from {cidr}")),
            Some(SshSources::Groups(groups)) => {
                fields.set("ssh.sourceSecurityGroupIds", json!(groups))
            }
        }
        fields.set("disableIMDSv1", self.allows_imds_v1.then_some(false));
        fields.set("disablePodIMDS", unless_default(self.blocks_pod_imds));
        add_settings(fields, "bottlerocket.settings", &self.bottlerocket);
    }
}

/// Text in Bottlerocket's settings may be a registry's password, so only switches show.
fn add_settings(fields: &mut Fields, prefix: &str, table: &Map<String, Value>) {
    for (key, value) in table {
        let path = format!("{prefix}.{key}");
        match value {
            Value::Object(inner) => add_settings(fields, &path, inner),
            Value::Bool(_) => fields.set(path, value.clone()),
            _ => fields.set_hidden(path, value.clone()),
        }
    }
}
