//! Access entries. Policies are kept, never evaluated: any entry that allows something lets its
//! principal do everything.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::error::{ApiError, Result, refuse};
use crate::fields::{Fields, Tags};
use crate::kubernetes::objects;
use crate::regions::Region;
use crate::services::eks::checks::check_tags;
use crate::services::eks::errors::{bad_parameter, not_found};
use crate::services::eks::listing::listing;
use crate::services::eks::state::{Cluster, Entry};
use crate::world::Cx;

const NODE_TYPES: [&str; 6] =
    ["EC2", "EC2_LINUX", "EC2_WINDOWS", "FARGATE_LINUX", "HYBRID_LINUX", "HYPERPOD_LINUX"];

/// Each is `AmazonEKS`, this, and `Policy`.
const POLICIES: &str = "ACK Admin AdminView ArgoCD ArgoCDCluster AutoNode BlockStorage ClusterAdmin \
    ClusterInsights Compute Edit KRO LoadBalancing Networking SecretReader View";

fn policy(region: &Region, name: &str) -> String {
    format!("arn:{}:eks::aws:cluster-access-policy/AmazonEKS{name}Policy", region.partition())
}

/// The access policies, as ListAccessPolicies has them.
pub fn policies(region: &Region) -> impl Iterator<Item = Value> {
    let row = |name| json!({"name": format!("AmazonEKS{name}Policy"), "arn": policy(region, name)});
    POLICIES.split_whitespace().map(row)
}

fn caller(region: &Region) -> String {
    region.iam_arn("user/sandbox")
}

/// Whether the instances of a role may act as nodes.
pub fn has_node_entry(cluster: &Cluster, role: &str) -> bool {
    cluster.subresources.entries.get(role).is_some_and(|entry| entry.kind.starts_with("EC2"))
}

/// Whether the sandbox's one user is let in. Where aws-auth counts, it has the last word.
pub fn admits_caller(cx: &Cx, cluster: &Cluster) -> bool {
    let (caller, mode) = (caller(cx.region), cluster.config.authentication_mode.as_str());
    if let Some(entry) = cluster.subresources.entries.get(&caller) {
        return !entry.policies.is_empty() || !entry.groups.is_empty();
    }
    let map = objects::object(cx, &cluster.name, "configmaps", "kube-system", "aws-auth");
    let is_mapped = map.is_some_and(|map| map["data"].text_or("mapUsers", "").contains(&caller));
    (mode == "CONFIG_MAP" && cluster.creator_is_admin) || (mode != "API" && is_mapped)
}

fn default_username(principal: &str, kind: &str) -> String {
    let name = principal.rsplit('/').next().unwrap_or(principal);
    match (kind, principal.split_once(":role/")) {
        ("STANDARD", Some((head, _))) => {
            format!("{}:assumed-role/{name}/{{{{SessionName}}}}", head.replace(":iam:", ":sts:"))
        }
        ("STANDARD", None) => principal.to_owned(),
        ("EC2_LINUX" | "EC2_WINDOWS", _) => "system:node:{{EC2PrivateDNSName}}".to_owned(),
        _ => "system:node:{{SessionName}}".to_owned(),
    }
}

impl Entry {
    fn new(cx: &mut Cx, cluster: &str, principal: &str, kind: &str) -> Entry {
        let name = principal.rsplit('/').next().unwrap_or(principal);
        Entry {
            arn: cx.region.arn(
                "eks",
                &format!(
                    "access-entry/{cluster}/role/{}/{name}/{}",
                    cx.region.account,
                    cx.ids.uuid()
                ),
            ),
            tags: Tags::new(),
            is_of_eks: false,
            kind: kind.to_owned(),
            username: default_username(principal, kind),
            groups: if kind == "STANDARD" { Vec::new() } else { vec!["system:nodes".to_owned()] },
            policies: BTreeMap::new(),
            created: cx.clock.now,
        }
    }

    /// Takes whichever of the user name and groups a request has.
    pub fn set(&mut self, principal: &str, input: &Value) -> Result<()> {
        let (username, groups) = (input.text("username"), input.texts("kubernetesGroups"));
        if self.kind != "STANDARD" {
            if username.is_some() || !groups.is_empty() {
                bad_parameter!(
                    "Setting the username or kubernetesGroups is not allowed when the type is \"{}\"",
                    self.kind
                );
            }
            return Ok(());
        }
        if let Some(group) = groups.iter().find(|group| group.starts_with("system:")) {
            bad_parameter!(
                "The kubernetes group name {group} is invalid, it cannot start with system:"
            );
        }
        let is_reserved = |name: &String| {
            ["system:", "eks:", "aws:", "amazon:", "iam:"].iter().any(|it| name.starts_with(it))
        };
        if username.as_ref().is_some_and(is_reserved) {
            bad_parameter!("The username must not begin with system:, eks:, aws:, amazon: or iam:");
        }
        if let Some(name) = username {
            self.username =
                if name.is_empty() { default_username(principal, &self.kind) } else { name };
        }
        if input.has("kubernetesGroups") {
            self.groups = groups;
        }
        Ok(())
    }

    pub fn associate(&mut self, region: &Region, input: &Value) -> Result<()> {
        let (arn, scope) = (input.need("policyArn")?, &input["accessScope"]);
        if !["STANDARD", "EC2"].contains(&self.kind.as_str()) {
            bad_parameter!(
                "This operation can only be performed on Access Entries with a type of \"STANDARD\"."
            );
        }
        if !POLICIES.split_whitespace().any(|name| policy(region, name) == arn) {
            return Err(not_found("The specified policyArn could not be found.".to_owned()));
        }
        let (kind, namespaces) = (scope.need("type")?, scope.texts("namespaces"));
        if !["cluster", "namespace"].contains(&kind.as_str())
            || (kind == "cluster") != namespaces.is_empty()
        {
            bad_parameter!(
                "The accessScope must be cluster with no namespaces, or namespace with some"
            );
        }
        self.policies.insert(arn, json!({"type": kind, "namespaces": namespaces}));
        Ok(())
    }

    pub fn disassociate(&mut self, arn: &str) -> Result<()> {
        self.policies
            .remove(arn)
            .map(drop)
            .ok_or_else(|| not_found("The specified policyArn could not be found.".to_owned()))
    }

    pub fn associated(&self) -> impl Iterator<Item = Value> {
        self.policies.iter().map(|(arn, scope)| json!({"policyArn": arn, "accessScope": scope}))
    }

    pub fn describe(&self, cluster: &str, principal: &str) -> Value {
        json!({
            "clusterName": cluster, "principalArn": principal, "accessEntryArn": self.arn, "type": self.kind,
            "username": self.username, "kubernetesGroups": self.groups, "tags": self.tags,
            "createdAt": self.created.epoch(), "modifiedAt": self.created.epoch(),
        })
    }
}

fn check_mode(cluster: &Cluster) -> Result<()> {
    if cluster.config.authentication_mode == "CONFIG_MAP" {
        refuse!(
            "InvalidRequestException",
            "The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP] to perform this operation."
        );
    }
    Ok(())
}

pub fn find<'a>(cluster: &'a mut Cluster, principal: &str) -> Result<&'a mut Entry> {
    cluster
        .subresources
        .entries
        .get_mut(principal)
        .ok_or_else(|| not_found("The specified principalArn could not be found.".to_owned()))
}

/// The sandbox knows nothing of other accounts, so it believes in their principals.
pub fn create(cx: &mut Cx, cluster: &mut Cluster, input: &Value) -> Result<String> {
    check_mode(cluster)?;
    let (principal, kind) = (input.need("principalArn")?, input.text_or("type", "STANDARD"));
    if kind != "STANDARD" && !NODE_TYPES.contains(&kind.as_str()) {
        bad_parameter!("The type {kind} is not valid");
    }
    let is_own_role = principal.starts_with(&cx.region.iam_arn("role/"));
    let is_valid = match is_own_role {
        true => cx.iam.role_by_arn(&principal).is_some(),
        false if principal.starts_with(&cx.region.iam_arn("user/")) => {
            kind == "STANDARD"
                && (principal == caller(cx.region)
                    || cx.iam.users.values().any(|user| user.arn == principal))
        }
        false => {
            kind == "STANDARD"
                && principal.starts_with(&format!("arn:{}:iam::", cx.region.partition()))
        }
    };
    if !is_valid {
        bad_parameter!("The specified principalArn is invalid: invalid principal.");
    }
    if cluster.subresources.entries.contains_key(&principal) {
        refuse!(409 "ResourceInUseException", "The specified access entry resource is already in use on this cluster.");
    }
    let mut entry = Entry::new(cx, &cluster.name, &principal, &kind);
    entry.tags = check_tags(input.tags("tags"))?;
    entry.set(&principal, input)?;
    input
        .list("accessPolicies")
        .iter()
        .try_for_each(|policy| entry.associate(cx.region, policy))?;
    cluster.subresources.entries.insert(principal.clone(), entry);
    Ok(principal)
}

pub fn delete(cluster: &mut Cluster, principal: &str) -> Result<()> {
    find(cluster, principal)?;
    cluster.subresources.entries.remove(principal);
    Ok(())
}

pub(super) fn handle(
    cx: &mut Cx,
    cluster: &mut Cluster,
    action: &str,
    input: &Value,
) -> Result<Value> {
    check_mode(cluster)?;
    let (name, principal) = (cluster.name.clone(), input.text_or("principalArn", ""));
    match action {
        "ListAccessEntries" => {
            return listing("accessEntries", cluster.subresources.entries.keys(), input);
        }
        "ListAssociatedAccessPolicies" => {
            return listing(
                "associatedAccessPolicies",
                find(cluster, &principal)?.associated(),
                input,
            );
        }
        "DeleteAccessEntry" => return delete(cluster, &principal).map(|()| json!({})),
        "CreateAccessEntry" => drop(create(cx, cluster, input)?),
        "UpdateAccessEntry" => find(cluster, &principal)?.set(&principal, input)?,
        "AssociateAccessPolicy" => find(cluster, &principal)?.associate(cx.region, input)?,
        "DisassociateAccessPolicy" => {
            find(cluster, &principal)?.disassociate(&input.need("policyArn")?)?
        }
        "DescribeAccessEntry" => {}
        _ => return Err(ApiError::unknown_action(action)),
    }
    Ok(json!({"accessEntry": find(cluster, &principal)?.describe(&name, &principal)}))
}

/// EKS makes entries for the creator, itself and the roles of what it runs. It makes none again
/// that someone deletes.
pub(super) fn tick(cx: &mut Cx, cluster: &mut Cluster) -> bool {
    if check_mode(cluster).is_err() {
        return false;
    }
    let attached = &cluster.subresources;
    let groups = cluster.nodegroups.values().map(|it| (it.node_role.clone(), ("EC2_LINUX", None)));
    let profiles = attached.profiles.values().map(|it| (it.role(), ("FARGATE_LINUX", None)));
    let capabilities =
        attached.capabilities.values().map(|it| (it.role(), ("STANDARD", Some(it.policy()))));
    let mut wanted: BTreeMap<_, _> = groups.chain(profiles).chain(capabilities).collect();
    let service =
        cx.region.iam_arn("role/aws-service-role/eks.amazonaws.com/AWSServiceRoleForAmazonEKS");
    let lasting = [service.clone(), caller(cx.region)];
    if !attached.has_first_entries {
        wanted.insert(service, ("STANDARD", Some("ClusterInsights")));
        wanted.extend(
            cluster
                .creator_is_admin
                .then(|| (caller(cx.region), ("STANDARD", Some("ClusterAdmin")))),
        );
    }
    let attached = &mut cluster.subresources;
    let count = attached.entries.len();
    attached.has_first_entries = true;
    attached.entries.retain(|principal, it| {
        !it.is_of_eks || lasting.contains(principal) || wanted.contains_key(principal)
    });
    let served = std::mem::replace(&mut attached.served, wanted.keys().cloned().collect());
    wanted.retain(|it, _| !attached.entries.contains_key(it) && !served.contains(it));
    let progress = attached.entries.len() != count || !wanted.is_empty();
    for (principal, (kind, name)) in wanted {
        let scope = json!({"type": "cluster", "namespaces": []});
        let policies = name.map(|name| (policy(cx.region, name), scope)).into_iter().collect();
        let entry =
            Entry { is_of_eks: true, policies, ..Entry::new(cx, &cluster.name, &principal, kind) };
        attached.entries.insert(principal, entry);
    }
    progress
}
