//! Writes to the IAM OIDC provider, to pod identity associations and to service accounts.

use aws_sdk_iam::types::Tag;
use k8s_openapi::api::core::v1::ServiceAccount;
use keelctl_aws::Service::{Eks, Iam};
use keelctl_aws::{ErrorClass, Found};
use keelctl_nodes::{ApiError, ClusterApi, found};
use keelctl_plan::{Failure, Impact, Input, Outputs};
use keelctl_stack::Tags;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams};
use serde::{Deserialize, Serialize};

use super::model::{Association, MADE_BY_TOOL, Meta, ROLE_ANNOTATION};
use super::observe::read_association;
use crate::ControlPlane;
use crate::eks_update::{gone, overtaken};
use crate::item::apply::{ClusterStep, tag_map};
use crate::kube_objects::{ServiceAccountId, applied, edit_object, make_namespace, record};

/// The issuer's URL, without its scheme.
pub const ISSUER_OUTPUT: &str = "Issuer";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PodRoleOp {
    /// Makes the provider with these tags. Its output is the issuer.
    CreateOidc(Tags),
    /// Deletes the provider with this ARN.
    DeleteOidc(String),
    CreateAssociation {
        account: ServiceAccountId,
        settings: Association,
        tags: Tags,
    },
    /// Changes what differs from `was`, which the plan saw.
    UpdateAssociation {
        id: String,
        was: Association,
        settings: Association,
    },
    /// Deletes the association with this ID.
    DeleteAssociation(String),
    /// Makes a service account if there is none. What keelctl set before and `meta` lacks is removed.
    PutAccount {
        account: ServiceAccountId,
        meta: Meta,
        role: Option<Input>,
    },
    /// Takes the role, and whatever else keelctl set, off a service account that stays.
    ReleaseAccount(ServiceAccountId),
    DeleteAccount(ServiceAccountId),
}

impl PodRoleOp {
    pub fn impact(&self) -> Impact {
        match self {
            Self::CreateOidc(_)
            | Self::CreateAssociation { .. }
            | Self::UpdateAssociation { .. }
            | Self::PutAccount { .. }
            | Self::ReleaseAccount(_) => Impact::Writes,
            Self::DeleteOidc(_) => Impact::Deletes("AWS::IAM::OIDCProvider"),
            Self::DeleteAssociation(_) => Impact::Deletes("AWS::EKS::PodIdentityAssociation"),
            Self::DeleteAccount(_) => Impact::Deletes("ServiceAccount"),
        }
    }

    pub async fn run(&self, on: ClusterStep<'_>) -> Result<Outputs, Failure> {
        let ClusterStep { aws, cluster, step } = on;
        match self {
            Self::CreateOidc(tags) => return create_oidc(on, tags).await,
            Self::DeleteOidc(arn) => {
                let request = aws.iam().delete_open_id_connect_provider();
                let request = request.open_id_connect_provider_arn(arn).send();
                aws.call(Iam, "DeleteOpenIDConnectProvider", request).await.found()?;
            }
            Self::CreateAssociation { account, settings, tags } => {
                create_association(on, account, settings, tags).await?
            }
            Self::UpdateAssociation { id, was, settings } => {
                update_association(on, id, was, settings).await?
            }
            Self::DeleteAssociation(id) => {
                let request = aws.eks().delete_pod_identity_association().cluster_name(cluster);
                let request = request.association_id(id).send();
                aws.call(Eks, "DeletePodIdentityAssociation", request).await.found()?;
            }
            Self::PutAccount { account, meta, role } => {
                let mut meta = meta.clone();
                if let Some(role) = role {
                    meta.annotations.insert(ROLE_ANNOTATION.to_owned(), step.resolve(role)?);
                }
                on.kubernetes(|api| put_account(api, account, &meta)).await?
            }
            Self::ReleaseAccount(account) => {
                on.kubernetes(|api| release_account(api, account)).await?
            }
            Self::DeleteAccount(account) => {
                on.kubernetes(|api| delete_account(api, account)).await?
            }
        }
        Ok(Outputs::new())
    }
}

/// It gets no thumbprint: IAM trusts the authority of EKS's certificate by itself.
async fn create_oidc(on: ClusterStep<'_>, tags: &Tags) -> Result<Outputs, Failure> {
    let ClusterStep { aws, cluster, .. } = on;
    let live = ControlPlane::read(aws, cluster).await?.ok_or_else(|| gone("cluster", cluster))?;
    let issuer = live.issuer.ok_or_else(|| {
        Failure::new(format!("EKS gives cluster {cluster} no OIDC issuer"))
            .hint("Remove iam.withOIDC.")
    })?;
    let tags =
        tags.iter().filter_map(|(key, value)| Tag::builder().key(key).value(value).build().ok());
    let request = aws.iam().create_open_id_connect_provider().url(format!("https://{issuer}"));
    let request = request.client_id_list("sts.amazonaws.com").set_tags(Some(tags.collect()));
    match aws.call(Iam, "CreateOpenIDConnectProvider", request.send()).await {
        Err(error) if error.class != ErrorClass::AlreadyExists => Err(error.into()),
        _ => Ok(Outputs::from([(ISSUER_OUTPUT.to_owned(), issuer)])),
    }
}

async fn create_association(
    on: ClusterStep<'_>,
    account: &ServiceAccountId,
    settings: &Association,
    tags: &Tags,
) -> Result<(), Failure> {
    let request = on.aws.eks().create_pod_identity_association().cluster_name(on.cluster);
    let request = request
        .namespace(&account.namespace)
        .service_account(&account.name)
        .role_arn(on.step.resolve(&settings.role)?)
        .set_target_role_arn(settings.target_role.clone())
        .disable_session_tags(settings.omits_session_tags)
        .set_policy(settings.policy.clone())
        .set_tags(tag_map(tags));
    let send = || on.aws.call(Eks, "CreatePodIdentityAssociation", request.clone().send());
    match on.once_visible(&[&settings.role], send).await {
        Err(error) if error.class == ErrorClass::InUse => {
            Err(Failure::outdated(format!("{account} has got a pod identity since the plan")))
        }
        created => Ok(created.map(drop)?),
    }
}

async fn update_association(
    on: ClusterStep<'_>,
    id: &str,
    was: &Association,
    settings: &Association,
) -> Result<(), Failure> {
    let live = read_association(on.aws, on.cluster, id).await?;
    let live = live.ok_or_else(|| gone("pod identity", id))?.model;
    let role = Input::Known(on.step.resolve(&settings.role)?);
    let next = Association { role, ..settings.clone() }.rebased(was, &live.settings);
    let next = next.ok_or_else(|| overtaken(&format!("the pod identity of {}", live.account)))?;
    let request = on.aws.eks().update_pod_identity_association().cluster_name(on.cluster);
    // An empty text clears a setting.
    let request = request
        .association_id(id)
        .role_arn(on.step.resolve(&next.role)?)
        .target_role_arn(next.target_role.unwrap_or_default())
        .disable_session_tags(next.omits_session_tags)
        .policy(next.policy.unwrap_or_default());
    let send = || on.aws.call(Eks, "UpdatePodIdentityAssociation", request.clone().send());
    on.once_visible(&[&settings.role], send).await?;
    Ok(())
}

async fn put_account(
    api: ClusterApi,
    account: &ServiceAccountId,
    meta: &Meta,
) -> Result<(), ApiError> {
    make_namespace(&api, &account.namespace).await?;
    let edit = |object: &mut ServiceAccount| {
        // Kubernetes and the CNI have these two, whoever gets there first.
        let is_built_in = account.name == "default" || *account == ServiceAccountId::of_cni();
        if object.metadata.resource_version.is_none() && !is_built_in {
            object.labels_mut().insert(MADE_BY_TOOL.0.to_owned(), MADE_BY_TOOL.1.to_owned());
        }
        set_meta(object, meta.clone());
        Ok(())
    };
    edit_object(&api, (&account.namespace, &account.name), edit).await
}

async fn release_account(api: ClusterApi, account: &ServiceAccountId) -> Result<(), ApiError> {
    let edit = |object: &mut ServiceAccount| {
        set_meta(object, Meta::default());
        object.annotations_mut().remove(ROLE_ANNOTATION);
        Ok(())
    };
    edit_object(&api, (&account.namespace, &account.name), edit).await
}

async fn delete_account(api: ClusterApi, account: &ServiceAccountId) -> Result<(), ApiError> {
    let accounts: Api<ServiceAccount> = Api::namespaced(api.client(), &account.namespace);
    found(accounts.delete(&account.name, &DeleteParams::default()).await)?;
    Ok(())
}

/// Puts `meta` in place of what keelctl set before.
fn set_meta(object: &mut ServiceAccount, meta: Meta) {
    let before = applied(&object.metadata);
    object.labels_mut().retain(|key, _| !before.contains(&format!("{}.{key}", Meta::LABELS)));
    object
        .annotations_mut()
        .retain(|key, _| !before.contains(&format!("{}.{key}", Meta::ANNOTATIONS)));
    record(object, &meta.fields().added().into_iter().map(|field| field.path).collect());
    object.labels_mut().extend(meta.labels);
    object.annotations_mut().extend(meta.annotations);
}
