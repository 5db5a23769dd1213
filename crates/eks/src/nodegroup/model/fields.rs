//! A group's settings as a plan shows them, by their names in the file.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_asg::Instances;
use keelctl_plan::{FieldChange, Fields};
use serde_json::{Map, Value, json};

use super::group::{Capacity, Config, Fixed, GroupModel};
use super::launch::{Launch, PlacementGroup, SshSources, Volume};
use super::node_role::{NodeRoleSource, Role, Switch};
use crate::names::tag;
use crate::network::layout::{Layout, Subnet};
use crate::nodegroup::spec::nested::{UpdateConfig, VolumeSpec};
use crate::nodegroup::spec::taint::Taint;
use crate::values::unless_default;

fn list(items: &BTreeSet<String>) -> Value {
    if items.is_empty() { Value::Null } else { json!(items) }
}

fn add_each(fields: &mut Fields, prefix: &str, object: Value) {
    for (key, value) in object.as_object().into_iter().flatten() {
        fields.set(format!("{prefix}.{key}"), value.clone());
    }
}

impl GroupModel {
    /// Its fields. A file has `instanceTypes` or `instanceType`.
    pub fn fields(&self, layout: &Layout, lists_types: bool) -> Fields {
        let mut fields = Fields::default();
        match self.instance_types().as_slice() {
            [] => {}
            _ if self.fleet.mixed.is_some() => {}
            [only] if !(lists_types && self.fixed.is_managed()) => {
                fields.set("instanceType", only.as_str())
            }
            all => fields.set("instanceTypes", all),
        }
        add_each(&mut fields, "instanceSelector", json!(self.selector));
        fields.set("amiFamily", json!(self.family()));
        self.fixed.add_fields(&mut fields, layout);
        fields.set("launchTemplate.version", self.pins.launch_version);
        fields.set("releaseVersion", self.pins.release.clone());
        self.config.add_fields(&mut fields, self.fixed.is_managed());
        add_each(&mut fields, "nodeRepairConfig", json!(self.repair));
        self.add_fleet_fields(&mut fields, layout);
        fields.set_each("tags", &self.tags);
        if let Some(launch) = &self.launch {
            launch.add_fields(&mut fields, self.fixed.is_managed());
        }
        self.role.add_fields(&mut fields);
        fields
    }

    /// The fields of a new group, less the defaults that nobody needs to review.
    pub fn new_fields(&self, layout: &Layout, lists_types: bool) -> Vec<FieldChange> {
        let mut usual = Fields::default();
        Volume::of(&VolumeSpec::default()).add_fields(&mut usual, "");
        usual.set("volumeName", self.family().unwrap_or_default().main_device());
        usual.set("instanceName", crate::names::instance(&layout.cluster, &self.name));
        let defaults = [true, false].map(Role::default_policies);
        if defaults.contains(&self.role.plain_policies()) {
            Role { policies: self.role.plain_policies(), ..Role::default() }.add_fields(&mut usual);
        }
        self.fields(layout, lists_types).added_beyond(&usual)
    }

    fn add_fleet_fields(&self, fields: &mut Fields, layout: &Layout) {
        let fleet = &self.fleet;
        if let Some(mix) = &fleet.mixed {
            let mut set = |name, value| fields.set(format!("instancesDistribution.{name}"), value);
            if let Instances::Types(types) = &mix.instances {
                set("instanceTypes", json!(types));
            }
            set("onDemandBaseCapacity", json!(mix.on_demand_base));
            set("onDemandPercentageAboveBaseCapacity", json!(mix.on_demand_percentage));
            set("spotAllocationStrategy", json!(mix.spot_strategy));
            set("spotInstancePools", json!(mix.spot_pools));
            set("maxPrice", json!(mix.spot_max_price));
        }
        fields.set(
            "instancesDistribution.capacityRebalance",
            unless_default(fleet.capacity_rebalance),
        );
        fields.set("maxInstanceLifetime", fleet.max_instance_lifetime);
        fields.set("asgMetricsCollection", list(&fleet.metrics));
        fields.set("asgSuspendProcesses", list(&fleet.suspended_processes));
        fields.set("classicLoadBalancerNames", list(&fleet.load_balancers));
        fields.set("targetGroupARNs", list(&fleet.target_groups));
        let is_always_there = |key: &str| {
            !self.fixed.is_managed() && (key == "Name" || key == tag::in_cluster(&layout.cluster))
        };
        for (key, tag) in fleet.tags.iter().filter(|(key, _)| !is_always_there(key)) {
            fields.set(format!("autoScalingTags.{key}"), tag.value.as_str());
        }
    }
}

impl Role {
    fn add_fields(&self, fields: &mut Fields) {
        let name = |arn: String| {
            arn.split_once(":iam::aws:policy/").map_or(&*arn, |(_, name)| name).to_owned()
        };
        fields.set(
            "iam.attachPolicyARNs",
            list(&self.plain_policies().into_iter().map(name).collect()),
        );
        for switch in Switch::all().filter(|switch| switch.is_on(self)) {
            fields.set(format!("iam.withAddonPolicies.{}", switch.key), true);
        }
        fields.set("iam.attachPolicy", self.inline_policy.clone());
        fields.set("iam.instanceRolePermissionsBoundary", self.boundary.clone());
    }
}

impl Fixed {
    fn add_fields(&self, fields: &mut Fields, layout: &Layout) {
        fields.set("managed", (!self.is_managed()).then_some(false));
        fields.set("spot", unless_default(self.capacity == Capacity::Spot));
        fields.set("launchTemplate.id", self.launch_template.clone());
        fields.set("privateNetworking", unless_default(self.is_private()));
        let places = self.subnets.iter().filter_map(|subnet| match subnet {
            Subnet::Id(id) => Some(id.as_str()),
            listed => layout.get(listed).map(|it| it.alias.as_deref().unwrap_or(&it.zone)),
        });
        let mut places: Vec<&str> = places.collect();
        places.sort_unstable();
        fields.set("subnets", places);
        let role_field = match self.role {
            NodeRoleSource::Made | NodeRoleSource::Named(_) => "iam.instanceRoleName",
            NodeRoleSource::Role(_) => "iam.instanceRoleARN",
            NodeRoleSource::Profile(_) => "iam.instanceProfileARN",
        };
        fields.set(role_field, self.role.text());
        fields.set("efaEnabled", unless_default(self.has_efa));
        let lacks_group = !self.is_managed() && !self.has_security_group;
        fields.set("securityGroups.withLocal", lacks_group.then_some(false));
        let is_block = self.capacity == Capacity::Block;
        fields.set("instanceMarketOptions.marketType", is_block.then_some("capacity-block"));
    }
}

impl Config {
    fn add_fields(&self, fields: &mut Fields, is_managed: bool) {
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
        if !is_managed || self.update != UpdateConfig::default() {
            add_each(fields, "updateConfig", json!(self.update));
        }
    }
}

impl Volume {
    fn add_fields(&self, fields: &mut Fields, prefix: &str) {
        let mut set = |name, value| fields.set(format!("{prefix}{name}"), value);
        set("volumeSize", json!(self.size));
        set("volumeType", json!(self.kind));
        set("volumeIOPS", json!(self.iops));
        set("volumeThroughput", json!(self.throughput));
        set("volumeEncrypted", json!(self.encrypted.then_some(true)));
        set("volumeKmsKeyID", json!(self.kms_key));
        set("snapshotID", json!(self.snapshot));
    }
}

impl Launch {
    fn add_fields(&self, fields: &mut Fields, is_managed: bool) {
        fields.set(if self.is_image_chosen { "ami" } else { "image" }, self.image.clone());
        fields.set("instanceName", self.instance_name.as_str());
        fields.set("volumeName", self.main_device.as_str());
        for (device, volume) in &self.volumes {
            match volume.size {
                _ if *device == self.main_device => volume.add_fields(fields, ""),
                Some(_) => volume.add_fields(fields, &format!("additionalVolumes.{device}.")),
                // Bottlerocket's system disk only follows the main one's encryption.
                None => {}
            }
        }
        fields.set("ssh.publicKeyName", self.key_name.clone());
        match &self.ssh {
            None => {}
            Some(SshSources::Anywhere) => fields.set("ssh.allow", "from anywhere"),
            Some(SshSources::Cidr(cidr)) => fields.set("ssh.allow", format!("from {cidr}")),
            Some(SshSources::Groups(groups)) => {
                fields.set("ssh.sourceSecurityGroupIds", json!(groups))
            }
        }
        fields.set("securityGroups.attachIDs", list(&self.security_groups));
        fields.set(
            "securityGroups.withShared",
            (!is_managed && !self.has_shared_group).then_some(false),
        );
        if let Some(PlacementGroup::Named(name)) = &self.placement {
            fields.set("placement.groupName", name.as_str());
        }
        let target = self.reservation.capacity_reservation_target.clone().unwrap_or_default();
        let reservation = json!({
            "capacityReservationPreference": self.reservation.capacity_reservation_preference,
            "capacityReservationTarget": target.id.or(target.group_arn),
        });
        add_each(fields, "capacityReservation", reservation);
        fields.set(
            "instanceMarketOptions.marketType",
            self.is_capacity_block.then_some("capacity-block"),
        );
        fields.set("disableIMDSv1", self.allows_imds_v1.then_some(false));
        fields.set("disablePodIMDS", unless_default(self.blocks_pod_imds));
        fields.set("ebsOptimized", self.is_ebs_optimized);
        fields.set("enableDetailedMonitoring", unless_default(self.is_monitored));
        fields.set("enclaveEnabled", unless_default(self.has_enclaves));
        fields.set("cpuCredits", json!(self.cpu_credits));

        let boot = &self.boot;
        fields.set("maxPodsPerNode", boot.max_pods);
        fields.set("clusterDNS", boot.dns.clone());
        add_each(fields, "kubeletExtraConfig", boot.kubelet.clone().into());
        // People put tokens in these.
        fields.set_hidden(
            "preBootstrapCommands",
            (!boot.before.is_empty()).then(|| boot.before.clone()),
        );
        fields.set_hidden("overrideBootstrapCommand", boot.instead.clone());
        add_settings(fields, "bottlerocket.settings", &boot.bottlerocket);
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
