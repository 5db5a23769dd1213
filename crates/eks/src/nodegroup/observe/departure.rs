//! What others added to a group that is about to go. It is read only once a plan removes the group.

use std::collections::BTreeSet;

use keelctl_plan::{Failure, listed};
use keelctl_stack::{LiveStack, Stacks};
use serde::{Deserialize, Serialize};

use super::scaling;
use crate::live::cluster::LiveGroup;
use crate::nodegroup::template::node_role::NODE_ROLE;

/// The policies of a stack's node role that its template does not have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AddedPolicies {
    /// The role's name.
    pub role: String,
    /// ARNs.
    pub attached: BTreeSet<String>,
    pub inline: BTreeSet<String>,
}

impl AddedPolicies {
    /// A stack names a policy in its template, or after itself.
    fn beyond(mut self, stack: &LiveStack, template: &str) -> Option<Self> {
        let is_stacks =
            |text: &str, end: String| text.contains(&stack.name) || template.contains(&end);
        let name = |arn: &str| arn.split_once(":policy").map_or(arn, |it| it.1).to_owned();
        self.attached.retain(|arn| !is_stacks(arn, format!(":policy{}\"", name(arn))));
        self.inline.retain(|name| !is_stacks(name, format!("\"{name}\"")));
        (!self.attached.is_empty() || !self.inline.is_empty()).then_some(self)
    }

    /// Their names, for a plan.
    pub fn names(&self) -> String {
        let attached = self.attached.iter().filter_map(|arn| arn.rsplit('/').next());
        listed(attached.chain(self.inline.iter().map(String::as_str)))
    }
}

impl LiveGroup {
    pub async fn read_added_policies(&mut self, stacks: &Stacks) -> Result<(), Failure> {
        if self.is_managed && self.may_hold_nodes() {
            self.parts = scaling::stack_parts(stacks.aws(), &self.stack.id).await?;
        }
        let Some(role) = self.parts.get(NODE_ROLE) else { return Ok(()) };
        let (attached, inline) = crate::iam::observe::policies_of(stacks.aws(), role).await?;
        let all = AddedPolicies { role: role.clone(), attached, inline };
        let template = crate::template::deployed::fetch(stacks, &self.stack).await?.1.to_string();
        self.added_policies = all.beyond(&self.stack, &template);
        Ok(())
    }
}
