//! SSH key pairs in EC2.

use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError};
use serde::{Deserialize, Serialize};

use crate::Cluster;
use crate::names::{self, tag};
use crate::nodegroup::spec::PublicKey;
use crate::sdk::filter;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyPair {
    pub name: String,
    pub public_key: Option<PublicKey>,
    /// The group in the file that keelctl imported it for. Unset if it is not ours.
    pub imported_for: Option<String>,
}

impl KeyPair {
    /// The key pairs that the files name, and those that either tool imported for the cluster.
    pub async fn read_all(aws: &Aws, cluster: &Cluster) -> Result<Vec<Self>, AwsError> {
        let named =
            cluster.groups().filter_map(|(_, group)| group.ssh.as_ref()?.public_key_name.clone());
        let names = named.chain([names::group_stack(cluster.name(), "*")]);
        let request = aws
            .ec2()
            .describe_key_pairs()
            .filters(filter("key-name", names))
            .include_public_key(true)
            .send();
        let pairs = aws.call(Ec2, "DescribeKeyPairs", request).await?.key_pairs;
        let pairs = pairs.into_iter().flatten().filter_map(|pair| {
            let tag = |key| pair.tags().iter().find(|tag| tag.key() == Some(key))?.value();
            Some(Self {
                name: pair.key_name.clone()?,
                public_key: pair.public_key().and_then(|text| PublicKey::parse(text).ok()),
                imported_for: tag(tag::DECLARED_GROUP)
                    .filter(|_| tag(tag::CLUSTER) == Some(cluster.name()))
                    .map(str::to_owned),
            })
        });
        Ok(pairs.collect())
    }
}
