//! From a group in the file to its model. A new group gets today's defaults, and a live one keeps
//! what it has wherever the file is silent.

use std::collections::BTreeSet;

use keelctl_asg::{Instances, METRICS, MixedPolicy, PROCESSES, Price, Settings, Tag};
use keelctl_stack::Tags;
use serde_json::Value;

use super::inputs::{Declared, Inputs, Resolved, report};
use super::placement::{check_launchable, place};
use super::resolve_launch::{no_image, resolve_launch};
use crate::iam::name_in_arn;
use crate::names::tag;
use crate::nodegroup::image::{AmiFamily, Flavor};
use crate::nodegroup::model::{
    AddonSwitch, ByKind, Capacity, GroupConfig, GroupMemo, GroupModel, LaunchSource, Managed,
    NodeRole, NodeRoleSource, Pins, SelfManaged,
};
use crate::nodegroup::observe::Referent;
use crate::nodegroup::spec::{
    LaunchTemplateChoice, NodeGroup, NodeRepair, Sizes, Taint, UpdateConfig,
};
use crate::nodegroup::user_data::boot::Identity;
use crate::template::without_nulls;
use crate::values::given;
use crate::{Draft, Version};

/// `names` as `known` spells them.
fn spelt(names: &[String], known: &[&str]) -> BTreeSet<String> {
    let named =
        known.iter().filter(|known| names.iter().any(|name| name.eq_ignore_ascii_case(known)));
    named.map(|name| (*name).to_owned()).collect()
}

/// The Auto Scaling group, without its tags.
fn asg_settings(spec: &NodeGroup, types: &[String]) -> Settings {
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
fn asg_tags(spec: &NodeGroup, group: &GroupModel, cluster: &str) -> Tags {
    let mut tags = Tags::new();
    if let Some(launch) = group.launch().filter(|_| !spec.is_managed()) {
        tags.insert("Name".to_owned(), launch.instance_name.clone());
        tags.insert(tag::in_cluster(cluster), "owned".to_owned());
        if spec.iam().with_addon_policies.is_some_and(|policies| policies.auto_scaler) {
            tags.insert(format!("{}enabled", tag::AUTOSCALER), "true".to_owned());
            tags.insert(format!("{}{cluster}", tag::AUTOSCALER), "owned".to_owned());
        }
    }
    if spec.propagate_asg_tags == Some(true) {
        let Identity { labels, taints } = group.identity(cluster);
        tags.extend(labels.into_iter().map(|(key, it)| (tag::node_template("label", &key), it)));
        for Taint { key, value, effect } in taints {
            tags.insert(tag::node_template("taint", &key), format!("{value}:{effect:?}"));
        }
        if spec.is_managed() {
            tags.extend(group.tags.clone());
        }
    }
    tags
}

fn role(spec: &NodeGroup, applied: Option<&GroupModel>, needs_cni: bool) -> NodeRole {
    let iam = spec.iam();
    if !NodeRoleSource::of(&iam).is_in_stack() {
        return NodeRole::default();
    }
    let applied = applied.filter(|applied| applied.role_source.is_in_stack());
    let was = applied.map(|applied| &applied.role);
    let chosen: BTreeSet<String> =
        iam.attach_policy_arns.iter().flatten().map(|arn| NodeRole::canonical_arn(arn)).collect();
    let mut role = NodeRole::granted_by(&iam.with_addon_policies.unwrap_or_default());
    for switch in AddonSwitch::all().filter(|switch| switch.is_on(&role)).collect::<Vec<_>>() {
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
        _ => NodeRole::default_policies(needs_cni)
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
fn role_source(spec: &NodeGroup, applied: Option<&GroupModel>) -> NodeRoleSource {
    match (NodeRoleSource::of(&spec.iam()), applied.map(|it| &it.role_source)) {
        (NodeRoleSource::Role(arn), Some(NodeRoleSource::Role(old)))
            if name_in_arn(&arn) == name_in_arn(old) =>
        {
            NodeRoleSource::Role(old.clone())
        }
        (source, _) => source,
    }
}

/// The model of a declared group, with the sizes of a new one. `applied` is the live group that it
/// is compared with. `None` if the draft was given a problem.
pub fn resolve(
    inputs: Inputs,
    draft: &mut Draft,
    group: Declared,
    applied: Option<&GroupModel>,
) -> Option<GroupModel> {
    check_references(inputs, draft, group);
    let model = report(draft, model(inputs, group, applied))?;
    if let Some(id) = model.image().filter(|id| !inputs.seen.machines.images.contains_key(*id)) {
        let message = format!("its image {id} has been withdrawn, so it cannot launch a node");
        draft.notice(&inputs.address(&model.name), message);
    }
    Some(model)
}

fn model(inputs: Inputs, group: Declared, applied: Option<&GroupModel>) -> Resolved<GroupModel> {
    let (spec, cluster, is_managed) = (group.spec, inputs.cluster, group.spec.is_managed());
    check_users_template(inputs, group)?;
    let (types, subnets) = place(inputs, group, applied)?;
    let launchable = check_launchable(inputs, group, &types, &subnets);
    // It was eksctl's default once, and a default is for creation only.
    let kept = applied.and_then(GroupModel::family).filter(|it| *it == AmiFamily::AmazonLinux2);
    let flavor = Flavor::of(spec.ami_family().or(kept).unwrap_or_default(), &types);
    let (by_kind, image_version) = by_kind(inputs, group, flavor, &types, applied)
        // A type that cannot be launched is the likelier cause of finding no image or adapter for it.
        .map_err(|problems| launchable.clone().err().unwrap_or(problems))?;
    let mut tags = cluster.tags.clone();
    tags.extend(spec.tags.clone().unwrap_or_default());
    tags.retain(|key, _| is_managed || key != "Name");
    let sizes = spec.sizes();
    let mut model = GroupModel {
        name: spec.name.clone(),
        actual_name: applied.map_or(&spec.name, |applied| &applied.actual_name).clone(),
        by_kind,
        subnets,
        role_source: role_source(spec, applied),
        role: role(spec, applied, !inputs.cni_has_role),
        config: GroupConfig {
            scaling: Sizes { desired: Some(sizes.size()), ..sizes },
            labels: spec.labels.clone().unwrap_or_default(),
            taints: spec.taints().into_iter().collect(),
            update: spec.update_config.map_or(spec.kind.default_update(), UpdateConfig::tidied),
        },
        tags,
        asg: asg_settings(spec, &types),
        selector: spec.selector().cloned(),
        memo: GroupMemo {
            sizes,
            chose_subnets: spec.places().is_some(),
            chose_policies: spec.iam().attach_policy_arns.is_some_and(|arns| !arns.is_empty()),
            image_version,
            lagging_tags: None,
        },
    };
    let tags = asg_tags(spec, &model, inputs.cx.name()).into_iter();
    model.asg.tags =
        tags.map(|(key, value)| (key, Tag { value, propagates: !is_managed })).collect();

    // A group that stays on its machines is not held to what EC2 and EKS offer today.
    let edited = applied.filter(|applied| model.is_edit_of(applied));
    if edited.is_none_or(|applied| !is_managed && applied.instance_types() != types) {
        launchable?;
        let has_ended = flavor.family.has_ended_before(cluster.version);
        if has_ended && model.managed().is_some_and(|it| it.ami_type.is_some()) {
            return Err(vec![no_image(inputs.cx, group, flavor.family, cluster.version)]);
        }
    }
    // Nor does the way in which its nodes are admitted change.
    if let (ByKind::SelfManaged(own), Some(was)) =
        (&mut model.by_kind, edited.and_then(GroupModel::self_managed))
    {
        own.has_access_entry = was.has_access_entry;
    }
    Ok(model)
}

/// The settings of the group's kind, and the Kubernetes version of the image in its launch template.
fn by_kind(
    inputs: Inputs,
    group: Declared,
    flavor: Flavor,
    types: &[String],
    applied: Option<&GroupModel>,
) -> Resolved<(ByKind, Option<Version>)> {
    let (spec, launch) = (group.spec, || resolve_launch(inputs, group, flavor, types, applied));
    if !spec.is_managed() {
        let (launch, version) = launch()?;
        // The first egress rule on a security group takes away its default one.
        let layout = &inputs.cluster.layout;
        let may_add_egress =
            !inputs.cx.cluster.names_control_plane_security_group() && layout.given.is_none();
        let attaches_shared = layout
            .implied_group(false)
            .is_some_and(|id| spec.attached_security_groups().contains(id));
        let was = applied.and_then(GroupModel::self_managed);
        let own = SelfManaged {
            launch,
            has_security_group: spec.has_own_security_group(),
            has_shared_group: spec.security_groups.as_ref().and_then(|it| it.with_shared)
                != Some(false)
                || attaches_shared,
            has_egress_rules: spec.has_own_security_group()
                && was.map_or(may_add_egress, |was| was.has_egress_rules),
            has_access_entry: NodeRoleSource::of(&spec.iam()).is_in_stack()
                && inputs.cluster.authentication.has_access_entries(),
        };
        return Ok((ByKind::SelfManaged(own), version));
    }
    let (launch, version) = match &spec.launch_template {
        Some(choice) => (LaunchSource::Users(choice.id.clone()), None),
        None => launch().map(|(launch, version)| (LaunchSource::InStack(launch), version))?,
    };
    let is_type_in_template = inputs.seen.machines.type_in_template(spec).is_some();
    let managed = Managed {
        instance_types: if is_type_in_template { Vec::new() } else { types.to_vec() },
        capacity: match spec.spot {
            _ if spec.is_capacity_block() => Capacity::Block,
            Some(true) => Capacity::Spot,
            _ => Capacity::OnDemand,
        },
        ami_type: ami_type(inputs, spec, flavor, types, applied.and_then(GroupModel::managed)),
        launch,
        pins: Pins {
            launch_version: spec.launch_template.as_ref().and_then(|it| it.version_number()),
            release: given(&spec.release_version).cloned(),
        },
        repair: spec.node_repair_config.clone().and_then(NodeRepair::tidied),
    };
    Ok((ByKind::Managed(managed), version))
}

fn ami_type(
    inputs: Inputs,
    spec: &NodeGroup,
    flavor: Flavor,
    types: &[String],
    was: Option<&Managed>,
) -> Option<String> {
    let is_unpinned = |choice: &LaunchTemplateChoice| {
        choice.version.is_none() && was.and_then(Managed::users_template) == Some(&choice.id)
    };
    let is_same = |was: &&Managed| {
        // A launch template that names the type does so for good in each of its versions.
        let is_same_template = spec.launch_template.as_ref().is_some_and(|it| {
            was.users_template() == Some(&it.id) && was.pins.launch_version == it.version_number()
        });
        (was.instance_types == types || (was.instance_types.is_empty() && is_same_template))
            && was.flavor().is_some_and(|it| it.family == flavor.family)
    };
    match inputs.seen.machines.template_of(spec) {
        // The version that it runs need not be the default one, which is what was read.
        _ if spec.launch_template.as_ref().is_some_and(is_unpinned) => was?.ami_type.clone(),
        Some(template) if template.image.is_some() => None,
        _ if spec.brings_image() => None,
        _ => was.filter(is_same).map_or_else(|| flavor.ami_type(), |was| was.ami_type.clone()),
    }
}

/// Reports the roles, security groups and load balancers that the group names and AWS lacks.
fn check_references(inputs: Inputs, draft: &mut Draft, group: Declared) {
    let references = &inputs.seen.references;
    for (path, kind, name) in Referent::in_group(group.path, group.spec) {
        if references.is_missing(kind, &name) {
            let message = format!("there is no {} `{name}`", kind.noun());
            let help = "Check the name, the account and the region.";
            draft.problems.push(inputs.cx.problem(&path, message, help).missing(name));
        }
    }
    let iam = group.spec.iam();
    let both = references.role_of(&NodeRoleSource::of(&iam)).zip(given(&iam.instance_role_arn));
    if let Some((found, _)) = both.filter(|(found, named)| name_in_arn(found) != name_in_arn(named))
    {
        let path = group.path.key("iam").key("instanceRoleARN");
        let message = format!("the instance profile has another role, {found}");
        draft.reject(inputs.cx, &path, message, "Make the two agree.");
    }
}

/// Whether EKS would take the user's launch template.
fn check_users_template(inputs: Inputs, group: Declared) -> Resolved<()> {
    let Some(LaunchTemplateChoice { id, .. }) = &group.spec.launch_template else { return Ok(()) };
    let problem = |trouble: &str, help: &str| {
        let message = format!("launch template {id} {trouble}");
        inputs.cx.problem(&group.path.key("launchTemplate"), message, help)
    };
    let Some(template) = inputs.seen.machines.template_of(group.spec) else {
        let help = "Check the ID, the version and the region.";
        return Err(vec![problem("does not exist, or lacks that version", help).missing(id)]);
    };
    let lists_types = !group.spec.listed_types().is_empty() || group.spec.selector().is_some();
    let is_ubuntu = matches!(group.spec.ami_family(), Some(AmiFamily::Ubuntu { .. }));
    let (has_type, has_image) = (template.instance_type.is_some(), template.image.is_some());
    let (trouble, help) = if has_type && lists_types {
        ("has an instance type, and so does the group", "Keep one.")
    } else if !has_type && !lists_types {
        ("has no instance type", "Give it one, or set instanceTypes.")
    } else if template.has_profile {
        ("has an instance profile", "EKS makes that itself. Remove it.")
    } else if has_image && !template.has_user_data {
        ("has an image, and no user data to join with", "Add that.")
    } else if has_image && group.spec.release_version.is_some() {
        ("has an image of its own", "Remove releaseVersion.")
    } else if !has_image && is_ubuntu {
        ("has no image, and EKS has none of Ubuntu", "Name one in it.")
    } else {
        return Ok(());
    };
    Err(vec![problem(trouble, help)])
}
