//! The planner of users' stacks: pure functions from what is wanted and what is there to a plan.

mod converge;
mod describe;
mod forecast;
mod guess;
pub(crate) mod moves;
mod named;
mod offers;
mod outside;
mod repair;
mod request;
mod secrets;
mod sources;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Draft, NoticeKind, PremiseKind, Refusal, Secret, StepId, Target};

pub(crate) use self::converge::{PendingPlan, Planner, Prerequisites};
pub(crate) use self::named::delete;
pub use self::named::{NamedStack, StackVerb};
pub(crate) use self::sources::{ExportRisk, Source, Sources};
use crate::bucket::BucketState;
use crate::nested::Child;
use crate::owner::{Claim, Object, claim};
use crate::staging::Staging;
use crate::{Bucket, ExternalValue, LiveResource, LiveStack, StackOp, stack_address};

/// What the command line adds to the files.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    /// The region of stacks that name none.
    pub region: Option<String>,
    /// Take over same-named stacks that are not ours.
    pub adopt: bool,
    /// The role that CloudFormation uses, for stacks that name none.
    pub role: Option<String>,
    /// Where artifacts and large templates go, if not to keelctl's own bucket.
    pub bucket: Option<Bucket>,
    /// The folder in that one.
    pub prefix: Option<String>,
    /// Put back what has drifted.
    pub repairs_drift: bool,
    /// The names of the stacks that are planned.
    pub described: BTreeSet<String>,
    /// The run's other documents, of any kind, which `dependsOn` may name.
    pub others: Vec<keelctl_kind::Source>,
}

/// The steps by which another engine deploys stacks in the same run, by region and stack name.
pub(crate) type UpstreamStacks = BTreeMap<(String, String), StepId>;

/// One stack as it is.
#[derive(Clone, Debug, Default)]
pub(crate) struct Observed {
    pub(crate) live: Option<LiveStack>,
    /// Its template, if it is to be updated.
    pub(crate) template: Option<serde_json::Value>,
    /// The stacks nested in it, likewise.
    pub(crate) children: Vec<Child>,
    /// Its template with its parameters filled in, and with the resources of its nested stacks.
    pub(crate) before: serde_json::Value,
    /// The same for the template that is wanted, as far as that is known before a plan.
    pub(crate) after: serde_json::Value,
    /// The nested templates that are wanted, by path, as S3 has them.
    pub(crate) nested: BTreeMap<String, serde_json::Value>,
    /// What CloudFormation would read for itself, each with its value if that could be read.
    pub(crate) external_values: BTreeMap<ExternalValue, Option<Secret>>,
    /// The parameters that give up a secret which they took from another stack.
    pub(crate) taken_secrets: BTreeSet<String>,
    /// Its policy, if the files have one too.
    pub(crate) policy: Option<serde_json::Value>,
    /// What comes before its update.
    pub(crate) staging: Staging,
    /// keelctl's own bucket, if it may come to use that.
    pub(crate) own_bucket: Option<(Bucket, BucketState)>,
    /// What its last update could not delete.
    pub(crate) left_behind: Vec<LiveResource>,
    /// The stacks that import an export which its new template drops.
    pub(crate) left_importers: Vec<String>,
    /// The resources that its failed rollback could skip.
    pub(crate) stuck: Vec<String>,
    /// Its resources, if it is to be deleted.
    pub(crate) resources: Vec<LiveResource>,
}

/// A draft that is bound to the stack as it is now.
fn new_draft(name: &str, region: &str, live: Option<&LiveStack>) -> Draft<StackOp> {
    let mut draft = Draft::new(Target { address: stack_address(name), region: region.to_owned() });
    draft.rely_on(PremiseKind::Stack, name, live.and_then(LiveStack::revision));
    draft
}

/// CloudFormation has forgotten these, so no plan can delete them, and no apply claim success.
fn note_left_behind(draft: &mut Draft<StackOp>, seen: &Observed) {
    for resource in &seen.left_behind {
        let address = draft.target().address.join(&resource.logical_id);
        let message = format!("{}; delete it by hand", resource.describe_as_left());
        draft.notice_of(NoticeKind::Unchecked, &address, message);
    }
}

/// Whether `live` has to be adopted first. The error is why it may not be used at all.
fn needs_adoption(live: &LiveStack, object: Option<&Object>, adopt: bool) -> Result<bool, Refusal> {
    let address = stack_address(&live.name);
    match claim(live, object) {
        Claim::Ours => Ok(false),
        Claim::Adoptable(_) if adopt => Ok(true),
        Claim::Adoptable(reason) => Err(Refusal::new(
            &address,
            reason,
            "If it is meant, take it over with --adopt. If not, choose another name.",
        )),
        Claim::Foreign(reason) => Err(Refusal::new(
            &address,
            reason,
            "Change it through what it is part of, or choose another name.",
        )),
    }
}
