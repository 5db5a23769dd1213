//! Tagging subnets and security groups, so that Karpenter finds them.

use aws_sdk_ec2::types::Tag;
use keelctl_aws::Service::Ec2;
use keelctl_plan::{Failure, Input};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use crate::item::apply::ClusterStep;
use crate::network::SubnetId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TagNetwork {
    pub subnets: Vec<SubnetId>,
    pub groups: Vec<Input>,
    pub tags: Tags,
}

impl TagNetwork {
    pub async fn run(&self, on: ClusterStep<'_>) -> Result<(), Failure> {
        let ids = self.subnets.iter().map(|subnet| subnet.resolve(on.step));
        let ids = ids.chain(self.groups.iter().map(|group| on.step.resolve(group)));
        let tags =
            self.tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build());
        let request =
            on.aws.ec2().create_tags().set_resources(Some(ids.collect::<Result<_, _>>()?));
        on.aws.call(Ec2, "CreateTags", request.set_tags(Some(tags.collect())).send()).await?;
        Ok(())
    }
}
