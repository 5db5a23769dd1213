//! From a group in the file to its model: defaults for a new group, live values for an old one.

use std::collections::BTreeSet;

use keelctl_asg::{Instances, METRICS, MixedPolicy, PROCESSES, Price, Settings, Tag};
use keelctl_manifest::FieldPath;
use keelctl_plan::Input;
use keelctl_stack::Tags;
use serde_json::Value;

use crate::control_plane::planned::PlannedCluster;
use crate::names::tag;
use crate::network::spec::given;
use crate::nodegroup::image::{AmiFamily, Flavor};
use crate::nodegroup::model::group::{Capacity, Config, Fixed, GroupMemo, GroupModel, Pins};
use crate::nodegroup::model::node_role::{NodeRoleSource, Role, Switch, name_in_arn};
use crate::nodegroup::observe::references::Referent;
use crate::nodegroup::spec::group::{NodeGroup, Sizes};
use crate::nodegroup::spec::nested::{LaunchTemplateChoice, NodeRepair, UpdateConfig};
use crate::nodegroup::template::group::Site;
use crate::nodegroup::user_data::Join;
use crate::plan::Planner;
use crate::template::without_nulls;

/// A group in the file, and its place there.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    pub path: &'a FieldPath,
    pub spec: &'a NodeGroup,
}

impl PlannedCluster {
    pub fn site(&self) -> Site<'_> {
        fn known(input: &Input) -> Option<&str> {
            if let Input::Known(value) = input { Some(value) } else { None }
        }
        let [endpoint, authority, cidr] =
            [&self.endpoint, &self.authority, &self.service_cidr].map(known);
        Site {
            layout: &self.layout,
            join: Join::new(&self.layout.cluster, endpoint, authority, cidr),
        }
    }
}

/// The sizes that a live group should have. `desired` is set only if it has to be sent.
pub fn wanted_scaling(spec: &NodeGroup, last: Sizes, now: Sizes) -> Sizes {
    let file = spec.sizes();
    let edited = file.desired.filter(|_| file.desired != last.desired);
    // A bound that the file omits follows the file only when its default moves, and yields to the size.
    let size = edited.unwrap_or(now.size());
    let min =
        spec.min_size.unwrap_or(if file.min == last.min { now.min } else { file.min }.min(size));
    let max = spec
        .max_size
        .unwrap_or(if file.max == last.max { now.max } else { file.max }.max(size).max(min));
    let min = min.min(max);
    let bounded = now.size().clamp(min, max);
    Sizes { min, max, desired: edited.or((bounded != now.size()).then_some(bounded)) }
}

/// `names` as `known` spells them.
fn spelt(names: &[String], known: &[&str]) -> BTreeSet<String> {
    let named =
        known.iter().filter(|known| names.iter().any(|name| name.eq_ignore_ascii_case(known)));
    named.map(|name| (*name).to_owned()).collect()
}

/// The Auto Scaling group, less its tags.
fn fleet(spec: &NodeGroup, types: &[String]) -> Settings {
    let distribution = spec.instances_distribution.clone().unwrap_or_default();
    let is_mixed =
        !spec.is_managed() && (spec.instances_distribution.is_some() || spec.selector().is_some());
    let usual = MixedPolicy::new(Instances::Types(types.to_vec()))
        .with_spot(distribution.spot_allocation_strategy, distribution.spot_instance_pools);
    let metrics = spec.asg_metrics_collection.iter().flatten().flat_map(|collection| {
        match collection.metrics.as_deref().unwrap_or_default() {
            [] => METRICS.map(str::to_owned).into(),
            named => spelt(named, &METRICS),
        }
    });
    Settings {
        mixed: is_mixed.then(|| MixedPolicy {
            on_demand_base: distribution.on_demand_base_capacity.unwrap_or(usual.on_demand_base),
            on_demand_percentage: distribution
                .on_demand_percentage_above_base_capacity
                .unwrap_or(usual.on_demand_percentage),
            // eksctl writes six places.
            spot_max_price: distribution
                .max_price
                .and_then(|price| Price::parse(&format!("{price:.6}"))),
            ..usual
        }),
        capacity_rebalance: distribution.capacity_rebalance.unwrap_or_default(),
        max_instance_lifetime: spec.max_instance_lifetime,
        metrics: metrics.collect(),
        suspended_processes: spelt(
            spec.asg_suspend_processes.as_deref().unwrap_or_default(),
            &PROCESSES,
        ),
        load_balancers: spec.classic_load_balancer_names.iter().flatten().cloned().collect(),
        target_groups: spec.target_group_arns.iter().flatten().cloned().collect(),
        ..Settings::default()
    }
}

/// The tags that the group's Auto Scaling group gets from us, and not from its stack or from EKS.
fn fleet_tags(spec: &NodeGroup, group: &GroupModel, cluster: &str) -> Tags {
    let mut tags = Tags::new();
    if let Some(launch) = group.launch.as_ref().filter(|_| !spec.is_managed()) {
        tags.insert("Name".to_owned(), launch.instance_name.clone());
        tags.insert(tag::in_cluster(cluster), "owned".to_owned());
        if spec.iam().with_addon_policies.is_some_and(|policies| policies.auto_scaler) {
            tags.insert(format!("{}enabled", tag::AUTOSCALER), "true".to_owned());
            tags.insert(format!("{}{cluster}", tag::AUTOSCALER), "owned".to_owned());
        }
    }
    if spec.propagate_asg_tags == Some(true) {
        let identity = group.identity(cluster);
        tags.extend(
            identity
                .labels
                .into_iter()
                .map(|(key, value)| (tag::node_template("label", &key), value)),
        );
        tags.extend(identity.taints.iter().map(|it| {
            (tag::node_template("taint", &it.key), format!("{}:{:?}", it.value, it.effect))
        }));
        if spec.is_managed() {
            tags.extend(group.tags.clone());
        }
    }
    tags
}

fn role(spec: &NodeGroup, applied: Option<&GroupModel>, needs_cni: bool) -> Role {
    let iam = spec.iam();
    if !NodeRoleSource::of(&iam).is_in_stack() {
        return Role::default();
    }
    let applied = applied.filter(|applied| applied.fixed.role.is_in_stack());
    let was = applied.map(|applied| &applied.role);
    let chosen: BTreeSet<String> =
        iam.attach_policy_arns.iter().flatten().map(|arn| Role::spelt(arn)).collect();
    let mut role = Role::granted_by(&iam.with_addon_policies.unwrap_or_default());
    for switch in Switch::all().filter(|switch| switch.is_on(&role)).collect::<Vec<_>>() {
        if let Some(old) =
            switch.old_policy.filter(|id| was.is_some_and(|was| was.ready_made.contains(*id)))
        {
            role.policies = &role.policies - &switch.grants.policies;
            role.ready_made = &role.ready_made - &switch.grants.ready_made;
            role.ready_made.insert(old.to_owned());
        }
    }
    let has_registry = role.has_registry_policy();
    let mut plain = match applied {
        _ if !chosen.is_empty() => chosen,
        Some(applied) if !applied.memo.chose_policies => applied.role.plain_policies(),
        _ => Role::default_policies(needs_cni)
            .into_iter()
            .filter(|arn| spec.is_managed() || !has_registry || !arn.contains("Registry"))
            .collect(),
    };
    role.policies.append(&mut plain);
    // As with eksctl, a self-managed group can pull images whatever its policies.
    if !spec.is_managed() {
        role.let_pull_images(was);
    }
    role.inline_policy = iam
        .attach_policy
        .and_then(|policy| without_nulls(Value::Object(policy)).as_object().cloned());
    role.boundary = given(&iam.instance_role_permissions_boundary).cloned();
    role
}

/// A role's path is no part of its name, and eksctl drops it.
fn role_source(spec: &NodeGroup, was: Option<&Fixed>) -> NodeRoleSource {
    match (NodeRoleSource::of(&spec.iam()), was.map(|was| &was.role)) {
        (NodeRoleSource::Role(arn), Some(NodeRoleSource::Role(old)))
            if name_in_arn(&arn) == name_in_arn(old) =>
        {
            NodeRoleSource::Role(old.clone())
        }
        (source, _) => source,
    }
}

impl Planner<'_> {
    /// The model of a declared group, with the sizes of a new one. `None` if a fault was reported.
    pub fn resolve(
        &mut self,
        ground: &PlannedCluster,
        group: Declared<'_>,
        applied: Option<&GroupModel>,
    ) -> Option<GroupModel> {
        let (spec, was) = (group.spec, applied.map(|applied| &applied.fixed));
        let is_managed = spec.is_managed();
        self.check_references(group);
        self.check_users_template(group)?;
        let (types, subnets) = self.place(ground, group, applied)?;
        // It was eksctl's default once, and a default is for creation only.
        let kept = applied
            .and_then(GroupModel::family)
            .filter(|family| *family == AmiFamily::AmazonLinux2);
        let flavor = Flavor::of(spec.ami_family().or(kept).unwrap_or_default(), &types);
        let fleet = fleet(spec, &types);
        let fixed = Fixed {
            kind: spec.kind,
            capacity: match spec.spot {
                _ if !is_managed => Capacity::of(&fleet),
                _ if spec.is_capacity_block() => Capacity::Block,
                Some(true) => Capacity::Spot,
                _ => Capacity::OnDemand,
            },
            ami_type: self.ami_type(spec, (flavor, &types), was),
            is_windows: !is_managed && flavor.family.is_windows(),
            subnets,
            launch_template: spec.launch_template.as_ref().map(|choice| choice.id.clone()),
            role: role_source(spec, was),
            has_efa: spec.efa_enabled == Some(true) && spec.launch_template.is_none(),
            has_security_group: !is_managed
                && spec.security_groups.as_ref().and_then(|it| it.with_local) != Some(false),
            instance_types: match self
                .seen
                .machines
                .template_of(spec)
                .and_then(|it| it.instance_type.as_ref())
            {
                None if is_managed => types.clone(),
                _ => Vec::new(),
            },
        };
        let is_kept = was == Some(&fixed);
        if !is_kept || applied.is_some_and(|it| !is_managed && it.instance_types() != types) {
            self.check_launchable(ground, group, (&fixed, flavor), &types)?;
        }
        let (launch, image_version) = match spec.launch_template {
            Some(_) => (None, None),
            None => self
                .launch(ground, group, (&fixed, flavor, &types), applied)
                .map(|(launch, version)| (Some(launch), version))?,
        };
        let mut tags = ground.tags.clone();
        tags.extend(spec.tags.clone().unwrap_or_default());
        tags.retain(|key, _| is_managed || key != "Name");
        let sizes = spec.sizes();
        let may_have_entry =
            !is_managed && fixed.role.is_in_stack() && ground.authentication.has_access_entries();
        let needs_cni = !self.ledger.cni_has_role;
        let mut model = GroupModel {
            name: spec.name.clone(),
            actual_name: applied.map_or(&spec.name, |applied| &applied.actual_name).clone(),
            config: Config {
                scaling: Sizes { desired: Some(sizes.size()), ..sizes },
                labels: spec.labels.clone().unwrap_or_default(),
                taints: spec.taints().into_iter().collect(),
                update: spec.update_config.unwrap_or(if is_managed {
                    UpdateConfig::default()
                } else {
                    UpdateConfig::UNSET
                }),
            },
            tags,
            launch,
            role: role(spec, applied, needs_cni),
            fleet,
            selector: spec.selector().cloned(),
            repair: spec.node_repair_config.clone().and_then(NodeRepair::tidied),
            pins: Pins {
                launch_version: spec
                    .launch_template
                    .as_ref()
                    .and_then(LaunchTemplateChoice::version_number),
                release: given(&spec.release_version).cloned(),
            },
            has_access_entry: applied
                .filter(|_| is_kept)
                .map_or(may_have_entry, |applied| applied.has_access_entry),
            memo: GroupMemo {
                sizes,
                chose_subnets: spec.places().is_some(),
                chose_policies: spec.iam().attach_policy_arns.is_some_and(|arns| !arns.is_empty()),
                image_version,
            },
            fixed,
        };
        let tags = fleet_tags(spec, &model, self.cluster.name()).into_iter();
        model.fleet.tags =
            tags.map(|(key, value)| (key, Tag { value, propagates: !is_managed })).collect();
        Some(model)
    }

    fn ami_type(
        &self,
        spec: &NodeGroup,
        (flavor, types): (Flavor, &[String]),
        was: Option<&Fixed>,
    ) -> Option<String> {
        let is_unpinned = |choice: &LaunchTemplateChoice| {
            choice.version.is_none()
                && was.is_some_and(|was| was.launch_template.as_ref() == Some(&choice.id))
        };
        let is_same = |was: &&Fixed| {
            was.instance_types == types && was.flavor().is_some_and(|it| it.family == flavor.family)
        };
        match self.seen.machines.template_of(spec) {
            // The version that it runs need not be the default one, which is what was read.
            _ if spec.launch_template.as_ref().is_some_and(is_unpinned) => was?.ami_type.clone(),
            Some(template) if template.image.is_some() => None,
            _ if spec.brings_image() => None,
            _ => was.filter(is_same).map_or_else(|| flavor.ami_type(), |was| was.ami_type.clone()),
        }
    }

    fn check_references(&mut self, group: Declared<'_>) {
        let references = &self.seen.references;
        for (path, kind, name) in Referent::in_group(group.path, group.spec) {
            if references.is_missing(kind, &name) {
                self.fault(
                    &path,
                    format!("there is no {} `{name}`", kind.noun()),
                    "Check the name, the account and the region.",
                );
            }
        }
        let iam = group.spec.iam();
        let in_profile =
            references.role_of(&NodeRoleSource::of(&iam)).zip(given(&iam.instance_role_arn));
        if let Some((found, _)) =
            in_profile.filter(|(found, named)| name_in_arn(found) != name_in_arn(named))
        {
            let path = group.path.key("iam").key("instanceRoleARN");
            self.fault(
                &path,
                format!("the instance profile has another role, {found}"),
                "Make the two agree.",
            );
        }
    }

    /// Whether EKS would take the user's launch template. If not, it is reported.
    fn check_users_template(&mut self, group: Declared<'_>) -> Option<()> {
        let Some(choice) = &group.spec.launch_template else { return Some(()) };
        let lists_types = !group.spec.listed_types().is_empty() || group.spec.selector().is_some();
        let is_ubuntu = matches!(group.spec.ami_family(), Some(AmiFamily::Ubuntu { .. }));
        let (trouble, help) = match self.seen.machines.template_of(group.spec) {
            None => (
                "does not exist, or lacks that version",
                "Check the ID, the version and the region.",
            ),
            Some(it) if it.instance_type.is_some() && lists_types => {
                ("has an instance type, and so does the group", "Keep one.")
            }
            Some(it) if it.instance_type.is_none() && !lists_types => {
                ("has no instance type", "Give it one, or set instanceTypes.")
            }
            Some(it) if it.has_profile => {
                ("has an instance profile", "EKS makes that itself. Remove it.")
            }
            Some(it) if it.image.is_some() && !it.has_user_data => {
                ("has an image, and no user data to join with", "Add that.")
            }
            Some(it) if it.image.is_some() && group.spec.release_version.is_some() => {
                ("has an image of its own", "Remove releaseVersion.")
            }
            Some(it) if it.image.is_none() && is_ubuntu => {
                ("has no image, and EKS has none of Ubuntu", "Name one in it.")
            }
            Some(_) => return Some(()),
        };
        self.fault(
            &group.path.key("launchTemplate"),
            format!("launch template {} {trouble}", choice.id),
            help,
        );
        None
    }
}
