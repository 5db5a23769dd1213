//! All that EKS remembers.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::errors::{bad_parameter, not_found};
use super::versions::{self, ADDONS};
use crate::clock::Time;
use crate::error::Result;
use crate::fields::{Fields, Tags, glob, pascal, tag_list};
use crate::kubernetes::endpoint::Endpoint;
use crate::services::item::Item;

#[derive(Default, Serialize, Deserialize)]
pub struct Eks {
    pub clusters: BTreeMap<String, Cluster>,
    /// The replies to recent requests that carried a token.
    pub replies: IndexMap<String, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Creating,
    Active,
    Updating,
    Deleting,
    Degraded,
    CreateFailed,
}

/// A health issue, or the error of an update.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Issue {
    pub code: String,
    pub message: String,
}

impl Status {
    /// Ends a creation or deletion that `is_due`, and says whether the thing is still there.
    pub fn settle(&mut self, is_due: bool, progress: &mut bool) -> bool {
        *progress |= is_due && matches!(self, Status::Creating | Status::Deleting);
        if is_due && *self == Status::Creating {
            *self = Status::Active;
        }
        !(is_due && *self == Status::Deleting)
    }
}

impl Issue {
    pub fn new(code: &str, message: impl Into<String>) -> Issue {
        Issue { code: code.to_owned(), message: message.into() }
    }
}

impl Eks {
    pub fn cluster(&self, name: &str) -> Result<&Cluster> {
        self.clusters
            .get(name)
            .ok_or_else(|| not_found(format!("No cluster found for name: {name}.")))
    }

    pub fn cluster_mut(&mut self, name: &str) -> Result<&mut Cluster> {
        self.clusters
            .get_mut(name)
            .ok_or_else(|| not_found(format!("No cluster found for name: {name}.")))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Addon {
    pub name: String,
    pub arn: String,
    pub status: Status,
    pub settings: AddonSettings,
    pub tags: Tags,
    pub modified: Time,
    pub created: Time,
    pub due: Time,
    #[serde(default)]
    pub namespace: Option<String>,
    /// Why its creation fails.
    #[serde(default)]
    pub conflict: Option<Issue>,
    /// Whether a Fargate profile was there to take its first pods.
    #[serde(default)]
    pub began_on_fargate: bool,
}

impl Addon {
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(versions::usual_namespace(&self.name))
    }

    pub fn describe(&self, cluster: &Cluster) -> Value {
        let issue = match self.status {
            Status::Degraded => Some(Issue::new(
                "InsufficientNumberOfReplicas",
                "The add-on is unhealthy because all deployments have all pods unscheduled: no nodes available to schedule pods",
            )),
            Status::CreateFailed => self.conflict.clone(),
            _ => None,
        };
        let identities =
            cluster.subresources.associations.values().filter(|it| it.is_of(&self.arn));
        json!({
            "addonName": self.name, "addonArn": self.arn, "clusterName": cluster.name, "status": self.status,
            "addonVersion": self.settings.version, "serviceAccountRoleArn": self.settings.role_arn,
            "configurationValues": self.settings.values, "health": {"issues": issue.as_slice()},
            "podIdentityAssociations": identities.map(|it| it.arn.as_str()).collect::<Value>(),
            "namespaceConfig": {"namespace": self.namespace()},
            "createdAt": self.created.epoch(), "modifiedAt": self.modified.epoch(), "tags": self.tags,
        })
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct AddonSettings {
    pub version: Option<String>,
    pub role_arn: Option<String>,
    pub values: Option<String>,
}

impl AddonSettings {
    /// These settings with whatever a request sets. An empty string clears one.
    pub fn with(&self, name: &str, minor: u32, input: &Value) -> Result<AddonSettings> {
        let Some(offer) = ADDONS.iter().find(|offer| offer.name == name) else {
            bad_parameter!(
                "Addon {name} specified is not supported in 1.{minor} kubernetes version"
            );
        };
        let asked = input.text("addonVersion").or_else(|| self.version.clone());
        let build = offer.builds.iter().find(|(version, fits, defaults)| match &asked {
            Some(asked) => asked == version && fits.contains(&minor),
            None => defaults.contains(&minor),
        });
        let Some((version, ..)) = build else {
            bad_parameter!("Addon version specified is not supported");
        };
        if !["NONE", "OVERWRITE", "PRESERVE"]
            .contains(&input.text_or("resolveConflicts", "NONE").as_str())
        {
            bad_parameter!("resolveConflicts must be one of NONE, OVERWRITE, PRESERVE");
        }
        let values = input.text("configurationValues").or_else(|| self.values.clone());
        let values = values.filter(|text| !text.is_empty());
        // An update that names no role leaves the add-on with none.
        let role_arn = input.text("serviceAccountRoleArn");
        if role_arn.as_deref() == Some("") {
            bad_parameter!("serviceAccountRoleArn must have a length of at least 1");
        }
        if values
            .as_ref()
            .is_some_and(|text| !serde_saphyr::from_str::<Value>(text).is_ok_and(|v| v.is_object()))
        {
            bad_parameter!(
                "ConfigurationValue provided in request is not supported: it is not a JSON or YAML object"
            );
        }
        if let Some(values) = values.as_ref().and_then(|text| serde_saphyr::from_str(text).ok()) {
            super::addon_schema::check(name, &values)?;
        }
        Ok(AddonSettings { version: Some((*version).to_owned()), role_arn, values })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Cluster {
    pub name: String,
    pub arn: String,
    pub status: Status,
    pub minor: u32,
    pub config: Config,
    pub tags: Tags,
    pub vpc_id: String,
    pub security_group_id: String,
    /// Whether it came with a CNI, without the add-on.
    pub self_managed_addons: bool,
    pub endpoint: Endpoint,
    pub nodegroups: BTreeMap<String, Nodegroup>,
    pub addons: BTreeMap<String, Addon>,
    pub updates: Vec<Update>,
    #[serde(default)]
    #[serde(rename = "attached")]
    pub subresources: Subresources,
    pub id: String,
    pub role_arn: String,
    pub ip_family: String,
    pub service_cidr: String,
    pub creator_is_admin: bool,
    pub created: Time,
    /// When its creation or deletion is done.
    pub due: Time,
}

/// What `UpdateClusterConfig` can change.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub subnet_ids: Vec<String>,
    pub security_group_ids: Vec<String>,
    pub public_access: bool,
    pub private_access: bool,
    pub public_cidrs: Vec<String>,
    pub logging: BTreeSet<String>,
    pub authentication_mode: String,
    pub support_type: String,
    pub deletion_protection: bool,
    #[serde(default)]
    pub egress_mode: Option<String>,
    #[serde(default)]
    pub load_balancing: bool,
    pub inert: Value,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Nodegroup {
    pub name: String,
    pub arn: String,
    pub status: Status,
    pub settings: NodegroupSettings,
    pub release: Release,
    pub tags: Tags,
    pub issue: Option<Issue>,
    pub ami_type: String,
    pub capacity_type: String,
    /// Empty where the launch template names the type.
    pub instance_types: Vec<String>,
    pub subnets: Vec<String>,
    pub disk_size: Option<i64>,
    pub remote_access: Value,
    pub modified: Time,
    pub node_role: String,
    pub created: Time,
    /// The earliest end of its creation, or the end of its deletion.
    pub due: Time,
    pub gives_up: Time,
}

/// What `UpdateNodegroupConfig` can change.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct NodegroupSettings {
    pub min: i64,
    pub max: i64,
    pub desired: i64,
    pub labels: Tags,
    pub taints: Vec<Taint>,
    pub update_config: Value,
    pub repair_config: Value,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    pub value: Option<String>,
    pub effect: String,
}

impl Taint {
    pub fn read_all(list: &[Value]) -> Result<Vec<Taint>> {
        let read = |taint: &Value| {
            let effect = taint.need("effect")?;
            if !["NO_SCHEDULE", "NO_EXECUTE", "PREFER_NO_SCHEDULE"].contains(&effect.as_str()) {
                bad_parameter!(
                    "The taint effect {effect} is not one of NO_SCHEDULE, NO_EXECUTE, PREFER_NO_SCHEDULE"
                );
            }
            Ok(Taint {
                key: taint.need("key")?,
                value: taint.text("value").filter(|v| !v.is_empty()),
                effect,
            })
        };
        list.iter().map(read).collect()
    }

    /// A node has one taint for each key and effect.
    pub fn same_slot(&self, other: &Taint) -> bool {
        self.key == other.key && self.effect == other.effect
    }
}

/// What `UpdateNodegroupVersion` can change, by replacing the instances.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub minor: u32,
    pub name: String,
    pub template: Option<Template>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Template {
    pub id: String,
    pub name: String,
    pub version: String,
    /// A copy, as EKS keeps: the group outlives the template that it was made from.
    pub data: Value,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub arn: String,
    pub tags: Tags,
    pub is_of_eks: bool,
    pub kind: String,
    pub username: String,
    pub groups: Vec<String>,
    /// Each policy's scope.
    pub policies: BTreeMap<String, Value>,
    pub created: Time,
}

#[derive(Serialize, Deserialize)]
pub struct Capability {
    pub arn: String,
    pub tags: Tags,
    pub status: Status,
    /// In the API's shape.
    pub fields: Value,
    pub due: Time,
}

#[derive(Serialize, Deserialize)]
pub struct Profile {
    pub arn: String,
    pub tags: Tags,
    pub status: Status,
    /// In the API's shape.
    pub fields: Value,
    pub due: Time,
}

impl Profile {
    pub fn role(&self) -> String {
        self.fields.text_or("podExecutionRoleArn", "")
    }

    /// Whether it takes a new pod of this namespace that has these labels.
    pub fn takes(&self, namespace: &str, labels: &Value) -> bool {
        let fits = |selector: &Value| {
            glob(&selector.text_or("namespace", ""), namespace)
                && selector
                    .tags("labels")
                    .iter()
                    .all(|(key, value)| labels.text(key).is_some_and(|it| glob(value, &it)))
        };
        self.status == Status::Active && self.fields.list("selectors").iter().any(fits)
    }

    pub fn describe(&self) -> Value {
        let mut described = self.fields.clone();
        described.set("status", json!(self.status));
        described.set("tags", json!(self.tags));
        described
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Subresources {
    /// By principal.
    pub entries: BTreeMap<String, Entry>,
    /// Whether the entries that a cluster starts with have been made.
    pub has_first_entries: bool,
    /// The roles in use whose entries EKS has seen to.
    #[serde(default)]
    pub served: Vec<String>,
    /// By ID.
    pub associations: BTreeMap<String, Association>,
    pub profiles: BTreeMap<String, Profile>,
    pub provider: Option<Provider>,
    pub capabilities: BTreeMap<String, Capability>,
    /// When the last refresh of its insights ends, and the versions of the add-ons that it saw.
    pub refresh: Option<(Time, BTreeMap<String, String>)>,
}

impl Subresources {
    /// The ARN and tags of each object.
    pub fn tagged(&mut self) -> impl Iterator<Item = (&String, &mut Tags)> {
        (self.entries.values_mut().map(|it| (&it.arn, &mut it.tags)))
            .chain(self.associations.values_mut().map(|it| (&it.arn, &mut it.tags)))
            .chain(self.profiles.values_mut().map(|it| (&it.arn, &mut it.tags)))
            .chain(self.provider.iter_mut().map(|it| (&it.arn, &mut it.tags)))
            .chain(self.capabilities.values_mut().map(|it| (&it.arn, &mut it.tags)))
    }

    /// What keeps the cluster from being deleted.
    pub fn holder(&self) -> Option<&'static str> {
        let profiles = (!self.profiles.is_empty()).then_some("Fargate profiles");
        profiles.or((!self.capabilities.is_empty()).then_some("capabilities"))
    }

    /// The entries that EKS made by itself are left out.
    pub fn inventory(&self, cluster: &str) -> Vec<Item> {
        let item = |kind: &str, id: &str, described: Value, tags: &Tags| {
            let mut properties = pascal(&described);
            properties.set("Tags", tag_list(tags));
            Item::new(&format!("AWS::EKS::{kind}"), id, properties)
        };
        let entries = self.entries.iter().filter(|(_, it)| !it.is_of_eks).map(|(principal, it)| {
            let mut described = it.describe(cluster, principal);
            described.set("accessPolicies", it.associated().collect::<Value>());
            item("AccessEntry", &format!("{principal}|{cluster}"), described, &it.tags)
        });
        entries
            .chain(
                self.associations
                    .values()
                    .map(|it| item("PodIdentityAssociation", &it.arn, it.describe(), &it.tags)),
            )
            .chain(self.profiles.iter().map(|(name, it)| {
                item("FargateProfile", &format!("{cluster}|{name}"), it.describe(), &it.tags)
            }))
            .chain(
                self.provider
                    .iter()
                    .map(|it| item("IdentityProviderConfig", &it.arn, it.describe(), &it.tags)),
            )
            .chain(
                self.capabilities
                    .values()
                    .map(|it| item("Capability", &it.arn, it.describe(), &it.tags)),
            )
            .collect()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Association {
    pub arn: String,
    pub tags: Tags,
    /// In the API's shape.
    pub fields: Value,
}

#[derive(Serialize, Deserialize)]
pub struct Provider {
    pub arn: String,
    pub tags: Tags,
    pub status: Status,
    /// In the API's shape.
    pub fields: Value,
}

impl Provider {
    pub fn describe(&self) -> Value {
        let mut described = self.fields.clone();
        described.set("identityProviderConfigArn", self.arn.as_str());
        described.set("status", json!(self.status));
        described.set("tags", json!(self.tags));
        described
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Target {
    Cluster,
    Nodegroup(String),
    Addon(String),
    Capability(String),
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    Version(u32),
    Config(Config),
    NodegroupSettings(String, NodegroupSettings),
    NodegroupRelease(String, Release),
    Addon(String, AddonSettings),
    /// A capability, with all its fields afterwards.
    Capability(String, Value),
    /// The identity provider comes or goes.
    Provider,
}

impl Change {
    pub fn target(&self) -> Target {
        match self {
            Change::Version(_) | Change::Config(_) | Change::Provider => Target::Cluster,
            Change::NodegroupSettings(name, _) | Change::NodegroupRelease(name, _) => {
                Target::Nodegroup(name.clone())
            }
            Change::Addon(name, _) => Target::Addon(name.clone()),
            Change::Capability(name, _) => Target::Capability(name.clone()),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Update {
    pub id: String,
    pub target: Target,
    pub error: Option<Issue>,
    pub kind: String,
    pub params: Vec<(String, String)>,
    /// Taken when the update ends.
    pub change: Option<Change>,
    pub created: Time,
    pub due: Time,
}

impl Update {
    pub fn describe(&self) -> Value {
        let status = match (&self.change, &self.error) {
            (Some(_), _) => "InProgress",
            (None, Some(_)) => "Failed",
            (None, None) => "Successful",
        };
        let params: Value =
            self.params.iter().map(|(kind, value)| json!({"type": kind, "value": value})).collect();
        let errors: Value = self
            .error
            .iter()
            .map(|e| json!({"errorCode": e.code, "errorMessage": e.message}))
            .collect();
        json!({
            "id": self.id, "status": status, "type": self.kind, "params": params,
            "createdAt": self.created.epoch(), "errors": errors,
        })
    }
}
