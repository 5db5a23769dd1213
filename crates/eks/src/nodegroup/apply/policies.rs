//! Handing on the policies that others gave a node role.

use keelctl_aws::Aws;
use keelctl_aws::Service::Iam;
use keelctl_plan::Failure;
use percent_encoding::percent_decode_str;

use super::machines::GroupRef;
use crate::eks_update::gone;
use crate::names;
use crate::nodegroup::observe::group::AddedPolicies;
use crate::nodegroup::observe::scaling;
use crate::nodegroup::template::ids::NODE_ROLE;

impl AddedPolicies {
    pub async fn copy_to(&self, aws: &Aws, successor: &GroupRef) -> Result<(), Failure> {
        let resources =
            scaling::physical_ids(aws, &names::group_stack(&successor.cluster, &successor.name))
                .await?;
        let role =
            resources.get(NODE_ROLE).ok_or_else(|| gone("the role of group", &successor.name))?;
        for arn in &self.attached {
            let request = aws.iam().attach_role_policy().role_name(role).policy_arn(arn);
            aws.call(Iam, "AttachRolePolicy", request.send()).await?;
        }
        for name in &self.inline {
            let request = aws.iam().get_role_policy().role_name(&self.role).policy_name(name);
            let encoded = aws.call(Iam, "GetRolePolicy", request.send()).await?.policy_document;
            let request = aws.iam().put_role_policy().role_name(role).policy_name(name);
            let request = request.policy_document(percent_decode_str(&encoded).decode_utf8_lossy());
            aws.call(Iam, "PutRolePolicy", request.send()).await?;
        }
        Ok(())
    }
}
