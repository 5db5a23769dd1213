//! What an update's cleanup could not delete.
//!
//! CloudFormation calls such an update a success, and forgets the resource, which lives on. Only the
//! stack's status reason and its events tell, until its next operation.

use keelctl_aws::Service::{Ec2, Iam, S3, Ssm};
use keelctl_aws::{AwsError, ErrorClass, Found, StackReason};
use keelctl_plan::Failure;

use crate::events::{self, Since};
use crate::nested::{Child, path_in};
use crate::{LiveResource, LiveStack, Phase, Secrecy, Stacks};

impl LiveStack {
    /// Whether its last operation let go of something that it could not delete.
    pub fn has_left_behind(&self) -> bool {
        self.status.phase() == Phase::Stable
            && self.status_reason.as_ref().is_some_and(|it| StackReason(it).is_failed_cleanup())
    }
}

impl LiveResource {
    /// Says that a cleanup left it, and why.
    pub(crate) fn describe_as_left(&self) -> String {
        format!(
            "{} {} left the stack, but could not be deleted: {}",
            self.resource_type,
            self.physical_id.as_deref().unwrap_or_default(),
            self.reason.as_deref().unwrap_or(keelctl_aws::NO_REASON)
        )
    }
}

/// The failure of an update that ended well but for `left`.
pub(crate) fn failure(stack: &str, left: &[LiveResource]) -> Failure {
    let lines = left.iter().map(|it| format!("\n{}: {}", it.logical_id, it.describe_as_left()));
    let message = format!("stack {stack} is updated, but its cleanup failed");
    Failure::new(message + &lines.collect::<String>())
        .hint("CloudFormation will not try again. Delete what is left by hand.")
}

impl Stacks {
    /// What the stack's last operation could not delete, less what is known to be gone since.
    /// Unless [`LiveStack::has_left_behind`], it makes no call.
    pub async fn left_behind(&self, stack: &LiveStack) -> Result<Vec<LiveResource>, AwsError> {
        if !stack.has_left_behind() {
            return Ok(Vec::new());
        }
        self.failed_deletions(stack).await
    }

    /// The same for those of `children` whose last operation began at `since` or later.
    pub(crate) async fn left_in_children(
        &self,
        children: &[Child],
        since: &str,
    ) -> Result<Vec<LiveResource>, AwsError> {
        let mut all = Vec::new();
        for child in children.iter().filter(|child| child.exists) {
            let live = self.describe(&child.id).await?;
            let Some(live) = live.filter(|it| it.began() >= since) else { continue };
            for resource in self.left_behind(&live).await? {
                let logical_id = path_in(&child.path, &resource.logical_id);
                all.push(LiveResource { logical_id, ..resource });
            }
        }
        Ok(all)
    }

    /// The same, whatever the stack's status reason says.
    pub(crate) async fn failed_deletions(
        &self,
        stack: &LiveStack,
    ) -> Result<Vec<LiveResource>, AwsError> {
        let events = events::read(&self.aws, &stack.id, &Since::OperationStart).await?;
        let secrecy = self.secrecy(stack).await.unwrap_or_else(|_| Secrecy::total());
        let mut failed: Vec<LiveResource> = Vec::new();
        for mut event in events.into_iter().filter(|event| !event.is_about_stack) {
            secrecy.hide_in_event(&mut event);
            let resource = LiveResource::of_event(event);
            // CloudFormation tries three times, so only a resource's last event counts.
            failed.retain(|it| {
                (&it.logical_id, &it.physical_id) != (&resource.logical_id, &resource.physical_id)
            });
            if resource.status.as_str() == "DELETE_FAILED" {
                failed.push(resource);
            }
        }
        let mut left = Vec::new();
        for resource in failed {
            if !self.is_known_gone(&resource).await {
                left.push(resource);
            }
        }
        Ok(left)
    }

    /// Only these types can be looked up. A read that fails shows nothing to be gone.
    async fn is_known_gone(&self, resource: &LiveResource) -> bool {
        let (aws, Some(id)) = (&self.aws, &resource.physical_id) else { return true };
        let found = match resource.resource_type.as_str() {
            "AWS::EC2::SecurityGroup" => {
                let request = aws.ec2().describe_security_groups().group_ids(id).send();
                aws.call(Ec2, "DescribeSecurityGroups", request).await.map(drop)
            }
            "AWS::IAM::Role" => {
                aws.call(Iam, "GetRole", aws.iam().get_role().role_name(id).send()).await.map(drop)
            }
            "AWS::S3::Bucket" => {
                // S3 tells anyone that a bucket does not exist, whatever their permissions.
                let request = aws.s3().list_objects_v2().bucket(id).max_keys(1).send();
                aws.call(S3, "ListBucket", request).await.map(drop)
            }
            "AWS::SSM::Parameter" => {
                let request = aws.ssm().get_parameters().names(id).send();
                let reply = aws.call(Ssm, "GetParameters", request).await.found();
                return matches!(reply, Ok(Some(reply)) if reply.parameters().is_empty());
            }
            _ => return false,
        };
        found.is_err_and(|error| error.class == ErrorClass::NotFound)
    }
}
