//! The kinds that keelctl knows. A new one is a crate, and one entry here.

use keelctl_asg::AsgKind;
use keelctl_eks::EksKind;
use keelctl_stack::StackKind;

use crate::engines::{Documents, register};

/// In the order in which they are planned and shown. A step can take the outputs of an earlier
/// kind's step at once. A document that needs what a later kind makes waits for the next plan.
pub(crate) fn all() -> Vec<Box<dyn Documents>> {
    vec![
        register(
            |run| EksKind::new(run.regions, &run.settings).about(run.group),
            |it| &mut it.clusters,
        ),
        register(|run| StackKind::new(run.regions, run.settings, run.named), |it| &mut it.stacks),
        register(
            |run| AsgKind::new(run.regions.connection().clone(), run.settings),
            |it| &mut it.auto_scaling_groups,
        ),
        register(|run| run.workloads.cluster_kind(), |it| &mut it.other_clusters),
        register(|run| run.workloads.release_kind(), |it| &mut it.releases),
        register(|run| run.workloads.objects_kind(), |it| &mut it.objects),
    ]
}
