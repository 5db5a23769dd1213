//! Importing and deleting SSH key pairs.

use aws_sdk_ec2::primitives::Blob;
use aws_sdk_ec2::types::{ResourceType, Tag, TagSpecification};
use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError, ErrorClass, Found};
use keelctl_stack::Tags;

pub async fn import(aws: &Aws, name: &str, public_key: &str, tags: &Tags) -> Result<(), AwsError> {
    let tags =
        tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect();
    let tags = TagSpecification::builder()
        .resource_type(ResourceType::KeyPair)
        .set_tags(Some(tags))
        .build();
    let request = aws
        .ec2()
        .import_key_pair()
        .key_name(name)
        .public_key_material(Blob::new(public_key))
        .tag_specifications(tags);
    match aws.call(Ec2, "ImportKeyPair", request.send()).await {
        // The name holds a hash of the key, so it is this very one.
        Err(error) if error.class == ErrorClass::AlreadyExists => Ok(()),
        imported => imported.map(drop),
    }
}

pub async fn delete(aws: &Aws, name: &str) -> Result<(), AwsError> {
    let request = aws.ec2().delete_key_pair().key_name(name);
    aws.call(Ec2, "DeleteKeyPair", request.send()).await.found().map(drop)
}
