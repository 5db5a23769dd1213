//! Reading which policies a role has, and who has a policy.

use std::collections::BTreeSet;

use keelctl_aws::Service::Iam;
use keelctl_aws::{Aws, AwsError, Found};

/// The ARNs of a role's managed policies, and the names of its inline ones. Empty if it has gone.
pub async fn policies_of(
    aws: &Aws,
    role: &str,
) -> Result<(BTreeSet<String>, BTreeSet<String>), AwsError> {
    let attached = aws.iam().list_attached_role_policies().role_name(role).into_paginator();
    let inline = aws.iam().list_role_policies().role_name(role).into_paginator();
    let (attached, inline) = tokio::join!(
        aws.call(Iam, "ListAttachedRolePolicies", attached.items().send().try_collect()),
        aws.call(Iam, "ListRolePolicies", inline.items().send().try_collect()),
    );
    let attached = attached.found()?.into_iter().flatten().filter_map(|it| it.policy_arn);
    Ok((attached.collect(), inline.found()?.into_iter().flatten().collect()))
}

/// The names of those to whom a managed policy is attached.
#[derive(Default)]
pub struct PolicyHolders {
    pub roles: Vec<String>,
    pub users_and_groups: Vec<String>,
}

impl PolicyHolders {
    /// Empty if the policy has gone.
    pub async fn read(aws: &Aws, policy: &str) -> Result<Self, AwsError> {
        let request = aws.iam().list_entities_for_policy().policy_arn(policy).into_paginator();
        let pages = aws.call(Iam, "ListEntitiesForPolicy", request.send().try_collect()).await;
        let mut all = Self::default();
        for page in pages.found()?.into_iter().flatten() {
            all.roles.extend(page.policy_roles.into_iter().flatten().filter_map(|it| it.role_name));
            let users = page.policy_users.into_iter().flatten().filter_map(|it| it.user_name);
            let groups = page.policy_groups.into_iter().flatten().filter_map(|it| it.group_name);
            all.users_and_groups.extend(users.chain(groups));
        }
        Ok(all)
    }
}
