//! Putting artifacts and large templates in S3.

use std::io::{self, BufWriter};
use std::time::Duration;

use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::ServerSideEncryption;
use futures::future::try_join_all;
use keelctl_aws::Service::S3;
use keelctl_plan::{Failure, Origin, digest};
use tempfile::NamedTempFile;

use crate::package::Body;
use crate::{Artifact, Bucket, Deployment, Stacks};

/// The most bytes that CloudFormation takes in a request.
pub const INLINE_LIMIT: usize = 51_200;
/// Each may have an archive on disk.
const UPLOADS_AT_ONCE: usize = 8;
/// An upload gets a call's usual minute, and the time that it takes at this many bytes a second.
const SLOWEST_LINE: u64 = 50_000;

fn not_uploaded(failure: Failure, what: &str, bucket: &Bucket) -> Failure {
    let subject = format!("cannot put {what} in bucket {}", bucket.name);
    Failure { origin: Origin::Upload, ..failure.about(subject) }
}

fn bucket_of(deployment: &Deployment) -> Result<&Bucket, Failure> {
    let Deployment { name, template, bucket, .. } = deployment;
    bucket.as_ref().ok_or_else(|| {
        let size = template.len();
        Failure::new(format!(
            "the template of stack {name} is {size} bytes; over {INLINE_LIMIT}, it has to go through S3"
        ))
        .hint("Pass --template-bucket with a bucket in the stack's region.")
    })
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
        let bucket = bucket_of(deployment)?;
        let start =
            deployment.key_prefix.clone().unwrap_or_else(|| format!("{}/", bucket.folder()));
        // Named by its content, so that a rerun overwrites it with the same, and nothing else does.
        let key = format!("{start}{}.template", digest([template], 64));
        let body = ByteStream::from(template.clone().into_bytes());
        let sent = self.put(deployment, &key, body).await;
        sent.map_err(|it| not_uploaded(it, &format!("the template of stack {name}"), bucket))?;
        Ok(Some(self.aws.object_url(&bucket.name, &key)))
    }

    /// Uploads the artifacts that S3 lacks. A change set that `will_run` needs the code too.
    pub(crate) async fn upload_artifacts(
        &self,
        deployment: &Deployment,
        will_run: bool,
    ) -> Result<(), Failure> {
        let due: Vec<_> = deployment
            .artifacts
            .iter()
            .filter(|it| will_run || matches!(it.body, Body::Text(_)))
            .collect();
        for some in due.chunks(UPLOADS_AT_ONCE) {
            let uploads: Vec<_> = some.iter().map(|it| self.upload(deployment, it)).collect();
            try_join_all(uploads).await?;
        }
        Ok(())
    }

    async fn upload(&self, deployment: &Deployment, artifact: &Artifact) -> Result<(), Failure> {
        let (bucket, key) = (bucket_of(deployment)?, &artifact.key);
        if !deployment.options.force_upload && self.has(bucket, artifact).await {
            return Ok(());
        }
        let local = match &artifact.body {
            Body::Local(local) => local.clone(),
            Body::Text(text) => {
                let what = format!("a nested template of stack {}", deployment.name);
                let sent = self.put(deployment, key, text.as_bytes().to_vec().into()).await;
                return sent.map_err(|it| not_uploaded(it, &what, bucket));
            }
        };
        let what = local.path.display().to_string();
        let write = move || {
            let file = NamedTempFile::new()?;
            local.write(BufWriter::new(file.as_file())).map(|()| file)
        };
        let made = async {
            let file = tokio::task::spawn_blocking(write).await??;
            Ok::<_, io::Error>((ByteStream::from_path(file.path()).await?, file))
        };
        let (body, _file) =
            made.await.map_err(|error| Failure::new(format!("cannot package {what}: {error}")))?;
        self.put(deployment, key, body).await.map_err(|it| not_uploaded(it, &what, bucket))
    }

    /// A read that fails counts as absence. If the trouble is another, the upload names it.
    async fn has(&self, Bucket { name, owner, .. }: &Bucket, artifact: &Artifact) -> bool {
        let Body::Text(text) = &artifact.body else {
            let request = self.aws.s3().head_object().bucket(name).key(&artifact.key);
            let request = request.set_expected_bucket_owner(owner.clone()).send();
            return self.aws.call(S3, "GetObject", request).await.is_ok();
        };
        // A role that only plans may write templates, so their names prove nothing.
        let request = self.aws.s3().get_object().bucket(name).key(&artifact.key);
        let request = request.set_expected_bucket_owner(owner.clone()).send();
        match self.aws.call(S3, "GetObject", request).await {
            Ok(reply) if reply.content_length == Some(text.len() as i64) => {
                reply.body.collect().await.is_ok_and(|it| it.to_vec() == text.as_bytes())
            }
            _ => false,
        }
    }

    async fn put(
        &self,
        deployment: &Deployment,
        key: &str,
        body: ByteStream,
    ) -> Result<(), Failure> {
        let (bucket, kms_key) = (bucket_of(deployment)?, &deployment.options.kms_key_id);
        let longest = Duration::from_secs(60 + body.size_hint().0 / SLOWEST_LINE);
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(longest).build();
        let request = self
            .aws
            .s3()
            .put_object()
            .bucket(&bucket.name)
            .key(key)
            .set_expected_bucket_owner(bucket.owner.clone())
            .set_server_side_encryption(kms_key.as_ref().map(|_| ServerSideEncryption::AwsKms))
            .set_ssekms_key_id(kms_key.clone())
            .body(body)
            .customize()
            .config_override(aws_sdk_s3::config::Builder::new().timeout_config(timeouts));
        self.aws.call(S3, "PutObject", request.send()).await?;
        Ok(())
    }
}
