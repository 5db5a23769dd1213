//! A group's settings as a plan shows them, by their names in the file.
//!
//! Each model is destructured without `..`, so that no new setting can change unseen.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_asg::Instances;
use keelctl_plan::{FieldChange, Fields};
use serde_json::{Map, Value, json};

use super::group::{ByKind, Capacity, GroupConfig, GroupModel, Managed, SelfManaged};
use super::launch::{Launch, PlacementGroup, SshSources, Volume};
use super::node_role::{AddonSwitch, NodeRole, NodeRoleSource};
use crate::names::tag;
use crate::network::{Layout, Subnet};
use crate::nodegroup::spec::{Taint, UpdateConfig, VolumeSpec};
use crate::nodegroup::user_data::boot::Boot;
use crate::values::{if_off, if_on, texts};

fn add_market_type(fields: &mut Fields, is_capacity_block: bool) {
    fields.set("instanceMarketOptions.marketType", is_capacity_block.then_some("capacity-block"));
}

fn add_each(fields: &mut Fields, prefix: &str, object: Value) {
    for (key, value) in object.as_object().into_iter().flatten() {
        fields.set(format!("{prefix}.{key}"), value.clone());
    }
}

impl GroupModel {
    /// Its fields. `lists_types` says that the file has `instanceTypes`, and not `instanceType`.
    pub fn fields(&self, layout: &Layout, lists_types: bool) -> Fields {
        let Self {
            name: _,
            actual_name: _,
            by_kind,
            subnets: _,
            role_source: _,
            role,
            config,
            tags,
            asg,
            selector,
            memo: _,
        } = self;
        let mut fields = Fields::default();
        match self.instance_types().as_slice() {
            [] => {}
            _ if asg.mixed.is_some() => {}
            [only] if !(lists_types && self.is_managed()) => {
                fields.set("instanceType", only.as_str())
            }
            all => fields.set("instanceTypes", all),
        }
        add_each(&mut fields, "instanceSelector", json!(selector));
        fields.set("amiFamily", json!(self.family()));
        match by_kind {
            ByKind::Managed(managed) => {
                let Managed { instance_types: _, capacity, ami_type: _, launch: _, pins, repair } =
                    managed;
                fields.set("spot", if_on(*capacity == Capacity::Spot));
                fields.set("launchTemplate.id", managed.users_template().cloned());
                self.add_placement_fields(&mut fields, layout);
                add_market_type(&mut fields, *capacity == Capacity::Block);
                fields.set("launchTemplate.version", pins.launch_version);
                fields.set("releaseVersion", pins.release.clone());
                config.add_fields(&mut fields, UpdateConfig::default());
                add_each(&mut fields, "nodeRepairConfig", json!(repair));
            }
            ByKind::SelfManaged(SelfManaged {
                launch: _,
                has_security_group,
                has_shared_group: _,
                has_egress_rules: _,
                has_access_entry: _,
            }) => {
                fields.set("managed", false);
                self.add_placement_fields(&mut fields, layout);
                fields.set("securityGroups.withLocal", if_off(*has_security_group));
                config.add_fields(&mut fields, UpdateConfig::UNSET);
            }
        }
        self.add_asg_fields(&mut fields, layout);
        fields.set_each("tags", tags);
        if let Some(launch) = self.launch() {
            launch
                .add_fields(&mut fields, self.self_managed().is_none_or(|it| it.has_shared_group));
        }
        role.add_fields(&mut fields);
        fields
    }

    /// The fields of a new group, less the defaults that nobody needs to review.
    pub fn new_fields(&self, layout: &Layout, lists_types: bool) -> Vec<FieldChange> {
        let mut usual = Fields::default();
        Volume::of(&VolumeSpec::default()).add_fields(&mut usual, "");
        usual.set("volumeName", self.family().unwrap_or_default().main_device());
        usual.set("instanceName", crate::names::instance(&layout.cluster, &self.name));
        let defaults = [true, false].map(NodeRole::default_policies);
        if defaults.contains(&self.role.plain_policies()) {
            NodeRole { policies: self.role.plain_policies(), ..NodeRole::default() }
                .add_fields(&mut usual);
        }
        self.fields(layout, lists_types).added_beyond(&usual)
    }

    /// Where its nodes run, and under which role.
    fn add_placement_fields(&self, fields: &mut Fields, layout: &Layout) {
        fields.set("privateNetworking", if_on(self.is_private()));
        let places = self.subnets.iter().filter_map(|subnet| match subnet {
            Subnet::Id(id) => Some(id.as_str()),
            listed => layout.get(listed).map(|it| it.alias.as_deref().unwrap_or(&it.zone)),
        });
        let mut places: Vec<&str> = places.collect();
        places.sort_unstable();
        fields.set("subnets", places);
        let role_field = match self.role_source {
            NodeRoleSource::Made | NodeRoleSource::Named(_) => "iam.instanceRoleName",
            NodeRoleSource::Role(_) => "iam.instanceRoleARN",
            NodeRoleSource::Profile(_) => "iam.instanceProfileARN",
        };
        fields.set(role_field, self.role_source.text());
        fields.set("efaEnabled", if_on(self.has_efa()));
    }

    fn add_asg_fields(&self, fields: &mut Fields, layout: &Layout) {
        let asg = &self.asg;
        if let Some(mix) = &asg.mixed {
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
        fields.set("instancesDistribution.capacityRebalance", if_on(asg.capacity_rebalance));
        fields.set("maxInstanceLifetime", asg.max_instance_lifetime);
        fields.set("asgMetricsCollection", texts(&asg.metrics));
        fields.set("asgSuspendProcesses", texts(&asg.suspended_processes));
        fields.set("classicLoadBalancerNames", texts(&asg.load_balancers));
        fields.set("targetGroupARNs", texts(&asg.target_groups));
        let is_always_there = |key: &str| {
            !self.is_managed() && (key == "Name" || key == tag::in_cluster(&layout.cluster))
        };
        for (key, tag) in asg.tags.iter().filter(|(key, _)| !is_always_there(key)) {
            fields.set(format!("autoScalingTags.{key}"), tag.value.as_str());
        }
    }
}

impl NodeRole {
    fn add_fields(&self, fields: &mut Fields) {
        let Self { policies: _, ready_made: _, inline_policy, boundary } = self;
        let name = |arn: String| {
            arn.split_once(":iam::aws:policy/").map_or(&*arn, |(_, name)| name).to_owned()
        };
        fields.set(
            "iam.attachPolicyARNs",
            texts(self.plain_policies().into_iter().map(name).collect::<BTreeSet<_>>()),
        );
        for switch in AddonSwitch::all().filter(|switch| switch.is_on(self)) {
            fields.set(format!("iam.withAddonPolicies.{}", switch.key), true);
        }
        fields.set("iam.attachPolicy", inline_policy.clone());
        fields.set("iam.instanceRolePermissionsBoundary", boundary.clone());
    }
}

impl GroupConfig {
    fn add_fields(&self, fields: &mut Fields, usual_update: UpdateConfig) {
        let Self { scaling, labels, taints, update } = self;
        fields.set("minSize", scaling.min);
        fields.set("desiredCapacity", scaling.desired);
        fields.set("maxSize", scaling.max);
        fields.set_each("labels", labels);
        let mut by_key: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for Taint { key, value, effect } in taints {
            by_key.entry(key).or_default().push(format!("{value}:{effect:?}"));
        }
        for (key, effects) in by_key {
            fields.set(format!("taints.{key}"), effects.join(", "));
        }
        if *update != usual_update {
            add_each(fields, "updateConfig", json!(update));
        }
    }
}

impl Volume {
    fn add_fields(&self, fields: &mut Fields, prefix: &str) {
        let Self { size, kind, iops, throughput, encrypted, kms_key_id, snapshot_id } = self;
        let mut set = |name, value| fields.set(format!("{prefix}{name}"), value);
        set("volumeSize", json!(size));
        set("volumeType", json!(kind));
        set("volumeIOPS", json!(iops));
        set("volumeThroughput", json!(throughput));
        set("volumeEncrypted", json!(encrypted.then_some(true)));
        set("volumeKmsKeyID", json!(kms_key_id));
        set("snapshotID", json!(snapshot_id));
    }
}

impl Launch {
    fn add_fields(&self, fields: &mut Fields, has_shared_group: bool) {
        let Self {
            image,
            is_image_chosen,
            instance_type: _,
            instance_name,
            volumes,
            main_device,
            key_name,
            ssh,
            security_groups,
            efa: _,
            placement,
            reservation,
            is_capacity_block,
            allows_imds_v1,
            blocks_pod_imds,
            is_ebs_optimized,
            is_monitored,
            has_enclaves,
            cpu_credits,
            boot,
        } = self;
        fields.set(if *is_image_chosen { "ami" } else { "image" }, image.clone());
        fields.set("instanceName", instance_name.as_str());
        fields.set("volumeName", main_device.as_str());
        for (device, volume) in volumes {
            match volume.size {
                _ if *device == *main_device => volume.add_fields(fields, ""),
                Some(_) => volume.add_fields(fields, &format!("additionalVolumes.{device}.")),
                // Bottlerocket's system disk only follows the main one's encryption.
                None => {}
            }
        }
        fields.set("ssh.publicKeyName", key_name.clone());
        match ssh {
            None => {}
            Some(SshSources::Anywhere) => fields.set("ssh.allow", "from anywhere"),
            Some(SshSources::Cidr(cidr)) => fields.set("ssh.allow", format!("from {cidr}")),
            Some(SshSources::Groups(groups)) => {
                fields.set("ssh.sourceSecurityGroupIds", json!(groups))
            }
        }
        fields.set("securityGroups.attachIDs", texts(security_groups));
        fields.set("securityGroups.withShared", if_off(has_shared_group));
        if let Some(PlacementGroup::Named(name)) = placement {
            fields.set("placement.groupName", name.as_str());
        }
        let target = reservation.capacity_reservation_target.clone().unwrap_or_default();
        let reservation = json!({
            "capacityReservationPreference": reservation.capacity_reservation_preference,
            "capacityReservationTarget": target.id.or(target.group_arn),
        });
        add_each(fields, "capacityReservation", reservation);
        add_market_type(fields, *is_capacity_block);
        fields.set("disableIMDSv1", if_off(!allows_imds_v1));
        fields.set("disablePodIMDS", if_on(*blocks_pod_imds));
        fields.set("ebsOptimized", *is_ebs_optimized);
        fields.set("enableDetailedMonitoring", if_on(*is_monitored));
        fields.set("enclaveEnabled", if_on(*has_enclaves));
        fields.set("cpuCredits", json!(cpu_credits));

        let Boot { family: _, joiner: _, max_pods, dns, kubelet, before, instead, bottlerocket } =
            boot;
        fields.set("maxPodsPerNode", *max_pods);
        fields.set("clusterDNS", dns.clone());
        add_each(fields, "kubeletExtraConfig", kubelet.clone().into());
        // People put tokens in these.
        fields.set_hidden("preBootstrapCommands", (!before.is_empty()).then(|| before.clone()));
        fields.set_hidden("overrideBootstrapCommand", instead.clone());
        add_settings(fields, "bottlerocket.settings", bottlerocket);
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
