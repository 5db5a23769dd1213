//! The roles of clusters that have a managed policy, which IAM does not delete under them.

use keelctl_aws::Service::Iam;
use keelctl_aws::{Aws, AwsError, ErrorClass, Found};
use keelctl_stack::LiveResource;

use super::user::{Use, User};
use crate::iam::PolicyHolders;
use crate::names::{cluster_address, tag};

/// The holders of the policies among `going`. For a caller that may not list them, IAM is the guard.
pub(super) async fn uses(aws: &Aws, going: &[LiveResource]) -> Result<Vec<Use>, AwsError> {
    let policies = going.iter().filter(|it| it.resource_type == "AWS::IAM::ManagedPolicy");
    let mut uses = Vec::new();
    for arn in policies.filter_map(|it| it.physical_id.as_ref()) {
        match clusters_roles(aws, arn).await {
            Err(error) if error.class == ErrorClass::Denied => {}
            found => uses.extend(found?),
        }
    }
    Ok(uses)
}

async fn clusters_roles(aws: &Aws, policy: &str) -> Result<Vec<Use>, AwsError> {
    let mut uses = Vec::new();
    for name in PolicyHolders::read(aws, policy).await?.roles {
        let request = aws.iam().get_role().role_name(&name).send();
        let tags = aws.call(Iam, "GetRole", request).await.found()?.and_then(|it| it.role?.tags);
        if let Some(cluster) = tags.into_iter().flatten().find(|it| it.key == tag::CLUSTER) {
            let address = cluster_address(&cluster.value).join("role").join(&name);
            let user = User {
                cluster: Some(cluster.value),
                address,
                physical_ids: vec![name],
                is_in_stack: true,
            };
            uses.extend(user.needs([policy]));
        }
    }
    Ok(uses)
}
