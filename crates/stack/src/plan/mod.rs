//! The planner of users' stacks: pure functions from what is wanted and what is there to a plan.

mod converge;
mod describe;
mod named;
mod request;

use std::collections::BTreeMap;

use keelctl_plan::{Plan, Premise, Refusal, Section, StepId, Target};

pub(crate) use self::converge::{Decided, Intent, Planner};
pub use self::named::Named;
pub(crate) use self::named::delete;
pub(crate) use self::request::{Source, Sources};
use crate::owner::{Claim, Object, claim};
use crate::{Bucket, LiveResource, LiveStack, StackOp, stack_address};

/// What the command line adds to the files.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The region of stacks that name none.
    pub region: Option<String>,
    /// Take over same-named stacks that are not ours.
    pub adopt: bool,
    /// The role that CloudFormation uses, for stacks that name none.
    pub role: Option<String>,
    /// Where large templates go.
    pub bucket: Option<Bucket>,
}

/// The steps by which another engine deploys stacks in the same run, by region and stack name.
pub type Outside = BTreeMap<(String, String), StepId>;

/// One stack as it is.
#[derive(Clone, Debug, Default)]
pub(crate) struct Observed {
    pub(crate) live: Option<LiveStack>,
    /// Its template, if it is to be updated.
    pub(crate) template: Option<serde_json::Value>,
    /// The stacks that import an export which its new template drops.
    pub(crate) left_importers: Vec<String>,
    /// Its resources, if it is to be deleted.
    pub(crate) resources: Vec<LiveResource>,
}

fn section(name: &str, region: &str) -> Section {
    Section::new(Target { address: stack_address(name), region: region.to_owned() })
}

/// A plan bound to the stack as it is now.
fn bound_plan(section: &Section, name: &str, live: Option<&LiveStack>) -> Plan<StackOp> {
    let premise = Premise {
        target: section.target.clone(),
        name: name.to_owned(),
        revision: live.and_then(LiveStack::revision),
    };
    Plan { premises: vec![premise], ..Plan::default() }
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
