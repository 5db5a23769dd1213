//! Empty stacks, left by a first change set that was never executed.

use keelctl_aws::Service::CloudFormation;
use keelctl_aws::{AwsError, Found};

use crate::{LiveStack, Phase, Stacks};

impl Stacks {
    /// The empty stacks in `listing` whose names start with `prefix`. One has no tags of its own, so
    /// each gets those of its change sets, which say whose it was to be. With none, it is nobody's.
    pub async fn empty_stacks(
        &self,
        listing: &[LiveStack],
        prefix: &str,
    ) -> Result<Vec<LiveStack>, AwsError> {
        let mut stacks = listing.to_vec();
        stacks.retain(|it| it.status.phase() == Phase::Empty && it.name.starts_with(prefix));
        for stack in &mut stacks {
            for id in self.change_sets_of(&stack.id).await.found()?.unwrap_or_default() {
                let change_set = self.settled_change_set(&stack.name, &id).await?;
                stack.tags.extend(change_set.into_iter().flat_map(|it| it.tags));
            }
        }
        Ok(stacks)
    }

    /// Deletes the stack if it is empty and has no change set. If that fails, a later deploy uses it.
    pub async fn remove_if_empty(&self, name: &str) {
        let Ok(Some(stack)) = self.describe(name).await else { return };
        if stack.status.phase() != Phase::Empty
            || !self.change_sets_of(&stack.id).await.is_ok_and(|ids| ids.is_empty())
        {
            return;
        }
        if stack.protected == Some(true) {
            let _ = self.set_protection(&stack.id, false).await;
        }
        let request = self.aws.cloudformation().delete_stack().stack_name(&stack.id).send();
        let _ = self.aws.call(CloudFormation, "DeleteStack", request).await;
    }

    async fn change_sets_of(&self, stack_id: &str) -> Result<Vec<String>, AwsError> {
        let request = self.aws.cloudformation().list_change_sets().stack_name(stack_id).send();
        let reply = self.aws.call(CloudFormation, "ListChangeSets", request).await?;
        Ok(reply.summaries.into_iter().flatten().filter_map(|it| it.change_set_id).collect())
    }
}
