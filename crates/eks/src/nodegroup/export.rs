//! A live node group as the entry that a person would write for it. Defaults are left out.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_asg::{METRICS, MixedPolicy};
use keelctl_stack::Tags;
use serde_json::{Map, Value};

use super::image::AmiFamily;
use super::model::{
    AddonSwitch, Capacity, GroupConfig, GroupModel, Launch, Managed, NodeRole, NodeRoleSource,
    PlacementGroup, SshSources, Volume,
};
use super::observe::{EksGroup, Image, LiveGroup, ObservedGroups};
use super::spec::{
    Bottlerocket, Distribution, GroupIam, GroupKind, GroupSecurityGroups, LaunchTemplateChoice,
    MarketOptions, MarketType, MetricsCollection, NodeGroup, Placement, Ssh, Taints, VolumeSpec,
};
use crate::marks::users_own;
use crate::names::{self, tag};
use crate::network::{Layout, LiveNetwork, Subnet, Topology};
use crate::nodegroup::template::launch::LaunchData;
use crate::nodegroup::template::record::ClusterInfo;
use crate::nodegroup::user_data::boot::Join;
use crate::nodegroup::user_data::codec::has_secrets;
use crate::template::read::Unreadable;
use crate::values::{filled, if_off, if_on, texts, unless};
use crate::{ControlPlane, Live};

/// What the groups' export knows of their cluster.
#[derive(Clone, Copy)]
pub struct ExportInputs<'a> {
    pub control_plane: &'a ControlPlane,
    pub layout: &'a Layout,
    /// The tags that the whole cluster has.
    pub tags: &'a Tags,
    pub network: &'a LiveNetwork,
    pub templates: &'a BTreeMap<String, Value>,
    pub seen: &'a ObservedGroups,
}

/// The groups of one kind by name, each as its entry or as the reason why it is left out.
pub fn groups<'a>(
    inputs: ExportInputs,
    live: &'a Live,
    kind: GroupKind,
) -> Vec<(&'a String, Result<NodeGroup, String>)> {
    // After an interrupted replacement there are two of a name, and the newer comes last.
    let newest: BTreeMap<_, _> = live.groups.iter().map(|it| (&it.declared_name, it)).collect();
    let of_kind = newest.into_iter().filter(|(_, group)| group.kind() == kind);
    of_kind.map(|(name, it)| (name, export(inputs, it))).collect()
}

fn export(inputs: ExportInputs, live: &LiveGroup) -> Result<NodeGroup, String> {
    let Some(stack) = &live.stack else {
        return stackless_entry(inputs, live.eks().ok_or("it is gone")?);
    };
    let template = live.sizes().and(inputs.templates.get(&stack.name));
    let template = template.ok_or_else(|| match stack.status.is_deployed() {
        true => "its stack has lost the group".to_owned(),
        false => format!("its stack is {}", stack.status),
    })?;
    let unreadable = |reason| format!("its template {reason}");
    let group = read_model(inputs, template, live).map_err(unreadable)?;
    let encoded = LaunchData::read(template).map_err(unreadable)?.and_then(|it| it.user_data);
    if encoded.as_deref().is_some_and(has_secrets) {
        return Err("its user data seems to hold a secret".to_owned());
    }
    Ok(entry(inputs, &group, live))
}

/// A group that another tool made. It has no size, which is the autoscaler's, and no release.
fn stackless_entry(inputs: ExportInputs, eks: &EksGroup) -> Result<NodeGroup, String> {
    if !["ACTIVE", "DEGRADED"].contains(&eks.status.as_str()) {
        return Err(format!("it is {}", eks.status));
    }
    let GroupConfig { scaling, mut labels, taints, update } = eks.config.clone();
    labels.retain(|key, _| !tag::is_reserved(key));
    let subnets = eks.subnets.iter().map(|id| inputs.layout.by_id(id)).collect();
    let (is_private, [availability_zones, _, subnets]) = places(inputs, &subnets);
    let family = eks.flavor()?.and_then(|it| unless(it.family, AmiFamily::default()));
    // A successor would get the default version, which need not be the one that runs.
    let launch_template = eks
        .launch_template
        .clone()
        .map(|(id, version)| LaunchTemplateChoice { id, version: Some(version.to_string()) });
    Ok(NodeGroup {
        name: eks.name.clone(),
        instance_types: texts(&eks.instance_types),
        spot: if_on(eks.capacity == Capacity::Spot),
        instance_market_options: (eks.capacity == Capacity::Block)
            .then_some(MarketOptions { market_type: Some(MarketType::CapacityBlock) }),
        volume_size: eks.disk_size.filter(|_| launch_template.is_none()),
        launch_template,
        ami_family: family.map(String::from),
        min_size: Some(scaling.min),
        max_size: Some(scaling.max),
        update_config: unless(update, GroupKind::Managed.default_update()),
        node_repair_config: eks.repair.clone(),
        private_networking: if_on(is_private),
        availability_zones,
        subnets,
        labels: filled(labels),
        taints: filled(Vec::from_iter(taints)).map(Taints::List),
        tags: users_own(&eks.tags),
        ssh: eks.ssh(),
        iam: Some(GroupIam { instance_role_arn: Some(eks.role.clone()), ..GroupIam::default() }),
        ..NodeGroup::default()
    })
}

/// eksctl does not record the family of a managed group's own image. Its user data tells.
fn read_model(
    inputs: ExportInputs,
    template: &Value,
    live: &LiveGroup,
) -> Result<GroupModel, Unreadable> {
    let ControlPlane { name, server, authority, service_cidr, .. } = inputs.control_plane;
    let [server, authority, cidr] = [server, authority, service_cidr].map(Option::as_deref);
    let cluster =
        ClusterInfo { layout: inputs.layout, join: Join::new(name, server, authority, cidr) };
    let read = |family: AmiFamily| {
        let (kind, name) = (live.kind(), live.declared_name.clone());
        let spec =
            NodeGroup { kind, name, ami_family: Some(family.into()), ..NodeGroup::default() };
        GroupModel::read(template, &cluster, &spec, &live.actual_name)
    };
    read(AmiFamily::default()).or_else(|reason| {
        let fitting: Vec<_> = AmiFamily::all().filter_map(|family| read(family).ok()).collect();
        let named = fitting.iter().find(|group| is_named_in_image(inputs, group));
        named.or(fitting.first()).cloned().ok_or(reason)
    })
}

/// Every field is listed, so that a new one cannot be left out of exports unnoticed. Those that
/// others change outside the stack are given as they are now.
fn entry(inputs: ExportInputs, group: &GroupModel, live: &LiveGroup) -> NodeGroup {
    let (managed, own, asg, eks) = (group.managed(), group.self_managed(), &group.asg, live.eks());
    let (launch, boot) = (group.launch(), group.launch().map(|launch| &launch.boot));
    let image = group.image().and_then(|id| inputs.seen.machines.images.get(id));
    let is_on = |setting: fn(&Launch) -> bool| if_on(launch.is_some_and(setting));

    let is_plain = group.selector.is_none() && asg.mixed.is_none();
    let mut types = texts(group.instance_types()).filter(|_| is_plain);
    let single = types.take_if(|types| types.len() == 1 && launch.is_some());
    let capacity = managed.map(|it| it.capacity);
    let is_block =
        capacity == Some(Capacity::Block) || launch.is_some_and(|it| it.is_capacity_block);
    let usual_name = names::instance(&inputs.control_plane.name, &group.name);
    let usual_name = group.tags.get("Name").or(inputs.tags.get("Name")).unwrap_or(&usual_name);
    let version = eks.and_then(|eks| eks.launch_template.as_ref()).map(|(_, it)| it.to_string());
    let GroupConfig { scaling: _, mut labels, taints, update } =
        eks.map_or(&group.config, |eks| &eks.config).clone();
    labels.retain(|key, _| !tag::is_reserved(key));
    let sizes = live.sizes().unwrap_or(group.config.scaling);
    let metrics = texts(&asg.metrics).map(|named| {
        let metrics = (named.len() < METRICS.len()).then_some(named);
        vec![MetricsCollection { granularity: Some("1Minute".to_owned()), metrics }]
    });
    let mut tags = users_own(&group.tags).unwrap_or_default();
    tags.retain(|key, value| inputs.tags.get(key) != Some(value));
    let (is_private, [availability_zones, local_zones, subnets]) = places(inputs, &group.subnets);
    let (main, more_volumes) = launch.map(|it| volumes(it, image)).unwrap_or_default();
    NodeGroup {
        kind: live.kind(),
        name: group.name.clone(),
        previous_name: None,
        instance_type: single.and_then(|mut types| types.pop()),
        instance_types: types,
        instance_selector: group.selector.clone(),
        instances_distribution: distribution(group),
        spot: if_on(capacity == Some(Capacity::Spot)),
        capacity_reservation: launch.and_then(|it| filled(it.reservation.clone())),
        instance_market_options: is_block
            .then_some(MarketOptions { market_type: Some(MarketType::CapacityBlock) }),
        cpu_credits: launch.and_then(|it| it.cpu_credits),
        efa_enabled: if_on(group.has_efa()),
        enclave_enabled: is_on(|it| it.has_enclaves),
        ebs_optimized: launch.and_then(|it| it.is_ebs_optimized),
        enable_detailed_monitoring: is_on(|it| it.is_monitored),
        instance_name: launch.and_then(|it| unless(&it.instance_name, usual_name)).cloned(),
        instance_prefix: None,
        launch_template: managed
            .and_then(Managed::users_template)
            .map(|id| LaunchTemplateChoice { id: id.clone(), version }),
        ami_family: unless(group.family().unwrap_or_default(), AmiFamily::default())
            .map(String::from),
        ami: launch.filter(|it| names_image(group, it, image)).and_then(|it| it.image.clone()),
        release_version: managed.and_then(|it| it.pins.release.as_ref().and(eks?.release.clone())),
        pre_bootstrap_commands: boot.and_then(|it| texts(&it.before)),
        override_bootstrap_command: boot.and_then(|it| it.instead.clone()),
        kubelet_extra_config: boot.and_then(|it| filled(it.kubelet.clone())),
        max_pods_per_node: boot.and_then(|it| it.max_pods),
        cluster_dns: own.and_then(|it| it.launch.boot.dns.clone()),
        container_runtime: None,
        bottlerocket: filled(Bottlerocket {
            settings: boot.and_then(|it| filled(it.bottlerocket.clone())),
            enable_admin_container: None,
        }),
        min_size: Some(sizes.min),
        max_size: Some(sizes.max),
        // Any other size than the last applied would be an edit. The group is then the autoscaler's.
        desired_capacity: group.memo.sizes.desired.filter(|size| *size == sizes.size()),
        update_config: unless(update, live.kind().default_update()),
        node_repair_config: managed.and_then(|it| it.repair.clone()),
        max_instance_lifetime: asg.max_instance_lifetime,
        asg_suspend_processes: texts(&asg.suspended_processes),
        asg_metrics_collection: metrics,
        propagate_asg_tags: if_on(asg.tags.contains_key(&tag::node_template("label", tag::GROUP))),
        classic_load_balancer_names: texts(&asg.load_balancers),
        target_group_arns: texts(&asg.target_groups),
        private_networking: if_on(is_private),
        availability_zones,
        local_zones,
        subnets,
        placement: match launch.and_then(|it| it.placement.clone()) {
            Some(PlacementGroup::Named(name)) => {
                Some(Placement { group_name: Some(name), spread_level: None })
            }
            _ => None,
        },
        security_groups: filled(GroupSecurityGroups {
            attach_ids: launch.and_then(|it| texts(&it.security_groups)),
            with_local: own.and_then(|it| if_off(it.has_security_group)),
            with_shared: own.and_then(|it| if_off(it.has_shared_group)),
        }),
        volume_name: main.volume_name,
        volume_size: main.volume_size,
        volume_type: main.volume_type,
        volume_iops: main.volume_iops,
        volume_throughput: main.volume_throughput,
        volume_encrypted: main.volume_encrypted,
        volume_kms_key_id: main.volume_kms_key_id,
        additional_volumes: filled(more_volumes),
        labels: filled(labels),
        taints: filled(Vec::from_iter(taints)).map(Taints::List),
        tags: filled(tags),
        ssh: launch.and_then(|it| ssh(inputs, group, it)),
        iam: filled(node_role(inputs, group)),
        disable_imds_v1: launch.and_then(|it| if_off(!it.allows_imds_v1)),
        disable_pod_imds: is_on(|it| it.blocks_pod_imds),
    }
}

/// The main volume and the others.
fn volumes(launch: &Launch, image: Option<&Image>) -> (VolumeSpec, Vec<VolumeSpec>) {
    let (family, device) = (launch.boot.family, launch.main_device.as_str());
    let root = image.and_then(|it| it.root_device.as_deref()).filter(|_| !family.is_bottlerocket());
    let volume_name = unless(device, root.unwrap_or(family.main_device())).map(str::to_owned);
    let main = launch.volumes.get(device).map(volume).unwrap_or_default();
    // One with no size is Bottlerocket's system disk, which only follows the main one's encryption.
    let more = launch.volumes.iter().filter(|(name, it)| *name != device && it.size.is_some());
    let more = more.map(|(name, it)| VolumeSpec { volume_name: Some(name.clone()), ..volume(it) });
    (VolumeSpec { volume_name, ..main }, more.collect())
}

/// A volume's fields, less its name and the defaults of its type.
fn volume(live: &Volume) -> VolumeSpec {
    let usual = Volume::of(&VolumeSpec { volume_type: Some(live.kind), ..VolumeSpec::default() });
    VolumeSpec {
        volume_name: None,
        volume_size: unless(live.size, usual.size).flatten(),
        volume_type: unless(live.kind, Default::default()),
        volume_iops: unless(live.iops, usual.iops).flatten(),
        volume_throughput: unless(live.throughput, usual.throughput).flatten(),
        volume_encrypted: if_on(live.encrypted),
        volume_kms_key_id: live.kms_key_id.clone(),
        snapshot_id: live.snapshot_id.clone(),
    }
}

/// Whether a file has to name the image. An image of AWS's or Canonical's is left to upgrades.
fn names_image(group: &GroupModel, launch: &Launch, image: Option<&Image>) -> bool {
    let is_published = image.map_or(group.memo.image_version.is_some(), |image| {
        image.is_public && image.version().is_some()
    });
    let is_looked_up =
        !group.is_managed() || matches!(launch.boot.family, AmiFamily::Ubuntu { .. });
    launch.is_image_chosen || !is_published || !is_looked_up
}

/// A key that either tool imported is given as its text, since its key pair goes with the group.
fn ssh(inputs: ExportInputs, group: &GroupModel, launch: &Launch) -> Option<Ssh> {
    let name = launch.key_name.as_ref()?;
    let is_allowed =
        launch.ssh.is_some() || group.self_managed().is_some_and(|own| !own.has_security_group);
    let imported = inputs.seen.key_pairs.iter().find(|pair| pair.name == *name && is_allowed);
    let key = imported.and_then(|pair| pair.public_key.as_ref());
    Some(Ssh {
        allow: Some(is_allowed),
        public_key: key.map(|key| key.as_str().to_owned()),
        public_key_name: key.is_none().then(|| name.clone()),
        source_security_group_ids: match &launch.ssh {
            Some(SshSources::Groups(groups)) => texts(groups),
            _ => None,
        },
        ..Ssh::default()
    })
}

fn distribution(group: &GroupModel) -> Option<Distribution> {
    let mix = group.asg.mixed.as_ref()?;
    let usual = MixedPolicy::new(mix.instances.clone());
    filled(Distribution {
        instance_types: texts(group.instance_types()).filter(|_| group.selector.is_none()),
        max_price: mix.spot_max_price.as_ref().and_then(|price| price.to_string().parse().ok()),
        on_demand_base_capacity: unless(mix.on_demand_base, usual.on_demand_base),
        on_demand_percentage_above_base_capacity: unless(
            mix.on_demand_percentage,
            usual.on_demand_percentage,
        ),
        spot_allocation_strategy: unless(mix.spot_strategy, usual.spot_strategy),
        spot_instance_pools: unless(mix.spot_pools, usual.spot_pools).flatten(),
        capacity_rebalance: if_on(group.asg.capacity_rebalance),
    })
}

/// Whether its image's name has its family's year, which the user data does not tell.
fn is_named_in_image(inputs: ExportInputs, group: &GroupModel) -> bool {
    let image = group.image().and_then(|id| inputs.seen.machines.images.get(id));
    let name = image.map(|image| image.name.to_lowercase()).unwrap_or_default();
    match group.family() {
        Some(AmiFamily::Ubuntu { year, is_pro }) => {
            name.contains(&format!("{year}.04")) && name.contains("-pro") == is_pro
        }
        Some(AmiFamily::Windows { year, is_full }) => {
            name.contains(&format!("-{year}-")) && name.contains("full") == is_full
        }
        _ => false,
    }
}

/// Whether it is private, and its `availabilityZones`, `localZones` and `subnets`.
fn places(inputs: ExportInputs, subnets: &BTreeSet<Subnet>) -> (bool, [Option<Vec<String>>; 3]) {
    let layout = inputs.layout;
    let is_unlisted_private = |subnet: &Subnet| {
        let live = &inputs.network.subnets;
        matches!(subnet, Subnet::Id(id) if live.get(id).is_some_and(|it| !it.gives_public_addresses))
    };
    let is_private = subnets
        .iter()
        .any(|it| it.topology() == Some(Topology::Private) || is_unlisted_private(it));
    let half = if is_private { Topology::Private } else { Topology::Public };

    let zones: BTreeSet<&str> = subnets.iter().filter_map(|it| layout.zone_of(it)).collect();
    let in_zones: BTreeSet<Subnet> =
        zones.iter().flat_map(|zone| layout.named(half, zone)).collect();
    let local = subnets.iter().filter(|it| matches!(it, Subnet::Local(..))).count();

    let lists = match local {
        _ if layout.exported(half).map(|(subnet, _)| subnet).eq(subnets.iter().cloned()) => {
            [None, None, None]
        }
        0 if in_zones == *subnets => [texts(zones), None, None],
        _ if local == subnets.len() => [None, texts(zones), None],
        _ => [None, None, texts(subnets.iter().filter_map(|it| layout.id_of(it)))],
    };
    (is_private, lists)
}

fn node_role(inputs: ExportInputs, group: &GroupModel) -> GroupIam {
    let (role, mut iam) = (&group.role, GroupIam::default());
    match group.role_source.clone() {
        NodeRoleSource::Made => {}
        NodeRoleSource::Named(name) => iam.instance_role_name = Some(name),
        NodeRoleSource::Role(arn) => iam.instance_role_arn = Some(arn),
        NodeRoleSource::Profile(arn) => iam.instance_profile_arn = Some(arn),
    }
    let (plain, usual) = (role.plain_policies(), NodeRole::default_policies(true));
    // It is the registry policy that older eksctls gave by default.
    let is_usual = |arn: &String| usual.contains(arn) || arn.ends_with("RegistryReadOnly");
    let is_chosen = group.memo.chose_policies || !plain.iter().all(is_usual);
    let arns = plain.iter().map(|arn| arn.replace("${AWS::Partition}", inputs.layout.partition));
    let switches = AddonSwitch::all().filter(|switch| switch.is_on(role));
    let switches: Map<String, Value> =
        switches.map(|it| (it.key.to_owned(), true.into())).collect();
    GroupIam {
        attach_policy_arns: texts(arns).filter(|_| is_chosen),
        attach_policy: role.inline_policy.clone(),
        with_addon_policies: filled(switches).and_then(|on| serde_json::from_value(on.into()).ok()),
        instance_role_permissions_boundary: role.boundary.clone(),
        ..iam
    }
}
