//! The bucket that keelctl makes for an account and a region, where the user names none.
//!
//! Anyone can guess its name and make it first. So every call to it says whose it must be.

use std::time::Duration;

use aws_sdk_s3::types::{
    CreateBucketConfiguration, PublicAccessBlockConfiguration, ServerSideEncryption,
    ServerSideEncryptionByDefault, ServerSideEncryptionConfiguration, ServerSideEncryptionRule,
};
use keelctl_aws::Service::S3;
use keelctl_aws::{AwsError, ErrorClass};
use keelctl_plan::{Failure, Origin, Pace};

use crate::{Bucket, Stacks};

/// S3 refuses a change of a bucket while another run makes the same.
const LONGEST_CONFLICT: Duration = Duration::from_secs(60);
pub(crate) const OTHER_BUCKET: &str = "Allow what deploy/iam-*.json has for that bucket, or name one of yours with --template-bucket.";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum BucketState {
    #[default]
    Usable,
    Missing,
    /// It is another account's, or the caller may not look. S3 does not say which.
    Denied,
}

impl Stacks {
    pub(crate) async fn default_bucket(&self, prefix: Option<String>) -> Result<Bucket, AwsError> {
        let account = self.aws.identity().await?.account.clone();
        let name = format!("keelctl-{account}-{}", self.aws.region());
        Ok(Bucket { name, prefix, owner: Some(account) })
    }

    pub(crate) async fn bucket_state(&self, bucket: &Bucket) -> Result<BucketState, AwsError> {
        let request = self.aws.s3().list_objects_v2().bucket(&bucket.name).max_keys(1);
        let request = request.set_expected_bucket_owner(bucket.owner.clone()).send();
        match self.aws.call(S3, "ListBucket", request).await {
            Ok(_) => Ok(BucketState::Usable),
            Err(error) if error.class == ErrorClass::NotFound => Ok(BucketState::Missing),
            Err(error) if error.class == ErrorClass::Denied => Ok(BucketState::Denied),
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn make_bucket(&self, bucket: &Bucket) -> Result<(), Failure> {
        let made = Pace::default().poll(|waited| async move {
            match self.try_making(bucket).await {
                Err(it) if it.class == ErrorClass::InUse && waited < LONGEST_CONFLICT => Ok(None),
                made => made.map(Some),
            }
        });
        made.await.map_err(|error: AwsError| {
            let failure = Failure::from(error).about(format!("cannot make bucket {}", bucket.name));
            Failure { origin: Origin::Upload, ..failure.hint(OTHER_BUCKET) }
        })
    }

    /// S3 makes a bucket private and encrypted by itself, so a kill after the first call leaves it so.
    async fn try_making(&self, Bucket { name, owner, .. }: &Bucket) -> Result<(), AwsError> {
        let (s3, region) = (self.aws.s3(), self.aws.region());
        let place = CreateBucketConfiguration::builder().location_constraint(region.into()).build();
        let place = (region != "us-east-1").then_some(place);
        let request = s3.create_bucket().bucket(name).set_create_bucket_configuration(place).send();
        match self.aws.call(S3, "CreateBucket", request).await {
            Err(error) if error.class != ErrorClass::AlreadyDone => return Err(error),
            _ => {}
        }

        let private = PublicAccessBlockConfiguration::builder()
            .block_public_acls(true)
            .block_public_policy(true)
            .ignore_public_acls(true)
            .restrict_public_buckets(true);
        let request = s3.put_public_access_block().bucket(name);
        let request = request.public_access_block_configuration(private.build());
        let request = request.set_expected_bucket_owner(owner.clone()).send();
        self.aws.call(S3, "PutBucketPublicAccessBlock", request).await?;

        let by_default =
            ServerSideEncryptionByDefault::builder().sse_algorithm(ServerSideEncryption::Aes256);
        let rule = ServerSideEncryptionRule::builder()
            .set_apply_server_side_encryption_by_default(by_default.build().ok());
        let rules = ServerSideEncryptionConfiguration::builder().rules(rule.build()).build().ok();
        let request = s3.put_bucket_encryption().bucket(name);
        let request = request.set_server_side_encryption_configuration(rules);
        let request = request.set_expected_bucket_owner(owner.clone()).send();
        self.aws.call(S3, "PutEncryptionConfiguration", request).await.map(drop)
    }
}
