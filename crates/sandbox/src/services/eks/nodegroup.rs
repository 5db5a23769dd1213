//! A managed node group: its creation, description and deletion.

use std::time::Duration;

use serde_json::{Value, json};

use super::checks::{check_name, check_tags};
use super::errors::{bad_parameter, from_ec2};
use super::state::{
    Cluster, Nodegroup, NodegroupSettings, Release, Status, Taint, Target, Template,
};
use super::{images, nodes, scaling, versions};
use crate::error::{Result, refuse};
use crate::fields::Fields;
use crate::services::ec2::{catalogue, instances};
use crate::services::quotas;
use crate::world::Cx;

const CREATE_SECONDS: u32 = 150;
const GIVE_UP_SECONDS: u32 = 1200;
/// A client may make the CNI beside the group, and its own calls get no quicker with the time scale.
const LEAST_WAIT_FOR_CNI: Duration = Duration::from_secs(20);
const DELETE_SECONDS: u32 = 150;
/// AWS's default quota.
const MOST_NODES: i64 = 450;

impl NodegroupSettings {
    /// Takes the sizes and the update and repair settings that a request has, and checks the whole.
    pub fn merge(&mut self, input: &Value) -> Result<()> {
        let scaling = &input["scalingConfig"];
        self.min = scaling.int("minSize").unwrap_or(self.min);
        self.max = scaling.int("maxSize").unwrap_or(self.max);
        self.desired = scaling.int("desiredSize").unwrap_or(self.desired);
        for (key, config) in [
            ("updateConfig", &mut self.update_config),
            ("nodeRepairConfig", &mut self.repair_config),
        ] {
            if input.has(key) {
                *config = typed(&input[key]);
            }
        }
        let NodegroupSettings { min, max, desired, .. } = *self;
        if min < 0 || max < 1 {
            bad_parameter!("The minimum size must be at least 0, and the maximum size at least 1");
        }
        if min > desired {
            bad_parameter!("Minimum capacity {min} can't be greater than desired size {desired}");
        }
        if desired > max {
            bad_parameter!("Desired capacity {desired} can't be greater than max size {max}");
        }
        if desired > MOST_NODES {
            refuse!(
                "ResourceLimitExceededException",
                "A node group can have at most {MOST_NODES} nodes"
            );
        }
        if self.update_config.has("maxUnavailable")
            && self.update_config.has("maxUnavailablePercentage")
        {
            bad_parameter!(
                "Only one of maxUnavailable and maxUnavailablePercentage can be specified"
            );
        }
        let reserved = |key: &&String| {
            ["kubernetes.io/", "k8s.io/", "eks.amazonaws.com/"].iter().any(|p| key.starts_with(p))
        };
        if let Some(key) = self.labels.keys().find(reserved) {
            bad_parameter!(
                "Label {key} cannot start with reserved prefixes kubernetes.io/, k8s.io/, eks.amazonaws.com/"
            );
        }
        Ok(())
    }
}

/// Templates may quote numbers and booleans, which a JSON client would not read back.
fn typed(config: &Value) -> Value {
    let parse =
        |value: &Value| value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    config
        .entries()
        .map(|(key, value)| (key.clone(), parse(value).unwrap_or_else(|| value.clone())))
        .collect()
}

impl Template {
    /// With no version named it is the template's default, not its newest.
    pub fn resolve(cx: &Cx, spec: &Value) -> Result<Template> {
        if spec.has("id") == spec.has("name") {
            bad_parameter!(
                "Either provide launch template ID or launch template name in the request."
            );
        }
        let (id, template) =
            cx.ec2.launch_template(spec.text("id"), spec.text("name")).map_err(from_ec2)?;
        let (number, version) =
            template.version(&spec.text_or("version", "$Default")).map_err(from_ec2)?;
        let data = version.launch_template_data.clone();
        if data.has("IamInstanceProfile") {
            bad_parameter!(
                "Launch template {id} should not specify an instance profile. The noderole in your request will be used to construct an instance profile."
            );
        }
        Ok(Template {
            id,
            name: template.launch_template_name.clone(),
            version: number.to_string(),
            data,
        })
    }
}

impl Release {
    /// The release that a request names, or else the newest.
    pub fn choose(
        cx: &Cx,
        ami_type: &str,
        minor: u32,
        input: &Value,
        template: Option<Template>,
    ) -> Result<Release> {
        let image = template.as_ref().and_then(|template| template.data.text("ImageId"));
        let name = match (image, ami_type == "CUSTOM") {
            (Some(_), true) if input.has("version") || input.has("releaseVersion") => {
                bad_parameter!(
                    "You cannot specify the field kubernetesVersion or releaseVersion when using custom AMIs."
                )
            }
            (Some(image), true) => image,
            (Some(_), false) => bad_parameter!(
                "You cannot specify an AMI Type other than CUSTOM, when specifying an image id in your launch template."
            ),
            (None, true) => bad_parameter!(
                "You must specify an image id in your launch template when the AMI Type is CUSTOM."
            ),
            (None, false) if !images::exists(ami_type, minor) => {
                bad_parameter!(
                    "AMI Type {ami_type} is not supported for kubernetes version 1.{minor}"
                )
            }
            (None, false) => {
                let asked = input.text("releaseVersion");
                let unreleased = cx.faults.holds_back_images().into();
                let mut known = images::releases(ami_type, minor).into_iter().skip(unreleased);
                match known.find(|release| asked.as_ref().is_none_or(|asked| asked == release)) {
                    Some(release) => release,
                    None => bad_parameter!(
                        "Requested release version {} is not valid for kubernetes version 1.{minor}.",
                        asked.unwrap_or_default()
                    ),
                }
            }
        };
        Ok(Release { minor, name, template })
    }
}

pub fn create(cx: &mut Cx, cluster: &mut Cluster, input: &Value) -> Result<String> {
    let name = input.need("nodegroupName")?;
    check_name("nodegroup", &name, 63)?;
    cluster.check_up()?;
    if cluster.nodegroups.contains_key(&name) {
        refuse!(409 "ResourceInUseException", "NodeGroup already exists with name {name} and cluster name {}", cluster.name);
    }
    if input.text("version").is_some_and(|version| versions::minor(&version) != Some(cluster.minor))
    {
        bad_parameter!(
            "Nodegroup Kubernetes version should be equal to the cluster's version 1.{}",
            cluster.minor
        );
    }
    let template = input
        .has("launchTemplate")
        .then(|| Template::resolve(cx, &input["launchTemplate"]))
        .transpose()?;
    let data = template.as_ref().map_or(Value::Null, |template| template.data.clone());
    if template.is_some() && (input.has("diskSize") || input.has("remoteAccess")) {
        bad_parameter!("Disk size and remote access must be specified within the launch template.");
    }
    let ami_type = input
        .text_or("amiType", if data.has("ImageId") { "CUSTOM" } else { "AL2023_x86_64_STANDARD" });
    let capacity_type = input.text_or("capacityType", "ON_DEMAND");
    if !["ON_DEMAND", "SPOT", "CAPACITY_BLOCK"].contains(&capacity_type.as_str()) {
        bad_parameter!("The capacity type {capacity_type} is not valid");
    }
    let mut instance_types = input.texts("instanceTypes");
    if instance_types.is_empty() && !data.has("InstanceType") {
        instance_types.push("t3.medium".to_owned());
    }
    let mut settings = NodegroupSettings {
        min: 1,
        max: 2,
        desired: 2,
        labels: input.tags("labels"),
        taints: Taint::read_all(input.list("taints"))?,
        update_config: json!({"maxUnavailable": 1}),
        repair_config: Value::Null,
    };
    let scaling = &input["scalingConfig"];
    if !scaling.is_null()
        && !["minSize", "maxSize", "desiredSize"].iter().all(|key| scaling.int(key).is_some())
    {
        bad_parameter!(
            "When creating a node group, specify all or none of minSize, maxSize and desiredSize"
        );
    }
    settings.merge(input)?;
    quotas::GROUPS.check(cx, cluster.nodegroups.len() + 1)?;
    quotas::NODES.check(cx, settings.max.try_into().unwrap_or_default())?;
    let mut group = Nodegroup {
        arn: cx.region.arn("eks", &format!("nodegroup/{}/{name}/{}", cluster.name, cx.ids.uuid())),
        name: name.clone(),
        status: Status::Creating,
        settings,
        disk_size: template.is_none().then(|| input.int("diskSize").unwrap_or(20)),
        release: Release::choose(cx, &ami_type, cluster.minor, input, template)?,
        tags: check_tags(input.tags("tags"))?,
        issue: None,
        ami_type,
        capacity_type,
        instance_types,
        subnets: input.texts("subnets"),
        remote_access: input["remoteAccess"].clone(),
        node_role: input.need("nodeRole")?,
        modified: cx.clock.now,
        created: cx.clock.now,
        due: cx.clock.after(CREATE_SECONDS),
        gives_up: match nodes::has_cni(cluster) {
            true => cx.clock.after_exactly(GIVE_UP_SECONDS),
            false => cx
                .clock
                .after_exactly(GIVE_UP_SECONDS)
                .max(cx.clock.after_unscaled(LEAST_WAIT_FOR_CNI)),
        },
    };
    group.check(cx, cluster)?;
    if let Err(issue) = scaling::scale(cx, cluster, &group) {
        (group.issue, group.gives_up) = (Some(issue), cx.clock.after(60));
    }
    cluster.nodegroups.insert(name.clone(), group);
    Ok(name)
}

pub fn delete(cx: &mut Cx, cluster: &mut Cluster, name: &str) -> Result<()> {
    cluster.check_idle(&Target::Nodegroup(name.to_owned()))?;
    let group = cluster.nodegroup_mut(name)?;
    if group.status != Status::Deleting {
        (group.status, group.due) = (Status::Deleting, cx.clock.after(DELETE_SECONDS));
    }
    Ok(())
}

pub fn tick(cx: &mut Cx, cluster: &mut Cluster) -> bool {
    let (endpoint, has_cni) = (cluster.endpoint.address(), nodes::has_cni(cluster));
    let mut progress = false;
    cluster.nodegroups.retain(|_, group| {
        if group.status == Status::Deleting && cx.clock.reached(group.due) {
            scaling::remove(cx, group);
            progress = true;
            return false;
        }
        scaling::follow(cx, group);
        if group.status == Status::Creating
            && (cx.clock.reached(group.due) || cx.clock.reached(group.gives_up))
        {
            let obstacle = || nodes::obstacle(cx, group.instances(cx), &endpoint, has_cni);
            match group.issue.clone().or_else(obstacle) {
                None => group.status = Status::Active,
                issue if cx.clock.reached(group.gives_up) => {
                    (group.status, group.issue) = (Status::CreateFailed, issue)
                }
                Some(_) => {}
            }
            progress |= group.status != Status::Creating;
        }
        true
    });
    progress
}

impl Nodegroup {
    /// The launch template's data, or null.
    pub fn data(&self) -> &Value {
        self.release.template.as_ref().map_or(&Value::Null, |template| &template.data)
    }

    pub fn types(&self) -> Vec<String> {
        self.instance_types.iter().cloned().chain(self.data().text("InstanceType")).collect()
    }

    pub fn key_name(&self) -> Option<String> {
        self.data().text("KeyName").or_else(|| self.remote_access.text("ec2SshKey"))
    }

    pub fn security_groups(&self) -> Vec<String> {
        instances::security_groups(self.data())
    }

    /// What EKS refuses at once. Other faults show only when instances launch.
    pub fn check(&self, cx: &Cx, cluster: &Cluster) -> Result<()> {
        let arn = &self.node_role;
        let Some(role) = cx.iam.role_by_arn(arn) else {
            bad_parameter!("The role with arn {arn} cannot be found.");
        };
        if !role.trusts("ec2") {
            bad_parameter!(
                "Following required service principals [ec2.amazonaws.com] were not found in the trust relationships of nodeRole {arn}"
            );
        }
        if !["AmazonEKSWorkerNodePolicy", "AmazonEKSWorkerNodeMinimalPolicy", "AdministratorAccess"]
            .iter()
            .any(|p| role.has_policy(p))
        {
            bad_parameter!(
                "The provided role doesn't have the Amazon EKS Managed Policies associated with it. Please ensure the following policy is attached: AmazonEKSWorkerNodePolicy"
            );
        }
        if !self.instance_types.is_empty() && self.data().has("InstanceType") {
            bad_parameter!("Cannot specify instance types in launch template and API request");
        }
        for name in self.types() {
            let Some(kind) = catalogue::find(&name) else {
                bad_parameter!("The following supplied instance types do not exist: [{name}]");
            };
            if self.ami_type != "CUSTOM" && kind.is_arm() != self.ami_type.contains("ARM_64") {
                bad_parameter!(
                    "[{name}] is not a valid instance type for requested amiType {}",
                    self.ami_type
                );
            }
        }
        if self.subnets.is_empty() {
            bad_parameter!("Subnets are required");
        }
        for id in &self.subnets {
            if cx.ec2.subnets.get(id).map_err(from_ec2)?.vpc_id != cluster.vpc_id {
                bad_parameter!("Subnets specified must belong to the VPC {}", cluster.vpc_id);
            }
        }
        for id in self.security_groups() {
            if cx.ec2.groups.get(&id).map_err(from_ec2)?.vpc_id != cluster.vpc_id {
                bad_parameter!("Security group {id} must belong to the VPC {}", cluster.vpc_id);
            }
        }
        self.key_name().map_or(Ok(()), |name| cx.ec2.key_pair(&name).map(drop).map_err(from_ec2))
    }

    pub fn scaling_group_name(&self) -> String {
        format!("eks-{}-{}", self.name, self.arn.rsplit('/').next().unwrap_or(""))
    }

    pub fn describe(&self, cluster: &str) -> Value {
        let NodegroupSettings { min, max, desired, labels, taints, update_config, repair_config } =
            &self.settings;
        let template = self
            .release
            .template
            .as_ref()
            .map(|t| json!({"id": t.id, "name": t.name, "version": t.version}));
        let issues: Vec<_> =
            self.issue.iter().filter(|_| self.status != Status::Creating).collect();
        json!({
            "nodegroupName": self.name, "nodegroupArn": self.arn, "clusterName": cluster, "status": self.status,
            "version": versions::name(self.release.minor), "releaseVersion": self.release.name,
            "createdAt": self.created.epoch(), "modifiedAt": self.modified.epoch(),
            "capacityType": self.capacity_type, "amiType": self.ami_type, "nodeRole": self.node_role,
            "scalingConfig": {"minSize": min, "maxSize": max, "desiredSize": desired},
            "instanceTypes": (!self.instance_types.is_empty()).then_some(&self.instance_types),
            "subnets": self.subnets, "remoteAccess": self.remote_access, "diskSize": self.disk_size,
            "labels": labels, "taints": taints, "updateConfig": update_config, "nodeRepairConfig": repair_config,
            "resources": {"autoScalingGroups": [{"name": self.scaling_group_name()}]},
            "launchTemplate": template, "health": {"issues": issues}, "tags": self.tags,
        })
    }
}
