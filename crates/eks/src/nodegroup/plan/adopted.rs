//! A managed group that another tool or a person made. It is edited through the EKS API, and its
//! marks say what a template would: which of its settings came from the files.

use keelctl_asg::Settings;
use serde_json::Value;

use super::edit::{Edit, Steps, call_apis, describe};
use super::inputs::{Declared, Inputs, Resolved, report};
use super::resolve_launch::{resolve_launch, ssh_sources};
use super::running::{PlannedStack, RunningGroup};
use crate::Draft;
use crate::adoption::Marking;
use crate::marks::{Marks, users_own};
use crate::names::tag;
use crate::nodegroup::apply::{EksUpdate, NodeOp};
use crate::nodegroup::image::Flavor;
use crate::nodegroup::model::{
    ByKind, GroupConfig, GroupMemo, GroupModel, Launch, LaunchSource, Managed, NodeRole,
    NodeRoleSource, Pins,
};
use crate::nodegroup::observe::{EksGroup, LiveGroup};
use crate::nodegroup::spec::{NodeGroup, Sizes, Taint, UpdateConfig};
use crate::nodegroup::user_data::boot::Boot;

// The names of the marks. They are stored in users' clouds.
const LABELS: &str = "labels";
const TAINTS: &str = "taints";
const SETTINGS: &str = "settings";
const UPDATE: &str = "updateConfig";
const STRATEGY: &str = "updateStrategy";
const REPAIR: &str = "nodeRepairConfig";
const SUSPENDED: &str = "asgSuspendProcesses";
const ASG_TAGS: &str = "autoScalingTags";
/// Before the last applied `desiredCapacity`, in the value of the mark of adoption.
const SIZE: &str = "v1 desired=";

fn slot(taint: &Taint) -> String {
    format!("{}:{}", taint.key, taint.effect.in_eks())
}

/// The group as EKS has it, less what neither the files nor its marks speak of. `None` if it is refused.
pub fn applied(
    inputs: Inputs,
    draft: &mut Draft,
    group: Declared,
    live: &LiveGroup,
) -> Option<GroupModel> {
    let (spec, eks) = (group.spec, live.eks()?);
    let hint = "Take it out of the files, and it is left alone.";
    let flavor = eks
        .flavor()
        .map_err(|why| draft.refuse(&inputs.address(&live.declared_name), why, hint))
        .ok()?;
    let marks = Marks::read(&eks.tags);

    let GroupConfig { scaling, mut labels, mut taints, update } = eks.config.clone();
    labels.retain(|key, _| {
        marks.had(LABELS, key) || spec.labels.iter().any(|it| it.contains_key(key))
    });
    taints.retain(|it| {
        marks.had(TAINTS, &slot(it)) || spec.taints().iter().any(|own| own.replaces(it))
    });
    let has_strategy = marks.had(SETTINGS, STRATEGY)
        || spec.update_config.is_some_and(|it| it.update_strategy.is_some());
    let update = match marks.had(SETTINGS, UPDATE) || spec.update_config.is_some() {
        true => UpdateConfig {
            update_strategy: update.update_strategy.filter(|_| has_strategy),
            ..update
        },
        false => UpdateConfig::default(),
    };
    let mut tags = users_own(&eks.tags).unwrap_or_default();
    tags.retain(|key, _| marks.had("tags", key) || spec.tags.iter().any(|it| it.contains_key(key)));
    let mut asg = Settings::default();
    if let Some(live) = live.scaling_group.as_ref().map(|it| it.settings.clone()) {
        asg.tags = live.tags.into_iter().filter(|(key, _)| marks.had(ASG_TAGS, key)).collect();
        asg.suspended_processes =
            live.suspended_processes.into_iter().filter(|it| marks.had(SUSPENDED, it)).collect();
    }

    let launch = match &eks.launch_template {
        Some((id, _)) => LaunchSource::Users(id.clone()),
        None => LaunchSource::InStack(report(draft, plain_launch(inputs, group, eks, flavor?))?),
    };
    let managed = Managed {
        instance_types: eks.instance_types.clone(),
        capacity: eks.capacity,
        ami_type: flavor.and(eks.ami_type.clone()),
        launch,
        pins: Pins {
            launch_version: eks.launch_template.as_ref().map(|(_, version)| *version),
            release: spec.release_version.as_ref().and(eks.release.clone()),
        },
        repair: eks
            .repair
            .clone()
            .filter(|_| marks.had(SETTINGS, REPAIR) || spec.node_repair_config.is_some()),
    };
    let desired = eks.tags.get(tag::ADOPTED).and_then(|it| it.strip_prefix(SIZE)?.parse().ok());
    Some(GroupModel {
        name: spec.name.clone(),
        actual_name: eks.name.clone(),
        by_kind: ByKind::Managed(managed),
        subnets: eks.subnets.iter().map(|id| inputs.cluster.layout.by_id(id)).collect(),
        role_source: NodeRoleSource::Role(eks.role.clone()),
        role: NodeRole::default(),
        config: GroupConfig { scaling, labels, taints, update },
        tags,
        asg,
        selector: spec.selector().cloned(),
        // A bound that the file omits stays as it is.
        memo: GroupMemo { sizes: Sizes { desired, ..spec.sizes() }, ..GroupMemo::default() },
    })
}

/// The launch template that would stand for a group which has none.
fn plain_launch(
    inputs: Inputs,
    group: Declared,
    eks: &EksGroup,
    flavor: Flavor,
) -> Resolved<Box<Launch>> {
    let NodeGroup { name, tags, private_networking, .. } = group.spec.clone();
    let mut spec = NodeGroup {
        name,
        tags,
        private_networking,
        volume_size: eks.disk_size,
        ..NodeGroup::default()
    };
    let (mut launch, _) = resolve_launch(
        inputs,
        Declared { spec: &spec, ..group },
        flavor,
        &eks.instance_types,
        None,
    )?;
    // Its key pair may be one that the file does not name, and so was not looked up.
    spec.ssh = eks.ssh();
    launch.key_name = eks.remote_access.as_ref().map(|it| it.key_name.clone());
    launch.ssh = ssh_sources(&spec, inputs.cluster);
    launch.boot = Boot::of(&spec, flavor.family, &inputs.cluster_info().join);
    Ok(launch)
}

/// Plans an edit that needs no successor, and the adoption of a group that has no marks yet.
pub fn plan(inputs: Inputs, draft: &mut Draft, group: &RunningGroup) -> PlannedStack {
    let (RunningGroup { declared, live, wanted, .. }, cluster) = (group, inputs.cluster);
    let mut edit = Edit::stackless(inputs, draft, group);
    edit.settings = settings(group, &edit.configs.now, &edit.configs.result);
    // The cluster's tags are for what keelctl makes.
    let tags = declared.spec.tags.clone().unwrap_or_default();
    let model = GroupModel { config: edit.configs.result.clone(), tags, ..wanted.clone() };
    let unchanged = |model| PlannedStack { model, shown: None, last: None, admitted: None };
    let Some(eks) = live.eks() else { return unchanged(model) };

    let mut change = describe(&edit, &model, &cluster.layout, Value::Null);
    let mut marking = marking(group, eks, &model);
    let is_edited = !change.fields.is_empty() || marking.removes_tags();
    marking.describe(draft, &mut change);
    if change.fields.is_empty() && change.notes.is_empty() {
        return unchanged(model);
    }
    if let Some(stack) = eks.tags.get(tag::STACK).filter(|_| live.is_foreign()) {
        change.notes.push(format!("stack {stack} made it"));
    }
    // A release that is pinned for a later step of an upgrade is shown now, and reached then.
    let may_wait = cluster.version < cluster.goal && declared.spec.release_version.is_some();
    let shown = if may_wait { draft.announce(change) } else { draft.show(change) };
    for (members, evicted) in edit.evictions() {
        draft.evictions.add(shown, members, evicted);
    }

    let mut steps = Steps { shown, target: inputs.live_target(live), last: cluster.ready.clone() };
    if is_edited
        && let Some(begun) =
            marking.begin(draft, shown, steps.last.clone(), edit.configs.is_size_edited)
    {
        steps.last = Some(begun);
    }
    call_apis(inputs, draft, &edit, &mut steps);
    if !edit.evicting_taints().is_empty() {
        steps.add(draft, "uncordon", [], NodeOp::Uncordon);
    }
    steps.last = marking.finish(draft, shown, steps.last);
    if let Some(roll) = edit.roll {
        steps.add(draft, "roll nodes of", [], roll.op);
    }
    PlannedStack {
        model,
        shown: Some(shown),
        last: steps.last.filter(|_| is_edited),
        admitted: None,
    }
}

/// What leads from `now` to `result`, bar the sizes.
fn settings(group: &RunningGroup, now: &GroupConfig, result: &GroupConfig) -> EksUpdate {
    let [had, repair] = [&group.applied, &group.wanted].map(|it| it.managed()?.repair.clone());
    let mut labels = result.labels.clone();
    labels.retain(|key, value| now.labels.get(key) != Some(value));
    let is_dropped = |taint: &&Taint| !result.taints.iter().any(|it| it.replaces(taint));
    EksUpdate {
        update: (now.update != result.update).then_some(result.update),
        repair: (had != repair).then(|| repair.unwrap_or_default()),
        labels,
        taints: &result.taints - &now.taints,
        dropped_labels: now
            .labels
            .keys()
            .filter(|key| !result.labels.contains_key(*key))
            .cloned()
            .collect(),
        dropped_taints: now.taints.iter().filter(is_dropped).cloned().collect(),
        ..EksUpdate::default()
    }
}

fn marking(group: &RunningGroup, eks: &EksGroup, model: &GroupModel) -> Marking {
    let (spec, mut marks) = (group.declared.spec, Marks::read(&eks.tags));
    let settings = [
        spec.update_config.map(|_| UPDATE),
        spec.update_config.and_then(|it| it.update_strategy).map(|_| STRATEGY),
        spec.node_repair_config.as_ref().map(|_| REPAIR),
    ];
    // Each is the files' from here on, whatever value it has now.
    let is_live = |_: &str| false;
    marks.claim(SETTINGS, settings.into_iter().flatten(), is_live);
    marks.claim(LABELS, model.config.labels.keys(), is_live);
    marks.claim(TAINTS, model.config.taints.iter().map(slot), is_live);
    marks.claim(SUSPENDED, &model.asg.suspended_processes, is_live);
    marks.claim(ASG_TAGS, model.asg.tags.keys(), is_live);
    let mark = spec.desired_capacity.map_or(tag::MARK.to_owned(), |size| format!("{SIZE}{size}"));
    Marking::new(
        (&eks.arn, format!("node group {}", eks.name)),
        (&eks.tags, &model.tags),
        marks,
        mark,
    )
}
