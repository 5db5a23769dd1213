//! Whether a group's nodes are due to be replaced, and by whom.

use keelctl_nodes::{Amount, Goal, Limits, Terms};
use keelctl_plan::{FieldChange, Input, count};

use super::group::Running;
use super::pods::Members;
use super::resolve::Declared;
use crate::apply::Op;
use crate::control_plane::planned::PlannedCluster;
use crate::live::eks::EksGroup;
use crate::nodegroup::apply::group::Roll;
use crate::nodegroup::apply::node_op::NodeOp;
use crate::nodegroup::model::group::GroupModel;
use crate::nodegroup::observe::scaling;
use crate::nodegroup::template::managed::LAUNCH_VERSION_OUTPUT;
use crate::plan::Planner;
use crate::version::Version;

/// The replacement of a group's nodes.
pub struct Renewal {
    pub op: Op,
    /// What changes with it that the group's model does not hold.
    pub fields: Vec<FieldChange>,
    pub note: String,
    /// The nodes that go.
    pub members: Members,
}

impl Renewal {
    /// The version of the launch template that EKS is told to roll to.
    pub fn launch_version(&mut self) -> Option<&mut Input> {
        let Op::Roll(roll) = &mut self.op else { return None };
        roll.launch_template.as_mut().map(|(_, version)| version)
    }
}

fn version_change(before: Option<Version>, after: Option<Version>) -> Option<FieldChange> {
    (before != after)
        .then(|| FieldChange::new("version", before.map(String::from), after.map(String::from)))
}

impl Planner<'_> {
    /// The command line's limits, and where it has none a self-managed group's own.
    pub fn limits(&self, group: &GroupModel) -> Limits {
        let update = Some(group.config.update).filter(|_| !group.fixed.is_managed());
        let in_file = update.and_then(|it| {
            it.max_unavailable
                .map(Amount::Nodes)
                .or(it.max_unavailable_percentage.map(Amount::Percent))
        });
        self.options.limits(in_file)
    }

    /// `size` is how many nodes the group will have by then.
    pub fn renewal(
        &mut self,
        ground: &PlannedCluster,
        declared: Declared<'_>,
        group: &Running<'_>,
        (edits_launch, size): (bool, u32),
    ) -> Option<Renewal> {
        match &group.live.eks {
            Some(eks) => self.renewal_by_eks(ground, declared, (group, eks), (edits_launch, size)),
            None => self.renewal_by_us(group, edits_launch, size),
        }
    }

    fn renewal_by_eks(
        &mut self,
        ground: &PlannedCluster,
        declared: Declared<'_>,
        (group, eks): (&Running<'_>, &EksGroup),
        (edits_launch, size): (bool, u32),
    ) -> Option<Renewal> {
        let (wanted, flavor) = (&group.wanted, group.wanted.fixed.flavor());
        let deployed = group
            .live
            .stack
            .outputs
            .get(LAUNCH_VERSION_OUTPUT)
            .and_then(|text| text.parse::<u64>().ok());
        let launch_template = eks.launch_template.clone().and_then(|(id, running)| {
            let pinned = wanted.pins.launch_version.filter(|version| *version != running);
            let is_behind = edits_launch || deployed > Some(running);
            let version = pinned.or(is_behind.then_some(deployed.unwrap_or(running)))?;
            Some((id, Input::Known(version.to_string())))
        });
        // With an image of its own, a group's version is that image's.
        let is_behind = flavor.is_some()
            && ground.is_version_named
            && eks.version.is_some_and(|it| it < ground.version);
        let version = if is_behind { Some(ground.version) } else { eks.version };
        if let Some(family) = flavor
            .map(|it| it.family)
            .filter(|it| is_behind && it.last_version().is_some_and(|last| last < ground.version))
        {
            self.no_image(declared, family, ground.version);
        }
        let asked = flavor.zip(version).filter(|_| self.options.update_ami);
        let newest =
            asked.and_then(|(flavor, version)| self.seen.machines.newest_release(flavor, version));
        let pinned = wanted.pins.release.as_deref();
        // One for another Kubernetes version is left for the step of an upgrade that reaches it.
        let is_for_other = |release: &&str| {
            Version::in_release(release)
                .filter(|_| !wanted.family().is_some_and(|it| it.is_bottlerocket()))
                .is_some_and(|of| Some(of) != version)
        };
        if pinned.as_ref().is_some_and(is_for_other) && ground.version == ground.goal {
            let message = format!(
                "this release is not one of Kubernetes {}",
                version.unwrap_or(ground.version)
            );
            self.fault(
                &declared.path.key("releaseVersion"),
                message,
                "Change it with the cluster's version, or remove it.",
            );
        }
        let release = pinned.or(newest).filter(|release| !is_for_other(release));
        let moves = release.is_some_and(|release| Some(release) != eks.release.as_deref());
        if launch_template.is_none() && !is_behind && !moves {
            return None;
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
        if launch_template.is_some() && !edits_launch && wanted.pins.launch_version.is_none() {
            fields.push(FieldChange::new("launchTemplate.version", running, deployed));
        }
        let roll = Roll {
            cluster: self.cluster.name().to_owned(),
            group: eks.name.clone(),
            version: version.filter(|_| is_behind),
            release: flavor.and(release).filter(|_| moves || is_behind).map(str::to_owned),
            has_eks_image: flavor.is_some(),
            terms: Terms::from(&self.limits(wanted)),
            launch_template,
        };
        Some(Renewal {
            op: Op::Roll(roll),
            fields,
            note: format!("EKS drains and replaces {}{image}", count(size as usize, "node")),
            members: Members::of(group.live),
        })
    }

    fn renewal_by_us(
        &mut self,
        group: &Running<'_>,
        edits_launch: bool,
        size: u32,
    ) -> Option<Renewal> {
        let Running { live, applied, wanted, .. } = group;
        let mut asg = live.scaling_group.clone()?;
        asg.settings.launch_template = live.lost_launch.clone().or(asg.settings.launch_template);
        let types = if wanted.fleet.mixed.is_some() { wanted.instance_types() } else { Vec::new() };
        let going =
            asg.members().filter(|it| edits_launch || scaling::is_outdated(it, &asg, &types));
        let going: Vec<String> = going.map(|instance| instance.id.clone()).collect();
        let nodes = if edits_launch { size as usize } else { going.len().min(size as usize) };
        if nodes == 0 && !live.has_surge() {
            return None;
        }
        let (address, limits) = (self.group_address(&wanted.name), self.limits(wanted));
        self.draft.needs_kubernetes(&address, "its nodes would be drained");
        if nodes > 0
            && wanted
                .fleet
                .suspended_processes
                .iter()
                .chain(&group.suspended_by_others())
                .any(|name| name == "Launch")
        {
            self.refuse(
                &address,
                "its nodes would be replaced, but its Launch process is suspended",
                "Resume that first.",
            );
        }
        let pace = format!(
            "up to {} extra, {} unavailable",
            limits.surge_of(size),
            limits.unavailable_of(size)
        );
        let note = match nodes {
            0 => "an unfinished roll or drain is cleared up".to_owned(),
            _ => format!("{} drained and replaced: {pace}", count(nodes, "node")),
        };
        let versions = applied.memo.image_version.zip(wanted.memo.image_version);
        let mut fields = Vec::from_iter(
            versions.and_then(|(before, after)| version_change(Some(before), Some(after))),
        );
        // No edited field accounts for these.
        if nodes > 0 && !edits_launch && applied.instance_types() == wanted.instance_types() {
            fields.push(FieldChange::new("outdated nodes", nodes, 0).from_live_count());
        }
        Some(Renewal {
            op: Op::Nodes {
                pool: self.pool(live),
                op: NodeOp::Renew { goal: Goal::Renew, terms: Terms::from(&limits) },
            },
            fields,
            note,
            members: Members::Instances(going),
        })
    }
}
