//! The roles of a cluster's stacks as IAM has them, and how they differ from their templates.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_iam::operation::get_account_authorization_details::GetAccountAuthorizationDetailsOutput;
use aws_sdk_iam::types::{EntityType, RoleDetail};
use futures::future::try_join_all;
use keelctl_aws::Service::Iam;
use keelctl_aws::{Aws, AwsError, ErrorClass, Found};
use keelctl_plan::{Failure, listed};
use keelctl_stack::{DeployPath, LiveStack, Stacks};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::declared::{DeclaredRole, Refs, of_type};
use crate::Live;
use crate::iam::template::is_named_by;
use crate::iam::{PolicyHolders, name_in_arn, policies, policies_of};
use crate::names::tag;
use crate::nodegroup::observe::scaling;
use crate::nodegroup::template::ids::{GROUP, NODE_ROLE};
use crate::role_stack::template::ROLE_OUTPUT;
use crate::sdk::read_if;
use crate::template::{attribute, deployed};

/// From so many roles on, one listing saves calls: a role takes three or more by itself.
const MANY_ROLES: usize = 5;
const LISTING_PATIENCE: Duration = Duration::from_secs(10);

/// A role that a stack holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StackRole {
    pub stack: LiveStack,
    pub refs: Refs,
    pub declared: DeclaredRole,
    pub name: String,
    /// `None` if it was deleted. The error says that the caller may not read it.
    pub live: Result<Option<LiveRole>, AwsError>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LiveRole {
    pub arn: String,
    pub trust: Value,
    pub boundary: Option<String>,
    /// Whether a run that made it again was cut short before it renewed the access entry.
    pub has_stale_entry: bool,
    /// ARNs.
    pub attached: BTreeSet<String>,
    /// By name. Only the documents that its stack has too are read.
    pub inline: BTreeMap<String, Option<Value>>,
    /// Read only if its stack puts it in one.
    pub profiles: BTreeSet<String>,
}

/// What others put on a role that is about to go. CloudFormation cannot delete it with them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RoleAdditions {
    /// The role's name.
    pub role: String,
    pub attached: BTreeSet<String>,
    pub inline: BTreeSet<String>,
    /// The instance profiles that hold it, each with whether it is provably the cluster's.
    pub profiles: BTreeMap<String, bool>,
}

/// What stands in the way of deleting a stack's roles and policies.
#[derive(Clone, Debug, Default)]
pub struct DeletionBlockers {
    /// By the role's logical ID.
    pub roles: BTreeMap<String, RoleAdditions>,
    /// The roles, users and groups that have each of its managed policies, by the policy's ARN.
    pub policy_holders: BTreeMap<String, BTreeSet<String>>,
}

/// IAM gives a document percent-encoded.
fn decoded(document: &str) -> Value {
    serde_json::from_str(&percent_decode_str(document).decode_utf8_lossy()).unwrap_or_default()
}

/// `node_role` is the ARN of the role that EKS has for the stack's managed group.
async fn refs(
    aws: &Aws,
    stack: &LiveStack,
    template: &Value,
    node_role: Option<&String>,
) -> Result<Refs, AwsError> {
    // A cluster may have hundreds of stacks with one role each, whose ARN is known without a call.
    let is_nodes =
        template["Resources"][GROUP]["Properties"]["NodeRole"] == attribute(NODE_ROLE, "Arn");
    let (id, arn) = match node_role.filter(|_| is_nodes) {
        Some(arn) => (NODE_ROLE, Some(arn)),
        None => (ROLE_OUTPUT, stack.outputs.get(ROLE_OUTPUT)),
    };
    let needs_listing = ["AWS::IAM::ManagedPolicy", "AWS::IAM::InstanceProfile"]
        .iter()
        .any(|kind| of_type(template, kind).next().is_some())
        || of_type(template, "AWS::IAM::Role").any(|(other, _)| other != id);
    let mut refs = match needs_listing {
        true => scaling::physical_ids(aws, &stack.id).await?,
        false => arn.iter().map(|arn| (id.to_owned(), name_in_arn(arn).to_owned())).collect(),
    };
    let arn: Vec<&str> = stack.id.split(':').collect();
    let of_arn = [("Partition", 1), ("Region", 3), ("AccountId", 4)];
    let pseudo = of_arn.into_iter().filter_map(|(name, at)| Some((name, *arn.get(at)?)));
    let pseudo = pseudo.chain([("StackName", stack.name.as_str())]);
    refs.extend(pseudo.map(|(name, value)| (format!("AWS::{name}"), value.to_owned())));
    Ok(Refs(refs))
}

async fn profiles_of(aws: &Aws, role: &str) -> Result<BTreeSet<String>, AwsError> {
    let request = aws.iam().list_instance_profiles_for_role().role_name(role).into_paginator();
    let listed = aws.call(Iam, "ListInstanceProfilesForRole", request.items().send().try_collect());
    Ok(listed.await.found()?.into_iter().flatten().map(|it| it.instance_profile_name).collect())
}

/// The first page of the account's roles, with their policies. Those that it lacks, for whatever
/// reason, are read one by one.
async fn list_roles(aws: &Aws) -> Option<Arc<GetAccountAuthorizationDetailsOutput>> {
    let request = aws.iam().get_account_authorization_details().filter(EntityType::Role);
    let request = request.max_items(1000).send();
    let page = aws.shared_call(Iam, "GetAccountAuthorizationDetails", "roles", request);
    tokio::time::timeout(LISTING_PATIENCE, page).await.ok()?.ok()
}

impl LiveRole {
    /// What [`Self::read`] would give of a role in a listing.
    fn listed(role: &RoleDetail, declared: &DeclaredRole) -> Self {
        let inline = role.role_policy_list().iter().filter_map(|it| {
            let is_compared = declared.inline.get(it.policy_name()?).is_some_and(Option::is_some);
            Some((
                it.policy_name.clone()?,
                it.policy_document().filter(|_| is_compared).map(decoded),
            ))
        });
        let profiles =
            role.instance_profile_list().iter().filter(|_| !declared.profiles.is_empty());
        Self {
            arn: role.arn.clone().unwrap_or_default(),
            trust: decoded(role.assume_role_policy_document().unwrap_or_default()),
            boundary: role
                .permissions_boundary()
                .and_then(|it| it.permissions_boundary_arn.clone()),
            has_stale_entry: role.tags().iter().any(|it| it.key == tag::STALE_ENTRY),
            attached: role
                .attached_managed_policies()
                .iter()
                .filter_map(|it| it.policy_arn.clone())
                .collect(),
            inline: inline.collect(),
            profiles: profiles.map(|it| it.instance_profile_name.clone()).collect(),
        }
    }

    /// All but its policies and profiles. `None` if it has gone.
    pub async fn read_bare(aws: &Aws, name: &str) -> Result<Option<Self>, AwsError> {
        let reply = aws.call(Iam, "GetRole", aws.iam().get_role().role_name(name).send()).await;
        let Some(reply) = reply.found()? else { return Ok(None) };
        let role = reply.role.ok_or_else(|| AwsError::incomplete(Iam, "GetRole", "role"))?;
        Ok(Some(Self {
            trust: decoded(role.assume_role_policy_document().unwrap_or_default()),
            has_stale_entry: role.tags().iter().any(|it| it.key == tag::STALE_ENTRY),
            boundary: role.permissions_boundary.and_then(|it| it.permissions_boundary_arn),
            arn: role.arn,
            ..Self::default()
        }))
    }

    async fn read(
        aws: &Aws,
        name: &str,
        declared: &DeclaredRole,
    ) -> Result<Option<Self>, AwsError> {
        let (role, (attached, names), profiles) = tokio::try_join!(
            Self::read_bare(aws, name),
            policies_of(aws, name),
            read_if(!declared.profiles.is_empty(), profiles_of(aws, name)),
        )?;
        let Some(role) = role else { return Ok(None) };
        let inline = names.into_iter().map(|policy| async move {
            if !declared.inline.get(&policy).is_some_and(Option::is_some) {
                return Ok((policy, None));
            }
            let request = aws.iam().get_role_policy().role_name(name).policy_name(&policy);
            let reply = aws.call(Iam, "GetRolePolicy", request.send()).await.found()?;
            Ok::<_, AwsError>((policy, reply.map(|it| decoded(&it.policy_document))))
        });
        let inline = try_join_all(inline.collect::<Vec<_>>()).await?.into_iter().collect();
        Ok(Some(Self { attached, inline, profiles, ..role }))
    }
}

/// How a live role differs from its stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Differences {
    /// The statements of its trust policy whose principal it no longer trusts at all.
    pub trust: Vec<Value>,
    pub boundary: Option<String>,
    pub detached: BTreeSet<String>,
    /// The inline policies that are missing or were edited, as the stack has them.
    pub inline: BTreeMap<String, Value>,
    /// The instance profiles that lack it.
    pub profiles: BTreeSet<String>,
    /// The inline policies that the stack once had, and that CloudFormation failed to delete.
    pub abandoned: BTreeSet<String>,
    /// The names of the policies that others gave it.
    pub added: Vec<String>,
}

/// The services and identity providers that a statement lets in. IAM respells other principals.
fn trusted(statement: &Value) -> Vec<&str> {
    let principals = ["Service", "Federated"].map(|kind| &statement["Principal"][kind]);
    let each =
        principals.into_iter().flat_map(|it| it.as_array().into_iter().flatten().chain([it]));
    each.filter(|_| statement["Effect"] == "Allow").filter_map(Value::as_str).collect()
}

impl StackRole {
    /// The roles of those of the cluster's stacks that have a template in `templates`.
    pub async fn read_all(
        aws: &Aws,
        live: &Live,
        templates: &BTreeMap<String, Value>,
    ) -> Result<Vec<Self>, AwsError> {
        let stacks = live.stacks().filter_map(|it| Some((it, templates.get(&it.name)?)));
        let reads: Vec<_> =
            stacks.map(|(stack, template)| Self::unread_in(aws, live, stack, template)).collect();
        let roles: Vec<Self> = try_join_all(reads).await?.into_iter().flatten().collect();
        let page = if roles.len() >= MANY_ROLES { list_roles(aws).await } else { None };
        let listed = page.as_ref().map(|it| it.role_detail_list()).unwrap_or_default();
        let reads: Vec<_> = roles.into_iter().map(|role| role.read(aws, listed)).collect();
        try_join_all(reads).await
    }

    /// The roles of one stack, with nothing of IAM's yet.
    async fn unread_in(
        aws: &Aws,
        live: &Live,
        stack: &LiveStack,
        template: &Value,
    ) -> Result<Vec<Self>, AwsError> {
        let group = live.groups.iter().find(|it| it.is_in(stack)).and_then(|it| it.eks());
        let refs = refs(aws, stack, template, group.map(|it| &it.role)).await?;
        let role = |declared: DeclaredRole| {
            let name = refs.0.get(&declared.logical_id)?.clone();
            Some(Self { stack: stack.clone(), refs: refs.clone(), declared, name, live: Ok(None) })
        };
        Ok(DeclaredRole::all_in(template, &refs).into_iter().filter_map(role).collect())
    }

    /// A listing may lag, so it is believed only of a role that is as its stack says.
    async fn read(self, aws: &Aws, listed: &[RoleDetail]) -> Result<Self, AwsError> {
        let detail = listed.iter().find(|it| it.role_name() == Some(self.name.as_str()));
        let is_in_order = |it: &LiveRole| {
            !it.has_stale_entry && self.differences(it, &self.declared) == Differences::default()
        };
        let live = match detail.map(|it| LiveRole::listed(it, &self.declared)).filter(is_in_order) {
            Some(live) => Ok(Some(live)),
            None => LiveRole::read(aws, &self.name, &self.declared).await,
        };
        match live {
            Err(error) if error.class != ErrorClass::Denied => Err(error),
            live => Ok(Self { live, ..self }),
        }
    }

    /// What is wrong with each role of a cluster's stacks, for `status`.
    pub async fn issues(stacks: &Stacks, live: &Live) -> Result<Vec<String>, Failure> {
        let stable = live.stacks().filter(|it| DeployPath::of(Some(it)) == DeployPath::Update);
        let templates: Vec<_> = stable.map(|stack| deployed::fetch(stacks, stack)).collect();
        let templates = try_join_all(templates).await?.into_iter().collect();
        let mut issues = Vec::new();
        for role in Self::read_all(stacks.aws(), live, &templates).await? {
            let name = &role.name;
            let Some(live) = role.live.clone()? else {
                issues.push(format!("role {name} of stack {} was deleted", role.stack.name));
                continue;
            };
            let it = role.differences(&live, &role.declared);
            let lacks: Vec<&str> = (it.detached.iter().map(|arn| name_in_arn(arn)))
                .chain(it.inline.keys().map(String::as_str))
                .chain((!it.trust.is_empty()).then_some("its trust policy"))
                .chain(it.boundary.as_ref().map(|_| "its permissions boundary"))
                .chain((!it.profiles.is_empty()).then_some("its instance profile"))
                .chain(live.has_stale_entry.then_some("an access entry of its own"))
                .collect();
            issues.extend(
                (!lacks.is_empty()).then(|| format!("role {name} lacks {}", listed(&lacks))),
            );
            issues.extend(
                it.abandoned.iter().map(|policy| format!("role {name} still has {policy}")),
            );
        }
        Ok(issues)
    }

    /// How `live` differs from the stack. What `planned` changes anyway is left to CloudFormation.
    pub fn differences(&self, live: &LiveRole, planned: &DeclaredRole) -> Differences {
        let declared = &self.declared;
        let admitted: Vec<&str> =
            policies::statements_of(&live.trust).iter().flat_map(trusted).collect();
        let trust = declared.trust.iter().filter(|_| declared.trust == planned.trust);
        let lost = |it: &&Value| trusted(it).iter().any(|principal| !admitted.contains(principal));
        let is_among =
            |arns: &BTreeSet<String>, arn: &str| arns.iter().any(|it| it.eq_ignore_ascii_case(arn));
        let inline = declared.inline.iter().filter_map(|(name, document)| {
            let document =
                document.as_ref().filter(|_| planned.inline.get(name) == Some(document))?;
            let now = live.inline.get(name).and_then(Option::as_ref).map(policies::meaning);
            (now != Some(policies::meaning(document))).then(|| (name.clone(), document.clone()))
        });
        let is_known =
            |name: &&String| [declared, planned].iter().any(|it| it.inline.contains_key(*name));
        let (abandoned, added): (Vec<&String>, Vec<&String>) = (live.inline.keys())
            .filter(|name| !is_known(name) && !declared.has_unknown_policy)
            .partition(|name| is_named_by(&self.stack.name, name));
        let attached = live.attached.iter();
        let attached = attached
            .filter(|arn| !is_among(&declared.managed, arn) && !is_among(&planned.managed, arn));
        let mut detached = &declared.managed & &planned.managed;
        detached.retain(|arn| !is_among(&live.attached, arn));
        Differences {
            trust: trust.flat_map(policies::statements_of).filter(lost).cloned().collect(),
            boundary: (declared.boundary.clone()).filter(|_| {
                declared.boundary == planned.boundary && declared.boundary != live.boundary
            }),
            detached,
            inline: inline.collect(),
            profiles: &(&declared.profiles & &planned.profiles) - &live.profiles,
            abandoned: abandoned.into_iter().cloned().collect(),
            added: (attached.map(|arn| name_in_arn(arn).to_owned()))
                .chain(added.into_iter().cloned())
                .collect(),
        }
    }
}

/// EKS gives each managed group a profile named `eks-` and a UUID, and deletes it with the group.
fn is_of_managed_group(profile: &str) -> bool {
    let is_uuid =
        |id: &str| id.len() == 36 && id.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    profile.strip_prefix("eks-").is_some_and(is_uuid)
}

/// Whether Karpenter or Auto Mode made a profile for this very cluster.
async fn is_clusters(aws: &Aws, profile: &str, cluster: &str) -> Result<bool, AwsError> {
    let request = aws.iam().get_instance_profile().instance_profile_name(profile);
    let reply = aws.call(Iam, "GetInstanceProfile", request.send()).await.found()?;
    let tags = reply.and_then(|it| it.instance_profile?.tags).unwrap_or_default();
    let has = |key: &str, value: &str| tags.iter().any(|it| it.key == key && it.value == value);
    let is_karpenters = tags.iter().any(|it| it.key.starts_with("karpenter."));
    Ok(has("eks:eks-cluster-name", cluster)
        || (is_karpenters && has(&tag::in_cluster(cluster), "owned")))
}

impl DeletionBlockers {
    /// Of the roles that `next` does not keep. With no `next`, the whole stack goes.
    pub async fn read(
        stacks: &Stacks,
        (cluster, stack): (&str, &LiveStack),
        next: Option<&Value>,
    ) -> Result<Self, Failure> {
        let aws = stacks.aws();
        let template = deployed::fetch(stacks, stack).await?.1;
        let (refs, mut found) = (refs(aws, stack, &template, None).await?, Self::default());
        for declared in DeclaredRole::all_in(&template, &refs) {
            let stays = declared.is_retained
                || next.is_some_and(|it| declared.kept_in(it, &refs).is_some());
            let Some(role) = refs.0.get(&declared.logical_id).filter(|_| !stays) else { continue };
            let ((attached, mut inline), held_by) =
                tokio::try_join!(policies_of(aws, role), profiles_of(aws, role))?;
            inline.retain(|name| !declared.inline.contains_key(name));
            let mut profiles = BTreeMap::new();
            for name in held_by.difference(&declared.profiles).filter(|it| !is_of_managed_group(it))
            {
                profiles.insert(name.clone(), is_clusters(aws, name, cluster).await?);
            }
            let attached = &attached - &declared.managed;
            found.roles.insert(
                declared.logical_id,
                RoleAdditions { role: role.clone(), attached, inline, profiles },
            );
        }
        let policies = of_type(&template, "AWS::IAM::ManagedPolicy").filter(|(_, it)| {
            next.is_none() && it["DeletionPolicy"].is_null() && it["Properties"]["Roles"].is_null()
        });
        let arns: Vec<&String> = policies.filter_map(|(id, _)| refs.0.get(id)).collect();
        for arn in arns {
            let holders = PolicyHolders::read(aws, arn).await?;
            let names = holders.roles.into_iter().chain(holders.users_and_groups);
            found.policy_holders.insert(arn.clone(), names.collect());
        }
        Ok(found)
    }
}
