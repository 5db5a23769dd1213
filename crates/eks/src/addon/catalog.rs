//! Reads what EKS offers of each add-on: its versions, and the permissions that it needs.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_aws::Service::Eks;
use keelctl_aws::{Aws, AwsError, Found};
use serde::{Deserialize, Serialize};

use super::defaults::{known_accounts, usual_addons};
use crate::item::list::filled;
use crate::item::object::read_each;
use crate::names::tag;
use crate::{Cluster, Live, Version};

/// An add-on's versions for one Kubernetes version.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AddonVersions {
    pub default: Option<String>,
    pub compatible: BTreeSet<String>,
}

impl AddonVersions {
    /// The newest whose numbers start with those of `start`, such as `1.20` or `v1.20.4`.
    pub fn newest(&self, start: &str) -> Option<&String> {
        self.compatible
            .iter()
            .filter(|it| Self::starts_with(it, start))
            .max_by_key(|it| numbers(it))
    }

    /// The version for an add-on that the files `asked` for, and that runs `now`. It keeps that
    /// version if it can.
    pub fn choose(&self, asked: Option<&str>, now: Option<&String>) -> Option<&String> {
        let fitting = now.and_then(|now| self.compatible.get(now));
        let pinned = asked.and_then(|text| match text.eq_ignore_ascii_case("latest") {
            true => self.newest(""),
            false => fitting.filter(|it| Self::starts_with(it, text)).or_else(|| self.newest(text)),
        });
        pinned.or(fitting).or(self.default.as_ref()).or_else(|| self.newest(""))
    }

    pub fn starts_with(version: &str, start: &str) -> bool {
        let rest = version.trim_start_matches('v').strip_prefix(start.trim_start_matches('v'));
        start.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-']))
    }
}

/// What orders two versions or releases.
pub fn numbers(version: &str) -> Vec<u64> {
    version.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

/// What EKS's catalogue says of an add-on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Offer {
    pub versions: BTreeMap<Version, AddonVersions>,
    /// The versions that call AWS.
    pub needing_iam: BTreeSet<String>,
    pub kind: Option<String>,
    pub publisher: Option<String>,
    pub owner: Option<String>,
    pub namespace: Option<String>,
    /// The managed policies that EKS recommends for each service account's pod identity.
    pub recommended: BTreeMap<String, Vec<String>>,
}

impl Offer {
    /// The offers of the add-ons that this plan may create or update. One that EKS lacks is left out.
    pub async fn read_all(
        aws: &Aws,
        cluster: &Cluster,
        live: &Live,
    ) -> Result<BTreeMap<String, Self>, AwsError> {
        let config = &cluster.config;
        let gives_identities = config.addons_config().auto_apply_pod_identity_associations;
        let owes =
            live.control_plane.as_ref().is_none_or(|it| !it.tags.contains_key(tag::DEFAULT_ADDONS));
        let mut names: BTreeSet<String> = config.addons().iter().map(|it| it.name()).collect();
        if owes || gives_identities {
            names.extend(usual_addons(cluster.region()).into_iter().map(str::to_owned));
        }
        if config.metadata.version.is_some() {
            names.extend(live.addons.keys().cloned());
        }
        let read = |name: String| async move {
            let Some(mut offer) = Self::read(aws, &name).await? else { return Ok(None) };
            let declared = config.addons().iter().find(|it| it.name() == name);
            let has_identities = declared.is_some_and(|it| {
                !it.identities().is_empty()
                    || it.use_default_pod_identity_associations == Some(true)
            });
            // The role that keelctl makes for it trusts the service accounts that EKS names.
            let gets_role = declared.is_some_and(|it| it.role().has_policies())
                && known_accounts(&name).is_none();
            let pinned = declared
                .and_then(|it| filled(&it.version))
                .and_then(|it| offer.needing_iam.get(it));
            let version = pinned.or_else(|| offer.needing_iam.iter().max_by_key(|it| numbers(it)));
            if let Some(version) =
                version.filter(|_| gives_identities || has_identities || gets_role)
            {
                offer.recommended = recommended(aws, &name, version).await?;
            }
            Ok(Some(offer))
        };
        read_each(names.into_iter().collect(), read).await
    }

    async fn read(aws: &Aws, name: &str) -> Result<Option<Self>, AwsError> {
        let request = aws.eks().describe_addon_versions().addon_name(name).into_paginator().items();
        let pages =
            aws.shared_call(Eks, "DescribeAddonVersions", name, request.send().try_collect());
        let pages = pages.await.found()?.unwrap_or_default();
        let Some(first) = pages.first() else { return Ok(None) };
        let mut offer = Self {
            kind: first.r#type.clone(),
            publisher: first.publisher.clone(),
            owner: first.owner.clone(),
            namespace: first.default_namespace.clone(),
            ..Self::default()
        };
        for build in pages.iter().flat_map(|addon| addon.addon_versions()) {
            let Some(version) = &build.addon_version else { continue };
            offer.needing_iam.extend(build.requires_iam_permissions.then(|| version.clone()));
            for fit in build.compatibilities() {
                let Some(kubernetes) = fit.cluster_version().and_then(Version::parse) else {
                    continue;
                };
                let versions = offer.versions.entry(kubernetes).or_default();
                versions.compatible.insert(version.clone());
                if fit.default_version {
                    versions.default = Some(version.clone());
                }
            }
        }
        Ok(Some(offer))
    }
}

/// The names of an add-on's service accounts. With none known, any of its namespace.
pub fn service_accounts_of<'a>(addon: &str, offer: Option<&'a Offer>) -> Vec<&'a str> {
    match (known_accounts(addon), offer.filter(|it| !it.recommended.is_empty())) {
        (Some(names), _) => names.to_vec(),
        (None, Some(offer)) => offer.recommended.keys().map(String::as_str).collect(),
        (None, None) => vec!["*"],
    }
}

async fn recommended(
    aws: &Aws,
    name: &str,
    version: &str,
) -> Result<BTreeMap<String, Vec<String>>, AwsError> {
    let request = aws.eks().describe_addon_configuration().addon_name(name).addon_version(version);
    let reply = aws.call(Eks, "DescribeAddonConfiguration", request.send()).await?;
    let accounts = reply.pod_identity_configuration.into_iter().flatten();
    Ok(accounts
        .filter_map(|it| {
            Some((it.service_account?, it.recommended_managed_policies.unwrap_or_default()))
        })
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_ordered_and_matched_by_their_numbers() {
        let all =
            ["v1.2.9-eksbuild.1", "v1.20.4-eksbuild.2", "v1.20.4-eksbuild.10", "v1.9.0-eksbuild.1"];
        let versions = AddonVersions { default: None, compatible: all.map(String::from).into() };
        let newest = |start| versions.newest(start).map(String::as_str);
        assert_eq!([newest(""), newest("1.20"), newest("v1.20.4")], [Some(all[2]); 3]);
        assert_eq!(
            [newest("1.2"), newest(all[1]), newest("1.3")],
            [Some(all[0]), Some(all[1]), None]
        );
    }
}
