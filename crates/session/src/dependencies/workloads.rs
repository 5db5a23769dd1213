//! The order between a cluster's own steps and those of what runs on it.
//!
//! A release starts once the cluster's nodes, add-ons and roles are ready. It has ended before the
//! cluster loses anything, so that a controller can still clean up after itself.

use std::collections::BTreeSet;

use keelctl_plan::{Action, Deferral, Section, Step, StepId, Target};
use keelctl_workloads::Op as Workload;

use super::order::{Order, changes_of};
use crate::op::{Graph, Op};

fn workloads(plan: &Graph) -> Vec<(usize, &Workload)> {
    plan.steps.iter().enumerate().filter_map(|(at, it)| Some((at, it.op.get()?))).collect()
}

fn is_eks(step: &Step<Op>, test: impl Fn(&keelctl_eks::Op) -> bool) -> bool {
    step.op.get().is_some_and(test)
}

/// The steps of one cluster, apart from those of its workloads.
#[derive(Default)]
struct ClusterSteps {
    all: Vec<usize>,
    /// Those that make something new.
    creating: Vec<usize>,
    /// Those that delete something for good, or may close the endpoint.
    late: Vec<usize>,
    /// Those that end Karpenter's nodes.
    karpenter: Vec<usize>,
}

impl ClusterSteps {
    fn of(plan: &Graph, cluster: &Target) -> Self {
        let with = |action| -> BTreeSet<_> {
            changes_of(plan, cluster)
                .filter(|it| it.action == action)
                .map(|it| &it.address)
                .collect()
        };
        let (created, deleted, mut steps) =
            (with(Action::Create), with(Action::Delete), Self::default());
        for (at, step) in plan.steps.iter().enumerate() {
            if step.target != *cluster || step.op.get::<Workload>().is_some() {
                continue;
            }
            steps.all.push(at);
            let only_deletes =
                !step.serves().is_empty() && step.serves().iter().all(|it| deleted.contains(it));
            if is_eks(step, keelctl_eks::Op::ends_karpenters_nodes) {
                steps.karpenter.push(at);
            } else if only_deletes || is_eks(step, keelctl_eks::Op::closes_endpoint) {
                steps.late.push(at);
            } else if step.serves().iter().any(|it| created.contains(it)) {
                steps.creating.push(at);
            }
        }
        steps
    }
}

/// The targets that this plan leaves whole. The later steps of an upgrade hold nothing up.
pub(crate) fn ready_for_workloads(plan: &Graph) -> Vec<Target> {
    let is_ready = |section: &&Section| {
        let upgrade = section.target.address.join("upgrade");
        let mut waits = section.changes.iter().filter(|it| it.action == Action::Wait);
        section.deferral.is_some() || waits.all(|it| it.address.relative_to(&upgrade).is_some())
    };
    plan.sections.iter().filter(is_ready).map(|it| it.target.clone()).collect()
}

/// Adds the waits that a workload cannot do without, so that `--target` brings those steps along,
/// and so that it is left to a later plan if they are.
pub(crate) fn order_needs(plan: &mut Graph) {
    let (all, mut order, mut unsure) = (workloads(plan), Order::of(&plan.steps), Vec::new());
    if all.is_empty() {
        return;
    }
    let is_deferred = |at: usize| {
        plan.sections.iter().any(|it| it.target == plan.steps[at].target && it.deferral.is_some())
    };
    for (at, workload) in all.iter().filter(|(_, it)| !it.is_removal()) {
        order.order_all(&ClusterSteps::of(plan, &workload.cluster()).creating, &[*at]);
        for (first, _) in all.iter().filter(|(_, other)| workload.must_follow(other)) {
            order.order(*first, *at);
        }
        // A chart that is not rendered yet may be the one that has the CRD.
        let may_cure = |(other, it): &(usize, &Workload)| {
            it.cluster() == workload.cluster() && is_deferred(*other)
        };
        if !workload.doubts().is_empty() && all.iter().any(may_cure) {
            unsure.push(plan.steps[*at].target.clone());
        }
    }
    order.write_into(plan);
    for section in plan.sections.iter_mut().filter(|it| unsure.contains(&it.target)) {
        section.deferral.get_or_insert(Deferral::Stale);
    }
}

/// Ties each workload to its cluster. This comes before any other order, which it would otherwise
/// have to give way to.
pub(super) fn order_on_clusters(plan: &Graph, order: &mut Order) {
    let all = workloads(plan);
    for cluster in all.iter().map(|(_, it)| it.cluster()).collect::<BTreeSet<_>>() {
        let steps = ClusterSteps::of(plan, &cluster);
        let on_it = || all.iter().filter(|(_, it)| it.cluster() == cluster);
        for (at, workload) in on_it() {
            match workload.removes_karpenter() {
                true => order.order_all(&steps.karpenter, &[*at]),
                false => order.order_all(&[*at], &steps.karpenter),
            };
            order.order_all(&[*at], &steps.late);
        }
        for (at, _) in on_it().filter(|(_, it)| !it.is_removal()) {
            order.order_all(&steps.all, &[*at]);
        }
    }
}

/// Orders the workloads by what their objects need, as far as `dependsOn` leaves that open.
pub(super) fn order_among_themselves(plan: &Graph, order: &mut Order) {
    let all = workloads(plan);
    for follows in [Workload::must_follow, Workload::should_follow] {
        for (at, workload) in &all {
            for (first, _) in all.iter().filter(|(_, other)| follows(workload, other)) {
                order.order(*first, *at);
            }
        }
    }
}

/// Refuses what a cluster rejects now, unless a step that comes first may change its mind.
pub(super) fn refuse_doubts(plan: &mut Graph) {
    let writing = plan.steps.iter().filter(|it| !it.serves().is_empty());
    let (writing, mut refused) =
        (writing.map(|it| &it.id).collect::<BTreeSet<&StepId>>(), Vec::new());
    for (at, workload) in workloads(plan).into_iter().filter(|_| !plan.is_partial()) {
        let step = &plan.steps[at];
        if !step.after.iter().any(|it| writing.contains(it)) {
            refused.push((step.target.clone(), workload.doubts().to_vec()));
        }
    }
    for (target, refusals) in refused {
        if let Some(section) = plan.sections.iter_mut().find(|it| it.target == target) {
            section.refusals.extend(refusals);
        }
    }
}
