//! A control plane: its creation, description and deletion.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::checks::{check_name, check_tags};
use super::cluster_config::{LOG_TYPES, check_key, inert_defaults};
use super::errors::{bad_parameter, from_ec2, not_found};
use super::state::{Addon, Cluster, Config, Nodegroup, Status, Target};
use super::versions;
use crate::error::{ApiError, Result, refuse};
use crate::fields::{Fields, Tags};
use crate::kubernetes::{Endpoint, objects};
use crate::services::ec2::cidr::parse_cidr;
use crate::services::ec2::security;
use crate::services::quotas;
use crate::world::Cx;

const CREATE_SECONDS: u32 = 540;
const DELETE_SECONDS: u32 = 180;

pub fn create(cx: &mut Cx, input: &Value) -> Result<String> {
    let name = input.need("name")?;
    check_name("cluster", &name, 100)?;
    if cx.eks.clusters.contains_key(&name) {
        refuse!(409 "ResourceInUseException", "Cluster already exists with name: {name}");
    }
    quotas::CLUSTERS.check(cx, cx.eks.clusters.len() + 1)?;
    let version = input.text_or("version", &versions::name(versions::DEFAULT));
    let Some(minor) = versions::minor(&version).filter(|minor| versions::SUPPORTED.contains(minor))
    else {
        bad_parameter!("unsupported Kubernetes version {version}");
    };
    let role_arn = input.need("roleArn")?;
    if !cx.iam.role_by_arn(&role_arn).is_some_and(|role| role.trusts("eks")) {
        bad_parameter!(
            "Role with arn: {role_arn}, could not be assumed because it does not exist or the trusted entity is not correct"
        );
    }
    let defaults = Config {
        subnet_ids: Vec::new(),
        security_group_ids: Vec::new(),
        public_access: true,
        private_access: false,
        public_cidrs: vec!["0.0.0.0/0".to_owned()],
        logging: BTreeSet::new(),
        authentication_mode: "CONFIG_MAP".to_owned(),
        support_type: "EXTENDED".to_owned(),
        deletion_protection: false,
        egress_mode: None,
        load_balancing: false,
        inert: inert_defaults(),
    };
    let mut config = defaults.with(input)?;
    if !input.list("encryptionConfig").is_empty() {
        check_key(cx, &input["encryptionConfig"])?;
        config.inert.set("encryptionConfig", input["encryptionConfig"].clone());
    }
    if config.authentication_mode == "CONFIG_MAP"
        && input["accessConfig"].flag("bootstrapClusterCreatorAdminPermissions") == Some(false)
    {
        bad_parameter!(
            "bootstrapClusterCreatorAdminPermissions must be true if cluster authentication mode is set to CONFIG_MAP"
        );
    }
    let vpc_id = config.check(cx, minor)?;
    let network = &input["kubernetesNetworkConfig"];
    let service_cidr = service_cidr(cx, network, &config, &vpc_id)?;
    let tags = check_tags(input.tags("tags"))?;

    let cannot_serve = |error| {
        ApiError::new("ServerException", format!("Cannot open a Kubernetes endpoint: {error}"))
            .status(500)
    };
    let mut endpoint = Endpoint::generate().map_err(cannot_serve)?;
    cx.listeners.push(endpoint.listen(cx.region, &name).map_err(cannot_serve)?);
    let cluster = Cluster {
        arn: cx.region.arn("eks", &format!("cluster/{name}")),
        name: name.clone(),
        status: Status::Creating,
        minor,
        config,
        tags,
        security_group_id: create_security_group(cx, &name, &vpc_id)?,
        vpc_id,
        self_managed_addons: input.flag("bootstrapSelfManagedAddons").unwrap_or(true),
        endpoint,
        nodegroups: BTreeMap::new(),
        addons: BTreeMap::new(),
        updates: Vec::new(),
        subresources: Default::default(),
        id: cx.ids.uuid().replace('-', "").to_uppercase(),
        role_arn,
        ip_family: network.text_or("ipFamily", "ipv4"),
        service_cidr,
        creator_is_admin: input["accessConfig"]
            .flag("bootstrapClusterCreatorAdminPermissions")
            .unwrap_or(true),
        created: cx.clock.now,
        due: cx.clock.after(CREATE_SECONDS),
    };
    cluster.take_effect(cx);
    cx.eks.clusters.insert(name.clone(), cluster);
    Ok(name)
}

fn service_cidr(cx: &Cx, network: &Value, config: &Config, vpc_id: &str) -> Result<String> {
    if network["ipFamily"] == "ipv6" {
        let lacks_range =
            |id: &&String| cx.ec2.subnets.get(id).is_ok_and(|it| it.ipv6_cidr_block.is_none());
        if let Some(id) = config.subnet_ids.iter().find(lacks_range) {
            bad_parameter!("The subnet {id} has no IPv6 CIDR block, which the ipv6 family needs");
        }
        if network.has("serviceIpv4Cidr") {
            bad_parameter!("serviceIpv4Cidr cannot be given for the ipv6 family");
        }
        return Ok("fd12:3456:789a::/108".to_owned());
    }
    let in_ten = cx.ec2.vpcs.get(vpc_id)?.cidr_block.addr().octets()[0] == 10;
    let text =
        network.text_or("serviceIpv4Cidr", if in_ten { "172.20.0.0/16" } else { "10.100.0.0/16" });
    let services = parse_cidr(&text).map_err(from_ec2)?;
    if cx
        .ec2
        .ranges(vpc_id)
        .iter()
        .any(|range| range.contains(&services) || services.contains(range))
    {
        bad_parameter!("The service CIDR {text} overlaps with a CIDR of the VPC");
    }
    Ok(text)
}

fn create_security_group(cx: &mut Cx, cluster: &str, vpc_id: &str) -> Result<String> {
    let name = format!("eks-cluster-sg-{cluster}-{}", cx.ids.suffix(9).to_lowercase());
    let tags = Tags::from([
        ("Name".to_owned(), name.clone()),
        ("aws:eks:cluster-name".to_owned(), cluster.to_owned()),
        (format!("kubernetes.io/cluster/{cluster}"), "owned".to_owned()),
    ]);
    let id = security::create_group(cx, vpc_id, &name, "EKS created security group", tags)?;
    security::authorize(
        cx,
        &id,
        &json!({"IpProtocol": "-1", "SourceSecurityGroupId": id}),
        false,
        true,
    )?;
    Ok(id)
}

pub fn delete(cx: &mut Cx, name: &str) -> Result<()> {
    let cluster = cx.eks.cluster_mut(name)?;
    if cluster.config.deletion_protection {
        refuse!(
            "InvalidRequestException",
            "Cluster {name} has deletion protection enabled and cannot be deleted."
        );
    }
    if !cluster.nodegroups.is_empty() {
        refuse!(409 "ResourceInUseException", "Cluster has nodegroups attached");
    }
    if let Some(holder) = cluster.subresources.holder() {
        refuse!(409 "ResourceInUseException", "Cluster has {holder} attached");
    }
    if cluster.running_update(&Target::Cluster).is_some() {
        refuse!(409 "ResourceInUseException", "Cannot delete because cluster {name} currently has an update in progress");
    }
    if cluster.status != Status::Deleting {
        (cluster.status, cluster.due) = (Status::Deleting, cx.clock.after(DELETE_SECONDS));
    }
    Ok(())
}

pub fn tick(cx: &mut Cx, clusters: &mut BTreeMap<String, Cluster>) -> bool {
    let mut progress = false;
    clusters.retain(|_, cluster| {
        let due = matches!(cluster.status, Status::Creating | Status::Deleting)
            && cx.clock.reached(cluster.due)
            && objects::has_started(cx, &cluster.name);
        progress |= due;
        if due && cluster.status == Status::Deleting {
            cx.ec2.interfaces.remove(&cluster.arn);
            // As on AWS, a group that something still refers to is left behind.
            cx.ec2.delete_group(&cluster.security_group_id).ok();
            return false;
        }
        if due {
            cluster.status = Status::Active;
        }
        true
    });
    progress
}

impl Cluster {
    /// Does in other services what its configuration implies.
    pub fn take_effect(&self, cx: &mut Cx) {
        if !self.config.logging.is_empty() {
            // As on AWS, it outlives the cluster, and so may be there already.
            crate::services::logs::create_group(cx, &format!("/aws/eks/{}/cluster", self.name))
                .ok();
        }
        let groups = self.config.security_group_ids.iter().chain([&self.security_group_id]);
        cx.ec2.interfaces.insert(
            self.arn.clone(),
            self.config.subnet_ids.iter().chain(groups).cloned().collect(),
        );
    }

    pub fn is_up(&self) -> bool {
        matches!(self.status, Status::Active | Status::Updating)
    }

    pub fn check_up(&self) -> Result<()> {
        if !self.is_up() {
            refuse!("InvalidRequestException", "Cluster '{}' is not in ACTIVE status", self.name);
        }
        Ok(())
    }

    pub fn nodegroup(&self, name: &str) -> Result<&Nodegroup> {
        self.nodegroups
            .get(name)
            .ok_or_else(|| not_found(format!("No node group found for name: {name}.")))
    }

    pub fn nodegroup_mut(&mut self, name: &str) -> Result<&mut Nodegroup> {
        self.nodegroups
            .get_mut(name)
            .ok_or_else(|| not_found(format!("No node group found for name: {name}.")))
    }

    pub fn addon(&mut self, name: &str) -> Result<&mut Addon> {
        self.addons
            .get_mut(name)
            .ok_or_else(|| not_found(format!("No addon: {name} found in cluster: {}", self.name)))
    }

    pub fn describe(&self, cx: &Cx) -> Value {
        let config = &self.config;
        let born = self.status != Status::Creating;
        let (on, off): (Vec<&str>, Vec<&str>) =
            LOG_TYPES.iter().partition(|kind| config.logging.contains(**kind));
        let logging = [(on, true), (off, false)].into_iter().filter(|(types, _)| !types.is_empty());
        let logging: Value =
            logging.map(|(types, enabled)| json!({"types": types, "enabled": enabled})).collect();
        let host = format!("oidc.eks.{}.{}", cx.region.name, cx.region.url_suffix());
        let issuer = match cx.iam.has_local_issuers {
            true => format!("{}/{host}/id/{}", self.endpoint.url(), self.id),
            false => format!("https://{host}/id/{}", self.id),
        };
        let services = if self.ip_family == "ipv6" { "serviceIpv6Cidr" } else { "serviceIpv4Cidr" };
        let mut described = json!({
            "name": self.name, "arn": self.arn, "createdAt": self.created.epoch(), "status": self.status,
            "version": versions::name(self.minor), "platformVersion": "eks.1", "roleArn": self.role_arn,
            "endpoint": born.then(|| self.endpoint.url()),
            "certificateAuthority": {"data": born.then(|| self.endpoint.authority())},
            "identity": born.then(|| json!({"oidc": {"issuer": issuer}})),
            "resourcesVpcConfig": {
                "vpcId": self.vpc_id, "subnetIds": config.subnet_ids, "securityGroupIds": config.security_group_ids,
                "clusterSecurityGroupId": born.then_some(&self.security_group_id),
                "endpointPublicAccess": config.public_access, "endpointPrivateAccess": config.private_access,
                "publicAccessCidrs": config.public_cidrs,
                "controlPlaneEgressMode": config.egress_mode.as_deref().unwrap_or("AWS_MANAGED"),
            },
            "kubernetesNetworkConfig": {
                services: self.service_cidr, "ipFamily": self.ip_family,
                "elasticLoadBalancing": {"enabled": config.load_balancing},
            },
            "logging": {"clusterLogging": logging},
            // The creator's flag is write-only: only the reply to the creation has it.
            "accessConfig": {
                "authenticationMode": config.authentication_mode,
                "bootstrapClusterCreatorAdminPermissions": (self.created == cx.clock.now).then_some(self.creator_is_admin),
            },
            "upgradePolicy": {"supportType": config.support_type}, "deletionProtection": config.deletion_protection,
            "health": {"issues": []}, "tags": self.tags,
        });
        config.inert.entries().for_each(|(key, value)| described.set(key, value.clone()));
        described
    }
}

/// Takes a cluster out of the world for the length of `work`, which can then change both.
pub fn with_cluster<T>(
    cx: &mut Cx,
    name: &str,
    work: impl FnOnce(&mut Cx, &mut Cluster) -> Result<T>,
) -> Result<T> {
    let mut cluster = cx
        .eks
        .clusters
        .remove(name)
        .ok_or_else(|| not_found(format!("No cluster found for name: {name}.")))?;
    let result = work(cx, &mut cluster);
    cx.eks.clusters.insert(name.to_owned(), cluster);
    result
}
