//! Bearer tokens for an EKS cluster's Kubernetes API.

use std::time::{Duration, SystemTime};

use aws_credential_types::provider::ProvideCredentials;
use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_runtime_api::box_error::BoxError;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use keelctl_plan::Failure;

use crate::Aws;

/// EKS accepts a token for 15 minutes, whatever the URL says. One is spare for clock skew.
const LIFETIME: Duration = Duration::from_secs(14 * 60);

/// A token that proves the caller's identity to one cluster. It has no `Debug`: it is a secret.
pub struct ClusterToken {
    /// The token.
    pub secret: String,
    /// When to get a new one.
    pub expires: SystemTime,
}

impl Aws {
    /// Signs a token for `cluster`. It calls nothing but the credential source.
    pub async fn cluster_token(&self, cluster: &str) -> Result<ClusterToken, Failure> {
        self.presign(cluster).await.map_err(|error| {
            let causes = keelctl_plan::with_causes(&*error);
            Failure::new(format!("cannot sign a token for {cluster}: {causes}"))
                .hint("Sign in (`aws sso login`, or AWS_PROFILE or --profile).")
        })
    }

    async fn presign(&self, cluster: &str) -> Result<ClusterToken, BoxError> {
        let provider = self.config().credentials_provider().ok_or("no credentials")?;
        let credentials = provider.provide_credentials().await?;
        let now = SystemTime::now();
        let expires = credentials.expiry().unwrap_or(now + LIFETIME).min(now + LIFETIME);

        // The cluster replays this URL itself, and trusts only STS's own hosts.
        let params = Params::builder().region(self.region()).build()?;
        let endpoint = DefaultResolver::new().resolve_endpoint(&params).await?;
        let url = format!("{}/?Action=GetCallerIdentity&Version=2011-06-15", endpoint.url());

        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(Duration::from_secs(60));
        let identity = credentials.into();
        let signing = SigningParams::builder()
            .identity(&identity)
            .region(self.region())
            .name("sts")
            .time(now)
            .settings(settings)
            .build()?;
        let headers = [("x-k8s-aws-id", cluster)].into_iter();
        let signable = SignableRequest::new("GET", &url, headers, SignableBody::Bytes(&[]))?;
        let mut request = http::Request::get(&url).body(())?;
        sign(signable, &signing.into())?.into_parts().0.apply_to_request_http1x(&mut request);

        let encoded = BASE64_URL_SAFE_NO_PAD.encode(request.uri().to_string());
        Ok(ClusterToken { secret: format!("k8s-aws-v1.{encoded}"), expires })
    }
}
