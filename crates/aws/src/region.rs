//! One region's SDK clients. Every call goes through [`Aws::call`], which keeps to the region's
//! call budget and classifies the error.

use std::sync::{Arc, OnceLock};

use aws_config::SdkConfig;
use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};
use serde::{Deserialize, Serialize};
use tokio::sync::{OnceCell, Semaphore};

use crate::budget::{CONCURRENT_CALLS, RetryCounter};
use crate::{AwsError, Service, domain};

/// The clients and the call budget of one region. Clones share them.
#[derive(Clone)]
pub struct Aws(Arc<Shared>);

struct Shared {
    region: String,
    config: SdkConfig,
    calls: Semaphore,
    retries: RetryCounter,
    identity: OnceCell<Identity>,
    clients: Clients,
}

/// Declares the clients that need no setting of their own. Each is made when it is first used.
macro_rules! clients {
    ($($name:ident: $sdk:ident,)*) => {
        #[derive(Default)]
        struct Clients {
            cloudformation: OnceLock<aws_sdk_cloudformation::Client>,
            $($name: OnceLock<$sdk::Client>,)*
        }

        impl Aws {$(
            #[doc = concat!("The client of `", stringify!($sdk), "`.")]
            pub fn $name(&self) -> &$sdk::Client {
                self.0.clients.$name.get_or_init(|| $sdk::Client::new(self.config()))
            }
        )*}
    };
}

clients! {
    autoscaling: aws_sdk_autoscaling,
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
            calls: Semaphore::new(CONCURRENT_CALLS),
            retries: RetryCounter::default(),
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

    /// The CloudFormation client.
    pub fn cloudformation(&self) -> &aws_sdk_cloudformation::Client {
        self.0.clients.cloudformation.get_or_init(|| {
            let config = aws_sdk_cloudformation::config::Builder::from(self.config());
            aws_sdk_cloudformation::Client::from_conf(
                config.interceptor(self.0.retries.clone()).build(),
            )
        })
    }

    /// An S3 client. A stand-in for AWS has no host name for each bucket.
    pub fn s3(&self) -> aws_sdk_s3::Client {
        let config = aws_sdk_s3::config::Builder::from(self.config());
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

    /// How many CloudFormation attempts had to be repeated so far, mostly for throttling.
    pub fn cloudformation_retries(&self) -> u64 {
        self.0.retries.total()
    }

    /// Makes a call within the region's budget, and classifies its error.
    pub fn call<'a, T, E>(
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
        async move {
            let _place = self.0.calls.acquire().await;
            tracing::debug!(region = self.region(), "{service}:{action}");
            request.await.map_err(|error| AwsError::classify(service, action, &error))
        }
    }

    /// Who is calling, asked once.
    pub async fn identity(&self) -> Result<&Identity, AwsError> {
        let ask = || async {
            let request = aws_sdk_sts::Client::new(self.config()).get_caller_identity().send();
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
