//! What AWS would refuse of a drafted plan, found before the first write.
//!
//! Each check looks only at what the plan's steps send, so a plan with no change makes no call here.
//! A check that cannot be made is a notice, and never fails the plan.

mod addresses;
mod cni;
mod findings;
mod growth;
mod iam;
mod keys;
mod named;
mod nearest;
mod quota;
mod releases;
mod resources;
mod subject;
mod templates;
mod values;
mod vcpus;

use futures::FutureExt;
use futures::future::join_all;
use keelctl_aws::Aws;

use self::findings::attempt;
pub use self::nearest::suggest;
pub use self::quota::Claims;
use self::subject::Subject;
use crate::nodegroup::plan::planned::PlannedGroups;
use crate::observe::Observed;
use crate::{Context, Draft};

/// Adds to `draft` the problems, refusals and notices that the checks find.
pub async fn check(
    aws: &Aws,
    draft: &mut Draft,
    (cx, seen): (Context<'_>, &Observed),
    groups: &PlannedGroups,
    claims: &Claims,
) {
    let subject = &Subject::new(aws, draft, (cx, seen), groups, claims);
    let checks = [
        ("the roles and users that it names", iam::principals(subject).boxed()),
        ("the policies that it names", iam::policies(subject).boxed()),
        ("the access policies that it names", iam::access_policies(subject).boxed()),
        ("the names of new roles", iam::new_roles(subject).boxed()),
        ("the policies of node roles", iam::node_roles(subject).boxed()),
        ("the KMS keys that it names", keys::check(subject).boxed()),
        ("the AMI releases of its nodes", releases::check(subject).boxed()),
        ("the values of its add-ons", values::check(subject).boxed()),
        ("the network plugins of its nodes", cni::check(subject).boxed()),
        ("the sizes of its templates and roles", templates::check(subject).boxed()),
        ("the quotas of networks", resources::networks(subject).boxed()),
        ("the quotas of EKS", resources::eks(subject).boxed()),
        ("the quotas of vCPUs", vcpus::check(subject).boxed()),
        ("the free addresses of its subnets", addresses::check(subject).boxed()),
    ];
    let mut attempts = Vec::new();
    for (what, check) in checks {
        attempts.push(attempt(cx.address(), what, check));
    }
    for findings in join_all(attempts).await {
        findings.add_to(draft);
    }
}
