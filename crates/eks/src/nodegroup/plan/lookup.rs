//! Questions about groups that other features ask too.

use keelctl_stack::Phase;

use crate::Context;
use crate::nodegroup::model::NodeRoleSource;
use crate::nodegroup::observe::{LiveGroup, Machines, References};
use crate::nodegroup::spec::{GroupKind, NodeGroup};
use crate::nodegroup::template::ids::{NODE_ROLE_OUTPUT, PROFILE_OUTPUT};

pub fn is_declared(cx: Context, group: &LiveGroup) -> bool {
    cx.cluster.groups().any(|(_, spec)| spec.name == group.declared_name)
}

/// Whether `--prune` removes it: the files have a list of its kind, and it is not in that.
pub fn is_pruned(cx: Context, group: &LiveGroup) -> bool {
    // A stack that was never deployed has no tag to tell its kind by.
    let is_shell = group.stack.as_ref().is_some_and(|it| it.status.phase() == Phase::Empty);
    let may_be_listed =
        |kind| (is_shell || kind == group.kind()) && cx.cluster.group_list(kind).is_some();
    cx.options.prune && GroupKind::BOTH.into_iter().any(may_be_listed) && !is_declared(cx, group)
}

/// The ARN of the role that a live group's nodes have.
pub fn role_of<'a>(references: &'a References, group: &'a LiveGroup) -> Option<&'a String> {
    let in_profile =
        || references.role_of(&NodeRoleSource::Profile(group.output(PROFILE_OUTPUT)?.clone()));
    group.eks().map(|eks| &eks.role).or(group.output(NODE_ROLE_OUTPUT)).or_else(in_profile)
}

/// Whether the file leaves a group's image to keelctl or EKS, so that it can follow an upgrade.
pub fn follows_upgrades(machines: &Machines, spec: &NodeGroup) -> bool {
    spec.image().is_none() && machines.template_of(spec).is_none_or(|it| it.image.is_none())
}
