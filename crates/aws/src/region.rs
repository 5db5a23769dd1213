//! One region's SDK clients. Every call goes through [`Aws::call`], which keeps to the region's
//! call budget and classifies the error.

use std::fmt::Debug;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use aws_config::SdkConfig;
use aws_sdk_sts::config::retry::{RetryPartition, TokenBucket};
use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::budget::Budget;
use crate::shared_reads::SharedReads;
use crate::{AwsError, Service, domain};

/// The clients and the call budget of one region. Clones share them.
#[derive(Clone)]
pub struct Aws(Arc<Shared>);

struct Shared {
    region: String,
    config: SdkConfig,
    budget: Budget,
    reads: SharedReads,
    identity: OnceCell<Identity>,
    clients: Clients,
}

/// The settings of a client of `$sdk` that keeps to the budget of `$aws`. The SDK's own quota of
/// retries is lifted, since a throttled run would use it up and then fail at once.
macro_rules! budgeted {
    ($aws:expr, $sdk:ident) => {
        $sdk::config::Builder::from($aws.config())
            .interceptor($aws.0.budget.clone())
            .retry_partition(
                RetryPartition::custom(stringify!($sdk))
                    .token_bucket(TokenBucket::unlimited())
                    .build(),
            )
    };
}

/// Declares the clients that need no setting of their own. Each is made when it is first used.
macro_rules! clients {
    ($($name:ident: $sdk:ident,)*) => {
        #[derive(Default)]
        struct Clients {
            $($name: OnceLock<$sdk::Client>,)*
        }

        impl Aws {$(
            #[doc = concat!("The client of `", stringify!($sdk), "`.")]
            pub fn $name(&self) -> &$sdk::Client {
                let make = || $sdk::Client::from_conf(budgeted!(self, $sdk).build());
                self.0.clients.$name.get_or_init(make)
            }
        )*}
    };
}

clients! {
    autoscaling: aws_sdk_autoscaling,
    cloudformation: aws_sdk_cloudformation,
    ec2: aws_sdk_ec2,
    eks: aws_sdk_eks,
    elb: aws_sdk_elasticloadbalancing,
    elbv2: aws_sdk_elasticloadbalancingv2,
    iam: aws_sdk_iam,
    kms: aws_sdk_kms,
    logs: aws_sdk_cloudwatchlogs,
    quotas: aws_sdk_servicequotas,
    secrets: aws_sdk_secretsmanager,
    ssm: aws_sdk_ssm,
}

/// Who is calling.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    /// The account's number.
    pub account: String,
    /// The user's ARN, or that of the role's session.
    pub arn: String,
}

impl Aws {
    pub(crate) fn new(region: &str, config: SdkConfig) -> Self {
        Self(Arc::new(Shared {
            region: region.to_owned(),
            config,
            budget: Budget::default(),
            reads: SharedReads::default(),
            identity: OnceCell::new(),
            clients: Clients::default(),
        }))
    }

    /// The region's name.
    pub fn region(&self) -> &str {
        &self.0.region
    }

    pub(crate) fn config(&self) -> &SdkConfig {
        &self.0.config
    }

    /// An S3 client. A stand-in for AWS has no host name for each bucket.
    pub fn s3(&self) -> aws_sdk_s3::Client {
        let config = budgeted!(self, aws_sdk_s3);
        aws_sdk_s3::Client::from_conf(
            config.force_path_style(self.config().endpoint_url().is_some()).build(),
        )
    }

    /// The URL by which other services of this region read an S3 object.
    pub fn object_url(&self, bucket: &str, key: &str) -> String {
        let region = self.region();
        let domain = domain(region);
        let usual = format!("https://s3.{region}.{domain}");
        format!(
            "{}/{bucket}/{key}",
            self.config().endpoint_url().unwrap_or(&usual).trim_end_matches('/')
        )
    }

    /// How many attempts CloudFormation has throttled so far.
    pub fn cloudformation_throttles(&self) -> u64 {
        self.0.budget.cloudformation_throttles()
    }

    /// Makes a call within the region's budget, and classifies its error.
    pub fn call<'a, T: 'a, E>(
        &'a self,
        service: Service,
        action: &'static str,
        request: impl Future<Output = Result<T, SdkError<E>>> + Send + 'a,
    ) -> impl Future<Output = Result<T, AwsError>> + Send + 'a
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        // The SDK's futures are tens of kilobytes, and callers hold many at once.
        let request = Box::pin(request);
        self.0.budget.spend(action, async move {
            tracing::debug!(region = self.region(), "{service}:{action}");
            request.await.map_err(|error| AwsError::classify(service, action, &error))
        })
    }

    /// Makes a read that many documents make alike, or joins the one that is under way. `about`
    /// must hold all that tells its request from others of the action.
    pub fn shared_call<'a, T: Send + Sync + 'static, E, F>(
        &'a self,
        service: Service,
        action: &'static str,
        about: impl Debug,
        request: F,
    ) -> Pin<Box<dyn Future<Output = Result<Arc<T>, AwsError>> + Send + 'a>>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
        F: Future<Output = Result<T, SdkError<E>>> + Send + 'a,
    {
        let call = self.call(service, action, request);
        let read = async move { call.await.map(Arc::new) };
        Box::pin(self.0.reads.read(format!("{service}:{action} {about:?}"), read))
    }

    /// Who is calling, asked once.
    pub async fn identity(&self) -> Result<&Identity, AwsError> {
        let ask = || async {
            let client = aws_sdk_sts::Client::from_conf(budgeted!(self, aws_sdk_sts).build());
            let request = client.get_caller_identity().send();
            let reply = self.call(Service::Sts, "GetCallerIdentity", request).await?;
            let incomplete = |part| AwsError::incomplete(Service::Sts, "GetCallerIdentity", part);
            Ok(Identity {
                account: reply.account.ok_or_else(|| incomplete("account"))?,
                arn: reply.arn.ok_or_else(|| incomplete("ARN"))?,
            })
        };
        self.0.identity.get_or_try_init(ask).await
    }
}
