//! Copies to a successor the policies and security group rules that others gave its predecessor,
//! and revokes the rules that would keep the predecessor's stack from being deleted.

use aws_sdk_ec2::types::{IpPermission, IpRange, Ipv6Range, PrefixListId, UserIdGroupPair};
use keelctl_aws::Service::{Ec2, Iam};
use keelctl_aws::{Aws, AwsError, ErrorClass, Found};
use keelctl_plan::Failure;
use percent_encoding::percent_decode_str;

use super::machines::Job;
use crate::eks_update::gone;
use crate::nodegroup::observe::{AddedPolicies, AddedRules, Peer, Rule};
use crate::nodegroup::template::ids::NODE_ROLE;

impl Rule {
    fn permission(&self) -> IpPermission {
        let (text, (from, to)) = (self.description.clone(), self.ports.unzip());
        let permission =
            IpPermission::builder().ip_protocol(&self.protocol).set_from_port(from).set_to_port(to);
        match &self.peer {
            Peer::Group { id, account } => {
                let pair = UserIdGroupPair::builder().group_id(id).set_user_id(account.clone());
                permission.user_id_group_pairs(pair.set_description(text).build())
            }
            Peer::Ipv4(range) => permission
                .ip_ranges(IpRange::builder().cidr_ip(range).set_description(text).build()),
            Peer::Ipv6(range) => permission
                .ipv6_ranges(Ipv6Range::builder().cidr_ipv6(range).set_description(text).build()),
            Peer::PrefixList(id) => permission.prefix_list_ids(
                PrefixListId::builder().prefix_list_id(id).set_description(text).build(),
            ),
        }
        .build()
    }

    async fn authorize(&self, aws: &Aws) -> Result<(), AwsError> {
        let (group, permission) = (&self.group, self.permission());
        let result = if self.is_egress {
            let request = aws.ec2().authorize_security_group_egress().group_id(group);
            let request = request.ip_permissions(permission).send();
            aws.call(Ec2, "AuthorizeSecurityGroupEgress", request).await.map(drop)
        } else {
            let request = aws.ec2().authorize_security_group_ingress().group_id(group);
            let request = request.ip_permissions(permission).send();
            aws.call(Ec2, "AuthorizeSecurityGroupIngress", request).await.map(drop)
        };
        result.or_else(
            |error| if error.class == ErrorClass::AlreadyExists { Ok(()) } else { Err(error) },
        )
    }

    async fn revoke(&self, aws: &Aws) -> Result<(), AwsError> {
        let (group, permission) = (&self.group, self.permission());
        if self.is_egress {
            let request = aws.ec2().revoke_security_group_egress().group_id(group);
            let request = request.ip_permissions(permission).send();
            aws.call(Ec2, "RevokeSecurityGroupEgress", request).await.found().map(drop)
        } else {
            let request = aws.ec2().revoke_security_group_ingress().group_id(group);
            let request = request.ip_permissions(permission).send();
            aws.call(Ec2, "RevokeSecurityGroupIngress", request).await.found().map(drop)
        }
    }
}

impl AddedRules {
    /// Makes each rule again with the successor's security groups in place of the old ones. One that was
    /// taken away since the plan stays away.
    pub async fn copy_to(&self, job: Job<'_>) -> Result<(), Failure> {
        let Job { aws, group: successor, .. } = job;

        let (resources, now) = tokio::try_join!(job.resources(), Self::all(aws, self.own.clone()))?;
        let swap = |id: &mut String| {
            if let Some(logical) = self.own.get(id) {
                let new = resources
                    .get(logical)
                    .ok_or_else(|| gone("a security group of", &successor.name))?;
                id.clone_from(new);
            }
            Ok::<_, Failure>(())
        };
        for rule in self.rules.intersection(&now.rules) {
            let mut copy = rule.clone();
            swap(&mut copy.group)?;
            if let Peer::Group { id, .. } = &mut copy.peer {
                swap(id)?;
            }
            copy.authorize(aws).await?;
        }
        Ok(())
    }

    pub async fn revoke(&self, aws: &Aws) -> Result<(), AwsError> {
        for rule in &self.rules {
            rule.revoke(aws).await?;
        }
        Ok(())
    }
}

impl AddedPolicies {
    pub async fn copy_to(&self, job: Job<'_>) -> Result<(), Failure> {
        let Job { aws, group: successor, .. } = job;
        let resources = job.resources().await?;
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
