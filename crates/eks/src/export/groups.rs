//! Node groups of both kinds.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_asg::{METRICS, MixedPolicy};
use serde_json::{Map, Value};

use super::Exporter;
use crate::export::fields::{filled, if_on, texts, unless};
use crate::live::cluster::LiveGroup;
use crate::names::tag;
use crate::network::layout::Subnet;
use crate::network::topology::Topology;
use crate::nodegroup::image::AmiFamily;
use crate::nodegroup::model::group::{Capacity, Config, GroupModel};
use crate::nodegroup::model::node_role::{NodeRoleSource, Role, Switch};
use crate::nodegroup::spec::group::NodeGroup;
use crate::nodegroup::spec::kind::GroupKind;
use crate::nodegroup::spec::nested::{
    Distribution, GroupIam, LaunchTemplateChoice, MarketOptions, MarketType, MetricsCollection,
    UpdateConfig,
};
use crate::nodegroup::spec::taint::Taints;
use crate::nodegroup::template::group::Site;
use crate::nodegroup::template::launch::has_secrets;
use crate::nodegroup::user_data::Join;
use crate::template::Unreadable;

fn distribution(group: &GroupModel) -> Option<Distribution> {
    let mix = group.fleet.mixed.as_ref()?;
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
        capacity_rebalance: if_on(group.fleet.capacity_rebalance),
    })
}

/// The fields that say which machines it buys, and how.
fn with_machines(spec: NodeGroup, group: &GroupModel) -> NodeGroup {
    let is_plain = group.selector.is_none() && group.fleet.mixed.is_none();
    let mut types = texts(group.instance_types()).filter(|_| is_plain);
    let single = types.take_if(|types| types.len() == 1 && group.launch.is_some());
    let is_block = group.fixed.capacity == Capacity::Block
        || group.launch.as_ref().is_some_and(|launch| launch.is_capacity_block);
    NodeGroup {
        instance_type: single.and_then(|mut types| types.pop()),
        instance_types: types,
        instance_selector: group.selector.clone(),
        instances_distribution: distribution(group),
        spot: if_on(group.fixed.capacity == Capacity::Spot),
        instance_market_options: is_block
            .then_some(MarketOptions { market_type: Some(MarketType::CapacityBlock) }),
        efa_enabled: if_on(group.fixed.has_efa),
        ami_family: unless(group.family().unwrap_or_default(), AmiFamily::default())
            .map(String::from),
        ..spec
    }
}

/// The fields of its Auto Scaling group.
fn with_fleet(spec: NodeGroup, group: &GroupModel) -> NodeGroup {
    let fleet = &group.fleet;
    let metrics = texts(&fleet.metrics).map(|named| {
        let metrics = (named.len() < METRICS.len()).then_some(named);
        vec![MetricsCollection { granularity: Some("1Minute".to_owned()), metrics }]
    });
    NodeGroup {
        max_instance_lifetime: fleet.max_instance_lifetime,
        asg_suspend_processes: texts(&fleet.suspended_processes),
        asg_metrics_collection: metrics,
        propagate_asg_tags: if_on(
            fleet.tags.contains_key(&tag::node_template("label", tag::GROUP)),
        ),
        classic_load_balancer_names: texts(&fleet.load_balancers),
        target_group_arns: texts(&fleet.target_groups),
        ..spec
    }
}

/// The fields that others change outside the stack, as they are now.
fn with_live_settings(spec: NodeGroup, group: &GroupModel, live: &LiveGroup) -> NodeGroup {
    let eks = live.eks.as_ref();
    let Config { labels, taints, update, .. } = eks.map_or(&group.config, |eks| &eks.config);
    let labels = labels.iter().filter(|(key, _)| !tag::is_reserved(key));
    let sizes = live.sizes().unwrap_or(group.config.scaling);
    let usual_update = if live.is_managed { UpdateConfig::default() } else { UpdateConfig::UNSET };
    let version = eks.and_then(|eks| eks.launch_template.as_ref()).map(|(_, it)| it.to_string());
    NodeGroup {
        min_size: Some(sizes.min),
        max_size: Some(sizes.max),
        // Any other size than the last applied would be an edit. The group is then the autoscaler's.
        desired_capacity: group.memo.sizes.desired.filter(|size| *size == sizes.size()),
        labels: filled(labels.map(|(key, value)| (key.clone(), value.clone())).collect()),
        taints: filled(taints.iter().cloned().collect::<Vec<_>>()).map(Taints::List),
        update_config: unless(*update, usual_update),
        release_version: group.pins.release.as_ref().and(eks.and_then(|eks| eks.release.clone())),
        launch_template: group
            .fixed
            .launch_template
            .clone()
            .map(|id| LaunchTemplateChoice { id, version }),
        ..spec
    }
}

impl Exporter<'_> {
    pub(super) fn groups(&mut self, kind: GroupKind) -> Vec<NodeGroup> {
        let live = &self.seen.live;
        for group in live.stackless_groups.iter().filter(|_| kind == GroupKind::Managed) {
            self.omit(format!("nodegroup/{}", group.name), "neither eksctl nor keelctl made it");
        }
        // After an interrupted replacement there are two of a name, and the newer comes last.
        let newest: BTreeMap<&String, &LiveGroup> =
            live.groups.iter().map(|group| (&group.declared_name, group)).collect();
        let mut groups = Vec::new();
        for (name, group) in newest.into_iter().filter(|(_, group)| group.kind() == kind) {
            match self.group(group) {
                Ok(group) => groups.push(group),
                Err(reason) => self.omit(format!("nodegroup/{name}"), reason),
            }
        }
        groups
    }

    /// The error says why it is left out.
    fn group(&self, live: &LiveGroup) -> Result<NodeGroup, String> {
        let template = live.sizes().and(self.seen.templates.get(&live.stack.name));
        let template = template.ok_or_else(|| match live.stack.status.is_deployed() {
            true => "its stack has lost the group".to_owned(),
            false => format!("its stack is {}", live.stack.status),
        })?;
        let blank = NodeGroup {
            kind: live.kind(),
            name: live.declared_name.clone(),
            ..NodeGroup::default()
        };
        let group =
            self.read(template, &blank, live).map_err(|reason| format!("its template {reason}"))?;
        if has_secrets(template) {
            return Err("its user data seems to hold a secret".to_owned());
        }
        let spec = NodeGroup {
            tags: self.own_tags(&group.tags),
            iam: filled(self.node_role(&group)),
            node_repair_config: group.repair.clone(),
            ..with_live_settings(with_fleet(with_machines(blank, &group), &group), &group, live)
        };
        Ok(self.with_launch(self.with_places(spec, &group), &group))
    }

    /// eksctl does not record the family of a managed group's own image. Its user data tells.
    fn read(
        &self,
        template: &Value,
        blank: &NodeGroup,
        live: &LiveGroup,
    ) -> Result<GroupModel, Unreadable> {
        let cluster = self.live;
        let [server, authority, cidr] =
            [&cluster.server, &cluster.authority, &cluster.service_cidr].map(Option::as_deref);
        let site =
            Site { layout: &self.layout, join: Join::new(&cluster.name, server, authority, cidr) };
        let read = |family: AmiFamily| {
            let spec = NodeGroup { ami_family: Some(family.into()), ..blank.clone() };
            GroupModel::read(template, &site, &spec, &live.actual_name)
        };
        read(AmiFamily::default()).or_else(|reason| {
            let fitting: Vec<_> = AmiFamily::all().filter_map(|family| read(family).ok()).collect();
            let named = fitting.iter().find(|group| self.is_named_in_image(group));
            named.or(fitting.first()).cloned().ok_or(reason)
        })
    }

    /// Whether its image's name has its family's year, which the user data does not tell.
    fn is_named_in_image(&self, group: &GroupModel) -> bool {
        let image = group.image().and_then(|id| self.seen.machines.images.get(id));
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

    fn with_places(&self, spec: NodeGroup, group: &GroupModel) -> NodeGroup {
        let (layout, subnets) = (&self.layout, &group.fixed.subnets);
        let is_unlisted_private = |subnet: &Subnet| {
            let live = &self.seen.network.subnets;
            matches!(subnet, Subnet::Id(id) if live.get(id).is_some_and(|it| !it.gives_public_addresses))
        };
        let is_private = group.fixed.is_private() || subnets.iter().any(is_unlisted_private);
        let half = if is_private { Topology::Private } else { Topology::Public };
        let spec = NodeGroup { private_networking: if_on(is_private), ..spec };
        let zones: BTreeSet<&str> = subnets.iter().filter_map(|it| layout.zone_of(it)).collect();
        let in_zones: BTreeSet<Subnet> =
            zones.iter().flat_map(|zone| layout.named(half, zone)).collect();
        let local = subnets.iter().filter(|it| matches!(it, Subnet::Local(..))).count();
        let id = |subnet: &Subnet| match subnet {
            Subnet::Id(id) => Some(id.clone()),
            listed => layout.get(listed)?.id.clone(),
        };
        match local {
            _ if layout.exported(half).map(|(subnet, _)| subnet).eq(subnets.iter().cloned()) => {
                spec
            }
            0 if in_zones == *subnets => NodeGroup { availability_zones: texts(zones), ..spec },
            _ if local == subnets.len() => NodeGroup { local_zones: texts(zones), ..spec },
            _ => NodeGroup { subnets: texts(subnets.iter().filter_map(id)), ..spec },
        }
    }

    fn node_role(&self, group: &GroupModel) -> GroupIam {
        let (role, mut iam) = (&group.role, GroupIam::default());
        match group.fixed.role.clone() {
            NodeRoleSource::Made => {}
            NodeRoleSource::Named(name) => iam.instance_role_name = Some(name),
            NodeRoleSource::Role(arn) => iam.instance_role_arn = Some(arn),
            NodeRoleSource::Profile(arn) => iam.instance_profile_arn = Some(arn),
        }
        let (plain, usual) = (role.plain_policies(), Role::default_policies(true));
        // It is the registry policy that older eksctls gave by default.
        let is_usual = |arn: &String| usual.contains(arn) || arn.ends_with("RegistryReadOnly");
        let is_chosen = group.memo.chose_policies || !plain.iter().all(is_usual);
        let arns = plain.iter().map(|arn| arn.replace("${AWS::Partition}", self.layout.partition));
        let switches = Switch::all().filter(|switch| switch.is_on(role));
        let switches: Map<String, Value> =
            switches.map(|it| (it.key.to_owned(), true.into())).collect();
        GroupIam {
            attach_policy_arns: texts(arns).filter(|_| is_chosen),
            attach_policy: role.inline_policy.clone(),
            with_addon_policies: filled(switches)
                .and_then(|on| serde_json::from_value(on.into()).ok()),
            instance_role_permissions_boundary: role.boundary.clone(),
            ..iam
        }
    }
}
