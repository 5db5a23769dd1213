//! Sending a large template through S3.

use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::ServerSideEncryption;
use keelctl_aws::Service::S3;
use keelctl_plan::{Failure, Origin, digest};

use crate::{Bucket, Deployment, Stacks};

/// The most bytes that CloudFormation takes in a request.
pub const INLINE_LIMIT: usize = 51_200;

pub(crate) fn needs_bucket(name: &str, template: &str) -> Failure {
    let size = template.len();
    Failure::new(format!(
        "the template of stack {name} is {size} bytes; over {INLINE_LIMIT}, it has to go through S3"
    ))
    .hint("Pass --template-bucket with a bucket in the stack's region.")
}

impl Stacks {
    /// The template's URL, if it is too large to be sent inline or an upload is asked for.
    pub(crate) async fn upload_if_large(
        &self,
        deployment: &Deployment,
    ) -> Result<Option<String>, Failure> {
        let Deployment { name, template, bucket, options, .. } = deployment;
        if template.len() <= INLINE_LIMIT && !(options.asks_for_upload() && bucket.is_some()) {
            return Ok(None);
        }
        let Bucket { name: bucket, prefix } =
            bucket.as_ref().ok_or_else(|| needs_bucket(name, template))?;
        let folder = prefix
            .as_deref()
            .map(|prefix| prefix.trim_matches('/'))
            .filter(|prefix| !prefix.is_empty());
        let start = deployment.key_prefix.clone();
        let start = start.unwrap_or_else(|| format!("{}/", folder.unwrap_or("keelctl")));
        // Named by its content, so that a rerun overwrites it with the same, and nothing else does.
        let key = format!("{start}{}.template", digest([template], 64));
        let request = self
            .aws
            .s3()
            .put_object()
            .bucket(bucket)
            .key(&key)
            .set_server_side_encryption(
                options.kms_key_id.as_ref().map(|_| ServerSideEncryption::AwsKms),
            )
            .set_ssekms_key_id(options.kms_key_id.clone())
            .body(ByteStream::from(template.clone().into_bytes()));
        self.aws.call(S3, "PutObject", request.send()).await.map_err(|error| {
            let subject = format!("cannot put the template of stack {name} in bucket {bucket}");
            Failure { origin: Origin::Upload, ..Failure::from(error).about(subject) }
        })?;
        Ok(Some(self.aws.object_url(bucket, &key)))
    }
}
