//! The IAM OIDC provider.

use aws_sdk_iam::types::Tag;
use keelctl_aws::Service::Iam;
use keelctl_aws::{ErrorClass, Found};
use keelctl_plan::{Failure, Outputs};
use keelctl_stack::Tags;

use crate::attached::apply::On;
use crate::eks_update::gone;
use crate::live::eks::ControlPlane;

/// The issuer's URL, without its scheme.
pub const ISSUER_OUTPUT: &str = "Issuer";

impl On<'_> {
    /// It gets no thumbprint: IAM trusts the authority of EKS's certificate by itself.
    pub async fn create_oidc(self, tags: &Tags) -> Result<Outputs, Failure> {
        let On { aws, cluster, .. } = self;
        let live =
            ControlPlane::read(aws, cluster).await?.ok_or_else(|| gone("cluster", cluster))?;
        let issuer = live.issuer.ok_or_else(|| {
            Failure::new(format!("EKS gives cluster {cluster} no OIDC issuer"))
                .hint("Remove iam.withOIDC.")
        })?;
        let tags = tags
            .iter()
            .filter_map(|(key, value)| Tag::builder().key(key).value(value).build().ok());
        let request = aws.iam().create_open_id_connect_provider().url(format!("https://{issuer}"));
        let request = request.client_id_list("sts.amazonaws.com").set_tags(Some(tags.collect()));
        match aws.call(Iam, "CreateOpenIDConnectProvider", request.send()).await {
            Err(error) if error.class != ErrorClass::AlreadyExists => Err(error.into()),
            _ => Ok(Outputs::from([(ISSUER_OUTPUT.to_owned(), issuer)])),
        }
    }

    pub async fn delete_oidc(self, arn: &str) -> Result<(), Failure> {
        let request =
            self.aws.iam().delete_open_id_connect_provider().open_id_connect_provider_arn(arn);
        self.aws.call(Iam, "DeleteOpenIDConnectProvider", request.send()).await.found()?;
        Ok(())
    }
}
