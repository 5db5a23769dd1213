//! A cluster whose coredns has nowhere to run has no DNS, so taking its last place is a loss.

use std::collections::BTreeSet;

use keelctl_plan::{Fate, Loss};

use crate::context::Context;
use crate::control_plane::planned::PlannedCluster;
use crate::draft::Draft;
use crate::fargate::plan::{DNS, PlannedProfiles};
use crate::nodegroup::observe::eks::EksGroup;
use crate::nodegroup::observe::group::LiveGroup;
use crate::nodegroup::plan::lookup::{is_declared, is_pruned};
use crate::nodegroup::plan::planned::PlannedGroup;
use crate::nodegroup::spec::kind::GroupKind;
use crate::nodegroup::spec::taint::{Taint, TaintEffect};

const TOLERATED: [&str; 1] = ["CriticalAddonsOnly"];

/// Whether a group has nodes that run a pod which tolerates only the taints named.
pub fn hosts(size: u32, taints: &BTreeSet<Taint>, tolerated: &[&str]) -> bool {
    size > 0
        && taints.iter().all(|taint| {
            taint.effect == TaintEffect::PreferNoSchedule || tolerated.contains(&taint.key.as_str())
        })
}

fn runs_dns(group: &EksGroup) -> bool {
    hosts(group.size(), &group.config.taints, &TOLERATED)
}

fn may_run_dns(group: &LiveGroup) -> bool {
    group.eks().map_or(group.size() > 0, runs_dns)
}

/// Adds the loss to the change of a Fargate profile, or of a group, that leaves coredns no place.
pub fn guard(
    cx: Context,
    draft: &mut Draft,
    planned: &PlannedCluster,
    profiles: &PlannedProfiles,
    groups: &[PlannedGroup],
) {
    let undeclared = || cx.live.groups.iter().filter(|it| !is_declared(cx, it));
    let will_host = |it: &PlannedGroup| {
        !it.model.is_windows() && hosts(it.size, &it.model.config.taints, &TOLERATED)
    };
    let has_place = groups.iter().any(will_host)
        || planned.is_auto_mode
        || cx.live.stackless_groups.iter().any(runs_dns)
        || profiles.hosting(DNS, "kube-system").is_some()
        || undeclared().filter(|it| !is_pruned(cx, it)).any(may_run_dns);
    if has_place {
        return;
    }
    let mut before = groups.iter().flat_map(|it| &it.before);
    let runs_on_nodes = cx.live.eks_groups().any(runs_dns)
        || undeclared().any(may_run_dns)
        || before.any(|it| {
            it.kind == GroupKind::SelfManaged && hosts(it.size, &it.config.taints, &TOLERATED)
        });
    // Scaling every group to nothing says clearly enough that nothing is to run.
    let is_asked_for = !draft.removes_nodes() && groups.iter().all(|it| it.size == 0);
    let of_group =
        draft.last(|it| it.address.relative_to(&cx.address().join("nodegroup")).is_some());
    let of_profile = draft.first(|it| profiles.dns_hosts.contains(&it.address));
    for cause in of_profile.into_iter().chain(of_group.filter(|_| runs_on_nodes && !is_asked_for)) {
        let what = "the last place where coredns can run";
        draft[cause].destroys.push(Loss::new(cx.address().join("dns"), what, Fate::Removed));
    }
}
