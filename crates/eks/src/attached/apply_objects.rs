//! Pod identity associations, Fargate profiles and identity providers.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_sdk_eks::types::{
    ConfigStatus, FargateProfileSelector, IdentityProviderConfig, OidcIdentityProviderConfigRequest,
};
use keelctl_aws::Service::Eks;
use keelctl_aws::{AwsError, ErrorClass, Found, Pace};
use keelctl_plan::{Failure, Input, listed};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use super::apply::{On, once_visible, tag_map};
use super::model::{Association, Provider};
use super::part::Account;
use crate::eks_update::Subject;
use crate::eks_update::gone;
use crate::eks_update::overtaken;
use crate::fargate::spec::Selector;
use crate::network::subnet_id::SubnetId;

/// EKS works on one profile of a cluster at a time, and deleting one waits for its pods.
const LONGEST_QUEUE: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewProfile {
    pub name: String,
    pub selectors: BTreeSet<Selector>,
    pub role: Input,
    pub subnets: Vec<SubnetId>,
    pub tags: Tags,
}

fn provider_config(name: &str) -> Option<IdentityProviderConfig> {
    IdentityProviderConfig::builder().r#type("oidc").name(name).build().ok()
}

impl On<'_> {
    pub async fn create_association(
        self,
        account: &Account,
        settings: &Association,
        tags: &Tags,
    ) -> Result<(), Failure> {
        let request = self.aws.eks().create_pod_identity_association().cluster_name(self.cluster);
        let request = request
            .namespace(&account.namespace)
            .service_account(&account.name)
            .role_arn(self.step.resolve(&settings.role)?)
            .set_target_role_arn(settings.target_role.clone())
            .disable_session_tags(settings.omits_session_tags)
            .set_policy(settings.policy.clone())
            .set_tags(tag_map(tags));
        let send = || self.aws.call(Eks, "CreatePodIdentityAssociation", request.clone().send());
        match once_visible(&[&settings.role], self.step, send).await {
            Err(error) if error.class == ErrorClass::InUse => {
                Err(Failure::outdated(format!("{account} has got a pod identity since the plan")))
            }
            created => Ok(created.map(drop)?),
        }
    }

    pub async fn update_association(
        self,
        id: &str,
        was: &Association,
        settings: &Association,
    ) -> Result<(), Failure> {
        let live =
            crate::attached::observe_objects::association(self.aws, self.cluster, id).await?;
        let live = live.ok_or_else(|| gone("pod identity", id))?.model;
        let role = Input::Known(self.step.resolve(&settings.role)?);
        let next = Association { role, ..settings.clone() }.rebased(was, &live.settings);
        let next =
            next.ok_or_else(|| overtaken(&format!("the pod identity of {}", live.account)))?;
        let request = self.aws.eks().update_pod_identity_association().cluster_name(self.cluster);
        // An empty text clears a setting.
        let request = request
            .association_id(id)
            .role_arn(self.step.resolve(&next.role)?)
            .target_role_arn(next.target_role.unwrap_or_default())
            .disable_session_tags(next.omits_session_tags)
            .policy(next.policy.unwrap_or_default());
        let send = || self.aws.call(Eks, "UpdatePodIdentityAssociation", request.clone().send());
        once_visible(&[&settings.role], self.step, send).await?;
        Ok(())
    }

    pub async fn delete_association(self, id: &str) -> Result<(), Failure> {
        let request = self.aws.eks().delete_pod_identity_association().cluster_name(self.cluster);
        self.aws
            .call(Eks, "DeletePodIdentityAssociation", request.association_id(id).send())
            .await
            .found()?;
        Ok(())
    }

    /// Sends a request again for as long as EKS is busy with a profile.
    async fn in_turn<F: Future<Output = Result<(), AwsError>>>(
        self,
        send: impl Fn() -> F,
    ) -> Result<(), AwsError> {
        let on_wait = || self.step.status("waiting for another profile");
        keelctl_aws::retry_while(ErrorClass::InUse, LONGEST_QUEUE, on_wait, send).await
    }

    pub async fn create_profile(self, profile: &NewProfile) -> Result<(), Failure> {
        let On { aws, cluster, step } = self;
        let subnets: Vec<_> =
            profile.subnets.iter().map(|it| it.resolve(step)).collect::<Result<_, _>>()?;
        let selectors = profile.selectors.iter().map(|it| {
            FargateProfileSelector::builder()
                .namespace(&it.namespace)
                .set_labels(tag_map(&it.labels))
                .build()
        });
        let request = aws.eks().create_fargate_profile().cluster_name(cluster);
        let request = &request
            .fargate_profile_name(&profile.name)
            .pod_execution_role_arn(step.resolve(&profile.role)?)
            .set_subnets(Some(subnets).filter(|subnets| !subnets.is_empty()))
            .set_selectors(Some(selectors.collect()))
            .set_tags(tag_map(&profile.tags));
        self.in_turn(|| async move {
            match crate::attached::observe_objects::profile(aws, cluster, &profile.name).await? {
                Some(_) => Ok(()),
                None => {
                    let send = || aws.call(Eks, "CreateFargateProfile", request.clone().send());
                    once_visible(&[&profile.role], step, send).await.map(drop)
                }
            }
        })
        .await?;
        self.await_profile(&profile.name).await
    }

    /// The profile's status once EKS has finished with it, or `None` if it is gone.
    async fn settled_profile(self, name: &str) -> Result<Option<String>, Failure> {
        let pace = Pace::default();
        while let Some(live) =
            crate::attached::observe_objects::profile(self.aws, self.cluster, name).await?
        {
            self.step.status(&live.status);
            if live.status.ends_with("_FAILED") {
                let message =
                    format!("Fargate profile {name} is {}: {}", live.status, listed(&live.issues));
                return Err(Failure::new(message).hint("Fix the cause and run this again."));
            }
            if !["CREATING", "DELETING"].contains(&live.status.as_str()) {
                return Ok(Some(live.status));
            }
            pace.wait().await;
        }
        Ok(None)
    }

    pub async fn await_profile(self, name: &str) -> Result<(), Failure> {
        self.settled_profile(name).await?.map(drop).ok_or_else(|| gone("Fargate profile", name))
    }

    pub async fn delete_profile(self, name: &str) -> Result<(), Failure> {
        let On { aws, cluster, .. } = self;
        self.in_turn(|| async move {
            let request =
                aws.eks().delete_fargate_profile().cluster_name(cluster).fargate_profile_name(name);
            aws.call(Eks, "DeleteFargateProfile", request.send()).await.found().map(drop)
        })
        .await?;
        self.settled_profile(name).await.map(drop)
    }

    /// Waits until EKS has finished with a provider, and says whether there is one.
    pub async fn await_provider(self, name: &str) -> Result<bool, Failure> {
        let pace = Pace::default();
        loop {
            let request =
                self.aws.eks().describe_identity_provider_config().cluster_name(self.cluster);
            let request = request.set_identity_provider_config(provider_config(name)).send();
            let reply =
                self.aws.call(Eks, "DescribeIdentityProviderConfig", request).await.found()?;
            match reply.and_then(|reply| reply.identity_provider_config?.oidc?.status) {
                Some(ConfigStatus::Creating | ConfigStatus::Deleting) => pace.wait().await,
                status => return Ok(status.is_some()),
            }
        }
    }

    pub async fn associate_provider(
        self,
        name: &str,
        provider: &Provider,
        tags: &Tags,
    ) -> Result<(), Failure> {
        let On { aws, cluster, step } = self;
        if self.await_provider(name).await? {
            return Ok(());
        }
        let oidc = OidcIdentityProviderConfigRequest::builder()
            .identity_provider_config_name(name)
            .issuer_url(&provider.issuer_url)
            .client_id(&provider.client_id)
            .set_username_claim(provider.username_claim.clone())
            .set_username_prefix(provider.username_prefix.clone())
            .set_groups_claim(provider.groups_claim.clone())
            .set_groups_prefix(provider.groups_prefix.clone())
            .set_required_claims(tag_map(&provider.required_claims));
        let request = aws.eks().associate_identity_provider_config().cluster_name(cluster);
        let request = &request.set_oidc(oidc.build().ok()).set_tags(tag_map(tags));
        let start = || async move {
            Ok(aws
                .call(Eks, "AssociateIdentityProviderConfig", request.clone().send())
                .await?
                .update)
        };
        Subject::cluster(cluster).update(aws, step, start).await
    }

    pub async fn disassociate_provider(self, name: &str) -> Result<(), Failure> {
        let On { aws, cluster, step } = self;
        if !self.await_provider(name).await? {
            return Ok(());
        }
        let start = || async move {
            let request = aws.eks().disassociate_identity_provider_config().cluster_name(cluster);
            let request = request.set_identity_provider_config(provider_config(name)).send();
            let reply =
                aws.call(Eks, "DisassociateIdentityProviderConfig", request).await.found()?;
            Ok(reply.and_then(|reply| reply.update))
        };
        Subject::cluster(cluster).update(aws, step, start).await
    }
}
