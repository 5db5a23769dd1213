//! Whether a group's nodes are due to be replaced, and by whom.

use keelctl_nodes::{DrainTerms, Goal};
use keelctl_plan::{FieldChange, Input, count};

use super::evictions::Members;
use super::inputs::Inputs;
use super::resolve_launch::no_image;
use super::running::RunningGroup;
use crate::nodegroup::apply::{NodeOp, Roll};
use crate::nodegroup::observe::scaling;
use crate::nodegroup::template::ids::LAUNCH_VERSION_OUTPUT;
use crate::{Draft, Version};

/// The health issues in spite of which EKS replaces a group's nodes.
const PASSING_ISSUES: [&str; 5] = [
    "AsgInstanceLaunchFailures",
    "InstanceLimitExceeded",
    "InsufficientFreeAddresses",
    "ClusterUnreachable",
    "Ec2LaunchTemplateVersionMismatch",
];

/// The replacement of a group's nodes.
pub struct PlannedRoll {
    pub op: NodeOp,
    /// What changes with it that the group's model does not hold.
    pub fields: Vec<FieldChange>,
    pub note: String,
    /// The nodes that go.
    pub members: Members,
}

impl PlannedRoll {
    /// The version of the launch template that EKS is told to roll to.
    pub fn launch_version(&mut self) -> Option<&mut Input> {
        let NodeOp::EksRoll(roll) = &mut self.op else { return None };
        roll.launch_template.as_mut().map(|(_, version)| version)
    }
}

pub fn version_change(before: Option<Version>, after: Option<Version>) -> Option<FieldChange> {
    (before != after)
        .then(|| FieldChange::new("version", before.map(String::from), after.map(String::from)))
}

/// The roll that a managed group is due, if any. `size` is how many nodes it will have by then.
pub fn by_eks(
    inputs: Inputs,
    draft: &mut Draft,
    group: &RunningGroup,
    edits_launch: bool,
    size: u32,
) -> Option<PlannedRoll> {
    let (cx, cluster) = (inputs.cx, inputs.cluster);
    let (wanted, eks) = (&group.wanted, group.live.eks()?);
    let (pins, flavor) = wanted.managed().map(|it| (&it.pins, it.flavor()))?;
    let deployed = group.live.output(LAUNCH_VERSION_OUTPUT);
    let deployed = deployed.and_then(|text| text.parse::<u64>().ok());
    let launch_template = eks.launch_template.clone().and_then(|(id, running)| {
        let pinned = pins.launch_version.filter(|version| *version != running);
        let is_behind = edits_launch || deployed > Some(running);
        let version = pinned.or(is_behind.then_some(deployed.unwrap_or(running)))?;
        Some((id, Input::Known(version.to_string())))
    });
    // With an image of its own, a group's version is that image's.
    let is_behind = flavor.is_some()
        && cluster.is_version_named
        && eks.version.is_some_and(|it| it < cluster.version);
    let version = if is_behind { Some(cluster.version) } else { eks.version };
    let ended = flavor.map(|it| it.family).filter(|it| it.has_ended_before(cluster.version));
    if let Some(family) = ended.filter(|_| is_behind) {
        draft.problems.push(no_image(cx, group.declared, family, cluster.version));
    }
    let asked = flavor.zip(version).filter(|_| cx.options.update_ami);
    let newest =
        asked.and_then(|(flavor, version)| inputs.seen.machines.newest_release(flavor, version));
    let pinned = pins.release.as_deref();
    // One for another Kubernetes version is left for the step of an upgrade that reaches it.
    let is_for_other = |release: &&str| {
        Version::in_release(release)
            .filter(|_| !wanted.family().is_some_and(|it| it.is_bottlerocket()))
            .is_some_and(|of| Some(of) != version)
    };
    if pinned.as_ref().is_some_and(is_for_other) && cluster.version == cluster.goal {
        let version = version.unwrap_or(cluster.version);
        let message = format!("this release is not one of Kubernetes {version}");
        let help = "Change it with the cluster's version, or remove it.";
        draft.reject(cx, &group.declared.path.key("releaseVersion"), message, help);
    }
    let release = pinned.or(newest).filter(|release| !is_for_other(release));
    let moves = release.is_some_and(|release| Some(release) != eks.release.as_deref());
    if launch_template.is_none() && !is_behind && !moves {
        return None;
    }
    let is_passing = |issue: &&String| PASSING_ISSUES.iter().any(|code| issue.starts_with(code));
    if let Some(issue) = eks.issues.iter().find(|issue| !is_passing(issue)) {
        let reason = format!("EKS replaces no node of a group with this health issue: {issue}");
        let hint = "Repair what it names. If that is gone for good, rename the group in the files, and apply that alone with --prune.";
        draft.refuse(&inputs.address(&wanted.name), reason, hint);
    }
    let mut fields = Vec::from_iter(version_change(eks.version, version));
    fields.extend(
        (moves && pinned.is_none())
            .then(|| FieldChange::new("releaseVersion", eks.release.clone(), release)),
    );
    let image = match release {
        _ if flavor.is_none() => "",
        None if is_behind => ", on that version's newest AMI",
        _ if moves || is_behind => ", on that release",
        _ => ", on the same AMI",
    };
    let running = eks.launch_template.as_ref().map(|(_, version)| *version);
    if launch_template.is_some() && !edits_launch && pins.launch_version.is_none() {
        fields.push(FieldChange::new("launchTemplate.version", running, deployed));
    }
    let roll = Roll {
        version: version.filter(|_| is_behind),
        release: flavor.and(release).filter(|_| moves || is_behind).map(str::to_owned),
        has_eks_image: flavor.is_some(),
        terms: DrainTerms::from(&inputs.limits(wanted)),
        launch_template,
    };
    Some(PlannedRoll {
        op: NodeOp::EksRoll(roll),
        fields,
        note: match size {
            0 => format!(
                "it has no node to replace; later ones start{}",
                if image.is_empty() { " with this" } else { image.trim_start_matches(',') }
            ),
            _ => format!("EKS drains and replaces {}{image}", count(size as usize, "node")),
        },
        members: Members::of(group.live),
    })
}

/// The same for a self-managed group.
pub fn by_keelctl(
    inputs: Inputs,
    draft: &mut Draft,
    group: &RunningGroup,
    edits_launch: bool,
    size: u32,
) -> Option<PlannedRoll> {
    let RunningGroup { live, applied, wanted, .. } = group;
    let mut asg = live.scaling_group.clone()?;
    asg.settings.launch_template = live.declared_launch().cloned().or(asg.settings.launch_template);
    let types = if wanted.asg.mixed.is_some() { wanted.instance_types() } else { Vec::new() };
    let going = asg.members().filter(|it| edits_launch || scaling::is_outdated(it, &asg, &types));
    let going: Vec<String> = going.map(|instance| instance.id.clone()).collect();
    let nodes = if edits_launch { size as usize } else { going.len().min(size as usize) };
    if nodes == 0 && !live.has_surge() {
        return None;
    }
    let (address, limits) = (inputs.address(&wanted.name), inputs.limits(wanted));
    draft.needs_kubernetes(&address, "its nodes would be drained");
    let suspended = &wanted.asg.suspended_processes | &group.suspended_by_others();
    if nodes > 0 && suspended.contains("Launch") {
        let reason = "its nodes would be replaced, but its Launch process is suspended";
        draft.refuse(&address, reason, "Resume that first.");
    }
    let (extra, unavailable) = (limits.surge_of(size), limits.unavailable_of(size));
    let pace = format!("up to {extra} extra, {unavailable} unavailable");
    let note = match nodes {
        0 => "an unfinished roll or drain is cleared up".to_owned(),
        _ => format!("{} drained and replaced: {pace}", count(nodes, "node")),
    };
    let versions = applied.memo.image_version.zip(wanted.memo.image_version);
    let (before, after) = versions.unzip();
    let mut fields = Vec::from_iter(version_change(before, after));
    // No edited field accounts for these.
    if nodes > 0 && !edits_launch && applied.instance_types() == wanted.instance_types() {
        fields.push(FieldChange::new("outdated nodes", nodes, 0).from_live_count());
    }
    Some(PlannedRoll {
        op: NodeOp::Roll { goal: Goal::Renew, terms: DrainTerms::from(&limits) },
        fields,
        note,
        members: Members::Instances(going),
    })
}
