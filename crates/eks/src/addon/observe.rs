//! Reads a cluster's add-ons.

use std::collections::BTreeMap;

use aws_sdk_eks::types as sdk;
use futures::future::try_join_all;
use keelctl_aws::Service::Eks;
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_plan::{Input, Secrets};

use super::model::{AddonSettings, Values};
use crate::item::object::{EksObject, read_each, unless_blank};
use crate::pod_roles::observe::read_association;

pub type LiveAddon = EksObject<AddonSettings>;

impl LiveAddon {
    /// Whether EKS takes no update of it, so that it can only be made again.
    pub fn is_dead(&self) -> bool {
        ["CREATE_FAILED", "DELETING", "DELETE_FAILED"].contains(&self.status.as_str())
    }
}

pub async fn read_addon(
    aws: &Aws,
    cluster: &str,
    name: &str,
) -> Result<Option<LiveAddon>, AwsError> {
    let request = aws.eks().describe_addon().cluster_name(cluster).addon_name(name).send();
    let Some(reply) = aws.call(Eks, "DescribeAddon", request).await.found()? else {
        return Ok(None);
    };
    let it = reply.addon.ok_or_else(|| AwsError::incomplete(Eks, "DescribeAddon", "add-on"))?;
    let ids = it.pod_identity_associations().iter().filter_map(|arn| arn.rsplit('/').next());
    let associations = try_join_all(ids.map(|id| read_association(aws, cluster, id))).await?;
    let identities = associations
        .into_iter()
        .flatten()
        .map(|it| (it.model.account.name, it.model.settings.role));
    let issues = it.health().into_iter().flat_map(sdk::AddonHealth::issues).map(|issue| {
        let code = issue.code().map_or("Unknown", |code| code.as_str());
        format!("{code}: {}", issue.message().unwrap_or("EKS gave no reason"))
    });
    let values = it.configuration_values.as_deref().map(Values::from);
    // An issue may quote a value.
    let secrets = Secrets::new(values.iter().flat_map(Values::secrets));
    let mut issues: Vec<String> = issues.collect();
    issues.iter_mut().for_each(|issue| secrets.hide(issue));
    let settings = AddonSettings {
        version: it.addon_version.unwrap_or_default(),
        namespace: it.namespace_config.and_then(|config| config.namespace),
        values: values.filter(|values| !values.is_empty()),
        role: unless_blank(it.service_account_role_arn).map(Input::Known),
        identities: identities.collect(),
    };
    let object = EksObject::new(it.addon_arn, it.tags, settings).with_status(it.status);
    Ok(Some(EksObject { issues, ..object }))
}

/// Empty if the cluster has just gone.
pub async fn read_addons(
    aws: &Aws,
    cluster: &str,
) -> Result<BTreeMap<String, LiveAddon>, AwsError> {
    let request = aws.eks().list_addons().cluster_name(cluster).into_paginator().items();
    let names = aws.call(Eks, "ListAddons", request.send().try_collect()).await.found()?;
    let read = |name: String| async move { read_addon(aws, cluster, &name).await };
    read_each(names.unwrap_or_default(), read).await
}
